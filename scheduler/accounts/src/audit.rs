//! The audit log. Nothing changes a line of it, and only age removes one.

use std::net::IpAddr;

use wasmill_db::{Conn, Tx, sql};
use wasmill_model::{AuditEntry, AuditKind, Timestamp};

use crate::Result;

/// A path, and what was said about it.
const MAX_DETAIL_CHARACTERS: usize = 2000;

/// Who did something, and from where, as far as that is known.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Actor(pub Option<String>, pub Option<IpAddr>);

/// Adds a line, which counts only if the transaction does.
pub async fn record(
    tx: &mut Tx,
    at: Timestamp,
    kind: AuditKind,
    Actor(user, address): Actor,
    detail: &str,
) -> Result<()> {
    let (id, detail) = (tx.new_ids(1), format!("{detail:.MAX_DETAIL_CHARACTERS$}"));
    let text = "INSERT INTO audit VALUES ($1, $2, $3, $4, $5, $6)";
    tx.run(sql!(text, id, at, kind, user, address.map(|address| address.to_string()), detail)).await?;
    Ok(())
}

/// Some lines, newest first, from before the one with this id.
pub async fn list(
    conn: &mut Conn,
    (user, kind): (Option<String>, Option<AuditKind>),
    before: u64,
    limit: u32,
) -> Result<Vec<AuditEntry>> {
    macro_rules! select {
        ($filter:literal) => {
            concat!(
                "SELECT id, created, kind, actor, address, detail FROM audit WHERE id < $1 ",
                $filter,
                " ORDER BY id DESC LIMIT $2"
            )
        };
    }
    let query = match (user, kind) {
        (Some(user), Some(kind)) => sql!(select!("AND actor = $3 AND kind = $4"), before, limit, user, kind),
        (Some(user), None) => sql!(select!("AND actor = $3"), before, limit, user),
        (None, Some(kind)) => sql!(select!("AND kind = $3"), before, limit, kind),
        (None, None) => sql!(select!(""), before, limit),
    };
    let entry = |((id, at, kind), (user, address, detail))| AuditEntry { id, at, kind, user, address, detail };
    Ok(conn.all(query).await?.into_iter().map(entry).collect())
}

/// Removes some lines from before `cutoff`, and says whether there were any.
pub async fn expire(tx: &mut Tx, cutoff: Timestamp) -> Result<bool> {
    let text = "DELETE FROM audit WHERE id IN (SELECT id FROM audit WHERE created < $1 LIMIT 1024)";
    Ok(tx.run(sql!(text, cutoff)).await? > 0)
}

impl From<&wasmill_model::Caller> for Actor {
    fn from(caller: &wasmill_model::Caller) -> Actor {
        Actor(Some(caller.name.clone()), caller.address)
    }
}
