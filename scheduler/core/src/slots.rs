//! Which nodes have room, and which are to be trusted with it. Knows cores and memory, never jobs.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use wasmill_job::NodeId;
use wasmill_model::Size;

use crate::{Capacity, Place, Timestamp};

/// A node is set aside after failing so many tasks in a row that others could do.
const STRIKES: u32 = 3;
const ASIDE_FOR: Duration = Duration::from_secs(60);

#[derive(Debug, Default)]
pub struct Slots {
    nodes: BTreeMap<NodeId, Node>,
    /// The nodes that are not set aside and have free cores, those with most first.
    open: BTreeSet<(Reverse<u32>, Place)>,
}

/// What one task needs beside a core.
#[derive(Clone, Copy, Debug)]
pub struct Need {
    pub memory: Size,
    pub may_use_less: bool,
}

/// What one attempt holds of a node.
#[derive(Clone, Copy, Debug)]
pub struct Claim {
    pub node: NodeId,
    held: Option<Held>,
}

#[derive(Clone, Copy, Debug)]
enum Held {
    /// A core, and this memory.
    Core(Size),
    /// The node's one slot beyond its cores.
    Spare,
}

#[derive(Debug)]
struct Node {
    place: Place,
    total: Capacity,
    free: Capacity,
    has_spare: bool,
    strikes: u32,
    aside_until: Option<Timestamp>,
}

impl Slots {
    pub fn add(&mut self, place: Place, capacity: Capacity) {
        let node = Node { place, total: capacity, free: capacity, has_spare: true, strikes: 0, aside_until: None };
        self.nodes.entry(place.0).or_insert(node);
        self.change(place.0, |_| {});
    }

    pub fn remove(&mut self, node: NodeId) {
        self.change(node, |node| node.free.cores = 0);
        self.nodes.remove(&node);
        // A node that fails some tasks is better than none.
        if !self.nodes.values().any(Node::is_trusted) {
            self.pardon(Timestamp::MAX);
        }
    }

    pub fn has(&self, node: NodeId) -> bool {
        self.nodes.contains_key(&node)
    }

    pub fn largest_memory(&self) -> Option<Size> {
        self.nodes.values().map(|node| node.total.memory).max()
    }

    pub fn with_free_cores(&self) -> impl Iterator<Item = Place> {
        self.open.iter().map(|(_, place)| *place)
    }

    /// Whether any node but these could run such a task, now or when it has room.
    pub fn has_other_than(&self, nodes: &[NodeId], need: Need) -> bool {
        let fits = |node: &Node| node.is_trusted() && (need.may_use_less || node.total.memory >= need.memory);
        self.nodes.iter().any(|(id, node)| !nodes.contains(id) && fits(node))
    }

    pub fn take(&mut self, id: NodeId, need: Need) -> Option<Claim> {
        let node = self.nodes.get(&id)?;
        let memory = if need.may_use_less { need.memory.min(node.total.memory) } else { need.memory };
        if node.free.cores == 0 || node.free.memory < memory {
            return None;
        }
        self.change(id, |node| {
            (node.free.cores, node.free.memory.0) = (node.free.cores - 1, node.free.memory.0 - memory.0)
        });
        Some(Claim { node: id, held: Some(Held::Core(memory)) })
    }

    /// On one of the nodes to `avoid` only if there is no other.
    pub fn take_spare(&mut self, avoid: &[NodeId]) -> Option<Claim> {
        let has_other = self.has_other_than(avoid, Need { memory: Size(0), may_use_less: true });
        let is_open = |(id, node): &(&NodeId, &mut Node)| {
            node.has_spare && node.is_trusted() && !(has_other && avoid.contains(id))
        };
        let (&id, node) = self.nodes.iter_mut().find(is_open)?;
        node.has_spare = false;
        Some(Claim { node: id, held: Some(Held::Spare) })
    }

    pub fn give_back(&mut self, claim: &mut Claim) {
        self.change(claim.node, |node| match claim.held.take() {
            Some(Held::Core(memory)) => {
                (node.free.cores, node.free.memory.0) = (node.free.cores + 1, node.free.memory.0 + memory.0)
            }
            Some(Held::Spare) => node.has_spare = true,
            None => {}
        });
    }

    pub fn commend(&mut self, node: NodeId) {
        self.nodes.entry(node).and_modify(|node| node.strikes = 0);
    }

    /// Returns whether that has set the node aside.
    pub fn blame(&mut self, now: Timestamp, id: NodeId) -> bool {
        let has_other = self.has_other_than(&[id], Need { memory: Size(0), may_use_less: true });
        let mut is_set_aside = false;
        self.change(id, |node| {
            node.strikes += 1;
            is_set_aside = has_other && node.strikes >= STRIKES && node.is_trusted();
            node.aside_until = node.aside_until.or(is_set_aside.then(|| now + ASIDE_FOR));
        });
        is_set_aside
    }

    /// Tries nodes again whose time is up. They keep their strikes, so one more failure is enough.
    pub fn pardon(&mut self, now: Timestamp) {
        let due = self.nodes.iter().filter(|(_, node)| node.aside_until.is_some_and(|until| until <= now));
        for id in due.map(|(&id, _)| id).collect::<Vec<_>>() {
            self.change(id, |node| node.aside_until = None);
        }
    }

    fn change(&mut self, id: NodeId, change: impl FnOnce(&mut Node)) {
        let Some(node) = self.nodes.get_mut(&id) else { return };
        self.open.remove(&(Reverse(node.free.cores), node.place));
        change(node);
        if node.free.cores > 0 && node.is_trusted() {
            self.open.insert((Reverse(node.free.cores), node.place));
        }
    }
}

impl Node {
    fn is_trusted(&self) -> bool {
        self.aside_until.is_none()
    }
}
