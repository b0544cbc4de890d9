use arrow::array::{AsArray, UInt64Array};
use arrow::datatypes::{DataType, UInt64Type};
use lance_temporal::NO_ROW;
use lance_temporal::gather::Gather;
use rand::prelude::*;

#[test]
fn gathering_row_numbers_gives_the_positions_back() {
    for seed in 0..2000 {
        let rng = &mut StdRng::seed_from_u64(seed);
        let span = *[10, 300, 100_000].choose(rng).unwrap();
        let mut positions: Vec<u64> =
            (0..rng.random_range(0..200)).map(|_| rng.random_range(5..span)).collect();
        if rng.random() {
            positions.sort_unstable();
        }
        let misses = *[0.0, 0.3, 1.0].choose(rng).unwrap();
        positions.iter_mut().filter(|_| rng.random_bool(misses)).for_each(|at| *at = NO_ROW);
        let (gap, limit) =
            (*[0, 3, 2000].choose(rng).unwrap(), *[1, 10, 4096].choose(rng).unwrap());

        let gather = Gather::new(&positions, gap, limit);
        let mut picked = Vec::new();
        for read in &gather.reads {
            assert!(read.rows.is_sorted_by(|a, b| a.end <= b.start), "seed {seed}");
            let values: Vec<u64> = read.rows.iter().cloned().flatten().collect();
            assert!(values.len() as u64 <= limit + gap, "seed {seed}");
            assert!(gap > 0 || values.iter().all(|row| positions.contains(row)), "seed {seed}");
            picked.push(read.pick(&UInt64Array::from(values)).unwrap());
        }
        let column = gather.assemble(&picked, &DataType::UInt64).unwrap();
        let values = column.slice(0..positions.len()).unwrap();
        let found: Vec<_> =
            values.as_primitive::<UInt64Type>().iter().map(|v| v.unwrap_or(NO_ROW)).collect();
        assert_eq!(found, positions, "seed {seed}");
    }
}
