//! What a log may ask of us. Each is checked before anything is allocated for it.

/// The most bytes in one record, and in one chunk once it is decompressed.
pub const RECORD_BYTES: u64 = 1 << 30;

/// The most bytes in one schema.
pub const SCHEMA_BYTES: usize = 16 << 20;

/// The most bytes in all the schemas and channels of one file.
pub const DECLARED_BYTES: usize = 256 << 20;

/// The most topics in one recording.
pub const TOPICS: usize = 10_000;

/// How deeply messages and lists may nest.
pub const DEPTH: usize = 32;

/// The most fields in one message type, with nested types written out.
pub const FIELDS: usize = 10_000;

/// The most values that one message may decode to. A run of numbers or bytes counts as one.
pub const VALUES: usize = 1 << 24;

/// The most values that a message may decode to for each of its bytes, beyond one for each field.
pub const VALUES_PER_BYTE: usize = 256;

/// The most bytes in one JSON message, whose parsed form takes many times that.
pub const JSON_BYTES: usize = 64 << 20;

/// The most joints in a topic of joint states, and the most frames in one of transforms.
#[cfg(feature = "group")]
pub const NAMES: usize = 10_000;

/// The most bytes in the names of those.
#[cfg(feature = "group")]
pub const NAME_BYTES: usize = 1 << 20;
