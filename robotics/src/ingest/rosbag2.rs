//! rosbag2 folders: the files that `metadata.yaml` lists, or those that are there if the recorder
//! did not live to write it.

use std::io::Read;
use std::path::{Path, PathBuf};

use lance_group::{Access, Error, Result};
use saphyr_parser::{Event, Parser};

use super::find;
use crate::container::CONVERT_SQLITE;

pub(super) const METADATA: &str = "metadata.yaml";
const METADATA_BYTES: u64 = 64 << 20;

#[derive(Default)]
pub(super) struct Folder {
    pub files: Vec<PathBuf>,
    /// Whether each message is compressed by itself.
    pub compressed_messages: bool,
    /// How many messages the recorder counted.
    pub message_count: Option<u64>,
}

impl Folder {
    pub fn open(path: &Path, access: &Access) -> Result<Self> {
        let object = format!("folder '{}'", path.display());
        let present = find::names_in(path)?;
        let mut folder = Self::default();
        let mut names = Vec::new();
        if present.iter().any(|name| name == METADATA) {
            let mut text = Vec::new();
            find::open(&path.join(METADATA), access)?
                .take(METADATA_BYTES)
                .read_to_end(&mut text)?;
            let entries = entries(&String::from_utf8_lossy(&text)).map_err(|error| {
                let problem = format!("has a {METADATA} that cannot be read ({error})");
                Error::invalid(&object, problem, "remove it, and the MCAP files are read without")
            })?;
            for (key, value) in entries {
                match key.as_str() {
                    // Old versions put the folder's name in front. No path leads out of it.
                    "relative_file_paths" => {
                        names.extend(value.rsplit(['/', '\\']).next().map(String::from))
                    }
                    "compression_mode" => {
                        folder.compressed_messages = value.eq_ignore_ascii_case("message")
                    }
                    "message_count" => folder.message_count = value.parse().ok(),
                    _ => {}
                }
            }
        }
        let has_suffix = |name: &String, suffix| name.trim_end_matches(".zstd").ends_with(suffix);
        if names.is_empty() {
            names.extend(present.iter().filter(|name| is_split(name)).cloned());
            // A file that was being compressed is there in both forms.
            names.retain(|it| !it.strip_suffix(".zstd").is_some_and(|it| path.join(it).exists()));
            names.sort_by_key(|name| name.trim_end_matches(".zstd").len());
            let stem = |name: &'_ String| name.rsplit_once('_').map(|(stem, _)| stem.to_string());
            if names.iter().any(|name| stem(name) != stem(&names[0])) {
                names.clear();
            }
        }
        if names.iter().any(|name| has_suffix(name, ".db3")) {
            return Err(Error::invalid(object, "is a SQLite bag", CONVERT_SQLITE));
        }
        if names.is_empty() {
            return Err(Error::invalid(
                object,
                "is not a rosbag2, EuRoC or TUM RGB-D folder",
                "name the logs in it with a glob, such as 'folder/*.mcap'",
            ));
        }
        folder.files = names.iter().map(|name| path.join(name)).collect();
        Ok(folder)
    }
}

/// Whether a file is named as the recorder names the parts of a bag: `name_0.mcap`.
fn is_split(name: &str) -> bool {
    let name = name.trim_end_matches(".zstd");
    let stem = name.strip_suffix(".mcap").or(name.strip_suffix(".db3"));
    stem.and_then(|stem| stem.rsplit_once('_')).is_some_and(|(_, part)| part.parse::<u32>().is_ok())
}

/// The scalars of the map inside the top one, each with its key. A list gives its key many times.
fn entries(text: &str) -> Result<Vec<(String, String)>, saphyr_parser::ScanError> {
    let (mut entries, mut depth, mut key) = (Vec::new(), 0usize, None::<String>);
    for event in Parser::new_from_str(text) {
        match (event?.0, depth) {
            (Event::MappingStart(..) | Event::SequenceStart(..), _) => depth += 1,
            (Event::MappingEnd | Event::SequenceEnd, _) => {
                depth = depth.saturating_sub(1);
                key = key.filter(|_| depth > 2);
            }
            (Event::Scalar(text, ..), 2) => match key.take() {
                Some(key) => entries.push((key, text.into_owned())),
                None => key = Some(text.into_owned()),
            },
            (Event::Alias(_), 2) => key = None,
            (Event::Scalar(text, ..), 3) => {
                let list = key.as_ref().filter(|key| *key == "relative_file_paths");
                entries.extend(list.map(|key| (key.clone(), text.into_owned())));
            }
            _ => {}
        }
    }
    Ok(entries)
}
