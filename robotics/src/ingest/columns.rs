//! Whether rows with some columns can go into a member that has others.

use std::collections::HashMap;
use std::sync::Arc;

use arrow_schema::{DataType, Field, FieldRef, Fields};

/// The columns of a member that had `old`, once rows with `new` are appended. `None` if a column
/// would have to change its type. The integers of JSON, which does not tell them from floats, fit
/// a column of floats.
pub(super) fn widened(old: &Fields, new: &Fields, is_json: bool) -> Option<Fields> {
    let mut all: Vec<FieldRef> = old.to_vec();
    let places: HashMap<_, _> = old.iter().map(|it| it.name().to_lowercase()).zip(0..).collect();
    for field in new {
        match places.get(&field.name().to_lowercase()) {
            Some(&at) if old[at].name() == field.name() => {
                all[at] = widened_field(&old[at], field, is_json)?
            }
            // DuckDB does not tell names apart by case.
            Some(_) => return None,
            None => all.push(field.clone()),
        }
    }
    Some(all.into())
}

fn widened_field(old: &FieldRef, new: &Field, is_json: bool) -> Option<FieldRef> {
    use DataType::*;
    if old.extension_type_name().is_some() || new.extension_type_name().is_some() {
        return (old.extension_type_name() == new.extension_type_name()).then(|| old.clone());
    }
    let item = |old, new| widened_field(old, new, is_json);
    let data_type = match (old.data_type(), new.data_type()) {
        (Struct(old), Struct(new)) => Struct(widened(old, new, is_json)?),
        (List(old), List(new) | FixedSizeList(new, _)) => List(item(old, new)?),
        (LargeList(old), List(new) | FixedSizeList(new, _)) => LargeList(item(old, new)?),
        // Lance cannot add a field to the items of a fixed-size list.
        (FixedSizeList(old, a), FixedSizeList(new, b)) if a == b => {
            FixedSizeList(item(old, new).filter(|it| it == old)?, *a)
        }
        (Float64, Int64) if is_json => Float64,
        (old, new) => Some(old.clone()).filter(|old| holds(old, new))?,
    };
    Some(Arc::new(Field::clone(old).with_data_type(data_type)))
}

/// Whether every value of the type `new` is also one of `old`.
fn holds(old: &DataType, new: &DataType) -> bool {
    use DataType::*;
    let is_wider = old.primitive_width() > new.primitive_width();
    match (old, new) {
        (LargeUtf8, Utf8) | (Binary, LargeBinary) => true,
        _ if old.is_floating() || old.is_signed_integer() && new.is_integer() => {
            old == new || new.is_numeric() && is_wider
        }
        _ => old == new || old.is_unsigned_integer() && new.is_unsigned_integer() && is_wider,
    }
}

/// The paths of the columns and nested fields in `all` that `some` lacks.
pub(super) fn missing(all: &Fields, some: &Fields) -> Vec<String> {
    fn inner(field: &Field) -> Option<&Fields> {
        match field.data_type() {
            DataType::Struct(fields) if field.extension_type_name().is_none() => Some(fields),
            DataType::List(item) | DataType::LargeList(item) => inner(item),
            _ => None,
        }
    }
    let some: HashMap<_, _> = some.iter().map(|it| (it.name(), it)).collect();
    let mut paths = Vec::new();
    for field in all {
        match some.get(field.name()).map(|own| inner(field).zip(inner(own))) {
            None => paths.push(field.name().clone()),
            Some(Some((all, some))) => {
                paths.extend(missing(all, some).iter().map(|it| format!("{}.{it}", field.name())))
            }
            Some(None) => {}
        }
    }
    paths
}
