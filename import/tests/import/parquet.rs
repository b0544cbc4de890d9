//! Parquet files whose columns differ.

use std::sync::Arc;

use arrow::array::{ArrayRef, Int8Array, RecordBatch};
use arrow::compute::cast;
use arrow::datatypes::DataType::{self, *};
use arrow::datatypes::TimeUnit::*;
use lance_group_import::ImportOptions;
use parquet::arrow::ArrowWriter;

use crate::{exercise, rows};

/// A file with one 7 of `data_type`.
fn file(data_type: &DataType) -> (Vec<u8>, ArrayRef) {
    let seven: ArrayRef = Arc::new(Int8Array::from(vec![7]));
    let column = cast(&cast(&seven, &Int64).unwrap(), data_type).unwrap();
    let batch = RecordBatch::try_from_iter([("x", column.clone())]).unwrap();
    let mut writer = ArrowWriter::try_new(Vec::new(), batch.schema(), None).unwrap();
    writer.write(&batch).unwrap();
    (writer.into_inner().unwrap(), column)
}

#[test]
fn types_unite_in_one_that_holds_both() {
    let list = |item| DataType::new_list(item, true);
    for (a, b, united) in [
        (Int8, Int32, Int32),
        (UInt32, Int16, Int64),
        (UInt64, Int64, Decimal128(38, 0)),
        (Int32, Float32, Float64),
        (Int32, Decimal128(5, 2), Decimal128(12, 2)),
        (Int64, Utf8, Utf8),
        (Timestamp(Millisecond, None), Timestamp(Nanosecond, None), Timestamp(Nanosecond, None)),
        (Duration(Second), Duration(Microsecond), Duration(Microsecond)),
        (DataType::new_fixed_size_list(Int8, 1, true), list(Int16), list(Int16)),
    ] {
        let (a, b) = (file(&a), file(&b));
        for [first, second] in [[&a, &b], [&b, &a]] {
            let table = exercise::table(&[&first.0, &second.0], &ImportOptions::default()).unwrap();
            for (row, written) in [&first.1, &second.1].into_iter().enumerate() {
                assert_eq!(&table.column(0).slice(row, 1), &cast(written, &united).unwrap());
            }
        }
    }
}

#[test]
fn intervals_uuids_and_variants_are_read() {
    let rows = rows(include_bytes!("../../fuzz/seeds/types.parquet"), &ImportOptions::default());
    let second = "1|PT1S|c4ca4238-a0b9-2382-0dcc-509a6f75849b|[1, NULL]|{\"a\":\"two\"}";
    assert_eq!(rows[2], second);
    assert!(rows[1].ends_with(r#"|{"a":1,"z":[1,2.5,"x",{"k":[true]}]}"#), "{}", rows[1]);
}
