//! Temporal kernels over Arrow arrays. No Lance, no I/O, no async.
//!
//! A join finds row positions first and gathers columns after:
//!
//! 1. [`time`] puts both sides' time columns on one integer axis, and [`keys`] reduces key columns
//!    to small integers.
//! 2. [`asof`] indexes a chunk of left rows and streams right rows past it, in any order.
//! 3. [`summary`] says which right rows a chunk can match at all, so the rest is never read.
//! 4. [`gather`] turns the matched positions into block reads.
//!
//! [`offsets`], [`steps`], [`interpolate`], [`pairing`], [`interval`] and [`window`] build on the
//! same indexed chunk, and [`known`] limits them to the right rows that had arrived.

pub mod asof;
pub mod clock;
mod duration;
mod error;
pub mod gather;
pub mod interpolate;
pub mod interval;
pub mod keys;
mod keywords;
pub mod known;
pub mod lookup;
pub mod offsets;
pub mod pairing;
pub mod report;
mod rule;
pub mod steps;
pub mod summary;
pub mod time;
pub mod transform;
mod vector;
pub mod window;

pub use duration::{Decimal, Tolerance, Unit, format_duration, parse_duration};
pub use error::{Error, Result};
pub use rule::{Direction, Rule, TieBreak};

/// The position that stands for "no row matched".
pub const NO_ROW: u64 = u64::MAX;
