//! The result of a bound call, and its execution.

use std::sync::{Arc, Mutex, PoisonError};

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use futures::FutureExt;
use futures::future::BoxFuture;
use lance_group::{Condition, Cursor, Execution, Plan, Resources, Result};

type Action = dyn Fn() -> BoxFuture<'static, Result<RecordBatch>> + Send + Sync;

/// The rows that a call will give. Nothing is read or written until [`Self::start`].
#[derive(Clone)]
pub enum Table {
    /// Rows that are known already, such as a listing.
    Rows(RecordBatch),
    /// Rows that stream from the members of one group or of many.
    Plan(Plan),
    /// Work that runs once per execution, and the rows that report on it.
    Action(SchemaRef, Arc<Action>),
}

impl Table {
    /// A table whose execution calls `run` on the runtime's threads; its batch has `schema`.
    /// If the query is interrupted, the future is dropped.
    pub fn action<F>(schema: SchemaRef, run: impl Fn() -> F + Send + Sync + 'static) -> Self
    where
        F: Future<Output = Result<RecordBatch>> + Send + 'static,
    {
        Self::Action(schema, Arc::new(move || run().boxed()))
    }

    /// The columns, in their Arrow types.
    pub fn schema(&self) -> SchemaRef {
        match self {
            Self::Rows(batch) => batch.schema(),
            Self::Plan(plan) => plan.schema(),
            Self::Action(schema, _) => schema.clone(),
        }
    }

    /// About how many rows there are, which an engine needs to choose a join plan.
    pub fn row_estimate(&self) -> u64 {
        match self {
            Self::Rows(batch) => batch.num_rows() as u64,
            Self::Plan(plan) => plan.row_estimate(),
            Self::Action(..) => 1,
        }
    }

    /// The same columns, perhaps without rows for which one of `conditions` is not true.
    pub async fn narrowed(self, conditions: &[Condition]) -> Result<Self> {
        Ok(match self {
            Self::Plan(plan) => Self::Plan(plan.narrowed(conditions).await?),
            other => other,
        })
    }

    /// Begins one execution, which gives the columns at `projection`.
    pub async fn start(self, projection: Vec<usize>, resources: Resources) -> Result<Scan> {
        let batch = match self {
            Self::Plan(plan) => return Ok(Scan::Plan(plan.execute(&projection, resources).await?)),
            Self::Rows(batch) => batch,
            Self::Action(_, run) => run().await?,
        };
        Ok(Scan::Rows(Mutex::new(Some(batch.project(&projection)?))))
    }
}

/// One execution of a [`Table`], shared by the host's threads. Dropping it stops the work.
pub enum Scan {
    /// One batch, which goes to the first reader.
    Rows(Mutex<Option<RecordBatch>>),
    Plan(Execution),
}

impl Scan {
    /// How many readers can be kept busy.
    pub fn max_readers(&self) -> usize {
        match self {
            Self::Rows(_) => 1,
            Self::Plan(execution) => execution.max_cursors(),
        }
    }

    /// The share of the work that is done, from 0 to 1.
    pub fn progress(&self) -> f64 {
        match self {
            Self::Rows(_) => 1.0,
            Self::Plan(execution) => execution.progress(),
        }
    }

    /// A reader for one thread. Readers share the rows; a lone one gets them all, in order.
    pub fn reader(&self) -> Reader {
        match self {
            Self::Rows(batch) => {
                Reader::Rows(batch.lock().unwrap_or_else(PoisonError::into_inner).take())
            }
            Self::Plan(execution) => Reader::Plan(Box::new(execution.cursor())),
        }
    }
}

/// One thread's share of a [`Scan`].
pub enum Reader {
    Rows(Option<RecordBatch>),
    Plan(Box<Cursor>),
}

impl Reader {
    /// Where the last batch belongs among those of all readers. It never decreases.
    pub fn position(&self) -> u64 {
        match self {
            Self::Rows(_) => 0,
            Self::Plan(cursor) => cursor.position(),
        }
    }

    /// The next batch, of any size.
    #[expect(clippy::should_implement_trait, reason = "it is asynchronous, like a cursor's")]
    pub fn next(&mut self) -> BoxFuture<'_, Result<Option<RecordBatch>>> {
        match self {
            Self::Rows(batch) => std::future::ready(Ok(batch.take())).boxed(),
            Self::Plan(cursor) => cursor.next(),
        }
    }
}
