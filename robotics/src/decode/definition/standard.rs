//! The message types that come with ROS 2, for logs that hold no definitions.

use std::collections::HashMap;
use std::sync::{Arc, LazyLock};

use super::{Definition, Line, Name, Types};

static STANDARD: LazyLock<HashMap<Name, Vec<Definition>>> = LazyLock::new(|| {
    let (mut types, mut package) = (HashMap::<_, Vec<_>>::new(), Arc::default());
    let text = include_str!("standard.txt").replace("\n ", " ");
    for entry in text.lines().filter(|it| !it.is_empty() && !it.starts_with('#')) {
        let Some((name, groups)) = entry.split_once(':') else {
            package = entry.into();
            continue;
        };
        let mut lines = Vec::new();
        for group in groups.split(',') {
            let mut words = group.split_whitespace();
            let kind = words.next().unwrap_or_default();
            lines.extend(words.map(|name| Line::new(kind, name)));
        }
        types.entry(Name::within(name, &package)).or_default().push(lines.into());
    }
    types
});

impl Types {
    /// The forms that a standard type has had, the newest first.
    pub fn standard(name: &Name) -> &'static [Definition] {
        STANDARD.get(name).map_or(&[], Vec::as_slice)
    }
}
