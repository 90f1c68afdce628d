//! Stands by a job's driver, on its thread: notes what happens, and looks up what it asks.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

use tokio::runtime::Handle;
use wasmill_catalog::blocks;
use wasmill_driver::{Error, Finished, Observer, Place};
use wasmill_files::s3::is_object;
use wasmill_job::{Ending, Fault, NodeId, Progress, Report, Span, Split, Summary, Task};
use wasmill_replicas::State;

use super::journal::{self, Entry, Row};
use super::serve::extents_of;
use super::{Phase, Run};
use crate::{Coordinator, Result};

/// Of all of a job's tasks together.
const MAX_LOG_BYTES: usize = 16 << 20;
/// Counters can be many, so they are copied for those who watch only so often.
const SUMMARY_EVERY: Duration = Duration::from_millis(100);

pub struct Recorder {
    grid: Arc<Coordinator>,
    run: Arc<Run>,
    runtime: Handle,
    summarised: Instant,
    logged: usize,
    /// How much of the present stage had been done, when that was last told.
    done: u64,
    /// A job that is on its first run has nothing to recall.
    is_new: bool,
}

impl Recorder {
    pub fn new(grid: Arc<Coordinator>, run: Arc<Run>) -> Recorder {
        let is_new = *run.phase.borrow() == Phase::Checking;
        Recorder { grid, run, runtime: Handle::current(), summarised: Instant::now(), logged: 0, done: 0, is_new }
    }

    /// By the block in the middle of each. A file's blocks lie together for longer than a split.
    async fn locate(&self, tasks: &[Arc<Task>]) -> Result<Vec<Vec<Place>>> {
        let input = self.grid.input_of(&self.run, false).await?;
        let middle = |task: &Arc<Task>| {
            let is_in_store = |split: &&Split| split.decoded.is_none() && !is_object(&split.file.file);
            let split = task.splits().get(task.splits().len() / 2).filter(is_in_store)?;
            let at = split.file.file.version[1] + split.range.start.midpoint(split.range.end);
            extents_of(&input, &(at..at + 1)).next().map(|extent| extent.block)
        };
        let middles: Vec<_> = tasks.iter().map(middle).collect();
        let located =
            blocks::locate(&mut self.grid.db.read().await?, &Vec::from_iter(middles.iter().flatten().copied())).await?;
        let cluster = self.grid.nodes.cluster();
        let places = located.iter().map(|block| {
            let stored = block.replicas.iter().filter(|replica| replica.state == State::Stored);
            (block.id, stored.map(|replica| super::link::place(&cluster, replica.node)).collect::<Vec<_>>())
        });
        let places: HashMap<_, _> = places.collect();
        Ok(middles
            .into_iter()
            .map(|block| block.and_then(|block| places.get(&block).cloned()).unwrap_or_default())
            .collect())
    }
}

impl Observer for Recorder {
    fn checked(&mut self) {
        if *self.run.phase.borrow() == Phase::Checking {
            self.grid.gate.checked(self.run.owner, self.run.session().meter().charged.core_seconds);
            self.run.note(Entry::Accepted);
            self.run.phase.send_replace(Phase::Running);
        }
    }

    fn advanced(&mut self, progress: &Progress, so_far: &Summary) {
        // What was recalled after a restart has not been read now.
        let before = std::mem::replace(&mut self.done, progress.done);
        let mut info = self.run.info();
        if progress.stage == "map" && info.progress.as_ref().is_some_and(|it| it.stage == progress.stage) {
            self.grid.jobs.bytes_read.fetch_add(progress.done.saturating_sub(before), Ordering::Relaxed);
        }
        info.progress.get_or_insert_default().clone_from(progress);
        if progress.done == 0 || self.summarised.elapsed() >= SUMMARY_EVERY {
            (info.summary, self.summarised) = (so_far.clone(), Instant::now());
        }
    }

    fn finished(&mut self, stage: u32, name: &'static str, Finished { index, node, seconds, report }: &Finished) {
        let was_full = self.logged > MAX_LOG_BYTES;
        self.logged += report.log.len();
        let log = match (was_full, self.logged > MAX_LOG_BYTES) {
            (false, true) => "[the job has logged more than 16 MiB; the rest is dropped]\n".into(),
            // A sample's records are read again by a map.
            (false, false) if name != "sample" => report.log.clone(),
            _ => String::new(),
        };
        let (number, microseconds, usage) =
            (journal::number(stage, *index), (seconds * 1e6) as u64, journal::to_json(&report.usage));
        let Report { outcome, digest, parts, counters, .. } = report;
        let without_log =
            postcard::to_stdvec(&(outcome, digest, parts, report.usage, counters, "")).expect("it is plain data");
        let end = self.run.info().seconds();
        self.run.timeline().add(Span::new((name, *index), *node, *seconds, end, Ending::Done));
        let started = ((end - seconds) * 1e6) as u64;
        self.run.note(Entry::Finished(
            Row { number, stage: name.into(), node: *node, started, microseconds, usage, log },
            without_log,
        ));
    }

    fn moved(&mut self, stage: u32, index: u32, node: NodeId) {
        self.run.note(Entry::Moved(journal::number(stage, index), node));
    }

    fn retrying(&mut self, stage: &str, index: u32, node: NodeId, fault: &Fault) {
        self.run.remark(format!("{stage} {index} on node {node}: {fault}"));
    }

    fn abandoned(&mut self, task: (&str, u32), node: NodeId, seconds: f64, ending: Ending) {
        let info = &mut *self.run.info();
        info.preempted += u64::from(ending == Ending::Preempted);
        self.run.timeline().add(Span::new(task, node, seconds, info.seconds(), ending));
    }

    fn ended(&mut self, so_far: &Summary) {
        self.run.info().summary = so_far.clone();
    }

    fn recall(&mut self, stage: u32, after: Option<u32>) -> Result<Vec<Finished>, Error> {
        if self.is_new {
            return Ok(Vec::new());
        }
        self.runtime
            .block_on(self.grid.recall(self.run.id, stage, after))
            .map_err(|problem| Error::Recall(problem.detail))
    }

    /// Not to know only costs time.
    fn places(&mut self, tasks: &[Arc<Task>]) -> Vec<Vec<Place>> {
        let matters =
            self.grid.jobs.workers.borrow().len() > 1 && tasks.first().is_some_and(|task| !task.splits().is_empty());
        matters.then(|| self.runtime.block_on(self.locate(tasks)).ok()).flatten().unwrap_or_default()
    }

    fn has_other_machines(&self) -> bool {
        true
    }
}
