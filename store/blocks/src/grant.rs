//! Grants and receipts. Each is sealed with a key that only the coordinator and one node have, so whoever
//! carries it between them can neither make one nor change one.

use std::marker::PhantomData;
use std::ops::Range;
use std::time::Duration;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use wasmill_model::{Hash, JobId, Secret};

use crate::{ReplicaId, Ticket};

/// Leave to have one node do one thing.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Grant {
    /// By the coordinator's clock, in seconds since 1970.
    pub expires: i64,
    /// What it allows.
    pub action: Action,
}

/// All that can be asked of a node's disks.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Action {
    /// Store the payload, which must be this block.
    Write(ReplicaId),
    /// Store this block, from what these nodes have of it.
    Copy(ReplicaId, Vec<Ticket>),
    /// Give these bytes of the content, and no others.
    Read(ReplicaId, Vec<Range<u32>>),
    /// Give the whole replica, for a copy.
    Raw(ReplicaId),
    /// Give these buckets of whichever of one job's segments the payload names.
    Segments(JobId, Range<u32>),
    /// Look at replicas.
    Check {
        /// Each with the size that its file should have.
        replicas: Vec<(ReplicaId, u32)>,
        /// Whether to read them through.
        deep: bool,
    },
    /// Nothing else ever makes a node delete.
    Delete(Vec<ReplicaId>),
}

/// A node's word that a replica is synced.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Receipt(pub ReplicaId);

/// A value with proof of who wrote it.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Sealed<T> {
    body: Vec<u8>,
    tag: Hash,
    value: PhantomData<T>,
}

/// What can be sealed. Each has a key of its own, so that none passes for another.
pub trait Purpose: Serialize + DeserializeOwned {
    const NAME: &[u8];
}

impl Purpose for Grant {
    const NAME: &[u8] = b"grant";
}

impl Purpose for Receipt {
    const NAME: &[u8] = b"receipt";
}

impl Grant {
    /// How long one for a replica is valid.
    pub const LIFETIME: Duration = Duration::from_secs(120);
}

impl<T: Purpose> Sealed<T> {
    /// Seals `value` with a node's key.
    pub fn new(key: &Secret, value: &T) -> Sealed<T> {
        let body = postcard::to_stdvec(value).expect("grants and receipts always encode");
        Sealed { tag: blake3::keyed_hash(&key.derive(T::NAME).0, &body), body, value: PhantomData }
    }

    /// The value, if it was sealed with this key.
    pub fn open(&self, key: &Secret) -> Option<T> {
        // Hashes are compared in constant time.
        let genuine = blake3::keyed_hash(&key.derive(T::NAME).0, &self.body) == self.tag;
        genuine.then(|| postcard::from_bytes(&self.body).ok())?
    }
}
