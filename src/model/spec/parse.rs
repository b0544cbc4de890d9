//! From a document's tree to a spec.

use std::collections::HashMap;

use super::Spec;
use super::document::{Content, Node, Pair, error_at};
use crate::base::options::Value;
use crate::model::entry::check_count;
use crate::{Check, MemberSource, Relationship, Result, ResultExt, View, nearest_name};

const TOP_KEYS: &[&str] =
    &["name", "description", "properties", "members", "relationships", "views", "checks"];

pub(super) fn spec(root: &Node) -> Result<Spec> {
    let mut spec = Spec::default();
    let mut lines = HashMap::new();
    let mut sections = mapping(root, "the spec")?;
    if let Some((name, inner)) = unwrapped(sections) {
        (spec.name, sections) = (Some(name.to_string()), inner);
    }
    for section in sections {
        check_key(section, TOP_KEYS)?;
        let key = &*section.key;
        if let "name" | "description" = key {
            let given = Some(section.value.value()).filter(|value| *value != Value::Null);
            let text = given.map(|value| value.text(key)).transpose().context(|| at(section))?;
            let slot = if key == "name" { &mut spec.name } else { &mut spec.description };
            if slot.is_some() && *slot != text {
                let problem = "names the group otherwise than the key around it";
                return Err(error_at(section.line, problem, "keep one of the two"));
            }
            *slot = text;
            continue;
        }
        if key == "properties" {
            mapping(&section.value, "'properties'")?;
            let pairs = section.value.value().pairs(key).context(|| at(section))?;
            spec.properties = pairs.into_iter().collect();
            continue;
        }
        let entries = mapping(&section.value, &format!("'{key}'"))?;
        check_count(lines.len() + entries.len())?;
        for entry in entries {
            if let Some(first) = lines.insert(&entry.key, entry.line) {
                let problem =
                    format!("has the duplicate name '{}', also at line {first}", entry.key);
                return Err(error_at(entry.line, problem, "give each entry its own name"));
            }
            match key {
                "members" => spec.members.push(member(entry)?),
                "relationships" => spec.relationships.push(relationship(entry)?),
                "checks" => spec.checks.push(check(entry)?),
                _ => spec.views.push(view(entry)?),
            }
        }
    }
    Ok(spec)
}

/// The name and the sections of a spec that is wrapped in its group's name. A lone key that looks
/// like a section is more likely a misspelled one, unless it has members under it.
fn unwrapped(top: &[Pair]) -> Option<(&str, &[Pair])> {
    let [only] = top else { return None };
    let Content::Map(inner) = &*only.value.content else { return None };
    let name = only.key.to_lowercase();
    let is_name = match TOP_KEYS.iter().any(|key| strsim::jaro_winkler(key, &name) > 0.85) {
        true => !TOP_KEYS.contains(&&*only.key) && inner.iter().any(|it| &*it.key == "members"),
        false => !inner.is_empty(),
    };
    is_name.then_some((&*only.key, inner))
}

fn member(entry: &Pair) -> Result<MemberSource> {
    let mut source = MemberSource::new(&*entry.key, "");
    if let Content::Scalar(uri) = &*entry.value.content {
        source.uri.clone_from(uri);
        return Ok(source);
    }
    let known = [&["uri"], MemberSource::NAMES].concat();
    let mut has_uri = false;
    set_all(entry, &known, |key, value| {
        if key != "uri" {
            return source.set(key, value);
        }
        (source.uri, has_uri) = (value.text(key)?, true);
        Ok(())
    })?;
    if !has_uri {
        let problem = format!("gives member '{}' no uri", entry.key);
        return Err(error_at(entry.line, problem, "add 'uri' with the dataset's path"));
    }
    Ok(source)
}

fn relationship(entry: &Pair) -> Result<Relationship> {
    let mut relationship = Relationship::new(&*entry.key);
    set_all(entry, Relationship::NAMES, |key, value| relationship.set(key, value))?;
    if Relationship::TYPES.contains(&relationship.kind.as_str()) {
        relationship.check_complete().context(|| at(entry))?;
    }
    Ok(relationship)
}

fn view(entry: &Pair) -> Result<View> {
    let mut view = View::new(&*entry.key);
    set_all(entry, View::NAMES, |key, value| view.set(key, value))?;
    if View::TYPES.contains(&view.kind.as_str()) {
        view.check_complete().context(|| at(entry))?;
    }
    Ok(view)
}

fn check(entry: &Pair) -> Result<Check> {
    let mut check = Check::new(&*entry.key);
    set_all(entry, Check::NAMES, |key, value| check.set(key, value))?;
    check.check_complete().context(|| at(entry))?;
    Ok(check)
}

fn set_all(
    entry: &Pair,
    known: &[&str],
    mut set: impl FnMut(&str, &Value) -> Result<()>,
) -> Result<()> {
    for option in mapping(&entry.value, &format!("'{}'", entry.key))? {
        check_key(option, known)?;
        set(&option.key, &option.value.value()).context(|| at(option))?;
    }
    Ok(())
}

/// A key with nothing after it is an empty mapping.
fn mapping<'a>(node: &'a Node, what: &str) -> Result<&'a [Pair]> {
    match &*node.content {
        Content::Map(pairs) => Ok(pairs),
        Content::Null => Ok(&[]),
        Content::Scalar(_) | Content::List(_) => Err(error_at(
            node.line,
            format!("does not give {what} as a mapping"),
            "write it as lines of 'key: value'",
        )),
    }
}

fn check_key(pair: &Pair, known: &[&str]) -> Result<()> {
    if known.contains(&&*pair.key) {
        return Ok(());
    }
    let nearest = nearest_name(&pair.key, known.iter().copied()).unwrap_or_default();
    let shown: String = pair.key.chars().take(64).collect();
    Err(error_at(
        pair.line,
        format!("has the unknown key '{shown}'"),
        format!("did you mean '{nearest}'? The keys here are {}", known.join(", ")),
    ))
}

fn at(pair: &Pair) -> String {
    format!("line {} of the spec", pair.line)
}
