//! Chooses the node for a new replica, and the one to give up a replica too many.

use wasmill_model::{NodeId, Timestamp};

use crate::{Cluster, Node};

/// A replica moves only if its node would still be fuller than the new one by this factor, so none moves back.
const IMBALANCE: f64 = 1.15;

/// The least is chosen.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Rank {
    draining: bool,
    shunned: bool,
    replicas_in_rack: usize,
    lot: u64,
    node: NodeId,
}

impl Cluster {
    /// The node for one more replica of `size` bytes, beside those on `holders` and not on `failed`.
    ///
    /// The chance of each goes with its free space. Blocks with the same `affinity` get the same nodes.
    /// A node that is draining comes last, for a write that could not otherwise count.
    pub fn place(
        &self,
        now: Timestamp,
        affinity: u64,
        size: u32,
        holders: &[NodeId],
        failed: &[NodeId],
    ) -> Option<NodeId> {
        let rank = |(id, node): (NodeId, &Node)| Rank {
            draining: node.enrolment.draining,
            shunned: self.is_shunned(now, id),
            replicas_in_rack: self.in_rack(id, holders),
            lot: lot(affinity, id, node.space().map_or(0, |space| space.free)),
            node: id,
        };
        self.with_room(size, holders).filter(|(id, _)| !failed.contains(id)).map(rank).min().map(|rank| rank.node)
    }

    /// How many nodes could take a replica of `size` bytes.
    pub fn takers(&self, size: u32) -> usize {
        self.with_room(size, &[]).count()
    }

    /// The rack that a node is in.
    pub fn rack(&self, id: NodeId) -> Option<&str> {
        self.nodes.get(&id).map(|node| node.enrolment.rack.as_str())
    }

    /// Whether a node could take a replica of `size` bytes, and is as good a choice as any.
    pub fn is_willing(&self, now: Timestamp, id: NodeId, size: u32) -> bool {
        self.with_room(size, &[]).any(|(other, _)| other == id) && !self.is_draining(id) && !self.is_shunned(now, id)
    }

    /// Whether a node is being emptied.
    pub fn is_draining(&self, id: NodeId) -> bool {
        self.nodes.get(&id).is_some_and(|node| node.enrolment.draining)
    }

    /// The holder that is missed least: one that shares a rack, and then the fullest.
    pub(crate) fn spare(&self, holders: &[NodeId]) -> Option<NodeId> {
        holders.iter().copied().max_by_key(|&id| (self.in_rack(id, holders), self.fill(id, 0).to_bits(), id))
    }

    /// A node that should take over one of these replicas, because it is much emptier.
    pub(crate) fn relief(&self, now: Timestamp, size: u32, holders: &[NodeId]) -> Option<NodeId> {
        let size_change = i64::from(size);
        let fullest = holders.iter().map(|&id| self.fill(id, -size_change)).fold(0.0, f64::max);
        let helps = |&to: &NodeId| {
            let bar = self.fill(to, size_change) * IMBALANCE;
            bar < fullest
                && !self.is_draining(to)
                && !self.nodes[&to].space().is_some_and(|space| space.counting)
                && !self.is_shunned(now, to)
                && self.spare(&[holders, &[to]].concat()).is_some_and(|from| bar < self.fill(from, -size_change))
        };
        self.with_room(size, holders).map(|(id, _)| id).filter(helps).min_by_key(|&id| self.fill(id, 0).to_bits())
    }

    /// How many of `holders` are in this node's rack.
    pub(crate) fn in_rack(&self, id: NodeId, holders: &[NodeId]) -> usize {
        holders.iter().filter(|&&holder| self.rack(holder) == self.rack(id)).count()
    }

    fn with_room(&self, size: u32, holders: &[NodeId]) -> impl Iterator<Item = (NodeId, &Node)> {
        let has_room = move |node: &Node| node.space().is_some_and(|space| space.free >= size.into());
        self.storing().filter(move |(id, node)| has_room(node) && !holders.contains(id))
    }

    /// The share of a node's room that would be used after a change. Never negative, so its bits are ordered too.
    fn fill(&self, id: NodeId, change: i64) -> f64 {
        let space = self.nodes.get(&id).and_then(Node::space).unwrap_or_default();
        space.used.saturating_add_signed(change) as f64 / (space.used + space.free).max(1) as f64
    }
}

/// Weighted rendezvous hashing: each node draws a waiting time, which is shorter the more it weighs.
fn lot(affinity: u64, node: NodeId, weight: u64) -> u64 {
    let mix = |x: u64| (x ^ (x >> 32)).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    let uniform = ((mix(mix(mix(affinity) ^ u64::from(node.0))) >> 11) + 1) as f64 / (1_u64 << 53) as f64;
    (uniform.ln().abs() / weight.max(1) as f64).to_bits()
}
