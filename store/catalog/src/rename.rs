//! Moves an entry. However much is beneath it, that is one row and the totals above.

use wasmill_db::Tx;
use wasmill_model::{Caller, GridPath};

use crate::ledger::{Ledger, Totals};
use crate::record::{self, Chain, Record};
use crate::{Error, Result, chores, create, extents};

/// Moves `from` to `to`. With `replace`, a file takes the place of one that is there.
pub async fn rename(tx: &mut Tx, caller: &Caller, from: &GridPath, to: &GridPath, replace: bool) -> Result<()> {
    let source = Chain::resolve(tx, caller, from).await?;
    if to.within(from).is_some() {
        return source.target().and(Err(Error::IntoItself(from.clone())));
    }
    let record = source.detachable(caller)?;
    let mut ledger = Ledger::default();
    let target = clear_way(tx, caller, record, to, replace, &mut ledger).await?;
    ledger.add_above(&source, -Totals::of(record));
    record.relink(tx, target.deepest().id, name(to)).await?;
    if record::replicas(source.above()) != target.replicas() {
        chores::unsettle(tx, record.id).await?;
    }
    ledger.apply(tx).await
}

/// Makes room for `record` at `to`, and charges it there. Returns the folders above it.
pub async fn clear_way(
    tx: &mut Tx,
    caller: &Caller,
    record: &Record,
    to: &GridPath,
    replace: bool,
    ledger: &mut Ledger,
) -> Result<Chain> {
    let mut target = create::make_way(tx, caller, to).await?;
    if let Some(old) = target.found() {
        if !replace || old.is_folder || record.is_folder {
            return Err(Error::Exists(to.clone()));
        }
        extents::delete_files(tx, &[target.detachable(caller)?.id]).await?;
        ledger.add_above(&target, -Totals::of(old));
        target.records.pop();
    }
    ledger.add_above(&target, Totals::of(record));
    Ok(target)
}

pub fn name(path: &GridPath) -> String {
    path.names().last().unwrap_or_default().to_owned()
}
