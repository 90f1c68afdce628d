//! Looks at jobs. One is seen by its submitter, by admins and by those whom it is shared with. Those who run its
//! queue see its outline.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use wasmill_accounts::{tokens, users};
use wasmill_blocks::blocking;
use wasmill_core::Queues;
use wasmill_db::{Conn, Sql, Text, sql};
use wasmill_job::{Job, JobEvent, JobId, JobInfo, JobState, Limit, Listed, Param, Why, queue_name};
use wasmill_model::{Act, Caller, Reason, UserId};

use crate::jobs::journal::{CHECKING, from_json};
use crate::jobs::spending::lineage;
use crate::jobs::{Phase, Run};
use crate::sharing::applicant;
use crate::{Coordinator, Result};

const PAGE: u32 = 100;

/// Which jobs to list. They come newest first.
#[derive(Clone, Debug, Default)]
pub struct JobFilter {
    /// Only those in this state.
    pub state: Option<JobState>,
    /// Only this user's.
    pub user: Option<String>,
    /// Only those in this queue or beneath it.
    pub queue: Option<String>,
    /// Only those with this text in their number, user, modules, labels or paths, in any letter case.
    pub search: Option<String>,
    /// Only those with all of these.
    pub labels: Vec<Param>,
    /// Where the page before ended.
    pub after: Option<u64>,
}

/// What a job is to a caller who may know of it.
pub struct Standing {
    pub run: Option<Arc<Run>>,
    pub is_own: bool,
    pub sees_all: bool,
    steers: bool,
}

impl Standing {
    pub fn require_steering(&self) -> Result<()> {
        let detail = "only a job's submitter, or an admin of its queue, may change or stop it";
        if self.steers { Ok(()) } else { Err(Reason::Forbidden.because(detail)) }
    }
}

impl Coordinator {
    /// A job as it stands, once it has ended or `wait` has passed.
    pub async fn job(&self, caller: &Caller, id: JobId, wait: Duration) -> Result<JobInfo> {
        let (rights, mut standing) = (self.rights.subscribe(), self.standing(caller, id).await?);
        if let Some(mut phase) = standing.run.as_ref().map(|run| run.phase.subscribe()).filter(|_| !wait.is_zero()) {
            _ = tokio::time::timeout(wait, phase.wait_for(|phase| *phase != Phase::Running)).await;
            if rights.has_changed().unwrap_or(true) {
                let now = tokens::authenticate(&mut self.db.read().await?, caller.secret).await?;
                standing = self.standing(&now, id).await?;
            }
        }
        let info = match standing.run.filter(|run| *run.phase.borrow() == Phase::Running) {
            Some(run) => run.info().clone(),
            None => {
                let query = sql!("SELECT info, bulk FROM jobs WHERE id = $1", id);
                let row = self.read_as(caller, Act::ReadJobs).await?.first::<(Vec<u8>, Option<Vec<u8>>)>(query).await?;
                let (info, bulk) = row.ok_or_else(|| unknown(id))?;
                let mut info: JobInfo = from_json(&info)?;
                if let Some(bulk) = bulk {
                    info.swap(&mut from_json(&bulk)?);
                }
                info
            }
        };
        Ok(if standing.sees_all { info } else { outline(info) })
    }

    /// The same, for a caller who has been watching for a while, and whose token may have ended since.
    pub async fn watch_job(&self, caller: &Caller, id: JobId, wait: Duration) -> Result<JobInfo> {
        let caller = tokens::authenticate(&mut self.db.read().await?, caller.secret).await?;
        self.job(&caller, id, wait).await
    }

    /// What keeps a job waiting.
    pub async fn why(&self, caller: &Caller, id: JobId) -> Result<Why> {
        let nothing = |detail: &str| Why { limit: Limit::Nothing, detail: detail.into() };
        let Some(run) = self.standing(caller, id).await?.run else { return Ok(nothing("It has ended.")) };
        let why = blocking(move || run.session().why()).await;
        Ok(why.unwrap_or_else(|| nothing("Nothing holds it back: it is being planned, or its output committed.")))
    }

    /// A page of the jobs that the caller may see.
    pub async fn list_jobs(&self, caller: &Caller, filter: &JobFilter) -> Result<Listed<JobInfo>> {
        let queues = self.queues_now().await;
        let mut conn = self.read_as(caller, Act::ReadJobs).await?;
        let (whole, outlined) = filter.find(&mut conn, &queues, caller).await?;
        let ids = Vec::from_iter((&whole | &outlined).into_iter().rev().take(PAGE as usize));
        // A job that is running is judged by what is in memory, which the database follows a little later.
        let mut found = BTreeMap::from_iter(ids.iter().filter_map(|&id| Some((id, self.running(id)?.info().brief()))));
        let stored = Vec::from_iter(ids.iter().copied().filter(|id| !found.contains_key(id)));
        let query = || sql!("SELECT id, info FROM jobs WHERE state <> $1 AND id IN (..)", CHECKING.to_owned());
        for (id, info) in conn.all_among::<(JobId, Vec<u8>), _>(query, &stored).await? {
            found.insert(id, from_json::<JobInfo>(&info)?.brief());
        }
        let mut listed = Listed { items: Vec::new(), next: ids.get(PAGE as usize - 1).map(|id| id.0) };
        for (id, info) in found.into_iter().rev() {
            let info = if whole.contains(&id) { info } else { outline(info) };
            let matches = filter.labels.iter().all(|label| info.request.label.contains(label));
            listed.items.extend((matches && filter.state.is_none_or(|state| state == info.state)).then_some(info));
        }
        Ok(listed)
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
        let (mut committed, mut rights) = (self.jobs.events.subscribe(), self.rights.subscribe());
        loop {
            let mut conn = self.read_as(caller, Act::ReadJobs).await?;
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
            tokio::select! { _ = committed.changed() => {}, _ = rights.changed() => {} }
        }
    }

    /// A job that the caller may not know of is said not to exist.
    pub(super) async fn standing(&self, caller: &Caller, id: JobId) -> Result<Standing> {
        caller.may(Act::ReadJobs)?;
        let run = self.running(id);
        if let Some(is_own) = run.as_ref().map(|run| run.owner == caller.user).filter(|&is_own| is_own || caller.admin)
        {
            return Ok(Standing { run, is_own, sees_all: true, steers: true });
        }
        let queues = self.queues_now().await;
        let mut conn = self.read_as(caller, Act::ReadJobs).await?;
        let row = conn
            .first::<(UserId, String, String)>(sql!("SELECT owner, queue, state FROM jobs WHERE id = $1", id))
            .await?;
        let (owner, queue, _) = row.filter(|row| run.is_some() || row.2 != CHECKING).ok_or_else(|| unknown(id))?;
        let is_own = owner == caller.user;
        let readers = || sql!("SELECT 1 FROM job_readers WHERE job = $1 AND grp IN (..)", id);
        let sees_all = is_own || caller.admin || !conn.all_among::<u8, _>(readers, &caller.groups).await?.is_empty();
        let steers = is_own
            || caller.admin
            || queues.find(&queue).is_some_and(|it| queues.may_administer(it, applicant(caller)));
        if !sees_all && !steers {
            self.refusals.note(caller.into(), format!("asked for job {id}, which is another's"));
            return Err(unknown(id));
        }
        Ok(Standing { run, is_own, sees_all, steers })
    }

    pub(super) fn running(&self, id: JobId) -> Option<Arc<Run>> {
        self.jobs.find(id).filter(|run| *run.phase.borrow() == Phase::Running)
    }
}

impl JobFilter {
    /// The newest that match of those that the caller sees whole, and of those in the caller's queues.
    async fn find(
        &self,
        conn: &mut Conn,
        queues: &Queues,
        caller: &Caller,
    ) -> Result<(BTreeSet<JobId>, BTreeSet<JobId>)> {
        macro_rules! select {
            ($from:literal) => {
                concat!(
                    "SELECT id FROM ",
                    $from,
                    " AND id < $1 AND (LENGTH($2) = 0 OR state IN ($2, $3)) AND ($4 = 0 OR owner = $4) ",
                    "AND (LENGTH($5) = 0 OR queue = $5 OR (queue > $6 AND queue < $7)) AND words LIKE $8 ESCAPE '!' ",
                    "ORDER BY id DESC LIMIT $9"
                )
            };
        }
        let owner = match &self.user {
            Some(name) => users::named(conn, name).await?.id,
            None => UserId(0),
        };
        let queue =
            self.queue.as_deref().map(queue_name).filter(|name| lineage(name).nth(1).is_some()).unwrap_or_default();
        let search = self.search.as_deref().unwrap_or_default().trim().to_lowercase();
        let filtered = |text| {
            let pattern = Text(format!(
                "%{}%",
                format!("{search:.1000}").replace('!', "!!").replace('_', "!_").replace('%', "!%")
            ));
            let state = (self.state.map(|state| state.to_string()).unwrap_or_default(), CHECKING.to_owned());
            let beneath = (format!("{queue}."), format!("{queue}/"));
            Sql::new(text)
                .with(&self.after.unwrap_or(u64::MAX))
                .with(&state)
                .with(&owner)
                .with(&queue)
                .with(&beneath)
                .with(&pattern)
                .with(&PAGE)
        };
        if caller.admin {
            let query =
                filtered(if owner.0 == 0 { select!("jobs WHERE true") } else { select!("jobs WHERE owner = $4") });
            return Ok((conn.all(query).await?.into_iter().collect(), BTreeSet::new()));
        }
        let mut whole =
            BTreeSet::from_iter(conn.all(filtered(select!("jobs WHERE owner = $10")).with(&caller.user)).await?);
        let shared = select!("job_readers CROSS JOIN jobs WHERE grp IN (..) AND id = job");
        whole.extend(conn.all_among::<JobId, _>(|| filtered(shared), &caller.groups).await?);
        // A search would tell of words that an outline leaves out.
        let run = queues.ids().filter(|&id| search.is_empty() && queues.may_administer(id, applicant(caller)));
        let run = Vec::from_iter(run.map(|id| queues.name(id).to_owned()));
        Ok((whole, conn.all_among(|| filtered(select!("jobs WHERE queue IN (..)")), &run).await?.into_iter().collect()))
    }
}

/// What is left of a job for one who only runs its queue.
pub fn outline(mut info: JobInfo) -> JobInfo {
    let Job { queue, priority, node_group, fuel, memory, timeout, max_maps, max_reduces, .. } = info.request;
    info.request = Job { queue, priority, node_group, fuel, memory, timeout, max_maps, max_reduces, ..Job::default() };
    (info.summary.counters, info.summary.named_outputs, info.summary.advice) = Default::default();
    (info.error, info.failure, info.retries) = Default::default();
    info
}

fn unknown(id: JobId) -> wasmill_model::Problem {
    Reason::NotFound.because(format_args!("you have no job {id}"))
}
