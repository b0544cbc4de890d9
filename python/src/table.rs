//! A bound call: its columns, its parts, and ways to read it.

use std::ops::Range;
use std::sync::{Arc, Mutex};

use lance_group::options::Value;
use lance_group::{Error, Plan, Resources, Result, Snapshots, Tally};
use lance_group_functions as functions;
use pyo3::prelude::*;
use pyo3::types::PyDict;
use tokio::sync::OnceCell;

use crate::arguments::{self, Named};
use crate::batches::{Batches, Request, Run, Stream};
use crate::capsule::{self, Capsule};
use crate::commit::{Place, place};
use crate::conditions::condition;
use crate::wait::{exception, finish};

#[pyclass(frozen, module = "lance_group._native")]
pub struct Table {
    table: functions::Table,
    resources: Resources,
    written: Tally,
    snapshots: Snapshots,
    index: Arc<OnceCell<Index>>,
}

/// Where in the base each row stems from.
struct Index {
    positions: Vec<Range<u64>>,
    /// For each range, how many rows there are up to its end.
    ends: Vec<u64>,
}

impl Index {
    async fn of(plan: &Plan, resources: Resources) -> Result<Self> {
        let positions = plan.positions(resources).await?;
        let ends = positions.iter().scan(0, |rows, range| {
            *rows += range.end - range.start;
            Some(*rows)
        });
        Ok(Self { ends: ends.collect(), positions })
    }

    fn position(&self, row: u64) -> Option<Range<u64>> {
        let at = self.ends.partition_point(|end| *end <= row);
        let position = self.positions.get(at)?.end - (self.ends[at] - row);
        Some(position..position + 1)
    }
}

#[pymethods]
impl Table {
    #[new]
    fn bind(
        py: Python<'_>,
        function: &str,
        arguments: &Bound<'_, PyDict>,
        settings: &Bound<'_, PyDict>,
    ) -> PyResult<Self> {
        let call = arguments::call(function, Named::of(arguments)?, &Named::of(settings)?);
        let call = call.map_err(exception)?;
        let (resources, written) = (call.host.resources, call.host.written.clone());
        let snapshots = call.host.snapshots.clone();
        let table = finish(py, None, call.bind())?;
        Ok(Self { table, resources, written, snapshots, index: Arc::default() })
    }

    fn __arrow_c_schema__<'py>(&self, py: Python<'py>) -> PyResult<Capsule<'py>> {
        capsule::of_schema(py, &self.table.schema())
    }

    fn row_estimate(&self) -> u64 {
        self.table.row_estimate()
    }

    fn describe(&self) -> Option<String> {
        self.plan().ok().map(Plan::describe)
    }

    fn groups(&self) -> Option<Vec<(&str, &str, u64)>> {
        let functions::Table::Union(plan) = &self.table else { return None };
        Some(plan.groups().collect())
    }

    fn snapshots(&self) -> PyResult<String> {
        self.snapshots.to_text().map_err(exception)
    }

    fn batches(&self, projection: Vec<usize>, tick: Option<Py<PyAny>>) -> PyResult<Batches> {
        Ok(Batches { run: Mutex::new(self.run(projection)?), tick })
    }

    fn stream<'py>(&self, py: Python<'py>, projection: Vec<usize>) -> PyResult<Capsule<'py>> {
        capsule::of_stream(py, Stream::new(self.run(projection)?))
    }

    fn write(
        &self,
        py: Python<'_>,
        uri: String,
        mode: &str,
        projection: Vec<usize>,
        tick: Option<Py<PyAny>>,
    ) -> PyResult<Place> {
        let mode = Value::from(mode).parse("mode").map_err(exception)?;
        let (table, resources) = (self.table.clone(), self.resources);
        finish(py, tick, async move {
            let dataset = match table {
                functions::Table::Plan(it) => {
                    it.write_lance(&uri, mode, &projection, resources).await
                }
                functions::Table::Union(it) => {
                    it.write_lance(&uri, mode, &projection, resources).await
                }
                _ => Err(Error::Internal("a listing is not written".into())),
            }?;
            Ok(place(&dataset))
        })
    }

    fn rows_written(&self) -> u64 {
        self.written.get()
    }

    fn split(&self, parts: usize) -> PyResult<Vec<Vec<(u64, u64)>>> {
        let pairs =
            |part: Vec<Range<u64>>| part.iter().map(|rows| (rows.start, rows.end)).collect();
        Ok(self.plan()?.split(parts).into_iter().map(pairs).collect())
    }

    fn within(&self, positions: Vec<(u64, u64)>) -> PyResult<Self> {
        let positions: Vec<_> = positions.into_iter().map(|(start, end)| start..end).collect();
        Ok(self.with(self.plan()?.within(&positions)))
    }

    fn narrowed(&self, py: Python<'_>, arguments: &Bound<'_, PyDict>) -> PyResult<Self> {
        let written = Named::of(arguments)?.take("conditions");
        let conditions: Vec<_> = written.items().iter().map(condition).collect();
        let plan = self.plan()?.clone();
        Ok(self.with(finish(py, None, async move { plan.narrowed(&conditions).await })?))
    }

    fn count(&self, py: Python<'_>) -> PyResult<u64> {
        Ok(self.index(py)?.ends.last().copied().unwrap_or(0))
    }

    fn at(&self, py: Python<'_>, rows: Vec<u64>) -> PyResult<Self> {
        let index = self.index(py)?;
        let positions: Vec<_> = rows.into_iter().filter_map(|row| index.position(row)).collect();
        Ok(self.with(self.plan()?.within(&positions)))
    }
}

impl Table {
    fn plan(&self) -> PyResult<&Plan> {
        let functions::Table::Plan(plan) = &self.table else {
            let problem = "cannot be picked by number";
            return Err(exception(Error::invalid(
                "rows of many groups",
                problem,
                "open one group",
            )));
        };
        Ok(plan)
    }

    fn with(&self, plan: Plan) -> Self {
        let (resources, written) = (self.resources, self.written.clone());
        let (table, snapshots) = (functions::Table::Plan(plan), self.snapshots.clone());
        Self { table, resources, written, snapshots, index: Arc::default() }
    }

    fn run(&self, projection: Vec<usize>) -> PyResult<Run> {
        let (table, resources) = (self.table.clone(), self.resources);
        Run::new(Request { table, projection, resources }).map_err(exception)
    }

    fn index(&self, py: Python<'_>) -> PyResult<&Index> {
        loop {
            if let Some(index) = self.index.get() {
                return Ok(index);
            }
            let (plan, cell, resources) =
                (self.plan()?.clone(), self.index.clone(), self.resources);
            let fill =
                async move { cell.get_or_try_init(|| Index::of(&plan, resources)).await.map(drop) };
            finish(py, None, fill)?;
        }
    }
}
