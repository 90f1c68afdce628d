//! A node that runs attempts and keeps segments. It knows only what it has been told, never the scheduler's state.

use std::collections::{BTreeMap, BTreeSet, VecDeque};

use wasmill_core::{End, Source};
use wasmill_job::AttemptId;
use wasmill_model::{Generation, NodeId};

use crate::faults::Ailments;
use crate::network::{Link, News, Order};
use crate::plan::{Kind, NodePlan};
use crate::world::{Due, Millis, World};

/// How often an attempt says how far it has come.
const STRIDE: Millis = 500;
const SLOWNESS: u64 = 20;

pub struct Node {
    pub plan: NodePlan,
    pub ailments: Ailments,
    pub link: Option<Link>,
    pub heard: Millis,
    pub last_order_arrives: Millis,
    /// Those that have arrived while it was paused.
    pub orders: VecDeque<Order>,
    pub attempts: BTreeMap<AttemptId, Attempt>,
    /// The intact ones, by job, map and digest.
    pub segments: BTreeSet<(usize, u32, u64)>,
    /// The size of each, and whether it is intact.
    pub replicas: BTreeMap<Generation, (u32, bool)>,
    pub is_draining: bool,
}

pub struct Assignment {
    pub job: usize,
    pub kind: Kind,
    pub index: u32,
    pub weight: u64,
    pub sources: Vec<Source>,
}

pub struct Attempt {
    pub task: Assignment,
    pub done: u64,
    /// It fetches its segments once it has done so much.
    pub fetches_at: Option<u64>,
}

impl Node {
    pub fn new(plan: NodePlan) -> Node {
        let (ailments, link, heard, last_order_arrives, orders, attempts, segments, replicas) = Default::default();
        Node {
            plan,
            ailments,
            link,
            heard,
            last_order_arrives,
            orders,
            attempts,
            segments,
            replicas,
            is_draining: false,
        }
    }

    pub fn answers(&self, now: Millis) -> bool {
        now >= self.ailments.down.max(self.ailments.paused).max(self.ailments.cut_off)
    }
}

impl World {
    pub fn take_order(&mut self, link @ Link(id, _): Link, order: Order) {
        if self.node(id).link == Some(link) {
            self.node(id).orders.push_back(order);
            self.obey(id);
        }
    }

    pub fn obey(&mut self, id: NodeId) {
        while self.now >= self.node(id).ailments.paused
            && let Some(link) = self.node(id).link
            && let Some(order) = self.node(id).orders.pop_front()
        {
            match order {
                Order::Start(attempt, task) => {
                    let (fetches_at, stride) = (Some(self.dice.within(0..=task.weight)), task.weight.min(STRIDE));
                    self.node(id).attempts.insert(attempt, Attempt { task, done: 0, fetches_at });
                    self.after(stride, Due::Worked(link, attempt, stride));
                }
                Order::Cancel(attempt) => self.end(link, attempt, End::GridFault),
            }
        }
    }

    pub fn work(&mut self, link @ Link(id, _): Link, attempt: AttemptId, time: Millis) {
        let (now, node) = (self.now, &mut self.nodes[id.0 as usize]);
        let Some(running) = node.attempts.get_mut(&attempt).filter(|_| node.link == Some(link)) else { return };
        if now < node.ailments.paused {
            return self.after(STRIDE, Due::Worked(link, attempt, time));
        }
        if now < node.ailments.failing {
            return self.end(link, attempt, End::GridFault);
        }
        running.done += if now < node.ailments.slow { time.div_ceil(SLOWNESS) } else { time };
        let (done, left) = (running.done, running.task.weight.saturating_sub(running.done));
        if running.fetches_at.take_if(|at| done >= *at).is_some()
            && let Some(lack) = self.fetch(id, attempt)
        {
            return self.end(link, attempt, lack);
        }
        if left > 0 {
            self.after(left.min(STRIDE), Due::Worked(link, attempt, left.min(STRIDE)));
            return self.send_news(link, News::Advanced(attempt, done));
        }
        let stores = matches!(self.node(id).attempts[&attempt].task.kind, Kind::MapOnly | Kind::Reduce);
        let end = self.write_result(id, attempt);
        if stores {
            self.send_news(link, News::Computed(attempt));
        }
        self.end(link, attempt, end);
    }

    /// Returns what was lacking.
    fn fetch(&self, id: NodeId, attempt: AttemptId) -> Option<End> {
        let reader = &self.nodes[id.0 as usize];
        let task = &reader.attempts[&attempt].task;
        (0..).zip(&task.sources).find_map(|(index, &Source(on, digest))| {
            let holder = &self.nodes[on.0 as usize];
            if on != id && !(reader.answers(self.now) && holder.answers(self.now)) {
                return Some(End::SourceLost(index));
            }
            (!holder.segments.contains(&(task.job, index, digest))).then_some(End::SegmentLost(index))
        })
    }

    fn write_result(&mut self, id: NodeId, attempt: AttemptId) -> End {
        let Assignment { job, kind, index, .. } = self.node(id).attempts[&attempt].task;
        if self.befalls(self.weather.failed_attempt, "failed attempt") {
            return End::GridFault;
        }
        let plan = &self.jobs[job].plan;
        match kind {
            Kind::Map | Kind::MapOnly if plan.doomed_map == Some(index) => End::TenantFault,
            Kind::Map => {
                let digest = if plan.fickle_map == Some(index) { self.dice.roll() } else { u64::from(index) + 1 };
                self.node(id).segments.insert((job, index, digest));
                End::Done(digest)
            }
            Kind::Decode => {
                self.node(id).segments.insert((job, index, u64::MAX));
                End::Done(u64::MAX)
            }
            Kind::Check | Kind::MapOnly | Kind::Reduce => End::Done(0),
        }
    }

    fn end(&mut self, link: Link, attempt: AttemptId, end: End) {
        if let Some(Attempt { task, .. }) = self.node(link.0).attempts.remove(&attempt) {
            self.send_news(link, News::Ended(attempt, end, digest_of(&task.sources)));
        }
    }
}

/// Stands for what a reduce makes of these segments, wherever they are.
pub fn digest_of<'a>(sources: impl IntoIterator<Item = &'a Source>) -> u64 {
    sources.into_iter().fold(0, |all, source| (all ^ source.1).wrapping_mul(0x9e37_79b9_7f4a_7c15).rotate_left(29))
}
