//! Gets a task its files, by asking the node for each.

use std::cell::{Cell, OnceCell, RefCell};
use std::collections::HashMap;
use std::fs::File;
use std::path::Path;
use std::rc::Rc;
use std::time::{Duration, Instant};

use wasmill_engine::{Purpose, Supplies};
use wasmill_formats::Extent;
use wasmill_job::Fault;
use wasmill_model::Hash;
use wasmill_sandbox::{Module, Sandbox};

use super::input::InputFile;
use crate::protocol::{Answer, Assignment, Channel, Need, Packed, Request};

const PROGRESS_INTERVAL: Duration = Duration::from_millis(100);
/// More than one job uses, so that a job's tasks load theirs once.
const MAX_LOADED_MODULES: usize = 16;

/// The modules that an executor has loaded.
#[derive(Default)]
pub struct Loader {
    sandbox: OnceCell<Result<Sandbox, Fault>>,
    loaded: RefCell<HashMap<Hash, Module>>,
}

pub struct TaskSupplies<'a> {
    channel: &'a Rc<Channel>,
    loader: &'a Loader,
    assignment: &'a Assignment,
    pack: Rc<File>,
    /// For each split, which run of splits of one file it is in, and the last split of that run.
    runs: Vec<(usize, usize)>,
    /// The run that was asked for last.
    open: RefCell<Option<(usize, Extent)>>,
    last_progress: Cell<Instant>,
    /// The fuel that has been burnt, and when the node was last told of any.
    pub fuel: Cell<(u64, Instant)>,
}

impl<'a> TaskSupplies<'a> {
    pub fn new(channel: &'a Rc<Channel>, loader: &'a Loader, assignment: &'a Assignment, pack: File) -> Self {
        let mut runs = Vec::new();
        for (run, splits) in assignment.task.splits().chunk_by(|a, b| a.file == b.file).enumerate() {
            runs.extend(std::iter::repeat_n((run, runs.len() + splits.len() - 1), splits.len()));
        }
        let (pack, open, last_progress) = (Rc::new(pack), RefCell::default(), Cell::new(Instant::now()));
        TaskSupplies {
            channel,
            loader,
            assignment,
            pack,
            runs,
            open,
            last_progress,
            fuel: Cell::new((0, Instant::now())),
        }
    }

    fn ask(&self, need: Need) -> Result<(Answer, Vec<File>), Fault> {
        self.channel.send(&Request::Need(need), &[])?;
        Ok(self.channel.receive()?)
    }

    fn ask_for_one(&self, need: Need) -> Result<File, Fault> {
        self.ask(need)?.1.pop().ok_or_else(|| Fault::Grid("its executor has too many files open".to_owned()))
    }
}

impl Supplies for TaskSupplies<'_> {
    #[allow(unsafe_code)]
    fn module(&self, hash: Hash) -> Result<Module, Fault> {
        let loaded = &mut *self.loader.loaded.borrow_mut();
        if !loaded.contains_key(&hash) {
            if loaded.len() >= MAX_LOADED_MODULES {
                loaded.clear();
            }
            let program = self.assignment.task.program(hash);
            let name = program.map(|program| program.module.file.location.to_string()).unwrap_or_default();
            let sandbox = self.loader.sandbox.get_or_init(Sandbox::new).as_ref().map_err(Fault::clone)?;
            let code = self.ask_for_one(Need::Module(hash))?;
            // SAFETY: the node hands out only what its own compiler wrote, and never rewrites it.
            loaded.insert(hash, unsafe { sandbox.load(&name, code) }?);
        }
        Ok(loaded[&hash].clone())
    }

    fn side_files(&self) -> Option<&Path> {
        Some(&self.assignment.side_files)
    }

    fn input(&self, split: usize) -> Result<Extent, Fault> {
        let ((run, last), len) = (self.runs[split], self.assignment.task.splits()[split].file.file.len);
        let mut open = self.open.borrow_mut();
        open.take_if(|(other, _)| *other != run);
        let (_, extent) = open.get_or_insert_with(|| match &self.assignment.packed[run][..] {
            [Packed { range, at }] if *range == (0..len) => {
                (run, Extent { file: self.pack.clone(), range: *at..at + len })
            }
            packed => {
                let file = InputFile::new(self.channel.clone(), self.pack.clone(), last, packed.to_vec());
                (run, Extent { file: Rc::new(file), range: 0..len })
            }
        });
        Ok(extent.clone())
    }

    fn segments(&self, from: usize) -> Result<Vec<Extent>, Fault> {
        let (Answer::Ranges(ranges), files) = self.ask(Need::Segments(from))? else { return Ok(Vec::new()) };
        Ok(files.into_iter().zip(ranges).map(|(file, range)| Extent { file: Rc::new(file), range }).collect())
    }

    fn parts_are_final(&self) -> bool {
        self.assignment.parts_are_final
    }

    fn restart(&self) -> Result<(), Fault> {
        self.ask(Need::Restart).map(drop)
    }

    fn create(&self, purpose: Purpose) -> Result<File, Fault> {
        self.ask_for_one(Need::Create(purpose))
    }

    fn burnt(&self, fuel: u64) {
        let told = self.fuel.get().1;
        let is_due = told.elapsed() >= PROGRESS_INTERVAL;
        self.fuel.set((fuel, if is_due { Instant::now() } else { told }));
        _ = is_due.then(|| self.channel.send(&Request::Burnt(fuel), &[]));
    }

    fn advanced(&self, weight: u64) {
        if self.last_progress.get().elapsed() >= PROGRESS_INTERVAL {
            self.last_progress.set(Instant::now());
            // If the node has gone, the next message that matters will say so.
            _ = self.channel.send(&Request::Advanced(weight), &[]);
        }
    }
}
