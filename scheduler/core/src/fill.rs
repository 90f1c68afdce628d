//! Gives free slots to waiting tasks: to the most deserving job that fits, and within a job to a task near its input.

use std::time::Duration;

use smallvec::SmallVec;
use wasmill_job::{AttemptId, JobId, NodeId};

use crate::amount::Amount;
use crate::job::{Job, Pool};
use crate::progress::StageProgress;
use crate::shares::{ROOT, ShareId};
use crate::slots::Claim;
use crate::speculate::Pace;
use crate::waiting::Near;
use crate::{Action, Attempt, Place, Scheduler, TaskId, Timestamp};

/// How many of the emptiest nodes a task is tried on, beside those that have its input. More than it can have failed on.
const NODES_TRIED: usize = 8;
/// A job that has been too large for what was free for so long has room kept for it.
const RESERVE_AFTER: Duration = Duration::from_secs(1);
/// An attempt that was stopped leaves within milliseconds. If it has not after this, its heir looks elsewhere.
const PROMISE_LASTS: Duration = Duration::from_secs(5);

enum Choice {
    Start(TaskId, NodeId, Amount),
    Reserve(JobId, NodeId),
}

impl Scheduler {
    pub(crate) fn fill_slots(&mut self, now: Timestamp, actions: &mut Vec<Action>) {
        for pool in 0..self.pools.len() {
            while self.serve(now, pool, ROOT, actions) {}
            self.fill_spares(now, pool, actions);
        }
    }

    /// Passes on what an attempt has left: to whom it was promised, or else back to its queue, if it is part of that
    /// queue's guarantee. Another's small task would take the core and strand the memory, to be preempted for it.
    pub(crate) fn pass_on(&mut self, now: Timestamp, attempt: &Attempt, actions: &mut Vec<Action>) {
        let (pool, held) = (attempt.pool, attempt.claim.counted());
        self.keep_promises(now, pool, attempt.claim.node, actions);
        let queue = self.jobs.get(&attempt.task.job).map(|job| job.queue.0).filter(|_| held.cores > 0);
        let shares = &self.pools[pool].shares;
        if let Some(queue) = queue.filter(|&queue| shares.is_short_by(queue, held) && !shares.is_ahead(queue)) {
            self.serve(now, pool, queue, actions);
        }
    }

    /// Does one thing for the most deserving job beneath a share, and says whether there was any to do.
    fn serve(&mut self, now: Timestamp, pool: usize, from: ShareId, actions: &mut Vec<Action>) -> bool {
        match self.choose(now, &self.pools[pool], from) {
            Some(Choice::Start(task, node, amount)) => {
                let claim = self.pools[pool].slots.take(node, amount);
                self.begin(now, task, claim, actions);
            }
            Some(Choice::Reserve(job, node)) => {
                let job = self.jobs.get_mut(&job).expect("it was just chosen");
                job.reserve(&mut self.pools[pool], node);
            }
            None => return false,
        }
        true
    }

    /// Starts the tasks that room was made for on a node, if it is there now.
    pub(crate) fn keep_promises(&mut self, now: Timestamp, pool: usize, node: NodeId, actions: &mut Vec<Action>) {
        while let Some((promise, fits)) = self.pools[pool].slots.due_promise(node, now.saturating_sub(PROMISE_LASTS)) {
            self.forget_promise(promise.job, promise.amount);
            let (Some(job), within) = (self.jobs.get(&promise.job).filter(|_| fits), &self.pools[pool]) else {
                continue;
            };
            let next = job.wanting().zip(within.slots.place(node)).and_then(|((at, stage), place)| {
                // The job may have come to another stage since, or under another limit.
                let is_allowed = within.shares.capped_by(job.share, promise.amount).is_none();
                within
                    .slots
                    .prospect(node, stage.need)
                    .filter(|(amount, _)| is_allowed && *amount == promise.amount)?;
                Some(TaskId {
                    job: promise.job,
                    stage: at,
                    index: nearest(within, stage, &[(place, promise.amount)])?.0,
                })
            });
            if let Some(task) = next {
                let claim = self.pools[pool].slots.take(node, promise.amount);
                self.begin(now, task, claim, actions);
            }
        }
    }

    pub(crate) fn forget_promise(&mut self, job: JobId, amount: Amount) {
        self.jobs.entry(job).and_modify(|job| job.promises -= 1);
        self.declare(job, -amount);
    }

    pub(crate) fn begin(&mut self, now: Timestamp, task: TaskId, claim: Claim, actions: &mut Vec<Action>) {
        let (id, job) =
            (AttemptId(self.attempts_started), self.jobs.get_mut(&task.job).expect("only a live job starts one"));
        self.attempts_started += 1;
        let (pool, is_copy) = (&mut self.pools[job.pool], job.progress.stage(task).start(task.index));
        let key = job.attempts.insert(id);
        job.last_served = now;
        job.give_up_reservation(pool);
        job.declare(task.job, pool, claim.amount);
        let (pace, pool) = (Pace::new(now), job.pool);
        self.attempts
            .insert(id, Attempt { task, pool, key, claim, pace, fuel: 0, computed: None, is_copy, is_moot: false });
        actions.push(Action::Start(id, task, claim.node));
    }

    fn choose(&self, now: Timestamp, pool: &Pool, from: ShareId) -> Option<Choice> {
        pool.needs.first_key_value().filter(|(least, _)| pool.slots.may_fit(**least))?;
        pool.shares.find(from, &mut |id| {
            let job = &self.jobs[&id];
            let (at, stage) =
                job.wanting().filter(|(_, stage)| pool.shares.capped_by(job.share, stage.need.amount).is_none())?;
            let nodes = candidates(pool, job, stage);
            if let Some((index, node, amount)) = nearest(pool, stage, &nodes) {
                return Some(Choice::Start(TaskId { job: id, stage: at, index }, node, amount));
            }
            let is_overtaken = nodes.is_empty() && now >= job.last_served + RESERVE_AFTER && job.may_reserve(pool);
            let mut roomiest = pool.slots.with_free_memory().take(if is_overtaken { NODES_TRIED } else { 0 });
            let is_open = |place: &Place| !pool.slots.is_reserved(place.0) && deserves_room(pool, job, place.0);
            roomiest.find(is_open).map(|place| Choice::Reserve(id, place.0))
        })
    }

    fn fill_spares(&mut self, now: Timestamp, pool: usize, actions: &mut Vec<Action>) {
        let mut next = JobId(0);
        while let Some(&job) = self.pools[pool].urgent.range(next..).next() {
            let started = self.jobs[&job].wanting().and_then(|(stage, progress)| {
                let (index, failed_on, _) = progress.first_waiting()?;
                Some((TaskId { job, stage, index }, self.pools[pool].slots.take_spare(failed_on, progress.need)?))
            });
            match started {
                Some((task, claim)) => self.begin(now, task, claim, actions),
                None => next = JobId(job.0 + 1),
            }
        }
    }
}

/// Whether a job could start a task on a node, and keep it, if room were kept for it there.
pub fn deserves_room(pool: &Pool, job: &Job, node: NodeId) -> bool {
    job.wanting().zip(pool.slots.place(node)).is_some_and(|((_, stage), place)| {
        pool.slots.prospect(node, stage.need).is_some_and(|(amount, _)| {
            pool.shares.capped_by(job.share, amount).is_none()
                && !pool.shares.would_overreach(job.share, amount)
                && nearest(pool, stage, &[(place, amount)]).is_some()
        })
    })
}

/// Some nodes that have room for a task of this stage, each with what the task would take there.
fn candidates(pool: &Pool, job: &Job, stage: &StageProgress) -> SmallVec<[(Place, Amount); 16]> {
    let slots = &pool.slots;
    if !slots.may_fit(stage.need.amount.memory) {
        return SmallVec::new();
    }
    let fitting = |place: Place| Some((place, slots.fit(place.0, stage.need)?));
    let mut emptiest = slots.with_free_cores();
    let mut nodes: SmallVec<_> = emptiest.by_ref().take(NODES_TRIED).filter_map(fitting).collect();
    if emptiest.next().is_some() {
        let with_input = stage.first_waiting().into_iter().flat_map(|(.., places)| places.iter().copied());
        let roomiest = slots.with_free_memory().take(if nodes.len() < NODES_TRIED { NODES_TRIED } else { 0 });
        let others = slots.first_idle().into_iter().chain(job.reserved.and_then(|node| slots.place(node)));
        nodes.extend(with_input.chain(roomiest).chain(others).filter_map(fitting));
    }
    nodes
}

/// The waiting task that is nearest to any of these nodes, and that node.
pub fn nearest(pool: &Pool, stage: &StageProgress, nodes: &[(Place, Amount)]) -> Option<(u32, NodeId, Amount)> {
    let distances: [fn(Place) -> Near; 3] = [|it| Near::Node(it.0), |it| Near::Rack(it.1), |_| Near::Anywhere];
    distances.into_iter().find_map(|near| {
        nodes.iter().find_map(|&(place, amount)| {
            let index =
                stage.next_for(place.0, near(place), |failed_on| pool.slots.has_other_than(failed_on, stage.need))?;
            Some((index, place.0, amount))
        })
    })
}
