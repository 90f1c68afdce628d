//! Writes a tree from a tar stream. Small files share packs, and the files of each pack share a transaction.

use std::sync::Arc;

use tokio::io::{AsyncRead, AsyncReadExt, BufReader};
use tokio::sync::{OwnedSemaphorePermit, mpsc};
use tokio::task::JoinHandle;
use tokio_util::io::InspectReader;
use wasmill_accounts::tokens;
use wasmill_blocks::{Block, blocking};
use wasmill_catalog::packs::MAX_FILES;
use wasmill_catalog::{self as catalog, Content, Existing, Extent, Target};
use wasmill_model::pieces::{PIECE_BYTES, SMALL_BYTES};
use wasmill_model::{Act, Caller, Created, GridPath, Reason};
use wasmill_net::buffers;

use super::intake::{Intake, Stored, broke_off, destination, joined};
use super::tarball::{Member, Tarball};
use super::{audit_change, mutate, stored_answer};
use crate::gate::Held;
use crate::write::{Destination, Written};
use crate::{Coordinator, Result};

/// Files that are committed together.
#[derive(Default)]
struct Batch {
    pack: Vec<u8>,
    items: Vec<(GridPath, Item)>,
    /// How many names they may make, with the folders that they imply.
    names: usize,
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
        let (mut digest, mut total) = (blake3::Hasher::new(), Created::default());
        let note = |bytes: &[u8]| _ = caller.retry.as_ref().map(|_| digest.update(bytes));
        let mut body = BufReader::with_capacity(256 << 10, InspectReader::new(body, note));
        if stored_answer(&mut *self.read_as(caller, Act::ChangeFiles).await?, caller).await?.is_none() {
            let _turn = self.gate.hold(caller, Held::Upload).await?;
            let prospect =
                catalog::prospect(&mut *self.read_as(caller, Act::ChangeFiles).await?, caller, base, Target::Tree, 0)
                    .await?;
            let existing = if overwrite { Existing::Replace } else { Existing::KeepIfSame };
            let (batches, mut stored) = mpsc::channel::<JoinHandle<Result<Ready>>>(1);
            let commit = async {
                while let Some(ready) = stored.recv().await {
                    total += self.commit_batch(caller, base, joined(ready).await?, existing).await?;
                }
                Ok(())
            };
            tokio::try_join!(self.read_archive(caller, base, prospect.replicas, &mut body, batches), commit)?;
        }
        if caller.retry.is_none() {
            return Ok(total);
        }
        tokio::io::copy_buf(&mut body, &mut tokio::io::sink()).await.map_err(broke_off)?;
        drop(body);
        let caller = &caller.sending(digest.finalize());
        mutate!(self, caller, Act::ChangeFiles, format!("finished putting the tree {base}"), |_tx| total)
    }

    async fn read_archive(
        self: &Arc<Self>,
        caller: &Caller,
        base: &GridPath,
        replicas: u8,
        body: impl AsyncRead + Unpin,
        batches: mpsc::Sender<JoinHandle<Result<Ready>>>,
    ) -> Result<()> {
        let (mut tarball, mut batch) = (Tarball::new(body)?, Batch::default());
        batch.add(base.clone(), Item::Folder);
        let send = async |batch: Batch| {
            let (grid, to, buffer) = (self.clone(), destination(caller, replicas), self.buffer().await);
            _ = batches.send(tokio::spawn(async move { grid.store_batch(to, batch, buffer).await })).await;
        };
        while let Some(Member { path, len, mut content }) = tarball.next(base).await? {
            let must_go_first = match len {
                Some(len) if len < SMALL_BYTES as u64 => batch.pack.len() + len as usize > PIECE_BYTES,
                // Of two members with one name, the later wins.
                Some(_) => batch.items.iter().any(|item| item.0 == path),
                None => false,
            };
            if must_go_first || batch.names >= MAX_FILES {
                send(std::mem::take(&mut batch)).await;
            }
            let cut_short = || Reason::Invalid.because(format_args!("the archive ends in the middle of {path}"));
            match len {
                None => batch.add(path, Item::Folder),
                Some(len) if len < SMALL_BYTES as u64 => {
                    content.read_exact(batch.room_for(len as usize)).await.map_err(|_| cut_short())?;
                    batch.add(path, Item::Packed(len as usize));
                }
                Some(len) => {
                    // One that is there already may turn out to be the same, and so to take no more room.
                    let target = Target::File(Existing::Replace);
                    let prospect = catalog::prospect(
                        &mut *self.read_as(caller, Act::ChangeFiles).await?,
                        caller,
                        &path,
                        target,
                        len,
                    )
                    .await?;
                    let intake =
                        Intake { to: destination(caller, prospect.replicas), stage: None, len: Some(len), room: len };
                    let stored =
                        self.take_in(&intake, Stored::default(), &mut content).await.map_err(|it| it.about(&path))?;
                    let stored = stored.ok().filter(|stored| stored.content().size() == len).ok_or_else(cut_short)?;
                    send(Batch { items: vec![(path, Item::Large(stored))], ..Batch::default() }).await;
                }
            }
        }
        send(batch).await;
        Ok(())
    }

    async fn store_batch(
        self: Arc<Self>,
        to: Destination,
        batch: Batch,
        buffer: OwnedSemaphorePermit,
    ) -> Result<Ready> {
        let (items, block, hashes) = blocking(move || {
            let (items, pack) = (batch.items, buffers::share(batch.pack));
            let (mut rest, mut hashes) = (&pack[..], Vec::new());
            for (_, item) in &items {
                if let Item::Packed(len) = item {
                    hashes.extend(rest.split_off(..*len).map(blake3::hash));
                }
            }
            (items, (!pack.is_empty()).then(|| Block::encode(to.owner, &pack)), hashes)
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
                let extent =
                    pack.as_ref().map(|pack| Extent { skip: end - len as u32, len: len as u32, ..pack.extent });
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

    async fn commit_batch(
        &self,
        caller: &Caller,
        base: &GridPath,
        ready: Ready,
        existing: Existing,
    ) -> Result<Created> {
        let (mut tx, count) = (self.write_as(caller, Act::ChangeFiles).await?, ready.items.len());
        tokens::reaffirm(&mut tx, caller).await?;
        audit_change(&mut tx, caller, Act::ChangeFiles, || format!("put {count} names beneath {base}")).await?;
        if let Some(pack) = &ready.pack {
            pack.confirm(&mut tx).await?;
        }
        for stored in &ready.large {
            self.vouch_for(&mut tx, stored).await?;
        }
        let created = catalog::create(&mut tx, caller, ready.items, existing).await?;
        tx.commit().await?;
        Ok(created)
    }
}

impl Batch {
    fn add(&mut self, path: GridPath, item: Item) {
        let before = self.items.last().into_iter().flat_map(|item| item.0.names());
        let shared = before.zip(path.names()).take_while(|(a, b)| a == b).count();
        self.names += (path.names().count() - shared).max(1);
        self.items.push((path, item));
    }

    /// The pack's next bytes, to be filled.
    fn room_for(&mut self, len: usize) -> &mut [u8] {
        let start = self.pack.len();
        if start + len > self.pack.capacity().max(SMALL_BYTES) {
            let small = std::mem::replace(&mut self.pack, buffers::take(PIECE_BYTES));
            self.pack.extend(small);
        }
        self.pack.resize(start + len, 0);
        &mut self.pack[start..]
    }
}
