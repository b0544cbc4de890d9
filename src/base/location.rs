//! Places: local paths and object store URLs in one normal form, free of credentials.

use std::fmt::{self, Display};
use std::path::{Component, Path, PathBuf};

use url::Url;

use crate::{Error, Result};

/// The manifest table's name inside a group's folder.
pub(crate) const MANIFEST_TABLE: &str = "_group.lance";

/// The schemes on which Lance commits with an atomic put-if-absent.
const ATOMIC_SCHEMES: &[&str] = &["s3", "gs", "az", "abfss", "shared-memory"];

/// A folder or file, absolute and without `.`, `..` or a trailing slash.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Location {
    Local(PathBuf),
    Remote(Url),
}

impl Location {
    /// The folder of the group at the path or URL `name`.
    pub fn of_group(name: &str) -> Result<Self> {
        if name.trim().is_empty() {
            return Err(Error::invalid("the group's name", "is empty", "give a folder or a URI"));
        }
        let location = Self::parse(name)?;
        Ok(if location.name() == MANIFEST_TABLE { location.join("..") } else { location })
    }

    /// Reads a path or URL. A relative path starts at the working directory.
    pub fn parse(uri: &str) -> Result<Self> {
        match Self::absolute(uri)? {
            Some(location) => Ok(location),
            None => Ok(Self::Local(std::env::current_dir()?).join(uri)),
        }
    }

    /// Reads a path or URL. A relative path starts at this folder.
    pub fn resolve(&self, uri: &str) -> Result<Self> {
        Ok(Self::absolute(uri)?.unwrap_or_else(|| self.join(uri)))
    }

    /// The form in which this folder's manifest stores `uri`: relative if it lies inside or was
    /// given so, and else absolute.
    pub fn stored_form(&self, uri: &str) -> Result<String> {
        let target = self.resolve(uri)?;
        let inside = target.below(self).or_else(|| target.real()?.below(&self.real()?));
        Ok(match inside {
            Some(path) if path.is_empty() => ".".to_string(),
            Some(path) if matches!(Self::absolute(&path), Ok(None)) => path,
            Some(path) => format!("./{path}"),
            None if Self::absolute(uri)?.is_none() => uri.trim_end_matches('/').to_string(),
            None => target.to_string(),
        })
    }

    fn absolute(uri: &str) -> Result<Option<Self>> {
        let invalid = |problem: &str, remedy: &str| {
            Error::invalid(format!("the URI '{}'", redact(uri)), problem, remedy)
        };
        if uri.contains('\0') {
            return Err(invalid("contains a NUL character", "remove it"));
        }
        if uri == "~" || uri.starts_with("~/") {
            let home = std::env::home_dir()
                .ok_or_else(|| invalid("needs a home directory", "give the full path"))?;
            return Ok(Some(Self::Local(normalize(&home)).join(&uri[1..])));
        }
        if !has_scheme(uri) {
            let path = Path::new(uri);
            return Ok(path.is_absolute().then(|| Self::Local(normalize(path))));
        }
        if redact(uri) != uri {
            return Err(invalid(
                "carries credentials or a query",
                "pass credentials in storage_options, which are never stored",
            ));
        }
        let mut url = Url::parse(uri)
            .map_err(|cause| invalid(&format!("is malformed ({cause})"), "check its spelling"))?;
        if url.scheme().starts_with("file") {
            let path = url.to_file_path().map_err(|()| {
                invalid("does not name a local path", "write it as file:///absolute/path")
            })?;
            return Ok(Some(Self::Local(normalize(&path))));
        }
        let path = url.path().trim_end_matches('/').to_string();
        url.set_path(&path);
        Ok(Some(Self::Remote(url)))
    }

    /// The place at `path` from here. `path` is literal text, not percent-encoded.
    pub fn join(&self, path: &str) -> Self {
        match self {
            Self::Local(folder) => {
                Self::Local(normalize(&folder.join(path.trim_start_matches('/'))))
            }
            Self::Remote(url) => {
                let mut url = url.clone();
                if let Ok(mut segments) = url.path_segments_mut() {
                    for segment in path.split('/').filter(|part| !matches!(*part, "" | ".")) {
                        match segment {
                            ".." => segments.pop(),
                            _ => segments.pop_if_empty().push(segment),
                        };
                    }
                }
                Self::Remote(url)
            }
        }
    }

    /// The path from `folder` down to here, if this lies in it.
    pub fn below(&self, folder: &Self) -> Option<String> {
        match (self, folder) {
            (Self::Local(path), Self::Local(folder)) => {
                Some(path.strip_prefix(folder).ok()?.to_string_lossy().into_owned())
            }
            (Self::Remote(url), Self::Remote(folder)) => {
                let same_store =
                    url.scheme() == folder.scheme() && url.authority() == folder.authority();
                let (path, folder) = (object_path(url)?, object_path(folder)?);
                let parts: Vec<_> = path.prefix_match(&folder).filter(|_| same_store)?.collect();
                Some(parts.iter().map(AsRef::as_ref).collect::<Vec<&str>>().join("/"))
            }
            _ => None,
        }
    }

    /// The root of the file system or the bucket that this lies in.
    pub fn top(&self) -> Self {
        match self {
            Self::Local(path) => Self::Local(path.ancestors().last().unwrap_or(path).into()),
            Self::Remote(url) => {
                let mut url = url.clone();
                url.set_path("");
                Self::Remote(url)
            }
        }
    }

    /// Whether both lie in one bucket of an object store.
    pub fn shares_bucket(&self, other: &Self) -> bool {
        matches!(self, Self::Remote(_)) && self.top() == other.top()
    }

    /// This place with symbolic links followed, as far as it exists. `None` if a link dangles.
    pub fn real(&self) -> Option<Self> {
        let Self::Local(path) = self else { return Some(self.clone()) };
        let existing = path.ancestors().find(|part| part.symlink_metadata().is_ok())?;
        let rest = path.strip_prefix(existing).ok()?;
        Some(Self::Local(normalize(&existing.canonicalize().ok()?.join(rest))))
    }

    /// The last part of the path, or the bucket.
    pub fn name(&self) -> String {
        match self {
            Self::Local(path) => path.file_name().unwrap_or_default().to_string_lossy().into(),
            Self::Remote(url) => object_path(url)
                .and_then(|path| path.filename().map(str::to_string))
                .unwrap_or_else(|| url.host_str().unwrap_or_default().to_string()),
        }
    }

    /// Whether this is a local file, as opposed to a folder or nothing.
    pub fn is_file(&self) -> bool {
        matches!(self, Self::Local(path) if path.is_file())
    }

    /// Fails if two writers here could overwrite each other's commits.
    pub fn check_atomic_commits(&self) -> Result<()> {
        match self {
            Self::Remote(url) if !ATOMIC_SCHEMES.contains(&url.scheme()) => Err(Error::invalid(
                format!("'{self}'"),
                format!("cannot be written, since {}:// has no atomic commits", url.scheme()),
                "use a local folder, s3://, gs:// or az://",
            )),
            _ => Ok(()),
        }
    }
}

impl Display for Location {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Local(path) => path.display().fmt(f),
            Self::Remote(url) => url.fmt(f),
        }
    }
}

/// `uri` without the parts that can hold a secret: user, password and query.
pub(crate) fn redact(uri: &str) -> String {
    let Some((scheme, rest)) = uri.split_once("://").filter(|_| has_scheme(uri)) else {
        return uri.to_string();
    };
    let authority = rest.split('/').next().unwrap_or_default();
    // Secret keys often contain a slash, so after `user:` the password may run past one.
    let has_password = authority.split_once(':').is_some_and(|(_, after)| {
        after.contains('@') || (after.parse::<u16>().is_err() && !authority.starts_with('['))
    });
    let user_end = match scheme {
        _ if has_password => rest.rfind('@'),
        // Azure puts the container where others put the user.
        "abfss" => None,
        _ => authority.rfind('@'),
    };
    let (user, rest) = user_end.map_or(("", rest), |at| ("***", &rest[at..]));
    match rest.split_once('?') {
        Some((path, _)) => format!("{scheme}://{user}{path}?***"),
        None => format!("{scheme}://{user}{rest}"),
    }
}

fn has_scheme(uri: &str) -> bool {
    let is_scheme = |scheme: &str| {
        scheme.len() > 1 && scheme.chars().all(|c| c.is_ascii_alphanumeric() || "+-".contains(c))
    };
    uri.starts_with("file:/") || uri.split_once("://").is_some_and(|(scheme, _)| is_scheme(scheme))
}

fn object_path(url: &Url) -> Option<object_store::path::Path> {
    object_store::path::Path::from_url_path(url.path()).ok()
}

fn normalize(path: &Path) -> PathBuf {
    let mut normal = PathBuf::new();
    for component in path.components() {
        match component {
            Component::CurDir => {}
            Component::ParentDir => _ = normal.pop(),
            other => normal.push(other),
        }
    }
    normal
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn spellings_of_a_group_agree() {
        for name in ["/a/b c", "/a/b c/", "/a/x/../b c/_group.lance/", "file:///a/b%20c"] {
            assert_eq!(Location::of_group(name).unwrap().to_string(), "/a/b c");
        }
        assert_eq!(Location::of_group("s3://b/g/_group.lance/").unwrap().to_string(), "s3://b/g");
    }

    #[test]
    fn members_inside_are_stored_relative() {
        let folder = Location::parse("s3://b/g").unwrap();
        assert_eq!(folder.stored_form("s3://b/g/a%20b.lance/").unwrap(), "a b.lance");
        assert_eq!(folder.stored_form("s3://b/g2/a.lance").unwrap(), "s3://b/g2/a.lance");
        assert_eq!(folder.resolve("../a#1.lance").unwrap().to_string(), "s3://b/a%231.lance");
    }

    #[test]
    fn secrets_are_refused_and_hidden() {
        for uri in ["s3://k:secret@b/x", "s3://k:a/secret@b/x", "az://c/x?sig=secret"] {
            let message = Location::parse(uri).unwrap_err().to_string();
            assert!(
                message.contains("storage_options") && !message.contains("secret"),
                "{message}"
            );
        }
        assert!(Location::parse("s3://b/run@2/x.lance").is_ok());
    }
}
