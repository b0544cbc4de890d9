//! Checks everything that a version of a group depends on, and lists each problem.

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use futures::FutureExt;

use super::files::RowFile;
use super::{checks, checksums, unique};
use crate::catalog::listing::Columns;
use crate::catalog::manifest::Table;
use crate::catalog::pin;
use crate::edit::{check_relationship, check_view};
use crate::model::entry::Entry;
use crate::store::storage::{concurrently, found, guarded};
use crate::{LanceGroup, Member, Relationship, Result, View};

/// One problem of an entry, or that it has none.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Finding {
    pub entry_type: String,
    pub name: String,
    pub problem: Option<String>,
    /// After a deep check of a member or a stored copy, how many of its files have no checksum.
    pub unchecked_files: Option<u64>,
}

impl LanceGroup {
    /// Checks each pin, its files and its protection, and each relationship and view. An entry
    /// has one finding per problem, or one that says it has none.
    pub async fn verify(&self) -> Result<Vec<Finding>> {
        self.findings(false).await
    }

    /// Like [`Self::verify`], and also reads each data file against its recorded checksum.
    pub async fn verify_deep(&self) -> Result<Vec<Finding>> {
        self.findings(true).await
    }

    async fn findings(&self, deep: bool) -> Result<Vec<Finding>> {
        // This snapshot may hold datasets that were opened before they were destroyed.
        let table = Table::locate(self.table().place.clone(), self.context()).boxed().await?;
        let latest = table.latest().await.ok();
        let version = self.table().version();
        let is_latest = latest.is_some_and(|latest| latest.version() == version);
        let group = &Self::read(table.at_version(version).boxed().await?).await?;

        let entries = group.manifest().entries().filter(|entry| !matches!(entry, Entry::Group(_)));
        let tasks = entries.map(|entry| findings(group, entry, is_latest, deep).boxed()).collect();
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

    /// [`Self::verify_deep`] as a table.
    pub async fn verify_deep_table(&self) -> Result<RecordBatch> {
        columns(&self.verify_deep().await?).batch()
    }
}

fn columns(rows: &[Finding]) -> Columns<'_, Finding> {
    Columns::of(rows)
        .text("entry_type", |row| Some(&row.entry_type))
        .text("name", |row| Some(&row.name))
        .boolean("ok", |row| Some(row.problem.is_none()))
        .text("problem", |row| row.problem.as_ref())
        .unsigned("unchecked_files", |row| row.unchecked_files)
}

async fn findings(
    group: &LanceGroup,
    entry: &Entry,
    is_latest: bool,
    deep: bool,
) -> Result<Vec<Finding>> {
    let problems = match entry {
        Entry::Member(member) if member.kind == Member::LANCE_DATASET => {
            member_problems(group, member, is_latest).boxed().await
        }
        Entry::Relationship(it) => relationship_problems(group, it).boxed().await,
        Entry::View(view) => view_problems(group, view, is_latest).boxed().await,
        Entry::Check(check) => {
            checks::evaluate(group, check, None).boxed().await.map(|()| Vec::new())
        }
        _ => Ok(Vec::new()),
    };
    let mut problems = problems.unwrap_or_else(|error| vec![error.to_string()]);
    let mut unchecked_files = None;
    if let Some(pin) = entry.pin().filter(|pin| deep && pin.check_usable().is_ok()) {
        match checksum_problems(group, &pin).boxed().await {
            Ok((more, unchecked)) => {
                let is_new = |it: &String| !problems.iter().any(|known| known.ends_with(it));
                let more: Vec<_> = more.into_iter().filter(is_new).collect();
                problems.extend(more);
                unchecked_files = Some(unchecked);
            }
            Err(error) if problems.is_empty() => problems.push(error.to_string()),
            Err(_) => {}
        }
    }
    let finding = |problem| Finding {
        entry_type: entry.entry_type().to_string(),
        name: entry.name().to_string(),
        problem,
        unchecked_files,
    };
    if problems.is_empty() {
        return Ok(vec![finding(None)]);
    }
    Ok(problems.into_iter().map(Some).map(finding).collect())
}

async fn relationship_problems(group: &LanceGroup, it: &Relationship) -> Result<Vec<String>> {
    check_relationship(group, it).await?;
    unique::check_foreign_key(group, it).await.map(|()| Vec::new())
}

/// The files that do not match their checksums, and the number of those that have none.
async fn checksum_problems(group: &LanceGroup, pin: &Member) -> Result<(Vec<String>, u64)> {
    let (mut problems, mut unchecked) = (Vec::new(), 0);
    for file in RowFile::all(&*group.pinned(pin).await?).await? {
        match checksums::problems(group, &pin.uri, &file).await? {
            Some(found) => problems.extend(found),
            None => unchecked += 1,
        }
    }
    Ok((problems, unchecked))
}

async fn view_problems(group: &LanceGroup, view: &View, is_latest: bool) -> Result<Vec<String>> {
    check_view(group, view).await?;
    unique::check_lookups(group, view, &|_| true).await?;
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
    let files = RowFile::all(&dataset).await?;
    let tasks = files.iter().map(|file| file_problem(file).boxed()).collect();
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

async fn file_problem(file: &RowFile) -> Result<Option<String>> {
    let actual = found(file.store.size(&file.path()).boxed()).await;
    let path = file.show(&file.path());
    Ok(match (actual, file.size) {
        (Ok(None), _) => Some(format!("file '{path}' is missing")),
        (Ok(Some(actual)), Some(size)) if actual != size => Some(format!(
            "file '{path}' is truncated or corrupt: it has {actual} bytes, not {size}"
        )),
        (Ok(Some(_)), _) => None,
        (Err(error), _) => Some(format!("file '{path}' cannot be read: {error}")),
    })
}
