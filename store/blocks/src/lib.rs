//! Blocks on disk and in flight: their format, a node's disks, and what may be asked of a node.
//! Knows nothing of files, and decides nothing: a node acts only on a grant from its coordinator.

mod disks;
mod format;
#[cfg(test)]
mod fuzz;
mod grant;
mod peers;
mod race;
mod replica;
mod server;

use std::ops::Range;

pub use disks::{DiskError, Disks};
pub use format::{Block, FRAME_BYTES, MAX_STORED_BYTES, Piece, assemble, deflate, expand, inflate};
pub use grant::{Action, Grant, Receipt, Sealed};
pub use peers::{Peer, Peers, Ticket};
pub use race::race;
use serde::{Deserialize, Serialize};
pub use server::{Offered, Server};
use wasmill_model::{Generation, Hash};

/// Names one file on one node's disks.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct ReplicaId {
    /// The block's address.
    pub hash: Hash,
    /// Which writing of it.
    pub generation: Generation,
}

/// What a node found when it looked at a replica.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Condition {
    /// Nothing is wrong.
    Intact,
    /// These bytes of the block's content cannot be had from it.
    Damaged(Vec<Range<u32>>),
    /// It is on no working disk.
    Missing,
}

/// A node's answer to a grant.
#[derive(Debug, Serialize, Deserialize)]
pub enum Reply {
    /// The replica is synced.
    Stored(Sealed<Receipt>),
    /// The payload is these pieces, one after another.
    Read(Vec<Piece>),
    /// The payload is the replica as it is on disk, unchecked.
    Raw,
    /// The payload is some of the slices that were asked for, whose whole lengths these are.
    Slices(Vec<u64>, Vec<Piece>),
    /// One for each replica asked about.
    Checked(Vec<Condition>),
    /// Those of the replicas that are surely gone. The others may be on a disk that has failed.
    Deleted(Vec<Generation>),
}

/// Why a node did not do as asked.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, thiserror::Error)]
#[allow(missing_docs, reason = "the messages say it")]
pub enum Refusal {
    #[error("it cannot be reached: {0}")]
    Unreachable(String),
    #[error("it follows another leader")]
    WrongEpoch,
    #[error("the grant is not for it")]
    Forged,
    #[error("the grant has expired")]
    Expired,
    #[error("it does not have the replica")]
    Missing,
    #[error("the replica is damaged")]
    Damaged,
    #[error("the bytes asked for are not in the block")]
    OutOfRange,
    #[error("its disks are full")]
    Full,
    #[error("its disk failed: {0}")]
    Disk(String),
    #[error("it could get no intact copy from the other nodes")]
    NoSource,
}

/// Runs work for a core or a disk where it holds up no connection.
pub async fn blocking<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> T {
    match tokio::task::spawn_blocking(work).await.map_err(tokio::task::JoinError::try_into_panic) {
        Ok(done) => done,
        Err(Ok(panic)) => std::panic::resume_unwind(panic),
        // The process is ending.
        Err(Err(_)) => std::future::pending().await,
    }
}
