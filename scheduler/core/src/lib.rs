//! Decides which task runs where, and when again. Does no IO, reads no clock and sees no task's content.

mod on;
mod progress;
mod slots;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;
use std::time::Duration;

use wasmill_job::{AttemptId, JobId, NodeId};
use wasmill_model::Size;

use crate::progress::Progress;
use crate::slots::Slots;

/// A machine's fault rarely strikes one task twice, and a timeout that does will strike again.
pub const MAX_ATTEMPTS: u32 = 4;

/// Time since any fixed instant.
pub type Timestamp = Duration;

/// The state of every job and node.
#[derive(Debug, Default)]
pub struct Scheduler {
    jobs: BTreeMap<JobId, Progress>,
    slots: Slots,
    /// Those that hold a slot, including any cancelled and not yet ended.
    attempts: BTreeMap<AttemptId, Attempt>,
    attempts_started: u64,
}

/// One task of one stage of one job.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct TaskId {
    /// The job.
    pub job: JobId,
    /// The stage, counted in the order that they were added.
    pub stage: u32,
    /// The task's place in the stage.
    pub index: u32,
}

/// What a node can run at once.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Capacity {
    /// Each attempt takes one.
    pub cores: u32,
    /// Each attempt takes its stage's share.
    pub memory: Size,
}

/// Tasks that can all run at once.
#[derive(Clone, Debug)]
pub struct Stage {
    /// Each task's size. The largest start first, so that none is left to finish alone.
    pub weights: Vec<u64>,
    /// What each task needs.
    pub memory: Size,
    /// Whether that is only a generous default, which must not keep them from a smaller node.
    pub may_use_less: bool,
    /// Whether they read segments that the stage before left on its nodes.
    pub reads_segments: bool,
}

/// Something that happened. Any may come late, twice or never.
#[derive(Clone, Debug)]
pub enum Event {
    /// A node will take work.
    NodeJoined(NodeId, Capacity),
    /// A node is gone, with its attempts and segments.
    NodeLost(NodeId),
    /// A job, perhaps a new one, has more to do.
    StageAdded(JobId, Stage),
    /// An attempt has given up its slot.
    AttemptEnded(AttemptId, End),
    /// A job is committed or abandoned.
    JobEnded(JobId),
}

/// How an attempt ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum End {
    /// With a result.
    Done,
    /// As it would anywhere.
    TenantFault,
    /// As it might not another time.
    GridFault,
    /// For want of the segment of this task of the stage before.
    SegmentLost(u32),
}

/// Something to be done.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Action {
    /// Have the node run the task.
    Start(AttemptId, TaskId, NodeId),
    /// Have the node stop. The slot is held until it says that it has.
    Cancel(AttemptId, NodeId),
    /// The attempt that just ended gives the task its result, after running so long. Once for each task.
    Accept(TaskId, Duration),
    /// The attempt that just ended gave no result, and its work will be done again.
    Retry(JobId),
    /// The job's newest stage has all its results.
    StageDone(JobId),
    /// The job is over, because of the attempt that just ended.
    JobFailed(JobId),
    /// The job is over, because no node has more than this much memory.
    JobTooLarge(JobId, Size),
}

#[derive(Clone, Copy, Debug)]
struct Attempt {
    task: TaskId,
    node: NodeId,
    memory: Size,
    since: Timestamp,
}

impl Scheduler {
    /// Takes in an event, and adds what follows from it to `actions`.
    pub fn handle(&mut self, now: Timestamp, event: Event, actions: &mut Vec<Action>) {
        match event {
            Event::NodeJoined(node, capacity) => self.slots.add(node, capacity),
            Event::NodeLost(node) => on::node_lost(self, node),
            Event::StageAdded(job, stage) => on::stage_added(self, job, stage, actions),
            Event::AttemptEnded(attempt, end) => on::attempt_ended(self, now, attempt, end, actions),
            Event::JobEnded(job) => on::job_ended(self, job, actions),
        }
        self.fill_slots(now, actions);
    }

    /// The task that an attempt is running.
    pub fn task_of(&self, attempt: AttemptId) -> Option<TaskId> {
        self.attempts.get(&attempt).map(|attempt| attempt.task)
    }

    /// Older jobs go first.
    fn fill_slots(&mut self, now: Timestamp, actions: &mut Vec<Action>) {
        for (&job, progress) in &mut self.jobs {
            while let Some((stage, index, memory)) = progress.next_to_run()
                && let Some(node) = self.slots.take(memory)
            {
                let (attempt, task) = (AttemptId(self.attempts_started), TaskId { job, stage, index });
                self.attempts_started += 1;
                progress.start(task);
                self.attempts.insert(attempt, Attempt { task, node, memory, since: now });
                actions.push(Action::Start(attempt, task, node));
            }
        }
    }
}
