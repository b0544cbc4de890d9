//! Translates the filters above a scan into conditions, which the plan may use to read less.
//!
//! No filter is taken away from DuckDB. It copies a plan by binding its calls again, which would
//! lose the filter, and it would no longer know that the scan gives fewer rows.

use std::cell::RefCell;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, Weak};

use lance_group::options::Value;
use lance_group::{Comparison, Condition, Result};
use lance_group_functions::Call;
use libduckdb_sys::v2 as ffi;
use libduckdb_sys::v2::DUCKDB_V2_EXPRESSION_TYPE::*;

use super::handle::{get, own};
use super::value::{self, Kind};
use crate::columns::Column;

/// Deeper parts of a filter are left to DuckDB, which bounds the stack that is needed here.
const MOST_DEPTH: usize = 32;

/// The same for longer lists. The API finds an operand by counting from the first.
const MOST_OPERANDS: u64 = 4096;

type Expression = ffi::duckdb_v2_expression_handle;

/// The conditions that all rows of one scan must meet.
pub struct Pushed {
    call: Call,
    bound_at: Moment,
    /// Each condition, and when it was pushed down.
    conditions: Mutex<Vec<(Condition, Moment)>>,
}

/// A place in the order of all binds and pushdowns.
type Moment = u64;

fn now() -> Moment {
    static CLOCK: AtomicU64 = AtomicU64::new(0);
    CLOCK.fetch_add(1, Ordering::Relaxed)
}

thread_local! {
    /// The scans that were bound on this thread, which also optimizes their queries.
    static SCANS: RefCell<Vec<Weak<Pushed>>> = const { RefCell::new(Vec::new()) };
}

impl Pushed {
    /// No conditions yet, for `call`.
    pub fn new(call: Call) -> Arc<Self> {
        let pushed = Arc::new(Self { call, bound_at: now(), conditions: Mutex::default() });
        SCANS.with_borrow_mut(|scans| {
            scans.retain(|scan| scan.strong_count() > 0);
            scans.push(Arc::downgrade(&pushed));
        });
        pushed
    }

    pub fn conditions(&self) -> Vec<Condition> {
        self.known().iter().map(|(condition, _)| condition.clone()).collect()
    }

    fn known(&self) -> MutexGuard<'_, Vec<(Condition, Moment)>> {
        self.conditions.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Called when DuckDB discards the scan without having run it.
    ///
    /// It takes two calls with equal arguments for the same rows, and may let one stand for both
    /// below their filters. So each such call keeps only the conditions that this one has too.
    ///
    /// Conditions that are older than this scan stay. DuckDB binds a statement's calls before it
    /// pushes anything down, so this scan belongs to a later statement, or is the optimizer's copy
    /// of a scan together with its filter.
    pub fn hand_over(&self) {
        let own = self.conditions();
        // A thread that is ending has no query left to run.
        let scans = SCANS.try_with(|scans| scans.borrow().clone()).unwrap_or_default();
        for twin in scans.iter().filter_map(Weak::upgrade) {
            if twin.call.is_like(&self.call) {
                twin.known().retain(|(it, at)| *at < self.bound_at || own.contains(it));
            }
        }
    }

    /// Adds the filters that DuckDB offers for a scan of `columns`.
    ///
    /// # Safety
    /// `info` is that of a running callback.
    pub unsafe fn add(
        &self,
        info: ffi::duckdb_v2_table_function_filter_pushdown_info_handle,
        columns: &[Column],
    ) -> Result<()> {
        unsafe {
            let scanned =
                (0..get!(duckdb_v2_table_function_filter_pushdown_get_column_count(info))?)
                    .map(|at| {
                        get!(duckdb_v2_table_function_filter_pushdown_get_column_index(info, at))
                    })
                    .map(|index| {
                        Ok(columns.get(index? as usize).and_then(Column::comparable_name))
                    });
            let translator = Translator { scanned: scanned.collect::<Result<_>>()? };
            for at in 0..get!(duckdb_v2_table_function_filter_pushdown_get_filter_count(info))? {
                let filter = get!(duckdb_v2_table_function_filter_pushdown_get_filter(info, at))?;
                let (condition, mut known) = (translator.condition(filter, 0)?, self.known());
                if condition != Condition::Unknown && known.iter().all(|it| it.0 != condition) {
                    known.push((condition, now()));
                }
            }
        }
        Ok(())
    }
}

/// Its methods are safe for the expressions of the callback that made it.
struct Translator<'a> {
    /// The plan's name for each column of the scan, if it compares there as it does in DuckDB.
    scanned: Vec<Option<&'a str>>,
}

impl Translator<'_> {
    unsafe fn condition(&self, expression: Expression, depth: usize) -> Result<Condition> {
        use Comparison::*;
        let not = |inner| Condition::Not(Box::new(inner));
        unsafe {
            let count = get!(duckdb_v2_expression_get_child_count(expression))?;
            if depth > MOST_DEPTH || count > MOST_OPERANDS {
                return Ok(Condition::Unknown);
            }
            let operands =
                (0..count).map(|at| get!(duckdb_v2_expression_get_child(expression, at)));
            let operands = operands.collect::<Result<Vec<_>>>()?;
            let inner = |operand: &Expression| self.condition(*operand, depth + 1);
            let compare = |comparison| self.compare(operands[0], comparison, operands[1]);
            let listed = || {
                let items =
                    operands[1..].iter().map(|item| self.compare(operands[0], Equal, *item));
                items.collect::<Result<_>>().map(Condition::Any)
            };
            let is_null = || {
                let column = self.column(operands[0])?;
                Result::<_>::Ok(column.map_or(Condition::Unknown, Condition::IsNull))
            };
            Ok(match (get!(duckdb_v2_expression_get_type(expression))?, count) {
                (DUCKDB_V2_EXPRESSION_TYPE_CONJUNCTION_AND, _) => {
                    Condition::All(operands.iter().map(inner).collect::<Result<_>>()?)
                }
                (DUCKDB_V2_EXPRESSION_TYPE_CONJUNCTION_OR, _) => {
                    Condition::Any(operands.iter().map(inner).collect::<Result<_>>()?)
                }
                (DUCKDB_V2_EXPRESSION_TYPE_OPERATOR_NOT, 1) => not(inner(&operands[0])?),
                (DUCKDB_V2_EXPRESSION_TYPE_OPERATOR_IS_NULL, 1) => is_null()?,
                (DUCKDB_V2_EXPRESSION_TYPE_OPERATOR_IS_NOT_NULL, 1) => not(is_null()?),
                (DUCKDB_V2_EXPRESSION_TYPE_COMPARE_EQUAL, 2) => compare(Equal)?,
                (DUCKDB_V2_EXPRESSION_TYPE_COMPARE_NOTEQUAL, 2) => not(compare(Equal)?),
                (DUCKDB_V2_EXPRESSION_TYPE_COMPARE_LESSTHAN, 2) => compare(Less)?,
                (DUCKDB_V2_EXPRESSION_TYPE_COMPARE_LESSTHANOREQUALTO, 2) => compare(LessOrEqual)?,
                (DUCKDB_V2_EXPRESSION_TYPE_COMPARE_GREATERTHAN, 2) => compare(Greater)?,
                (DUCKDB_V2_EXPRESSION_TYPE_COMPARE_GREATERTHANOREQUALTO, 2) => {
                    compare(GreaterOrEqual)?
                }
                (DUCKDB_V2_EXPRESSION_TYPE_COMPARE_IN, 2..) => listed()?,
                (DUCKDB_V2_EXPRESSION_TYPE_COMPARE_NOT_IN, 2..) => not(listed()?),
                // The optimizer also writes strict bounds so, and the API does not tell which.
                (DUCKDB_V2_EXPRESSION_TYPE_COMPARE_BETWEEN, 3) => Condition::All(vec![
                    compare(GreaterOrEqual)?,
                    self.compare(operands[0], LessOrEqual, operands[2])?,
                    Condition::Unknown,
                ]),
                (DUCKDB_V2_EXPRESSION_TYPE_BOUND_COLUMN_REF, 0) => {
                    compared(self.column(expression)?, Equal, Some(Value::Bool(true)))
                }
                _ => Condition::Unknown,
            })
        }
    }

    unsafe fn compare(
        &self,
        left: Expression,
        comparison: Comparison,
        right: Expression,
    ) -> Result<Condition> {
        unsafe {
            Ok(match constant(left)? {
                Some(value) => compared(self.column(right)?, comparison.mirrored(), Some(value)),
                None => compared(self.column(left)?, comparison, constant(right)?),
            })
        }
    }

    /// The column that `expression` is, perhaps behind a cast that changes no value.
    unsafe fn column(&self, expression: Expression) -> Result<Option<String>> {
        unsafe {
            match get!(duckdb_v2_expression_get_type(expression))? {
                DUCKDB_V2_EXPRESSION_TYPE_BOUND_COLUMN_REF => {
                    let at = get!(duckdb_v2_expression_column_ref_get_index(expression))?;
                    Ok(self.scanned.get(at as usize).copied().flatten().map(str::to_string))
                }
                DUCKDB_V2_EXPRESSION_TYPE_OPERATOR_CAST => {
                    let source = get!(duckdb_v2_expression_get_child(expression, 0))?;
                    let is_strict = get!(duckdb_v2_expression_cast_get_mode(expression))?
                        == ffi::DUCKDB_V2_CAST_MODE::DUCKDB_V2_CAST_MODE_NORMAL;
                    let is_exact = match (kind(source)?, kind(expression)?) {
                        (Kind::Integer, Kind::Integer | Kind::Decimal) => true,
                        (
                            Kind::Instant { step: from, zoned: was },
                            Kind::Instant { step, zoned },
                        ) => step <= from && zoned == was,
                        _ => false,
                    };
                    if is_strict && is_exact { self.column(source) } else { Ok(None) }
                }
                _ => Ok(None),
            }
        }
    }
}

fn compared(column: Option<String>, comparison: Comparison, value: Option<Value>) -> Condition {
    let compare = |(column, value)| Condition::Compare { column, comparison, value };
    column.zip(value).map_or(Condition::Unknown, compare)
}

unsafe fn kind(expression: Expression) -> Result<Kind> {
    Kind::of(&unsafe { own!(duckdb_v2_expression_get_return_type(expression))? })
}

/// The value of `expression`, if it is a constant that is neither NULL nor an infinite time.
unsafe fn constant(expression: Expression) -> Result<Option<Value>> {
    unsafe {
        if get!(duckdb_v2_expression_get_type(expression))?
            != DUCKDB_V2_EXPRESSION_TYPE_VALUE_CONSTANT
        {
            return Ok(None);
        }
        let handle = own!(duckdb_v2_expression_constant_get_value(expression))?;
        Ok(match value::read(&handle) {
            Ok(Value::Null) | Err(_) => None,
            Ok(Value::Timestamp(_)) if value::printed(&handle)?.ends_with("infinity") => None,
            // The shortest digits of a FLOAT, read as a double, may round to its neighbour.
            Ok(_) if kind(expression)? == Kind::Float => Some(Value::Number(
                f64::from(get!(duckdb_v2_value_get_float(handle.raw()))?).to_string(),
            )),
            Ok(value) => Some(value),
        })
    }
}
