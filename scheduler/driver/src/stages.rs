//! Runs a job's stages one after another, and keeps its totals.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Instant;

use wasmill_core::{Source, Stage, TaskId};
use wasmill_job::{Cause, Failure, Fault, Job, Outcome, Part, Progress, Report, StageSummary, Summary, Task, Work};
use wasmill_model::{Size, Staged};

use crate::advice::Clues;
use crate::dispatch::Update;
use crate::{Error, Finished, Observer, Session};

pub struct Stages<'a> {
    pub session: &'a Session,
    pub observer: &'a mut dyn Observer,
    pub job: &'a Job,
    pub summary: Summary,
    /// The output so far, by its paths.
    pub files: Vec<(String, Staged)>,
    pub clues: Clues,
    is_checked: bool,
}

/// How far the present stage has come.
struct Tally<'a, F> {
    tasks: &'a [Arc<Task>],
    weights: &'a [u64],
    done: Vec<u64>,
    progress: Progress,
    task_seconds: f64,
    parts: BTreeMap<usize, Vec<Part>>,
    take: F,
}

impl<'a> Stages<'a> {
    pub fn new(session: &'a Session, observer: &'a mut dyn Observer, job: &'a Job, summary: Summary) -> Self {
        Stages { session, observer, job, summary, files: Vec::new(), clues: Clues::default(), is_checked: false }
    }

    /// Lets its submitter go. Until then its tasks go before all others.
    pub fn checked(&mut self) {
        if !std::mem::replace(&mut self.is_checked, true) {
            self.observer.checked();
        }
    }

    /// Runs tasks of these weights, and shows `take` each one's index and outcome, in no set order.
    ///
    /// `take` returns `None` for an outcome that the task should not have.
    pub fn run(
        &mut self,
        name: &'static str,
        tasks: Vec<(Task, u64)>,
        take: impl FnMut(usize, Outcome) -> Option<()>,
    ) -> Result<(), Error> {
        let (started, number) = (Instant::now(), self.summary.stages.len() as u32);
        let (tasks, weights): (Vec<_>, Vec<_>) =
            tasks.into_iter().map(|(task, weight)| (Arc::new(task), weight)).unzip();
        let progress = Progress {
            stage: name.into(),
            tasks: tasks.len() as u64,
            total: weights.iter().sum(),
            ..Progress::default()
        };
        let (done, parts) = (vec![0; tasks.len()], BTreeMap::new());
        let mut tally = Tally { tasks: &tasks, weights: &weights, done, progress, task_seconds: 0.0, parts, take };
        let stage = self.prepare(name, number, &mut tally)?;
        let (memory, updates) = (stage.memory, self.session.add_stage(stage, tasks.clone()));
        loop {
            self.observer.advanced(&tally.progress, &self.summary);
            let update = match updates.recv() {
                // A job that is stopped as it resumes still adds up all that it had done.
                Err(_) if self.session.is_stopped() && tally.progress.tasks_done == tally.progress.tasks => break,
                update => update.map_err(|_| Error::Stopped)?,
            };
            match update {
                Update::Advanced { task, weight } => tally.advance(task, weight),
                Update::Accepted { task, report, node, took } => {
                    let finished = Finished { index: task as u32, node, seconds: took.as_secs_f64(), report: *report };
                    self.observer.finished(number, name, &finished);
                    self.accept(name, finished, &mut tally)?;
                }
                Update::Moved(task, node) => self.observer.moved(task.stage, task.index, node),
                Update::Retrying(task, node, fault) => {
                    self.observer.retrying(name_of(&self.summary, task, name), task.index, node, &fault);
                }
                Update::Abandoned(task, node, took, ending) => {
                    self.observer.abandoned(
                        (name_of(&self.summary, task, name), task.index),
                        node,
                        took.as_secs_f64(),
                        ending,
                    );
                }
                Update::StageDone => break,
                Update::Failed(Fault::Tenant(failure)) => return Err(Error::Tenant(failure)),
                Update::Failed(fault) => return Err(Error::Grid { stage: name, fault }),
                Update::TooLarge(largest) => return Err(Error::TooLarge { needed: memory, largest }),
                Update::Diverged(task, node) => {
                    return Err(Error::Diverged { stage: task.stage, index: task.index, node });
                }
            }
        }
        for (index, parts) in tally.parts {
            for part in parts {
                let is_skipped = part.output == Part::SKIPPED;
                let has_name = part.output.split_terminator('/').count() > self.job.partition_by.len();
                let name = part.output.split('/').next().filter(|_| has_name && !is_skipped);
                self.summary.parts += u64::from(name.is_none() && !is_skipped);
                self.summary.named_outputs.extend(name.map(str::to_owned));
                self.files.push((path_of(&part, &tasks, index), part.staged));
            }
        }
        let (seconds, task_seconds) = (started.elapsed().as_secs_f64(), tally.task_seconds);
        self.summary.stages.push(StageSummary { name: name.into(), tasks: tasks.len(), seconds, task_seconds });
        Ok(())
    }

    /// The same, for a stage that most jobs do without.
    pub fn run_if_any(
        &mut self,
        name: &'static str,
        tasks: Vec<(Task, u64)>,
        take: impl FnMut(usize, Outcome) -> Option<()>,
    ) -> Result<(), Error> {
        if tasks.is_empty() { Ok(()) } else { self.run(name, tasks, take) }
    }

    /// Describes the stage to the scheduler, after taking in what was finished before a restart.
    fn prepare(
        &mut self,
        name: &'static str,
        number: u32,
        tally: &mut Tally<impl FnMut(usize, Outcome) -> Option<()>>,
    ) -> Result<Stage, Error> {
        let (tasks, mut finished) = (tally.tasks, Vec::<(u32, Source)>::new());
        while let page = self.observer.recall(number, finished.last().map(|last| last.0))?
            && !page.is_empty()
        {
            for earlier in page {
                finished.push((earlier.index, Source(earlier.node, earlier.report.digest)));
                self.accept(name, earlier, tally)?;
            }
        }
        let is = |kind: fn(&Work) -> bool| tasks.first().is_some_and(|task| kind(&task.work));
        Ok(Stage {
            weights: tally.weights.to_vec(),
            places: self.observer.places(tasks),
            finished,
            memory: tasks.iter().map(|task| memory_of(task)).max().unwrap_or_default(),
            may_use_less: self.job.memory.is_none(),
            leaves_segments: is(|work| matches!(work, Work::Map { shuffle: Some(_), .. } | Work::Decode { .. })),
            is_urgent: !self.is_checked,
            speculates: self.observer.has_other_machines() && !self.job.no_speculation,
            most_running: if is(|work| matches!(work, Work::Reduce(_))) {
                self.job.max_reduces
            } else {
                self.job.max_maps
            },
        })
    }

    fn accept(
        &mut self,
        name: &'static str,
        finished: Finished,
        tally: &mut Tally<impl FnMut(usize, Outcome) -> Option<()>>,
    ) -> Result<(), Error> {
        let (Finished { seconds, report, .. }, index) = (&finished, finished.index as usize);
        self.add_to_totals(tally.tasks.get(index).ok_or(Error::WrongOutcome(name))?, report, *seconds)?;
        tally.task_seconds += seconds;
        tally.progress.tasks_done += 1;
        tally.advance(index, u64::MAX);
        let Report { parts, outcome, .. } = finished.report;
        tally.parts.extend((!parts.is_empty()).then_some((index, parts)));
        (tally.take)(index, outcome).ok_or(Error::WrongOutcome(name))
    }

    fn add_to_totals(&mut self, task: &Task, report: &Report, seconds: f64) -> Result<(), Error> {
        // Other tasks only prepare, and a sample reads records that a map will read again.
        if !matches!(task.work, Work::Map { .. } | Work::Reduce(_)) {
            self.summary.usage.fuel += report.usage.fuel;
            return Ok(());
        }
        self.summary.usage.add(&report.usage);
        self.summary.margins.note(&report.usage, seconds, &task.limits);
        self.clues.note_task(task, report);
        let blame = |cause| Error::Tenant(Box::new(Failure::from(cause)));
        if self.summary.usage.skipped_records > task.settings.skip_bad_records.into() {
            return Err(blame(Cause::BadRecords(task.settings.skip_bad_records)));
        }
        let mut counters = report.counters.0.iter();
        counters
            .try_for_each(|(name, &amount)| self.summary.counters.add(name, amount, task.limits.counters))
            .map_err(blame)
    }
}

impl Drop for Stages<'_> {
    fn drop(&mut self) {
        self.observer.ended(&self.summary);
        self.session.stop();
    }
}

impl<F> Tally<'_, F> {
    fn advance(&mut self, task: usize, weight: u64) {
        let weight = weight.clamp(self.done[task], self.weights[task]);
        self.progress.done += weight - std::mem::replace(&mut self.done[task], weight);
    }
}

fn name_of<'a>(summary: &'a Summary, task: TaskId, newest: &'a str) -> &'a str {
    summary.stages.get(task.stage as usize).map_or(newest, |stage| &stage.name)
}

fn memory_of(task: &Task) -> Size {
    Size(task.limits.memory.0.saturating_add(task.settings.buffers.working_memory().0))
}

/// The numbers of a stage all have one width, so that names sort as the parts do.
fn path_of(part: &Part, tasks: &[Arc<Task>], index: usize) -> String {
    let width = (tasks.len() - 1).to_string().len().max(5);
    let before_shuffle = if matches!(tasks[index].work, Work::Map { shuffle: Some(_), .. }) { "m-" } else { "" };
    let separator = if part.output.is_empty() { "" } else { "/" };
    let ending = if part.output == Part::SKIPPED { String::new() } else { tasks[index].settings.writing.ending() };
    format!("{}{separator}part-{before_shuffle}{index:0width$}{ending}", part.output)
}
