//! Work over trees of any size, a short transaction at a time. Each step says whether it found any.

use wasmill_db::{Tx, sql};
use wasmill_model::EntryId;

use crate::record::{self, GRAVE, Record};
use crate::{Result, blocks, extents};

/// Rows in one step, for which other writers wait some milliseconds.
const STEP: u32 = 1024;

/// Deletes the rows of some of what was removed for good.
pub async fn reap(tx: &mut Tx) -> Result<bool> {
    let children = |parent: EntryId| sql!("SELECT id, is_folder FROM entries WHERE parent = $1 LIMIT $2", parent, STEP);
    let dead: Vec<(EntryId, bool)> = tx.all(children(GRAVE)).await?;
    let (mut done, mut work) = (Vec::new(), 0);
    for &(id, is_folder) in &dead {
        let found: Vec<(EntryId, bool)> = if is_folder { tx.all(children(id)).await? } else { Vec::new() };
        for &(child, is_folder) in &found {
            if is_folder {
                tx.run(sql!(
                    "UPDATE entries SET parent = $1, name = $2 WHERE id = $3",
                    GRAVE,
                    child.to_string(),
                    child
                ))
                .await?;
            } else {
                done.push(child);
            }
        }
        done.extend((found.len() < STEP as usize).then_some(id));
        work += found.len() + if is_folder { 16 } else { 1 };
        if work >= STEP as usize {
            break;
        }
    }
    extents::delete_files(tx, &done).await?;
    Ok(!dead.is_empty())
}

/// Has what is at and beneath an entry come to ask for the replicas that its folders now do.
pub(crate) async fn unsettle(tx: &mut Tx, id: EntryId) -> Result<()> {
    let text = "INSERT INTO unsettled VALUES ($1, $2) ON CONFLICT (id) DO UPDATE SET done = $2";
    tx.run(sql!(text, id, String::new())).await?;
    Ok(())
}

/// Brings some extents' replicas in line with their folder's.
pub async fn settle(tx: &mut Tx) -> Result<bool> {
    let Some((id, done)) = tx.first::<(EntryId, String)>(sql!("SELECT id, done FROM unsettled LIMIT 1")).await? else {
        return Ok(false);
    };
    let lineage = Record::lineage(tx, id).await?;
    // What is in a trash keeps the replicas that it had.
    let in_tree = lineage.first().is_some_and(|top| top.parent == record::NOWHERE);
    let text = "SELECT id, name, is_folder FROM entries WHERE parent = $1 AND name > $2 ORDER BY name LIMIT $3";
    let children: Vec<(EntryId, String, bool)> = tx.all(sql!(text, id, done, STEP)).await?;
    if in_tree {
        let (replicas, due) = (record::replicas(&lineage), blocks::soon(tx));
        let files: Vec<_> = children.iter().map(|child| child.0).chain([id]).collect();
        let text =
            "UPDATE blocks SET due = $1 WHERE id IN (SELECT block FROM extents WHERE replicas <> $2 AND file IN (..))";
        tx.run_among(|| sql!(text, due, replicas), &files).await?;
        tx.run_among(
            || sql!("UPDATE extents SET replicas = $1 WHERE replicas <> $1 AND file IN (..)", replicas),
            &files,
        )
        .await?;
        for (folder, _, is_folder) in &children {
            if *is_folder {
                unsettle(tx, *folder).await?;
            }
        }
    }
    match children.get(STEP as usize - 1).filter(|_| in_tree) {
        Some((_, last, ..)) => tx.run(sql!("UPDATE unsettled SET done = $1 WHERE id = $2", *last, id)).await?,
        None => tx.run(sql!("DELETE FROM unsettled WHERE id = $1", id)).await?,
    };
    Ok(true)
}
