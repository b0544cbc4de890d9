//! Chooses, renames and computes columns. It keeps every row, and holds no values of its own.

use std::sync::Arc;

use arrow::array::ArrayRef;
use async_trait::async_trait;

use super::column::{Column, Function};
use super::expr::{Expression, select_item};
use super::positions::Positions;
use super::relation::{Chunk, Operator};
use super::task::{Demand, Step, Task};
use super::{Attribute, ColumnPath, Relation};
use crate::{Error, Result};

/// A column of a projection, and where its values come from.
#[derive(Clone)]
pub(crate) struct Output {
    pub column: Attribute,
    inputs: Vec<ColumnPath>,
    /// Without one, the values are those of the only input.
    function: Option<Function>,
}

impl Output {
    /// A column or nested field of `relation`, under its own name.
    pub fn of(relation: &Relation, path: ColumnPath) -> Self {
        Self { column: relation.attribute(&path), inputs: vec![path], function: None }
    }

    /// Every column of `relation`.
    pub fn all(relation: &Relation) -> Vec<Self> {
        (0..relation.columns().len()).map(|at| Self::of(relation, ColumnPath::whole(at))).collect()
    }

    /// A `function` of `inputs`.
    pub fn computed(
        column: Attribute,
        inputs: Vec<ColumnPath>,
        function: impl Fn(&[ArrayRef], usize) -> Result<ArrayRef> + Send + Sync + 'static,
    ) -> Self {
        Self { column, inputs, function: Some(Arc::new(function)) }
    }

    /// The SQL expression `sql` over the columns of `relation`.
    pub fn expression(relation: &Relation, sql: &str) -> Result<Self> {
        let expression = Expression::bind(sql, relation.schema(), &relation.label())?;
        if let Some(input) = expression.as_input() {
            return Ok(Self::of(relation, input.into()));
        }
        let column = Attribute::computed(sql, expression.data_type().clone());
        let inputs = expression.inputs().iter().map(ColumnPath::from).collect();
        Ok(Self::computed(column, inputs, move |values, rows| expression.evaluate(values, rows)))
    }

    /// An item of a list of columns: a name, `x AS y`, or an expression `AS y`. A name without
    /// `AS` gets `prefix`, and underscores for the dots of a nested field.
    pub fn item(relation: &Relation, text: &str, prefix: &str) -> Result<Self> {
        // A name needs no quotes, whatever characters it has.
        let (output, alias) = match relation.input(text) {
            Ok(input) => (Self::of(relation, input.path), None),
            Err(_) => {
                let (sql, alias) = select_item(text)?;
                (Self::expression(relation, &sql)?, alias)
            }
        };
        let own = output.path().map(|path| {
            let names = std::iter::once(relation.columns()[path.index].name());
            let names: Vec<_> = names.chain(path.fields.iter().map(String::as_str)).collect();
            format!("{prefix}{}", names.join("_"))
        });
        let name = alias.or(own).ok_or_else(|| {
            let remedy = format!("give it one, as in {text} AS value");
            Error::invalid(format!("the expression {text}"), "has no name", remedy)
        })?;
        Ok(output.named(&name))
    }

    pub fn named(self, name: &str) -> Self {
        Self { column: self.column.with(|field| field.with_name(name)), ..self }
    }

    /// The input that it is, unless it is computed.
    pub fn path(&self) -> Option<&ColumnPath> {
        self.inputs.first().filter(|_| self.function.is_none())
    }

    /// Whether it is made from the column at `index`.
    pub fn reads(&self, index: usize) -> bool {
        self.inputs.iter().any(|input| input.index == index)
    }
}

struct Project(Vec<Output>);

impl Relation {
    /// This relation's rows, with `outputs` as their columns.
    pub fn project(&self, outputs: Vec<Output>) -> Self {
        let columns = outputs.iter().map(|output| output.column.clone()).collect();
        self.under(Project(outputs), Some(columns))
    }
}

impl Project {
    /// The input's columns that `wanted` are made of, one after the other.
    fn inputs(&self, wanted: &[ColumnPath]) -> Vec<ColumnPath> {
        let inputs = |path| match self.source(path) {
            Some(source) => vec![source],
            None => self.0[path.index].inputs.clone(),
        };
        wanted.iter().flat_map(inputs).collect()
    }
}

#[async_trait]
impl Operator for Project {
    fn source(&self, column: &ColumnPath) -> Option<ColumnPath> {
        Some(self.0[column.index].path()?.then(&column.fields))
    }

    async fn scan(
        &self,
        input: &Relation,
        task: &Task,
        rows: Positions,
        wanted: &[ColumnPath],
    ) -> Step<Chunk> {
        let Chunk { positions, columns } = input.scan(task, rows, &self.inputs(wanted)).await?;
        let (mut given, mut columns) = (columns.into_iter(), Vec::new());
        for path in wanted {
            let Output { inputs, function, .. } = &self.0[path.index];
            let inputs = given.by_ref().take(inputs.len());
            match function {
                None => columns.extend(inputs),
                Some(function) => columns.push(
                    Column::Mapped(inputs.collect(), positions.len(), function.clone())
                        .field(&path.fields),
                ),
            }
        }
        Ok(Chunk { positions, columns })
    }

    async fn demand(
        &self,
        input: &Relation,
        wanted: &[ColumnPath],
        is_settled: bool,
        threads: u64,
    ) -> Result<Demand> {
        input.demand(&self.inputs(wanted), is_settled, threads).await
    }

    fn explain(&self) -> Option<(&'static str, String)> {
        let names: Vec<_> = self.0.iter().map(|output| output.column.name()).collect();
        Some(("project", names.join(", ")))
    }
}
