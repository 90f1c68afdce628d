//! What the REST API takes, and a client for it. What it gives is in [`model`] and [`job`].
//! Knows no SQL and no QUIC.
//!
//! Start from [`Client::from_env`]. `docs/clients.md` has a whole program.

mod buckets;
mod calls;
mod client;
mod error;
mod get;
mod jobs;
mod names;
mod policy;
mod put;
mod reader;
mod results;
mod tenants;
mod transfer;
mod trees;

pub use client::{Client, Trust};
pub use error::{Error, Result};
pub use jobs::{Pace, bundle};
pub use policy::{read_policy, setting_name};
pub use reader::{Reader, Version};
pub use results::{Pair, Results};
use serde::{Deserialize, Serialize};
pub use tenants::{AuditQuery, EditQuery, Link, PasswordChange, RemoveUserQuery, SignIn, UsageQuery, usage_csv};
pub use trees::Watcher;
use utoipa::{IntoParams, ToSchema};
pub use wasmill_job as job;
use wasmill_job::JobState;
pub use wasmill_model as model;
use wasmill_model::{BlockId, EntryId, GridPath, Reason};

/// A mutation that is sent again with the same value in this header takes effect once.
pub const IDEMPOTENCY_KEY: &str = "idempotency-key";
/// The most entries in one page.
pub const MAX_PAGE: u32 = 10_000;
/// The longest that one request may wait for a job.
pub const MAX_WAIT_SECONDS: u64 = 3600;

/// An error, as RFC 9457 describes one.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct ProblemDocument {
    /// The name of the status.
    pub title: String,
    /// The HTTP status.
    pub status: u16,
    /// What a program decides by.
    pub reason: Reason,
    /// What went wrong, and what to do about it.
    pub detail: String,
    /// In how many seconds the same request will be within its limit, if that is known.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub retry_after: Option<u64>,
}

/// Which page of a listing.
#[derive(Clone, Debug, Default, Serialize, Deserialize, IntoParams)]
#[serde(default, deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct ListQuery {
    /// List all that is beneath each folder too.
    pub recursive: bool,
    /// The `next` of the page before.
    pub after: Option<GridPath>,
    /// The most entries to give: 1,000 unless it says otherwise.
    #[param(minimum = 1, maximum = 10_000)]
    pub limit: Option<u32>,
}

/// Which part of a tree.
#[derive(Clone, Debug, Default, Serialize, Deserialize, IntoParams)]
#[serde(default, deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct ArchiveQuery {
    /// Leave out what is beneath the folders that are listed.
    pub shallow: bool,
    /// Start after this path, in the order of a listing.
    pub after: Option<GridPath>,
    /// End with this path.
    pub until: Option<GridPath>,
}

/// Which file to read.
#[derive(Clone, Debug, Default, Serialize, Deserialize, IntoParams)]
#[serde(default, deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct ReadQuery {
    /// Refuse unless the file at the path still has this id. Appends keep it.
    pub id: Option<EntryId>,
}

/// How to put a file.
#[derive(Clone, Debug, Default, Serialize, Deserialize, IntoParams)]
#[serde(default, deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct PutQuery {
    /// Replace a file that is there, for good.
    pub overwrite: bool,
    /// The body is the file from here on, and an upload that broke off has the pieces before.
    pub offset: Option<u64>,
    /// With `offset`, in hex: starting from 32 zero bytes, the BLAKE3 of the value so far and each piece's in turn.
    pub prefix: Option<String>,
    /// The BLAKE3 of the whole file, in hex. With any other content, nothing is written.
    pub hash: Option<String>,
}

/// How to put a tree.
#[derive(Clone, Debug, Default, Serialize, Deserialize, IntoParams)]
#[serde(default, deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct UnpackQuery {
    /// Replace files that are there, for good.
    pub overwrite: bool,
}

/// How to remove an entry.
#[derive(Clone, Debug, Default, Serialize, Deserialize, IntoParams)]
#[serde(default, deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct RemoveQuery {
    /// Remove a folder that is not empty.
    pub recursive: bool,
    /// Remove it for good, and not to the trash.
    pub purge: bool,
}

/// Which page of the trash. An empty one is the last.
#[derive(Clone, Debug, Default, Serialize, Deserialize, IntoParams)]
#[serde(default, deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct TrashQuery {
    /// The last id of the page before.
    pub after: Option<EntryId>,
}

/// How to remove a node.
#[derive(Clone, Debug, Default, Serialize, Deserialize, IntoParams)]
#[serde(default, deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct RemoveNodeQuery {
    /// Even if it has the last replica of some data, which is then lost.
    pub force: bool,
}

/// Which blocks to check, and how.
#[derive(Clone, Debug, Default, Serialize, Deserialize, IntoParams)]
#[serde(default, deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct FsckQuery {
    /// The `next` of the page before.
    pub after: Option<BlockId>,
    /// Only see that each replica is there and has its size.
    pub quick: bool,
}

/// How long to wait for a job.
#[derive(Clone, Debug, Default, Serialize, Deserialize, IntoParams)]
#[serde(default, deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct WaitQuery {
    /// Answer when the job has ended, or after so many seconds.
    #[param(minimum = 0, maximum = 3600)]
    pub wait: Option<f64>,
}

/// Which jobs.
#[derive(Clone, Debug, Default, Serialize, Deserialize, IntoParams)]
#[serde(default, deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct JobsQuery {
    /// Only those in this state.
    pub state: Option<JobState>,
    /// Only this user's.
    pub user: Option<String>,
    /// Only those in this queue or beneath it.
    pub queue: Option<String>,
    /// Only those with this text in their number, user, modules, labels or paths.
    pub search: Option<String>,
    /// Only those with these labels, written `NAME=VALUE` with commas between.
    pub label: Option<String>,
    /// The `next` of the page before.
    pub after: Option<u64>,
}

/// How far back to look.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize, IntoParams)]
#[serde(default, deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct LoadQuery {
    /// Ten minutes unless it says otherwise.
    pub seconds: Option<u64>,
}

impl LoadQuery {
    /// What it asks for.
    pub fn period(self) -> std::time::Duration {
        std::time::Duration::from_secs(self.seconds.unwrap_or(600))
    }
}

/// Where to go on from.
#[derive(Clone, Debug, Default, Serialize, Deserialize, IntoParams)]
#[serde(default, deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct AfterQuery {
    /// The `next` of the page before, or the id of the last event.
    pub after: Option<u64>,
}

/// A move or a copy.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Transfer {
    /// A file or a folder.
    pub from: GridPath,
    /// Its new path. Folders above that are made.
    pub to: GridPath,
    /// Let a file replace a file.
    #[serde(default)]
    pub overwrite: bool,
}

/// What to bring back from the trash.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Restore {
    /// Where it was. It may lie within a folder that was removed.
    pub path: GridPath,
    /// Which removal, if not the latest.
    pub id: Option<EntryId>,
    /// Where to put it, if not where it was.
    pub to: Option<GridPath>,
}

/// A join token to make.
#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema)]
#[serde(default, deny_unknown_fields)]
pub struct JoinTokenRequest {
    /// How long it lasts, if not an hour.
    pub seconds: Option<u64>,
    /// The node group that its nodes are in, if not `default`.
    pub node_group: Option<String>,
}

/// What to change about a node. What is left out stays.
#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema)]
#[serde(default, deny_unknown_fields)]
pub struct NodeChange {
    /// Whether its replicas and tasks are to be moved to other nodes.
    pub draining: Option<bool>,
    /// The node group whose jobs it is to run. What it is running is run again elsewhere.
    pub node_group: Option<String>,
}

/// So that the manual's program is compiled.
#[cfg(doctest)]
#[doc = include_str!("../../../docs/clients.md")]
struct Manual;
