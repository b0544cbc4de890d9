//! `PRAGMA lance_group_attach`: a group as an in-memory database of views.
//!
//! No C API can add a catalog to DuckDB. So this function only writes the statements, which the v2
//! build runs as a pragma, and Python runs on any connection.

use std::collections::HashSet;
use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch, StringArray};
use futures::FutureExt;
use lance_group::options::Value;
use lance_group::{At, Error, Query, Result};
use lance_group_functions::{Call, FOR_MEMBER, FOR_VIEW, Function, HELD, READ, Table};

use crate::sql;

/// The view that shows the manifest.
const MANIFEST: &str = "group_manifest";

/// Its one row has the column `statements`.
pub static FUNCTION: Function = Function {
    name: "lance_group_attach",
    doc: "Shows a group as a database, with a view for each of its members and views.",
    positional: &["group", "name"],
    named: &[READ],
    bind: |call| {
        async move {
            let text: ArrayRef = Arc::new(StringArray::from(vec![statements(&call).await?]));
            Ok(Table::Rows(RecordBatch::try_from_iter([("statements", text)])?))
        }
        .boxed()
    },
};

/// The statements that attach the group.
pub async fn statements(call: &Call) -> Result<String> {
    let (given, database) = (call.text("group")?, sql::name(&call.text("name")?));
    let group = call.open_group().await?;
    // A catalog hands out credentials by name. A path has to hold in any working directory.
    let is_name = call.host.has_namespace() && !given.contains('/');
    let address = sql::text(if is_name { &given } else { group.uri() });
    let mut options = String::new();
    if call.at()? != At::Latest {
        let (version, time) = (group.version(), sql::literal(&group.committed_at()?));
        options += &format!(", version => {version}, {} => {time}", HELD[0]);
    }
    if let Some(given) = call.value("storage_options").filter(|it| **it != Value::Map(Vec::new())) {
        options += &format!(", storage_options => {}", sql::literal(given));
    }

    let members =
        group.members().map(|it| (&it.name, &it.description, FOR_MEMBER, group.scan(&it.name)));
    let views =
        group.views().map(|it| (&it.name, &it.description, FOR_VIEW, group.read_view(&it.name)));
    let entries: Vec<(&String, &Option<String>, &Function, Query)> = members.chain(views).collect();

    let mut statements = format!("ATTACH ':memory:' AS {database} (READ_WRITE);\n");
    let names = entries.iter().map(|(name, ..)| name.as_str()).chain([MANIFEST]);
    let mut names = distinct(names.collect()).into_iter();
    let mut add = |rows: String, description: Option<&str>| {
        let view = format!("{database}.main.{}", sql::name(&names.next().unwrap_or_default()));
        statements += &format!("CREATE VIEW {view} AS {rows};\n");
        if let Some(description) = description {
            let description = sql::text(&description.replace('\0', "\\0"));
            statements += &format!("COMMENT ON VIEW {view} IS {description};\n");
        }
    };
    for (name, description, function, query) in entries {
        let rows = match query.plan().await {
            Ok(_) => format!("FROM {}({address}, {}{options})", function.name, sql::text(name)),
            Err(error) => unreadable(name, &error),
        };
        add(rows, description.as_deref());
    }
    add(format!("FROM lance_group_manifest({address}{options})"), group.description());
    Ok(statements)
}

/// DuckDB ignores the case of a name, and a group does not. So a name that repeats an earlier one
/// in DuckDB's eyes gets the first suffix with which it is no other's.
fn distinct(names: Vec<&str>) -> Vec<String> {
    let mut taken: HashSet<_> = names.iter().map(|name| name.to_ascii_lowercase()).collect();
    let mut seen = HashSet::new();
    let shown = |name: &str| {
        if seen.insert(name.to_ascii_lowercase()) {
            return name.to_string();
        }
        let mut others = (1..).map(|number| format!("{name}_{number}"));
        let other = others.find(|it| taken.insert(it.to_ascii_lowercase())).unwrap_or_default();
        tracing::warn!("'{name}' is attached as '{other}', because DuckDB ignores case in names");
        other
    };
    names.into_iter().map(shown).collect()
}

/// DuckDB creates no view that it cannot bind, and one broken entry should not hide the others.
fn unreadable(name: &str, error: &Error) -> String {
    let problem = format!("'{name}' could not be read when its group was attached: {error}");
    tracing::warn!("{problem}");
    format!("SELECT NULL AS problem WHERE error({})", sql::text(&problem.replace('\0', "\\0")))
}
