//! What a tree says of itself: a line that names its pins, and a row for each node.

use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Instant;

use futures::future::BoxFuture;

use super::Relation;
use super::join::Join;
use super::relation::Node;

/// What a node has done, on all threads together.
#[derive(Default)]
pub(crate) struct Counters {
    rows: AtomicU64,
    nanos: AtomicU64,
}

/// Adds the time until it is dropped.
pub(super) struct Timer<'a>(&'a Counters, Instant);

impl Drop for Timer<'_> {
    fn drop(&mut self) {
        self.0.nanos.fetch_add(self.1.elapsed().as_nanos() as u64, Ordering::Relaxed);
    }
}

impl Counters {
    pub(super) fn add_rows(&self, rows: usize) {
        self.rows.fetch_add(rows as u64, Ordering::Relaxed);
    }

    pub(super) fn timer(&self) -> Timer<'_> {
        Timer(self, Instant::now())
    }

    fn rows(&self) -> u64 {
        self.rows.load(Ordering::Relaxed)
    }

    fn seconds(&self) -> f64 {
        self.nanos.load(Ordering::Relaxed) as f64 / 1e9
    }
}

/// One node of a tree.
#[derive(Default)]
pub(crate) struct Explained {
    pub depth: u64,
    pub kind: &'static str,
    pub name: String,
    pub version: Option<u64>,
    pub detail: String,
    pub rows: u64,
    pub seconds: f64,
    /// Of a dataset: the blocks that were read from, and all that it has.
    pub blocks: Option<(u64, u64)>,
    /// Of a dataset: the bytes that were read, and the requests for them.
    pub reads: Option<(u64, u64)>,
}

impl Relation {
    /// The datasets and their versions on one line, as in `camera@v3 ASOF backward imu@v2`.
    pub fn describe(&self) -> String {
        let (input, operator) = match self.node() {
            Node::Table(table) => {
                let reader = table.reader();
                return format!("{}@v{}", reader.name(), reader.dataset().version_id());
            }
            Node::Rows(batch) => return format!("{} given rows", batch.num_rows()),
            Node::Grid(grid) => return grid.over.clone(),
            Node::Operator(input, operator) => (input, operator),
        };
        let mut words = vec![input.describe()];
        for join in operator.joins() {
            let right = join.right().describe();
            let is_nested = join.right().joins().next().is_some();
            words.extend([join.describe(), if is_nested { format!("({right})") } else { right }]);
        }
        words.join(" ")
    }

    /// From now on, its datasets note which of their blocks are read.
    pub fn measure(&self) {
        match self.node() {
            Node::Table(table) => table.measure(),
            Node::Operator(input, operator) => {
                operator.joins().iter().map(Join::right).chain([input]).for_each(Self::measure);
            }
            Node::Rows(_) | Node::Grid(_) => {}
        }
    }

    /// Adds this node at `depth` to `all`, and then those under it, the left side first.
    pub fn explain<'a>(&'a self, depth: u64, all: &'a mut Vec<Explained>) -> BoxFuture<'a, ()> {
        Box::pin(async move {
            let (rows, seconds) = (self.counters().rows(), self.counters().seconds());
            let name = self.name().to_string();
            let mut node = Explained { depth, name, rows, seconds, ..Explained::default() };
            node.detail = format!("{} rows", self.extent());
            match self.node() {
                Node::Table(table) => {
                    (node.kind, node.name) = (table.kind, table.reader().name().into());
                    node.version = Some(table.reader().dataset().version_id());
                    node.rows += table.counters.rows();
                    node.seconds = table.counters.seconds();
                    (node.blocks, node.reads) = (table.blocks_read(), Some(table.reader().io()));
                }
                Node::Rows(_) => node.kind = "rows",
                Node::Grid(grid) => {
                    node.kind = "grid";
                    node.detail = format!("{} ticks, {}", grid.rows(), grid.step);
                }
                Node::Operator(input, operator) => {
                    let own = operator.explain();
                    let mut below = depth + u64::from(own.is_some());
                    all.extend(own.map(|(kind, detail)| Explained { kind, detail, ..node }));
                    // Each join has the one before it as its left side.
                    for join in operator.joins().iter().rev() {
                        let (kind, detail) = join.explain().await;
                        let (rows, seconds) = (join.counters.rows(), join.counters.seconds());
                        let (name, depth) = (join.name.clone(), below);
                        all.push(Explained {
                            depth,
                            kind,
                            name,
                            detail,
                            rows,
                            seconds,
                            ..Explained::default()
                        });
                        below += 1;
                    }
                    input.explain(below, all).await;
                    for join in operator.joins() {
                        join.right().explain(below, all).await;
                        below -= 1;
                    }
                    return;
                }
            }
            all.push(node);
        })
    }
}
