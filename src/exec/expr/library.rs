//! The functions that DataFusion and Lance compute, with their own rules for the types of arguments.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, LargeBinaryArray};
use arrow::datatypes::DataType::{self, *};
use arrow::datatypes::{Field, Schema};
use datafusion::common::ScalarValue;
use datafusion::logical_expr::{Expr, ident, lit};
use datafusion::physical_expr::PhysicalExpr;
use lance::io::exec::Planner;

use super::cast::cast;
use super::parse::is_among;
use super::term::{self, Term, rows, spread};
use super::types::{self, MONTHS};
use crate::{Error, Result};

/// DuckDB has these too, and they mean the same.
const SHARED: &str = "ascii chr gcd lcm levenshtein lpad make_date map_keys map_values md5 repeat \
    rpad translate";

/// DuckDB lacks these, or `to_timestamp` of text, so they have only the one meaning.
const OWN: &str = "array_any_value array_dims array_empty array_except array_join array_max \
    array_min array_ndims array_positions array_remove array_remove_all array_replace \
    array_replace_all array_union arrays_overlap arrow_cast contains_tokens cosine_distance \
    date_bin date_format digest dot_product empty find_in_set from_unixtime get_field initcap \
    inner_product iszero list_empty named_struct nanvl nvl2 regexp_count regexp_instr regexp_like \
    regexp_match signum substr_index substring_index to_char to_date to_local_time to_timestamp \
    to_timestamp_micros to_timestamp_millis to_timestamp_nanos to_timestamp_seconds to_unixtime";

/// Lance's functions of JSON, which take it in their binary form.
const JSON: &str = "json_array_contains json_array_length json_exists json_extract json_get \
    json_get_bool json_get_float json_get_int json_get_string";

pub(super) fn call(name: &str, arguments: &[Term]) -> Result<Option<Term>> {
    Ok(Some(match arguments {
        [] if is_among(name, "random rand") => Term::random(physical(name, &[])?, Float64),
        [json, rest @ ..] if is_among(name, JSON) => {
            let json = if json.data_type == Utf8 { binary_json(json)? } else { json.clone() };
            planned(name, &[&[json], rest].concat())?
        }
        [_, ..] if is_among(name, SHARED) || is_among(name, OWN) => planned(name, arguments)?,
        _ => return Ok(None),
    }))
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
    let function = physical(name, &arguments)?;
    let computed: Vec<_> = arguments.into_iter().filter(|it| it.as_constant().is_none()).collect();
    let schema = schema(computed.iter().map(|it| &it.data_type));
    let data_type = types::canonical(&function.data_type(&schema).map_err(term::error)?);
    let evaluate = move |arrays: &[ArrayRef]| {
        let rows = rows(arrays);
        let arrays = arrays.iter().map(|array| spread(array, rows)).collect::<Result<Vec<_>>>()?;
        spread(&term::array(function.evaluate(&term::batch(&arrays, rows)?))?, rows)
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
    // Lance's planner gives out its functions only inside an expression that it has read.
    let call = Planner::new(Arc::new(Schema::empty())).parse_expr(&format!("{name}(NULL)"))?;
    let Expr::ScalarFunction(call) = call else { return Err(super::unsupported(name)) };
    let mut columns = schema.fields().iter().map(|field| ident(field.name()));
    let arguments = arguments.iter().filter_map(|it| match it.as_constant() {
        Some(value) => Some(ScalarValue::try_from_array(value, 0).map(lit)),
        None => columns.next().map(Ok),
    });
    let call = call.func.call(arguments.collect::<Result<_, _>>().map_err(term::error)?);
    let planner = Planner::new(schema);
    Ok(planner.create_physical_expr(&planner.optimize_expr(call)?)?)
}

fn schema<'a>(types: impl Iterator<Item = &'a DataType>) -> Schema {
    let field =
        |(at, it): (usize, &DataType)| Field::new(format!("argument_{at}"), it.clone(), true);
    Schema::new(types.enumerate().map(field).collect::<Vec<_>>())
}
