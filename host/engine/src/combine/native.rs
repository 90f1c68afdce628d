//! Sum, count, min and max, on the map side.

use wasmill_abi::number::{Fold, Number, Overflow};
use wasmill_abi::{Batch, BatchBuffer, Entry};
use wasmill_job::{Fault, Native, Split};
use wasmill_sandbox::Sink;

use super::table::{Probe, Refusal};
use super::{Table, failure, fold_of, is_worthwhile, number_in};
use crate::context::Context;

/// Slots are fetched for so many records before the first is used.
const PROBES_AT_ONCE: usize = 64;
/// Holds a few thousand keys, for a task whose input says nothing of how much it will emit.
const SMALLEST_TABLE_BYTES: usize = 256 << 10;

pub struct NativeCombiner<'a> {
    native: Native,
    table: &'a mut Table,
    table_bytes: usize,
    largest_table_bytes: usize,
    next: &'a mut dyn Sink,
    /// Records added since the table was last drained.
    added: u64,
    switched_off: bool,
}

impl<'a> NativeCombiner<'a> {
    pub fn new(context: &Context, native: Native, table: &'a mut Table, next: &'a mut dyn Sink) -> Self {
        let input = context.task.splits().iter().map(Split::weight).sum::<u64>() as usize;
        let largest_table_bytes = context.buffers.combine;
        // Rounded down: a split of a power of two is just over it, with its overhead.
        let table_bytes = (1 << input.max(SMALLEST_TABLE_BYTES).ilog2()).min(largest_table_bytes);
        table.reset(table_bytes);
        NativeCombiner {
            native,
            table,
            table_bytes,
            largest_table_bytes,
            next,
            added: 0,
            switched_off: false,
        }
    }

    pub fn flush(&mut self) -> Result<(), Fault> {
        self.added = 0;
        if self.table.len() == 0 { Ok(()) } else { self.table.drain(|batch| self.next.accept(batch)) }
    }

    /// Returns how many records it took before the table was full.
    #[inline(always)]
    fn combine(&mut self, batch: Batch, fold: Fold, counts: bool) -> Result<usize, Fault> {
        let mut probes = [Probe::default(); PROBES_AT_ONCE];
        for (chunk, entries) in batch.entries.chunks(PROBES_AT_ONCE).enumerate() {
            for (probe, entry) in probes.iter_mut().zip(entries) {
                *probe = self.table.probe(batch.bytes, Entry::decode(entry).key);
            }
            for (index, (probe, entry)) in probes.iter().zip(entries).enumerate() {
                let Entry { key, value, .. } = Entry::decode(entry);
                let number =
                    if counts { Number::Int(1) } else { number_in(batch.field(key), batch.field(value))? };
                match self.table.add(*probe, batch.bytes, key, fold, number) {
                    Ok(()) => {}
                    Err(Refusal::Full) => return Ok(chunk * PROBES_AT_ONCE + index),
                    Err(Refusal::Overflow) => return Err(failure(batch.field(key), &Overflow)),
                }
            }
        }
        Ok(batch.entries.len())
    }

    /// A small table that fills is made larger, and only the largest is judged.
    fn make_room(&mut self) -> Result<(), Fault> {
        let is_largest = self.table_bytes >= self.largest_table_bytes;
        self.switched_off = is_largest && !is_worthwhile(self.added, self.table.len() as u64);
        self.flush()?;
        self.table_bytes = self.largest_table_bytes.min(4 * self.table_bytes);
        self.table.reset(self.table_bytes);
        Ok(())
    }

    /// Passes records on uncombined. The reduce side sums counts, so each becomes a count of one.
    fn pass(&mut self, batch: Batch) -> Result<(), Fault> {
        if self.native != Native::Count {
            return self.next.accept(batch);
        }
        let (mut out, mut one) = (BatchBuffer::default(), Default::default());
        let one = Number::Int(1).field(&mut one);
        for (key, _) in batch.records() {
            out.push(key, one, false);
            if out.bytes.len() >= SMALLEST_TABLE_BYTES {
                self.next.accept(out.batch())?;
                out.clear();
            }
        }
        self.next.accept(out.batch())
    }
}

impl Sink for NativeCombiner<'_> {
    fn accept(&mut self, mut batch: Batch) -> Result<(), Fault> {
        while !self.switched_off {
            // The commonest get loops of their own.
            let taken = match self.native {
                Native::Sum => self.combine(batch, Fold::Sum, false)?,
                Native::Count => self.combine(batch, Fold::Sum, true)?,
                native => self.combine(batch, fold_of(native), false)?,
            };
            self.added += taken as u64;
            batch.entries = &batch.entries[taken..];
            if batch.entries.is_empty() {
                return Ok(());
            }
            self.make_room()?;
        }
        self.pass(batch)
    }
}
