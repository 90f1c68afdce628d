//! Takes a job in.

use std::sync::Arc;
use std::time::SystemTime;

use wasmill_accounts::{groups, tokens, users};
use wasmill_core::{QueueId, Queues};
use wasmill_db::{Text, Tx, sql};
use wasmill_job::{ENGINE_VERSION, Job, JobId, JobInfo, JobState, Moment};
use wasmill_model::{Act, Budget, Caller, Problem, Reason, Size, UserId};

use super::{audit_change, recall, remember, whole};
use crate::gate::Held;
use crate::jobs::journal::{CHECKING, to_json};
use crate::jobs::plan::{Holdings, Output, Plan, Survey};
use crate::jobs::spending::lineage;
use crate::jobs::{Phase, Run};
use crate::nodes::RETURN_TIME;
use crate::sharing::applicant;
use crate::{Coordinator, Result};

/// Each has a thread. One user may have a quarter, and once three quarters are taken only a few.
const MAX_LIVE_JOBS: usize = 4096;
const FEW_JOBS: usize = 8;
const MAX_LABEL_BYTES: usize = 4096;
const MAX_READERS: usize = 100;
/// A task's log and counters travel in its report, on a connection that all tenants share.
const MAX_LOG: Size = Size::mib(16);
const MAX_COUNTERS: u32 = 10_000;
/// They are in an index, whose rows PostgreSQL keeps short.
const MAX_WORDS: usize = 500;

/// A job's number, and its run unless that has ended.
type Admitted = (JobId, Option<Arc<Run>>);

impl Coordinator {
    /// Checks a job whole, and then accepts it.
    pub async fn submit(self: &Arc<Self>, caller: &Caller, job: Job) -> Result<JobId> {
        let turn = self.turn_among_twins(caller, &job).await;
        let answered = recall(&mut *self.read_as(caller, Act::ChangeJobs).await?, caller).await?;
        if let Some(id) = answered {
            return checked(id, self.jobs.find(id)).await;
        }
        self.gate.may_check(caller)?;
        let survey = self.survey_buckets(caller, &job).await?;
        self.provide_interpreters(caller, &job).await?;
        let (pass, grid, caller) = (self.gate.hold(caller, Held::Submission).await?, self.clone(), caller.clone());
        whole(async move {
            grid.gate.may_check(&caller)?;
            let (id, run) = match grid.admit(&caller, job, survey).await {
                Ok(admitted) => admitted,
                // What stands in its way may be a twin of this request.
                Err(refusal) => {
                    let answered = recall(&mut *grid.read_as(&caller, Act::ChangeJobs).await?, &caller).await?;
                    answered.map(|id| (id, grid.jobs.find(id))).ok_or(refusal)?
                }
            };
            drop(turn);
            (checked(id, run).await, pass).0
        })
        .await
    }

    async fn admit(self: &Arc<Self>, caller: &Caller, mut job: Job, survey: Survey) -> Result<Admitted> {
        check_alone(&job)?;
        let queues = self.queues_now().await;
        let queue = queues.choose(job.queue.as_deref(), applicant(caller))?;
        queues.complete(queue, &mut job)?;
        let (served, turn) = self.in_turn(caller).await?;
        let looking = self.pins.looking().await;
        let mut conn = self.read_as(&served, Act::ChangeJobs).await?;
        let budget = users::describe(&mut conn, Some(&caller.name)).await?.pop().and_then(|user| user.budget);
        self.jobs.spending.check(&queues, queues.name(queue), (caller.user, &caller.name), budget)?;
        let interpreters = self.interpreters(&mut conn, &job).await?;
        let (plan, holdings) = Plan::make(&mut conn, caller, &mut job, survey, interpreters).await?;
        let _pin = self.pins.pin(holdings.extents.iter().map(|held| held.1.block.0));
        drop((looking, conn, turn));
        self.await_worker(job.node_group.as_deref().unwrap_or_default()).await?;
        job.time = job.time.or_else(|| Moment::of(SystemTime::now()));

        let output = plan.output.clone();
        self.claim_output(caller, &output).await?;
        let entered = self.enter(caller, job, (plan, holdings), budget).await;
        if entered.is_err() {
            _ = self.release_output(&output).await;
        }
        entered
    }

    /// Stores a job that has been planned, and starts its driver.
    async fn enter(
        self: &Arc<Self>,
        caller: &Caller,
        job: Job,
        (mut plan, holdings): (Plan, Holdings),
        budget: Option<Budget>,
    ) -> Result<Admitted> {
        let ((served, turn), sharing) = (self.in_turn(caller).await?, self.sharing.read().await);
        let (queues, mut tx) = (&sharing.queues, self.write_as(&served, Act::ChangeJobs).await?);
        drop(turn);
        if let Some(id) = recall(&mut tx, caller).await? {
            tx.commit().await?;
            return Ok((id, self.jobs.find(id)));
        }
        tokens::reaffirm(&mut tx, caller).await?;
        plan.check_grants(&mut tx, caller).await?;
        let queue = queues.choose(job.queue.as_deref(), applicant(caller))?;
        queues.check_job(queue, &job)?;
        plan.ceilings = queues.ceilings(queue);
        self.check_room(caller, &plan)?;
        self.check_queue_room(queues, queue, caller.user, None)?;
        let info = describe(JobId(tx.new_ids(2)), caller, &tx, job);
        let (id, text) =
            (info.id, "INSERT INTO jobs (id, owner, state, queue, words, info) VALUES ($1, $2, $3, $4, $5, $6)");
        tx.run(sql!(
            text,
            id,
            caller.user,
            CHECKING.to_owned(),
            queues.name(queue).to_owned(),
            words(&info),
            to_json(&info)
        ))
        .await?;
        tx.run(sql!("INSERT INTO plans VALUES ($1, 0, $2, $3)", id, ENGINE_VERSION, plan.encode())).await?;
        share(&mut tx, id, &info.request.share).await?;
        wasmill_catalog::jobs::hold(&mut tx, Run::holders(id)[0], &holdings.extents).await?;
        audit_change(&mut tx, caller, Act::ChangeJobs, || format!("submitted job {id}, to write {}", plan.output))
            .await?;
        remember(&mut tx, caller, &id).await?;
        // Before the turn ends, so that a twin of this request finds it.
        let run = self.jobs.add(caller.user, info, plan, Phase::Checking);
        run.tab().budget = budget;
        drop(sharing);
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

    async fn await_worker(&self, group: &str) -> Result<()> {
        let mut workers = self.jobs.workers.subscribe();
        let found = tokio::time::timeout(RETURN_TIME, workers.wait_for(|all| all.values().any(|it| it.group == group)));
        if found.await.is_ok_and(|found| found.is_ok()) {
            return Ok(());
        }
        let which =
            if self.jobs.workers.borrow().is_empty() { String::new() } else { format!(" of the node group {group}") };
        Err(Reason::Unavailable
            .because(format_args!("no node that runs tasks{which} is in touch; see `wasmill admin node ls`")))
    }

    fn check_room(&self, caller: &Caller, plan: &Plan) -> Result<()> {
        let live = self.jobs.live();
        let own = || live.values().filter(|run| run.owner == caller.user);
        let overlaps = |other: &Output| matches!(other, Output::Grid(other) if plan.output.overlaps(other));
        if let Some(Run { id, plan: Plan { output, .. }, .. }) =
            own().map(|run| &**run).find(|run| overlaps(&run.plan.output))
        {
            return Err(Reason::Conflict.because(format_args!("job {id} is writing {output} already")));
        }
        let most = if live.len() < MAX_LIVE_JOBS / 4 * 3 { MAX_LIVE_JOBS / 4 } else { FEW_JOBS };
        match () {
            () if own().count() >= most => {
                Err(Reason::TooMany.because(format_args!("the grid has room for {most} jobs of one user now")))
            }
            () if live.len() >= MAX_LIVE_JOBS => {
                Err(Reason::Unavailable.because(format_args!("the grid has its {MAX_LIVE_JOBS} jobs")))
            }
            () => Ok(()),
        }
    }

    /// Whether a queue can take one more job of this user's, which is new or is `moving`.
    pub(super) fn check_queue_room(
        &self,
        queues: &Queues,
        queue: QueueId,
        user: UserId,
        moving: Option<JobId>,
    ) -> Result<()> {
        let count = |within: &str, user: Option<UserId>| {
            let is_counted = |run: &&Arc<Run>| Some(run.id) != moving && user.is_none_or(|user| user == run.owner);
            self.jobs
                .live()
                .values()
                .filter(is_counted)
                .filter(|run| lineage(&run.terms().queue).any(|it| it == within))
                .count()
        };
        let of_user = queues.stated(queue, |it| it.max_jobs_per_user).min().map(|most| (queue, Some(user), most));
        let of_all = queues.lineage(queue).filter_map(|id| Some((id, None, queues[id].settings.max_jobs?)));
        let full =
            of_user.into_iter().chain(of_all).find(|&(id, user, most)| count(queues.name(id), user) >= most as usize);
        full.map_or(Ok(()), |(id, user, most)| {
            let (name, whose) = (queues.name(id), if user.is_some() { " of one user" } else { "" });
            Err(Reason::TooMany
                .because(format_args!("queue {name} is full: the most jobs{whose} that it takes at once is {most}")))
        })
    }
}

/// Lets these users and groups see a job, beside any that do.
pub async fn share(tx: &mut Tx, job: JobId, names: &[String]) -> Result<()> {
    if names.len() > MAX_READERS {
        return Err(
            Reason::TooLarge.because(format_args!("a job can be shared with {MAX_READERS} users and groups at most"))
        );
    }
    for name in names {
        let group = groups::named(tx, name).await?;
        tx.run(sql!("INSERT INTO job_readers VALUES ($1, $2) ON CONFLICT DO NOTHING", group, job)).await?;
    }
    Ok(())
}

async fn checked(id: JobId, run: Option<Arc<Run>>) -> Result<JobId> {
    let Some(mut phase) = run.map(|run| run.phase.subscribe()) else { return Ok(id) };
    match phase.wait_for(|phase| *phase != Phase::Checking).await.as_deref() {
        Ok(Phase::Refused(problem)) => Err(problem.clone()),
        _ => Ok(id),
    }
}

fn describe(id: JobId, caller: &Caller, tx: &Tx, request: Job) -> JobInfo {
    let (ended, progress, summary, charged, preempted, error, failure, retries, alerts) = Default::default();
    let (user, state, submitted) = (caller.name.clone(), JobState::Running, tx.now);
    JobInfo {
        id,
        user,
        state,
        submitted,
        ended,
        request,
        progress,
        summary,
        charged,
        preempted,
        error,
        failure,
        retries,
        alerts,
    }
}

/// What a search finds a job by.
fn words(JobInfo { id, user, request, .. }: &JobInfo) -> Text {
    let modules =
        [&request.module, &request.mapper, &request.reducer].into_iter().flatten().filter_map(|it| it.file_name());
    let labels = request.label.iter().map(|label| format!("{}={}", label.name, label.value));
    let paths =
        request.output.iter().chain(request.input.iter().take(MAX_WORDS)).map(|path| path.display().to_string());
    let words = [id.to_string(), user.clone()].into_iter().chain(modules.map(|it| it.display().to_string()));
    Text(format!("{:.MAX_WORDS$}", Vec::from_iter(words.chain(labels).chain(paths)).join(" ").to_lowercase()))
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
