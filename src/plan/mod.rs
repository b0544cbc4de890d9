//! Turns the names in a query into a tree of relations over a group's snapshot.

pub(crate) mod many;
pub(crate) mod query;
