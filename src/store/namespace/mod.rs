//! The client of a directory or REST namespace, which says where tables are and vends credentials
//! for them. It knows nothing of groups.

mod catalog;
mod connect;
mod name;

pub(crate) use catalog::{Catalog, Listed};
pub(crate) use name::Name;

use crate::Context;

impl Context {
    /// Whether there is a namespace, here or in the environment.
    pub fn has_namespace(&self) -> bool {
        Catalog::is_set(self)
    }
}
