//! Has Lance write a page, and compares what the two decoders make of it. The fuzzer shares this.

use std::ops::Range;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, LazyLock};

use arrow::array::{
    Array, ArrayRef, BooleanArray, FixedSizeListArray, RecordBatch, StringArray, UInt32Array,
    UInt64Array, make_array,
};
use arrow::compute::{cast, nullif, take};
use arrow::datatypes::{DataType, Field, TimeUnit};
use lance_encoding::decoder::{EncodedBatchLayout, FilterExpression, decode_batch};
use lance_encoding::encoder::{EncodedBatch, EncodingOptions, encode_batch};
use lance_file::versions::{v2_1, v2_2};
use lance_group_pages::Page;
use rand::rngs::StdRng;
use rand::{Rng, SeedableRng};
use tokio::runtime::Runtime;

static RUNTIME: LazyLock<Runtime> = LazyLock::new(|| Runtime::new().unwrap());

/// A column of one page, and some of its rows.
pub struct Written {
    seed: u64,
    data_type: DataType,
    encoded: EncodedBatch,
    rows: Vec<Range<u64>>,
    picks: Option<UInt32Array>,
}

impl Written {
    pub fn new(seed: u64) -> Self {
        let mut random = StdRng::seed_from_u64(seed);
        let mut values = column(&mut random);
        if seed.is_multiple_of(4) {
            let (share, run) = (random.random(), [1, 1, 2000][random.random_range(0..3)]);
            let runs =
                std::iter::repeat_with(|| std::iter::repeat_n(random.random_bool(share), run));
            let is_null = BooleanArray::from_iter(runs.flatten().take(values.len()).map(Some));
            values = nullif(&values, &is_null).unwrap();
        }
        let batch = RecordBatch::try_from_iter([("x", values.clone())]).unwrap();
        let schema = Arc::new(batch.schema().as_ref().try_into().unwrap());
        let strategy = match random.random() {
            true => v2_1::encoding_strategy(Default::default()),
            false => v2_2::encoding_strategy(Default::default()),
        };
        let options = EncodingOptions::default();
        let encoded = RUNTIME.block_on(encode_batch(&batch, schema, &*strategy, &options)).unwrap();

        let length = values.len() as u64;
        let inner = [0, 2, 20][random.random_range(0..3)];
        let mut cuts: Vec<u64> = (0..inner).map(|_| random.random_range(0..length)).collect();
        cuts.extend([0, length]);
        cuts.sort_unstable();
        cuts.dedup();
        let rows: Vec<_> = cuts.chunks_exact(2).map(|ends| ends[0]..ends[1]).collect();
        let count = rows.iter().map(|rows| rows.end - rows.start).sum::<u64>() as u32;
        let picks = (random.random() && *values.data_type() != DataType::Utf8).then(|| {
            let mut picks: Vec<u32> = (0..500).map(|_| random.random_range(0..count)).collect();
            picks.sort_unstable();
            UInt32Array::from(picks)
        });
        Self { seed, data_type: values.data_type().clone(), encoded, rows, picks }
    }

    /// Flips the bits of `damage` at its offsets. Our decoder must not panic then, and where both
    /// give values, those must be the same. Without damage ours must give values, unless the page
    /// is not its kind. Returns whether values were compared.
    pub fn compare(&self, damage: &[(u32, u8)]) -> bool {
        let (seed, mut data) = (self.seed, self.encoded.data.to_vec());
        let length = data.len();
        for &(offset, bits) in damage.iter().filter(|_| length > 0) {
            data[offset as usize % length] ^= bits;
        }
        let [info] = &self.encoded.page_table[0].page_infos[..] else { return false };
        let Some(page) = Page::new(info, &self.data_type) else { return false };
        let ours = match self.ours(page, &data) {
            Ok(Some(ours)) => cast(&ours, &self.data_type).unwrap(),
            Ok(None) => return false,
            Err(error) => {
                assert!(!damage.is_empty(), "seed {seed}: {error}");
                return false;
            }
        };
        let Some(all) = self.lance(data) else {
            assert!(!damage.is_empty(), "seed {seed}: Lance cannot read its own page");
            return false;
        };
        let rows = UInt64Array::from_iter_values(self.rows.iter().cloned().flatten());
        let mut expected = take(&all, &rows, None).unwrap();
        if let Some(picks) = &self.picks {
            expected = take(&expected, picks, None).unwrap();
        }
        assert!(ours.to_data() == expected.to_data(), "seed {seed}, damage {damage:?}");
        true
    }

    fn ours(&self, page: Page, data: &[u8]) -> Result<Option<ArrayRef>, lance_group_pages::Error> {
        let read = |ranges: Vec<Range<u64>>| -> Vec<&[u8]> {
            ranges.iter().map(|range| &data[range.start as usize..range.end as usize]).collect()
        };
        let Some(index) = page.index(&read(page.index_bytes()))? else { return Ok(None) };
        let buffers = read(index.requests(&self.rows));
        page.decode(&index, &self.rows, &buffers, self.picks.as_ref()).map(|it| Some(it.values))
    }

    fn lance(&self, data: Vec<u8>) -> Option<ArrayRef> {
        let batch = EncodedBatch {
            data: data.into(),
            page_table: self.encoded.page_table.clone(),
            schema: self.encoded.schema.clone(),
            top_level_columns: self.encoded.top_level_columns.clone(),
            num_rows: self.encoded.num_rows,
        };
        let (all, layout) = (FilterExpression::no_filter(), EncodedBatchLayout::Structural);
        let decode = decode_batch(&batch, &all, Arc::default(), true, layout, None);
        let decoded = catch_unwind(AssertUnwindSafe(|| RUNTIME.block_on(decode)));
        Some(decoded.ok()?.ok()?.column(0).clone())
    }
}

/// Values that Lance stores flat, bit-packed, as runs, as a dictionary or with FSST.
fn column(random: &mut StdRng) -> ArrayRef {
    let rows = [1, 100, 1023, 1024, 1025, 4097, 6000][random.random_range(0..7)];
    let numbers = [
        DataType::Int8,
        DataType::UInt16,
        DataType::Float32,
        DataType::Int32,
        DataType::Float64,
        DataType::Timestamp(TimeUnit::Nanosecond, None),
    ];
    let number = &numbers[random.random_range(0..numbers.len())];
    match random.random_range(0..6) {
        0 | 1 => {
            let word = |bits: u64| format!("{}{bits:x}", "é".repeat(bits as usize % 5));
            Arc::new(StringArray::from_iter_values(
                patterns(random, rows, 64).into_iter().map(word),
            ))
        }
        2 => {
            let (size, item) =
                (random.random_range(1..8), Field::new_list_field(number.clone(), true));
            let items = of_type(random, rows * size, number);
            Arc::new(FixedSizeListArray::new(item.into(), size as i32, items, None))
        }
        _ => of_type(random, rows, number),
    }
}

fn of_type(random: &mut StdRng, rows: usize, data_type: &DataType) -> ArrayRef {
    let width = data_type.primitive_width().unwrap();
    let unsigned = [DataType::UInt8, DataType::UInt16, DataType::UInt32, DataType::UInt64];
    let values = UInt64Array::from(patterns(random, rows, 8 * width as u32));
    let values = cast(&values, &unsigned[width.ilog2() as usize]).unwrap();
    make_array(values.into_data().into_builder().data_type(data_type.clone()).build().unwrap())
}

/// Numbers of up to `width` bits, which may be few and may come in runs.
fn patterns(random: &mut StdRng, rows: usize, width: u32) -> Vec<u64> {
    let bits = if random.random() { width } else { random.random_range(1..=width) };
    let distinct = [3, 40, rows, rows][random.random_range(0..4)];
    let pool: Vec<u64> = (0..distinct).map(|_| random.random::<u64>() >> (64 - bits)).collect();
    let run = [1, 1, 3, 700][random.random_range(0..4)];
    let value =
        |at: usize| pool[if distinct == rows { at } else { random.random_range(0..distinct) }];
    (0..rows).map(value).flat_map(|value| std::iter::repeat_n(value, run)).take(rows).collect()
}
