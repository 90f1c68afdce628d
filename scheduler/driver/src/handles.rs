//! How jobs and nodes reach the scheduler's thread.

use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::mpsc::{self, Receiver, Sender};
use std::sync::{Arc, Mutex};
use std::thread::JoinHandle;
use std::time::Duration;

use wasmill_core::{Capacity, Place, Source, Stage, TaskId};
use wasmill_job::{AttemptId, Fault, JobId, NodeId, Report, Task};

use crate::dispatch::{self, Message, NewStage, Update};

/// Somewhere to run tasks. No call may block.
pub trait Node: Send {
    /// Runs a task, and tells the [`Reporter`] when it has ended.
    fn start(&self, dispatch: Dispatch);

    /// Ends an attempt early. Its end must still be reported.
    fn cancel(&self, attempt: AttemptId);

    /// Hears that it will get no work for a while, because it keeps failing what others can do.
    fn set_aside(&self) {}
}

/// One attempt, for a node to run.
pub struct Dispatch {
    /// What to report it as.
    pub attempt: AttemptId,
    /// Whose it is.
    pub job: JobId,
    /// Its place in its stage.
    pub index: u32,
    /// How many tasks that has.
    pub among: usize,
    /// The task.
    pub task: Arc<Task>,
    /// For a reduce, where each segment is.
    pub sources: Option<Arc<[Source]>>,
}

/// A handle on a scheduler, which any number of jobs and nodes share.
#[derive(Clone)]
pub struct Dispatcher {
    /// Unbounded, but each running attempt and each job adds only a few messages a second.
    inbox: Sender<Message>,
    numbers: Arc<AtomicU64>,
    thread: Arc<Mutex<Option<JoinHandle<()>>>>,
}

/// How nodes answer.
#[derive(Clone)]
pub struct Reporter(Sender<Message>);

/// Keeps a node in the scheduler. Dropping it gives up on the node, unless that has joined again since.
pub struct Membership(Sender<Message>, NodeId, u64);

/// One run of one job. Those that were begun earlier get free cores first.
#[derive(Clone)]
pub struct Session {
    job: JobId,
    number: JobId,
    inbox: Sender<Message>,
    is_stopped: Arc<AtomicBool>,
}

impl Dispatcher {
    /// Starts a scheduler with no nodes. It runs until [`Dispatcher::stop`].
    pub fn start() -> Dispatcher {
        let (inbox, messages) = mpsc::channel();
        let thread = std::thread::spawn(move || dispatch::serve(&messages));
        Dispatcher { inbox, numbers: Arc::default(), thread: Arc::new(Mutex::new(Some(thread))) }
    }

    /// For a node to answer with.
    pub fn reporter(&self) -> Reporter {
        Reporter(self.inbox.clone())
    }

    /// Starts giving work to a node. If it was there already, what it had is lost.
    pub fn add_node(&self, place: Place, capacity: Capacity, node: impl Node + 'static) -> Membership {
        let joining = self.numbers.fetch_add(1, Ordering::Relaxed);
        _ = self.inbox.send(Message::NodeJoined(place, capacity, joining, Box::new(node)));
        Membership(self.inbox.clone(), place.0, joining)
    }

    /// For a driver to run `job` through.
    pub fn session(&self, job: JobId) -> Session {
        let number = JobId(self.numbers.fetch_add(1, Ordering::Relaxed));
        Session { job, number, inbox: self.inbox.clone(), is_stopped: Arc::default() }
    }

    /// Ends the scheduler's thread, and waits until it has let go of its nodes and all that they hold.
    pub fn stop(&self) {
        _ = self.inbox.send(Message::Stop);
        _ = self.thread.lock().expect("no holder panics").take().map(JoinHandle::join);
    }
}

impl Reporter {
    /// An attempt has done so much of its task's weight.
    pub fn advanced(&self, attempt: AttemptId, weight: u64) {
        _ = self.0.send(Message::Advanced(attempt, weight));
    }

    /// An attempt has left its slot, and only waits for its output to be stored.
    pub fn computed(&self, attempt: AttemptId) {
        _ = self.0.send(Message::Computed(attempt));
    }

    /// An attempt has ended.
    pub fn ended(&self, attempt: AttemptId, result: Result<Report, Fault>) {
        _ = self.0.send(Message::Ended(attempt, result.map(Box::new)));
    }
}

impl Drop for Membership {
    fn drop(&mut self) {
        _ = self.0.send(Message::NodeLost(self.1, self.2));
    }
}

impl Session {
    /// Ends whatever it has running, and has its driver return [`Error::Stopped`](crate::Error::Stopped).
    pub fn stop(&self) {
        self.is_stopped.store(true, Ordering::SeqCst);
        _ = self.inbox.send(Message::JobEnded(self.number));
    }

    /// Its attempts that are running, where, and for how long. This waits for the scheduler's thread.
    pub fn running(&self) -> Vec<(TaskId, NodeId, Duration)> {
        let (answer, answered) = mpsc::channel();
        _ = self.inbox.send(Message::Running(self.number, answer));
        answered.recv().unwrap_or_default()
    }

    pub(crate) fn is_stopped(&self) -> bool {
        self.is_stopped.load(Ordering::SeqCst)
    }

    pub(crate) fn add_stage(&self, stage: Stage, tasks: Vec<Arc<Task>>) -> Receiver<Update> {
        let ((updates, receiver), is_stopped) = (mpsc::channel(), self.is_stopped.clone());
        let stage = NewStage { job: self.job, stage, tasks, updates, is_stopped };
        _ = self.inbox.send(Message::Stage(self.number, Box::new(stage)));
        receiver
    }
}
