//! What must hold for any input. The mutation test and the fuzzers share this.

use std::io::{self, Cursor, Write};

use lance_robotics::container::{self, Channel, Message, Sink, sqlite};
use lance_robotics::decode::{Decoder, JsonShape, Name, Schema, Types};

/// The messages of a log, each with its channel's number and its log time.
#[derive(Default)]
pub struct Contents {
    pub channels: Vec<Channel>,
    pub messages: Vec<(usize, i64, Vec<u8>)>,
    /// Whether the log could be read without recovery.
    pub is_intact: bool,
    /// How many of the messages could be decoded.
    pub decoded: usize,
    /// The only topic that is wanted, unless all are.
    pub wanted: Option<String>,
}

impl Sink for Contents {
    fn channel(&mut self, channel: Channel) -> io::Result<usize> {
        self.channels.push(channel);
        Ok(self.channels.len() - 1)
    }

    fn message(&mut self, channel: usize, message: Message) -> io::Result<()> {
        self.messages.push((channel, message.log_time, message.data.to_vec()));
        Ok(())
    }

    fn wants(&self, topic: &str) -> bool {
        self.wanted.as_ref().is_none_or(|wanted| wanted == topic)
    }
}

/// Reads the chunks of `file` in which its index lists `topic`.
pub fn topic(file: &[u8], topic: &str) -> Contents {
    let mut contents = Contents { wanted: Some(topic.into()), ..Contents::default() };
    contents.is_intact = container::read_wanted(Cursor::new(file), &mut contents).is_ok();
    contents
}

/// Reads `file` with and without recovery, and decodes what it holds.
pub fn log(file: &[u8]) -> Contents {
    let database = file.starts_with(b"SQLite").then(|| {
        let mut copy = tempfile::NamedTempFile::new().expect("a temporary file is made");
        copy.write_all(file).expect("a temporary file is written");
        copy
    });
    let read = |recover, contents: &mut Contents| match &database {
        Some(copy) => sqlite::read(copy.path(), recover, contents),
        None => container::read(file, recover, contents),
    };
    let (mut strict, mut recovered) = (Contents::default(), Contents::default());
    recovered.is_intact = read(false, &mut strict).is_ok();
    if let Ok(loss) = read(true, &mut recovered) {
        assert_eq!(loss.first.is_none(), recovered.is_intact, "damage is always reported");
    }
    assert!(recovered.messages.starts_with(&strict.messages), "recovery only adds messages");
    let decodes = |(channel, _, data): &&(usize, i64, Vec<u8>)| {
        let Channel { encoding, schema, .. } = &recovered.channels[*channel];
        message(encoding, schema, data)
    };
    recovered.decoded = recovered.messages.iter().filter(decodes).count();
    recovered
}

/// Says whether `data` decodes. If it does, it must make valid columns of the announced types.
pub fn message(encoding: &str, schema: &Schema, data: &[u8]) -> bool {
    let decoder = if encoding == "json" {
        let mut shape = JsonShape::declared(schema);
        shape.observe(data).map(|()| Decoder::json(&shape))
    } else {
        Decoder::new(encoding, schema)
    };
    completion(schema);
    let Ok(mut decoder) = decoder else { return false };
    let outcome = decoder.push(data);
    assert_eq!(decoder.push(data), outcome, "a message decodes the same way twice");
    // A message that is refused leaves nothing behind, so that the next row is in its place.
    let rows = if outcome.is_ok() { 2 } else { usize::from(decoder.push_damaged(data).is_ok()) };
    let columns = decoder.finish().expect("decoded messages make columns");
    assert_eq!(columns.len(), decoder.fields().len());
    for (column, field) in columns.iter().zip(decoder.fields()) {
        assert_eq!((column.len(), column.data_type()), (rows, field.data_type()));
        column.to_data().validate_full().expect("the columns are valid");
    }
    outcome.is_ok()
}

/// The text of `schema` as a `.msg` definition, with the standard types that it lacks.
pub fn completion(schema: &Schema) -> Option<String> {
    let mut standard = |name: &Name| Ok(Types::standard(name).first().cloned());
    Types::parse(schema).ok()?.complete(&Name::new(&schema.name), &mut standard).ok()
}
