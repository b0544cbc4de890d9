//! A file to read, and its format.

use std::fmt::{self, Display};
use std::io::{self, BufRead, Read};
use std::path::Path;
use std::sync::Arc;

use crate::{Error, Format, ImportOptions, Result, decode};

/// A file as it was when the import began. What a recorder adds meanwhile is not read.
#[derive(Clone)]
pub struct File {
    pub(crate) name: Arc<str>,
    path: Arc<dyn AsRef<Path> + Send + Sync>,
    length: u64,
}

impl File {
    /// The file at `path`, which messages call `name`. The two differ for a downloaded copy.
    pub fn new(name: &str, path: impl AsRef<Path> + Send + Sync + 'static) -> Result<Self> {
        let (problem, remedy) = match std::fs::metadata(&path) {
            Ok(found) if found.is_file() => {
                return Ok(Self { name: name.into(), path: Arc::new(path), length: found.len() });
            }
            Ok(found) if found.is_dir() => (
                "is a folder",
                "name its files with a glob such as 'folder/*.csv', or pin a Lance dataset with \
                 lance_group_add_member",
            ),
            Ok(_) => {
                ("is a pipe or a device, which cannot be read twice", "save it to a file first")
            }
            Err(error) if error.kind() == io::ErrorKind::NotFound => {
                ("does not exist", "check the path; a relative one starts at the working directory")
            }
            Err(cause) => return Err(Error::Io { file: name.to_string(), cause }),
        };
        Err(Error::invalid(format!("file '{name}'"), problem, remedy))
    }

    pub(crate) fn open(&self) -> Result<io::Take<std::fs::File>> {
        let file =
            std::fs::File::open((*self.path).as_ref()).map_err(|cause| self.failed(cause))?;
        Ok(file.take(self.length))
    }

    pub(crate) fn failed(&self, cause: io::Error) -> Error {
        Error::Io { file: self.name.to_string(), cause }
    }

    fn format(&self, options: &ImportOptions) -> Result<Format> {
        let mut magic = Vec::new();
        self.open()?.take(5).read_to_end(&mut magic).map_err(|cause| self.failed(cause))?;
        if magic.starts_with(b"PK\x03\x04") {
            let remedy = "unpack it, or save the sheet as CSV";
            return Err(Error::invalid(self, "is a zip archive or a workbook", remedy));
        }
        if magic.starts_with(b"PAR1") && magic.last().is_some_and(u8::is_ascii_control) {
            return Ok(Format::Parquet);
        }
        let name = self.name.trim_end_matches(".gz").trim_end_matches(".zst");
        if let Some(format) = name.rsplit_once('.').and_then(|(_, ending)| Format::named(ending)) {
            return Ok(format);
        }
        let mut reader = decode::open(self, options)?;
        let start = reader.fill_buf().map_err(|cause| self.failed(cause))?.trim_ascii_start();
        let start = start.strip_prefix(b"[").unwrap_or(start).trim_ascii_start();
        let is_json =
            start.strip_prefix(b"{").is_some_and(|rest| rest.trim_ascii_start().starts_with(b"\""));
        Ok(if is_json { Format::Json } else { Format::Csv })
    }
}

impl Display for File {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "file '{}'", self.name)
    }
}

/// The one format of `files`.
pub fn format(files: &[File], options: &ImportOptions) -> Result<Format> {
    let Some((first, others)) = files.split_first() else {
        return Err(Error::invalid("the list of files", "is empty", "name at least one file"));
    };
    if let Some(format) = options.format {
        return Ok(format);
    }
    let format = first.format(options)?;
    for file in others {
        let other = file.format(options)?;
        if other != format {
            return Err(Error::invalid(
                file,
                format!("is {}, but '{}' is {}", other.name(), first.name, format.name()),
                "import one format at a time, the others with mode => 'append'",
            ));
        }
    }
    Ok(format)
}
