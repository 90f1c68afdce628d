//! The tenant's own combiner, run on each buffer of a map's output once that is sorted.

use wasmill_abi::Batch;
use wasmill_job::{Buffers, Fault, Function, ModuleKind, Program};
use wasmill_sandbox::{Sink, Source};

use super::{TRIAL_DIVISOR, is_promising, is_worthwhile};
use crate::context::Context;
use crate::hadoop::Unranked;
use crate::reduce::call_on_groups;
use crate::shuffle::record;
use crate::sort::Sorter;

pub struct GuestCombiner<'a> {
    context: &'a Context<'a>,
    program: &'a Program,
    sorter: &'a mut Sorter,
    /// It chooses buckets afresh, so a combiner that emits another key does no harm.
    next: &'a mut dyn Sink,
    /// Records on their way to the sorter.
    encoded: Vec<u8>,
    /// Whether records may reach the shuffle uncombined.
    is_optional: bool,
    on_trial: bool,
    switched_off: bool,
}

impl<'a> GuestCombiner<'a> {
    pub fn new(
        context: &'a Context<'a>,
        map: Option<&Program>,
        program: &'a Program,
        sorter: &'a mut Sorter,
        next: &'a mut dyn Sink,
    ) -> Self {
        sorter.clear();
        // A stream module turns typed keys into text, so it must see all of them or one key becomes two.
        let changes_keys = (map.map(|it| it.kind), program.kind) == (Some(ModuleKind::Sdk), ModuleKind::Stream);
        // Hadoop promises no more than we do, but it does combine every record, and jobs have come to rely on that.
        let is_optional = !changes_keys && context.task.settings.hadoop.is_none();
        GuestCombiner {
            is_optional,
            on_trial: is_optional,
            context,
            program,
            sorter,
            next,
            encoded: Vec::new(),
            switched_off: false,
        }
    }

    /// Combines what has been gathered.
    pub fn flush(&mut self) -> Result<(), Fault> {
        self.hand_to_sorter()?;
        let (before, mut after) = (self.sorter.load() as u64, 0);
        if before == 0 {
            return Ok(());
        }
        self.sorter.sort(self.context.buffers.batch);
        let mut measured = |batch: Batch| {
            after += batch
                .iter()
                .map(|entry| entry.key.size() + entry.value.size() + Buffers::LOAD_PER_RECORD + 2)
                .sum::<usize>();
            self.next.accept(batch)
        };
        let mut combine = |sorted: &mut dyn Source| {
            call_on_groups(self.context, self.program, Function::Combine, sorted, &mut measured)
        };
        // Under a comparator it is given ranked keys, as the shuffle is.
        let is_ranked = self.context.task.settings.hadoop.as_ref().is_some_and(|it| it.comparator.is_some());
        if is_ranked { combine(&mut Unranked::new(self.sorter)) } else { combine(self.sorter) }?;
        let pays = if std::mem::take(&mut self.on_trial) { is_promising } else { is_worthwhile };
        self.switched_off = self.is_optional && !pays(before, after as u64);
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
                if self.sorter.load() >= self.context.buffers.combine / if self.on_trial { TRIAL_DIVISOR } else { 1 } {
                    self.flush()?;
                }
            }
        }
        Ok(())
    }
}
