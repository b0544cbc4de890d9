//! Relations, their operators and the scheduler that runs them. Nothing here knows of groups.

pub(crate) mod filter;
pub(crate) mod summary;
