//! A page that Lance wrote, with any damage, through both decoders.

#![no_main]

#[path = "../../tests/differential/exercise.rs"]
mod exercise;

libfuzzer_sys::fuzz_target!(
    // The default hook would also stop at the panics of Lance's decoder, which are caught.
    init: std::panic::set_hook(Box::new(|panic| eprintln!("{panic}"))),
    |input: (u16, Vec<(u32, u8)>)| {
        let (seed, damage) = input;
        exercise::Written::new(seed.into()).compare(&damage);
    }
);
