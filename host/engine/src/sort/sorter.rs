//! Sorts the records that fit in memory, by an index of seven key bytes at a time.

use std::ops::Range;

use wasmill_abi::{Batch, Entry, Kind, Span};
use wasmill_job::{Buffers, Fault};
use wasmill_sandbox::Source;

use super::MAX_BATCH_RECORDS;
use super::radix::{self, Item, prefix_of};
use crate::hints;
use crate::shuffle::{prefix, record, shared_len};

const PREFIX_BYTES: usize = 7;
/// In a prefix's last byte: the field goes on. Otherwise that byte holds its length and kind.
const MORE: u8 = 0xff;
/// In an item's lowest bit: the record has the key of the one before it.
const CONTINUES: Item = 1;
/// How many items ahead a record is fetched from memory.
const LOOKAHEAD: usize = 16;

/// Takes records, and after [`Sorter::sort`] is a source of them, in batches that point into its memory.
///
/// Ties are settled just before their batch, so most records are fetched from memory only once.
#[derive(Default)]
pub struct Sorter {
    /// Only the first `len` are records. The rest is kept, so that it need not be zeroed again.
    bytes: Vec<u8>,
    len: usize,
    items: Vec<Item>,
    has_secondary_keys: bool,
    spare: Vec<Item>,
    counts: Vec<u32>,
    /// The earliest last. A list and not recursion, since keys may agree for megabytes.
    ties: Vec<Tie>,
    /// The first item of the next batch.
    next: usize,
    /// The first item whose record has not been fetched for a batch.
    fetched: usize,
    batch_bytes: usize,
    entries: Vec<[u8; Entry::SIZE]>,
}

/// Items that are equal so far, and where to look next.
struct Tie {
    items: Range<usize>,
    in_secondary: bool,
    depth: usize,
}

impl Sorter {
    pub fn clear(&mut self) {
        self.items.clear();
        self.ties.clear();
        (self.len, self.next, self.fetched, self.has_secondary_keys) = (0, 0, 0, false);
    }

    /// Makes room for so many bytes of records in all.
    pub fn reserve(&mut self, bytes: usize) {
        hints::reserve(&mut self.bytes, bytes + 64);
    }

    pub fn load(&self) -> usize {
        self.len + Buffers::LOAD_PER_RECORD * self.items.len()
    }

    /// Adds the `len` bytes of records that `fill` writes.
    pub fn add(&mut self, len: usize, fill: impl FnOnce(&mut [u8]) -> Result<(), Fault>) -> Result<(), Fault> {
        let (mut at, end) = (self.len, self.len + len);
        if end > u32::MAX as usize {
            return Err(record::broken());
        }
        // With some to spare, so that the last record can be read in whole words too.
        self.reserve(end);
        self.bytes.resize(self.bytes.len().max(end + 64), 0);
        fill(&mut self.bytes[at..end])?;
        self.len = end;
        while at < end {
            let entry = record::read(&self.bytes[..end], at).ok_or_else(record::broken)?;
            if self.items.len() == self.items.capacity() {
                let more = 2 * self.items.len().max(1024);
                hints::reserve(&mut self.items, more);
            }
            self.items.push(Item::from(sort_prefix(&self.bytes, entry.key, 0)) << 64 | (at as Item) << 32);
            self.has_secondary_keys |= entry.value.kind() == Kind::Sorted;
            at = record::end(entry);
        }
        Ok(())
    }

    pub fn sort(&mut self, batch_bytes: usize) {
        hints::reserve(&mut self.spare, self.items.len());
        self.spare.resize(self.spare.len().max(self.items.len()), 0);
        self.batch_bytes = batch_bytes;
        self.split(&Tie { items: 0..self.items.len(), in_secondary: false, depth: 0 });
    }

    /// Looks further into the earliest tie for as long as `is_due` says.
    fn settle(&mut self, is_due: impl Fn(&Tie) -> bool) {
        while let Some(mut tie) = self.ties.pop_if(|tie| is_due(tie)) {
            self.load_prefixes(&mut tie);
            self.split(&tie);
        }
    }

    /// Sorts by the prefixes in hand, and notes the ties that remain.
    fn split(&mut self, tie: &Tie) {
        let items = &mut self.items[tie.items.clone()];
        radix::sort(items, &mut self.spare[..tie.items.len()], &mut self.counts);
        if tie.in_secondary {
            // One key's records have changed places, and only the first does not continue.
            let starts_group = items.iter().any(|item| item & CONTINUES == 0);
            items.iter_mut().for_each(|item| *item |= CONTINUES);
            items[0] ^= Item::from(starts_group);
        }
        let (mut start, before) = (tie.items.start, self.ties.len());
        for equal in items.chunk_by_mut(|a, b| prefix_of(*a) == prefix_of(*b)) {
            let items = start..start + equal.len();
            start = items.end;
            if equal.len() == 1 {
            } else if has_more(prefix_of(equal[0])) {
                self.ties.push(Tie { items, depth: tie.depth + PREFIX_BYTES, ..*tie });
            } else if !tie.in_secondary {
                equal[1..].iter_mut().for_each(|item| *item |= CONTINUES);
                self.ties.extend(self.has_secondary_keys.then_some(Tie { items, in_secondary: true, depth: 0 }));
            }
        }
        self.ties[before..].reverse();
    }

    fn load_prefixes(&mut self, tie: &mut Tie) {
        let (bytes, items, in_secondary) = (&self.bytes[..], &mut self.items[tie.items.clone()], tie.in_secondary);
        let field = |item: Item| field_of(bytes, item, in_secondary);
        // After two rounds, the fields may well agree for much longer: skip that in one.
        if tie.depth >= 2 * PREFIX_BYTES {
            let rest = |item: Item| &Batch { bytes, entries: &[] }.field(field(item)).bytes[tie.depth..];
            let first = rest(items[0]);
            let agreed = items[1..].iter().try_fold(first.len(), |agreed, &item| {
                Some(shared_len(&first[..agreed], rest(item))).filter(|&agreed| agreed >= PREFIX_BYTES)
            });
            tie.depth += agreed.unwrap_or(0);
        }
        for index in 0..items.len() {
            if let Some(&ahead) = items.get(index + LOOKAHEAD) {
                hints::prefetch(bytes, offset_of(ahead));
            }
            let item = &mut items[index];
            *item = Item::from(sort_prefix(bytes, field_of(bytes, *item, in_secondary), tie.depth)) << 64
                | Item::from(*item as u64);
        }
    }
}

impl Source for Sorter {
    fn advance(&mut self) -> Result<bool, Fault> {
        let average_size = self.len / self.items.len().max(1);
        let end = self.items.len().min(self.next + (self.batch_bytes / (average_size + 1)).clamp(1, MAX_BATCH_RECORDS));
        // A tie that reaches past the batch decides which records are in it, so it comes before the fetch.
        self.settle(|tie| tie.items.start < end && tie.items.end > end);
        // A copy reads a little past a short field, which is as often as not in the next cache line.
        let reach = average_size + 32;
        for &item in &self.items[self.fetched.min(end)..end] {
            hints::prefetch(&self.bytes, offset_of(item));
            hints::prefetch(&self.bytes, offset_of(item) + reach.min(64));
            if reach > 64 {
                hints::prefetch(&self.bytes, offset_of(item) + reach.min(128));
            }
        }
        self.fetched = self.fetched.max(end);
        self.settle(|tie| tie.items.start < end);
        self.entries.clear();
        let mut bytes = 0;
        for &item in &self.items[self.next..end] {
            let entry = Entry { continues: item & CONTINUES != 0, ..entry_of(&self.bytes, item) };
            self.entries.push(entry.encode());
            bytes += entry.key.size() + entry.value.size();
            if bytes >= 2 * self.batch_bytes {
                break;
            }
        }
        self.next += self.entries.len();
        Ok(!self.entries.is_empty())
    }

    fn batch(&self) -> Batch<'_> {
        Batch { bytes: &self.bytes, entries: &self.entries }
    }
}

/// Seven bytes of a field from `depth` on, and a byte that puts a shorter field before a longer one.
#[inline(always)]
pub fn sort_prefix(bytes: &[u8], field: Span, depth: usize) -> u64 {
    let left = field.size() - depth;
    let last = if left > PREFIX_BYTES { MORE } else { field.kind().word(left) as u8 };
    prefix(bytes, field, depth) & !0xff | u64::from(last)
}

/// Whether fields with this prefix may yet differ.
#[inline(always)]
pub fn has_more(prefix: u64) -> bool {
    prefix as u8 == MORE
}

#[inline(always)]
fn offset_of(item: Item) -> usize {
    (item >> 32) as u32 as usize
}

#[inline(always)]
fn field_of(bytes: &[u8], item: Item, in_secondary: bool) -> Span {
    let entry = entry_of(bytes, item);
    if in_secondary { record::secondary(bytes, entry.value) } else { entry.key }
}

#[inline(always)]
fn entry_of(bytes: &[u8], item: Item) -> Entry {
    record::read(bytes, offset_of(item)).expect("`add` has read every record")
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use wasmill_abi::{BatchBuffer, Field};

    use super::*;

    /// Few letters and a shared start, so that ties are many and deep.
    fn text() -> impl Strategy<Value = Vec<u8>> {
        (
            prop::sample::select(&[0, 6, 13, 40][..]),
            prop::collection::vec(prop::sample::select(&[0u8, 1, 255][..]), 0..4),
        )
            .prop_map(|(shared, rest)| [vec![b'x'; shared], rest].concat())
    }

    proptest! {
        #![proptest_config(ProptestConfig { cases: 100, rng_seed: prop::test_runner::RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn it_agrees_with_a_stable_sort(
            records in prop::collection::vec((prop_oneof![text(), any::<Vec<u8>>(), Just(vec![])], 1u32..3, prop::option::of(text())), 0..3000),
        ) {
            let mut input = BatchBuffer::default();
            for (index, (key, kind, secondary)) in records.iter().enumerate() {
                let mut value = Vec::new();
                if let Some(secondary) = secondary {
                    wasmill_abi::push_varint(Kind::Bytes.word(secondary.len()), |byte| value.push(byte));
                    value.extend(secondary);
                }
                value.extend((!index).to_le_bytes());
                let value = Field { bytes: &value, kind: if secondary.is_some() { Kind::Sorted } else { Kind::Bytes } };
                input.push(Field { bytes: key, kind: Kind::of(*kind) }, value, false);
            }
            let mut expected: Vec<_> = input.batch().records().collect();
            expected.sort_by_key(|(key, value)| (*key, value.secondary()));

            let (mut sorter, mut bytes) = (Sorter::default(), Vec::new());
            input.batch().iter().for_each(|entry| record::push(input.batch(), entry, &mut bytes));
            sorter.add(bytes.len(), |room| { room.copy_from_slice(&bytes); Ok(()) }).unwrap();
            sorter.sort(500);
            let (mut sorted, mut index) = (sorter, 0);
            while sorted.advance().unwrap() {
                for (entry, record) in sorted.batch().iter().zip(sorted.batch().records()) {
                    prop_assert_eq!(record, expected[index]);
                    prop_assert_eq!(entry.continues, index > 0 && expected[index - 1].0 == record.0);
                    index += 1;
                }
            }
            prop_assert_eq!(index, expected.len());
        }
    }
}
