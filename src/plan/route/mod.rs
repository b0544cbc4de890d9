//! Decides which members and views a query joins, in which order and by which relationships.

mod link;
mod nesting;
mod transform;

pub(crate) use link::{Link, meant_for};

use super::JoinRequest;
use crate::base::options::{JoinOptions, ResampleOptions, WindowOptions};
use crate::model::entry::JoinEntry;
use crate::{Error, LanceGroup, Relationship, Result, ResultExt, View};
use link::{between, described, has_span, implied_type, listed, other_members};

/// A base and what is done with it, by name.
#[derive(Clone, Default)]
pub(crate) struct Route {
    /// The view that it is, if any.
    pub view: Option<String>,
    pub base: String,
    /// A condition on the base's rows.
    pub filter: Option<String>,
    /// The grid that the base is put on. It then has no links.
    pub resample: Option<ResampleOptions>,
    pub links: Vec<Link>,
    pub result_filter: Option<String>,
    /// What it gives, unless that is every column.
    pub columns: Vec<String>,
}

impl Route {
    /// The rows of a member or view as they are.
    pub fn of(base: &str) -> Self {
        Self { base: base.to_string(), ..Self::default() }
    }

    pub fn relationship(relationship: &Relationship) -> Result<Self> {
        let link = Link::new(&relationship.right, None, relationship, &JoinOptions::default())?
            .checked()?;
        Ok(Self { links: vec![link], ..Self::of(&relationship.left) })
    }

    pub fn resample(source: &str, options: &ResampleOptions) -> Self {
        Self { resample: Some(options.clone()), ..Self::of(source) }
    }

    /// The route of `request`. If the caller `has_rows` for its left side, that needs no name.
    pub fn join(group: &LanceGroup, request: &JoinRequest, has_rows: bool) -> Result<Self> {
        for source in [&request.left, &request.right].into_iter().flatten() {
            group.source(source)?;
        }
        let mut stored = match (&request.relationship, &request.left, &request.right) {
            (Some(name), left, right) => {
                let named = group.relationship(name)?;
                let (left, right) =
                    (left.as_ref().unwrap_or(&named.left), right.as_ref().unwrap_or(&named.right));
                if (left, right) != (&named.left, &named.right) {
                    return Err(other_members(named, left, right));
                }
                named.clone()
            }
            (None, Some(left), Some(right)) => between(group, left, right, &request.options)?,
            (None, None, Some(right)) if has_rows => {
                // Without the keys of the relationships, recordings would quietly be mixed up.
                let known: Vec<_> =
                    group.relationships_to(right).filter(|it| it.is_join()).collect();
                match known[..] {
                    [only] if request.options.by.is_none() => only.clone(),
                    [_, _, ..] if request.options.by.is_none() => {
                        let problem = format!("is the right side of {}", listed(&known));
                        let remedy = "choose one with 'relationship', or give 'by'";
                        return Err(Error::invalid(format!("'{right}'"), problem, remedy));
                    }
                    _ => Relationship::between("", "", right),
                }
            }
            _ => {
                let names: Vec<_> = group.relationships().filter(|it| it.is_join()).collect();
                let remedy =
                    format!("give 'relationship' ({}), or both 'left' and 'right'", listed(&names));
                return Err(Error::invalid("the join", "does not say what to join", remedy));
            }
        };
        if stored.name.is_empty() {
            stored.kind = implied_type(&request.options).into();
        }
        let link = Link::new(&stored.right, None, &stored, &request.options)?.checked()?;
        Ok(Self { links: vec![link], ..Self::of(&stored.left) })
    }

    /// This route of one join as a window. `given` are the options that the user chose for it.
    pub fn windowed(mut self, given: &JoinOptions, window: &WindowOptions) -> Result<Self> {
        let [link] = &mut self.links[..] else {
            let problem = "needs exactly one member to aggregate";
            return Err(Error::invalid("the window", problem, "name it in 'include'"));
        };
        link.aggregate(given, window)?;
        Ok(self)
    }

    /// The base, and the source of each join.
    pub fn source_names(&self) -> impl Iterator<Item = &str> {
        let rights = self.links.iter().map(|link| link.relationship.right.as_str());
        std::iter::once(self.base.as_str()).chain(rights).filter(|name| !name.is_empty())
    }

    /// Its sources, and then the clocks of its joins.
    pub fn input_names(&self) -> impl Iterator<Item = &str> {
        let clocks =
            self.links.iter().filter_map(|link| link.relationship.options.clock.as_deref());
        self.source_names().chain(clocks)
    }

    /// The relationship that a resampling's grid has with its base.
    pub fn resampling(&self) -> Option<Relationship> {
        let options = self.resample.as_ref()?.join();
        Some(Relationship { options, ..Relationship::between("", &self.base, &self.base) })
    }

    /// What it joins by, in order, with all overrides applied.
    pub fn relationships(&self) -> impl Iterator<Item = Relationship> {
        self.resampling().into_iter().chain(self.links.iter().map(|link| link.relationship.clone()))
    }

    pub fn view(group: &LanceGroup, view: &View) -> Result<Self> {
        let object = || format!("view '{}'", view.name);
        if !View::TYPES.contains(&view.kind.as_str()) {
            let problem = format!("has type '{}', which this release cannot read", view.kind);
            return Err(Error::invalid(object(), problem, "use the tool or release that wrote it"));
        }
        view.check_usable()?;
        if view.base.is_empty() {
            return Err(Error::invalid(object(), "has no base", "name a member in 'base'"));
        }
        let mut window = WindowOptions::clone(&view.window);
        let aggregates = window.aggregates.take_if(|_| view.kind == View::TEMPORAL_RESAMPLE);
        for (kind, given) in [
            (View::TEMPORAL_RESAMPLE, view.resample.values()),
            (View::TEMPORAL_WINDOW, window.values()),
        ] {
            if let Some((option, _)) = given.first().filter(|_| view.kind != kind) {
                let problem =
                    format!("has '{option}', which a view of type {} does not take", view.kind);
                return Err(Error::invalid(object(), problem, format!("set type => '{kind}'")));
            }
        }
        if let Some(name) = view.joins.keys().find(|name| !view.include.contains(name)) {
            let problem = format!("has options for a join '{name}' that it does not include");
            return Err(Error::invalid(object(), problem, "add it to 'include'"));
        }
        group.source(&view.base)?;
        let mut route = Self {
            view: Some(view.name.clone()),
            filter: view.filter.clone(),
            result_filter: view.result_filter.clone(),
            columns: view.columns.clone(),
            ..Self::of(&view.base)
        };
        if view.kind == View::TEMPORAL_RESAMPLE {
            if !view.include.is_empty() || !view.relationships.is_empty() {
                let remedy = "leave out 'include' and 'relationship', and join in a view over it";
                return Err(Error::invalid(object(), "resamples its base alone", remedy));
            }
            let mut options =
                ResampleOptions { aggregates, ..ResampleOptions::clone(&view.resample) };
            view.options.values().iter().try_for_each(|(name, value)| options.set(name, value))?;
            return Ok(Self { resample: Some(options), ..route });
        }

        let named = view.relationships.iter().map(|name| group.relationship(name));
        let mut unused = named.collect::<Result<Vec<_>>>()?;
        for name in &view.include {
            let link = route.link(group, view, name, &mut unused)?;
            route.links.push(link);
        }
        if let Some(named) = unused.first() {
            let named = described(named);
            let problem = format!(
                "names relationship {named}, which joins none of its members to an earlier one"
            );
            return Err(Error::invalid(
                object(),
                problem,
                "leave it out, or add its members to 'include'",
            ));
        }
        if view.kind == View::TEMPORAL_WINDOW {
            route.windowed(&view.options, &view.window)
        } else {
            Ok(route)
        }
    }

    /// The join of `view` that is called `name`, after the links so far. It takes its relationship
    /// out of those that the view names and has not used, if one of them fits.
    fn link(
        &self,
        group: &LanceGroup,
        view: &View,
        name: &str,
        unused: &mut Vec<&Relationship>,
    ) -> Result<Link> {
        let none = JoinEntry::default();
        let entry = view.joins.get(name).unwrap_or(&none);
        let named = entry.relationship.as_deref().map(|it| group.relationship(it)).transpose()?;
        let source = entry.source.as_deref().or(named.map(|it| it.right.as_str())).unwrap_or(name);
        group.source(source)?;
        if entry.is_transform() {
            let link = Link::transform(name, (&self.base, source), &view.options, entry);
            return link.context(|| format!("in join '{name}'"));
        }
        let kind = entry.kind.as_deref().map(|kind| match kind {
            View::TEMPORAL_WINDOW => Relationship::TEMPORAL_ASOF,
            other => other,
        });
        let kind = kind.or(has_span(&entry.options).then_some(Relationship::TEMPORAL_INTERVAL));
        let given = view.options.overridden_by(&entry.options);

        // A join that gives its own keys starts from the base.
        let placed: Vec<_> = self
            .source_names()
            .take(if entry.options.by.is_some() && named.is_none() { 1 } else { usize::MAX })
            .collect();
        let fits = |it: &&Relationship| {
            it.right == source
                && placed.contains(&it.left.as_str())
                && kind.is_none_or(|kind| it.kind == kind)
        };
        let mut candidates: Vec<_> = match named {
            Some(named) if !fits(&named) => {
                let problem = format!(
                    "cannot join '{source}' to '{}' by relationship {}",
                    placed.join("' or '"),
                    described(named)
                );
                return Err(Error::invalid(
                    format!("view '{}'", view.name),
                    problem,
                    "name another, or give 'by'",
                ));
            }
            Some(named) => vec![named],
            None => unused.extract_if(.., |it| fits(&&**it)).collect(),
        };
        if candidates.is_empty() {
            candidates =
                group.relationships_to(source).filter(|it| it.is_join()).filter(fits).collect();
        }
        let mut stored = match candidates[..] {
            [only] => only.clone(),
            [] if given.by.is_some() => {
                let kind = kind.unwrap_or(implied_type(&given)).to_string();
                Relationship { kind, ..Relationship::between("", &self.base, source) }
            }
            _ => return Err(no_single_link(group, &view.name, source, &placed, &candidates)),
        };
        // Each join of one source has its own name as its prefix.
        stored.options.prefix.take_if(|_| name != source);
        let via = placed.iter().position(|it| *it == stored.left).and_then(|at| at.checked_sub(1));
        let mut link = Link::new(name, via, &stored, &meant_for(&stored.kind, &view.options))?;
        link.relationship.options = link.relationship.options.overridden_by(&entry.options);
        link.columns.clone_from(&entry.columns);
        if entry.is_window() {
            link.aggregate(&entry.options, &entry.window)
                .context(|| format!("in join '{name}'"))?;
        }
        link.checked().context(|| format!("in join '{name}'"))
    }
}

fn no_single_link(
    group: &LanceGroup,
    view: &str,
    member: &str,
    placed: &[&str],
    candidates: &[&Relationship],
) -> Error {
    let view = format!("view '{view}'");
    if !candidates.is_empty() {
        let problem = format!(
            "can join member '{member}' by more than one relationship: {}",
            listed(candidates)
        );
        return Error::invalid(view, problem, "choose with relationships => [...]");
    }
    let all: Vec<_> = group.relationships().collect();
    let problem = format!(
        "has no relationship from '{}' to member '{member}' (the group has: {})",
        placed.join("' or '"),
        listed(&all)
    );
    Error::invalid(
        view,
        problem,
        format!("add one with right => '{member}', reorder 'include', or give the join's 'by'"),
    )
}
