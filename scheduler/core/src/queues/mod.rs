//! A policy that has been checked, as a tree, and what each queue inherits. Knows nothing of what is running.

mod check;
mod terms;

use std::collections::BTreeMap;

pub use terms::{Applicant, Refusal};
use wasmill_job::{DEFAULT_NODE_GROUP, Policy, QueueSettings};

/// A queue's place in its tree. It means nothing in another.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct QueueId(pub(crate) usize);

/// Every queue, each before those beneath it.
#[derive(Debug)]
pub struct Queues {
    list: Vec<Queue>,
    by_name: BTreeMap<String, QueueId>,
    policy: Policy,
}

/// One queue.
#[derive(Debug)]
pub struct Queue {
    /// What it says itself.
    pub settings: QueueSettings,
    /// Only the root has none.
    pub parent: Option<QueueId>,
    /// Those right beneath it.
    pub children: Vec<QueueId>,
    /// For each node group that it has a part in, the fraction of it that it can always have.
    pub guarantees: BTreeMap<String, f64>,
    /// The greatest fraction of any node group that it may hold.
    pub ceiling: f64,
}

impl Default for Queues {
    fn default() -> Queues {
        Queues::new(Policy::default()).expect("the default policy is sound")
    }
}

impl Queues {
    /// What it was made from, with its names as the grid writes them.
    pub fn policy(&self) -> &Policy {
        &self.policy
    }

    /// The queue of exactly this name.
    pub fn find(&self, name: &str) -> Option<QueueId> {
        self.by_name.get(name).copied()
    }

    /// All, from the root.
    pub fn ids(&self) -> impl DoubleEndedIterator<Item = QueueId> + use<> {
        (0..self.list.len()).map(QueueId)
    }

    /// A queue and all above it, from there to the root.
    pub fn lineage(&self, id: QueueId) -> impl Iterator<Item = QueueId> + Clone {
        std::iter::successors(Some(id), |&id| self[id].parent)
    }

    /// What a queue and those above it say of one setting, the nearest first.
    pub fn stated<'a, T>(
        &'a self,
        id: QueueId,
        setting: impl Fn(&'a QueueSettings) -> Option<T>,
    ) -> impl Iterator<Item = T> {
        self.lineage(id).filter_map(move |id| setting(&self[id].settings))
    }

    /// Whether it, or one above it, is stopped.
    pub fn is_stopped(&self, id: QueueId) -> bool {
        self.stated(id, |it| it.stopped).any(|stopped| stopped)
    }

    /// The node groups that a queue's jobs may run in. The first is for those that name none.
    pub fn node_groups(&self, id: QueueId) -> Vec<&str> {
        match self.stated(id, |it| it.held_to.as_deref()).next() {
            Some(only) => vec![only],
            None => {
                let granted = self.stated(id, |it| it.node_groups.as_ref()).flatten().map(String::as_str);
                [DEFAULT_NODE_GROUP].into_iter().chain(granted).collect()
            }
        }
    }
}

impl std::ops::Index<QueueId> for Queues {
    type Output = Queue;

    fn index(&self, id: QueueId) -> &Queue {
        &self.list[id.0]
    }
}
