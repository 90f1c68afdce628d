//! What a user has in the namespace: a home, a trash, and whatever else the user owns.

use wasmill_db::{Conn, Tx, sql};
use wasmill_model::{Caller, EntryId, GridPath, GroupId, Mode, Quota, UserId};

use crate::ledger::{Ledger, Totals};
use crate::record::{Access, Basics, Chain, DEFAULT_REPLICAS, GRAVE, NOWHERE, ROOT, Record, TRASHES, select};
use crate::{Error, Existing, Result, create, packs, trash, uploads};

/// Entries that one step of a purge looks at, and that it may remove one by one.
const LOOKED_AT: u32 = 16_384;
const REMOVED: usize = 128;

/// Gives a new user a private home and a trash. The first user also gets the root and `/home`.
pub async fn add(tx: &mut Tx, user: UserId, name: &str) -> Result<()> {
    let now = tx.now;
    let folder = |parent, name: &str, id, mode| {
        let access = Access { owner: user, group: GroupId(user.0), mode: Mode(mode) };
        Basics { parent, name: name.into(), id, is_folder: true, access, size: 0, modified: now, hash: None }
    };
    let mut rows = vec![folder(TRASHES, name, EntryId(user.0), 0o700)];
    if Record::find(tx, NOWHERE, "").await?.is_none() {
        // Sticky, so that what is made in them is private.
        rows.extend([folder(NOWHERE, "", ROOT, 0o1755), folder(ROOT, "home", EntryId(tx.new_ids(1)), 0o1755)]);
        Record::insert(tx, &rows).await?;
        tx.run(sql!("UPDATE entries SET folders = 1, replicas = $1 WHERE id = $2", DEFAULT_REPLICAS, ROOT)).await?;
    } else {
        Record::insert(tx, &rows).await?;
    }
    let (maker, path) = (Caller::grid_as(user, name), GridPath::home(name));
    if Chain::resolve(tx, &maker, &path).await?.found().is_some() {
        return Err(Error::HomeExists(path));
    }
    create(tx, &maker, vec![(path.clone(), None)], Existing::Refuse).await?;
    let home = Chain::resolve(tx, &maker, &path).await?.target()?.id;
    tx.run(sql!("UPDATE entries SET grp = owner, mode = $1 WHERE id = $2", Mode(0o700), home)).await?;
    Ok(())
}

/// The name, the size and the quota of one home, or of all.
pub async fn list(conn: &mut Conn, name: Option<&str>) -> Result<Vec<(String, u64, Quota)>> {
    let homes = homes(conn).await?;
    let records = match name {
        Some(name) => Vec::from_iter(Record::find(conn, homes, name).await?),
        None => conn.all(sql!(select!("WHERE parent = $1"), homes)).await?,
    };
    Ok(records.iter().map(|home| (home.name.clone(), home.size, home.quota().unwrap_or_default())).collect())
}

/// Sets the quota of a home, if it is there.
pub async fn set_quota(tx: &mut Tx, name: &str, Quota { bytes, names }: Quota) -> Result<()> {
    let text =
        "UPDATE entries SET quota_bytes = $1, quota_names = $2 WHERE parent = $3 AND name = $4 AND is_folder = 1";
    let homes = homes(tx).await?;
    tx.run(sql!(text, bytes, names, homes, name.to_owned())).await?;
    Ok(())
}

/// Removes for good a user's trash and unfinished uploads, which nobody else could reach.
pub async fn close(tx: &mut Tx, user: UserId, name: &str) -> Result<()> {
    trash::empty(tx, &Caller::grid_as(user, name)).await?;
    tx.run(sql!("DELETE FROM entries WHERE id = $1", user)).await?;
    uploads::abandon(tx, user).await
}

/// Removes for good some of what a former user owns anywhere, others' trashes too. A folder with something of
/// another's in it goes to `heir` instead. Returns where to go on from, until all has been looked at.
pub async fn purge(tx: &mut Tx, user: UserId, heir: UserId, after: EntryId) -> Result<Option<EntryId>> {
    let text = "SELECT MAX(id) FROM (SELECT id FROM entries WHERE id > $1 ORDER BY id LIMIT $2) AS some_entries";
    let Some(end) = tx.one::<Option<EntryId>>(sql!(text, after, LOOKED_AT)).await? else { return Ok(None) };
    let text = "SELECT id FROM entries WHERE id > $1 AND id <= $2 AND owner = $3 ORDER BY id LIMIT $4";
    let owned: Vec<EntryId> = tx.all(sql!(text, after, end, user, REMOVED as u32)).await?;
    let mut walked = 0;
    for &id in &owned {
        if walked > LOOKED_AT.into() {
            return Ok(Some(EntryId(id.0 - 1)));
        }
        let lineage = Record::lineage(tx, id).await?;
        let Some((record, above)) = lineage.split_last().filter(|_| lineage[0].parent != GRAVE) else { continue };
        walked += record.names();
        let is_shared = record.names() > 0 && record.kinds_beneath(tx).await?.iter().any(|(_, it)| it.owner != user);
        if is_shared || above.is_empty() {
            tx.run(sql!("UPDATE entries SET owner = $1 WHERE id = $2", heir, id)).await?;
            continue;
        }
        let mut ledger = Ledger::default();
        above.iter().for_each(|folder| ledger.add(&GridPath::root(), folder, -Totals::of(record)));
        record.relink(tx, GRAVE, id.to_string()).await?;
        tx.run(sql!("DELETE FROM trash WHERE id = $1", id)).await?;
        ledger.apply(tx).await?;
    }
    Ok(owned.get(REMOVED - 1).copied().or(Some(end)))
}

/// Whether all that was removed for good is out of the catalog, and no block of this user's has bytes that nothing
/// needs. Those that others' copies still need in part are packed again.
pub async fn finish_purge(tx: &mut Tx, user: UserId) -> Result<bool> {
    // Or others' steady removals would never leave a moment with none waiting.
    crate::chores::reap(tx).await?;
    let dead = sql!("SELECT 1 FROM entries WHERE parent = $1 LIMIT 1", GRAVE);
    let text = "SELECT 1 FROM blocks WHERE due IS NOT NULL AND owner = $1 AND NOT EXISTS (SELECT 1 FROM extents WHERE block = id)";
    Ok(tx.first::<u8>(dead).await?.is_none()
        && tx.first::<u8>(sql!(text, user)).await?.is_none()
        && !packs::squeeze(tx, user).await?)
}

/// The bytes of the blocks that one user has written, or that each has, before compression and replicas.
pub async fn stored(conn: &mut Conn, user: Option<UserId>) -> Result<Vec<(UserId, u64)>> {
    let text = "SELECT owner, CAST(SUM(len) AS BIGINT) FROM blocks WHERE owner BETWEEN $1 AND $2 GROUP BY owner";
    Ok(conn.all(sql!(text, user.map_or((0, u64::MAX), |user| (user.0, user.0)))).await?)
}

async fn homes(conn: &mut Conn) -> Result<EntryId> {
    Ok(Record::find(conn, ROOT, "home").await?.ok_or(wasmill_db::Error::Value)?.id)
}
