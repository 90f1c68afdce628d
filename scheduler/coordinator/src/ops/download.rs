//! Reads a file, or a tree as a tar stream.

use std::collections::VecDeque;
use std::io;
use std::ops::Range;
use std::sync::Arc;

use bytes::Bytes;
use futures_util::{StreamExt, TryStreamExt, stream};
use tar::{Builder, EntryType, Header};
use wasmill_accounts::tokens;
use wasmill_catalog::{self as catalog, Listing};
use wasmill_model::{Act, Caller, Entry, GridPath, Kind, Reason};

use super::whole;
use crate::gate::{Held, Pass};
use crate::{Chunks, Coordinator, Result};

/// Files that are looked up at once. The permissions of the first so many are checked before anything is sent.
const PAGE: usize = 4096;
const CHUNK_BYTES: usize = 1 << 20;
pub const TAR_BLOCK: usize = 512;

/// A tar stream under way.
struct Packer {
    grid: Arc<Coordinator>,
    caller: Caller,
    path: GridPath,
    /// The next page, if there is one.
    listing: Option<Listing>,
    entries: VecDeque<Entry>,
    /// Those entries' content, one after another, and what has been fetched of it.
    content: Chunks,
    fetched: Bytes,
    /// How much is left of the file that is being sent.
    sending: Option<(u64, Entry)>,
    ended: bool,
}

impl Coordinator {
    /// A file, and the bytes of it that `choose` picks once it has seen the file.
    pub async fn read(
        self: &Arc<Self>,
        caller: &Caller,
        path: &GridPath,
        choose: impl Fn(&Entry) -> Result<Range<u64>>,
    ) -> Result<(Entry, Range<u64>, Chunks)> {
        let (mut gone, pass) = (None, self.gate.hold(caller, Held::Download).await?);
        loop {
            let file = catalog::readable(&mut *self.read_as(caller, Act::ReadFiles).await?, caller, path).await?;
            let range = choose(&file)?;
            match self.open(&[(&file, range.clone())]).await {
                // It was replaced between the two steps.
                Err(problem) if problem.reason == Reason::NotFound && gone != Some(file.id) => gone = Some(file.id),
                opened => {
                    let path = path.clone();
                    return Ok((
                        file,
                        range,
                        self.guarded(caller, pass, opened?.map_err(move |problem| problem.about(&path)).boxed())
                            .await?,
                    ));
                }
            }
        }
    }

    /// What a recursive listing of `path` holds, as a tar stream. Its names are relative to a folder, and else whole.
    pub async fn pack(self: &Arc<Self>, caller: &Caller, path: &GridPath, listing: Listing) -> Result<Chunks> {
        let pass = self.gate.hold(caller, Held::Download).await?;
        let packer = Packer {
            grid: self.clone(),
            caller: caller.clone(),
            path: path.clone(),
            listing: Some(Listing { limit: PAGE, to_read: true, ..listing }),
            entries: VecDeque::new(),
            content: stream::empty().boxed(),
            fetched: Bytes::new(),
            sending: None,
            ended: false,
        };
        // In a task, for the same reason as a fetch is.
        let next = |mut packer: Packer| whole(async move { Ok(packer.next().await?.map(|chunk| (chunk, packer))) });
        self.guarded(caller, pass, stream::try_unfold(packer, next).boxed()).await
    }

    /// Waits for the first chunk, since only until then can a failure be told as one. The rest break off when the
    /// caller loses a right.
    async fn guarded(self: &Arc<Self>, caller: &Caller, pass: Pass, mut chunks: Chunks) -> Result<Chunks> {
        let (grid, caller, mut rights) = (self.clone(), caller.clone(), self.rights.subscribe());
        let first = chunks.try_next().await?;
        let rest = chunks.and_then(move |chunk| {
            let (_kept, has_changed) = (&pass, rights.borrow_and_update().has_changed());
            let doubted = has_changed.then(|| (grid.clone(), caller.clone()));
            async move {
                let Some((grid, caller)) = doubted else { return Ok(chunk) };
                whole(async move { tokens::reaffirm(&mut grid.db.read().await?, &caller).await.map(|()| chunk) }).await
            }
        });
        Ok(stream::iter(first.map(Ok)).chain(rest).boxed())
    }
}

impl Packer {
    async fn next(&mut self) -> Result<Option<Bytes>> {
        let mut tar = Builder::new(Vec::new());
        while !self.ended && tar.get_ref().len() < CHUNK_BYTES {
            if let Some((left, file)) = &mut self.sending {
                if *left == 0 {
                    let padding = file.size.next_multiple_of(TAR_BLOCK as u64) - file.size;
                    tar.get_mut().extend(&[0; TAR_BLOCK][..padding as usize]);
                    self.sending = None;
                } else if self.fetched.is_empty() {
                    let chunk = self.content.try_next().await.map_err(|problem| problem.about(&file.path))?;
                    self.fetched = chunk.ok_or_else(|| Reason::Internal.because("a file ended early"))?;
                } else {
                    let part = self.fetched.split_to(self.fetched.len().min(*left as usize));
                    *left -= part.len() as u64;
                    tar.get_mut().extend_from_slice(&part);
                }
            } else if let Some(entry) = self.entries.pop_front() {
                self.add_header(&mut tar, &entry).map_err(|error| Reason::Internal.because(error))?;
                self.sending = (entry.kind == Kind::File).then_some((entry.size, entry));
            } else if let Some(listing) = self.listing.take() {
                self.turn_page(listing).await?;
            } else {
                tar.get_mut().extend([0; 2 * TAR_BLOCK]);
                self.ended = true;
            }
        }
        Ok(Some(std::mem::take(tar.get_mut()).into()).filter(|chunk: &Bytes| !chunk.is_empty()))
    }

    async fn turn_page(&mut self, listing: Listing) -> Result<()> {
        let page = self.grid.list(&self.caller, &self.path, &listing).await?;
        if let Some(path) = page.denied.into_iter().next() {
            return Err(catalog::Error::Denied { action: "read", path }.into());
        }
        let files = page.entries.iter().filter(|entry| entry.kind == Kind::File);
        self.content = self.grid.open(&files.map(|file| (file, 0..file.size)).collect::<Vec<_>>()).await?;
        self.entries = page.entries.into();
        self.listing =
            page.next.map(|next| next.parse()).transpose()?.map(|after| Listing { after: Some(after), ..listing });
        Ok(())
    }

    /// The library writes a long name's own header too. It is given no content, which follows as it arrives.
    fn add_header(&self, tar: &mut Builder<Vec<u8>>, entry: &Entry) -> io::Result<()> {
        let mut header = Header::new_gnu();
        let (kind, size) =
            if entry.kind == Kind::File { (EntryType::Regular, entry.size) } else { (EntryType::Directory, 0) };
        header.set_entry_type(kind);
        header.set_size(size);
        header.set_mode(entry.mode.0.into());
        header.set_uid(0);
        header.set_gid(0);
        header.set_mtime(entry.modified.as_second().max(0) as u64);
        let name = entry.path.within(&self.path).filter(|name| !name.is_empty()).unwrap_or(&entry.path.as_str()[1..]);
        tar.append_data(&mut header, name, io::empty())
    }
}
