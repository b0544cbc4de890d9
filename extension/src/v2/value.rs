//! DuckDB's values as option values.

use lance_group::options::Value;
use lance_group::{Error, Result};
use libduckdb_sys::v2 as ffi;
pub use libduckdb_sys::v2::DUCKDB_V2_LOGICAL_TYPE_ID as TypeId;

use super::handle::{LogicalType, Owned, get, own, type_parameter, view};

const NANOS_PER_DAY: i128 = 86_400_000_000_000;

pub type Handle = Owned<ffi::_duckdb_v2_value>;

/// The kinds of type that are read alike.
#[derive(Clone, Copy, PartialEq)]
pub enum Kind {
    Boolean,
    Integer,
    Decimal,
    Float,
    Double,
    Interval,
    /// A count of steps of this many nanoseconds since the epoch.
    Instant {
        step: i128,
        zoned: bool,
    },
    List,
    Map,
    Struct,
    Other,
}

impl Kind {
    pub fn of(logical_type: &LogicalType) -> Result<Self> {
        use TypeId::*;
        let local = |step| Self::Instant { step, zoned: false };
        Ok(match type_id(logical_type)? {
            DUCKDB_V2_LOGICAL_TYPE_ID_BOOLEAN => Self::Boolean,
            DUCKDB_V2_LOGICAL_TYPE_ID_TINYINT
            | DUCKDB_V2_LOGICAL_TYPE_ID_SMALLINT
            | DUCKDB_V2_LOGICAL_TYPE_ID_INTEGER
            | DUCKDB_V2_LOGICAL_TYPE_ID_BIGINT
            | DUCKDB_V2_LOGICAL_TYPE_ID_HUGEINT
            | DUCKDB_V2_LOGICAL_TYPE_ID_UTINYINT
            | DUCKDB_V2_LOGICAL_TYPE_ID_USMALLINT
            | DUCKDB_V2_LOGICAL_TYPE_ID_UINTEGER
            | DUCKDB_V2_LOGICAL_TYPE_ID_UBIGINT
            | DUCKDB_V2_LOGICAL_TYPE_ID_UHUGEINT
            | DUCKDB_V2_LOGICAL_TYPE_ID_BIGNUM => Self::Integer,
            DUCKDB_V2_LOGICAL_TYPE_ID_DECIMAL => Self::Decimal,
            DUCKDB_V2_LOGICAL_TYPE_ID_FLOAT => Self::Float,
            DUCKDB_V2_LOGICAL_TYPE_ID_DOUBLE => Self::Double,
            DUCKDB_V2_LOGICAL_TYPE_ID_INTERVAL => Self::Interval,
            DUCKDB_V2_LOGICAL_TYPE_ID_DATE => local(NANOS_PER_DAY),
            DUCKDB_V2_LOGICAL_TYPE_ID_TIMESTAMP_SEC => local(1_000_000_000),
            DUCKDB_V2_LOGICAL_TYPE_ID_TIMESTAMP_MS => local(1_000_000),
            DUCKDB_V2_LOGICAL_TYPE_ID_TIMESTAMP => local(1000),
            DUCKDB_V2_LOGICAL_TYPE_ID_TIMESTAMP_NS => local(1),
            DUCKDB_V2_LOGICAL_TYPE_ID_TIMESTAMP_TZ => Self::Instant { step: 1000, zoned: true },
            DUCKDB_V2_LOGICAL_TYPE_ID_TIMESTAMP_TZ_NS => Self::Instant { step: 1, zoned: true },
            DUCKDB_V2_LOGICAL_TYPE_ID_LIST => Self::List,
            DUCKDB_V2_LOGICAL_TYPE_ID_MAP => Self::Map,
            DUCKDB_V2_LOGICAL_TYPE_ID_STRUCT => Self::Struct,
            _ => Self::Other,
        })
    }
}

pub fn type_id(logical_type: &LogicalType) -> Result<TypeId> {
    // SAFETY: the type is live.
    unsafe { get!(duckdb_v2_logical_type_get_id(logical_type.raw())) }
}

/// Reads an argument or a setting.
pub fn read(value: &Handle) -> Result<Value> {
    // SAFETY: the value is live, and each getter is that of its type.
    unsafe {
        let raw = value.raw();
        if get!(duckdb_v2_value_is_null(raw))? {
            return Ok(Value::Null);
        }
        let logical_type = own!(duckdb_v2_value_get_logical_type(raw))?;
        let count = get!(duckdb_v2_value_get_child_count(raw))?;
        let child = |at: u64| read(&own!(duckdb_v2_value_get_child(raw, at))?);
        Ok(match Kind::of(&logical_type)? {
            Kind::Boolean => Value::Bool(get!(duckdb_v2_value_get_bool(raw))?),
            Kind::Integer | Kind::Decimal => Value::Number(printed(value)?),
            // Rust prints floats without an exponent, unlike DuckDB.
            Kind::Float => Value::Number(get!(duckdb_v2_value_get_float(raw))?.to_string()),
            Kind::Double => Value::Number(get!(duckdb_v2_value_get_double(raw))?.to_string()),
            Kind::Interval => {
                let parts = get!(duckdb_v2_value_get_interval(raw))?;
                Value::Interval {
                    months: parts.months,
                    days: parts.days,
                    nanos: i128::from(parts.micros) * 1000,
                }
            }
            Kind::Instant { step, zoned } => {
                let steps = match (step, zoned) {
                    (1, true) => get!(duckdb_v2_value_get_timestamp_tz_ns(raw)),
                    (_, true) => get!(duckdb_v2_value_get_timestamp_tz(raw)),
                    (1, _) => get!(duckdb_v2_value_get_timestamp_ns(raw)),
                    (1000, _) => get!(duckdb_v2_value_get_timestamp(raw)),
                    (1_000_000, _) => get!(duckdb_v2_value_get_timestamp_ms(raw)),
                    (1_000_000_000, _) => get!(duckdb_v2_value_get_timestamp_sec(raw)),
                    _ => get!(duckdb_v2_value_get_date(raw)).map(i64::from),
                };
                Value::Timestamp(i128::from(steps?) * step)
            }
            Kind::List => Value::List((0..count).map(child).collect::<Result<_>>()?),
            Kind::Map => {
                let entry = |at: u64| Ok((child(at)?.text("a map's key")?, child(at + 1)?));
                Value::Map((0..count).step_by(2).map(entry).collect::<Result<_>>()?)
            }
            Kind::Struct => {
                let entry = |at: u64| Ok((type_parameter(&logical_type, at)?.0, child(at)?));
                Value::Map((0..count).map(entry).collect::<Result<_>>()?)
            }
            Kind::Other => match printed(value)? {
                // Further on, it would cut a path short and so name another file than was meant.
                text if text.contains('\0') => {
                    return Err(Error::invalid(
                        "the text",
                        "contains a NUL character",
                        "remove it",
                    ));
                }
                text => Value::Text(text),
            },
        })
    }
}

/// A value cast to text.
pub fn printed(value: &Handle) -> Result<String> {
    // SAFETY: the first call only measures, and the buffer has room for the text and its NUL.
    unsafe {
        let length = get!(duckdb_v2_value_to_string(value.raw(), std::ptr::null_mut(), 0))?;
        let mut bytes = vec![0_u8; length as usize + 1];
        get!(duckdb_v2_value_to_string(value.raw(), bytes.as_mut_ptr().cast(), length + 1))?;
        Ok(String::from_utf8_lossy(&bytes[..length as usize]).into_owned())
    }
}

/// A VARCHAR.
///
/// # Safety
/// `factory` is live.
pub unsafe fn varchar(factory: ffi::duckdb_v2_factory_handle, text: &str) -> Result<Handle> {
    unsafe { own!(duckdb_v2_value_create_varchar(factory, &view(text))) }
}
