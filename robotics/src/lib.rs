//! Reads robot logs, with no ROS install: MCAP files, SQLite bags, rosbag2 folders and ROS 1 bags.
//!
//! `Ingest` makes each topic of a log a member of a group, and adds a view that aligns them.
//!
//! ```text
//! container: file -> messages     decode: messages -> Arrow     ingest: topics -> one commit
//! ```
//!
//! Only the last of these needs Lance. It is behind the default feature `group`.

#![forbid(unsafe_code)]

// Public for the fuzzers and the mutation test, and no part of the stable API.
#[doc(hidden)]
pub mod container;
#[doc(hidden)]
pub mod decode;
#[cfg(feature = "group")]
mod ingest;
mod limits;

#[cfg(feature = "group")]
pub use ingest::{Ingest, Ingested, Preset, TimeSource};
