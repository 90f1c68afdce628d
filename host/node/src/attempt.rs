//! Sees one attempt through: prepares its files, answers its executor, and checks what comes back.

use std::fs::File;
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::path::PathBuf;
use std::sync::atomic::Ordering;

use tempfile::NamedTempFile;
use wasmill_engine::Purpose;
use wasmill_formats::MAX_FOLDERS;
use wasmill_job::{Fault, Outcome, Part, Report, Split, Task, Work};
use wasmill_model::format::Format;
use wasmill_model::{Size, UserId};

use crate::node::Shared;
use crate::process::{Interrupter, Process};
use crate::protocol::{Access, Answer, Assignment, MAX_FILES, Need, Order, Request};
use crate::provider::{Input, Provider};
use crate::{modules, pack};

/// For the runtime, its stacks, and the copies of the largest record in the engine's buffers.
const EXECUTOR_OVERHEAD: Size = Size::mib(2048);
/// What is read ahead past the end of a split, where only the rest of one long line can be wanted.
const BEYOND_BYTES: u64 = 1 << 20;

/// One core of a node, and the executor that it keeps.
pub struct Slot<'a> {
    node: &'a Shared,
    interrupter: &'a Interrupter,
    executor: Option<Executor>,
}

struct Executor {
    process: Process,
    /// It could have kept anything that it has seen, so it serves no other.
    tenant: UserId,
    /// Goes with it, since it could have kept the descriptor.
    pack: File,
}

/// What has been handed out during one attempt.
struct Handed<'a> {
    node: &'a Shared,
    task: &'a Task,
    provider: &'a mut dyn Provider,
    segment: Option<NamedTempFile>,
    outputs: Vec<String>,
    restarts: u32,
}

impl<'a> Slot<'a> {
    pub fn new(node: &'a Shared, interrupter: &'a Interrupter) -> Self {
        Slot { node, interrupter, executor: None }
    }

    pub fn discard_executor(&mut self) {
        self.executor = None;
    }

    /// Whose executor it keeps, if any.
    pub fn tenant(&self) -> Option<UserId> {
        self.executor.as_ref().map(|executor| executor.tenant)
    }

    pub fn run(&mut self, task: &Task, provider: &mut dyn Provider) -> Result<Report, Fault> {
        let mut handed = Handed { node: self.node, task, provider, segment: None, outputs: Vec::new(), restarts: 0 };
        let result = self.converse(&mut handed);
        if result.is_err() {
            self.discard_executor();
        }
        // Before any other fault, which a changed input may well have caused.
        handed.provider.verify()?;
        let report = result?;
        let staged = handed.provider.keep(handed.segment, report.digest)?;
        let parts = handed.outputs.into_iter().zip(staged).map(|(output, staged)| Part { output, staged });
        Ok(Report { parts: parts.collect(), ..report })
    }

    fn converse(&mut self, handed: &mut Handed) -> Result<Report, Fault> {
        let (node, task, tenant) = (self.node, handed.task, handed.provider.tenant());
        let side_files = node.side_files.stage(&node.config, task, handed.provider, self.interrupter)?;
        if task.work == Work::Unpack {
            return Ok(Report { outcome: Outcome::Unpacked(side_files.bytes), ..Report::default() });
        }
        self.executor.take_if(|executor| executor.tenant != tenant || executor.process.has_ended());
        let Executor { process, pack, .. } = match &mut self.executor {
            Some(executor) => executor,
            none => none.insert(Executor {
                process: Process::spawn(&node.config.program, &Access::Read(readable(node, tenant)))?,
                tenant,
                pack: tempfile::tempfile_in(&node.scratch)?,
            }),
        };
        for program in task.work.programs() {
            node.modules.prepare(node, program, handed.provider, self.interrupter)?;
        }
        let (packed, window_at) = pack::fill(task, handed.provider, pack)?;

        let memory = [task.limits.memory, task.settings.buffers.working_memory(), EXECUTOR_OVERHEAD];
        let memory = Size(memory.iter().fold(0, |sum, size| size.0.saturating_add(sum)));
        process.begin(memory, task.limits.timeout, self.interrupter)?;
        node.unconfined.fetch_or(!process.is_confined(), Ordering::Relaxed);
        let parts_are_final = !handed.provider.is_remote();
        let assignment =
            Assignment { task: task.clone(), side_files: side_files.folder.clone(), packed, parts_are_final };
        process.send(&Order::Run(Box::new(assignment)), &[pack])?;
        loop {
            let request = process.receive().map_err(|fault| match task.splits().first() {
                Some(split) if process.is_late() => Fault::Grid(format!("{}: {fault}", split.file.file.location)),
                _ => fault,
            });
            match request? {
                Request::Need(need) => {
                    let (answer, files) = handed.supply(need, (pack, window_at))?;
                    process.send(&answer, &files.iter().collect::<Vec<_>>())?;
                }
                Request::Advanced(weight) => handed.provider.advanced(weight),
                Request::Burnt(fuel) => handed.provider.burnt(fuel),
                Request::Done(result) => return *result,
            }
        }
    }
}

fn readable(node: &Shared, tenant: UserId) -> Vec<PathBuf> {
    [node.side_files.folder_of(tenant)].into_iter().chain(modules::cache(node, true)).collect()
}

impl Handed<'_> {
    /// Only what the task's description names.
    fn supply(&mut self, need: Need, (pack, at): (&File, u64)) -> Result<(Answer, Vec<File>), Fault> {
        let refused = || Fault::Grid("its executor asked for a file that is not the task's".to_owned());
        let file = match need {
            Need::Module(hash) => {
                self.node.modules.open(self.provider.tenant(), self.task.program(hash).ok_or_else(refused)?)?
            }
            Need::Input { split, range } => {
                let split =
                    self.task.splits().get(split).filter(|it| range.start < it.file.file.len).ok_or_else(refused)?;
                match self.provider.input(&split.file.file, to_fetch(self.task, split, range))? {
                    Input::Whole(file) => file,
                    Input::Window(pieces, bytes) => {
                        pack.write_all_at(&bytes, at)?;
                        return Ok((Answer::Window { at, pieces }, Vec::new()));
                    }
                }
            }
            Need::Segments(from) => {
                let count = if matches!(self.task.work, Work::Reduce(_)) { MAX_FILES } else { 1 };
                self.task.segment(from).ok_or_else(refused)?;
                let wanted = (from..).take(count).take_while(|&index| self.task.segment(index).is_some());
                let wanted = wanted.map(|index| self.provider.segment(index));
                let (files, ranges) = wanted.collect::<Result<_, _>>()?;
                return Ok((Answer::Ranges(ranges), files));
            }
            Need::Restart if self.restarts >= self.task.settings.skip_bad_records => return Err(refused()),
            Need::Restart => {
                self.provider.discard_parts();
                (self.segment, self.outputs, self.restarts) = (None, Vec::new(), self.restarts + 1);
                return Ok((Answer::Files, Vec::new()));
            }
            Need::Create(Purpose::Spill) => tempfile::tempfile_in(&self.node.scratch)?,
            Need::Create(Purpose::Segment) => {
                self.segment.insert(NamedTempFile::new_in(&self.node.scratch)?).as_file().try_clone()?
            }
            Need::Create(Purpose::Part(output)) => {
                if !Part::is_folder(&output) || self.outputs.len() > MAX_FOLDERS || self.outputs.contains(&output) {
                    return Err(refused());
                }
                self.outputs.push(output);
                self.provider.create_part()?
            }
        };
        Ok((Answer::Files, vec![file]))
    }
}

/// What an executor asks for, and what it will ask for next. Parquet is read a few columns here and there.
fn to_fetch(task: &Task, split: &Split, asked: Range<u64>) -> Range<u64> {
    let is_in_turn = split.decoded.is_none() && task.settings.reading.format(&split.file) != Format::Parquet;
    let end = match asked.start {
        _ if !is_in_turn => 0,
        start if start >= split.range.end => start + BEYOND_BYTES,
        start if start + BEYOND_BYTES > split.range.start => split.range.end,
        _ => 0,
    };
    asked.start..end.max(asked.end).clamp(asked.start + 1, split.file.file.len)
}
