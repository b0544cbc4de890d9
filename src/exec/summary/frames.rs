//! The bytes of a summary file.
//!
//! They are frames, each a little-endian 64-bit length and that many bytes. The first is the
//! identity. The others come in pairs: a fragment's signature and its summary, or an empty frame and
//! the name of another file. A CRC-32 of all that ends the file.

use std::collections::HashMap;

use bytes::Bytes;

pub(super) struct Content {
    pub identity: String,
    /// The files that have the summaries which this one lacks.
    pub references: Vec<String>,
    /// Encoded, by the signature of their fragments.
    pub summaries: HashMap<String, Bytes>,
}

impl Content {
    pub fn encode(&self) -> Vec<u8> {
        let mut summaries: Vec<_> = self.summaries.iter().collect();
        summaries.sort_unstable_by_key(|(signature, _)| *signature);
        let references = self.references.iter().map(|name| [&[][..], name.as_bytes()]);
        let summaries = summaries.into_iter().map(|(key, summary)| [key.as_bytes(), &summary[..]]);
        let pairs = references.chain(summaries).flatten();
        let mut bytes = Vec::new();
        for frame in std::iter::once(self.identity.as_bytes()).chain(pairs) {
            bytes.extend((frame.len() as u64).to_le_bytes());
            bytes.extend_from_slice(frame);
        }
        bytes.extend(crc32fast::hash(&bytes).to_le_bytes());
        bytes
    }

    /// `None` if `bytes` are damaged.
    pub fn decode(bytes: Bytes) -> Option<Self> {
        let (mut rest, checksum) = bytes.split_last_chunk()?;
        if crc32fast::hash(rest) != u32::from_le_bytes(*checksum) {
            return None;
        }
        let mut frame = || {
            let length = u64::from_le_bytes(rest.split_off(..8)?.try_into().ok()?);
            rest.split_off(..usize::try_from(length).ok()?)
        };
        let identity = str::from_utf8(frame()?).ok()?.to_string();
        let mut content = Self { identity, references: Vec::new(), summaries: HashMap::new() };
        while let Some(signature) = frame() {
            match (str::from_utf8(signature).ok()?, frame()?) {
                ("", name) => content.references.push(str::from_utf8(name).ok()?.to_string()),
                // Release 0.1.0 began a signature with the fragment's id.
                (signature, summary) => {
                    let signature = signature.trim_start_matches(char::is_numeric).trim_start();
                    content.summaries.insert(signature.to_string(), bytes.slice_ref(summary));
                }
            }
        }
        Some(content)
    }
}
