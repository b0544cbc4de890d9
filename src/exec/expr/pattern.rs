//! `LIKE` and regular expressions, translated from DuckDB's dialects into Arrow's.

use std::sync::Arc;

use arrow::array::{Array, AsArray, BooleanArray, StringArray};
use arrow::compute::{ilike, like, regexp_is_match, regexp_is_match_scalar};
use arrow::datatypes::DataType::{Boolean, Utf8};

use super::cast::cast_all;
use super::term::{Term, pairwise, rows, spread};
use super::{library, text, unsupported};
use crate::{Error, Result};

pub(super) fn call(name: &str, arguments: &[Term]) -> Result<Option<Term>> {
    if !arguments.iter().all(Term::is_text) {
        return Ok(None);
    }
    let texts = cast_all(arguments, &Utf8)?;
    Ok(Some(match (name, &texts[..]) {
        ("LIKE" | "ILIKE", [text, pattern, escape @ ..]) => {
            let kernel = if name == "LIKE" { like } else { ilike };
            let terms = [text.clone(), like_pattern(pattern, option(escape)?)?];
            Term::apply(&terms, Boolean, move |arrays| Ok(Arc::new(pairwise(arrays, kernel)?)))?
        }
        ("~*", [text, pattern]) => matches(text, &regex(pattern, "i", false)?)?,
        ("regexp_matches" | "regexp_full_match", [text, pattern, flags @ ..])
            if flags.len() <= 1 =>
        {
            matches(text, &regex(pattern, option(flags)?, name == "regexp_full_match")?)?
        }
        ("regexp_replace", [text, pattern, new, flags @ ..]) if flags.len() <= 1 => {
            let flags = option(flags)?;
            let new = text::map(std::slice::from_ref(new), |row| row.text(0).replace('$', "$$"))?;
            let mut terms =
                vec![text.clone(), regex(pattern, &flags.replace('g', ""), false)?, new];
            terms.extend(flags.contains('g').then(|| super::literal::text("g")));
            library::planned(name, &terms)?
        }
        _ => return Ok(None),
    }))
}

/// The text of an optional last argument.
fn option(given: &[Term]) -> Result<&str> {
    let text = given.first().map_or(Some(""), Term::as_text);
    text.ok_or_else(|| unsupported("a computed option of a pattern"))
}

/// Arrow always escapes with a backslash, and DuckDB only with the character that it is given.
fn like_pattern(pattern: &Term, escape: &str) -> Result<Term> {
    if escape.len() > 1 {
        return Err(unsupported(format!(
            "the escape '{escape}', which is not one ASCII character,"
        )));
    }
    let escape = escape.chars().next();
    Term::apply(std::slice::from_ref(pattern), Utf8, move |arrays| {
        let translate = |pattern: &str| {
            let (mut characters, mut translated) = (pattern.chars(), String::new());
            while let Some(character) = characters.next() {
                let unfinished = || {
                    let remedy = "write that character twice to match it";
                    Error::invalid("a pattern", "ends with its escape character", remedy)
                };
                match character {
                    _ if Some(character) == escape => {
                        translated.extend(['\\', characters.next().ok_or_else(unfinished)?])
                    }
                    '\\' => translated.push_str("\\\\"),
                    _ => translated.push(character),
                }
            }
            Ok(translated)
        };
        let patterns = arrays[0].as_string::<i32>().iter().map(|it| it.map(translate).transpose());
        Ok(Arc::new(patterns.collect::<Result<StringArray>>()?))
    })
}

/// In DuckDB's RE2, classes such as `\d` hold only ASCII characters.
fn regex(pattern: &Term, flags: &str, is_whole: bool) -> Result<Term> {
    let modes = flags.chars().map(|flag| match flag {
        'i' => Ok("(?i)"),
        'c' => Ok("(?-i)"),
        's' => Ok("(?s)"),
        _ => Err(unsupported(format!("the option '{flag}' of a regular expression"))),
    });
    let modes = modes.collect::<Result<String>>()?;
    text::map(std::slice::from_ref(pattern), move |row| {
        let (mut characters, mut translated) = (row.text(0).chars(), String::new());
        while let Some(character) = characters.next() {
            let escaped = if character == '\\' { characters.next() } else { None };
            match escaped {
                Some('d') => translated.push_str("[0-9]"),
                Some('D') => translated.push_str("[^0-9]"),
                Some('w') => translated.push_str("[[:word:]]"),
                Some('W') => translated.push_str("[[:^word:]]"),
                Some('s') => translated.push_str("[\t\n\x0c\r ]"),
                Some('S') => translated.push_str("[^\t\n\x0c\r ]"),
                Some('b') => translated.push_str(r"(?-u:\b)"),
                Some('B') => translated.push_str(r"(?-u:\B)"),
                Some(plain @ ('<' | '>')) => translated.push(plain),
                _ => translated.extend([character].into_iter().chain(escaped)),
            }
        }
        if is_whole {
            format!(r"{modes}\A(?:{translated})\z")
        } else {
            format!("{modes}{translated}")
        }
    })
}

fn matches(text: &Term, regex: &Term) -> Result<Term> {
    let terms = [text.clone(), regex.clone()];
    if let Some(constant) = regex.as_text() {
        regexp_is_match_scalar(&StringArray::new_null(0), constant, None)?;
    }
    Term::apply(&terms, Boolean, |arrays| {
        let texts = spread(&arrays[0], rows(arrays))?;
        let (texts, regexes) = (texts.as_string::<i32>(), arrays[1].as_string::<i32>());
        Ok(Arc::new(match regexes.len() {
            1 if regexes.is_null(0) => BooleanArray::new_null(texts.len()),
            1 => regexp_is_match_scalar(texts, regexes.value(0), None)?,
            _ => regexp_is_match(texts, regexes, None::<&StringArray>)?,
        }))
    })
}
