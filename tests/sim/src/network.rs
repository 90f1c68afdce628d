//! Connections between the coordinator and its nodes, and what befalls the messages on them.
//!
//! A lost message ends its connection. The node then drops its attempts and the coordinator notices in its own
//! time, while news from before may still arrive. Orders keep their order, and news need not.

use wasmill_core::{End, Event, Place};
use wasmill_job::AttemptId;
use wasmill_model::NodeId;

use crate::node::Assignment;
use crate::world::{Due, Millis, World};

/// A connection ends after so long without a heartbeat, and one that has ended is noticed within as long.
const SILENCE: Millis = 8000;

/// One connection of one node.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Link(pub NodeId, pub u64);

pub enum Order {
    Start(AttemptId, Assignment),
    Cancel(AttemptId),
}

#[derive(Clone, Copy, Debug)]
pub enum News {
    Advanced(AttemptId, u64),
    Computed(AttemptId),
    /// With a digest of the segments that it read.
    Ended(AttemptId, End, u64),
}

impl World {
    /// Hears a node's heartbeat, misses it, or lets the node connect.
    pub fn keep_in_touch(&mut self, id: NodeId) {
        let now = self.now;
        if !self.node(id).answers(now) {
            if now >= self.node(id).heard + SILENCE {
                self.disconnect(id);
            }
            return;
        }
        self.node(id).heard = now;
        if self.node(id).link.is_none() && self.dice.percent(70) {
            self.connect(id);
        }
        if self.node(id).link.is_some() {
            self.obey(id);
            self.report_space(id);
        }
    }

    pub fn disconnect(&mut self, id: NodeId) {
        let Some(link) = self.node(id).link.take() else { return };
        self.node(id).orders.clear();
        for attempt in std::mem::take(&mut self.node(id).attempts).into_keys() {
            if self.dice.percent(20) {
                let delay = self.dice.within(0..=2 * SILENCE);
                self.after(delay, Due::News(link, News::Ended(attempt, End::GridFault, 0)));
            }
        }
        let delay = self.dice.within(0..=(self.nodes[id.0 as usize].heard + SILENCE).saturating_sub(self.now));
        self.after(delay, Due::Noticed(link));
    }

    pub fn notice(&mut self, link @ Link(id, _): Link) {
        if self.coordinator.members.get(&id) == Some(&link) {
            self.coordinator.members.remove(&id);
            self.schedule(Event::NodeLost(id), None);
            self.tell_cluster(wasmill_replicas::Event::Left(id));
        }
    }

    pub fn send_order(&mut self, id: NodeId, order: Order) {
        let link = self.coordinator.members[&id];
        if self.node(id).link == Some(link) && !self.loses_message(id) {
            let arrives = (self.now + self.latency()).max(self.node(id).last_order_arrives);
            self.node(id).last_order_arrives = arrives;
            self.after(arrives - self.now, Due::Order(link, order));
        }
    }

    pub fn send_news(&mut self, link: Link, news: News) {
        // Its sender cannot tell whether a message was lost or only its receipt.
        if self.loses_message(link.0) && self.dice.percent(50) {
            return;
        }
        let delay = self.latency();
        self.after(delay, Due::News(link, news));
        if self.befalls(self.weather.doubled, "doubled message") {
            let again = delay + self.dice.within(0..=SILENCE);
            self.after(again, Due::News(link, news));
        }
    }

    pub fn hear(&mut self, link: Link, news: News) {
        if self.coordinator.members.get(&link.0) != Some(&link) {
            self.trace.note(self.now, "stale report", link);
        }
        match news {
            News::Advanced(attempt, weight) => self.schedule(Event::Advanced(attempt, weight), None),
            News::Computed(attempt) => self.schedule(Event::Computed(attempt), None),
            News::Ended(attempt, end, read) => {
                let digests = if let End::Done(digest) = end { Some((digest, read)) } else { None };
                self.schedule(Event::AttemptEnded(attempt, end), digests);
            }
        }
    }

    /// Whether something happens that has this chance in a thousand.
    pub fn befalls(&mut self, chance: u64, kind: &'static str) -> bool {
        let happens = self.dice.within(0..=999) < chance;
        if happens {
            self.trace.note(self.now, kind, ());
        }
        happens
    }

    pub fn latency(&mut self) -> Millis {
        let longest = if self.befalls(self.weather.late, "late message") { 4000 } else { 20 };
        self.dice.within(1..=longest)
    }

    fn loses_message(&mut self, id: NodeId) -> bool {
        let is_lost = self.now < self.node(id).ailments.cut_off || self.befalls(self.weather.lost, "lost message");
        if is_lost {
            self.disconnect(id);
        }
        is_lost
    }

    fn connect(&mut self, id: NodeId) {
        // A node may be back before it was missed.
        if let Some(&old) = self.coordinator.members.get(&id) {
            self.notice(old);
        }
        let (link, plan) = (Link(id, self.number()), self.node(id).plan);
        self.node(id).link = Some(link);
        self.coordinator.members.insert(id, link);
        self.schedule(
            Event::NodeJoined(Place(id, plan.rack), plan.capacity, wasmill_job::DEFAULT_NODE_GROUP.into()),
            None,
        );
    }
}
