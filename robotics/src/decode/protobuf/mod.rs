//! Protobuf. `prost-reflect` reads the descriptors, and the wire format is read here.
//!
//! Fields may come in any order and more than once, while each column needs exactly one value. So
//! the occurrences in a message are listed first, and then handed out column by column.

mod layout;

use std::collections::{HashMap, HashSet};
use std::ops::Range;

use self::layout::{Absent, Layout, Slot, Wire};
use super::column::{Column, Fuel, Kind, Scalar, Values};
use super::{Problem, Schema};

const VARINT: u8 = 0;
const FIXED64: u8 = 1;
const DELIMITED: u8 = 2;
const FIXED32: u8 = 5;

const SHORT: &str = "it ends inside a field";

/// A reader of the type that `schema` names, and that type.
pub(super) fn compile(schema: &Schema) -> Result<(Reader, Kind), Problem> {
    layout::compile(schema).map(|(layout, kind)| (Reader { layout, found: Vec::new() }, kind))
}

/// One occurrence of a field.
#[derive(Clone)]
struct Found {
    /// The field's position in its [`Layout`].
    slot: usize,
    tag: u8,
    bytes: Range<usize>,
}

pub(super) struct Reader {
    layout: Layout,
    /// A stack with the occurrences in each message that is being read, kept for its capacity.
    found: Vec<Found>,
}

impl Reader {
    /// Adds `data` to `root`, and says whether it has fields that its type does not declare.
    pub fn read(
        &mut self,
        data: &[u8],
        root: &mut Column,
        fuel: &mut Fuel,
        latin1: bool,
    ) -> Result<bool, Problem> {
        self.found.clear();
        self.found.push(Found { slot: 0, tag: DELIMITED, bytes: 0..data.len() });
        let mut walk = Walk { data, found: &mut self.found, fuel, latin1, has_unknown: false };
        walk.message(&self.layout, 0..1, root)?;
        Ok(walk.has_unknown)
    }
}

struct Walk<'a> {
    data: &'a [u8],
    found: &'a mut Vec<Found>,
    fuel: &'a mut Fuel,
    /// Whether a string that is not UTF-8 is read as Latin-1.
    latin1: bool,
    has_unknown: bool,
}

impl<'a> Walk<'a> {
    /// Reads the message that the occurrences at `parts` make when they are merged.
    fn message(
        &mut self,
        layout: &Layout,
        parts: Range<usize>,
        column: &mut Column,
    ) -> Result<(), Problem> {
        let base = self.found.len();
        for part in parts {
            let mut rest = self.found[part].bytes.clone();
            while !rest.is_empty() {
                self.fuel.burn()?;
                let (number, tag, bytes) = self.field(&mut rest)?;
                match layout.0.binary_search_by_key(&number, |(it, ..)| (*it).into()) {
                    Ok(slot) => self.found.push(Found { slot, tag, bytes }),
                    Err(_) => self.has_unknown = true,
                }
            }
        }
        if matches!(column.values, Values::Scalar(..)) {
            column.push_bytes(&[1]);
            return Ok(());
        }
        self.drop_replaced(layout, base)?;
        self.found[base..].sort_by_key(|found| found.slot);
        let (mut start, columns) = (base, column.push_struct());
        for (at, (_, position, slot)) in layout.0.iter().enumerate() {
            let count = self.found[start..].iter().take_while(|found| found.slot == at).count();
            self.column(slot, start..start + count, &mut columns[*position])?;
            start += count;
        }
        self.found.truncate(base);
        Ok(())
    }

    /// Drops the occurrences from `base` on that later ones replace: in a `oneof` all that came
    /// before another member, and in a map those with the same key.
    fn drop_replaced(&mut self, layout: &Layout, base: usize) -> Result<(), Problem> {
        let has_rivals = |found: &Found| {
            let slot = &layout.0[found.slot].2;
            slot.is_map || slot.oneof.is_some()
        };
        if self.found[base..].iter().filter(|it| has_rivals(it)).count() < 2 {
            return Ok(());
        }
        let (mut members, mut keys, mut kept) = (HashMap::new(), HashSet::new(), Vec::new());
        for found in self.found.split_off(base).into_iter().rev() {
            let slot = &layout.0[found.slot].2;
            let is_kept = match slot.oneof {
                Some(oneof) => {
                    let last = members.entry(oneof).or_insert(Some(found.slot));
                    last.take_if(|last| *last != found.slot);
                    last.is_some()
                }
                None if slot.is_map && found.tag == DELIMITED => {
                    keys.insert((found.slot, self.map_key(found.bytes.clone())?))
                }
                None => true,
            };
            kept.extend(is_kept.then_some(found));
        }
        self.found.extend(kept.into_iter().rev());
        Ok(())
    }

    /// The key of a map's entry, as a number or as text. One that is left out is zero or empty.
    fn map_key(&self, mut entry: Range<usize>) -> Result<(u64, &'a [u8]), Problem> {
        let (data, mut key) = (self.data, (0, &[][..]));
        while !entry.is_empty() {
            match self.field(&mut entry)? {
                (1, VARINT, mut bytes) => key.0 = self.varint(&mut bytes)?,
                (1, DELIMITED, bytes) => key.1 = &data[bytes],
                (1, _, bytes) => key.0 = little_endian(&data[bytes]),
                _ => {}
            }
        }
        Ok(key)
    }

    fn column(
        &mut self,
        slot: &Slot,
        all: Range<usize>,
        column: &mut Column,
    ) -> Result<(), Problem> {
        self.fuel.burn()?;
        match &slot.absent {
            Absent::EmptyList => column.push_list(|item| {
                all.into_iter().try_for_each(|at| {
                    let Found { tag, mut bytes, .. } = self.found[at].clone();
                    if tag != DELIMITED || slot.wire.tag() == DELIMITED {
                        return self.value(&slot.wire, at..at + 1, item);
                    }
                    while !bytes.is_empty() {
                        let packed = self.payload(slot.wire.tag(), &mut bytes)?;
                        self.number(&slot.wire, packed, item)?;
                    }
                    Ok(())
                })
            }),
            _ if !all.is_empty() => self.value(&slot.wire, all, column),
            Absent::Null => column.push_null(self.fuel),
            Absent::Value(bytes) => {
                column.push_bytes(bytes);
                Ok(())
            }
        }
    }

    /// Reads one value from occurrences, of which the last counts unless they are messages.
    fn value(
        &mut self,
        wire: &Wire,
        all: Range<usize>,
        column: &mut Column,
    ) -> Result<(), Problem> {
        if self.found[all.clone()].iter().any(|found| found.tag != wire.tag()) {
            return Err("it has a field of another type than its descriptor says".into());
        }
        let last = self.found[all.end - 1].bytes.clone();
        match wire {
            Wire::Message(layout) => return self.message(layout, all, column),
            Wire::Nanos => column.push_bytes(&self.nanos(all)?.to_ne_bytes()),
            Wire::Bytes if matches!(column.values, Values::Bytes { is_text: true, .. }) => {
                column.push_text(&self.data[last], self.latin1)?
            }
            Wire::Bytes => column.push_bytes(&self.data[last]),
            _ => self.number(wire, last, column)?,
        }
        Ok(())
    }

    fn number(
        &self,
        wire: &Wire,
        mut at: Range<usize>,
        column: &mut Column,
    ) -> Result<(), Problem> {
        let bits = match wire {
            Wire::Varint => self.varint(&mut at)?,
            Wire::ZigZag => {
                self.varint(&mut at).map(|bits| (bits >> 1) ^ (bits & 1).wrapping_neg())?
            }
            _ => little_endian(&self.data[at]),
        };
        match &column.values {
            Values::Scalar(Scalar::Bool, _) => column.push_bytes(&[(bits != 0).into()]),
            Values::Scalar(scalar, _) if scalar.width() == 4 => {
                column.push_bytes(&(bits as u32).to_ne_bytes());
            }
            _ => column.push_bytes(&bits.to_ne_bytes()),
        }
        Ok(())
    }

    fn nanos(&self, parts: Range<usize>) -> Result<i64, Problem> {
        let (mut seconds, mut nanos) = (0, 0);
        for part in &self.found[parts] {
            let mut rest = part.bytes.clone();
            while !rest.is_empty() {
                match self.field(&mut rest)? {
                    (1, VARINT, mut bytes) => seconds = self.varint(&mut bytes)? as i64,
                    (2, VARINT, mut bytes) => nanos = self.varint(&mut bytes)? as i32,
                    _ => {}
                }
            }
        }
        let total = seconds.checked_mul(1_000_000_000).and_then(|it| it.checked_add(nanos.into()));
        Ok(total.ok_or("it has a time that nanoseconds in 64 bits cannot hold")?)
    }

    /// Takes a field off `rest`, and gives its number, its wire type and its value's bytes.
    fn field(&self, rest: &mut Range<usize>) -> Result<(u64, u8, Range<usize>), Problem> {
        let key = self.varint(rest)?;
        let tag = (key & 7) as u8;
        Ok((key >> 3, tag, self.payload(tag, rest)?))
    }

    fn payload(&self, tag: u8, rest: &mut Range<usize>) -> Result<Range<usize>, Problem> {
        let length = match tag {
            VARINT => {
                let start = rest.start;
                self.varint(rest)?;
                return Ok(start..rest.start);
            }
            FIXED64 => 8,
            FIXED32 => 4,
            DELIMITED => self.varint(rest)?,
            _ => return Err(format!("it has a field of the wire type {tag}")),
        };
        if length > rest.len() as u64 {
            return Err(SHORT.into());
        }
        rest.start += length as usize;
        Ok(rest.start - length as usize..rest.start)
    }

    #[inline]
    fn varint(&self, rest: &mut Range<usize>) -> Result<u64, Problem> {
        let mut bits = 0;
        for (at, byte) in self.data[rest.clone()].iter().take(10).enumerate() {
            bits |= u64::from(byte & 0x7f) << (7 * at);
            if byte & 0x80 == 0 {
                rest.start += at + 1;
                return Ok(bits);
            }
        }
        Err(SHORT.into())
    }
}

fn little_endian(bytes: &[u8]) -> u64 {
    bytes.iter().rfold(0, |bits, byte| bits << 8 | u64::from(*byte))
}
