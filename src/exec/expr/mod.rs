//! Evaluates SQL expressions with DuckDB's meaning, or refuses them by name.
//!
//! DataFusion's parser reads the text (`parse`, `syntax`), and `bind` turns it into a tree of
//! DataFusion's physical expressions (`term`). DataFusion's own rules for types, division and NaN
//! differ from DuckDB's, so each operator is typed here and runs on Arrow's kernels. The functions
//! in `library` are DataFusion's and Lance's own.

mod arithmetic;
mod bind;
mod cast;
mod compare;
mod exact;
mod library;
mod literal;
mod logic;
mod math;
mod nested;
mod parse;
mod pattern;
mod rewrite;
mod syntax;
mod term;
#[cfg(test)]
mod tests;
mod text;
mod time;
mod types;

use std::fmt::{self, Display};

use arrow::array::{ArrayRef, new_empty_array};
use arrow::datatypes::{DataType, Schema};

use bind::Binder;
pub(crate) use rewrite::{
    check_deterministic, column_paths, conjuncts, quoted, rename_columns, select_item,
};
use syntax::Syntax;
use term::Term;

use crate::exec::filter::Condition;
use crate::{Error, Result, ResultExt};

/// An expression that is bound to the columns of a schema.
pub(crate) struct Expression {
    /// How errors name it.
    label: String,
    term: Term,
    inputs: Vec<(usize, Vec<String>)>,
    data_type: DataType,
    is_input: bool,
}

impl Expression {
    /// `scope` names the relation in errors, such as "member 'imu'".
    pub fn bind(sql: &str, schema: &Schema, scope: &str) -> Result<Self> {
        Self::bind_by(sql, Binder::new(schema, scope), |binder, syntax| {
            let term = binder.term(syntax)?;
            cast::cast(&term, &types::handed_out(&term.data_type))
        })
    }

    /// Binds an expression whose values are Boolean: true for the rows that pass. As in a `WHERE`
    /// clause, NULL and false mean the same, and a row that fails may have either.
    pub fn bind_condition(sql: &str, schema: &Schema, scope: &str) -> Result<Self> {
        Self::bind_by(sql, Binder::new(schema, scope), |binder, syntax| binder.filter(syntax))
    }

    fn bind_by(
        sql: &str,
        mut binder: Binder,
        bind: fn(&mut Binder, &Syntax) -> Result<Term>,
    ) -> Result<Self> {
        let syntax = Syntax::parse(sql).context(|| within(sql))?;
        let term = bind(&mut binder, &syntax).context(|| within(sql))?;
        // A column keeps the very type that the schema gives it.
        let own = binder.input(&syntax).map(|input| input.field.data_type());
        let own = own.filter(|own| types::canonical(own) == term.data_type);
        let data_type = own.unwrap_or(&term.data_type).clone();
        let is_input = own.is_some();
        Ok(Self { label: within(sql), term, data_type, is_input, inputs: binder.inputs })
    }

    /// What it reads, each once: a column's index in the schema, and the exact names down to a
    /// nested struct field.
    pub fn inputs(&self) -> &[(usize, Vec<String>)] {
        &self.inputs
    }

    pub fn data_type(&self) -> &DataType {
        &self.data_type
    }

    /// The one column or nested field that it is, if it is nothing more.
    pub fn as_input(&self) -> Option<&(usize, Vec<String>)> {
        self.inputs.first().filter(|_| self.is_input)
    }

    /// Its values, given those of each of its [`Self::inputs`], which may be dictionaries.
    pub fn evaluate(&self, inputs: &[ArrayRef], rows: usize) -> Result<ArrayRef> {
        if rows == 0 {
            return Ok(new_empty_array(&self.data_type));
        }
        let values = term::batch(inputs, rows).and_then(|batch| {
            let values = term::conform(&self.term.encoded(&batch)?, &self.data_type)?;
            term::spread(&values, rows)
        });
        values.context(|| &self.label)
    }

    /// A condition that is true wherever this is, to prune by.
    pub fn implied(&self) -> Condition {
        self.term.implied()
    }
}

impl fmt::Debug for Expression {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.data_type, self.label)
    }
}

/// The context of an error about `sql`.
fn within(sql: &str) -> String {
    format!("in \"{}\"", excerpt(sql))
}

/// As much of `text` as an error can show.
fn excerpt(text: &str) -> String {
    match text.char_indices().nth(200) {
        Some((end, _)) => format!("{}...", &text[..end]),
        None => text.to_string(),
    }
}

const UNSUPPORTED: &str = "is not supported";

fn unsupported(what: impl Display) -> Error {
    let remedy = "docs/expressions.md lists what an expression may use";
    Error::invalid(excerpt(&what.to_string()), UNSUPPORTED, remedy)
}

fn is_unsupported(error: &Error) -> bool {
    matches!(error, Error::Invalid { problem, .. } if problem == UNSUPPORTED)
}
