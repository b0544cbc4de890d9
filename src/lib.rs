//! Lance Group pins the versions of many Lance datasets together, records how they relate in
//! time, and serves views that align them.
//!
//! The busiest calls return boxed futures. An `async fn` is compiled anew in each crate that awaits
//! it, with that crate's optimization.

#![forbid(unsafe_code)]

mod base;
mod catalog;
mod edit;
mod exec;
mod model;
mod plan;
mod store;

pub use base::access::Access;
pub use base::context::{Context, Tally};
pub use base::error::{Error, Result, ResultExt, nearest_name};
pub use base::files::local_files;
pub use base::options;
pub use base::resources::Resources;
pub use catalog::group::{At, LanceGroup};
pub use catalog::namespace::{Named, lookup};
pub use catalog::snapshots::Snapshots;
pub use edit::history::{Change, ChangeKind, Expiry, GroupTag, Retention, VacuumOptions, Vacuumed};
pub use edit::verify::Finding;
pub use edit::{Checksummed, Commit, Edit, Transaction, WriteMode, WriteOptions};
pub use exec::execution::{Cursor, Execution};
pub use exec::filter::{Comparison, Condition};
pub use lance::Dataset;
pub use lance_temporal::{Direction, TieBreak, Tolerance, Unit};
pub use model::entry::{Check, Member, MemberSource, Relationship, View};
pub use model::spec::Spec;
pub use plan::many::{Groups, UnionCursor, UnionExecution, UnionOptions, UnionPlan};
pub use plan::{
    Align, ClockEstimation, Explanation, JoinRequest, Metric, OwnRows, Plan, Query, Report, Search,
};
pub use store::download::download;
