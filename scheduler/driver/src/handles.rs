//! How jobs and nodes reach the scheduler's thread.

use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::mpsc::{self, Receiver, Sender};
use std::sync::{Arc, Mutex};
use std::thread::JoinHandle;
use std::time::Duration;

use wasmill_core::{Capacity, Event, Meter, Place, Queues, Scheduler, Source, Stage, TaskId, Terms};
use wasmill_job::{AttemptId, Ceilings, Fault, JobId, NodeId, Report, Task, Why};

use crate::dispatch::{self, Message, NewStage, Shared, Update};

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
    /// For a task that reads segments, where each of their stage's is.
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

/// One run of one job.
#[derive(Clone)]
pub struct Session {
    number: JobId,
    inbox: Sender<Message>,
    shared: Arc<Shared>,
    pub(crate) ceilings: Ceilings,
    /// The number that its user knows the job by.
    pub(crate) job: JobId,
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
    pub fn add_node(&self, place: Place, capacity: Capacity, group: &str, node: impl Node + 'static) -> Membership {
        let joining = self.numbers.fetch_add(1, Ordering::Relaxed);
        _ = self.inbox.send(Message::NodeJoined(place, capacity, group.into(), joining, Box::new(node)));
        Membership(self.inbox.clone(), place.0, joining)
    }

    /// For a driver to run a job through, whose tasks may have no more than these ceilings.
    pub fn session(&self, terms: Terms, ceilings: Ceilings) -> Session {
        let (number, job) = (JobId(self.numbers.fetch_add(1, Ordering::Relaxed)), terms.id);
        let shared = Arc::new(Shared { terms: Mutex::new(terms), ..Shared::default() });
        Session { number, inbox: self.inbox.clone(), shared, ceilings, job }
    }

    /// Shares the nodes by these queues from now on.
    pub fn share_by(&self, queues: Arc<Queues>) {
        _ = self.inbox.send(Message::Event(Event::QueuesChanged(queues)));
    }

    /// Looks at the scheduler. This waits for its thread.
    pub fn ask<T: Default + Send + 'static>(&self, question: impl FnOnce(&Scheduler) -> T + Send + 'static) -> T {
        ask(&self.inbox, |scheduler, _| question(scheduler))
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
        _ = self.0.send(Message::Event(Event::Computed(attempt)));
    }

    /// An attempt has burnt so much fuel.
    pub fn burnt(&self, attempt: AttemptId, fuel: u64) {
        _ = self.0.send(Message::Event(Event::Burnt(attempt, fuel)));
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
        self.shared.is_stopped.store(true, Ordering::SeqCst);
        _ = self.inbox.send(Message::JobEnded(self.number));
    }

    /// Its attempts that are running, where, and for how long. This waits for the scheduler's thread.
    pub fn running(&self) -> Vec<(TaskId, NodeId, Duration)> {
        let number = self.number;
        ask(&self.inbox, move |scheduler, now| scheduler.running(now, number).collect())
    }

    /// What it is waiting for, once it has a stage. This waits for the scheduler's thread.
    pub fn why(&self) -> Option<Why> {
        let number = self.number;
        ask(&self.inbox, move |scheduler, _| scheduler.why(number))
    }

    /// Moves it to another queue, or gives it another priority.
    pub fn set_terms(&self, terms: Terms) {
        *self.shared.terms.lock().expect("no holder panics") = terms;
        _ = self.inbox.send(Message::Terms(self.number));
    }

    /// What it has cost so far.
    pub fn meter(&self) -> Meter {
        *self.shared.meter.lock().expect("no holder panics")
    }

    /// Stops it, and waits until its meter has stopped too.
    pub fn close(&self) {
        self.stop();
        ask(&self.inbox, |_, _| ())
    }

    pub(crate) fn is_stopped(&self) -> bool {
        self.shared.is_stopped.load(Ordering::SeqCst)
    }

    pub(crate) fn add_stage(&self, stage: Stage, tasks: Vec<Arc<Task>>) -> Receiver<Update> {
        let (updates, receiver) = mpsc::channel();
        let stage = NewStage { stage, tasks, updates, shared: self.shared.clone() };
        _ = self.inbox.send(Message::Stage(self.number, Box::new(stage)));
        receiver
    }
}

fn ask<T: Default + Send + 'static>(
    inbox: &Sender<Message>,
    question: impl FnOnce(&Scheduler, Duration) -> T + Send + 'static,
) -> T {
    let (answer, answered) = mpsc::channel();
    _ = inbox.send(Message::Ask(Box::new(move |scheduler, now| _ = answer.send(question(scheduler, now)))));
    answered.recv().unwrap_or_default()
}
