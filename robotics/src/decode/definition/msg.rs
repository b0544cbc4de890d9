//! The `.msg` language, as logs hold it: the type itself, then each type that it uses, after a line
//! of `=` and a line such as `MSG: package/Type`. Services and actions have `---` between parts.

use super::{Line, Name, Types, shorten};
use crate::decode::Problem;

/// This many `=` at the end of a line are the next separator, after a file without a last newline.
const SEPARATOR: &str = "================";

/// The longest that a field's type can be written: a package, a name and a length.
const KIND_BYTES: usize = 1024;

pub(super) fn parse(text: &str, root: Name, types: &mut Types) -> Result<(), Problem> {
    let (package, mut name, mut parts) = (root.package.clone(), root, vec![Vec::new()]);
    let mut is_root = true;
    for line in text.lines() {
        let mut line = line.split('#').next().unwrap_or_default().trim();
        if line.ends_with(SEPARATOR) {
            line = line.trim_end_matches('=').trim_end();
        }
        if let Some(next) = ["MSG:", "SRV:", "ACTION:"].iter().find_map(|it| line.strip_prefix(it))
        {
            define(name, std::mem::replace(&mut parts, vec![Vec::new()]), is_root, types)?;
            (name, is_root) = (Name::within(next.trim(), &package), false);
        } else if line == "---" {
            parts.push(Vec::new());
        } else if let Some(lines) = parts.last_mut().filter(|_| line.contains(|c| c != '=')) {
            lines.extend(field(line)?);
        }
    }
    define(name, parts, is_root, types)
}

fn define(
    name: Name,
    mut parts: Vec<Vec<Line>>,
    is_root: bool,
    types: &mut Types,
) -> Result<(), Problem> {
    let suffixes: &[&str] = match parts.len() {
        // A recorder that does not find a definition leaves it blank, so this says nothing.
        1 if is_root && parts[0].is_empty() => &[],
        1 => {
            types.define(name, parts.remove(0));
            return Ok(());
        }
        2 => &["Request", "Response"],
        3 => &["Goal", "Result", "Feedback"],
        _ => return Err("the definition has more than three parts".into()),
    };
    let wrappers = ["_Event", "_FeedbackMessage"];
    let stem = wrappers.iter().find_map(|it| name.name.strip_suffix(it)).unwrap_or(&name.name);
    for (suffix, lines) in suffixes.iter().zip(parts) {
        types.define(name.part(stem, suffix), lines);
    }
    Ok(())
}

/// The field on a line, unless that is a constant. What follows the name is a default value.
fn field(line: &str) -> Result<Option<Line>, Problem> {
    let malformed = || format!("the definition has the line '{}'", shorten(line));
    let split = line.split_once(char::is_whitespace).filter(|(kind, _)| kind.len() <= KIND_BYTES);
    let (kind, rest) = split.ok_or_else(malformed)?;
    let rest = rest.trim_start();
    let end = rest.find(|c: char| c == '=' || c.is_whitespace()).unwrap_or(rest.len());
    let (name, rest) = rest.split_at(end);
    Ok((!rest.trim_start().starts_with('=')).then(|| Line::new(kind, name)))
}
