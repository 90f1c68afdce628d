//! Plans new packs from blocks that are small or largely unused, and moves their files over.

use std::collections::BTreeMap;

use wasmill_db::{Conn, Tx, sql};
use wasmill_model::pieces::{PIECE_BYTES, SMALL_BYTES};
use wasmill_model::{BlockId, UserId};

use crate::extents::{self, Extent, Placed};
use crate::{Result, blocks};

/// Bounds the transaction that makes or moves a pack's files.
pub const MAX_FILES: usize = 8192;
/// Small blocks wait until there are so many, so that each byte is written only a few times.
const SMALL_BLOCKS: u32 = 8;
const SMALL: u8 = 1;
const WASTEFUL: u8 = 2;

/// One owner's blocks that want the same number of replicas. No pack mixes two such.
pub type Shelf = (UserId, u8);

/// What a new pack is to hold.
#[derive(Debug, Default)]
pub struct Plan {
    /// The blocks that it replaces.
    pub sources: Vec<BlockId>,
    /// Its content, in order.
    pub content: Vec<Extent>,
    /// Whether the shelf holds more than fits in it.
    pub leaves_more: bool,
}

impl Plan {
    /// The block that this byte of the content comes from.
    pub fn block_at(&self, offset: usize) -> Option<BlockId> {
        let ends = self.content.iter().scan(0, |end, extent| {
            *end += extent.len as usize;
            Some((*end, extent.block))
        });
        ends.filter(|&(end, _)| offset < end).map(|(_, block)| block).next()
    }
}

/// Why a block is worth packing again, if it is.
pub(crate) fn looseness(len: u32, extents: u64, used: u64) -> Option<u8> {
    let is_small = (len as usize) < SMALL_BYTES && (extents as usize) < MAX_FILES / 4;
    if used * 3 <= u64::from(len) * 2 { Some(WASTEFUL) } else { is_small.then_some(SMALL) }
}

/// Has each of an owner's blocks packed again that holds any byte which no file needs.
pub(crate) async fn squeeze(tx: &mut Tx, owner: UserId) -> Result<bool> {
    let text = "UPDATE blocks SET loose = $1, due = NULL WHERE owner = $2 AND len > (
        SELECT SUM(longest) FROM (SELECT MAX(len) AS longest FROM extents WHERE block = blocks.id GROUP BY skip) AS used)";
    Ok(tx.run(sql!(text, WASTEFUL, owner)).await? > 0)
}

/// The shelves with enough to pack.
pub async fn shelves(conn: &mut Conn) -> Result<Vec<Shelf>> {
    let text = "SELECT owner, wanted FROM blocks WHERE loose IS NOT NULL
        GROUP BY owner, wanted HAVING COUNT(*) >= $1 OR MAX(loose) = $2";
    Ok(conn.all(sql!(text, SMALL_BLOCKS, WASTEFUL)).await?)
}

/// One pack's worth of a shelf. Each file's bytes come together, so that a log's many appends become one extent.
pub async fn plan(conn: &mut Conn, (owner, wanted): Shelf) -> Result<Plan> {
    let text = "SELECT id FROM blocks WHERE owner = $1 AND wanted = $2 AND loose IS NOT NULL ORDER BY loose DESC, id LIMIT 1024";
    let (mut plan, mut stretches, mut bytes) = (Plan::default(), Vec::new(), 0);
    for block in conn.all::<BlockId>(sql!(text, owner, wanted)).await? {
        let mut rows = extents::in_blocks(conn, &[block]).await?;
        rows.sort_unstable_by_key(|row| (row.extent.skip, row.file));
        // Copies of a file may overlap, and must go on sharing their bytes.
        rows.dedup_by(|next, kept| {
            let overlaps = next.extent.skip < kept.extent.skip + kept.extent.len;
            if overlaps {
                kept.extent.len = kept.extent.len.max(next.extent.skip + next.extent.len - kept.extent.skip);
            }
            overlaps
        });
        bytes += rows.iter().map(|row| row.extent.len as usize).sum::<usize>();
        if !stretches.is_empty() && (bytes > PIECE_BYTES || stretches.len() + rows.len() > MAX_FILES) {
            plan.leaves_more = true;
            break;
        }
        plan.sources.push(block);
        stretches.append(&mut rows);
    }
    stretches.sort_unstable_by_key(|row| (row.file, row.start));
    plan.content = stretches.into_iter().map(|row| row.extent).collect();
    Ok(plan)
}

/// Takes blocks off their shelf, until they are next due.
pub async fn set_aside(tx: &mut Tx, blocks: &[BlockId]) -> Result<()> {
    tx.run_among(|| sql!("UPDATE blocks SET loose = NULL WHERE id IN (..)"), blocks).await?;
    Ok(())
}

/// Points the files at `pack`, which holds the plan's content. What has come to need other bytes since stays.
pub async fn adopt(tx: &mut Tx, plan: &Plan, pack: BlockId) -> Result<()> {
    let (mut places, mut at) = (BTreeMap::new(), 0);
    for old in &plan.content {
        places.insert((old.block, old.skip), (at, old.len));
        at += old.len;
    }
    let mut rows = extents::in_blocks(tx, &plan.sources).await?;
    for Placed { extent, .. } in &mut rows {
        if let Some((&(_, skip), &(at, len))) =
            places.range((extent.block, 0)..=(extent.block, extent.skip)).next_back()
            && extent.skip + extent.len <= skip + len
        {
            *extent = Extent { block: pack, skip: at + extent.skip - skip, len: extent.len };
        }
    }
    rows.sort_unstable_by_key(|row| (row.file, row.start));
    rows.dedup_by(|next, kept| {
        let follows = (next.file, next.extent.block, next.start, next.extent.skip)
            == (
                kept.file,
                kept.extent.block,
                kept.start + u64::from(kept.extent.len),
                kept.extent.skip + kept.extent.len,
            );
        kept.extent.len += if follows { next.extent.len } else { 0 };
        follows
    });
    tx.run_among(|| sql!("DELETE FROM extents WHERE block IN (..)"), &plan.sources).await?;
    extents::insert(tx, &rows).await?;
    set_aside(tx, &plan.sources).await?;
    blocks::recheck(tx, &plan.sources).await
}
