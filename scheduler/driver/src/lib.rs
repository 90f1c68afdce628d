//! Plans a job, drives its stages through the scheduler, and commits its output.
//!
//! It reaches storage and nodes only through traits, so it knows no SQL, QUIC or process. It parses
//! none of a tenant's bytes either: what it must know of them, a task finds out.

mod advice;
mod cutting;
mod dispatch;
mod handles;
mod job;
mod plan;
mod sides;
mod stages;

use std::path::PathBuf;
use std::sync::Arc;

pub use handles::{Dispatch, Dispatcher, Membership, Node, Reporter, Session};
pub use job::Driver;
pub use plan::Tuning;
pub use wasmill_core::{Capacity, Meter, Place, Source, Terms};
use wasmill_job::{Ending, Failure, Fault, Function, NodeId, Progress, Report, Summary, Task};
use wasmill_model::Size;

/// Hears how a job is going. On a grid it also knows where input is, and what was done before a restart.
/// Stages are numbered in the order that they are run, which is the same each time.
pub trait Observer {
    /// The job's modules have been inspected, and all that can be checked before it runs has been.
    fn checked(&mut self) {}

    /// The present stage has come so far.
    fn advanced(&mut self, _progress: &Progress, _so_far: &Summary) {}

    /// A task has its result.
    fn finished(&mut self, _stage: u32, _name: &'static str, _task: &Finished) {}

    /// A task's segment was lost, and is now on this node.
    fn moved(&mut self, _stage: u32, _index: u32, _node: NodeId) {}

    /// A task is to be tried again.
    fn retrying(&mut self, _stage: &str, _index: u32, _node: NodeId, _fault: &Fault) {}

    /// An attempt has ended after so many seconds, and its task has no new result by it.
    fn abandoned(&mut self, _task: (&str, u32), _node: NodeId, _seconds: f64, _ending: Ending) {}

    /// No more tasks will be run.
    fn ended(&mut self, _so_far: &Summary) {}

    /// Some of a stage's tasks that were finished before, in order, from the one after `after`.
    fn recall(&mut self, _stage: u32, _after: Option<u32>) -> Result<Vec<Finished>, Error> {
        Ok(Vec::new())
    }

    /// Where each of these tasks would find its input.
    fn places(&mut self, _tasks: &[Arc<Task>]) -> Vec<Vec<Place>> {
        Vec::new()
    }

    /// Whether a task that falls behind may be the fault of its machine, so that a copy is worth trying.
    fn has_other_machines(&self) -> bool {
        false
    }
}

/// A task with its result.
#[derive(Debug)]
pub struct Finished {
    /// Its place in its stage.
    pub index: u32,
    /// Where it ran.
    pub node: NodeId,
    /// For how long.
    pub seconds: f64,
    /// What it had to say.
    pub report: Report,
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
    #[error("map task {index} was run again on node {node}, and gave other output than the first time")]
    Diverged { stage: u32, index: u32, node: NodeId },
    #[error("what the job had done before could not be looked up: {0}")]
    Recall(String),
    #[error("--skip-bad-records needs an SDK module, since a stream module cannot say which record it failed on")]
    CannotSkip,
    #[error("a node answered a {0} task with the wrong kind of result")]
    WrongOutcome(&'static str),
    #[error("a job needs a module: name one, or give --mapper")]
    NoModule,
    #[error("{0} does not import wasmill, so it defines no job; give a script that reads standard input as --mapper")]
    NoJob(String),
    #[error("a job needs an --input")]
    NoInput,
    #[error("{module} does not export a `{function}` function")]
    MissingFunction { module: String, function: Function },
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
    #[error("{0}")]
    Format(String),
    #[error("{0}")]
    Hadoop(String),
}
