//! Stands in for the coordinator's writes, repair loop and scrub, which act on what the replica planner says.
//!
//! Production also surveys every hour. This never does, so a survey that the planner fails to ask for is missed.

use std::time::Duration;

use wasmill_model::{Generation, NodeId, Space, Timestamp};
use wasmill_replicas::{Action, Enrolment, Event, Replica, State, Step};

use super::condition;
use crate::world::{Due, Millis, World};

const TRY_AGAIN: Millis = 5000;
/// The chance at each tick that a node reads all its replicas through: about every ten seconds.
const SCRUB_PERCENT: u64 = 5;

impl World {
    pub fn tell_cluster(&mut self, event: Event) {
        let (now, mut actions) = (self.timestamp(), Vec::new());
        self.coordinator.cluster.handle(now, event, &mut actions);
        for action in actions {
            match action {
                Action::Survey => {
                    self.trace.note(self.now, "Survey", ());
                    let written = self.catalog.blocks.iter_mut().filter(|block| block.is_acknowledged);
                    written.for_each(|block| block.due = Some(self.now));
                }
                Action::Inventory(id) => {
                    self.trace.note(self.now, "Inventory", id);
                    self.inspect_node(id, false);
                }
            }
        }
    }

    pub fn enrol(&mut self, id: NodeId) {
        let node = self.node(id);
        let (rack, stores, draining) = (node.plan.rack.to_string(), node.plan.disk > 0, node.is_draining);
        self.tell_cluster(Event::Enrolled(id, Enrolment { rack, stores, draining }));
    }

    /// After deleting what it has been told to.
    pub fn report_space(&mut self, id: NodeId) {
        let node = &mut self.nodes[id.0 as usize];
        for replica in self.catalog.condemned.extract_if(.., |replica| replica.node == id) {
            node.replicas.remove(&replica.generation);
        }
        let (used, replicas) = (node.replicas.values().map(|it| u64::from(it.0)).sum(), node.replicas.len() as u64);
        let space = Space { used, free: node.plan.disk - used, replicas, disks: 1, ..Space::default() };
        self.tell_cluster(Event::Reported(id, space));
    }

    pub fn tend_blocks(&mut self) {
        self.tell_cluster(Event::Tick);
        for id in self.node_ids() {
            if self.dice.percent(SCRUB_PERCENT) {
                self.inspect_node(id, true);
            }
        }
        for index in 0..self.catalog.blocks.len() {
            let block = &self.catalog.blocks[index];
            if block.sending == 0 && block.due.is_some_and(|due| due <= self.now) {
                if block.is_acknowledged { self.mend(index) } else { self.write(index) }
            }
        }
    }

    pub fn sent(&mut self, index: usize, replica: Replica) {
        let block = &self.catalog.blocks[index];
        let is_source = |it: &Replica| self.is_at_hand(it.node) && condition(&self.nodes, it) == State::Stored;
        let has_source = !block.is_acknowledged || block.replicas.iter().any(is_source);
        let (size, is_reached) = (block.plan.size, self.is_at_hand(replica.node));
        self.catalog.blocks[index].sending -= 1;
        if is_reached && has_source {
            self.node(replica.node).replicas.insert(replica.generation, (size, true));
            if !self.befalls(self.weather.lost, "lost receipt") {
                return self.confirm(index, replica);
            }
        }
        self.trace.note(self.now, "failed transfer", (index, replica));
        self.condemn(index, replica);
        if has_source {
            self.tell_cluster(Event::Stumbled(replica.node));
        } else {
            self.inspect(index, |_| true, true);
        }
        self.catalog.blocks[index].due = Some(self.now + TRY_AGAIN);
    }

    /// A writer that got no quorum comes again, and finds what was stored the last time.
    fn write(&mut self, index: usize) {
        let (block, now) = (&self.catalog.blocks[index], self.timestamp());
        let (plan, stored) = (block.plan, block.replicas.iter().filter(|replica| replica.state == State::Stored));
        let mut holders: Vec<_> = stored.map(|replica| replica.node).collect();
        let (quorum, goal) = (self.coordinator.cluster.quorum(plan.wanted), self.coordinator.cluster.goal(plan.wanted));
        while holders.len() < goal.max(quorum)
            && let cluster = &self.coordinator.cluster
            && let Some(node) = cluster.place(now, index as u64, plan.size, &holders, &[])
            && (holders.len() < quorum || !cluster.is_draining(node) && !cluster.is_shunned(now, node))
        {
            holders.push(node);
            self.send(index, node);
        }
    }

    fn mend(&mut self, index: usize) {
        let (block, cluster, now) = (&self.catalog.blocks[index], &self.coordinator.cluster, self.timestamp());
        let size = block.plan.size;
        match cluster.review(now, index as u64, size, block.plan.wanted, &block.replicas) {
            None => self.catalog.blocks[index].due = None,
            Some(Step::Copy(node)) if cluster.is_shunned(now, node) => {
                self.catalog.blocks[index].due = Some(self.now + TRY_AGAIN);
            }
            Some(Step::Copy(node)) => {
                self.trace.note(self.now, "Copy", (index, node));
                self.tell_cluster(Event::Shifted(node, size.into()));
                self.send(index, node);
            }
            Some(Step::Trim { keep, delete }) => self.trim(index, &keep, &delete),
        }
    }

    fn trim(&mut self, index: usize, keep: &[Replica], delete: &[Replica]) {
        if self.inspect(index, |replica| keep.contains(replica), true) < keep.len() {
            self.catalog.blocks[index].due = Some(self.now + TRY_AGAIN);
            return self.trace.note(self.now, "trim put off", index);
        }
        self.trace.note(self.now, "Trim", (index, keep, delete));
        for &replica in delete {
            self.condemn(index, replica);
            self.tell_cluster(Event::Shifted(replica.node, -i64::from(self.catalog.blocks[index].plan.size)));
        }
        let block = &mut self.catalog.blocks[index];
        let (left, goal) = (block.intact_nodes(&self.nodes), block.goal(&self.nodes));
        assert!(left >= goal, "a trim left block {index} with {left} intact replicas of {goal}");
        block.owed = goal;
    }

    fn send(&mut self, index: usize, node: NodeId) {
        let replica = Replica { generation: Generation(self.number()), node, state: State::Writing };
        self.catalog.blocks[index].replicas.push(replica);
        self.catalog.blocks[index].sending += 1;
        let delay = self.latency() + self.dice.within(10..=800);
        self.after(delay, Due::Sent(index, replica));
    }

    fn confirm(&mut self, index: usize, replica: Replica) {
        self.trace.note(self.now, "receipt", (index, replica));
        let block = &mut self.catalog.blocks[index];
        block.replicas.iter_mut().filter(|it| **it == replica).for_each(|it| it.state = State::Stored);
        block.owed += 1;
        if !block.is_acknowledged && block.owed >= self.coordinator.cluster.quorum(block.plan.wanted) {
            let storing = self.nodes.iter().filter(|node| node.plan.disk > 0).count();
            let promised = storing.min(block.plan.wanted.into()).min(2);
            assert!(block.intact_nodes(&self.nodes) >= promised, "block {index} was acknowledged on too few nodes");
            block.is_acknowledged = true;
        }
    }

    fn condemn(&mut self, index: usize, replica: Replica) {
        self.catalog.blocks[index].replicas.retain(|it| it.generation != replica.generation);
        self.catalog.condemned.push(replica);
    }

    fn inspect_node(&mut self, id: NodeId, is_deep: bool) {
        (0..self.catalog.blocks.len()).for_each(|index| _ = self.inspect(index, |it| it.node == id, is_deep));
    }

    /// Notes how the chosen replicas stand, and returns how many are intact. Only a deep look finds damage.
    fn inspect(&mut self, index: usize, is_chosen: impl Fn(&Replica) -> bool, is_deep: bool) -> usize {
        let mut intact = 0;
        for position in 0..self.catalog.blocks[index].replicas.len() {
            let replica = self.catalog.blocks[index].replicas[position];
            if replica.state == State::Writing || !is_chosen(&replica) || !self.is_at_hand(replica.node) {
                continue;
            }
            let found = condition(&self.nodes, &replica);
            intact += usize::from(found == State::Stored);
            if found != replica.state && (is_deep || found == State::Missing) {
                self.trace.note(self.now, "finding", (index, replica, found));
                self.catalog.blocks[index].replicas[position].state = found;
                self.catalog.blocks[index].due = Some(self.now);
            }
        }
        intact
    }

    fn is_at_hand(&self, id: NodeId) -> bool {
        let node = &self.nodes[id.0 as usize];
        node.link.is_some() && node.answers(self.now)
    }

    fn timestamp(&self) -> Timestamp {
        Timestamp::UNIX_EPOCH + Duration::from_millis(self.now)
    }
}
