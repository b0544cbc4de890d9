//! The SQL functions. Nouns list or read, and verbs commit.

mod add_check;
mod add_member;
mod add_relationship;
mod add_view;
mod align;
mod apply;
mod asof_join;
mod changes;
mod checksum;
mod clocks;
mod commit;
mod create;
mod delete;
mod drop;
mod expire;
mod explain;
mod export;
mod history;
mod import;
mod ingest;
mod list;
mod listings;
pub mod many;
mod materialize;
mod migrate_field_ids;
mod optimize;
mod register;
mod repin;
mod report;
mod resample;
mod restore;
mod scan;
mod search;
mod set;
mod spec;
mod stream;
mod tag;
mod transaction;
mod transform;
mod untag;
mod vacuum;
mod verify;
mod view;
mod window;

use crate::declare::Function;

/// Whether a call of `function` may leave out its positional arguments, which are then NULL.
pub fn has_defaults(function: &Function) -> bool {
    function.name == list::FUNCTION.name
}

/// What a group's name stands for in a `FROM` clause.
pub static FOR_GROUP: &Function = &listings::MEMBERS;
/// What a member's name stands for.
pub static FOR_MEMBER: &Function = &scan::FUNCTION;
/// What a view's name stands for.
pub static FOR_VIEW: &Function = &view::FUNCTION;

/// Every function that a host offers.
pub static ALL: &[&Function] = &[
    &listings::MEMBERS,
    &listings::RELATIONSHIPS,
    &listings::VIEWS,
    &listings::CHECKS,
    &listings::MANIFEST,
    &spec::FUNCTION,
    &list::FUNCTION,
    &scan::FUNCTION,
    &view::FUNCTION,
    &align::FUNCTION,
    &asof_join::FUNCTION,
    &resample::FUNCTION,
    &window::FUNCTION,
    &transform::FUNCTION,
    &search::FUNCTION,
    &explain::FUNCTION,
    &report::FUNCTION,
    &clocks::CLOCKS,
    &clocks::CALIBRATE,
    &create::FUNCTION,
    &register::FUNCTION,
    &add_member::FUNCTION,
    &add_relationship::FUNCTION,
    &add_view::FUNCTION,
    &set::FUNCTION,
    &add_check::FUNCTION,
    &drop::FUNCTION,
    &repin::FUNCTION,
    &apply::FUNCTION,
    &import::FUNCTION,
    &ingest::FUNCTION,
    &materialize::FUNCTION,
    &history::HISTORY,
    &history::DIFF,
    &changes::FUNCTION,
    &verify::VERIFY,
    &verify::COLUMNS,
    &checksum::FUNCTION,
    &tag::FUNCTION,
    &untag::FUNCTION,
    &delete::FUNCTION,
    &optimize::FUNCTION,
    &vacuum::FUNCTION,
    &export::FUNCTION,
    &transaction::BEGIN,
    &transaction::COMMIT,
    &transaction::ROLLBACK,
    &restore::FUNCTION,
    &expire::FUNCTION,
    &migrate_field_ids::FUNCTION,
];
