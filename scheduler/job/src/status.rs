//! A job as its user sees it, while it runs and afterwards.

use std::collections::BTreeSet;
use std::fmt;
use std::mem::swap;

use clap::ValueEnum;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;
use wasmill_model::{JobId, NodeId, Timestamp};

use crate::{Advice, Cost, Counters, Failure, Function, Job, Margins, Place, Usage};

/// What a job has done.
#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema)]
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
    /// Its finished stages, in order.
    pub stages: Vec<StageSummary>,
    /// About how many bytes each reduce had to sort. Of over 128 reduces, it is the largest of each run of neighbours.
    pub partitions: Vec<u64>,
    /// How close its tasks came to their limits.
    pub margins: Margins,
    /// What it could have done better, once it has ended.
    pub advice: Vec<Advice>,
}

/// What one stage did.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct StageSummary {
    /// `inspect`, `unpack`, `sample`, `map` or `reduce`.
    pub name: String,
    /// The number of tasks.
    pub tasks: usize,
    /// From its start to its end.
    pub seconds: f64,
    /// The time of all its tasks, added up.
    pub task_seconds: f64,
}

/// How a job on a grid stands. All but the first are final.
#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum JobState {
    /// It has been accepted
    Running,
    /// Its output is there
    Succeeded,
    /// It has no output
    Failed,
    /// It was stopped, and has no output
    Killed,
}

/// A job on a grid.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct JobInfo {
    /// Its number.
    pub id: JobId,
    /// Who submitted it.
    pub user: String,
    /// How it stands.
    pub state: JobState,
    /// When it was submitted.
    #[schema(value_type = String, format = DateTime)]
    pub submitted: Timestamp,
    /// When it ended.
    #[schema(value_type = Option<String>, format = DateTime)]
    pub ended: Option<Timestamp>,
    /// What was asked, with its paths made whole, its clock set and its queue's defaults. Someone who only runs
    /// its queue sees no more of this than its limits, and none of its counters and errors.
    pub request: Job,
    /// How far it has come, while it runs.
    pub progress: Option<Progress>,
    /// What it has done so far.
    pub summary: Summary,
    /// What it has been charged so far.
    pub charged: Cost,
    /// How many of its attempts were stopped to give back what its queue or user had borrowed.
    pub preempted: u64,
    /// Why it failed.
    pub error: Option<String>,
    /// Where, if that was the fault of its own code or data.
    pub failure: Option<FailureInfo>,
    /// The first hundred attempts that had to be made again, and why.
    pub retries: Vec<String>,
    /// What the grid's operator should look into.
    pub alerts: Vec<String>,
}

/// The parts of a job that may be large, and that a list of jobs leaves out.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Bulk(Job, Counters, Vec<String>, Option<FailureInfo>);

/// What to change about a job. What is left out stays.
#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema)]
#[serde(default, deny_unknown_fields)]
pub struct JobChange {
    /// The queue to move it to, while it runs.
    pub queue: Option<String>,
    /// Its priority, while it runs.
    pub priority: Option<i32>,
    /// All the users and groups that may see it from now on.
    pub share: Option<Vec<String>>,
}

/// The stage that a job is in.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Progress {
    /// Its name.
    pub stage: String,
    /// How many tasks it has.
    pub tasks: u64,
    /// How many of them have finished.
    pub tasks_done: u64,
    /// The size of its work, in about bytes.
    pub total: u64,
    /// How much of that is done.
    pub done: u64,
}

/// What a tenant's code was doing when it failed.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct FailureInfo {
    /// The function that was running.
    pub function: Option<Function>,
    /// What it was working on.
    pub place: Option<PlaceInfo>,
    /// The guest's stack, innermost first.
    pub stack: Vec<String>,
    /// The task's log.
    pub log: String,
}

impl FailureInfo {
    /// What follows a failure's message: its record, its stack and the end of its log, each line after a newline.
    pub fn details(&self) -> String {
        const LOG_LINES: usize = 20;
        let log: Vec<_> = self.log.lines().collect();
        let sections = [
            ("record:", Vec::from_iter(self.place.as_ref().and_then(|place| place.record.as_deref()))),
            ("stack:", self.stack.iter().map(String::as_str).collect()),
            ("log:", log[log.len().saturating_sub(LOG_LINES)..].to_vec()),
        ];
        let mut text = String::new();
        for (title, lines) in sections {
            for (index, line) in lines.iter().enumerate() {
                text += &format!("\n  {:<8}{line}", if index == 0 { title } else { "" });
            }
        }
        text
    }
}

/// A file, some of its lines, or some keys.
#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema)]
#[allow(missing_docs, reason = "see `Place`")]
pub struct PlaceInfo {
    pub file: Option<String>,
    pub first_line: Option<u64>,
    pub last_line: Option<u64>,
    pub from_byte: Option<u64>,
    pub record: Option<String>,
    pub first_key: Option<String>,
    pub last_key: Option<String>,
}

/// A task that has finished, or an attempt at one that is running.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct TaskInfo {
    /// The name of its stage.
    pub stage: String,
    /// Its place in the stage.
    pub index: u32,
    /// Where it ran.
    pub node: NodeId,
    /// From when, in seconds since its job was submitted.
    pub start: f64,
    /// For how long.
    pub seconds: f64,
    /// What it used. One that is running has none yet.
    pub usage: Option<Usage>,
}

/// What one finished task logged.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct TaskLog {
    /// The name of its stage.
    pub stage: String,
    /// Its place in the stage.
    pub index: u32,
    /// The log.
    pub text: String,
}

/// Part of a list.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Listed<T> {
    /// There may be none, and still more to come.
    pub items: Vec<T>,
    /// Pass it as `after` for the next page. The last page has none.
    pub next: Option<u64>,
}

/// A job's state has changed, or it has raised an alert.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct JobEvent {
    /// Later events have greater ones.
    pub id: u64,
    /// When.
    #[schema(value_type = String, format = DateTime)]
    pub at: Timestamp,
    /// Which job.
    pub job: JobId,
    /// Whose.
    pub user: String,
    /// Its labels.
    pub labels: std::collections::BTreeMap<String, String>,
    /// Its state now.
    pub state: JobState,
    /// What it used, once it has ended.
    pub usage: Option<Usage>,
    /// Its queue.
    pub queue: String,
    /// What it was charged, once it has ended.
    pub charged: Option<Cost>,
    /// What the operator should look into.
    pub alert: Option<String>,
}

impl JobInfo {
    /// Exchanges its inputs, parameters, side files, counters, retries and failure for these.
    pub fn swap(&mut self, Bulk(request, counters, retries, failure): &mut Bulk) {
        swap(&mut self.request.input, &mut request.input);
        swap(&mut self.request.param, &mut request.param);
        swap(&mut self.request.file, &mut request.file);
        swap(&mut self.request.archive, &mut request.archive);
        swap(&mut self.summary.counters, counters);
        swap(&mut self.retries, retries);
        swap(&mut self.failure, failure);
    }

    /// A copy without those.
    pub fn brief(&mut self) -> JobInfo {
        let mut bulk = Bulk::default();
        self.swap(&mut bulk);
        (self.clone(), self.swap(&mut bulk)).0
    }

    /// From its submission to its end, or to now.
    pub fn seconds(&self) -> f64 {
        self.ended.unwrap_or_else(Timestamp::now).duration_since(self.submitted).as_secs_f64().max(0.0)
    }

    /// The name of its module's file, or Hadoop's command that maps, unless that is hidden.
    pub fn module_name(&self) -> Option<&str> {
        let path = self.request.module.as_ref().or(self.request.mapper.as_ref());
        path.map_or(self.request.hadoop("mapper"), |path| path.file_name()?.to_str())
    }
}

impl Progress {
    /// Rounded down.
    pub fn percent(&self) -> u64 {
        (100 * u128::from(self.done) / u128::from(self.total.max(1))) as u64
    }
}

impl From<&Failure> for FailureInfo {
    fn from(failure: &Failure) -> FailureInfo {
        let place = failure.place.clone().map(|place| match place {
            Place::File(file) => PlaceInfo { file: Some(file.to_string()), ..PlaceInfo::default() },
            Place::Lines { file, lines, from_byte, excerpt, .. } => PlaceInfo {
                file: Some(file.to_string()),
                first_line: Some(*lines.start()),
                last_line: Some(*lines.end()),
                from_byte: Some(from_byte),
                record: excerpt,
                ..PlaceInfo::default()
            },
            Place::Keys(first, last) => {
                PlaceInfo { first_key: Some(first), last_key: Some(last), ..PlaceInfo::default() }
            }
        });
        FailureInfo { function: failure.function, place, stack: failure.stack.clone(), log: failure.log.clone() }
    }
}

impl fmt::Display for JobState {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        crate::task::write_name(self, f)
    }
}
