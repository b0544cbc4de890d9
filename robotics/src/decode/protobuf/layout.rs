//! From the descriptors in a log to a message's columns, and how each is found on the wire.

use std::panic::catch_unwind;

use prost_reflect::prost::Message;
use prost_reflect::prost_types::FileDescriptorSet;
use prost_reflect::{DescriptorPool, FieldDescriptor, Kind as Proto, MessageDescriptor, Value};

use super::{DELIMITED, FIXED32, FIXED64, VARINT};
use crate::decode::column::{Kind, Scalar};
use crate::decode::{Extent, Problem, Schema};

const MALFORMED: &str = "its descriptors are malformed";

/// The fields of a message type, ordered by number, each with the position of its column.
pub(super) struct Layout(pub Vec<(u32, usize, Slot)>);

pub(super) struct Slot {
    pub wire: Wire,
    pub absent: Absent,
    pub is_map: bool,
    /// The position of the `oneof` that it shares with other fields.
    pub oneof: Option<i32>,
}

/// What a field is when the message does not have it.
pub(super) enum Absent {
    Null,
    /// These bytes: proto3 leaves out zeros, and proto2 declares defaults.
    Value(Vec<u8>),
    EmptyList,
}

pub(super) enum Wire {
    Varint,
    ZigZag,
    Fixed32,
    Fixed64,
    Bytes,
    /// A `Timestamp` or a `Duration`.
    Nanos,
    Message(Layout),
}

impl Wire {
    pub fn tag(&self) -> u8 {
        match self {
            Self::Varint | Self::ZigZag => VARINT,
            Self::Fixed32 => FIXED32,
            Self::Fixed64 => FIXED64,
            Self::Bytes | Self::Nanos | Self::Message(_) => DELIMITED,
        }
    }
}

/// The layout of the type that `schema` names, and that type.
pub(super) fn compile(schema: &Schema) -> Result<(Layout, Kind), Problem> {
    // `prost-reflect` panics on some malformed descriptors. The known case is checked beforehand.
    catch_unwind(|| compile_descriptors(schema)).unwrap_or_else(|_| Err(MALFORMED.into()))
}

fn compile_descriptors(schema: &Schema) -> Result<(Layout, Kind), Problem> {
    let files = FileDescriptorSet::decode(schema.data.as_slice()).or(Err(MALFORMED))?;
    if files.file.iter().any(|it| !matches!(it.syntax.as_deref(), None | Some("proto2" | "proto3")))
    {
        return Err("its descriptors are neither proto2 nor proto3".into());
    }
    let pool = DescriptorPool::from_file_descriptor_set(files);
    let pool = pool.map_err(|error| format!("{MALFORMED} ({error})"))?;
    let root = pool.get_message_by_name(&schema.name).ok_or("its descriptors lack its type")?;
    let mut compiler = Compiler { open: Vec::new(), extent: Extent::default() };
    let (layout, fields) = compiler.message(root, 1)?;
    Ok((layout, Kind::Struct(fields)))
}

struct Compiler {
    /// The types that enclose the current field.
    open: Vec<MessageDescriptor>,
    extent: Extent,
}

impl Compiler {
    fn message(
        &mut self,
        message: MessageDescriptor,
        depth: usize,
    ) -> Result<(Layout, Vec<(String, Kind)>), Problem> {
        let (mut slots, mut fields) = (Vec::new(), Vec::new());
        self.open.push(message.clone());
        for field in message.fields() {
            self.extent.add_field(depth)?;
            let is_list = field.is_list() || field.is_map();
            let (wire, mut kind) = self.item(&field, depth + usize::from(is_list))?;
            let is_shared = field.containing_oneof().is_some_and(|it| it.fields().len() > 1);
            let oneof = field.field_descriptor_proto().oneof_index.filter(|_| is_shared);
            let absent = match (is_list, oneof) {
                (true, _) => Absent::EmptyList,
                (_, Some(_)) => Absent::Null,
                _ => absent(&field),
            };
            if is_list {
                kind = Kind::List(Box::new(kind));
            }
            let slot = Slot { wire, absent, is_map: field.is_map(), oneof };
            slots.push((field.number(), fields.len(), slot));
            fields.push((field.name().chars().take(256).collect(), kind));
        }
        self.open.pop();
        slots.sort_by_key(|(number, ..)| *number);
        Ok((Layout(slots), fields))
    }

    fn item(&mut self, field: &FieldDescriptor, depth: usize) -> Result<(Wire, Kind), Problem> {
        let (wire, scalar) = match field.kind() {
            _ if field.is_group() => return Err("protobuf groups are not read".into()),
            Proto::Double => (Wire::Fixed64, Scalar::F64),
            Proto::Float => (Wire::Fixed32, Scalar::F32),
            Proto::Int32 | Proto::Enum(_) => (Wire::Varint, Scalar::I32),
            Proto::Int64 => (Wire::Varint, Scalar::I64),
            Proto::Uint32 => (Wire::Varint, Scalar::U32),
            Proto::Uint64 => (Wire::Varint, Scalar::U64),
            Proto::Sint32 => (Wire::ZigZag, Scalar::I32),
            Proto::Sint64 => (Wire::ZigZag, Scalar::I64),
            Proto::Fixed32 => (Wire::Fixed32, Scalar::U32),
            Proto::Fixed64 => (Wire::Fixed64, Scalar::U64),
            Proto::Sfixed32 => (Wire::Fixed32, Scalar::I32),
            Proto::Sfixed64 => (Wire::Fixed64, Scalar::I64),
            Proto::Bool => (Wire::Varint, Scalar::Bool),
            Proto::String => return Ok((Wire::Bytes, Kind::Text)),
            Proto::Bytes => return Ok((Wire::Bytes, Kind::Bytes)),
            Proto::Message(message) => match message.full_name() {
                "google.protobuf.Timestamp" => (Wire::Nanos, Scalar::Time),
                "google.protobuf.Duration" => (Wire::Nanos, Scalar::Duration),
                // No column can hold a type inside itself, so the inner one stays serialized.
                _ if self.open.contains(&message) => return Ok((Wire::Bytes, Kind::Bytes)),
                _ => {
                    let (layout, fields) = self.message(message, depth + 1)?;
                    return Ok((Wire::Message(layout), Kind::nested(fields)));
                }
            },
        };
        Ok((wire, Kind::Scalar(scalar)))
    }
}

fn absent(field: &FieldDescriptor) -> Absent {
    let has_default = field.field_descriptor_proto().default_value.is_some();
    if field.supports_presence() && !has_default {
        return Absent::Null;
    }
    Absent::Value(match field.default_value() {
        Value::Bool(value) => vec![value.into()],
        Value::I32(value) | Value::EnumNumber(value) => value.to_ne_bytes().into(),
        Value::I64(value) => value.to_ne_bytes().into(),
        Value::U32(value) => value.to_ne_bytes().into(),
        Value::U64(value) => value.to_ne_bytes().into(),
        Value::F32(value) => value.to_ne_bytes().into(),
        Value::F64(value) => value.to_ne_bytes().into(),
        Value::String(value) if value.len() <= 1024 => value.into(),
        Value::Bytes(value) if value.len() <= 1024 => value.into(),
        _ => return Absent::Null,
    })
}
