//! Lance Group pins the versions of many Lance datasets together, records how they relate in
//! time, and serves views that align them.
//!
//! The busiest calls return boxed futures. An `async fn` is compiled anew in each crate that awaits
//! it, with that crate's optimization.

mod access;
mod context;
mod credentials;
mod edit;
mod entry;
mod error;
mod files;
mod filter;
mod group;
mod history;
mod listing;
mod location;
mod manifest;
mod many;
mod materialize;
mod namespace;
pub mod options;
mod pin;
mod query;
mod read;
mod spec;
mod storage;
mod summary;
mod verify;

pub use access::Access;
pub use context::{Context, Tally};
pub use edit::{Commit, Edit, WriteMode};
pub use entry::{Member, MemberSource, Relationship, View};
pub use error::{Error, Result, ResultExt, nearest_name};
pub use files::local_files;
pub use filter::{Comparison, Condition};
pub use group::{At, LanceGroup};
pub use history::{Change, ChangeKind, Expiry, GroupTag, Retention};
pub use lance::Dataset;
pub use lance_temporal::{Direction, TieBreak, Tolerance, Unit};
pub use many::{Groups, UnionCursor, UnionExecution, UnionPlan};
pub use namespace::{Named, lookup};
pub use query::{Align, Cursor, Execution, JoinRequest, Plan, Query, Report, Resources};
pub use spec::Spec;
pub use verify::Finding;
