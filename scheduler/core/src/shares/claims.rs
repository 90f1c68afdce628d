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
    /// Nothing is owed to a later one that would not be to an earlier.
    pub fn claimants(&self, queue: ShareId) -> Vec<Claimant> {
        let is_leaf = self.is_leaf(queue);
        let mut ranks =
            Vec::from_iter(self[queue].hungry.iter().take_while(|it| is_leaf || self.is_below_guarantee(it.share)));
        if is_leaf {
            ranks.sort_by_key(|it| (it.priority, it.is_standing, self.load_with(it.share, Amount::CORE).to_bits()));
        }
        ranks.into_iter().map(|rank| Claimant { share: rank.share, looks_everywhere: false }).collect()
    }

    /// Whether a queue, or one above it, is far from its guarantee and has a rival that is further still. Near it,
    /// evening them out would only strand memory.
    pub fn is_ahead(&self, queue: ShareId) -> bool {
        self.lineage(queue).any(|id| {
            let is_behind = |rival| self.load_with(rival, Amount::CORE) <= self.load_with(id, Amount::default());
            self.dominant(self[id].used) < 0.75 * self.in_cores(self[id].weight)
                && self.rival_of(id).is_some_and(|rival| !self[rival].is_standing && is_behind(rival))
        })
    }

    /// Whether such a task of this job's would be taken back as soon as it had started.
    pub fn would_overreach(&self, job: ShareId, need: Amount) -> bool {
        self.lineage(job).any(|id| match (&self[id].kind, self[id].parent.zip(self.rival_of(id))) {
            (Kind::Queue, Some((_, rival))) => {
                let is_oversized =
                    self.dominant(need) > self.in_cores(self[id].weight) + 1.0 && !self[rival].is_standing;
                is_oversized || !self.is_short_by(id, need) && self.is_short_by(rival, Amount::CORE)
            }
            (Kind::User { .. }, Some((queue, _))) if self.allows_preemption(queue) => {
                let whole = self.dominant(self[queue].used).max(self.in_cores(self[queue].weight));
                2.0 * self.dominant(need) > whole + 1.0 + SLACK
            }
            _ => false,
        })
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

    /// Whether a job of some priority must give up `held`, so that `heir`, a job of the claimant's, can have `need`.
    pub fn owes(
        &self,
        (job, priority): (ShareId, i32),
        held: Amount,
        (claimant, heir): (Claimant, ShareId),
        need: Amount,
    ) -> bool {
        let outranks = matches!(self[claimant.share].kind, Kind::User { lends_priority: true, .. })
            && Some(priority) > self.wants_at(heir);
        let mut below = self.lineage(job).take_while(|&id| id != self.reach(claimant));
        !outranks && below.all(|id| self.spares(id, held, claimant, need))
    }

    /// The most deserving of a share's siblings that want more and may have it.
    fn rival_of(&self, id: ShareId) -> Option<ShareId> {
        self.hungry(self[id].parent?).find(|&other| other != id && !self.is_full(other, Amount::CORE))
    }

    fn load_with(&self, id: ShareId, more: Amount) -> f64 {
        self.dominant(self[id].used + more) / self[id].weight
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
                let is_crumb = other.used.cores == 0 && left.cores > 0;
                // At the last, a task that is only partly above its queue's guarantee yields to one wholly within.
                let is_pressing = claimant.looks_everywhere && self.is_short_by(claimant.share, need);
                let is_above = self.dominant(share.used) > guarantee + SLACK;
                (is_above && (is_crumb || is_pressing) || self.dominant(left) >= guarantee - SLACK)
                    && self.allows_preemption(id)
            }
            Kind::User { .. } if share.parent == other.parent => {
                let after = self.load_with(claimant.share, need);
                // A last task is otherwise kept, so that many users of few cores take turns.
                let is_hog = share.parent.is_some_and(|queue| {
                    let is_most = self.dominant(held) > self.dominant(self[queue].used - held + need) + SLACK;
                    is_most && after < self.load_with(id, Amount::default())
                });
                let stays_behind = is_hog || after <= self.load_with(id, -held) + SLACK;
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
