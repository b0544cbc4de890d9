//! Splits a filter's text into the predicates that we evaluate and the SQL that Lance does.

use std::ops::ControlFlow;

use datafusion::sql::sqlparser::ast::{BinaryOperator, Expr, UnaryOperator, Visit, Visitor};
use datafusion::sql::sqlparser::dialect::GenericDialect;
use datafusion::sql::sqlparser::parser::Parser;
use datafusion::sql::sqlparser::tokenizer::{Token, Tokenizer};

use super::literal::Literal;
use super::predicate::{Comparison, Predicate};
use crate::store::read::{Input, Reader};
use crate::{Error, Result};

/// These bound the time and the stack that a filter can take.
const MOST_BYTES: usize = 1 << 20;
const MOST_OPERATORS: usize = 4000;
const MOST_DEPTH: usize = 48;
/// Each value of an `IN` list costs us a comparison per row; Lance hashes longer lists.
pub(super) const MOST_LISTED: usize = 256;

/// A filter's top-level conjuncts.
#[derive(Default)]
pub(super) struct Parsed {
    pub inputs: Vec<Input>,
    pub own: Vec<Predicate>,
    /// In Lance's SQL dialect.
    pub other: Vec<String>,
}

pub(super) fn parse(sql: &str, reader: &Reader) -> Result<Parsed> {
    let expr = syntax(sql)?;
    let mut binder = Binder { reader, inputs: Vec::new() };
    let mut parsed = Parsed::default();
    for conjunct in operands(&expr, &BinaryOperator::And) {
        match binder.predicate(conjunct)? {
            Some(Predicate::All(parts)) => parsed.own.extend(parts),
            Some(predicate) => parsed.own.push(predicate),
            None if conjunct.visit(&mut Depth(0)).is_break() => {
                return Err(too_large(format!("{MOST_DEPTH} levels of nesting")));
            }
            None => parsed.other.push(conjunct.to_string()),
        }
    }
    parsed.inputs = binder.inputs;
    Ok(parsed)
}

fn too_large(limit: String) -> Error {
    let remedy = "put the condition in a WHERE clause instead".to_string();
    Error::Limit { object: "the filter".to_string(), limit, remedy }
}

fn syntax(sql: &str) -> Result<Expr> {
    if sql.len() > MOST_BYTES {
        return Err(too_large("1 MiB".to_string()));
    }
    let malformed = |cause: &dyn std::fmt::Display| {
        let shown: String = sql.chars().take(200).collect();
        let remedy = "give one SQL condition, such as session_id = 's7' AND timestamp < 1000";
        Error::invalid(format!("\"{shown}\""), format!("cannot be parsed ({cause})"), remedy)
    };
    let mut tokens = Tokenizer::new(&GenericDialect, sql).tokenize().map_err(|e| malformed(&e))?;
    let is_operator = |token: &&Token| {
        !matches!(
            token,
            Token::Whitespace(_) | Token::Comma | Token::Number(..) | Token::SingleQuotedString(_)
        )
    };
    if tokens.iter().filter(is_operator).count() > MOST_OPERATORS {
        return Err(too_large(format!("{MOST_OPERATORS} names and operators")));
    }
    // Double quotes mark a name, as in DuckDB. Lance reads them as text and quotes with backticks.
    for token in &mut tokens {
        if let Token::Word(word) = token {
            word.quote_style = word.quote_style.map(|_| '`');
        }
    }
    let mut parser = Parser::new(&GenericDialect).with_tokens(tokens);
    let expr = parser.parse_expr().map_err(|e| malformed(&e))?;
    parser.expect_token(&Token::EOF).map_err(|e| malformed(&e))?;
    Ok(expr)
}

/// The operands of a chain of `operator`, in order. A long chain is too deep to recurse into.
fn operands<'a>(expr: &'a Expr, operator: &BinaryOperator) -> Vec<&'a Expr> {
    let (mut found, mut pending) = (Vec::new(), vec![expr]);
    while let Some(expr) = pending.pop() {
        match expr {
            Expr::Nested(inner) => pending.push(inner),
            Expr::BinaryOp { left, op, right } if op == operator => {
                pending.extend([&**right, &**left])
            }
            other => found.push(other),
        }
    }
    found
}

/// Stops at the first expression that is nested too deeply.
struct Depth(usize);

impl Visitor for Depth {
    type Break = ();

    fn pre_visit_expr(&mut self, _: &Expr) -> ControlFlow<()> {
        self.0 += 1;
        if self.0 > MOST_DEPTH { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
    }

    fn post_visit_expr(&mut self, _: &Expr) -> ControlFlow<()> {
        self.0 -= 1;
        ControlFlow::Continue(())
    }
}

/// Gathers the inputs that a filter's predicates read.
pub(super) struct Binder<'a> {
    pub reader: &'a Reader,
    pub inputs: Vec<Input>,
}

impl Binder<'_> {
    /// `expr` as a predicate, if all of it has one of our forms.
    fn predicate(&mut self, expr: &Expr) -> Result<Option<Predicate>> {
        use Comparison::*;
        let negate =
            |negated: bool, inner| if negated { Predicate::Not(Box::new(inner)) } else { inner };
        Ok(match expr {
            Expr::Nested(inner) => self.predicate(inner)?,
            Expr::UnaryOp { op: UnaryOperator::Not, expr } => {
                self.predicate(expr)?.map(|p| negate(true, p))
            }
            Expr::BinaryOp { op: op @ (BinaryOperator::And | BinaryOperator::Or), .. } => {
                let parts = operands(expr, op).into_iter().map(|part| self.predicate(part));
                let combine =
                    if *op == BinaryOperator::And { Predicate::All } else { Predicate::Any };
                parts.collect::<Result<Option<_>>>()?.map(combine)
            }
            Expr::BinaryOp { left, op, right } => {
                let comparison = match op {
                    BinaryOperator::Eq | BinaryOperator::NotEq => Equal,
                    BinaryOperator::Lt => Less,
                    BinaryOperator::LtEq => LessOrEqual,
                    BinaryOperator::Gt => Greater,
                    BinaryOperator::GtEq => GreaterOrEqual,
                    _ => return Ok(None),
                };
                let bound = match self.compare(left, comparison, right)? {
                    None => self.compare(right, comparison.mirrored(), left)?,
                    bound => bound,
                };
                bound.map(|inner| negate(*op == BinaryOperator::NotEq, inner))
            }
            Expr::Between { expr, negated, low, high } => {
                let ends = self.compare(expr, GreaterOrEqual, low)?.zip(self.compare(
                    expr,
                    LessOrEqual,
                    high,
                )?);
                ends.map(|ends| negate(*negated, Predicate::All(<[_; 2]>::from(ends).into())))
            }
            Expr::InList { expr, list, negated } if (1..=MOST_LISTED).contains(&list.len()) => {
                let parts = list.iter().map(|item| self.compare(expr, Equal, item));
                parts
                    .collect::<Result<Option<_>>>()?
                    .map(|parts| negate(*negated, Predicate::Any(parts)))
            }
            Expr::IsNull(inner) => self.input(inner)?.map(Predicate::IsNull),
            Expr::IsNotNull(inner) => {
                self.input(inner)?.map(|input| negate(true, Predicate::IsNull(input)))
            }
            _ => None,
        })
    }

    fn compare(
        &mut self,
        column: &Expr,
        comparison: Comparison,
        constant: &Expr,
    ) -> Result<Option<Predicate>> {
        let Some(input) = self.input(column)? else { return Ok(None) };
        Ok(Literal::of(constant)
            .and_then(|literal| self.compare_input(input, comparison, &literal)))
    }

    /// A comparison with `literal`, unless we leave its conversion to the input's type to others.
    pub fn compare_input(
        &self,
        input: usize,
        comparison: Comparison,
        literal: &Literal,
    ) -> Option<Predicate> {
        Some(Predicate::compare(input, comparison, &literal.typed(&self.inputs[input].data_type)?))
    }

    /// The index of the input that `expr` names, if it is just a name.
    fn input(&mut self, expr: &Expr) -> Result<Option<usize>> {
        match expr {
            Expr::Identifier(name) => self.named(&name.value),
            Expr::CompoundIdentifier(parts) => self
                .named(&parts.iter().map(|part| part.value.as_str()).collect::<Vec<_>>().join(".")),
            _ => Ok(None),
        }
    }

    /// The index of the input called `name`, unless that holds blobs.
    pub fn named(&mut self, name: &str) -> Result<Option<usize>> {
        let input = self.reader.input(name)?;
        if input.column.has_blobs {
            return Ok(None);
        }
        let known = self.inputs.iter().position(|known| known.field_id == input.field_id);
        Ok(Some(known.unwrap_or_else(|| {
            self.inputs.push(input);
            self.inputs.len() - 1
        })))
    }
}
