//! The node itself: a thread and an executor for each core.

use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread::JoinHandle;

use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use wasmill_driver::{Capacity, Reporter};
use wasmill_files::{Workdir, at};
use wasmill_model::Size;

use crate::Config;
use crate::attempt::Slot;
use crate::modules::Modules;
use crate::queue::{Link, Queue};
use crate::side_files::SideFiles;

/// A running node. Dropping it ends its executors and removes its scratch folder.
pub struct Node {
    shared: Arc<Shared>,
    threads: Vec<JoinHandle<()>>,
    _scratch: Workdir,
}

/// What a node's slots share.
pub(crate) struct Shared {
    pub config: Config,
    pub scratch: PathBuf,
    pub modules: Modules,
    pub side_files: SideFiles,
    pub queue: Arc<Queue>,
    pub unconfined: AtomicBool,
}

impl Node {
    /// Starts a node that answers to `reporter`.
    pub fn start(config: Config, reporter: Reporter) -> Result<Node, wasmill_files::Error> {
        // Each slot hands over segments by the hundred. Executors inherit this.
        let maximum = getrlimit(Resource::Nofile).maximum;
        _ = setrlimit(Resource::Nofile, Rlimit { current: maximum, maximum });
        std::fs::create_dir_all(&config.scratch).map_err(at(&config.scratch))?;
        let workdir = Workdir::new(&config.scratch)?;
        let scratch = workdir.path().canonicalize().map_err(at(&config.scratch))?;
        let side_files = SideFiles::new(&scratch).map_err(at(&config.scratch))?;
        let slots = config.cores as usize;
        let (queue, unconfined) = (Arc::new(Queue::new(slots, reporter)), AtomicBool::new(false));
        let shared = Arc::new(Shared { config, scratch, modules: Modules::default(), side_files, queue, unconfined });
        let start = |slot| {
            let shared = shared.clone();
            std::thread::spawn(move || serve(&shared, slot))
        };
        Ok(Node { threads: (0..slots).map(start).collect(), shared, _scratch: workdir })
    }

    /// What to tell the scheduler that it can run.
    pub fn capacity(&self) -> Capacity {
        Capacity { cores: self.shared.config.cores, memory: machine_memory() }
    }

    /// For the scheduler to send it work by.
    pub fn link(&self) -> Link {
        Link(self.shared.queue.clone())
    }

    /// Whether this system has let every executor so far give up its access to files and sockets.
    pub fn is_confined(&self) -> bool {
        !self.shared.unconfined.load(Ordering::Relaxed)
    }
}

impl Drop for Node {
    fn drop(&mut self) {
        self.shared.queue.close();
        self.threads.drain(..).for_each(|thread| _ = thread.join());
    }
}

fn serve(node: &Shared, index: usize) {
    let mut slot = Slot::new(node, &node.queue.interrupters[index]);
    while let Some((attempt, task)) = node.queue.take(index) {
        let result = slot.run(attempt, &task);
        if node.queue.release(index) {
            slot.discard_executor();
        }
        node.queue.reporter.ended(attempt, result);
    }
}

#[cfg(target_os = "linux")]
fn machine_memory() -> Size {
    let info = rustix::system::sysinfo();
    Size(info.totalram * u64::from(info.mem_unit))
}

/// Only `run` works here, and its cores bound it well enough.
#[cfg(not(target_os = "linux"))]
fn machine_memory() -> Size {
    Size(u64::MAX)
}
