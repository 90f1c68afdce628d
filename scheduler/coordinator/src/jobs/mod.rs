//! Jobs on the grid. Each has a thread that runs the same driver as `wasmill run`, on a plan that was stored when the
//! job was accepted. Its finished tasks are written to a journal, so that the driver can start again at any time.

mod commit;
pub mod journal;
pub mod link;
mod objects;
mod observer;
pub mod plan;
mod run;
pub mod serve;
pub mod spending;

use std::collections::BTreeMap;
use std::sync::atomic::AtomicU64;
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::{Duration, Instant};

use plan::{Output, Plan};
pub use run::{Phase, Run};
use tokio::sync::{Semaphore, oneshot, watch};
use wasmill_core::Queues;
use wasmill_db::sql;
use wasmill_driver::{Dispatcher, Driver, Error, Tuning};
use wasmill_job::{ENGINE_VERSION, FailureInfo, JobId, JobInfo, JobState, NodeId, Summary};
use wasmill_model::{Problem, Reason, Staged, UserId};

use crate::nodes::RETURN_TIME;
use crate::{Coordinator, Result};

/// A job starts again from its journal when a map diverges or output is lost. More often than this, it fails.
const MAX_RESTARTS: usize = 3;
/// How long output whose nodes are out of touch is waited for, before the job is run again.
const COMMIT_PATIENCE: Duration = Duration::from_secs(10);
/// Twice what compiling a module may take.
const LONGEST_CHECK: Duration = Duration::from_secs(600);
/// How long a commit is tried again while S3 is away.
const S3_PATIENCE: Duration = Duration::from_secs(60);
const PAUSE: Duration = Duration::from_secs(1);

pub struct Jobs {
    pub dispatcher: Dispatcher,
    live: Mutex<BTreeMap<JobId, Arc<Run>>>,
    /// The way to each node that takes tasks.
    pub workers: watch::Sender<BTreeMap<NodeId, link::Worker>>,
    large_orders: Semaphore,
    twins: objects::Twins,
    /// The node group whose tasks each node is to take, unless it is draining.
    pub postings: watch::Sender<BTreeMap<NodeId, Option<String>>>,
    pub spending: spending::Spending,
    /// All that tasks have read of their input.
    pub bytes_read: AtomicU64,
    /// Marked as changed whenever an event has been committed.
    pub events: watch::Sender<()>,
}

/// How a driver ended.
type Outcome = Result<(Summary, Vec<(String, Staged)>), Error>;

impl Jobs {
    pub fn new(queues: Arc<Queues>) -> Jobs {
        let (live, workers, postings, events, spending, bytes_read, twins) = Default::default();
        let (dispatcher, large_orders) = (Dispatcher::start(), Semaphore::new(link::LARGE_AT_ONCE));
        dispatcher.share_by(queues);
        Jobs { dispatcher, live, workers, large_orders, twins, postings, events, spending, bytes_read }
    }

    pub fn live(&self) -> MutexGuard<'_, BTreeMap<JobId, Arc<Run>>> {
        self.live.lock().expect("no holder panics")
    }

    pub fn find(&self, job: JobId) -> Option<Arc<Run>> {
        self.live().get(&job).cloned()
    }

    pub fn add(&self, owner: UserId, info: JobInfo, plan: Plan, phase: Phase) -> Arc<Run> {
        let run = Arc::new(Run::new(&self.dispatcher, owner, info, plan, phase));
        self.live().insert(run.id, run.clone());
        run
    }
}

impl Coordinator {
    /// Takes up every job that an earlier leader left. They wait for their nodes, whose segments would else be made again.
    pub(crate) async fn resume_jobs(self: &Arc<Self>) -> Result<()> {
        let text = "SELECT owner, state, info, engine, plan FROM plans CROSS JOIN jobs WHERE is_over = 0 AND id = job ORDER BY job";
        type Row = (UserId, String, Vec<u8>, u32, Vec<u8>);
        let left: Vec<Row> = self.db.read().await?.all(sql!(text)).await?;
        let computing = self.enrolled().await?.iter().filter(|node| node.role.computes()).count();
        let mut runs = Vec::new();
        for (owner, state, info, engine, plan) in left {
            let run = self.jobs.add(owner, journal::from_json(&info)?, Plan::decode(&plan)?, Phase::Running);
            self.recall_charges(&run).await?;
            self.recall_timeline(&run).await?;
            // It may have been answered as accepted just before the end.
            if state == journal::CHECKING {
                run.note(journal::Entry::Accepted);
            }
            if engine != ENGINE_VERSION {
                self.retract(&run, 0, None).await?;
            }
            runs.push(run);
        }
        self.rights_changed().await?;
        for run in runs {
            let grid = self.clone();
            tokio::spawn(async move {
                let mut workers = grid.jobs.workers.subscribe();
                _ = tokio::time::timeout(RETURN_TIME, workers.wait_for(|workers| workers.len() >= computing)).await;
                grid.see_through(run).await;
            });
        }
        Ok(())
    }

    /// Runs a job to its end, and has the nodes forget it.
    pub(crate) async fn see_through(self: Arc<Self>, run: Arc<Run>) {
        let mut restarts = 0;
        let phase = loop {
            let outcome = tokio::select! { outcome = self.drive(&run) => outcome, never = self.bound_check(&run) => match never {} };
            self.enforce_budgets(std::slice::from_ref(&run)).await;
            let (mut step, since) = (self.settle(&run, &outcome, &mut restarts, Duration::ZERO).await, Instant::now());
            if let Err(problem) = &step {
                run.remark(format!("its end had to wait: {problem}"));
            }
            while step.is_err() {
                tokio::time::sleep(PAUSE).await;
                step = match self.has_ended(run.id).await {
                    Ok(false) => self.settle(&run, &outcome, &mut restarts, since.elapsed()).await,
                    ended => ended.map(|_| Some(Phase::Ended)),
                };
            }
            if let Ok(Some(phase)) = step {
                break phase;
            }
            run.begin_again(&self.jobs.dispatcher);
        };
        self.jobs.live().remove(&run.id);
        run.phase.send_replace(phase);
        self.jobs.events.send_replace(());
        // After a restart it is not known which nodes have something of it.
        self.jobs.workers.borrow().values().for_each(|worker| _ = worker.errands.send(link::Errand::Forget(run.id)));
    }

    async fn drive(self: &Arc<Self>, run: &Arc<Run>) -> Outcome {
        let (mut observer, (done, outcome)) = (observer::Recorder::new(self.clone(), run.clone()), oneshot::channel());
        let (run, request) = (run.clone(), run.info().request.clone());
        let drive = move || {
            let (session, store) = (run.session(), plan::Store::new(&run.plan));
            let summary =
                Driver { session: &session, store: &store, tuning: Tuning::default() }.run(&request, &mut observer);
            session.close();
            _ = done.send(summary.map(|summary| (summary, store.into_output())));
        };
        std::thread::Builder::new()
            .name("job".into())
            .spawn(drive)
            .map_err(|error| Error::Recall(error.to_string()))?;
        outcome.await.unwrap_or(Err(Error::WrongOutcome("driver")))
    }

    /// Stops a job whose check nobody is left to do, since its submitter is waiting.
    async fn bound_check(&self, run: &Run) -> std::convert::Infallible {
        let (mut workers, group) = (self.jobs.workers.subscribe(), run.terms().node_group);
        _ = tokio::time::timeout(LONGEST_CHECK, workers.wait_for(|all| all.values().all(|it| it.group != group))).await;
        if *run.phase.borrow() == Phase::Checking {
            run.halt(JobState::Killed, None);
        }
        std::future::pending().await
    }

    /// Makes a job's end durable, or returns `None` if it must run again first. After an error it is to be asked again.
    async fn settle(
        self: &Arc<Self>,
        run: &Run,
        outcome: &Outcome,
        restarts: &mut usize,
        waited: Duration,
    ) -> Result<Option<Phase>> {
        let mut info = JobInfo { state: JobState::Failed, ..run.info().clone() };
        match outcome {
            Err(error) if *run.phase.borrow() == Phase::Checking => {
                _ = self.release_output(&run.plan.output).await;
                self.withdraw(run).await?;
                self.gate.checked(run.owner, run.session().meter().charged.core_seconds);
                return Ok(Some(Phase::Refused(refusal(error))));
            }
            _ if let Some(verdict) = run.verdict() => (info.state, info.error) = verdict.clone(),
            Err(Error::Recall(_)) => {
                tokio::time::sleep(PAUSE).await;
                return Ok(None);
            }
            Err(error @ Error::Diverged { stage, index, .. }) if *restarts < MAX_RESTARTS => {
                if waited.is_zero() {
                    self.raise(run, format!("{error}; all that read it is being run again"));
                }
                self.retract(run, stage + 1, Some((*stage, *index))).await?;
                *restarts += 1;
                return Ok(None);
            }
            Ok((summary, files)) => {
                match self.commit(run, JobInfo { summary: summary.clone(), ..info.clone() }, files).await {
                    Ok(()) => return Ok(Some(Phase::Ended)),
                    Err(problem)
                        if problem.reason == Reason::Unavailable
                            && (waited < S3_PATIENCE || matches!(run.plan.output, Output::Grid(_))) =>
                    {
                        return Err(problem);
                    }
                    Err(problem) if problem.reason == Reason::Damaged && waited < COMMIT_PATIENCE => {
                        return Err(problem);
                    }
                    Err(problem) if problem.reason == Reason::Damaged && *restarts < MAX_RESTARTS => {
                        self.retract(run, 0, None).await?;
                        *restarts += 1;
                        run.remark(format!("{problem}, so the job was run again"));
                        return Ok(None);
                    }
                    Err(_) if let Some(verdict) = run.verdict() => (info.state, info.error) = verdict.clone(),
                    Err(problem) => info.error = Some(format!("the output could not be committed: {problem}")),
                }
            }
            Err(error) => {
                info.error = Some(error.to_string());
                info.failure = if let Error::Tenant(failure) = error { Some((&**failure).into()) } else { None };
            }
        }
        if let Err(problem) = self.release_output(&run.plan.output).await {
            info.alerts.push(format!("some of what the job wrote in {} may be left: {problem}", run.plan.output));
        }
        let page = run.page().await;
        let mut tx = self.db.write().await?;
        page.end(&mut tx, info).await?;
        tx.commit().await?;
        Ok(Some(Phase::Ended))
    }

    fn raise(&self, run: &Run, alert: String) {
        tracing::error!("job {}: {alert}", run.id);
        run.info().alerts.push(alert.clone());
        run.note(journal::Entry::Alert(alert));
    }
}

fn refusal(error: &Error) -> Problem {
    // There will be no job to ask for a script's traceback.
    let details = if let Error::Tenant(it) = error { FailureInfo::from(&**it).details() } else { String::new() };
    match error {
        Error::Grid { .. } | Error::WrongOutcome(_) | Error::Stopped => Reason::Unavailable,
        Error::TooLarge { .. } | Error::ParamsTooLarge => Reason::TooLarge,
        _ => Reason::Invalid,
    }
    .because(format_args!("{error}{details}"))
}
