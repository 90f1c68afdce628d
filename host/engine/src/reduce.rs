//! A reduce task: buckets of every segment, sorted, through the guest, and on to a part.

use wasmill_abi::{Batch, BatchBuffer};
use wasmill_job::{Fault, Function, ModuleKind, Outcome, Place, Reduce};
use wasmill_sandbox::{Cursor, Sink, Source};

use crate::combine::Folded;
use crate::context::Context;
use crate::output::Parts;
use crate::shuffle;
use crate::sort::{Grouped, Sorter};

/// Copies each batch's records together. Those of a sorted batch lie all over the sorter's memory,
/// and a guest is given a batch's bytes whole.
pub struct Packed<'a> {
    source: &'a mut dyn Source,
    packed: BatchBuffer,
    /// The batch before, since a reducer only learns that its group has ended by reading on.
    earlier: BatchBuffer,
}

pub fn run(sorter: &mut Sorter, context: &Context, reduce: &Reduce) -> Result<Outcome, Fault> {
    let mut parts = Parts::main(context)?;
    let pieces = shuffle::Pieces::locate(reduce, context.supplies)?;
    let is_empty = pieces.is_empty();
    let mut grouped = Grouped::new(context, sorter, pieces);
    let mut folded;
    let source: &mut dyn Source = match reduce.native {
        Some(native) => {
            folded = Folded::new(native, &mut grouped);
            &mut folded
        }
        None => &mut grouped,
    };
    match &reduce.program {
        // As in Hadoop Streaming, whose scripts rarely expect to read nothing.
        Some(program) if program.kind == ModuleKind::Stream && is_empty => {}
        Some(program) => context.call(program, Function::Reduce, &[], &mut Packed::new(source), &mut parts)?,
        None => {
            while source.advance()? {
                parts.accept(source.batch())?;
            }
        }
    }
    context.usage.borrow_mut().reduced_keys = grouped.census.keys;
    parts.finish().map(|()| Outcome::Reduced(grouped.census.hottest))
}

impl<'a> Packed<'a> {
    pub fn new(source: &'a mut dyn Source) -> Self {
        Packed { source, packed: BatchBuffer::default(), earlier: BatchBuffer::default() }
    }
}

impl Source for Packed<'_> {
    fn advance(&mut self) -> Result<bool, Fault> {
        if !self.packed.entries.is_empty() {
            std::mem::swap(&mut self.packed, &mut self.earlier);
        }
        self.packed.clear();
        if !self.source.advance()? {
            return Ok(false);
        }
        let batch = self.source.batch();
        batch.iter().for_each(|entry| self.packed.push_from(batch, entry));
        Ok(true)
    }

    fn batch(&self) -> Batch<'_> {
        self.packed.batch()
    }

    fn place(&self, cursor: Cursor) -> Option<Place> {
        match self.earlier.entries.len().checked_sub(1) {
            Some(last) if cursor == Cursor::Earlier => Cursor::At(last..=last).keys(self.earlier.batch()),
            _ => cursor.keys(self.batch()),
        }
    }
}
