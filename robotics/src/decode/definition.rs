//! The `.msg` definitions of ROS 1 and ROS 2, as logs hold them: the type itself, then each type
//! that it uses, after a line of `=` and a line `MSG: package/Type`.

use std::collections::HashMap;

use super::column::{Kind, Scalar};
use super::ros::Dialect;
use super::{Extent, Problem, Schema};

/// What ROS 2 records of a service call. Logs define only the request and the response.
const SERVICE_EVENT: &[Line] = &[
    Line { kind: "service_msgs/ServiceEventInfo", name: "info" },
    Line { kind: "srv/Request[]", name: "request" },
    Line { kind: "srv/Response[]", name: "response" },
];

const SERVICE_EVENT_INFO: &[Line] = &[
    Line { kind: "uint8", name: "event_type" },
    Line { kind: "builtin_interfaces/Time", name: "stamp" },
    Line { kind: "uint8[16]", name: "client_gid" },
    Line { kind: "int64", name: "sequence_number" },
];

/// A field, as it is written.
#[derive(Clone, Copy)]
struct Line<'a> {
    kind: &'a str,
    name: &'a str,
}

/// A type's package and its name in there.
type Name<'a> = (&'a str, &'a str);

struct Definitions<'a> {
    dialect: Dialect,
    /// The fields of each type, and the package in which their types are looked up.
    types: HashMap<Name<'a>, (&'a str, Vec<Line<'a>>)>,
}

/// The type that `schema` defines.
pub(super) fn compile(schema: &Schema, dialect: Dialect) -> Result<Kind, Problem> {
    // Comments are sometimes in Latin-1.
    let text = String::from_utf8_lossy(&schema.data);
    let root = split_name(&schema.name, "");
    let mut types = HashMap::new();
    let (mut current, mut package, mut lines) = (root, root.0, Vec::new());
    for line in text.lines() {
        let line = line.split('#').next().unwrap_or_default().trim();
        if let Some(name) = line.strip_prefix("MSG:") {
            types.entry(current).or_insert((package, std::mem::take(&mut lines)));
            lines.clear();
            current = split_name(name.trim(), root.0);
            package = current.0;
        } else if line == "---" && current == root && root.1.ends_with("_Event") {
            types.insert(("srv", "Request"), (package, std::mem::take(&mut lines)));
            types.insert(root, (package, SERVICE_EVENT.to_vec()));
            types.insert(("service_msgs", "ServiceEventInfo"), ("", SERVICE_EVENT_INFO.to_vec()));
            current = ("srv", "Response");
        } else if !line.bytes().all(|byte| byte == b'=') {
            lines.extend(parse_line(line)?);
        }
    }
    types.entry(current).or_insert((package, lines));
    Definitions { dialect, types }.fields(root, 1, &mut Extent::default()).map(Kind::Struct)
}

/// The field on a line, unless that is a constant. What follows the name is a default value.
fn parse_line(line: &str) -> Result<Option<Line<'_>>, Problem> {
    let malformed = || format!("the definition has the line '{}'", shorten(line));
    let (kind, rest) = line.split_once(char::is_whitespace).ok_or_else(malformed)?;
    let rest = rest.trim_start();
    let end = rest.find(|c: char| c == '=' || c.is_whitespace()).unwrap_or(rest.len());
    let (name, rest) = rest.split_at(end);
    Ok((!rest.trim_start().starts_with('=')).then_some(Line { kind, name }))
}

/// `package/Type` and `package/msg/Type` are the same, and a bare `Type` is in `package`.
fn split_name<'a>(name: &'a str, package: &'a str) -> Name<'a> {
    match (name.split_once('/'), name.rsplit_once('/')) {
        (Some((package, _)), Some((_, name))) => (package, name),
        _ => (package, name),
    }
}

fn shorten(text: &str) -> String {
    text.chars().take(80).flat_map(char::escape_debug).collect()
}

impl<'a> Definitions<'a> {
    fn fields(
        &self,
        name: Name<'a>,
        depth: usize,
        extent: &mut Extent,
    ) -> Result<Vec<(String, Kind)>, Problem> {
        let missing =
            || format!("the type '{}/{}' is not defined", shorten(name.0), shorten(name.1));
        let (package, lines) = self.types.get(&name).ok_or_else(missing)?;
        let field = |line: &Line<'a>| {
            let name = line.name.chars().take(256).collect();
            Ok((name, self.field(line.kind, package, depth, extent)?))
        };
        lines.iter().map(field).collect()
    }

    fn field(
        &self,
        written: &'a str,
        package: &'a str,
        depth: usize,
        extent: &mut Extent,
    ) -> Result<Kind, Problem> {
        extent.add_field(depth)?;
        let Some((item, size)) = written.strip_suffix(']').and_then(|it| it.split_once('[')) else {
            return self.item(written, package, depth, extent);
        };
        let item = self.item(item, package, depth + 1, extent)?;
        if size.is_empty() || size.starts_with("<=") {
            let is_bytes = matches!(item, Kind::Scalar(Scalar::U8));
            return Ok(if is_bytes { Kind::Bytes } else { Kind::List(Box::new(item)) });
        }
        match size.parse() {
            Ok(size @ 1..) => Ok(Kind::Array(Box::new(item), size)),
            _ => Err(format!("the array '{}' has no usable length", shorten(written))),
        }
    }

    fn item(
        &self,
        written: &'a str,
        package: &'a str,
        depth: usize,
        extent: &mut Extent,
    ) -> Result<Kind, Problem> {
        let is_ros1 = self.dialect == Dialect::Ros1;
        let scalar = match written.split("<=").next().unwrap_or_default() {
            "string" => return Ok(Kind::Text),
            // Middlewares do not agree on how wide a character is, and logs do not say.
            "wstring" => return Err("wide strings are not read".into()),
            "bool" => Scalar::Bool,
            "byte" if is_ros1 => Scalar::I8,
            "int8" => Scalar::I8,
            "uint8" | "char" | "byte" => Scalar::U8,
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
            _ => match split_name(written, package) {
                ("builtin_interfaces", "Time") => Scalar::Time,
                ("builtin_interfaces", "Duration") => Scalar::Duration,
                name => {
                    let is_header = written == "Header" && !self.types.contains_key(&name);
                    let name = if is_header { ("std_msgs", "Header") } else { name };
                    return self.fields(name, depth + 1, extent).map(Kind::nested);
                }
            },
        };
        Ok(Kind::Scalar(scalar))
    }
}
