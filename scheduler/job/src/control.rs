//! What a node says to its coordinator, and what it hears back.

use serde::{Deserialize, Serialize};
use wasmill_model::{NodeId, Role, Secret, Size, Space};

/// A node's request. Only the first needs no certificate.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Request {
    /// Asks to be enrolled. A key that is enrolled already keeps its number.
    Join {
        /// From the join token.
        secret: Secret,
        /// All that the node has a say in of its certificate.
        public_key: Vec<u8>,
    },
    /// Opens each connection.
    Hello(Hello),
    /// Is sent every second after that.
    Beat(Space),
    /// The payload is a [`work::Request`](crate::work::Request), and that of the answer its outcome.
    Work,
}

/// Who and where a node is.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Hello {
    /// Its certificate must agree.
    pub node: NodeId,
    /// Where the others reach it, if not where this message comes from.
    pub address: Option<String>,
    /// Its rack.
    pub rack: String,
    /// What it is for.
    pub role: Role,
    /// How many tasks it runs at once, and in how much memory, if it runs any.
    pub capacity: Option<(u32, Size)>,
    /// The version of its engine.
    pub engine: u32,
    /// When its certificate was issued, in seconds since 1970.
    pub certified: i64,
}

/// The coordinator's answer.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Reply {
    /// To `Join`, and to a `Beat` when the node's certificate is due for renewal.
    Certified {
        /// The node's number.
        node: NodeId,
        /// In DER.
        certificate: Vec<u8>,
        /// When it was issued, in seconds since 1970.
        at: i64,
    },
    /// To `Hello`, and to any other `Beat`.
    Welcome {
        /// Seals this node's grants and receipts, for this epoch.
        key: Secret,
        /// The time by which grants expire, in seconds since 1970.
        now: i64,
    },
    /// The same request may succeed later.
    Busy(String),
    /// It never will.
    Refused(String),
}
