//! Which frames there are, which have ever been whose parent, and where the static edges are.

use std::collections::{BTreeSet, HashMap};

use arrow::array::{ArrayRef, BooleanArray};
use arrow::util::display::array_value_to_string;

use super::{Frame, Lookup};
use crate::keys::{KeyTable, NO_KEY, reduce};
use crate::{Error, Result};

/// How many frames an error lists.
const LISTED_FRAMES: usize = 50;

/// The shape of a transform tree over all its keys and times. It keeps no pose.
#[derive(Default)]
pub struct Tree {
    keys: KeyTable,
    frames: KeyTable,
    nodes: Vec<Node>,
    /// The position and the parent of the last static edge of each key and child frame.
    statics: HashMap<(u32, u32), (u64, u32)>,
    rows: u64,
}

#[derive(Default)]
struct Node {
    name: String,
    parents: BTreeSet<u32>,
    /// Its parent in the last edge that is not static.
    last_moving_parent: Option<u32>,
}

impl Tree {
    /// Adds the next edges. One with a NULL frame is none.
    pub fn push(
        &mut self,
        keys: &[ArrayRef],
        [parents, children]: [&ArrayRef; 2],
        is_static: Option<&BooleanArray>,
    ) -> Result<()> {
        let (parents, children) = (self.intern(parents)?, self.intern(children)?);
        let is_static = is_static.filter(|it| it.true_count() > 0);
        let keys = match is_static {
            Some(_) => reduce(keys, children.len(), |key| self.keys.intern(key))?,
            None => Vec::new(),
        };
        let mut flags = is_static.into_iter().flatten();
        for (row, (&parent, &child)) in parents.iter().zip(&children).enumerate() {
            let is_static = flags.next() == Some(Some(true));
            let Some(node) = self.nodes.get_mut(child as usize).filter(|_| parent != NO_KEY) else {
                continue;
            };
            if is_static {
                node.parents.insert(parent);
                self.statics.insert((keys[row], child), (self.rows + row as u64, parent));
            } else if node.last_moving_parent.replace(parent) != Some(parent) {
                node.parents.insert(parent);
            }
        }
        self.rows += children.len() as u64;
        Ok(())
    }

    fn intern(&mut self, names: &ArrayRef) -> Result<Vec<u32>> {
        let ids = reduce(std::slice::from_ref(names), names.len(), |it| self.frames.intern(it))?;
        self.nodes.resize_with(self.frames.len(), Node::default);
        for (row, id) in ids.iter().enumerate() {
            if let Some(node) = self.nodes.get_mut(*id as usize).filter(|it| it.name.is_empty()) {
                node.name = array_value_to_string(names, row)?;
            }
        }
        Ok(ids)
    }

    /// The lookup of the pose of `source` in `target`. A leading slash in either does not count.
    pub fn lookup(self, target: &str, source: &str) -> Result<Lookup> {
        let ends = [self.find(source)?, self.find(target)?];
        let [above_source, above_target] = ends.map(|frame| self.ancestors(frame));
        if above_source.is_disjoint(&above_target) {
            return Err(Error::Frames(format!(
                "the frames '{source}' and '{target}' are not connected; '{source}' hangs from {}, \
                 and '{target}' from {}; the frames are {}",
                self.listed(above_source.into_iter().filter(|it| self.is_root(*it))),
                self.listed(above_target.into_iter().filter(|it| self.is_root(*it))),
                self.listed(0..self.nodes.len() as u32),
            )));
        }
        // From where two fixed lines of parents meet, no edge matters.
        let [first, second] = ends.map(|frame| self.line(frame));
        let (on_first, on_second): (BTreeSet<_>, BTreeSet<_>) =
            (first.iter().copied().collect(), second.iter().copied().collect());
        let meeting = first.iter().find(|it| on_second.contains(it)).copied();
        let used: BTreeSet<u32> = match meeting {
            Some(meeting) => {
                (&on_first ^ &on_second).into_iter().chain(ends).chain([meeting]).collect()
            }
            None => &above_source | &above_target,
        };
        let places: HashMap<u32, u32> = used.iter().copied().zip(0..).collect();
        let place = |id: &u32| places.get(id).copied().unwrap_or(NO_KEY);

        let (mut frames, mut moving) = (Vec::new(), Vec::new());
        for id in &used {
            let node = &self.nodes[*id as usize];
            let is_moving = node.last_moving_parent.is_some() && Some(*id) != meeting;
            frames.push(Frame {
                moving: is_moving.then_some(moving.len()),
                parent: node.parents.first().filter(|_| node.parents.len() == 1).map(place),
            });
            moving.extend(is_moving.then(|| node.name.clone()));
        }
        let mut statics = vec![None; self.keys.len() * frames.len()];
        let mut static_rows = Vec::new();
        for (&(key, child), (row, parent)) in &self.statics {
            if key != NO_KEY && place(&child) != NO_KEY && Some(child) != meeting {
                let slot = key as usize * frames.len() + place(&child) as usize;
                statics[slot] = Some((static_rows.len() as u32, place(parent)));
                static_rows.push(*row);
            }
        }
        Ok(Lookup {
            ends: ends.map(|frame| place(&frame)),
            places: (0..self.nodes.len() as u32).map(|id| place(&id)).collect(),
            keys: self.keys,
            names: self.frames,
            frames,
            moving,
            statics,
            static_rows,
        })
    }

    fn find(&self, name: &str) -> Result<u32> {
        let bare = |name: &'_ str| name.strip_prefix('/').unwrap_or(name).to_string();
        let exact = self.nodes.iter().position(|it| it.name == name);
        let found = exact.or_else(|| self.nodes.iter().position(|it| bare(&it.name) == bare(name)));
        found.map(|id| id as u32).ok_or_else(|| {
            let known = self.listed(0..self.nodes.len() as u32);
            Error::Frames(format!("the frame '{name}' does not exist; the frames are {known}"))
        })
    }

    fn is_root(&self, frame: u32) -> bool {
        self.nodes[frame as usize].parents.is_empty()
    }

    /// `frame` and all that have ever been above it.
    fn ancestors(&self, frame: u32) -> BTreeSet<u32> {
        let (mut found, mut pending) = (BTreeSet::from([frame]), vec![frame]);
        while let Some(frame) = pending.pop() {
            pending
                .extend(self.nodes[frame as usize].parents.iter().filter(|it| found.insert(**it)));
        }
        found
    }

    /// `frame` and those above it, as far as each has had only one parent.
    fn line(&self, frame: u32) -> Vec<u32> {
        let mut seen = BTreeSet::from([frame]);
        let parent = |frame: &u32| {
            let parents = &self.nodes[*frame as usize].parents;
            parents.first().copied().filter(|it| parents.len() == 1 && seen.insert(*it))
        };
        std::iter::successors(Some(frame), parent).collect()
    }

    fn listed(&self, frames: impl Iterator<Item = u32>) -> String {
        let mut names: Vec<_> = frames.map(|id| self.nodes[id as usize].name.as_str()).collect();
        names.sort_unstable();
        match names.len() {
            0 => "none".into(),
            1..=LISTED_FRAMES => names.join(", "),
            all => {
                format!("{} and {} more", names[..LISTED_FRAMES].join(", "), all - LISTED_FRAMES)
            }
        }
    }
}
