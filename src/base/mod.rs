//! The lowest layer: errors, options, locations, access rules and resources.

pub(crate) mod access;
pub(crate) mod context;
pub(crate) mod error;
pub(crate) mod files;
pub(crate) mod location;
pub mod options;
pub(crate) mod parallel;
pub(crate) mod resources;
pub(crate) mod secrets;
