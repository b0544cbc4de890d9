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
use lance_group_functions::{Call, FOR_MEMBER, FOR_VIEW, Function, READ, Table};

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
        options += &format!(", version => {}", group.version());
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
    let mut taken = HashSet::new();
    let mut add = |name: &str, rows: String, description: Option<&str>| {
        let mut names =
            (0..).map(|n| if n == 0 { name.to_string() } else { format!("{name}_{n}") });
        // DuckDB ignores the case of a name, and a group does not.
        let name = names.find(|it| taken.insert(it.to_ascii_lowercase())).unwrap_or_default();
        let view = format!("{database}.main.{}", sql::name(&name));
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
        add(name, rows, description.as_deref());
    }
    add(MANIFEST, format!("FROM lance_group_manifest({address}{options})"), group.description());
    Ok(statements)
}

/// DuckDB creates no view that it cannot bind, and one broken entry should not hide the others.
fn unreadable(name: &str, error: &Error) -> String {
    let problem = format!("'{name}' could not be read when its group was attached: {error}");
    tracing::warn!("{problem}");
    format!("SELECT NULL AS problem WHERE error({})", sql::text(&problem.replace('\0', "\\0")))
}
