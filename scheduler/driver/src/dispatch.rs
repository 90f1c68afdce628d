//! The thread that owns the scheduler: it turns messages into events, and actions into calls.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{Receiver, RecvTimeoutError, Sender};
use std::time::{Duration, Instant};

use wasmill_core::{Action, Capacity, End, Event, Place, Scheduler, Source, Stage, TaskId};
use wasmill_job::{AttemptId, Fault, JobId, NodeId, Report, Task};
use wasmill_model::Size;

use crate::{Dispatch, Node};

/// How often stragglers are looked for.
const TICK: Duration = Duration::from_millis(250);

/// What a job hears of its newest stage. Silence, a closed channel, means that it was stopped.
pub enum Update {
    Advanced { task: usize, weight: u64 },
    Accepted { task: usize, report: Box<Report>, node: NodeId, took: Duration },
    Moved(TaskId, NodeId),
    Retrying(TaskId, NodeId, Fault),
    StageDone,
    Failed(Fault),
    TooLarge(Size),
    Diverged(TaskId, NodeId),
}

/// A job is known here by the number of its session, since one job may have several in turn.
pub enum Message {
    NodeJoined(Place, Capacity, u64, Box<dyn Node>),
    NodeLost(NodeId, u64),
    Stage(JobId, Box<NewStage>),
    Advanced(AttemptId, u64),
    Computed(AttemptId),
    Ended(AttemptId, Result<Box<Report>, Fault>),
    Running(JobId, Sender<Vec<(TaskId, NodeId, Duration)>>),
    JobEnded(JobId),
    Stop,
}

pub struct NewStage {
    pub job: JobId,
    pub stage: Stage,
    pub tasks: Vec<Arc<Task>>,
    pub updates: Sender<Update>,
    pub is_stopped: Arc<AtomicBool>,
}

#[derive(Default)]
struct State {
    scheduler: Scheduler,
    /// Each with the number of its joining.
    nodes: BTreeMap<NodeId, (u64, Box<dyn Node>)>,
    jobs: BTreeMap<JobId, Job>,
    now: Duration,
}

struct Job {
    id: JobId,
    stages: Vec<Vec<Arc<Task>>>,
    /// Shared by its reduces, until a segment moves.
    sources: Option<Arc<[Source]>>,
    updates: Sender<Update>,
}

/// The attempt whose end is being handled.
struct Ended {
    attempt: Option<(TaskId, NodeId)>,
    result: Result<Box<Report>, Fault>,
}

pub fn serve(messages: &Receiver<Message>) {
    let (mut state, started, mut ticked) = (State::default(), Instant::now(), Duration::ZERO);
    loop {
        let message = messages.recv_timeout(TICK);
        state.now = started.elapsed();
        match message {
            Ok(Message::Stop) | Err(RecvTimeoutError::Disconnected) => return,
            Ok(message) => state.take_in(message),
            Err(RecvTimeoutError::Timeout) => {}
        }
        if state.now >= ticked + TICK {
            ticked = state.now;
            state.handle(Event::Tick, None);
        }
    }
}

impl State {
    fn take_in(&mut self, message: Message) {
        match message {
            Message::NodeJoined(place, capacity, joining, node) => {
                if self.nodes.contains_key(&place.0) {
                    self.handle(Event::NodeLost(place.0), None);
                }
                self.nodes.insert(place.0, (joining, node));
                self.handle(Event::NodeJoined(place, capacity), None);
            }
            Message::NodeLost(id, joining) if self.nodes.get(&id).is_some_and(|node| node.0 == joining) => {
                self.nodes.remove(&id);
                self.handle(Event::NodeLost(id), None);
            }
            Message::Stage(session, new) if !new.is_stopped.load(Ordering::SeqCst) => {
                let mut stages = self.jobs.remove(&session).map(|job| job.stages).unwrap_or_default();
                stages.push(new.tasks);
                self.jobs.insert(session, Job { id: new.job, stages, sources: None, updates: new.updates });
                self.handle(Event::StageAdded(session, new.stage), None);
            }
            Message::Advanced(attempt, weight) => {
                if let Some((task, _)) = self.scheduler.task_of(attempt)
                    && self.jobs[&task.job].stages.len() == task.stage as usize + 1
                {
                    self.tell(task.job, Update::Advanced { task: task.index as usize, weight });
                }
                self.handle(Event::Advanced(attempt, weight), None);
            }
            Message::Computed(attempt) => self.handle(Event::Computed(attempt), None),
            Message::Ended(attempt, result) => {
                let end = match &result {
                    Ok(report) => End::Done(report.digest),
                    Err(Fault::Tenant(_)) => End::TenantFault,
                    Err(Fault::Grid(_)) => End::GridFault,
                    Err(Fault::SegmentLost(index)) => End::SegmentLost(*index),
                    Err(Fault::SourceLost(index)) => End::SourceLost(*index),
                };
                let ended = Ended { attempt: self.scheduler.task_of(attempt), result };
                self.handle(Event::AttemptEnded(attempt, end), Some(ended));
            }
            Message::Running(session, answer) => _ = answer.send(self.scheduler.running(self.now, session).collect()),
            Message::JobEnded(session) => {
                self.jobs.remove(&session);
                self.handle(Event::JobEnded(session), None);
            }
            Message::NodeLost(..) | Message::Stage(..) | Message::Stop => {}
        }
    }

    fn handle(&mut self, event: Event, mut ended: Option<Ended>) {
        let mut actions = Vec::new();
        self.scheduler.handle(self.now, event, &mut actions);
        for action in actions {
            let mut result = || ended.take().expect("only the end of an attempt leads to this, and once");
            match action {
                Action::Start(attempt, task, node) => self.start(attempt, task, node),
                Action::Cancel(attempt, node) => self.nodes[&node].1.cancel(attempt),
                Action::Accept(task, node, took) => {
                    let report = result().result.expect("only a report is accepted");
                    self.tell(task.job, Update::Accepted { task: task.index as usize, report, node, took });
                }
                Action::Moved(task, node) => {
                    self.jobs.entry(task.job).and_modify(|job| job.sources = None);
                    self.tell(task.job, Update::Moved(task, node));
                }
                Action::JobFailed(job) => {
                    self.tell(job, Update::Failed(result().result.expect_err("only a fault fails a job")))
                }
                Action::Retry(job) => {
                    if let Ended { attempt: Some((task, node)), result: Err(fault) } = result() {
                        self.tell(job, Update::Retrying(task, node, fault));
                    }
                }
                Action::StageDone(job) => self.tell(job, Update::StageDone),
                Action::JobTooLarge(job, largest) => self.tell(job, Update::TooLarge(largest)),
                Action::Diverged(task, node) => self.tell(task.job, Update::Diverged(task, node)),
                Action::SetAside(node) => self.nodes[&node].1.set_aside(),
            }
        }
    }

    fn start(&mut self, attempt: AttemptId, id: TaskId, node: NodeId) {
        let job = self.jobs.get_mut(&id.job).expect("the scheduler forgets a job when we do");
        let tasks = &job.stages[id.stage as usize];
        let task = tasks[id.index as usize].clone();
        let sources = matches!(task.work, wasmill_job::Work::Reduce(_))
            .then(|| job.sources.get_or_insert_with(|| self.scheduler.sources(id).unwrap_or_default().into()).clone());
        self.nodes[&node].1.start(Dispatch {
            attempt,
            job: job.id,
            index: id.index,
            among: tasks.len(),
            task,
            sources,
        });
    }

    fn tell(&self, job: JobId, update: Update) {
        // A job that no longer listens is about to end.
        _ = self.jobs[&job].updates.send(update);
    }
}
