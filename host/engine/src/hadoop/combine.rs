//! The map side of `aggregate`: it reads each value, and combines in the table that the native combiners use.
//!
//! What it leaves for a key is a number; or the best string; or, for each distinct item, its count with the item as
//! its secondary key, so that the reduce never holds a key's items.

use std::collections::BTreeMap;

use wasmill_abi::number::Number;
use wasmill_abi::{Batch, BatchBuffer, Entry, Field, Kind, Span, push_varint, text};
use wasmill_job::{Buffers, Fault};
use wasmill_sandbox::Sink;

use super::aggregate::{TYPES, Type, is_better};
use crate::combine::{Folds, NativeCombiner, Table, failure};
use crate::context::Context;

/// In a type's byte: its name is still in the key, as when it was written in another case.
const SPELLED_OUT: u8 = 0x80;

pub struct Aggregator<'a> {
    numbers: NativeCombiner<'a>,
    /// On their way there, with *packed* keys: a byte for the type, the id, and any item with its length as a `u32`.
    /// The table holds 16 bytes of a key inline, and a type's name would take nearly all of them.
    pending: BatchBuffer,
    strings: BTreeMap<Vec<u8>, Vec<u8>>,
    strings_load: usize,
    most_load: usize,
}

/// Unpacks keys again.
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
        let folds =
            Folds::ByKey { fold: |packed| type_of(packed).1.fold(), spell: |packed, out| _ = unpack(packed, out) };
        let numbers = NativeCombiner::new(context, folds, table, &mut unpacker);
        let (pending, strings, strings_load) = Default::default();
        let mut aggregator = Aggregator { numbers, pending, strings, strings_load, most_load: context.buffers.combine };
        map(&mut aggregator)?;
        aggregator.numbers.flush()?;
        aggregator.flush_strings()
    }

    #[inline(always)]
    fn add_number(&mut self, batch: Batch, key: Span, kind: Type, item: Option<&[u8]>, number: Number) {
        let (start, bytes, name) = (self.pending.bytes.len(), &mut self.pending.bytes, TYPES[kind as usize].0);
        let is_usual = batch.field(key).bytes.starts_with(name.as_bytes());
        let skipped = if is_usual { name.len() } else { 0 };
        bytes.push(kind as u8 | if is_usual { 0 } else { SPELLED_OUT });
        Span::new(key.at as usize + skipped, key.size() - skipped, Kind::Bytes).append(batch.bytes, bytes);
        if let Some(item) = item {
            bytes.extend_from_slice(item);
            bytes.extend((item.len() as u32).to_le_bytes());
        }
        let key = Span::new(start, bytes.len() - start, Kind::Bytes);
        self.pending.push_number(key, number);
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
            let packed = [&[Type::StringMax as u8 | SPELLED_OUT], &key[..]].concat();
            out.push(Field::bytes(&packed), Field::bytes(&value), false);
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
            let (kind, _) = Type::of(key.bytes).ok_or_else(|| failure(key, &Type::expected()))?;
            let (item, number) = match kind {
                Type::LongSum | Type::LongMax | Type::LongMin => {
                    (None, Number::Int(long(value).ok_or_else(|| not("a whole number of 64 bits"))?))
                }
                Type::DoubleSum => (None, Number::Float(double(value).ok_or_else(|| not("a number"))?)),
                Type::StringMax | Type::StringMin => {
                    self.add_string(kind, key.bytes, value)?;
                    continue;
                }
                Type::Unique => (Some(value), Number::Int(0)),
                Type::Histogram => {
                    let counted = memchr::memrchr(b'\t', value).map(|tab| (&value[..tab], long(&value[tab + 1..])));
                    let (item, count) = counted.unwrap_or((value, Some(1)));
                    (Some(item), Number::Int(count.ok_or_else(|| not("an item, a tab and a count"))?))
                }
            };
            self.add_number(batch, entry.key, kind, item, number);
        }
        self.numbers.accept(self.pending.batch())
    }
}

impl Sink for Unpacker<'_> {
    fn accept(&mut self, batch: Batch) -> Result<(), Fault> {
        self.out.clear();
        for (packed, value) in batch.records() {
            let (start, bytes) = (self.out.bytes.len(), &mut self.out.bytes);
            let item = unpack(packed.bytes, bytes);
            let (key, start) = (Span::new(start, bytes.len() - start, Kind::Bytes), bytes.len());
            if let Some(item) = item {
                push_varint(value.kind.word(item.len()), |byte| bytes.push(byte));
                bytes.extend_from_slice(item);
            }
            bytes.extend_from_slice(value.bytes);
            let value = Span::new(start, bytes.len() - start, if item.is_some() { Kind::Sorted } else { value.kind });
            self.out.entries.push(Entry { key, value, continues: false }.encode());
        }
        self.next.accept(self.out.batch())
    }
}

#[inline(always)]
fn type_of(packed: &[u8]) -> (&'static str, Type) {
    TYPES[usize::from(packed[0] & !SPELLED_OUT)]
}

/// Appends the key that the mapper wrote, and returns the item if there is one.
#[inline(always)]
fn unpack<'a>(packed: &'a [u8], out: &mut Vec<u8>) -> Option<&'a [u8]> {
    let ((name, kind), rest) = (type_of(packed), &packed[1..]);
    let with_item = rest.split_last_chunk().filter(|_| matches!(kind, Type::Unique | Type::Histogram));
    let both = with_item.map(|(both, len)| both.split_at(both.len() - u32::from_le_bytes(*len) as usize));
    if packed[0] & SPELLED_OUT == 0 {
        out.extend_from_slice(name.as_bytes());
    }
    out.extend_from_slice(both.map_or(rest, |(id, _)| id));
    both.map(|(_, item)| item)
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
