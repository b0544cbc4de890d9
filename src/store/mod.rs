//! Storage and credentials, and reading and writing Lance's files.

pub(crate) mod credentials;
pub(crate) mod download;
pub(crate) mod durable;
pub(crate) mod namespace;
pub(crate) mod pending;
pub(crate) mod read;
pub(crate) mod storage;
pub(crate) mod unlisted;
pub(crate) mod write;
