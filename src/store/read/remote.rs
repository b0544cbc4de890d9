//! Reads files in an object store, where a request costs far more than its bytes.
//!
//! Neighbouring ranges become one request, and all requests start at once. The latest downloads
//! are kept, so bytes that were asked for early are there when a read needs them. Dropping the
//! downloads stops those that are still on their way.

use std::collections::{BTreeMap, VecDeque};
use std::ops::Range;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, PoisonError};

use bytes::Bytes;
use futures::FutureExt;
use futures::future::{BoxFuture, RemoteHandle, Shared};
use lance_core::error::CloneableError;
use lance_encoding::EncodingsIo;
use lance_io::object_store::ObjectStore;
use lance_io::traits::Reader;
use object_store::path::Path;
use tokio::sync::Semaphore;

use super::files::Traffic;
use crate::base::parallel::spawned;

/// The bytes that one member keeps, with those that are on their way.
pub(super) const KEPT_BYTES: u64 = 48 << 20;
/// A file of at most this size is fetched whole, with one request.
pub(super) const SMALL_FILE_BYTES: u64 = 512 << 10;
/// Ranges this close are fetched as one.
const MAX_GAP_BYTES: u64 = 64 << 10;
/// A longer range is fetched in several requests, side by side.
const MAX_REQUEST_BYTES: u64 = 4 << 20;

type Download = Shared<RemoteHandle<Result<Bytes, CloneableError>>>;
/// A file, and an offset in it.
type Place = (Arc<str>, u64);

/// The recent downloads of one member.
pub(super) struct Downloads {
    kept: Mutex<Kept>,
    link: Arc<Link>,
}

/// What running downloads share.
struct Link {
    requests: Semaphore,
    has_failed: AtomicBool,
    traffic: Arc<Traffic>,
}

#[derive(Default)]
struct Kept {
    /// Each download by its start, with its end. No two overlap.
    by_start: BTreeMap<Place, (u64, Download)>,
    /// The oldest first.
    order: VecDeque<Place>,
    bytes: u64,
}

impl Downloads {
    /// At most `requests` are on their way at a time.
    pub fn new(requests: usize, traffic: Arc<Traffic>) -> Self {
        let (requests, has_failed) = (Semaphore::new(requests.max(1)), AtomicBool::new(false));
        Self { kept: Mutex::default(), link: Arc::new(Link { requests, has_failed, traffic }) }
    }
}

impl Kept {
    /// The downloads that hold some of `range` of `file`, in order.
    fn overlapping(
        &self,
        file: &Arc<str>,
        range: Range<u64>,
    ) -> impl Iterator<Item = (Range<u64>, &Download)> {
        let place = |offset| (file.clone(), offset);
        let before = self.by_start.range(place(0)..place(range.start)).next_back();
        let within = self.by_start.range(place(range.start)..place(range.end));
        let all = before.into_iter().chain(within);
        all.map(|((_, start), (end, download))| (*start..*end, download))
            .filter(move |(held, _)| held.end > range.start)
    }

    /// What has to be requested for `ranges` of `file`, which are ordered by their starts.
    fn missing(&self, file: &Arc<str>, ranges: &[Range<u64>]) -> Vec<Range<u64>> {
        let mut missing: Vec<Range<u64>> = Vec::new();
        let mut add = |hole: Range<u64>| {
            let is_near = |last: &&mut Range<u64>| {
                hole.start <= last.end
                    || (hole.start - last.end <= MAX_GAP_BYTES
                        && self.overlapping(file, last.end..hole.start).next().is_none())
            };
            match missing.last_mut().filter(is_near) {
                _ if hole.is_empty() => {}
                Some(last) => last.end = hole.end,
                None => missing.push(hole),
            }
        };
        let mut at = 0;
        for range in ranges {
            at = at.max(range.start);
            for (held, _) in self.overlapping(file, at..range.end.max(at)) {
                add(at..held.start);
                at = held.end;
            }
            add(at..range.end);
            at = at.max(range.end);
        }
        missing
    }

    fn keep(&mut self, file: &Arc<str>, range: Range<u64>, download: Download) {
        self.bytes += range.end - range.start;
        self.order.push_back((file.clone(), range.start));
        self.by_start.insert((file.clone(), range.start), (range.end, download));
    }

    fn trim(&mut self) {
        while self.bytes > KEPT_BYTES
            && let Some(oldest) = self.order.pop_front()
        {
            self.bytes -= self.by_start.remove(&oldest).map_or(0, |(end, _)| end - oldest.1);
        }
    }
}

pub(super) struct RemoteFile {
    name: Arc<str>,
    length: Option<u64>,
    reader: Arc<dyn Reader>,
    downloads: Arc<Downloads>,
}

impl RemoteFile {
    pub async fn open(
        store: &ObjectStore,
        path: &Path,
        length: Option<u64>,
        downloads: Arc<Downloads>,
    ) -> lance::Result<Self> {
        let name = format!("{}/{path}", store.store_prefix).into();
        Ok(Self { name, length, reader: store.open(path).await?.into(), downloads })
    }

    fn download(&self, range: Range<u64>) -> Download {
        let (reader, link) = (self.reader.clone(), self.downloads.link.clone());
        let download = async move {
            let _turn = link.requests.acquire().await;
            link.traffic.add(range.end - range.start);
            let error = match reader.get_range(range.start as usize..range.end as usize).await {
                Ok(bytes) if bytes.len() as u64 == range.end - range.start => return Ok(bytes),
                Ok(_) => too_short(reader.path()),
                Err(error) => error.into(),
            };
            link.has_failed.store(true, Ordering::Relaxed);
            Err(CloneableError::new(error))
        };
        spawned(download.boxed()).shared()
    }
}

impl EncodingsIo for RemoteFile {
    /// The requests start at once, also if the future is dropped.
    fn submit_request(
        &self,
        ranges: Vec<Range<u64>>,
        _priority: u64,
    ) -> BoxFuture<'static, lance::Result<Vec<Bytes>>> {
        let length = self.length.unwrap_or(u64::MAX);
        if ranges.iter().any(|range| range.start > range.end || range.end > length) {
            return futures::future::err(too_short(self.reader.path())).boxed();
        }
        let mut wanted = ranges.clone();
        if length <= SMALL_FILE_BYTES && !ranges.is_empty() {
            wanted.push(0..length);
        }
        wanted.sort_unstable_by_key(|range| range.start);

        let mut kept = self.downloads.kept.lock().unwrap_or_else(PoisonError::into_inner);
        // A failure belongs to the reads that were waiting then, and to no later one.
        if self.downloads.link.has_failed.swap(false, Ordering::Relaxed) {
            *kept = Kept::default();
        }
        for range in kept.missing(&self.name, &wanted) {
            let bytes = range.end - range.start;
            for piece in super::pieces(range, bytes.div_ceil(bytes.div_ceil(MAX_REQUEST_BYTES))) {
                kept.keep(&self.name, piece.clone(), self.download(piece));
            }
        }
        let sources = |range: Range<u64>| {
            let held = kept.overlapping(&self.name, range.clone());
            (range, held.map(|(held, download)| (held, download.clone())).collect::<Vec<_>>())
        };
        let sources: Vec<_> = ranges.into_iter().map(sources).collect();
        kept.trim();

        async move {
            let mut buffers = Vec::with_capacity(sources.len());
            for (range, downloads) in sources {
                // Lance caches small buffers, and a slice would keep its whole download alive.
                let mut buffer = Vec::with_capacity((range.end - range.start) as usize);
                for (held, download) in downloads {
                    let bytes = download.await.map_err(CloneableError::into_inner)?;
                    let offset = |at: u64| (at.clamp(held.start, held.end) - held.start) as usize;
                    buffer.extend_from_slice(&bytes[offset(range.start)..offset(range.end)]);
                }
                buffers.push(buffer.into());
            }
            Ok(buffers)
        }
        .boxed()
    }
}

impl std::fmt::Debug for RemoteFile {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "RemoteFile({})", self.reader.path())
    }
}

fn too_short(path: &Path) -> lance::Error {
    lance::Error::io(format!("{path} is shorter than its metadata says; restore it from a copy"))
}

#[cfg(test)]
mod tests {
    use rand::rngs::StdRng;
    use rand::{Rng, SeedableRng};

    use super::*;

    #[tokio::test]
    async fn any_ranges_give_their_bytes_within_the_limit_of_memory() {
        let (store, mut random) = (ObjectStore::memory(), StdRng::seed_from_u64(1));
        let downloads = Arc::new(Downloads::new(4, Arc::default()));
        let mut content = vec![0_u8; 10 << 20];
        random.fill(&mut content[..]);
        let mut files = Vec::new();
        for number in 0..8 {
            let (path, bytes) = (Path::from(number.to_string()), &content[number..]);
            store.put(&path, bytes).await.unwrap();
            let file = RemoteFile::open(&store, &path, Some(bytes.len() as u64), downloads.clone());
            files.push((file.await.unwrap(), bytes));
        }
        for _ in 0..300 {
            let (file, bytes) = &files[random.random_range(0..files.len())];
            let (from, reach) = (random.random_range(0..5 << 20), 1 << random.random_range(4..23));
            let range = |_| {
                let start = from + random.random_range(0..reach / 8);
                start..start + random.random_range(0..reach)
            };
            let ranges: Vec<Range<u64>> = (0..3).map(range).collect();
            let read = file.submit_request(ranges.clone(), 0).await.unwrap();
            let expected = ranges.iter().map(|it| &bytes[it.start as usize..it.end as usize]);
            assert!(read.iter().map(|it| &it[..]).eq(expected), "{ranges:?}");
            assert!(downloads.kept.lock().unwrap().bytes <= KEPT_BYTES);
        }
    }
}
