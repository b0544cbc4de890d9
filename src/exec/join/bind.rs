//! Makes a join from its options: finds its columns, checks their types and chooses its matcher.

use lance_temporal::time::{Axis, Shifts, TimeColumn};
use lance_temporal::{Direction, Rule, Unit, keys};

use super::affected::is_bounded;
use super::asof::{AsOf, Taken};
use super::interpolate::Interpolate;
use super::interval::Interval;
use super::known::Known;
use super::lookup::Lookup;
use super::pair::Pair;
use super::sparse::SkipNulls;
use super::transform::Transform;
use super::window::Window;
use super::{Clock, Join, Matcher, Side, Temporal};
use crate::base::options::{self, JoinOptions, Value, WindowOptions};
use crate::exec::project::Output;
use crate::exec::{ColumnPath, EventInputs, Input, Relation, expr};
use crate::{Error, Result, ResultExt};

/// Each offset or step multiplies the memory of a row.
const MAX_LIST_LENGTH: usize = 4096;
/// The rows between a match and its farthest step are held.
const MAX_STEP: u64 = 1 << 16;
/// The options that a plan's explanation shows elsewhere.
const UNEXPLAINED: &[&str] = &["prefix", "right_filter"];

/// What a user has said of one join.
#[derive(Clone, Copy)]
pub(crate) struct Definition<'a> {
    pub name: &'a str,
    pub options: &'a JoinOptions,
    /// Whether it is by keys alone.
    pub is_lookup: bool,
    /// Whether the right's rows are spans of time.
    pub is_interval: bool,
    /// The window, if right rows are aggregated instead of matched.
    pub window: Option<&'a WindowOptions>,
    /// The right's columns and expressions that it gives, unless that is all but its keys.
    pub columns: Option<&'a [String]>,
    /// Whether numeric times without a unit have the conventional one.
    pub has_conventional_unit: bool,
    /// The earlier join whose matches are its left rows.
    pub via: Option<usize>,
    /// The target frame and the source frame, if it is a transform.
    pub frames: Option<&'a [String; 2]>,
    /// The right side with its times moved, if the join has a clock.
    pub clock: Option<&'a Clock>,
}

impl<'a> Definition<'a> {
    /// The join of `right` to the `ticks` of a grid over it.
    pub(super) fn of_grid(
        ticks: &EventInputs,
        right: &'a Relation,
        options: &'a JoinOptions,
    ) -> Result<Self> {
        for key in &ticks.keys {
            keys::check_comparable((&key.label, &key.data_type), (&key.label, &key.data_type))?;
        }
        Ok(Self {
            name: right.name(),
            options,
            is_lookup: false,
            is_interval: false,
            window: None,
            columns: None,
            has_conventional_unit: false,
            via: None,
            frames: None,
            clock: None,
        })
    }

    /// A column of each side, as times in the units that the options give.
    pub fn time_columns(&self, left: &Input, right: &Input) -> Result<[TimeColumn; 2]> {
        let options = self.options;
        let clock = |time: &Input, unit: Option<Unit>| {
            let column = TimeColumn::new(&time.label, &time.data_type, unit.or(options.time_unit))?;
            let is_conventional = self.has_conventional_unit;
            Result::<_>::Ok(if is_conventional { column.with_conventional_unit() } else { column })
        };
        Ok([clock(left, options.left_unit)?, clock(right, options.right_unit)?])
    }
}

impl Join {
    /// The join of `right` to the rows of `left`.
    pub fn bind(left: &Relation, right: &Relation, definition: &Definition) -> Result<Self> {
        let Definition { name, options, .. } = *definition;
        let object = || format!("the join of '{}' and '{}'", left.name(), right.name());
        let (left_names, right_names) = (options.left_keys(), options.right_keys());
        if left_names.len() != right_names.len() {
            let (by, right_by) = (left_names.len(), right_names.len());
            let problem = format!("has {by} columns in 'by' and {right_by} in 'right_by'");
            return Err(Error::invalid(
                object(),
                problem,
                "name one right column for each left one",
            ));
        }
        if let Some(frames) = definition.frames {
            let transform = Transform::bind((left, right), definition, frames)?;
            return Ok(Self::new(Box::new(transform), definition));
        }
        let (left_keys, right_keys) = (left.inputs(left_names)?, right.inputs(right_names)?);
        for (a, b) in left_keys.iter().zip(&right_keys) {
            keys::check_comparable((&a.label, &a.data_type), (&b.label, &b.data_type))?;
        }
        let prefix = options.prefix_for(name);
        let (right, outputs) = outputs(right, definition, &right_keys, &prefix)
            .context(|| format!("in the columns of join '{name}'"))?;

        let matcher: Box<dyn Matcher> = if definition.is_lookup {
            if left_keys.is_empty() {
                let problem = "is a foreign key without columns";
                return Err(Error::invalid(object(), problem, "name them in 'by'"));
            }
            let keys =
                [left_keys, right_keys].map(|keys| keys.into_iter().map(|it| it.path).collect());
            Box::new(Lookup::new(left, right, keys, &outputs, options.matches.unwrap_or_default()))
        } else {
            let events =
                EventInputs { time: left.input(options.left_time_column())?, keys: left_keys };
            let temporal = || Temporal::bind(left, events.clone(), &right, definition);
            match definition.window {
                Some(window) => {
                    Box::new(Window::bind((left, &events), &right, definition, window, &prefix)?)
                }
                None if definition.is_interval => {
                    Box::new(Interval::bind(temporal()?, &outputs, definition)?)
                }
                None => columnwise(temporal()?, &outputs, definition, false)?,
            }
        };
        Ok(Self::new(matcher, definition))
    }

    /// The join of `right` to the `ticks` of a grid over it, which gives `outputs`.
    pub(in crate::exec) fn of_grid(
        grid: &Relation,
        ticks: EventInputs,
        right: &Relation,
        outputs: &[Output],
        options: &JoinOptions,
    ) -> Result<Self> {
        let definition = Definition::of_grid(&ticks, right, options)?;
        let temporal = Temporal::bind(grid, ticks, right, &definition)?;
        Ok(Self::new(columnwise(temporal, outputs, &definition, true)?, &definition))
    }

    pub(super) fn new(matcher: Box<dyn Matcher>, definition: &Definition) -> Self {
        let window = definition.window.map(WindowOptions::values).unwrap_or_default();
        let given = [definition.options.values(), window].concat();
        let is_bounded = given.iter().all(|(name, _)| is_bounded(name));
        let given = given.iter().filter(|(name, _)| !UNEXPLAINED.contains(name));
        let detail: Vec<_> = given.map(|(name, value)| format!("{name} => {value}")).collect();
        Self {
            name: definition.name.to_string(),
            via: definition.via,
            inner: definition.options.output == Some(options::Output::Inner),
            matcher,
            is_bounded,
            clocks: definition.clock.map(|clock| clock.table.clone()),
            detail: detail.join(", "),
            counters: Default::default(),
        }
    }
}

impl Temporal {
    pub(super) fn bind(
        left: &Relation,
        left_events: EventInputs,
        right: &Relation,
        definition: &Definition,
    ) -> Result<Self> {
        let options = definition.options;
        let time = right.input(options.right_time_column())?;
        let events = EventInputs { time, keys: right.inputs(options.right_keys())? };
        let [left_time, right_time] = definition.time_columns(&left_events.time, &events.time)?;
        let offsets = options.offsets.clone().unwrap_or_default();
        check_length(offsets.len(), "offsets")?;
        let count = Some(offsets.len()).filter(|&count| count > 0);
        let (before, after) = definition.window.map_or((None, None), |it| (it.before, it.after));
        let shifts = Shifts { right: options.right_offset, offsets, before, after };
        let axis = Axis::shifted(left_time, right_time, options.tolerance, &shifts)?;
        let motion = definition.clock.map(|clock| clock.motion.clone());
        Ok(Self {
            known: Known::bind((left, &left_events), (right, &events), definition)?,
            left: left.clone(),
            left_events,
            right: Side::moved(right.clone(), events, axis, motion),
            rule: Rule {
                direction: options.direction.unwrap_or_default(),
                allow_exact_match: options.allow_exact_match.unwrap_or(true),
                tie_break: options.tie_break.unwrap_or_default(),
            },
            has_tolerance: options.tolerance.is_some(),
            offsets: count,
        })
    }
}

/// The [`matcher`] of a join, or with `skip_nulls` one for each of its `outputs`.
fn columnwise(
    temporal: Temporal,
    outputs: &[Output],
    definition: &Definition,
    is_resampling: bool,
) -> Result<Box<dyn Matcher>> {
    let (options, left, events) =
        (definition.options, temporal.left.clone(), temporal.left_events.clone());
    let whole = matcher(temporal, outputs, options, is_resampling)?;
    if options.skip_nulls != Some(true) {
        return Ok(whole);
    }
    let part = |right: &Relation, outputs: &[Output]| {
        let temporal = Temporal::bind(&left, events.clone(), right, definition)?;
        matcher(temporal, outputs, options, is_resampling)
    };
    let is_inner = options.output == Some(options::Output::Inner);
    Ok(Box::new(SkipNulls::bind(whole, outputs, is_inner, part)?))
}

/// The matcher that `options` ask for, of those that give the right's own columns.
fn matcher(
    temporal: Temporal,
    outputs: &[Output],
    options: &JoinOptions,
    is_resampling: bool,
) -> Result<Box<dyn Matcher>> {
    let (join, linear) =
        if is_resampling { ("RESAMPLE", "method") } else { ("ASOF", "interpolate") };
    let interpolates = options.interpolate == Some(options::Interpolate::Linear);
    let quaternions = options.quaternions.clone().unwrap_or_default();
    if !quaternions.is_empty() && options.interpolate.is_none() {
        let reason = format!("they count only in an interpolation; add {linear} => 'linear'");
        return Err(Value::from(quaternions).rejected("quaternions", reason));
    }
    let (steps, pairs) =
        (options.steps.clone().unwrap_or_default(), options.one_to_one == Some(true));
    check_length(steps.len(), "steps")?;
    if let Some(step) = steps.iter().find(|step| step.unsigned_abs() > MAX_STEP) {
        let (object, limit) = (format!("a step of {step} rows"), MAX_STEP.to_string());
        return Err(Error::Limit {
            object,
            limit,
            remedy: "use 'offsets', which count time".into(),
        });
    }
    if !steps.is_empty() && (pairs || interpolates || temporal.offsets.is_some()) {
        let reason = "they cannot be combined with 'offsets', 'interpolate' or 'one_to_one'";
        return Err(Value::from(steps).rejected("steps", reason));
    }

    if pairs {
        let refused = |reason| Err(Value::from(true).rejected("one_to_one", reason));
        if temporal.rule.direction != Direction::Nearest || !temporal.has_tolerance {
            return refused("it needs direction => 'nearest' and a tolerance");
        }
        if interpolates || temporal.offsets.is_some() {
            return refused("it cannot be combined with 'interpolate' or 'offsets'");
        }
        if temporal.known.is_some() {
            return refused("it cannot be combined with 'known_at' or 'tie_by'");
        }
        return Ok(Box::new(Pair::new(temporal, Taken::new(outputs, None))));
    }
    if interpolates {
        let words = format!("{join} linear");
        return Ok(Box::new(Interpolate::bind(temporal, outputs, &quaternions, words)?));
    }
    let length = temporal.offsets.or(Some(steps.len()).filter(|&count| count > 0));
    let words = format!("{join} {}", temporal.rule.direction);
    Ok(Box::new(AsOf { temporal, taken: Taken::new(outputs, length), steps, words }))
}

fn check_length(length: usize, option: &str) -> Result<()> {
    if length <= MAX_LIST_LENGTH {
        return Ok(());
    }
    Err(Error::Limit {
        object: format!("a list of {length} {option}"),
        limit: MAX_LIST_LENGTH.to_string(),
        remedy: "use a window with the aggregate list".into(),
    })
}

/// The right side, with a column for each expression in `columns`, and the columns of it that the
/// join gives, under their names there. Without `columns` those are all but its `keys`.
fn outputs(
    right: &Relation,
    definition: &Definition,
    keys: &[Input],
    prefix: &str,
) -> Result<(Relation, Vec<Output>)> {
    let mut columns = Output::all(right);
    let Some(items) = definition.columns else {
        columns.truncate(definition.clock.map_or(usize::MAX, |clock| clock.own));
        columns.retain(|output| keys.iter().all(|key| Some(&key.path) != output.path()));
        let prefixed = |it: Output| it.clone().named(&format!("{prefix}{}", it.column.name()));
        return Ok((right.clone(), columns.into_iter().map(prefixed).collect()));
    };
    let mut chosen = Vec::new();
    for item in items {
        let output = Output::item(right, item, prefix)?;
        let path = output.path().cloned().unwrap_or_else(|| {
            // Its name there is one that no key or time can be meant by.
            columns.push(output.clone().named(&expr::quoted(item)));
            ColumnPath::whole(columns.len() - 1)
        });
        chosen.push((path, output.column.name().to_string()));
    }
    let is_wider = columns.len() > right.columns().len();
    let right = if is_wider { right.project(columns) } else { right.clone() };
    let outputs = chosen.into_iter().map(|(path, name)| Output::of(&right, path).named(&name));
    let outputs = outputs.collect();
    Ok((right, outputs))
}
