//! The functions that DataFusion and Lance compute, with their own rules for the types of arguments.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, LargeBinaryArray};
use arrow::datatypes::DataType::{self, *};
use arrow::datatypes::{Field, Schema};
use datafusion::common::ScalarValue;
use datafusion::logical_expr::{Expr, ScalarUDF, ident, lit};
use datafusion::physical_expr::PhysicalExpr;
use lance::io::exec::Planner;

use super::cast::cast;
use super::literal::text;
use super::parse::is_among;
use super::term::{self, Term, rows, spread};
use super::types::{self, MONTHS};
use crate::{Error, Result};

/// Lance's functions of JSON, which take it in their binary form.
const JSON: &str = "json_array_contains json_array_length json_exists json_extract json_get \
    json_get_bool json_get_float json_get_int json_get_string";

/// Functions of nothing that give another value for each row.
const RANDOM: [(&str, DataType); 3] = [("random", Float64), ("rand", Float64), ("uuid", Utf8)];

/// Any function that Lance's planner knows. Where DuckDB has the name too and means something else
/// by it, DuckDB's meaning holds.
pub(super) fn call(name: &str, arguments: &[Term]) -> Result<Option<Term>> {
    if function(name).is_none() {
        return Ok(None);
    }
    if let Some((_, data_type)) = RANDOM.into_iter().find(|(random, _)| *random == name) {
        return Ok(Some(Term::random(physical(name, arguments)?, data_type)));
    }
    let then =
        |outer: &str, more: &[Term]| planned(outer, &[&[planned(name, arguments)?], more].concat());
    let of_list = name.strip_prefix("list_").or(name.strip_prefix("array_"));
    Ok(Some(match (name, of_list, arguments) {
        (_, _, [json, rest @ ..]) if is_among(name, JSON) => {
            let json = if json.data_type == Utf8 { binary_json(json)? } else { json.clone() };
            planned(name, &[&[json], rest].concat())?
        }
        (_, Some("sort"), [list]) => {
            planned(name, &[list.clone(), text("ASC"), text("NULLS LAST")])?
        }
        (_, Some("sort"), [_, _]) => planned(name, &[arguments, &[text("NULLS LAST")]].concat())?,
        (_, Some("distinct" | "intersect"), _) | ("map_extract" | "element_at", ..) => {
            then("array_compact", &[])?
        }
        ("to_hex", ..) => then("upper", &[])?,
        ("sha256", ..) => then("encode", &[text("hex")])?,
        _ => planned(name, arguments)?,
    }))
}

/// Lance's planner gives out its functions only inside an expression that it has read.
fn function(name: &str) -> Option<Arc<ScalarUDF>> {
    let is_word =
        name.chars().all(|it| it.is_ascii_lowercase() || it.is_ascii_digit() || it == '_');
    let planner = is_word.then(|| Planner::new(Arc::new(Schema::empty())))?;
    // A call by one of a function's other names comes back under an alias.
    match planner.parse_expr(&format!("`{name}`(NULL)")).map(Expr::unalias) {
        Ok(Expr::ScalarFunction(call)) => Some(call.func),
        _ => None,
    }
}

fn binary_json(text: &Term) -> Result<Term> {
    Term::apply(std::slice::from_ref(text), LargeBinary, |arrays| {
        let encode = |text| {
            lance_arrow::json::encode_json(text).map_err(|cause| {
                let (value, problem) = (super::excerpt(text), format!("is not JSON ({cause})"));
                Error::invalid(format!("the text '{value}'"), problem, "give a JSON column")
            })
        };
        let encoded = arrays[0].as_string::<i32>().iter().map(|it| it.map(encode).transpose());
        Ok(Arc::new(encoded.collect::<Result<LargeBinaryArray>>()?))
    })
}

/// A call of the function that Lance's planner knows as `name`.
pub(super) fn planned(name: &str, arguments: &[Term]) -> Result<Term> {
    // Constants get the types that DataFusion gives them when it reads them itself.
    let adapted = arguments.iter().map(|it| match (&it.data_type, it.as_constant()) {
        (Int32, Some(_)) => cast(it, &Int64),
        (Decimal128(_, 1..), Some(_)) => cast(it, &Float64),
        (Duration(_), Some(_)) => cast(it, &MONTHS),
        (own, _) => cast(it, &types::handed_out(own)),
    });
    let arguments = adapted.collect::<Result<Vec<_>>>()?;
    let call = physical(name, &arguments)?;
    let computed: Vec<_> = arguments.into_iter().filter(|it| it.as_constant().is_none()).collect();
    let schema = schema(computed.iter().map(|it| &it.data_type));
    let data_type = types::canonical(&call.data_type(&schema).map_err(term::error)?);
    let evaluate = move |arrays: &[ArrayRef]| {
        let rows = rows(arrays);
        let arrays = arrays.iter().map(|array| spread(array, rows)).collect::<Result<Vec<_>>>()?;
        spread(&term::array(call.evaluate(&term::batch(&arrays, rows)?))?, rows)
    };
    if computed.is_empty() {
        return Ok(Term::constant(term::conform(&evaluate(&[])?, &data_type)?));
    }
    Term::apply(&computed, data_type, evaluate)
}

/// The call, on a batch that has a column for each argument that is not constant.
fn physical(name: &str, arguments: &[Term]) -> Result<Arc<dyn PhysicalExpr>> {
    let computed = arguments.iter().filter(|it| it.as_constant().is_none());
    let schema = Arc::new(schema(computed.map(|it| &it.data_type)));
    let function = function(name).ok_or_else(|| super::unsupported(name))?;
    let mut columns = schema.fields().iter().map(|field| ident(field.name()));
    let arguments = arguments.iter().filter_map(|it| match it.as_constant() {
        Some(value) => Some(ScalarValue::try_from_array(value, 0).map(lit)),
        None => columns.next().map(Ok),
    });
    let call = function.call(arguments.collect::<Result<_, _>>().map_err(term::error)?);
    let planner = Planner::new(schema);
    Ok(planner.create_physical_expr(&planner.optimize_expr(call)?)?)
}

fn schema<'a>(types: impl Iterator<Item = &'a DataType>) -> Schema {
    let field =
        |(at, it): (usize, &DataType)| Field::new(format!("argument_{at}"), it.clone(), true);
    Schema::new(types.enumerate().map(field).collect::<Vec<_>>())
}
