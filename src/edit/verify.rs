//! Checks everything that a version of a group depends on, and lists each problem.

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use futures::FutureExt;
use lance::Dataset;
use lance_table::io::deletion::deletion_file_path;
use object_store::path::Path;

use crate::catalog::listing::Columns;
use crate::catalog::manifest::Table;
use crate::catalog::pin;
use crate::edit::{check_relationship, check_view};
use crate::model::entry::Entry;
use crate::store::storage::{concurrently, found, guarded};
use crate::{LanceGroup, Member, Result, View};

/// One problem of an entry, or that it has none.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Finding {
    pub entry_type: String,
    pub name: String,
    pub problem: Option<String>,
}

impl LanceGroup {
    /// Checks each pin, its files and its protection, and each relationship and view. An entry
    /// has one finding per problem, or one that says it has none.
    pub async fn verify(&self) -> Result<Vec<Finding>> {
        // This snapshot may hold datasets that were opened before they were destroyed.
        let table = Table::locate(self.table().place.clone(), self.context()).boxed().await?;
        let latest = table.latest().await.ok();
        let is_latest = latest.is_some_and(|latest| latest.version() == self.version());
        let group = &Self::read(table.at_version(self.version()).boxed().await?).await?;

        let entries = group.manifest().entries().filter(|entry| !matches!(entry, Entry::Group(_)));
        let tasks = entries.map(|entry| findings(group, entry, is_latest).boxed()).collect();
        Ok(concurrently(tasks).await?.into_iter().flatten().collect())
    }

    /// The schema of [`Self::verify_table`].
    pub fn verify_schema() -> SchemaRef {
        columns(&[]).schema()
    }

    /// [`Self::verify`] as a table.
    pub async fn verify_table(&self) -> Result<RecordBatch> {
        columns(&self.verify().await?).batch()
    }
}

fn columns(rows: &[Finding]) -> Columns<'_, Finding> {
    Columns::of(rows)
        .text("entry_type", |row| Some(&row.entry_type))
        .text("name", |row| Some(&row.name))
        .boolean("ok", |row| Some(row.problem.is_none()))
        .text("problem", |row| row.problem.as_ref())
}

async fn findings(group: &LanceGroup, entry: &Entry, is_latest: bool) -> Result<Vec<Finding>> {
    let problems = match entry {
        Entry::Member(member) if member.kind == Member::LANCE_DATASET => {
            member_problems(group, member, is_latest).boxed().await
        }
        Entry::Relationship(it) => check_relationship(group, it).await.map(|()| Vec::new()),
        Entry::View(view) => view_problems(group, view, is_latest).boxed().await,
        _ => Ok(Vec::new()),
    };
    let problems = problems.unwrap_or_else(|error| vec![error.to_string()]);
    let finding = |problem| Finding {
        entry_type: entry.entry_type().to_string(),
        name: entry.name().to_string(),
        problem,
    };
    if problems.is_empty() {
        return Ok(vec![finding(None)]);
    }
    Ok(problems.into_iter().map(Some).map(finding).collect())
}

async fn view_problems(group: &LanceGroup, view: &View, is_latest: bool) -> Result<Vec<String>> {
    check_view(group, view).await?;
    let Some(copy) = view.copy() else { return Ok(Vec::new()) };
    let problems = member_problems(group, &copy, is_latest).await;
    let problems = problems.unwrap_or_else(|error| vec![error.to_string()]);
    Ok(problems
        .iter()
        .map(|it| format!("the stored copy needs materializing again: {it}"))
        .collect())
}

pub(crate) async fn member_problems(
    group: &LanceGroup,
    member: &Member,
    is_latest: bool,
) -> Result<Vec<String>> {
    let dataset = group.pinned(member).await?;
    let mut tasks = Vec::new();
    for fragment in dataset.iter_fragments() {
        for file in &fragment.files {
            let folder = match base(&dataset, file.base_id)? {
                (root, true) => root.join("data"),
                (folder, false) => folder,
            };
            let size = file.file_size_bytes.get().map(u64::from);
            tasks
                .push(file_problem(&dataset, file.base_id, folder.join(&*file.path), size).boxed());
        }
        if let Some(file) = &fragment.deletion_file {
            let path = deletion_file_path(&base(&dataset, file.base_id)?.0, fragment.id, file);
            tasks.push(file_problem(&dataset, file.base_id, path, None).boxed());
        }
    }
    let mut problems: Vec<_> = concurrently(tasks).await?.into_iter().flatten().collect();
    if problems.is_empty() {
        for fragment in dataset.get_fragments() {
            if let Err(error) = guarded(fragment.validate().boxed()).await {
                problems.push(format!("fragment {} is corrupt: {error}", fragment.id()));
            }
        }
    }
    // An earlier version may have expired, which is no fault.
    if is_latest
        && member.state.protected
        && !pin::is_protected(group, member).await.unwrap_or(false)
    {
        problems.push(format!(
            "the tag that protects version {} was removed; tag this version of the group to restore it",
            dataset.version_id()
        ));
    }
    Ok(problems)
}

/// The folder that a file's base id stands for, and whether it is a dataset's root.
fn base(dataset: &Dataset, id: Option<u32>) -> Result<(Path, bool)> {
    Ok(match id.and_then(|id| dataset.manifest().base_paths.get(&id)) {
        Some(base) => {
            (base.extract_path(dataset.session().store_registry())?, base.is_dataset_root)
        }
        None => (dataset.branch_location().path, true),
    })
}

async fn file_problem(
    dataset: &Dataset,
    base: Option<u32>,
    path: Path,
    size: Option<u64>,
) -> Result<Option<String>> {
    let store = dataset.object_store(base).boxed().await?;
    let actual = found(store.size(&path).boxed()).await;
    let path =
        if store.is_local() { lance_io::local::to_local_path(&path) } else { path.to_string() };
    Ok(match (actual, size) {
        (Ok(None), _) => Some(format!("file '{path}' is missing")),
        (Ok(Some(actual)), Some(size)) if actual != size => Some(format!(
            "file '{path}' is truncated or corrupt: it has {actual} bytes, not {size}"
        )),
        (Ok(Some(_)), _) => None,
        (Err(error), _) => Some(format!("file '{path}' cannot be read: {error}")),
    })
}
