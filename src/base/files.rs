//! The local files that a path or a glob names, for the functions that read users' data.

use std::path::Path;

use crate::{Access, Error, Result, ResultExt};

const WILDCARDS: [char; 3] = ['*', '?', '['];

/// The path that `pattern` is, or the matches of a glob by name, with or without `folders`.
/// The caller still has to check each against `access`.
#[doc(hidden)]
pub fn local_files(pattern: &str, access: &Access, folders: bool) -> Result<Vec<String>> {
    let path = local_path(pattern)?;
    // A file that is really called `run[1].csv` is no glob.
    let is_file = || access.check(&path).is_ok() && Path::new(&path).exists();
    let is_glob = path.contains(WILDCARDS) && !is_file();
    if is_glob { matches(&path, access, folders) } else { Ok(vec![path]) }
}

fn local_path(pattern: &str) -> Result<String> {
    if pattern.starts_with("file://") {
        let path = url::Url::parse(&pattern.replace('?', "%3F").replace('#', "%23")).ok();
        let path = path.and_then(|url| url.to_file_path().ok());
        return path.map(|path| path.to_string_lossy().into_owned()).ok_or_else(|| {
            Error::invalid(
                format!("'{pattern}'"),
                "is not a local path",
                "write file:///folder/file",
            )
        });
    }
    if let Some((scheme, _)) = pattern.split_once("://").filter(|(scheme, _)| !scheme.contains('/'))
    {
        // The rest of a URL may hold credentials.
        let remedy = "copy it to a local folder first, for example with DuckDB's COPY";
        return Err(Error::invalid(format!("a file at {scheme}://"), "cannot be imported", remedy));
    }
    Ok(match (pattern.strip_prefix("~/"), std::env::home_dir()) {
        (Some(rest), Some(home)) => home.join(rest).to_string_lossy().into_owned(),
        _ => pattern.to_string(),
    })
}

fn matches(pattern: &str, access: &Access, folders: bool) -> Result<Vec<String>> {
    // Listing a folder tells what is in it, so that needs leave as well.
    let fixed = &pattern[..pattern.find(WILDCARDS).unwrap_or(0)];
    access.check(fixed.rfind(std::path::is_separator).map_or(".", |end| &fixed[..=end]))?;
    let refused =
        |problem: &str, remedy: &str| Error::invalid(format!("'{pattern}'"), problem, remedy);
    if pattern[fixed.len()..].split(std::path::is_separator).any(|part| part == "..") {
        return Err(refused("has '..' after a wildcard", "start from the folder above instead"));
    }
    // Hidden files, such as the `._imu.csv` that macOS leaves, are not data.
    let options =
        glob::MatchOptions { require_literal_leading_dot: true, ..glob::MatchOptions::new() };
    let paths = glob::glob_with(pattern, options)
        .map_err(|error| refused("is not a valid glob", error.msg))?;
    let mut files = Vec::new();
    for path in paths {
        let path = path.map_err(std::io::Error::from).context(|| format!("listing '{pattern}'"))?;
        if folders || !path.is_dir() {
            files.push(path.to_string_lossy().into_owned());
        }
    }
    if files.is_empty() {
        return Err(refused("matches no file", "check the folder and the pattern"));
    }
    files.sort();
    Ok(files)
}
