//! The options that say how files are read.

use encoding_rs::Encoding;

use crate::text::Delimiter;
use crate::{Error, Result};

/// A kind of file.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Format {
    Csv,
    Json,
    Parquet,
}

impl Format {
    /// The format that an option or a file's extension names.
    pub fn named(name: &str) -> Option<Self> {
        match name.to_ascii_lowercase().as_str() {
            "csv" | "tsv" | "text" => Some(Self::Csv),
            "json" | "jsonl" | "ndjson" => Some(Self::Json),
            "parquet" => Some(Self::Parquet),
            _ => None,
        }
    }

    /// Its name in messages.
    pub fn name(self) -> &'static str {
        match self {
            Self::Csv => "CSV",
            Self::Json => "JSON",
            Self::Parquet => "Parquet",
        }
    }
}

/// SQL types as the user wrote them.
#[derive(Clone, Debug)]
pub enum Types {
    ByName(Vec<(String, String)>),
    /// For the first columns; `None` leaves one to be inferred.
    ByPosition(Vec<Option<String>>),
}

/// What the user said about the files. Whatever is left out is detected.
#[derive(Clone, Debug, Default)]
pub struct ImportOptions {
    pub format: Option<Format>,
    pub delimiter: Option<Delimiter>,
    pub header: Option<bool>,
    pub skip: u64,
    /// What starts a comment line; empty if nothing does.
    pub comment: Option<String>,
    pub names: Vec<String>,
    pub types: Option<Types>,
    pub timestamp_format: Option<String>,
    pub date_format: Option<String>,
    pub decimal_separator: Option<char>,
    pub null_text: Vec<String>,
    pub encoding: Option<&'static Encoding>,
    /// Whether a last line without a line end counts as cut off, and is left out.
    pub recover: bool,
}

impl ImportOptions {
    /// Refuses an option that would have no effect on files of `format`.
    pub(crate) fn check_applies(&self, format: Format) -> Result<()> {
        // Each option, whether it is given, and whether JSON takes it too.
        let options = [
            ("delimiter", self.delimiter.is_some(), false),
            ("header", self.header.is_some(), false),
            ("skip", self.skip > 0, false),
            ("comment", self.comment.is_some(), false),
            ("names", !self.names.is_empty(), false),
            ("decimal_separator", self.decimal_separator.is_some(), false),
            ("types", self.types.is_some(), true),
            ("timestamp_format", self.timestamp_format.is_some(), true),
            ("date_format", self.date_format.is_some(), true),
            ("null_text", !self.null_text.is_empty(), true),
            ("encoding", self.encoding.is_some(), true),
            ("recover", self.recover, true),
        ];
        let applies = |in_json| format == Format::Csv || (format == Format::Json && in_json);
        match options.into_iter().find(|&(_, is_given, in_json)| is_given && !applies(in_json)) {
            Some((name, ..)) => Err(Error::invalid(
                format!("option '{name}'"),
                format!("does not apply to {} files", format.name()),
                "leave it out, or pass format => 'csv' if the files are delimited text",
            )),
            None => Ok(()),
        }
    }

    /// Whether `text` stands for NULL in every column.
    pub(crate) fn is_null(&self, text: &str) -> bool {
        self.null_text.iter().any(|null| null == text)
    }
}
