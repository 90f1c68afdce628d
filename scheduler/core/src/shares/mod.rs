//! Who holds how much of one node group, and whose turn it is. Knows queues, users and jobs, never nodes or tasks.
//!
//! They are one tree: queues, beneath each leaf its users, and beneath each user that user's jobs. Each share lists
//! those of its children that want more, the most deserving first, so a turn is found by walking down.

mod claims;

use std::cmp::Reverse;
use std::sync::Arc;

pub use claims::Claimant;
use rustc_hash::FxHashMap;
use slab::Slab;
use smallvec::SmallVec;
use wasmill_job::{JobId, JobOrder};

use crate::amount::Amount;
use crate::{QueueId, Queues, Terms};

/// In cores: what rounding may have added to a share.
const SLACK: f64 = 1e-6;

/// A queue's is its [`QueueId`].
pub type ShareId = usize;
pub const ROOT: ShareId = 0;

#[derive(Debug)]
pub struct Shares {
    queues: Arc<Queues>,
    all: Slab<Share>,
    users: FxHashMap<(ShareId, String), ShareId>,
    total: Amount,
    /// What a byte counts as, in cores: now, and when every rank was last worked out.
    exchange: (f64, f64),
    turns: u64,
}

#[derive(Debug)]
pub struct Share {
    pub kind: Kind,
    pub parent: Option<ShareId>,
    /// In the order that they came.
    pub children: Vec<ShareId>,
    pub used: Amount,
    /// A queue's guarantee as a fraction of the whole, or a user's weight.
    pub weight: f64,
    /// The greatest fraction of the whole that it may hold.
    pub ceiling: f64,
    /// Whether it gets only what its siblings leave: a queue with no guarantee, or a user who came too late.
    pub is_standing: bool,
    /// In order. Most are short, and then within the share itself.
    hungry: SmallVec<[Rank; 2]>,
    /// As its parent lists it.
    rank: Option<Rank>,
    turn: u64,
}

#[derive(Debug)]
pub enum Kind {
    Queue,
    User { name: String, lends_priority: bool },
    Job { id: JobId, number: JobId, is_fair: bool, wants_at: Option<i32> },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
struct Rank {
    priority: Reverse<i32>,
    is_standing: bool,
    /// The bits of what it holds over its weight, which order as that does.
    load: u64,
    turn: u64,
    share: ShareId,
}

impl Shares {
    pub fn new(queues: Arc<Queues>, node_group: &str, total: Amount) -> Shares {
        let mut all = Slab::new();
        for id in queues.ids() {
            let (queue, guarantee) = (&queues[id], queues[id].guarantees.get(node_group).copied().unwrap_or(0.0));
            let mut share = Share::new(Kind::Queue, queue.parent.map(|it| it.0), guarantee, queue.ceiling);
            (share.children, share.is_standing) = (queue.children.iter().map(|it| it.0).collect(), guarantee == 0.0);
            all.insert(share);
        }
        let mut shares = Shares { queues, all, users: FxHashMap::default(), total, exchange: (0.0, 0.0), turns: 0 };
        shares.resize(total);
        shares
    }

    pub fn total(&self) -> Amount {
        self.total
    }

    pub fn resize(&mut self, total: Amount) {
        (self.total, self.exchange.0) = (total, total.cores as f64 / total.memory.max(1) as f64);
        if (self.exchange.0 - self.exchange.1).abs() > self.exchange.1 / 100.0 {
            self.exchange.1 = self.exchange.0;
            Vec::from_iter(self.all.iter().map(|(id, _)| id)).into_iter().for_each(|id| self.list(id));
        }
    }

    /// Adds a job that holds and wants nothing yet.
    pub fn attach(&mut self, job: JobId, queue: QueueId, terms: &Terms) -> ShareId {
        let (queues, key) = (self.queues.clone(), (queue.0, terms.user.clone()));
        let user = self.users.get(&key).copied().unwrap_or_else(|| {
            let weight =
                queues.stated(queue, |it| it.weights.as_ref()?.get(&terms.user).copied()).next().unwrap_or(1.0);
            let factor = queues.stated(queue, |it| it.user_limit_factor).next();
            let ceiling = factor.map_or(1.0, |factor| factor * weight * self[queue.0].weight);
            let lends_priority = queues.stated(queue, |it| it.priority_across_users).next().unwrap_or(false);
            let kind = Kind::User { name: terms.user.clone(), lends_priority };
            let user = self.add(Share::new(kind, Some(queue.0), weight, ceiling));
            self.users.insert(key, user);
            user
        });
        let is_fair = queues.stated(queue, |it| it.order).next() == Some(JobOrder::Fair);
        let id = self.add(Share::new(
            Kind::Job { id: job, number: terms.id, is_fair, wants_at: None },
            Some(user),
            1.0,
            1.0,
        ));
        if !is_fair {
            self.all[id].turn = terms.id.0;
        }
        if self[user].children.len() == 1 {
            self.seat(queue);
        }
        id
    }

    /// Removes a job, and returns what it held.
    pub fn detach(&mut self, job: ShareId) -> Amount {
        let used = self[job].used;
        self.update(job, -used, None);
        let (user, _) = self.remove(job);
        let queue = self[user].parent;
        if self[user].children.is_empty()
            && let (queue, Kind::User { name, .. }) = self.remove(user)
        {
            self.users.remove(&(queue, name));
        }
        queue.into_iter().for_each(|queue| self.seat(QueueId(queue)));
        used
    }

    /// Notes that a job holds so much more, and at what priority it wants more still, if it does.
    pub fn update(&mut self, job: ShareId, more: Amount, priority: Option<i32>) {
        let Kind::Job { wants_at, is_fair, .. } = &mut self.all[job].kind else { return };
        if std::mem::replace(wants_at, priority) == priority && more == Amount::default() {
            return;
        }
        let (mut next, is_fair) = (Some(job), *is_fair);
        self.turns += 1;
        while let Some(id) = next {
            let share = &mut self.all[id];
            share.used += more;
            // Among equals, the one that has waited longest goes first.
            if (more.cores > 0 || share.rank.is_none()) && (is_fair || id != job) {
                share.turn = self.turns;
            }
            next = share.parent;
            self.list(id);
        }
    }

    pub fn wants_at(&self, job: ShareId) -> Option<i32> {
        if let Kind::Job { wants_at, .. } = self[job].kind { wants_at } else { None }
    }

    /// Shows `choose` each job beneath a share that wants more, the most deserving first, until it picks one.
    pub fn find<T>(&self, from: ShareId, choose: &mut impl FnMut(JobId) -> Option<T>) -> Option<T> {
        match self[from].kind {
            Kind::Job { id, .. } => choose(id),
            _ if self.is_full(from, Amount::CORE) => None,
            _ => self.hungry(from).find_map(|child| self.find(child, choose)),
        }
    }

    pub fn hungry(&self, parent: ShareId) -> impl Iterator<Item = ShareId> {
        self[parent].hungry.iter().map(|rank| rank.share)
    }

    pub fn lineage(&self, id: ShareId) -> impl Iterator<Item = ShareId> {
        std::iter::successors(Some(id), |&id| self[id].parent)
    }

    /// The nearest share, from this one up, that may not hold so much more.
    pub fn capped_by(&self, id: ShareId, more: Amount) -> Option<ShareId> {
        self.lineage(id).find(|&id| self.is_full(id, more))
    }

    /// One that holds nothing may always have one task, or a small share of a small grid would be none.
    pub fn is_full(&self, id: ShareId, more: Amount) -> bool {
        let Share { used, ceiling, .. } = self[id];
        ceiling < 1.0 && used.cores > 0 && self.dominant(used + more) > self.in_cores(ceiling) + SLACK
    }

    /// Its cores, or its memory as so many cores, whichever is more.
    pub fn dominant(&self, amount: Amount) -> f64 {
        (amount.cores as f64).max(amount.memory as f64 * self.exchange.0)
    }

    pub fn in_cores(&self, fraction: f64) -> f64 {
        fraction * self.total.cores as f64
    }

    fn add(&mut self, share: Share) -> ShareId {
        let (parent, id) = (share.parent, self.all.insert(share));
        parent.into_iter().for_each(|parent| self.all[parent].children.push(id));
        id
    }

    fn remove(&mut self, id: ShareId) -> (ShareId, Kind) {
        let Share { parent, kind, .. } = self.all.remove(id);
        let parent = parent.expect("only jobs and users are removed");
        self.all[parent].children.retain(|&child| child != id);
        (parent, kind)
    }

    /// Gives the users of a queue its least part each, in the order of their oldest jobs, for as long as any is left.
    fn seat(&mut self, queue: QueueId) {
        let Some(least) = self.queues.stated(queue, |it| it.min_user_percent).next() else { return };
        let number = |&job: &ShareId| if let Kind::Job { number, .. } = self[job].kind { Some(number) } else { None };
        let (mut taken, mut users) = (0.0, self[queue.0].children.clone());
        users.sort_by_key(|&user| self[user].children.first().and_then(number));
        for (place, user) in users.into_iter().enumerate() {
            taken += least.0 * self[user].weight;
            self.all[user].is_standing = place > 0 && taken > 100.0 + SLACK;
            self.list(user);
        }
    }

    /// Brings a share's place in its parent's list up to date.
    fn list(&mut self, id: ShareId) {
        let (share, Some(parent)) = (&self[id], self[id].parent) else { return };
        let first = || share.hungry.first().map(|rank| rank.priority.0);
        let (priority, counts) = match share.kind {
            Kind::Job { wants_at, is_fair, .. } => (wants_at, is_fair),
            Kind::User { lends_priority: true, .. } => (first(), true),
            _ => ((!share.hungry.is_empty()).then_some(0), true),
        };
        let weight = if share.weight > 0.0 { share.weight } else { 1.0 };
        let load = if counts { (self.dominant(share.used) / weight).to_bits() } else { 0 };
        let rank = priority.map(|it| Rank {
            priority: Reverse(it),
            is_standing: share.is_standing,
            load,
            turn: share.turn,
            share: id,
        });
        let before = std::mem::replace(&mut self.all[id].rank, rank);
        let listed = &mut self.all[parent].hungry;
        let place = |rank: Rank| listed.partition_point(|other| *other < rank);
        match (before.map(place), rank.map(|rank| (rank, place(rank)))) {
            (Some(from), Some((rank, to))) if to > from => {
                listed.copy_within(from + 1..to, from);
                listed[to - 1] = rank;
            }
            (Some(from), Some((rank, to))) => {
                listed.copy_within(to..from, to + 1);
                listed[to] = rank;
            }
            (Some(from), None) => _ = listed.remove(from),
            (None, Some((rank, to))) => listed.insert(to, rank),
            (None, None) => {}
        }
    }
}

impl Share {
    fn new(kind: Kind, parent: Option<ShareId>, weight: f64, ceiling: f64) -> Share {
        let (children, used, is_standing, hungry, rank, turn) = Default::default();
        Share { kind, parent, children, used, weight, ceiling, is_standing, hungry, rank, turn }
    }
}

impl std::ops::Index<ShareId> for Shares {
    type Output = Share;

    fn index(&self, id: ShareId) -> &Share {
        &self.all[id]
    }
}
