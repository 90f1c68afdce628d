//! What callers can ask of the grid.

mod accounts;
mod download;
mod intake;
mod jobs;
mod names;
mod nodes;
mod tarball;
mod unpack;
mod upload;

use std::time::Duration;

pub use jobs::JobFilter;
use serde::Serialize;
use serde::de::DeserializeOwned;
pub use upload::{Put, Resume};
use wasmill_db::{Conn, Tx, sql};
use wasmill_model::{Caller, Hash, Reason};

use crate::Result;

/// A request that is sent again within this time gets its first answer.
const KEEP_ANSWERS: Duration = Duration::from_secs(86_400);

/// Runs `$change` in one transaction, and returns its value once that is durable. If the caller has made this
/// request before, it returns what it did then instead.
macro_rules! mutate {
    ($grid:expr, $caller:expr, |$tx:ident| $change:expr) => {{
        let mut turn = $grid.db.write().await?;
        let answer = match $crate::ops::recall(&mut turn, $caller).await? {
            Some(answer) => answer,
            None => {
                wasmill_accounts::tokens::reaffirm(&mut turn, $caller).await?;
                let $tx = &mut turn;
                let answer = $change;
                $crate::ops::remember(&mut turn, $caller, &answer).await?;
                answer
            }
        };
        turn.commit().await?;
        Ok::<_, wasmill_model::Problem>(answer)
    }};
}

use mutate;

/// Forgets some old answers, and says whether there were any.
pub async fn expire_answers(tx: &mut Tx) -> Result<bool> {
    let text = "DELETE FROM answers WHERE created IN (SELECT created FROM answers WHERE created < $1 LIMIT 1024)";
    Ok(tx.run(sql!(text, tx.now - KEEP_ANSWERS)).await? > 0)
}

async fn stored_answer(conn: &mut Conn, caller: &Caller) -> Result<Option<(Hash, Vec<u8>)>> {
    let Some(retry) = &caller.retry else { return Ok(None) };
    Ok(conn
        .first(sql!("SELECT digest, answer FROM answers WHERE owner = $1 AND name = $2", caller.user, retry.key))
        .await?)
}

async fn recall<T: DeserializeOwned>(conn: &mut Conn, caller: &Caller) -> Result<Option<T>> {
    let Some((retry, (digest, answer))) = caller.retry.as_ref().zip(stored_answer(conn, caller).await?) else {
        return Ok(None);
    };
    let answer = serde_json::from_slice(&answer).ok().filter(|_| digest == retry.digest);
    answer.map(Some).ok_or_else(|| Reason::Conflict.because("that idempotency key was used for a different request"))
}

async fn remember(tx: &mut Tx, caller: &Caller, answer: &impl Serialize) -> Result<()> {
    if let Some(retry) = &caller.retry {
        let answer = serde_json::to_vec(answer).map_err(|error| Reason::Internal.because(error))?;
        let text = "INSERT INTO answers VALUES ($1, $2, $3, $4, $5)";
        tx.run(sql!(text, caller.user, retry.key, retry.digest, answer, tx.now)).await?;
    }
    Ok(())
}
