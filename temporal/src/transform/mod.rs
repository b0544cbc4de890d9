//! The pose of one frame in another, from a tree of frames whose edges move. The rules are tf2's.
//!
//! ```text
//!          map                The pose of `camera` in `dock` at a time is found by walking up from
//!         /   \               both to where they meet, here `map`. A static edge is valid at any
//!      odom    dock           time. Another is interpolated between its rows around that time, and
//!       |                     has no value before its first row or after its last.
//!      base --- camera
//! ```
//!
//! One pass over the edges gives their [`Tree`], and that a [`Lookup`]. Each left row is then one
//! probe of an interpolating sweep for each moving edge, whose child frame is its last key.

mod pose;
mod tree;

use arrow::array::{Array, ArrayRef};

use self::pose::Pose;
pub use self::pose::{Poses, vector_type};
pub use self::tree::Tree;
use crate::Result;
use crate::asof::Events;
use crate::interpolate::Around;
use crate::keys::{KeyTable, NO_KEY, reduce};

/// The part of a tree that can lie between two frames. Frames go by their place in it.
pub struct Lookup {
    /// The source and the target.
    ends: [u32; 2],
    frames: Vec<Frame>,
    moving: Vec<String>,
    /// The place of each frame of the whole tree, by its number among `names`.
    places: Vec<u32>,
    names: KeyTable,
    keys: KeyTable,
    /// For each key and frame, its static edge among `static_rows`, and its parent.
    statics: Vec<Option<(u32, u32)>>,
    static_rows: Vec<u64>,
}

struct Frame {
    /// Its place among the moving frames, if it is one.
    moving: Option<usize>,
    /// Its parent, if it has only ever had one.
    parent: Option<u32>,
}

/// What a sweep found for the moving edges: all left rows for the first, then for the second.
pub struct Moving<'a> {
    pub around: &'a Around,
    /// The poses at [`Around::pairs`].
    pub poses: &'a Poses,
    /// The parent frames there, if the lookup [is re-parented](Lookup::is_reparented).
    pub parents: Option<&'a ArrayRef>,
}

/// One step up the tree.
#[derive(Clone, Copy)]
enum Edge {
    Static(usize),
    /// Two of the moving poses, and how far to go from one to the other.
    Moving(usize, usize, f64),
}

impl Lookup {
    /// The child frames of the moving edges.
    pub fn moving_frames(&self) -> &[String] {
        &self.moving
    }

    /// Whether a moving frame has had several parents.
    pub fn is_reparented(&self) -> bool {
        self.frames.iter().any(|frame| frame.moving.is_some() && frame.parent.is_none())
    }

    /// The positions of the static edges.
    pub fn static_rows(&self) -> &[u64] {
        &self.static_rows
    }

    /// The translation and the rotation for each of the `left` rows. `statics` are the poses at
    /// [`Self::static_rows`].
    pub fn poses(
        &self,
        left: &[Events],
        moving: &Moving,
        statics: &Poses,
    ) -> Result<[ArrayRef; 2]> {
        let (mut keys, mut is_timed) = (Vec::new(), Vec::new());
        for Events { times, keys: columns } in left {
            keys.append(&mut reduce(columns, times.len(), |key| self.keys.find(key))?);
            let nulls = times.logical_nulls();
            is_timed.extend(
                (0..times.len()).map(|row| nulls.as_ref().is_none_or(|it| it.is_valid(row))),
            );
        }
        let place = |name: &[u8]| {
            self.places.get(self.names.find(name) as usize).copied().unwrap_or(NO_KEY)
        };
        let parents = moving.parents.map(|it| reduce(std::slice::from_ref(it), it.len(), place));
        let parents = parents.transpose()?.unwrap_or_default();

        // The edge above `frame` at the time of `row`, and the frame that it leads to.
        let up = |row: usize, frame: u32| {
            let Frame { moving: number, parent } = self.frames.get(frame as usize)?;
            let slot = (keys[row] as usize)
                .saturating_mul(self.frames.len())
                .saturating_add(frame as usize);
            if let Some(&Some((edge, parent))) = self.statics.get(slot) {
                return Some((Edge::Static(edge as usize), parent));
            }
            let probe = (*number)? * keys.len() + row;
            let weight = Some(moving.around.weights[probe]).filter(|it| !it.is_nan())?;
            let (behind, ahead) = (2 * probe, 2 * probe + 1);
            Some(match parent {
                Some(parent) => (Edge::Moving(behind, ahead, weight), *parent),
                None if parents[behind] == parents[ahead] => {
                    (Edge::Moving(behind, ahead, weight), parents[behind])
                }
                // Poses in different parents cannot be blended, so the earlier one holds.
                None => (Edge::Moving(behind, behind, 0.0), parents[behind]),
            })
        };
        let pose = |edge: &Edge| match *edge {
            Edge::Static(at) => statics.between(at, at, 0.0),
            Edge::Moving(behind, ahead, weight) => moving.poses.between(behind, ahead, weight),
        };
        // The pose at the foot of `edges` in the frame at their top.
        let climb = |edges: &[Edge]| match edges.split_first() {
            None => Some(Pose::IDENTITY),
            Some((first, rest)) => {
                rest.iter().try_fold(pose(first)?, |below, it| Some(pose(it)?.then(&below)))
            }
        };

        let (mut from_source, mut from_target) = (Vec::new(), Vec::new());
        // For each frame, the last row for which it lay above the source, and by how many edges.
        let mut reached = vec![(usize::MAX, 0); self.frames.len()];
        pose::columns((0..keys.len()).map(|row| {
            let [mut source, mut target] = self.ends;
            from_source.clear();
            from_target.clear();
            while let Some(mark) = reached.get_mut(source as usize).filter(|it| it.0 != row) {
                *mark = (row, from_source.len());
                let Some((edge, parent)) = up(row, source) else { break };
                from_source.push(edge);
                source = parent;
            }
            while reached.get(target as usize)?.0 != row {
                // A walk that is longer than the tree goes round a loop.
                let (edge, parent) =
                    up(row, target).filter(|_| from_target.len() < self.frames.len())?;
                from_target.push(edge);
                target = parent;
            }
            let below =
                climb(&from_source[..reached[target as usize].1]).filter(|_| is_timed[row])?;
            if from_target.is_empty() {
                Some(below)
            } else {
                Some(climb(&from_target)?.inverse().then(&below))
            }
        }))
    }
}
