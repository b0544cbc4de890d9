//! Delimited text, from spreadsheet exports to sensor logs.

mod fields;
mod heading;
mod layout;
mod records;
mod sample;
mod titles;

use std::sync::Arc;

pub use self::fields::{Delimiter, Fields};
use self::heading::Heading;
use self::layout::Layout;
pub use self::records::{Record, Records};
use crate::chunks::{Chunk, Chunks, Next, RECOVER, RecordReader};
use crate::plan::{self, Found};
use crate::values::profile::{MarkRule, Profile};
use crate::values::shape::Shape;
use crate::values::{Place, is_typed, quoted};
use crate::{Error, File, Job, MAX_COLUMNS, Result, Rows, build};

/// One file, and which column each of its fields fills.
struct Source {
    file: File,
    layout: Layout,
    columns: Vec<usize>,
}

/// Reads the files once for the types that hold every value. The rows read them again.
pub(crate) fn open(job: Arc<Job>) -> Result<Rows> {
    let detect = |file| job.check_wanted().and_then(|()| Layout::detect(file, &job.options));
    let layouts = job.files.iter().map(detect).collect::<Result<Vec<_>>>()?;
    let first_header = layouts.iter().map(|layout| &layout.headings).find(|it| !it.is_empty());
    let first_header = first_header.cloned().unwrap_or_default();
    let (mut titles, mut sources) = (Vec::new(), Vec::<Arc<Source>>::new());
    for (file, layout) in job.files.iter().zip(layouts) {
        let first = sources.first().map(Arc::as_ref);
        let columns = place_fields(&job, file, &layout, &mut titles, first, &first_header)?;
        sources.push(Source { file: file.clone(), layout, columns }.into());
    }
    let sources: Arc<[_]> = sources.into();
    let (own_job, own_sources) = (job.clone(), sources.clone());
    let open = move |file: usize| SourceReader::open(&own_job, &own_sources[file]);

    let mut shapes: Vec<_> = titles.iter().map(|_| Shape::default()).collect();
    let (own_job, own_sources) = (job.clone(), sources.clone());
    let profile =
        move |chunk: Chunk| Ok((chunk.file, own_sources[chunk.file].profile(&own_job, &chunk)?));
    for profiled in Chunks::first(&job, open.clone()).map_in_parallel(profile) {
        job.check_wanted()?;
        let (file, profiles) = profiled?;
        for (column, profile) in sources[file].columns.iter().zip(profiles) {
            shapes[*column].profile.merge(profile);
        }
    }
    // Separators at the ends of lines make no column.
    let required = sources.iter().flat_map(|source| &source.columns[..source.layout.required]);
    let required = required.max().map_or(0, |last| last + 1);
    while shapes.len() > required && shapes.last().is_some_and(|it| it.profile.first().is_none()) {
        shapes.pop();
    }
    let found = titles.iter().zip(&shapes);
    let found =
        found.map(|(title, shape)| Found { name: &title.name, unit: title.unit.as_ref(), shape });
    let found: Vec<_> = found.collect();
    let columns = plan::columns(&job, &found, mark_rule(&job, &sources, &found), false)?;

    let count = titles.len();
    Ok(build::rows(job, columns, open, move |chunk, batch| {
        let (source, mut field_of) = (&sources[chunk.file], vec![usize::MAX; count]);
        source.columns.iter().enumerate().for_each(|(field, column)| field_of[*column] = field);
        source.each_row(chunk, |place, fields| {
            batch.push_row(place, |column| fields.get(field_of[column]))
        })
    }))
}

/// Finds or adds the column of each field of `file`. Files must agree with the `first`.
fn place_fields(
    job: &Job,
    file: &File,
    layout: &Layout,
    found: &mut Vec<Heading>,
    first: Option<&Source>,
    first_header: &[Heading],
) -> Result<Vec<usize>> {
    if layout.width > MAX_COLUMNS {
        return Err(Error::too_many_columns(file));
    }
    let given = &job.options.names;
    let fits = |count| (layout.required..=layout.width).contains(&count);
    if !given.is_empty() && !fits(given.len()) {
        let problem = format!("has {} columns, but 'names' has {}", layout.required, given.len());
        return Err(Error::invalid(file, problem, "give one name for each column"));
    }
    // Without a header, fields go by position to the columns of the first file, of the member, or
    // of the first file that has a header.
    let known: Vec<&str> = match (first, &job.existing) {
        _ if !given.is_empty() => given.iter().map(String::as_str).collect(),
        _ if !layout.headings.is_empty() => {
            layout.headings.iter().map(|h| h.name.as_str()).collect()
        }
        (Some(_), _) => found.iter().map(|column| column.name.as_str()).collect(),
        (None, Some(member)) => member.fields().iter().map(|field| field.name().as_str()).collect(),
        (None, None) => first_header.iter().map(|h| h.name.as_str()).collect(),
    };
    let names =
        plan::column_names((0..layout.width).map(|at| known.get(at).copied().unwrap_or("")));
    let mut columns = Vec::new();
    for (at, name) in names.iter().enumerate() {
        let unit = layout.headings.get(at).and_then(|Heading { unit, .. }| unit.clone());
        let known = first
            .and_then(|_| found.iter().position(|other| other.name.eq_ignore_ascii_case(name)));
        let column = known.unwrap_or_else(|| {
            found.push(Heading { name: name.clone(), unit: unit.clone() });
            found.len() - 1
        });
        plan::check_unit(file, name, unit.as_ref(), found[column].unit.as_ref())?;
        found[column].unit = found[column].unit.take().or(unit);
        columns.push(column);
    }
    let Some(first) = first else { return Ok(columns) };
    let covers = |columns: &[usize], needed: &[usize]| needed.iter().all(|at| columns.contains(at));
    let expected = &first.columns[..first.layout.required];
    if !covers(&columns, expected) || !covers(&first.columns, &columns[..layout.required]) {
        let expected: Vec<_> = expected.iter().map(|at| found[*at].name.as_str()).collect();
        let (own, other) = (names[..layout.required].join(", "), expected.join(", "));
        let problem = format!("has the columns ({own}), but '{}' has ({other})", first.file.name);
        return Err(Error::invalid(file, problem, "import them as separate members"));
    }
    Ok(columns)
}

/// What the options, the delimiter and the other columns say about the decimal mark.
fn mark_rule(job: &Job, sources: &[Arc<Source>], found: &[Found]) -> MarkRule {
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
    /// What the values of each field look like in `chunk`.
    fn profile(&self, job: &Job, chunk: &Chunk) -> Result<Vec<Profile>> {
        let mut profiles = vec![Profile::default(); self.columns.len()];
        self.each_row(chunk, |place, fields| {
            for (field, profile) in fields.iter().zip(&mut profiles) {
                let value = field.trim();
                if !value.is_empty() && !job.options.is_null(field) {
                    profile.add_field(place, value, job.options.decimal_separator);
                }
            }
            Ok(())
        })?;
        Ok(profiles)
    }

    /// Calls `visit` with each row of data in `chunk`, in order.
    fn each_row(
        &self,
        chunk: &Chunk,
        mut visit: impl FnMut(&Place, &Fields) -> Result<()>,
    ) -> Result<()> {
        let (layout, mut fields) = (&self.layout, Fields::default());
        // A logger that restarts writes its header again. Among text, that line may be a row,
        // and so may a header of numbers.
        let repeatable = layout
            .header_row
            .as_ref()
            .filter(|header| layout.typed.contains(&true) && !header.iter().all(is_typed));
        chunk.each(|place, row| {
            fields.split(row, &layout.delimiter);
            if (layout.width > 1 && fields.is_blank(&layout.delimiter))
                || repeatable.is_some_and(|header| header.iter().eq(fields.iter()))
            {
                return Ok(());
            }
            let has_remark =
                || layout.delimiter.is_blanks() && fields.get(layout.width).starts_with('#');
            let too_long =
                fields.count() > layout.width && fields.filled() > layout.width && !has_remark();
            if too_long || fields.count() < layout.required {
                let (line, count) = (row.trim_end_matches(['\r', '\n']), fields.count());
                let problem =
                    format!("({}) has {count} fields, not {}", quoted(line), layout.required);
                let remedy = match line == row && !too_long {
                    true => RECOVER,
                    false => "correct or remove the line, or name the delimiter if it was misread",
                };
                return Err(Error::invalid(place, problem, remedy));
            }
            visit(place, &fields)
        })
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

/// The rows of a [`Source`] below its header.
struct SourceReader {
    source: Arc<Source>,
    records: Records,
    /// Whether the user has left it open what a comment is.
    doubts_comments: bool,
    /// The row that `records` is at, until it is given out.
    held: Option<Record>,
    /// How many NULL rows come before it. In a table of one column, an empty line is one.
    nulls: u64,
}

impl SourceReader {
    fn open(job: &Job, source: &Arc<Source>) -> Result<Self> {
        let records = Records::open(&source.file, &source.layout.delimiter, &job.options)?;
        let doubts_comments = job.options.comment.is_none();
        Ok(Self { source: source.clone(), records, doubts_comments, held: None, nulls: 0 })
    }

    /// Moves to the next row, which may be cut off.
    fn advance(&mut self) -> Result<Option<Record>> {
        while let Some(record) = self.records.advance()? {
            let (line, layout) = (self.records.place.number, &self.source.layout);
            // Without a header row, the empty lines above the first row belong to the preamble.
            if layout.width == 1 && line > layout.preamble + 1 {
                self.nulls += self.records.empty_lines;
            }
            match record {
                _ if line <= layout.preamble => {}
                Record::Row | Record::Cut => return Ok(Some(record)),
                Record::Comment if self.doubts_comments => {
                    self.source.check_is_comment(&self.records)?
                }
                Record::Comment => {}
            }
        }
        Ok(None)
    }
}

impl RecordReader for SourceReader {
    const UNIT: &'static str = "line";

    fn next_record(&mut self) -> Result<Next<'_>> {
        if self.held.is_none() {
            self.held = self.advance()?;
        }
        let line = self.records.place.number;
        if self.held.is_some() && self.nulls > 0 {
            self.nulls -= 1;
            return Ok(Next::Record(line - self.nulls - 1, "\n"));
        }
        match self.held.take() {
            Some(Record::Cut) => Ok(Next::Cut(self.records.place.clone())),
            Some(_) => Ok(Next::Record(line, self.records.row()?)),
            None => Ok(Next::End),
        }
    }
}
