//! The places in a relationship, view or check that name a member's column, directly or through views.
//!
//! Names are traced without any schema, since an old pin may be gone. A name such as `imu_ax` thus
//! counts for each column that it could be, and those that do not exist come to nothing.

use std::cell::RefCell;
use std::collections::HashMap;

use crate::base::options::{Aggregate, JoinOptions, Value, WindowOptions};
use crate::exec::expr::{column_paths, quoted, rename_columns, select_item};
use crate::model::entry::Entry;
use crate::plan::route::{Link, Route, meant_for};
use crate::{LanceGroup, Relationship, View};

/// A member's column or nested field.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) struct ColumnUse {
    pub member: String,
    pub name: String,
}

/// The columns that the options of `entry` name in `group`.
pub(super) fn column_uses(entry: &Entry, group: &LanceGroup) -> Vec<ColumnUse> {
    if !matches!(entry, Entry::Relationship(_) | Entry::View(_) | Entry::Check(_)) {
        return Vec::new();
    }
    let uses = RefCell::new(Vec::new());
    let note = |found: ColumnUse| {
        let mut uses = uses.borrow_mut();
        if !uses.contains(&found) {
            uses.push(found);
        }
        None
    };
    Names { group, new_name: &note }.in_entry(&mut entry.clone());
    uses.into_inner()
}

/// Gives the columns that `entry` names in `group` their new names, all at once.
pub(super) fn rename(entry: &mut Entry, group: &LanceGroup, renamed: &HashMap<ColumnUse, String>) {
    if !renamed.is_empty() {
        Names { group, new_name: &|found| renamed.get(&found).cloned() }.in_entry(entry);
    }
}

/// Goes through every name, and replaces those that have a new one.
struct Names<'a> {
    group: &'a LanceGroup,
    new_name: &'a dyn Fn(ColumnUse) -> Option<String>,
}

/// Gives the new name of a column, if it has one.
type Scope<'a> = &'a dyn Fn(&str) -> Option<String>;

impl Names<'_> {
    fn in_entry(&self, entry: &mut Entry) {
        let is_sound = |route: &Route| route.views_under(self.group).is_ok();
        match entry {
            Entry::Relationship(it)
                if it.is_understood()
                    && is_sound(&Route::of(&it.left))
                    && is_sound(&Route::of(&it.right)) =>
            {
                let has_times = it.is_temporal();
                self.in_options(&mut it.options, &it.left, &[&it.right], has_times);
            }
            Entry::View(view) if view.is_understood() => {
                if let Some(route) = Route::view(self.group, view).ok().filter(is_sound) {
                    self.in_view(view, &route);
                }
            }
            Entry::Check(check)
                if self.group.source(&check.target).is_ok()
                    && is_sound(&Route::of(&check.target)) =>
            {
                let target = check.target.clone();
                let scope = |name: &str| self.of(&target, name);
                check.condition.iter_mut().for_each(|sql| in_expression(sql, &scope));
                for name in check.unique_key.iter_mut().flatten() {
                    *name = scope(name).unwrap_or_else(|| name.clone());
                }
            }
            _ => {}
        }
    }

    fn in_view(&self, view: &mut View, route: &Route) {
        let (base, joined) =
            (|it: &str| self.of(&route.base, it), |it: &str| self.joined(route, it));
        view.filter.iter_mut().for_each(|sql| in_expression(sql, &base));
        view.result_filter.iter_mut().for_each(|sql| in_expression(sql, &joined));
        view.columns.iter_mut().for_each(|item| in_item(item, &joined));
        let rights: Vec<&str> =
            route.links.iter().map(|it| it.relationship.right.as_str()).collect();
        if let Some(right) = rights.first() {
            in_window(&mut view.window, &|name| self.of(right, name));
        }

        if route.resample.is_some() {
            in_window(&mut view.window, &base);
            let time = view.resample.time.as_deref().unwrap_or(view.options.left_time_column());
            view.resample.time = base(time).or(view.resample.time.take());
            self.in_options(&mut view.options, &route.base, &[&route.base], false);
        } else if view.joins.is_empty()
            && route.links.iter().all(|it| !it.relationship.name.is_empty())
        {
            self.in_options(&mut view.options, &route.base, &rights, false);
        } else {
            route.links.iter().for_each(|link| self.in_join(view, link));
        }
    }

    /// A new name goes into the join's own entry, since the view's options serve other joins too.
    fn in_join(&self, view: &mut View, link: &Link) {
        let Relationship { name, kind, left, right, options, .. } = &link.relationship;
        let mut entry = view.joins.get(&link.name).cloned().unwrap_or_default();
        let (unchanged, mut before) =
            (entry.clone(), meant_for(kind, &view.options).overridden_by(&entry.options));
        if before.by.is_some() {
            before.right_by = Some(options.right_keys().to_vec());
        }
        let mut after = before.clone();
        let has_times = name.is_empty() && link.relationship.is_temporal();
        self.in_options(&mut after, left, &[right], has_times);
        if (after.left_keys(), after.right_keys()) != (before.left_keys(), before.right_keys()) {
            entry.options.by.clone_from(&after.by);
            entry.options.right_by.clone_from(&after.right_by);
        }
        let old: Vec<(&str, Value)> = before.values();
        for (option, value) in after.values().into_iter().filter(|option| !old.contains(option)) {
            // A value that options gave is one that they take.
            _ = entry.options.set(option, &value);
        }
        let scope = |name: &str| self.of(right, name);
        entry.columns.iter_mut().flatten().for_each(|item| in_item(item, &scope));
        in_window(&mut entry.window, &scope);
        if entry != unchanged {
            view.joins.insert(link.name.clone(), entry);
        }
    }

    /// If the join `has_times`, its time columns count even where they are left at the default.
    fn in_options(&self, options: &mut JoinOptions, left: &str, rights: &[&str], has_times: bool) {
        let left = |name: &str| self.of(left, name);
        let right = |name: &str| rights.iter().filter_map(|right| self.of(right, name)).next_back();
        let each = |names: &[String], scope: Scope| -> Vec<String> {
            names.iter().map(|name| scope(name).unwrap_or_else(|| name.clone())).collect()
        };
        let keys = (each(options.left_keys(), &left), each(options.right_keys(), &right));
        if (&keys.0[..], &keys.1[..]) != (options.left_keys(), options.right_keys()) {
            options.right_by = (keys.1 != keys.0).then_some(keys.1);
            options.by = options.by.take().map(|_| keys.0);
        }
        if has_times || options.left_time.is_some() {
            options.left_time = left(options.left_time_column()).or(options.left_time.take());
        }
        if options.right_start.is_none() && (has_times || options.right_time.is_some()) {
            options.right_time = right(options.right_time_column()).or(options.right_time.take());
        }
        let follow = |column: &mut Option<String>, scope: Scope| {
            *column = column.as_deref().and_then(scope).or(column.take());
        };
        follow(&mut options.left_known_at, &left);
        for column in [
            &mut options.known_at,
            &mut options.tie_by,
            &mut options.right_start,
            &mut options.right_end,
        ] {
            follow(column, &right);
        }
        // A name with commas counts whole and in parts.
        for names in options.quaternions.iter_mut().flatten() {
            let parts =
                names.split(',').map(|part| right(part.trim()).unwrap_or_else(|| part.into()));
            *names = right(names).unwrap_or_else(|| parts.collect::<Vec<_>>().join(","));
        }
        options.right_filter.iter_mut().for_each(|sql| in_expression(sql, &right));
    }

    /// The new name of the column `name` of the member or view `source`.
    fn of(&self, source: &str, name: &str) -> Option<String> {
        let Ok(view) = self.group.view(source) else {
            return (self.new_name)(ColumnUse { member: source.into(), name: name.into() });
        };
        let route = Route::view(self.group, view).ok()?;
        (route.columns.is_empty() || lists(&route.columns, name))
            .then(|| self.joined(&route, name))?
    }

    /// The new name of the column `name` of `route`, after its joins.
    fn joined(&self, route: &Route, name: &str) -> Option<String> {
        let in_link = |link: &Link| {
            let (prefix, Relationship { right, options, .. }) = (link.prefix(), &link.relationship);
            if let Some(window) = &link.window {
                return self.aggregated(window.aggregates.as_ref()?, right, &prefix, name);
            }
            let own = strip(name, &prefix)?;
            let is_given = match &link.columns {
                Some(items) => lists(items, own),
                None => !lists(options.right_keys(), own),
            };
            is_given.then(|| self.of(right, own))?.map(|new| prefix + &new)
        };
        let in_bars = || {
            self.aggregated(route.resample.as_ref()?.aggregates.as_ref()?, &route.base, "", name)
        };
        self.of(&route.base, name).or_else(|| route.links.iter().find_map(in_link)).or_else(in_bars)
    }

    /// The new name of the column `name`, if it is named after one of `all` over `source`.
    fn aggregated(
        &self,
        all: &[Aggregate],
        source: &str,
        prefix: &str,
        name: &str,
    ) -> Option<String> {
        let old = all.iter().find(|it| it.alias.is_none() && it.name(prefix) == name)?;
        let mut new = old.clone();
        in_aggregate(&mut new, &|name| self.of(source, name));
        (new != *old).then(|| new.name(prefix))
    }
}

fn in_expression(sql: &mut String, scope: Scope) {
    let new_path =
        |path: &[String]| Some(scope(&path.join("."))?.split('.').map(String::from).collect());
    // Validation says what is wrong with an expression that cannot be parsed.
    if let Ok(renamed) = rename_columns(sql, &new_path) {
        *sql = renamed;
    }
}

/// An item of `columns`. One with `AS` keeps the name that it gives.
fn in_item(item: &mut String, scope: Scope) {
    if let Some(new) = scope(item) {
        *item = new;
    } else if let Ok((before, alias)) = select_item(item) {
        let mut sql = before.clone();
        in_expression(&mut sql, scope);
        if sql != before {
            *item =
                alias.map_or_else(|| sql.clone(), |alias| format!("{sql} AS {}", quoted(&alias)));
        }
    }
}

fn in_window(window: &mut WindowOptions, scope: Scope) {
    window.aggregates.iter_mut().flatten().for_each(|aggregate| in_aggregate(aggregate, scope));
}

fn in_aggregate(aggregate: &mut Aggregate, scope: Scope) {
    let Some(column) = &mut aggregate.column else { return };
    match scope(column) {
        Some(new) => (*column, aggregate.is_expression) = (new, false),
        None if aggregate.is_expression => in_expression(column, scope),
        None => {}
    }
}

/// Whether `items` give the column that `name` is, or is a field of, under its own name.
fn lists(items: &[String], name: &str) -> bool {
    let is_it = |column: &str| {
        strip(name, column).is_some_and(|rest| rest.is_empty() || rest.starts_with('.'))
    };
    let unquoted = |item: &str| match select_item(item) {
        Ok((sql, None)) => column_paths(&sql).ok()?.pop()?.pop(),
        _ => None,
    };
    items.iter().any(|item| {
        is_it(item) || (item.starts_with(['"', '`']) && unquoted(item).is_some_and(|it| is_it(&it)))
    })
}

/// `name` without `prefix`, in any case.
fn strip<'a>(name: &'a str, prefix: &str) -> Option<&'a str> {
    let (head, rest) = name.split_at_checked(prefix.len())?;
    head.eq_ignore_ascii_case(prefix).then_some(rest)
}
