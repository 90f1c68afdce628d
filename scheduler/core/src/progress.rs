//! How far one job's tasks have got. Knows nothing of free slots or of other jobs.

use std::time::Duration;

use wasmill_job::{AttemptId, NodeId};
use wasmill_model::Size;

use crate::slots::Need;
use crate::waiting::{Near, Waiting};
use crate::{Place, Source, Stage, TaskId};

#[derive(Debug, Default)]
pub struct Progress {
    stages: Vec<StageProgress>,
    /// Whether the newest stage has been reported as done.
    is_reported: bool,
    /// The most memory for each task that some node is known to have had.
    pub fitted: Size,
}

#[derive(Debug)]
pub struct StageProgress {
    tasks: Vec<Task>,
    waiting: Waiting,
    /// Tasks that are waiting or running.
    unfinished: usize,
    running: usize,
    most_running: usize,
    /// The weight and the time of the attempts that have succeeded.
    done: (u64, Duration),
    pub need: Need,
    leaves_segments: bool,
    pub is_urgent: bool,
    speculates: bool,
}

/// What is to be done about a result.
pub struct Finish {
    pub was_accepted: bool,
    pub differs: bool,
    pub has_twin: bool,
    pub failed_on: Vec<NodeId>,
}

#[derive(Debug)]
struct Task {
    state: State,
    weight: u64,
    failures: u32,
    failed_on: Vec<NodeId>,
    /// The digest of its first result.
    accepted: Option<u64>,
    had_twin: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum State {
    Waiting,
    Running {
        attempts: u8,
    },
    /// Attempts before `first_reader` began earlier, and can say nothing of this result.
    Done {
        on: NodeId,
        first_reader: AttemptId,
    },
}

impl Progress {
    pub fn add(&mut self, stage: Stage, is_present: impl Fn(NodeId) -> bool) {
        let (need, most_running) =
            (stage.need(stage.may_use_less), stage.most_running.map_or(usize::MAX, |most| most.get() as usize));
        let Stage { weights, places, finished, leaves_segments, is_urgent, speculates, .. } = stage;
        let task = |&weight: &u64| {
            let (failures, failed_on, accepted, had_twin) = Default::default();
            Task { state: State::Waiting, weight, failures, failed_on, accepted, had_twin }
        };
        let (tasks, waiting, unfinished) =
            (weights.iter().map(task).collect(), Waiting::new(&weights, places), weights.len());
        let (running, done) = Default::default();
        let mut stage = StageProgress {
            tasks,
            waiting,
            unfinished,
            running,
            most_running,
            done,
            need,
            leaves_segments,
            is_urgent,
            speculates,
        };
        for (index, Source(on, digest)) in finished.into_iter().filter(|(index, _)| (*index as usize) < unfinished) {
            let survives = !leaves_segments || is_present(on);
            let state = if survives { State::Done { on, first_reader: AttemptId(0) } } else { State::Waiting };
            stage.set(index, state).accepted = Some(digest);
        }
        self.stages.push(stage);
        self.is_reported = false;
    }

    pub fn stage(&mut self, task: TaskId) -> &mut StageProgress {
        &mut self.stages[task.stage as usize]
    }

    pub fn was_accepted(&self, task: TaskId) -> bool {
        self.stages[task.stage as usize].tasks[task.index as usize].accepted.is_some()
    }

    pub fn has_twin(&self, task: TaskId) -> bool {
        self.stages[task.stage as usize].tasks[task.index as usize].state == State::Running { attempts: 2 }
    }

    pub fn has_had_twin(&self, task: TaskId) -> bool {
        self.stages[task.stage as usize].tasks[task.index as usize].had_twin
    }

    /// How many tasks of the newest stage wait.
    pub fn waiting(&self) -> usize {
        self.stages.last().filter(|_| !self.is_reported).map_or(0, StageProgress::waiting)
    }

    /// True once for each stage: when all its tasks first have results at the same time.
    pub fn has_just_finished(&mut self) -> bool {
        self.stages.last().is_some_and(|stage| stage.unfinished == 0) && !std::mem::replace(&mut self.is_reported, true)
    }

    /// The stage whose segments this one reads: the last before it that leaves any.
    pub fn writers_for(&self, stage: u32) -> Option<&StageProgress> {
        self.writing_stage(stage).map(|writers| &self.stages[writers as usize])
    }

    fn writing_stage(&self, reader: u32) -> Option<u32> {
        self.stages[..reader as usize].iter().rposition(|stage| stage.leaves_segments).map(|stage| stage as u32)
    }

    /// The stage whose waiting tasks may start, if it has any.
    ///
    /// No task starts while a segment that it reads is missing, so reduces can never starve a map. And no lost
    /// segment is made again until a task is waiting to read it. So nothing runs between stages, when nobody
    /// would hear that it had failed.
    pub fn runnable(&self) -> Option<(u32, &StageProgress)> {
        let is_open = |&newest: &usize| !self.is_reported && self.stages[newest].has_waiting();
        let newest = self.stages.len().checked_sub(1).filter(is_open)? as u32;
        let behind = |&reader: &u32| self.writing_stage(reader).filter(|&it| self.stages[it as usize].unfinished > 0);
        let at = std::iter::successors(Some(newest), behind).last()?;
        Some((at, &self.stages[at as usize])).filter(|(_, stage)| stage.has_waiting())
    }

    /// The weight of a task that may get a second attempt, and how much weight its stage does in a second.
    pub fn twin_for(&self, task: TaskId) -> Option<(u64, f64)> {
        let stage = &self.stages[task.stage as usize];
        let (state, can_read) =
            (&stage.tasks[task.index as usize], self.writers_for(task.stage).is_none_or(|it| it.unfinished == 0));
        let rate = stage.done.0 as f64 / stage.done.1.as_secs_f64().max(1e-6);
        (stage.speculates
            && stage.most_running == usize::MAX
            && can_read
            && !state.had_twin
            && state.state == State::Running { attempts: 1 })
        .then_some((state.weight, rate))
    }

    /// Ends a reader's attempt, requeues the writer of the segment or with `all` every writer on that one's node,
    /// and returns how often the task at fault has failed.
    pub fn lose_segment(&mut self, reader: TaskId, node: NodeId, attempt: AttemptId, index: u32, all: bool) -> u32 {
        let writer = |stage: u32| Some((stage, self.stages[stage as usize].tasks.get(index as usize)?.state));
        let Some((stage, state)) = self.writing_stage(reader.stage).and_then(writer) else {
            return self.stage(reader).fail(reader.index, node);
        };
        self.stage(reader).abandon(reader.index);
        let is_known = |state| matches!(state, State::Done { first_reader, .. } if attempt >= first_reader);
        let (State::Done { on, .. }, true) = (state, is_known(state)) else { return 0 };
        // It may be the reader that is cut off, so it is next tried on another node.
        let failed_on = &mut self.stage(reader).tasks[reader.index as usize].failed_on;
        failed_on.extend((all && !failed_on.contains(&node)).then_some(node));
        let writers = &mut self.stages[stage as usize];
        if all {
            writers.requeue(|state| is_known(state) && matches!(state, State::Done { on: other, .. } if other == on));
        }
        writers.set(index, State::Waiting).note_failure(on)
    }

    /// Requeues the tasks whose segments were on `node`.
    pub fn lose_node(&mut self, node: NodeId) {
        for writers in self.stages.iter_mut().filter(|stage| stage.leaves_segments) {
            writers.requeue(|state| matches!(state, State::Done { on, .. } if on == node));
        }
    }
}

impl StageProgress {
    pub fn waiting(&self) -> usize {
        self.unfinished - self.running
    }

    /// How many of those the job's own limit lets start.
    pub fn startable(&self) -> usize {
        self.waiting().min(self.most_running.saturating_sub(self.running))
    }

    fn has_waiting(&self) -> bool {
        self.waiting() > 0
    }

    /// The heaviest waiting task, the nodes that have failed it, and those that have its input.
    pub fn first_waiting(&self) -> Option<(u32, &[NodeId], &[Place])> {
        let index = self.waiting.near(Near::Anywhere).next()?;
        Some((index, &self.tasks[index as usize].failed_on, self.waiting.places(index)))
    }

    /// The heaviest waiting task that is so near. One that failed on `node` is left for another, if there is one.
    pub fn next_for(&self, node: NodeId, near: Near, has_other_than: impl Fn(&[NodeId]) -> bool) -> Option<u32> {
        self.waiting.near(near).find(|&index| {
            let failed_on = &self.tasks[index as usize].failed_on;
            !failed_on.contains(&node) || !has_other_than(failed_on)
        })
    }

    pub fn sources(&self) -> Option<Vec<Source>> {
        let source = |task: &Task| match (task.state, task.accepted) {
            (State::Done { on, .. }, Some(digest)) => Some(Source(on, digest)),
            _ => None,
        };
        self.tasks.iter().map(source).collect()
    }

    /// Counts one more attempt at a task, and says whether that is beside another.
    pub fn start(&mut self, index: u32) -> bool {
        let is_twin = self.tasks[index as usize].state != State::Waiting;
        self.set(index, State::Running { attempts: 1 + u8::from(is_twin) }).had_twin |= is_twin;
        is_twin
    }

    pub fn finish(
        &mut self,
        index: u32,
        Source(on, digest): Source,
        took: Duration,
        first_reader: AttemptId,
    ) -> Finish {
        let Task { state, weight, .. } = self.tasks[index as usize];
        self.done = (self.done.0.saturating_add(weight), self.done.1 + took);
        let task = self.set(index, State::Done { on, first_reader });
        Finish {
            was_accepted: task.accepted.is_some(),
            differs: *task.accepted.get_or_insert(digest) != digest,
            has_twin: state == State::Running { attempts: 2 },
            failed_on: std::mem::take(&mut task.failed_on),
        }
    }

    /// Counts one attempt fewer, and requeues the task if that was the last.
    pub fn abandon(&mut self, index: u32) {
        let has_twin = self.tasks[index as usize].state == State::Running { attempts: 2 };
        self.set(index, if has_twin { State::Running { attempts: 1 } } else { State::Waiting });
    }

    /// The same, and returns how often the task has failed.
    pub fn fail(&mut self, index: u32, node: NodeId) -> u32 {
        self.abandon(index);
        self.tasks[index as usize].note_failure(node)
    }

    fn requeue(&mut self, is_lost: impl Fn(State) -> bool) {
        for index in 0..self.tasks.len() {
            if is_lost(self.tasks[index].state) {
                self.set(index as u32, State::Waiting);
            }
        }
    }

    fn set(&mut self, index: u32, state: State) -> &mut Task {
        let task = &mut self.tasks[index as usize];
        match std::mem::replace(&mut task.state, state) {
            State::Waiting => self.waiting.remove(index),
            State::Running { .. } => self.running -= 1,
            State::Done { .. } => self.unfinished += 1,
        }
        match state {
            State::Waiting => self.waiting.put_back(index),
            State::Running { .. } => self.running += 1,
            State::Done { .. } => self.unfinished -= 1,
        }
        task
    }
}

impl Task {
    fn note_failure(&mut self, node: NodeId) -> u32 {
        if !self.failed_on.contains(&node) {
            self.failed_on.push(node);
        }
        self.failures += 1;
        self.failures
    }
}
