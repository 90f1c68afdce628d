//! What a user asks for, the tasks that it becomes, and what they report. Only data.

mod advice;
pub mod control;
mod fault;
pub mod hadoop;
mod limits;
mod options;
mod policy;
mod report;
mod request;
mod sharing;
mod split;
mod status;
mod task;
mod timeline;
pub mod work;

pub use advice::{Advice, Margins, Pattern};
pub use fault::{Cause, Failure, Fault, Place};
pub use limits::{Ceilings, LimitOverrides, Limits};
pub use options::{CombinerChoice, Fraction, Moment, Order, Param, Phase, SideFileRequest, Timeout};
pub use policy::{
    DEFAULT_NODE_GROUP, DEFAULT_QUEUE, EVERYONE, JobOrder, Mapping, Percent, Policy, QueueSettings, ROOT_QUEUE,
    queue_name,
};
pub use report::{Counters, Manifest, Outcome, Part, Report, Usage};
pub use request::Job;
use serde::{Deserialize, Serialize};
pub use sharing::{BudgetUse, Cost, Held, Limit, Load, PolicyVersion, QueueInfo, QueueShare, UsageRow, UserShare, Why};
pub use split::{Decoded, Split};
pub use status::{
    Bulk, FailureInfo, JobChange, JobEvent, JobInfo, JobState, Listed, PlaceInfo, Progress, StageSummary, Summary,
    TaskInfo, TaskLog,
};
pub use task::{
    Buffers, Combiner, ENGINE_VERSION, Function, ModuleKind, Native, Partitioning, Program, Reduce, Settings, Shuffle,
    SideFile, Task, Work,
};
pub use timeline::{Ending, Span, Timeline};
pub use wasmill_model::{Fuel, JobId, NodeId};

/// Names one run of one task. Never used twice.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct AttemptId(pub u64);
