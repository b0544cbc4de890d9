//! One thread's share of a scan, cut to the size of DuckDB's chunks.

use arrow::array::RecordBatch;
use lance_group::Result;
use lance_group_functions::runtime::{self, Interrupted};
use lance_group_functions::{Reader, Scan};

/// The state of one thread of an execution.
#[derive(Default)]
pub struct Chunks {
    reader: Option<Reader>,
    /// The batch being handed over, and how many of its rows have gone.
    current: Option<(RecordBatch, usize)>,
}

impl Chunks {
    /// The next rows, up to `most`. Reading and joining run here, on DuckDB's own thread.
    pub fn next(
        &mut self,
        scan: &Scan,
        most: usize,
        interrupted: Interrupted,
    ) -> Result<Option<RecordBatch>> {
        loop {
            if let Some((batch, done)) = &mut self.current
                && *done < batch.num_rows()
            {
                let rows = batch.slice(*done, most.min(batch.num_rows() - *done));
                *done += rows.num_rows();
                return Ok(Some(rows));
            }
            // The old batch's memory is free for the new one.
            self.current = None;
            let next = async { self.reader.get_or_insert_with(|| scan.reader()).next().await };
            match runtime::wait(runtime::runtime()?, next, interrupted)?? {
                Some(batch) => self.current = Some((batch, 0)),
                None => return Ok(None),
            }
        }
    }

    /// Where the last rows belong among those of all threads.
    pub fn position(&self) -> u64 {
        self.reader.as_ref().map_or(0, Reader::position)
    }
}
