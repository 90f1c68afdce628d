//! A record in a segment, a sorter or a spill: the words of its key and its value as varints, then both.

use wasmill_abi::{Batch, Entry, Kind, Malformed, Span, push_varint, read_varint};
use wasmill_job::Fault;
use wasmill_sandbox::malformed;

/// Appends a record of `batch` to `out`.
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

/// The secondary key within a value: see [`Field::secondary`](wasmill_abi::Field::secondary).
#[inline(always)]
pub fn secondary(bytes: &[u8], value: Span) -> Span {
    let found = Batch { bytes, entries: &[] }.field(value).secondary();
    let at = if found.is_empty() { 0 } else { found.as_ptr().addr() - bytes.as_ptr().addr() };
    Span::new(at, found.len(), Kind::Bytes)
}

/// For records whose checksum was right, and which a broken or hostile executor must have written.
pub fn broken() -> Fault {
    malformed(Malformed("a segment holds a broken record"))
}
