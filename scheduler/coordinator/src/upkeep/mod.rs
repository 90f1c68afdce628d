//! What the grid does by itself. Each loop may fail or be cut off at any point, and goes on from the catalog.

mod accounts;
mod fsck;
mod history;
mod inspect;
mod pack;
mod repair;

use std::sync::Arc;
use std::time::Duration;

pub use history::History;
pub use inspect::tend;
pub use repair::Mending;
use wasmill_catalog::{chores, trash, uploads};
use wasmill_replicas::Event;

use crate::jobs::journal;
use crate::{Coordinator, Periods, Result, ops};

/// How long a loop rests when it has found nothing to do, or has failed.
const REST: Duration = Duration::from_millis(500);

pub fn start(grid: &Arc<Coordinator>) {
    tokio::spawn(repair::run(grid.clone()));
    tokio::spawn(pack::run(grid.clone()));
    tokio::spawn(accounts::run(grid.clone()));
    tokio::spawn(accounts::purge(grid.clone()));
    tokio::spawn(history::run(grid.clone()));
    tokio::spawn(tidy(grid.clone()));
    tokio::spawn(grid.clone().keep_journal());
    tokio::spawn(keep_time(grid.clone()));
}

/// Takes a step again at once if it found work, and else after a rest.
async fn pace(step: Result<bool>) {
    // The database's failures have been logged where they were met.
    if !step.unwrap_or(false) {
        tokio::time::sleep(REST).await;
    }
}

async fn tidy(grid: Arc<Coordinator>) {
    loop {
        pace(tidy_once(&grid).await).await;
    }
}

async fn tidy_once(grid: &Coordinator) -> Result<bool> {
    let mut tx = grid.db.write().await?;
    let Periods { keep_trash, keep_uploads, keep_jobs, keep_records, .. } = grid.periods;
    let [trashed, touched, ended, recorded] = [keep_trash, keep_uploads, keep_jobs, keep_records]
        .map(|period| tx.now.checked_sub(period).unwrap_or(wasmill_model::Timestamp::MIN));
    let found = trash::expire(&mut tx, trashed).await?
        | uploads::expire(&mut tx, touched).await?
        | ops::expire_answers(&mut tx).await?
        | journal::clean_up(&mut tx, ended).await?
        | accounts::expire(&mut tx, recorded).await?
        | chores::reap(&mut tx).await?
        | chores::settle(&mut tx).await?;
    if found {
        tx.commit().await?;
    }
    Ok(found)
}

async fn keep_time(grid: Arc<Coordinator>) {
    let mut renewed = std::time::SystemTime::now();
    loop {
        tokio::time::sleep(REST).await;
        grid.nodes.tell(Event::Tick);
        if !renewed.elapsed().is_ok_and(|age| age < grid.periods.certificate_lifetime / 3) {
            match grid.renew_certificate() {
                Ok(()) => renewed = std::time::SystemTime::now(),
                Err(error) => tracing::error!("{error}"),
            }
        }
    }
}
