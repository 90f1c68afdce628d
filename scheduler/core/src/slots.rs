//! Which nodes of one group have room, and which are to be trusted with it. Knows cores and memory, never tasks.

use std::cmp::Reverse;
use std::collections::{BTreeSet, VecDeque};
use std::time::Duration;

use rustc_hash::FxHashMap;
use wasmill_job::{JobId, NodeId};

use crate::amount::Amount;
use crate::{Place, Timestamp};

/// A node is set aside after failing so many tasks in a row that others could do.
const STRIKES: u32 = 3;
const ASIDE_FOR: Duration = Duration::from_secs(60);
/// What the slot beyond a node's cores may use without its being free.
const SPARE_MEMORY: i64 = 1 << 30;

#[derive(Debug, Default)]
pub struct Slots {
    nodes: FxHashMap<NodeId, Node>,
    /// The nodes that take any job's task and have a free core: those with most cores first, and with most memory.
    by_cores: BTreeSet<(Reverse<i64>, Place)>,
    by_memory: BTreeSet<(Reverse<i64>, Place)>,
    /// Those of them that run nothing.
    idle: BTreeSet<Place>,
    claims: u64,
    pub total: Amount,
}

/// What one task needs.
#[derive(Clone, Copy, Debug)]
pub struct Need {
    pub amount: Amount,
    pub may_use_less: bool,
}

/// What one attempt holds of a node.
#[derive(Clone, Copy, Debug)]
pub struct Claim {
    pub node: NodeId,
    /// A core and some memory, or nothing if it has the node's one slot beyond its cores.
    pub amount: Amount,
    number: u64,
    state: Tenure,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Tenure {
    Held,
    Leaving,
    Over,
}

/// Room that a job gets as soon as the attempts that were stopped for it have left.
#[derive(Clone, Copy, Debug)]
pub struct Promise {
    pub job: JobId,
    pub amount: Amount,
    pub made: Timestamp,
}

/// Keeps smaller tasks from overtaking a large one for ever. They may use only what it will not need, so it fits
/// at the latest when the attempts from before have ended.
#[derive(Clone, Copy, Debug)]
struct Reservation {
    amount: Amount,
    first_claim: u64,
    left_for_others: Amount,
}

#[derive(Debug)]
struct Node {
    place: Place,
    total: Amount,
    free: Amount,
    leaving: Amount,
    promises: VecDeque<Promise>,
    reservation: Option<Reservation>,
    has_spare: bool,
    strikes: u32,
    aside_until: Option<Timestamp>,
}

impl Slots {
    pub fn add(&mut self, place: Place, total: Amount) {
        let (leaving, promises, reservation, strikes, aside_until) = Default::default();
        let node =
            Node { place, total, free: total, leaving, promises, reservation, has_spare: true, strikes, aside_until };
        self.nodes.insert(place.0, node);
        self.total += total;
        self.change(place.0, |_| {});
    }

    /// Returns what had been promised there.
    pub fn remove(&mut self, id: NodeId) -> VecDeque<Promise> {
        self.change(id, |node| node.free.cores = 0);
        let Some(node) = self.nodes.remove(&id) else { return VecDeque::new() };
        self.total -= node.total;
        // A node that fails some tasks is better than none.
        if !self.nodes.values().any(Node::is_trusted) {
            self.pardon(Timestamp::MAX);
        }
        node.promises
    }

    pub fn place(&self, node: NodeId) -> Option<Place> {
        self.nodes.get(&node).map(|node| node.place)
    }

    /// What each node has free, and in all.
    pub fn amounts(&self) -> impl Iterator<Item = (NodeId, Amount, Amount)> {
        self.nodes.iter().map(|(id, node)| (*id, node.free, node.total))
    }

    pub fn largest_memory(&self) -> Option<i64> {
        self.nodes.values().map(|node| node.total.memory).max()
    }

    pub fn with_free_cores(&self) -> impl Iterator<Item = Place> {
        self.by_cores.iter().map(|(_, place)| *place)
    }

    pub fn with_free_memory(&self) -> impl Iterator<Item = Place> {
        self.by_memory.iter().map(|(_, place)| *place)
    }

    pub fn first_idle(&self) -> Option<Place> {
        self.idle.first().copied()
    }

    /// False only if a task of so much memory fits nowhere.
    pub fn may_fit(&self, memory: i64) -> bool {
        !self.idle.is_empty() || self.by_memory.first().is_some_and(|(most, _)| most.0 >= memory)
    }

    /// Whether any node but these could run such a task, now or when it has room.
    pub fn has_other_than(&self, nodes: &[NodeId], need: Need) -> bool {
        self.nodes.iter().any(|(id, node)| !nodes.contains(id) && node.could_hold(need))
    }

    /// Whether a node that is large enough for such a task has been set aside.
    pub fn has_set_aside(&self, need: Need) -> bool {
        self.nodes.values().any(|node| !node.is_trusted() && node.total.covers(node.amount(need)))
    }

    /// What such a task would take there, if it can start now.
    pub fn fit(&self, id: NodeId, need: Need) -> Option<Amount> {
        let node = self.nodes.get(&id).filter(|node| node.is_open())?;
        let amount = node.amount(need);
        let is_allowed =
            node.reservation.is_none_or(|it| amount.covers(it.amount) || it.left_for_others.covers(amount));
        (is_allowed && node.free.covers(amount)).then_some(amount)
    }

    /// What such a task would take there, and what the node will have free once all that is leaving has left.
    pub fn prospect(&self, id: NodeId, need: Need) -> Option<(Amount, Amount)> {
        let node = self.nodes.get(&id).filter(|node| node.could_hold(need))?;
        Some((node.amount(need), node.promises.iter().fold(node.free + node.leaving, |left, it| left - it.amount)))
    }

    pub fn take(&mut self, id: NodeId, amount: Amount) -> Claim {
        self.claims += 1;
        self.change(id, |node| {
            node.free -= amount;
            node.reservation.iter_mut().for_each(|it| it.left_for_others -= amount);
        });
        Claim { node: id, amount, number: self.claims, state: Tenure::Held }
    }

    /// On one of the nodes to `avoid` only if there is no other.
    pub fn take_spare(&mut self, avoid: &[NodeId], need: Need) -> Option<Claim> {
        let has_other = self.has_other_than(avoid, Need::ANY);
        let is_open = |(id, node): &(&NodeId, &mut Node)| {
            let has_memory = need.may_use_less || need.amount.memory <= node.free.memory.max(SPARE_MEMORY);
            node.has_spare && has_memory && node.is_trusted() && !(has_other && avoid.contains(id))
        };
        let (&id, node) = self.nodes.iter_mut().find(is_open)?;
        node.has_spare = false;
        Some(Claim { node: id, amount: Amount::default(), number: 0, state: Tenure::Held })
    }

    /// Notes that an attempt has been told to stop.
    pub fn dismiss(&mut self, claim: &mut Claim) {
        if claim.state == Tenure::Held {
            claim.state = Tenure::Leaving;
            self.nodes.entry(claim.node).and_modify(|node| node.leaving += claim.amount);
        }
    }

    pub fn give_back(&mut self, claim: &mut Claim) {
        let (was, Claim { amount, number, .. }) = (std::mem::replace(&mut claim.state, Tenure::Over), *claim);
        if was != Tenure::Over {
            self.change(claim.node, |node| {
                node.free += amount;
                node.leaving -= if was == Tenure::Leaving { amount } else { Amount::default() };
                node.has_spare |= amount.cores == 0;
                node.reservation
                    .iter_mut()
                    .filter(|it| number >= it.first_claim)
                    .for_each(|it| it.left_for_others += amount);
            });
        }
    }

    pub fn promise(&mut self, id: NodeId, promise: Promise) {
        self.change(id, |node| node.promises.push_back(promise));
    }

    /// Takes a node's first promise, if there is room to keep it now or it was made before `given_up`.
    pub fn due_promise(&mut self, id: NodeId, given_up: Timestamp) -> Option<(Promise, bool)> {
        let node = self.nodes.get(&id)?;
        let (promise, fits) = node.promises.front().map(|it| (*it, node.free.covers(it.amount)))?;
        (fits || promise.made < given_up).then(|| self.change(id, |node| _ = node.promises.pop_front()))?;
        Some((promise, fits))
    }

    pub fn has_promises(&self, id: NodeId) -> bool {
        self.nodes.get(&id).is_some_and(|node| !node.promises.is_empty())
    }

    pub fn is_reserved(&self, id: NodeId) -> bool {
        self.nodes.get(&id).is_some_and(|node| node.reservation.is_some())
    }

    pub fn reserve(&mut self, id: NodeId, need: Option<Need>) {
        let first_claim = self.claims + 1;
        self.change(id, |node| {
            let amount = need.map(|need| node.amount(need));
            node.reservation =
                amount.map(|amount| Reservation { amount, first_claim, left_for_others: node.total - amount });
        });
    }

    pub fn commend(&mut self, node: NodeId) {
        self.nodes.entry(node).and_modify(|node| node.strikes = 0);
    }

    /// Returns whether that has set the node aside.
    pub fn blame(&mut self, now: Timestamp, id: NodeId) -> bool {
        let has_other = self.has_other_than(&[id], Need::ANY);
        let mut is_set_aside = false;
        self.change(id, |node| {
            node.strikes += 1;
            is_set_aside = has_other && node.strikes >= STRIKES && node.is_trusted();
            node.aside_until = node.aside_until.or(is_set_aside.then(|| now + ASIDE_FOR));
        });
        is_set_aside
    }

    /// Tries nodes again whose time is up. They keep their strikes, so one more failure is enough.
    pub fn pardon(&mut self, now: Timestamp) {
        let due = self.nodes.iter().filter(|(_, node)| node.aside_until.is_some_and(|until| until <= now));
        for id in due.map(|(&id, _)| id).collect::<Vec<_>>() {
            self.change(id, |node| node.aside_until = None);
        }
    }

    fn change(&mut self, id: NodeId, change: impl FnOnce(&mut Node)) {
        let Some(node) = self.nodes.get_mut(&id) else { return };
        if let Some(offer) = node.offer() {
            self.by_cores.remove(&(Reverse(offer.cores), node.place));
            self.by_memory.remove(&(Reverse(offer.memory), node.place));
            _ = node.free == node.total && self.idle.remove(&node.place);
        }
        change(node);
        if let Some(offer) = node.offer() {
            self.by_cores.insert((Reverse(offer.cores), node.place));
            self.by_memory.insert((Reverse(offer.memory), node.place));
            self.idle.extend((node.free == node.total).then_some(node.place));
        }
    }
}

impl Need {
    pub const ANY: Need = Need { amount: Amount::CORE, may_use_less: true };
}

impl Claim {
    /// What counts against its job's share.
    pub fn counted(&self) -> Amount {
        if self.state == Tenure::Held { self.amount } else { Amount::default() }
    }
}

impl Node {
    fn is_trusted(&self) -> bool {
        self.aside_until.is_none()
    }

    fn is_open(&self) -> bool {
        self.free.cores > 0 && self.is_trusted() && self.promises.is_empty()
    }

    fn amount(&self, need: Need) -> Amount {
        if need.may_use_less { need.amount.least(self.total) } else { need.amount }
    }

    fn could_hold(&self, need: Need) -> bool {
        self.is_trusted() && self.total.covers(self.amount(need))
    }

    /// The most that one task could have here now.
    fn offer(&self) -> Option<Amount> {
        let unripe = self.reservation.filter(|it| !self.free.covers(it.amount));
        self.is_open().then(|| unripe.map_or(self.free, |it| self.free.least(it.left_for_others)))
    }
}
