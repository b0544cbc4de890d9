//! The two ROS serializations. Both lay the fields out in order, without tags.

use super::Problem;
use super::column::{Column, Fuel, Scalar, Values};

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Dialect {
    /// Little-endian, without padding.
    Ros1,
    /// Either byte order. Numbers are aligned to their width, and strings end in a zero.
    Cdr,
}

/// Adds `message` to `root`.
pub(super) fn read(
    dialect: Dialect,
    message: &[u8],
    root: &mut Column,
    fuel: &mut Fuel,
    latin1: bool,
) -> Result<(), Problem> {
    let (big_endian, data) = match (dialect, message) {
        (Dialect::Ros1, data) | (_, [0, 1, _, _, data @ ..]) => (false, data),
        (_, [0, 0, _, _, data @ ..]) => (true, data),
        _ => return Err("it is not in plain CDR".into()),
    };
    let is_cdr = dialect == Dialect::Cdr;
    let mut reader = Reader { data, at: 0, is_cdr, big_endian, latin1, fuel };
    let columns = root.push_struct();
    // CDR gives a message without fields one byte.
    let spare = if is_cdr { 3 + usize::from(columns.is_empty()) } else { 0 };
    columns.iter_mut().try_for_each(|column| reader.values(column, 1))?;
    let rest = &data[reader.at..];
    if rest.len() > spare && !(is_cdr && rest.iter().all(|byte| *byte == 0)) {
        return Err(format!("it is {} bytes longer than its definition", rest.len()));
    }
    Ok(())
}

struct Reader<'a, 'f> {
    data: &'a [u8],
    at: usize,
    is_cdr: bool,
    big_endian: bool,
    /// Whether a string that is not UTF-8 is read as Latin-1.
    latin1: bool,
    fuel: &'f mut Fuel,
}

impl<'a> Reader<'a, '_> {
    /// Reads `count` values in a row.
    #[inline(always)]
    fn values(&mut self, column: &mut Column, count: usize) -> Result<(), Problem> {
        match &mut column.values {
            Values::Scalar(scalar, out)
                if !matches!(scalar, Scalar::Time | Scalar::Duration | Scalar::Empty) =>
            {
                self.fuel.burn()?;
                let (width, start) = (scalar.width(), out.len());
                let bytes = self.take(width, count)?;
                // Most fields are one number, and a copy of known size is a single instruction.
                if let Ok(bytes) = <&[u8; 8]>::try_from(bytes) {
                    out.extend_from_slice(bytes);
                } else if let Ok(bytes) = <&[u8; 4]>::try_from(bytes) {
                    out.extend_from_slice(bytes);
                } else {
                    out.extend_from_slice(bytes);
                }
                if self.big_endian != cfg!(target_endian = "big") {
                    out[start..].chunks_exact_mut(width).for_each(<[u8]>::reverse);
                }
                column.rows += count;
                Ok(())
            }
            _ => (0..count).try_for_each(|_| self.value(column)),
        }
    }

    /// Reads one value that is not a plain number.
    #[inline(never)]
    fn value(&mut self, column: &mut Column) -> Result<(), Problem> {
        self.fuel.burn()?;
        match &mut column.values {
            Values::Scalar(Scalar::Empty, _) => {
                self.take(1, self.is_cdr.into())?;
                column.push_bytes(&[1]);
            }
            Values::Scalar(scalar, _) => {
                let (seconds, nanos) = (self.word()?, self.word()?);
                let (seconds, nanos) = match (self.is_cdr, scalar) {
                    (true, _) => (i64::from(seconds as i32), i64::from(nanos)),
                    (false, Scalar::Time) => (seconds.into(), nanos.into()),
                    (false, _) => ((seconds as i32).into(), (nanos as i32).into()),
                };
                column.push_bytes(&(seconds * 1_000_000_000 + nanos).to_ne_bytes());
            }
            Values::Bytes { is_text, .. } => {
                let length = self.word()? as usize;
                match (self.take(1, length)?, *is_text) {
                    (bytes, false) => column.push_bytes(bytes),
                    ([text @ .., 0], true) if self.is_cdr => column.push_text(text, self.latin1)?,
                    (text, true) => column.push_text(text, self.latin1)?,
                }
            }
            Values::List { .. } => {
                let count = self.word()? as usize;
                column.push_list(|item| self.values(item, count))?;
            }
            Values::Array { size, item, .. } => {
                self.values(item, *size as usize)?;
                column.rows += 1;
            }
            Values::Struct(..) => {
                column.push_struct().iter_mut().try_for_each(|field| self.values(field, 1))?;
            }
        }
        Ok(())
    }

    /// The bytes of `count` numbers. Where there are none, there is no padding either.
    #[inline]
    fn take(&mut self, width: usize, count: usize) -> Result<&'a [u8], Problem> {
        let is_padded = self.is_cdr && count > 0;
        let start = if is_padded { (self.at + width - 1) & !(width - 1) } else { self.at };
        let end = start.saturating_add(width.saturating_mul(count));
        let bytes = self.data.get(start..end).ok_or("it is shorter than its definition")?;
        self.at = end;
        Ok(bytes)
    }

    #[inline]
    fn word(&mut self) -> Result<u32, Problem> {
        let bytes = self.take(4, 1)?.first_chunk().copied().unwrap_or_default();
        Ok(if self.big_endian { u32::from_be_bytes(bytes) } else { u32::from_le_bytes(bytes) })
    }
}
