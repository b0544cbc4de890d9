//! The host's file access rules. Lance does its own I/O, so nobody else enforces them.

use std::sync::Arc;

use crate::base::location::Location;
use crate::{Error, Result};

/// The places that may be read and written. The default allows every place.
#[derive(Clone, Debug, Default)]
pub struct Access(Option<Arc<Allowed>>);

#[derive(Debug)]
struct Allowed {
    directories: Vec<Location>,
    paths: Vec<Location>,
    /// Whether every object store is allowed, whatever the lists say.
    any_remote: bool,
}

impl Access {
    /// Allows only what lies in `directories`, and exactly the files in `paths`.
    pub fn only(
        directories: impl IntoIterator<Item = impl AsRef<str>>,
        paths: impl IntoIterator<Item = impl AsRef<str>>,
    ) -> Self {
        let real = |uri: &str| Location::parse(uri).ok()?.real();
        Self(Some(Arc::new(Allowed {
            directories: directories.into_iter().filter_map(|uri| real(uri.as_ref())).collect(),
            paths: paths.into_iter().filter_map(|uri| real(uri.as_ref())).collect(),
            any_remote: false,
        })))
    }

    /// Allows every object store, and no local file.
    pub fn remote_only() -> Self {
        let (directories, paths) = (Vec::new(), Vec::new());
        Self(Some(Arc::new(Allowed { directories, paths, any_remote: true })))
    }

    /// Whether any place is forbidden.
    pub fn is_restricted(&self) -> bool {
        self.0.is_some()
    }

    /// Fails unless `uri`, with its `..` and symbolic links resolved, is allowed.
    pub fn check(&self, uri: &str) -> Result<()> {
        if !self.is_restricted() {
            return Ok(());
        }
        self.check_location(&Location::parse(uri)?)?;
        // The system follows a link before the `..` after it, while Lance drops both. The caller
        // may hand `uri` to either.
        match std::fs::canonicalize(uri) {
            Ok(path) => self.check_location(&Location::Local(path)),
            Err(_) => Ok(()),
        }
    }

    pub(crate) fn check_location(&self, location: &Location) -> Result<()> {
        let Some(allowed) = &self.0 else { return Ok(()) };
        if allowed.any_remote {
            let reason = "the local file system is disabled".to_string();
            return match location {
                Location::Remote(_) => Ok(()),
                Location::Local(_) => Err(Error::Denied { uri: location.to_string(), reason }),
            };
        }
        let is_allowed = |real: Location| {
            allowed.paths.contains(&real)
                || allowed.directories.iter().any(|folder| real.below(folder).is_some())
        };
        if location.real().is_some_and(is_allowed) {
            return Ok(());
        }
        Err(Error::Denied {
            uri: location.to_string(),
            reason: "enable_external_access is off and it lies outside allowed_directories".into(),
        })
    }
}
