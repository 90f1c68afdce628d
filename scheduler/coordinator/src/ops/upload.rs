//! Writes one file from a stream: cuts it into pieces, stores several at a time, and then commits it.

use std::collections::VecDeque;
use std::io;
use std::sync::Arc;

use tokio::io::{AsyncRead, AsyncReadExt};
use tokio::task::JoinHandle;
use wasmill_blocks::{Block, blocking};
use wasmill_catalog::{self as catalog, Content, Existing, Extent, Target, uploads};
use wasmill_db::Tx;
use wasmill_model::pieces::{self, Digest, NO_PIECES, PIECE_BYTES};
use wasmill_model::{Caller, Entry, GridPath, Hash, Problem, Reason, Secret, Unfinished};

use super::{mutate, recall, stored_answer};
use crate::pins::Pin;
use crate::write::{Destination, Written};
use crate::{Coordinator, Result};

/// Pieces of one file that are being compressed or sent at once.
const IN_FLIGHT: usize = 4;
/// So many pieces in a row go to the same nodes, so that a task finds all of its split on one.
const RUN_PIECES: usize = 32;

/// How a file is to be put.
#[derive(Clone, Copy, Debug, Default)]
pub struct Put {
    /// Whether it may replace a file.
    pub overwrite: bool,
    /// The length of the stream, if that is known, so that a refusal can come at once.
    pub len: Option<u64>,
    /// Present if the stream is the rest of an upload that broke off.
    pub resume: Option<Resume>,
}

/// Where an upload goes on.
#[derive(Clone, Copy, Debug)]
pub struct Resume {
    /// A whole number of pieces.
    pub offset: u64,
    /// What those pieces must be, as `pieces::prefix` gives it.
    pub prefix: Hash,
}

/// A file's content on the nodes, which nothing names yet.
#[derive(Default)]
pub struct Stored {
    extents: Vec<Extent>,
    digests: Vec<Digest>,
    written: Vec<Written>,
    _resumed: Option<Pin>,
}

/// How one stream is stored.
#[derive(Clone)]
pub struct Intake {
    pub to: Destination,
    /// Where to note its pieces, if it may be resumed.
    pub stage: Option<GridPath>,
    pub len: Option<u64>,
    /// It stops once it is longer than this. The commit's own check then says why.
    pub room: u64,
}

impl Stored {
    pub fn content(&self) -> Content {
        Content { extents: self.extents.clone(), hash: pieces::whole(&self.digests) }
    }

    pub async fn confirm(&self, tx: &mut Tx) -> Result<()> {
        for written in &self.written {
            written.confirm(tx).await?;
        }
        Ok(())
    }

    fn push(&mut self, (digest, written): (Digest, Written)) {
        self.extents.push(written.extent);
        self.digests.push(digest);
        self.written.push(written);
    }
}

impl Coordinator {
    /// Makes a file, and any folders above it. It appears whole or not at all.
    pub async fn put(
        self: &Arc<Self>,
        caller: &Caller,
        path: &GridPath,
        put: Put,
        body: impl AsyncRead + Unpin,
    ) -> Result<Entry> {
        let existing = if put.overwrite { Existing::Replace } else { Existing::Refuse };
        self.upload(caller, path, Target::File(existing), put, body).await
    }

    /// Adds to the end of a file, all at once, or makes the file.
    pub async fn append(
        self: &Arc<Self>,
        caller: &Caller,
        path: &GridPath,
        len: Option<u64>,
        body: impl AsyncRead + Unpin,
    ) -> Result<Entry> {
        self.upload(caller, path, Target::Append, Put { len, ..Put::default() }, body).await
    }

    /// What is stored of the caller's own upload to `path`, if one broke off.
    pub async fn unfinished(&self, caller: &Caller, path: &GridPath) -> Result<Unfinished> {
        let mut conn = self.db.read().await?;
        catalog::prospect(&mut conn, caller, path, Target::File(Existing::Replace), 0).await?;
        let pieces = uploads::pieces(&mut conn, caller.user, path).await?;
        Ok(Unfinished {
            piece_bytes: PIECE_BYTES as u64,
            pieces: pieces.iter().map(|piece| piece.1.to_string()).collect(),
        })
    }

    async fn upload(
        self: &Arc<Self>,
        caller: &Caller,
        path: &GridPath,
        target: Target,
        put: Put,
        mut body: impl AsyncRead + Unpin,
    ) -> Result<Entry> {
        let skipped = put.resume.map_or(0, |resume| resume.offset);
        let first = (skipped / PIECE_BYTES as u64) as usize;
        let mut conn = self.db.read().await?;
        if stored_answer(&mut conn, caller).await?.is_some() {
            drop(conn);
            let caller = with_content(caller, put, &digest_only(first, &mut body).await?);
            let answer = recall(&mut self.db.read().await?, &caller).await?;
            return answer.ok_or_else(|| Reason::Conflict.because("the idempotency key has expired"));
        }
        let prospect =
            catalog::prospect(&mut conn, caller, path, target, skipped.saturating_add(put.len.unwrap_or(0))).await?;
        drop(conn);
        if put.len.is_some_and(|len| len >= PIECE_BYTES as u64) {
            self.expect_takers(prospect.replicas).await?;
        }
        let resumed = match put.resume {
            Some(resume) => self.resume(caller, path, resume).await?,
            None => Stored::default(),
        };
        let stage = matches!(target, Target::File(_)).then(|| path.clone());
        let intake = Intake { to: destination(caller, prospect.replicas), stage, len: put.len, room: prospect.room };
        let stored = match self.take_in(&intake, resumed, &mut body).await? {
            Ok(stored) => stored,
            Err(len) => return Err(self.overflow(caller, path, target, len).await),
        };
        let caller = &with_content(caller, put, &stored.digests[first..]);
        mutate!(self, caller, |tx| {
            stored.confirm(tx).await?;
            match target {
                Target::File(existing) => {
                    catalog::create(tx, caller, vec![(path.clone(), Some(stored.content()))], existing).await?;
                    uploads::finish(tx, caller.user, path).await?;
                }
                _ => catalog::append(tx, caller, path, stored.content()).await?,
            }
            catalog::stat(tx, caller, path).await?
        })
    }

    /// Stores a stream after what is `stored` already. The inner error is its length, when that passed its room.
    pub(super) async fn take_in(
        self: &Arc<Self>,
        intake: &Intake,
        mut stored: Stored,
        body: &mut (impl AsyncRead + Unpin),
    ) -> Result<Result<Stored, u64>> {
        let mut flight = VecDeque::new();
        let (first, mut taken) = (stored.digests.len(), 0);
        for index in first.. {
            let expected = intake.len.map_or(if taken == 0 { 0 } else { u64::MAX }, |len| len.saturating_sub(taken));
            let piece = next_piece(body, expected).await?;
            let (len, is_last) = (index as u64 * PIECE_BYTES as u64 + piece.len() as u64, piece.len() < PIECE_BYTES);
            taken += piece.len() as u64;
            if len > intake.room {
                return Ok(Err(len));
            }
            if !piece.is_empty() {
                let (grid, intake, buffer) = (self.clone(), intake.clone(), self.buffer().await);
                flight.push_back(tokio::spawn(async move { grid.store_piece(intake, index, piece, buffer).await }));
            }
            while let Some(oldest) = flight.pop_front() {
                if !is_last && flight.len() + 1 < IN_FLIGHT && !oldest.is_finished() {
                    flight.push_front(oldest);
                    break;
                }
                stored.push(joined(oldest).await?);
            }
            if is_last {
                break;
            }
        }
        Ok(Ok(stored))
    }

    /// Why there is no room for `len` bytes.
    pub(super) async fn overflow(&self, caller: &Caller, path: &GridPath, target: Target, len: u64) -> Problem {
        let check =
            async { Ok::<_, Problem>(catalog::prospect(&mut self.db.read().await?, caller, path, target, len).await?) };
        check.await.err().unwrap_or_else(|| Reason::Unavailable.because("the quota changed during the upload"))
    }

    async fn store_piece(
        self: Arc<Self>,
        Intake { to, stage, .. }: Intake,
        index: usize,
        piece: Vec<u8>,
        buffer: tokio::sync::OwnedSemaphorePermit,
    ) -> Result<(Digest, Written)> {
        let (digest, block) = blocking(move || (pieces::digest(index, &piece), Block::encode(to.owner, &piece))).await;
        let to = Destination { affinity: to.affinity.wrapping_add((index / RUN_PIECES) as u64), ..to };
        let mut written = self.write(to, block, buffer).await?;
        // The last piece waits for the file's own commit, which saves a small file a sync.
        if written.extent.len as usize == PIECE_BYTES {
            let mut tx = self.db.write().await?;
            written.confirm(&mut tx).await?;
            if let Some(path) = stage {
                uploads::stage(&mut tx, to.owner, &path, index as u64, written.extent.block, digest.part).await?;
            }
            tx.commit().await?;
            written.confirmed();
        }
        Ok((digest, written))
    }

    async fn resume(&self, caller: &Caller, path: &GridPath, resume: Resume) -> Result<Stored> {
        let _looking = self.pins.looking().await;
        let staged = uploads::pieces(&mut self.db.read().await?, caller.user, path).await?;
        let kept = staged.get(..(resume.offset / PIECE_BYTES as u64) as usize).filter(|kept| {
            resume.offset.is_multiple_of(PIECE_BYTES as u64)
                && pieces::prefix(NO_PIECES, kept.iter().map(|piece| piece.1)) == resume.prefix
        });
        let kept = kept
            .ok_or_else(|| Reason::Conflict.because(format_args!("no such start of an upload to {path} is stored")))?;
        Ok(Stored {
            extents: kept.iter().map(|&(block, _)| Extent { block, skip: 0, len: PIECE_BYTES as u32 }).collect(),
            digests: kept.iter().map(|&(_, part)| Digest { part, alone: None }).collect(),
            written: Vec::new(),
            _resumed: Some(self.pins.pin(kept.iter().map(|piece| piece.0.0))),
        })
    }
}

pub fn destination(caller: &Caller, replicas: u8) -> Destination {
    let affinity = u64::from_le_bytes(*Secret::random().0.first_chunk().expect("a secret is longer"));
    Destination { owner: caller.user, replicas, affinity }
}

pub async fn joined<T>(task: JoinHandle<Result<T>>) -> Result<T> {
    task.await.map_err(|error| Reason::Internal.because(error))?
}

pub fn broke_off(error: io::Error) -> Problem {
    Reason::Invalid.because(format_args!("the upload could not be read: {error}"))
}

/// A whole piece, or what is left. Room is set aside for as much as is `expected`.
async fn next_piece(body: &mut (impl AsyncRead + Unpin), expected: u64) -> Result<Vec<u8>> {
    let mut piece = Vec::with_capacity(expected.min(PIECE_BYTES as u64) as usize);
    body.take(PIECE_BYTES as u64).read_to_end(&mut piece).await.map_err(broke_off)?;
    Ok(piece)
}

/// Reads a stream that was stored before, only to know that it is the same.
async fn digest_only(first: usize, body: &mut (impl AsyncRead + Unpin)) -> Result<Vec<Digest>> {
    let mut digests = Vec::new();
    loop {
        let (index, piece) = (first + digests.len(), next_piece(body, 0).await?);
        if piece.is_empty() {
            return Ok(digests);
        }
        digests.push(blocking(move || pieces::digest(index, &piece)).await);
    }
}

/// A key that comes again with other bytes is a mistake, and those must not be dropped in silence.
fn with_content(caller: &Caller, put: Put, digests: &[Digest]) -> Caller {
    let mut caller = caller.clone();
    if let Some(retry) = &mut caller.retry {
        let resumed = put.resume.map_or(NO_PIECES, |resume| resume.prefix);
        retry.digest =
            pieces::prefix(retry.digest, [pieces::prefix(resumed, digests.iter().map(|digest| digest.part))]);
    }
    caller
}
