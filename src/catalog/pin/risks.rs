//! What would keep a pin from being read, now or later, although its version opens.

use std::collections::BTreeSet;

use lance::Dataset;
use lance_table::format::WriterVersion;

use crate::base::location::{Location, redact};
use crate::{Error, Result};

/// Fails for an unstable file format, unless the very release of Lance that we have wrote it.
pub(super) fn check_format(dataset: &Dataset) -> Result<()> {
    let files = dataset.iter_fragments().flat_map(|fragment| &fragment.files);
    let unstable = files.filter_map(|file| file.file_version().ok()).find(|it| it.is_unstable());
    let (ours, writer) = (WriterVersion::default(), dataset.manifest().writer_version.as_ref());
    match unstable.filter(|_| writer.is_none_or(|writer| writer.version != ours.version)) {
        Some(format) => Err(Error::invalid(
            format!("the dataset at '{}'", redact(dataset.uri())),
            format!(
                "has the unstable file format {}, which only the Lance release that wrote it can read",
                format.to_manifest_string()
            ),
            "write it again with data_storage_version '2.2'",
        )),
        None => Ok(()),
    }
}

/// The other dataset in which some of the files lie, as those of a shallow clone do.
pub(super) fn cloned_from(dataset: &Dataset) -> Option<String> {
    let files = dataset.iter_fragments().flat_map(|fragment| &fragment.files);
    let bases: BTreeSet<u32> = files.filter_map(|file| file.base_id).collect();
    let real = |uri: &str| Location::parse(uri).ok()?.real();
    // A branch has the files of its parent, in the same dataset.
    let is_own = |path: &str| {
        let own = dataset.branch_location().find_main().ok().and_then(|main| real(&main.uri));
        real(path).zip(own).is_some_and(|(base, own)| base.below(&own).is_some())
    };
    let mut bases = bases.iter().filter_map(|id| dataset.manifest().base_paths.get(id));
    bases.find(|base| base.is_dataset_root && !is_own(&base.path)).map(|base| redact(&base.path))
}
