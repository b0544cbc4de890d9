//! Groups by name, in a directory or REST namespace of `lance-namespace`.
//!
//! A catalog knows only namespaces and tables, so a group is entered as its manifest table.
//! [`place`] resolves names, and [`Catalog`] makes the calls. Nothing is cached between calls.

pub(crate) mod list;
pub(crate) mod member;
mod place;
mod register;

use futures::FutureExt;

pub(crate) use place::Place;

pub(crate) use crate::store::namespace::{Catalog, Listed, Name};
use crate::store::storage::concurrently;
use crate::{Context, Result};

/// What a dotted name stands for. `group` is the name by which that group opens.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Named {
    /// `robot_logs.run_001`
    Group { group: String },
    /// `robot_logs.run_001.camera`
    Member { group: String, member: String },
    /// `robot_logs.run_001.views.camera_with_imu`
    View { group: String, view: String },
}

/// What the name with these parts stands for in the context's namespace, or `None` if it is not
/// ours. A lone part is split at its dots.
///
/// Without a namespace, or for a name without a dot, nothing is read. A name under a group is ours
/// whether or not the group has such a member or view. If two groups fit, the longer name wins.
pub async fn lookup(parts: &[impl AsRef<str> + Sync], context: &Context) -> Result<Option<Named>> {
    let parts: Vec<&str> = match parts {
        [whole] if Name::is_meant(whole.as_ref()) => whole.as_ref().split('.').collect(),
        _ => parts.iter().map(AsRef::as_ref).collect(),
    };
    let readings = readings(&parts);
    if readings.is_empty() {
        return Ok(None);
    }
    let Some(catalog) = &Catalog::of(context).boxed().await? else { return Ok(None) };
    let mut tasks = Vec::new();
    for (name, named) in readings {
        let task = async move {
            let Some(place) = Place::find(catalog, &name, context).await? else { return Ok(None) };
            Ok(place.holds_group(context).await?.then_some(named))
        };
        tasks.push(task.boxed());
    }
    Ok(concurrently(tasks).await?.into_iter().flatten().next())
}

/// Each group that `parts` could lead through, with what they would then mean.
fn readings(parts: &[&str]) -> Vec<(Name, Named)> {
    let [front @ .., before, last] = parts else { return Vec::new() };
    let name = |parts: &[&str]| Name::of(parts.iter().copied()).filter(|_| !parts.is_empty());
    let mut readings = Vec::new();
    if let Some(name) = name(parts) {
        readings.push((name.clone(), Named::Group { group: name.to_string() }));
    }
    if let Some(name) = name(&parts[..parts.len() - 1]) {
        let (group, member) = (name.to_string(), last.to_string());
        readings.push((name, Named::Member { group, member }));
    }
    if let Some(name) = name(front).filter(|_| before.eq_ignore_ascii_case("views")) {
        let (group, view) = (name.to_string(), last.to_string());
        readings.push((name, Named::View { group, view }));
    }
    readings
}
