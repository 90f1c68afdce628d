//! Writes a tree from a tar stream. Small files share packs, and the files of each pack share a transaction.

use std::io;
use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::task::{Context, Poll, ready};

use futures_util::StreamExt;
use tokio::io::{AsyncRead, AsyncReadExt, ReadBuf};
use tokio::sync::mpsc;
use tokio::task::JoinHandle;
use tokio_tar::{Archive, EntryType};
use wasmill_blocks::{Block, blocking};
use wasmill_catalog::packs::MAX_FILES;
use wasmill_catalog::{self as catalog, Content, Existing, Extent, Target};
use wasmill_model::pieces::{PIECE_BYTES, SMALL_BYTES};
use wasmill_model::{Caller, Created, GridPath, Reason};

use super::upload::{Intake, Stored, broke_off, destination, joined};
use super::{mutate, recall};
use crate::write::Written;
use crate::{Coordinator, Result};

/// Of the headers before one file. They are read into memory, and the longest path takes far less.
const MAX_HEADER_BYTES: u64 = 64 << 10;

/// Files that are committed together.
#[derive(Default)]
struct Batch {
    pack: Vec<u8>,
    items: Vec<(GridPath, Item)>,
}

enum Item {
    Folder,
    /// The next so many bytes of the pack.
    Packed(usize),
    Large(Stored),
}

/// A batch whose data is on the nodes.
struct Ready {
    items: Vec<(GridPath, Option<Content>)>,
    pack: Option<Written>,
    large: Vec<Stored>,
}

/// Fails once more has been read than is allowed, which the reader of the archive keeps topping up.
struct Metered<R>(R, Arc<AtomicU64>);

impl Coordinator {
    /// Makes the files and folders of a tar stream beneath `base`. Each file appears whole or not at all.
    /// One that is there already with the same content is left, so an archive can be sent again.
    pub async fn unpack(
        self: &Arc<Self>,
        caller: &Caller,
        base: &GridPath,
        overwrite: bool,
        body: impl AsyncRead + Unpin,
    ) -> Result<Created> {
        let mut conn = self.db.read().await?;
        if let Some(answer) = recall(&mut conn, caller).await? {
            return Ok(answer);
        }
        let prospect = catalog::prospect(&mut conn, caller, base, Target::Tree, 0).await?;
        drop(conn);
        let existing = if overwrite { Existing::Replace } else { Existing::KeepIfSame };
        let (batches, mut stored) = mpsc::channel::<JoinHandle<Result<Ready>>>(1);
        let commit = async {
            let mut total = Created::default();
            while let Some(ready) = stored.recv().await {
                total += self.commit_batch(caller, joined(ready).await?, existing).await?;
            }
            Ok(total)
        };
        let ((), total) = tokio::try_join!(self.read_archive(caller, base, prospect.replicas, body, batches), commit)?;
        if caller.retry.is_some() { mutate!(self, caller, |_tx| total) } else { Ok(total) }
    }

    async fn read_archive(
        self: &Arc<Self>,
        caller: &Caller,
        base: &GridPath,
        replicas: u8,
        body: impl AsyncRead + Unpin,
        batches: mpsc::Sender<JoinHandle<Result<Ready>>>,
    ) -> Result<()> {
        let allowed = Arc::new(AtomicU64::new(MAX_HEADER_BYTES));
        let mut archive = Archive::new(Metered(body, allowed.clone()));
        let mut entries = archive.entries().map_err(broke_off)?;
        let mut batch = Batch { items: vec![(base.clone(), Item::Folder)], ..Batch::default() };
        let send = async |batch: Batch| {
            let (grid, to, buffer) = (self.clone(), destination(caller, replicas), self.buffer().await);
            _ = batches.send(tokio::spawn(async move { grid.store_batch(to, batch, buffer).await })).await;
        };
        while let Some(entry) = entries.next().await {
            let mut entry = entry.map_err(|error| {
                Reason::Invalid.because(format_args!("this is not a whole, uncompressed tar archive: {error}"))
            })?;
            let (kind, len) = (entry.header().entry_type(), entry.effective_size());
            allowed.store(len.saturating_add(MAX_HEADER_BYTES), Relaxed);
            if kind == EntryType::XGlobalHeader {
                continue;
            }
            let name = entry.path_bytes().map_err(broke_off)?;
            let not_text =
                |_| Reason::Invalid.because(format_args!("the name {:?} is not UTF-8", String::from_utf8_lossy(&name)));
            let path = base.join(str::from_utf8(&name).map_err(not_text)?)?;
            let mut extensions = entry.pax_extensions().await.map_err(broke_off)?.into_iter().flatten().flatten();
            if !(kind.is_dir() || kind.is_file()) || extensions.any(|it| it.key_bytes().starts_with(b"GNU.sparse")) {
                let advice = "is a link or a special or sparse file; make the archive with `tar -h --hard-dereference`";
                return Err(Reason::Invalid.because(format_args!("{path} {advice}")));
            }
            let is_small = len < SMALL_BYTES as u64;
            if batch.items.len() >= MAX_FILES || is_small && batch.pack.len() + len as usize > PIECE_BYTES {
                send(std::mem::take(&mut batch)).await;
            }
            let cut_short = || Reason::Invalid.because(format_args!("the archive ends in the middle of {path}"));
            if kind.is_dir() {
                batch.items.push((path, Item::Folder));
            } else if is_small {
                let start = batch.pack.len();
                batch.pack.resize(start + len as usize, 0);
                entry.read_exact(&mut batch.pack[start..]).await.map_err(|_| cut_short())?;
                batch.items.push((path, Item::Packed(len as usize)));
            } else {
                // One that is there already may turn out to be the same, and so to take no more room.
                let target = Target::File(Existing::Replace);
                let prospect = catalog::prospect(&mut self.db.read().await?, caller, &path, target, len).await?;
                let intake =
                    Intake { to: destination(caller, prospect.replicas), stage: None, len: Some(len), room: len };
                let stored =
                    self.take_in(&intake, Stored::default(), &mut entry).await.map_err(|it| it.about(&path))?.ok();
                let stored = stored.filter(|stored| stored.content().size() == len).ok_or_else(cut_short)?;
                send(Batch { pack: Vec::new(), items: vec![(path, Item::Large(stored))] }).await;
            }
        }
        send(batch).await;
        Ok(())
    }

    async fn store_batch(
        self: Arc<Self>,
        to: crate::write::Destination,
        Batch { pack, items }: Batch,
        buffer: tokio::sync::OwnedSemaphorePermit,
    ) -> Result<Ready> {
        let lens: Vec<_> =
            items.iter().filter_map(|(_, item)| if let Item::Packed(len) = item { Some(*len) } else { None }).collect();
        let (block, hashes) = blocking(move || {
            let mut rest = &pack[..];
            let hashes: Vec<_> =
                lens.iter().map(|&len| blake3::hash(rest.split_off(..len).unwrap_or_default())).collect();
            ((!pack.is_empty()).then(|| Block::encode(to.owner, &pack)), hashes)
        })
        .await;
        let pack = match block {
            Some(block) => Some(self.write(to, block, buffer).await?),
            None => None,
        };
        let (mut hashes, mut large, mut end) = (hashes.into_iter(), Vec::new(), 0);
        let content = |(path, item)| match item {
            Item::Folder => (path, None),
            Item::Packed(len) => {
                end += len as u32;
                let extent = pack.as_ref().map(|pack| Extent {
                    block: pack.extent.block,
                    skip: end - len as u32,
                    len: len as u32,
                });
                (path, Some(Content { extents: extent.filter(|_| len > 0).into_iter().collect(), hash: hashes.next() }))
            }
            Item::Large(stored) => {
                let content = stored.content();
                large.push(stored);
                (path, Some(content))
            }
        };
        let items = items.into_iter().map(content).collect();
        Ok(Ready { items, pack, large })
    }

    async fn commit_batch(&self, caller: &Caller, ready: Ready, existing: Existing) -> Result<Created> {
        let mut tx = self.db.write().await?;
        if let Some(pack) = &ready.pack {
            pack.confirm(&mut tx).await?;
        }
        for stored in &ready.large {
            stored.confirm(&mut tx).await?;
        }
        let created = catalog::create(&mut tx, caller, ready.items, existing).await?;
        tx.commit().await?;
        Ok(created)
    }
}

impl<R: AsyncRead + Unpin> AsyncRead for Metered<R> {
    fn poll_read(mut self: Pin<&mut Self>, context: &mut Context, buffer: &mut ReadBuf) -> Poll<io::Result<()>> {
        let before = buffer.filled().len();
        ready!(Pin::new(&mut self.0).poll_read(context, buffer))?;
        let left = self.1.load(Relaxed).checked_sub((buffer.filled().len() - before) as u64);
        self.1.store(left.ok_or_else(|| io::Error::other("a header in it is larger than 64 KiB"))?, Relaxed);
        Poll::Ready(Ok(()))
    }
}
