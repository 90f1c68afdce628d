//! What a job reads, holds and leaves. It holds extents under ids that no entry has, which keeps their blocks.

use wasmill_db::{Conn, Tx, sql};
use wasmill_model::{Caller, Entry, EntryId, GridPath};

use crate::extents::{self, Extent, Placed};
use crate::ledger::{Ledger, Totals};
use crate::record::Chain;
use crate::walk::{self, Listing};
use crate::{Content, Error, Existing, Result, trash};

/// What one `--input` stands for.
pub struct Input {
    /// The folder that its files' paths are relative to.
    pub base: GridPath,
    /// Its files and folders.
    pub entries: Vec<Entry>,
    /// How many names were passed over because they start with `.` or `_`.
    pub hidden: u64,
}

/// Lists a file, a folder or a glob as `wasmill run` would, if the caller may read all of it and it has no more
/// than `most` entries.
pub async fn input(conn: &mut Conn, caller: &Caller, path: &GridPath, most: usize) -> Result<Input> {
    let chain = Chain::resolve(conn, caller, path).await?;
    let base = chain.path_at(chain.records.len() - 1 - usize::from(!chain.deepest().is_folder));
    let mut input = Input { base, entries: Vec::new(), hidden: 0 };
    let mut listing = Listing { recursive: true, to_read: true, is_input: true, limit: 8192, ..Listing::default() };
    loop {
        let (mut page, hidden) = walk::page(conn, caller, path, &listing).await?;
        if let Some(path) = page.denied.pop() {
            return Err(Error::Denied { action: "read", path });
        }
        input.entries.append(&mut page.entries);
        input.hidden += hidden;
        match page.next.and_then(|next| next.parse().ok()) {
            _ if input.entries.len() > most => return Err(Error::TooManyInputs(path.clone())),
            None => return Ok(input),
            after => listing.after = after,
        }
    }
}

/// Holds these extents, each at its offset and with so many replicas.
pub async fn hold(tx: &mut Tx, holder: EntryId, extents: &[(u64, Extent, u8)]) -> Result<()> {
    let row = |&(start, extent, replicas): &(u64, Extent, u8)| Placed { file: holder, start, extent, replicas };
    extents::insert(tx, &extents.iter().map(row).collect::<Vec<_>>()).await
}

/// What is held, in order. Packing may have moved it since.
pub async fn held(conn: &mut Conn, holder: EntryId) -> Result<Vec<(u64, Extent)>> {
    Ok(conn.all(sql!("SELECT start, block, skip, len FROM extents WHERE file = $1 ORDER BY start", holder)).await?)
}

/// Lets go of all that these hold.
pub async fn release(tx: &mut Tx, holders: &[EntryId]) -> Result<()> {
    extents::delete_files(tx, holders).await
}

/// Makes the folder `path` with these files in it. With `overwrite`, what was there goes to the caller's trash, or
/// for good if that has no room.
pub async fn publish(
    tx: &mut Tx,
    caller: &Caller,
    path: &GridPath,
    overwrite: bool,
    files: Vec<(GridPath, Content)>,
) -> Result<()> {
    let chain = Chain::resolve(tx, caller, path).await?;
    if let Some(old) = chain.found() {
        if !overwrite {
            return Err(Error::OutputExists(path.clone()));
        }
        let (mut both, mut new) = (Ledger::default(), Totals::bytes(files.iter().map(|file| file.1.size()).sum()));
        new.files = files.len() as i64;
        both.add_above(&chain, -Totals::of(old));
        both.add_above(&chain, new);
        both.add_to_trash(tx, caller, Totals::of(old)).await?;
        let has_room = both.check(tx).await.is_ok();
        trash::remove(tx, caller, path, true, !has_room).await?;
    }
    let items = files.into_iter().map(|(path, content)| (path, Some(content))).collect();
    crate::create(tx, caller, items, Existing::Refuse).await.map(drop)
}
