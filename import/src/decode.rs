//! Opens a text file as UTF-8, whatever its compression and encoding.

use std::io::{self, BufRead, BufReader, Read};

use encoding_rs::{Decoder, DecoderResult, Encoding, UTF_8, UTF_16BE, UTF_16LE};

use crate::{File, ImportOptions, Result};

const BUFFER_BYTES: usize = 1 << 16;
const GZIP_MAGIC: &[u8] = b"\x1f\x8b";
const ZSTD_MAGIC: &[u8] = b"\x28\xb5\x2f\xfd";
/// Stands for bytes that the encoding does not allow. It is not UTF-8 either, so whoever reads
/// the line reports it, with its number.
const MALFORMED: u8 = 0xff;

/// A file's content as bytes that should be UTF-8, without a byte-order mark.
pub type Decoded = Box<dyn BufRead + Send>;

/// Opens `file`. A byte-order mark overrules `encoding`; with neither, UTF-8 or UTF-16 is read.
pub fn open(file: &File, options: &ImportOptions) -> Result<Decoded> {
    decoded(buffered(file.open()?), options).map_err(|cause| file.failed(cause))
}

fn decoded(mut file: Decoded, options: &ImportOptions) -> io::Result<Decoded> {
    let (start, recover) = (file.fill_buf()?, options.recover);
    let mut reader = if start.starts_with(GZIP_MAGIC) {
        buffered(Unpacked { source: flate2::bufread::MultiGzDecoder::new(file), recover })
    } else if start.starts_with(ZSTD_MAGIC) {
        buffered(Unpacked { source: zstd::Decoder::with_buffer(file)?, recover })
    } else {
        file
    };
    let start = reader.fill_buf()?;
    let (encoding, mark) = Encoding::for_bom(start).unwrap_or(match (options.encoding, start) {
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
    Ok(reader)
}

fn buffered(reader: impl Read + Send + 'static) -> Decoded {
    Box::new(BufReader::with_capacity(BUFFER_BYTES, reader))
}

/// Compressed text. With `recover`, it ends where the file was cut.
struct Unpacked<R> {
    source: R,
    recover: bool,
}

impl<R: Read> Read for Unpacked<R> {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        self.source.read(out).or_else(|error| match error.kind() {
            io::ErrorKind::UnexpectedEof if self.recover => Ok(0),
            io::ErrorKind::UnexpectedEof => Err(io::Error::other(
                "the compressed data is cut off; pass recover => true to import its whole lines",
            )),
            _ => Err(error),
        })
    }
}

/// Turns `source` into UTF-8. It is only read through [`buffered`], so `out` is never tiny.
struct Recoder {
    source: Decoded,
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
