//! Which nodes have room. Knows cores and memory, never jobs.

use std::collections::BTreeMap;

use wasmill_job::NodeId;
use wasmill_model::Size;

use crate::Capacity;

#[derive(Debug, Default)]
pub struct Slots {
    nodes: BTreeMap<NodeId, Node>,
}

#[derive(Debug)]
struct Node {
    total: Capacity,
    free: Capacity,
}

impl Slots {
    pub fn add(&mut self, node: NodeId, capacity: Capacity) {
        self.nodes.entry(node).or_insert(Node { total: capacity, free: capacity });
    }

    pub fn remove(&mut self, node: NodeId) {
        self.nodes.remove(&node);
    }

    pub fn largest_memory(&self) -> Option<Size> {
        self.nodes.values().map(|node| node.total.memory).max()
    }

    /// Takes a core and `memory` from the node with the most free cores.
    pub fn take(&mut self, memory: Size) -> Option<NodeId> {
        let fitting = self.nodes.iter_mut().filter(|(_, node)| node.free.cores > 0 && node.free.memory >= memory);
        let (&id, node) = fitting.max_by_key(|(_, node)| node.free.cores)?;
        node.free.cores -= 1;
        node.free.memory.0 -= memory.0;
        Some(id)
    }

    pub fn give_back(&mut self, node: NodeId, memory: Size) {
        if let Some(node) = self.nodes.get_mut(&node) {
            node.free.cores += 1;
            node.free.memory.0 += memory.0;
        }
    }
}
