//! What a user asks for, the tasks that it becomes, and what they report. Only data.

pub mod control;
mod fault;
mod limits;
mod options;
mod report;
mod request;
mod status;
mod task;
pub mod work;

pub use fault::{Cause, Failure, Fault, Place};
pub use limits::{LimitOverrides, Limits};
pub use options::{CombinerChoice, Fraction, Fuel, Moment, Order, Param, Phase, SideFileRequest, Timeout};
pub use report::{Counters, Manifest, Outcome, Part, Report, Usage};
pub use request::Job;
use serde::{Deserialize, Serialize};
pub use status::{
    FailureInfo, JobEvent, JobInfo, JobState, Listed, PlaceInfo, Progress, StageSummary, Summary, TaskInfo, TaskLog,
};
pub use task::{
    Buffers, Combiner, ENGINE_VERSION, Function, ModuleKind, Native, Partitioning, Program, Reduce, Settings, Shuffle,
    SideFile, Split, Task, Work,
};
pub use wasmill_model::{JobId, NodeId};

/// Names one run of one task. Never used twice.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct AttemptId(pub u64);
