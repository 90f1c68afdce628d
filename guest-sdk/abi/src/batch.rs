//! Records travel in batches: a run of bytes, and entries that point into it.

use crate::{Field, Kind, MAX_RECORD_BYTES, Malformed};

/// Some records. Entries may overlap and may leave bytes unused, so a guest can point at its input.
#[derive(Clone, Copy, Debug, Default)]
pub struct Batch<'a> {
    /// What the entries point into.
    pub bytes: &'a [u8],
    /// One encoded [`Entry`] for each record.
    pub entries: &'a [[u8; Entry::SIZE]],
}

/// A batch that owns its bytes.
#[derive(Clone, Debug, Default)]
pub struct BatchBuffer {
    /// What the entries point into.
    pub bytes: Vec<u8>,
    /// One encoded [`Entry`] for each record.
    pub entries: Vec<[u8; Entry::SIZE]>,
}

/// Where one record's fields lie.
#[derive(Clone, Copy, Debug, Default)]
pub struct Entry {
    /// The key; for a map's input, the line.
    pub key: Span,
    /// The value.
    pub value: Span,
    /// In grouped input: this record has the key of the one before it. In rows: [`Row::is_open`](crate::Row).
    pub continues: bool,
}

/// Where one field lies.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Span {
    /// The offset in the batch's bytes.
    pub at: u32,
    /// The length and the kind: see [`Kind::word`].
    pub word: u32,
}

/// The file that a map's batch comes from.
#[derive(Clone, Copy, Debug, Default)]
pub struct Origin<'a> {
    /// The position of its `--input` flag, from 0.
    pub input: u32,
    /// Its path, relative to that input.
    pub path: &'a [u8],
    /// Whether the batch opens with the file's first record.
    pub starts_file: bool,
}

/// What `read` tells the guest about the batch in its buffer. In memory: little-endian words.
#[derive(Clone, Copy, Debug, Default)]
#[repr(C)]
pub struct Header {
    /// The guest keeps the index of the record in hand here, so that a trap can name it.
    pub cursor: u32,
    /// The number of records.
    pub count: u32,
    /// The offset of the entries. The path follows them.
    pub entries_at: u32,
    /// The length of [`Origin::path`].
    pub path_len: u32,
    /// [`Origin::input`].
    pub input: u32,
    /// [`Origin::starts_file`], as 0 or 1.
    pub starts_file: u32,
}

impl<'a> Batch<'a> {
    /// The entries, decoded.
    #[inline(always)]
    pub fn iter(self) -> impl ExactSizeIterator<Item = Entry> {
        self.entries.iter().map(Entry::decode)
    }

    /// Each key with its value. Panics on a batch that fails [`Batch::check`].
    #[inline(always)]
    pub fn records(self) -> impl ExactSizeIterator<Item = (Field<'a>, Field<'a>)> {
        self.iter().map(move |entry| (self.field(entry.key), self.field(entry.value)))
    }

    /// The key of the record at `index`, if there is one.
    #[inline(always)]
    pub fn key(self, index: usize) -> Option<Field<'a>> {
        self.entries.get(index).map(|entry| self.field(Entry::decode(entry).key))
    }

    /// The field at `span`. Panics if that lies outside the batch.
    #[inline(always)]
    pub fn field(self, span: Span) -> Field<'a> {
        Field { bytes: &self.bytes[span.at as usize..span.at as usize + span.size()], kind: span.kind() }
    }

    /// Checks a batch from a guest, and returns the bytes in all its fields.
    pub fn check(self) -> Result<u64, Malformed> {
        let (mut total, mut end, mut longest, mut bad_key, mut bad_value) = (0, 0, 0, false, false);
        for Entry { key, value, .. } in self.iter() {
            let (key_len, value_len) = (key.size() as u64, value.size() as u64);
            total += key_len + value_len;
            longest = longest.max(key_len + value_len);
            end = end.max(u64::from(key.at) + key_len).max(u64::from(value.at) + value_len);
            bad_key |= !matches!(key.kind(), Kind::Bytes | Kind::Tagged);
            bad_value |= (value.kind() == Kind::Absent) & (value_len != 0);
        }
        if end > self.bytes.len() as u64 {
            Err(Malformed("an entry points outside the batch's bytes"))
        } else if longest > MAX_RECORD_BYTES as u64 {
            Err(Malformed("a record is larger than the limit of 128 MiB"))
        } else if bad_key {
            Err(Malformed("a key is neither bytes nor tagged"))
        } else if bad_value {
            Err(Malformed("an absent value has a length"))
        } else {
            Ok(total)
        }
    }

    /// The size of buffer that [`Batch::deliver`] needs.
    pub fn delivered_size(self, origin: Origin) -> usize {
        self.entries_at() + size_of_val(self.entries) + origin.path.len()
    }

    /// Lays the batch out in a guest's buffer, as `read` does.
    pub fn deliver(self, origin: Origin, buffer: &mut [u8]) -> Header {
        let (bytes, rest) = buffer.split_at_mut(self.entries_at());
        let (entries, path) = rest.split_at_mut(size_of_val(self.entries));
        bytes[..self.bytes.len()].copy_from_slice(self.bytes);
        entries.copy_from_slice(self.entries.as_flattened());
        path[..origin.path.len()].copy_from_slice(origin.path);
        Header {
            cursor: Header::EARLIER,
            count: self.entries.len() as u32,
            entries_at: self.entries_at() as u32,
            path_len: origin.path.len() as u32,
            input: origin.input,
            starts_file: origin.starts_file.into(),
        }
    }

    /// Leaves 64 bytes after the last field, so that a guest can scan in whole blocks.
    fn entries_at(self) -> usize {
        (self.bytes.len() + 64).next_multiple_of(Entry::SIZE)
    }
}

impl BatchBuffer {
    /// A view of the records so far.
    #[inline(always)]
    pub fn batch(&self) -> Batch<'_> {
        Batch { bytes: &self.bytes, entries: &self.entries }
    }

    /// Removes the records and keeps the memory.
    pub fn clear(&mut self) {
        self.bytes.clear();
        self.entries.clear();
    }

    /// Adds a copy of a record.
    #[inline(always)]
    pub fn push(&mut self, key: Field, value: Field, continues: bool) {
        let key = self.shared_key(continues).unwrap_or_else(|| self.copy(key));
        let value = self.copy(value);
        self.entries.push(Entry { key, value, continues }.encode());
    }

    /// Adds a record whose key is already among the bytes, and whose value is a number.
    #[cfg(not(target_family = "wasm"))]
    #[inline(always)]
    pub fn push_number(&mut self, key: Span, number: crate::number::Number) {
        let value = number.push(&mut self.bytes);
        self.entries.push(Entry { key, value, continues: false }.encode());
    }

    /// Adds a copy of a record of another batch.
    #[inline(always)]
    pub fn push_from(&mut self, batch: Batch, entry: Entry) {
        let copy = |buffer: &mut Self, span: Span| {
            let at = buffer.bytes.len() as u32;
            span.append(batch.bytes, &mut buffer.bytes);
            Span { at, ..span }
        };
        let key = self.shared_key(entry.continues).unwrap_or_else(|| copy(self, entry.key));
        let value = copy(self, entry.value);
        self.entries.push(Entry { key, value, ..entry }.encode());
    }

    #[inline(always)]
    fn shared_key(&self, continues: bool) -> Option<Span> {
        self.entries.last().filter(|_| continues).map(|last| Entry::decode(last).key)
    }

    /// Adds a field's bytes, for an entry to point at.
    #[inline(always)]
    pub fn copy(&mut self, field: Field) -> Span {
        let span = Span::new(self.bytes.len(), field.bytes.len(), field.kind);
        self.bytes.extend_from_slice(field.bytes);
        span
    }
}

impl Entry {
    /// The bytes in an encoded entry.
    pub const SIZE: usize = 16;
    const CONTINUES: u32 = 1 << 31;

    /// Reads four little-endian words: the key's offset and word, then the value's.
    #[inline(always)]
    pub fn decode(bytes: &[u8; Entry::SIZE]) -> Entry {
        let (words, _) = bytes.as_chunks();
        let word = |index: usize| u32::from_le_bytes(words[index]);
        Entry {
            key: Span { at: word(0), word: word(1) & !Entry::CONTINUES },
            value: Span { at: word(2), word: word(3) },
            continues: word(1) & Entry::CONTINUES != 0,
        }
    }

    /// The reverse of [`Entry::decode`].
    #[inline(always)]
    pub fn encode(self) -> [u8; Entry::SIZE] {
        let key_word = self.key.word | if self.continues { Entry::CONTINUES } else { 0 };
        let mut bytes = [0; Entry::SIZE];
        bytes[0..4].copy_from_slice(&self.key.at.to_le_bytes());
        bytes[4..8].copy_from_slice(&key_word.to_le_bytes());
        bytes[8..12].copy_from_slice(&self.value.at.to_le_bytes());
        bytes[12..16].copy_from_slice(&self.value.word.to_le_bytes());
        bytes
    }
}

impl Span {
    /// The span of an absent value.
    pub const ABSENT: Span = Span { at: 0, word: 0 };

    /// The bytes in an encoded span.
    pub const SIZE: usize = 8;

    /// Reads two little-endian words.
    #[inline(always)]
    pub fn decode(bytes: &[u8; Span::SIZE]) -> Span {
        let words = u64::from_le_bytes(*bytes);
        Span { at: words as u32, word: (words >> 32) as u32 }
    }

    /// The reverse of [`Span::decode`].
    #[inline(always)]
    pub fn encode(self) -> [u8; Span::SIZE] {
        (u64::from(self.word) << 32 | u64::from(self.at)).to_le_bytes()
    }

    /// A field of `len` bytes at offset `at`.
    #[inline(always)]
    pub fn new(at: usize, len: usize, kind: Kind) -> Span {
        Span { at: at as u32, word: kind.word(len) }
    }

    /// The field's length.
    #[inline(always)]
    pub fn size(self) -> usize {
        self.word as usize >> 2
    }

    /// The field's kind.
    #[inline(always)]
    pub fn kind(self) -> Kind {
        Kind::of(self.word)
    }

    /// Appends this span of `bytes` to `out`.
    ///
    /// Most fields are short, and copying a fixed size and dropping the excess is several times
    /// quicker than a call to `memcpy`.
    #[inline(always)]
    pub fn append(self, bytes: &[u8], out: &mut Vec<u8>) {
        let (from, len) = (&bytes[self.at as usize..], self.size());
        match from.first_chunk::<32>() {
            Some(chunk) if len <= chunk.len() => {
                let end = out.len() + len;
                out.extend_from_slice(chunk);
                out.truncate(end);
            }
            _ => out.extend_from_slice(&from[..len]),
        }
    }
}

impl Header {
    /// The cursor that `read` leaves: the guest is still at the last record before this batch.
    pub const EARLIER: u32 = u32::MAX;
    /// The cursor of a guest that is done with its records.
    pub const DONE: u32 = u32::MAX - 1;

    /// The header as it lies in a guest's memory.
    pub fn encode(self) -> [[u8; 4]; 6] {
        [self.cursor, self.count, self.entries_at, self.path_len, self.input, self.starts_file].map(u32::to_le_bytes)
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: prop::test_runner::RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn fuzz_a_checked_batch_can_be_read_whole(words in prop::collection::vec([0u32..20, 0..40, 0..20, 0..40], 0..3)) {
            let entries: Vec<_> = words
                .iter()
                .map(|w| Entry { key: Span { at: w[0], word: w[1] }, value: Span { at: w[2], word: w[3] }, continues: false })
                .map(Entry::encode)
                .collect();
            let batch = Batch { bytes: &[7; 20], entries: &entries };
            if let Ok(total) = batch.check() {
                let read: usize = batch.records().map(|(key, value)| key.bytes.len() + value.bytes.len()).sum();
                prop_assert_eq!(read as u64, total);
            }
        }
    }

    #[test]
    fn an_offset_cannot_wrap_round() {
        let entry = Entry { key: Span::new(u32::MAX as usize, 2, Kind::Bytes), ..Entry::default() };
        assert!(Batch { bytes: b"abc", entries: &[entry.encode()] }.check().is_err());
    }
}
