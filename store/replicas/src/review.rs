//! What one block needs next: repair, draining, spreading, rebalancing and trimming are all this one question.

use wasmill_model::{Generation, NodeId, Timestamp};

use crate::{Cluster, Contact};

/// What is known of one replica.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Replica {
    /// Which writing it is.
    pub generation: Generation,
    /// Where it is.
    pub node: NodeId,
    /// How it stands.
    pub state: State,
}

/// How a replica stands.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum State {
    /// Its node gave a receipt, and nothing has been found wrong since.
    Stored,
    /// Some of it is wrong. The rest may be all that there is.
    Damaged,
    /// It was sent, and no receipt came.
    Writing,
    /// Its node does not have it. It may come back with a disk.
    Missing,
}

/// One step towards the replicas that a block should have.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Step {
    /// Make a replica on this node.
    Copy(NodeId),
    /// Delete some, once the others have been read through and found intact.
    Trim {
        /// Enough by themselves.
        keep: Vec<Replica>,
        /// No longer needed.
        delete: Vec<Replica>,
    },
}

impl Cluster {
    /// On how many nodes that are not lost a block is stored.
    pub fn survivors(&self, replicas: &[Replica]) -> usize {
        let survives = |node| self.nodes.get(node).is_some_and(|node| !matches!(node.contact, Contact::Lost));
        let nodes = replicas.iter().filter(|it| it.state == State::Stored && survives(&it.node)).map(|it| it.node);
        nodes.collect::<std::collections::BTreeSet<_>>().len()
    }

    /// The next step for a block that is needed and that nobody is writing, if one can be taken now.
    pub fn review(&self, now: Timestamp, affinity: u64, size: u32, wanted: u8, replicas: &[Replica]) -> Option<Step> {
        let contact = |replica: &Replica| self.nodes.get(&replica.node).map_or(Contact::Lost, |node| node.contact);
        let holders = |is_counted: fn(Contact) -> bool| {
            let counts =
                |it: &&Replica| it.state == State::Stored && !self.is_draining(it.node) && is_counted(contact(it));
            let mut nodes: Vec<_> = replicas.iter().filter(counts).map(|replica| replica.node).collect();
            nodes.sort_unstable();
            nodes.dedup();
            nodes
        };
        let is_present = |contact| matches!(contact, Contact::Present(_));
        let (mut present, expected) = (holders(is_present), holders(|contact| !matches!(contact, Contact::Lost)));
        let goal = self.goal(wanted);
        let another = || self.place(now, affinity, size, &expected, &[]).filter(|&node| !self.is_draining(node));

        if present.len() < goal {
            let has_source = replicas.iter().any(|it| it.state != State::Missing && is_present(contact(it)));
            return (expected.len() < goal && has_source).then(another).flatten().map(Step::Copy);
        }
        while present.len() > goal {
            let spare = self.spare(&present);
            present.retain(|&node| Some(node) != spare);
        }
        let stored_on =
            |&node: &NodeId| replicas.iter().find(|it| it.node == node && it.state == State::Stored).copied();
        let keep: Vec<_> = present.iter().filter_map(stored_on).collect();
        // What an absent node holds is judged when it is back, and may then be the one to keep.
        let is_spare = |it: &&Replica| !keep.contains(it) && (it.state != State::Stored || is_present(contact(it)));
        let delete: Vec<_> = replicas.iter().filter(is_spare).copied().collect();
        if !delete.is_empty() {
            return Some(Step::Trim { keep, delete });
        }
        if expected.len() > goal {
            return None;
        }
        let is_crowded = present.iter().any(|&node| self.in_rack(node, &present) > 1);
        let new_rack = is_crowded.then(another).flatten().filter(|&node| self.in_rack(node, &present) == 0);
        new_rack.or_else(|| self.relief(now, size, &present)).map(Step::Copy)
    }
}
