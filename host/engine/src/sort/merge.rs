//! Merges sorted runs.

use wasmill_abi::{Batch, BatchBuffer, Field, Kind};
use wasmill_job::Fault;
use wasmill_sandbox::Source;

use super::MAX_BATCH_RECORDS;
use super::spill::{Run, RunReader, Spill};
use crate::context::Context;

/// The records of some runs, in order. Of equal ones, an earlier run's come first.
pub struct Merge {
    readers: Vec<RunReader>,
    /// The readers that have a record, with the one whose record is next at the end.
    queue: Vec<usize>,
    batch_bytes: usize,
    batch: BatchBuffer,
    /// The last key of the batch before.
    last_key: Option<(Vec<u8>, Kind)>,
}

impl Merge {
    /// Merges neighbours first, if reading all the runs at once would take too much memory.
    pub fn within_memory(context: &Context, mut runs: Vec<Run>) -> Result<Merge, Fault> {
        let fits =
            |runs: &[Run]| runs.iter().map(|run| run.largest_block).sum::<usize>() <= context.buffers.sort;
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
        let readers = runs.map(RunReader::new).collect();
        let mut merge =
            Merge { readers, queue: Vec::new(), batch_bytes, batch: BatchBuffer::default(), last_key: None };
        (0..merge.readers.len()).try_for_each(|reader| merge.requeue(reader))?;
        Ok(merge)
    }

    #[inline(always)]
    fn requeue(&mut self, reader: usize) -> Result<(), Fault> {
        if !self.readers[reader].advance()? {
            return Ok(());
        }
        let rank = self.rank(reader);
        // A heavy key keeps one run in front for long, so look there first.
        if self.queue.last().is_none_or(|&next| rank < self.rank(next)) {
            self.queue.push(reader);
        } else {
            let place = self.queue[..self.queue.len() - 1].partition_point(|&other| self.rank(other) > rank);
            self.queue.insert(place, reader);
        }
        Ok(())
    }

    #[inline(always)]
    fn rank(&self, index: usize) -> (Field<'_>, &[u8], usize) {
        let reader = &self.readers[index];
        (reader.batch().field(reader.entry.key), reader.batch().field(reader.entry.value).secondary(), index)
    }

    fn last_key(&self) -> Option<Field<'_>> {
        let in_batch =
            self.batch.entries.last().map(|last| self.batch().field(wasmill_abi::Entry::decode(last).key));
        in_batch.or_else(|| self.last_key.as_ref().map(|(bytes, kind)| Field { bytes, kind: *kind }))
    }
}

impl Source for Merge {
    fn advance(&mut self) -> Result<bool, Fault> {
        self.last_key = self.last_key().map(|key| (key.bytes.to_vec(), key.kind));
        self.batch.clear();
        let mut bytes = 0;
        while bytes < self.batch_bytes
            && self.batch.entries.len() < MAX_BATCH_RECORDS
            && let Some(index) = self.queue.pop()
        {
            let reader = &self.readers[index];
            let mut entry = reader.entry;
            entry.continues = self.last_key() == Some(reader.batch().field(entry.key));
            self.batch.push_from(reader.batch(), entry);
            bytes += entry.key.size() + entry.value.size();
            self.requeue(index)?;
        }
        Ok(!self.batch.entries.is_empty())
    }

    fn batch(&self) -> Batch<'_> {
        self.batch.batch()
    }
}
