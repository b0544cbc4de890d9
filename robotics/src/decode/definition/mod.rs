//! The message types of ROS 1 and ROS 2. Each language is parsed into the same lists of fields.

mod idl;
mod kinds;
mod msg;
mod standard;

use std::collections::{HashMap, HashSet, VecDeque};
use std::fmt::{self, Write};
use std::sync::Arc;

use super::column::Kind;
use super::ros::Dialect;
use super::{Extent, Problem, Schema, check_size};

/// The longest name of a package, a type or a field that is told apart from others.
const NAME_CHARS: usize = 256;

/// A type's package, and its name in there.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Name {
    pub package: Arc<str>,
    pub name: String,
}

/// A field, with its type as a `.msg` file writes it.
#[derive(Clone, Debug, PartialEq)]
pub struct Line {
    kind: String,
    name: String,
}

/// The fields of one type.
pub type Definition = Arc<[Line]>;

/// Types by their names.
#[derive(Default)]
pub struct Types(HashMap<Name, Definition>);

impl Name {
    /// `package/Type` and `package/msg/Type` are the same.
    pub fn new(text: &str) -> Self {
        Self::within(text, &Arc::default())
    }

    /// A bare `Type` is in `package`.
    fn within(text: &str, package: &Arc<str>) -> Self {
        match (text.split_once('/'), text.rsplit_once('/')) {
            (Some((package, _)), Some((_, name))) => {
                Self { package: clip(package).into(), name: clip(name) }
            }
            _ => Self { package: package.clone(), name: clip(text) },
        }
    }

    /// The name of the service or action that this type is a part of, or else its own.
    pub fn stem(&self) -> &str {
        self.name.split_once('_').map_or(&self.name, |(stem, _)| stem)
    }

    fn part(&self, stem: &str, suffix: &str) -> Self {
        Self { package: self.package.clone(), name: format!("{stem}_{suffix}") }
    }
}

impl fmt::Display for Name {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.package, self.name)
    }
}

impl Line {
    fn new(kind: &str, name: &str) -> Self {
        Self { kind: kind.into(), name: clip(name) }
    }
}

/// The type that `schema` defines. One that it leaves out has no fields.
pub(super) fn compile(schema: &Schema, dialect: Dialect) -> Result<Kind, Problem> {
    let (mut types, root) = (Types::parse(schema)?, Name::new(&schema.name));
    if schema.encoding != "ros2idl" {
        types.define(root.clone(), Vec::new());
    }
    types.fields(&root, dialect, 1, &mut Extent::default()).map(Kind::Struct)
}

impl Types {
    /// The types in a schema in `ros1msg`, `ros2msg` or `ros2idl`. Any other has none.
    pub fn parse(schema: &Schema) -> Result<Self, Problem> {
        check_size(schema)?;
        // Comments are sometimes in Latin-1.
        let (text, mut types) = (String::from_utf8_lossy(&schema.data), Self::default());
        match schema.encoding.as_str() {
            "ros1msg" | "ros2msg" => msg::parse(&text, Name::new(&schema.name), &mut types)?,
            "ros2idl" => idl::parse(&text, &mut types)?,
            _ => {}
        }
        types.add_wrappers();
        Ok(types)
    }

    pub fn get(&self, name: &Name) -> Option<Definition> {
        self.0.get(name).cloned()
    }

    /// Adds the types of `other` that are not here.
    pub fn extend(&mut self, other: Self) {
        for (name, definition) in other.0 {
            self.0.entry(name).or_insert(definition);
        }
    }

    /// The `.msg` text that defines `root` and all that it uses. What is not here is looked up.
    pub fn complete(
        &self,
        root: &Name,
        lookup: &mut dyn FnMut(&Name) -> Result<Option<Definition>, Problem>,
    ) -> Result<String, Problem> {
        let (mut text, mut extent) = (String::new(), Extent::default());
        let (mut pending, mut seen) =
            (VecDeque::from([root.clone()]), HashSet::from([root.clone()]));
        while let Some(name) = pending.pop_front() {
            let definition = match self.get(&name) {
                Some(own) => own,
                None => lookup(&name)?.ok_or_else(|| undefined(&name))?,
            };
            if name != *root {
                _ = writeln!(text, "{}\nMSG: {name}", "=".repeat(80));
            }
            for line in definition.iter() {
                extent.add_field(1)?;
                _ = writeln!(text, "{} {}", line.kind, line.name);
                let used = self.message_in(&line.kind, &name.package);
                pending.extend(used.filter(|used| seen.insert(used.clone())));
            }
        }
        Ok(text)
    }

    /// The first definition of a name counts.
    fn define(&mut self, name: Name, lines: Vec<Line>) {
        self.0.entry(name).or_insert_with(|| lines.into());
    }

    /// Adds the messages that ROS 2 wraps around the parts of services and actions when it records
    /// them. Logs define only the parts.
    fn add_wrappers(&mut self) {
        let parts: Vec<Name> = self.0.keys().filter(|it| it.name.contains('_')).cloned().collect();
        for part in parts {
            if let Some(stem) = part.name.strip_suffix("_Response") {
                let event = vec![
                    Line::new("service_msgs/ServiceEventInfo", "info"),
                    Line::new(&format!("{stem}_Request[]"), "request"),
                    Line::new(&format!("{stem}_Response[]"), "response"),
                ];
                self.define(part.part(stem, "Event"), event);
                self.add_standard("service_msgs/ServiceEventInfo");
            } else if let Some(stem) = part.name.strip_suffix("_Feedback") {
                let message = vec![
                    Line::new("unique_identifier_msgs/UUID", "goal_id"),
                    Line::new(&part.name, "feedback"),
                ];
                self.define(part.part(stem, "FeedbackMessage"), message);
                self.add_standard("unique_identifier_msgs/UUID");
            }
        }
    }

    fn add_standard(&mut self, name: &str) {
        let name = Name::new(name);
        let definition = Self::standard(&name).first().cloned();
        self.0.extend(definition.map(|definition| (name, definition)));
    }
}

fn undefined(name: &Name) -> Problem {
    format!("the type '{}' is not defined", shorten(&name.to_string()))
}

fn clip(text: &str) -> String {
    text.chars().take(NAME_CHARS).collect()
}

fn shorten(text: &str) -> String {
    text.chars().take(80).flat_map(char::escape_debug).collect()
}
