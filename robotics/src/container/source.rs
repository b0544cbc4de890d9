//! The bytes of a file, with the offset of the current record and an account of what was lost.

use std::io::{self, BufReader, Read, Seek};

use super::{Fault, Flaw, Loss};
use crate::limits;

pub(super) const CUT_CHUNK: &str = "the file ends inside a chunk";

pub(super) trait Input: Read {
    /// Moves on by `count` bytes.
    fn pass(&mut self, count: u64) -> io::Result<()>;
}

impl<R: Read + Seek> Input for BufReader<R> {
    fn pass(&mut self, count: u64) -> io::Result<()> {
        self.seek_relative(count as i64)
    }
}

pub(super) struct Unseekable<R>(pub R);

impl<R: Read> Read for Unseekable<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.0.read(buffer)
    }
}

impl<R: Read> Input for Unseekable<R> {
    fn pass(&mut self, count: u64) -> io::Result<()> {
        io::copy(&mut self.take(count), &mut io::sink()).map(drop)
    }
}

pub(super) struct Source<'a> {
    input: &'a mut dyn Input,
    crc: crc32fast::Hasher,
    offset: u64,
    /// Where the current record starts.
    start: u64,
    /// Up to where the bytes were either read or counted as lost.
    settled: u64,
    recover: bool,
    loss: Loss,
}

impl<'a> Source<'a> {
    pub fn new(input: &'a mut dyn Input, recover: bool) -> Self {
        let (crc, loss) = Default::default();
        Self { input, crc, offset: 0, start: 0, settled: 0, recover, loss }
    }

    /// The checksum of the file so far, unless some of it was passed over.
    pub fn crc(&self) -> Option<u32> {
        (!self.loss.is_partial).then(|| self.crc.clone().finalize())
    }

    pub fn offset(&self) -> u64 {
        self.offset
    }

    /// Marks the start of a record.
    pub fn begin(&mut self) {
        (self.start, self.settled) = (self.offset, self.offset);
    }

    /// The error for the current record.
    pub fn damage(&self, problem: impl Into<String>) -> Fault {
        Fault::Damaged { offset: self.start, problem: problem.into() }
    }

    /// Appends `count` bytes to `buffer`, or as many as are left, and says if it got them all.
    /// The buffer grows with what is really there, not with what a length field claims.
    pub fn read_up_to(&mut self, count: u64, buffer: &mut Vec<u8>) -> Result<bool, Fault> {
        let before = buffer.len();
        let outcome = (&mut self.input).take(count).read_to_end(buffer);
        let got = (buffer.len() - before) as u64;
        self.offset += got;
        self.crc.update(&buffer[before..]);
        ended(outcome.map(drop))?;
        Ok(got == count)
    }

    /// Reads a record's body into `buffer`, and says whether it is all there.
    pub fn body(&mut self, length: u64, buffer: &mut Vec<u8>) -> Result<bool, Fault> {
        check_length("a record", length).map_err(|problem| self.damage(problem))?;
        buffer.clear();
        self.read_up_to(length, buffer)
    }

    /// Reads `count` bytes that are not needed, and says whether there were that many.
    pub fn skip(&mut self, count: u64) -> Result<bool, Fault> {
        self.skip_while(count, |_| true)
    }

    /// Like [`Self::skip`], but each part of the bytes must be `expected`.
    pub fn skip_while(
        &mut self,
        mut count: u64,
        expected: fn(&[u8]) -> bool,
    ) -> Result<bool, Fault> {
        let mut part = Vec::new();
        while count > 0 {
            part.clear();
            if !(self.read_up_to(count.min(64 << 10), &mut part)? && expected(&part)) {
                return Ok(false);
            }
            count -= part.len() as u64;
        }
        Ok(true)
    }

    /// Passes over the body of a chunk that is not wanted, without reading it.
    pub fn pass(&mut self, length: u64) -> Result<(), Fault> {
        check_length("a record", length).map_err(|problem| self.damage(problem))?;
        self.offset += length;
        self.loss.is_partial = true;
        Ok(self.input.pass(length)?)
    }

    /// Settles the current record, of which `lost` bytes went unread if it has a flaw. When
    /// recovering, the reading goes on with the next record.
    pub fn settle(&mut self, outcome: Result<(), Flaw>, lost: usize) -> Result<(), Fault> {
        self.settled = self.offset;
        match outcome {
            Ok(()) => Ok(()),
            Err(Flaw::Damage(problem)) => self.tolerate(self.damage(problem), lost as u64),
            Err(Flaw::Fatal(fault)) => Err(fault),
        }
    }

    /// Ends the reading. After damage that hides the next record, the rest of the file is lost.
    pub fn finish(mut self, outcome: Result<(), Fault>) -> Result<Loss, Fault> {
        match outcome {
            Err(fault @ Fault::Damaged { .. }) if self.recover => {
                self.skip(u64::MAX)?;
                self.tolerate(fault, self.offset - self.settled)?;
            }
            other => other?,
        }
        Ok(self.loss)
    }

    fn tolerate(&mut self, fault: Fault, lost: u64) -> Result<(), Fault> {
        if !self.recover {
            return Err(fault);
        }
        self.loss.first.get_or_insert_with(|| fault.to_string());
        self.loss.bytes += lost;
        Ok(())
    }
}

/// An error of whole-file decompression is where the file ends. One from the system is not.
pub(super) fn ended(outcome: io::Result<()>) -> io::Result<()> {
    outcome.or_else(|error| if error.raw_os_error().is_some() { Err(error) } else { Ok(()) })
}

pub(super) fn check_length(what: &str, length: u64) -> Result<(), String> {
    if length > limits::RECORD_BYTES {
        let limit = limits::RECORD_BYTES;
        return Err(format!("{what} of {length} bytes is over the limit of {limit} bytes"));
    }
    Ok(())
}

/// The records of a chunk, and what is wrong if those are not all that it should hold.
///
/// `size` is the length that the chunk declares once decompressed, unless it was never written.
pub(super) fn unpack<'a>(
    compression: &str,
    packed: &'a [u8],
    size: Option<u64>,
    buffer: &'a mut Vec<u8>,
) -> Result<(&'a [u8], Option<String>), Flaw> {
    let most = size.unwrap_or(limits::RECORD_BYTES);
    check_length("a decompressed chunk", most)?;
    buffer.clear();
    let mut inflate = |input: &mut dyn Read| input.take(most + 1).read_to_end(buffer).err();
    let (error, records) = match compression {
        "" | "none" => (None, packed),
        "zstd" => (inflate(&mut zstd::Decoder::with_buffer(packed)?), &buffer[..]),
        "lz4" => (inflate(&mut lz4::Decoder::new(packed)?), &buffer[..]),
        "bz2" => (inflate(&mut bzip2::bufread::BzDecoder::new(packed)), &buffer[..]),
        other => {
            let shown: String = other.chars().take(20).flat_map(char::escape_debug).collect();
            return Err(format!("a chunk has the unknown compression '{shown}'").into());
        }
    };
    let problem = match (error, size) {
        (Some(error), _) => Some(format!("a chunk cannot be decompressed ({error})")),
        (_, Some(size)) if size != records.len() as u64 => {
            Some(format!("a chunk does not hold the {size} bytes that it declares"))
        }
        _ => None,
    };
    Ok((records, problem))
}

/// Splits off bytes that follow their 32-bit length.
pub(super) fn counted(bytes: &[u8]) -> Option<(&[u8], &[u8])> {
    let (length, rest) = bytes.split_first_chunk()?;
    rest.split_at_checked(u32::from_le_bytes(*length) as usize)
}

/// Goes through the records of a chunk, past those with flaws, and gives the first flaw.
///
/// `next` reads the first of the records that it is given and returns the others. `lost` starts
/// as the chunk's stored size, which is all that is known if nothing came out of it.
pub(super) fn walk<'a>(
    mut records: &'a [u8],
    whole: bool,
    lost: &mut usize,
    mut next: impl FnMut(&'a [u8]) -> Option<(Result<(), Flaw>, &'a [u8])>,
) -> Result<(), Flaw> {
    let mut first_problem = (!whole).then(|| CUT_CHUNK.to_string());
    if !records.is_empty() {
        *lost = 0;
    }
    while !records.is_empty() {
        let overrun = || (Err("a record overruns its chunk".into()), &[][..]);
        let (outcome, rest) = next(records).unwrap_or_else(overrun);
        match outcome {
            Err(Flaw::Damage(problem)) => {
                *lost += records.len() - rest.len();
                first_problem.get_or_insert(problem);
            }
            other => other?,
        }
        records = rest;
    }
    first_problem.map_or(Ok(()), |problem| Err(problem.into()))
}
