//! Any three lines as a SQL type, a time format and a value.

#![no_main]

#[allow(dead_code)]
#[path = "../../tests/import/exercise.rs"]
mod exercise;

libfuzzer_sys::fuzz_target!(|lines: &[u8]| {
    exercise::value(lines);
});
