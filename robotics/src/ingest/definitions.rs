//! Definitions for the ROS topics whose own are missing or incomplete.
//!
//! A type is looked for in the topic's own schema, in the folders of the option `definitions`, in
//! the other schemas of the recording, under `AMENT_PREFIX_PATH`, and among the standard types.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::io::Read;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use lance_group::{Access, Error, Result, local_files};

use super::find;
use crate::container::Channel;
use crate::decode::{Decoder, Definition, Name, Problem, Schema, Types};
use crate::limits;

/// The folder in a package and the suffix of each sort of file, the preferred first.
const PLACES: [(&str, &str); 6] = [
    ("msg", "msg"),
    ("srv", "srv"),
    ("action", "action"),
    ("msg", "idl"),
    ("srv", "idl"),
    ("action", "idl"),
];

/// The files with definitions that an ingest can use.
pub(super) struct Files {
    access: Access,
    /// Those in the user's folders by their types' names, each with its package's folder name.
    given: BTreeMap<String, Vec<(String, PathBuf)>>,
    prefixes: Vec<PathBuf>,
}

impl Files {
    pub fn list(folders: &[String], access: &Access) -> Result<Self> {
        let prefixes = std::env::var_os("AMENT_PREFIX_PATH").unwrap_or_default();
        let prefixes = std::env::split_paths(&prefixes).filter(|it| it.is_absolute()).collect();
        let mut files = Self { access: access.clone(), given: BTreeMap::new(), prefixes };
        for pattern in folders {
            let mut found = 0;
            for path in local_files(pattern, access, true)? {
                found += files.add(&std::path::absolute(path)?, &mut HashSet::new())?;
            }
            if found == 0 {
                let remedy = "name a folder with .msg or .idl files, such as a ROS package";
                let object = format!("the definitions folder '{pattern}'");
                return Err(Error::invalid(object, "has no definitions", remedy));
            }
        }
        Ok(files)
    }

    /// Adds the files at or below `path`, and counts them. Links may lead in circles.
    fn add(&mut self, path: &Path, visited: &mut HashSet<PathBuf>) -> Result<usize> {
        self.access.check(&path.to_string_lossy())?;
        if path.is_dir() {
            if !visited.insert(path.canonicalize()?) {
                return Ok(0);
            }
            let names = find::names_in(path)?;
            return names.iter().map(|name| self.add(&path.join(name), visited)).sum();
        }
        let is_definition = PLACES.iter().any(|(_, end)| path.extension() == Some(end.as_ref()));
        let Some(name) = path.file_stem().filter(|_| is_definition && path.is_file()) else {
            return Ok(0);
        };
        let mut folders = path.iter().rev().skip(1).map(|it| it.to_string_lossy());
        let package = folders.find(|it| PLACES.iter().all(|(folder, _)| it != folder));
        let files = self.given.entry(name.to_string_lossy().into_owned()).or_default();
        files.push((package.unwrap_or_default().into_owned(), path.into()));
        Ok(1)
    }

    fn given(&self, name: &Name) -> impl Iterator<Item = &(String, PathBuf)> {
        let stem = Some(name.stem()).filter(|stem| *stem != name.name);
        [Some(&*name.name), stem]
            .into_iter()
            .flatten()
            .filter_map(|it| self.given.get(it))
            .flatten()
    }

    /// Where an installed package would have the type. Names from a log must not lead elsewhere.
    fn installed(&self, name: &Name) -> Vec<PathBuf> {
        let is_plain = |it: &str| it.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
        let prefixes =
            self.prefixes.iter().filter(|_| is_plain(&name.package) && is_plain(&name.name));
        let packages = prefixes.map(|prefix| prefix.join("share").join(&*name.package));
        let paths = packages.flat_map(|package| {
            PLACES.map(|(folder, end)| package.join(folder).join(format!("{}.{end}", name.stem())))
        });
        paths
            .filter(|it| self.access.check(&it.to_string_lossy()).is_ok() && it.is_file())
            .collect()
    }

    /// The definition of `name` in the first of `paths` that has one.
    fn read<'a>(
        &self,
        name: &Name,
        paths: impl IntoIterator<Item = &'a PathBuf>,
    ) -> Result<Option<Definition>, Problem> {
        for path in paths {
            let mut data = Vec::new();
            let file = find::open(path, &self.access).map_err(|error| error.to_string())?;
            let about = |problem: String| format!("in '{}', {problem}", path.display());
            let read = file.take(limits::SCHEMA_BYTES as u64 + 1).read_to_end(&mut data);
            read.map_err(|error| about(error.to_string()))?;
            let is_idl = path.extension().is_some_and(|end| end == "idl");
            // Under a heading, a file without fields defines a message without fields.
            let stem = path.file_stem().unwrap_or_default().to_string_lossy();
            let heading = if is_idl { String::new() } else { format!("MSG: {stem}\n") };
            let schema = Schema {
                name: name.to_string(),
                encoding: if is_idl { "ros2idl" } else { "ros2msg" }.into(),
                data: [heading.into_bytes(), data].concat(),
            };
            if let Some(definition) = Types::parse(&schema).map_err(about)?.get(name) {
                return Ok(Some(definition));
            }
        }
        Ok(None)
    }
}

/// The definitions that the topics of one recording can use.
pub(super) struct Library<'a> {
    files: &'a Files,
    channels: &'a [Channel],
    /// The types in the recording for each encoding, once a topic has needed them.
    logged: HashMap<String, Types>,
}

impl<'a> Library<'a> {
    pub fn new(files: &'a Files, channels: &'a [Channel]) -> Self {
        Self { files, channels, logged: HashMap::new() }
    }

    /// The schemas to try on the messages of `channel`, of which there is at least one.
    pub fn schemas(&mut self, channel: &Channel) -> Result<Vec<Arc<Schema>>, Problem> {
        let Channel { encoding, schema, .. } = channel;
        let own = || Ok(vec![schema.clone()]);
        let language = match (encoding.as_str(), schema.encoding.as_str()) {
            _ if schema.name.is_empty() => return own(),
            ("ros1", "ros1msg" | "" | "unknown") => "ros1msg",
            ("cdr", "ros2msg" | "ros2idl" | "" | "unknown") => "ros2msg",
            _ => return own(),
        };
        let (types, root) = (Types::parse(schema)?, Name::new(&schema.name));
        let compiles = Decoder::new(encoding, schema).is_ok();
        if compiles && types.get(&root).is_some() {
            return own();
        }
        let mut schemas = Vec::new();
        for is_older in [false, true] {
            let mut lookup = |name: &Name| self.lookup(name, encoding, is_older);
            let data = match types.complete(&root, &mut lookup) {
                Ok(text) => text.into_bytes(),
                // It may really be a message without fields.
                Err(_) if compiles => return own(),
                Err(problem) => return Err(format!("{problem}; {ADVICE}")),
            };
            schemas.push(Arc::new(Schema {
                name: schema.name.clone(),
                encoding: language.into(),
                data,
            }));
        }
        schemas.dedup();
        Ok(schemas)
    }

    fn lookup(
        &mut self,
        name: &Name,
        encoding: &str,
        is_older: bool,
    ) -> Result<Option<Definition>, Problem> {
        let files = self.files;
        let in_package = files.given(name).filter(|(package, _)| **package == *name.package);
        if let Some(found) = files.read(name, in_package.map(|(_, path)| path))? {
            return Ok(Some(found));
        }
        let logged = self.logged.entry(encoding.into()).or_insert_with(|| {
            let channels = self.channels.iter().filter(|it| it.encoding == encoding);
            let mut all = Types::default();
            channels.filter_map(|it| Types::parse(&it.schema).ok()).for_each(|it| all.extend(it));
            all
        });
        let mut found = logged.get(name);
        if found.is_none() && encoding == "cdr" {
            let forms = Types::standard(name);
            let standard = if is_older { forms.last() } else { forms.first() };
            found = files.read(name, &files.installed(name))?.or(standard.cloned());
        }
        // A package's folder may be called anything, so the type's name can do, if it is unique.
        let packages: HashSet<_> = files.given(name).map(|(package, _)| package).collect();
        if found.is_none() && packages.len() == 1 {
            found = files.read(name, files.given(name).map(|(_, path)| path))?;
        }
        Ok(found)
    }
}

const ADVICE: &str = "pass definitions => 'folder' with its .msg or .idl file";
