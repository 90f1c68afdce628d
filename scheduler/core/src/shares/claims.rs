//! What one share may take back from its siblings. No rule here lets the loser take it back in turn.

use wasmill_job::JobId;

use super::{Kind, ROOT, SLACK, ShareId, Shares};
use crate::QueueId;
use crate::amount::Amount;

/// A share that is owed something, and how far afield it may look for that.
#[derive(Clone, Copy)]
pub struct Claimant {
    pub share: ShareId,
    /// From any leaf above its guarantee, whatever the queues between hold. Otherwise only from its siblings.
    pub looks_everywhere: bool,
}

impl Shares {
    /// Those beneath a queue that may be owed something: queues below their guarantees, or any user who wants more.
    pub fn claimants(&self, queue: ShareId) -> impl Iterator<Item = Claimant> {
        let below =
            self.hungry(queue).take_while(|&id| !matches!(self[id].kind, Kind::Queue) || self.is_below_guarantee(id));
        below.map(|share| Claimant { share, looks_everywhere: false })
    }

    pub fn is_below_guarantee(&self, queue: ShareId) -> bool {
        self.dominant(self[queue].used) < self.in_cores(self[queue].weight) - SLACK
    }

    /// Whether a queue could have such a task and still be within its guarantee.
    pub fn is_short_by(&self, queue: ShareId, need: Amount) -> bool {
        self.dominant(self[queue].used + need) <= self.in_cores(self[queue].weight) + SLACK
    }

    /// The part of a task that a guarantee has room for is not worth another's lost work, unless it is all there is.
    pub fn may_claim(&self, id: ShareId, need: Amount) -> bool {
        !matches!(self[id].kind, Kind::Queue)
            || self.is_short_by(id, need)
            || self[id].used.cores == 0 && self[id].weight > 0.0
    }

    pub fn is_leaf(&self, id: ShareId) -> bool {
        matches!(self[id].kind, Kind::Queue) && self.queues[QueueId(id)].children.is_empty()
    }

    /// The jobs from which a claimant might take something.
    pub fn debtors(&self, claimant: Claimant) -> Vec<JobId> {
        let (mut jobs, mut open) = (Vec::new(), vec![self.reach(claimant)]);
        while let Some(id) = open.pop() {
            match self[id].kind {
                Kind::Job { id, .. } => jobs.push(id),
                _ => open.extend(
                    self[id].children.iter().filter(|&&it| self.spares(it, Amount::CORE, claimant, Amount::CORE)),
                ),
            }
        }
        jobs
    }

    /// Whether a job must give up `held`, so that `heir`, which is a job of the claimant's, can have `need`.
    pub fn owes(&self, job: ShareId, held: Amount, (claimant, heir): (Claimant, ShareId), need: Amount) -> bool {
        let outranks = matches!(self[claimant.share].kind, Kind::User { lends_priority: true, .. })
            && self.wants_at(job) > self.wants_at(heir);
        let mut below = self.lineage(job).take_while(|&id| id != self.reach(claimant));
        !outranks && below.all(|id| self.spares(id, held, claimant, need))
    }

    fn reach(&self, claimant: Claimant) -> ShareId {
        self[claimant.share].parent.filter(|_| !claimant.looks_everywhere).unwrap_or(ROOT)
    }

    fn spares(&self, id: ShareId, held: Amount, claimant: Claimant, need: Amount) -> bool {
        let (share, other) = (&self[id], &self[claimant.share]);
        let left = share.used - held;
        match share.kind {
            _ if id == claimant.share || left.cores < 0 => false,
            Kind::Queue if claimant.looks_everywhere && !self.is_leaf(id) => true,
            Kind::Queue => {
                let guarantee = self.in_cores(share.weight);
                // Where a guarantee is less than a task, a queue with none gets one from a queue that keeps one.
                let is_crumb = other.used.cores == 0 && left.cores > 0 && self.dominant(share.used) > guarantee + SLACK;
                (is_crumb || self.dominant(left) >= guarantee - SLACK) && self.allows_preemption(id)
            }
            Kind::User { .. } if share.parent == other.parent => {
                let stays_behind =
                    self.dominant(other.used + need) / other.weight <= self.dominant(left) / share.weight + SLACK;
                let is_due = if share.is_standing == other.is_standing { stays_behind } else { share.is_standing };
                is_due && share.parent.is_some_and(|queue| self.allows_preemption(queue))
            }
            _ => true,
        }
    }

    /// It is the queue that holds the jobs which decides, by its own word or that of the nearest above it.
    fn allows_preemption(&self, queue: ShareId) -> bool {
        !self.is_leaf(queue) || self.queues.stated(QueueId(queue), |it| it.preemption).next().unwrap_or(true)
    }
}
