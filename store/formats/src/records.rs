//! The layout of Records, our own format of typed pairs. `docs/formats.md` describes it.
//!
//! Segments and spills encode each record as its blocks do.

use wasmill_abi::{Batch, Entry, Span, push_varint, read_varint};

/// Opens every block, and so every file. Its last byte is the format's version.
pub(crate) const MAGIC: [u8; 8] = *b"\x89WMR\r\n\x1a\x01";
pub(crate) const HEADER_BYTES: usize = 24;

/// What stands before a block's zstd frame. A file ends with a block that has none.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Header {
    pub stored: u32,
    pub plain: u32,
}

impl Header {
    /// The check covers the block's offset, so that a copy of a block within a record is never taken for one.
    pub fn encode(self, offset: u64) -> [u8; HEADER_BYTES] {
        let lens = u64::from(self.plain) << 32 | u64::from(self.stored);
        let check = twox_hash::XxHash3_64::oneshot_with_seed(offset, &lens.to_le_bytes());
        let mut bytes = [0; HEADER_BYTES];
        bytes.copy_from_slice([MAGIC, lens.to_le_bytes(), check.to_le_bytes()].as_flattened());
        bytes
    }

    pub fn decode(bytes: &[u8], offset: u64) -> Option<Header> {
        let word = |at: usize| Some(u32::from_le_bytes(*bytes.get(at..)?.first_chunk()?));
        Some(Header { stored: word(8)?, plain: word(12)? }).filter(|header| header.encode(offset) == bytes)
    }
}

/// Appends a record of `batch`: the words of its key and its value as varints, then both.
#[inline(always)]
pub fn push(batch: Batch, Entry { key, value, .. }: Entry, out: &mut Vec<u8>) {
    if key.word | value.word < 0x80 {
        out.extend_from_slice(&[key.word as u8, value.word as u8]);
    } else {
        push_varint(key.word, |byte| out.push(byte));
        push_varint(value.word, |byte| out.push(byte));
    }
    key.append(batch.bytes, out);
    if value.size() > 0 {
        value.append(batch.bytes, out);
    }
}

/// The record that starts at `at`, if all of it lies within `bytes`.
#[inline(always)]
pub fn read(bytes: &[u8], at: usize) -> Option<Entry> {
    let (key_word, rest) = read_varint(bytes.get(at..)?)?;
    let (value_word, rest) = read_varint(rest)?;
    let key = Span { at: (bytes.len() - rest.len()) as u32, word: key_word };
    let value = Span { at: key.at + key.size() as u32, word: value_word };
    (key.size() + value.size() <= rest.len()).then_some(Entry { key, value, continues: false })
}

/// Where the record after one from [`read`] starts.
#[inline(always)]
pub fn end(entry: Entry) -> usize {
    entry.value.at as usize + entry.value.size()
}
