//! The pieces of uploads that have not ended, so that one that breaks off can go on. Each user's are apart.

use wasmill_db::{Conn, Tx, sql};
use wasmill_model::{BlockId, GridPath, Hash, Timestamp, UserId};

use crate::{Result, blocks, key};

/// They count against no quota, so a user may leave only so many.
const MAX_UNFINISHED: u32 = 16;

/// Notes that a piece is stored in a block, which is then needed until the upload ends or expires.
pub async fn stage(
    tx: &mut Tx,
    owner: UserId,
    path: &GridPath,
    number: u64,
    block: BlockId,
    digest: Hash,
) -> Result<()> {
    let text = "INSERT INTO uploads VALUES ($1, $2, $3, $4)
        ON CONFLICT (owner, path_hash) DO UPDATE SET touched = $4 RETURNING id";
    let (fresh, now) = (tx.new_ids(1), tx.now);
    let upload: u64 = tx.one(sql!(text, fresh, owner, key(path), now)).await?;
    if upload == fresh {
        let text = "SELECT id FROM uploads WHERE owner = $1 AND id <> $2 ORDER BY touched DESC LIMIT 256 OFFSET $3";
        let surplus = tx.all(sql!(text, owner, upload, MAX_UNFINISHED - 1)).await?;
        discard(tx, &surplus).await?;
    }
    let replaced =
        tx.all(sql!("DELETE FROM pieces WHERE upload = $1 AND number = $2 RETURNING block", upload, number)).await?;
    blocks::recheck(tx, &replaced).await?;
    tx.run(sql!("INSERT INTO pieces VALUES ($1, $2, $3, $4)", upload, number, block, digest)).await?;
    Ok(())
}

/// The first pieces of a user's upload to `path`, up to the first that is lacking.
pub async fn pieces(conn: &mut Conn, owner: UserId, path: &GridPath) -> Result<Vec<(BlockId, Hash)>> {
    let text = "SELECT number, block, digest FROM uploads CROSS JOIN pieces
        WHERE owner = $1 AND path_hash = $2 AND upload = id ORDER BY number";
    let rows: Vec<(u64, BlockId, Hash)> = conn.all(sql!(text, owner, key(path))).await?;
    Ok((0..).zip(rows).take_while(|(at, row)| *at == row.0).map(|(_, row)| (row.1, row.2)).collect())
}

/// Forgets a user's upload to `path`.
pub async fn finish(tx: &mut Tx, owner: UserId, path: &GridPath) -> Result<()> {
    let upload = tx.all(sql!("SELECT id FROM uploads WHERE owner = $1 AND path_hash = $2", owner, key(path))).await?;
    discard(tx, &upload).await
}

/// Forgets some uploads that have had no piece since `cutoff`, and says whether there were any.
pub async fn expire(tx: &mut Tx, cutoff: Timestamp) -> Result<bool> {
    let expired = tx.all(sql!("SELECT id FROM uploads WHERE touched < $1 LIMIT 16", cutoff)).await?;
    discard(tx, &expired).await?;
    Ok(!expired.is_empty())
}

/// Forgets all of a user's.
pub(crate) async fn abandon(tx: &mut Tx, owner: UserId) -> Result<()> {
    let uploads = tx.all(sql!("SELECT id FROM uploads WHERE owner = $1", owner)).await?;
    discard(tx, &uploads).await
}

async fn discard(tx: &mut Tx, uploads: &[u64]) -> Result<()> {
    let freed = tx.all_among(|| sql!("DELETE FROM pieces WHERE upload IN (..) RETURNING block"), uploads).await?;
    tx.run_among(|| sql!("DELETE FROM uploads WHERE id IN (..)"), uploads).await?;
    blocks::recheck(tx, &freed).await
}
