//! The modules of `src/` form layers, and each uses only its own and those below it.

use std::collections::HashMap;
use std::fs;
use std::path::{Path, PathBuf};

/// Lowest first.
const LAYERS: [&str; 7] = ["base", "model", "store", "catalog", "exec", "plan", "edit"];

fn sources(folder: &Path) -> Vec<PathBuf> {
    let paths = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    paths.flat_map(|path| if path.is_dir() { sources(&path) } else { vec![path] }).collect()
}

/// A file without its comments.
fn code(path: &Path) -> String {
    let text = fs::read_to_string(path).unwrap();
    text.lines().filter(|line| !line.trim_start().starts_with("//")).collect::<Vec<_>>().join("\n")
}

fn words(text: &str) -> impl Iterator<Item = &str> {
    text.split(|c: char| !c.is_alphanumeric() && c != '_').filter(|word| !word.is_empty())
}

/// The names that follow each `crate::` in `code`: one, or those of a list in braces.
fn named_at_root(code: &str) -> Vec<&str> {
    let paths = code.split("crate::").skip(1);
    let items = paths.flat_map(|rest| match rest.strip_prefix('{') {
        Some(list) => list[..list.find('}').unwrap()].split(',').collect(),
        None => vec![rest],
    });
    items.filter_map(|item| words(item).next()).collect()
}

#[test]
fn layers_point_one_way() {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("src");
    let (exports, mut homes) = (code(&root.join("lib.rs")), HashMap::new());
    for export in exports.split("pub use ").skip(1) {
        let mut names = words(&export[..export.find(';').unwrap()]);
        let home = names.next().unwrap();
        homes.extend(names.map(|name| (name, home)));
    }
    homes.extend(LAYERS.map(|layer| (layer, layer)));
    let rank = |layer: &str| LAYERS.iter().position(|known| *known == layer);

    let (mut wrong, mut checked) = (Vec::new(), 0);
    for path in sources(&root).into_iter().filter(|path| !path.ends_with("lib.rs")) {
        let file = path.strip_prefix(&root).unwrap().display().to_string();
        let layer = words(&file).next().unwrap();
        assert!(rank(layer).is_some(), "{file} is in no layer");
        for name in named_at_root(&code(&path)) {
            let home = homes.get(name).unwrap_or_else(|| panic!("{file} uses the unknown {name}"));
            // Relations know no group.
            if rank(home) > rank(layer) || (layer, *home) == ("exec", "catalog") {
                wrong.push(format!("{file} uses {name} of {home}"));
            }
            checked += 1;
        }
    }
    assert!(checked > 100, "only {checked} uses were found");
    assert!(wrong.is_empty(), "{}", wrong.join("\n"));
}
