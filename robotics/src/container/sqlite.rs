//! The SQLite files of rosbag2, with the tables `topics` and `messages`. Since ROS 2 Iron they
//! also have `message_definitions`.

use std::collections::HashMap;
use std::fs::{self, File};
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use rusqlite::config::DbConfig;
use rusqlite::{Connection, OpenFlags, Row};
use url::Url;

use super::mcap::is_transient_local;
use super::{Channel, Declared, Fault, Flaw, Loss, Message, Sink, ZSTD_MAGIC};
use crate::decode::Schema;

const MAGIC: &[u8] = b"SQLite format 3\0";

/// What a recorder that was killed leaves beside its file, with the last messages in it.
const JOURNALS: [&str; 2] = ["-wal", "-journal"];

/// The files beside the one at `path` that are read along with it, each with its suffix.
pub fn journals(path: &Path) -> impl Iterator<Item = (&'static str, PathBuf)> {
    let journals = JOURNALS.into_iter().map(|suffix| (suffix, with_suffix(path, suffix)));
    journals.filter(|(_, path)| fs::metadata(path).is_ok_and(|it| it.is_file() && it.len() > 0))
}

fn with_suffix(path: &Path, suffix: &str) -> PathBuf {
    let mut name = path.as_os_str().to_owned();
    name.push(suffix);
    name.into()
}

/// Whether the file is a SQLite database, which may be compressed whole with zstd.
pub fn is_sqlite(path: &Path) -> io::Result<bool> {
    Ok(contents(path)?.0.starts_with(MAGIC))
}

/// The first bytes of the database, and whether the file is compressed.
fn contents(path: &Path) -> io::Result<(Vec<u8>, bool)> {
    let mut head = Vec::new();
    File::open(path)?.take(18).read_to_end(&mut head)?;
    let is_compressed = head.starts_with(ZSTD_MAGIC);
    if is_compressed {
        head.clear();
        super::source::ended(
            zstd::Decoder::new(File::open(path)?)?.take(18).read_to_end(&mut head).map(drop),
        )?;
    }
    Ok((head, is_compressed))
}

/// Reads the bag at `path`, and writes nothing in its folder.
///
/// With `recover`, damage is no error: the messages before it are kept.
pub fn read(path: &Path, recover: bool, sink: &mut dyn Sink) -> Result<Loss, Fault> {
    let mut loss = Loss::default();
    let mut tolerate = |problem: String| {
        let fault = Fault::Corrupt(problem);
        loss.first.get_or_insert_with(|| fault.to_string());
        if recover { Ok(()) } else { Err(fault) }
    };
    let (head, is_compressed) = contents(path)?;
    let page = match head.get(16..).unwrap_or_default() {
        [0, 1] => 1 << 16,
        [high, low] => u64::from(u16::from_be_bytes([*high, *low])).max(1),
        _ => 1 << 16,
    };
    // SQLite reads the missing end of a page as zeros, so a page that was cut must go.
    let is_cut = |size: u64| !size.is_multiple_of(page);
    let size = fs::metadata(path)?.len();
    let (mut folder, mut lost) = (None, 0);
    let connection = if is_compressed || is_cut(size) || journals(path).next().is_some() {
        let copy = folder.insert(tempfile::tempdir()?).path().join("bag.db3");
        let (mut input, mut output) = (File::open(path)?, File::create(&copy)?);
        let copied = match is_compressed {
            true => zstd::stream::copy_decode(input, &mut output),
            false => io::copy(&mut input, &mut output).map(drop),
        };
        match copied {
            Err(error) if error.raw_os_error().is_none() => {
                tolerate(format!("it cannot be decompressed ({error})"))?
            }
            other => other?,
        }
        let size = output.metadata()?.len();
        if is_cut(size) {
            tolerate("the file ends inside a page".into())?;
            lost = size % page;
            output.set_len(size - lost)?;
        }
        for (suffix, journal) in journals(path) {
            io::copy(&mut File::open(journal)?, &mut File::create(with_suffix(&copy, suffix))?)?;
        }
        Connection::open_with_flags(copy, OpenFlags::SQLITE_OPEN_READ_WRITE)
    } else {
        let url = Url::from_file_path(path.canonicalize()?);
        let url = url.map_err(|()| io::Error::other("its path is not a URL"))?;
        let flags = OpenFlags::SQLITE_OPEN_READ_ONLY | OpenFlags::SQLITE_OPEN_URI;
        Connection::open_with_flags(format!("{url}?immutable=1"), flags)
    };
    let mut is_partial = false;
    let outcome = connection
        .map_err(Flaw::from)
        .and_then(|connection| messages(&connection, recover, sink, &mut is_partial));
    match outcome {
        Ok(()) => {}
        Err(Flaw::Damage(problem)) => tolerate(problem)?,
        Err(Flaw::Fatal(fault)) => return Err(fault),
    }
    Ok(Loss { bytes: lost, is_partial, ..loss })
}

fn messages(
    connection: &Connection,
    recover: bool,
    sink: &mut dyn Sink,
    is_partial: &mut bool,
) -> Result<(), Flaw> {
    // A view in place of a table could run for ever.
    connection.set_db_config(DbConfig::SQLITE_DBCONFIG_ENABLE_VIEW, false)?;
    connection.set_db_config(DbConfig::SQLITE_DBCONFIG_TRUSTED_SCHEMA, false)?;
    let has = |table: &str| {
        let count = "SELECT count(*) > 0 FROM sqlite_master WHERE type = 'table' AND name = ?";
        connection.query_row(count, [table], |row| row.get::<_, bool>(0))
    };
    let mut first_problem = None;
    if let Err(error) = has("topics") {
        if !recover {
            return Err(error.into());
        }
        // With this, SQLite opens a file that is shorter than its header says.
        connection.set_db_config(DbConfig::SQLITE_DBCONFIG_WRITABLE_SCHEMA, true)?;
        first_problem = Some(error);
    }
    if !(has("topics")? && has("messages")?) {
        return Err(first_problem.map_or_else(
            || {
                let problem = "is a SQLite database without the tables of a bag".into();
                Flaw::Fatal(Fault::Unsupported { problem, remedy: "check the path" })
            },
            Flaw::from,
        ));
    }

    let (mut declared, mut schemas) = (Declared::default(), HashMap::new());
    if has("message_definitions")? {
        let query = "SELECT topic_type, encoding, encoded_message_definition \
            FROM message_definitions";
        each(connection, query, |row| {
            let (name, encoding, data) = (text(row, 0)?, text(row, 1)?, bytes(row, 2)?.to_vec());
            declared.add(name.len() + encoding.len() + data.len())?;
            schemas.entry(name.clone()).or_insert(Arc::new(Schema { name, encoding, data }));
            Ok(())
        })?;
    }
    let (mut channels, mut unwanted) = (HashMap::new(), Vec::new());
    each(connection, "SELECT id, name, type, serialization_format, * FROM topics", |row| {
        let (id, topic, name) = (row.get::<_, i64>(0)?, text(row, 1)?, text(row, 2)?);
        let schema = schemas.get(&name).cloned();
        let schema = schema.unwrap_or_else(|| Arc::new(Schema { name, ..Schema::default() }));
        let encoding = text(row, 3)?;
        declared.add(topic.len() + encoding.len() + schema.name.len() + schema.data.len())?;
        // The first releases did not record this.
        let profiles = row.get::<_, String>("offered_qos_profiles");
        let latched = profiles.is_ok_and(|it| is_transient_local(&it));
        if !sink.wants(&topic) {
            unwanted.push(id.to_string());
        }
        channels.insert(id, sink.channel(Channel { topic, encoding, schema, latched })?);
        Ok(())
    })?;

    *is_partial = !unwanted.is_empty();
    let query = format!(
        "SELECT topic_id, timestamp, data FROM messages NOT INDEXED WHERE topic_id NOT IN ({})",
        unwanted.join(", ")
    );
    each(connection, &query, |row| {
        let (id, log_time) = (row.get::<_, i64>(0)?, row.get(1)?);
        let unknown = || format!("a message is on the unknown topic {id}");
        let message = Message { log_time, publish_time: None, data: bytes(row, 2)? };
        Ok(sink.message(*channels.get(&id).ok_or_else(unknown)?, message)?)
    })?;
    first_problem.map_or(Ok(()), |error| Err(error.into()))
}

fn each(
    connection: &Connection,
    query: &str,
    mut take: impl FnMut(&Row) -> Result<(), Flaw>,
) -> Result<(), Flaw> {
    let mut statement = connection.prepare(query)?;
    let mut rows = statement.query([])?;
    while let Some(row) = rows.next()? {
        take(row)?;
    }
    Ok(())
}

fn bytes<'a>(row: &'a Row, column: usize) -> Result<&'a [u8], Flaw> {
    Ok(row.get_ref(column)?.as_bytes().or(Err("a value is neither text nor bytes"))?)
}

fn text(row: &Row, column: usize) -> Result<String, Flaw> {
    Ok(String::from_utf8_lossy(bytes(row, column)?).into_owned())
}

impl From<rusqlite::Error> for Flaw {
    fn from(error: rusqlite::Error) -> Self {
        use rusqlite::ErrorCode::{CannotOpen, DiskFull, OutOfMemory, SystemIoFailure};
        match error.sqlite_error_code() {
            Some(CannotOpen | DiskFull | OutOfMemory | SystemIoFailure) => {
                io::Error::other(error).into()
            }
            _ => Self::Damage(error.to_string()),
        }
    }
}
