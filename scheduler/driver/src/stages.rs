//! Runs a job's stages one after another, and keeps its totals.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use wasmill_core::Stage;
use wasmill_job::{Failure, Fault, Outcome, Part, Task, Work};
use wasmill_model::{Size, Staged};

use crate::dispatch::{Session, Update};
use crate::{Error, Observer, StageSummary, Summary};

pub struct Stages<'a> {
    pub session: Session,
    pub observer: &'a mut dyn Observer,
    /// Whether the job set its own `--memory`.
    pub memory_is_chosen: bool,
    pub summary: Summary,
    /// The output so far, by its paths.
    pub files: Vec<(String, Staged)>,
}

impl Stages<'_> {
    /// Runs tasks of these weights, and shows `take` each one's index and outcome, in no set order.
    ///
    /// `take` returns `None` for an outcome that the task should not have.
    pub fn run(
        &mut self,
        name: &'static str,
        tasks: Vec<(Task, u64)>,
        mut take: impl FnMut(usize, Outcome) -> Option<()>,
    ) -> Result<(), Error> {
        let started = Instant::now();
        let (tasks, weights): (Vec<_>, Vec<_>) =
            tasks.into_iter().map(|(task, weight)| (Arc::new(task), weight)).unzip();
        let memory = tasks.iter().map(|task| memory_of(task)).max().unwrap_or_default();
        let reads_segments = tasks.iter().any(|task| matches!(task.work, Work::Reduce(_)));
        self.observer.stage_started(name, weights.iter().sum());
        let updates = self.session.add_stage(
            Stage { weights: weights.clone(), memory, may_use_less: !self.memory_is_chosen, reads_segments },
            tasks.clone(),
        );

        let (mut done, mut total_done, mut task_seconds) = (vec![0; tasks.len()], 0, Duration::ZERO);
        let mut parts = BTreeMap::new();
        loop {
            let (task, weight) = match updates.recv().map_err(|_| Error::Stopped)? {
                Update::Advanced { task, weight } => (task, weight.min(weights[task])),
                Update::Accepted { task, report, took } => {
                    self.add_to_totals(&tasks[task], &report)?;
                    task_seconds += took;
                    parts.insert(task, report.parts);
                    take(task, report.outcome).ok_or(Error::WrongOutcome(name))?;
                    (task, weights[task])
                }
                Update::Retrying(fault) => {
                    self.observer.retrying(&fault);
                    continue;
                }
                Update::StageDone => break,
                Update::Failed(Fault::Tenant(failure)) => return Err(Error::Tenant(failure)),
                Update::Failed(fault) => return Err(Error::Grid { stage: name, fault }),
                Update::TooLarge(largest) => return Err(Error::TooLarge { needed: memory, largest }),
            };
            total_done += weight.saturating_sub(done[task]);
            done[task] = done[task].max(weight);
            self.observer.advanced(total_done);
        }
        for (index, parts) in parts {
            for part in parts {
                self.summary.parts += u64::from(part.output.is_empty());
                self.summary.named_outputs.extend((!part.output.is_empty()).then(|| part.output.clone()));
                self.files.push((path_of(&part, &tasks, index), part.staged));
            }
        }
        self.summary.stages.push(StageSummary { name, tasks: tasks.len(), seconds: started.elapsed(), task_seconds });
        Ok(())
    }

    fn add_to_totals(&mut self, task: &Task, report: &wasmill_job::Report) -> Result<(), Error> {
        // Other tasks only prepare, and a sample reads records that a map will read again.
        if !matches!(task.work, Work::Map { .. } | Work::Reduce(_)) {
            self.summary.usage.fuel += report.usage.fuel;
            return Ok(());
        }
        self.summary.usage.add(&report.usage);
        if !report.log.is_empty() {
            self.observer.logged(&report.log);
        }
        let mut counters = report.counters.0.iter();
        counters
            .try_for_each(|(name, &amount)| self.summary.counters.add(name, amount, task.limits.counters))
            .map_err(|cause| Error::Tenant(Box::new(Failure::from(cause))))
    }
}

fn memory_of(task: &Task) -> Size {
    Size(task.limits.memory.0.saturating_add(task.settings.buffers.working_memory().0))
}

/// The numbers of a stage all have one width, so that names sort as the parts do.
fn path_of(part: &Part, tasks: &[Arc<Task>], index: usize) -> String {
    let width = (tasks.len() - 1).to_string().len().max(5);
    let before_shuffle = if matches!(tasks[index].work, Work::Map { shuffle: Some(_), .. }) { "m-" } else { "" };
    let separator = if part.output.is_empty() { "" } else { "/" };
    format!("{}{separator}part-{before_shuffle}{index:0width$}", part.output)
}
