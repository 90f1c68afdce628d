//! What the coordinator does for a job that uses S3: gives its nodes keys, and claims, commits or clears its output.
//! No byte of its data passes through here.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use tokio::sync::OwnedMutexGuard;
use wasmill_accounts::tokens;
use wasmill_db::Conn;
use wasmill_files::s3::{self, Bucket, S3Path};
use wasmill_job::{Job, JobInfo, JobState};
use wasmill_model::{BucketKeys, Caller, Reason, Staged, UserId};

use super::Run;
use super::plan::{Output, Plan};
use crate::buckets::{self, Use};
use crate::{Coordinator, Result};

/// How long a job's end waits for what it staged to be removed. The removal goes on after that.
const CLEARING_TIME: Duration = Duration::from_secs(10);

/// The submissions under way, by their users and idempotency keys.
pub type Twins = Mutex<HashMap<(UserId, String), Arc<tokio::sync::Mutex<()>>>>;

impl Plan {
    /// Refuses a user who has lost any bucket that the job uses.
    pub async fn check_grants(&self, conn: &mut Conn, owner: &Caller) -> Result<()> {
        for (name, &wanted) in &self.buckets {
            buckets::granted(conn, owner, name, wanted).await?;
        }
        Ok(())
    }
}

impl Coordinator {
    /// Only of a bucket that the job names, and with the rights that its submitter has now.
    pub(super) async fn keys_for(&self, run: &Run, name: &str) -> Result<BucketKeys> {
        let wanted =
            run.plan.buckets.get(name).ok_or_else(|| Reason::Forbidden.because("its job has no such bucket"))?;
        let mut conn = self.db.read().await?;
        let owner = tokens::acting_as(&mut conn, run.owner).await?;
        buckets::granted(&mut conn, &owner, name, *wanted).await
    }

    /// Has the twins of a request for an output on S3 take turns, since they would share one claim.
    pub(crate) async fn turn_among_twins(&self, caller: &Caller, job: &Job) -> Option<OwnedMutexGuard<()>> {
        let retry =
            caller.retry.as_ref().filter(|_| matches!(job.output.as_deref().map(S3Path::of), Some(Ok(Some(_)))))?;
        let turns = {
            let mut twins = self.jobs.twins.lock().expect("no holder panics");
            twins.retain(|_, turns| Arc::strong_count(turns) > 1);
            twins.entry((caller.user, retry.key.clone())).or_default().clone()
        };
        Some(turns.lock_owned().await)
    }

    /// Keeps other jobs out of an output on S3.
    pub(crate) async fn claim_output(&self, caller: &Caller, output: &Output) -> Result<()> {
        let Output::S3(output) = output else { return Ok(()) };
        let bucket = buckets::open(&mut self.db.read().await?, caller, output.path.bucket(), Use::Write).await?;
        Ok(output.claim(&bucket).await?)
    }

    /// Removes all that a job without output has put on S3. The grid does that even if the job has lost its grant.
    pub(crate) async fn release_output(&self, output: &Output) -> Result<()> {
        let Output::S3(output) = output.clone() else { return Ok(()) };
        let name = output.path.bucket();
        let bucket = Bucket::open(name, &buckets::keys(&mut self.db.read().await?, name).await?)?;
        let clearing = tokio::spawn(async move { output.abandon(&bucket).await });
        match tokio::time::timeout(CLEARING_TIME, clearing).await {
            Ok(cleared) => Ok(cleared.map_err(|error| Reason::Internal.because(error))??),
            Err(_) => Err(Reason::Unavailable.because("S3 is slow to answer")),
        }
    }

    pub(super) async fn commit_to_s3(
        &self,
        run: &Run,
        info: JobInfo,
        output: &s3::Output,
        files: &[(String, Staged)],
    ) -> Result<()> {
        let name = output.path.bucket();
        let bucket = Bucket::open(name, &self.keys_for(run, name).await?)?;
        // So that a restart repeats only the commit, with the same parts.
        self.flush_journal().await?;
        output.commit_staged(&bucket, files, || run.verdict().is_none()).await?;
        let page = run.page().await;
        let mut tx = self.db.write().await?;
        page.end(&mut tx, JobInfo { state: JobState::Succeeded, ..info }).await?;
        tx.commit().await?;
        // The job has succeeded, whatever becomes of this.
        _ = tokio::time::timeout(CLEARING_TIME, output.conclude(&bucket)).await;
        Ok(())
    }
}
