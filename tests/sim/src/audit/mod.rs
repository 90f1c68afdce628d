//! Keeps books of its own on the scheduler, from its events and actions alone. This half enters the events.

mod actions;

use std::collections::BTreeMap;
use std::sync::Arc;

use wasmill_core::{Action, Capacity, End, Event, Queues, Scheduler, Source, Stage, TaskId, Terms};
use wasmill_job::AttemptId;
use wasmill_model::{JobId, NodeId, Size};

#[derive(Default)]
pub struct Audit {
    queues: Arc<Queues>,
    nodes: BTreeMap<NodeId, Capacity>,
    sessions: BTreeMap<JobId, Session>,
    attempts: BTreeMap<AttemptId, Attempt>,
    /// Counts events, to tell which of two things came first.
    clock: u64,
    /// The attempt that the present event ends, until an action has answered for it.
    ended: Option<(Attempt, End)>,
    /// Rare cases that the present event has reached.
    reached: Vec<&'static str>,
}

#[derive(Default)]
struct Session {
    terms: Terms,
    stages: Vec<(Stage, Vec<Task>)>,
    stages_done: usize,
    /// Whether a node has been known that could hold its tasks.
    has_fitted: bool,
}

#[derive(Clone, Copy, Default)]
struct Task {
    accepted: Option<u64>,
    /// Where its result is and since when, unless the scheduler has been told that it is lost.
    result: Option<(NodeId, u64)>,
    faults: u32,
}

#[derive(Clone, Copy)]
struct Attempt {
    task: TaskId,
    node: NodeId,
    memory: Size,
    is_urgent: bool,
    began: u64,
    is_cancelled: bool,
    has_slot: bool,
}

impl Audit {
    /// Panics if these actions are no right answer to the event. Returns the names of any rare cases that it was.
    pub fn check(&mut self, event: Event, actions: &[Action], scheduler: &Scheduler) -> Vec<&'static str> {
        self.clock += 1;
        match event {
            Event::NodeJoined(place, capacity, _) => _ = self.nodes.insert(place.0, capacity),
            Event::NodeLost(node) => self.lose_node(node),
            Event::StageAdded(session, stage) => self.add_stage(session, stage),
            Event::AttemptEnded(attempt, end) => self.end_attempt(attempt, end),
            Event::JobEnded(session) => _ = self.sessions.remove(&session),
            Event::Computed(attempt) => _ = self.attempts.entry(attempt).and_modify(|it| it.has_slot = false),
            Event::QueuesChanged(queues) => self.queues = queues,
            Event::TermsSet(session, terms) => self.sessions.entry(session).or_default().terms = terms,
            Event::Advanced(..) | Event::Burnt(..) | Event::Tick => {}
        }
        actions.iter().for_each(|&action| self.check_action(action, scheduler));
        self.check_nothing_is_owed();
        std::mem::take(&mut self.reached)
    }

    pub fn is_idle(&self) -> bool {
        self.attempts.is_empty()
    }

    pub fn stages_of(&self, session: JobId) -> u32 {
        self.sessions[&session].stages.len() as u32
    }

    fn lose_node(&mut self, node: NodeId) {
        self.nodes.remove(&node);
        self.attempts.retain(|_, attempt| attempt.node != node);
        let stages = self.sessions.values_mut().flat_map(|session| &mut session.stages);
        for task in stages.filter(|(stage, _)| stage.leaves_segments).flat_map(|(_, tasks)| tasks) {
            task.result.take_if(|(on, _)| *on == node);
        }
    }

    fn add_stage(&mut self, session: JobId, stage: Stage) {
        let mut tasks = vec![Task::default(); stage.weights.len()];
        for &(index, Source(on, digest)) in &stage.finished {
            let survives = !stage.leaves_segments || self.nodes.contains_key(&on);
            tasks[index as usize] = Task { accepted: Some(digest), result: survives.then_some((on, 0)), faults: 0 };
            self.reached.push(if survives { "recalled result" } else { "recalled result that is lost" });
        }
        let session = self.sessions.entry(session).or_default();
        session.has_fitted |= !stage.finished.is_empty() || self.nodes.values().any(|it| it.memory >= stage.memory);
        session.stages.push((stage, tasks));
    }

    fn end_attempt(&mut self, id: AttemptId, end: End) {
        let Some(attempt) = self.attempts.remove(&id).filter(|attempt| !attempt.is_cancelled) else { return };
        self.ended = Some((attempt, end));
        match end {
            End::Done(_) => {}
            End::TenantFault => self.reached.push("tenant's fault"),
            End::GridFault => self.task(attempt.task).faults += 1,
            End::SegmentLost(index) => self.lose_segments(attempt, index, false),
            End::SourceLost(index) => self.lose_segments(attempt, index, true),
        }
    }

    /// However many readers miss one result, that is one fault, and it says nothing of a later result.
    fn lose_segments(&mut self, reader: Attempt, index: u32, with_neighbours: bool) {
        let session = self.sessions.get_mut(&reader.task.job).expect("its attempts end with it");
        let writers = &mut session.stages[reader.task.stage as usize - 1].1;
        let Some((node, _)) = writers[index as usize].result.take_if(|(_, since)| *since <= reader.began) else {
            return self.reached.push("loss that was known");
        };
        writers[index as usize].faults += 1;
        for writer in writers.iter_mut().filter(|_| with_neighbours) {
            writer.result.take_if(|(on, since)| *on == node && *since <= reader.began);
        }
        self.reached.push(if with_neighbours { "lost source" } else { "lost segment" });
    }

    fn task(&mut self, id: TaskId) -> &mut Task {
        let session = self.sessions.get_mut(&id.job).unwrap_or_else(|| panic!("the job of {id:?} is over"));
        &mut session.stages[id.stage as usize].1[id.index as usize]
    }

    fn live(&self) -> impl Iterator<Item = &Attempt> {
        self.attempts.values().filter(|attempt| !attempt.is_cancelled)
    }
}

impl Session {
    fn has_all_results(&self) -> bool {
        self.stages.last().is_some_and(|(_, tasks)| tasks.iter().all(|task| task.result.is_some()))
    }

    fn is_between_stages(&self) -> bool {
        self.stages_done == self.stages.len()
    }
}
