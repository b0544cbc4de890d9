//! Cuts and corrupts small files and values. Each must be read or refused, and none may panic.

use lance_group_import::ImportOptions;
use rand::rngs::SmallRng;
use rand::{Rng, SeedableRng};

use crate::values::READ;
use crate::{exercise, shown};

const SEEDS: [&[u8]; 5] = [
    include_bytes!("../../fuzz/seeds/commas.csv"),
    include_bytes!("../../fuzz/seeds/semicolons.csv"),
    include_bytes!("../../fuzz/seeds/blanks.txt"),
    include_bytes!("../../fuzz/seeds/records.json"),
    include_bytes!("../../fuzz/seeds/types.parquet"),
];

/// Changes a few places, mostly to something that the parsers give a meaning.
fn mutate(bytes: &[u8], random: &mut SmallRng) -> Vec<u8> {
    const PATCHES: &str =
        "\"|,|;| |\n|\r|#|.|e999|-|0|99999999999999999999|{|}|[|]|(|)|:|\\|%|é|\u{2212}|";
    let (mut bytes, patches) = (bytes.to_vec(), PATCHES.split('|').collect::<Vec<_>>());
    for _ in 0..random.random_range(1..4) {
        let at = random.random_range(0..bytes.len());
        // A Parquet file whose length changes is refused before any value is read.
        if bytes.starts_with(b"PAR1") || random.random_ratio(1, 8) {
            bytes[at] = random.random();
        } else {
            let patch = patches[random.random_range(0..patches.len())];
            bytes.splice(at..at + random.random_range(0..2), patch.bytes());
        }
    }
    bytes
}

#[test]
fn corrupt_files_are_read_or_refused() {
    let mut random = SmallRng::seed_from_u64(1);
    for seed in SEEDS {
        assert!(exercise::file(seed), "{}", String::from_utf8_lossy(seed));
        let read = (0..150).filter(|_| exercise::file(&mutate(seed, &mut random))).count();
        assert!((1..150).contains(&read), "{read} of 150 were read");
    }
}

#[test]
fn corrupt_types_formats_and_values_are_read_or_refused() {
    let mut random = SmallRng::seed_from_u64(2);
    let seeds = READ.iter().flat_map(|(lines, _)| std::iter::repeat_n(lines.as_bytes(), 30));
    let read = seeds.filter(|seed| exercise::value(&mutate(seed, &mut random))).count();
    assert!((1..READ.len() * 30).contains(&read), "{read} were read");
}

#[test]
fn a_file_cut_anywhere_recovers_exactly_its_whole_records() {
    let options = ImportOptions { recover: true, ..ImportOptions::default() };
    let csv = "t,note,x\n1,é,2.25\n2,\"a,b\",3.25\r\n3,c,12.25\n";
    let json = "{\"t\": 1}\n{\"t\": 22}\n{\"t\": 333}\n";
    for (file, start, end, headers) in [(csv, 19, b'\n', 0), (json, 9, b'}', 1)] {
        let read =
            |length| shown(&exercise::table(&[&file.as_bytes()[..length]], &options).unwrap());
        let whole = read(file.len());
        for length in (start..file.len()).filter(|length| file.as_bytes()[length - 1] != b'\r') {
            let records = file.bytes().take(length).filter(|byte| *byte == end).count();
            assert_eq!(read(length), whole[..records + headers], "cut at {length}");
        }
    }
}
