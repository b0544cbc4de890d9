//! Aggregates as users write them.

use std::fmt::{self, Display};
use std::str::FromStr;

use lance_temporal::Decimal;

lance_temporal::keywords! {
    pub(crate) enum Function {
        Count = "count",
        Sum = "sum",
        Avg = "avg",
        Min = "min",
        Max = "max",
        Stddev = "stddev",
        First = "first",
        Last = "last",
        List = "list",
        Median = "median",
        Quantile = "quantile",
    }
}

/// A call such as `count(*)`, `max("a x") AS peak`, `sum(price * size)` or `quantile(ax, 0.9)`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Aggregate {
    pub(crate) function: Function,
    /// `None` for `*`.
    pub(crate) column: Option<String>,
    /// Whether `column` is SQL text. That still means the column of just that name, if there is one.
    pub(crate) is_expression: bool,
    /// The second argument of `quantile`.
    pub(crate) share: Option<Decimal>,
    pub(crate) alias: Option<String>,
}

impl Aggregate {
    pub(crate) const COUNT_ROWS: Self = Self {
        function: Function::Count,
        column: None,
        is_expression: false,
        share: None,
        alias: None,
    };

    /// The name of its column in a join whose columns start with `prefix`.
    pub(crate) fn name(&self, prefix: &str) -> String {
        self.alias.clone().unwrap_or_else(|| {
            let is_gap = |c: char| c == '.' || (self.is_expression && !is_plain(c));
            let words = self.column.iter().flat_map(|text| text.split(is_gap));
            let words = words.filter(|word| !word.is_empty()).map(|word| format!("_{word}"));
            format!("{prefix}{}{}", self.function, words.collect::<String>())
        })
    }
}

impl FromStr for Aggregate {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let malformed = "expected one function of one column or expression, as in 'avg(ax)' or \
                         'sum(price * size) AS turnover'";
        let (function, rest) = text.split_once('(').ok_or(malformed)?;
        let unknown = |known| format!("'{}' is an unknown aggregate; {known}", function.trim());
        let function = function.parse().map_err(unknown)?;
        let (mut argument, rest) = arguments(rest).ok_or(malformed)?;
        let alias = match rest.split_at_checked(2) {
            _ if rest.is_empty() => None,
            Some((word, alias))
                if word.eq_ignore_ascii_case("as") && alias.starts_with([' ', '"']) =>
            {
                let alias = name(alias.trim(), char::is_whitespace);
                Some(alias.filter(|it| it.1.is_empty()).ok_or(malformed)?.0)
            }
            _ => return Err(malformed.into()),
        };
        let mut share = None;
        if function == Function::Quantile {
            let expected = "a quantile is a number from 0 to 1, as in 'quantile(ax, 0.9)'";
            let (first, second) = argument.rsplit_once(',').ok_or(expected)?;
            let number = Decimal::parse(second.trim());
            share = Some(number.filter(|it| (0.0..=1.0).contains(&it.to_f64())).ok_or(expected)?);
            argument = first.trim();
        }
        let (column, is_expression) = match name(argument, |c| !is_plain(c)) {
            _ if argument.is_empty() => return Err(malformed.into()),
            _ if argument == "*" => (None, false),
            Some((name, "")) => (Some(name), false),
            _ => (Some(argument.to_string()), true),
        };
        if column.is_none() && function != Function::Count {
            return Err(format!("only count takes *; name a column, as in '{function}(ax)'"));
        }
        Ok(Self { function, column, is_expression, share, alias })
    }
}

/// Whether a name with this character needs no quotes.
fn is_plain(character: char) -> bool {
    character.is_alphanumeric() || "_.".contains(character)
}

/// What comes before and after the parenthesis in `text` that closes one before it.
fn arguments(text: &str) -> Option<(&str, &str)> {
    let (mut depth, mut quote) = (0, None);
    for (at, character) in text.char_indices() {
        match character {
            _ if quote.is_some() => quote = quote.filter(|&open| open != character),
            '"' | '\'' => quote = Some(character),
            '(' => depth += 1,
            ')' if depth > 0 => depth -= 1,
            ')' => return Some((text[..at].trim(), text[at + 1..].trim())),
            _ => {}
        }
    }
    // A column's name may have an apostrophe or a parenthesis of its own.
    let (inside, rest) = text.split_once(')').filter(|_| quote != Some('"'))?;
    Some((inside.trim(), rest.trim()))
}

/// The name that `text` starts with, without its double quotes, and the rest from where it `ends`.
fn name(text: &str, ends: impl Fn(char) -> bool) -> Option<(String, &str)> {
    let (mut name, mut quoted, mut end) = (String::new(), false, text.len());
    let mut characters = text.char_indices().peekable();
    while let Some((at, character)) = characters.next() {
        match character {
            '"' if quoted && characters.next_if(|(_, next)| *next == '"').is_some() => {
                name.push('"')
            }
            '"' => quoted = !quoted,
            _ if !quoted && ends(character) => {
                end = at;
                break;
            }
            _ => name.push(character),
        }
    }
    let name = name.trim();
    (!quoted && !name.is_empty()).then(|| (name.to_string(), &text[end..]))
}

impl Display for Aggregate {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let spelled = |name: &str| match name.chars().all(is_plain) {
            true => name.to_string(),
            false => format!("\"{}\"", name.replace('"', "\"\"")),
        };
        let argument = match &self.column {
            Some(sql) if self.is_expression => sql.clone(),
            name => name.as_deref().map_or("*".into(), spelled),
        };
        let share = self.share.map(|share| format!(", {share}")).unwrap_or_default();
        write!(f, "{}({argument}{share})", self.function)?;
        self.alias.iter().try_for_each(|alias| write!(f, " AS {}", spelled(alias)))
    }
}
