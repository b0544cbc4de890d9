//! DuckDB in a child process. A binary of this workspace cannot open DuckDB itself, because the
//! bindings are built for an extension, so `bridge.py` drives the Python module.

use std::io::{BufRead, BufReader, Write};
use std::path::Path;
use std::process::{Child, ChildStdout, Command, Stdio};

use serde_json::Value;
use sqllogictest::{DB, DBOutput, DefaultColumnType};

use crate::Error;

/// One in-memory database.
pub struct DuckDb {
    process: Child,
    replies: BufReader<ChildStdout>,
}

impl DuckDb {
    /// Starts the DuckDB that `python` has installed, and loads `extension` if one is given.
    pub fn start(python: &Path, extension: Option<&Path>) -> Result<Self, Error> {
        let mut process = Command::new(python)
            .args(["-I", "-c", include_str!("bridge.py")])
            .args(extension)
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()
            .map_err(|cause| Error::Start { python: python.into(), cause })?;
        let replies = BufReader::new(process.stdout.take().ok_or(Error::Exited)?);
        Ok(Self { process, replies })
    }

    /// Closes the database. A crash on the way out is a failure too.
    pub fn close(&mut self) -> Result<(), Error> {
        if self.process.wait()?.success() { Ok(()) } else { Err(Error::Exited) }
    }

    fn ask(&mut self, sql: &str) -> Option<Value> {
        writeln!(self.process.stdin.as_mut()?, "{}", Value::from(sql)).ok()?;
        let mut line = String::new();
        self.replies.read_line(&mut line).ok()?;
        serde_json::from_str(&line).ok()
    }
}

impl DB for &mut DuckDb {
    type Error = Error;
    type ColumnType = DefaultColumnType;

    fn run(&mut self, sql: &str) -> Result<DBOutput<DefaultColumnType>, Error> {
        let reply = self.ask(sql).ok_or(Error::Exited)?;
        if let Some(message) = reply["error"].as_str() {
            return Err(Error::Sql(message.to_string()));
        }
        let (Some(width), Some(rows)) = (reply["width"].as_u64(), reply["rows"].as_array()) else {
            return Ok(DBOutput::StatementComplete(0));
        };
        let cells = |row: &Value| row.as_array().into_iter().flatten().map(render).collect();
        Ok(DBOutput::Rows {
            types: (0..width).map(|_| DefaultColumnType::Any).collect(),
            rows: rows.iter().map(cells).collect(),
        })
    }
}

fn render(value: &Value) -> String {
    match value.as_str() {
        None => "NULL",
        Some("") => "(empty)",
        Some(text) => text,
    }
    .to_string()
}
