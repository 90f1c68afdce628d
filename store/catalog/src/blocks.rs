//! Blocks, their replicas, and the orders to delete those.
//!
//! Nothing counts references. Whatever changes who needs a block makes it *due*, and it is then looked at afresh.

use std::collections::HashMap;
use std::time::Duration;

use wasmill_db::{Conn, Sql, Tx, columns, sql};
use wasmill_model::{BlockId, Generation, Hash, NodeId, Timestamp, UserId};
use wasmill_replicas::{Replica, State};

use crate::{Error, Result};

/// So that a burst of changes to one block is looked at once. Safety does not rest on it.
const SETTLING: Duration = Duration::from_secs(1);
/// The position of each is its number in the database.
const STATES: [State; 4] = [State::Writing, State::Stored, State::Damaged, State::Missing];

/// What never changes about a block.
#[derive(Clone, Copy, Debug)]
pub struct Facts {
    /// Its address.
    pub hash: Hash,
    /// Who wrote it.
    pub owner: UserId,
    /// The length of its content.
    pub len: u32,
    /// Its size on disk.
    pub size: u32,
}

/// A block, and its replicas.
#[derive(Clone, Debug)]
pub struct Located {
    /// Which it is.
    pub id: BlockId,
    /// What it is.
    pub facts: Facts,
    /// How many replicas it should have.
    pub wanted: u8,
    /// Those that it has, in any state.
    pub replicas: Vec<Replica>,
}

columns!(Facts { hash, owner, len, size });

/// The blocks with these ids.
pub async fn locate(conn: &mut Conn, ids: &[BlockId]) -> Result<Vec<Located>> {
    let text = "SELECT id, hash, owner, len, size, wanted, generation, node, state
        FROM blocks LEFT JOIN replicas ON block = id WHERE id IN (..) ORDER BY id";
    type Row = (BlockId, Facts, u8, (Option<Generation>, Option<NodeId>, Option<u8>));
    let mut ids = ids.to_vec();
    ids.sort_unstable();
    ids.dedup();
    let rows: Vec<Row> = conn.all_among(|| sql!(text), &ids).await?;
    let blocks = rows.chunk_by(|a, b| a.0 == b.0).map(|rows| {
        let replica = |&(.., (generation, node, state)): &Row| {
            Some(Replica { generation: generation?, node: node?, state: *STATES.get(usize::from(state?))? })
        };
        Located {
            id: rows[0].0,
            facts: rows[0].1,
            wanted: rows[0].2,
            replicas: rows.iter().filter_map(replica).collect(),
        }
    });
    Ok(blocks.collect())
}

/// The next blocks after `after`: those with a replica on `node`, or else any.
pub async fn page(conn: &mut Conn, node: Option<NodeId>, after: BlockId, limit: u32) -> Result<Vec<Located>> {
    let ids: Sql = match node {
        Some(node) => {
            let text = "SELECT DISTINCT block FROM replicas WHERE node = $1 AND block > $2 ORDER BY block LIMIT $3";
            sql!(text, node, after, limit)
        }
        None => sql!("SELECT id FROM blocks WHERE id > $1 ORDER BY id LIMIT $2", after, limit),
    };
    let ids = conn.all(ids).await?;
    locate(conn, &ids).await
}

/// Enters a block that is about to be written, or finds that its owner has written the same before.
pub async fn admit(tx: &mut Tx, facts: Facts, wanted: u8) -> Result<Located> {
    let text = "INSERT INTO blocks (id, hash, owner, len, size, wanted, due) VALUES ($1, $2, $3, $4, $5, $6, $7)
        ON CONFLICT (hash) DO UPDATE SET due = $7, wanted = CASE WHEN blocks.wanted < $6 THEN $6 ELSE blocks.wanted END
        RETURNING id";
    let (fresh, due) = (BlockId(tx.new_ids(1)), soon(tx));
    let id = tx.one(sql!(text, fresh, facts, wanted, due)).await?;
    let known = if id == fresh { None } else { locate(tx, &[id]).await?.pop() };
    Ok(known.unwrap_or(Located { id, facts, wanted, replicas: Vec::new() }))
}

/// Enters a replica that is about to be sent.
pub async fn intend(tx: &mut Tx, block: BlockId, node: NodeId) -> Result<Replica> {
    let generation = Generation(tx.new_ids(1));
    let text = "INSERT INTO replicas SELECT id, $2, $3, 0 FROM blocks WHERE id = $1";
    match tx.run(sql!(text, block, generation, node)).await? {
        0 => Err(Error::Lapsed),
        _ => Ok(Replica { generation, node, state: State::Writing }),
    }
}

/// Counts replicas as stored. Only their nodes' receipts justify this.
pub async fn confirm(tx: &mut Tx, block: BlockId, generations: &[Generation]) -> Result<()> {
    let text = "UPDATE replicas SET state = 1 WHERE block = $1 AND generation IN (..)";
    if tx.run_among(|| sql!(text, block), generations).await? < generations.len() as u64 {
        return Err(Error::Lapsed);
    }
    recheck(tx, &[block]).await
}

/// Notes what a replica was found to be, and returns true, unless it has changed since it was looked up.
pub async fn mark(tx: &mut Tx, block: BlockId, replica: Replica, found: State) -> Result<bool> {
    let text = "UPDATE replicas SET state = $1 WHERE block = $2 AND generation = $3 AND state = $4";
    let changed = tx.run(sql!(text, number(found), block, replica.generation, number(replica.state))).await?;
    recheck(tx, &[block]).await?;
    Ok(changed > 0)
}

/// Whether any file needs a block.
pub async fn is_needed(conn: &mut Conn, block: BlockId) -> Result<bool> {
    Ok(conn.first::<u8>(sql!("SELECT 1 FROM extents WHERE block = $1 LIMIT 1", block)).await?.is_some())
}

/// Turns a replica into an order to delete it, unless it has changed since it was looked up.
pub async fn condemn(tx: &mut Tx, block: &Located, replica: Replica) -> Result<()> {
    let text = "DELETE FROM replicas WHERE block = $1 AND generation = $2 AND state = $3";
    if tx.run(sql!(text, block.id, replica.generation, number(replica.state))).await? > 0 {
        tx.run(sql!("INSERT INTO deletions VALUES ($1, $2, $3)", replica.node, replica.generation, block.facts.hash))
            .await?;
    }
    Ok(())
}

/// Some of the replicas that a node has yet to delete, from the one after `after`.
pub async fn deletions(conn: &mut Conn, node: NodeId, after: Generation) -> Result<Vec<(Hash, Generation)>> {
    let text =
        "SELECT hash, generation FROM deletions WHERE node = $1 AND generation > $2 ORDER BY generation LIMIT 256";
    Ok(conn.all(sql!(text, node, after)).await?)
}

/// Forgets orders that were carried out.
pub async fn deleted(tx: &mut Tx, node: NodeId, generations: &[Generation]) -> Result<()> {
    tx.run_among(|| sql!("DELETE FROM deletions WHERE node = $1 AND generation IN (..)", node), generations).await?;
    Ok(())
}

/// Whether a node has any replica, or has yet to delete one.
pub async fn holds_any(conn: &mut Conn, node: NodeId) -> Result<bool> {
    let text = "SELECT 1 WHERE EXISTS (SELECT 1 FROM replicas WHERE node = $1) OR EXISTS (SELECT 1 FROM deletions WHERE node = $1)";
    Ok(conn.first::<u8>(sql!(text, node)).await?.is_some())
}

/// Forgets all that a node held.
pub async fn forget_node(tx: &mut Tx, node: NodeId) -> Result<()> {
    tx.run(sql!("DELETE FROM replicas WHERE node = $1", node)).await?;
    tx.run(sql!("DELETE FROM deletions WHERE node = $1", node)).await?;
    Ok(())
}

/// Makes blocks due.
pub async fn recheck(tx: &mut Tx, blocks: &[BlockId]) -> Result<()> {
    postpone(tx, blocks, SETTLING).await
}

/// Makes blocks due after a while.
pub async fn postpone(tx: &mut Tx, blocks: &[BlockId], delay: Duration) -> Result<()> {
    let due = tx.now + delay;
    tx.run_among(|| sql!("UPDATE blocks SET due = $1 WHERE id IN (..)", due), blocks).await?;
    Ok(())
}

pub(crate) fn soon(tx: &Tx) -> Timestamp {
    tx.now + SETTLING
}

/// A block that was due, and what the files made of it then.
#[derive(Clone, Copy, Debug)]
pub struct Due {
    /// Which it is.
    pub id: BlockId,
    due: Timestamp,
    len: u32,
    usage: Option<Usage>,
}

#[derive(Clone, Copy, Debug)]
struct Usage {
    extents: u64,
    bytes: u64,
    replicas: u8,
}

columns!(Usage { extents, bytes, replicas });

/// What became of a block that was due.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fate {
    /// Files or uploads need it.
    Needed,
    /// It has changed since, or is in use, and will be due again.
    Undecided,
    /// Its replicas are to be deleted.
    Collected,
}

/// How many blocks there are.
pub async fn count(conn: &mut Conn) -> Result<u64> {
    Ok(conn.one(sql!("SELECT COUNT(*) FROM blocks")).await?)
}

/// Some of the blocks that are due.
pub async fn due(conn: &mut Conn, now: Timestamp) -> Result<Vec<Due>> {
    let rows: Vec<(BlockId, Timestamp, u32)> =
        conn.all(sql!("SELECT id, due, len FROM blocks WHERE due <= $1 ORDER BY due LIMIT 64", now)).await?;
    // Copies of a file name the same bytes, which count once.
    let text = "SELECT block, COUNT(*), CAST(SUM(len) AS BIGINT), MAX(replicas) FROM (
            SELECT block, MAX(len) AS len, MAX(replicas) AS replicas FROM extents WHERE block IN (..) GROUP BY block, skip
        ) AS distinct_extents GROUP BY block";
    let ids: Vec<_> = rows.iter().map(|row| row.0).collect();
    let usage = HashMap::<BlockId, Usage>::from_iter(conn.all_among(|| sql!(text), &ids).await?);
    Ok(rows.into_iter().map(|(id, due, len)| Due { id, due, len, usage: usage.get(&id).copied() }).collect())
}

/// Collects a block that nothing needs, or else notes how many replicas it wants and whether to pack it again.
///
/// While a reader or a writer is using it, it keeps its replicas, and is looked at again after `in_use`.
pub async fn decide(tx: &mut Tx, block: &Due, in_use: Option<Duration>) -> Result<Fate> {
    let Due { id, due, len, usage } = *block;
    let needed = |changed| if changed > 0 { Fate::Needed } else { Fate::Undecided };
    if let Some(Usage { extents, bytes, replicas }) = usage {
        let loose = crate::packs::looseness(len, extents, bytes);
        let text = "UPDATE blocks SET loose = $4,
                due = CASE WHEN wanted > $3 THEN CAST($5 AS BIGINT) END,
                wanted = CASE WHEN wanted > $3 AND $5 IS NOT NULL THEN wanted ELSE $3 END
            WHERE id = $1 AND due = $2";
        let again = in_use.map(|delay| tx.now + delay);
        return Ok(needed(tx.run(sql!(text, id, due, replicas, loose, again)).await?));
    }
    if tx.first::<u8>(sql!("SELECT 1 FROM pieces WHERE block = $1 LIMIT 1", id)).await?.is_some() {
        return Ok(needed(
            tx.run(sql!("UPDATE blocks SET due = NULL, loose = NULL WHERE id = $1 AND due = $2", id, due)).await?,
        ));
    }
    let text = "DELETE FROM blocks WHERE id = $1 AND due = $2 AND NOT EXISTS (SELECT 1 FROM extents WHERE block = $1)
        RETURNING hash";
    let Some(hash) = (if in_use.is_some() { None } else { tx.first::<Hash>(sql!(text, id, due)).await? }) else {
        postpone(tx, &[id], in_use.unwrap_or(SETTLING)).await?;
        return Ok(Fate::Undecided);
    };
    tx.run(sql!("INSERT INTO deletions SELECT node, generation, $2 FROM replicas WHERE block = $1", id, hash)).await?;
    tx.run(sql!("DELETE FROM replicas WHERE block = $1", id)).await?;
    Ok(Fate::Collected)
}

fn number(state: State) -> u8 {
    STATES.iter().position(|&known| known == state).expect("every state is listed") as u8
}
