//! Operations on jobs. A job is seen only by its submitter and by admins.

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use wasmill_accounts::tokens;
use wasmill_blocks::blocking;
use wasmill_db::sql;
use wasmill_job::{ENGINE_VERSION, Job, JobEvent, JobId, JobInfo, JobState, Listed, Moment, Param, TaskInfo, TaskLog};
use wasmill_model::{Caller, GridPath, Problem, Reason, Size, UserId};

use super::{recall, remember};
use crate::jobs::journal::{CHECKING, Row, from_json, to_json};
use crate::jobs::plan::Plan;
use crate::jobs::{Phase, Run};
use crate::nodes::RETURN_TIME;
use crate::{Coordinator, Result};

/// Each has a thread.
const MAX_LIVE_JOBS: usize = 4096;
const MAX_LIVE_JOBS_OF_ONE: usize = MAX_LIVE_JOBS / 4;
const MAX_LABEL_BYTES: usize = 4096;
/// A task's log and counters travel in its report, on a connection that all tenants share.
const MAX_LOG: Size = Size::mib(16);
const MAX_COUNTERS: u32 = 10_000;
const PAGE: u32 = 100;
const TASK_PAGE: u32 = 1000;

/// Which jobs to list. They come newest first.
#[derive(Clone, Debug, Default)]
pub struct JobFilter {
    /// Only those in this state.
    pub state: Option<JobState>,
    /// Only this user's.
    pub user: Option<String>,
    /// Only those with all of these.
    pub labels: Vec<Param>,
    /// Where the page before ended.
    pub after: Option<u64>,
}

impl Coordinator {
    /// Checks a job whole, and then accepts it.
    pub async fn submit(self: &Arc<Self>, caller: &Caller, job: Job) -> Result<JobId> {
        let answered = recall(&mut self.db.read().await?, caller).await?;
        let (id, run) = match answered {
            Some(id) => (id, self.jobs.find(id)),
            None => {
                // In a task, so that a job which is stored is also run, whatever becomes of the request.
                let (grid, caller) = (self.clone(), caller.clone());
                super::intake::joined(tokio::spawn(async move { grid.admit(&caller, job).await })).await?
            }
        };
        let Some(mut phase) = run.map(|run| run.phase.subscribe()) else { return Ok(id) };
        match phase.wait_for(|phase| *phase != Phase::Checking).await.as_deref() {
            Ok(Phase::Refused(problem)) => Err(problem.clone()),
            _ => Ok(id),
        }
    }

    async fn admit(self: &Arc<Self>, caller: &Caller, mut job: Job) -> Result<(JobId, Option<Arc<Run>>)> {
        check_alone(&job)?;
        let looking = self.pins.looking().await;
        let (plan, holdings) = Plan::make(&mut self.db.read().await?, caller, &mut job).await?;
        let _pin = self.pins.pin(holdings.extents.iter().map(|held| held.1.block.0));
        drop(looking);
        let mut workers = self.jobs.workers.subscribe();
        if !tokio::time::timeout(RETURN_TIME, workers.wait_for(|workers| !workers.is_empty()))
            .await
            .is_ok_and(|it| it.is_ok())
        {
            return Err(Reason::Unavailable.because("no node that runs tasks is in touch; see `wasmill admin node ls`"));
        }
        job.time = job.time.or_else(|| Moment::of(SystemTime::now()));

        let mut tx = self.db.write().await?;
        if let Some(id) = recall(&mut tx, caller).await? {
            tx.commit().await?;
            return Ok((id, self.jobs.find(id)));
        }
        tokens::reaffirm(&mut tx, caller).await?;
        self.check_room(caller, &plan)?;
        let (id, (ended, progress, summary, error, failure, retries, alerts)) =
            (JobId(tx.new_ids(2)), Default::default());
        let (user, state, submitted) = (caller.name.clone(), JobState::Running, tx.now);
        let info = JobInfo {
            id,
            user,
            state,
            submitted,
            ended,
            request: job,
            progress,
            summary,
            error,
            failure,
            retries,
            alerts,
        };
        let text = "INSERT INTO jobs (id, owner, state, info) VALUES ($1, $2, $3, $4)";
        tx.run(sql!(text, id, caller.user, CHECKING.to_owned(), to_json(&info))).await?;
        tx.run(sql!("INSERT INTO plans VALUES ($1, 0, $2, $3)", id, ENGINE_VERSION, plan.encode())).await?;
        wasmill_catalog::jobs::hold(&mut tx, Run::holders(id)[0], &holdings.extents).await?;
        remember(&mut tx, caller, &id).await?;
        // Before the turn ends, so that a twin of this request finds it.
        let run = self.jobs.add(caller.user, info, plan, Phase::Checking);
        if let Err(error) = tx.commit().await {
            let problem = Problem::from(error);
            self.jobs.live().remove(&id);
            run.phase.send_replace(Phase::Refused(problem.clone()));
            // Only the answer to the commit may have been lost.
            _ = self.withdraw(&run).await;
            return Err(problem);
        }
        tokio::spawn(self.clone().see_through(run.clone()));
        Ok((id, Some(run)))
    }

    fn check_room(&self, caller: &Caller, plan: &Plan) -> Result<()> {
        let live = self.jobs.live();
        let own = || live.values().filter(|run| run.owner == caller.user);
        let overlaps = |other: &GridPath| other.within(&plan.output).or(plan.output.within(other)).is_some();
        if let Some(Run { id, plan: Plan { output, .. }, .. }) =
            own().map(|run| &**run).find(|run| overlaps(&run.plan.output))
        {
            return Err(Reason::Conflict.because(format_args!("job {id} is writing {output} already")));
        }
        if live.len() >= MAX_LIVE_JOBS || own().count() >= MAX_LIVE_JOBS_OF_ONE {
            let most = format!("{MAX_LIVE_JOBS} jobs at once, and {MAX_LIVE_JOBS_OF_ONE} of one user");
            return Err(Reason::Unavailable.because(format_args!("the grid runs no more than {most}")));
        }
        Ok(())
    }

    /// A job as it stands, once it has ended or `wait` has passed.
    pub async fn job(&self, caller: &Caller, id: JobId, wait: Duration) -> Result<JobInfo> {
        if let Some(run) = self.visible(caller, id) {
            let mut phase = run.phase.subscribe();
            if tokio::time::timeout(wait, phase.wait_for(|phase| *phase != Phase::Running)).await.is_err() {
                return Ok(run.info().clone());
            }
        }
        let text = "SELECT info FROM jobs WHERE id = $1 AND (owner = $2 OR $3 = 1) AND state <> $4";
        let info: Option<Vec<u8>> =
            self.db.read().await?.first(sql!(text, id, caller.user, caller.admin, CHECKING.to_owned())).await?;
        from_json(&info.ok_or_else(|| Reason::NotFound.because(format_args!("you have no job {id}")))?)
    }

    /// The same, for a caller who has been watching for a while, and whose token may have ended since.
    pub async fn watch_job(&self, caller: &Caller, id: JobId, wait: Duration) -> Result<JobInfo> {
        let caller = tokens::authenticate(&mut self.db.read().await?, caller.secret).await?;
        self.job(&caller, id, wait).await
    }

    /// Stops a job, unless it has ended, and returns it once it has.
    pub async fn kill(&self, caller: &Caller, id: JobId) -> Result<JobInfo> {
        self.visible(caller, id).iter().for_each(|run| run.kill());
        self.job(caller, id, Duration::from_secs(60)).await
    }

    /// A page of the jobs that the caller may see.
    pub async fn list_jobs(&self, caller: &Caller, filter: &JobFilter) -> Result<Listed<JobInfo>> {
        let mut conn = self.db.read().await?;
        let owner: Option<UserId> = match &filter.user {
            Some(name) if *name != caller.name => {
                caller.require_admin("see the jobs of others")?;
                Some(wasmill_accounts::user_id(&mut conn, name).await?)
            }
            None if caller.admin => None,
            _ => Some(caller.user),
        };
        // A job that is running is judged by what is in memory, which the database follows a little later.
        let (before, state) =
            (filter.after.unwrap_or(u64::MAX), filter.state.map(|state| state.to_string()).unwrap_or_default());
        let rows: Vec<(JobId, String, Vec<u8>)> = conn
            .all(match owner {
                Some(owner) => {
                    let text = "SELECT id, state, info FROM jobs WHERE owner = $5 AND id < $1 AND (LENGTH($2) = 0 OR state IN ($2, $3)) ORDER BY id DESC LIMIT $4";
                    sql!(text, before, state, CHECKING.to_owned(), PAGE, owner)
                }
                None => {
                    let text = "SELECT id, state, info FROM jobs WHERE id < $1 AND (LENGTH($2) = 0 OR state IN ($2, $3)) ORDER BY id DESC LIMIT $4";
                    sql!(text, before, state, CHECKING.to_owned(), PAGE)
                }
            })
            .await?;
        let mut listed = Listed { items: Vec::new(), next: rows.get(PAGE as usize - 1).map(|row| row.0.0) };
        for (id, state, info) in rows {
            let info: JobInfo = match self.visible(caller, id) {
                Some(run) => run.info().clone(),
                None if state == CHECKING => continue,
                None => from_json(&info)?,
            };
            let matches = filter.labels.iter().all(|label| info.request.label.contains(label));
            listed.items.extend((matches && filter.state.is_none_or(|state| state == info.state)).then_some(info));
        }
        Ok(listed)
    }

    /// A page of a job's finished tasks. The last also has the attempts that are running.
    pub async fn tasks(&self, caller: &Caller, id: JobId, after: Option<u64>) -> Result<Listed<TaskInfo>> {
        let info = self.job(caller, id, Duration::ZERO).await?;
        let text = "SELECT number, stage, node, microseconds, usage, $4 FROM tasks WHERE job = $1 AND number >= $2 ORDER BY number LIMIT $3";
        let from = after.map_or(0, |after| after.saturating_add(1));
        let rows: Vec<Row> = self.db.read().await?.all(sql!(text, id, from, TASK_PAGE, String::new())).await?;
        let next = rows.get(TASK_PAGE as usize - 1).map(|row| row.number);
        let finished = |Row { number, stage, node, microseconds, usage, .. }| {
            Ok(TaskInfo {
                stage,
                index: number as u32,
                node,
                seconds: microseconds as f64 / 1e6,
                usage: from_json(&usage)?,
            })
        };
        let mut items = rows.into_iter().map(finished).collect::<Result<Vec<_>>>()?;
        if let Some(session) = self.visible(caller, id).filter(|_| next.is_none()).map(|run| run.session()) {
            let names: Vec<_> = info
                .summary
                .stages
                .iter()
                .map(|it| &it.name)
                .chain(info.progress.as_ref().map(|it| &it.stage))
                .collect();
            for (task, node, time) in blocking(move || session.running()).await {
                let stage =
                    names.get(task.stage as usize).or(names.last()).map(|name| name.to_string()).unwrap_or_default();
                items.push(TaskInfo { stage, index: task.index, node, seconds: time.as_secs_f64(), usage: None });
            }
        }
        Ok(Listed { items, next })
    }

    /// A page of what a job's finished tasks have logged.
    pub async fn logs(&self, caller: &Caller, id: JobId, after: Option<u64>) -> Result<Listed<TaskLog>> {
        self.job(caller, id, Duration::ZERO).await?;
        let text = "SELECT number, stage, log FROM tasks WHERE job = $1 AND number >= $2 AND LENGTH(log) > 0 ORDER BY number LIMIT $3";
        let from = after.map_or(0, |after| after.saturating_add(1));
        let rows: Vec<(u64, String, String)> = self.db.read().await?.all(sql!(text, id, from, TASK_PAGE)).await?;
        let next = rows.get(TASK_PAGE as usize - 1).map(|row| row.0);
        Ok(Listed {
            items: rows
                .into_iter()
                .map(|(number, stage, text)| TaskLog { stage, index: number as u32, text })
                .collect(),
            next,
        })
    }

    /// Where a feed starts: after the event that is named, unless later ones may be gone, or else after the latest.
    pub async fn start_of_feed(&self, after: Option<u64>) -> Result<u64> {
        let text = "SELECT expired_event, (SELECT MAX(id) FROM events) FROM grid";
        let (expired, latest): (u64, Option<u64>) = self.db.read().await?.one(sql!(text)).await?;
        match after {
            Some(after) if (1..expired).contains(&after) => Err(Reason::Conflict.because(format_args!(
                "events after {after} have been cleared away; ask with after=0 for all that are kept"
            ))),
            after => Ok(after.or(latest).unwrap_or(expired)),
        }
    }

    /// The next events of the jobs that the caller may see. It waits until there are any, and fails if the caller's
    /// token ends meanwhile.
    pub async fn events(&self, caller: &Caller, after: u64) -> Result<Vec<JobEvent>> {
        let mut committed = self.jobs.events.subscribe();
        loop {
            let mut conn = self.db.read().await?;
            let query = match tokens::authenticate(&mut conn, caller.secret).await?.admin {
                true => sql!("SELECT event FROM events WHERE id > $1 ORDER BY id LIMIT $2", after, PAGE),
                false => sql!(
                    "SELECT event FROM events WHERE id > $1 AND owner = $3 ORDER BY id LIMIT $2",
                    after,
                    PAGE,
                    caller.user
                ),
            };
            let events: Vec<Vec<u8>> = conn.all(query).await?;
            drop(conn);
            if !events.is_empty() {
                return events.iter().map(|event| from_json(event)).collect();
            }
            _ = committed.changed().await;
        }
    }

    fn visible(&self, caller: &Caller, id: JobId) -> Option<Arc<Run>> {
        self.jobs
            .find(id)
            .filter(|run| (caller.admin || run.owner == caller.user) && *run.phase.borrow() == Phase::Running)
    }
}

fn check_alone(job: &Job) -> Result<()> {
    if job.label.iter().any(|label| label.name.contains(',') || label.value.contains(',')) {
        return Err(Reason::Invalid.because("a label cannot hold a comma, which separates the labels of a filter"));
    }
    let labels: usize = job.label.iter().map(|label| label.name.len() + label.value.len()).sum();
    Err(Reason::TooLarge.because(match () {
        () if labels > MAX_LABEL_BYTES => format!("a job's labels can hold at most {MAX_LABEL_BYTES} bytes"),
        () if job.max_log > Some(MAX_LOG) => format!("on a grid, --max-log can be at most {MAX_LOG}"),
        () if job.max_counters > Some(MAX_COUNTERS) => {
            format!("on a grid, --max-counters can be at most {MAX_COUNTERS}")
        }
        () => return Ok(()),
    }))
}
