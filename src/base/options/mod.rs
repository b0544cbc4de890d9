//! Options, parsed in one place for SQL, YAML, Rust and the manifest.
//!
//! A front end turns what the user typed into a [`Value`] and calls `set` with the option's name.

mod aggregate;
mod clock;
mod declare;
mod join;
mod pairs;
mod resample;
mod transform;
mod value;
mod window;

pub use aggregate::Aggregate;
pub(crate) use aggregate::Function;
pub use clock::ClockOptions;
pub use join::{Interpolate, JoinOptions, Output};
pub use lance_temporal::interval::Matches;
pub use lance_temporal::time::{Moment, Offset, Rate, Zone};
pub use lance_temporal::window::Closed;
pub use resample::{Fill, ResampleMethod, ResampleOptions};
pub use transform::TransformOptions;
pub use value::Value;
pub use window::WindowOptions;
