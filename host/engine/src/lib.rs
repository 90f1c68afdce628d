//! Runs one task, on one thread, on descriptors that it is handed.
//!
//! It opens no path and reads no clock. Where a batch ends or a buffer spills depends on the task
//! and its records alone, however much memory happens to be left from earlier tasks.

mod combine;
mod context;
mod cuts;
mod hadoop;
mod hints;
mod input;
mod inspect;
mod map;
mod output;
mod reduce;
mod sample;
mod shuffle;
mod skip;
mod sort;

use std::fs::File;
use std::path::Path;

use wasmill_formats::Extent;
use wasmill_job::{Fault, Outcome, Report, Task, Work};
use wasmill_model::Hash;
use wasmill_sandbox::{Module, Source};

use crate::combine::Table;
use crate::context::Context;
use crate::shuffle::Buckets;
pub use crate::shuffle::{Run, slice};
use crate::skip::Skips;
use crate::sort::Sorter;

/// All that a task can reach, which it asks for as it goes.
pub trait Supplies {
    /// One of the task's modules.
    fn module(&self, hash: Hash) -> Result<Module, Fault>;

    /// The folder of the task's side files, if it has any.
    fn side_files(&self) -> Option<&Path>;

    /// The whole file of the task's split at this index.
    fn input(&self, split: usize) -> Result<Extent, Fault>;

    /// One or more of the segments that a reduce reads, from this index on; or that of a map's split at this index.
    fn segments(&self, from: usize) -> Result<Vec<Extent>, Fault>;

    /// An empty file to write.
    fn create(&self, purpose: Purpose) -> Result<File, Fault>;

    /// Whether parts stay in the files that they are written to, which had then better be on their way to the disk.
    fn parts_are_final(&self) -> bool {
        false
    }

    /// Drops all that the task has written, because it is going to start again.
    fn restart(&self) -> Result<(), Fault> {
        Ok(())
    }

    /// Hears that so much of the task's weight is done.
    fn advanced(&self, weight: u64);

    /// Hears that so much fuel has been burnt, now and then and at the task's end.
    fn burnt(&self, _fuel: u64) {}
}

/// What a new file is for.
#[derive(Clone, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub enum Purpose {
    /// The task's segment.
    Segment,
    /// Records that do not fit in memory. It goes when it is closed.
    Spill,
    /// The task's part in this folder of the output.
    Part(String),
}

/// Runs tasks, and keeps their buffers from one to the next: fresh memory costs more than filling it.
#[derive(Default)]
pub struct Engine {
    buckets: Buckets,
    table: Table,
    sorter: Sorter,
}

/// Stands in for a map's guest, so that the same Rust can be timed without the sandbox.
pub type NativeMap<'a> = &'a mut dyn FnMut(&mut dyn Source, &mut dyn wasmill_sandbox::Sink) -> Result<(), Fault>;

impl Engine {
    /// Runs a task. The report's parts are left for whoever created their files to fill in.
    pub fn run(&mut self, task: &Task, supplies: &dyn Supplies) -> Result<Report, Fault> {
        self.run_with(task, supplies, None)
    }

    /// Runs a task, with `native` in place of its map's module.
    pub fn run_with(
        &mut self,
        task: &Task,
        supplies: &dyn Supplies,
        mut native: Option<NativeMap>,
    ) -> Result<Report, Fault> {
        if task.settings.engine != wasmill_job::ENGINE_VERSION {
            return Err(Fault::Grid(format!("the task is for version {} of the engine", task.settings.engine)));
        }
        let (mut skips, mut fuel) = (Skips::default(), 0_u64);
        loop {
            let context = Context::new(task, supplies, &skips, fuel);
            let outcome = match &task.work {
                Work::Inspect(program) => inspect::run(&context, program).map(Outcome::Inspected),
                Work::Unpack => Err(Fault::Grid("archives are unpacked by the node, and not by its engine".to_owned())),
                Work::Survey(splits) => cuts::survey(&context, splits),
                Work::Decode { split, piece } => cuts::decode(&context, split, *piece),
                Work::Sample { map, buckets, .. } => sample::run(&context, map, *buckets),
                Work::Map { map, shuffle, .. } => {
                    map::run(self, &context, map.as_ref(), native.take(), shuffle.as_deref())
                }
                Work::Reduce(reduce) => reduce::run(&mut self.sorter, &context, reduce),
            };
            fuel = fuel.saturating_add(context.account.burnt());
            match context.close(outcome) {
                // From the start, since nobody knows what the failure left half done.
                Err(fault) if skips.take_on(task, &fault) => supplies.restart()?,
                ended => {
                    supplies.burnt(fuel);
                    return ended.map(|report| Report { usage: wasmill_job::Usage { fuel, ..report.usage }, ..report });
                }
            }
        }
    }
}
