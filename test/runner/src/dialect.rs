//! Translates DuckDB's sqllogictest dialect to the `sqllogictest` crate's, line for line, so that
//! failures point at the right place.

use crate::Error;

/// A test file, ready for the crate's parser.
#[derive(Debug)]
pub struct Script {
    pub text: String,
    /// Whether the file says `require lance_group`.
    pub needs_extension: bool,
}

/// Translates `source`, with `test_dir` in place of `__TEST_DIR__`.
pub fn translate(source: &str, test_dir: &str) -> Result<Script, Error> {
    let source = source.replace("__TEST_DIR__", test_dir);
    let mut lines: Vec<String> = source.lines().map(str::to_string).collect();
    let mut needs_extension = false;
    for at in 0..lines.len() {
        match lines[at].trim_end() {
            "require lance_group" => {
                needs_extension = true;
                lines[at].clear();
            }
            "statement error" => {
                inline_message(&mut lines[at..]).ok_or(Error::NoMessage { line: at + 1 })?;
            }
            _ => {}
        }
    }
    Ok(Script { text: lines.join("\n"), needs_extension })
}

/// Moves the text under `----` into the record's first line, as a pattern. Left where it is, the
/// crate would want it to be the whole message.
fn inline_message(lines: &mut [String]) -> Option<()> {
    let end = lines.iter().position(String::is_empty).unwrap_or(lines.len());
    let divider = lines[..end].iter().position(|line| line == "----")?;
    let message = lines[divider + 1..end].join("\n");
    let words: Vec<String> = message.split_whitespace().map(escape).collect();
    if words.is_empty() {
        return None;
    }
    lines[0] = format!("statement error {}", words.join(r"\s+"));
    lines[divider..end].iter_mut().for_each(String::clear);
    Some(())
}

fn escape(word: &str) -> String {
    let escaped = |c: char| r"\.+*?()|[]{}^$".contains(c).then_some('\\').into_iter().chain([c]);
    word.chars().flat_map(escaped).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_expected_error_becomes_a_pattern_and_lines_keep_their_numbers() {
        let source =
            "require lance_group\n\nstatement error\nFROM '__TEST_DIR__'\n----\nno f(x)\n\nx";
        let script = translate(source, "/d").unwrap();
        assert!(script.needs_extension);
        assert_eq!(script.text, "\n\nstatement error no\\s+f\\(x\\)\nFROM '/d'\n\n\n\nx");
    }

    #[test]
    fn an_expected_error_needs_a_message() {
        for source in ["statement error\nSELECT", "statement error\nSELECT\n----\n\nx"] {
            assert!(matches!(translate(source, ""), Err(Error::NoMessage { line: 1 })));
        }
    }
}
