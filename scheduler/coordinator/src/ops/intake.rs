//! Gets a stream onto the nodes: cuts it into pieces, and stores several at a time.

use std::collections::VecDeque;
use std::io;
use std::sync::Arc;

use bytes::Bytes;
use tokio::io::{AsyncRead, AsyncReadExt};
use tokio::sync::OwnedSemaphorePermit;
use tokio::task::JoinHandle;
use wasmill_blocks::{Block, blocking};
use wasmill_catalog::{Content, Extent, blocks, uploads};
use wasmill_db::{Conn, Tx};
use wasmill_model::pieces::{self, Digest, PIECE_BYTES};
use wasmill_model::{BlockId, Caller, GridPath, Hash, Problem, Reason, Secret};
use wasmill_net::buffers;

use crate::pins::Pin;
use crate::write::{Destination, Written};
use crate::{Coordinator, Result};

/// Pieces of one file that are being compressed or sent at once.
const IN_FLIGHT: usize = 4;
/// So many pieces in a row go to the same nodes, so that a task finds all of its split on one.
const RUN_PIECES: usize = 32;

/// A file's content on the nodes, which nothing names yet.
#[derive(Default)]
pub struct Stored {
    extents: Vec<Extent>,
    pub digests: Vec<Digest>,
    written: Vec<Written>,
    /// The replicas that it was to have, and how many of those had to be there when it began.
    promise: (u8, usize),
    _resumed: Option<Pin>,
}

/// How one stream is stored.
#[derive(Clone)]
pub struct Intake {
    pub to: Destination,
    /// Where to note its pieces, if it may be resumed.
    pub stage: Option<GridPath>,
    pub len: Option<u64>,
    /// It stops once it is longer than this.
    pub room: u64,
}

impl Stored {
    /// The pieces of an upload that broke off, and what keeps them.
    pub fn resumed(pieces: &[(BlockId, Hash)], pin: Pin) -> Stored {
        let extents = pieces.iter().map(|&(block, _)| Extent { block, skip: 0, len: PIECE_BYTES as u32 }).collect();
        let digests = pieces.iter().map(|&(_, part)| Digest { part, alone: None }).collect();
        Stored { extents, digests, _resumed: Some(pin), ..Stored::default() }
    }

    pub fn content(&self) -> Content {
        Content { extents: self.extents.clone(), hash: pieces::whole(&self.digests) }
    }
}

impl Coordinator {
    /// Stores a stream after what is `stored` already. The inner error is its length, when that passed its room.
    pub(super) async fn take_in(
        self: &Arc<Self>,
        intake: &Intake,
        mut stored: Stored,
        body: &mut (impl AsyncRead + Unpin),
    ) -> Result<Result<Stored, u64>> {
        let (mut flight, mut taken) = (VecDeque::new(), 0);
        stored.promise = (intake.to.replicas, self.nodes.cluster().quorum(intake.to.replicas));
        for index in stored.digests.len().. {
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
            while let must_wait = (is_last || flight.len() >= IN_FLIGHT)
                && let Some(oldest) = flight.pop_front_if(|oldest| must_wait || oldest.is_finished())
            {
                let (digest, written) = joined(oldest).await?;
                stored.extents.push(written.extent);
                stored.digests.push(digest);
                stored.written.push(written);
            }
            if is_last {
                break;
            }
        }
        Ok(Ok(stored))
    }

    /// For the transaction that makes a file of it. Nodes may have gone since its first pieces were stored.
    pub(super) async fn vouch_for(&self, tx: &mut Tx, stored: &Stored) -> Result<()> {
        for written in &stored.written {
            written.confirm(tx).await?;
        }
        let earlier = stored.extents.iter().filter(|extent| extent.len as usize == PIECE_BYTES);
        let (earlier, (replicas, quorum)): (Vec<_>, _) = (earlier.map(|extent| extent.block).collect(), stored.promise);
        let quorum = quorum.min(self.nodes.cluster().quorum(replicas));
        if self.count_safe(tx, &earlier, quorum).await? < earlier.len() {
            return Err(Reason::Unavailable.because("nodes that held the start of the upload have been lost since"));
        }
        Ok(blocks::recheck(tx, &earlier).await?)
    }

    /// How many of these blocks, from the first, are each stored on a quorum of nodes that are not lost.
    pub(super) async fn count_safe(&self, conn: &mut Conn, ids: &[BlockId], quorum: usize) -> Result<usize> {
        let located = blocks::locate(conn, ids).await?;
        let cluster = self.nodes.cluster();
        let safe = located.iter().filter(|block| cluster.survivors(&block.replicas) >= quorum);
        let safe: std::collections::HashSet<_> = safe.map(|block| block.id).collect();
        Ok(ids.iter().take_while(|id| safe.contains(id)).count())
    }

    async fn store_piece(
        self: Arc<Self>,
        Intake { to, stage, .. }: Intake,
        index: usize,
        piece: Bytes,
        buffer: OwnedSemaphorePermit,
    ) -> Result<(Digest, Written)> {
        let (digest, block) = blocking(move || (pieces::digest(index, &piece), Block::encode(to.owner, &piece))).await;
        let to = Destination { affinity: to.affinity.wrapping_add((index / RUN_PIECES) as u64), ..to };
        let mut written = self.write(to, block, buffer).await?;
        // The last piece waits for the file's own commit, which saves a small file a sync.
        if written.extent.len as usize == PIECE_BYTES {
            let mut tx = self.db.write().await?;
            wasmill_accounts::tokens::acting_as(&mut tx, to.owner).await?;
            written.confirm(&mut tx).await?;
            if let Some(path) = stage {
                uploads::stage(&mut tx, to.owner, &path, index as u64, written.extent.block, digest.part).await?;
            }
            tx.commit().await?;
            written.confirmed();
        }
        Ok((digest, written))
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
pub async fn next_piece(body: &mut (impl AsyncRead + Unpin), expected: u64) -> Result<Bytes> {
    let mut piece = buffers::take(expected.min(PIECE_BYTES as u64) as usize);
    body.take(PIECE_BYTES as u64).read_to_end(&mut piece).await.map_err(broke_off)?;
    Ok(buffers::share(piece))
}
