//! `skip_nulls`: each right column is matched among the rows in which it has a value.
//!
//! It is one matcher for each column, over the right side without that column's NULLs, so each has
//! its own reach. They run one after the other, and only for the columns that are asked for.

use async_trait::async_trait;

use super::{LeftRows, Matcher, Matches, Temporal};
use crate::Result;
use crate::exec::project::Output;
use crate::exec::task::{Demand, Step, Task};
use crate::exec::{Attribute, ColumnPath, Relation};

pub(super) struct SkipNulls {
    /// The join of all right rows and columns.
    whole: Box<dyn Matcher>,
    /// For each column, the join of it alone, unless every row that can match has a value in it.
    parts: Vec<Option<Box<dyn Matcher>>>,
    /// Whether it must say which left rows have a match.
    is_inner: bool,
}

impl SkipNulls {
    /// `whole`, which gives `outputs`, with NULLs skipped. `bind` makes the same join for some of
    /// the right's rows and some outputs.
    pub fn bind(
        whole: Box<dyn Matcher>,
        outputs: &[Output],
        is_inner: bool,
        bind: impl Fn(&Relation, &[Output]) -> Result<Box<dyn Matcher>>,
    ) -> Result<Self> {
        let events = whole.temporal().map(|it| it.right.events.paths()).unwrap_or_default();
        let part = |output: &Output| {
            let path = output.path().filter(|path| !events.contains(path))?;
            Some(bind(&whole.right().without_nulls(path), std::slice::from_ref(output)))
        };
        let parts = outputs.iter().map(|it| part(it).transpose()).collect::<Result<_>>()?;
        Ok(Self { whole, parts, is_inner })
    }

    /// The matcher of `column`, and the column's path there, unless it is the whole join's.
    fn part(&self, column: &ColumnPath) -> Option<(&dyn Matcher, [ColumnPath; 1])> {
        Some((self.parts[column.index].as_deref()?, [ColumnPath::whole(0).then(&column.fields)]))
    }

    /// What is asked of the whole join, unless it need not run.
    fn shared(&self, wanted: &[ColumnPath]) -> Option<Vec<ColumnPath>> {
        let shared: Vec<_> = wanted.iter().filter(|it| self.part(it).is_none()).cloned().collect();
        (self.is_inner || !shared.is_empty()).then_some(shared)
    }
}

#[async_trait]
impl Matcher for SkipNulls {
    fn describe(&self) -> (&'static str, String) {
        self.whole.describe()
    }

    fn columns(&self) -> &[Attribute] {
        self.whole.columns()
    }

    fn right(&self) -> &Relation {
        self.whole.right()
    }

    fn left_inputs(&self) -> Vec<ColumnPath> {
        self.whole.left_inputs()
    }

    fn temporal(&self) -> Option<&Temporal> {
        self.whole.temporal()
    }

    fn has_one_match(&self) -> bool {
        false
    }

    async fn demand(&self, wanted: &[ColumnPath], threads: u64) -> Result<Demand> {
        let mut demand =
            self.whole.demand(&self.shared(wanted).unwrap_or_default(), threads).await?;
        for column in wanted {
            if let Some((part, path)) = self.part(column) {
                demand.add(part.demand(&path, threads).await?, 1);
            }
        }
        Ok(demand)
    }

    async fn run(&self, task: &Task, left: &LeftRows, wanted: &[ColumnPath]) -> Step<Matches> {
        let (shared, complete) = match self.shared(wanted) {
            Some(shared) => {
                let found = self.whole.run(task, left, &shared).await?;
                (found.columns, found.complete)
            }
            None => (Vec::new(), None),
        };
        let (mut shared, mut columns) = (shared.into_iter(), Vec::new());
        for column in wanted {
            match self.part(column) {
                Some((part, path)) => columns.extend(part.run(task, left, &path).await?.columns),
                None => columns.extend(shared.next()),
            }
        }
        Ok(Matches { columns, positions: None, complete })
    }
}
