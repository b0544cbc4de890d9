//! A query's tree as a table, with what each node did if the query is run for it.

use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use futures::FutureExt;
use futures::future::BoxFuture;

use super::query::Source;
use super::stored::Freshness;
use super::{Plan, Query};
use crate::base::parallel::fold_in_parallel;
use crate::catalog::listing::Columns;
use crate::exec::explain::Explained;
use crate::{Resources, Result};

/// How a query is run: a row for each node of its tree, each before those under it.
#[derive(Clone)]
pub struct Explanation {
    query: Query,
    measures: bool,
}

impl Query {
    /// Explains this query. If it `measures`, the query is run, and its rows are thrown away.
    pub fn explain(self, measures: bool) -> Explanation {
        Explanation { query: self, measures }
    }
}

impl Explanation {
    /// `node, depth, kind, name, version, detail`, and the figures if it measures.
    pub fn schema(&self) -> SchemaRef {
        self.columns(&[]).schema()
    }

    /// Plans the query anew, and gives the rows.
    pub fn run(&self, resources: Resources) -> BoxFuture<'_, Result<RecordBatch>> {
        Box::pin(async move {
            let (group, tree) = (&self.query.group, self.query.tree(true).await?);
            if self.measures {
                tree.measure();
                drain(&Plan::of(tree.clone(), group.storage()), resources).await?;
            }
            let mut nodes = Vec::new();
            tree.explain(0, &mut nodes).await;
            if let Source::View(name) = &self.query.source
                && let Freshness::Stale(reason) = group.freshness(group.view(name)?).await
            {
                nodes[0].detail += &format!("; the stored copy is stale, since {reason}");
            }
            self.columns(&(1..).zip(nodes).collect::<Vec<_>>()).batch()
        })
    }

    fn columns<'a>(&self, nodes: &'a [(u64, Explained)]) -> Columns<'a, (u64, Explained)> {
        let columns = Columns::of(nodes)
            .unsigned("node", |(number, _)| Some(*number))
            .unsigned("depth", |(_, node)| Some(node.depth))
            .text("kind", |(_, node)| Some(node.kind))
            .text("name", |(_, node)| Some(&node.name))
            .unsigned("version", |(_, node)| node.version)
            .text("detail", |(_, node)| Some(&node.detail));
        if !self.measures {
            return columns;
        }
        columns
            .unsigned("rows", |(_, node)| Some(node.rows))
            .unsigned("blocks_read", |(_, node)| Some(node.blocks?.0))
            .unsigned("blocks", |(_, node)| Some(node.blocks?.1))
            .unsigned("bytes_read", |(_, node)| Some(node.reads?.0))
            .unsigned("requests", |(_, node)| Some(node.reads?.1))
            .float("seconds", |(_, node)| Some(node.seconds))
    }
}

/// Reads all rows and columns of `plan`.
async fn drain(plan: &Plan, resources: Resources) -> Result<()> {
    let all: Vec<usize> = (0..plan.schema.fields().len()).collect();
    let execution = Arc::new(plan.execute(&all, resources).await?);
    let cursors = execution.max_cursors();
    let read = move |(), _| {
        let mut cursor = execution.cursor();
        async move {
            while cursor.next().await?.is_some() {
                tokio::task::yield_now().await;
            }
            Ok(())
        }
        .boxed()
    };
    fold_in_parallel(cursors, cursors, || (), read).await.map(drop)
}
