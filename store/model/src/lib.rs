//! The names that every layer uses for stored things. Knows nothing of where they are stored.

mod account;
mod bucket;
mod caller;
mod entry;
pub mod format;
mod fuel;
mod glob;
mod id;
mod language;
mod node;
mod path;
pub mod pieces;
mod problem;
mod size;
mod token;

pub use account::{
    AuditEntry, AuditKind, Group, GroupChange, NewToken, NewUser, Password, TokenInfo, TokenRequest, User, UserChange,
    check_name,
};
pub use blake3::Hash;
pub use bstr::BString;
pub use bucket::{BucketChange, BucketCopy, BucketInfo, BucketKeys, BucketSettings, Copying, NewBucket};
pub use caller::{Act, Caller, Retry, Scope};
pub use entry::{Change, Created, Entry, Kind, MAX_REPLICAS, Mode, Page, Quota, QuotaUse, Trashed, Unfinished};
pub use fuel::{Budget, Fuel, Period};
pub use glob::NameGlob;
pub use id::{BlockId, EntryId, Epoch, Generation, GroupId, JobId, NodeId, TokenId, UserId};
pub use jiff::Timestamp;
pub use language::Language;
pub use node::{DamagedFile, Fsck, NodeInfo, NodeState, Repair, Role, Space, Use};
pub use path::{BadPath, GridPath};
pub use problem::{Problem, Reason};
use serde::{Deserialize, Serialize};
pub use size::{Count, Size, Spelled, counted};
pub use token::{ApiToken, JoinToken, Secret};

/// A file as it was at one moment. Opening it fails if it has changed since.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct FileRef {
    /// Where its store finds it, in words that its user would recognise. Only a Hadoop job's mapper sees this.
    pub location: BString,
    /// Its length in bytes.
    pub len: u64,
    /// Differs whenever the content may. On a grid it is the file's id, and where it starts in all of its job's input.
    /// On S3 it is a digest of the object's ETag.
    pub version: [u64; 2],
}

/// One of a job's input files.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct InputFile {
    /// The position of its `--input` flag. With `path`, this is the file's identity and order.
    pub input: u32,
    /// Its path relative to that input.
    pub path: BString,
    /// Its content.
    pub file: FileRef,
}

/// A file that tasks know by its content: a module or a side file.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Blob {
    /// Where to get it.
    pub file: FileRef,
    /// The BLAKE3 hash of its content.
    pub hash: Hash,
}

/// A written file that nobody can see until it is committed.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Staged(pub BString);
