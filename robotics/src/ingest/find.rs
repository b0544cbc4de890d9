//! From the paths and globs that the user gave to recordings, each with its session's name.

use std::collections::HashMap;
use std::fs::{self, File};
use std::path::{Path, PathBuf};

use lance_group::local_files;
use lance_group::{Access, Error, Result, ResultExt};

use super::{Ingest, Preset, datasets, rosbag2};

/// What a log's name leaves out, from the outside in.
const SUFFIXES: [&str; 6] = [".zstd", ".zst", ".active", ".mcap", ".bag", ".db3"];

/// One recording on disk.
pub(super) struct Source {
    pub session_id: String,
    /// At least one, in the order in which they were recorded.
    pub parts: Vec<Part>,
    /// The size of its logs, unless it is a data set's folder.
    pub file_bytes: Option<u64>,
}

/// A file or a folder that the user named.
pub(super) struct Part {
    pub path: PathBuf,
    pub layout: Layout,
}

pub(super) enum Layout {
    File,
    Rosbag2(rosbag2::Folder),
    /// With the folder that holds the sensors' folders.
    Euroc(PathBuf),
    TumRgbd,
}

impl Source {
    fn new(session_id: String, parts: Vec<Part>) -> Self {
        let size = |path: &PathBuf| fs::metadata(path).map_or(0, |it| it.len());
        let sizes = parts.iter().map(|part| match &part.layout {
            Layout::File => Some(size(&part.path)),
            Layout::Rosbag2(folder) => Some(folder.files.iter().map(size).sum()),
            Layout::Euroc(_) | Layout::TumRgbd => None,
        });
        Self { session_id, file_bytes: sizes.sum(), parts }
    }

    /// Its first part.
    pub fn path(&self) -> &Path {
        &self.parts[0].path
    }

    /// The recording, as errors name it.
    pub fn label(&self) -> String {
        format!("recording '{}'", self.path().display())
    }
}

/// The recordings in the order given, and each glob's by name.
pub(super) fn sources(job: &Ingest) -> Result<Vec<Source>> {
    let access = &job.context.access;
    let mut parts = Vec::new();
    for pattern in &job.logs {
        let mut paths = local_files(pattern, access, true)?;
        if job.session_id.is_some() {
            paths.sort_by_cached_key(|path| numeric_order(path));
        }
        for path in paths {
            let mut path = PathBuf::from(path);
            if path.ends_with(rosbag2::METADATA) && path.is_file() {
                path = std::path::absolute(path)?;
                path.pop();
            }
            parts.push(Part { layout: layout(&path, job.preset, access)?, path });
        }
    }
    if parts.is_empty() {
        return Err(Error::invalid("the list of logs", "is empty", "name at least one"));
    }
    if let Some(id) = &job.session_id {
        return Ok(vec![Source::new(id.clone(), parts)]);
    }
    // Recorders often give every log one name, each in its own folder.
    let mut counts: HashMap<String, usize> = HashMap::new();
    for part in &parts {
        *counts.entry(name(&part.path, 1)?).or_default() += 1;
    }
    let source = |part: Part| {
        let levels = counts[&name(&part.path, 1)?].min(2);
        Ok(Source::new(name(&part.path, levels)?, vec![part]))
    };
    parts.into_iter().map(source).collect()
}

/// Sorts `part_2` before `part_10`, and `part` before both, whatever their suffixes.
pub(super) fn numeric_order(name: &str) -> Vec<(usize, Vec<u8>)> {
    let runs =
        without_suffixes(name).as_bytes().chunk_by(|a, b| a.is_ascii_digit() == b.is_ascii_digit());
    let key = |run: &[u8]| {
        let digits = run.iter().skip_while(|it| **it == b'0').copied().collect::<Vec<_>>();
        (if run[0].is_ascii_digit() { digits.len() } else { usize::MAX }, digits)
    };
    runs.map(key).collect()
}

fn without_suffixes(name: &str) -> &str {
    SUFFIXES.iter().fold(name, |name, end| name.strip_suffix(end).unwrap_or(name))
}

fn layout(path: &Path, preset: Preset, access: &Access) -> Result<Layout> {
    let object = format!("'{}'", path.display());
    access.check(&path.to_string_lossy())?;
    let layout = match fs::metadata(path) {
        Ok(found) if found.is_file() => Layout::File,
        Ok(found) if found.is_dir() => match datasets::layout(path) {
            Some(layout) => layout,
            None => Layout::Rosbag2(rosbag2::Folder::open(path, access)?),
        },
        Ok(_) => return Err(Error::invalid(object, "is a pipe or a device", "save it to a file")),
        Err(error) if error.kind() == std::io::ErrorKind::NotFound => {
            let remedy = "check the path; a relative one starts at the working directory";
            return Err(Error::invalid(object, "does not exist", remedy));
        }
        Err(error) => return Err(error).context(|| format!("reading {object}")),
    };
    let wanted = match (preset, &layout) {
        (Preset::Euroc, Layout::Euroc(_)) | (Preset::TumRgbd, Layout::TumRgbd) => {
            return Ok(layout);
        }
        (Preset::Euroc, _) => "mav0/cam0/data.csv",
        (Preset::TumRgbd, _) => "rgb.txt and depth.txt",
        _ => return Ok(layout),
    };
    let problem = format!("is not a folder with {wanted}, as the preset '{preset}' needs");
    Err(Error::invalid(object, problem, "name such a folder, or leave the preset out"))
}

/// The last `parts` of a path, without a log's suffixes.
fn name(path: &Path, parts: usize) -> Result<String> {
    let path =
        if path.file_name().is_some() { std::path::absolute(path) } else { path.canonicalize() }?;
    let names: Vec<_> = path.iter().map(|part| part.to_string_lossy()).collect();
    let whole = names[names.len().saturating_sub(parts)..].join("/");
    let name = without_suffixes(&whole);
    Ok(if name.is_empty() { whole.clone() } else { name.to_string() })
}

/// Opens a file of a recording. A link in a folder may lead elsewhere, so each is checked.
pub(super) fn open(path: &Path, access: &Access) -> Result<File> {
    access.check(&path.to_string_lossy())?;
    let about = || format!("reading '{}'", path.display());
    if !fs::metadata(path).context(about)?.is_file() {
        return Err(Error::invalid(format!("'{}'", path.display()), "is not a file", "remove it"));
    }
    File::open(path).context(about)
}

/// The names in a folder, except hidden ones, with `part_2` before `part_10`.
pub(super) fn names_in(folder: &Path) -> Result<Vec<String>> {
    let mut names = Vec::new();
    for entry in fs::read_dir(folder).context(|| format!("listing '{}'", folder.display()))? {
        names.push(entry?.file_name().to_string_lossy().into_owned());
    }
    names.retain(|name| !name.starts_with('.'));
    names.sort_by(|a, b| (a.len(), a).cmp(&(b.len(), b)));
    Ok(names)
}
