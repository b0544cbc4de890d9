//! Any bytes as a CSV, JSON or Parquet file, through to its columns.

#![no_main]

#[allow(dead_code)]
#[path = "../../tests/import/exercise.rs"]
mod exercise;

libfuzzer_sys::fuzz_target!(|file: &[u8]| {
    exercise::file(file);
});
