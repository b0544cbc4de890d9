//! Delimited text, from spreadsheet exports to sensor logs.
//!
//! DuckDB's CSV reader knows no runs of blanks, mixed line ends or `#` headers, and takes a `#` in
//! a value for a comment. So the rows are split here, and it reads a tidied copy of them.

mod heading;
mod layout;
mod records;

use std::sync::Arc;

use lance_group::{Error, Result};

use self::heading::Heading;
use self::layout::Layout;
pub use self::records::Delimiter;
use self::records::{Fields, Record, Records};
use super::loader::Loader;
use super::plan::{self, Found};
use super::values::profile::MarkRule;
use super::values::shape::Shape;
use super::values::{Place, is_typed, quoted};
use super::{Job, MAX_COLUMNS, too_many_columns};

/// One file, and which column each of its fields fills.
struct Source {
    file: Arc<str>,
    layout: Layout,
    columns: Vec<usize>,
}

/// Reads `files` twice: once for the types that hold every value, and once for the rows.
pub fn read(job: &Job, files: &[Arc<str>]) -> Result<()> {
    let mut found = Vec::new();
    let mut sources = Vec::<Source>::new();
    for file in files {
        let layout = Layout::detect(file, &job.options)?;
        let columns = place_fields(job, file, &layout, &mut found, sources.first())?;
        let source = Source { file: file.clone(), layout, columns };
        source.each_row(job, |place, fields| {
            for (field, column) in fields.iter().zip(&source.columns) {
                if !field.trim().is_empty() && !job.options.is_null(field) {
                    found[*column].shape.profile.add_field(
                        place,
                        field.trim(),
                        job.options.decimal_separator,
                    );
                }
            }
            Ok(())
        })?;
        sources.push(source);
    }
    // Separators at the ends of lines make no column.
    let required = sources.iter().flat_map(|source| &source.columns[..source.layout.required]);
    let required = required.max().map_or(0, |last| last + 1);
    while found.len() > required
        && found.last().is_some_and(|last| last.shape.profile.first().is_none())
    {
        found.pop();
    }
    let rule = mark_rule(job, &sources, &found);
    let columns = plan::columns(job, &found, rule, false)?;
    let mut loader = Loader::start(job, &columns)?;
    for source in &sources {
        let field_of = |column| source.columns.iter().position(|other| *other == column);
        let fields_by_column: Vec<_> = (0..found.len()).map(field_of).collect();
        source.each_row(job, |place, fields| {
            loader
                .push_row(place, |column| fields_by_column[column].map_or("", |at| fields.get(at)))
        })?;
    }
    loader.finish()
}

/// Finds or adds the column of each field of `file`. Files must agree with the `first`.
fn place_fields(
    job: &Job,
    file: &str,
    layout: &Layout,
    found: &mut Vec<Found>,
    first: Option<&Source>,
) -> Result<Vec<usize>> {
    let object = format!("file '{file}'");
    if layout.width > MAX_COLUMNS {
        return Err(too_many_columns(object));
    }
    let given = &job.options.names;
    let fits = |count| (layout.required..=layout.width).contains(&count);
    if !given.is_empty() && !fits(given.len()) {
        let problem = format!("has {} columns, but 'names' has {}", layout.required, given.len());
        return Err(Error::invalid(object, problem, "give one name for each column"));
    }
    // Without a header, fields go by position to the columns of the first file or of the member.
    let known: Vec<&str> = match (first, &job.existing) {
        _ if !given.is_empty() => given.iter().map(String::as_str).collect(),
        _ if !layout.headings.is_empty() => {
            layout.headings.iter().map(|h| h.name.as_str()).collect()
        }
        (Some(_), _) => found.iter().map(|column| column.name.as_str()).collect(),
        (None, Some(member)) => member.fields().iter().map(|field| field.name().as_str()).collect(),
        (None, None) => Vec::new(),
    };
    let names =
        plan::column_names((0..layout.width).map(|at| known.get(at).copied().unwrap_or("")));
    let mut columns = Vec::new();
    for (at, name) in names.iter().enumerate() {
        let unit = layout.headings.get(at).and_then(|Heading { unit, .. }| unit.clone());
        let known = first
            .and_then(|_| found.iter().position(|other| other.name.eq_ignore_ascii_case(name)));
        let column = known.unwrap_or_else(|| {
            found.push(Found { name: name.clone(), unit: unit.clone(), shape: Shape::default() });
            found.len() - 1
        });
        plan::check_unit(&object, name, unit.as_ref(), found[column].unit.as_ref())?;
        columns.push(column);
    }
    let Some(first) = first else { return Ok(columns) };
    let covers = |columns: &[usize], needed: &[usize]| needed.iter().all(|at| columns.contains(at));
    let expected = &first.columns[..first.layout.required];
    if !covers(&columns, expected) || !covers(&first.columns, &columns[..layout.required]) {
        let expected: Vec<_> = expected.iter().map(|at| found[*at].name.as_str()).collect();
        let (own, other) = (names[..layout.required].join(", "), expected.join(", "));
        let problem = format!("has the columns ({own}), but '{}' has ({other})", first.file);
        return Err(Error::invalid(object, problem, "import them as separate members"));
    }
    Ok(columns)
}

/// What the options, the delimiter and the other columns say about the decimal mark.
fn mark_rule(job: &Job, sources: &[Source], found: &[Found]) -> MarkRule {
    let delimits = |mark: &str| {
        sources.iter().any(|source| source.layout.delimiter == Delimiter::Text(mark.to_string()))
    };
    let is_proven = |mark| found.iter().any(|column| column.shape.profile.proves_mark(mark));
    match (job.options.decimal_separator, is_proven('.'), is_proven(',')) {
        (Some(mark), ..) => MarkRule::Given(mark),
        _ if delimits(",") => MarkRule::PointAmongCommas,
        (_, false, true) => MarkRule::Likely(','),
        (_, true, false) => MarkRule::Likely('.'),
        // Semicolons are what spreadsheets use where the comma is the decimal mark.
        (_, false, false) if !delimits(";") => MarkRule::Likely('.'),
        _ => MarkRule::Unknown,
    }
}

impl Source {
    /// Calls `visit` with each row of data, in order.
    fn each_row(
        &self,
        job: &Job,
        mut visit: impl FnMut(&Place, &Fields) -> Result<()>,
    ) -> Result<()> {
        let layout = &self.layout;
        let mut records = Records::open(&self.file, &layout.delimiter, &job.options)?;
        // A logger that restarts writes its header again. Among text, that line may be a row.
        let repeatable = layout.header_row.as_ref().filter(|_| layout.typed.contains(&true));
        while let Some(record) = records.advance()? {
            job.check_wanted()?;
            let (place, fields) = (&records.place, &records.fields);
            if place.number <= layout.preamble {
                continue;
            }
            if record == Record::Comment {
                if job.options.comment.is_none() {
                    self.check_is_comment(&records)?;
                }
                continue;
            }
            if repeatable.is_some_and(|header| header.iter().eq(fields.iter())) {
                continue;
            }
            let has_remark =
                || layout.delimiter.is_blanks() && fields.get(layout.width).starts_with('#');
            let too_long =
                fields.count() > layout.width && fields.filled() > layout.width && !has_remark();
            if too_long || fields.count() < layout.required {
                let (row, count) = (quoted(&records.raw()), fields.count());
                let problem = format!("({row}) has {count} fields, not {}", layout.required);
                let remedy = "correct or remove the line, or name the delimiter if it was misread";
                return Err(Error::invalid(place, problem, remedy));
            }
            visit(place, fields)?;
        }
        Ok(())
    }

    /// Refuses to drop a line such as `#ff0000,12` as a comment where it would make a good row.
    fn check_is_comment(&self, records: &Records) -> Result<()> {
        let (layout, line) = (&self.layout, records.raw());
        let mut fields = Fields::default();
        fields.split(&line, &layout.delimiter);
        let is_tight = fields.get(0).chars().nth(1).is_some_and(char::is_alphanumeric);
        let is_header =
            layout.headings.first().is_some_and(|first| records.comment().starts_with(&first.name));
        let mut typed = fields.iter().zip(&layout.typed).filter(|(_, typed)| **typed);
        let reads_as_row = (layout.required..=layout.width).contains(&fields.count())
            && typed.all(|(field, _)| field.is_empty() || is_typed(field));
        if is_tight && reads_as_row && !is_header {
            return Err(Error::invalid(
                &records.place,
                format!("({}) may be a comment or a row", quoted(&line)),
                "pass comment => '#' to skip such lines, or comment => '' to keep them",
            ));
        }
        Ok(())
    }
}
