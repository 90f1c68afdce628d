//! Decides where replicas go, and which to copy or delete. Knows racks and free space, never sockets, files
//! or a clock. Blocks are too many to hold here, so they are shown to it one at a time.

mod place;
mod review;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;
use std::time::Duration;

pub use review::{Replica, State, Step};
use wasmill_model::{NodeId, NodeState, Space, Timestamp};

/// How long a node that failed a request is used only if no other will do.
const SHUNNED_FOR: Duration = Duration::from_secs(15);

/// The enrolled nodes.
#[derive(Debug)]
pub struct Cluster {
    nodes: BTreeMap<NodeId, Node>,
    patience: Duration,
}

/// What an operator has said of a node.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Enrolment {
    /// Nodes that may fail together share one.
    pub rack: String,
    /// Whether it holds replicas at all.
    pub stores: bool,
    /// Whether it is to be emptied.
    pub draining: bool,
}

/// Something that has happened.
#[derive(Clone, Debug)]
pub enum Event {
    /// A node is new, or is now described so.
    Enrolled(NodeId, Enrolment),
    /// A node is in touch, and has this much room.
    Reported(NodeId, Space),
    /// A node is out of touch.
    Left(NodeId),
    /// A node failed a request, or was slow over one.
    Stumbled(NodeId),
    /// A node is about to hold so many bytes more, or fewer, than it last reported.
    Shifted(NodeId, i64),
    /// A node is gone for good.
    Removed(NodeId),
    /// Time has passed.
    Tick,
}

/// Something to do.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Action {
    /// Show every block to [`Cluster::review`].
    Survey,
    /// Ask a node whether it has each replica that it should.
    Inventory(NodeId),
}

#[derive(Debug)]
struct Node {
    enrolment: Enrolment,
    contact: Contact,
    shunned_until: Option<Timestamp>,
}

#[derive(Clone, Copy, Debug)]
enum Contact {
    Present(Space),
    Away { since: Timestamp },
    Lost,
}

impl Cluster {
    /// A node that has been away for `patience` is lost, and its replicas are made again.
    pub fn new(patience: Duration) -> Cluster {
        Cluster { nodes: BTreeMap::new(), patience }
    }

    /// Takes in an event.
    pub fn handle(&mut self, now: Timestamp, event: Event, actions: &mut Vec<Action>) {
        match event {
            Event::Enrolled(id, enrolment) => {
                let (contact, shunned_until) = (Contact::Away { since: now }, None);
                let node =
                    self.nodes.entry(id).or_insert(Node { enrolment: enrolment.clone(), contact, shunned_until });
                if std::mem::replace(&mut node.enrolment, enrolment) != node.enrolment {
                    actions.push(Action::Survey);
                }
            }
            Event::Reported(id, space) => self.with(id, |node| {
                let is_full = |space: Space| space.free < wasmill_model::pieces::PIECE_BYTES as u64;
                match std::mem::replace(&mut node.contact, Contact::Present(space)) {
                    Contact::Present(before) if before.failed_disks == space.failed_disks => {
                        let is_news = is_full(before) && !is_full(space) || before.counting && !space.counting;
                        actions.extend(is_news.then_some(Action::Survey));
                    }
                    _ => {
                        node.shunned_until = None;
                        actions.extend([Action::Inventory(id), Action::Survey]);
                    }
                }
            }),
            Event::Left(id) => self.with(id, |node| {
                if node.space().is_some() {
                    node.contact = Contact::Away { since: now };
                }
            }),
            Event::Stumbled(id) => self.with(id, |node| node.shunned_until = now.checked_add(SHUNNED_FOR).ok()),
            Event::Shifted(id, bytes) => self.with(id, |node| {
                if let Contact::Present(space) = &mut node.contact {
                    space.used = space.used.saturating_add_signed(bytes);
                    space.free = space.free.saturating_add_signed(-bytes);
                }
            }),
            Event::Removed(id) => actions.extend(self.nodes.remove(&id).map(|_| Action::Survey)),
            Event::Tick => {
                for node in self.nodes.values_mut() {
                    if let Contact::Away { since } = node.contact
                        && since.checked_add(self.patience).is_ok_and(|deadline| now >= deadline)
                    {
                        node.contact = Contact::Lost;
                        actions.push(Action::Survey);
                    }
                }
            }
        }
    }

    /// How a node stands, and its room if it is in touch.
    pub fn state(&self, id: NodeId) -> Option<(NodeState, Option<Space>)> {
        let node = self.nodes.get(&id)?;
        let state = match node.contact {
            Contact::Present(_) if node.enrolment.draining => NodeState::Draining,
            Contact::Present(_) => NodeState::Up,
            Contact::Away { .. } => NodeState::Away,
            Contact::Lost => NodeState::Lost,
        };
        Some((state, node.space()))
    }

    /// Whether a node has failed a request of late.
    pub fn is_shunned(&self, now: Timestamp, id: NodeId) -> bool {
        self.nodes.get(&id).and_then(|node| node.shunned_until).is_some_and(|until| now < until)
    }

    /// Whether any node that stores is out of touch, and so might yet take a write.
    pub fn lacks_nodes(&self) -> bool {
        self.storing().next().is_none() || self.storing().any(|(_, node)| node.space().is_none())
    }

    /// On how many nodes a write must be synced before it counts.
    pub fn quorum(&self, wanted: u8) -> usize {
        self.storing().count().min(wanted.into()).clamp(1, 2)
    }

    /// How many replicas a block should end with.
    pub fn goal(&self, wanted: u8) -> usize {
        self.storing().filter(|(_, node)| !node.enrolment.draining).count().min(wanted.into()).max(1)
    }

    fn storing(&self) -> impl Iterator<Item = (NodeId, &Node)> {
        self.nodes.iter().filter(|(_, node)| node.enrolment.stores).map(|(&id, node)| (id, node))
    }

    /// Events may come late, for a node that has been removed.
    fn with(&mut self, id: NodeId, change: impl FnOnce(&mut Node)) {
        self.nodes.get_mut(&id).map(change);
    }
}

impl Node {
    fn space(&self) -> Option<Space> {
        match self.contact {
            Contact::Present(space) => Some(space),
            _ => None,
        }
    }
}
