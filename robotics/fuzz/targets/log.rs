//! Any bytes as a log file, through to its columns.

#![no_main]

#[path = "../../tests/mutation/exercise.rs"]
mod exercise;

libfuzzer_sys::fuzz_target!(|file: &[u8]| {
    exercise::log(file);
    exercise::topic(file, "/camera");
});
