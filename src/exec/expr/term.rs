//! A typed part of an expression, and the physical expression that computes it.
//!
//! Wherever arrays are passed here, one that has a single value stands for that value in every row.

use std::fmt;
use std::hash::{Hash, Hasher};
use std::sync::Arc;

use arrow::array::{
    Array, ArrayRef, AsArray, BooleanArray, Datum, RecordBatch, RecordBatchOptions, Scalar,
    UInt32Array, new_null_array,
};
use arrow::buffer::BooleanBuffer;
use arrow::compute::{CastOptions, cast_with_options, take};
use arrow::datatypes::{DataType, Field, Schema};
use datafusion::error::DataFusionError;
use datafusion::logical_expr::ColumnarValue;
use datafusion::physical_expr::PhysicalExpr;

use super::{parse, unsupported};
use crate::exec::filter::Condition;
use crate::{Error, Result};

/// `BETWEEN` and a few others compute an operand twice, so nesting them multiplies the work.
const MAX_OPERATIONS: usize = 100_000;
/// Each level of [`Term::attempt`] can double the work, so deeper ones are not attempted.
const MAX_ATTEMPTS: usize = 4;

#[derive(Clone)]
enum Source {
    Constant(ArrayRef),
    Computed(Arc<dyn PhysicalExpr>),
}

#[derive(Clone)]
pub(super) struct Term {
    /// A [`super::types::canonical`] type. The arrays may come in another encoding of it.
    pub data_type: DataType,
    source: Source,
    /// Whether it is a whole number or a text as written, which takes the type that it meets.
    pub is_literal: bool,
    /// The dotted path of the column that it is.
    pub column: Option<Arc<str>>,
    implied: Option<Arc<Condition>>,
    operations: usize,
    /// How deeply it nests operators that evaluate an operand for only some rows.
    guards: usize,
    is_random: bool,
}

impl Term {
    fn new(data_type: DataType, source: Source) -> Self {
        Self {
            data_type,
            source,
            is_literal: false,
            column: None,
            implied: None,
            operations: 0,
            guards: 0,
            is_random: false,
        }
    }

    /// The constant that is the one value of `array`.
    pub fn constant(array: ArrayRef) -> Self {
        Self::new(array.data_type().clone(), Source::Constant(array))
    }

    pub fn null(data_type: &DataType) -> Self {
        Self::constant(new_null_array(data_type, 1))
    }

    /// `expr`, which is computed from `operands`. It is a constant if they all are.
    pub fn computed(
        expr: Arc<dyn PhysicalExpr>,
        data_type: DataType,
        operands: &[Self],
    ) -> Result<Self> {
        let operations = 1 + operands.iter().map(|it| it.operations).sum::<usize>();
        if operations > MAX_OPERATIONS {
            return Err(parse::too_large(format!("{MAX_OPERATIONS} operations for each row")));
        }
        let term = Self {
            operations,
            guards: operands.iter().map(|it| it.guards).max().unwrap_or(0),
            is_random: operands.iter().any(|it| it.is_random),
            ..Self::new(data_type, Source::Computed(expr))
        };
        if !operands.is_empty() && operands.iter().all(|it| it.as_constant().is_some()) {
            return Ok(Self::constant(term.values(&batch(&[], 1)?)?));
        }
        Ok(term)
    }

    /// DataFusion's `expr`, which draws other values each time.
    pub fn random(expr: Arc<dyn PhysicalExpr>, data_type: DataType) -> Self {
        Self { is_random: true, ..Self::new(data_type, Source::Computed(expr)) }
    }

    /// `function` of the values of `operands`, which it gets in exactly their types.
    pub fn apply(
        operands: &[Self],
        data_type: DataType,
        function: impl Fn(&[ArrayRef]) -> Result<ArrayRef> + Send + Sync + 'static,
    ) -> Result<Self> {
        let evaluate =
            move |operands: &[Self], batch: &RecordBatch| applied(&function, operands, batch);
        Self::computed(Node::of(operands, &data_type, Arc::new(evaluate)), data_type, operands)
    }

    /// An operator that decides for itself which rows each operand is evaluated for.
    pub fn guarding(
        operands: &[Self],
        data_type: DataType,
        evaluate: impl Fn(&[Self], &RecordBatch) -> Result<ArrayRef> + Send + Sync + 'static,
    ) -> Result<Self> {
        let node = Node::of(operands, &data_type, Arc::new(evaluate));
        let term = Self::computed(node, data_type, operands)?;
        Ok(Self { guards: term.guards + 1, ..term })
    }

    pub fn as_constant(&self) -> Option<&ArrayRef> {
        match &self.source {
            Source::Constant(value) => Some(value),
            Source::Computed(_) => None,
        }
    }

    /// Its value, if it is a constant text.
    pub fn as_text(&self) -> Option<&str> {
        self.as_constant()?.as_string_opt::<i32>()?.iter().next()?
    }

    pub fn physical(&self) -> Arc<dyn PhysicalExpr> {
        match self.source.clone() {
            Source::Computed(expr) => expr,
            Source::Constant(value) => {
                Node::of(&[], &self.data_type, Arc::new(move |_, _| Ok(value.clone())))
            }
        }
    }

    /// Refuses to be the operand that `operator` computes more than once, if it would differ.
    pub fn check_repeatable(&self, operator: &str) -> Result<()> {
        if self.is_random {
            Err(unsupported(format!("random() before {operator}")))
        } else {
            Ok(())
        }
    }

    /// A condition with this one's truth in every row, but for its unknown parts.
    pub fn implied(&self) -> Condition {
        self.implied.as_deref().cloned().unwrap_or(Condition::Unknown)
    }

    pub fn implying(self, condition: Condition) -> Self {
        Self { implied: condition.has_columns().then(|| Arc::new(condition)), ..self }
    }

    /// Its values in whatever encoding they come.
    pub fn encoded(&self, batch: &RecordBatch) -> Result<ArrayRef> {
        match &self.source {
            Source::Constant(value) => Ok(value.clone()),
            Source::Computed(expr) => array(expr.evaluate(batch)),
        }
    }

    pub fn values(&self, batch: &RecordBatch) -> Result<ArrayRef> {
        conform(&self.encoded(batch)?, &self.data_type)
    }

    /// Its values in all rows, unless some row has none. That is faster than selecting rows, but
    /// the row that fails may be one that is not asked for.
    pub fn attempt(&self, batch: &RecordBatch) -> Option<ArrayRef> {
        if self.guards < MAX_ATTEMPTS { self.values(batch).ok() } else { None }
    }

    /// Its values, of which only those in the `selected` rows are computed and have a meaning.
    pub fn values_in(&self, batch: &RecordBatch, selected: &BooleanBuffer) -> Result<ArrayRef> {
        let Source::Computed(expr) = &self.source else { return self.values(batch) };
        let selected = BooleanArray::new(selected.clone(), None);
        conform(&array(expr.evaluate_selection(batch, &selected))?, &self.data_type)
    }
}

type Function<'a> = dyn Fn(&[ArrayRef]) -> Result<ArrayRef> + 'a;

fn applied(function: &Function, operands: &[Term], batch: &RecordBatch) -> Result<ArrayRef> {
    let arrays = operands.iter().map(|it| it.encoded(batch)).collect::<Result<Vec<_>>>()?;
    let call = |arrays: &[ArrayRef]| {
        let typed = arrays.iter().zip(operands).map(|(it, term)| conform(it, &term.data_type));
        function(&typed.collect::<Result<Vec<_>>>()?)
    };
    on_dictionary(&call, &arrays).map_or_else(|| call(&arrays), Ok)
}

/// Computes `function` once for each entry of a dictionary, if all else is constant. It gives up
/// on an error, because no row may refer to the entry that fails.
fn on_dictionary(function: &Function, arrays: &[ArrayRef]) -> Option<ArrayRef> {
    let mut varying = (0..arrays.len()).filter(|&at| arrays[at].len() > 1);
    let (Some(at), None) = (varying.next(), varying.next()) else { return None };
    let dictionary = arrays[at].as_any_dictionary_opt()?;
    let (keys, entries) = (dictionary.keys(), dictionary.values());
    let with = |values: ArrayRef| {
        let mut arrays = arrays.to_vec();
        arrays[at] = values;
        function(&arrays).ok()
    };
    let keeps_null = || Some(with(new_null_array(entries.data_type(), 1))?.is_null(0));
    if !(1..=keys.len()).contains(&entries.len()) || (keys.null_count() > 0 && !keeps_null()?) {
        return None;
    }
    let results = with(entries.clone())?;
    if results.data_type().is_string() {
        return Some(dictionary.with_values(results));
    }
    take(&results, keys, None).ok()
}

pub(super) fn batch(arrays: &[ArrayRef], rows: usize) -> Result<RecordBatch> {
    let fields = arrays.iter().map(|array| Field::new("", array.data_type().clone(), true));
    let schema = Arc::new(Schema::new(fields.collect::<Vec<_>>()));
    let options = RecordBatchOptions::new().with_row_count(Some(rows));
    Ok(RecordBatch::try_new_with_options(schema, arrays.to_vec(), &options)?)
}

/// The same values in the encoding `data_type`.
pub(super) fn conform(array: &ArrayRef, data_type: &DataType) -> Result<ArrayRef> {
    if array.data_type() == data_type {
        return Ok(array.clone());
    }
    let exact = CastOptions { safe: false, ..CastOptions::default() };
    Ok(cast_with_options(array, data_type, &exact)?)
}

/// How many rows `arrays` stand for.
pub(super) fn rows(arrays: &[ArrayRef]) -> usize {
    arrays.iter().map(|array| array.len()).max().unwrap_or(1)
}

/// Where `array` has its value for `row`.
pub(super) fn place(array: &dyn Array, row: usize) -> usize {
    if array.len() == 1 { 0 } else { row }
}

/// `array` with a value for each of `rows` rows.
pub(super) fn spread(array: &ArrayRef, rows: usize) -> Result<ArrayRef> {
    if array.len() == rows {
        return Ok(array.clone());
    }
    Ok(take(array, &UInt32Array::from(vec![0; rows]), None)?)
}

/// Calls one of Arrow's kernels on two arrays.
pub(super) fn pairwise<T>(arrays: &[ArrayRef], kernel: impl Fn(&dyn Datum, &dyn Datum) -> T) -> T {
    match (&arrays[0], &arrays[1]) {
        (left, right) if left.len() == right.len() => kernel(left, right),
        (left, right) if left.len() == 1 => kernel(&Scalar::new(left), right),
        (left, right) => kernel(left, &Scalar::new(right)),
    }
}

/// The result of a physical expression, with our own errors as they were.
pub(super) fn array(result: Result<ColumnarValue, DataFusionError>) -> Result<ArrayRef> {
    result.and_then(|value| value.into_array(1)).map_err(error)
}

pub(super) fn error(error: DataFusionError) -> Error {
    let cause = match error {
        DataFusionError::External(cause) => match cause.downcast::<Error>() {
            Ok(ours) => return *ours,
            Err(other) => other.to_string(),
        },
        other => other.message().to_string(),
    };
    Error::invalid("it", format!("cannot be computed ({cause})"), "check its arguments")
}

type Evaluate = dyn Fn(&[Term], &RecordBatch) -> Result<ArrayRef> + Send + Sync;

/// A physical expression of our own.
#[derive(Clone)]
struct Node {
    operands: Vec<Term>,
    data_type: DataType,
    evaluate: Arc<Evaluate>,
}

impl Node {
    fn of(
        operands: &[Term],
        data_type: &DataType,
        evaluate: Arc<Evaluate>,
    ) -> Arc<dyn PhysicalExpr> {
        let operands = operands.iter().map(|it| Term { implied: None, ..it.clone() }).collect();
        Arc::new(Self { operands, data_type: data_type.clone(), evaluate })
    }
}

impl PhysicalExpr for Node {
    fn data_type(&self, _: &Schema) -> Result<DataType, DataFusionError> {
        Ok(self.data_type.clone())
    }

    fn nullable(&self, _: &Schema) -> Result<bool, DataFusionError> {
        Ok(true)
    }

    fn evaluate(&self, batch: &RecordBatch) -> Result<ColumnarValue, DataFusionError> {
        let values = (self.evaluate)(&self.operands, batch);
        let values = values.and_then(|values| spread(&values, batch.num_rows()));
        values.map(ColumnarValue::Array).map_err(|error| DataFusionError::External(error.into()))
    }

    /// The tree is never rewritten, so it need not be open to DataFusion's optimizer.
    fn children(&self) -> Vec<&Arc<dyn PhysicalExpr>> {
        Vec::new()
    }

    fn with_new_children(
        self: Arc<Self>,
        _: Vec<Arc<dyn PhysicalExpr>>,
    ) -> Result<Arc<dyn PhysicalExpr>, DataFusionError> {
        Ok(self)
    }

    fn fmt_sql(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl fmt::Display for Node {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} of {} operands", self.data_type, self.operands.len())
    }
}

impl fmt::Debug for Node {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl PartialEq for Node {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.evaluate, &other.evaluate)
    }
}

impl Eq for Node {}

impl Hash for Node {
    fn hash<H: Hasher>(&self, state: &mut H) {
        Arc::as_ptr(&self.evaluate).cast::<()>().hash(state);
    }
}
