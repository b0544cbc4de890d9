//! Writes rows as the files of a Lance dataset.

mod flat;
mod stage;
mod target;
mod types;

pub(crate) use stage::{Source, stage};
pub(crate) use target::Target;
