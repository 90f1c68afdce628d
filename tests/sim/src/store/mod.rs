//! The catalog of blocks, what faults may do to their replicas, and the invariants of storage.

mod upkeep;

use wasmill_core::Place;
use wasmill_model::{Generation, NodeId};
use wasmill_replicas::{Replica, State};

use crate::node::Node;
use crate::plan::BlockPlan;
use crate::world::{Millis, World};

/// It outlives the coordinator, as the database does.
pub struct Catalog {
    blocks: Vec<Block>,
    /// Replicas that their nodes have yet to be told to delete.
    condemned: Vec<Replica>,
}

struct Block {
    plan: BlockPlan,
    replicas: Vec<Replica>,
    is_acknowledged: bool,
    /// When it is next to be written or reviewed.
    due: Option<Millis>,
    /// How many replicas are on their way.
    sending: usize,
    /// How many intact replicas it must have: those that it was given, less those that faults took.
    owed: usize,
}

impl Catalog {
    pub fn new(plans: Vec<BlockPlan>) -> Catalog {
        let block = |plan: BlockPlan| Block {
            plan,
            replicas: Vec::new(),
            is_acknowledged: false,
            due: Some(plan.arrives),
            sending: 0,
            owed: 0,
        };
        Catalog { blocks: plans.into_iter().map(block).collect(), condemned: Vec::new() }
    }

    pub fn lose_coordinator(&mut self) {
        self.blocks.iter_mut().for_each(|block| block.sending = 0);
    }
}

impl Block {
    /// Those that the catalog counts on, and rightly.
    fn intact<'a>(&'a self, nodes: &'a [Node]) -> impl Iterator<Item = &'a Replica> {
        self.replicas.iter().filter(|it| it.state == State::Stored && condition(nodes, it) == State::Stored)
    }

    fn intact_nodes(&self, nodes: &[Node]) -> usize {
        self.intact(nodes).map(|replica| replica.node).collect::<std::collections::BTreeSet<_>>().len()
    }

    /// Worked out here, so as not to take the planner's word for it.
    fn goal(&self, nodes: &[Node]) -> usize {
        nodes.iter().filter(|node| node.plan.disk > 0 && !node.is_draining).count().min(self.plan.wanted.into())
    }
}

impl World {
    /// Where the input of a map is, if it reads the block of this number.
    pub fn places_of(&self, number: usize) -> Vec<Place> {
        let block = number.checked_rem(self.catalog.blocks.len()).map(|index| &self.catalog.blocks[index]);
        let stored = block.iter().flat_map(|block| &block.replicas).filter(|replica| replica.state == State::Stored);
        stored.map(|replica| Place(replica.node, self.nodes[replica.node.0 as usize].plan.rack)).collect()
    }

    pub fn check_blocks(&self) {
        for (index, block) in self.catalog.blocks.iter().enumerate().filter(|(_, block)| block.is_acknowledged) {
            let (intact, owed) = (block.intact(&self.nodes).count(), block.owed.max(1));
            assert!(intact >= owed, "block {index} has {intact} intact replicas, and faults left it {owed}");
        }
    }

    /// Whether each block has just the replicas that it should, and is left in peace.
    pub fn are_blocks_settled(&self) -> bool {
        self.catalog.blocks.iter().all(|block| {
            let goal = block.goal(&self.nodes);
            let is_drained = block.replicas.iter().all(|replica| !self.nodes[replica.node.0 as usize].is_draining);
            let is_exact = || block.replicas.len() == goal && block.intact_nodes(&self.nodes) == goal;
            block.is_acknowledged && block.due.is_none() && is_drained && is_exact()
        })
    }

    pub fn lose_disk(&mut self, id: NodeId) -> bool {
        let is_lost = !self.node(id).replicas.is_empty() && self.write_off(|replica| replica.node == id);
        if is_lost {
            self.node(id).replicas.clear();
        }
        is_lost
    }

    pub fn damage_replica(&mut self, id: NodeId) -> bool {
        let replicas = &self.nodes[id.0 as usize].replicas;
        let chosen: Option<Generation> = replicas.keys().nth(self.dice.index(replicas.len())).copied();
        let Some(chosen) = chosen.filter(|&chosen| self.write_off(|it| it.generation == chosen)) else { return false };
        self.node(id).replicas.entry(chosen).and_modify(|(_, is_intact)| *is_intact = false);
        true
    }

    /// An operator leaves at least one node to hold the blocks.
    pub fn switch_draining(&mut self, id: NodeId) -> bool {
        let is_other = |(other, node): (NodeId, &Node)| other != id && node.plan.disk > 0 && !node.is_draining;
        let has_other = self.node_ids().zip(&self.nodes).any(is_other);
        if has_other {
            self.node(id).is_draining ^= true;
            self.enrol(id);
        }
        has_other
    }

    /// Lowers what blocks are owed by these replicas, unless that is more than some block was promised to survive.
    fn write_off(&mut self, is_hit: impl Fn(&Replica) -> bool) -> bool {
        let losses = |block: &Block| block.intact(&self.nodes).filter(|replica| is_hit(replica)).count();
        let can_bear = |block: &Block| losses(block) == 0 || block.is_acknowledged && losses(block) < block.owed;
        let is_bearable = self.catalog.blocks.iter().all(can_bear);
        if is_bearable {
            self.catalog.blocks.iter_mut().for_each(|block| block.owed -= losses(block));
        }
        is_bearable
    }
}

/// What reading a replica through would find.
fn condition(nodes: &[Node], replica: &Replica) -> State {
    match nodes[replica.node.0 as usize].replicas.get(&replica.generation) {
        Some((_, true)) => State::Stored,
        Some((_, false)) => State::Damaged,
        None => State::Missing,
    }
}
