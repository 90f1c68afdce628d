//! The thread that owns the scheduler: it turns messages into events, and actions into calls.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU32, AtomicU64, Ordering};
use std::sync::mpsc::{self, Receiver, Sender};
use std::time::{Duration, Instant};

use wasmill_core::{Action, Capacity, End, Event, Scheduler, Stage};
use wasmill_job::{AttemptId, Fault, JobId, NodeId, Report, Task};
use wasmill_model::Size;

/// Somewhere to run tasks. Neither call may block.
pub trait Node: Send {
    /// Runs a task, and tells the [`Reporter`] when it has ended.
    fn start(&self, attempt: AttemptId, task: Arc<Task>);

    /// Ends an attempt early. Its end must still be reported.
    fn cancel(&self, attempt: AttemptId);
}

/// A handle on a scheduler, which any number of jobs and nodes share.
#[derive(Clone)]
pub struct Dispatcher {
    /// Unbounded, but each running attempt and each job adds only a few messages a second.
    inbox: Sender<Message>,
    shared: Arc<Shared>,
}

#[derive(Default)]
struct Shared {
    nodes: AtomicU32,
    jobs: AtomicU64,
    stopped: AtomicBool,
}

/// How nodes answer.
#[derive(Clone)]
pub struct Reporter(Sender<Message>);

/// One job's line to the scheduler. Dropping it ends whatever the job still has running.
pub(crate) struct Session {
    job: JobId,
    inbox: Sender<Message>,
}

/// What a job hears of its newest stage. Silence, a closed channel, means that it was stopped.
pub(crate) enum Update {
    Advanced { task: usize, weight: u64 },
    Accepted { task: usize, report: Box<Report>, took: Duration },
    Retrying(Fault),
    StageDone,
    Failed(Fault),
    TooLarge(Size),
}

enum Message {
    NodeJoined(NodeId, Capacity, Box<dyn Node>),
    NodeLost(NodeId),
    Stage(JobId, Stage, Vec<Arc<Task>>, Sender<Update>),
    Advanced(AttemptId, u64),
    Ended(AttemptId, Result<Box<Report>, Fault>),
    JobEnded(JobId),
    Stop,
}

#[derive(Default)]
struct State {
    scheduler: Scheduler,
    nodes: BTreeMap<NodeId, Box<dyn Node>>,
    jobs: BTreeMap<JobId, Job>,
}

struct Job {
    stages: Vec<Vec<Arc<Task>>>,
    updates: Sender<Update>,
}

impl Dispatcher {
    /// Starts a scheduler with no nodes. It runs until [`Dispatcher::stop`].
    pub fn start() -> Dispatcher {
        let (inbox, messages) = mpsc::channel();
        std::thread::spawn(move || State::default().serve(&messages));
        Dispatcher { inbox, shared: Arc::default() }
    }

    /// For a node to answer with.
    pub fn reporter(&self) -> Reporter {
        Reporter(self.inbox.clone())
    }

    /// Starts giving work to a node.
    pub fn add_node(&self, capacity: Capacity, node: impl Node + 'static) -> NodeId {
        let id = NodeId(self.shared.nodes.fetch_add(1, Ordering::Relaxed));
        _ = self.inbox.send(Message::NodeJoined(id, capacity, Box::new(node)));
        id
    }

    /// Gives up on a node, and runs its work elsewhere.
    pub fn remove_node(&self, node: NodeId) {
        _ = self.inbox.send(Message::NodeLost(node));
    }

    /// Ends every job, present and future, with [`Error::Stopped`](crate::Error::Stopped).
    pub fn stop(&self) {
        self.shared.stopped.store(true, Ordering::Relaxed);
        _ = self.inbox.send(Message::Stop);
    }

    pub(crate) fn is_stopped(&self) -> bool {
        self.shared.stopped.load(Ordering::Relaxed)
    }

    pub(crate) fn session(&self) -> Session {
        Session { job: JobId(self.shared.jobs.fetch_add(1, Ordering::Relaxed)), inbox: self.inbox.clone() }
    }
}

impl Reporter {
    /// An attempt has done so much of its task's weight.
    pub fn advanced(&self, attempt: AttemptId, weight: u64) {
        _ = self.0.send(Message::Advanced(attempt, weight));
    }

    /// An attempt has ended.
    pub fn ended(&self, attempt: AttemptId, result: Result<Report, Fault>) {
        _ = self.0.send(Message::Ended(attempt, result.map(Box::new)));
    }
}

impl Session {
    pub fn add_stage(&self, stage: Stage, tasks: Vec<Arc<Task>>) -> Receiver<Update> {
        let (updates, receiver) = mpsc::channel();
        _ = self.inbox.send(Message::Stage(self.job, stage, tasks, updates));
        receiver
    }
}

impl Drop for Session {
    fn drop(&mut self) {
        _ = self.inbox.send(Message::JobEnded(self.job));
    }
}

impl State {
    fn serve(mut self, messages: &Receiver<Message>) {
        let (started, mut actions) = (Instant::now(), Vec::new());
        for message in messages.iter().take_while(|message| !matches!(message, Message::Stop)) {
            let mut result = None;
            if let Some(event) = self.take_in(message, &mut result) {
                self.scheduler.handle(started.elapsed(), event, &mut actions);
                actions.drain(..).for_each(|action| self.act(action, &mut result));
            }
        }
    }

    fn take_in(&mut self, message: Message, result: &mut Option<Result<Box<Report>, Fault>>) -> Option<Event> {
        Some(match message {
            Message::NodeJoined(id, capacity, node) => {
                self.nodes.insert(id, node);
                Event::NodeJoined(id, capacity)
            }
            Message::NodeLost(id) => {
                self.nodes.remove(&id);
                Event::NodeLost(id)
            }
            Message::Stage(job, stage, tasks, updates) => {
                let mut stages = self.jobs.remove(&job).map(|job| job.stages).unwrap_or_default();
                stages.push(tasks);
                self.jobs.insert(job, Job { stages, updates });
                Event::StageAdded(job, stage)
            }
            Message::Advanced(attempt, weight) => {
                let task = self.scheduler.task_of(attempt)?;
                if self.jobs.get(&task.job)?.stages.len() == task.stage as usize + 1 {
                    self.tell(task.job, Update::Advanced { task: task.index as usize, weight });
                }
                return None;
            }
            Message::Ended(attempt, ended) => Event::AttemptEnded(
                attempt,
                match result.insert(ended) {
                    Ok(_) => End::Done,
                    Err(Fault::Tenant(_)) => End::TenantFault,
                    Err(Fault::Grid(_)) => End::GridFault,
                    Err(Fault::SegmentLost(index)) => End::SegmentLost(*index),
                },
            ),
            Message::JobEnded(job) => {
                self.jobs.remove(&job);
                Event::JobEnded(job)
            }
            Message::Stop => return None,
        })
    }

    /// `result` is that of the attempt whose end led to the action.
    fn act(&self, action: Action, result: &mut Option<Result<Box<Report>, Fault>>) {
        match action {
            Action::Start(attempt, task, node) => {
                let task = &self.jobs[&task.job].stages[task.stage as usize][task.index as usize];
                self.nodes[&node].start(attempt, task.clone());
            }
            Action::Cancel(attempt, node) => self.nodes[&node].cancel(attempt),
            Action::Accept(task, took) => {
                let report = result.take().and_then(Result::ok).expect("only a report is accepted");
                self.tell(task.job, Update::Accepted { task: task.index as usize, report, took });
            }
            Action::JobFailed(job) => {
                self.tell(job, Update::Failed(result.take().and_then(Result::err).expect("only a fault fails a job")));
            }
            Action::Retry(job) => {
                self.tell(job, Update::Retrying(result.take().and_then(Result::err).expect("only a fault is retried")));
            }
            Action::StageDone(job) => self.tell(job, Update::StageDone),
            Action::JobTooLarge(job, largest) => self.tell(job, Update::TooLarge(largest)),
        }
    }

    fn tell(&self, job: JobId, update: Update) {
        // A job that no longer listens is about to end.
        _ = self.jobs[&job].updates.send(update);
    }
}
