//! DataFusion's SQL parser, set up with DuckDB's operators and their precedence.

use std::any::TypeId;
use std::fmt::Display;
use std::ops::Range;
use std::thread;

use datafusion::sql::sqlparser::ast::{
    self, DateTimeField, Expr, Interval, ObjectName, TypedString, UnaryOperator,
};
use datafusion::sql::sqlparser::dialect::{Dialect, GenericDialect, Precedence};
use datafusion::sql::sqlparser::keywords::Keyword;
use datafusion::sql::sqlparser::parser::{Parser, ParserError};
use datafusion::sql::sqlparser::tokenizer::{Location, Span, Token, TokenWithSpan, Tokenizer};

use super::time;
use crate::{Error, Result};

const MAX_BYTES: usize = 8 << 20;
/// The parser builds a chain such as `a OR b OR c` without recursing, but dropping it recurses.
const MAX_CHAIN: usize = 4000;
const MAX_NESTING: usize = 48;
/// The parser takes up to 100 KB of stack for each level, so past this it gets a thread of its own.
const CALLERS_NESTING: usize = 6;
const STACK_BYTES: usize = 32 << 20;

/// The operator that stands for these three words, which the parser gives too low a precedence.
pub(super) const IS_DISTINCT_FROM: &str = "IS DISTINCT FROM";

/// The words of the grammar. The parser sees all others as names, so it never enters the parts of
/// SQL that expressions lack.
pub(super) const RESERVED: &str = "all and any as at between both case collate distinct else end \
    escape false for from ilike in is leading like not notnull null or similar some then to \
    trailing true unknown when";
const TYPE_WORDS: &str = "bigint datetime double int integer precision smallint time timestamp \
    tinyint unsigned with without zone";
/// Functions that have a grammar of their own.
const SPECIAL_FUNCTIONS: &str = "cast extract position substring trim try_cast";

/// Whether `word`, in any case, is one of the space-separated `words`.
pub(super) fn is_among(word: &str, words: &str) -> bool {
    words.split(' ').any(|known| known.eq_ignore_ascii_case(word))
}

pub(super) fn parse(sql: &str) -> Result<Expr> {
    parse_with(&tokens(sql)?, |parser| parser.parse_expr())
}

/// What `read` makes of all of `tokens`.
pub(super) fn parse_with<T: Send>(
    tokens: &[TokenWithSpan],
    read: impl Fn(&mut Parser) -> Result<T, ParserError> + Sync,
) -> Result<T> {
    let attempt = |levels| {
        let parser = Parser::new(&DuckDb).with_recursion_limit(levels);
        let mut parser = parser.with_tokens_with_locations(tokens.to_vec());
        let parsed = read(&mut parser)?;
        parser.expect_token(&Token::EOF).map(|_| parsed)
    };
    match attempt(CALLERS_NESTING) {
        Err(ParserError::RecursionLimitExceeded) => thread::scope(|scope| {
            let roomy = thread::Builder::new().stack_size(STACK_BYTES);
            let parsed = roomy.spawn_scoped(scope, || attempt(MAX_NESTING + 2))?.join();
            parsed.unwrap_or_else(|panic| std::panic::resume_unwind(panic)).map_err(refusal)
        }),
        parsed => parsed.map_err(refusal),
    }
}

fn refusal(error: ParserError) -> Error {
    match error {
        ParserError::RecursionLimitExceeded => {
            too_large(format!("{MAX_NESTING} levels of nesting"))
        }
        ParserError::ParserError(cause) | ParserError::TokenizerError(cause) => {
            let cause = super::excerpt(&cause);
            let remedy = "give one SQL expression, such as session_id = 's7' AND timestamp < 1000";
            Error::invalid("it", format!("cannot be parsed ({cause})"), remedy)
        }
    }
}

pub(super) fn too_large(limit: impl Display) -> Error {
    let remedy = "simplify it, or let the engine that reads the rows evaluate it".to_string();
    Error::Limit { object: "it".to_string(), limit: limit.to_string(), remedy }
}

/// The bytes of the text that a token, or a name made of it, was read from.
pub(super) fn bytes(span: Span) -> Range<usize> {
    span.start.column as usize - 1..span.end.column as usize - 1
}

/// The tokens of `sql` as the parser needs them, without spaces and comments.
pub(super) fn tokens(sql: &str) -> Result<Vec<TokenWithSpan>> {
    if sql.len() > MAX_BYTES {
        return Err(too_large(format!("{} MiB", MAX_BYTES >> 20)));
    }
    let read = Tokenizer::new(&DuckDb, sql).tokenize_with_location();
    let (mut characters, mut location, mut offset) = (sql.chars(), Location::new(1, 1), 0);
    let mut tokens: Vec<TokenWithSpan> = Vec::new();
    for TokenWithSpan { token, span } in read.map_err(|error| refusal(error.into()))? {
        let start = offset;
        while location < span.end
            && let Some(character) = characters.next()
        {
            offset += character.len_utf8() as u64;
            location = match character {
                '\n' => Location::new(location.line + 1, 1),
                _ => Location::new(location.line, location.column + 1),
            };
        }
        if !matches!(token, Token::Whitespace(_)) {
            let span = Span::new(Location::new(1, start + 1), Location::new(1, offset + 1));
            tokens.push(TokenWithSpan { token, span });
            merge_operator(&mut tokens);
        }
    }
    check_chains(&tokens)?;
    for at in 0..tokens.len() {
        let next = tokens.get(at + 1).map(|next| &next.token);
        let (is_called, is_indexed) =
            (next == Some(&Token::LParen), next == Some(&Token::LBracket));
        let is_field = at > 0 && tokens[at - 1].token == Token::Period;
        let Token::Word(word) = &mut tokens[at].token else { continue };
        if word.keyword == Keyword::SELECT && !is_field {
            return Err(super::unsupported("a subquery"));
        }
        let is_grammar = is_among(&word.value, RESERVED)
            || is_among(&word.value, TYPE_WORDS)
            || (is_called && is_among(&word.value, SPECIAL_FUNCTIONS))
            || (is_indexed && word.keyword == Keyword::ARRAY);
        if is_field || !is_grammar {
            word.keyword = Keyword::NoKeyword;
        }
    }
    Ok(tokens)
}

/// Makes one token of an operator that ends `tokens` and is written with several.
fn merge_operator(tokens: &mut Vec<TokenWithSpan>) {
    use Keyword::{DISTINCT, FROM, IS, NOT};
    let ends_with = |keywords: &[Keyword]| {
        let last = &tokens[tokens.len().saturating_sub(keywords.len())..];
        let found = last.iter().map(|it| match &it.token {
            Token::Word(word) => word.keyword,
            _ => Keyword::NoKeyword,
        });
        found.eq(keywords.iter().copied())
    };
    let (count, token) = match &tokens[..] {
        [.., a, b] if matches!((&a.token, &b.token), (Token::Mul, Token::Mul)) => (2, Token::Caret),
        _ if ends_with(&[IS, NOT, DISTINCT, FROM]) => (4, Token::Spaceship),
        _ if ends_with(&[IS, DISTINCT, FROM]) => {
            (3, Token::CustomBinaryOperator(IS_DISTINCT_FROM.to_string()))
        }
        _ => return,
    };
    let span = Span::union_iter(tokens.drain(tokens.len() - count..).map(|it| it.span));
    tokens.push(TokenWithSpan { token, span });
}

/// Bounds the depth of the tree that `tokens` give. The items of a list lie side by side.
fn check_chains(tokens: &[TokenWithSpan]) -> Result<()> {
    #[derive(Default)]
    struct Brackets {
        earlier_items: usize,
        chain: usize,
        inner: usize,
    }
    let depth = |it: &Brackets| it.earlier_items.max(it.chain + it.inner);
    let (mut outer, mut open) = (Vec::new(), Brackets::default());
    for token in tokens {
        match token.token {
            Token::LParen | Token::LBracket => {
                open.chain += usize::from(token.token == Token::LBracket);
                outer.push(std::mem::take(&mut open));
            }
            Token::RParen | Token::RBracket => {
                let inner = depth(&open);
                open = outer.pop().unwrap_or_default();
                open.inner = open.inner.max(inner);
            }
            Token::Comma => open = Brackets { earlier_items: depth(&open), chain: 0, inner: 0 },
            Token::Number(..) | Token::SingleQuotedString(_) => {}
            _ => open.chain += 1,
        }
        if depth(&open) > MAX_CHAIN {
            return Err(too_large(format!("{MAX_CHAIN} names and operators")));
        }
    }
    Ok(())
}

#[derive(Debug)]
struct DuckDb;

pub(super) const AND: u8 = 10;
const IS: u8 = 17;
const BETWEEN: u8 = 20;
/// Of `||`, `&`, `<<` and the like.
const OTHER_OPERATOR: u8 = 25;
const SIGN: u8 = 48;

impl Dialect for DuckDb {
    /// The parser asks for this to allow `//`, `^@` and `E'...'`.
    fn dialect(&self) -> TypeId {
        TypeId::of::<GenericDialect>()
    }

    fn is_identifier_start(&self, character: char) -> bool {
        GenericDialect.is_identifier_start(character)
    }

    fn is_identifier_part(&self, character: char) -> bool {
        GenericDialect.is_identifier_part(character)
    }

    /// Trying a failed construct again as a name would take exponential time.
    fn is_reserved_for_identifier(&self, _: Keyword) -> bool {
        true
    }

    fn prec_value(&self, precedence: Precedence) -> u8 {
        match precedence {
            Precedence::Eq => IS + 1,
            Precedence::Between | Precedence::Like => BETWEEN,
            Precedence::Ampersand | Precedence::Pipe | Precedence::PgOther => OTHER_OPERATOR,
            Precedence::Caret => SIGN - 1,
            other => GenericDialect.prec_value(other),
        }
    }

    fn get_next_precedence(&self, parser: &Parser) -> Option<Result<u8, ParserError>> {
        use Token::*;
        match parser.peek_token_ref().token {
            Spaceship | CustomBinaryOperator(_) => Some(Ok(IS)),
            StringConcat
            | ShiftLeft
            | ShiftRight
            | CaretAt
            | Tilde
            | TildeAsterisk
            | ExclamationMarkTilde
            | ExclamationMarkTildeAsterisk => Some(Ok(OTHER_OPERATOR)),
            _ => None,
        }
    }

    fn parse_prefix(&self, parser: &mut Parser) -> Option<Result<Expr, ParserError>> {
        let is_interval = |word: &str| word.eq_ignore_ascii_case("interval");
        Some(match (&parser.peek_token_ref().token, &parser.peek_nth_token_ref(1).token) {
            (Token::Minus, _) => unary(parser, UnaryOperator::Minus, SIGN),
            (Token::Plus, _) => unary(parser, UnaryOperator::Plus, SIGN),
            (Token::Tilde, _) => unary(parser, UnaryOperator::BitwiseNot, OTHER_OPERATOR),
            (Token::Number(..) | Token::SingleQuotedString(_), _) => {
                parser.parse_value().map(Expr::Value)
            }
            (Token::Word(word), _) if word.keyword == Keyword::POSITION => position(parser),
            (
                Token::Word(word),
                Token::Number(..) | Token::SingleQuotedString(_) | Token::LParen,
            ) if is_interval(&word.value) => interval(parser),
            (Token::Word(word), Token::SingleQuotedString(_))
                if word.keyword == Keyword::NoKeyword =>
            {
                typed_string(parser)
            }
            _ => return None,
        })
    }

    fn allow_extract_custom(&self) -> bool {
        true
    }

    fn allow_extract_single_quotes(&self) -> bool {
        true
    }

    fn supports_array_typedef_with_brackets(&self) -> bool {
        true
    }

    fn supports_bitwise_shift_operators(&self) -> bool {
        true
    }

    fn supports_comma_separated_trim(&self) -> bool {
        true
    }

    fn supports_in_empty_list(&self) -> bool {
        true
    }

    fn supports_nested_comments(&self) -> bool {
        true
    }

    fn supports_notnull_operator(&self) -> bool {
        true
    }

    fn supports_numeric_literal_underscores(&self) -> bool {
        true
    }

    fn supports_string_escape_constant(&self) -> bool {
        true
    }
}

fn unary(parser: &mut Parser, op: UnaryOperator, precedence: u8) -> Result<Expr, ParserError> {
    parser.advance_token();
    Ok(Expr::UnaryOp { op, expr: Box::new(parser.parse_subexpr(precedence)?) })
}

/// `POSITION(part IN text)`
fn position(parser: &mut Parser) -> Result<Expr, ParserError> {
    parser.advance_token();
    parser.expect_token(&Token::LParen)?;
    let expr = Box::new(parser.parse_subexpr(BETWEEN)?);
    parser.expect_keyword_is(Keyword::IN)?;
    let r#in = Box::new(parser.parse_expr()?);
    parser.expect_token(&Token::RParen)?;
    Ok(Expr::Position { expr, r#in })
}

/// `INTERVAL '1 day'`, `INTERVAL 5 SECONDS` or `INTERVAL (x) HOUR`
fn interval(parser: &mut Parser) -> Result<Expr, ParserError> {
    parser.advance_token();
    let value = Box::new(parser.parse_prefix()?);
    let has_unit = matches!(&parser.peek_token_ref().token,
        Token::Word(word) if time::Unit::named(&word.value).is_some());
    let unit = has_unit.then(|| parser.parse_identifier()).transpose()?;
    Ok(Expr::Interval(Interval {
        value,
        leading_field: unit.map(DateTimeField::Custom),
        leading_precision: None,
        last_field: None,
        fractional_seconds_precision: None,
    }))
}

/// `DATE '2025-03-10'`
fn typed_string(parser: &mut Parser) -> Result<Expr, ParserError> {
    let name = ObjectName::from(vec![parser.parse_identifier()?]);
    let data_type = ast::DataType::Custom(name, Vec::new());
    let value = parser.parse_value()?;
    Ok(Expr::TypedString(TypedString { data_type, value, uses_odbc_syntax: false }))
}
