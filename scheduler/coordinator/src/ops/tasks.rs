//! Looks at a job's tasks: where and when they ran, and what they logged.

use std::time::Duration;

use wasmill_blocks::blocking;
use wasmill_db::sql;
use wasmill_job::{Ending, JobId, Listed, Span, TaskInfo, TaskLog, Timeline};
use wasmill_model::{Act, Caller, Reason};

use crate::jobs::Run;
use crate::jobs::journal::{Row, from_json};
use crate::{Coordinator, Result};

const PAGE: u32 = 1000;
/// A page of logs ends with the task that takes it past this.
const LOG_PAGE_BYTES: u64 = 1 << 20;

impl Coordinator {
    /// A page of a job's finished tasks. The last also has the attempts that are running.
    pub async fn tasks(&self, caller: &Caller, id: JobId, after: Option<u64>) -> Result<Listed<TaskInfo>> {
        let run = self.standing(caller, id).await?.run;
        let text = "SELECT number, stage, node, started, microseconds, usage, $4 FROM tasks
            WHERE job = $1 AND number >= $2 ORDER BY number LIMIT $3";
        let query = sql!(text, id, first_after(after), PAGE, String::new());
        let rows: Vec<Row> = self.read_as(caller, Act::ReadJobs).await?.all(query).await?;
        let next = rows.get(PAGE as usize - 1).map(|row| row.number);
        let finished = |Row { number, stage, node, started, microseconds, usage, .. }| {
            let [start, seconds] = [started, microseconds].map(|time| time as f64 / 1e6);
            Ok(TaskInfo { stage, index: number as u32, node, start, seconds, usage: from_json(&usage)? })
        };
        let mut items = rows.into_iter().map(finished).collect::<Result<Vec<_>>>()?;
        if let Some(run) = run.filter(|_| next.is_none()) {
            items.extend(under_way(&run).await.into_iter().map(TaskInfo::from));
        }
        Ok(Listed { items, next })
    }

    /// All of a job's attempts, with those that failed, were stopped or are running.
    pub async fn timeline(&self, caller: &Caller, id: JobId) -> Result<Timeline> {
        let Some(run) = self.standing(caller, id).await?.run else {
            let query = sql!("SELECT timeline FROM jobs WHERE id = $1 AND timeline IS NOT NULL", id);
            let stored = self.read_as(caller, Act::ReadJobs).await?.first::<Vec<u8>>(query).await?;
            return stored.map_or(Ok(Timeline::default()), |stored| from_json(&stored));
        };
        let mut timeline = run.timeline().clone();
        under_way(&run).await.into_iter().for_each(|span| timeline.add(span));
        Ok(timeline)
    }

    /// A page of what a job's finished tasks have logged.
    pub async fn logs(&self, caller: &Caller, id: JobId, after: Option<u64>) -> Result<Listed<TaskLog>> {
        if !self.standing(caller, id).await?.sees_all {
            return Err(Reason::Forbidden.because("a job's logs are its submitter's until the job is shared"));
        }
        let (mut conn, first, mut bytes) = (self.read_as(caller, Act::ReadJobs).await?, first_after(after), 0);
        let text = "SELECT number, CAST(LENGTH(log) AS BIGINT) FROM tasks
            WHERE job = $1 AND number >= $2 AND LENGTH(log) > 0 ORDER BY number LIMIT $3";
        let sizes: Vec<(u64, u64)> = conn.all(sql!(text, id, first, PAGE)).await?;
        let fitting = sizes.iter().take_while(|(_, len)| (bytes < LOG_PAGE_BYTES, bytes += len).0).last();
        let Some(&(last, _)) = fitting else { return Ok(Listed { items: Vec::new(), next: None }) };
        let text = "SELECT number, stage, log FROM tasks WHERE job = $1 AND number BETWEEN $2 AND $3 AND LENGTH(log) > 0 ORDER BY number";
        let rows: Vec<(u64, String, String)> = conn.all(sql!(text, id, sizes[0].0, last)).await?;
        let next = (rows.len() < sizes.len() || sizes.len() == PAGE as usize).then_some(last);
        let items = rows.into_iter().map(|(number, stage, text)| TaskLog { stage, index: number as u32, text });
        Ok(Listed { items: items.collect(), next })
    }
}

fn first_after(after: Option<u64>) -> u64 {
    after.map_or(0, |after| after.saturating_add(1))
}

async fn under_way(run: &Run) -> Vec<Span> {
    let session = run.session();
    let (running, info) = (blocking(move || session.running()).await, run.info());
    let (stages, now) = (&info.summary.stages, info.seconds());
    let span = |(task, node, time): (wasmill_core::TaskId, _, Duration)| {
        let stage = stages.get(task.stage as usize).map(|it| &it.name).or(info.progress.as_ref().map(|it| &it.stage));
        Span::new((stage.map_or("", |name| name), task.index), node, time.as_secs_f64(), now, Ending::Running)
    };
    running.into_iter().map(span).collect()
}
