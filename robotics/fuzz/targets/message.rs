//! Any bytes as a schema and a message: a byte for the encoding, the schema, `\n\n`, the message.

#![no_main]

use lance_robotics::decode::Schema;

#[allow(dead_code)]
#[path = "../../tests/mutation/exercise.rs"]
mod exercise;

/// Each message encoding, with that of its schemas and a name for the type.
const ENCODINGS: [(&str, &str, &str); 5] = [
    ("ros1", "ros1msg", "p/T"),
    ("cdr", "ros2msg", "p/srv/T_Event"),
    ("cdr", "ros2idl", "p/msg/T"),
    ("protobuf", "protobuf", "T"),
    ("json", "jsonschema", "T"),
];

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let Some((choice, rest)) = input.split_first() else { return };
    let (encoding, language, name) = ENCODINGS[usize::from(*choice) % ENCODINGS.len()];
    let end = rest.windows(2).position(|pair| pair == b"\n\n").unwrap_or(rest.len());
    let schema = Schema { name: name.into(), encoding: language.into(), data: rest[..end].into() };
    exercise::message(encoding, &schema, rest.get(end + 2..).unwrap_or_default());
});
