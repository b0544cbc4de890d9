//! What can be done with an expression's text without knowing any columns.

use datafusion::sql::sqlparser::ast::{BinaryOperator, Expr, Ident};
use datafusion::sql::sqlparser::keywords::Keyword;
use datafusion::sql::sqlparser::tokenizer::{Token, TokenWithSpan};

use super::parse::{self, RESERVED, bytes, is_among};
use super::syntax::{BARE_FUNCTIONS, Syntax};
use super::within;
use crate::{Error, Result, ResultExt};

/// Functions whose value does not follow from their arguments.
const CHANGING: &str =
    "current_date current_time current_timestamp now rand random today uuid version";

/// The parts of a condition between its top-level `AND`s, as they were written.
///
/// One part may guard another, as in `n <> 0 AND total // n > 2`. So the parts on one relation
/// must be evaluated as one condition, or each on the rows that the earlier ones leave.
pub(crate) fn conjuncts(sql: &str) -> Result<Vec<String>> {
    parse::tokens(sql).and_then(|tokens| split(sql, &tokens)).context(|| within(sql))
}

fn split(sql: &str, tokens: &[TokenWithSpan]) -> Result<Vec<String>> {
    // The tokens of each part, and whether they are another conjunction.
    let parts = parse::parse_with(tokens, |parser| {
        let mut parts = Vec::new();
        while parts.is_empty() || parser.parse_keyword(Keyword::AND) {
            let start = parser.index();
            let expr = parser.parse_subexpr(parse::AND)?;
            let end = parser.index().min(tokens.len());
            let (mut inner, mut parentheses) = (&expr, 0);
            while let Expr::Nested(nested) = inner {
                (inner, parentheses) = (nested, parentheses + 1);
            }
            parts.push(match inner {
                Expr::BinaryOp { op: BinaryOperator::And, .. } => {
                    (&tokens[start + parentheses..end - parentheses], true)
                }
                _ => (&tokens[start..end], false),
            });
        }
        if parser.parse_keyword(Keyword::OR) {
            parser.parse_expr()?;
            parts = vec![(tokens, false)];
        }
        Ok(parts)
    })?;
    let mut texts = Vec::new();
    for (part, is_conjunction) in parts {
        if is_conjunction {
            texts.extend(split(sql, part)?);
        } else {
            texts.push(sql[bytes(part[0].span.union(&part[part.len() - 1].span))].to_string());
        }
    }
    Ok(texts)
}

/// The expression and the name in `expression AS name`, or all of `text` if it gives no name.
pub(crate) fn select_item(text: &str) -> Result<(String, Option<String>)> {
    let tokens = parse::tokens(text).context(|| within(text))?;
    if let [first, .., keyword, name] = &tokens[..]
        && matches!(&keyword.token, Token::Word(word) if word.keyword == Keyword::AS)
        && let Token::Word(name) = &name.token
    {
        let expression = first.span.union(&tokens[tokens.len() - 3].span);
        return Ok((text[bytes(expression)].to_string(), Some(name.value.clone())));
    }
    Ok((text.trim().to_string(), None))
}

/// The names that `sql` mentions, each once and cut at its dots, in the order of the text.
pub(crate) fn column_paths(sql: &str) -> Result<Vec<Vec<String>>> {
    let mut seen = std::collections::HashSet::new();
    let paths = names(sql)?.into_iter().map(|name| path(&name));
    Ok(paths.filter(|path| seen.insert(path.clone())).collect())
}

/// `sql` with each of its [`column_paths`] replaced for which `rename` gives another.
pub(crate) fn rename_columns(
    sql: &str,
    rename: &dyn Fn(&[String]) -> Option<Vec<String>>,
) -> Result<String> {
    let (mut renamed, mut copied) = (String::new(), 0);
    for name in names(sql)? {
        let old = path(&name);
        let Some(new) = rename(&old).filter(|new| *new != old) else { continue };
        let place = bytes(name[0].span.union(&name[name.len() - 1].span));
        let new = new.iter().map(|part| quoted(part)).collect::<Vec<_>>().join(".");
        // In `NOT"a b"AND c`, only the quotes keep the words apart.
        let is_word = |c: char| c.is_alphanumeric() || c == '_';
        let gap = |is_needed: bool| if is_needed { " " } else { "" };
        let (before, after) = (&sql[copied..place.start], &sql[place.end..]);
        renamed.extend([before, gap(before.ends_with(is_word)), &new]);
        renamed += gap(after.starts_with(is_word));
        copied = place.end;
    }
    Ok(renamed + &sql[copied..])
}

/// Refuses an expression that can give another value each time, and so cannot be stored.
pub(crate) fn check_deterministic(sql: &str) -> Result<()> {
    let syntax = Syntax::parse(sql).context(|| within(sql))?;
    for part in syntax.parts() {
        if let Syntax::Call(name, _) = part
            && is_among(name, CHANGING)
        {
            let problem = "gives another value each time, so it cannot be stored";
            let remedy = "write a constant, or give it in the filter of a call";
            return Err(Error::invalid(format!("{name}()"), problem, remedy))
                .context(|| within(sql));
        }
    }
    Ok(())
}

/// `name` as an identifier, in double quotes if it needs them.
pub(crate) fn quoted(name: &str) -> String {
    let is_plain = name.starts_with(|c: char| !c.is_ascii_digit())
        && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
        && ![RESERVED, BARE_FUNCTIONS, "array select"].iter().any(|words| is_among(name, words));
    if is_plain { name.to_string() } else { format!("\"{}\"", name.replace('"', "\"\"")) }
}

fn names(sql: &str) -> Result<Vec<Vec<Ident>>> {
    let syntax = Syntax::parse(sql).context(|| within(sql))?;
    let names = syntax.parts().into_iter().filter_map(|part| match part {
        Syntax::Name(name) => Some(name.clone()),
        _ => None,
    });
    let mut names: Vec<_> = names.collect();
    names.sort_by_key(|name| name[0].span.start);
    Ok(names)
}

fn path(name: &[Ident]) -> Vec<String> {
    name.iter().map(|part| part.value.clone()).collect()
}
