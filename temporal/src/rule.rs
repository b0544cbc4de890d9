//! Which right row an as-of join picks.

crate::keywords! {
    /// Where to look from a left row's time.
    #[derive(Default)]
    pub enum Direction {
        /// At or before it.
        #[default]
        Backward = "backward",
        /// At or after it.
        Forward = "forward",
        /// Both ways.
        Nearest = "nearest",
    }
}

crate::keywords! {
    /// Which of the equally close candidates, ordered by (time, row position), is taken.
    #[derive(Default)]
    pub enum TieBreak {
        /// The last.
        #[default]
        Latest = "latest",
        /// The first.
        Earliest = "earliest",
    }
}

/// How a match is chosen. The tolerance belongs to the [`Axis`](crate::time::Axis).
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Rule {
    pub direction: Direction,
    /// Whether a right row at exactly the left's time is a candidate.
    pub allow_exact_match: bool,
    pub tie_break: TieBreak,
}

impl Default for Rule {
    fn default() -> Self {
        Self {
            direction: Direction::default(),
            allow_exact_match: true,
            tie_break: TieBreak::default(),
        }
    }
}

impl Rule {
    pub(crate) fn looks_back(&self) -> bool {
        self.direction != Direction::Forward
    }

    pub(crate) fn looks_ahead(&self) -> bool {
        self.direction != Direction::Backward
    }
}
