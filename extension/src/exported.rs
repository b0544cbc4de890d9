//! Rows that come from DuckDB, in the types that a member stores. No value is changed.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, RecordBatch};
use arrow::datatypes::{DataType, Field, FieldRef, Fields, Schema, SchemaRef};
use lance_group::{Error, Result};
use lance_group_import::{conform, stored_field};

/// A flat vector of DuckDB's, as one version of the C API reaches it.
pub trait Vector: Sized {
    /// Whether its type is UHUGEINT.
    fn is_uhugeint(&self) -> Result<bool>;

    /// The field at `index` of a STRUCT, or the items of any other nested type.
    fn child(&self, index: usize) -> Result<Self>;

    /// The two halves of each value at `rows` that is not NULL. The type is one of 16 bytes: an
    /// INTERVAL, a UHUGEINT, or the offset and length of a LIST or a MAP.
    fn halves(&self, rows: &[u64]) -> Result<Vec<[u64; 2]>>;
}

/// Where in DuckDB's columns the rows are.
#[derive(Clone, Copy, PartialEq)]
pub enum Shape {
    Columns,
    /// In the fields of the only column, a STRUCT.
    Struct,
    /// In the items of the only value, a list of STRUCTs.
    List,
}

/// Converts the chunks of one result.
pub struct Export {
    /// The columns as DuckDB exports them.
    pub exported: SchemaRef,
    /// The columns of the converted rows.
    pub stored: SchemaRef,
    shape: Shape,
}

impl Export {
    pub fn new(exported: Schema, shape: Shape) -> Result<Self> {
        let stored = row_fields(exported.fields(), shape)?.iter().map(|field| {
            let data_type = in_utc(field.name(), field.data_type())?;
            Ok(stored_field(&Field::new(field.name(), data_type, true)))
        });
        let stored = Arc::new(Schema::new(stored.collect::<Result<Vec<_>>>()?));
        Ok(Self { exported: Arc::new(exported), stored, shape })
    }

    /// Fails for a value in the first `rows` of `vectors` that DuckDB's export would change.
    pub fn check(&self, vectors: &[impl Vector], rows: u64) -> Result<()> {
        let rows: Vec<_> = (0..rows).collect();
        self.exported.fields().iter().zip(vectors).try_for_each(|(field, vector)| {
            let name = (self.shape == Shape::Columns).then_some(field.name().as_str());
            check_values(name, field.data_type(), vector, &rows)
        })
    }

    /// The rows of `batch`, which DuckDB has exported.
    pub fn convert(&self, batch: &RecordBatch) -> Result<RecordBatch> {
        let fields_of = |rows: &dyn Array| rows.as_struct().flatten().1;
        let columns: Vec<ArrayRef> = match self.shape {
            Shape::Columns => batch.columns().to_vec(),
            Shape::Struct => fields_of(batch.column(0)),
            Shape::List if batch.column(0).is_null(0) => {
                return Ok(RecordBatch::new_empty(self.stored.clone()));
            }
            Shape::List => match batch.column(0).as_list_opt::<i32>() {
                Some(list) => fields_of(&list.value(0)),
                None => fields_of(&batch.column(0).as_list::<i64>().value(0)),
            },
        };
        Ok(conform::batch("the rows", columns.into_iter().map(Ok), &self.stored)?)
    }
}

/// The error for a type whose values would reach Arrow as DuckDB's own bytes, or incomplete.
pub fn lacking_type(column: &str, name: &str) -> Error {
    let problem = format!("holds the type {name}, which Lance lacks");
    Error::invalid(format!("column '{column}'"), problem, "cast it to VARCHAR or JSON")
}

/// The error for a COPY that needs its rows in one STRUCT.
pub fn not_one_struct() -> Error {
    Error::invalid(
        "COPY with FORMAT lance_group",
        "needs each row as one STRUCT in the v1 build, and with UNNEST",
        "write COPY (SELECT t FROM my_table t) TO 'group/member' (FORMAT lance_group, UNNEST)",
    )
}

/// DuckDB labels an instant with the session's zone, which says nothing about the data.
fn in_utc(column: &str, exported: &DataType) -> Result<DataType> {
    let child = |field: &FieldRef| {
        Ok(Arc::new(field.as_ref().clone().with_data_type(in_utc(column, field.data_type())?)))
    };
    match exported {
        DataType::Timestamp(unit, Some(_)) => Ok(DataType::Timestamp(*unit, Some("UTC".into()))),
        DataType::Union(..) => Err(Error::invalid(
            format!("column '{column}'"),
            "is a UNION, which Lance lacks",
            "save it as a STRUCT or as JSON",
        )),
        _ => {
            let children = conform::children(exported).iter().map(child).collect::<Result<_>>()?;
            Ok(conform::with_children(exported, children))
        }
    }
}

fn row_fields(columns: &Fields, shape: Shape) -> Result<&Fields> {
    use DataType::*;
    let only = columns.first().filter(|_| columns.len() == 1).map(|it| it.data_type());
    match (shape, only) {
        (Shape::Columns, _) => Ok(columns),
        (Shape::Struct, Some(Struct(fields))) if fields.find("").is_none() => Ok(fields),
        (Shape::List, Some(List(item) | LargeList(item))) => match item.data_type() {
            Struct(fields) => Ok(fields),
            other => Err(Error::Internal(format!("DuckDB exported a STRUCT as {other}"))),
        },
        (Shape::List, _) => Err(Error::invalid(
            "the setting arrow_output_list_view",
            "hides the rows of a list",
            "turn it off",
        )),
        (Shape::Struct, _) => Err(not_one_struct()),
    }
}

/// DuckDB exports an INTERVAL in nanoseconds and a UHUGEINT as signed, and lets both wrap around.
fn check_values(
    column: Option<&str>,
    exported: &DataType,
    vector: &impl Vector,
    rows: &[u64],
) -> Result<()> {
    use DataType::*;
    let refuse = |problem: &str, remedy: &str| {
        Err(Error::invalid(format!("column '{}'", column.unwrap_or_default()), problem, remedy))
    };
    let high = || Result::<_>::Ok(vector.halves(rows)?.into_iter().map(|[_, high]| high as i64));
    match exported {
        _ if !may_wrap(exported) => Ok(()),
        Interval(_) if high()?.any(|micros| micros.checked_mul(1000).is_none()) => refuse(
            "holds an INTERVAL whose hours come to more than 292 years",
            "give it in days, or cast it to VARCHAR",
        ),
        Decimal128(..) if vector.is_uhugeint()? && high()?.any(|upper| upper < 0) => {
            refuse("holds a UHUGEINT of more than 38 digits", "cast it to VARCHAR")
        }
        Struct(fields) => fields.iter().enumerate().try_for_each(|(index, field)| {
            let column = column.or(Some(field.name()));
            check_values(column, field.data_type(), &vector.child(index)?, rows)
        }),
        FixedSizeList(item, length) => {
            let length = *length as u64;
            let items = rows.iter().flat_map(|row| row * length..(row + 1) * length);
            check_values(column, item.data_type(), &vector.child(0)?, &items.collect::<Vec<_>>())
        }
        List(item) | LargeList(item) | Map(item, _) => {
            let items = vector.halves(rows)?.into_iter().flat_map(|[at, length]| at..at + length);
            check_values(column, item.data_type(), &vector.child(0)?, &items.collect::<Vec<_>>())
        }
        _ => Ok(()),
    }
}

fn may_wrap(exported: &DataType) -> bool {
    use DataType::*;
    match exported {
        Interval(_) | Decimal128(38, 0) => true,
        Struct(fields) => fields.iter().any(|field| may_wrap(field.data_type())),
        FixedSizeList(item, _) | List(item) | LargeList(item) | Map(item, _) => {
            may_wrap(item.data_type())
        }
        _ => false,
    }
}
