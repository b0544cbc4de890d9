//! What the caller allows and offers.

use lance_group::options::Value;
use lance_group::{Access, Context, Resources, Result, Snapshots, Tally};

use super::Session;
use super::setting::{FSYNC, NAMESPACE, NAMESPACE_OPTIONS, STORAGE_OPTIONS};

/// Where a host keeps the values of [`super::SETTINGS`].
pub trait Settings {
    /// The value of a setting, or NULL if it has none.
    fn get(&self, name: &str) -> Result<Value>;
}

/// The settings of the calling connection at the time of a call.
#[derive(Clone)]
pub struct Host {
    /// Where files may be read and written.
    pub access: Access,
    /// The threads and memory that the call may use.
    pub resources: Resources,
    /// The rows that the call has written.
    pub written: Tally,
    /// The versions at which the statement reads its groups.
    pub snapshots: Snapshots,
    /// What the connection keeps between its calls.
    pub session: Session,
    namespace: Option<String>,
    namespace_options: Value,
    storage_options: Value,
    fsync: Option<String>,
}

impl Host {
    /// Reads the current settings.
    pub fn read(settings: &impl Settings, access: Access, resources: Resources) -> Result<Self> {
        Ok(Self {
            access,
            resources,
            written: Tally::default(),
            snapshots: Snapshots::default(),
            session: Session::default(),
            namespace: settings.get(NAMESPACE.name)?.text(NAMESPACE.name).ok(),
            namespace_options: settings.get(NAMESPACE_OPTIONS.name)?,
            storage_options: settings.get(STORAGE_OPTIONS.name)?,
            fsync: settings.get(FSYNC.name)?.text(FSYNC.name).ok().filter(|it| !it.is_empty()),
        })
    }

    /// Whether dotted names can mean anything.
    pub fn has_namespace(&self) -> bool {
        Context { namespace: self.namespace.clone(), ..Context::default() }.has_namespace()
    }

    /// The namespace, credentials and access rules that the settings give.
    pub fn context(&self) -> Result<Context> {
        let mut storage_options = self.storage_options.pairs(STORAGE_OPTIONS.name)?;
        storage_options.extend(self.fsync.clone().map(|it| (FSYNC.name.to_string(), it)));
        Ok(Context {
            storage_options,
            access: self.access.clone(),
            resources: self.resources,
            written: self.written.clone(),
            namespace: self.namespace.clone(),
            namespace_options: self.namespace_options.pairs(NAMESPACE_OPTIONS.name)?,
        })
    }
}
