//! Merges sorted runs: first by key, and then within each key, where keys need no comparing.

use std::cmp::Ordering;
use std::collections::BinaryHeap;
use std::collections::binary_heap::PeekMut;

use wasmill_abi::{Batch, BatchBuffer, Entry, Span};
use wasmill_job::Fault;
use wasmill_sandbox::Source;

use super::MAX_BATCH_RECORDS;
use super::sorter::{has_more, sort_prefix};
use super::spill::{Run, RunReader, Spill};
use crate::context::Context;
use crate::shuffle::record;

/// The records of some runs, in order. Of equal ones, an earlier run's come first.
pub struct Merge {
    /// Runs whose next key is not yet in hand.
    by_key: BinaryHeap<Head<false>>,
    /// Runs whose next key is the one in hand.
    by_secondary: BinaryHeap<Head<true>>,
    batch_bytes: usize,
    batch: BatchBuffer,
}

/// A run, ranked by its next record's key or secondary key. The first in order is the greatest.
struct Head<const SECONDARY: bool> {
    prefix: u64,
    run: usize,
    reader: Box<RunReader>,
}

impl Merge {
    /// Merges neighbours first, if reading all the runs at once would take too much memory.
    pub fn within_memory(context: &Context, mut runs: Vec<Run>) -> Result<Merge, Fault> {
        let fits = |runs: &[Run]| runs.iter().map(|run| run.largest_block).sum::<usize>() <= context.buffers.sort;
        while runs.len() > 2 && !fits(&runs) {
            let (mut spill, mut merged) = (Spill::new(context)?, Vec::new());
            while !runs.is_empty() {
                let count = (2..runs.len()).find(|&count| !fits(&runs[..=count])).unwrap_or(runs.len());
                merged.push(spill.write(&mut Merge::new(runs.drain(..count), context.buffers.batch)?)?);
            }
            runs = merged;
        }
        Merge::new(runs.into_iter(), context.buffers.batch)
    }

    fn new(runs: impl Iterator<Item = Run>, batch_bytes: usize) -> Result<Merge, Fault> {
        let mut by_key = BinaryHeap::new();
        for (run, mut reader) in runs.map(|run| Box::new(RunReader::new(run))).enumerate() {
            by_key.extend(reader.advance()?.then(|| Head::new(run, reader)));
        }
        Ok(Merge { by_key, by_secondary: BinaryHeap::new(), batch_bytes, batch: BatchBuffer::default() })
    }

    /// Takes the next key in hand, with every run that has it.
    fn start_group(&mut self) {
        let Some(first) = self.by_key.pop() else { return };
        while let Some(next) = self.by_key.peek_mut().filter(|next| next.cmp_field(&first).is_eq()) {
            let Head { run, reader, .. } = PeekMut::pop(next);
            self.by_secondary.push(Head::new(run, reader));
        }
        self.by_secondary.push(Head::new(first.run, first.reader));
    }
}

impl Source for Merge {
    fn advance(&mut self) -> Result<bool, Fault> {
        self.batch.clear();
        let mut bytes = 0;
        while bytes < self.batch_bytes && self.batch.entries.len() < MAX_BATCH_RECORDS {
            let continues = !self.by_secondary.is_empty();
            if !continues {
                self.start_group();
            }
            let Some(mut head) = self.by_secondary.peek_mut() else { break };
            let entry = Entry { continues, ..head.reader.entry };
            self.batch.push_from(head.reader.batch(), entry);
            bytes += entry.key.size() + entry.value.size();
            if !head.reader.advance()? {
                PeekMut::pop(head);
            } else if head.reader.entry.continues {
                head.rerank();
            } else {
                let Head { run, reader, .. } = PeekMut::pop(head);
                self.by_key.push(Head::new(run, reader));
            }
        }
        Ok(!self.batch.entries.is_empty())
    }

    fn batch(&self) -> Batch<'_> {
        self.batch.batch()
    }
}

impl<const SECONDARY: bool> Head<SECONDARY> {
    #[inline(always)]
    fn new(run: usize, reader: Box<RunReader>) -> Self {
        let mut head = Head { prefix: 0, run, reader };
        head.rerank();
        head
    }

    #[inline(always)]
    fn rerank(&mut self) {
        self.prefix = sort_prefix(self.reader.batch().bytes, self.span(), 0);
    }

    #[inline(always)]
    fn span(&self) -> Span {
        let entry = self.reader.entry;
        if SECONDARY { record::secondary(self.reader.batch().bytes, entry.value) } else { entry.key }
    }

    #[inline(always)]
    fn cmp_field(&self, other: &Self) -> Ordering {
        if self.prefix == other.prefix && has_more(self.prefix) {
            return self.reader.batch().field(self.span()).cmp(&other.reader.batch().field(other.span()));
        }
        self.prefix.cmp(&other.prefix)
    }
}

impl<const SECONDARY: bool> Ord for Head<SECONDARY> {
    #[inline(always)]
    fn cmp(&self, other: &Self) -> Ordering {
        self.cmp_field(other).then(self.run.cmp(&other.run)).reverse()
    }
}

impl<const SECONDARY: bool> PartialOrd for Head<SECONDARY> {
    #[inline(always)]
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl<const SECONDARY: bool> PartialEq for Head<SECONDARY> {
    fn eq(&self, other: &Self) -> bool {
        self.run == other.run
    }
}

impl<const SECONDARY: bool> Eq for Head<SECONDARY> {}
