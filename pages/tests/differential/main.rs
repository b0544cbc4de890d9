//! Our decoder against Lance's, on pages that Lance wrote.

mod exercise;

use exercise::Written;
use rand::rngs::StdRng;
use rand::{Rng, SeedableRng};

#[test]
fn whole_pages_give_what_lance_gives() {
    let compared = (0..600).filter(|&seed| Written::new(seed).compare(&[])).count();
    assert!(compared > 400, "only {compared} pages were ours to decode");
}

#[test]
fn damaged_pages_give_an_error_or_what_lance_gives() {
    let (mut random, mut compared) = (StdRng::seed_from_u64(1), 0);
    for page in (0..200).map(Written::new) {
        for _ in 0..15 {
            // A page's index and its first header are at its start.
            let reach = [16, 128, u32::MAX][random.random_range(0..3)];
            let damage = (random.random_range(0..reach), random.random_range(1..=u8::MAX));
            compared += usize::from(page.compare(&[damage]));
        }
    }
    assert!(compared > 500, "only {compared} damaged pages were decoded");
}
