//! One join of a route, and the choice of its relationship.

use crate::base::options::{JoinOptions, Value, WindowOptions};
use crate::exec::join::Definition;
use crate::{Error, LanceGroup, Relationship, Result};

/// The options that only an interval join takes.
const SPAN_OPTIONS: &[&str] = &["right_start", "right_end", "closed"];
/// The options of an as-of join that a foreign key does not pass over.
const RANKING_OPTIONS: &[&str] = &["known_at", "left_known_at", "tie_by", "skip_nulls", "clock"];
/// The other options that mean nothing for a span.
const ASOF_OPTIONS: &[&str] = &[
    "right_time",
    "direction",
    "tolerance",
    "allow_exact_match",
    "offsets",
    "interpolate",
    "quaternions",
    "one_to_one",
    "steps",
];

#[derive(Clone)]
pub(crate) struct Link {
    pub name: String,
    /// The earlier link whose matches are its left rows, unless the base's rows are.
    pub via: Option<usize>,
    /// With the query's overrides applied. One that is not stored has no name.
    pub relationship: Relationship,
    /// The window, if the right rows are aggregated instead of matched.
    pub window: Option<WindowOptions>,
    /// What it gives of the right's columns, unless that is all but the keys.
    pub columns: Option<Vec<String>>,
    /// The target frame and the source frame, if it is a transform.
    pub frames: Option<[String; 2]>,
}

impl Link {
    pub(super) fn new(
        name: &str,
        via: Option<usize>,
        stored: &Relationship,
        overrides: &JoinOptions,
    ) -> Result<Self> {
        if !stored.is_join() {
            let problem = format!("has type '{}', which cannot be joined by", stored.kind);
            let remedy =
                "use a relationship of type temporal_asof, temporal_interval or foreign_key";
            return Err(Error::invalid(format!("relationship '{}'", stored.name), problem, remedy));
        }
        stored.check_usable()?;
        let mut relationship = stored.clone();
        relationship.options = stored.options.overridden_by(overrides);
        relationship.options.clock.take_if(|name| name.is_empty());
        Ok(Self {
            name: name.to_string(),
            via,
            relationship,
            window: None,
            columns: None,
            frames: None,
        })
    }

    /// Fails if it has an option that its type does not take, or lacks one that it needs.
    pub(super) fn checked(self) -> Result<Self> {
        let Relationship { kind, options, .. } = &self.relationship;
        let object = || format!("the {kind} join of '{}'", self.relationship.right);
        for (name, _) in options.values() {
            if !takes(kind, name) {
                let types =
                    Relationship::TYPES.iter().filter(|kind| **kind != Relationship::DERIVED_FROM);
                let types: Vec<_> = types.copied().filter(|kind| takes(kind, name)).collect();
                let remedy = format!("leave it out, or set type => '{}'", types.join("' or '"));
                return Err(Error::invalid(object(), format!("cannot take '{name}'"), remedy));
            }
        }
        let is_whole = options.right_start.is_some() && options.right_end.is_some();
        if kind == Relationship::TEMPORAL_INTERVAL && !is_whole {
            let remedy = "name the right's columns in 'right_start' and 'right_end'";
            return Err(Error::invalid(object(), "does not say where a span is", remedy));
        }
        Ok(self)
    }

    /// What it says of its join.
    pub fn definition(&self) -> Definition<'_> {
        let Relationship { kind, options, foreign, .. } = &self.relationship;
        Definition {
            name: &self.name,
            options,
            is_lookup: kind == Relationship::FOREIGN_KEY,
            is_interval: kind == Relationship::TEMPORAL_INTERVAL,
            window: self.window.as_ref(),
            columns: self.columns.as_deref(),
            has_conventional_unit: *foreign,
            via: self.via,
            frames: self.frames.as_ref(),
            clock: None,
        }
    }

    /// What the names of its columns start with.
    pub fn prefix(&self) -> String {
        self.relationship.options.prefix_for(&self.name)
    }

    /// Makes it a window. `given` are the options that the user chose for it.
    pub(super) fn aggregate(&mut self, given: &JoinOptions, window: &WindowOptions) -> Result<()> {
        let refused =
            |problem: &str, remedy: &str| Err(Error::invalid("the window", problem, remedy));
        if self.relationship.kind != Relationship::TEMPORAL_ASOF {
            let has = if self.relationship.is_temporal() { "spans" } else { "no times" };
            let problem =
                format!("uses relationship '{}', which has {has}", self.relationship.name);
            return refused(&problem, "choose one of type temporal_asof");
        }
        let window = &WindowOptions { closed: window.closed.or(given.closed), ..window.clone() };
        let given = JoinOptions { closed: None, ..given.clone() };
        let applies = |(name, _): &(&str, Value)| WindowOptions::JOIN_NAMES.contains(name);
        let unfit = given.values().into_iter().find(|option| !applies(option)).map(|it| it.0);
        if let Some(name) = unfit.or(self.columns.as_ref().map(|_| "columns")) {
            return refused(&format!("has '{name}', which only a match takes"), "leave it out");
        }
        if window.before.or(window.after).is_none() {
            return refused("has no length", "give 'before' or 'after', as in before => '50ms'");
        }
        for (name, length) in [("before", window.before), ("after", window.after)] {
            if let Some(length) = length.filter(|length| length.signum() < 0) {
                let reason = "it cannot be negative; 'right_offset' moves a whole window";
                return Err(Value::from(length).rejected(name, reason));
            }
        }
        let stored = std::mem::take(&mut self.relationship.options).values();
        for (name, value) in stored.into_iter().filter(applies) {
            self.relationship.options.set(name, &value)?;
        }
        self.window = Some(window.clone());
        Ok(())
    }
}

/// Whether a join of type `kind` takes the option called `name`.
fn takes(kind: &str, name: &str) -> bool {
    match kind {
        Relationship::TEMPORAL_ASOF => !SPAN_OPTIONS.contains(&name) && name != "matches",
        Relationship::FOREIGN_KEY => {
            !SPAN_OPTIONS.contains(&name) && !RANKING_OPTIONS.contains(&name)
        }
        _ if name == "clock" => true,
        _ => !ASOF_OPTIONS.contains(&name) && !RANKING_OPTIONS.contains(&name),
    }
}

/// Those of a view's `options` that are meant for its joins of type `kind`. An interval join does
/// not pass over `known_at`, since it would then use the future without a word.
pub(crate) fn meant_for(kind: &str, options: &JoinOptions) -> JoinOptions {
    let mut meant = JoinOptions::default();
    let is_refused = |name| name == "known_at" && kind == Relationship::TEMPORAL_INTERVAL;
    for (name, value) in
        options.values().into_iter().filter(|it| takes(kind, it.0) || is_refused(it.0))
    {
        // A value that options gave is one that they take.
        _ = meant.set(name, &value);
    }
    meant
}

/// Whether `options` name a span, as only those of an interval join can.
pub(super) fn has_span(options: &JoinOptions) -> bool {
    options.right_start.is_some() || options.right_end.is_some()
}

/// The type of a join that has no relationship and names none.
pub(super) fn implied_type(options: &JoinOptions) -> &'static str {
    match has_span(options) {
        true => Relationship::TEMPORAL_INTERVAL,
        false => Relationship::TEMPORAL_ASOF,
    }
}

/// The relationship from `left` to `right`, or a blank one if there is none.
pub(super) fn between(
    group: &LanceGroup,
    left: &str,
    right: &str,
    given: &JoinOptions,
) -> Result<Relationship> {
    // An interval join that is spelled out has no use for a relationship of another type.
    let is_spelled_out = has_span(given) && given.by.is_some();
    let fits = |r: &&Relationship| !is_spelled_out || r.kind == Relationship::TEMPORAL_INTERVAL;
    let from = |a: &str, b: &str| -> Vec<&Relationship> {
        group.relationships_to(b).filter(|r| r.is_join() && r.left == a).filter(fits).collect()
    };
    let candidates = from(left, right);
    let Some(&first) = candidates.first() else {
        // Joining the other way round without its keys would quietly mix up recordings.
        let loses_keys =
            |r: &&Relationship| given.by.is_none() && !r.options.left_keys().is_empty();
        let meant = |r: &&Relationship| *given == JoinOptions::default() || loses_keys(r);
        return match from(right, left).into_iter().find(meant) {
            Some(reversed) => Err(other_members(reversed, left, right)),
            None => Ok(Relationship::between("", left, right)),
        };
    };
    // Several are no obstacle if the given options leave no difference between them.
    let effect = |stored: &Relationship| {
        let merged = Link::new(right, None, stored, given).ok()?.relationship.normalized();
        Some((merged.kind, merged.options, merged.foreign))
    };
    if candidates.iter().any(|other| effect(other) != effect(first)) {
        let problem = format!("are linked by more than one relationship: {}", listed(&candidates));
        let object = format!("members '{left}' and '{right}'");
        return Err(Error::invalid(object, problem, "choose one with 'relationship'"));
    }
    Ok(first.clone())
}

pub(super) fn other_members(relationship: &Relationship, left: &str, right: &str) -> Error {
    let Relationship { name, left: from, right: to, .. } = relationship;
    Error::invalid(
        format!("relationship '{name}'"),
        format!("joins '{from}' to '{to}', not '{left}' to '{right}'"),
        "use its own left and right, or spell out an ad hoc join with 'by' and no 'relationship'",
    )
}

pub(super) fn described(relationship: &Relationship) -> String {
    format!("{} ({} to {})", relationship.name, relationship.left, relationship.right)
}

pub(super) fn listed(relationships: &[&Relationship]) -> String {
    const SHOWN: usize = 20;
    let names: Vec<_> = relationships.iter().take(SHOWN).map(|r| described(r)).collect();
    match relationships.len() {
        0 => "none".to_string(),
        1..=SHOWN => names.join(", "),
        all => format!("{} and {} more", names.join(", "), all - SHOWN),
    }
}
