//! A mergeable histogram of floats, which is exact for as long as the distinct values fit.
//!
//! A bucket holds the values that agree in all but the lowest bits of their mantissa, and remembers
//! the one farthest from zero. As few bits are dropped as make the buckets fit. That number depends
//! on the values alone, so neither their order nor their spread over threads changes the result.

const MANTISSA_BITS: u32 = f64::MANTISSA_DIGITS - 1;

#[derive(Clone, Debug, Default)]
pub(super) struct Sketch {
    /// The bits of each bucket's farthest value, and its count, ordered by those bits.
    buckets: Vec<(u64, u64)>,
    /// The bits of values that are in no bucket yet.
    pending: Vec<u64>,
    dropped_bits: u32,
    count: u64,
}

impl Sketch {
    /// Adds `value`, keeping at most `capacity` buckets and as many pending values.
    #[inline]
    pub fn push(&mut self, value: f64, capacity: usize) {
        self.pending.push(value.to_bits());
        self.count += 1;
        if self.pending.len() >= capacity {
            self.settle(capacity);
        }
    }

    /// Takes in another's values.
    pub fn absorb(&mut self, mut other: Self, capacity: usize) {
        self.buckets.append(&mut other.buckets);
        self.pending.append(&mut other.pending);
        self.dropped_bits = self.dropped_bits.max(other.dropped_bits);
        self.count += other.count;
        self.settle(capacity);
    }

    /// Puts the pending values into buckets.
    pub fn settle(&mut self, capacity: usize) {
        self.pending.sort_unstable();
        let runs = self.pending.chunk_by(|a, b| a == b);
        self.buckets.extend(runs.map(|run| (run[0], run.len() as u64)));
        self.pending.clear();
        // The stable sort merges ordered runs, which is all there is to do.
        self.buckets.sort_by_key(|(bits, _)| *bits);
        loop {
            let dropped = self.dropped_bits;
            self.buckets.dedup_by(|next, kept| {
                let same = next.0 >> dropped == kept.0 >> dropped;
                if same {
                    *kept = (next.0, kept.1 + next.1);
                }
                same
            });
            if self.buckets.len() <= capacity || dropped == MANTISSA_BITS {
                return;
            }
            self.dropped_bits += 1;
        }
    }

    pub fn count(&self) -> u64 {
        self.count
    }

    /// The settled values with their counts, each as the farthest from zero in its bucket.
    pub fn values(&self) -> impl Iterator<Item = (f64, u64)> {
        self.buckets.iter().map(|&(bits, count)| (f64::from_bits(bits), count))
    }

    /// How much farther from zero than the true one a value can be, as a share of it.
    pub fn error(&self) -> f64 {
        match self.dropped_bits {
            0 => 0.0,
            dropped => 0.5_f64.powi((MANTISSA_BITS - dropped) as i32),
        }
    }
}
