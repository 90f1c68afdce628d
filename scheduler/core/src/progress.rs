//! How far one job's tasks have got. Knows nothing of free slots or of other jobs.

use std::cmp::Reverse;
use std::collections::BTreeSet;

use wasmill_job::{AttemptId, NodeId};
use wasmill_model::Size;

use crate::{Stage, TaskId};

#[derive(Debug, Default)]
pub struct Progress {
    stages: Vec<StageProgress>,
}

#[derive(Debug)]
struct StageProgress {
    tasks: Vec<Task>,
    waiting: BTreeSet<Rank>,
    /// Tasks that are waiting or running.
    unfinished: usize,
    memory: Size,
    reads_segments: bool,
}

#[derive(Debug)]
struct Task {
    state: State,
    weight: u64,
    failures: u32,
    accepted: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum State {
    Waiting,
    Running,
    /// Attempts before `first_reader` began earlier, and can say nothing of this result.
    Done {
        on: NodeId,
        first_reader: AttemptId,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
struct Rank {
    weight: Reverse<u64>,
    index: u32,
}

impl Progress {
    pub fn add(&mut self, Stage { weights, memory, reads_segments, .. }: Stage) {
        self.stages.push(StageProgress {
            waiting: (0..).zip(&weights).map(|(index, &weight)| Rank { weight: Reverse(weight), index }).collect(),
            unfinished: weights.len(),
            tasks: weights
                .iter()
                .map(|&weight| Task { state: State::Waiting, weight, failures: 0, accepted: false })
                .collect(),
            memory,
            reads_segments,
        });
    }

    pub fn newest_stage_is_done(&self) -> bool {
        self.stages.last().is_some_and(|stage| stage.unfinished == 0)
    }

    /// The stage, index and memory of the task to start next.
    ///
    /// No task starts while a segment that it reads is missing, so reduces can never starve a map.
    pub fn next_to_run(&self) -> Option<(u32, u32, Size)> {
        let newest = self.stages.len().checked_sub(1).filter(|_| !self.newest_stage_is_done())?;
        let writers = newest.checked_sub(1).filter(|_| self.stages[newest].reads_segments);
        let at = writers.filter(|&writers| self.stages[writers].unfinished > 0).unwrap_or(newest);
        let stage = &self.stages[at];
        stage.waiting.first().map(|rank| (at as u32, rank.index, stage.memory))
    }

    pub fn start(&mut self, task: TaskId) {
        self.stages[task.stage as usize].set(task.index, State::Running);
    }

    /// Returns whether this is the task's first result.
    pub fn finish(&mut self, task: TaskId, on: NodeId, first_reader: AttemptId) -> bool {
        let task = self.stages[task.stage as usize].set(task.index, State::Done { on, first_reader });
        !std::mem::replace(&mut task.accepted, true)
    }

    pub fn requeue(&mut self, task: TaskId) {
        self.stages[task.stage as usize].set(task.index, State::Waiting);
    }

    /// Requeues the task, and returns how often it has failed.
    pub fn fail(&mut self, task: TaskId) -> u32 {
        let task = self.stages[task.stage as usize].set(task.index, State::Waiting);
        task.failures += 1;
        task.failures
    }

    /// Requeues `reader` and the writer of the segment, and returns how often the one at fault has failed.
    pub fn lose_segment(&mut self, reader: TaskId, index: u32, attempt: AttemptId) -> u32 {
        let stage = reader.stage.checked_sub(1).filter(|_| self.stages[reader.stage as usize].reads_segments);
        let Some((stage, writer)) =
            stage.and_then(|at| Some((at, self.stages[at as usize].tasks.get(index as usize)?)))
        else {
            return self.fail(reader);
        };
        let is_news = matches!(writer.state, State::Done { first_reader, .. } if attempt >= first_reader);
        self.requeue(reader);
        if is_news { self.fail(TaskId { stage, index, ..reader }) } else { 0 }
    }

    /// Requeues the tasks whose segments were on `node`, if the newest stage reads them.
    pub fn lose_node(&mut self, node: NodeId) {
        let [.., writers, StageProgress { reads_segments: true, .. }] = &mut self.stages[..] else { return };
        for index in 0..writers.tasks.len() {
            if matches!(writers.tasks[index].state, State::Done { on, .. } if on == node) {
                writers.set(index as u32, State::Waiting);
            }
        }
    }
}

impl StageProgress {
    fn set(&mut self, index: u32, state: State) -> &mut Task {
        let task = &mut self.tasks[index as usize];
        let rank = Rank { weight: Reverse(task.weight), index };
        match std::mem::replace(&mut task.state, state) {
            State::Waiting => _ = self.waiting.remove(&rank),
            State::Running => {}
            State::Done { .. } => self.unfinished += 1,
        }
        match state {
            State::Waiting => _ = self.waiting.insert(rank),
            State::Running => {}
            State::Done { .. } => self.unfinished -= 1,
        }
        task
    }
}
