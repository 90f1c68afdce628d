//! Stands in for the driver and the dispatcher: adds stages, carries out actions, keeps journals and commits.

use std::collections::BTreeMap;
use std::time::Duration;

use wasmill_core::{Action, Event, Source, Stage, TaskId};
use wasmill_model::{JobId, NodeId};

use crate::network::Order;
use crate::node::{Assignment, digest_of};
use crate::plan::{JobPlan, Kind};
use crate::world::{Millis, World};

pub struct Job {
    pub plan: JobPlan,
    pub state: State,
    journal: Journal,
    /// What a new coordinator would find. Entries are written in order, so it is always an earlier journal.
    synced: Journal,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum State {
    Waiting,
    Running(JobId),
    /// At this time its driver adds that stage, or commits if there is none.
    Planning(JobId, Millis, u32),
    Committed,
    Failed,
}

/// By stage and index: each task's result, and a digest of the segments that it read.
type Journal = BTreeMap<(u32, u32), (Source, u64)>;

impl Job {
    pub fn new(plan: JobPlan) -> Job {
        Job { plan, state: State::Waiting, journal: Journal::new(), synced: Journal::new() }
    }

    pub fn has_ended(&self) -> bool {
        matches!(self.state, State::Committed | State::Failed)
    }

    /// The time that one core needs to do it twice, as it must if a map then comes out differently.
    pub fn work(&self) -> Millis {
        2 * self.plan.stages.iter().flat_map(|(_, weights)| weights).sum::<Millis>()
    }

    pub fn lose_coordinator(&mut self) {
        if !self.has_ended() {
            (self.state, self.journal) = (State::Waiting, self.synced.clone());
        }
    }

    fn results(&self, stage: u32) -> impl Iterator<Item = (u32, &(Source, u64))> {
        self.journal.range((stage, 0)..(stage + 1, 0)).map(|(&(_, index), result)| (index, result))
    }

    fn check_output(&self) {
        for (stage, (kind, weights)) in (0..).zip(&self.plan.stages) {
            assert_eq!(self.results(stage).count(), weights.len(), "a job was committed without all its results");
            if *kind == Kind::Reduce {
                let segments = digest_of(self.results(stage - 1).map(|(_, result)| &result.0));
                let agree = self.results(stage).all(|(_, result)| result.1 == segments);
                assert!(agree, "the reduces of a committed job read different segments");
            }
        }
    }
}

impl World {
    /// Shows the scheduler an event. The end of an attempt comes with the digests of what it wrote and read.
    pub fn schedule(&mut self, event: Event, digests: Option<(u64, u64)>) {
        if !matches!(event, Event::Tick) {
            self.trace.note(self.now, "event", &event);
        }
        let (coordinator, mut actions) = (&mut self.coordinator, Vec::new());
        coordinator.scheduler.handle(Duration::from_millis(self.now), event.clone(), &mut actions);
        actions.iter().for_each(|action| self.trace.note(self.now, name_of(action), action));
        for kind in coordinator.audit.check(event, &actions, &coordinator.scheduler) {
            self.trace.note(self.now, kind, ());
        }
        actions.into_iter().for_each(|action| self.act(action, digests));
    }

    pub fn drive_jobs(&mut self) {
        for job in 0..self.jobs.len() {
            // The scheduler can refuse a job that is too large only if it has a node to judge by.
            let is_open = self.takes_jobs() && !self.coordinator.members.is_empty();
            match self.jobs[job].state {
                State::Waiting if is_open && self.now >= self.jobs[job].plan.arrives => {
                    let session = JobId(self.number());
                    self.set_terms(job, session);
                    self.go_on(job, session, 0);
                }
                State::Planning(session, at, stage) if self.now >= at => self.go_on(job, session, stage),
                _ => {}
            }
        }
    }

    pub fn sync_journals(&mut self) {
        for job in self.jobs.iter_mut().filter(|job| !job.has_ended() && self.dice.percent(40)) {
            job.synced.clone_from(&job.journal);
        }
    }

    fn go_on(&mut self, job: usize, session: JobId, stage: u32) {
        let Some((kind, weights)) = self.jobs[job].plan.stages.get(stage as usize).cloned() else {
            self.jobs[job].check_output();
            self.trace.note(self.now, "commit", job);
            return self.end_session(job, session, State::Committed);
        };
        let inputs = if matches!(kind, Kind::Map | Kind::MapOnly) { weights.len() } else { 0 };
        let JobPlan { memory, may_use_less, speculates, most_running, .. } = self.jobs[job].plan;
        let stage = Stage {
            weights,
            places: (0..inputs).map(|index| self.places_of(job + index)).collect(),
            finished: self.jobs[job].results(stage).map(|(index, result)| (index, result.0)).collect(),
            memory,
            may_use_less,
            leaves_segments: matches!(kind, Kind::Decode | Kind::Map),
            is_urgent: kind == Kind::Check,
            speculates,
            most_running,
        };
        self.jobs[job].state = State::Running(session);
        self.schedule(Event::StageAdded(session, stage), None);
    }

    fn act(&mut self, action: Action, digests: Option<(u64, u64)>) {
        match action {
            Action::Start(attempt, task, node) => {
                let assignment = self.assignment(task);
                self.send_order(node, Order::Start(attempt, assignment));
            }
            Action::Cancel(attempt, node) => self.send_order(node, Order::Cancel(attempt)),
            Action::Accept(task, node, _) => self.accept(task, node, digests.expect("only a result is accepted")),
            Action::Moved(task, node) => {
                let job = self.job_in(task.job);
                self.jobs[job].journal.entry((task.stage, task.index)).and_modify(|result| result.0.0 = node);
            }
            Action::StageDone(session) => {
                let longest = self.dice.one_of(&[5, 5, 3000]);
                let (job, at) = (self.job_in(session), self.now + self.dice.within(0..=longest));
                self.jobs[job].state = State::Planning(session, at, self.coordinator.audit.stages_of(session));
            }
            Action::JobFailed(session) | Action::JobTooLarge(session, _) => {
                let job = self.job_in(session);
                self.jobs[job].state = State::Failed;
            }
            Action::Diverged(map, _) => {
                let job = self.job_in(map.job);
                self.jobs[job].journal.retain(|&task, _| task.0 <= map.stage && task != (map.stage, map.index));
                self.jobs[job].state = State::Waiting;
            }
            Action::Retry(_) | Action::SetAside(_) | Action::Preempted(_) | Action::Metered(..) => {}
        }
    }

    fn assignment(&self, task: TaskId) -> Assignment {
        let job = self.job_in(task.job);
        let (kind, weights) = &self.jobs[job].plan.stages[task.stage as usize];
        let sources = self.coordinator.scheduler.sources(task).unwrap_or_default();
        Assignment { job, kind: *kind, index: task.index, weight: weights[task.index as usize], sources }
    }

    fn accept(&mut self, task: TaskId, node: NodeId, (wrote, read): (u64, u64)) {
        let job = self.job_in(task.job);
        let earlier = self.jobs[job].journal.insert((task.stage, task.index), (Source(node, wrote), read));
        assert!(earlier.is_none(), "{task:?} is in the journal twice, so its rows and counters would count twice");
    }

    fn end_session(&mut self, job: usize, session: JobId, state: State) {
        self.schedule(Event::JobEnded(session), None);
        self.jobs[job].state = state;
        self.nodes.iter_mut().for_each(|node| node.segments.retain(|segment| segment.0 != job));
    }

    fn job_in(&self, session: JobId) -> usize {
        let is_in = |job: &Job| matches!(job.state, State::Running(id) | State::Planning(id, ..) if id == session);
        self.jobs.iter().position(is_in).expect("the scheduler acts only for a session that is open")
    }
}

fn name_of(action: &Action) -> &'static str {
    match action {
        Action::Start(..) => "Start",
        Action::Cancel(..) => "Cancel",
        Action::Accept(..) => "Accept",
        Action::Moved(..) => "Moved",
        Action::Retry(_) => "Retry",
        Action::StageDone(_) => "StageDone",
        Action::JobFailed(_) => "JobFailed",
        Action::JobTooLarge(..) => "JobTooLarge",
        Action::Diverged(..) => "Diverged",
        Action::SetAside(_) => "SetAside",
        Action::Preempted(_) => "Preempted",
        Action::Metered(..) => "Metered",
    }
}
