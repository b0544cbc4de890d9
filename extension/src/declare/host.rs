//! What the calling connection allows and offers.
//!
//! Lance does its own I/O, so DuckDB's file access settings hold only because they are read here.

use lance_group::options::Value;
use lance_group::{Access, Context, Resources, Result, Tally};

use super::setting::{NAMESPACE, NAMESPACE_OPTIONS, STORAGE_OPTIONS};

/// A file that every machine has, so that opening it fails only by a rule.
pub const ALWAYS_THERE: &str = if cfg!(windows) { "NUL" } else { "/dev/null" };

/// A connection's settings, as one version of the C API reaches them.
pub trait Settings {
    /// The value of a setting, or NULL if this DuckDB has none of that name.
    fn get(&self, name: &str) -> Result<Value>;

    /// The error that DuckDB gives on opening `path` for reading, if any.
    fn open_error(&self, path: &str) -> Option<String>;
}

/// The settings of the calling connection at the time of a call.
#[derive(Clone)]
pub struct Host {
    /// Where files may be read and written.
    pub access: Access,
    /// The `threads` and `memory_limit` settings.
    pub resources: Resources,
    /// The rows that the call has written.
    pub written: Tally,
    namespace: Option<String>,
    namespace_options: Value,
    storage_options: Value,
}

impl Host {
    /// Reads the current settings.
    pub fn read(settings: &impl Settings) -> Result<Self> {
        let mut resources = Resources::default();
        if let Ok(threads) = settings.get("threads")?.unsigned("threads") {
            resources.threads = threads.max(1) as usize;
        }
        let limit = settings.get("max_memory")?.text("max_memory");
        if let Some(bytes) = limit.ok().as_deref().and_then(byte_count) {
            resources.memory_limit = bytes;
        }
        Ok(Self {
            access: access(settings)?,
            resources,
            written: Tally::default(),
            namespace: settings.get(NAMESPACE.name)?.text(NAMESPACE.name).ok(),
            namespace_options: settings.get(NAMESPACE_OPTIONS.name)?,
            storage_options: settings.get(STORAGE_OPTIONS.name)?,
        })
    }

    /// Whether dotted names can mean anything.
    pub fn has_namespace(&self) -> bool {
        Context { namespace: self.namespace.clone(), ..Context::default() }.has_namespace()
    }

    /// The namespace, credentials and access rules that the settings give.
    pub fn context(&self) -> Result<Context> {
        Ok(Context {
            storage_options: self.storage_options.pairs(STORAGE_OPTIONS.name)?,
            access: self.access.clone(),
            resources: self.resources,
            written: self.written.clone(),
            namespace: self.namespace.clone(),
            namespace_options: self.namespace_options.pairs(NAMESPACE_OPTIONS.name)?,
        })
    }
}

fn access(settings: &impl Settings) -> Result<Access> {
    // `disabled_filesystems` always reads as empty, so the only way to learn it is to try.
    let is_disabled = |path: &str| {
        let error = settings.open_error(path);
        error.is_some_and(|error| error.contains("LocalFileSystem has been disabled"))
    };
    if settings.get("enable_external_access")?.boolean("enable_external_access")? {
        return Ok(if is_disabled(ALWAYS_THERE) {
            Access::remote_only()
        } else {
            Access::default()
        });
    }
    let list = |name| settings.get(name)?.texts(name);
    let (mut directories, mut paths) = (list("allowed_directories")?, list("allowed_paths")?);
    let is_remote = |place: &String| place.contains("://") && !place.starts_with("file://");
    let local = directories.iter().chain(&paths).find(|place| !is_remote(place));
    if local.is_some_and(|place| is_disabled(place)) {
        directories.retain(is_remote);
        paths.retain(is_remote);
    }
    Ok(Access::only(directories, paths))
}

/// Reads a size as DuckDB prints it, such as `12.4 GiB`.
fn byte_count(text: &str) -> Option<u64> {
    let (number, unit) = text.split_once(' ')?;
    let units = ["bytes", "KiB", "MiB", "GiB", "TiB", "PiB"];
    let power = units.iter().position(|known| *known == unit)?;
    Some((number.parse::<f64>().ok()? * 1024f64.powi(power as i32)) as u64)
}
