//! Takes back a queue's guarantee, or a user's share of a queue, by stopping the newest attempts that are above theirs.

use std::collections::BTreeMap;
use std::time::Duration;

use rustc_hash::FxHashMap;
use wasmill_job::{AttemptId, JobId, NodeId};

use crate::amount::Amount;
use crate::shares::{Claimant, Kind, ROOT, Shares};
use crate::slots::Promise;
use crate::{Action, Scheduler, Timestamp, fill};

/// A new job first waits this long for tasks to end by themselves. Its later stages do not wait again.
pub const GRACE: Duration = Duration::from_millis(500);

/// Once the newest attempts of so many nodes have been too few, older ones on the next are taken with its newest.
const NODES_PASSED: usize = 256;

/// The attempts that might be taken, oldest first, and those of each node.
struct Victims {
    all: Vec<AttemptId>,
    by_node: FxHashMap<NodeId, Vec<AttemptId>>,
}

/// A job that is owed a task, and the share above it by which it is.
#[derive(Clone, Copy)]
struct Heir {
    job: JobId,
    claimant: Claimant,
    need: Amount,
}

impl Scheduler {
    /// From the root down, so that a queue gets back what it has lent before its own members turn on each other.
    pub(crate) fn preempt(&mut self, now: Timestamp, pool: usize, actions: &mut Vec<Action>) {
        let (mut contested, mut short) = (vec![ROOT], Vec::new());
        while let Some(queue) = contested.pop() {
            self.settle(now, pool, |shares| shares.claimants(queue), actions);
            let shares = &self.pools[pool].shares;
            contested.extend(shares.hungry(queue).filter(|&child| matches!(shares[child].kind, Kind::Queue)));
            short.extend(Some(queue).filter(|&leaf| shares.is_leaf(leaf) && shares.is_short_by(leaf, Amount::CORE)));
        }
        // A large task needs room on one node, which the scattered tasks of its siblings alone may never give. Whoever
        // loses by this gets it back from those siblings at the next tick.
        let still_short = |shares: &Shares| {
            let mut short = Vec::from_iter(short.iter().copied().filter(|&leaf| shares.is_below_guarantee(leaf)));
            short.sort_by_key(|&leaf| (shares.dominant(shares[leaf].used) / shares[leaf].weight).to_bits());
            short.into_iter().map(|share| Claimant { share, looks_everywhere: true }).collect()
        };
        self.settle(now, pool, still_short, actions);
    }

    /// Gives some rivals what they are owed, each time to the most deserving.
    fn settle(
        &mut self,
        now: Timestamp,
        pool: usize,
        claimants: impl Fn(&Shares) -> Vec<Claimant>,
        actions: &mut Vec<Action>,
    ) {
        let next_heir = |state: &Scheduler, too_large| {
            let mut claimants = claimants(&state.pools[pool].shares).into_iter();
            claimants.find_map(|claimant| state.heir_of(now, pool, claimant, too_large))
        };
        let Some(first) = next_heir(self, i64::MAX) else { return };
        let debtors = self.pools[pool].shares.debtors(first.claimant);
        let all = debtors.iter().flat_map(|job| &self.jobs[job].attempts).map(|(_, id)| *id).collect();
        let mut victims = Victims { all, by_node: FxHashMap::default() };
        victims.all.sort_unstable();
        // Whoever comes after one that could not be helped deserves no more, so only a smaller task is worth trying.
        let mut too_large = i64::MAX;
        while !victims.all.is_empty()
            && let Some(heir) = next_heir(self, too_large)
        {
            if !self.make_room(now, pool, heir, &mut victims, actions) {
                too_large = heir.need.memory;
            }
        }
    }

    fn heir_of(&self, now: Timestamp, pool: usize, claimant: Claimant, too_large: i64) -> Option<Heir> {
        let shares = &self.pools[pool].shares;
        shares.may_claim(claimant.share, Amount::CORE).then_some(())?;
        shares.find(claimant.share, &mut |id| {
            let job = &self.jobs[&id];
            let need = job.wanting().filter(|_| now >= job.arrived + GRACE)?.1.need.amount;
            let mut below = shares.lineage(job.share).take_while(|&share| Some(share) != shares[claimant.share].parent);
            let is_owed = need.memory < too_large && shares.may_claim(claimant.share, need);
            (is_owed && !below.any(|share| shares.is_full(share, need))).then_some(Heir { job: id, claimant, need })
        })
    }

    /// Goes back from the newest attempt, until those that have been passed on some one node would make room there.
    fn make_room(
        &mut self,
        now: Timestamp,
        pool: usize,
        heir: Heir,
        Victims { all: victims, by_node }: &mut Victims,
        actions: &mut Vec<Action>,
    ) -> bool {
        let mut passed = BTreeMap::<NodeId, Vec<AttemptId>>::new();
        for at in (0..victims.len()).rev() {
            let Some(node) = self.owed(pool, victims[at], heir).map(|_| self.attempts[&victims[at]].claim.node) else {
                continue;
            };
            passed.entry(node).or_default().push(victims[at]);
            let is_far = passed.len() > NODES_PASSED;
            if is_far && by_node.is_empty() {
                let placed = victims.iter().rev().filter_map(|id| Some((self.attempts.get(id)?.claim.node, *id)));
                placed.for_each(|(node, id)| by_node.entry(node).or_default().push(id));
            }
            let among = if is_far { &by_node[&node] } else { &passed[&node] };
            let Some((amount, chosen)) = self.enough(pool, node, (victims[at], among), heir) else { continue };
            chosen.into_iter().for_each(|attempt| self.take_back(attempt, actions));
            self.pools[pool].slots.promise(node, Promise { job: heir.job, amount, made: now });
            self.pools[pool].promising.insert(node);
            self.jobs.entry(heir.job).and_modify(|job| job.promises += 1);
            self.declare(heir.job, amount);
            self.keep_promises(now, pool, node, actions);
            // What was not owed to this heir is not owed to a later one.
            victims.truncate(at);
            victims.extend(passed.into_values().flatten());
            victims[at..].sort_unstable();
            return true;
        }
        false
    }

    /// What an attempt holds, if it must give that up for this heir.
    fn owed(&self, pool: usize, attempt: AttemptId, heir: Heir) -> Option<Amount> {
        let attempt = self.attempts.get(&attempt)?;
        let (held, job) = (attempt.claim.counted(), self.jobs.get(&attempt.task.job)?);
        let shares = (heir.claimant, self.jobs[&heir.job].share);
        (held.cores > 0 && self.pools[pool].shares.owes((job.share, job.terms.priority), held, shares, heir.need))
            .then_some(held)
    }

    /// What the heir's task would take on a node, and which of these attempts must go for it, if they are enough.
    fn enough(
        &mut self,
        pool: usize,
        node: NodeId,
        (first, among): (AttemptId, &[AttemptId]),
        heir: Heir,
    ) -> Option<(Amount, Vec<AttemptId>)> {
        let (within, (_, stage)) = (&self.pools[pool], self.jobs[&heir.job].wanting()?);
        let (amount, mut free) = within.slots.prospect(node, stage.need)?;
        fill::nearest(within, stage, &[(within.slots.place(node)?, amount)])?;
        let (mut chosen, share) = (Vec::new(), self.jobs[&heir.job].share);
        // A node may have room that a queue above the heir may not use, until a sibling gives something up.
        let has_room = |state: &Scheduler, free: Amount| {
            free.covers(amount) && state.pools[pool].shares.capped_by(share, amount).is_none()
        };
        // The first is the one without which the others were too few. Each is judged as if those before had gone.
        for attempt in [first].into_iter().chain(among.iter().copied().filter(|&other| other != first)) {
            if let Some(held) = self.owed(pool, attempt, heir).filter(|_| !has_room(self, free)) {
                free += held;
                chosen.push((attempt, held));
                self.declare(self.attempts[&attempt].task.job, -held);
            }
        }
        let is_enough = has_room(self, free);
        chosen.iter().for_each(|(attempt, held)| self.declare(self.attempts[attempt].task.job, *held));
        is_enough.then(|| (amount, chosen.into_iter().map(|(attempt, _)| attempt).collect()))
    }

    /// It counts neither as a failure nor as a cost.
    fn take_back(&mut self, attempt: AttemptId, actions: &mut Vec<Action>) {
        let task = self.attempts[&attempt].task;
        self.jobs.entry(task.job).and_modify(|job| job.progress.stage(task).abandon(task.index));
        actions.push(Action::Preempted(task));
        self.cancel(attempt, None, actions);
    }
}
