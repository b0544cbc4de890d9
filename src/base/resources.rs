//! The threads and memory that a call may use.

use std::sync::LazyLock;

/// What an execution may use.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Resources {
    /// The most threads that work at once.
    pub threads: usize,
    /// In bytes. A join plans for a third of it, and leaves the rest to its host.
    pub memory_limit: u64,
}

impl Default for Resources {
    /// Every core, and 4 GiB.
    fn default() -> Self {
        // Asking reads several files of the control group.
        static CORES: LazyLock<usize> =
            LazyLock::new(|| std::thread::available_parallelism().map_or(1, usize::from));
        Self { threads: *CORES, memory_limit: 4 << 30 }
    }
}
