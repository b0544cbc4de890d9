//! A plan over many groups, and its options.

use std::collections::HashSet;
use std::ops::Deref;

use arrow::datatypes::Schema;
use futures::{Stream, StreamExt};

use crate::base::options::Value;
use crate::catalog::namespace::Place;
use crate::exec::Relation;
use crate::exec::expr::quoted;
use crate::exec::project::Output;
use crate::{Condition, Cursor, Error, Execution, LanceGroup, Plan, Resources, Result, ResultExt};

/// One run of a [`UnionPlan`].
pub type UnionExecution = Execution;
/// One thread's share of a [`UnionExecution`].
pub type UnionCursor = Cursor;

/// The rows of one query in many groups, group after group: a [`Plan`] whose columns are the united
/// ones, and then `group_name` and `group_version`.
#[derive(Clone, Debug)]
pub struct UnionPlan(pub(super) Plan);

impl UnionPlan {
    /// Like [`Plan::narrowed`], but adds to earlier conditions. A condition on `group_name` leaves
    /// out whole groups.
    pub fn narrowed(&self, conditions: &[Condition]) -> Self {
        let earlier = self.branches.first().and_then(|it| it.group()).map_or(&[][..], |it| it.1);
        Self(self.narrowed_later(&[earlier, conditions].concat()))
    }

    /// Begins to read the columns at `projection`. A group is read only once a cursor reaches it.
    pub fn execute(&self, projection: &[usize], resources: Resources) -> Result<UnionExecution> {
        Ok(self.execution(projection, resources)?.0)
    }
}

impl Deref for UnionPlan {
    type Target = Plan;

    fn deref(&self) -> &Plan {
        &self.0
    }
}

impl From<UnionPlan> for Plan {
    fn from(union: UnionPlan) -> Self {
        union.0
    }
}

impl Plan {
    /// Of a plan over many groups: each one's folder or dotted name, which opens it, and its own
    /// name and version.
    pub fn groups(&self) -> impl Iterator<Item = (&str, &str, u64)> {
        let groups = self.branches.iter().filter_map(|branch| branch.group());
        groups.map(|(group, _)| (group.uri.as_str(), group.name.as_str(), group.version))
    }
}

/// What is done about groups that differ.
#[derive(Clone, Debug, Default)]
pub struct UnionOptions {
    skips_missing: bool,
    names_by_uri: bool,
    /// Columns, each with the SQL type that it is cast to in every group.
    types: Vec<(String, String)>,
}

impl UnionOptions {
    /// The name of every option.
    pub const NAMES: &[&str] = &["missing", "types", "name_by"];
    /// The options that [`Groups::each_with`](super::Groups::each_with) minds.
    pub const LISTING_NAMES: &[&str] = &["missing", "name_by"];

    /// Sets the option called `name`. `missing` is `error` or `skip`, for the groups that lack the
    /// member, view, relationship or tag. `types` maps columns to the SQL types that they are cast
    /// to. `name_by` is `name` or `uri`, for what `group_name` holds.
    pub fn set(&mut self, name: &str, value: &Value) -> Result<()> {
        match name {
            "missing" => match value.text(name)?.as_str() {
                choice @ ("error" | "skip") => self.skips_missing = choice == "skip",
                _ => return Err(value.rejected(name, "expected error or skip")),
            },
            "name_by" => match value.text(name)?.as_str() {
                choice @ ("name" | "uri") => self.names_by_uri = choice == "uri",
                _ => return Err(value.rejected(name, "expected name or uri")),
            },
            "types" => self.types = value.pairs(name)?.into_iter().collect(),
            _ => return Err(Error::not_found("option", name, "many groups", Self::NAMES)),
        }
        match self.types.iter().find(|(_, it)| !is_type_name(it)) {
            Some((_, text)) => {
                Err(Value::from(text.as_str()).rejected(name, "expected a SQL type"))
            }
            None => Ok(()),
        }
    }

    /// What `group`, which lies at `place`, is called in the result.
    pub(super) fn name_of(&self, place: &Place, group: &LanceGroup) -> String {
        match &place.name {
            _ if self.names_by_uri => place.folder.to_string(),
            Some(name) => name.to_string(),
            None => group.name().to_string(),
        }
    }

    /// What was made of each group, without the groups that are skipped. Each has its `name`.
    pub(super) async fn collect<T>(
        &self,
        mut outcomes: impl Stream<Item = Result<T>> + Unpin,
        name: impl Fn(&T) -> &str,
    ) -> Result<Vec<T>> {
        let (mut all, mut skipped) = (Vec::new(), None);
        while let Some(outcome) = outcomes.next().await {
            match outcome {
                Err(error) if self.skips(&error) => {
                    tracing::info!("a group is skipped: {error}");
                    skipped.get_or_insert(error);
                }
                outcome => all.push(outcome?),
            }
        }
        // Without any group there would be no columns, and a misspelt name would go unnoticed.
        if let Some(error) = skipped.filter(|_| all.is_empty()) {
            return Err(error).context(|| "every group was skipped");
        }
        let mut names = HashSet::new();
        if let Some(shared) = all.iter().map(name).find(|name| !names.insert(*name)) {
            tracing::warn!(
                "several of the groups have the group_name '{shared}'; pass name_by => 'uri' to \
                 tell different ones apart"
            );
        }
        Ok(all)
    }

    fn skips(&self, error: &Error) -> bool {
        let Error::NotFound { kind, .. } = error.root() else { return false };
        self.skips_missing && matches!(*kind, "member" | "view" | "relationship" | "tag")
    }

    /// `tree`, with the columns in `types` cast.
    pub(super) fn retyped(&self, tree: &Relation) -> Result<Relation> {
        if self.types.is_empty() {
            return Ok(tree.clone());
        }
        let cast = |output: Output| {
            let name = output.column.name();
            let Some((_, to)) = self.types.iter().find(|(column, _)| column == name) else {
                return Ok(output);
            };
            let cast = Output::expression(tree, &format!("CAST({} AS {to})", quoted(name)));
            Ok(cast.context(|| format!("casting column '{name}' to {to}"))?.named(name))
        };
        Ok(tree.project(Output::all(tree).into_iter().map(cast).collect::<Result<_>>()?))
    }

    /// Fails if `types` names a column that no group has.
    pub(super) fn check_names(&self, united: &Schema) -> Result<()> {
        let names = || united.fields().iter().map(|field| field.name());
        match self.types.iter().find(|(column, _)| !names().any(|name| name == column)) {
            Some((column, _)) => {
                Err(Error::not_found("column", column, "any of the groups", names()))
            }
            None => Ok(()),
        }
    }
}

/// Whether `text` can be nothing but a type inside a `CAST`.
fn is_type_name(text: &str) -> bool {
    let mut depth = 0;
    text.chars().all(|c| {
        depth += i32::from(c == '(') - i32::from(c == ')');
        depth >= 0 && (c.is_ascii_alphanumeric() || " _,()[]".contains(c))
    })
}
