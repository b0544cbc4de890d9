//! Reads a local file on the calling thread. No handle stays open between requests, so a query
//! over many files needs few.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};
use std::ops::Range;

use bytes::Bytes;
use futures::FutureExt;
use futures::future::{BoxFuture, ready};
use lance_core::cache::{Context, DeepSizeOf};
use lance_encoding::EncodingsIo;
use lance_io::traits::Reader;
use object_store::path::Path;

/// The size of a disk block: ranges this close are read as one.
const BLOCK_BYTES: u64 = 4096;

#[derive(Clone, Debug)]
pub(super) struct LocalFile {
    path: Path,
    on_disk: String,
}

impl LocalFile {
    pub fn new(path: &Path) -> Self {
        Self { path: path.clone(), on_disk: lance_io::local::to_local_path(path) }
    }

    fn read(&self, ranges: &[Range<u64>]) -> io::Result<Vec<Bytes>> {
        let mut file = File::open(&self.on_disk)?;
        let length = file.metadata()?.len();
        if ranges.iter().any(|range| range.start > range.end || range.end > length) {
            let problem = "the file is shorter than its metadata says; restore it from a copy";
            return Err(io::Error::new(io::ErrorKind::UnexpectedEof, problem));
        }
        let mut buffers = Vec::with_capacity(ranges.len());
        let close = |a: &Range<u64>, b: &Range<u64>| (a.end..=a.end + BLOCK_BYTES).contains(&b.start);
        for group in ranges.chunk_by(close) {
            let (start, end) = (group[0].start, group[group.len() - 1].end);
            let mut bytes = Vec::with_capacity((end - start) as usize);
            file.seek(SeekFrom::Start(start))?;
            if (&mut file).take(end - start).read_to_end(&mut bytes)? as u64 != end - start {
                return Err(io::ErrorKind::UnexpectedEof.into());
            }
            let bytes = Bytes::from(bytes);
            let part = |range: &Range<u64>| (range.start - start) as usize..(range.end - start) as usize;
            buffers.extend(group.iter().map(|range| bytes.slice(part(range))));
        }
        Ok(buffers)
    }

    fn failed(&self, error: io::Error) -> object_store::Error {
        let (path, missing) = (self.on_disk.clone(), error.kind() == io::ErrorKind::NotFound);
        if missing {
            return object_store::Error::NotFound { path, source: error.into() };
        }
        object_store::Error::Generic { store: "local", source: format!("{path}: {error}").into() }
    }
}

impl EncodingsIo for LocalFile {
    fn submit_request(
        &self,
        ranges: Vec<Range<u64>>,
        _priority: u64,
    ) -> BoxFuture<'static, lance::Result<Vec<Bytes>>> {
        ready(self.read(&ranges).map_err(|error| self.failed(error).into())).boxed()
    }
}

impl Reader for LocalFile {
    fn path(&self) -> &Path {
        &self.path
    }

    fn block_size(&self) -> usize {
        BLOCK_BYTES as usize
    }

    fn io_parallelism(&self) -> usize {
        1
    }

    fn size(&self) -> BoxFuture<'_, object_store::Result<usize>> {
        let size = std::fs::metadata(&self.on_disk).map(|metadata| metadata.len() as usize);
        ready(size.map_err(|error| self.failed(error))).boxed()
    }

    fn get_range(&self, range: Range<usize>) -> BoxFuture<'static, object_store::Result<Bytes>> {
        let read = self.read(std::slice::from_ref(&(range.start as u64..range.end as u64)));
        ready(read.map(|mut one| one.remove(0)).map_err(|error| self.failed(error))).boxed()
    }

    fn get_all(&self) -> BoxFuture<'_, object_store::Result<Bytes>> {
        ready(std::fs::read(&self.on_disk).map(Bytes::from).map_err(|e| self.failed(e))).boxed()
    }
}

impl DeepSizeOf for LocalFile {
    fn deep_size_of_children(&self, _: &mut Context) -> usize {
        2 * self.on_disk.len()
    }
}
