//! Reads a local file on the calling thread. No handle stays open between requests, so a query
//! over many files needs few.

use std::fs::File;
use std::io;
use std::ops::Range;
use std::sync::Arc;

use bytes::Bytes;
use futures::FutureExt;
use futures::future::{BoxFuture, ready};
use lance_encoding::EncodingsIo;
use object_store::path::Path;

use super::files::Traffic;

/// The size of a disk block: ranges this close are read as one.
const BLOCK_BYTES: u64 = 4096;

#[derive(Debug)]
pub(super) struct LocalFile {
    on_disk: String,
    length: u64,
    traffic: Arc<Traffic>,
}

impl LocalFile {
    /// Opens a file that must have the `recorded` length, if there is one.
    pub fn open(
        path: &Path,
        recorded: Option<u64>,
        traffic: Arc<Traffic>,
    ) -> object_store::Result<Self> {
        let on_disk = lance_io::local::to_local_path(path);
        let file = Self { on_disk, length: 0, traffic };
        let length = std::fs::metadata(&file.on_disk).map_err(|error| file.failed(error))?.len();
        if let Some(recorded) = recorded.filter(|&recorded| recorded != length) {
            let problem =
                format!("it has {length} bytes instead of {recorded}; restore it from a copy");
            return Err(file.failed(io::Error::other(problem)));
        }
        Ok(Self { length, ..file })
    }

    fn read(&self, ranges: &[Range<u64>]) -> io::Result<Vec<Bytes>> {
        let file = File::open(&self.on_disk)?;
        if ranges.iter().any(|range| range.start > range.end || range.end > self.length) {
            return Err(too_short());
        }
        let mut buffers = Vec::with_capacity(ranges.len());
        let close =
            |a: &Range<u64>, b: &Range<u64>| (a.end..=a.end + BLOCK_BYTES).contains(&b.start);
        for group in ranges.chunk_by(close) {
            let (start, end) = (group[0].start, group[group.len() - 1].end);
            let bytes = Bytes::from(read_at(&file, start, (end - start) as usize)?);
            self.traffic.add(end - start);
            let part =
                |range: &Range<u64>| (range.start - start) as usize..(range.end - start) as usize;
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

/// Reads into memory that is not cleared first, with one system call as a rule.
#[cfg(unix)]
fn read_at(file: &File, start: u64, length: usize) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::with_capacity(length);
    while bytes.len() < length {
        let offset = start + bytes.len() as u64;
        match rustix::io::pread(file, rustix::buffer::spare_capacity(&mut bytes), offset) {
            Ok(0) => return Err(too_short()),
            Ok(_) | Err(rustix::io::Errno::INTR) => {}
            Err(error) => return Err(error.into()),
        }
    }
    bytes.truncate(length);
    Ok(bytes)
}

#[cfg(not(unix))]
fn read_at(mut file: &File, start: u64, length: usize) -> io::Result<Vec<u8>> {
    let mut bytes = vec![0; length];
    io::Seek::seek(&mut file, io::SeekFrom::Start(start))?;
    io::Read::read_exact(&mut file, &mut bytes)?;
    Ok(bytes)
}

fn too_short() -> io::Error {
    let problem = "the file is shorter than its metadata says; restore it from a copy";
    io::Error::new(io::ErrorKind::UnexpectedEof, problem)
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
