//! Changes an entry's mode, owner, group, replicas or quota.

use wasmill_db::{Conn, Tx, sql};
use wasmill_model::{Caller, GridPath, GroupId, Kind, MAX_REPLICAS, Quota, QuotaUse, UserId};

use crate::record::{self, Access, Chain, NOWHERE, Record, select, with_tree};
use crate::{DEFAULT_REPLICAS, Error, Result, chores, ledger};

/// A `Change`, with its names looked up.
#[derive(Clone, Debug)]
pub struct Attributes {
    /// As `chmod` takes it.
    pub mode: Option<String>,
    /// The new owner.
    pub owner: Option<UserId>,
    /// The new group.
    pub group: Option<GroupId>,
    /// 0 follows the folder above.
    pub replicas: Option<u8>,
    /// Whether all that is beneath changes too.
    pub recursive: bool,
}

/// Changes all that is asked, or nothing.
pub async fn change(tx: &mut Tx, caller: &Caller, path: &GridPath, change: &Attributes) -> Result<()> {
    let chain = Chain::resolve(tx, caller, path).await?;
    let record = chain.target()?;
    let denied = |action| Error::Denied { action, path: path.clone() };
    let changed = |is_folder, access: Access| {
        if !access.is_run_by(caller) {
            return Err(denied(if change.recursive { "change what others own in" } else { "change" }));
        }
        let (owner, group) = (change.owner.unwrap_or(access.owner), change.group.unwrap_or(access.group));
        if !caller.admin && owner != access.owner {
            return Err(denied("give away"));
        }
        if !caller.admin && group != access.group && !caller.groups.contains(&group) {
            return Err(denied("give a group that you are not in to"));
        }
        let kind = if is_folder { Kind::Folder } else { Kind::File };
        let mode = change.mode.as_ref().map_or(Ok(access.mode), |mode| access.mode.changed(mode, kind));
        Ok(Access { owner, group, mode: mode.map_err(Error::Invalid)? })
    };
    let text = "UPDATE entries SET owner = $1, grp = $2, mode = $3 WHERE id = $4";
    tx.run(sql!(text, changed(record.is_folder, record.access)?, record.id)).await?;

    if change.recursive && (change.mode.is_some() || change.owner.is_some() || change.group.is_some()) {
        // One pass over the tree, to read or to write, for each kind that changes.
        let pass = record.files / 2 + 5 * record.folders;
        record::check_effort(path, 2 * pass)?;
        let mut changes = Vec::new();
        for (is_folder, old) in record.kinds_beneath(tx).await? {
            changes.extend(Some((changed(is_folder, old)?, is_folder, old)).filter(|change| change.0 != old));
        }
        record::check_effort(path, pass / 8 * changes.len() as u64)?;
        // A change made twice is the same as one made once, so it does no harm that one kind may become another.
        let text = with_tree!(
            "UPDATE entries SET owner = $2, grp = $3, mode = $4
             WHERE parent IN (SELECT id FROM tree) AND is_folder = $5 AND owner = $6 AND grp = $7 AND mode = $8"
        );
        for change in changes {
            tx.run(sql!(text, record.id, change)).await?;
        }
    }
    if let Some(replicas) = change.replicas {
        chain.folder()?;
        if replicas > MAX_REPLICAS {
            return Err(Error::Invalid(format!("a folder may ask for {MAX_REPLICAS} replicas at most")));
        }
        // Quotas count each byte once, so more replicas would be a way round them.
        if !caller.admin && replicas > record::replicas(chain.above()).max(DEFAULT_REPLICAS) {
            return Err(denied("ask, as only an admin may, for so many replicas of"));
        }
        let replicas = Some(replicas).filter(|&replicas| replicas > 0);
        tx.run(sql!("UPDATE entries SET replicas = $1 WHERE id = $2", replicas, record.id)).await?;
        chores::unsettle(tx, record.id).await?;
    }
    Ok(())
}

/// Sets a folder's quota, even to less than it holds: it can then only shrink.
pub async fn set_quota(tx: &mut Tx, caller: &Caller, path: &GridPath, quota: Quota) -> Result<()> {
    if !caller.admin {
        return Err(Error::Denied { action: "set, as only an admin may, the quota of", path: path.clone() });
    }
    let id = Chain::resolve(tx, caller, path).await?.folder()?.id;
    tx.run(sql!("UPDATE entries SET quota_bytes = $1, quota_names = $2 WHERE id = $3", quota.bytes, quota.names, id))
        .await?;
    Ok(())
}

/// Every quota in the tree.
pub async fn quotas(conn: &mut Conn, caller: &Caller) -> Result<Vec<QuotaUse>> {
    if !caller.admin {
        return Err(Error::Denied { action: "list, as only an admin may, the quotas of", path: GridPath::root() });
    }
    let mut quotas = Vec::new();
    for folder in conn.all::<Record>(sql!(select!("WHERE quota_bytes IS NOT NULL OR quota_names IS NOT NULL"))).await? {
        if let [root, rest @ ..] = &Record::lineage(conn, folder.id).await?[..]
            && root.parent == NOWHERE
        {
            let path = record::path_of(GridPath::root(), rest);
            let (used, quota) = (ledger::charged(conn, &path, &folder).await?.0, folder.quota().unwrap_or_default());
            quotas.push(QuotaUse { path, quota, bytes: used.bytes as u64, names: used.names() as u64 });
        }
    }
    quotas.sort_by(|a, b| a.path.cmp(&b.path));
    Ok(quotas)
}
