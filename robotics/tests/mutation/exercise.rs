//! What must hold for any input. The mutation test and the fuzzers share this.

use std::io;

use lance_robotics::container::{self, Channel, Message, Sink};
use lance_robotics::decode::{Decoder, JsonShape, Schema};

/// The messages of a log, each with its channel's number and its log time.
#[derive(Default)]
pub struct Contents {
    pub channels: Vec<Channel>,
    pub messages: Vec<(usize, i64, Vec<u8>)>,
    /// Whether the log could be read without recovery.
    pub is_intact: bool,
    /// How many of the messages could be decoded.
    pub decoded: usize,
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
}

/// Reads `file` with and without recovery, and decodes what it holds.
pub fn log(file: &[u8]) -> Contents {
    let (mut strict, mut recovered) = (Contents::default(), Contents::default());
    recovered.is_intact = container::read(file, false, &mut strict).is_ok();
    if let Ok(loss) = container::read(file, true, &mut recovered) {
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
    let Ok(mut decoder) = decoder else { return false };
    if decoder.push(data).is_err() {
        return false;
    }
    decoder.push(data).expect("a message decodes the same way twice");
    let columns = decoder.finish().expect("decoded messages make columns");
    assert_eq!(columns.len(), decoder.fields().len());
    for (column, field) in columns.iter().zip(decoder.fields()) {
        assert_eq!((column.len(), column.data_type()), (2, field.data_type()));
        column.to_data().validate_full().expect("the columns are valid");
    }
    true
}
