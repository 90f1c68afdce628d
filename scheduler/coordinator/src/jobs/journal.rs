//! What the database keeps of jobs. Finished tasks are written in the background and in batches, since to lose
//! the last few only means running them again.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use serde::Serialize;
use serde::de::DeserializeOwned;
use tokio::sync::MutexGuard;
use wasmill_db::{Tx, sql};
use wasmill_driver::Finished;
use wasmill_job::{
    Bulk, Cost, ENGINE_VERSION, Ending, JobEvent, JobId, JobInfo, JobState, NodeId, Report, Span, Usage,
};
use wasmill_model::Timestamp;

use super::{Phase, Run};
use crate::{Coordinator, Result};

pub const CHECKING: &str = "checking";
const FLUSH_EVERY: Duration = Duration::from_millis(100);
/// Rows in one step of cleaning up, or of recalling.
const STEP: u32 = 256;

pub enum Entry {
    Accepted,
    Finished(Row, Vec<u8>),
    Moved(u64, NodeId),
    Alert(String),
    Charged { hour: i64, queue: String, cost: Cost, total: Cost },
}

/// A row of `tasks`, but for its job.
#[derive(Clone)]
pub struct Row {
    pub number: u64,
    pub stage: String,
    pub node: NodeId,
    pub started: u64,
    pub microseconds: u64,
    pub usage: Vec<u8>,
    pub log: String,
}

wasmill_db::columns!(Row { number, stage, node, started, microseconds, usage, log });

/// The sole right to write a job's entries. They are kept until a transaction with them has committed.
pub struct Page<'a>(&'a Run, MutexGuard<'a, Vec<Entry>>);

impl Run {
    pub(super) fn note(&self, entry: Entry) {
        self.pending.lock().expect("no holder panics").push(entry);
    }

    /// To be taken before the turn to write.
    pub(super) async fn page(&self) -> Page<'_> {
        Page(self, self.unwritten.lock().await).gather()
    }
}

impl Coordinator {
    pub(crate) async fn keep_journal(self: Arc<Self>) {
        loop {
            tokio::time::sleep(FLUSH_EVERY).await;
            // The database's failures have been logged where they were met.
            _ = self.flush_journal().await;
        }
    }

    pub(crate) async fn flush_journal(&self) -> Result<()> {
        let runs: Vec<_> =
            self.jobs.live().values().filter(|run| *run.phase.borrow() == Phase::Running).cloned().collect();
        self.enforce_budgets(&runs).await;
        let pages = runs.iter().filter_map(|run| Some(Page(run, run.unwritten.try_lock().ok()?).gather()));
        let mut pages: Vec<_> = pages.filter(|page| !page.1.is_empty()).collect();
        if !pages.is_empty() {
            let mut tx = self.db.write().await?;
            for page in &pages {
                page.write(&mut tx, true).await?;
            }
            tx.commit().await?;
            pages.iter_mut().for_each(|page| page.1.clear());
            self.jobs.events.send_replace(());
        }
        Ok(())
    }

    /// Some of a stage's results, in order.
    pub(super) async fn recall(&self, job: JobId, stage: u32, after: Option<u32>) -> Result<Vec<Finished>> {
        let text = "SELECT results.number, node, microseconds, report FROM results CROSS JOIN tasks
            WHERE results.job = $1 AND results.number >= $2 AND results.number <= $3
                AND tasks.job = $1 AND tasks.number = results.number
            ORDER BY results.number LIMIT $4";
        let from = after.map_or(number(stage, 0), |after| number(stage, after) + 1);
        let rows: Vec<(u64, NodeId, u64, Vec<u8>)> =
            self.db.read().await?.all(sql!(text, job, from, number(stage, u32::MAX), STEP)).await?;
        let finished = |(number, node, microseconds, report): (u64, _, u64, Vec<u8>)| {
            let report: Report = postcard::from_bytes(&report).map_err(|_| wasmill_db::Error::Value)?;
            Ok(Finished { index: number as u32, node, seconds: microseconds as f64 / 1e6, report })
        };
        rows.into_iter().map(finished).collect()
    }

    /// Forgets the results of every stage from `stage` on, and of one task before those.
    pub(super) async fn retract(&self, run: &Run, stage: u32, task: Option<(u32, u32)>) -> Result<()> {
        let (mut page, task) = (run.page().await, task.map(|(stage, index)| number(stage, index)));
        let mut tx = self.db.write().await?;
        page.write(&mut tx, true).await?;
        let text = "DELETE FROM results WHERE job = $1 AND (number >= $2 OR number = $3)";
        tx.run(sql!(text, run.id, number(stage, 0), task)).await?;
        let text = "DELETE FROM tasks WHERE job = $1 AND (number >= $2 OR number = $3) RETURNING microseconds, usage";
        let mut lost = Cost::default();
        for (microseconds, usage) in tx.all::<(u64, Vec<u8>)>(sql!(text, run.id, number(stage, 0), task)).await? {
            lost += Cost {
                fuel: from_json::<Usage>(&usage)?.fuel,
                core_seconds: microseconds as f64 / 1e6,
                ..Cost::default()
            };
        }
        tx.run(sql!("UPDATE plans SET engine = $1 WHERE job = $2", ENGINE_VERSION, run.id)).await?;
        tx.commit().await?;
        page.1.clear();
        run.stored.store(0, Ordering::Relaxed);
        let so_far = run.info().charged;
        lost.memory_gib_seconds =
            so_far.memory_gib_seconds * (lost.core_seconds / so_far.core_seconds.max(1e-9)).min(1.0);
        run.tab().credit += lost;
        Ok(())
    }

    pub(super) async fn recall_charges(&self, run: &Run) -> Result<()> {
        let text = "SELECT fuel, core_seconds, memory_gib_seconds FROM charges WHERE job = $1";
        let (fuel, core_seconds, memory_gib_seconds) =
            self.db.read().await?.first(sql!(text, run.id)).await?.unwrap_or_default();
        run.info().charged = Cost { fuel, core_seconds, memory_gib_seconds };
        Ok(())
    }

    pub(super) async fn recall_timeline(&self, run: &Run) -> Result<()> {
        let text =
            "SELECT started + microseconds, microseconds, number, stage, node FROM tasks WHERE job = $1 ORDER BY 1";
        let rows: Vec<(u64, u64, u64, String, NodeId)> = self.db.read().await?.all(sql!(text, run.id)).await?;
        for (end, took, number, stage, node) in rows {
            run.timeline().add(Span::new(
                (&stage, number as u32),
                node,
                took as f64 / 1e6,
                end as f64 / 1e6,
                Ending::Done,
            ));
        }
        Ok(())
    }

    /// A commit whose answer was lost may have been made all the same.
    pub(super) async fn has_ended(&self, job: JobId) -> Result<bool> {
        let mut tx = self.db.write().await?;
        let ended = tx.first::<u8>(sql!("SELECT 1 FROM jobs WHERE id = $1 AND ended IS NOT NULL", job)).await?;
        tx.commit().await?;
        Ok(ended.is_some())
    }

    /// Leaves no trace of a job that was refused, so that the same request can be made again.
    pub(crate) async fn withdraw(&self, run: &Run) -> Result<()> {
        let mut tx = self.db.write().await?;
        forget(&mut tx, run.id).await?;
        tx.run(sql!("UPDATE plans SET is_over = 1 WHERE job = $1", run.id)).await?;
        let submitted = run.info().submitted;
        tx.run(sql!("DELETE FROM answers WHERE created = $1 AND answer = $2", submitted, to_json(&run.id))).await?;
        Ok(tx.commit().await?)
    }
}

/// Deletes some of what is kept of jobs that are over, or that ended before `cutoff`. Says whether there was any.
pub async fn clean_up(tx: &mut Tx, cutoff: Timestamp) -> Result<bool> {
    let over: Vec<JobId> = tx.all(sql!("SELECT job FROM plans WHERE is_over = 1 LIMIT 16")).await?;
    for &job in &over {
        let text =
            "DELETE FROM results WHERE job = $1 AND number IN (SELECT number FROM results WHERE job = $1 LIMIT $2)";
        if tx.run(sql!(text, job, STEP)).await? < STEP.into() {
            wasmill_catalog::jobs::release(tx, &Run::holders(job)).await?;
            tx.run(sql!("DELETE FROM plans WHERE job = $1", job)).await?;
            tx.run(sql!("DELETE FROM charges WHERE job = $1", job)).await?;
        }
    }
    let old: Vec<JobId> = tx.all(sql!("SELECT id FROM jobs WHERE ended < $1 LIMIT 16", cutoff)).await?;
    for &job in &old {
        let text = "DELETE FROM tasks WHERE job = $1 AND number IN (SELECT number FROM tasks WHERE job = $1 LIMIT $2)";
        if tx.run(sql!(text, job, STEP)).await? < STEP.into() {
            forget(tx, job).await?;
        }
    }
    let text = "DELETE FROM events WHERE id IN (SELECT id FROM events WHERE created < $1 LIMIT $2) RETURNING id";
    let expired = tx.all::<u64>(sql!(text, cutoff, STEP)).await?.into_iter().max();
    if let Some(latest) = expired {
        tx.run(sql!("UPDATE grid SET expired_event = $1 WHERE expired_event < $1", latest)).await?;
    }
    Ok(expired.is_some() || !over.is_empty() || !old.is_empty())
}

async fn forget(tx: &mut Tx, job: JobId) -> Result<()> {
    tx.run(sql!("DELETE FROM jobs WHERE id = $1", job)).await?;
    tx.run(sql!("DELETE FROM job_readers WHERE job = $1", job)).await?;
    Ok(())
}

impl Page<'_> {
    /// Notes that the job has ended as `info` says.
    pub async fn end(&self, tx: &mut Tx, info: JobInfo) -> Result<()> {
        self.write(tx, false).await?;
        let (run, request) = (self.0, self.0.info().request.clone());
        let (mut info, mut bulk) = (JobInfo { ended: Some(tx.now), progress: None, request, ..info }, Bulk::default());
        info.swap(&mut bulk);
        let details = (to_json(&*run.timeline()), to_json(&bulk));
        let text = "UPDATE jobs SET state = $1, ended = $2, info = $3, timeline = $5, bulk = $6 WHERE id = $4";
        tx.run(sql!(text, info.state.to_string(), tx.now, to_json(&info), run.id, details)).await?;
        tx.run(sql!("UPDATE plans SET is_over = 1, plan = $1 WHERE job = $2", Vec::new(), run.id)).await?;
        announce(tx, run, &info, None).await
    }

    fn gather(mut self) -> Self {
        self.1.append(&mut self.0.pending.lock().expect("no holder panics"));
        self
    }

    async fn write(&self, tx: &mut Tx, may_resume: bool) -> Result<()> {
        let (run, mut tasks, mut results) = (self.0, Vec::new(), Vec::new());
        for entry in self.1.iter() {
            if let Entry::Finished(row, report) = entry {
                results.extend(may_resume.then(|| (run.id, row.number, report.clone())));
                tasks.push((run.id, row.clone()));
            }
        }
        tx.insert("INSERT INTO tasks VALUES .. ON CONFLICT DO NOTHING", &tasks).await?;
        tx.insert("INSERT INTO results VALUES .. ON CONFLICT DO NOTHING", &results).await?;
        for entry in self.1.iter() {
            let alert = match entry {
                Entry::Finished(..) => continue,
                &Entry::Moved(number, node) => {
                    tx.run(sql!("UPDATE tasks SET node = $1 WHERE job = $2 AND number = $3", node, run.id, number))
                        .await?;
                    continue;
                }
                Entry::Charged { hour, queue, cost, total } => {
                    charge(tx, run, (*hour, queue.clone()), *cost, *total).await?;
                    continue;
                }
                Entry::Alert(alert) => Some(alert.clone()),
                Entry::Accepted => None,
            };
            let info = run.info().clone();
            let text = "UPDATE jobs SET state = $1, info = $2 WHERE id = $3 AND ended IS NULL";
            if tx.run(sql!(text, info.state.to_string(), to_json(&info), run.id)).await? > 0 {
                announce(tx, run, &info, alert).await?;
            }
        }
        Ok(())
    }
}

/// The job's total tells whether this has been entered already, by a commit whose answer was lost.
async fn charge(tx: &mut Tx, run: &Run, place: (i64, String), cost: Cost, total: Cost) -> Result<()> {
    let parts = |it: Cost| (it.fuel, it.core_seconds, it.memory_gib_seconds);
    let text = "INSERT INTO charges VALUES ($4, $1, $2, $3) ON CONFLICT (job) DO UPDATE
        SET fuel = $1, core_seconds = $2, memory_gib_seconds = $3 WHERE charges.fuel < $1 OR charges.core_seconds < $2";
    if tx.run(sql!(text, parts(total), run.id)).await? > 0 {
        let text = "INSERT INTO spending VALUES ($4, $6, $5, $1, $2, $3) ON CONFLICT (hour, owner, queue) DO UPDATE
            SET fuel = spending.fuel + $1, core_seconds = spending.core_seconds + $2,
                memory_gib_seconds = spending.memory_gib_seconds + $3";
        tx.run(sql!(text, parts(cost), place, run.owner)).await?;
    }
    Ok(())
}

async fn announce(tx: &mut Tx, run: &Run, info: &JobInfo, alert: Option<String>) -> Result<()> {
    let labels = info.request.label.iter().map(|label| (label.name.clone(), label.value.clone())).collect();
    let usage = (info.state != JobState::Running).then_some(info.summary.usage);
    let event = JobEvent {
        id: tx.new_ids(1),
        at: tx.now,
        job: run.id,
        user: info.user.clone(),
        labels,
        state: info.state,
        usage,
        queue: info.request.queue.clone().unwrap_or_default(),
        charged: usage.map(|_| info.charged),
        alert,
    };
    tx.run(sql!("INSERT INTO events VALUES ($1, $2, $3, $4)", event.id, run.owner, event.at, to_json(&event))).await?;
    Ok(())
}

pub fn number(stage: u32, index: u32) -> u64 {
    u64::from(stage) << 32 | u64::from(index)
}

pub fn to_json(value: &impl Serialize) -> Vec<u8> {
    serde_json::to_vec(value).expect("it is plain data, and its paths came from JSON")
}

pub fn from_json<T: DeserializeOwned>(bytes: &[u8]) -> Result<T> {
    Ok(serde_json::from_slice(bytes).map_err(|_| wasmill_db::Error::Value)?)
}
