//! The views under a route, at any depth.

use std::collections::BTreeSet;

use super::Route;
use crate::{Error, LanceGroup, Result, ResultExt, View};

/// How deep views may nest.
const MAX_DEPTH: usize = 16;
/// A view that is used twice is planned twice, so a few levels could stand for very many.
const MAX_VIEWS: usize = 1024;

impl Route {
    /// Each view under it, once for each use, before those under that. It is an error if they
    /// form a cycle or are over a limit.
    pub fn views_under<'a>(&self, group: &'a LanceGroup) -> Result<Vec<(&'a View, Self)>> {
        let mut path = Vec::from_iter(self.view.as_deref().and_then(|name| group.view(name).ok()));
        let mut found = Vec::new();
        self.descend(group, &mut path, &mut found)?;
        Ok(found)
    }

    fn descend<'a>(
        &self,
        group: &'a LanceGroup,
        path: &mut Vec<&'a View>,
        found: &mut Vec<(&'a View, Self)>,
    ) -> Result<()> {
        for view in self.input_names().filter_map(|name| group.view(name).ok()) {
            let object = || format!("view '{}'", path.first().unwrap_or(&view).name);
            if let Some(at) = path.iter().position(|above| above.name == view.name) {
                let names: Vec<_> =
                    path[at..].iter().chain([&view]).map(|it| it.name.as_str()).collect();
                let problem = format!("is made of itself: {}", names.join(" -> "));
                let remedy = "give one of them another base or source";
                return Err(Error::invalid(format!("view '{}'", view.name), problem, remedy));
            }
            if path.len() >= MAX_DEPTH || found.len() >= MAX_VIEWS {
                return Err(Error::Limit {
                    object: object(),
                    limit: format!("{MAX_DEPTH} levels of views and {MAX_VIEWS} uses of them"),
                    remedy: "write one of them to a member, and build on that".into(),
                });
            }
            let route = Self::view(group, view).context(|| format!("in view '{}'", view.name))?;
            let at = found.len();
            path.push(view);
            route.descend(group, path, found)?;
            path.pop();
            found.insert(at, (view, route));
        }
        Ok(())
    }

    /// The name of every member, view and stored relationship that decides its rows.
    pub fn uses(&self, group: &LanceGroup) -> Result<BTreeSet<String>> {
        let (under, mut names) = (self.views_under(group)?, BTreeSet::new());
        for route in std::iter::once(self).chain(under.iter().map(|(_, route)| route)) {
            names.extend(route.input_names().map(str::to_string));
            let stored = route.links.iter().map(|link| &link.relationship.name);
            names.extend(stored.filter(|name| !name.is_empty()).cloned());
        }
        Ok(names)
    }
}
