//! Messages into Arrow columns.
//!
//! A schema is compiled once into a tree of column builders. Binary messages are then copied
//! straight from their bytes into those, with no value in between.

mod column;
mod definition;
mod json;
mod protobuf;
mod ros;

use arrow_array::{ArrayRef, StructArray};
use arrow_schema::Fields;

use self::column::{Column, Fuel, Kind};
pub use self::definition::{Definition, Name, Types};
pub use self::json::JsonShape;
use crate::limits;

/// Why a schema or a message cannot be decoded, in words.
pub type Problem = String;

/// A message type, as a log holds it. The default stands for a channel without one.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Schema {
    /// Such as `sensor_msgs/msg/Imu`.
    pub name: String,
    /// The language of `data`, such as `ros2msg`.
    pub encoding: String,
    pub data: Vec<u8>,
}

/// Builds the columns of one message type.
pub struct Decoder {
    format: Format,
    root: Column,
    fields: Fields,
    /// How many values the builders hold.
    values: usize,
}

/// How much of a message its row holds.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Decoded {
    Whole,
    /// All but protobuf extensions, and fields that the descriptors lack.
    DeclaredFields,
    /// All, with the strings that are not UTF-8 read as Latin-1.
    AsLatin1,
    /// Nothing: its columns are NULL.
    Nothing,
}

enum Format {
    Ros(ros::Dialect),
    /// CDR whose definition is blank, which is right only for a message without fields.
    Blank,
    Protobuf(protobuf::Reader),
    Json(JsonShape),
    Raw,
}

impl Decoder {
    /// A decoder for messages in `encoding`, which is `cdr`, `ros1` or `protobuf`.
    pub fn new(encoding: &str, schema: &Schema) -> Result<Self, Problem> {
        check_size(schema)?;
        let ros = |dialect| Ok((Format::Ros(dialect), definition::compile(schema, dialect)?));
        let compiled: Result<_, Problem> = match (encoding, schema.encoding.as_str()) {
            ("ros1", "ros1msg") => ros(ros::Dialect::Ros1),
            ("cdr", "ros2msg")
                if schema.data.trim_ascii().is_empty() && !schema.name.ends_with("/Empty") =>
            {
                Ok((Format::Blank, Kind::Struct(Vec::new())))
            }
            ("cdr", "ros2msg" | "ros2idl") => ros(ros::Dialect::Cdr),
            ("protobuf", "protobuf") => {
                protobuf::compile(schema).map(|(reader, kind)| (Format::Protobuf(reader), kind))
            }
            ("ros1" | "cdr" | "protobuf", "" | "unknown") => {
                Err("the log has no schema for it".into())
            }
            ("ros1" | "cdr" | "protobuf", other) => {
                Err(format!("schemas in '{other}' are not read"))
            }
            (other, _) => Err(format!("messages in '{other}' are not read")),
        };
        compiled.map(|(format, kind)| Self::of(format, &kind))
    }

    /// A decoder for JSON messages that `shape` has seen.
    pub fn json(shape: &JsonShape) -> Self {
        Self::of(Format::Json(shape.clone()), &shape.row_kind())
    }

    /// A decoder that keeps each message whole, in the column `data`.
    pub fn raw() -> Self {
        Self::of(Format::Raw, &Kind::Struct(vec![("data".into(), Kind::Bytes)]))
    }

    fn of(format: Format, kind: &Kind) -> Self {
        let root = Column::new(kind);
        Self { format, fields: root.fields(), root, values: 0 }
    }

    /// The columns: one for each field of the message.
    pub fn fields(&self) -> &Fields {
        &self.fields
    }

    /// Adds a message as a row. After an error the rows are as they were.
    pub fn push(&mut self, message: &[u8]) -> Result<Decoded, Problem> {
        self.add_row(message, |format, root, fuel| format.read(message, root, fuel, false))
    }

    /// Adds as much as can be read of a message that [`Self::push`] refused.
    pub fn push_damaged(&mut self, message: &[u8]) -> Result<Decoded, Problem> {
        self.add_row(message, |format, root, fuel| format.read(message, root, fuel, true))
            .map(|_| Decoded::AsLatin1)
            .or_else(|_| {
                self.add_row(message, |_, root, fuel| {
                    root.push_struct().iter_mut().try_for_each(|it| it.push_null(fuel))?;
                    Ok(Decoded::Nothing)
                })
            })
    }

    fn add_row(
        &mut self,
        message: &[u8],
        add: impl FnOnce(&mut Format, &mut Column, &mut Fuel) -> Result<Decoded, Problem>,
    ) -> Result<Decoded, Problem> {
        let most = message.len().saturating_mul(limits::VALUES_PER_BYTE) + 2 * limits::FIELDS;
        let most = most.min(limits::VALUES);
        let (mut fuel, rows) = (Fuel(most), self.root.rows);
        let outcome = add(&mut self.format, &mut self.root, &mut fuel);
        match outcome {
            Ok(_) => self.values += most - fuel.0,
            Err(_) => self.root.truncate(rows),
        }
        outcome
    }

    /// Whether the rows so far are enough for a batch, however few bytes they came from.
    pub fn is_full(&self) -> bool {
        self.values >= limits::VALUES / 8
    }

    /// Takes the rows so far.
    pub fn finish(&mut self) -> Result<Vec<ArrayRef>, Problem> {
        self.values = 0;
        let rows = self.root.finish().map_err(|error| error.to_string())?;
        Ok(rows.as_any().downcast_ref::<StructArray>().map_or(Vec::new(), |it| it.columns().into()))
    }
}

impl Format {
    #[inline]
    fn read(
        &mut self,
        message: &[u8],
        root: &mut Column,
        fuel: &mut Fuel,
        latin1: bool,
    ) -> Result<Decoded, Problem> {
        match self {
            Self::Ros(dialect) => ros::read(*dialect, message, root, fuel, latin1)?,
            Self::Blank if message.iter().skip(4).any(|byte| *byte != 0) => {
                return Err("it has data, while its definition is blank".into());
            }
            Self::Blank => ros::read(ros::Dialect::Cdr, message, root, fuel, latin1)?,
            Self::Protobuf(reader) => {
                if reader.read(message, root, fuel, latin1)? {
                    return Ok(Decoded::DeclaredFields);
                }
            }
            Self::Json(shape) => shape.read(message, root, fuel)?,
            Self::Raw => root.push_struct()[0].push_bytes(message),
        }
        Ok(Decoded::Whole)
    }
}

fn check_size(schema: &Schema) -> Result<(), Problem> {
    if schema.data.len() > limits::SCHEMA_BYTES {
        return Err(format!("the schema is over the limit of {} bytes", limits::SCHEMA_BYTES));
    }
    Ok(())
}

/// Counts the fields of a type while it is written out, since a short schema can name very many.
#[derive(Default)]
struct Extent(usize);

impl Extent {
    fn add_field(&mut self, depth: usize) -> Result<(), Problem> {
        self.0 += 1;
        if self.0 > limits::FIELDS {
            return Err(format!("the type is over the limit of {} fields", limits::FIELDS));
        }
        if depth > limits::DEPTH {
            return Err(format!("the type is over the limit of {} nested levels", limits::DEPTH));
        }
        Ok(())
    }
}
