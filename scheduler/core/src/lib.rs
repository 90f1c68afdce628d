//! Decides which task runs where, and when again. Does no IO, reads no clock and sees no task's content.

mod admit;
mod amount;
mod fill;
mod job;
mod on;
mod preempt;
mod progress;
mod queues;
mod shares;
mod slots;
mod speculate;
#[cfg(test)]
mod tests;
mod waiting;
mod why;

use std::num::NonZero;
use std::sync::Arc;
use std::time::Duration;

use rustc_hash::FxHashMap;
use wasmill_job::{AttemptId, Cost, DEFAULT_NODE_GROUP, DEFAULT_QUEUE, JobId, NodeId};
use wasmill_model::Size;

use crate::admit::Admissions;
use crate::amount::Amount;
use crate::job::{Job, Pool};
pub use crate::queues::{Applicant, Queue, QueueId, Queues, Refusal};
use crate::slots::{Claim, Need};
use crate::speculate::Pace;
pub use crate::why::Standing;

/// A machine's fault rarely strikes one task twice, and a timeout that does will strike again.
pub const MAX_ATTEMPTS: u32 = 4;

/// Time since any fixed instant.
pub type Timestamp = Duration;

/// The state of every job and node.
#[derive(Debug, Default)]
pub struct Scheduler {
    queues: Arc<Queues>,
    /// One for each node group that a node or a job has named.
    pools: Vec<Pool>,
    jobs: FxHashMap<JobId, Job>,
    admissions: Admissions,
    /// Those that hold a slot, including any cancelled and not yet ended.
    attempts: FxHashMap<AttemptId, Attempt>,
    attempts_started: u64,
}

/// Whose a job is, and where it stands.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Terms {
    /// The number that its user knows it by. Older jobs have lower ones.
    pub id: JobId,
    /// Its user.
    pub user: String,
    /// Its queue.
    pub queue: String,
    /// Larger goes first.
    pub priority: i32,
    /// The nodes that it runs on.
    pub node_group: String,
}

/// What a job has cost.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Meter {
    /// By attempts that gave a result, that ended the job, or that were running when it ended.
    pub charged: Cost,
    /// The fuel that its running attempts have burnt, which may yet turn out not to be charged.
    pub burning: u64,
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
    /// Whether they leave segments on their nodes, which the stages after it read, up to the next that does.
    pub leaves_segments: bool,
    /// Whether someone is waiting to be told that the job is accepted. Each node takes one such beyond its cores.
    pub is_urgent: bool,
    /// Whether a straggler gets a second attempt beside its first.
    pub speculates: bool,
    /// The most that may run at once.
    pub most_running: Option<NonZero<u32>>,
}

/// Something that happened. Any may come late, twice or never.
#[derive(Clone, Debug)]
pub enum Event {
    /// A node will take work, in the node group of this name.
    NodeJoined(Place, Capacity, String),
    /// A node is gone, with its attempts and segments.
    NodeLost(NodeId),
    /// The grid is shared otherwise from now on.
    QueuesChanged(Arc<Queues>),
    /// A job, perhaps a new one, has these terms from now on.
    TermsSet(JobId, Terms),
    /// A job, perhaps a new one, has more to do.
    StageAdded(JobId, Stage),
    /// An attempt has done so much of its task's weight.
    Advanced(AttemptId, u64),
    /// An attempt has burnt so much fuel.
    Burnt(AttemptId, u64),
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
#[derive(Clone, Copy, Debug, PartialEq)]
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
    /// The attempt that is cancelled next makes room for another job, and its task will be run again.
    Preempted(TaskId),
    /// This is what a job has cost by now.
    Metered(JobId, Meter),
}

#[derive(Clone, Copy, Debug)]
struct Attempt {
    task: TaskId,
    pool: usize,
    /// Its place among its job's.
    key: usize,
    claim: Claim,
    pace: Pace,
    fuel: u64,
    /// When it left its slot, if that was before its end.
    computed: Option<Timestamp>,
    /// Whether it runs beside a straggler.
    is_copy: bool,
    /// Whether it has been cancelled, so that how it ends says nothing.
    is_moot: bool,
}

impl Scheduler {
    /// Takes in an event, and adds what follows from it to `actions`.
    pub fn handle(&mut self, now: Timestamp, event: Event, actions: &mut Vec<Action>) {
        match event {
            Event::NodeJoined(place, capacity, group) => on::node_joined(self, place, capacity, &group),
            Event::NodeLost(node) => on::node_lost(self, node, actions),
            Event::QueuesChanged(queues) => on::queues_changed(self, queues),
            Event::TermsSet(job, terms) => on::terms_set(self, now, job, terms),
            Event::StageAdded(job, stage) => on::stage_added(self, now, job, stage, actions),
            Event::Advanced(attempt, weight) => {
                return self.attempts.get_mut(&attempt).into_iter().for_each(|it| it.pace.advance(now, weight));
            }
            Event::Burnt(attempt, fuel) => return on::burnt(self, attempt, fuel, actions),
            Event::Computed(attempt) => on::computed(self, now, attempt, actions),
            Event::AttemptEnded(attempt, end) => on::attempt_ended(self, now, attempt, end, actions),
            Event::JobEnded(job) => on::job_ended(self, now, job, actions),
            Event::Tick => return on::tick(self, now, actions),
        }
        self.fill_slots(now, actions);
    }

    /// Whether a job has been given terms or a stage, and has not ended.
    pub fn has(&self, job: JobId) -> bool {
        self.jobs.contains_key(&job)
    }

    /// The task that an attempt is running, and where, unless it has been cancelled.
    pub fn task_of(&self, attempt: AttemptId) -> Option<(TaskId, NodeId)> {
        self.attempts.get(&attempt).filter(|attempt| !attempt.is_moot).map(|attempt| (attempt.task, attempt.claim.node))
    }

    /// A job's attempts: their tasks, where they run, and for how long they have.
    pub fn running(&self, now: Timestamp, job: JobId) -> impl Iterator<Item = (TaskId, NodeId, Duration)> {
        let attempts = self.jobs.get(&job).into_iter().flat_map(|job| &job.attempts).map(|(_, id)| &self.attempts[id]);
        attempts.map(move |attempt| (attempt.task, attempt.claim.node, attempt.pace.elapsed(now)))
    }

    /// Where the segments are that a task reads, in the order of their maps. For one that has just been started.
    pub fn sources(&self, task: TaskId) -> Option<Vec<Source>> {
        self.jobs.get(&task.job)?.progress.writers_for(task.stage)?.sources()
    }
}

impl Default for Terms {
    fn default() -> Terms {
        let (queue, node_group) = (DEFAULT_QUEUE.into(), DEFAULT_NODE_GROUP.into());
        Terms { id: JobId::default(), user: String::new(), queue, priority: 0, node_group }
    }
}

impl Stage {
    fn need(&self, may_use_less: bool) -> Need {
        Need { amount: Amount::new(1, self.memory), may_use_less }
    }
}
