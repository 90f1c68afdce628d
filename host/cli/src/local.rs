//! A grid of one node, within this process, for one job on local files.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use wasmill_driver::{Dispatcher, Driver, Error, Observer, Summary, Tuning};
use wasmill_files::Local;
use wasmill_job::Job;
use wasmill_node::{Config, Node};

/// What `run` uses of this machine. None of it changes a job's output.
#[derive(Clone, Debug)]
pub struct Machine {
    /// The `wasmill` binary.
    pub program: PathBuf,
    /// How many tasks to run at once.
    pub cores: u32,
    /// Where to put the shuffle, if not beside the output.
    pub scratch: Option<PathBuf>,
    /// Where to keep compiled modules.
    pub cache: Option<PathBuf>,
}

/// Dropping it ends its processes and removes all but a committed output.
pub struct LocalGrid {
    /// Its one node, which the scheduler has yet to be told of.
    pub node: Node,
    /// The job's files.
    pub store: Arc<Local>,
    dispatcher: Dispatcher,
}

impl LocalGrid {
    /// Prepares to write `output`.
    pub fn start(machine: Machine, dispatcher: Dispatcher, output: &Path, overwrite: bool) -> Result<LocalGrid, Error> {
        let store = Arc::new(Local::new(output, overwrite)?);
        let Machine { program, cores, scratch, cache } = machine;
        let scratch = scratch.unwrap_or_else(|| store.beside_output().to_owned());
        let node = Node::start(Config { program, cores, scratch, cache, store: store.clone() }, dispatcher.reporter())?;
        Ok(LocalGrid { node, dispatcher, store })
    }

    /// Runs the job on whatever nodes the scheduler has.
    pub fn run(&self, job: &Job, tuning: Tuning, observer: &mut dyn Observer) -> Result<Summary, Error> {
        Driver { dispatcher: &self.dispatcher, store: &*self.store, tuning }.run(job, observer)
    }
}

impl Drop for LocalGrid {
    fn drop(&mut self) {
        self.dispatcher.stop();
    }
}
