//! A grid of one node, within this process, for one job on local files.

use std::collections::BTreeMap;
use std::num::NonZero;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use wasmill_driver::{Dispatcher, Driver, Error, Observer, Place, Session, Tuning};
use wasmill_files::Local;
use wasmill_job::{DEFAULT_NODE_GROUP, Job, NodeId, Summary};
use wasmill_model::Language;
use wasmill_node::{Config, Link, Node};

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
    /// The interpreters that the job needs.
    pub interpreters: BTreeMap<Language, PathBuf>,
}

/// Dropping it ends its processes and removes all but a committed output.
pub struct LocalGrid {
    /// Its one node.
    pub node: Node,
    /// The job's files.
    pub store: Arc<Local>,
    dispatcher: Dispatcher,
}

impl LocalGrid {
    /// Prepares to write `output`.
    pub fn start(machine: Machine, dispatcher: Dispatcher, output: &Path, overwrite: bool) -> Result<LocalGrid, Error> {
        let Machine { program, cores, scratch, cache, interpreters } = machine;
        let mut store = Local::new(output, overwrite, scratch.as_deref())?;
        store.interpreters = interpreters;
        let store = Arc::new(store);
        let scratch = scratch.unwrap_or_else(|| store.beside_output().to_owned());
        Ok(LocalGrid { node: Node::start(Config { program, cores, scratch, cache })?, dispatcher, store })
    }

    /// The way to its node.
    pub fn link(&self) -> Link {
        self.node.link(self.store.clone(), self.dispatcher.reporter())
    }

    /// Runs the job, on the node that `link` leads to.
    pub fn run(
        &self,
        (job, tuning): (&Job, Tuning),
        session: &Session,
        link: impl wasmill_driver::Node + 'static,
        observer: &mut dyn Observer,
    ) -> Result<Summary, Error> {
        let _member = self.dispatcher.add_node(Place(NodeId(0), 0), self.node.capacity(), DEFAULT_NODE_GROUP, link);
        Driver { session, store: &*self.store, tuning }.run(job, observer)
    }
}

impl Drop for LocalGrid {
    fn drop(&mut self) {
        self.dispatcher.stop();
        self.store.close();
    }
}

/// A scheduler, and the session of its one job.
pub fn scheduler() -> (Dispatcher, Session) {
    let dispatcher = Dispatcher::start();
    let session = dispatcher.session(Default::default(), Default::default());
    (dispatcher, session)
}

/// This very program, even after an upgrade has replaced its file.
pub(crate) fn own_program() -> std::io::Result<PathBuf> {
    if cfg!(target_os = "linux") { Ok("/proc/self/exe".into()) } else { std::env::current_exe() }
}

pub(crate) fn all_cores() -> u32 {
    std::thread::available_parallelism().map_or(1, NonZero::get) as u32
}
