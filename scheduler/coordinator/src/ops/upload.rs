//! Writes one file from a stream, or adds to one.

use std::sync::Arc;

use tokio::io::AsyncRead;
use wasmill_blocks::blocking;
use wasmill_catalog::{self as catalog, Existing, Target, uploads};
use wasmill_model::pieces::{self, Digest, NO_PIECES, PIECE_BYTES, SMALL_BYTES};
use wasmill_model::{Act, BlockId, Caller, Entry, GridPath, Hash, Problem, Reason, Unfinished};

use super::intake::{Intake, Stored, destination, next_piece};
use super::{mutate, recall, stored_answer};
use crate::gate::Held;
use crate::{Coordinator, Result};

/// How a file is to be put.
#[derive(Clone, Copy, Debug, Default)]
pub struct Put {
    /// Whether it may replace a file.
    pub overwrite: bool,
    /// The length of the stream, if that is known, so that a refusal can come at once.
    pub len: Option<u64>,
    /// Present if the stream is the rest of an upload that broke off.
    pub resume: Option<Resume>,
    /// What the whole file must hash to.
    pub hash: Option<Hash>,
}

/// Where an upload goes on.
#[derive(Clone, Copy, Debug)]
pub struct Resume {
    /// A whole number of pieces.
    pub offset: u64,
    /// What those pieces must be, as `pieces::prefix` gives it.
    pub prefix: Hash,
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
        let target = Target::File(Existing::Replace);
        let prospect =
            catalog::prospect(&mut *self.read_as(caller, Act::ChangeFiles).await?, caller, path, target, 0).await?;
        let pieces = self.staged(caller, path, prospect.replicas).await?;
        Ok(Unfinished { piece_bytes: PIECE_BYTES as u64, pieces: pieces.iter().map(|it| it.1.to_string()).collect() })
    }

    async fn upload(
        self: &Arc<Self>,
        caller: &Caller,
        path: &GridPath,
        target: Target,
        put: Put,
        mut body: impl AsyncRead + Unpin,
    ) -> Result<Entry> {
        let (skipped, before) = put.resume.map_or((0, NO_PIECES), |resume| (resume.offset, resume.prefix));
        let first = (skipped / PIECE_BYTES as u64) as usize;
        let sending = |digests: &[Digest]| caller.sending(pieces::prefix(before, digests.iter().map(|it| it.part)));
        let _turn = match put.len {
            Some(len) if len < SMALL_BYTES as u64 => None,
            _ => Some(self.gate.hold(caller, Held::Upload).await?),
        };
        let len = skipped.saturating_add(put.len.unwrap_or(0));
        // Before looking for an answer, so that what a twin of this request has just done is never a refusal.
        let looked = async {
            let prospect =
                catalog::prospect(&mut *self.read_as(caller, Act::ChangeFiles).await?, caller, path, target, len)
                    .await?;
            let resumed = match put.resume {
                Some(resume) => self.resume(caller, path, prospect.replicas, resume).await?,
                None => Stored::default(),
            };
            Ok::<_, Problem>((prospect, resumed))
        }
        .await;
        if stored_answer(&mut *self.read_as(caller, Act::ChangeFiles).await?, caller).await?.is_some() {
            let caller = sending(&digest_only(first, &mut body).await?);
            let answer = recall(&mut self.db.read().await?, &caller).await?;
            return answer.ok_or_else(|| Reason::Conflict.because("the idempotency key has expired"));
        }
        let (prospect, resumed) = looked?;
        if put.len.is_some_and(|len| len >= PIECE_BYTES as u64) {
            self.expect_takers(prospect.replicas).await?;
        }
        let stage = matches!(target, Target::File(_)).then(|| path.clone());
        let intake = Intake { to: destination(caller, prospect.replicas), stage, len: put.len, room: prospect.room };
        let stored = match self.take_in(&intake, resumed, &mut body).await? {
            Ok(stored) => stored,
            Err(len) => return Err(self.overflow(caller, path, target, len).await),
        };
        if put.hash.is_some_and(|hash| pieces::whole(&stored.digests) != Some(hash)) {
            return Err(Reason::Conflict.because(format_args!("what was sent for {path} has another hash")));
        }
        let caller = &sending(&stored.digests[first..]);
        mutate!(
            self,
            caller,
            Act::ChangeFiles,
            format!("{} {path}", if matches!(target, Target::Append) { "appended to" } else { "put" }),
            |tx| {
                self.vouch_for(tx, &stored).await?;
                match target {
                    Target::File(existing) => {
                        catalog::create(tx, caller, vec![(path.clone(), Some(stored.content()))], existing).await?;
                        uploads::finish(tx, caller.user, path).await?;
                    }
                    _ => catalog::append(tx, caller, path, stored.content()).await?,
                }
                catalog::stat(tx, caller, path).await?
            }
        )
    }

    /// Why there is no room for `len` bytes.
    async fn overflow(&self, caller: &Caller, path: &GridPath, target: Target, len: u64) -> Problem {
        let check = async {
            Ok::<_, Problem>(
                catalog::prospect(&mut *self.read_as(caller, Act::ChangeFiles).await?, caller, path, target, len)
                    .await?,
            )
        };
        check.await.err().unwrap_or_else(|| Reason::Unavailable.because("the quota changed during the upload"))
    }

    /// The first pieces of an upload that broke off, as far as each still counts as written.
    async fn staged(&self, caller: &Caller, path: &GridPath, replicas: u8) -> Result<Vec<(BlockId, Hash)>> {
        let mut conn = self.db.read().await?;
        let mut pieces = uploads::pieces(&mut conn, caller.user, path).await?;
        let (blocks, quorum): (Vec<_>, _) =
            (pieces.iter().map(|it| it.0).collect(), self.nodes.cluster().quorum(replicas));
        pieces.truncate(self.count_safe(&mut conn, &blocks, quorum).await?);
        Ok(pieces)
    }

    async fn resume(&self, caller: &Caller, path: &GridPath, replicas: u8, resume: Resume) -> Result<Stored> {
        let ((caller, _turn), _looking) = (self.in_turn(caller).await?, self.pins.looking().await);
        let staged = self.staged(&caller, path, replicas).await?;
        let kept = staged.get(..(resume.offset / PIECE_BYTES as u64) as usize).filter(|kept| {
            resume.offset.is_multiple_of(PIECE_BYTES as u64)
                && pieces::prefix(NO_PIECES, kept.iter().map(|it| it.1)) == resume.prefix
        });
        let kept = kept
            .ok_or_else(|| Reason::Conflict.because(format_args!("no such start of an upload to {path} is stored")))?;
        Ok(Stored::resumed(kept, self.pins.pin(kept.iter().map(|piece| piece.0.0))))
    }
}

/// Reads a stream that was stored before, only to know that it is the same.
async fn digest_only(first: usize, body: &mut (impl AsyncRead + Unpin)) -> Result<Vec<Digest>> {
    let mut digests = Vec::new();
    // No file has so many pieces, and BLAKE3 could not count their bytes.
    for index in first..u32::MAX as usize {
        let piece = next_piece(body, 0).await?;
        if piece.is_empty() {
            break;
        }
        digests.push(blocking(move || pieces::digest(index, &piece)).await);
    }
    Ok(digests)
}
