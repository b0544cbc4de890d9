//! The manifest, pins and namespaces, and the snapshot of a group that they resolve to.

pub(crate) mod find;
pub(crate) mod group;
pub(crate) mod listing;
pub(crate) mod manifest;
pub(crate) mod namespace;
pub(crate) mod pin;
pub(crate) mod snapshots;
mod spec;
