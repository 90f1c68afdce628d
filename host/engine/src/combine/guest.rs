//! The tenant's own combiner, run on each buffer of a map's output once that is sorted.

use wasmill_abi::Batch;
use wasmill_job::{Buffers, Fault, Function, Program};
use wasmill_sandbox::Sink;

use super::is_worthwhile;
use crate::context::Context;
use crate::reduce::Packed;
use crate::shuffle::record;
use crate::sort::{Sorted, Sorter};

pub struct GuestCombiner<'a> {
    context: &'a Context<'a>,
    program: &'a Program,
    sorter: &'a mut Sorter,
    /// It chooses buckets afresh, so a combiner that emits another key does no harm.
    next: &'a mut dyn Sink,
    /// Records on their way to the sorter.
    encoded: Vec<u8>,
    switched_off: bool,
}

impl<'a> GuestCombiner<'a> {
    pub fn new(
        context: &'a Context<'a>,
        program: &'a Program,
        sorter: &'a mut Sorter,
        next: &'a mut dyn Sink,
    ) -> Self {
        sorter.clear();
        GuestCombiner { context, program, sorter, next, encoded: Vec::new(), switched_off: false }
    }

    /// Combines what has been gathered.
    pub fn flush(&mut self) -> Result<(), Fault> {
        self.hand_to_sorter()?;
        let (before, mut after) = (self.sorter.load() as u64, 0);
        if before == 0 {
            return Ok(());
        }
        self.sorter.sort();
        let mut measured = |batch: Batch| {
            after += batch
                .iter()
                .map(|entry| entry.key.size() + entry.value.size() + Buffers::LOAD_PER_RECORD + 2)
                .sum::<usize>();
            self.next.accept(batch)
        };
        let mut sorted = Sorted::of(self.sorter, self.context.buffers.batch);
        self.context.call(
            self.program,
            Function::Combine,
            &[],
            &mut Packed::new(&mut sorted),
            &mut measured,
        )?;
        drop(sorted);
        self.switched_off = !is_worthwhile(before, after as u64);
        self.sorter.clear();
        Ok(())
    }

    fn hand_to_sorter(&mut self) -> Result<(), Fault> {
        self.sorter.add(self.encoded.len(), |room| {
            room.copy_from_slice(&self.encoded);
            Ok(())
        })?;
        self.encoded.clear();
        Ok(())
    }
}

impl Sink for GuestCombiner<'_> {
    fn accept(&mut self, batch: Batch) -> Result<(), Fault> {
        for (index, entry) in batch.iter().enumerate() {
            if self.switched_off {
                return self.next.accept(Batch { entries: &batch.entries[index..], ..batch });
            }
            record::push(batch, entry, &mut self.encoded);
            if self.encoded.len() >= self.context.buffers.batch {
                self.hand_to_sorter()?;
                if self.sorter.load() >= self.context.buffers.combine {
                    self.flush()?;
                }
            }
        }
        Ok(())
    }
}
