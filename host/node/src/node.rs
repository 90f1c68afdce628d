//! The node itself: a thread and an executor for each core.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread::JoinHandle;
use std::time::Duration;

use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use wasmill_driver::{Capacity, Reporter};
use wasmill_files::{Contents, Workdir, at};
use wasmill_job::Fault;
use wasmill_model::{Size, UserId};

use crate::attempt::Slot;
use crate::modules::Modules;
use crate::process::{Interrupter, Process};
use crate::protocol::Access;
use crate::queue::{Queue, Turn};
use crate::side_files::SideFiles;
use crate::{Config, Link};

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
    /// Starts a node with nothing to do.
    pub fn start(config: Config) -> Result<Node, wasmill_files::Error> {
        // Each slot hands over segments by the hundred. Executors inherit this.
        let maximum = getrlimit(Resource::Nofile).maximum;
        _ = setrlimit(Resource::Nofile, Rlimit { current: maximum, maximum });
        std::fs::create_dir_all(&config.scratch).map_err(at(&config.scratch))?;
        let workdir = Workdir::new(&config.scratch)?;
        let scratch = workdir.path().canonicalize().map_err(at(&config.scratch))?;
        let side_files = SideFiles::new(&scratch).map_err(at(&config.scratch))?;
        // The one more checks a new job while the cores are busy.
        let slots = config.cores as usize + 1;
        let (queue, unconfined) = (Arc::new(Queue::new(slots)), AtomicBool::new(false));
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

    /// For a scheduler in this process to send it work by, on the files of `store`.
    pub fn link(&self, store: Arc<dyn Contents>, reporter: Reporter) -> Link {
        Link { queue: self.shared.queue.clone(), scratch: self.shared.scratch.clone(), store, reporter }
    }

    pub(crate) fn queue(&self) -> &Queue {
        &self.shared.queue
    }

    pub(crate) fn scratch(&self) -> &Path {
        &self.shared.scratch
    }

    /// Forgets the side files that a tenant has left idle so long, and returns their folders for removal.
    pub(crate) fn retire_side_files(&self, tenant: UserId, idle: std::time::Duration) -> Vec<PathBuf> {
        self.shared.side_files.retire(tenant, idle)
    }

    /// Deletes the native code and the side files of these tenants.
    pub(crate) fn erase(&self, tenants: &[UserId]) {
        self.shared.modules.erase(&self.shared, tenants);
        self.shared.side_files.erase(tenants);
    }

    /// Starts an executor, only to learn whether this system confines it.
    pub(crate) fn can_confine(&self) -> Result<bool, Fault> {
        let mut executor = Process::spawn(&self.shared.config.program, &Access::Nothing)?;
        executor.begin(Size::mib(1024), Duration::from_secs(60), &Interrupter::default())?;
        Ok(executor.is_confined())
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
    loop {
        let (task, mut provider) = match node.queue.take(index) {
            Turn::Run((_, task, provider)) => (task, provider),
            Turn::Evict => {
                slot.discard_executor();
                continue;
            }
            Turn::Close => return,
        };
        let result = slot.run(&task, &mut *provider);
        if node.queue.release(index, slot.tenant()) {
            slot.discard_executor();
        }
        provider.ended(result);
    }
}

/// That of the machine, or of this process's control group if that is less.
#[cfg(target_os = "linux")]
fn machine_memory() -> Size {
    let info = rustix::system::sysinfo();
    let group = std::fs::read_to_string("/proc/self/cgroup").unwrap_or_default();
    let groups =
        group.lines().filter_map(|line| line.strip_prefix("0::/")).flat_map(|group| Path::new(group).ancestors());
    let limit = |group| {
        std::fs::read_to_string(Path::new("/sys/fs/cgroup").join(group).join("memory.max")).ok()?.trim().parse().ok()
    };
    Size(groups.filter_map(limit).fold(info.totalram * u64::from(info.mem_unit), u64::min))
}

/// Only `run` works here, and its cores bound it well enough.
#[cfg(not(target_os = "linux"))]
fn machine_memory() -> Size {
    Size(u64::MAX)
}
