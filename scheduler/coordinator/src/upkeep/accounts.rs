//! Keeps what is running in line with its users' rights, erases what purged users left, and lets an admin back in.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use wasmill_accounts::audit::{self, Actor};
use wasmill_accounts::tokens::{self, Grant, Kind};
use wasmill_accounts::users::{self, FIRST_USER};
use wasmill_catalog::homes;
use wasmill_db::{Tx, sql};
use wasmill_job::JobState;
use wasmill_model::{AuditKind, EntryId, Reason, Secret, Timestamp, UserChange, UserId};

use super::{REST, pace};
use crate::jobs::link::Errand;
use crate::jobs::spending::hour_of;
use crate::{Coordinator, Result};

const MINUTE: Duration = Duration::from_secs(60);
/// An expired token says so for this long, and is then unknown.
const KEEP_EXPIRED: Duration = Duration::from_secs(7 * 86_400);
/// In `purged_to`: every entry has been looked at.
const LOOKED_AT_ALL: EntryId = EntryId(i64::MAX as u64);

pub async fn run(grid: Arc<Coordinator>) {
    let (mut swept, mut sampled) = (Instant::now(), Instant::now());
    loop {
        tokio::time::sleep(REST).await;
        let is_due = swept.elapsed() >= MINUTE;
        // The database's failures have been logged where they were met.
        _ = grid.write_refusals(is_due).await;
        if let Err(problem) = grid.recover().await {
            tracing::error!("the admin could not be let back in: {problem}");
        }
        if is_due {
            swept = Instant::now();
            grid.gate.tidy();
            _ = grid.rights_changed().await;
        }
        if sampled.elapsed() >= 10 * MINUTE && grid.sample_storage().await.is_ok() {
            sampled = Instant::now();
        }
    }
}

pub async fn purge(grid: Arc<Coordinator>) {
    loop {
        pace(grid.purge_some().await).await;
    }
}

/// Forgets some of what is older than the operator wants kept, and says whether there was any.
pub async fn expire(tx: &mut Tx, records: Timestamp) -> Result<bool> {
    let spent = "DELETE FROM spending WHERE hour = (SELECT MIN(hour) FROM spending) AND hour < $1";
    let stored = "DELETE FROM storage WHERE day = (SELECT MIN(day) FROM storage) AND day < $1";
    // Budgets are counted from what was spent, and the longest is for a month.
    let (hour, tokens) = (hour_of(records).min(hour_of(tx.now) - 32 * 24), tx.now - KEEP_EXPIRED);
    let changed = tx.run(sql!(spent, hour)).await? + tx.run(sql!(stored, hour / 24)).await?;
    Ok((changed > 0) | audit::expire(tx, records).await? | tokens::expire(tx, tokens).await?)
}

impl Coordinator {
    /// Has streams and downloads look at their tokens again, and jobs at their users.
    pub(crate) async fn rights_changed(&self) -> Result<()> {
        self.rights.send_replace(());
        let mut by_user = BTreeMap::<_, Vec<_>>::new();
        self.jobs.live().values().for_each(|run| by_user.entry(run.owner).or_default().push(run.clone()));
        for (user, runs) in by_user {
            let mut conn = self.db.read().await?;
            match tokens::acting_as(&mut conn, user).await {
                Ok(owner) => {
                    let budget = users::describe(&mut conn, Some(&owner.name)).await?.pop().and_then(|it| it.budget);
                    runs.iter().for_each(|run| run.tab().budget = budget);
                    for run in &runs {
                        match run.plan.check_grants(&mut conn, &owner).await {
                            Err(lost) if matches!(lost.reason, Reason::Forbidden | Reason::NotFound) => {
                                run.halt(JobState::Failed, Some(lost.detail));
                            }
                            checked => checked?,
                        }
                    }
                }
                Err(gone) if gone.reason == Reason::Unauthenticated => {
                    runs.iter().for_each(|run| run.halt(JobState::Killed, Some(gone.detail.clone())));
                }
                Err(problem) => return Err(problem),
            }
        }
        Ok(())
    }

    /// Those of whom a node is to keep nothing.
    pub(crate) async fn former_users(&self) -> Result<Vec<UserId>> {
        Ok(self.db.read().await?.all(sql!("SELECT id FROM former_users")).await?)
    }

    async fn purge_some(&self) -> Result<bool> {
        let text = "SELECT id, name, heir, purged_to FROM former_users WHERE purged_to IS NOT NULL ORDER BY purged_to LIMIT 64";
        let due: Vec<(UserId, String, UserId, EntryId)> = self.db.read().await?.all(sql!(text)).await?;
        let mut is_busy = false;
        for (user, name, heir, after) in due {
            if self.jobs.live().values().any(|run| run.owner == user) {
                continue;
            }
            let mut tx = self.db.write().await?;
            if after == LOOKED_AT_ALL {
                self.finish_purge(tx, user, &name).await?;
                continue;
            }
            if after == EntryId::default() {
                // They are cleared away as those are that ended long ago.
                tx.run(sql!("UPDATE jobs SET ended = 0 WHERE owner = $1", user)).await?;
                tx.run(sql!("DELETE FROM events WHERE owner = $1", user)).await?;
                tx.run(sql!("DELETE FROM answers WHERE owner = $1", user)).await?;
            }
            let next = homes::purge(&mut tx, user, heir, after).await?.unwrap_or(LOOKED_AT_ALL);
            tx.run(sql!("UPDATE former_users SET purged_to = $1 WHERE id = $2", next, user)).await?;
            tx.commit().await?;
            is_busy = true;
        }
        Ok(is_busy)
    }

    async fn finish_purge(&self, mut tx: Tx, user: UserId, name: &str) -> Result<()> {
        let has_jobs = tx.first::<u8>(sql!("SELECT 1 FROM jobs WHERE owner = $1 LIMIT 1", user)).await?.is_some();
        let is_done = !has_jobs && homes::finish_purge(&mut tx, user).await?;
        tx.commit().await?;
        if !is_done {
            return Ok(());
        }
        self.jobs.workers.borrow().values().for_each(|worker| _ = worker.errands.send(Errand::Erase(user)));
        if self.db.scrub().await? {
            let mut tx = self.db.write().await?;
            let (now, told) = (tx.now, format!("all that {name} stored has been purged"));
            tx.run(sql!("UPDATE former_users SET purged_to = NULL WHERE id = $1", user)).await?;
            audit::record(&mut tx, now, AuditKind::Change, Actor::default(), &told).await?;
            tx.commit().await?;
        }
        Ok(())
    }

    /// Whoever can write in the coordinator's folder can read its database, and so is an admin already.
    async fn recover(&self) -> Result<()> {
        let request = self.dir.join(Coordinator::RECOVERY_FILE);
        if !request.exists() {
            return Ok(());
        }
        let mut tx = self.db.write().await?;
        let (admin, secret, now) = (users::named(&mut tx, FIRST_USER).await?, Secret::random(), tx.now);
        // It may have been disabled because one of them had leaked.
        if admin.disabled {
            users::end_credentials(&mut tx, admin.id).await?;
        }
        users::change(&mut tx, &admin, &UserChange { disabled: Some(false), ..UserChange::default() }).await?;
        tokens::insert(&mut tx, secret, Grant::new(Kind::Api, Some(admin.id), "recovery", None)).await?;
        let told = "enabled the user admin and made it a token, from the coordinator's own machine";
        audit::record(&mut tx, now, AuditKind::Change, Actor::default(), told).await?;
        tx.commit().await?;
        let saved = wasmill_files::replace(
            &self.dir.join(Coordinator::TOKEN_FILE),
            format!("{}\n", self.api_token(secret)).as_bytes(),
        );
        tracing::warn!("{told}");
        std::fs::remove_file(request).and(saved).map_err(|error| Reason::Internal.because(error))
    }
}
