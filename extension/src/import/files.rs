//! From the paths and globs that the user gave to the files to read, and their format.

use std::fs::File;
use std::io::{BufRead, Read};
use std::sync::Arc;

use lance_group::{Access, Error, Result, ResultExt, local_files};

use super::decode;
use super::options::{Format, ImportOptions};

/// The files that `patterns` name: in the order given, and each glob's by name.
pub fn expand(patterns: &[String], access: &Access) -> Result<Vec<Arc<str>>> {
    let mut files = Vec::new();
    for pattern in patterns {
        for file in local_files(pattern, access, false)? {
            access.check(&file)?;
            check_readable(&file)?;
            files.push(file.into());
        }
    }
    if files.is_empty() {
        return Err(Error::invalid("the list of files", "is empty", "name at least one file"));
    }
    Ok(files)
}

/// The one format of `files`.
pub fn format(files: &[Arc<str>], options: &ImportOptions) -> Result<Format> {
    if let Some(format) = options.format {
        return Ok(format);
    }
    let detect = |file: &str| detect(file, options).context(|| format!("reading '{file}'"));
    let format = detect(&files[0])?;
    for file in &files[1..] {
        let other = detect(file)?;
        if other != format {
            return Err(Error::invalid(
                format!("file '{file}'"),
                format!("is {}, but '{}' is {}", other.name(), files[0], format.name()),
                "import one format at a time, the others with mode => 'append'",
            ));
        }
    }
    Ok(format)
}

/// `file` as DuckDB must be given it, since its readers take every path as a glob.
pub fn literal(file: &str) -> Result<String> {
    let path = std::path::absolute(file)?.to_string_lossy().into_owned();
    Ok(path.replace('[', "[[]").replace('*', "[*]").replace('?', "[?]"))
}

fn check_readable(file: &str) -> Result<()> {
    let (problem, remedy) = match std::fs::metadata(file) {
        Ok(found) if found.is_file() => return Ok(()),
        Ok(found) if found.is_dir() => (
            "is a folder",
            "name its files with a glob such as 'folder/*.csv', or pin a Lance dataset with \
             lance_group_add_member",
        ),
        Ok(_) => ("is a pipe or a device, which cannot be read twice", "save it to a file first"),
        Err(error) if error.kind() == std::io::ErrorKind::NotFound => {
            ("does not exist", "check the path; a relative one starts at the working directory")
        }
        Err(error) => return Err(error).context(|| format!("reading '{file}'")),
    };
    Err(Error::invalid(format!("file '{file}'"), problem, remedy))
}

fn detect(file: &str, options: &ImportOptions) -> Result<Format> {
    let mut magic = Vec::new();
    File::open(file)?.take(5).read_to_end(&mut magic)?;
    if magic.starts_with(b"PK\x03\x04") {
        let remedy = "unpack it, or save the sheet as CSV";
        return Err(Error::invalid("the file", "is a zip archive or a workbook", remedy));
    }
    if magic.starts_with(b"PAR1") && magic.last().is_some_and(u8::is_ascii_control) {
        return Ok(Format::Parquet);
    }
    let name = file.trim_end_matches(".gz").trim_end_matches(".zst");
    if let Some(format) = name.rsplit_once('.').and_then(|(_, extension)| Format::named(extension))
    {
        return Ok(format);
    }
    let mut reader = decode::open(file, options.encoding)?.reader;
    let start = reader.fill_buf()?.trim_ascii_start();
    let start = start.strip_prefix(b"[").unwrap_or(start).trim_ascii_start();
    let is_json =
        start.strip_prefix(b"{").is_some_and(|rest| rest.trim_ascii_start().starts_with(b"\""));
    Ok(if is_json { Format::Json } else { Format::Csv })
}
