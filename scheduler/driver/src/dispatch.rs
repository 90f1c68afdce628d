//! The thread that owns the scheduler: it turns messages into events, and actions into calls.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{Receiver, RecvTimeoutError, Sender};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use wasmill_core::{Action, Capacity, End, Event, Meter, Place, Scheduler, Source, Stage, TaskId, Terms};
use wasmill_job::{AttemptId, Ending, Fault, JobId, NodeId, Report, Task};
use wasmill_model::Size;

use crate::{Dispatch, Node};

/// How often stragglers are looked for, and what is owed is taken back.
const TICK: Duration = Duration::from_millis(250);

/// What a job hears of its newest stage. Silence, a closed channel, means that it was stopped.
pub enum Update {
    Advanced { task: usize, weight: u64 },
    Accepted { task: usize, report: Box<Report>, node: NodeId, took: Duration },
    Moved(TaskId, NodeId),
    Retrying(TaskId, NodeId, Fault),
    Abandoned(TaskId, NodeId, Duration, Ending),
    StageDone,
    Failed(Fault),
    TooLarge(Size),
    Diverged(TaskId, NodeId),
}

/// A job is known here by the number of its session, since one job may have several in turn.
pub enum Message {
    NodeJoined(Place, Capacity, String, u64, Box<dyn Node>),
    NodeLost(NodeId, u64),
    Stage(JobId, Box<NewStage>),
    /// A session's terms have changed.
    Terms(JobId),
    Advanced(AttemptId, u64),
    Ended(AttemptId, Result<Box<Report>, Fault>),
    JobEnded(JobId),
    /// One that needs nothing done here.
    Event(Event),
    Ask(Question),
    Stop,
}

pub type Question = Box<dyn FnOnce(&Scheduler, Duration) + Send>;

/// What a session and this thread both see.
#[derive(Default)]
pub struct Shared {
    pub is_stopped: AtomicBool,
    pub terms: Mutex<Terms>,
    pub meter: Mutex<Meter>,
}

pub struct NewStage {
    pub stage: Stage,
    pub tasks: Vec<Arc<Task>>,
    pub updates: Sender<Update>,
    pub shared: Arc<Shared>,
}

#[derive(Default)]
struct State {
    scheduler: Scheduler,
    /// Each with the number of its joining.
    nodes: BTreeMap<NodeId, (u64, Box<dyn Node>)>,
    jobs: BTreeMap<JobId, Job>,
    /// Those that have not been cancelled, and when each began.
    attempts: BTreeMap<AttemptId, (TaskId, NodeId, Duration)>,
    now: Duration,
}

struct Job {
    id: JobId,
    shared: Arc<Shared>,
    stages: Vec<Vec<Arc<Task>>>,
    /// Shared by the tasks of one stage, until a segment moves.
    sources: Option<(u32, Arc<[Source]>)>,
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

impl Shared {
    fn terms(&self) -> Terms {
        self.terms.lock().expect("no holder panics").clone()
    }
}

impl State {
    fn take_in(&mut self, message: Message) {
        match message {
            Message::NodeJoined(place, capacity, group, joining, node) => {
                if self.nodes.contains_key(&place.0) {
                    self.lose(place.0);
                }
                self.nodes.insert(place.0, (joining, node));
                self.handle(Event::NodeJoined(place, capacity, group), None);
            }
            Message::NodeLost(id, joining) if self.nodes.get(&id).is_some_and(|node| node.0 == joining) => {
                self.nodes.remove(&id);
                self.lose(id);
            }
            Message::Stage(session, new) if !new.shared.is_stopped.load(Ordering::SeqCst) => {
                let NewStage { stage, tasks, updates, shared } = *new;
                let (mut stages, terms) =
                    (self.jobs.remove(&session).map(|job| job.stages).unwrap_or_default(), shared.terms());
                stages.push(tasks);
                self.jobs.insert(session, Job { id: terms.id, shared, stages, sources: None, updates });
                if !self.scheduler.has(session) {
                    self.handle(Event::TermsSet(session, terms), None);
                }
                self.handle(Event::StageAdded(session, stage), None);
            }
            Message::Terms(session) if self.scheduler.has(session) => {
                self.handle(Event::TermsSet(session, self.jobs[&session].shared.terms()), None);
            }
            Message::Advanced(attempt, weight) => {
                if let Some((task, _)) = self.scheduler.task_of(attempt)
                    && self.jobs[&task.job].stages.len() == task.stage as usize + 1
                {
                    self.tell(task.job, Update::Advanced { task: task.index as usize, weight });
                }
                self.handle(Event::Advanced(attempt, weight), None);
            }
            Message::Event(event) => self.handle(event, None),
            Message::Ended(attempt, result) => {
                result.iter().for_each(|report| self.handle(Event::Burnt(attempt, report.usage.fuel), None));
                let end = match &result {
                    Ok(report) => End::Done(report.digest),
                    Err(Fault::Tenant(_)) => End::TenantFault,
                    Err(Fault::Grid(_)) => End::GridFault,
                    Err(Fault::SegmentLost(index)) => End::SegmentLost(*index),
                    Err(Fault::SourceLost(index)) => End::SourceLost(*index),
                };
                match result {
                    Ok(_) => _ = self.attempts.remove(&attempt),
                    Err(_) => self.abandon(attempt, Ending::Failed),
                }
                let ended = Ended { attempt: self.scheduler.task_of(attempt), result };
                self.handle(Event::AttemptEnded(attempt, end), Some(ended));
            }
            Message::Ask(question) => question(&self.scheduler, self.now),
            Message::JobEnded(session) => {
                self.handle(Event::JobEnded(session), None);
                self.jobs.remove(&session);
            }
            Message::NodeLost(..) | Message::Stage(..) | Message::Terms(_) | Message::Stop => {}
        }
    }

    fn handle(&mut self, event: Event, mut ended: Option<Ended>) {
        let (mut actions, mut ending) = (Vec::new(), Ending::Stopped);
        self.scheduler.handle(self.now, event, &mut actions);
        for action in actions {
            let mut result = || ended.take().expect("only the end of an attempt leads to this, and once");
            match action {
                Action::Start(attempt, task, node) => self.start(attempt, task, node),
                Action::Cancel(attempt, node) => {
                    self.nodes[&node].1.cancel(attempt);
                    self.abandon(attempt, std::mem::replace(&mut ending, Ending::Stopped));
                }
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
                Action::Preempted(_) => ending = Ending::Preempted,
                Action::Metered(job, meter) => *self.jobs[&job].shared.meter.lock().expect("no holder panics") = meter,
            }
        }
    }

    fn lose(&mut self, node: NodeId) {
        let lost = Vec::from_iter(self.attempts.iter().filter(|(_, it)| it.1 == node).map(|(attempt, _)| *attempt));
        lost.into_iter().for_each(|attempt| self.abandon(attempt, Ending::Failed));
        self.handle(Event::NodeLost(node), None);
    }

    fn abandon(&mut self, attempt: AttemptId, ending: Ending) {
        if let Some((task, node, began)) = self.attempts.remove(&attempt) {
            self.tell(task.job, Update::Abandoned(task, node, self.now - began, ending));
        }
    }

    fn start(&mut self, attempt: AttemptId, id: TaskId, node: NodeId) {
        self.attempts.insert(attempt, (id, node, self.now));
        let job = self.jobs.get_mut(&id.job).expect("the scheduler forgets a job when we do");
        let tasks = &job.stages[id.stage as usize];
        let task = tasks[id.index as usize].clone();
        job.sources.take_if(|(stage, _)| *stage != id.stage);
        let look_up = || (id.stage, self.scheduler.sources(id).unwrap_or_default().into());
        let sources = task.reads_segments().then(|| job.sources.get_or_insert_with(look_up).1.clone());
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
