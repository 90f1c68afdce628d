//! Sum, count, min and max, on the map side.

use wasmill_abi::number::{Fold, Number, Overflow};
use wasmill_abi::{Batch, BatchBuffer, Entry, Field, Span};
use wasmill_job::{Fault, Native, Split};
use wasmill_sandbox::Sink;

use super::table::{Probe, Refusal};
use super::{TRIAL_DIVISOR, Table, failure, fold_of, is_promising, is_worthwhile, number_in};
use crate::context::Context;

/// A slot is fetched from memory so many records before it is used.
const LOOKAHEAD: usize = 32;
/// Holds a few thousand keys, for a task whose input says nothing of how much it will emit.
const SMALLEST_TABLE_BYTES: usize = 256 << 10;

/// How a key's numbers become one.
#[derive(Clone, Copy)]
pub enum Folds {
    All(Native),
    /// As each key says. `spell` appends a key as its user knows it.
    ByKey {
        fold: fn(&[u8]) -> Fold,
        spell: fn(&[u8], &mut Vec<u8>),
    },
}

pub struct NativeCombiner<'a> {
    folds: Folds,
    table: &'a mut Table,
    table_bytes: usize,
    largest_table_bytes: usize,
    next: &'a mut dyn Sink,
    /// Records added since the table was last drained.
    added: u64,
    /// Records and keys in all the tables that have been drained.
    drained: (u64, u64),
    /// How many records make the trial, until it is over.
    trial: Option<u64>,
    switched_off: bool,
}

impl<'a> NativeCombiner<'a> {
    pub fn new(context: &Context, folds: Folds, table: &'a mut Table, next: &'a mut dyn Sink) -> Self {
        let input = context.task.splits().iter().map(Split::weight).sum::<u64>() as usize;
        let largest_table_bytes = context.buffers.combine;
        // Rounded down: a split of a power of two is just over it, with its overhead.
        let table_bytes = (1 << input.max(SMALLEST_TABLE_BYTES).ilog2()).min(largest_table_bytes);
        table.reset(table_bytes);
        NativeCombiner {
            folds,
            table,
            table_bytes,
            largest_table_bytes,
            next,
            added: 0,
            drained: (0, 0),
            trial: Some((largest_table_bytes / TRIAL_DIVISOR / Table::SLOT_BYTES) as u64),
            switched_off: false,
        }
    }

    /// Where its records go.
    pub fn next_sink(&mut self) -> &mut dyn Sink {
        self.next
    }

    pub fn flush(&mut self) -> Result<(), Fault> {
        self.drained = self.totals();
        self.added = 0;
        if self.table.len() == 0 { Ok(()) } else { self.table.drain(|batch| self.next.accept(batch)) }
    }

    /// Returns how many records it took before the table was full.
    #[inline(always)]
    fn combine(&mut self, batch: Batch, fold: impl Fn(Span) -> Fold, counts: bool) -> Result<usize, Fault> {
        let (mut probes, table) = ([Probe::default(); LOOKAHEAD], &mut *self.table);
        for (probe, entry) in probes.iter_mut().zip(batch.iter()) {
            *probe = table.probe(batch.bytes, entry.key);
        }
        for (index, Entry { key, value, .. }) in batch.iter().enumerate() {
            let probe = probes[index % LOOKAHEAD];
            if let Some(ahead) = batch.entries.get(index + LOOKAHEAD) {
                probes[index % LOOKAHEAD] = table.probe(batch.bytes, Entry::decode(ahead).key);
            }
            let number = if counts { Number::Int(1) } else { number_in(batch, key, value)? };
            match table.add(probe, batch.bytes, key, fold(key), number) {
                Ok(()) => {}
                Err(Refusal::Full) => return Ok(index),
                Err(Refusal::Overflow) => return Err(self.overflow(batch.field(key))),
            }
        }
        Ok(batch.entries.len())
    }

    #[cold]
    fn overflow(&self, key: Field) -> Fault {
        let Folds::ByKey { spell, .. } = self.folds else { return failure(key, &Overflow) };
        let mut spelled = Vec::new();
        spell(key.bytes, &mut spelled);
        failure(Field::bytes(&spelled), &Overflow)
    }

    fn totals(&self) -> (u64, u64) {
        (self.drained.0 + self.added, self.drained.1 + self.table.len() as u64)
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
        if !matches!(self.folds, Folds::All(Native::Count)) {
            return self.next.accept(batch);
        }
        let mut out = BatchBuffer::default();
        for (key, _) in batch.records() {
            let key = out.copy(key);
            out.push_number(key, Number::Int(1));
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
            let taken = match self.folds {
                Folds::All(Native::Sum) => self.combine(batch, |_| Fold::Sum, false)?,
                Folds::All(Native::Count) => self.combine(batch, |_| Fold::Sum, true)?,
                Folds::All(native) => self.combine(batch, |_| fold_of(native), false)?,
                Folds::ByKey { fold, .. } => self.combine(batch, |key| fold(batch.field(key).bytes), false)?,
            };
            self.added += taken as u64;
            batch.entries = &batch.entries[taken..];
            let (records, keys) = self.totals();
            if self.trial.take_if(|trial| records >= *trial).is_some() && !is_promising(records, keys) {
                self.switched_off = true;
                self.flush()?;
            } else if batch.entries.is_empty() {
                return Ok(());
            } else {
                self.make_room()?;
            }
        }
        self.pass(batch)
    }
}
