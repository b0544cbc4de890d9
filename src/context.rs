//! What the host lends to every call: credentials for object stores and rules for file access.

use std::collections::HashMap;
use std::fmt;

use crate::Access;

/// How storage is reached. Nothing in here is ever stored in a manifest or printed.
#[derive(Clone, Default)]
pub struct Context {
    /// Lance's storage options, such as `aws_region`.
    pub storage_options: HashMap<String, String>,
    /// The places that may be read and written.
    pub access: Access,
}

impl fmt::Debug for Context {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Context")
            .field("storage_options", &self.storage_options.keys())
            .field("access", &self.access)
            .finish()
    }
}
