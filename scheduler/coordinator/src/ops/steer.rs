//! Stops a job, moves it, changes its priority, or shares it.

use std::sync::Arc;
use std::time::Duration;

use wasmill_accounts::tokens;
use wasmill_core::Queues;
use wasmill_db::sql;
use wasmill_job::{Ceilings, Job, JobChange, JobId, JobInfo, JobState};
use wasmill_model::{Act, Caller, Reason};

use super::jobs::Standing;
use super::submit::share;
use super::{mutate, whole, words};
use crate::jobs::Run;
use crate::jobs::journal::{from_json, to_json};
use crate::sharing::applicant;
use crate::{Coordinator, Result};

impl Coordinator {
    /// Stops a job, unless it has ended, and returns it once it has.
    pub async fn kill(&self, caller: &Caller, id: JobId) -> Result<JobInfo> {
        caller.may(Act::ChangeJobs)?;
        let standing = self.standing(caller, id).await?;
        standing.require_steering()?;
        if let Some(run) = standing.run {
            let is_own = run.owner == caller.user;
            if !is_own || caller.admin {
                let act = if is_own { Act::ChangeJobs } else { Act::SteerJobs };
                let () = mutate!(self, caller, act, format!("killed job {id} of {}", run.terms().user), |_tx| ())?;
            }
            run.halt(JobState::Killed, (!is_own).then(|| format!("it was killed by {}", caller.name)));
        }
        self.job(caller, id, Duration::from_secs(60)).await
    }

    /// Changes all that is asked, or nothing.
    pub async fn change_job(self: &Arc<Self>, caller: &Caller, id: JobId, change: JobChange) -> Result<JobInfo> {
        caller.may(Act::ChangeJobs)?;
        let standing = self.standing(caller, id).await?;
        standing.require_steering()?;
        if change.share.is_some() && !standing.is_own {
            caller.require_admin("share the jobs of others")?;
        }
        let (grid, (sender, turn)) = (self.clone(), self.in_turn(caller).await?);
        whole(async move { (grid.apply(&sender, id, standing, change).await, turn).0 }).await?;
        // A job may have been moved out of its mover's sight.
        match self.jobs.find(id).filter(|run| run.owner != caller.user && !caller.admin) {
            Some(run) => Ok(super::jobs::outline(run.info().clone())),
            None => self.job(caller, id, Duration::ZERO).await,
        }
    }

    async fn apply(&self, caller: &Caller, id: JobId, standing: Standing, change: JobChange) -> Result<()> {
        let (sharing, act) =
            (self.sharing.read().await, if standing.is_own { Act::ChangeJobs } else { Act::SteerJobs });
        mutate!(self, caller, act, format!("changed job {id}: {}", words(&change)), |tx| {
            let stored: Vec<u8> = tx.one(sql!("SELECT info FROM jobs WHERE id = $1", id)).await?;
            let stored: JobInfo = from_json(&stored)?;
            let run = standing.run.filter(|_| stored.ended.is_none());
            let mut info = run.as_ref().map_or(stored, |run| run.info().clone());
            if change.queue.is_some() || change.priority.is_some() {
                let run = run.as_ref().ok_or_else(|| Reason::Conflict.because(format_args!("job {id} has ended")))?;
                let owner = tokens::acting_as(tx, run.owner).await?;
                self.requeue(&sharing.queues, [caller, &owner], run, &mut info.request, &change)?;
            }
            if let Some(names) = change.share {
                tx.run(sql!("DELETE FROM job_readers WHERE job = $1", id)).await?;
                share(tx, id, &names).await?;
                info.request.share = names;
            }
            let queue = info.request.queue.clone().unwrap_or_default();
            tx.run(sql!("UPDATE jobs SET queue = $1, info = $2 WHERE id = $3", queue, to_json(&info), id)).await?;
            // Within the turn, or the journal could write the request from before over this one.
            if let Some(run) = run {
                self.charge(&run, run.terms().queue != queue);
                run.revise(info.request);
            }
        })
    }

    fn requeue(
        &self,
        queues: &Queues,
        [caller, owner]: [&Caller; 2],
        run: &Run,
        job: &mut Job,
        change: &JobChange,
    ) -> Result<()> {
        let (terms, own_budget) = (run.terms(), run.tab().budget);
        let (from, to) = (queues.leaf(&terms.queue)?, queues.leaf(change.queue.as_ref().unwrap_or(&terms.queue))?);
        job.priority = change.priority.or(job.priority);
        if from == to {
            return queues.check_priority(to, change.priority);
        }
        queues.choose(change.queue.as_deref(), applicant(caller))?;
        if !queues.may_administer(to, applicant(caller)) && !queues.may_submit(to, applicant(owner)) {
            return Err(Reason::Forbidden.because(format_args!(
                "{} may not use queue {}",
                owner.name,
                queues.name(to)
            )));
        }
        // Its tasks' limits were settled when it was submitted, and are part of what names them.
        let (Ceilings { fuel, memory, timeout }, most) = (run.plan.ceilings, queues.ceilings(to));
        let bounded = Job {
            fuel: job.fuel.or(fuel),
            memory: job.memory.or(memory),
            timeout: job.timeout.or(timeout),
            ..job.clone()
        };
        let open = [
            ("fuel", most.fuel.is_some() && bounded.fuel.is_none()),
            ("memory", most.memory.is_some() && bounded.memory.is_none()),
            ("timeout", most.timeout.is_some() && bounded.timeout.is_none()),
        ];
        if let Some((flag, _)) = open.into_iter().find(|open| open.1 && !queues.may_administer(to, applicant(caller))) {
            let advice = "and this job was submitted with no such limit; submit it there anew";
            return Err(Reason::Forbidden.because(format_args!("queue {} has a max-{flag}, {advice}", queues.name(to))));
        }
        queues.check_job(to, if queues.may_administer(to, applicant(caller)) { job } else { &bounded })?;
        self.check_queue_room(queues, to, run.owner, Some(run.id))?;
        self.jobs.spending.check(queues, queues.name(to), (run.owner, &terms.user), own_budget)?;
        job.queue = Some(queues.name(to).into());
        Ok(())
    }
}
