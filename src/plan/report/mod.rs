//! The alignment report, on one as-of join or on all those of a view.

mod join;
mod timing;

use arrow::array::{RecordBatch, new_null_array};
use arrow::compute::{cast, concat_batches};
use arrow::datatypes::{Field, SchemaRef};
use datafusion::logical_expr::type_coercion::binary::comparison_coercion;
use futures::FutureExt;

use super::Query;
use super::query::Source;
use super::route::{Link, Route};
use super::tree::Call;
use crate::catalog::listing::report as table;
use crate::{Error, Relationship, Resources, Result};
use join::JoinReport;

/// How well the two sides of as-of joins line up, with one row per join and key. It is checked, but
/// has read no rows yet.
#[derive(Clone)]
pub struct Report {
    /// Those of all joins, each name once.
    keys: Vec<Field>,
    joins: Vec<JoinReport>,
}

impl Query {
    /// Plans the alignment report of an as-of join, or of those in a view. A filter
    /// selects the left rows that it covers.
    ///
    /// ```no_run
    /// # use lance_group::{JoinRequest, LanceGroup, Resources};
    /// # async fn example(group: LanceGroup) -> lance_group::Result<()> {
    /// let request = JoinRequest { relationship: Some("camera_imu_time".into()), ..Default::default() };
    /// let rows = group.asof_join(request).report().await?.run(Resources::default()).await?;
    /// # Ok(()) }
    /// ```
    pub async fn report(&self) -> Result<Report> {
        self.report_with(None).await
    }

    /// Like [`Self::report`], where the column `arrival` says when each row arrived. The right side
    /// must have it. A left row without it counts as arrived at its own time.
    pub async fn report_with(&self, arrival: Option<&str>) -> Result<Report> {
        let (group, call) = (&self.group, Call { result_filter: None, ..self.call() });
        let (route, object) = match &self.source {
            Source::Join(request) => {
                let route = Route::join(group, request, call.rows.is_some())?;
                let Relationship { kind, name, .. } = &route.links[0].relationship;
                let object = format!("the {kind} relationship '{name}'");
                (route, object)
            }
            Source::View(name) => {
                (Route::view(group, group.view(name)?)?, format!("view '{name}'"))
            }
            _ => (Route::default(), "a scan, a resampling or a window".into()),
        };
        let mut report = Report { keys: Vec::new(), joins: Vec::new() };
        for link in route.links.clone() {
            if link.relationship.kind != Relationship::TEMPORAL_ASOF
                || link.window.is_some()
                || link.frames.is_some()
            {
                continue;
            }
            // A join to an earlier join's matches is measured on all rows of that source.
            let (base, call) = match link.via {
                Some(_) => (Route::of(&link.relationship.left), Call::default()),
                None => (Route { filter: route.filter.clone(), ..Route::of(&route.base) }, call),
            };
            let one = Route { links: vec![Link { via: None, ..link }], ..base };
            report.add(JoinReport::plan(group, &one, call, arrival).boxed().await?);
        }
        if report.joins.is_empty() {
            let remedy = "name a temporal_asof relationship, or a view that joins by one";
            return Err(Error::invalid(object, "has no alignment report", remedy));
        }
        Ok(report)
    }
}

impl Report {
    fn add(&mut self, join: JoinReport) {
        let known = self.keys.len();
        for key in &join.keys {
            match self.keys[..known].iter_mut().find(|it| it.name() == key.name()) {
                Some(ours) => {
                    let both = comparison_coercion(ours.data_type(), key.data_type());
                    ours.set_data_type(both.unwrap_or_else(|| key.data_type().clone()));
                }
                None => self.keys.push(key.clone()),
            }
        }
        self.joins.push(join);
    }

    /// The key columns, then the figures.
    pub fn schema(&self) -> SchemaRef {
        table::schema(&self.keys)
    }

    /// Reads both sides' keys and times, and gives each join's rows in the order of their keys.
    pub async fn run(&self, resources: Resources) -> Result<RecordBatch> {
        let (schema, mut batches) = (self.schema(), Vec::new());
        for join in &self.joins {
            let (rows, mut columns) = (join.run(resources).boxed().await?, Vec::new());
            for key in &self.keys {
                columns.push(match join.keys.iter().position(|it| it.name() == key.name()) {
                    Some(at) => cast(rows.column(at), key.data_type())?,
                    None => new_null_array(key.data_type(), rows.num_rows()),
                });
            }
            columns.extend_from_slice(&rows.columns()[join.keys.len()..]);
            batches.push(RecordBatch::try_new(schema.clone(), columns)?);
        }
        Ok(concat_batches(&schema, &batches)?)
    }
}
