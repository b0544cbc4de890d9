//! An expression as it was written, reduced to a few forms and bounded in depth.

use arrow::datatypes::DataType;
use datafusion::sql::sqlparser::ast::{
    self, AccessExpr, BinaryOperator, CastKind, Expr, FunctionArg, FunctionArgExpr,
    FunctionArguments, Ident, Subscript, TrimWhereField, UnaryOperator, Value, ValueWithSpan,
};

use super::parse::{self, IS_DISTINCT_FROM, is_among};
use super::time::Unit;
use super::{types, unsupported};
use crate::{Error, Result};

/// How many operators may apply on top of each other. A chain of `AND` or `OR` counts as one.
const MAX_DEPTH: usize = 100;

/// Functions that are called without parentheses.
pub(super) const BARE_FUNCTIONS: &str = "current_date current_timestamp";

pub(super) enum Syntax {
    /// A column, with the fields that follow it after dots.
    Name(Vec<Ident>),
    Null,
    Boolean(bool),
    Number(String),
    Text(String),
    Cast {
        value: Box<Self>,
        to: DataType,
        is_try: bool,
    },
    /// A function by its name in lower case, or an operator by its symbol or upper-case words.
    Call(String, Vec<Self>),
}

impl Syntax {
    pub fn parse(sql: &str) -> Result<Self> {
        reduce(&parse::parse(sql)?, 0)
    }

    /// This and all that is inside it.
    pub fn parts(&self) -> Vec<&Self> {
        let (mut found, mut pending) = (Vec::new(), vec![self]);
        while let Some(part) = pending.pop() {
            found.push(part);
            match part {
                Self::Cast { value, .. } => pending.push(value),
                Self::Call(_, arguments) => pending.extend(arguments.iter().rev()),
                _ => {}
            }
        }
        found
    }

    fn cast(self, to: DataType) -> Self {
        Self::Cast { value: Box::new(self), to, is_try: false }
    }

    fn inside(self, name: &str) -> Self {
        Self::Call(name.to_string(), vec![self])
    }

    fn negated_if(self, negated: bool) -> Self {
        if negated { self.inside("NOT") } else { self }
    }
}

fn call<'a>(
    name: &str,
    arguments: impl IntoIterator<Item = &'a Expr>,
    depth: usize,
) -> Result<Syntax> {
    let arguments = arguments.into_iter().map(|argument| reduce(argument, depth + 1));
    Ok(Syntax::Call(name.to_string(), arguments.collect::<Result<_>>()?))
}

fn reduce(expr: &Expr, depth: usize) -> Result<Syntax> {
    if depth > MAX_DEPTH {
        return Err(parse::too_large(format!("{MAX_DEPTH} operators on top of each other")));
    }
    match expr {
        Expr::Nested(inner) => reduce(inner, depth),
        Expr::Identifier(name)
            if name.quote_style.is_none() && is_among(&name.value, BARE_FUNCTIONS) =>
        {
            call(&name.value.to_lowercase(), [], depth)
        }
        Expr::Identifier(name) => Ok(Syntax::Name(vec![name.clone()])),
        Expr::CompoundIdentifier(names) => Ok(Syntax::Name(names.clone())),
        Expr::CompoundFieldAccess { root, access_chain } => access(root, access_chain, depth),
        Expr::Value(value) => constant(&value.value),
        Expr::TypedString(typed) => {
            Ok(constant(&typed.value.value)?.cast(types::written(&typed.data_type)?))
        }
        Expr::Cast { kind, expr, data_type, array: false, format: None } => Ok(Syntax::Cast {
            value: Box::new(reduce(expr, depth + 1)?),
            to: types::written(data_type)?,
            is_try: *kind == CastKind::TryCast,
        }),
        Expr::Interval(written) => interval(written, depth),
        Expr::UnaryOp { op, expr } => Ok(match (op, reduce(expr, depth + 1)?) {
            (UnaryOperator::Minus, Syntax::Number(number)) => Syntax::Number(
                number.strip_prefix('-').map_or_else(|| format!("-{number}"), str::to_string),
            ),
            (op, operand) => operand.inside(&op.to_string()),
        }),
        Expr::BinaryOp { op: op @ (BinaryOperator::And | BinaryOperator::Or), .. } => {
            call(&op.to_string(), chained(expr, op), depth)
        }
        Expr::BinaryOp { left, op, right } => binary(left, op, right, depth),
        Expr::Function(written) => function(written, depth),
        _ => {
            let (name, arguments, negated) = worded(expr)?;
            let mut reduced = call(name, arguments, depth)?;
            if let Syntax::Call(_, arguments) = &mut reduced {
                arguments.extend(last_argument(expr)?);
            }
            Ok(reduced.negated_if(negated))
        }
    }
}

/// The name, the arguments and the negation of a form that has a grammar of its own.
fn worded(expr: &Expr) -> Result<(&'static str, Vec<&Expr>, bool)> {
    Ok(match expr {
        Expr::IsNull(it) | Expr::IsUnknown(it) => ("IS NULL", vec![&**it], false),
        Expr::IsNotNull(it) | Expr::IsNotUnknown(it) => ("IS NULL", vec![&**it], true),
        Expr::IsTrue(it) => ("IS TRUE", vec![&**it], false),
        Expr::IsNotTrue(it) => ("IS TRUE", vec![&**it], true),
        Expr::IsFalse(it) => ("IS FALSE", vec![&**it], false),
        Expr::IsNotFalse(it) => ("IS FALSE", vec![&**it], true),
        Expr::InList { expr, list, negated } => {
            ("IN", [&**expr].into_iter().chain(list).collect(), *negated)
        }
        Expr::Between { expr, negated, low, high } => {
            ("BETWEEN", vec![&**expr, &**low, &**high], *negated)
        }
        Expr::Like { negated, any: false, expr, pattern, .. } => {
            ("LIKE", vec![&**expr, &**pattern], *negated)
        }
        Expr::ILike { negated, any: false, expr, pattern, .. } => {
            ("ILIKE", vec![&**expr, &**pattern], *negated)
        }
        Expr::SimilarTo { negated, expr, pattern, escape_char: None } => {
            ("regexp_full_match", vec![&**expr, &**pattern], *negated)
        }
        Expr::AnyOp { left, compare_op, right, .. } => {
            (quantified(compare_op)?[0], vec![&**right, &**left], false)
        }
        Expr::AllOp { left, compare_op, right } => {
            (quantified(compare_op)?[1], vec![&**right, &**left], true)
        }
        Expr::AtTimeZone { timestamp, time_zone } => {
            ("timezone", vec![&**time_zone, &**timestamp], false)
        }
        Expr::Case { operand, conditions, else_result, .. } => {
            let branches = conditions.iter().flat_map(|it| [&it.condition, &it.result]);
            let all = operand.as_deref().into_iter().chain(branches).chain(else_result.as_deref());
            (if operand.is_some() { "CASE OF" } else { "CASE" }, all.collect(), false)
        }
        Expr::Extract { expr, .. } => ("EXTRACT", vec![&**expr], false),
        Expr::Position { expr, r#in } => ("strpos", vec![&**r#in, &**expr], false),
        Expr::Substring { expr, substring_from: Some(from), substring_for, .. } => {
            let all = [&**expr, &**from].into_iter().chain(substring_for.as_deref());
            ("substring", all.collect(), false)
        }
        Expr::Trim { trim_where, trim_what, expr, trim_characters } => {
            let name = match trim_where {
                Some(TrimWhereField::Leading) => "ltrim",
                Some(TrimWhereField::Trailing) => "rtrim",
                _ => "trim",
            };
            let all = [&**expr].into_iter().chain(trim_what.as_deref());
            (name, all.chain(trim_characters.iter().flatten()).collect(), false)
        }
        Expr::Array(list) => ("list_value", list.elem.iter().collect(), false),
        Expr::Tuple(items) => ("ROW", items.iter().collect(), false),
        Expr::Collate { .. } => return Err(unsupported("COLLATE")),
        _ => return Err(unsupported("this form of expression")),
    })
}

/// The name of `operator ANY`, and of its opposite with `ANY`, whose negation is `operator ALL`.
fn quantified(operator: &BinaryOperator) -> Result<[&'static str; 2]> {
    Ok(match operator {
        BinaryOperator::Eq => ["= ANY", "<> ANY"],
        BinaryOperator::NotEq => ["<> ANY", "= ANY"],
        BinaryOperator::Lt => ["< ANY", ">= ANY"],
        BinaryOperator::LtEq => ["<= ANY", "> ANY"],
        BinaryOperator::Gt => ["> ANY", "<= ANY"],
        BinaryOperator::GtEq => [">= ANY", "< ANY"],
        other => return Err(unsupported(format!("{other} with ANY or ALL"))),
    })
}

/// The argument of a [`worded`] form that is not written as an expression.
fn last_argument(expr: &Expr) -> Result<Option<Syntax>> {
    Ok(match expr {
        Expr::Like { escape_char: Some(escape), .. }
        | Expr::ILike { escape_char: Some(escape), .. } => Some(constant(&escape.value)?),
        Expr::Case { else_result: None, .. } => Some(Syntax::Null),
        Expr::Extract { field, .. } => {
            Some(Syntax::Text(field.to_string().trim_matches('\'').to_string()))
        }
        _ => None,
    })
}

/// The operands of a chain of `operator`, in order. A long chain is too deep to recurse into.
fn chained<'a>(expr: &'a Expr, operator: &BinaryOperator) -> Vec<&'a Expr> {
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

fn binary(left: &Expr, op: &BinaryOperator, right: &Expr, depth: usize) -> Result<Syntax> {
    use BinaryOperator::*;
    let compares = |op: &BinaryOperator| matches!(op, Eq | NotEq | Lt | LtEq | Gt | GtEq);
    if compares(op) && matches!(left, Expr::BinaryOp { op, .. } if compares(op)) {
        return Err(Error::invalid("it", "chains comparisons", "join them with AND"));
    }
    let symbol = op.to_string();
    let (name, negated) = match op {
        NotEq => ("=", true),
        Spaceship => (IS_DISTINCT_FROM, true),
        PGLikeMatch | PGNotLikeMatch => ("LIKE", *op == PGNotLikeMatch),
        PGILikeMatch | PGNotILikeMatch => ("ILIKE", *op == PGNotILikeMatch),
        PGRegexMatch | PGRegexNotMatch => ("regexp_matches", *op == PGRegexNotMatch),
        PGRegexIMatch | PGRegexNotIMatch => ("~*", *op == PGRegexNotIMatch),
        AtArrow => ("list_has_all", false),
        ArrowAt => return call("list_has_all", [right, left], depth),
        PGOverlap => ("list_has_any", false),
        _ => (symbol.as_str(), false),
    };
    Ok(call(name, [left, right], depth)?.negated_if(negated))
}

fn function(function: &ast::Function, depth: usize) -> Result<Syntax> {
    let name = function.name.to_string().to_lowercase();
    let refused = || unsupported(format!("this form of calling {name}"));
    let (FunctionArguments::List(list), FunctionArguments::None, None) =
        (&function.args, &function.parameters, &function.over)
    else {
        return Err(refused());
    };
    if list.duplicate_treatment.is_some() || !list.clauses.is_empty() {
        return Err(refused());
    }
    let arguments = list.args.iter().map(|argument| match argument {
        FunctionArg::Unnamed(FunctionArgExpr::Expr(expr)) => Ok(expr),
        _ => Err(refused()),
    });
    call(&name, arguments.collect::<Result<Vec<_>>>()?, depth)
}

/// `root.field`, `root[index]` and `root[first:last]`, in any sequence.
fn access(root: &Expr, chain: &[AccessExpr], depth: usize) -> Result<Syntax> {
    let depth = depth + chain.len();
    let mut reduced = reduce(root, depth)?;
    let bound = |written: &Option<Expr>, default: &str| match written {
        Some(expr) => reduce(expr, depth),
        None => Ok(Syntax::Number(default.to_string())),
    };
    for step in chain {
        reduced = match (reduced, step) {
            (Syntax::Name(mut names), AccessExpr::Dot(Expr::Identifier(name))) => {
                names.push(name.clone());
                Syntax::Name(names)
            }
            (whole, AccessExpr::Dot(Expr::Identifier(name))) => {
                Syntax::Call("[]".to_string(), vec![whole, Syntax::Text(name.value.clone())])
            }
            (whole, AccessExpr::Subscript(Subscript::Index { index })) => {
                Syntax::Call("[]".to_string(), vec![whole, reduce(index, depth)?])
            }
            (
                whole,
                AccessExpr::Subscript(Subscript::Slice { lower_bound, upper_bound, stride: None }),
            ) => {
                let arguments = vec![whole, bound(lower_bound, "1")?, bound(upper_bound, "-1")?];
                Syntax::Call("[:]".to_string(), arguments)
            }
            (_, AccessExpr::Subscript(_)) => return Err(unsupported("a slice with a step")),
            (_, AccessExpr::Dot(_)) => return Err(unsupported("anything but a name after a dot")),
        };
    }
    Ok(reduced)
}

fn constant(value: &Value) -> Result<Syntax> {
    Ok(match value {
        Value::Null => Syntax::Null,
        Value::Boolean(value) => Syntax::Boolean(*value),
        Value::Number(number, false) => Syntax::Number(number.replace('_', "")),
        Value::SingleQuotedString(text) | Value::EscapedStringLiteral(text) => {
            Syntax::Text(text.clone())
        }
        Value::DollarQuotedString(text) => Syntax::Text(text.value.clone()),
        Value::HexStringLiteral(digits) => {
            let padding = (digits.len() % 2 == 1).then_some('0');
            let digits: Vec<char> = padding.into_iter().chain(digits.chars()).collect();
            let bytes = digits.chunks(2).map(|pair| format!("\\x{}", String::from_iter(pair)));
            Syntax::Text(bytes.collect()).cast(DataType::LargeBinary)
        }
        other => {
            let (written, remedy) = (other.to_string(), "write a plain number or text");
            let problem = "is a kind of constant that is not supported";
            return Err(Error::invalid(super::excerpt(&written), problem, remedy));
        }
    })
}

/// As in DuckDB, only seconds and milliseconds may have a fraction; other amounts are cut.
fn interval(interval: &ast::Interval, depth: usize) -> Result<Syntax> {
    let unit = interval.leading_field.as_ref().and_then(|it| Unit::named(&it.to_string()));
    let text = |text: String| Ok(Syntax::Text(text).cast(types::INTERVAL));
    let written = match &*interval.value {
        Expr::Value(ValueWithSpan {
            value: Value::Number(written, _) | Value::SingleQuotedString(written),
            ..
        }) => Some(written),
        _ => None,
    };
    let amount = || Result::<_>::Ok(reduce(&interval.value, depth + 4)?.cast(DataType::Float64));
    match (unit, written) {
        (None, Some(written)) => text(written.clone()),
        (None, None) => Err(unsupported("a computed INTERVAL without a unit")),
        (Some(unit @ (Unit::Second | Unit::Millisecond | Unit::Nanosecond)), Some(written)) => {
            text(format!("{written} {}", unit.name()))
        }
        (Some(unit @ (Unit::Second | Unit::Millisecond)), None) => {
            Ok(amount()?.inside(&format!("to_{}s", unit.name())))
        }
        (Some(unit), _) => {
            let whole = amount()?.inside("trunc").cast(DataType::Int64);
            Ok(whole.inside(&format!("to_{}s", unit.name())))
        }
    }
}
