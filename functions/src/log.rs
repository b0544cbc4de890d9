//! Collects the `tracing` events of our crates, for the host to show.
//!
//! Events arise on any thread, while a host can log only from inside one of its own calls. So they
//! wait in a queue, which the next call to end empties.

use std::collections::VecDeque;
use std::fmt::{Debug, Write};
use std::sync::{Mutex, PoisonError};

pub use tracing::Level;
use tracing::field::Field;
use tracing::{Event, Subscriber};
use tracing_subscriber::filter::Targets;
use tracing_subscriber::layer::{Context, Layer, SubscriberExt};

/// What the names of our crates start with.
const CRATES: [&str; 3] = ["lance_group", "lance_robotics", "lance_temporal"];

/// A host that has no log never empties the queue, so it holds only this many of the latest lines.
const MAX_LINES: usize = 1000;

static LINES: Mutex<VecDeque<Line>> = Mutex::new(VecDeque::new());

/// One event, as text.
pub struct Line {
    pub level: Level,
    pub text: String,
}

/// Begins to collect events of level INFO and above. The subscriber belongs to this library's copy
/// of `tracing`, so other Rust code in the process keeps its own.
pub fn collect() {
    let ours = Targets::new().with_targets(CRATES.map(|name| (name, Level::INFO)));
    // This fails only if the library was loaded before, and so is collecting already.
    _ = tracing::subscriber::set_global_default(
        tracing_subscriber::registry().with(ours).with(Queue),
    );
}

/// Removes the lines that are waiting, oldest first.
pub fn take() -> VecDeque<Line> {
    std::mem::take(&mut LINES.lock().unwrap_or_else(PoisonError::into_inner))
}

struct Queue;

impl<S: Subscriber> Layer<S> for Queue {
    fn on_event(&self, event: &Event<'_>, _: Context<'_, S>) {
        let (mut message, mut fields) = (String::new(), String::new());
        event.record(&mut |field: &Field, value: &dyn Debug| {
            // Writing to a string cannot fail.
            _ = match field.name() {
                "message" => write!(message, "{value:?}"),
                name => write!(fields, " {name}={value:?}"),
            };
        });
        let mut lines = LINES.lock().unwrap_or_else(PoisonError::into_inner);
        if lines.len() == MAX_LINES {
            lines.pop_front();
        }
        lines.push_back(Line { level: *event.metadata().level(), text: message + &fields });
    }
}
