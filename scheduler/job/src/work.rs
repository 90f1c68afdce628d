//! What a coordinator and a node say to each other about tasks. `T` is a grant, with the node that honours it.

use std::ops::Range;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use wasmill_model::{BString, BlockId, BucketKeys, Generation, Hash, JobId, NodeId, Staged, UserId};

use crate::{AttemptId, Fault, Report, Task};

/// A task's report is mostly log and boundaries, and a reduce's description mostly the names of its maps.
pub const MAX_PAYLOAD_BYTES: usize = 256 << 20;

/// From the coordinator. They travel in batches, one batch at a time, so they arrive in order.
#[derive(Debug, Serialize, Deserialize)]
pub enum Order<T> {
    /// Run a task.
    Start(Box<Assignment<T>>),
    /// End an attempt early.
    Cancel(AttemptId),
    /// Delete all that is left of a job.
    Forget(JobId),
    /// Do so for every job but these. It opens each session.
    KeepOnly(Vec<JobId>),
    /// Delete all that is kept for these tenants, who have been removed.
    Erase(Vec<UserId>),
}

/// A task, and what a node needs beside it.
#[derive(Debug, Serialize, Deserialize)]
pub struct Assignment<T> {
    /// What to report it as.
    pub attempt: AttemptId,
    /// Whose it is.
    pub job: JobId,
    /// No executor serves two.
    pub tenant: UserId,
    /// The task.
    pub task: Arc<Task>,
    /// Its place in its stage, which with its digest names its segment.
    pub index: u32,
    /// Parts of up to so many bytes together come back in the report.
    pub inline_bytes: u32,
    /// If the job's output is on S3, the prefix there that all parts go to instead.
    pub staging: Option<String>,
    /// If it reads segments, the node and the digest of each.
    pub sources: Vec<(NodeId, u64)>,
    /// Leave to fetch a reduce's buckets from each of those nodes, or the pieces of each of a map's splits.
    pub tickets: Vec<Option<T>>,
}

/// From a node.
#[derive(Debug, Serialize, Deserialize)]
pub enum Request {
    /// All that has happened since it last said.
    Tell(Vec<News>),
    /// Asks where these bytes of a job's input are.
    Locate {
        /// The job.
        job: JobId,
        /// Within all of its files, end to end.
        ranges: Vec<Range<u64>>,
        /// Whether an earlier answer led nowhere.
        is_retry: bool,
    },
    /// Asks for a block of output, which it holds in memory, to be stored.
    Offer {
        /// The job.
        job: JobId,
        /// The block's address.
        hash: Hash,
        /// What to ask this node for it by.
        generation: Generation,
        /// The length of its content.
        len: u32,
        /// Its size as it is stored.
        size: u32,
    },
    /// Asks for the way to an S3 bucket that a job uses.
    Keys {
        /// The job.
        job: JobId,
        /// The bucket's name.
        bucket: String,
    },
}

/// Something that has happened on a node.
#[derive(Debug, Serialize, Deserialize)]
pub enum News {
    /// An attempt has done so much of its task's weight.
    Advanced(AttemptId, u64),
    /// An attempt has burnt so much fuel.
    Burnt(AttemptId, u64),
    /// An attempt has left its slot, and only waits for its output to be stored.
    Computed(AttemptId),
    /// An attempt has ended.
    Ended(AttemptId, Box<Result<Report, Fault>>),
    /// A replica of a block could not be read.
    Suspect(BlockId),
}

/// The answer to a request that succeeded.
#[derive(Debug, Serialize, Deserialize)]
pub enum Reply<T> {
    /// To `Tell`.
    Heard,
    /// To `Locate`: one after another, these give the ranges.
    Located(Vec<Fetch<T>>),
    /// To `Offer`: the block is stored, and the job holds it under this number.
    Taken(u64),
    /// To `Keys`.
    Keys(BucketKeys),
}

/// Some of a job's input.
#[derive(Debug, Serialize, Deserialize)]
pub struct Fetch<T> {
    /// The block that it is in.
    pub block: BlockId,
    /// Its length.
    pub len: u32,
    /// Any of these gives it. The nearest come first.
    pub tickets: Vec<T>,
}

/// A part on a grid, before its job is committed.
#[derive(Debug, Serialize, Deserialize)]
pub enum Written {
    /// So small that the coordinator packs it with others.
    Inline(BString),
    /// In blocks that were taken.
    Stored {
        /// Their numbers, in order.
        pieces: Vec<u64>,
        /// Of all of it.
        hash: Option<Hash>,
    },
}

impl Written {
    /// As a report carries it.
    pub fn staged(&self) -> Staged {
        Staged(postcard::to_stdvec(self).expect("it is plain data").into())
    }

    /// Back from that.
    pub fn from_staged(staged: &Staged) -> Option<Written> {
        postcard::from_bytes(&staged.0).ok()
    }
}
