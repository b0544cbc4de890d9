//! A bound call: its columns, its parts, and ways to read it.

use std::ops::Range;
use std::sync::Mutex;

use lance_group::options::Value;
use lance_group::{Error, Plan, Resources, Snapshots, Tally};
use lance_group_functions as functions;
use pyo3::prelude::*;
use pyo3::types::PyDict;

use crate::arguments::{self, Named};
use crate::batches::{Batches, Request, Run, Stream};
use crate::capsule::{self, Batch, Capsule};
use crate::commit::{Place, place};
use crate::conditions::condition;
use crate::wait::{exception, finish};

#[pyclass(frozen, module = "lance_group._native")]
pub struct Table {
    table: functions::Table,
    resources: Resources,
    written: Tally,
    snapshots: Snapshots,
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
        Ok(Self { table, resources, written, snapshots })
    }

    fn __arrow_c_schema__<'py>(&self, py: Python<'py>) -> PyResult<Capsule<'py>> {
        capsule::of_schema(py, &self.table.schema())
    }

    fn row_estimate(&self) -> u64 {
        self.table.row_estimate()
    }

    fn describe(&self) -> Option<String> {
        self.plan().ok().filter(|_| self.groups().is_none()).map(Plan::describe)
    }

    fn groups(&self) -> Option<Vec<(&str, &str, u64)>> {
        Some(self.plan().ok()?.groups().collect::<Vec<_>>()).filter(|groups| !groups.is_empty())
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
        let (plan, resources) = (self.plan()?.clone(), self.resources);
        finish(py, tick, async move {
            Ok(place(&plan.write_lance(&uri, mode, &projection, resources).await?))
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
        let (plan, resources) = (self.plan()?.clone(), self.resources);
        match plan.row_count() {
            Some(rows) => Ok(rows),
            None => finish(py, None, async move { plan.count(resources).await }),
        }
    }

    fn take(&self, py: Python<'_>, rows: Vec<u64>, projection: Vec<usize>) -> PyResult<Vec<Batch>> {
        let (plan, resources) = (self.plan()?.clone(), self.resources);
        let taken =
            finish(py, None, async move { plan.take(&rows, &projection, resources).await })?;
        Ok(taken.into_iter().map(Batch).collect())
    }
}

impl Table {
    fn plan(&self) -> PyResult<&Plan> {
        match &self.table {
            functions::Table::Plan(plan) => Ok(plan),
            _ => Err(exception(Error::Internal("a listing has no plan".into()))),
        }
    }

    fn with(&self, plan: Plan) -> Self {
        let (resources, written) = (self.resources, self.written.clone());
        let (table, snapshots) = (functions::Table::Plan(plan), self.snapshots.clone());
        Self { table, resources, written, snapshots }
    }

    fn run(&self, projection: Vec<usize>) -> PyResult<Run> {
        let (table, resources) = (self.table.clone(), self.resources);
        Run::new(Request { table, projection, resources }).map_err(exception)
    }
}
