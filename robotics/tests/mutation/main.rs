//! Cuts and corrupts small logs that the reference writers made.

mod exercise;

use rand::rngs::SmallRng;
use rand::{Rng, SeedableRng};

const PLAIN_MCAP: &[u8] = include_bytes!("../../fuzz/seeds/none.mcap");
const PLAIN_BAG: &[u8] = include_bytes!("../../fuzz/seeds/none.bag");
const INDEXED_MCAP: &[u8] = include_bytes!("../../fuzz/seeds/indexed.mcap");
const SQLITE_BAG: &[u8] = include_bytes!("../../fuzz/seeds/iron.db3");

/// Each log, and how many messages it has.
const SEEDS: [(&[u8], usize); 7] = [
    (PLAIN_MCAP, 9),
    (include_bytes!("../../fuzz/seeds/lz4.mcap"), 9),
    (include_bytes!("../../fuzz/seeds/zstd.mcap"), 9),
    (PLAIN_BAG, 7),
    (include_bytes!("../../fuzz/seeds/bz2.bag"), 7),
    (INDEXED_MCAP, 7),
    (SQLITE_BAG, 7),
];

/// Overwrites a few places, often with what would be a hostile length.
fn mutate(bytes: &[u8], random: &mut SmallRng) -> Vec<u8> {
    let mut bytes = bytes.to_vec();
    for _ in 0..random.random_range(1..4) {
        let patch = match random.random_range(0..4) {
            0 => vec![0xff; 8],
            1 => i32::MAX.to_le_bytes().to_vec(),
            2 => vec![0; 4],
            _ => vec![random.random()],
        };
        let at = random.random_range(0..=bytes.len());
        bytes.iter_mut().skip(at).zip(patch).for_each(|(byte, new)| *byte = new);
    }
    bytes
}

#[test]
fn a_log_cut_anywhere_is_refused_and_recovers_its_first_messages() {
    for (seed, count) in SEEDS {
        let whole = exercise::log(seed);
        assert!(whole.is_intact);
        assert_eq!((whole.messages.len(), whole.decoded), (count, count));
        for length in (0..seed.len()).step_by(7) {
            let cut = exercise::log(&seed[..length]);
            assert!(!cut.is_intact, "a cut at {length} went unnoticed");
            assert!(whole.messages.starts_with(&cut.messages));
        }
    }
}

#[test]
fn recovery_keeps_a_message_as_soon_as_its_last_byte_is_there() {
    for seed in [PLAIN_MCAP, PLAIN_BAG] {
        let mut end = 0;
        for (before, (_, _, data)) in exercise::log(seed).messages.iter().enumerate() {
            end += seed[end..].windows(data.len()).position(|it| it == data).unwrap() + data.len();
            assert_eq!(exercise::log(&seed[..end - 1]).messages.len(), before);
            assert_eq!(exercise::log(&seed[..end]).messages.len(), before + 1);
        }
    }
}

#[test]
fn a_chunk_whose_lengths_were_never_filled_in_is_recovered() {
    let find = |text: &[u8]| PLAIN_BAG.windows(text.len()).position(|it| it == text).unwrap();
    let mut bag = PLAIN_BAG[..find(b"op=\x04") - 8].to_vec();
    let (index, size) = (find(b"index_pos=") + 10, find(b"size=") + 5);
    bag[index..index + 8].fill(0);
    // The size ends the chunk's header, and the length of the data follows.
    bag[size..size + 8].fill(0);
    let recovered = exercise::log(&bag);
    assert_eq!((recovered.is_intact, recovered.decoded), (false, 7));
}

#[test]
fn corrupt_logs_are_read_or_refused() {
    let mut random = SmallRng::seed_from_u64(1);
    for (seed, _) in SEEDS {
        let logs = (0..400).map(|_| exercise::log(&mutate(seed, &mut random)));
        let refused = logs.filter(|log| !log.is_intact).count();
        assert!((1..400).contains(&refused), "{refused} of 400 were refused");
    }
}

#[test]
fn corrupt_messages_and_schemas_are_decoded_or_refused() {
    let mut random = SmallRng::seed_from_u64(2);
    for log in [PLAIN_MCAP, PLAIN_BAG, INDEXED_MCAP].map(exercise::log) {
        for (channel, _, data) in &log.messages {
            let channel = &log.channels[*channel];
            let mut decodes = |round: &usize| {
                let (mut schema, mut data) = ((*channel.schema).clone(), data.clone());
                let target = if round.is_multiple_of(3) { &mut schema.data } else { &mut data };
                *target = mutate(target, &mut random);
                exercise::message(&channel.encoding, &schema, &data)
            };
            let decoded = (0..600).filter(&mut decodes).count();
            assert!((1..600).contains(&decoded), "{decoded} of 600 on {}", channel.topic);
        }
    }
}

#[test]
fn the_index_spares_chunks_and_a_corrupt_one_is_read_or_refused() {
    let frames = |log: &exercise::Contents| {
        log.messages
            .iter()
            .filter(|(channel, ..)| log.channels[*channel].topic == "/camera")
            .count()
    };
    let spared = exercise::topic(INDEXED_MCAP, "/camera");
    assert!(spared.is_intact && spared.messages.len() < 7);
    assert_eq!(frames(&spared), 2);
    let spared = exercise::topic(PLAIN_BAG, "/other");
    assert!(spared.is_intact && spared.messages.is_empty() && spared.channels.len() == 3);

    let mut random = SmallRng::seed_from_u64(3);
    for seed in [INDEXED_MCAP, PLAIN_BAG] {
        let logs = (0..1000).map(|_| exercise::topic(&mutate(seed, &mut random), "/camera"));
        let whole = logs.filter(|log| log.is_intact && frames(log) == 2).count();
        assert!((1..1000).contains(&whole), "{whole} of 1000 were read");
    }
}
