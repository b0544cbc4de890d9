//! A column without values is imported as text. Numbers or times that are appended to it later would
//! become text too, and compare wrongly, so that is refused.

use arrow::array::{Array, ArrayRef, AsArray, make_array};
use arrow::compute::cast;
use arrow::datatypes::DataType;
use lance_group::{Context, Error, Plan, Result};

use crate::values::is_missing;
use crate::{conform, types};

/// Refuses values of the `inferred` types where `member` has text and no values so far.
pub async fn check(member: &Plan, inferred: &[Option<DataType>], context: &Context) -> Result<()> {
    let schema = member.schema();
    for (at, (field, inferred)) in schema.fields().iter().zip(inferred).enumerate() {
        let Some(inferred) = inferred else { continue };
        let mut paths = turned_into_text(inferred, field.data_type());
        if paths.is_empty() {
            continue;
        }
        let mut cursor = member.execute(&[at], context.resources).await?.cursor();
        while !paths.is_empty()
            && let Some(batch) = cursor.next().await?
        {
            paths.retain(|path| !has_values(batch.column(0), path));
        }
        if !paths.is_empty() {
            let (name, wanted) = (field.name(), types::name(inferred));
            let stored = types::name(field.data_type());
            return Err(Error::invalid(
                format!("column '{name}'"),
                format!(
                    "is {wanted} in the input, but {stored} in the member, where it had no values"
                ),
                format!(
                    "import all files again with mode => 'overwrite', or the earlier ones with \
                     types => {{'{name}': '{wanted}'}}; to append CSV or JSON values as text, pass \
                     types => {{'{name}': '{stored}'}}"
                ),
            ));
        }
    }
    Ok(())
}

/// The places where `stored` has text and `inferred` has not, each as the children that lead there.
fn turned_into_text(inferred: &DataType, stored: &DataType) -> Vec<Vec<usize>> {
    if stored.is_string() {
        let is_text = inferred.is_string() || inferred.is_null();
        return if is_text { Vec::new() } else { vec![Vec::new()] };
    }
    let is_struct = matches!(stored, DataType::Struct(_));
    let mut paths = Vec::new();
    for (at, field) in conform::children(stored).iter().enumerate() {
        let mut others = conform::children(inferred).iter();
        if let Some(other) = others.find(|other| !is_struct || other.name() == field.name()) {
            let below = turned_into_text(other.data_type(), field.data_type());
            paths.extend(below.into_iter().map(|path| [vec![at], path].concat()));
        }
    }
    paths
}

fn has_values(column: &ArrayRef, path: &[usize]) -> bool {
    let leaf = path.iter().fold(column.to_data(), |data, at| data.child_data()[*at].clone());
    let is_value = |text: &str| !text.trim().is_empty() && !is_missing(text.trim());
    let texts = cast(&make_array(leaf), &DataType::LargeUtf8);
    texts.is_ok_and(|texts| texts.as_string::<i64>().iter().flatten().any(is_value))
}
