//! Decides which members a query joins, in which order and by which relationships.

use super::JoinRequest;
use crate::base::options::{JoinOptions, ResampleOptions, WindowOptions};
use crate::{Error, LanceGroup, Relationship, Result, View};

/// A base member and the joins that follow it, by name.
pub(super) struct Route {
    pub base: String,
    pub links: Vec<Link>,
}

/// One join of a route.
pub(super) struct Link {
    /// The left side: 0 for the base, or one more than the index of the link that brought it in.
    pub left: usize,
    /// With the query's overrides applied.
    pub relationship: Relationship,
    /// The left side is a grid of times over the right.
    pub resample: Option<ResampleOptions>,
    /// The right rows are aggregated instead of matched.
    pub window: Option<WindowOptions>,
}

/// Whether rows can be joined by it, as opposed to lineage and to types that we do not know.
pub(super) fn is_join(relationship: &Relationship) -> bool {
    [Relationship::TEMPORAL_ASOF, Relationship::FOREIGN_KEY].contains(&relationship.kind.as_str())
}

impl Route {
    pub fn member(group: &LanceGroup, name: &str) -> Result<Self> {
        Ok(Self { base: group.member(name)?.name.clone(), links: Vec::new() })
    }

    pub fn relationship(relationship: &Relationship) -> Result<Self> {
        let link = Link::new(0, relationship, &JoinOptions::default())?;
        Ok(Self { base: relationship.left.clone(), links: vec![link] })
    }

    pub fn join(group: &LanceGroup, request: &JoinRequest) -> Result<Self> {
        for member in [&request.left, &request.right].into_iter().flatten() {
            group.member(member)?;
        }
        let stored = match (&request.relationship, &request.left, &request.right) {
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
            _ => {
                let names: Vec<_> = group.relationships().filter(|r| is_join(r)).collect();
                let remedy =
                    format!("give 'relationship' ({}), or both 'left' and 'right'", listed(&names));
                return Err(Error::invalid("the join", "does not say what to join", remedy));
            }
        };
        let link = Link::new(0, &stored, &request.options)?;
        Ok(Self { base: stored.left, links: vec![link] })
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
        for (kind, given) in [
            (View::TEMPORAL_RESAMPLE, view.resample.values()),
            (View::TEMPORAL_WINDOW, view.window.values()),
        ] {
            if let Some((option, _)) = given.first().filter(|_| view.kind != kind) {
                let problem =
                    format!("has '{option}', which a view of type {} does not take", view.kind);
                return Err(Error::invalid(object(), problem, format!("set type => '{kind}'")));
            }
        }
        if view.kind == View::TEMPORAL_RESAMPLE {
            return Self::resampled_view(group, view);
        }
        let mut route = Self::member(group, &view.base)?;
        let named = view.relationships.iter().map(|name| group.relationship(name));
        let mut unused = named.collect::<Result<Vec<_>>>()?;
        let mut placed = vec![view.base.as_str()];
        for member in &view.include {
            group.member(member)?;
            let links = |r: &&Relationship| r.right == *member && placed.contains(&r.left.as_str());
            let mut candidates: Vec<_> = unused.extract_if(.., |r| links(&&**r)).collect();
            if candidates.is_empty() {
                candidates =
                    group.relationships_to(member).filter(|r| is_join(r)).filter(links).collect();
            }
            let [relationship] = candidates[..] else {
                return Err(no_single_link(group, &object(), member, &placed, &candidates));
            };
            let left = placed.iter().position(|name| *name == relationship.left).unwrap_or(0);
            route.links.push(Link::new(left, relationship, &view.options)?);
            placed.push(member);
        }
        if let Some(named) = unused.first() {
            let problem = format!(
                "names relationship {}, which joins none of its members to an earlier one",
                described(named)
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
}

impl Link {
    fn new(left: usize, stored: &Relationship, overrides: &JoinOptions) -> Result<Self> {
        if !is_join(stored) {
            let problem = format!("has type '{}', which cannot be joined by", stored.kind);
            let remedy = "use a relationship of type temporal_asof or foreign_key";
            return Err(Error::invalid(format!("relationship '{}'", stored.name), problem, remedy));
        }
        stored.check_usable()?;
        let mut relationship = stored.clone();
        relationship.options = stored.options.overridden_by(overrides);
        Ok(Self { left, relationship, resample: None, window: None })
    }
}

/// The relationship from `left` to `right`, or a blank one if there is none.
fn between(
    group: &LanceGroup,
    left: &str,
    right: &str,
    given: &JoinOptions,
) -> Result<Relationship> {
    let from = |a: &str, b: &str| -> Vec<&Relationship> {
        group.relationships_to(b).filter(|r| is_join(r) && r.left == a).collect()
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
        let merged = Link::new(0, stored, given).ok()?.relationship.normalized();
        Some((merged.kind, merged.options, merged.foreign))
    };
    if candidates.iter().any(|other| effect(other) != effect(first)) {
        let problem = format!("are linked by more than one relationship: {}", listed(&candidates));
        let object = format!("members '{left}' and '{right}'");
        return Err(Error::invalid(object, problem, "choose one with 'relationship'"));
    }
    Ok(first.clone())
}

fn other_members(relationship: &Relationship, left: &str, right: &str) -> Error {
    let Relationship { name, left: from, right: to, .. } = relationship;
    Error::invalid(
        format!("relationship '{name}'"),
        format!("joins '{from}' to '{to}', not '{left}' to '{right}'"),
        "use its own left and right, or spell out an ad hoc join with 'by' and no 'relationship'",
    )
}

fn no_single_link(
    group: &LanceGroup,
    view: &str,
    member: &str,
    placed: &[&str],
    candidates: &[&Relationship],
) -> Error {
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
    Error::invalid(view, problem, format!("add one with right => '{member}', or reorder 'include'"))
}

fn described(relationship: &Relationship) -> String {
    format!("{} ({} to {})", relationship.name, relationship.left, relationship.right)
}

fn listed(relationships: &[&Relationship]) -> String {
    const SHOWN: usize = 20;
    let names: Vec<_> = relationships.iter().take(SHOWN).map(|r| described(r)).collect();
    match relationships.len() {
        0 => "none".to_string(),
        1..=SHOWN => names.join(", "),
        all => format!("{} and {} more", names.join(", "), all - SHOWN),
    }
}
