//! Opens a text file as UTF-8, whatever its compression and encoding.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read};

use encoding_rs::{Decoder, DecoderResult, Encoding, UTF_8, UTF_16BE, UTF_16LE};
use lance_group::Result;

const BUFFER_BYTES: usize = 1 << 16;
const GZIP_MAGIC: &[u8] = b"\x1f\x8b";
const ZSTD_MAGIC: &[u8] = b"\x28\xb5\x2f\xfd";
/// Stands for bytes that the encoding does not allow. It is not UTF-8 either, so whoever reads
/// the line reports it, with its number.
const MALFORMED: u8 = 0xff;

/// A file's content as bytes that should be UTF-8, without a byte-order mark.
pub struct Decoded {
    pub reader: Box<dyn BufRead + Send>,
    /// The compression, by DuckDB's name for it.
    pub compression: &'static str,
    /// Whether the bytes differ from the file's by more than compression.
    pub recoded: bool,
}

/// Opens `path`. A byte-order mark overrules `encoding`; with neither, UTF-8 or UTF-16 is read.
pub fn open(path: &str, encoding: Option<&'static Encoding>) -> Result<Decoded> {
    let mut file = BufReader::with_capacity(BUFFER_BYTES, File::open(path)?);
    let start = file.fill_buf()?;
    let (mut reader, compression) = if start.starts_with(GZIP_MAGIC) {
        (buffered(flate2::bufread::MultiGzDecoder::new(file)), "gzip")
    } else if start.starts_with(ZSTD_MAGIC) {
        (buffered(zstd::Decoder::with_buffer(file)?), "zstd")
    } else {
        (Box::new(file) as Box<dyn BufRead + Send>, "uncompressed")
    };
    let start = reader.fill_buf()?;
    let (encoding, mark) = Encoding::for_bom(start).unwrap_or(match (encoding, start) {
        (Some(encoding), _) => (encoding, 0),
        (None, [1..=255, 0, 1..=255, 0, ..]) => (UTF_16LE, 0),
        (None, [0, 1..=255, 0, 1..=255, ..]) => (UTF_16BE, 0),
        _ => (UTF_8, 0),
    });
    reader.consume(mark);
    if encoding != UTF_8 {
        let decoder = Some(encoding.new_decoder_without_bom_handling());
        reader = buffered(Recoder { source: reader, decoder });
    }
    Ok(Decoded { reader, compression, recoded: mark > 0 || encoding != UTF_8 })
}

fn buffered(reader: impl Read + Send + 'static) -> Box<dyn BufRead + Send> {
    Box::new(BufReader::with_capacity(BUFFER_BYTES, reader))
}

/// Turns `source` into UTF-8. It is only read through [`buffered`], so `out` is never tiny.
struct Recoder {
    source: Box<dyn BufRead + Send>,
    /// `None` once the source has ended.
    decoder: Option<Decoder>,
}

impl Read for Recoder {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        while let Some(decoder) = &mut self.decoder {
            let input = self.source.fill_buf()?;
            let (last, room) = (input.is_empty(), out.len() - 1);
            let (result, read, mut written) =
                decoder.decode_to_utf8_without_replacement(input, &mut out[..room], last);
            self.source.consume(read);
            if let DecoderResult::Malformed(..) = result {
                out[written] = MALFORMED;
                written += 1;
            }
            if last {
                self.decoder = None;
            }
            if written > 0 {
                return Ok(written);
            }
        }
        Ok(0)
    }
}
