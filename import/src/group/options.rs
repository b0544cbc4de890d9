//! Reads the options of an import from the values that SQL or Python gave.

use encoding_rs::Encoding;
use lance_group::options::Value;
use lance_group::{Error, Result};

use crate::text::Delimiter;
use crate::{Format, ImportOptions, Types};

/// DuckDB's names for the same options.
const ALIASES: [(&str, &str); 5] = [
    ("delim", "delimiter"),
    ("sep", "delimiter"),
    ("timestampformat", "timestamp_format"),
    ("dateformat", "date_format"),
    ("nullstr", "null_text"),
];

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
        "recover",
    ];

    /// Parses the options that `argument` has a value for.
    pub fn read<'a>(argument: impl Fn(&str) -> Option<&'a Value>) -> Result<Self> {
        let (mut options, mut given) = (Self::default(), Vec::new());
        for name in Self::NAMES {
            let Some(value) = argument(name) else { continue };
            let main = ALIASES.iter().find(|(alias, _)| alias == name).map_or(*name, |pair| pair.1);
            if given.contains(&main) {
                return Err(value.rejected(name, format!("'{main}' is given twice; keep one")));
            }
            given.push(main);
            options.set(main, value)?;
        }
        Ok(options)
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
            "recover" => self.recover = value.boolean(name)?,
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
