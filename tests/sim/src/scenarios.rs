//! Histories that are set up by script, under the same invariants as those that a seed picks.

use wasmill_core::Capacity;
use wasmill_model::{NodeId, Size};

use crate::dice::Dice;
use crate::faults::Fault;
use crate::jobs::State;
use crate::node::Attempt;
use crate::plan::{JobPlan, Kind, NodePlan, Plan};
use crate::world::{Millis, World};

/// Each varies only the timing of messages.
const SEEDS: std::ops::Range<u64> = 0..20;

/// Two nodes of one core, and one job.
fn world(seed: u64, stages: Vec<(Kind, Vec<Millis>)>, speculates: bool) -> World {
    let node = NodePlan { rack: 0, capacity: Capacity { cores: 1, memory: Size::mib(64) }, disk: 0 };
    let job = JobPlan { stages, speculates, ..JobPlan::default() };
    World::new(Plan { nodes: vec![node; 2], jobs: vec![job], ..Plan::default() }, Dice::new(seed), false)
}

fn attempts(world: &World) -> impl Iterator<Item = &Attempt> {
    world.nodes.iter().flat_map(|node| node.attempts.values())
}

/// Runs the job to its commit, and returns how often each of these happened.
fn finish<const N: usize>(mut world: World, kinds: [&str; N]) -> [u64; N] {
    world.run();
    assert_eq!(world.jobs[0].state, State::Committed);
    let seen = world.trace.record().seen;
    kinds.map(|kind| seen.get(kind).copied().unwrap_or(0))
}

/// Has both attempts of a straggler write their parts at the same instant, and send their reports.
fn two_attempts_ending_together(seed: u64) -> World {
    let mut world = world(seed, vec![(Kind::MapOnly, vec![10_000])], true);
    world.run_until("the task did not get going", |world| attempts(world).any(|attempt| attempt.done >= 1000));
    world.inject(Fault::Slow(NodeId(0), 100_000));
    world.run_until("the straggler got no copy", |world| attempts(world).count() == 2);
    for id in world.node_ids() {
        let (link, attempt) = (world.node(id).link.unwrap(), *world.node(id).attempts.keys().next().unwrap());
        world.work(link, attempt, 1_000_000);
    }
    assert_eq!(attempts(&world).count(), 0);
    world
}

#[test]
fn reducers_hold_every_slot_and_a_maps_output_is_lost() {
    for seed in SEEDS {
        for fault in [Fault::DamageSegment(NodeId(0)), Fault::Crash(NodeId(0), 1000)] {
            let mut world = world(seed, vec![(Kind::Map, vec![100; 2]), (Kind::Reduce, vec![5000; 4])], false);
            let reducers = |world: &World| attempts(world).filter(|it| it.task.kind == Kind::Reduce).count();
            world.run_until("reducers did not fill the slots", |world| reducers(world) == 2);
            world.inject(fault);
            assert_eq!(finish(world, ["Moved", "Accept"]), [1, 6], "seed {seed}, {fault:?}");
        }
    }
}

#[test]
fn two_attempts_of_one_task_end_together() {
    for seed in SEEDS {
        assert_eq!(finish(two_attempts_ending_together(seed), ["Start", "Accept"]), [2, 1], "seed {seed}");
    }
}

#[test]
fn one_of_two_attempts_dies_between_writing_and_reporting() {
    for seed in SEEDS {
        for dying in [NodeId(0), NodeId(1)] {
            let mut world = two_attempts_ending_together(seed);
            world.drop_news_from(dying);
            world.inject(Fault::Crash(dying, 1000));
            assert_eq!(finish(world, ["Start", "Accept"]), [2, 1], "seed {seed}, node {dying}");
        }
    }
}

#[test]
fn a_restart_redoes_no_task_whose_output_survives() {
    for seed in SEEDS {
        let mut world = world(seed, vec![(Kind::Map, vec![100; 6]), (Kind::Reduce, vec![60_000])], false);
        world.run_until("the reduce did not get going", |world| attempts(world).any(|attempt| attempt.done > 30_000));
        world.inject(Fault::RestartCoordinator(1000));
        assert_eq!(finish(world, ["recalled result", "Start"]), [6, 8], "seed {seed}");
    }
}
