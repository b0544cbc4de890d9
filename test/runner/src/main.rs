//! Runs sqllogictest files against real DuckDB, each in a process and a folder of its own.
//!
//! The files use `statement ok`, `statement error` with part of the message under `----`, `query`
//! with tab-separated rows, `require lance_group` and `__TEST_DIR__`. Values are compared as DuckDB
//! casts them to text, with `NULL` for NULL and `(empty)` for the empty string.

mod dialect;
mod engine;

use std::path::{Path, PathBuf};
use std::process::ExitCode;

use sqllogictest::{Normalizer, Record, Runner, StatementExpect};

use engine::DuckDb;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("usage: sqltest --extension FILE --python INTERPRETER FILE_OR_FOLDER...")]
    Usage,
    #[error("cannot start {}: {cause}", .python.display())]
    Start { python: PathBuf, cause: std::io::Error },
    #[error("DuckDB's process ended abnormally")]
    Exited,
    #[error("{0}")]
    Sql(String),
    #[error("line {line}: `statement error` needs `----` and a part of the message")]
    NoMessage { line: usize },
    #[error("a file has only one connection")]
    Connection,
    #[error("the file has no statement or query")]
    Empty,
    #[error("{}", .0.join("\n"))]
    Records(Vec<String>),
    #[error(transparent)]
    Parse(#[from] sqllogictest::ParseError),
    #[error(transparent)]
    Io(#[from] std::io::Error),
}

fn main() -> ExitCode {
    match run() {
        Ok(true) => ExitCode::SUCCESS,
        Ok(false) => ExitCode::FAILURE,
        Err(error) => {
            eprintln!("{error}");
            ExitCode::FAILURE
        }
    }
}

/// Whether some file ran and all passed.
fn run() -> Result<bool, Error> {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    let arguments: Vec<&str> = arguments.iter().map(String::as_str).collect();
    let ["--extension", extension, "--python", python, paths @ ..] = arguments.as_slice() else {
        return Err(Error::Usage);
    };
    let extension = std::path::absolute(extension)?;
    let mut files = Vec::new();
    for path in paths {
        find_tests(Path::new(path), &mut files)?;
    }
    files.sort();

    let mut failed = 0;
    for file in &files {
        match run_file(file, Path::new(python), &extension) {
            Ok(()) => println!("ok      {}", file.display()),
            Err(error) => {
                println!("FAILED  {}\n{error}\n", file.display());
                failed += 1;
            }
        }
    }
    if files.is_empty() {
        println!("no .test file was found");
    }
    println!("{} passed, {failed} failed", files.len() - failed);
    Ok(failed == 0 && !files.is_empty())
}

/// Adds `path`, or the `.test` files below it. A path that does not exist fails when it is run.
fn find_tests(path: &Path, files: &mut Vec<PathBuf>) -> Result<(), Error> {
    if !path.is_dir() {
        files.push(path.into());
        return Ok(());
    }
    for entry in path.read_dir()? {
        let path = entry?.path();
        if path.is_dir() || path.extension().is_some_and(|extension| extension == "test") {
            find_tests(&path, files)?;
        }
    }
    Ok(())
}

fn run_file(file: &Path, python: &Path, extension: &Path) -> Result<(), Error> {
    let folder = tempfile::Builder::new().prefix("sqltest").tempdir()?;
    let source = std::fs::read_to_string(file)?;
    let script = dialect::translate(&source, &folder.path().to_string_lossy())?;
    let records = sqllogictest::parse_with_name(&script.text, file.to_string_lossy())?;
    if !records.iter().any(|it| matches!(it, Record::Statement { .. } | Record::Query { .. })) {
        return Err(Error::Empty);
    }

    let mut database = DuckDb::start(python, script.needs_extension.then_some(extension))?;
    let mut failures = Vec::new();
    {
        let mut connection = Some(&mut database);
        let mut runner =
            Runner::new(|| std::future::ready(connection.take().ok_or(Error::Connection)));
        runner.with_validator(same_rows);
        runner.with_column_validator(|actual, expected| actual.len() == expected.len());
        for record in records {
            // What follows a failed step would only fail because of it.
            let is_step = matches!(record, Record::Statement { expected: StatementExpect::Ok, .. });
            if let Err(failure) = runner.run(record) {
                failures.push(failure.display(false).to_string());
                if is_step {
                    break;
                }
            }
        }
    }
    failures.extend(database.close().err().map(|error| error.to_string()));
    if failures.is_empty() { Ok(()) } else { Err(Error::Records(failures)) }
}

/// The crate's own comparison ignores where one value ends and the next begins.
fn same_rows(_: Normalizer, actual: &[Vec<String>], expected: &[String]) -> bool {
    let actual: Vec<String> = actual.iter().map(|row| row.join("\t")).collect();
    actual.join("\n") == expected.join("\n")
}
