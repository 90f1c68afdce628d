//! The virtual clock, what is due on it, and the course of a run: faults, healing, and the demand for progress.

use std::collections::BTreeMap;
use std::time::Duration;

use wasmill_core::{Event, Scheduler};
use wasmill_job::AttemptId;
use wasmill_model::NodeId;
use wasmill_replicas::{Cluster, Replica};

use crate::audit::Audit;
use crate::dice::Dice;
use crate::faults::Fault;
use crate::jobs::Job;
use crate::network::{Link, News, Order};
use crate::node::Node;
use crate::plan::{Plan, Weather};
use crate::store::Catalog;
use crate::trace::Trace;

pub type Millis = u64;

const TICK: Millis = 500;
/// Short, so that many an outage outlasts it and has its replicas made again.
const PATIENCE: Duration = Duration::from_secs(10);
/// How long a new coordinator waits for nodes before it resumes jobs, lest it take their segments for lost.
const RETURN_TIME: Millis = 3000;
/// What a healed grid may take beyond doing all work on one core: to pardon a node, scrub, and mend.
const SETTLING_TIME: Millis = 180_000;

pub struct World {
    pub now: Millis,
    pub dice: Dice,
    pub trace: Trace,
    pub weather: Weather,
    pub has_tenants: bool,
    pub nodes: Vec<Node>,
    pub jobs: Vec<Job>,
    pub catalog: Catalog,
    pub coordinator: Coordinator,
    heals_at: Millis,
    /// By time, and then in the order that they were added.
    agenda: BTreeMap<(Millis, u64), Due>,
    numbers: u64,
}

/// All that a coordinator forgets when it is killed.
pub struct Coordinator {
    pub scheduler: Scheduler,
    pub cluster: Cluster,
    pub audit: Audit,
    pub members: BTreeMap<NodeId, Link>,
    pub starts_at: Millis,
    pub has_queues: bool,
}

pub enum Due {
    Tick,
    Fault(Fault),
    /// An order reaches its node.
    Order(Link, Order),
    /// An attempt has worked for this long.
    Worked(Link, AttemptId, Millis),
    /// News reaches the coordinator.
    News(Link, News),
    /// The coordinator notices that a connection has ended.
    Noticed(Link),
    /// A replica of this block has been sent, or has failed to be.
    Sent(usize, Replica),
}

impl World {
    pub fn new(plan: Plan, dice: Dice, is_traced: bool) -> World {
        let mut trace = Trace::new(is_traced);
        trace.note(0, "plan", &plan);
        let mut world = World {
            now: 0,
            dice,
            trace,
            weather: plan.weather,
            has_tenants: plan.has_tenants,
            nodes: plan.nodes.into_iter().map(Node::new).collect(),
            jobs: plan.jobs.into_iter().map(Job::new).collect(),
            catalog: Catalog::new(plan.blocks),
            coordinator: Coordinator::new(0),
            heals_at: plan.heals_at,
            agenda: BTreeMap::new(),
            numbers: 0,
        };
        world.node_ids().for_each(|id| world.enrol(id));
        world.after(0, Due::Tick);
        plan.faults.into_iter().for_each(|(at, fault)| world.after(at, Due::Fault(fault)));
        world
    }

    pub fn run(&mut self) {
        self.run_until("the faults did not end", |world| world.now >= world.heals_at);
        self.heal();
        self.run_until("a job did not end", |world| world.jobs.iter().all(Job::has_ended));
        self.run_until("a slot was never given back", |world| world.coordinator.audit.is_idle());
        assert_eq!(self.coordinator.scheduler.load().map(|(used, _)| used), [0; 2], "a share was never given back");
        self.run_until("a block did not regain its replicas", World::are_blocks_settled);
    }

    pub fn run_until(&mut self, otherwise: &str, is_reached: impl Fn(&World) -> bool) {
        let deadline = self.heals_at + SETTLING_TIME + self.jobs.iter().map(Job::work).sum::<Millis>();
        while !is_reached(self) {
            assert!(self.now < deadline, "{otherwise} within {deadline} ms");
            let ((at, _), due) = self.agenda.pop_first().expect("a tick is always due");
            self.now = at;
            match due {
                Due::Tick => self.tick(),
                Due::Fault(fault) => self.inject(fault),
                Due::Order(link, order) => self.take_order(link, order),
                Due::Worked(link, attempt, time) => self.work(link, attempt, time),
                Due::News(link, news) => self.hear(link, news),
                Due::Noticed(link) => self.notice(link),
                Due::Sent(block, replica) => self.sent(block, replica),
            }
            self.drive_jobs();
            self.check_blocks();
        }
    }

    pub fn after(&mut self, delay: Millis, due: Due) {
        let number = self.number();
        self.agenda.insert((self.now + delay, number), due);
    }

    /// One that has not been used before.
    pub fn number(&mut self) -> u64 {
        self.numbers += 1;
        self.numbers
    }

    pub fn node_ids(&self) -> impl Iterator<Item = NodeId> + use<> {
        (0..self.nodes.len() as u32).map(NodeId)
    }

    pub fn node(&mut self, id: NodeId) -> &mut Node {
        &mut self.nodes[id.0 as usize]
    }

    pub fn takes_jobs(&self) -> bool {
        self.now >= self.coordinator.starts_at + RETURN_TIME
    }

    /// Whatever was on its way to the old one is lost, so no attempt's number can be taken for a new one's.
    pub fn restart_coordinator(&mut self, outage: Millis) {
        self.node_ids().for_each(|id| self.disconnect(id));
        self.agenda.retain(|_, due| !matches!(due, Due::News(..) | Due::Noticed(_) | Due::Sent(..)));
        self.coordinator = Coordinator::new(self.now + outage);
        self.jobs.iter_mut().for_each(Job::lose_coordinator);
        self.catalog.lose_coordinator();
        self.node_ids().for_each(|id| self.enrol(id));
    }

    #[cfg(test)]
    pub fn drop_news_from(&mut self, id: NodeId) {
        self.agenda.retain(|_, due| !matches!(due, Due::News(link, _) if link.0 == id));
    }

    fn tick(&mut self) {
        self.after(TICK, Due::Tick);
        if self.now >= self.coordinator.starts_at {
            self.meddle();
            self.node_ids().for_each(|id| self.keep_in_touch(id));
            self.schedule(Event::Tick, None);
            self.sync_journals();
            self.tend_blocks();
        }
    }
}

impl Coordinator {
    fn new(starts_at: Millis) -> Coordinator {
        let (scheduler, audit, members) = Default::default();
        Coordinator { scheduler, cluster: Cluster::new(PATIENCE), audit, members, starts_at, has_queues: false }
    }
}
