//! The columns that folders such as `day=2024-05-01/` stand for, as Hive and Spark write them.

use std::collections::BTreeMap;
use std::sync::Arc;

use arrow::array::{ArrayRef, StringArray};
use arrow::datatypes::{DataType, TimeUnit};
use percent_encoding::percent_decode_str;

use crate::{File, conform};

/// For each key that the folders of all files name, one value for each file.
pub struct Partitions(Vec<(String, ArrayRef)>);

impl Partitions {
    /// Files that do not all name the same keys have no such columns.
    pub fn of(files: &[File]) -> Self {
        let named: Vec<_> = files.iter().map(|file| folders(&file.name)).collect();
        if named.iter().any(|other| other.keys().ne(named[0].keys())) {
            return Self(Vec::new());
        }
        let column = |key: &String| typed(named.iter().map(|it| it[key].as_str()).collect());
        Self(named[0].keys().map(|key| (key.clone(), column(key))).collect())
    }

    /// The keys, each with the one value of the file at `position`.
    pub fn columns(&self, position: usize) -> Vec<(String, ArrayRef)> {
        self.0.iter().map(|(key, values)| (key.clone(), values.slice(position, 1))).collect()
    }
}

fn folders(name: &str) -> BTreeMap<String, String> {
    let decoded = |text: &str| percent_decode_str(text).decode_utf8_lossy().into_owned();
    let path = match std::path::absolute(name) {
        Ok(path) if !name.contains("://") => path.to_string_lossy().into_owned(),
        _ => decoded(name),
    };
    let pairs = path.rsplit(std::path::is_separator).skip(1).filter_map(|it| it.split_once('='));
    let pairs = pairs.filter(|(key, value)| !key.is_empty() && !value.contains('='));
    pairs.map(|(key, value)| (decoded(key), decoded(value))).collect()
}

/// `values` as integers, dates or timestamps if all of them are, and else as text.
fn typed(values: Vec<&str>) -> ArrayRef {
    const HIVE_NULL: &str = "__HIVE_DEFAULT_PARTITION__";
    let without = |nulls: &[&str]| -> ArrayRef {
        let values = values.iter().map(|value| (!nulls.contains(value)).then_some(*value));
        Arc::new(values.collect::<StringArray>())
    };
    let texts = without(&[HIVE_NULL, "NULL", ""]);
    let exact = |to| conform::array(&texts, &to).ok();
    let timestamps =
        || conform::cast(&texts, &DataType::Timestamp(TimeUnit::Microsecond, None)).ok();
    let typed = || exact(DataType::Int64).or_else(|| exact(DataType::Date32)).or_else(timestamps);
    let has_values = texts.null_count() < texts.len();
    has_values.then(typed).flatten().unwrap_or_else(|| without(&[HIVE_NULL]))
}
