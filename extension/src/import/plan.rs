//! Settles each column's name and type: the member's, else the user's, else the one its values need.

use std::collections::{HashMap, HashSet};
use std::fmt::Display;

use arrow::array::AsArray;
use arrow::datatypes::{DataType, Field, Schema, TimeUnit};
use lance_group::options::Value;
use lance_group::{Error, Result, ResultExt};

use super::options::Types;
use super::values::profile::MarkRule;
use super::values::shape::{Reading, Shape};
use super::values::target::Target;
use super::{Job, conform, sql};

/// The key of a column's unit in its field's metadata.
const UNIT: &str = "unit";

/// A column as the files have it.
pub struct Found {
    pub name: String,
    pub unit: Option<String>,
    pub shape: Shape,
}

/// A column as it is written.
pub struct Column {
    pub field: Field,
    /// Its position among the [`Found`] columns; `None` if the files lack it.
    pub source: Option<usize>,
    pub reading: Reading,
    /// The type that DuckDB casts it to.
    pub sql_type: String,
    /// The user's `strptime` format, if that reads it instead of a cast.
    pub format: Option<String>,
}

/// Names that Lance and DuckDB both take: not empty, without dots, and distinct in any case.
pub fn column_names<'a>(titles: impl Iterator<Item = &'a str>) -> Vec<String> {
    let mut taken = HashSet::new();
    let name = |(position, title): (usize, &str)| {
        let base = if title.is_empty() { format!("column{position}") } else { usable(title) };
        let suffixed = (1..).map(|suffix| format!("{base}_{suffix}"));
        let mut candidates = std::iter::once(base.clone()).chain(suffixed);
        candidates.find(|name| taken.insert(name.to_lowercase())).unwrap_or_default()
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
    let names: Vec<_> = found.iter().map(|column| column.name.as_str()).collect();
    let chosen = chosen_types(job, &names)?;
    let column = |at: usize, stored: Option<&Field>| -> Result<Column> {
        let mut column = plan(job, &found[at], chosen[at], stored, rule)?;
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
                    let absent =
                        Found { name: field.name().clone(), unit: None, shape: Shape::default() };
                    plan(job, &absent, None, Some(field), rule)
                }
            });
            columns.collect::<Result<_>>()?
        }
    };
    check_formats_used(job, found, &columns)?;
    Ok(columns)
}

fn plan(
    job: &Job,
    found: &Found,
    chosen: Option<&str>,
    stored: Option<&Field>,
    rule: MarkRule,
) -> Result<Column> {
    let Found { name, unit, shape } = found;
    let chosen = chosen.map(|text| sql::resolve_type(job, name, text)).transpose()?;
    let fixed = stored.map(Field::data_type).or(chosen.as_ref().map(|(_, data_type)| data_type));
    let is_date = |data_type: &DataType| {
        matches!(data_type, DataType::Timestamp(..) | DataType::Date32 | DataType::Date64)
    };
    let format = match shape.profile.first() {
        Some(first) if fixed.is_none_or(is_date) => matching_format(job, first)?,
        _ => None,
    };
    let data_type = match (fixed, &format) {
        (Some(fixed), _) => fixed.clone(),
        (None, Some((_, data_type))) => data_type.clone(),
        (None, None) => shape.data_type(name, rule)?,
    };
    let field = match (stored, &format) {
        (Some(stored), Some((_, parsed))) if chosen.is_none() => {
            conform::check_zones(name, parsed, &data_type)?;
            stored.clone()
        }
        (Some(stored), _) => stored.clone(),
        (None, _) => {
            let metadata = HashMap::from_iter(unit.clone().map(|unit| (UNIT.to_string(), unit)));
            Field::new(name, data_type.clone(), true).with_metadata(metadata)
        }
    };
    check_unit("the input", name, unit.as_ref(), field.metadata().get(UNIT))?;
    let reading = match format {
        Some(_) => Reading::Scalar(Target::Other),
        None => Reading::new(name, &data_type, shape, rule, chosen.is_some())?,
    };
    // UUID, ENUM and JSON are all stored as text, and only their own cast checks the values.
    let sql_type = match chosen {
        Some((own, DataType::Utf8)) if data_type == DataType::Utf8 => own,
        _ => sql::type_name(&data_type).ok_or_else(|| {
            let problem = format!("has the type {data_type}, which cannot be read from text");
            Error::invalid(format!("column '{name}'"), problem, "import it from Parquet")
        })?,
    };
    Ok(Column { field, source: None, reading, sql_type, format: format.map(|(format, _)| format) })
}

/// The user's type for each of `names`.
fn chosen_types<'a>(job: &'a Job, names: &[&str]) -> Result<Vec<Option<&'a str>>> {
    let mut chosen = vec![None; names.len()];
    match &job.options.types {
        None => {}
        Some(Types::ByName(types)) => {
            for (name, text) in types {
                let missing =
                    || Error::not_found("column", name, "the input ('types' names it)", names);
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

/// The user's format that reads `value`, and the type that it gives.
fn matching_format(job: &Job, value: &str) -> Result<Option<(String, DataType)>> {
    let formats = [(&job.options.timestamp_format, true), (&job.options.date_format, false)];
    for (format, has_time) in formats {
        let Some(format) = format else { continue };
        let sql = "SELECT try_strptime($1, $2) IS NOT NULL";
        let answer = sql::first_batch(job, sql, &[value.into(), format.as_str().into()])
            .context(|| format!("reading times as '{format}'"))?;
        if answer.column(0).as_boolean().true_count() == 0 {
            continue;
        }
        let has = |code| format.replace("%%", "").contains(code);
        let unit = if has("%n") { TimeUnit::Nanosecond } else { TimeUnit::Microsecond };
        let zone = (has("%z") || has("%Z")).then(|| "UTC".into());
        let data_type = if has_time { DataType::Timestamp(unit, zone) } else { DataType::Date32 };
        return Ok(Some((format.clone(), data_type)));
    }
    Ok(None)
}

/// A format that reads nothing is a slip, and would leave the times as text.
fn check_formats_used(job: &Job, found: &[Found], columns: &[Column]) -> Result<()> {
    let firsts = || found.iter().filter_map(|column| column.shape.profile.first());
    let formats = [
        ("timestamp_format", &job.options.timestamp_format),
        ("date_format", &job.options.date_format),
    ];
    for (option, format) in formats {
        let Some(text) = format else { continue };
        if firsts().next().is_some() && !columns.iter().any(|column| column.format == *format) {
            let firsts: Vec<_> = firsts().take(8).map(super::values::quoted).collect();
            let reason = format!(
                "it reads no column (they start with {}); %f takes up to six decimals, %n nine",
                firsts.join(", ")
            );
            return Err(Value::from(text.as_str()).rejected(option, reason));
        }
    }
    Ok(())
}
