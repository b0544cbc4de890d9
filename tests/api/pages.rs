//! The pages that we encode, read back by Lance's decoder.

use std::sync::Arc;

use arrow::array::{
    Array, ArrayRef, BooleanArray, FixedSizeListArray, StringArray, UInt64Array, make_array,
};
use arrow::compute::{cast, nullif};
use arrow::datatypes::{DataType, Field, Schema, TimeUnit};
use lance_encoding::decoder::{
    ColumnInfo, EncodedBatchLayout, FilterExpression, PageInfo, decode_batch,
};
use lance_encoding::encoder::{EncodedBatch, EncodedColumn};
use lance_group_pages::{Encoded, encode};
use rand::rngs::StdRng;
use rand::{Rng, SeedableRng};

async fn decoded(page: Encoded, like: &ArrayRef) -> ArrayRef {
    let (mut data, mut places) = (Vec::new(), Vec::new());
    for buffer in page.buffers {
        places.push((data.len() as u64, buffer.len() as u64));
        data.extend_from_slice(&buffer);
        data.resize(data.len().next_multiple_of(64), 0);
    }
    let (num_rows, buffer_offsets_and_sizes) = (like.len() as u64, places.into());
    let page =
        PageInfo { num_rows, priority: 0, encoding: page.encoding, buffer_offsets_and_sizes };
    let column = ColumnInfo::new(0, [page].into(), Vec::new(), EncodedColumn::default().encoding);
    let schema = Schema::new(vec![Field::new("x", like.data_type().clone(), true)]);
    let batch = EncodedBatch {
        data: data.into(),
        page_table: vec![Arc::new(column)],
        schema: Arc::new((&schema).try_into().unwrap()),
        top_level_columns: vec![0],
        num_rows,
    };
    let (all, layout) = (FilterExpression::no_filter(), EncodedBatchLayout::Structural);
    let rows = decode_batch(&batch, &all, Arc::default(), true, layout, None).await.unwrap();
    rows.column(0).clone()
}

/// Numbers of `data_type`. Every other mini-block uses all their bits, and the rest any number.
fn numbers(random: &mut StdRng, rows: usize, data_type: &DataType) -> ArrayRef {
    let width = data_type.primitive_width().unwrap() as u32 * 8;
    let bits: Vec<u32> = (0..=rows / 2048).map(|_| random.random_range(0..=width)).collect();
    let value = |row: usize| {
        let bits = if row % 2048 < 1024 || row > 4000 { width } else { bits[row / 2048] };
        random.random::<u64>().unbounded_shr(64 - bits)
    };
    let unsigned = [DataType::UInt8, DataType::UInt16, DataType::UInt32, DataType::UInt64];
    let values = UInt64Array::from_iter_values((0..rows).map(value));
    let values = cast(&values, &unsigned[width.ilog2() as usize - 3]).unwrap();
    make_array(values.into_data().into_builder().data_type(data_type.clone()).build().unwrap())
}

fn words(random: &mut StdRng, rows: usize, distinct: usize) -> ArrayRef {
    let word = |_| match random.random_range(0..distinct) {
        1 => String::new(),
        n => format!("{}{n}", "é".repeat(n % 9)),
    };
    Arc::new(StringArray::from_iter_values((0..rows).map(word)))
}

#[tokio::test]
async fn lance_reads_every_width_length_and_share_of_nulls() {
    let mut random = StdRng::seed_from_u64(5);
    let types = [
        DataType::Int8,
        DataType::Float16,
        DataType::Float32,
        DataType::UInt64,
        DataType::Timestamp(TimeUnit::Nanosecond, Some("UTC".into())),
        DataType::Utf8,
        DataType::new_fixed_size_list(DataType::UInt8, 3, true),
        DataType::new_fixed_size_list(DataType::Float32, 6, true),
        DataType::new_fixed_size_list(DataType::Float64, 16, true),
        DataType::new_fixed_size_list(DataType::Float64, 31, true),
    ];
    // Up to 68 levels in the last mini-block are stored unpacked, and 64 take a packed one's room.
    for tail in [0, 1, 63, 64, 65, 68, 69, 1023] {
        for (data_type, nulls) in types.iter().flat_map(|it| [0.0, 0.001, 0.9].map(|n| (it, n))) {
            let (skipped, rows) = (random.random_range(0..20), 16 * 1024 + tail);
            let distinct = [1, 2, 300][random.random_range(0..3)];
            let values = match data_type {
                DataType::Utf8 => words(&mut random, skipped + rows, distinct),
                DataType::FixedSizeList(item, size) => {
                    let items = (skipped + rows) * *size as usize;
                    let items = numbers(&mut random, items, item.data_type());
                    Arc::new(FixedSizeListArray::new(item.clone(), *size, items, None))
                }
                _ => numbers(&mut random, skipped + rows, data_type),
            };
            let absent: BooleanArray =
                (0..values.len()).map(|_| Some(random.random_bool(nulls))).collect();
            let values = nullif(&values, &absent).unwrap().slice(skipped, rows);
            let mut cuts: Vec<_> = (0..3).map(|_| random.random_range(0..=rows)).collect();
            cuts.extend([0, 0, rows]);
            cuts.sort_unstable();
            let parts: Vec<_> =
                cuts.windows(2).map(|at| values.slice(at[0], at[1] - at[0])).collect();

            let case = format!("{data_type}, {rows} rows, {nulls} NULL, cut at {cuts:?}");
            let page = encode(&parts).expect(&case);
            assert!(decoded(page, &values).await == values, "{case}");
        }
    }
}

#[test]
fn what_lance_stores_in_less_room_is_left_to_it() {
    let (mut random, rows) = (StdRng::seed_from_u64(6), 20_000);
    let of = |value: fn(u64) -> Option<u64>| -> ArrayRef {
        Arc::new((0..rows as u64).map(value).collect::<UInt64Array>())
    };
    let long_once = |row| "x".repeat(if row == 9 { 70_000 } else { 1 });
    let vectors = |size, items| -> ArrayRef {
        let item = Field::new_list_field(DataType::UInt64, true);
        Arc::new(FixedSizeListArray::new(item.into(), size, items, None))
    };
    let long = numbers(&mut random, 32 * rows, &DataType::UInt64);
    let cases: [(&str, ArrayRef); 9] = [
        ("a NULL item", vectors(2, of(|row| (row != 7).then_some(row)))),
        ("long vectors", vectors(32, long)),
        ("few rows", of(Some).slice(0, 1000)),
        ("runs", of(|row| Some(row / 5))),
        ("few values", of(|row| Some((row % 7) << 50))),
        ("all NULL", nullif(&of(Some), &BooleanArray::from(vec![true; rows])).unwrap()),
        ("distinct text", words(&mut random, rows, 4000)),
        ("long text", Arc::new(StringArray::from_iter_values((0..rows).map(long_once)))),
        ("decimals", cast(&of(Some), &DataType::Decimal128(30, 2)).unwrap()),
    ];
    assert!(encode(&[of(Some)]).is_some());
    for (name, values) in cases {
        assert!(encode(&[values]).is_none(), "{name}");
    }
}
