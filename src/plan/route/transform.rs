//! A join of type `transform`, which needs no relationship.

use super::Link;
use crate::base::options::{JoinOptions, TransformOptions};
use crate::model::entry::JoinEntry;
use crate::{Error, Relationship, Result};

impl Link {
    /// The transform that `entry` describes, from the edges in `right` to the rows of `left`. Of
    /// the view's `shared` options it takes those that apply.
    pub(super) fn transform(
        name: &str,
        (left, right): (&str, &str),
        shared: &JoinOptions,
        entry: &JoinEntry,
    ) -> Result<Self> {
        let TransformOptions { target_frame: Some(target), source_frame: Some(source) } =
            entry.transform.clone()
        else {
            let remedy = "give both 'target_frame' and 'source_frame'";
            return Err(Error::invalid("the transform", "lacks a frame", remedy));
        };
        let applies = |name: &&str| TransformOptions::JOIN_NAMES.contains(name);
        let others = [
            ("relationship", entry.relationship.is_some()),
            ("columns", entry.columns.is_some()),
            ("aggregates", entry.is_window()),
            ("type", entry.kind.as_deref().is_some_and(|kind| kind != TransformOptions::TYPE)),
        ];
        let others = others.into_iter().filter_map(|(name, is_given)| is_given.then_some(name));
        let mut given = entry.options.values().into_iter().map(|(name, _)| name).chain(others);
        if let Some(name) = given.find(|name| !applies(name)) {
            let problem = format!("cannot take this '{name}'");
            return Err(Error::invalid("the transform", problem, "leave it out"));
        }

        let mut stored = Relationship::between("", left, right);
        for (name, value) in shared.values() {
            match name {
                // Passing over it would use the future without a word.
                "known_at" => {
                    let problem = "cannot take the view's 'known_at', since it interpolates";
                    return Err(Error::invalid(
                        "the transform",
                        problem,
                        "set it for each other join",
                    ));
                }
                _ if applies(&name) => stored.options.set(name, &value)?,
                _ => {}
            }
        }
        let link = Self::new(name, None, &stored, &entry.options)?;
        Ok(Self { frames: Some([target, source]), ..link })
    }
}
