//! Removes entries, and brings them back. Each user's trash is a folder outside the tree, so removing is a move.

use wasmill_db::{Conn, Tx, sql};
use wasmill_model::{Caller, EntryId, GridPath, Timestamp, Trashed, UserId};

use crate::ledger::{self, Ledger, Totals};
use crate::record::{Access, Chain, GRAVE, READ, Record, SEARCH, WRITE, select, with_tree};
use crate::rename::{check_reach, clear_way};
use crate::{Error, Result, chores, key};

/// Moves `path` to the caller's trash, or with `purge` removes it for good.
pub async fn remove(tx: &mut Tx, caller: &Caller, path: &GridPath, recursive: bool, purge: bool) -> Result<()> {
    let chain = Chain::resolve(tx, caller, path).await?;
    let record = removable(tx, caller, &chain).await?;
    if record.names() > 0 && !recursive {
        return Err(Error::NotEmpty(path.clone()));
    }
    let (mut ledger, mut parent) = (Ledger::default(), GRAVE);
    ledger.add_above(&chain, -Totals::of(record));
    if !purge {
        parent = ledger.add_to_trash(tx, caller, Totals::of(record)).await?.id;
        tx.run(sql!("INSERT INTO trash VALUES ($1, $2, $3, $4, $5)", record.id, caller.user, *path, key(path), tx.now))
            .await?;
    }
    record.relink(tx, parent, record.id.to_string()).await?;
    ledger.apply(tx).await
}

/// The entry, if the caller may remove it and all that is in it.
pub(crate) async fn removable<'a>(conn: &mut Conn, caller: &Caller, chain: &'a Chain) -> Result<&'a Record> {
    let record = chain.detachable(caller)?;
    if record.names() > 0 && !caller.admin {
        let text = with_tree!(
            "SELECT DISTINCT owner, grp, mode FROM tree CROSS JOIN entries WHERE entries.id = tree.id AND files + folders > 0"
        );
        let may_empty =
            |it: &Access| it.allows(caller, READ | WRITE | SEARCH) && (!it.is_sticky() || it.is_run_by(caller));
        if !conn.all(sql!(text, record.id)).await?.iter().all(may_empty) {
            return Err(Error::Denied { action: "remove all that is in", path: chain.path.clone() });
        }
    }
    Ok(record)
}

/// Brings back what was last removed from `path`, or else the one with this `id`, there or at `to`.
pub async fn restore(tx: &mut Tx, caller: &Caller, path: &GridPath, id: Option<EntryId>, to: &GridPath) -> Result<()> {
    let mut ledger = Ledger::default();
    let (removed, record) = find(tx, caller, path, id).await?.ok_or_else(|| Error::NotInTrash(path.clone()))?;
    check_reach(tx, &record, path, to).await?;
    let (target, _) = clear_way(tx, caller, &record, to, false, &mut ledger).await?;
    ledger.add_to_trash(tx, caller, -Totals::of(&record)).await?;
    if removed.is_empty() {
        tx.run(sql!("DELETE FROM trash WHERE id = $1", record.id)).await?;
    }
    removed.iter().for_each(|folder| ledger.add(path, folder, -Totals::of(&record)));
    record.relink(tx, target.deepest().id, to.name().into()).await?;
    chores::unsettle(tx, record.id).await?;
    ledger.apply(tx).await
}

/// What was at `path`, and the folders above it that were removed with it.
async fn find(
    conn: &mut Conn,
    caller: &Caller,
    path: &GridPath,
    id: Option<EntryId>,
) -> Result<Option<(Vec<Record>, Record)>> {
    let paths: Vec<_> = path.ancestors().map(|path| key(&path)).collect();
    let text = "SELECT id, path FROM trash WHERE owner = $1 AND path_hash IN (..) ORDER BY removed DESC";
    let candidates: Vec<(EntryId, GridPath)> = conn.all_among(|| sql!(text, caller.user), &paths).await?;
    'candidates: for (top, was) in candidates.into_iter().filter(|(top, _)| id.is_none_or(|id| id == *top)) {
        let (mut above, mut record) = (Vec::new(), conn.one::<Record>(sql!(select!("WHERE id = $1"), top)).await?);
        for name in path.names().skip(was.names().count()) {
            let Some(child) = Record::find(conn, record.id, name).await? else { continue 'candidates };
            above.push(std::mem::replace(&mut record, child));
        }
        return Ok(Some((above, record)));
    }
    Ok(None)
}

/// The caller's trash, from the entry after `after`.
pub async fn list(conn: &mut Conn, caller: &Caller, after: EntryId, limit: u32) -> Result<Vec<Trashed>> {
    let text = "SELECT id, path, removed FROM trash WHERE owner = $1 AND id > $2 ORDER BY id LIMIT $3";
    let rows: Vec<(EntryId, GridPath, Timestamp)> = conn.all(sql!(text, caller.user, after, limit)).await?;
    let ids: Vec<_> = rows.iter().map(|row| row.0).collect();
    let mut records: Vec<Record> = conn.all_among(|| sql!(select!("WHERE id IN (..)")), &ids).await?;
    records.sort_unstable_by_key(|record| record.id);
    let trashed = rows.into_iter().filter_map(|(id, path, removed)| {
        let record = &records[records.binary_search_by_key(&id, |record| record.id).ok()?];
        Some(Trashed { id, path, kind: record.kind(), size: record.size, removed })
    });
    Ok(trashed.collect())
}

/// Removes all of the caller's trash for good.
pub async fn empty(tx: &mut Tx, caller: &Caller) -> Result<()> {
    let trash = ledger::trash(tx, &caller.name).await?.id;
    tx.run(sql!("UPDATE entries SET parent = $1 WHERE parent = $2", GRAVE, trash)).await?;
    tx.run(sql!("UPDATE entries SET size = 0, files = 0, folders = 0 WHERE id = $1", trash)).await?;
    tx.run(sql!("DELETE FROM trash WHERE owner = $1", caller.user)).await?;
    Ok(())
}

/// Removes for good some of what was removed before `cutoff`, and says whether there was any.
pub async fn expire(tx: &mut Tx, cutoff: Timestamp) -> Result<bool> {
    let text = "SELECT id, owner FROM trash WHERE removed < $1 LIMIT 256";
    let expired: Vec<(EntryId, UserId)> = tx.all(sql!(text, cutoff)).await?;
    let mut ledger = Ledger::default();
    for &(id, owner) in &expired {
        let record: Record = tx.one(sql!(select!("WHERE id = $1"), id)).await?;
        let trash = tx.one(sql!(select!("WHERE id = $1"), owner)).await?;
        ledger.add(&GridPath::root(), &trash, -Totals::of(&record));
        record.relink(tx, GRAVE, id.to_string()).await?;
        tx.run(sql!("DELETE FROM trash WHERE id = $1", id)).await?;
    }
    ledger.apply(tx).await?;
    Ok(!expired.is_empty())
}
