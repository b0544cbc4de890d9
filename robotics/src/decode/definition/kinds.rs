//! From the fields of a message type to its columns.

use std::sync::Arc;

use super::{Line, Name, Types, shorten, undefined};
use crate::decode::column::{Kind, Scalar};
use crate::decode::ros::Dialect;
use crate::decode::{Extent, Problem};

/// What a field holds, or each item of it.
enum Item {
    Scalar(Scalar),
    /// Signed in ROS 1, and unsigned in ROS 2.
    Byte,
    Text,
    WideText,
    Message(Name),
}

/// The type of the items, and what stands in the brackets of an array or a sequence.
fn split_size(written: &str) -> (&str, Option<&str>) {
    let split = written.strip_suffix(']').and_then(|it| it.split_once('['));
    split.map_or((written, None), |(item, size)| (item, Some(size)))
}

impl Types {
    pub(super) fn fields(
        &self,
        name: &Name,
        dialect: Dialect,
        depth: usize,
        extent: &mut Extent,
    ) -> Result<Vec<(String, Kind)>, Problem> {
        let field = |line: &Line| {
            Ok((line.name.clone(), self.kind(&line.kind, &name.package, dialect, depth, extent)?))
        };
        self.0.get(name).ok_or_else(|| undefined(name))?.iter().map(field).collect()
    }

    /// The message type that a field in `package` holds, if any.
    pub(super) fn message_in(&self, written: &str, package: &Arc<str>) -> Option<Name> {
        match self.item(split_size(written).0, package) {
            Item::Message(name) => Some(name),
            _ => None,
        }
    }

    fn kind(
        &self,
        written: &str,
        package: &Arc<str>,
        dialect: Dialect,
        depth: usize,
        extent: &mut Extent,
    ) -> Result<Kind, Problem> {
        extent.add_field(depth)?;
        let (item, size) = split_size(written);
        let item = match self.item(item, package) {
            Item::Scalar(scalar) => Kind::Scalar(scalar),
            Item::Byte if dialect == Dialect::Ros1 => Kind::Scalar(Scalar::I8),
            Item::Byte => Kind::Scalar(Scalar::U8),
            Item::Text => Kind::Text,
            // Middlewares do not agree on how wide a character is, and logs do not say.
            Item::WideText => return Err("wide strings are not read".into()),
            Item::Message(name) => {
                let depth = depth + 1 + usize::from(size.is_some());
                Kind::nested(self.fields(&name, dialect, depth, extent)?)
            }
        };
        let Some(size) = size else { return Ok(item) };
        if size.is_empty() || size.starts_with("<=") {
            let is_bytes = matches!(item, Kind::Scalar(Scalar::U8));
            return Ok(if is_bytes { Kind::Bytes } else { Kind::List(Box::new(item)) });
        }
        match size.parse() {
            Ok(size @ 1..) => Ok(Kind::Array(Box::new(item), size)),
            _ => Err(format!("the array '{}' has no usable length", shorten(written))),
        }
    }

    fn item(&self, written: &str, package: &Arc<str>) -> Item {
        Item::Scalar(match written.split("<=").next().unwrap_or_default() {
            "string" => return Item::Text,
            "wstring" => return Item::WideText,
            "byte" => return Item::Byte,
            "bool" => Scalar::Bool,
            "int8" => Scalar::I8,
            "uint8" | "char" => Scalar::U8,
            "int16" => Scalar::I16,
            "uint16" => Scalar::U16,
            "int32" => Scalar::I32,
            "uint32" => Scalar::U32,
            "int64" => Scalar::I64,
            "uint64" => Scalar::U64,
            "float32" => Scalar::F32,
            "float64" => Scalar::F64,
            "time" => Scalar::Time,
            "duration" => Scalar::Duration,
            _ => {
                let name = Name::within(written, package);
                match (&*name.package, &*name.name) {
                    ("builtin_interfaces", "Time") => Scalar::Time,
                    ("builtin_interfaces", "Duration") => Scalar::Duration,
                    _ if written == "Header" && !self.0.contains_key(&name) => {
                        return Item::Message(Name::new("std_msgs/Header"));
                    }
                    _ => return Item::Message(name),
                }
            }
        })
    }
}
