//! Decides which task runs where, and when again. Does no IO, reads no clock and sees no task's content.

mod fill;
mod on;
mod progress;
mod slots;
mod speculate;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;
use std::time::Duration;

use wasmill_job::{AttemptId, JobId, NodeId};
use wasmill_model::Size;

use crate::progress::Progress;
use crate::slots::{Claim, Slots};
use crate::speculate::Pace;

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

/// A node, and a number for its rack.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Place(pub NodeId, pub u64);

/// Where a task's result was made, and a digest of any segment that it left there.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Source(pub NodeId, pub u64);

/// Tasks that can all run at once.
#[derive(Clone, Debug, Default)]
pub struct Stage {
    /// Each task's size. The largest start first, so that none is left to finish alone.
    pub weights: Vec<u64>,
    /// Where each task's input is, as far as that is known.
    pub places: Vec<Vec<Place>>,
    /// The tasks whose results were accepted before the coordinator restarted.
    pub finished: Vec<(u32, Source)>,
    /// What each task needs.
    pub memory: Size,
    /// Whether that is only a generous default, which must not keep them from a smaller node.
    pub may_use_less: bool,
    /// Whether they leave segments on their nodes, which the next stage reads.
    pub leaves_segments: bool,
    /// Whether someone is waiting to be told that the job is accepted. Each node takes one such beyond its cores.
    pub is_urgent: bool,
    /// Whether a straggler gets a second attempt beside its first.
    pub speculates: bool,
}

/// Something that happened. Any may come late, twice or never.
#[derive(Clone, Debug)]
pub enum Event {
    /// A node will take work.
    NodeJoined(Place, Capacity),
    /// A node is gone, with its attempts and segments.
    NodeLost(NodeId),
    /// A job, perhaps a new one, has more to do.
    StageAdded(JobId, Stage),
    /// An attempt has done so much of its task's weight.
    Advanced(AttemptId, u64),
    /// An attempt has left its slot, and only waits for its output to be stored.
    Computed(AttemptId),
    /// An attempt is over, and has given up its slot.
    AttemptEnded(AttemptId, End),
    /// A job is committed or abandoned.
    JobEnded(JobId),
    /// Time has passed.
    Tick,
}

/// How an attempt ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum End {
    /// With a result, and the digest of any segment.
    Done(u64),
    /// As it would anywhere.
    TenantFault,
    /// As it might not another time.
    GridFault,
    /// For want of the segment of this task of the stage before.
    SegmentLost(u32),
    /// For want of that segment, and of any other from the same node.
    SourceLost(u32),
}

/// Something to be done.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Action {
    /// Have the node run the task.
    Start(AttemptId, TaskId, NodeId),
    /// Have the node stop. The slot is held until it says that it has.
    Cancel(AttemptId, NodeId),
    /// The attempt that just ended gives the task its result, after running so long. Once for each task.
    Accept(TaskId, NodeId, Duration),
    /// A segment that was lost has been made again, just as it was, on this node.
    Moved(TaskId, NodeId),
    /// The attempt that just ended gave no result, and its work will be done again.
    Retry(JobId),
    /// The job's newest stage has all its results. Once for each stage, and the job is idle until it adds another.
    StageDone(JobId),
    /// The job is over, because of the attempt that just ended.
    JobFailed(JobId),
    /// The job is over, because no node has more than this much memory, and none has had room for it before.
    JobTooLarge(JobId, Size),
    /// The job is over, because a lost segment came out differently on this node. Nothing that read the first counts.
    Diverged(TaskId, NodeId),
    /// The node has failed several tasks in a row that others then finished, and gets none for a while.
    SetAside(NodeId),
}

#[derive(Clone, Copy, Debug)]
struct Attempt {
    task: TaskId,
    claim: Claim,
    pace: Pace,
    /// Whether it has been cancelled, so that how it ends says nothing.
    is_moot: bool,
}

impl Scheduler {
    /// Takes in an event, and adds what follows from it to `actions`.
    pub fn handle(&mut self, now: Timestamp, event: Event, actions: &mut Vec<Action>) {
        let is_tick = matches!(event, Event::Tick);
        match event {
            Event::NodeJoined(place, capacity) => self.slots.add(place, capacity),
            Event::NodeLost(node) => on::node_lost(self, node),
            Event::StageAdded(job, stage) => on::stage_added(self, job, stage, actions),
            Event::Advanced(attempt, weight) => {
                return self.attempts.get_mut(&attempt).into_iter().for_each(|it| it.pace.advance(now, weight));
            }
            Event::Computed(attempt) => {
                self.attempts.get_mut(&attempt).into_iter().for_each(|it| self.slots.give_back(&mut it.claim))
            }
            Event::AttemptEnded(attempt, end) => on::attempt_ended(self, now, attempt, end, actions),
            Event::JobEnded(job) => on::job_ended(self, job, actions),
            Event::Tick => self.slots.pardon(now),
        }
        self.fill_slots(now, actions);
        if is_tick {
            self.speculate(now, actions);
        }
    }

    /// The task that an attempt is running, and where, unless it has been cancelled.
    pub fn task_of(&self, attempt: AttemptId) -> Option<(TaskId, NodeId)> {
        self.attempts.get(&attempt).filter(|attempt| !attempt.is_moot).map(|attempt| (attempt.task, attempt.claim.node))
    }

    /// A job's attempts: their tasks, where they run, and for how long they have.
    pub fn running(&self, now: Timestamp, job: JobId) -> impl Iterator<Item = (TaskId, NodeId, Duration)> {
        let attempts = self.attempts.values().filter(move |attempt| !attempt.is_moot && attempt.task.job == job);
        attempts.map(move |attempt| (attempt.task, attempt.claim.node, attempt.pace.elapsed(now)))
    }

    /// Where the segments are that a task reads, in the order of their maps. For one that has just been started.
    pub fn sources(&self, task: TaskId) -> Option<Vec<Source>> {
        self.jobs.get(&task.job)?.writers_for(task.stage)?.sources()
    }
}
