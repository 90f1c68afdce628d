//! The map side of `aggregate`: it reads each value, and combines in the table that the native combiners use.
//!
//! What it leaves for a key is a number; or the best string; or, for each distinct item, its count with the item as
//! its secondary key, so that the reduce never holds a key's items.

use std::collections::BTreeMap;

use wasmill_abi::number::Number;
use wasmill_abi::{Batch, BatchBuffer, Entry, Field, Kind, Span, push_varint, text};
use wasmill_job::{Buffers, Fault};
use wasmill_sandbox::Sink;

use super::aggregate::{Type, is_better};
use crate::combine::{Folds, NativeCombiner, Table, failure};
use crate::context::Context;

pub struct Aggregator<'a> {
    numbers: NativeCombiner<'a>,
    /// On their way there. The key of an item is the record's, the item, and the item's length as a `u32`.
    pending: BatchBuffer,
    strings: BTreeMap<Vec<u8>, Vec<u8>>,
    strings_load: usize,
    most_load: usize,
}

/// Takes items out of their keys again.
struct Unpacker<'a> {
    next: &'a mut dyn Sink,
    out: BatchBuffer,
}

impl Aggregator<'_> {
    /// Combines all that `map` emits.
    pub fn run(
        context: &Context,
        table: &mut Table,
        next: &mut dyn Sink,
        map: impl FnOnce(&mut dyn Sink) -> Result<(), Fault>,
    ) -> Result<(), Fault> {
        let mut unpacker = Unpacker { next, out: BatchBuffer::default() };
        let numbers = NativeCombiner::new(context, Folds::ByKey(Type::fold_of), table, &mut unpacker);
        let (pending, strings, strings_load) = Default::default();
        let mut aggregator = Aggregator { numbers, pending, strings, strings_load, most_load: context.buffers.combine };
        map(&mut aggregator)?;
        aggregator.numbers.flush()?;
        aggregator.flush_strings()
    }

    fn add_item(&mut self, key: &[u8], item: &[u8], count: i64) {
        let (start, bytes) = (self.pending.bytes.len(), &mut self.pending.bytes);
        [key, item, &(item.len() as u32).to_le_bytes()].iter().for_each(|piece| bytes.extend_from_slice(piece));
        let key = Span::new(start, bytes.len() - start, Kind::Bytes);
        self.pending.push_number(key, Number::Int(count));
    }

    fn add_string(&mut self, kind: Type, key: &[u8], value: &[u8]) -> Result<(), Fault> {
        match self.strings.get_mut(key) {
            Some(best) if is_better(kind, value, best) => {
                self.strings_load += value.len().saturating_sub(best.len());
                value.clone_into(best);
            }
            Some(_) => {}
            None => {
                self.strings_load += key.len() + value.len() + 4 * Buffers::LOAD_PER_RECORD;
                self.strings.insert(key.to_vec(), value.to_vec());
            }
        }
        if self.strings_load >= self.most_load { self.flush_strings() } else { Ok(()) }
    }

    fn flush_strings(&mut self) -> Result<(), Fault> {
        let mut out = BatchBuffer::default();
        self.strings_load = 0;
        for (key, value) in std::mem::take(&mut self.strings) {
            out.push(Field::bytes(&key), Field::bytes(&value), false);
        }
        self.numbers.next_sink().accept(out.batch())
    }
}

impl Sink for Aggregator<'_> {
    fn accept(&mut self, batch: Batch) -> Result<(), Fault> {
        self.pending.clear();
        for entry in batch.iter() {
            let (key, value) = (batch.field(entry.key), batch.field(entry.value).bytes);
            let not =
                |what| failure(key, &format_args!("its value {} is not {what}", text::excerpt(Field::bytes(value))));
            let number = match Type::of(key.bytes).ok_or_else(|| failure(key, &Type::expected()))?.0 {
                Type::LongSum | Type::LongMax | Type::LongMin => {
                    Number::Int(long(value).ok_or_else(|| not("a whole number of 64 bits"))?)
                }
                Type::DoubleSum => Number::Float(double(value).ok_or_else(|| not("a number"))?),
                kind @ (Type::StringMax | Type::StringMin) => {
                    self.add_string(kind, key.bytes, value)?;
                    continue;
                }
                Type::Unique => {
                    self.add_item(key.bytes, value, 0);
                    continue;
                }
                Type::Histogram => {
                    let counted = memchr::memrchr(b'\t', value).map(|tab| (&value[..tab], long(&value[tab + 1..])));
                    let (item, count) = counted.unwrap_or((value, Some(1)));
                    self.add_item(key.bytes, item, count.ok_or_else(|| not("an item, a tab and a count"))?);
                    continue;
                }
            };
            let span = Span { at: self.pending.bytes.len() as u32, ..entry.key };
            entry.key.append(batch.bytes, &mut self.pending.bytes);
            self.pending.push_number(span, number);
        }
        self.numbers.accept(self.pending.batch())
    }
}

impl Sink for Unpacker<'_> {
    fn accept(&mut self, batch: Batch) -> Result<(), Fault> {
        self.out.clear();
        for entry in batch.iter() {
            let (key, count) = (batch.field(entry.key).bytes, batch.field(entry.value));
            let has_item = matches!(Type::of(key), Some((Type::Unique | Type::Histogram, _)));
            let Some((both, len)) = key.split_last_chunk().filter(|_| has_item) else {
                self.out.push_from(batch, entry);
                continue;
            };
            let (key, item) = both.split_at(both.len() - u32::from_le_bytes(*len) as usize);
            let key = self.out.copy(Field::bytes(key));
            let (start, bytes) = (self.out.bytes.len(), &mut self.out.bytes);
            push_varint(count.kind.word(item.len()), |byte| bytes.push(byte));
            [item, count.bytes].iter().for_each(|piece| bytes.extend_from_slice(piece));
            let value = Span::new(start, bytes.len() - start, Kind::Sorted);
            self.out.entries.push(Entry { key, value, continues: false }.encode());
        }
        self.next.accept(self.out.batch())
    }
}

#[inline(always)]
fn long(text: &[u8]) -> Option<i64> {
    match text {
        &[digit @ b'0'..=b'9'] => Some((digit - b'0').into()),
        _ => str::from_utf8(text).ok()?.parse().ok(),
    }
}

/// Java lets spaces lie round it, and a letter for its type follow it.
fn double(text: &[u8]) -> Option<f64> {
    let text = str::from_utf8(text.trim_ascii()).ok()?;
    text.parse().ok().or_else(|| text.strip_suffix(['d', 'D', 'f', 'F'])?.parse().ok())
}
