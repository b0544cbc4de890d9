//! The Lance table `_group.lance`: finding a version and reading it.

use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::compute::concat_batches;
use arrow::datatypes::Schema;
use bytes::Bytes;
use futures::{FutureExt, TryStreamExt};
use lance::Dataset;
use lance_core::cache::LanceCache;
use lance_core::datatypes::BlobHandling;
use lance_encoding::decoder::{EncodedBatchLayout, FilterExpression, decode_batch};
use lance_encoding::encoder::EncodedBatch;
use lance_file::reader::EncodedBatchReaderExt;
use lance_io::object_store::ObjectStore;
use object_store::path::Path;

use super::{FORMAT, FORMAT_KEY, Manifest, checksum, conform, versions};
use crate::base::location::{Location, MANIFEST_TABLE};
use crate::catalog::namespace::Place;
use crate::catalog::pin::{Fingerprint, describe_versions};
use crate::store::storage::{self, Storage, guarded};
use crate::{At, Context, Error, Result, ResultExt};

/// A group's place, and the version of its table that is open, if any.
#[derive(Clone)]
pub(crate) struct Table {
    pub storage: Storage,
    pub place: Place,
    pub folder: Location,
    pub store: Arc<ObjectStore>,
    pub path: Path,
    pub(super) dataset: Option<Arc<Dataset>>,
}

impl Table {
    /// The table at `place`, which need not exist. Nothing is read.
    pub async fn locate(place: Place, context: &Context) -> Result<Self> {
        let (storage, folder) =
            (Storage::for_group(context, place.listed.clone()), place.folder.clone());
        let (store, path) = storage.store(&folder).await?;
        if folder.is_file() {
            let object = format!("'{folder}'");
            return Err(Error::invalid(object, "is a file, not a group", "give a group's folder"));
        }
        Ok(Self { storage, place, folder, store, path, dataset: None })
    }

    /// The way to the table's own files. A catalog may vend keys for these alone.
    pub(super) async fn own_store(&self) -> Result<Arc<ObjectStore>> {
        Ok(self.storage.store(&self.location()).await?.0)
    }

    /// The open version, or 0.
    pub fn version(&self) -> u64 {
        self.dataset.as_ref().map_or(0, |dataset| dataset.version_id())
    }

    pub fn dataset(&self) -> Result<&Arc<Dataset>> {
        self.dataset.as_ref().ok_or_else(|| self.no_group())
    }

    /// The table at a version or at its latest, if there is one.
    pub async fn open(&self, version: Option<u64>) -> Result<Option<Self>> {
        let dataset = self.storage.open(&self.location(), None, version).await;
        let dataset =
            dataset.context(|| format!("opening the manifest of group '{}'", self.folder))?;
        if dataset.is_some() || self.dataset.is_some() || self.place.name.is_some() {
            return Ok(dataset.map(|dataset| self.with(dataset)));
        }
        // Where a catalog chose a group's place, the folder is the table.
        let itself = self.storage.open(&self.folder, None, version).await.ok().flatten();
        let mut table = itself.map(|dataset| self.with(dataset)).filter(Self::is_manifest);
        table.iter_mut().for_each(|table| table.place.manifest = self.folder.clone());
        Ok(table)
    }

    /// Whether a version is open, and has the columns of a manifest.
    pub fn is_manifest(&self) -> bool {
        let fits = |it: &Arc<Dataset>| conform::check_schema(&it.schema().into()).is_ok();
        self.dataset.as_ref().is_some_and(fits)
    }

    /// The table at `at`, or an error that says what there is instead.
    pub async fn checkout(&self, at: &At) -> Result<Self> {
        let version = match at {
            At::Latest => return self.latest().await,
            At::Version(version) => *version,
            At::Tag(tag) => match versions::tagged_version(self, tag).boxed().await {
                // Opening may find the table in the folder itself.
                Err(Error::NotFound { .. }) => {
                    versions::tagged_version(&self.latest().await?, tag).boxed().await?
                }
                version => version?,
            },
            At::AsOf(nanos) => {
                versions::version_as_of(&self.latest().await?, *nanos).boxed().await?
            }
        };
        self.at_version(version).await
    }

    /// The table at `version`, or an error that lists the versions.
    pub async fn at_version(&self, version: u64) -> Result<Self> {
        // Lance takes a number with its top bit set for a detached version.
        if version > 0
            && version <= i64::MAX as u64
            && let Some(table) = self.open(Some(version)).await?
        {
            return Ok(table);
        }
        let versions = storage::versions(self.latest().await?.dataset()?).await?;
        let scope = format!("group '{}'", self.folder);
        Err(Error::not_found("version", version, scope, describe_versions(&versions)))
    }

    pub async fn latest(&self) -> Result<Self> {
        match self.open(None).await? {
            Some(table) => Ok(table),
            None => Err(self.explain_absence()),
        }
    }

    /// The entries of the open version.
    pub async fn read(&self) -> Result<Manifest> {
        let manifest = self.read_rows().boxed().await.and_then(|rows| Manifest::decode(&rows));
        manifest.context(|| format!("reading '{}' at version {}", self.location(), self.version()))
    }

    /// Fails if the folder is itself a Lance dataset, which is easily given in a group's place.
    pub fn check_not_a_dataset(&self) -> Result<()> {
        match &self.folder {
            Location::Local(path) if path.join("_versions").is_dir() => Err(Error::invalid(
                format!("'{}'", self.folder),
                "is a Lance dataset, not a group",
                "create a group in another folder and add the dataset as a member",
            )),
            _ => Ok(()),
        }
    }

    pub fn location(&self) -> Location {
        self.place.manifest.clone()
    }

    pub(super) fn with(&self, dataset: Dataset) -> Self {
        Self { dataset: Some(Arc::new(dataset)), ..self.clone() }
    }

    /// Whether the open version, or the lack of one, is still the latest.
    pub async fn is_latest(&self) -> Result<bool> {
        let identity = |table: &Self| table.dataset.as_deref().map(Fingerprint::of);
        Ok(self.open(None).await?.as_ref().and_then(identity) == identity(self))
    }

    async fn read_rows(&self) -> Result<RecordBatch> {
        let dataset = self.dataset()?;
        check_format(dataset)?;
        let schema = Arc::new(Schema::from(dataset.schema()));
        conform::check_schema(&schema)?;
        let rows: usize = dataset.iter_fragments().filter_map(|it| it.num_rows()).sum();
        crate::model::entry::check_count(rows.saturating_sub(1))?;

        let verified = checksum::verified(dataset, &*self.own_store().await?).boxed().await?;
        // Blobs and JSON, which are marked by metadata, need the scanner's conversions.
        let is_plain = dataset.schema().fields_pre_order().all(|field| field.metadata.is_empty());
        let batches = match verified {
            Some(file) if is_plain => vec![guarded(decode(file).boxed()).await?],
            _ => guarded(scan(dataset).boxed()).await?,
        };
        let fields = batches.first().map_or(schema.clone(), RecordBatch::schema).fields().clone();
        let schema = Arc::new(Schema::new_with_metadata(fields, schema.metadata().clone()));
        Ok(concat_batches(&schema, &batches)?)
    }

    fn no_group(&self) -> Error {
        let scope = match self.place.name {
            Some(_) => format!("its place, '{}'", self.folder),
            None => format!("that place, which has no {MANIFEST_TABLE}"),
        };
        Error::not_found("group", &self.place, scope, [""; 0])
    }

    /// Names the groups nearby, since the cause is most often a slip in the path.
    fn explain_absence(&self) -> Error {
        let (Location::Local(path), None) = (&self.folder, &self.place.name) else {
            return self.no_group();
        };
        if let Err(error) = self.check_not_a_dataset() {
            return error;
        }
        let parent = if path.is_dir() { Some(path.as_path()) } else { path.parent() };
        let allowed = |parent: &&std::path::Path| {
            self.storage.context.access.check_location(&Location::Local(parent.into())).is_ok()
        };
        let Some(parent) = parent.filter(allowed) else { return self.no_group() };
        let entries = std::fs::read_dir(parent).into_iter().flatten().flatten().take(10_000);
        let mut groups: Vec<_> = entries
            .filter(|entry| entry.path() != *path && entry.path().join(MANIFEST_TABLE).is_dir())
            .map(|entry| entry.path().display().to_string())
            .collect();
        groups.sort();
        if groups.is_empty() && parent == path {
            return self.no_group();
        }
        Error::not_found("group", &self.folder, format!("'{}'", parent.display()), groups)
    }
}

fn check_format(dataset: &Dataset) -> Result<()> {
    let stated = [&dataset.schema().metadata, dataset.metadata()].map(|map| map.get(FORMAT_KEY));
    let is_newer = |format: &&String| !format.parse().is_ok_and(|format: u64| format <= FORMAT);
    match stated.into_iter().flatten().find(is_newer) {
        Some(format) => Err(Error::invalid(
            "the manifest",
            format!("has format {format}, which is newer than this release's format {FORMAT}"),
            "upgrade Lance Group",
        )),
        None => Ok(()),
    }
}

/// Decodes a data file that is in memory. Lance's readers take longer to set up than this takes.
async fn decode(file: Bytes) -> lance::Result<RecordBatch> {
    let cache = Some(Arc::new(LanceCache::with_backend(storage::cache_of(file.len()))));
    let all = FilterExpression::no_filter();
    let encoded = EncodedBatch::try_from_self_described_lance(file)?;
    decode_batch(&encoded, &all, Arc::default(), false, EncodedBatchLayout::Structural, cache).await
}

async fn scan(dataset: &Dataset) -> lance::Result<Vec<RecordBatch>> {
    let mut scanner = dataset.scan();
    scanner.blob_handling(BlobHandling::AllBinary);
    scanner.try_into_stream().await?.try_collect().await
}
