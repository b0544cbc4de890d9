//! A summary as bytes: counts and little-endian integers, with no padding.

use super::{Interval, KeyOrder, KeyRange, Span, Summary};

const ANY_KEY: u32 = u32::MAX;
/// Set beside the width of times if key ranges follow the spans.
const HAS_RANGES: u32 = 1 << 8;

/// Times are stored in 8 bytes if all of a summary's fit them.
#[derive(Clone, Copy, PartialEq)]
enum TimeBytes {
    Narrow = 8,
    Wide = 16,
}

impl Summary {
    /// Appends the summary to `out`.
    pub fn encode(&self, out: &mut Vec<u8>) {
        let intervals = self.zones.iter().chain(self.spans.iter().map(|span| &span.times));
        let mut ends = intervals.flat_map(|times| [times.min, times.max]);
        let narrow = ends.all(|time| i64::try_from(time).is_ok());
        let width = if narrow { TimeBytes::Narrow } else { TimeBytes::Wide };
        let number = |out: &mut Vec<u8>, value: u32| out.extend(value.to_le_bytes());
        let interval = |out: &mut Vec<u8>, times: Interval| {
            for time in [times.min, times.max] {
                out.extend_from_slice(&time.to_le_bytes()[..width as usize]);
            }
        };

        let (keys, spans) = (self.keys.len() as u32, self.spans.len() as u32);
        let layout = width as u32 | if self.ranges.is_empty() { 0 } else { HAS_RANGES };
        for value in [self.rows, self.zone_rows, layout, keys, spans] {
            number(out, value);
        }
        let key = |out: &mut Vec<u8>, key: &[u8]| {
            number(out, key.len() as u32);
            out.extend_from_slice(key);
        };
        self.keys.iter().for_each(|it| key(out, it));
        self.zones.iter().for_each(|zone| interval(out, *zone));
        for span in &self.spans {
            for value in [span.key.unwrap_or(ANY_KEY), span.rows.start, span.rows.end] {
                number(out, value);
            }
            interval(out, span.times);
            out.push(span.pure.into());
        }
        if self.ranges.is_empty() {
            return;
        }
        for value in [self.order.columns, self.order.is_numeric.into(), self.ranges.len() as u32] {
            number(out, value);
        }
        for range in &self.ranges {
            [range.rows.start, range.rows.end].into_iter().for_each(|row| number(out, row));
            [&range.least, &range.greatest].into_iter().for_each(|it| key(out, it));
        }
    }

    /// Reads what [`Self::encode`] wrote. `None` if `bytes` are not a whole, consistent summary.
    pub fn decode(bytes: &[u8]) -> Option<Self> {
        let mut input = Input(bytes);
        let (rows, zone_rows) = (input.number()?, input.number().filter(|&rows| rows > 0)?);
        let layout = input.number()?;
        let width = match layout & !HAS_RANGES {
            8 => TimeBytes::Narrow,
            16 => TimeBytes::Wide,
            _ => return None,
        };
        let (key_count, span_count) = (input.number()?, input.number()?);
        let keys = input.repeat(key_count, Input::key)?;
        let zones = input.repeat(rows.div_ceil(zone_rows), |input| input.interval(width))?;
        let spans = input.repeat(span_count, |input| {
            let key = Some(input.number()?).filter(|&key| key != ANY_KEY);
            let span_rows = input.number()?..input.number()?;
            let (times, [pure]) = (input.interval(width)?, input.bytes()?);
            let sound = key.map_or(pure == 0, |key| key < key_count)
                && !span_rows.is_empty()
                && span_rows.end <= rows;
            sound.then_some(Span { key, rows: span_rows, times, pure: pure != 0 })
        })?;
        let (mut order, mut ranges) = Default::default();
        if layout & HAS_RANGES != 0 {
            order = KeyOrder { columns: input.number()?, is_numeric: input.number()? != 0 };
            let count = input.number()?;
            ranges = input.repeat(count, |input| {
                let own = input.number()?..input.number()?;
                let (is_sound, least) = (!own.is_empty() && own.end <= rows, input.key()?);
                is_sound.then_some(KeyRange { rows: own, least, greatest: input.key()? })
            })?;
        }
        input.0.is_empty().then_some(Self { rows, zone_rows, keys, zones, spans, ranges, order })
    }
}

struct Input<'a>(&'a [u8]);

impl Input<'_> {
    #[inline]
    fn bytes<const N: usize>(&mut self) -> Option<[u8; N]> {
        self.0.split_off(..N)?.try_into().ok()
    }

    #[inline]
    fn number(&mut self) -> Option<u32> {
        self.bytes().map(u32::from_le_bytes)
    }

    #[inline]
    fn key(&mut self) -> Option<Box<[u8]>> {
        let length = self.number()? as usize;
        Some(self.0.split_off(..length)?.into())
    }

    #[inline]
    fn interval(&mut self, width: TimeBytes) -> Option<Interval> {
        let mut time = || match width {
            TimeBytes::Narrow => self.bytes().map(|bytes| i64::from_le_bytes(bytes).into()),
            TimeBytes::Wide => self.bytes().map(i128::from_le_bytes),
        };
        Some(Interval { min: time()?, max: time()? })
    }

    fn repeat<T>(&mut self, count: u32, read: impl Fn(&mut Self) -> Option<T>) -> Option<Vec<T>> {
        let mut items = Vec::with_capacity((count as usize).min(self.0.len() / 4));
        for _ in 0..count {
            items.push(read(self)?);
        }
        Some(items)
    }
}
