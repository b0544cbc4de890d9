//! Settles each column's name and type: the member's, else the user's, else the one its values need.

use std::collections::{HashMap, HashSet};
use std::fmt::Display;

use arrow::datatypes::{DataType, Field, Schema};

use crate::values::format::TimeFormat;
use crate::values::profile::MarkRule;
use crate::values::quoted;
use crate::values::shape::{Reading, Shape};
use crate::values::target::{Origin, Target, tick};
use crate::{Error, Job, Result, Types, conform, types};

/// The names that Lance keeps for columns of its own.
const RESERVED: [&str; 5] =
    ["_rowid", "_rowaddr", "_rowoffset", "_row_created_at_version", "_row_last_updated_at_version"];

/// The key of a column's unit in its field's metadata.
pub const UNIT: &str = "unit";

/// A column as the files have it.
pub struct Found<'a> {
    pub name: &'a str,
    pub unit: Option<&'a String>,
    pub shape: &'a Shape,
}

/// A column as it is written.
pub struct Column {
    pub field: Field,
    /// Its position among the [`Found`] columns; `None` if the files lack it.
    pub source: Option<usize>,
    pub reading: Reading,
    /// See [`crate::Rows::inferred`].
    pub inferred: Option<DataType>,
    /// The option whose format reads it, if one does.
    format: Option<&'static str>,
}

/// Names that Lance and DuckDB both take: not empty or reserved, without dots, and distinct in
/// any case.
pub fn column_names<'a>(titles: impl Iterator<Item = &'a str>) -> Vec<String> {
    let (mut taken, mut last_suffixes) = (HashSet::new(), HashMap::new());
    let name = |(position, title): (usize, &str)| {
        let base = if title.is_empty() { format!("column{position}") } else { usable(title) };
        let (mut name, suffix) = (base.clone(), last_suffixes.entry(base.clone()).or_insert(0));
        while RESERVED.contains(&name.as_str()) || !taken.insert(name.to_lowercase()) {
            *suffix += 1;
            name = format!("{base}_{suffix}");
        }
        name
    };
    titles.enumerate().map(name).collect()
}

fn usable(title: &str) -> String {
    title.replace(|c: char| c == '.' || c == '`' || c.is_control(), "_")
}

/// Refuses to put values of one unit below those of another.
pub fn check_unit(
    object: impl Display,
    column: &str,
    unit: Option<&String>,
    earlier: Option<&String>,
) -> Result<()> {
    match unit.zip(earlier).filter(|(unit, earlier)| unit != earlier) {
        Some((unit, earlier)) => Err(Error::invalid(
            object,
            format!("has column '{column}' in [{unit}], but earlier rows are in [{earlier}]"),
            "convert the values, or correct the header",
        )),
        None => Ok(()),
    }
}

/// For each column of `member`, its position among `names`. Only `sparse` input may lack one.
pub fn match_member(member: &Schema, names: &[&str], sparse: bool) -> Result<Vec<Option<usize>>> {
    let own: Vec<&str> = member.fields().iter().map(|field| field.name().as_str()).collect();
    let sources: Vec<_> = own.iter().map(|name| position(names, name)).collect();
    let extra = (0..names.len()).find(|at| !sources.contains(&Some(*at)));
    let problem = match (extra, sources.iter().position(Option::is_none)) {
        (Some(extra), _) => format!("has the column '{}', which the member lacks", names[extra]),
        (_, Some(missing)) if !sparse => format!("lacks the member's column '{}'", own[missing]),
        _ => return Ok(sources),
    };
    let remedy = format!("append the columns ({}), or use mode => 'overwrite'", own.join(", "));
    Err(Error::invalid("the input", problem, remedy))
}

fn position(names: &[&str], name: &str) -> Option<usize> {
    let exact = names.iter().position(|other| *other == name);
    exact.or_else(|| names.iter().position(|other| other.eq_ignore_ascii_case(name)))
}

/// The columns to write for the `found` ones.
pub fn columns(job: &Job, found: &[Found], rule: MarkRule, sparse: bool) -> Result<Vec<Column>> {
    let names: Vec<_> = found.iter().map(|column| column.name).collect();
    let formats = formats(job)?;
    let chosen = chosen_types(job, &names)?;
    let column = |at: usize, stored: Option<&Field>| -> Result<Column> {
        let mut column = plan(&found[at], &formats, chosen[at], stored, rule)?;
        column.source = Some(at);
        Ok(column)
    };
    let columns: Vec<Column> = match &job.existing {
        None => (0..found.len()).map(|at| column(at, None)).collect::<Result<_>>()?,
        Some(member) => {
            let sources = match_member(member, &names, sparse)?;
            let columns = member.fields().iter().zip(sources).map(|(field, source)| match source {
                Some(at) => column(at, Some(field)),
                None => {
                    let absent = Found { name: field.name(), unit: None, shape: &Shape::default() };
                    plan(&absent, &formats, None, Some(field), rule)
                }
            });
            columns.collect::<Result<_>>()?
        }
    };
    check_formats_used(&formats, found, &columns)?;
    Ok(columns)
}

fn plan(
    found: &Found,
    formats: &[GivenFormat],
    chosen: Option<&str>,
    stored: Option<&Field>,
    rule: MarkRule,
) -> Result<Column> {
    let &Found { name, unit, shape } = found;
    let parse = |text: &str| {
        types::parse(text).ok_or_else(|| Error::InvalidOption {
            option: "types",
            value: text.to_string(),
            reason: format!(
                "column '{name}' needs a DuckDB type that Lance has, such as BIGINT or DECIMAL(18,6)"
            ),
        })
    };
    let chosen = chosen.map(parse).transpose()?;
    let fixed = stored.map(Field::data_type).or(chosen.as_ref().map(|(data_type, _)| data_type));
    let is_date = |data_type: &DataType| {
        matches!(data_type, DataType::Timestamp(..) | DataType::Date32 | DataType::Date64)
    };
    let first = shape.profile.first().filter(|_| fixed.is_none_or(is_date));
    let format = first.and_then(|first| formats.iter().find(|it| it.format.read(first).is_some()));
    let inferred =
        format.map_or_else(|| shape.data_type(name, rule), |it| Ok(it.data_type.clone()));
    let (data_type, inferred) = match fixed {
        Some(fixed) => (fixed.clone(), inferred.ok().filter(|_| chosen.is_none())),
        None => inferred.map(|inferred| (inferred.clone(), Some(inferred)))?,
    };
    let origin = match (&chosen, stored) {
        (Some(_), _) => Origin::Chosen,
        (None, Some(_)) => Origin::Member,
        (None, None) => Origin::Inferred,
    };
    let field = stored.cloned().unwrap_or_else(|| {
        let metadata = HashMap::from_iter(unit.map(|unit| (UNIT.to_string(), unit.clone())));
        Field::new(name, data_type.clone(), true).with_metadata(metadata)
    });
    check_unit("the input", name, unit, field.metadata().get(UNIT))?;
    let reading = match (format, chosen) {
        (Some(given), _) => {
            if origin == Origin::Member {
                conform::check_zones(name, &given.data_type, &data_type)?;
            }
            let (tick, format) = (tick(&data_type), given.format.clone());
            Reading::by(Target::Formatted { tick, format }, &data_type)
        }
        (None, Some((DataType::Utf8, kind))) if data_type == DataType::Utf8 => {
            Reading::by(Target::Text(kind), &data_type)
        }
        _ => Reading::new(name, &data_type, shape, rule, origin)?,
    };
    Ok(Column { field, source: None, reading, inferred, format: format.map(|it| it.option) })
}

/// The user's type for each of `names`.
fn chosen_types<'a>(job: &'a Job, names: &[&str]) -> Result<Vec<Option<&'a str>>> {
    let mut chosen = vec![None; names.len()];
    match &job.options.types {
        None => {}
        Some(Types::ByName(types)) => {
            for (name, text) in types {
                let missing = || Error::UnknownColumn {
                    name: name.clone(),
                    existing: names.iter().map(|it| it.to_string()).collect(),
                };
                chosen[position(names, &usable(name)).ok_or_else(missing)?] = Some(text.as_str());
            }
        }
        Some(Types::ByPosition(types)) if types.len() > names.len() => {
            let problem = format!("lists {} types for {} columns", types.len(), names.len());
            return Err(Error::invalid(
                "'types'",
                problem,
                format!("the columns are {}", names.join(", ")),
            ));
        }
        Some(Types::ByPosition(types)) => {
            chosen.iter_mut().zip(types).for_each(|(slot, text)| *slot = text.as_deref());
        }
    }
    Ok(chosen)
}

/// The value of `timestamp_format` or `date_format`, and the type that it gives.
struct GivenFormat<'a> {
    option: &'static str,
    text: &'a str,
    format: TimeFormat,
    data_type: DataType,
}

fn formats(job: &Job) -> Result<Vec<GivenFormat<'_>>> {
    let given = [
        ("timestamp_format", &job.options.timestamp_format, None),
        ("date_format", &job.options.date_format, Some(DataType::Date32)),
    ];
    let mut formats = Vec::new();
    for (option, text, data_type) in given {
        let Some(text) = text else { continue };
        let format = TimeFormat::new(text).ok_or_else(|| Error::InvalidOption {
            option,
            value: text.clone(),
            reason: "it has an unknown code; write it like '%d/%m/%Y %H:%M:%S.%f'".into(),
        })?;
        let data_type = data_type.unwrap_or_else(|| format.data_type.clone());
        formats.push(GivenFormat { option, text, format, data_type });
    }
    Ok(formats)
}

/// A format that reads nothing is a slip, and would leave the times as text.
fn check_formats_used(formats: &[GivenFormat], found: &[Found], columns: &[Column]) -> Result<()> {
    let firsts = || found.iter().filter_map(|column| column.shape.profile.first());
    let used = |text| {
        let mut alike = formats.iter().filter(|it| it.text == text);
        alike.any(|it| columns.iter().any(|column| column.format == Some(it.option)))
    };
    match formats.iter().find(|it| firsts().next().is_some() && !used(it.text)) {
        Some(unused) => Err(Error::InvalidOption {
            option: unused.option,
            value: unused.text.to_string(),
            reason: format!(
                "it reads no column (they start with {}); %f takes up to six decimals, %n nine",
                firsts().take(8).map(quoted).collect::<Vec<_>>().join(", ")
            ),
        }),
        None => Ok(()),
    }
}
