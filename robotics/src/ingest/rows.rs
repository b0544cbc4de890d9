//! A member's rows, decoded as Lance asks for them.

use std::collections::{HashSet, VecDeque};
use std::sync::Arc;

use arrow_array::{
    ArrayRef, RecordBatch, RecordBatchReader, StringArray, StructArray, TimestampNanosecondArray,
    new_null_array,
};
use arrow_schema::{ArrowError, DataType, Field, Fields, Schema, SchemaRef, TimeUnit};
use lance_group::{Error, Result};

use super::derive::{Derivation, Deriver};
use super::members::Feed;
use super::stream::{Batch, Reader, Stream};
use super::{TimeSource, timing};

pub(super) const SESSION_ID: &str = "session_id";
pub(super) const TIMESTAMP: &str = "timestamp";
pub(super) const LOG_TIME: &str = "log_time";
pub(super) const PUBLISH_TIME: &str = "publish_time";
pub(super) const UNDECODED: &str = "undecoded";

/// How many columns come before those of the message.
pub(super) const OWN_COLUMNS: usize = 4;

/// The bytes called `data` are a blob in a type whose name has one of these.
const BULKY_TYPES: [&str; 3] = ["Image", "PointCloud", "Video"];

/// The columns of a stream's rows: ours, then the message's. Bytes that the member has among its
/// `known` columns are stored as they are there.
pub(super) fn schema(
    stream: &Stream,
    derivation: Option<&Derivation>,
    known: &Fields,
) -> SchemaRef {
    let time = |name| Field::new(name, DataType::Timestamp(TimeUnit::Nanosecond, None), true);
    let session = Field::new(SESSION_ID, DataType::Utf8, true);
    let mut fields = vec![session, time(TIMESTAMP), time(LOG_TIME), time(PUBLISH_TIME)];
    let mut taken: HashSet<_> = fields.iter().map(|field| field.name().clone()).collect();
    let kind = &stream.spooled.channel.schema.name;
    let is_bulky = BULKY_TYPES.iter().any(|word| kind.contains(word));
    let is_blob = |name: &str| match known.find(name) {
        Some((_, known)) => known.extension_type_name().is_some(),
        None => is_bulky && name == "data",
    };
    let own = derivation.map_or_else(|| stream.fields.clone(), |it| it.fields(stream));
    let undecoded = Arc::new(Field::new(UNDECODED, DataType::LargeBinary, true));
    let undecoded = Some(&undecoded).filter(|_| stream.keeps_undecoded && derivation.is_none());
    for field in own.iter().chain(undecoded) {
        let mut name = field.name().clone();
        // Lance keeps names such as `_rowid` for itself.
        while name.starts_with("_row") || name == "_distance" || !taken.insert(name.to_lowercase())
        {
            name = format!("message_{name}");
        }
        fields.push(match field.data_type() {
            DataType::LargeBinary if is_blob(&name) => lance::blob_field(&name, true),
            _ => field.as_ref().clone().with_name(name),
        });
    }
    Arc::new(Schema::new(fields))
}

pub(super) struct Rows {
    schema: SchemaRef,
    feeds: VecDeque<Feed>,
    /// Where the first of the feeds is being read.
    reading: Option<(Reader, Option<Deriver>)>,
}

impl Rows {
    /// The rows of one or more feeds with the same columns.
    pub fn new(feeds: &[Feed]) -> Self {
        Self { schema: feeds[0].schema.clone(), feeds: feeds.to_vec().into(), reading: None }
    }

    fn read(&mut self) -> Result<Option<RecordBatch>> {
        while let Some(feed @ Feed { stream, derivation, .. }) = self.feeds.front() {
            let (reader, deriver) = match &mut self.reading {
                Some(reading) => reading,
                none => {
                    let channel = &stream.spooled.channel;
                    let reader = Reader::new(&stream.decoding, channel, stream.keeps_undecoded);
                    let deriver = derivation.as_ref().map(|it| it.start(stream));
                    none.insert((reader.map_err(Error::Internal)?, deriver))
                }
            };
            let max_rows = derivation.as_ref().map_or(usize::MAX, |it| it.max_rows(stream));
            let Some(batch) = reader.next_batch(&stream.spooled, max_rows)? else {
                self.feeds.pop_front();
                self.reading = None;
                continue;
            };
            // The survey has decoded these very bytes.
            let mut batch = batch.map_err(Error::Internal)?;
            if let Some(deriver) = deriver {
                batch = deriver(batch)?;
            }
            if !batch.log_times.is_empty() {
                return assemble(feed, batch).map(Some);
            }
        }
        Ok(None)
    }
}

fn timestamps(Feed { stream, derivation, .. }: &Feed, batch: &Batch) -> TimestampNanosecondArray {
    let fields = derivation.as_ref().map_or_else(|| stream.fields.clone(), |it| it.fields(stream));
    // Each transform has a stamp, though the message around them has none.
    let is_edges = matches!(derivation, Some(Derivation::Edges { .. }));
    let is_stamped_inside = is_edges && stream.time_source == TimeSource::Header;
    let source = if is_stamped_inside { TimeSource::Header } else { stream.clock.source };
    match batch.times(source, &fields) {
        Some(stamps) if stream.clock.is_near_log_time() && !is_stamped_inside => {
            let pairs = stamps.into_iter().zip(&batch.log_times);
            let times = pairs.map(|(stamp, log)| timing::if_set(stamp, *log).unwrap_or(*log));
            TimestampNanosecondArray::from_iter_values(times)
        }
        Some(stamps) => stamps.into(),
        None => batch.log_times.clone().into(),
    }
}

fn assemble(feed: &Feed, batch: Batch) -> Result<RecordBatch> {
    let sessions = std::iter::repeat_n(&feed.stream.session_id, batch.log_times.len());
    let mut columns: Vec<ArrayRef> = vec![
        Arc::new(StringArray::from_iter_values(sessions)),
        Arc::new(timestamps(feed, &batch)),
        Arc::new(TimestampNanosecondArray::from(batch.log_times)),
        Arc::new(TimestampNanosecondArray::from(batch.publish_times)),
    ];
    let own = batch.columns.into_iter().chain(batch.undecoded);
    for (field, column) in feed.schema.fields()[OWN_COLUMNS..].iter().zip(own) {
        columns.push(match (field.data_type(), column.data_type()) {
            // A blob is its bytes, or a place where they are.
            (DataType::Struct(parts), DataType::LargeBinary) => {
                let (uris, nulls) =
                    (new_null_array(&DataType::Utf8, column.len()), column.logical_nulls());
                Arc::new(StructArray::try_new(parts.clone(), vec![column, uris], nulls)?)
            }
            _ => column,
        });
    }
    Ok(RecordBatch::try_new(feed.schema.clone(), columns)?)
}

impl Iterator for Rows {
    type Item = Result<RecordBatch, ArrowError>;

    fn next(&mut self) -> Option<Self::Item> {
        self.read().map_err(|error| ArrowError::ExternalError(error.into())).transpose()
    }
}

impl RecordBatchReader for Rows {
    fn schema(&self) -> SchemaRef {
        self.schema.clone()
    }
}
