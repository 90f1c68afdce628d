//! Sees one attempt through: prepares its files, answers its executor, and checks what comes back.

use std::collections::HashMap;
use std::fs::File;
use std::io::Read;
use std::os::unix::fs::FileExt;
use std::path::PathBuf;
use std::sync::atomic::Ordering;

use tempfile::NamedTempFile;
use wasmill_engine::Purpose;
use wasmill_job::{AttemptId, Fault, Outcome, Part, Report, Task, Work};
use wasmill_model::{FileRef, Hash, Size};

use crate::node::Shared;
use crate::process::{Interrupter, Process};
use crate::protocol::{Access, Assignment, MAX_FILES, Need, Order, Request};
use crate::storage_fault;

/// A file up to this size is copied into a pack, which is quicker than handing over its descriptor.
const LARGEST_PACKED_FILE: u64 = 256 << 10;
/// For the runtime, its stacks, and the copies of the largest record in the engine's buffers.
const EXECUTOR_OVERHEAD: Size = Size::mib(2048);

/// One core of a node, and the executor that it keeps.
pub struct Slot<'a> {
    node: &'a Shared,
    interrupter: &'a Interrupter,
    executor: Option<Process>,
    /// Goes with the executor, which could have kept its descriptor.
    pack: Option<File>,
}

/// What has been handed out during one attempt.
struct Handed<'a> {
    node: &'a Shared,
    task: &'a Task,
    /// By split. They are not kept open, since a sample may read thousands.
    inputs: HashMap<usize, &'a FileRef>,
    segment: Option<NamedTempFile>,
    parts: Vec<Part>,
}

impl<'a> Slot<'a> {
    pub fn new(node: &'a Shared, interrupter: &'a Interrupter) -> Self {
        Slot { node, interrupter, executor: None, pack: None }
    }

    pub fn discard_executor(&mut self) {
        (self.executor, self.pack) = (None, None);
    }

    pub fn run(&mut self, attempt: AttemptId, task: &Task) -> Result<Report, Fault> {
        let mut handed = Handed { node: self.node, task, inputs: HashMap::new(), segment: None, parts: Vec::new() };
        let result = self.converse(attempt, &mut handed);
        if result.is_err() {
            self.discard_executor();
        }
        // Before any other fault, which a changed input may well have caused.
        handed.verify_inputs()?;
        let report = result?;
        if let Some(segment) = handed.segment {
            segment.persist(segment_path(self.node, task.hash())).map_err(|error| error.error)?;
        }
        Ok(Report { parts: handed.parts, ..report })
    }

    fn converse(&mut self, attempt: AttemptId, handed: &mut Handed) -> Result<Report, Fault> {
        let (node, task) = (self.node, handed.task);
        let side_files = node.side_files.stage(&node.config, task, self.interrupter)?;
        if task.work == Work::Unpack {
            return Ok(Report { outcome: Outcome::Unpacked(side_files.bytes), ..Report::default() });
        }
        let (executor, pack) = match (&mut self.executor, &mut self.pack) {
            (Some(executor), Some(pack)) => (executor, pack),
            (executor, pack) => (
                executor.insert(Process::spawn(&node.config.program, &Access::Read(node.side_files.root.clone()))?),
                pack.insert(tempfile::tempfile_in(&node.scratch)?),
            ),
        };
        task.modules().into_iter().try_for_each(|module| node.modules.prepare(node, module, self.interrupter))?;
        let packed = pack_small_inputs(node, task, pack)?;

        let memory = [task.limits.memory, task.settings.buffers.working_memory(), EXECUTOR_OVERHEAD];
        executor.begin(
            Size(memory.iter().fold(0, |sum, size| size.0.saturating_add(sum))),
            task.limits.timeout,
            self.interrupter,
        )?;
        node.unconfined.fetch_or(!executor.is_confined(), Ordering::Relaxed);
        let assignment = Assignment { task: task.clone(), side_files: side_files.folder, packed };
        executor.send(&Order::Run(Box::new(assignment)), &[pack])?;
        loop {
            let request = executor.receive().map_err(|fault| match task.splits().first() {
                Some(split) if executor.is_late() => Fault::Grid(format!("{}: {fault}", split.file.file.location)),
                _ => fault,
            });
            match request? {
                Request::Need(need) => executor.send(&(), &handed.open(need)?.iter().collect::<Vec<_>>())?,
                Request::Advanced(weight) => node.queue.reporter.advanced(attempt, weight),
                Request::Done(result) => return *result,
            }
        }
    }
}

impl Handed<'_> {
    /// Only what the task's description names.
    fn open(&mut self, need: Need) -> Result<Vec<File>, Fault> {
        let refused = || Fault::Grid("its executor asked for a file that is not the task's".to_owned());
        let (store, work) = (&self.node.config.store, &self.task.work);
        let file = match need {
            Need::Module(hash) => {
                self.task.modules().iter().find(|module| module.hash == hash).ok_or_else(refused)?;
                self.node.modules.open(hash)?
            }
            Need::Input(split) => {
                let file = &self.task.splits().get(split).ok_or_else(refused)?.file.file;
                let opened = store.open(file).map_err(storage_fault)?;
                store.verify(file, &opened).map_err(storage_fault)?;
                self.inputs.insert(split, file);
                opened
            }
            Need::Segments(from) => {
                let Work::Reduce(reduce) = work else { return Err(refused()) };
                let wanted = reduce.segments.iter().enumerate().skip(from).take(MAX_FILES);
                return wanted.map(|(index, hash)| open_segment(self.node, index, *hash)).collect();
            }
            Need::Create(Purpose::Spill) => tempfile::tempfile_in(&self.node.scratch)?,
            Need::Create(Purpose::Segment) => {
                self.segment.insert(NamedTempFile::new_in(&self.node.scratch)?).as_file().try_clone()?
            }
            Need::Create(Purpose::Part(output)) => {
                Part::check_output_name(&output)?;
                if self.parts.len() > Part::MAX_NAMED_OUTPUTS || self.parts.iter().any(|part| part.output == output) {
                    return Err(refused());
                }
                let (file, staged) = store.create().map_err(storage_fault)?;
                self.parts.push(Part { output, staged });
                file
            }
        };
        Ok(vec![file])
    }

    fn verify_inputs(&self) -> Result<(), Fault> {
        let store = &self.node.config.store;
        self.inputs.values().try_for_each(|file| store.verify(file, &store.open(file)?)).map_err(storage_fault)
    }
}

fn segment_path(node: &Shared, task: Hash) -> PathBuf {
    node.scratch.join(format!("{task}.segment"))
}

fn open_segment(node: &Shared, index: usize, task: Hash) -> Result<File, Fault> {
    File::open(segment_path(node, task)).map_err(|error| match error.kind() {
        std::io::ErrorKind::NotFound => Fault::SegmentLost(index as u32),
        _ => error.into(),
    })
}

/// Returns where each split's file starts in the pack, if it is small enough to be there.
fn pack_small_inputs(node: &Shared, task: &Task, pack: &File) -> Result<Vec<Option<u64>>, Fault> {
    let (store, mut places) = (&node.config.store, Vec::new());
    let (mut buffer, mut written) = (Vec::new(), 0);
    for splits in task.splits().chunk_by(|a, b| a.file == b.file) {
        let file = &splits[0].file.file;
        let place = (file.len <= LARGEST_PACKED_FILE).then_some(written + buffer.len() as u64);
        places.extend(std::iter::repeat_n(place, splits.len()));
        if place.is_some() {
            let (mut opened, start) = (store.open(file).map_err(storage_fault)?, buffer.len());
            buffer.resize(start + file.len as usize, 0);
            let read = opened.read_exact(&mut buffer[start..]);
            store.verify(file, &opened).map_err(storage_fault)?;
            read.map_err(|error| Fault::Grid(format!("{}: {error}", file.location)))?;
        }
        if buffer.len() as u64 >= LARGEST_PACKED_FILE {
            pack.write_all_at(&buffer, written)?;
            written += buffer.len() as u64;
            buffer.clear();
        }
    }
    pack.write_all_at(&buffer, written)?;
    Ok(places)
}
