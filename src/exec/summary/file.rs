//! The file that holds one pin's summaries for one choice of columns.
//!
//! It has the summaries of the pin's newest fragments, and names the files of earlier pins that have
//! the others. A new file takes in those that are no larger than itself, so it names only a few, and
//! all the files of a member's history together grow about as its fragments do.

use std::collections::HashMap;
use std::sync::Arc;

use arrow::datatypes::DataType;
use bytes::Bytes;
use futures::FutureExt;
use futures::future::join_all;
use lance::Dataset;
use lance_io::object_store::ObjectStore;
use lance_table::format::Fragment;
use lance_temporal::summary::Summary;
use object_store::path::Path;

use super::frames::Content;
use crate::Result;
use crate::store::read::{EventColumns, Remembered};
use crate::store::storage::read_file;

const FOLDER: &str = "_summaries";
/// Part of the identity, so a release with another format sees no summary and writes its own.
const FORMAT: &str = "lance-group summary 1";
/// Marks a summary whose float keys equal integers. Release 0.1.0 stored them in another form.
const WHOLE_FLOATS: &str = " with whole floats";

/// A group's folder, in which its summaries are.
#[derive(Clone)]
pub(crate) struct Folder {
    pub store: Arc<ObjectStore>,
    pub path: Path,
}

/// Says which rows were summarized, and by what: the pin's fingerprint and the columns.
fn identity(dataset: &Dataset, columns: &EventColumns, mark: &str) -> String {
    let manifest = dataset.manifest();
    let transaction = manifest.transaction_file.as_deref().unwrap_or_default();
    let field = |id| dataset.schema().field_by_id(id).map(|field| field.logical_type.to_string());
    let inputs = columns.inputs().map(|input| (input.field_id, field(input.field_id)));
    let inputs: Vec<_> =
        inputs.map(|(id, kind)| format!("{id}:{}", kind.unwrap_or_default())).collect();
    let (version, nanos) = (manifest.version, manifest.timestamp_nanos);
    format!("{FORMAT}{mark}\n{version} {nanos} {transaction}\n{}", inputs.join(" "))
}

/// Whether each key is a float.
fn floats(columns: &EventColumns) -> Vec<bool> {
    let is_float = |data_type: &DataType| match data_type {
        DataType::Dictionary(_, values) => values.is_floating(),
        other => other.is_floating(),
    };
    columns.keys.iter().map(|key| is_float(&key.data_type)).collect()
}

/// What the identity of a summary by `columns` has after its format.
fn mark(columns: &EventColumns) -> &'static str {
    if floats(columns).contains(&true) { WHOLE_FLOATS } else { "" }
}

/// The same for two fragments only if they have the same live rows in every column.
fn signature(fragment: &Fragment) -> String {
    let files: Vec<_> = fragment.files.iter().map(|file| (&file.path, &file.fields[..])).collect();
    let deleted = fragment.deletion_file.as_ref().map(|file| (file.read_version, file.id));
    format!("{files:?} {deleted:?} {:?}", fragment.overlays)
}

fn file_name(dataset: &Dataset, identity: &str) -> String {
    format!("v{}-{:08x}.summary", dataset.manifest.version, crc32fast::hash(identity.as_bytes()))
}

impl Folder {
    fn file(&self, name: &str) -> Path {
        self.path.clone().join(FOLDER).join(name)
    }

    /// The names of the summary files that the one called `name` needs.
    pub async fn needed_by(&self, name: &str) -> Result<Vec<String>> {
        let content = read_file(&self.store, &self.file(name)).await?.and_then(Content::decode);
        Ok(content.map(|content| content.references).unwrap_or_default())
    }
}

/// A pin's file and those that it names, each with its own name.
#[derive(Default)]
pub(super) struct Files {
    all: Vec<(String, Content)>,
    /// Whether each key is a float, if those have the form of release 0.1.0.
    raw_floats: Option<Vec<bool>>,
}

impl Files {
    /// The summary of `fragment`, if there is one.
    pub fn summary(&self, fragment: &Fragment) -> Option<Summary> {
        let signature = signature(fragment);
        let bytes = self.all.iter().find_map(|(_, content)| content.summaries.get(&signature))?;
        match &self.raw_floats {
            Some(floats) => Summary::decode(bytes)?.with_float_keys(floats),
            None => Summary::decode(bytes),
        }
    }
}

/// Why a file is read.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Purpose {
    /// For its summaries, which may be remembered from an earlier query.
    Use,
    /// To learn whether it is there.
    Check,
}

/// The files for `columns`, without those that are missing or cannot be trusted.
pub(super) async fn read(
    folder: &Folder,
    dataset: &Dataset,
    columns: &EventColumns,
    purpose: Purpose,
) -> Files {
    let all = read_as(folder, dataset, &identity(dataset, columns, mark(columns)), purpose).await;
    if !all.is_empty() || mark(columns).is_empty() {
        return Files { all, raw_floats: None };
    }
    let all = read_as(folder, dataset, &identity(dataset, columns, ""), purpose).await;
    Files { all, raw_floats: Some(floats(columns)) }
}

async fn read_as(
    folder: &Folder,
    dataset: &Dataset,
    identity: &str,
    purpose: Purpose,
) -> Vec<(String, Content)> {
    let read = |name: String, is_own: bool| async move {
        let path = folder.file(&name);
        // An earlier pin's file is by the same columns, which an identity ends with.
        let fits = |it: &Content| match is_own {
            true => it.identity == identity,
            false => it.identity.lines().last() == identity.lines().last(),
        };
        let remembered = Remembered::<Vec<u8>>::new(dataset, &folder.store, &path);
        if let Some(bytes) = remembered.get().await.filter(|_| purpose == Purpose::Use) {
            return Some((name, Content::decode(Bytes::copy_from_slice(&bytes))?));
        }
        let problem = match read_file(&folder.store, &path).await {
            Ok(None) if is_own => return None,
            Ok(None) => "is missing".to_string(),
            Ok(Some(bytes)) => match Content::decode(bytes.clone()).filter(fits) {
                None => "is damaged".to_string(),
                Some(content) => {
                    remembered.set(Arc::new(bytes.into())).await;
                    return Some((name, content));
                }
            },
            Err(error) => format!("cannot be read ({error})"),
        };
        tracing::warn!(
            "the summary '{path}' {problem}, so more rows are read; re-pin to rebuild it"
        );
        None
    };
    let Some(own) = read(file_name(dataset, identity), true).await else { return Vec::new() };
    let earlier: Vec<_> = own.1.references.iter().map(|name| read(name.clone(), false)).collect();
    let earlier = join_all(earlier).await;
    std::iter::once(own).chain(earlier.into_iter().flatten()).collect()
}

/// Writes the file of `dataset`. It has those of its `summaries` that no `earlier` file is named for.
pub(super) async fn write(
    folder: &Folder,
    dataset: &Dataset,
    columns: &EventColumns,
    summaries: &[Summary],
    earlier: Files,
) -> Result<()> {
    let identity = identity(dataset, columns, mark(columns));
    let (name, mut own) = (file_name(dataset, &identity), HashMap::new());
    for (fragment, summary) in dataset.fragments().iter().zip(summaries) {
        let mut encoded = Vec::new();
        summary.encode(&mut encoded);
        own.insert(signature(fragment), Bytes::from(encoded));
    }
    let size = |(signature, bytes): (&String, &Bytes)| signature.len() + bytes.len();

    // The files that are mostly of use, each with the bytes that are, the largest first.
    let mut named = Vec::new();
    for (other, content) in earlier.all.into_iter().filter(|(other, _)| *other != name) {
        let is_used = |it: &(&String, &Bytes)| own.get(it.0) == Some(it.1);
        let used: usize = content.summaries.iter().filter(is_used).map(size).sum();
        if 2 * used > content.summaries.iter().map(size).sum() && earlier.raw_floats.is_none() {
            named.push((used, other, content));
        }
    }
    named.sort_by_key(|(used, ..)| std::cmp::Reverse(*used));
    let is_in =
        |content: &Content, it: &(&String, &Bytes)| content.summaries.get(it.0) == Some(it.1);
    let new = own.iter().filter(|it| !named.iter().any(|(.., content)| is_in(content, it)));
    let mut bytes: usize = new.map(size).sum();
    while let Some((used, ..)) = named.pop_if(|(used, ..)| *used <= bytes) {
        bytes += used;
    }
    own.retain(|key, value| !named.iter().any(|(.., content)| is_in(content, &(key, &*value))));

    let references = named.into_iter().map(|(_, name, _)| name).collect();
    let content = Content { identity, references, summaries: own };
    folder.store.put(&folder.file(&name), &content.encode()).boxed().await?;
    Ok(())
}
