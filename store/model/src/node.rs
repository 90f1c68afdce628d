//! Nodes and the health of their replicas, as admins see them.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::{BlockId, GridPath, NodeId};

/// What a node is for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Role {
    /// It holds replicas.
    Storage,
    /// It runs tasks.
    Compute,
    /// It does both.
    Both,
}

/// A node's disks, added up.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Space {
    /// The bytes of its replicas.
    pub used: u64,
    /// The bytes that it can still take.
    pub free: u64,
    /// How many replicas are on its disks.
    pub replicas: u64,
    /// Whether it is still counting them, after a start.
    pub counting: bool,
    /// How many disks work.
    pub disks: u32,
    /// How many do not.
    pub failed_disks: u32,
}

/// How a node stands.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum NodeState {
    /// It is at work.
    Up,
    /// Its replicas are being moved off.
    Draining,
    /// It holds nothing, and can be removed.
    Drained,
    /// It is silent, and expected back.
    Away,
    /// It has been silent so long that its replicas are made again elsewhere.
    Lost,
}

/// An enrolled node.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct NodeInfo {
    /// Its number.
    pub id: NodeId,
    /// Where the others reach it.
    pub address: String,
    /// Replicas are spread over racks.
    pub rack: String,
    /// Only jobs of this node group run on it.
    pub node_group: String,
    /// What it is for.
    pub role: Role,
    /// How it stands.
    pub state: NodeState,
    /// Its disks, if it is in touch.
    pub space: Option<Space>,
    /// Its cores, if it is taking tasks.
    pub cores: Option<Use>,
    /// The bytes of memory that it has for them.
    pub memory: Option<Use>,
}

/// So much of so much.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Use {
    /// What is in use.
    pub used: f64,
    /// What there is, or is allowed.
    pub of: f64,
}

/// How far the grid has come in bringing every block to the replicas that it should have.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize, ToSchema)]
pub struct Repair {
    /// How much is done of a survey of all blocks, if one is under way. One begins when a node is lost, drained or added.
    pub survey: Option<Use>,
    /// The replicas that have been made since the latest survey began.
    pub copied: u64,
    /// Their bytes.
    pub copied_bytes: u64,
    /// The blocks that could not be mended just now, and that will be tried again.
    pub postponed: u64,
    /// Those of which no node in touch was found to have an intact replica. `fsck` names their files.
    pub unreadable: u64,
}

/// What a check of some blocks found.
#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema)]
pub struct Fsck {
    /// How many blocks were checked.
    pub blocks: u64,
    /// How many intact replicas they have.
    pub replicas: u64,
    /// Replicas that were damaged or missing. Each is replaced if its data survives elsewhere.
    pub bad_replicas: u64,
    /// Blocks with fewer intact replicas than they should have.
    pub under_replicated: u64,
    /// Files with bytes that no node in touch can give.
    pub damaged: Vec<DamagedFile>,
    /// Pass it as `after` to check more. The last page has none.
    pub next: Option<BlockId>,
}

/// A file that cannot be read whole.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, ToSchema)]
pub struct DamagedFile {
    /// Where it is, or was.
    pub path: GridPath,
    /// Whether it is in a trash.
    pub in_trash: bool,
    /// Nodes that are out of touch, and may hold what is missing.
    pub waits_for: Vec<NodeId>,
}

impl Use {
    /// From 0 to 1.
    pub fn share(self) -> f64 {
        if self.of > 0.0 { (self.used / self.of).clamp(0.0, 1.0) } else { 0.0 }
    }
}

impl Role {
    /// Whether it runs tasks.
    pub fn computes(self) -> bool {
        self != Role::Storage
    }

    /// Whether it holds replicas.
    pub fn stores(self) -> bool {
        self != Role::Compute
    }
}

impl fmt::Display for Role {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

impl fmt::Display for NodeState {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

impl FromStr for Role {
    type Err = serde::de::value::Error;

    fn from_str(text: &str) -> Result<Role, Self::Err> {
        Role::deserialize(serde::de::value::StrDeserializer::new(&text.to_lowercase()))
    }
}
