//! Moves an entry. However much is beneath it, only its own row and the totals above it are written.

use wasmill_db::{Tx, sql};
use wasmill_model::{Caller, GridPath};

use crate::ledger::{Ledger, Totals};
use crate::record::{self, Access, Chain, Record};
use crate::{Error, Result, chores, create, extents};

/// Moves `from` to `to`. With `replace`, a file takes the place of one that is there.
pub async fn rename(tx: &mut Tx, caller: &Caller, from: &GridPath, to: &GridPath, replace: bool) -> Result<()> {
    let source = Chain::resolve(tx, caller, from).await?;
    if to.within(from).is_some() {
        return source.target().and(Err(Error::IntoItself(from.clone())));
    }
    let record = source.detachable(caller)?;
    check_reach(tx, record, from, to).await?;
    let mut ledger = Ledger::default();
    let (target, _) = clear_way(tx, caller, record, to, replace, &mut ledger).await?;
    ledger.add_above(&source, -Totals::of(record));
    record.relink(tx, target.deepest().id, to.name().into()).await?;
    if record::replicas(source.above()) != target.replicas() {
        chores::unsettle(tx, record.id).await?;
    }
    ledger.apply(tx).await
}

/// Makes room for `record` at `to`, and charges it there. Returns the folders above it, and the access of any
/// file that was in the way.
pub async fn clear_way(
    tx: &mut Tx,
    caller: &Caller,
    record: &Record,
    to: &GridPath,
    replace: bool,
    ledger: &mut Ledger,
) -> Result<(Chain, Option<Access>)> {
    let mut target = create::make_way(tx, caller, to).await?;
    let replaced = target.found().map(|old| old.access);
    if let Some(old) = target.found() {
        if !replace || old.is_folder || record.is_folder {
            return Err(Error::Exists(to.clone()));
        }
        extents::delete_files(tx, &[target.detachable(caller)?.id]).await?;
        ledger.add_above(&target, -Totals::of(old));
        target.records.pop();
    }
    ledger.add_above(&target, Totals::of(record));
    Ok((target, replaced))
}

/// Refuses to put a tree from `from` where some of it would be past the limits of a path, and so out of reach.
/// It looks at each folder, and at the names in only those few that are near a limit.
pub async fn check_reach(tx: &mut Tx, record: &Record, from: &GridPath, to: &GridPath) -> Result<()> {
    let measure = |path: &GridPath| [path.names().count() as u64, path.as_str().len() as u64];
    let ([depth, bytes], before) = (measure(to), measure(from));
    let text = "WITH RECURSIVE tree (id, depth, bytes) AS (
            SELECT CAST($1 AS BIGINT), CAST($2 AS BIGINT), CAST($3 AS BIGINT) UNION ALL
            SELECT entries.id, depth + 1, bytes + 1 + LENGTH(name) FROM tree CROSS JOIN entries
            WHERE parent = tree.id AND is_folder = 1
        )
        SELECT 1 FROM tree WHERE (depth >= $4 OR bytes + 256 > $5) AND EXISTS (
            SELECT 1 FROM entries WHERE parent = tree.id AND (depth >= $4 OR bytes + 1 + LENGTH(name) > $5)
        ) LIMIT 1";
    let too_deep = sql!(text, record.id, depth, bytes, GridPath::MAX_DEPTH as u64, GridPath::MAX_BYTES as u64);
    if record.names() > 0 && (depth > before[0] || bytes > before[1]) && tx.first::<u8>(too_deep).await?.is_some() {
        return Err(Error::TooDeep(to.clone()));
    }
    Ok(())
}
