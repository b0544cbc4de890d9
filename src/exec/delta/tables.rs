//! Which rows two versions of a dataset share, by their data files. No row is read.

use std::collections::HashMap;

use futures::FutureExt;
use lance::dataset::fragment::FileFragment;
use lance_table::format::Fragment;

use super::{Delta, NEW, OLD};
use crate::Result;
use crate::store::read::Reader;

pub(super) async fn between(readers: [&Reader; 2]) -> Result<Delta> {
    let mut delta = Delta::unknown(readers.map(Reader::rows));
    let [old, new] = readers.map(|reader| reader.dataset());
    if old.schema().fields != new.schema().fields {
        return Ok(delta);
    }
    let earlier: HashMap<_, _> = old.fragments().iter().map(content).zip(0..).collect();
    for (index, fragment) in new.fragments().iter().enumerate() {
        let Some(&before) = earlier.get(&content(fragment)).filter(|_| !fragment.files.is_empty())
        else {
            continue;
        };
        let rows = [readers[OLD].fragment_rows(before), readers[NEW].fragment_rows(index)];
        let mut starts = rows.each_ref().map(|rows| rows.start);
        if old.fragments()[before].deletion_file != fragment.deletion_file {
            let gone = [deleted(readers[OLD], before).await?, deleted(readers[NEW], index).await?];
            let (mut offsets, mut next) = (gone.concat(), 0);
            offsets.sort_unstable();
            offsets.dedup();
            for offset in offsets {
                let alike = u64::from(offset - next);
                delta.keep(starts, alike);
                for side in [OLD, NEW] {
                    starts[side] += alike + u64::from(gone[side].binary_search(&offset).is_err());
                }
                next = offset + 1;
            }
        }
        delta.keep(starts, rows[NEW].end - starts[NEW]);
    }
    Ok(delta)
}

/// The same for two fragments only if they hold the same values, deleted rows included.
fn content(fragment: &Fragment) -> String {
    let files: Vec<_> = fragment.files.iter().map(|file| (&file.path, &file.fields[..])).collect();
    format!("{files:?} {:?}", fragment.overlays)
}

/// The physical offsets of the deleted rows of a fragment, in order.
async fn deleted(reader: &Reader, fragment: usize) -> Result<Vec<u32>> {
    let (dataset, metadata) = (reader.dataset(), &reader.dataset().fragments()[fragment]);
    let fragment = FileFragment::new(dataset.clone(), metadata.clone());
    let deleted = fragment.get_deletion_vector().boxed().await?;
    Ok(deleted.map(|deleted| deleted.to_sorted_iter().collect()).unwrap_or_default())
}
