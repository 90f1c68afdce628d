//! What a seed settles before the clock starts: the cluster, the work and the faults.

use std::num::NonZero;

use wasmill_core::Capacity;
use wasmill_model::{NodeId, Size};

use crate::dice::Dice;
use crate::faults::Fault;
use crate::world::Millis;

/// Jobs and blocks arrive early enough that most of their work meets the faults.
const ARRIVALS_UNTIL: Millis = 25_000;

#[derive(Debug, Default)]
pub struct Plan {
    pub nodes: Vec<NodePlan>,
    pub jobs: Vec<JobPlan>,
    pub blocks: Vec<BlockPlan>,
    pub faults: Vec<(Millis, Fault)>,
    pub weather: Weather,
    pub heals_at: Millis,
    /// Without them every job is in the one default queue.
    pub has_tenants: bool,
}

#[derive(Clone, Copy, Debug)]
pub struct NodePlan {
    pub rack: u64,
    pub capacity: Capacity,
    /// Without any it only computes.
    pub disk: u64,
}

#[derive(Clone, Debug, Default)]
pub struct JobPlan {
    pub arrives: Millis,
    pub stages: Vec<(Kind, Vec<Millis>)>,
    pub memory: Size,
    pub may_use_less: bool,
    pub speculates: bool,
    pub most_running: Option<NonZero<u32>>,
    /// A map that gives another digest each time it runs.
    pub fickle_map: Option<u32>,
    /// A map that the tenant's code always fails.
    pub doomed_map: Option<u32>,
}

/// What the tasks of a stage do. A task's weight is the time that a sound node takes over it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Check,
    MapOnly,
    Decode,
    Map,
    Reduce,
}

#[derive(Clone, Copy, Debug)]
pub struct BlockPlan {
    pub arrives: Millis,
    pub size: u32,
    pub wanted: u8,
}

/// The chance in a thousand of each mishap, for each message or attempt.
#[derive(Clone, Copy, Debug, Default)]
pub struct Weather {
    pub late: u64,
    pub doubled: u64,
    pub lost: u64,
    pub failed_attempt: u64,
}

impl Plan {
    pub fn pick(dice: &mut Dice) -> Plan {
        let (racks, heals_at) = (dice.within(1..=3), dice.within(30_000..=70_000));
        let nodes: Vec<_> = (0..dice.within(1..=8)).map(|index| NodePlan::pick(dice, index == 0, racks)).collect();
        let largest = nodes.iter().map(|node| node.capacity.memory).max().unwrap_or_default();
        let jobs = (0..dice.within(1..=5)).map(|_| JobPlan::pick(dice, largest)).collect();
        let blocks = (0..dice.within(1..=12)).map(|_| BlockPlan::pick(dice)).collect();
        // Each run has only some kinds of fault, since all at once would hide what needs a run of one kind.
        let kinds: Vec<_> = (0..dice.within(1..=6)).map(|_| dice.index(Fault::KINDS)).collect();
        let faults = (0..dice.within(0..=30)).map(|_| {
            let (kind, node) = (dice.one_of(&kinds), NodeId(dice.index(nodes.len()) as u32));
            (dice.within(0..=heals_at - 1), Fault::pick(dice, kind, node))
        });
        let faults = faults.collect();
        let weather = Weather {
            late: dice.one_of(&[0, 20, 200]),
            doubled: dice.one_of(&[0, 20, 200]),
            lost: dice.one_of(&[0, 0, 2, 20]),
            failed_attempt: dice.one_of(&[0, 0, 20, 150]),
        };
        Plan { nodes, jobs, blocks, faults, weather, heals_at, has_tenants: dice.percent(70) }
    }
}

impl NodePlan {
    fn pick(dice: &mut Dice, must_store: bool, racks: u64) -> NodePlan {
        let capacity = Capacity { cores: dice.one_of(&[1, 1, 2, 4, 8]), memory: Size::mib(512 * dice.within(1..=8)) };
        let disk = if must_store || dice.percent(85) { dice.within(1..=4) << 30 } else { 0 };
        NodePlan { rack: dice.within(1..=racks), capacity, disk }
    }
}

impl JobPlan {
    fn pick(dice: &mut Dice, largest: Size) -> JobPlan {
        let maps = dice.one_of(&[1, 2, 5, 12, 30]);
        let decodes = dice.percent(25).then(|| (Kind::Decode, dice.within(1..=3)));
        let shape = match dice.percent(75) {
            true => vec![(Kind::Map, maps), (Kind::Reduce, dice.within(1..=10))],
            false => vec![(Kind::MapOnly, maps)],
        };
        let (checks, longest) = (dice.within(1..=3), dice.one_of(&[300, 3000, 8000]));
        let mut weights = |count, longest| (0..count).map(|_| dice.within(10..=longest)).collect();
        let mut stages = vec![(Kind::Check, weights(checks, 300))];
        stages.extend(decodes.into_iter().chain(shape).map(|(kind, count)| (kind, weights(count, longest))));
        JobPlan {
            arrives: dice.within(0..=ARRIVALS_UNTIL),
            stages,
            memory: dice.one_of(&[64, 64, 256, 256, 256, 512, 512, largest.0 >> 20, largest.0 >> 19].map(Size::mib)),
            may_use_less: dice.percent(50),
            speculates: dice.percent(80),
            most_running: NonZero::new(dice.one_of(&[0, 0, 0, 0, 1, 3])),
            fickle_map: dice.percent(30).then(|| dice.within(0..=maps - 1) as u32),
            doomed_map: dice.percent(4).then(|| dice.within(0..=maps - 1) as u32),
        }
    }
}

impl BlockPlan {
    fn pick(dice: &mut Dice) -> BlockPlan {
        let (arrives, size) = (dice.within(0..=ARRIVALS_UNTIL), dice.within(1 << 10..=8 << 20) as u32);
        BlockPlan { arrives, size, wanted: dice.one_of(&[1, 2, 2, 3, 3, 3, 3, 3, 3, 4]) }
    }
}
