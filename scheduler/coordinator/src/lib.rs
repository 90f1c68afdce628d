//! The coordinator: wires the catalog, the accounts, the choice of replicas and the scheduler to the database and the nodes.
//!
//! Every operation is a method of [`Coordinator`] that takes a `Caller`. None knows HTTP.

mod buckets;
mod control;
mod gate;
mod jobs;
mod nodes;
mod ops;
mod pins;
mod read;
mod sharing;
mod start;
mod upkeep;
mod write;

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

pub use gate::Pass;
pub use ops::{Copy, Edit, Editing, JobFilter, Put, Resume, SSO_CALLBACK, UsageFilter, Workshop};
pub use read::Chunks;
pub use start::{Config, StartError};
use tokio::sync::{RwLock, Semaphore, watch};
pub use wasmill_accounts::audit::Actor;
pub use wasmill_accounts::sso::Settings as Sso;
pub use wasmill_catalog::Listing;
use wasmill_db::Db;
use wasmill_model::Problem;
use wasmill_net::{Authority, Endpoint};

/// What operations return.
pub type Result<T, E = Problem> = std::result::Result<T, E>;

/// How long the grid waits for things.
#[derive(Clone, Copy, Debug)]
pub struct Periods {
    /// Before the replicas of a silent node are made again.
    pub repair_after: Duration,
    /// Between two readings of all that a node holds.
    pub scrub_every: Duration,
    /// Before what is in a trash is gone for good.
    pub keep_trash: Duration,
    /// Before an upload that broke off can no longer go on.
    pub keep_uploads: Duration,
    /// Before a job that has ended is forgotten, with its tasks, logs and events.
    pub keep_jobs: Duration,
    /// Before a line of the audit log or of the usage report is forgotten.
    pub keep_records: Duration,
    /// Before someone who has signed in must do so again.
    pub session_lifetime: Duration,
    /// Before a certificate expires. Each is renewed after a third of that.
    pub certificate_lifetime: Duration,
}

/// The leader of one grid.
pub struct Coordinator {
    db: Db,
    authority: Authority,
    endpoint: Arc<Endpoint>,
    /// The host and port by which nodes reach it.
    address: String,
    /// Where browsers reach it.
    url: String,
    dir: PathBuf,
    periods: Periods,
    sharing: RwLock<sharing::Sharing>,
    gate: gate::Gate,
    refusals: ops::Refusals,
    /// Marked as changed whenever someone may have lost a right.
    rights: watch::Sender<()>,
    sso: Option<Arc<wasmill_accounts::sso::Provider>>,
    /// One for each password that is being hashed.
    hashing: Arc<Semaphore>,
    nodes: nodes::Nodes,
    jobs: jobs::Jobs,
    supplier: ops::Supplier,
    pins: pins::Pins,
    history: upkeep::History,
    mending: upkeep::Mending,
    /// One for each block that is on its way to the nodes.
    buffers: Arc<Semaphore>,
    /// One for each block that a node is late in taking.
    stragglers: Semaphore,
    /// Held while a node is removed, so that two do not each count on the other.
    removing: tokio::sync::Mutex<()>,
}
