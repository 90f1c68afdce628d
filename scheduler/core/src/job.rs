//! One job's standing with its node group: what it holds, wants and has been charged.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use slab::Slab;
use wasmill_job::{AttemptId, JobId, NodeId};

use crate::admit::Admission;
use crate::amount::Amount;
use crate::progress::{Progress, StageProgress};
use crate::shares::{ShareId, Shares};
use crate::slots::Slots;
use crate::{Meter, QueueId, Queues, Scheduler, Terms, Timestamp};

/// The nodes of one group, and how they are shared.
#[derive(Debug)]
pub struct Pool {
    pub name: String,
    pub slots: Slots,
    pub shares: Shares,
    /// How many jobs want a task of each size, so that a pool with no room for the least is not searched.
    pub needs: BTreeMap<i64, u32>,
    /// The jobs whose submitters are waiting for a task to start.
    pub urgent: BTreeSet<JobId>,
    /// The nodes that owe some job room.
    pub promising: BTreeSet<NodeId>,
    /// The queues and users for whom room is being kept, each on one node.
    reserving: BTreeSet<[String; 2]>,
}

#[derive(Debug)]
pub struct Job {
    pub terms: Terms,
    pub queue: QueueId,
    pub pool: usize,
    pub share: ShareId,
    pub progress: Progress,
    /// Those that have not been cancelled.
    pub attempts: Slab<AttemptId>,
    pub promises: usize,
    pub reserved: Option<NodeId>,
    pub admission: Admission,
    pub arrived: Timestamp,
    pub last_served: Timestamp,
    pub meter: Meter,
    /// The memory of the task that it wants, as its pool has counted it.
    need: Option<i64>,
}

impl Pool {
    pub fn new(name: &str, queues: Arc<Queues>) -> Pool {
        let ((slots, needs, urgent, promising, reserving), total) = (Default::default(), Amount::default());
        Pool { name: name.into(), slots, shares: Shares::new(queues, name, total), needs, urgent, promising, reserving }
    }
}

impl Job {
    pub fn new(now: Timestamp, terms: Terms, (queue, pool, share): (QueueId, usize, ShareId)) -> Job {
        let (progress, attempts, promises, reserved, admission, meter, need) = Default::default();
        let (arrived, last_served) = (now, now);
        Job {
            terms,
            queue,
            pool,
            share,
            progress,
            attempts,
            promises,
            reserved,
            admission,
            arrived,
            last_served,
            meter,
            need,
        }
    }

    /// The stage of which it could start one more task than it has been promised.
    pub fn wanting(&self) -> Option<(u32, &StageProgress)> {
        let is_open = |stage: &StageProgress| {
            (self.admission == Admission::Running || stage.is_urgent) && stage.startable() > self.promises
        };
        self.progress.runnable().filter(|(_, stage)| is_open(stage))
    }

    /// Tells its pool that it holds so much more, and what it wants now.
    pub fn declare(&mut self, id: JobId, pool: &mut Pool, more: Amount) {
        let wanted = self.wanting().map(|(_, stage)| (stage.need.amount.memory, stage.is_urgent));
        // Its check goes before its user's other work.
        let priority = wanted.map(|(_, is_urgent)| if is_urgent { i32::MAX } else { self.terms.priority });
        pool.shares.update(self.share, more, priority);
        let need = wanted.map(|(memory, _)| memory);
        if let before = std::mem::replace(&mut self.need, need)
            && before != need
        {
            before.into_iter().for_each(|it| _ = pool.needs.entry(it).and_modify(|count| *count -= 1));
            before.into_iter().for_each(|it| _ = pool.needs[&it] == 0 && pool.needs.remove(&it).is_some());
            need.into_iter().for_each(|it| *pool.needs.entry(it).or_default() += 1);
            self.give_up_reservation(pool);
        }
        match wanted {
            Some((_, true)) => _ = pool.urgent.insert(id),
            _ => _ = pool.urgent.remove(&id),
        }
    }

    pub fn may_reserve(&self, pool: &Pool) -> bool {
        self.reserved.is_none() && !pool.reserving.contains(&self.holder())
    }

    pub fn reserve(&mut self, pool: &mut Pool, node: NodeId) {
        pool.slots.reserve(node, self.wanting().map(|(_, stage)| stage.need));
        pool.reserving.insert(self.holder());
        self.reserved = Some(node);
    }

    pub fn give_up_reservation(&mut self, pool: &mut Pool) {
        if let Some(node) = self.reserved.take() {
            pool.slots.reserve(node, None);
            pool.reserving.remove(&self.holder());
        }
    }

    fn holder(&self) -> [String; 2] {
        [self.terms.queue.clone(), self.terms.user.clone()]
    }
}

impl Scheduler {
    /// To be called after any change to a job, with what that adds to its holdings.
    pub(crate) fn declare(&mut self, id: JobId, more: Amount) {
        if let Some(job) = self.jobs.get_mut(&id) {
            job.declare(id, &mut self.pools[job.pool], more);
        }
    }

    pub(crate) fn pool_of(&mut self, node_group: &str) -> usize {
        self.pools.iter().position(|pool| pool.name == node_group).unwrap_or_else(|| {
            self.pools.push(Pool::new(node_group, self.queues.clone()));
            self.pools.len() - 1
        })
    }

    /// A policy is refused if it lacks the queue of some job, so the stand-in only ever has one that is ending.
    pub(crate) fn queue_of(&self, terms: &Terms) -> QueueId {
        self.queues.leaf(&terms.queue).ok().or(self.queues.ids().next_back()).unwrap_or_default()
    }
}
