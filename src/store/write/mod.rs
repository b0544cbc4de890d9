//! The one way in which rows become the data files of a Lance dataset. Lance encodes them all.

mod blobs;
mod source;
mod stage;

pub(crate) use blobs::{as_bytes, relabel};
pub(crate) use source::Source;
pub(crate) use stage::{Onto, Staged, blob_files, blob_folder, has_blobs, stage, stage_in_files};
