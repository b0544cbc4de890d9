//! rosbag2 folders: the files that `metadata.yaml` lists, or those that are there if the recorder
//! did not live to write it.

use std::io::Read;
use std::path::{Path, PathBuf};

use lance_group::{Access, Error, Result};
use saphyr_parser::{Event, Parser, ScanError};

use super::find;

pub(super) const METADATA: &str = "metadata.yaml";
const METADATA_BYTES: u64 = 64 << 20;

#[derive(Default)]
pub(super) struct Folder {
    pub files: Vec<PathBuf>,
    /// Whether each message is compressed by itself.
    pub compressed_messages: bool,
    /// How many messages the recorder counted.
    pub message_count: Option<u64>,
    /// What the user had the recorder note.
    pub custom_data: Vec<(String, String)>,
}

impl Folder {
    pub fn open(path: &Path, access: &Access) -> Result<Self> {
        let object = format!("folder '{}'", path.display());
        let present = find::names_in(path)?;
        let mut folder = Self::default();
        if present.iter().any(|name| name == METADATA) {
            let mut text = Vec::new();
            find::open(&path.join(METADATA), access)?
                .take(METADATA_BYTES)
                .read_to_end(&mut text)?;
            folder = Self::described_by(&String::from_utf8_lossy(&text), 2).map_err(|error| {
                let problem = format!("has a {METADATA} that cannot be read ({error})");
                Error::invalid(&object, problem, "remove it, and the bag's files are read without")
            })?;
        }
        if folder.files.is_empty() {
            let mut names: Vec<_> = present.iter().filter(|name| stem(name).is_some()).collect();
            if names.iter().all(|name| stem(name) == stem(names[0])) {
                // A file that was being compressed is there in both forms.
                names.sort_by_cached_key(|name| (find::numeric_order(name), name.len()));
                names.dedup_by_key(|name| unpacked(name).to_string());
                folder.files = names.into_iter().map(PathBuf::from).collect();
            }
        }
        if folder.files.is_empty() {
            return Err(Error::invalid(
                object,
                "is not a rosbag2, EuRoC or TUM RGB-D folder",
                "name the logs in it with a glob, such as 'folder/*.mcap'",
            ));
        }
        // A file may have been unpacked or compressed by hand since it was listed.
        for file in &mut folder.files {
            let listed = file.to_string_lossy().into_owned();
            let others = ["", ".zstd", ".zst"].map(|end| format!("{}{end}", unpacked(&listed)));
            let mut forms = std::iter::once(&listed).chain(&others).map(|it| path.join(it));
            *file = forms.find(|it| it.exists()).unwrap_or_else(|| path.join(&listed));
        }
        Ok(folder)
    }

    /// What the recorder's YAML says in its map at the level `depth`, with files by their names.
    pub fn described_by(text: &str, depth: usize) -> Result<Self, ScanError> {
        let (mut folder, mut level) = (Self::default(), 0usize);
        // The keys in that map and in one inside it, while their values are being read.
        let (mut key, mut inner_key) = (None::<String>, None::<String>);
        for event in Parser::new_from_str(text) {
            match event?.0 {
                Event::MappingStart(..) | Event::SequenceStart(..) => level += 1,
                Event::MappingEnd | Event::SequenceEnd => {
                    level = level.saturating_sub(1);
                    (key, inner_key) = (key.filter(|_| level > depth), None);
                }
                Event::Alias(_) if level == depth => key = None,
                Event::Alias(_) => inner_key = None,
                Event::Scalar(text, ..) if level == depth => match key.take().as_deref() {
                    None => key = Some(text.into_owned()),
                    Some("compression_mode") => {
                        folder.compressed_messages = text.eq_ignore_ascii_case("message")
                    }
                    Some("message_count") => folder.message_count = text.parse().ok(),
                    Some("relative_file_paths") => folder.list(&text),
                    Some(_) => {}
                },
                Event::Scalar(text, ..) if level == depth + 1 => {
                    match (key.as_deref(), inner_key.take()) {
                        (Some("relative_file_paths"), _) => folder.list(&text),
                        (Some("custom_data"), None) => inner_key = Some(text.into_owned()),
                        (_, Some(inner)) => folder.custom_data.push((inner, text.into_owned())),
                        _ => {}
                    }
                }
                _ => {}
            }
        }
        Ok(folder)
    }

    /// Old versions put the folder's name in front of a file's. No path leads out of the folder.
    fn list(&mut self, path: &str) {
        self.files.extend(path.rsplit(['/', '\\']).next().map(PathBuf::from));
    }
}

fn unpacked(name: &str) -> &str {
    name.strip_suffix(".zstd").or(name.strip_suffix(".zst")).unwrap_or(name)
}

/// What comes before the number, if a file is named as the recorder names the parts of a bag:
/// `name_0.mcap`.
fn stem(name: &str) -> Option<&str> {
    let name = unpacked(name);
    let (stem, part) =
        name.strip_suffix(".mcap").or(name.strip_suffix(".db3"))?.rsplit_once('_')?;
    part.parse::<u32>().is_ok().then_some(stem)
}
