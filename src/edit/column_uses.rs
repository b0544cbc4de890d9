//! The places in a relationship or view that name a member's column.

use crate::base::options::JoinOptions;
use crate::model::entry::Entry;
use crate::{Relationship, View};

#[derive(Clone, Copy)]
pub(super) enum Slot {
    LeftKey(usize),
    RightKey(usize),
    LeftTime,
    RightTime,
    /// The time column of a resampling.
    Time,
    Aggregate(usize),
    /// An item of `quaternions`, or one of the names between its commas.
    Quaternion(usize, Option<usize>),
}

pub(super) struct ColumnUse {
    pub member: String,
    pub slot: Slot,
    pub name: String,
}

/// The columns that an entry's own options name. A name with commas counts whole and in parts.
pub(super) fn column_uses(entry: &Entry) -> Vec<ColumnUse> {
    let (options, left, rights, has_times) = match entry {
        Entry::Relationship(it) if it.is_understood() => {
            let has_times = it.kind == Relationship::TEMPORAL_ASOF;
            (&it.options, &it.left, std::slice::from_ref(&it.right), has_times)
        }
        Entry::View(it) if it.is_understood() => (&it.options, &it.base, &*it.include, false),
        _ => return Vec::new(),
    };
    let mut uses = Vec::new();
    let mut add = |member: &str, slot, name: &str| {
        uses.push(ColumnUse { member: member.to_string(), slot, name: name.to_string() });
    };
    for (at, key) in options.left_keys().iter().enumerate() {
        add(left, Slot::LeftKey(at), key);
    }
    if has_times || options.left_time.is_some() {
        add(left, Slot::LeftTime, options.left_time_column());
    }
    for right in rights {
        for (at, key) in options.right_keys().iter().enumerate() {
            add(right, Slot::RightKey(at), key);
        }
        if has_times || options.right_time.is_some() {
            add(right, Slot::RightTime, options.right_time_column());
        }
    }

    // The members whose values are computed with.
    let (mut sampled, mut aggregates) = (rights, &[][..]);
    if let Entry::View(view) = entry {
        aggregates = view.window.aggregates.as_deref().unwrap_or_default();
        if view.kind == View::TEMPORAL_RESAMPLE {
            let time = view.resample.time.as_deref().unwrap_or(options.left_time_column());
            add(left, Slot::Time, time);
            sampled = std::slice::from_ref(left);
        }
    }
    for member in sampled {
        for (at, aggregate) in aggregates.iter().enumerate() {
            aggregate.column.iter().for_each(|name| add(member, Slot::Aggregate(at), name));
        }
        for (at, names) in options.quaternions.iter().flatten().enumerate() {
            add(member, Slot::Quaternion(at, None), names);
            for (part, name) in names.split(',').enumerate().filter(|_| names.contains(',')) {
                add(member, Slot::Quaternion(at, Some(part)), name.trim());
            }
        }
    }
    uses
}

impl Slot {
    /// Puts `name` in this place of `entry`, which [`column_uses`] found there.
    pub fn rename(self, entry: &mut Entry, name: String) {
        match (self, entry) {
            (Self::Time, Entry::View(view)) => view.resample.time = Some(name),
            (Self::Aggregate(at), Entry::View(view)) => {
                if let Some(aggregates) = &mut view.window.aggregates {
                    aggregates[at].column = Some(name);
                }
            }
            (_, Entry::View(view)) => self.rename_option(&mut view.options, name),
            (_, Entry::Relationship(it)) => self.rename_option(&mut it.options, name),
            _ => {}
        }
    }

    fn rename_option(self, options: &mut JoinOptions, name: String) {
        let (mut left, mut right) = (options.left_keys().to_vec(), options.right_keys().to_vec());
        match self {
            Self::Time | Self::Aggregate(_) => return,
            Self::LeftTime => return options.left_time = Some(name),
            Self::RightTime => return options.right_time = Some(name),
            Self::Quaternion(at, part) => {
                if let Some(all) = &mut options.quaternions {
                    let mut parts: Vec<_> = all[at].split(',').collect();
                    match part {
                        Some(part) => parts[part] = &name,
                        None => parts = vec![&name],
                    }
                    all[at] = parts.join(",");
                }
                return;
            }
            Self::LeftKey(at) => left[at] = name,
            Self::RightKey(at) => right[at] = name,
        }
        options.right_by = (right != left).then_some(right);
        if options.by.is_some() {
            options.by = Some(left);
        }
    }
}
