//! What callers can ask of the grid. Each operation reaches the database through `read_as`, `write_as` or
//! `mutate!`, which hold it to the scope of the caller's token and to the caller's turn.

mod audit;
mod buckets;
mod copying;
mod download;
mod export;
mod groups;
mod import;
mod intake;
mod interpreters;
mod jobs;
mod load;
mod names;
mod nodes;
mod queues;
mod sessions;
mod steer;
mod submit;
mod survey;
mod tarball;
mod tasks;
mod tokens;
mod unpack;
mod upload;
mod usage;
mod users;

use std::ops::{Deref, DerefMut};
use std::time::{Duration, Instant};

pub use audit::Refusals;
pub use copying::Copy;
pub use interpreters::{Supplier, Workshop};
pub use jobs::JobFilter;
pub use queues::{Edit, Editing};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;
pub use sessions::SSO_CALLBACK;
pub use upload::{Put, Resume};
pub use usage::UsageFilter;
pub use users::add as add_user;
use wasmill_db::{Conn, Tx, sql};
use wasmill_model::{Act, AuditKind, Caller, Hash, Reason, UserId};

use crate::gate::{Effort, Held, Pass};
use crate::{Coordinator, Result};

/// A request that is sent again within this time gets its first answer.
const KEEP_ANSWERS: Duration = Duration::from_secs(86_400);

/// Runs `$change` in one transaction, and returns its value once that is durable. If the caller has made this
/// request before, it returns what it did then instead. `$told` is its line in the audit log, if it gets one.
macro_rules! mutate {
    ($grid:expr, $caller:expr, $act:expr, $told:expr, |$tx:ident| $change:expr) => {{
        let mut turn = $grid.write_as($caller, $act).await?;
        let answer = match $crate::ops::recall(&mut turn, $caller).await? {
            Some(answer) => answer,
            None => {
                wasmill_accounts::tokens::reaffirm(&mut turn, $caller).await?;
                $crate::ops::audit_change(&mut turn, $caller, $act, || $told.to_string()).await?;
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

/// A connection, and a user's turn at one.
pub struct Reading {
    conn: Conn,
    _turn: Pass,
    charge: (Effort, UserId, Instant),
}

impl Coordinator {
    /// Counts a request against its user's limits. It is under way for as long as the pass is kept.
    pub async fn admit_request(&self, caller: &Caller, has_large_body: bool) -> Result<Pass> {
        let pass = self.gate.request(caller, if has_large_body { Held::Body } else { Held::Request }).await?;
        let is_contended = || !caller.admin && self.jobs.live().values().any(|run| run.owner != caller.user);
        self.gate.effort().pace(caller.user, is_contended).await;
        Ok(pass)
    }

    /// Notes that a thread has spent so long on a user's request.
    pub fn spent_on(&self, user: UserId, time: Duration) {
        self.gate.effort().spend(user, time);
    }

    /// The same for a stream of events, which outlasts its request.
    pub async fn admit_stream(&self, caller: &Caller) -> Result<Pass> {
        caller.may(Act::ReadJobs)?;
        self.gate.hold(caller, Held::Stream).await
    }

    /// Waits for the caller's turn now, for an operation that takes a lock which others need before its connection.
    async fn in_turn(&self, caller: &Caller) -> Result<(Caller, Pass)> {
        Ok((Caller { has_turn: true, ..caller.clone() }, self.gate.hold(caller, Held::Query).await?))
    }

    async fn read_as(&self, caller: &Caller, act: Act) -> Result<Reading> {
        caller.may(act)?;
        let (_turn, conn) = (self.gate.hold(caller, Held::Query).await?, self.db.read().await?);
        Ok(Reading { conn, _turn, charge: (self.gate.effort().clone(), caller.user, Instant::now()) })
    }

    async fn write_as(&self, caller: &Caller, act: Act) -> Result<Tx> {
        caller.may(act)?;
        if !is_routine(act) {
            self.gate.change(caller)?;
        }
        let _turn = self.gate.hold(caller, Held::Query).await?;
        Ok(self.db.write().await?)
    }
}

impl Deref for Reading {
    type Target = Conn;

    fn deref(&self) -> &Conn {
        &self.conn
    }
}

impl DerefMut for Reading {
    fn deref_mut(&mut self) -> &mut Conn {
        &mut self.conn
    }
}

impl Drop for Reading {
    fn drop(&mut self) {
        let (effort, user, since) = &self.charge;
        effort.spend(*user, since.elapsed());
    }
}

/// Runs an operation to its end, even if its caller hangs up. That is for those with something to do after their commit.
async fn whole<T: Send + 'static>(operation: impl Future<Output = Result<T>> + Send + 'static) -> Result<T> {
    intake::joined(tokio::spawn(operation)).await
}

/// Records all that an admin changes, and all that anyone changes but their own files and jobs.
async fn audit_change(tx: &mut Tx, caller: &Caller, act: Act, told: impl FnOnce() -> String) -> Result<()> {
    if caller.admin || !is_routine(act) {
        let now = tx.now;
        wasmill_accounts::audit::record(tx, now, AuditKind::Change, caller.into(), &told()).await?;
    }
    Ok(())
}

fn is_routine(act: Act) -> bool {
    matches!(act, Act::ChangeFiles | Act::ChangeJobs | Act::ReadSelf)
}

/// A request as JSON, without its empty fields.
fn words(request: &impl Serialize) -> String {
    let mut fields = serde_json::to_value(request).unwrap_or_default();
    let is_empty = |value: &Value| value.is_null() || *value == "" || value.as_array().is_some_and(Vec::is_empty);
    let all = fields.to_string();
    fields.as_object_mut().into_iter().for_each(|fields| fields.retain(|_, value| !is_empty(value)));
    if fields.as_object().is_some_and(|fields| fields.is_empty()) { all } else { fields.to_string() }
}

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
