//! Gets a task its files, by asking the node for each.

use std::cell::{Cell, OnceCell, RefCell};
use std::collections::HashMap;
use std::fs::File;
use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant};

use wasmill_engine::{Purpose, Supplies};
use wasmill_formats::Extent;
use wasmill_job::Fault;
use wasmill_model::Hash;
use wasmill_sandbox::{Module, Sandbox};

use crate::protocol::{Assignment, Channel, Need, Request};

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
    channel: &'a Channel,
    loader: &'a Loader,
    assignment: &'a Assignment,
    pack: Arc<File>,
    last_progress: Cell<Instant>,
}

impl<'a> TaskSupplies<'a> {
    pub fn new(channel: &'a Channel, loader: &'a Loader, assignment: &'a Assignment, pack: File) -> Self {
        TaskSupplies { channel, loader, assignment, pack: Arc::new(pack), last_progress: Cell::new(Instant::now()) }
    }

    fn ask(&self, need: Need) -> Result<Vec<File>, Fault> {
        self.channel.send(&Request::Need(need), &[])?;
        Ok(self.channel.receive().map(|((), files)| files)?)
    }

    fn ask_for_one(&self, need: Need) -> Result<File, Fault> {
        self.ask(need)?.pop().ok_or_else(|| Fault::Grid("its executor has too many files open".to_owned()))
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
            let blob = self.assignment.task.modules().into_iter().find(|module| module.hash == hash);
            let name = blob.map(|blob| blob.file.location.to_string()).unwrap_or_default();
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
        let (file, start) = match self.assignment.packed[split] {
            Some(start) => (self.pack.clone(), start),
            None => (Arc::new(self.ask_for_one(Need::Input(split))?), 0),
        };
        Ok(Extent { file, range: start..start + self.assignment.task.splits()[split].file.file.len })
    }

    fn segments(&self, from: usize) -> Result<Vec<File>, Fault> {
        self.ask(Need::Segments(from))
    }

    fn create(&self, purpose: Purpose) -> Result<File, Fault> {
        self.ask_for_one(Need::Create(purpose))
    }

    fn advanced(&self, weight: u64) {
        if self.last_progress.get().elapsed() >= PROGRESS_INTERVAL {
            self.last_progress.set(Instant::now());
            // If the node has gone, the next message that matters will say so.
            _ = self.channel.send(&Request::Advanced(weight), &[]);
        }
    }
}
