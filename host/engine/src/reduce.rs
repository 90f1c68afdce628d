//! A reduce task: buckets of every segment, sorted, through the guest, and on to a part.

use wasmill_abi::{Batch, BatchBuffer};
use wasmill_job::hadoop::Builtin;
use wasmill_job::{Fault, Function, ModuleKind, Outcome, Place, Program, Reduce};
use wasmill_sandbox::{Cursor, Sink, Source};

use crate::combine::Folded;
use crate::context::Context;
use crate::hadoop::{self, Unranked};
use crate::output::Parts;
use crate::shuffle;
use crate::sort::{Grouped, Sorter};

/// Copies each batch's records together. Those of a sorted batch lie all over the sorter's memory,
/// and an SDK module is given a batch's bytes whole.
struct Packed<'a> {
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
    let rules = context.task.settings.hadoop.as_ref();
    let is_ranked = rules.is_some_and(|it| it.comparator.is_some());
    let (mut folded, mut unranked);
    let source: &mut dyn Source = match reduce.native {
        Some(native) => {
            folded = Folded::new(native, &mut grouped);
            &mut folded
        }
        None if is_ranked => {
            unranked = Unranked::new(&mut grouped);
            &mut unranked
        }
        None => &mut grouped,
    };
    match (&reduce.program, rules.and_then(|it| it.builtin)) {
        // As in Hadoop Streaming, whose scripts rarely expect to read nothing.
        (Some(program), _) if program.kind == ModuleKind::Stream && is_empty => {}
        (Some(program), _) => call_on_groups(context, program, Function::Reduce, source, &mut parts)?,
        (None, Some(Builtin::Cat)) => wasmill_sandbox::cat(&context.account, Function::Reduce, source, &mut parts)?,
        (None, Some(Builtin::Aggregate)) => hadoop::report(source, &mut parts)?,
        (None, None) => {
            while source.advance()? {
                parts.accept(source.batch())?;
            }
        }
    }
    context.usage.borrow_mut().reduced_keys = grouped.census.keys;
    // A key that has its rank before it would mean nothing to its user.
    parts.finish().map(|()| Outcome::Reduced(grouped.census.hottest.filter(|_| !is_ranked)))
}

/// Runs a combiner or a reducer on sorted records.
pub fn call_on_groups(
    context: &Context,
    program: &Program,
    function: Function,
    sorted: &mut dyn Source,
    sink: &mut dyn Sink,
) -> Result<(), Fault> {
    if program.kind == ModuleKind::Stream {
        return context.call(program, function, &hadoop::variables(context.task, None), sorted, sink);
    }
    let mut packed = Packed { source: sorted, packed: BatchBuffer::default(), earlier: BatchBuffer::default() };
    context.call(program, function, &[], &mut packed, sink)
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
