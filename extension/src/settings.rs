//! What a DuckDB connection's settings allow and offer.
//!
//! Lance does its own I/O, so DuckDB's file access settings hold only because they are read here.

use lance_group::{Access, Resources, Result};
use lance_group_functions::{Host, Settings};

/// A file that every machine has, so that opening it fails only by a rule.
pub const ALWAYS_THERE: &str = if cfg!(windows) { "NUL" } else { "/dev/null" };

/// DuckDB's file system, as one version of the C API reaches it.
pub trait Files {
    /// Whether DuckDB gets as far as asking the operating system for `path`: it opens the file, or
    /// fails with an I/O error. Any other error counts as a refusal.
    fn may_open(&self, path: &str) -> bool;
}

/// The host that the connection's present settings make.
pub fn host(client: &(impl Settings + Files)) -> Result<Host> {
    let mut resources = Resources::default();
    if let Ok(threads) = client.get("threads")?.unsigned("threads") {
        resources.threads = threads.max(1) as usize;
    }
    let limit = client.get("max_memory")?.text("max_memory");
    if let Some(bytes) = limit.ok().as_deref().and_then(byte_count) {
        resources.memory_limit = bytes;
    }
    Host::read(client, access(client)?, resources)
}

/// `disabled_filesystems` always reads as empty, so the only way to learn it is to try a file that
/// the other settings allow.
fn access(client: &(impl Settings + Files)) -> Result<Access> {
    if client.get("enable_external_access")?.boolean("enable_external_access")? {
        let is_local_enabled = client.may_open(ALWAYS_THERE);
        return Ok(if is_local_enabled { Access::default() } else { Access::remote_only() });
    }
    let list = |name| client.get(name)?.texts(name);
    let (mut directories, mut paths) = (list("allowed_directories")?, list("allowed_paths")?);
    let is_remote = |place: &String| place.contains("://") && !place.starts_with("file://");
    let inside = directories.iter().map(|it| format!("{}/_", it.trim_end_matches('/')));
    let mut local = inside.chain(paths.iter().cloned()).filter(|place| !is_remote(place));
    if !local.any(|place| client.may_open(&place)) {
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
