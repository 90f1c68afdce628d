//! Plans a job, drives its stages through the scheduler, and commits its output.
//!
//! It reaches storage and nodes only through traits, so it knows no SQL, QUIC or process. It parses
//! none of a tenant's bytes either: what it must know of them, a task finds out.

mod dispatch;
mod job;
mod plan;
mod stages;

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::time::Duration;

pub use dispatch::{Dispatcher, Node, Reporter};
pub use job::Driver;
pub use plan::Tuning;
use serde::Serialize;
pub use wasmill_core::Capacity;
use wasmill_job::{Counters, Failure, Fault, Function, Usage};
use wasmill_model::{BString, Size};

/// Hears how a job is going.
pub trait Observer {
    /// A stage has begun, whose tasks weigh `total` together.
    fn stage_started(&mut self, _stage: &'static str, _total: u64) {}

    /// So much of that weight is done.
    fn advanced(&mut self, _done: u64) {}

    /// A task is to be tried again.
    fn retrying(&mut self, _fault: &Fault) {}

    /// A task has finished, and logged this.
    fn logged(&mut self, _log: &str) {}
}

/// What a finished job did.
#[derive(Clone, Debug, Default, Serialize)]
pub struct Summary {
    /// The number of input files that were read.
    pub input_files: u64,
    /// How many files and folders were passed over because their names start with `.` or `_`.
    pub hidden_files: u64,
    /// The number of parts in the main output.
    pub parts: u64,
    /// The named outputs that were written.
    pub named_outputs: BTreeSet<String>,
    /// What its tasks used, each counted once.
    #[serde(flatten)]
    pub usage: Usage,
    /// What its tasks counted, each once.
    pub counters: Counters,
    /// Its stages, in order.
    pub stages: Vec<StageSummary>,
}

/// What one stage did.
#[derive(Clone, Debug, Serialize)]
pub struct StageSummary {
    /// `inspect`, `unpack`, `sample`, `map` or `reduce`.
    pub name: &'static str,
    /// The number of tasks.
    pub tasks: usize,
    /// From its start to its end.
    #[serde(serialize_with = "as_seconds")]
    pub seconds: Duration,
    /// The time of all its tasks, added up.
    #[serde(serialize_with = "as_seconds")]
    pub task_seconds: Duration,
}

/// Why a job has no output.
#[derive(Debug, thiserror::Error)]
#[allow(missing_docs, reason = "the messages say it")]
pub enum Error {
    #[error(transparent)]
    Storage(#[from] wasmill_files::Error),
    #[error(transparent)]
    Tenant(Box<Failure>),
    #[error("one {stage} task failed {} times: {fault}", wasmill_core::MAX_ATTEMPTS)]
    Grid { stage: &'static str, fault: Fault },
    #[error("each task needs {needed} of memory, and no node has more than {largest}; lower --memory")]
    TooLarge { needed: Size, largest: Size },
    #[error("the job was stopped")]
    Stopped,
    #[error("a node answered a {0} task with the wrong kind of result")]
    WrongOutcome(&'static str),
    #[error("a job needs a module: name one, or give --mapper")]
    NoModule,
    #[error("a job needs an --input")]
    NoInput,
    #[error("{module} does not export a `{function}` function")]
    MissingFunction { module: BString, function: Function },
    #[error("{0} needs a shuffle, and this job is map-only; give --reducers a number above 0")]
    NeedsShuffle(&'static str),
    #[error("--order total chooses the parts itself, so it cannot be used with a partition function")]
    PartitionedTwice,
    #[error("a job can have at most {} reducers", plan::MAX_REDUCERS)]
    TooManyReducers,
    #[error("a job's parameters can hold at most {}", job::MAX_PARAMS)]
    ParamsTooLarge,
    #[error("two side files are both called {name:?}; rename one, as in {}#other-name", path.display())]
    SideFileClash { name: String, path: PathBuf },
    #[error("{file} is a {format} file, and jobs read only lines of text; convert it first")]
    NotText { file: BString, format: &'static str },
}

fn as_seconds<S: serde::Serializer>(time: &Duration, to: S) -> Result<S::Ok, S::Error> {
    to.serialize_f64(time.as_secs_f64())
}
