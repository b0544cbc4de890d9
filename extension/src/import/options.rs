//! The options that say how files are read.

use encoding_rs::Encoding;
use lance_group::options::Value;
use lance_group::{Error, Result};

use super::text::Delimiter;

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
    /// The options that were set, by their main names.
    given: Vec<&'static str>,
}

/// DuckDB's names for the same options.
const ALIASES: [(&str, &str); 5] = [
    ("delim", "delimiter"),
    ("sep", "delimiter"),
    ("timestampformat", "timestamp_format"),
    ("dateformat", "date_format"),
    ("nullstr", "null_text"),
];

const JSON_OPTIONS: [&str; 6] =
    ["format", "types", "timestamp_format", "date_format", "null_text", "encoding"];

impl ImportOptions {
    /// Every name that [`Self::read`] asks for.
    pub const NAMES: &[&str] = &[
        "format",
        "delimiter",
        "delim",
        "sep",
        "header",
        "skip",
        "comment",
        "names",
        "types",
        "timestamp_format",
        "timestampformat",
        "date_format",
        "dateformat",
        "decimal_separator",
        "null_text",
        "nullstr",
        "encoding",
    ];

    /// Parses the options that `argument` has a value for.
    pub fn read<'a>(argument: impl Fn(&str) -> Option<&'a Value>) -> Result<Self> {
        let mut options = Self::default();
        for name in Self::NAMES {
            let Some(value) = argument(name) else { continue };
            let main = ALIASES.iter().find(|(alias, _)| alias == name).map_or(*name, |pair| pair.1);
            if options.given.contains(&main) {
                return Err(value.rejected(name, format!("'{main}' is given twice; keep one")));
            }
            options.given.push(main);
            options.set(main, value)?;
        }
        Ok(options)
    }

    /// Refuses an option that would have no effect on files of `format`.
    pub fn check_applies(&self, format: Format) -> Result<()> {
        let applies = |name: &&&str| match format {
            Format::Csv => true,
            Format::Json => JSON_OPTIONS.contains(name),
            Format::Parquet => **name == "format",
        };
        match self.given.iter().find(|name| !applies(name)) {
            Some(name) => Err(Error::invalid(
                format!("option '{name}'"),
                format!("does not apply to {} files", format.name()),
                "leave it out, or pass format => 'csv' if the files are delimited text",
            )),
            None => Ok(()),
        }
    }

    /// Whether `text` stands for NULL in every column.
    pub fn is_null(&self, text: &str) -> bool {
        self.null_text.iter().any(|null| null == text)
    }

    fn set(&mut self, name: &str, value: &Value) -> Result<()> {
        let text = || value.text(name);
        let expected = |what: &str| value.rejected(name, format!("expected {what}"));
        match name {
            "format" => {
                let format = Format::named(&text()?);
                self.format = Some(format.ok_or_else(|| expected("'csv', 'json' or 'parquet'"))?);
            }
            "delimiter" => {
                self.delimiter = Some(match text()?.as_str() {
                    " " => Delimiter::Blanks,
                    "\\t" => Delimiter::Text("\t".to_string()),
                    mark if mark.is_empty() || mark.contains(['"', '\r', '\n']) => {
                        return Err(expected("a separator such as ',' or ';', or ' ' for blanks"));
                    }
                    mark => Delimiter::Text(mark.to_string()),
                });
            }
            "header" => self.header = Some(value.boolean(name)?),
            "skip" => self.skip = value.unsigned(name)?,
            "comment" => self.comment = Some(text()?),
            "names" => self.names = value.texts(name)?,
            "types" => self.types = Some(types(value)?),
            "timestamp_format" => self.timestamp_format = Some(text()?),
            "date_format" => self.date_format = Some(text()?),
            "decimal_separator" => {
                let mark = text()?.parse().ok().filter(|mark| matches!(mark, '.' | ','));
                self.decimal_separator = Some(mark.ok_or_else(|| expected("'.' or ','"))?);
            }
            "null_text" => self.null_text = value.texts(name)?,
            "encoding" => {
                let label = text()?.to_ascii_lowercase().replace("latin-1", "latin1");
                let encoding = Encoding::for_label_no_replacement(label.as_bytes());
                let known = "an encoding such as 'utf-8', 'utf-16', 'windows-1252' or 'shift_jis'";
                self.encoding = Some(encoding.ok_or_else(|| expected(known))?);
            }
            _ => return Err(Error::not_found("option", name, "an import", Self::NAMES)),
        }
        Ok(())
    }
}

fn types(value: &Value) -> Result<Types> {
    let text = |value: &Value| value.text("types");
    Ok(match value {
        Value::Map(entries) => {
            let entries = entries.iter().map(|(name, value)| Ok((name.clone(), text(value)?)));
            Types::ByName(entries.collect::<Result<_>>()?)
        }
        list => {
            let given = |item: &Value| (*item != Value::Null).then(|| text(item)).transpose();
            Types::ByPosition(list.items().iter().map(given).collect::<Result<_>>()?)
        }
    })
}
