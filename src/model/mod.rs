//! A group's entries, specs and lineage as plain data.

pub(crate) mod binding;
pub(crate) mod entry;
pub(crate) mod fingerprint;
pub(crate) mod lineage;
pub(crate) mod spec;
pub(crate) mod stored_copy;
