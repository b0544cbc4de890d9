//! Some columns of a relation at every position, computed once and kept in a temporary file.
//!
//! A side is read again for each chunk that reaches it. Where its columns come from joins of its
//! own, running those each time would multiply the work at every level of a tree.

use std::fs::File;
use std::io::{Read, Seek, SeekFrom};
use std::ops::Range;
use std::sync::{Mutex, PoisonError};

use arrow::array::{Array, ArrayRef, RecordBatch};
use arrow::compute::{cast, concat};
use arrow::datatypes::DataType;
use arrow::ipc::reader::StreamReader;
use arrow::ipc::writer::StreamWriter;

use crate::exec::scheduler::Pass;
use crate::exec::task::Sizes;
use crate::exec::{ColumnPath, Relation};
use crate::{Error, Result, ResultExt};

pub(super) struct Spool {
    file: Mutex<File>,
    types: Vec<DataType>,
    /// The positions of each batch, and where its bytes are.
    batches: Vec<(Range<u64>, Range<u64>)>,
}

impl Spool {
    /// Writes `columns` of `relation`, with NULL where it has no row.
    pub async fn of(relation: &Relation, columns: &[ColumnPath], sizes: &Sizes) -> Result<Self> {
        let about = || format!("keeping the rows of {} in a temporary file", relation.label());
        let (mut file, mut batches) = (tempfile::tempfile().context(about)?, Vec::new());
        let (mut pass, mut position) = (Pass::over(relation, columns, sizes).await?, 0);
        while let Some((has_row, values)) = pass.next().await? {
            let batch = RecordBatch::try_from_iter(values.into_iter().map(|values| ("", values)))?;
            let (start, end) = (file.stream_position()?, position + has_row.len() as u64);
            let mut writer = StreamWriter::try_new_buffered(&mut file, &batch.schema())?;
            writer
                .write(&batch)
                .and_then(|()| writer.finish())
                .and_then(|()| writer.flush())
                .context(about)?;
            drop(writer);
            batches.push((position..end, start..file.stream_position()?));
            position = end;
        }
        let types = columns.iter().map(|it| relation.attribute(it).field.data_type().clone());
        Ok(Self { file: Mutex::new(file), types: types.collect(), batches })
    }

    /// The values of each column in ordered `rows`, of which there are some.
    pub fn read(&self, rows: &[Range<u64>]) -> Result<Vec<ArrayRef>> {
        let (mut pieces, mut open) = (Vec::new(), None::<(usize, RecordBatch)>);
        for Range { mut start, end } in rows.iter().cloned() {
            while start < end {
                let at = self.batches.partition_point(|(held, _)| held.end <= start);
                let batch = match open.take().filter(|(known, _)| *known == at) {
                    Some((_, batch)) => batch,
                    None => self.batch(at)?,
                };
                let held = &self.batches[at].0;
                let length = end.min(held.end) - start;
                pieces.push(batch.slice((start - held.start) as usize, length as usize));
                (start, open) = (start + length, Some((at, batch)));
            }
        }
        // Text may be a dictionary in some batches.
        let column = |(at, data_type): (usize, &DataType)| {
            let parts = pieces.iter().map(|piece| cast(piece.column(at), data_type));
            let parts = parts.collect::<Result<Vec<_>, _>>()?;
            Ok(concat(&parts.iter().map(|part| part as &dyn Array).collect::<Vec<_>>())?)
        };
        self.types.iter().enumerate().map(column).collect()
    }

    fn batch(&self, at: usize) -> Result<RecordBatch> {
        let Range { start, end } = self.batches[at].1;
        let mut bytes = vec![0; (end - start) as usize];
        {
            let mut file = self.file.lock().unwrap_or_else(PoisonError::into_inner);
            file.seek(SeekFrom::Start(start))?;
            file.read_exact(&mut bytes)?;
        }
        let batch = StreamReader::try_new(&bytes[..], None)?.next().transpose()?;
        batch.ok_or_else(|| Error::Internal("a temporary file lacks its rows".into()))
    }
}
