//! What every step of one task shares: its description, its supplies and its running totals.

use std::cell::{Cell, RefCell};

use wasmill_job::{Buffers, Cause, Fault, Function, Outcome, Program, Report, Task, Usage, Work};
use wasmill_sandbox::{Account, Guest, Sink, Source};

use crate::skip::Skips;
use crate::{Supplies, input, shuffle};

pub struct Context<'a> {
    pub task: &'a Task,
    pub supplies: &'a dyn Supplies,
    pub account: Account<'a>,
    pub buffers: Buffers,
    pub usage: RefCell<Usage>,
    pub skips: &'a Skips,
    /// Of its segment so far.
    pub digest: Cell<u64>,
    scratch: Cell<u64>,
}

pub fn scratch_fault(error: std::io::Error) -> Fault {
    Fault::Grid(format!("the shuffle could not be written: {error}; --scratch can put it on another disk"))
}

impl<'a> Context<'a> {
    pub fn new(task: &'a Task, supplies: &'a dyn Supplies, skips: &'a Skips, burnt_before: u64) -> Self {
        let seed = Box::new(move || {
            let mut hasher = blake3::Hasher::new();
            match &task.work {
                Work::Reduce(reduce) => shuffle::fingerprint(reduce, supplies, hasher.update(b"reduce"))?,
                _ => input::fingerprint(task, supplies, hasher.update(b"map"))?,
            }
            Ok(hasher.finalize())
        });
        let meter = Box::new(move |fuel| supplies.burnt(burnt_before.saturating_add(fuel)));
        let account = Account::new(&task.settings, task.limits, supplies.side_files(), seed, meter);
        let buffers = task.settings.buffers;
        Context {
            task,
            supplies,
            account,
            buffers,
            usage: RefCell::default(),
            skips,
            digest: Cell::default(),
            scratch: Cell::default(),
        }
    }

    /// Runs a function in a fresh guest.
    pub fn call(
        &self,
        program: &Program,
        function: Function,
        variables: &[(String, String)],
        source: &mut dyn Source,
        sink: &mut dyn Sink,
    ) -> Result<(), Fault> {
        let module = self.supplies.module(program.module.hash)?;
        let variables = Vec::from_iter(variables.iter().map(|(name, value)| (name.as_str(), value.as_str())));
        Guest::new(&module, program, &self.account, &variables)?.run(function, source, sink)
    }

    /// Call before writing so much to a segment or a spill.
    pub fn use_scratch(&self, bytes: usize) -> Result<(), Fault> {
        self.scratch.update(|used| used + bytes as u64);
        let limit = self.task.limits.scratch;
        if self.scratch.get() > limit.0 { Err(Cause::Scratch(limit).into()) } else { Ok(()) }
    }

    pub fn close(self, outcome: Result<Outcome, Fault>) -> Result<Report, Fault> {
        let receipt = self.account.close();
        let usage = Usage { fuel: receipt.fuel, peak_guest_memory: receipt.peak_memory, ..self.usage.into_inner() };
        match outcome {
            Ok(outcome) => Ok(Report {
                outcome,
                digest: self.digest.get(),
                parts: Vec::new(),
                usage,
                counters: receipt.counters,
                log: receipt.log,
            }),
            Err(Fault::Tenant(mut failure)) => {
                failure.log = receipt.log;
                Err(Fault::Tenant(failure))
            }
            Err(fault) => Err(fault),
        }
    }
}
