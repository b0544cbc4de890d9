//! `PRAGMA lance_group_view(g, view, rows = 'labels')`: a table or a query as the base.
//!
//! A table function cannot take a table, but it can take a variable that holds a list of structs.

use lance_group::Result;
use lance_group::options::Value;
use lance_group_functions::{Call, ROWS};

use crate::sql;

/// The variable that holds the rows.
const VARIABLE: &str = "lance_group_rows";

/// The words that a query starts with, and a table's name does not.
const QUERY_WORDS: [&str; 4] = ["select", "from", "with", "values"];

/// The statements that collect the rows, and then call the table function of the same name.
pub fn statements(call: &Call) -> Result<String> {
    let given = call.text(ROWS)?;
    let first = given.trim_start().split(|c: char| c.is_whitespace() || c == '(').next();
    let first = first.unwrap_or_default().to_lowercase();
    let reader = if QUERY_WORDS.contains(&first.as_str()) { "query" } else { "query_table" };
    let source = format!("{reader}({})", sql::text(&given));

    let function = call.function();
    let literal = |name: &&str| sql::literal(call.value(name).unwrap_or(&Value::Null));
    let mut arguments: Vec<_> = function.positional.iter().map(literal).collect();
    for name in function.named_parameters().filter(|it| *it != ROWS && call.value(it).is_some()) {
        arguments.push(format!("{} => {}", sql::name(name), literal(&name)));
    }
    Ok(format!(
        "SET VARIABLE {VARIABLE} = (SELECT list(fields ORDER BY position) FROM (\
             SELECT {VARIABLE} AS fields, row_number() OVER () AS position \
             FROM {source} AS {VARIABLE}));
         FROM {}({}, {ROWS} => getvariable('{VARIABLE}'))",
        function.name,
        arguments.join(", "),
    ))
}
