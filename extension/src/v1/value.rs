//! DuckDB's values as option values, and back.

use duckdb::core::LogicalTypeId;
use lance_group::options::Value;
use lance_group::{Error, Result};
use libduckdb_sys as ffi;

use super::handle::{Owned, c_string, owned_text, simple_type};

const NANOS_PER_DAY: i128 = 86_400_000_000_000;

/// Reads a value and destroys it. A null pointer reads as NULL.
///
/// # Safety
/// `raw` is null or a value that the caller owns.
pub unsafe fn take(raw: ffi::duckdb_value) -> Result<Value> {
    unsafe { Given::new(raw) }.map_or(Ok(Value::Null), |given| given.read())
}

/// A value that DuckDB has given to us.
pub struct Given {
    value: duckdb::vtab::Value,
    /// The handle that `value` owns, for the types that the `duckdb` crate cannot read.
    raw: ffi::duckdb_value,
}

impl Given {
    /// # Safety
    /// `raw` is null or a value that the caller owns.
    pub unsafe fn new(raw: ffi::duckdb_value) -> Option<Self> {
        (!raw.is_null()).then(|| Self { value: raw.into(), raw })
    }

    pub fn raw(&self) -> ffi::duckdb_value {
        self.raw
    }

    pub fn read(&self) -> Result<Value> {
        use LogicalTypeId::*;
        let value = &self.value;
        if value.is_null() {
            return Ok(Value::Null);
        }
        Ok(match value.logical_type_id() {
            Boolean => Value::Bool(value.to_bool()),
            Tinyint | Smallint | Integer | Bigint | Hugeint | UTinyint | USmallint | UInteger
            | UBigint | UHugeint | Bignum | Decimal => Value::Number(value.to_string()),
            // Rust prints floats without an exponent, unlike DuckDB.
            Float => Value::Number(value.to_float().to_string()),
            Double => Value::Number(value.to_double().to_string()),
            // SAFETY: `self.value` keeps the handle alive.
            _ => unsafe { self.read_raw()? },
        })
    }

    unsafe fn read_raw(&self) -> Result<Value> {
        let value = self.raw;
        let instant = |count: i64, nanos: i128| Value::Timestamp(i128::from(count) * nanos);
        unsafe {
            // The type belongs to the value.
            let logical_type = ffi::duckdb_get_value_type(value);
            Ok(match ffi::duckdb_get_type_id(logical_type) {
                ffi::DUCKDB_TYPE_DUCKDB_TYPE_INTERVAL => {
                    let ffi::duckdb_interval { months, days, micros } =
                        ffi::duckdb_get_interval(value);
                    Value::Interval { months, days, nanos: i128::from(micros) * 1000 }
                }
                ffi::DUCKDB_TYPE_DUCKDB_TYPE_DATE => {
                    instant(ffi::duckdb_get_date(value).days.into(), NANOS_PER_DAY)
                }
                ffi::DUCKDB_TYPE_DUCKDB_TYPE_TIMESTAMP_S => {
                    instant(ffi::duckdb_get_timestamp_s(value).seconds, 1_000_000_000)
                }
                ffi::DUCKDB_TYPE_DUCKDB_TYPE_TIMESTAMP_MS => {
                    instant(ffi::duckdb_get_timestamp_ms(value).millis, 1_000_000)
                }
                ffi::DUCKDB_TYPE_DUCKDB_TYPE_TIMESTAMP => {
                    instant(ffi::duckdb_get_timestamp(value).micros, 1000)
                }
                ffi::DUCKDB_TYPE_DUCKDB_TYPE_TIMESTAMP_TZ => {
                    instant(ffi::duckdb_get_timestamp_tz(value).micros, 1000)
                }
                ffi::DUCKDB_TYPE_DUCKDB_TYPE_TIMESTAMP_NS => {
                    instant(ffi::duckdb_get_timestamp_ns(value).nanos, 1)
                }
                ffi::DUCKDB_TYPE_DUCKDB_TYPE_TIMESTAMP_TZ_NS => {
                    instant(ffi::duckdb_get_timestamp_tz_ns(value).nanos, 1)
                }
                ffi::DUCKDB_TYPE_DUCKDB_TYPE_LIST => {
                    let items = 0..ffi::duckdb_get_list_size(value);
                    let items = items.map(|at| take(ffi::duckdb_get_list_child(value, at)));
                    Value::List(items.collect::<Result<_>>()?)
                }
                ffi::DUCKDB_TYPE_DUCKDB_TYPE_MAP => {
                    let entries = (0..ffi::duckdb_get_map_size(value)).map(|at| {
                        let key = take(ffi::duckdb_get_map_key(value, at))?.text("a map's key")?;
                        Ok((key, take(ffi::duckdb_get_map_value(value, at))?))
                    });
                    Value::Map(entries.collect::<Result<_>>()?)
                }
                ffi::DUCKDB_TYPE_DUCKDB_TYPE_STRUCT => {
                    let entries =
                        (0..ffi::duckdb_struct_type_child_count(logical_type)).map(|at| {
                            let key =
                                owned_text(ffi::duckdb_struct_type_child_name(logical_type, at));
                            Ok((key, take(ffi::duckdb_get_struct_child(value, at))?))
                        });
                    Value::Map(entries.collect::<Result<_>>()?)
                }
                _ => Value::Text(self.text()?),
            })
        }
    }

    /// The C API cuts text short at a NUL, which would name another file or entry than was meant.
    /// The value's SQL literal shows the cut: it lacks its closing quote.
    fn text(&self) -> Result<String> {
        let text = self.value.to_string();
        // SAFETY: `self.value` keeps the handle alive, and the caller owns the literal.
        let literal = unsafe { owned_text(ffi::duckdb_value_to_string(self.raw)) };
        let unclosed = literal.strip_prefix('\'') == Some(&text.replace('\'', "''"));
        if unclosed || (literal.contains("chr(0)") && !text.contains("chr(0)")) {
            return Err(Error::invalid("the text", "contains a NUL character", "remove it"));
        }
        Ok(text)
    }
}

/// A value to bind to a query. A list takes the type of its first item, and a map is a STRUCT.
pub fn make(value: &Value) -> Result<Owned<ffi::_duckdb_value>> {
    let refused = || Error::Internal(format!("{value} cannot be bound to a query"));
    let raw = |values: &[Owned<_>]| values.iter().map(Owned::raw).collect::<Vec<_>>();
    // SAFETY: DuckDB copies what these constructors are given, all of which outlives the call.
    let made = unsafe {
        let made = match value {
            Value::Null => ffi::duckdb_create_null_value(),
            Value::Bool(flag) => ffi::duckdb_create_bool(*flag),
            Value::Number(text) => match text.parse() {
                Ok(whole) => ffi::duckdb_create_int64(whole),
                Err(_) => ffi::duckdb_create_double(text.parse().map_err(|_| refused())?),
            },
            Value::Text(text) => {
                ffi::duckdb_create_varchar_length(text.as_ptr().cast(), text.len() as u64)
            }
            Value::List(items) => {
                let items = items.iter().map(make).collect::<Result<Vec<_>>>()?;
                let text = simple_type(ffi::DUCKDB_TYPE_DUCKDB_TYPE_VARCHAR);
                let first = items.first().map(|item| ffi::duckdb_get_value_type(item.raw()));
                let (item_type, count) = (first.unwrap_or(text.raw()), items.len() as u64);
                ffi::duckdb_create_list_value(item_type, raw(&items).as_mut_ptr(), count)
            }
            Value::Map(entries) => {
                let keys: Vec<_> = entries.iter().map(|(key, _)| c_string(key)).collect();
                let mut names: Vec<_> = keys.iter().map(|key| key.as_ptr()).collect();
                let values = entries.iter().map(|(_, value)| make(value));
                let values = values.collect::<Result<Vec<_>>>()?;
                let types = values.iter().map(|value| ffi::duckdb_get_value_type(value.raw()));
                let (mut types, count) = (types.collect::<Vec<_>>(), values.len() as u64);
                let row =
                    ffi::duckdb_create_struct_type(types.as_mut_ptr(), names.as_mut_ptr(), count);
                let row = Owned::new(row, ffi::duckdb_destroy_logical_type);
                ffi::duckdb_create_struct_value(row.raw(), raw(&values).as_mut_ptr())
            }
            Value::Interval { .. } | Value::Timestamp(_) => return Err(refused()),
        };
        Owned::new(made, ffi::duckdb_destroy_value)
    };
    if made.raw().is_null() { Err(refused()) } else { Ok(made) }
}
