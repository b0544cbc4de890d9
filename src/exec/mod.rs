//! Relations, their operators and the scheduler that runs them. Nothing here knows of groups.

#[allow(dead_code, unused_imports)]
pub(crate) mod expr;
pub(crate) mod filter;
pub(crate) mod summary;
