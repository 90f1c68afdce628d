//! The node itself: a thread and an executor for each core, fed from one queue.

use std::collections::VecDeque;
use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Condvar, Mutex, MutexGuard};
use std::thread::JoinHandle;

use wasmill_driver::{Capacity, Reporter};
use wasmill_files::Workdir;
use wasmill_job::{AttemptId, Fault, Task};
use wasmill_model::Size;

use crate::Config;
use crate::attempt::Slot;
use crate::modules::Modules;
use crate::process::Interrupter;
use crate::side_files::SideFiles;

/// A running node. Dropping it ends its executors and removes its scratch folder.
pub struct Node {
    shared: Arc<Shared>,
    threads: Vec<JoinHandle<()>>,
    _scratch: Workdir,
}

/// The scheduler's way to a node.
#[derive(Clone)]
pub struct Link(Arc<Shared>);

/// What a node's slots share.
pub(crate) struct Shared {
    pub config: Config,
    pub scratch: PathBuf,
    pub modules: Modules,
    pub side_files: SideFiles,
    pub reporter: Reporter,
    pub unconfined: AtomicBool,
    interrupters: Vec<Interrupter>,
    queue: Mutex<Queue>,
    work_arrived: Condvar,
}

#[derive(Default)]
struct Queue {
    /// The scheduler sends no more than there are slots.
    waiting: VecDeque<(AttemptId, Arc<Task>)>,
    running: Vec<Option<AttemptId>>,
    /// Idle slots, the latest last. Its executor is warm, so it gets the next task.
    idle: Vec<usize>,
    closed: bool,
}

impl Node {
    /// Starts a node that answers to `reporter`.
    pub fn start(config: Config, reporter: Reporter) -> Result<Node, wasmill_files::Error> {
        let scratch = Workdir::new(&config.scratch)?;
        let (cores, path) = (
            config.cores as usize,
            scratch.path().canonicalize().map_err(wasmill_files::at(&config.scratch))?,
        );
        let shared = Arc::new(Shared {
            modules: Modules::default(),
            side_files: SideFiles::new(&path).map_err(wasmill_files::at(&config.scratch))?,
            scratch: path,
            config,
            reporter,
            unconfined: AtomicBool::new(false),
            interrupters: (0..cores).map(|_| Interrupter::default()).collect(),
            queue: Mutex::new(Queue {
                running: vec![None; cores],
                idle: (0..cores).rev().collect(),
                ..Queue::default()
            }),
            work_arrived: Condvar::new(),
        });
        let start = |slot| {
            let shared = shared.clone();
            std::thread::spawn(move || shared.serve(slot))
        };
        Ok(Node { threads: (0..cores).map(start).collect(), shared, _scratch: scratch })
    }

    /// What to tell the scheduler that it can run.
    pub fn capacity(&self) -> Capacity {
        Capacity { cores: self.shared.config.cores, memory: machine_memory() }
    }

    /// For the scheduler to send it work by.
    pub fn link(&self) -> Link {
        Link(self.shared.clone())
    }

    /// Whether this system has let every executor so far give up its access to files and sockets.
    pub fn is_confined(&self) -> bool {
        !self.shared.unconfined.load(Ordering::Relaxed)
    }
}

impl Drop for Node {
    fn drop(&mut self) {
        self.shared.queue().closed = true;
        self.shared.work_arrived.notify_all();
        self.shared.interrupters.iter().for_each(Interrupter::interrupt);
        self.threads.drain(..).for_each(|thread| _ = thread.join());
    }
}

impl wasmill_driver::Node for Link {
    fn start(&self, attempt: AttemptId, task: Arc<Task>) {
        self.0.queue().waiting.push_back((attempt, task));
        self.0.work_arrived.notify_all();
    }

    fn cancel(&self, attempt: AttemptId) {
        let mut queue = self.0.queue();
        if let Some(slot) = queue.running.iter().position(|running| *running == Some(attempt)) {
            self.0.interrupters[slot].interrupt();
        } else if let Some(place) = queue.waiting.iter().position(|(waiting, _)| *waiting == attempt) {
            queue.waiting.remove(place);
            self.0.reporter.ended(attempt, Err(Fault::Grid("it was cancelled".to_owned())));
        }
    }
}

impl Shared {
    fn serve(&self, index: usize) {
        let interrupter = &self.interrupters[index];
        let mut slot = Slot::new(self, interrupter);
        while let Some((attempt, task)) = self.next(index) {
            let result = slot.run(attempt, &task);
            let mut queue = self.queue();
            queue.running[index] = None;
            queue.idle.push(index);
            if interrupter.reset() {
                slot.discard_executor();
            }
            self.reporter.ended(attempt, result);
        }
    }

    fn next(&self, slot: usize) -> Option<(AttemptId, Arc<Task>)> {
        let not_yet = |queue: &mut Queue| {
            !queue.closed && (queue.waiting.is_empty() || queue.idle.last() != Some(&slot))
        };
        let mut queue = self.work_arrived.wait_while(self.queue(), not_yet).expect("no holder panics");
        let next = queue.waiting.pop_front().filter(|_| !queue.closed)?;
        queue.idle.pop();
        queue.running[slot] = Some(next.0);
        if !queue.waiting.is_empty() {
            self.work_arrived.notify_all();
        }
        Some(next)
    }

    fn queue(&self) -> MutexGuard<'_, Queue> {
        self.queue.lock().expect("no holder panics")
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
