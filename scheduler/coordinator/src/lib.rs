//! The coordinator: wires the catalog, the accounts, the choice of replicas and the scheduler to the database and the nodes.
//!
//! Every operation is a method of [`Coordinator`] that takes a `Caller`. None knows HTTP.

mod control;
mod jobs;
mod nodes;
mod ops;
mod pins;
mod read;
mod start;
mod upkeep;
mod write;

use std::collections::HashMap;
use std::sync::{Arc, Mutex};
use std::time::Duration;

pub use ops::{JobFilter, Put, Resume};
pub use read::Chunks;
pub use start::{Config, StartError};
use tokio::sync::Semaphore;
pub use wasmill_catalog::Listing;
use wasmill_db::Db;
use wasmill_model::{Problem, UserId};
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
    periods: Periods,
    nodes: nodes::Nodes,
    jobs: jobs::Jobs,
    pins: pins::Pins,
    /// One for each block that is on its way to the nodes.
    buffers: Arc<Semaphore>,
    /// One for each block that a node is late in taking.
    stragglers: Semaphore,
    /// Each user's turns to upload.
    uploads: Mutex<HashMap<UserId, Arc<Semaphore>>>,
    /// Held while a node is removed, so that two do not each count on the other.
    removing: tokio::sync::Mutex<()>,
}
