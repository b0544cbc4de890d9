//! Cuts text into chunks of whole records, and works on several chunks at once.

use std::collections::VecDeque;
use std::sync::Arc;
use std::thread::{self, JoinHandle};

use crate::{Error, Job, Place, Result};

/// The longest record. It also bounds what a quote that is never closed can swallow.
const MAX_RECORD_BYTES: usize = 16 << 20;

/// One thread cuts the chunks and one writer takes the rows, so more than this would only wait.
const MAX_THREADS: usize = 16;

/// The remedy for a last line that is incomplete and has no line end.
pub const RECOVER: &str =
    "the file seems to be cut off there; pass recover => true to leave it out";

/// What a [`RecordReader`] found.
pub enum Next<'a> {
    /// A record, and the number of its [`Place`].
    Record(u64, &'a str),
    /// The file ends in the middle of this record, which `recover` allows.
    Cut(Place),
    End,
}

/// Finds the records of one file, without looking at their values.
pub trait RecordReader: Send + 'static {
    /// What the numbers of the records count: "line" or "record".
    const UNIT: &'static str;

    fn next_record(&mut self) -> Result<Next<'_>>;
}

/// Refuses a record that has grown to `bytes`, if that is too long.
pub fn check_length(place: &Place, bytes: usize) -> Result<()> {
    if bytes <= MAX_RECORD_BYTES {
        return Ok(());
    }
    Err(Error::Limit {
        object: format!("the row at {place}"),
        limit: format!("{} MiB", MAX_RECORD_BYTES >> 20),
        remedy: "check that the file is text and that its quotes are closed".into(),
    })
}

/// `bytes` as text.
pub fn checked_text<'a>(place: &Place, bytes: &'a [u8]) -> Result<&'a str> {
    std::str::from_utf8(bytes).map_err(|_| {
        if bytes.contains(&0) {
            let problem = "is binary data in a format that is not supported";
            let remedy =
                "convert the file to Parquet, CSV or JSON, or name its encoding if it is text";
            return Error::invalid(place, problem, remedy);
        }
        let remedy = "name the file's encoding, as in encoding => 'windows-1252'";
        Error::invalid(place, "is not valid text in UTF-8 or the given encoding", remedy)
    })
}

/// Records that follow each other in one file.
pub struct Chunk {
    /// The file's position in the job.
    pub file: usize,
    place: Place,
    text: String,
    /// The number of each record, and where it ends in `text`.
    records: Vec<(u64, usize)>,
}

impl Chunk {
    /// Calls `visit` with each record, in order.
    pub fn each(&self, mut visit: impl FnMut(&Place, &str) -> Result<()>) -> Result<()> {
        let (mut place, mut start) = (self.place.clone(), 0);
        for &(number, end) in &self.records {
            place.number = number;
            visit(&place, &self.text[start..end])?;
            start = end;
        }
        Ok(())
    }
}

/// The chunks of a job's files, in order.
pub struct Chunks<R> {
    job: Arc<Job>,
    open: Box<dyn Fn(usize) -> Result<R> + Send>,
    max_records: usize,
    /// Whether this is the pass that logs what it leaves out.
    logs: bool,
    file: usize,
    reader: Option<R>,
    /// An error that waits for the records before it, which may hold an earlier one.
    failure: Option<Error>,
}

impl<R: RecordReader> Chunks<R> {
    /// The first pass. `open` starts on the file at a position in the job.
    pub fn first(job: &Arc<Job>, open: impl Fn(usize) -> Result<R> + Send + 'static) -> Self {
        Self { logs: true, ..Self::second(job, usize::MAX, open) }
    }

    /// The second pass, with at most `max_records` in a chunk.
    pub fn second(
        job: &Arc<Job>,
        max_records: usize,
        open: impl Fn(usize) -> Result<R> + Send + 'static,
    ) -> Self {
        let (job, open) = (job.clone(), Box::new(open));
        Self { job, open, max_records, logs: false, file: 0, reader: None, failure: None }
    }

    /// The result of `work` for each chunk, in order. Each chunk gets a thread of its own, and
    /// no more are read than there are threads, which bounds the memory.
    pub fn map_in_parallel<T: Send + 'static>(
        mut self,
        work: impl Fn(Chunk) -> Result<T> + Send + Sync + 'static,
    ) -> impl Iterator<Item = Result<T>> + Send {
        let (work, threads) = (Arc::new(work), self.job.threads.clamp(1, MAX_THREADS));
        let mut running = VecDeque::<JoinHandle<Result<T>>>::new();
        std::iter::from_fn(move || {
            while running.len() < threads
                && let Some(chunk) = self.next_chunk()
            {
                let work = work.clone();
                running.push_back(thread::spawn(move || work(chunk?)));
            }
            Some(running.pop_front()?.join().unwrap_or(Err(Error::Panicked)))
        })
    }

    fn next_chunk(&mut self) -> Option<Result<Chunk>> {
        if let Some(failure) = self.failure.take() {
            self.file = self.job.files.len();
            return Some(Err(failure));
        }
        let file = self.job.files.get(self.file)?.name.clone();
        let place = Place { file, unit: R::UNIT, number: 0 };
        let mut chunk = Chunk { file: self.file, place, text: String::new(), records: Vec::new() };
        self.failure = self.fill(&mut chunk).err();
        Some(Ok(chunk))
    }

    fn fill(&mut self, chunk: &mut Chunk) -> Result<()> {
        let mut reader = self.reader.take().map_or_else(|| (self.open)(self.file), Ok)?;
        while chunk.text.len() < self.job.chunk_bytes && chunk.records.len() < self.max_records {
            match reader.next_record()? {
                Next::Record(number, text) => {
                    chunk.text.push_str(text);
                    chunk.records.push((number, chunk.text.len()));
                    continue;
                }
                Next::Cut(place) if self.logs => {
                    tracing::warn!(
                        "{place} is left out, because the file ends in the middle of it"
                    );
                }
                Next::Cut(_) | Next::End => {}
            }
            self.file += 1;
            return Ok(());
        }
        self.reader = Some(reader);
        Ok(())
    }
}
