//! What can go wrong with a machine, and the healing of all of it. Mishaps of messages are the network's.

use wasmill_model::NodeId;

use crate::dice::Dice;
use crate::plan::Weather;
use crate::world::{Millis, World};

/// Each time is how long it lasts.
#[derive(Clone, Copy, Debug)]
pub enum Fault {
    /// It loses its attempts and segments.
    Crash(NodeId, Millis),
    /// And its replicas, if every block can spare them.
    CrashAndLoseDisk(NodeId, Millis),
    Pause(NodeId, Millis),
    Slow(NodeId, Millis),
    /// It runs on, and can reach nobody.
    Partition(NodeId, Millis),
    FailEveryTask(NodeId, Millis),
    DamageSegment(NodeId),
    DamageReplica(NodeId),
    /// An operator starts or stops emptying it.
    Drain(NodeId),
    RestartCoordinator(Millis),
}

/// Until when a node suffers from each thing.
#[derive(Clone, Copy, Default)]
pub struct Ailments {
    pub down: Millis,
    pub paused: Millis,
    pub slow: Millis,
    pub cut_off: Millis,
    pub failing: Millis,
}

impl Fault {
    pub const KINDS: usize = 10;

    pub fn pick(dice: &mut Dice, kind: usize, node: NodeId) -> Fault {
        let longest = dice.one_of(&[1000, 8000, 30_000]);
        let time = dice.within(100..=longest);
        let kinds: [Fault; Fault::KINDS] = [
            Fault::Crash(node, time),
            Fault::CrashAndLoseDisk(node, time),
            Fault::Pause(node, time),
            Fault::Slow(node, 2 * time),
            Fault::Partition(node, time),
            Fault::FailEveryTask(node, 2 * time),
            Fault::DamageSegment(node),
            Fault::DamageReplica(node),
            Fault::Drain(node),
            Fault::RestartCoordinator(time / 8),
        ];
        kinds[kind]
    }

    fn name(self) -> &'static str {
        match self {
            Fault::Crash(..) => "crash",
            Fault::CrashAndLoseDisk(..) => "lost disk",
            Fault::Pause(..) => "pause",
            Fault::Slow(..) => "slow node",
            Fault::Partition(..) => "partition",
            Fault::FailEveryTask(..) => "failing node",
            Fault::DamageSegment(_) => "damaged segment",
            Fault::DamageReplica(_) => "damaged replica",
            Fault::Drain(_) => "drain",
            Fault::RestartCoordinator(_) => "restart",
        }
    }
}

impl World {
    /// One that finds nothing to harm is not counted.
    pub fn inject(&mut self, fault: Fault) {
        let now = self.now;
        match fault {
            Fault::CrashAndLoseDisk(id, time) if !self.lose_disk(id) => return self.inject(Fault::Crash(id, time)),
            Fault::Crash(id, time) | Fault::CrashAndLoseDisk(id, time) => {
                self.disconnect(id);
                self.node(id).segments.clear();
                self.node(id).ailments = Ailments { down: now + time, ..Ailments::default() };
            }
            Fault::Pause(id, time) => self.node(id).ailments.paused = now + time,
            Fault::Slow(id, time) => self.node(id).ailments.slow = now + time,
            Fault::Partition(id, time) => self.node(id).ailments.cut_off = now + time,
            Fault::FailEveryTask(id, time) => self.node(id).ailments.failing = now + time,
            Fault::DamageSegment(id) if !self.damage_segment(id) => return,
            Fault::DamageReplica(id) if !self.damage_replica(id) => return,
            Fault::Drain(id) if !self.switch_draining(id) => return,
            Fault::DamageSegment(_) | Fault::DamageReplica(_) | Fault::Drain(_) => {}
            Fault::RestartCoordinator(outage) => self.restart_coordinator(outage),
        }
        self.trace.note(now, fault.name(), fault);
    }

    /// What was damaged stays so, and a node that is draining goes on: those are the grid's to see to.
    pub fn heal(&mut self) {
        self.trace.note(self.now, "heal", ());
        self.weather = Weather::default();
        self.nodes.iter_mut().for_each(|node| node.ailments = Ailments::default());
    }

    fn damage_segment(&mut self, id: NodeId) -> bool {
        let segments = &mut self.nodes[id.0 as usize].segments;
        let chosen = segments.iter().nth(self.dice.index(segments.len())).copied();
        chosen.is_some_and(|segment| segments.remove(&segment))
    }
}
