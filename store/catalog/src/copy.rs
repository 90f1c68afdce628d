//! Copies entries. The copies name the same bytes of the same blocks.

use wasmill_db::{Tx, sql};
use wasmill_model::pieces::PIECE_BYTES;
use wasmill_model::{Caller, EntryId, GridPath};

use crate::ledger::Ledger;
use crate::record::{self, Basics, Chain, READ, Record, SEARCH};
use crate::rename::{check_reach, clear_way};
use crate::{Error, Result, blocks};

/// Copies `from`, and all that is beneath it, to `to`. The copies are the caller's, as any new entry there is.
pub async fn copy(tx: &mut Tx, caller: &Caller, from: &GridPath, to: &GridPath, replace: bool) -> Result<()> {
    let source = Chain::resolve(tx, caller, from).await?;
    let record = source.target()?;
    if to.within(from).is_some() {
        return Err(Error::IntoItself(from.clone()));
    }
    let needs = |is_folder| if is_folder { READ | SEARCH } else { READ };
    record.access.require(caller, needs(record.is_folder), "read", from)?;
    record::check_effort(from, record.files + 20 * record.folders + record.size / PIECE_BYTES as u64)?;
    if !caller.admin {
        for (is_folder, access) in record.kinds_beneath(tx).await? {
            access.require(caller, needs(is_folder), "read all that is in", from)?;
        }
    }

    check_reach(tx, record, from, to).await?;
    let mut ledger = Ledger::default();
    let (target, replaced) = clear_way(tx, caller, record, to, replace, &mut ledger).await?;
    ledger.apply(tx).await?;
    let (parent, replicas, id) = (target.deepest(), target.replicas(), EntryId(tx.new_ids(1)));
    let [file, folder] = [false, true].map(|is_folder| parent.access.for_child(caller.user, is_folder));
    let access = if record.is_folder { folder } else { replaced.and_then(|old| old.kept_by(caller)).unwrap_or(file) };
    let top =
        Basics { parent: parent.id, name: to.name().into(), id, access, modified: tx.now, ..record.basics.clone() };
    Record::insert(tx, &[top]).await?;
    tx.run(sql!("UPDATE entries SET files = $1, folders = $2 WHERE id = $3", record.files, record.folders, id)).await?;
    let own = "INSERT INTO extents SELECT $2, start, block, skip, len, $3 FROM extents WHERE file = $1";
    tx.run(sql!(own, record.id, id, replicas)).await?;

    let mut pending = vec![(record.id, id)];
    while let Some((old, new)) = pending.pop() {
        let entries =
            "INSERT INTO entries (parent, name, id, is_folder, owner, grp, mode, size, modified, hash, files, folders)
            SELECT $2, name, $3 - 1 + ROW_NUMBER() OVER (ORDER BY name), is_folder, $4, $5,
                CASE WHEN is_folder = 1 THEN $6 ELSE $7 END, size, $8, hash, files, folders
            FROM entries WHERE parent = $1";
        let first = tx.new_ids(0);
        let count = tx.run(sql!(entries, old, new, first, folder, file.mode, tx.now)).await?;
        tx.new_ids(count);
        let extents = "INSERT INTO extents SELECT copy.id, start, block, skip, len, $3
            FROM entries original CROSS JOIN entries copy CROSS JOIN extents
            WHERE original.parent = $1 AND copy.parent = $2 AND copy.name = original.name AND file = original.id";
        tx.run(sql!(extents, old, new, replicas)).await?;
        let folders = "SELECT original.id, copy.id FROM entries original CROSS JOIN entries copy
            WHERE original.parent = $1 AND original.is_folder = 1 AND copy.parent = $2 AND copy.name = original.name";
        pending.extend(tx.all::<(EntryId, EntryId)>(sql!(folders, old, new)).await?);
    }
    // They may want more replicas now.
    let text = "UPDATE blocks SET due = $1 WHERE id IN (SELECT block FROM extents WHERE file >= $2)";
    tx.run(sql!(text, blocks::soon(tx), id)).await?;
    Ok(())
}
