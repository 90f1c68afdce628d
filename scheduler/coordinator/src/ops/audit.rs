//! Reads the audit log, and gets refusals into it without letting a flood of them fill the disk.

use std::collections::HashMap;
use std::sync::Mutex;
use std::time::Duration;

use wasmill_accounts::audit::{self, Actor};
use wasmill_job::Listed;
use wasmill_model::{Act, AuditEntry, AuditKind, Caller, Problem, Reason, Timestamp};

use crate::gate::{Allowance, network};
use crate::{Coordinator, Result};

const PAGE: u32 = 100;
/// Of one user or address, 100 refusals get a line each, and then one in so long. The rest are counted.
const LINE_EVERY: Duration = Duration::from_secs(10);
const LINES_AT_ONCE: u32 = 100;
/// While the database is away, or strangers come from very many addresses.
const MAX_UNWRITTEN: usize = 10_000;
/// A client that asks again as soon as it is refused costs little at this pace.
const HOLD_BACK: Duration = Duration::from_millis(250);

pub struct Refusals {
    lines: Allowance<Actor>,
    unwritten: Mutex<Unwritten>,
    writing: tokio::sync::Mutex<()>,
}

#[derive(Default)]
struct Unwritten {
    lines: Vec<(Timestamp, Actor, String)>,
    counted: HashMap<Actor, u64>,
}

impl Default for Refusals {
    fn default() -> Refusals {
        Refusals {
            lines: Allowance::new(LINES_AT_ONCE * LINE_EVERY),
            unwritten: Mutex::default(),
            writing: Default::default(),
        }
    }
}

impl Refusals {
    /// Returns whether it got a line of its own.
    pub fn note(&self, actor: Actor, detail: String) -> bool {
        let key = match &actor {
            Actor(Some(user), _) => Actor(Some(user.clone()), None),
            Actor(None, address) => Actor(None, address.map(network)),
        };
        let unwritten = &mut *self.unwritten.lock().expect("no holder panics");
        if self.lines.wait(&key).is_some() || unwritten.lines.len() >= MAX_UNWRITTEN {
            let is_full = unwritten.counted.len() >= MAX_UNWRITTEN;
            *unwritten.counted.entry(if is_full { Actor::default() } else { key }).or_default() += 1;
            return false;
        }
        self.lines.charge(key, LINE_EVERY);
        unwritten.lines.push((Timestamp::now(), actor, detail));
        true
    }
}

impl Coordinator {
    /// Takes note of how a request failed, if that was a refusal. Its answer is to wait for this.
    pub async fn refused(&self, actor: Actor, request: &str, problem: &Problem) {
        if matches!(problem.reason, Reason::Unauthenticated | Reason::Forbidden | Reason::TooMany | Reason::Budget) {
            let is_told = self.refusals.note(actor, format!("{request:.500}: {:.1000}", problem.detail));
            if !is_told || problem.reason == Reason::TooMany {
                tokio::time::sleep(HOLD_BACK).await;
            }
        }
    }

    /// A page of the log, newest first.
    pub async fn audit(
        &self,
        caller: &Caller,
        user: Option<String>,
        kind: Option<AuditKind>,
        after: Option<u64>,
    ) -> Result<Listed<AuditEntry>> {
        caller.may(Act::ReadGrid).and(caller.require_admin("read the audit log"))?;
        self.write_refusals(true).await?;
        let items = audit::list(&mut self.db.read().await?, (user, kind), after.unwrap_or(u64::MAX), PAGE).await?;
        Ok(Listed { next: items.get(PAGE as usize - 1).map(|last| last.id), items })
    }

    /// Writes the lines that have gathered, and `with_counts` one for each of those who had too many.
    pub(crate) async fn write_refusals(&self, with_counts: bool) -> Result<()> {
        let _alone = self.refusals.writing.lock().await;
        let unwritten = || self.refusals.unwritten.lock().expect("no holder panics");
        if with_counts {
            let Unwritten { lines, counted } = &mut *unwritten();
            let line = |(actor, count)| (Timestamp::now(), actor, format!("{count} more refusals, too many to list"));
            lines.extend(counted.drain().map(line));
            self.refusals.lines.tidy();
        }
        let lines = unwritten().lines.clone();
        if let count @ 1.. = lines.len() {
            let mut tx = self.db.write().await?;
            for (at, actor, detail) in lines {
                audit::record(&mut tx, at, AuditKind::Refusal, actor, &detail).await?;
            }
            tx.commit().await?;
            unwritten().lines.drain(..count);
        }
        Ok(())
    }
}
