//! What the host lends to every call: a namespace, credentials and rules for file access.

use std::collections::HashMap;
use std::fmt;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use crate::Access;
use crate::base::location::redact;

/// How storage is reached. Nothing in here is ever stored in a manifest or printed.
#[derive(Clone, Default)]
pub struct Context {
    /// Lance's storage options, such as `aws_region`. A bucket that has options of its own,
    /// written as `s3://bucket/aws_region`, gets those alone.
    pub storage_options: HashMap<String, String>,
    /// The places that may be read and written.
    pub access: Access,
    /// Where dotted names are looked up: a folder, a bucket, or the URL of a REST catalog.
    /// Without one, the variable `LANCE_GROUP_NAMESPACE` applies.
    pub namespace: Option<String>,
    /// How a REST catalog is called: `header.<name>`, `timeout`, `delimiter` and `tls.*`.
    pub namespace_options: HashMap<String, String>,
    /// The threads and memory for work that is given none of its own, such as summarizing.
    pub resources: crate::Resources,
    /// Counts the rows that writes hand to Lance, for a host that shows progress.
    pub written: Tally,
}

/// A count that its clones share.
#[derive(Clone, Debug, Default)]
pub struct Tally(Arc<AtomicU64>);

impl Tally {
    /// The count so far.
    pub fn get(&self) -> u64 {
        self.0.load(Ordering::Relaxed)
    }

    pub(crate) fn add(&self, rows: usize) {
        self.0.fetch_add(rows as u64, Ordering::Relaxed);
    }
}

impl fmt::Debug for Context {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Context")
            .field("storage_options", &self.storage_options.keys())
            .field("access", &self.access)
            .field("namespace", &self.namespace.as_deref().map(redact))
            .field("namespace_options", &self.namespace_options.keys())
            .finish()
    }
}
