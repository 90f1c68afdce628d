//! Which bytes of which blocks make up each file.

use std::collections::HashMap;
use std::ops::Range;

use wasmill_db::{Conn, Tx, columns, sql};
use wasmill_model::pieces::PIECE_BYTES;
use wasmill_model::{BlockId, Entry, EntryId, GridPath};

use crate::record::{NOWHERE, Record, TRASHES, path_of};
use crate::{Error, Result, blocks};

/// Some bytes of a block's content.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Extent {
    /// The block.
    pub block: BlockId,
    /// Where they start in it.
    pub skip: u32,
    /// How many they are.
    pub len: u32,
}

/// A row of `extents`.
#[derive(Clone, Copy, Debug)]
pub struct Placed {
    pub file: EntryId,
    pub start: u64,
    pub extent: Extent,
    pub replicas: u8,
}

columns!(Extent { block, skip, len });
columns!(Placed { file, start, extent, replicas });

/// The extents of these ranges of these files, one after another. The caller must have been let read them.
pub async fn extents(conn: &mut Conn, wanted: &[(&Entry, Range<u64>)]) -> Result<Vec<Extent>> {
    let mut rows: Vec<Placed> = if let [(file, range)] = wanted {
        let text = "SELECT * FROM extents WHERE file = $1 AND start >= $2 AND start < $3";
        conn.all(sql!(text, file.id, range.start.saturating_sub(PIECE_BYTES as u64), range.end)).await?
    } else {
        let files: Vec<_> = wanted.iter().map(|(file, _)| file.id).collect();
        conn.all_among(|| sql!("SELECT * FROM extents WHERE file IN (..)"), &files).await?
    };
    rows.sort_unstable_by_key(|row| (row.file, row.start));
    let by_file: HashMap<_, _> = rows.chunk_by(|a, b| a.file == b.file).map(|rows| (rows[0].file, rows)).collect();
    let mut found = Vec::with_capacity(rows.len());
    for (file, range) in wanted {
        let mut at = range.start;
        for Placed { start, extent, .. } in by_file.get(&file.id).copied().unwrap_or_default() {
            let end = range.end.min(start + u64::from(extent.len));
            if (*start..end).contains(&at) {
                found.push(Extent { skip: extent.skip + (at - start) as u32, len: (end - at) as u32, ..*extent });
                at = end;
            }
        }
        // It has been removed for good since it was looked up.
        if at < range.end {
            return Err(Error::NotFound(file.path.clone()));
        }
    }
    Ok(found)
}

/// The files that need any of these bytes of a block, and whether each is in a trash.
pub async fn files_of(conn: &mut Conn, block: BlockId, ranges: &[Range<u32>]) -> Result<Vec<(GridPath, bool)>> {
    let mut found = Vec::new();
    for Placed { file, extent, .. } in in_blocks(conn, &[block]).await? {
        if !ranges.iter().any(|range| range.start < extent.skip + extent.len && extent.skip < range.end) {
            continue;
        }
        match &Record::lineage(conn, file).await?[..] {
            [root, rest @ ..] if root.parent == NOWHERE => found.push((path_of(GridPath::root(), rest), false)),
            [trash, removed, rest @ ..] if trash.parent == TRASHES => {
                let was = conn.first(sql!("SELECT path FROM trash WHERE id = $1", removed.id)).await?;
                found.extend(was.map(|was| (path_of(was, rest), true)));
            }
            _ => {}
        }
    }
    Ok(found)
}

pub async fn in_blocks(conn: &mut Conn, blocks: &[BlockId]) -> Result<Vec<Placed>> {
    Ok(conn.all_among(|| sql!("SELECT * FROM extents WHERE block IN (..)"), blocks).await?)
}

/// The rows of a file's extents from `start` on.
pub fn place(file: EntryId, start: u64, replicas: u8, extents: Vec<Extent>) -> impl Iterator<Item = Placed> {
    extents.into_iter().scan(start, move |end, extent| {
        let start = std::mem::replace(end, *end + u64::from(extent.len));
        Some(Placed { file, start, extent, replicas })
    })
}

pub async fn insert(tx: &mut Tx, rows: &[Placed]) -> Result<()> {
    Ok(tx.insert("INSERT INTO extents VALUES ..", rows).await?)
}

/// Deletes the files' rows, and leaves their blocks to be looked at. No folder's totals change.
pub async fn delete_files(tx: &mut Tx, files: &[EntryId]) -> Result<()> {
    let (text, due) =
        ("UPDATE blocks SET due = $1 WHERE id IN (SELECT block FROM extents WHERE file IN (..))", blocks::soon(tx));
    tx.run_among(|| sql!(text, due), files).await?;
    tx.run_among(|| sql!("DELETE FROM extents WHERE file IN (..)"), files).await?;
    tx.run_among(|| sql!("DELETE FROM entries WHERE id IN (..)"), files).await?;
    Ok(())
}
