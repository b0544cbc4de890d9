//! A member's rows, decoded as Lance asks for them.

use std::collections::{HashSet, VecDeque};
use std::sync::Arc;

use arrow_array::{
    ArrayRef, RecordBatch, RecordBatchReader, StringArray, StructArray, TimestampNanosecondArray,
    new_null_array,
};
use arrow_schema::{ArrowError, DataType, Field, Schema, SchemaRef, TimeUnit};
use lance_group::{Error, Result};

use super::members::Member;
use super::survey::{Batch, Position, Stream};
use super::timing;
use crate::decode::Decoder;

pub(super) const SESSION_ID: &str = "session_id";
pub(super) const TIMESTAMP: &str = "timestamp";
pub(super) const LOG_TIME: &str = "log_time";
const PUBLISH_TIME: &str = "publish_time";

/// The bytes called `data` are a blob in a type whose name has one of these.
const BULKY_TYPES: [&str; 3] = ["Image", "PointCloud", "Video"];

/// The columns of a stream's member: ours, then the message's.
pub(super) fn schema(stream: &Stream) -> SchemaRef {
    let time = |name| Field::new(name, DataType::Timestamp(TimeUnit::Nanosecond, None), true);
    let session = Field::new(SESSION_ID, DataType::Utf8, true);
    let mut fields = vec![session, time(TIMESTAMP), time(LOG_TIME), time(PUBLISH_TIME)];
    let mut taken: HashSet<_> = fields.iter().map(|field| field.name().clone()).collect();
    let kind = &stream.spooled.channel.schema.name;
    let is_bulky = BULKY_TYPES.iter().any(|word| kind.contains(word));
    for field in &stream.fields {
        let mut name = field.name().clone();
        // Lance keeps names such as `_rowid` for itself.
        while name.starts_with("_row") || name == "_distance" || !taken.insert(name.to_lowercase())
        {
            name = format!("message_{name}");
        }
        fields.push(match field.data_type() {
            DataType::LargeBinary if is_bulky && name == "data" => lance::blob_field(&name, true),
            _ => field.as_ref().clone().with_name(name),
        });
    }
    Arc::new(Schema::new(fields))
}

pub(super) struct Rows {
    schema: SchemaRef,
    streams: VecDeque<Arc<Stream>>,
    /// Where the first of the streams is being read.
    reading: Option<(Position, Decoder)>,
}

impl Rows {
    pub fn new(member: &Member) -> Self {
        Self {
            schema: member.schema.clone(),
            streams: member.streams.clone().into(),
            reading: None,
        }
    }

    fn read(&mut self) -> Result<Option<RecordBatch>> {
        while let Some(stream) = self.streams.front() {
            let (position, decoder) = match &mut self.reading {
                Some(reading) => reading,
                none => {
                    let decoder = stream.decoding.decoder(&stream.spooled.channel);
                    none.insert((Position::default(), decoder.map_err(Error::Internal)?))
                }
            };
            if let Some(batch) = position.next_batch(&stream.spooled, decoder)? {
                // The survey has decoded these very bytes.
                return self.assemble(stream, batch.map_err(Error::Internal)?).map(Some);
            }
            self.streams.pop_front();
            self.reading = None;
        }
        Ok(None)
    }

    fn assemble(&self, stream: &Stream, batch: Batch) -> Result<RecordBatch> {
        let stamps = batch.times(stream.clock.source, &stream.fields);
        let log_times = TimestampNanosecondArray::from(batch.log_times);
        let timestamps = match stamps {
            Some(stamps) if stream.clock.is_near_log_time() => {
                let pairs = stamps.into_iter().zip(log_times.values());
                let times = pairs.map(|(stamp, log)| timing::if_set(stamp, *log).unwrap_or(*log));
                TimestampNanosecondArray::from_iter_values(times)
            }
            Some(stamps) => stamps.into(),
            None => log_times.clone(),
        };
        let sessions = std::iter::repeat_n(&stream.session_id, log_times.len());
        let mut columns: Vec<ArrayRef> = vec![
            Arc::new(StringArray::from_iter_values(sessions)),
            Arc::new(timestamps),
            Arc::new(log_times),
            Arc::new(TimestampNanosecondArray::from(batch.publish_times)),
        ];
        for (field, column) in self.schema.fields()[columns.len()..].iter().zip(batch.columns) {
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
        Ok(RecordBatch::try_new(self.schema.clone(), columns)?)
    }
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
