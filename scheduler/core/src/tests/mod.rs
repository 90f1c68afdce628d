mod sharing;

use proptest::prelude::*;

use super::*;

const JOB: JobId = JobId(1);

/// A scheduler, and a record of what it has asked for.
#[derive(Default)]
struct World {
    scheduler: Scheduler,
    now: Timestamp,
    running: Vec<(AttemptId, TaskId, NodeId)>,
    accepted: Vec<(u32, u32)>,
    others: Vec<Action>,
    meter: Meter,
}

fn joined(place: Place, capacity: Capacity) -> Event {
    Event::NodeJoined(place, capacity, DEFAULT_NODE_GROUP.into())
}

impl World {
    fn with_node(cores: u32, memory: u64) -> World {
        let mut world = World::default();
        world.send(joined(Place(NodeId(0), 0), Capacity { cores, memory: Size(memory) }));
        world
    }

    fn send(&mut self, event: Event) {
        let mut actions = Vec::new();
        self.scheduler.handle(self.now, event, &mut actions);
        for action in actions {
            match action {
                Action::Start(attempt, task, node) => self.running.push((attempt, task, node)),
                Action::Accept(task, ..) => self.accepted.push((task.stage, task.index)),
                Action::Retry(_) | Action::Moved(..) => {}
                Action::Metered(_, meter) => self.meter = meter,
                other => self.others.push(other),
            }
        }
    }

    fn add(&mut self, weights: &[u64], leaves_segments: bool) {
        self.send(Event::StageAdded(
            JOB,
            Stage {
                weights: weights.to_vec(),
                memory: Size(10),
                leaves_segments,
                speculates: true,
                ..Stage::default()
            },
        ));
    }

    fn end(&mut self, position: usize, end: End) -> AttemptId {
        let (attempt, ..) = self.running.remove(position);
        self.send(Event::AttemptEnded(attempt, end));
        attempt
    }

    fn finish_all(&mut self) {
        while !self.running.is_empty() {
            self.end(0, End::Done(0));
        }
    }

    /// One for each number, which is its rack, with one core.
    fn with_nodes(racks: &[u64]) -> World {
        let mut world = World::default();
        for (node, &rack) in (0..).zip(racks) {
            world.send(joined(Place(NodeId(node), rack), Capacity { cores: 1, memory: Size(100) }));
        }
        world
    }

    fn wait(&mut self, seconds: u64) {
        self.now += Duration::from_secs(seconds);
        self.send(Event::Tick);
    }

    /// Each running task's index, and its node.
    fn placed(&self) -> Vec<(u32, u32)> {
        self.running.iter().map(|(_, task, node)| (task.index, node.0)).collect()
    }

    fn tasks(&self) -> Vec<(u32, u32)> {
        self.running.iter().map(|(_, task, _)| (task.stage, task.index)).collect()
    }
}

#[test]
fn the_largest_tasks_start_first_within_cores_and_memory() {
    for (cores, memory) in [(2, 100), (8, 25)] {
        let mut world = World::with_node(cores, memory);
        world.add(&[1, 9, 5, 5], false);
        assert_eq!(world.tasks(), [(0, 1), (0, 2)]);
    }
}

#[test]
fn a_task_that_no_node_could_hold_is_refused() {
    let mut world = World::with_node(1, 9);
    world.add(&[1], false);
    assert_eq!(world.others, [Action::JobTooLarge(JOB, Size(9))]);
}

#[test]
fn a_job_that_has_had_room_waits_for_its_node_to_come_back() {
    let mut world = World::with_node(1, 9);
    let large = joined(Place(NodeId(1), 0), Capacity { cores: 1, memory: Size(10) });
    world.send(large.clone());
    world.add(&[1], false);
    world.finish_all();
    world.send(Event::NodeLost(NodeId(1)));
    world.add(&[1], false);
    world.send(large);
    assert_eq!((world.tasks(), &world.others[..]), (vec![(1, 0)], &[Action::StageDone(JOB)][..]));
}

#[test]
fn a_default_that_no_node_could_hold_gets_a_node_to_itself() {
    let mut world = World::with_node(2, 9);
    let stage = Stage { weights: vec![1, 1], memory: Size(10), may_use_less: true, ..Stage::default() };
    world.send(Event::StageAdded(JOB, stage));
    assert_eq!(world.tasks(), [(0, 0)]);
}

#[test]
fn the_tenants_fault_ends_the_job_at_once() {
    let mut world = World::with_node(2, 100);
    world.add(&[1, 1, 1], false);
    world.end(0, End::TenantFault);
    assert_eq!(world.others, [Action::JobFailed(JOB), Action::Cancel(AttemptId(1), NodeId(0))]);
    assert_eq!(world.tasks(), [(0, 1)]);
}

#[test]
fn the_grids_fault_is_retried_a_few_times() {
    let mut world = World::with_node(1, 100);
    world.add(&[1], false);
    for _ in 0..MAX_ATTEMPTS {
        assert_eq!(world.others, []);
        world.end(0, End::GridFault);
    }
    assert_eq!(world.others, [Action::JobFailed(JOB)]);
}

#[test]
fn a_lost_segment_is_made_again_once_and_accepted_once() {
    let mut world = World::with_node(2, 100);
    world.add(&[1, 1], true);
    world.finish_all();
    world.add(&[1, 1], false);
    world.end(0, End::SegmentLost(1));
    assert_eq!(world.tasks(), [(1, 1), (0, 1)]);
    world.end(1, End::Done(0));
    // This reduce began before the map ran again, so its complaint is old news.
    world.end(0, End::SegmentLost(1));
    assert_eq!(world.tasks(), [(1, 0), (1, 1)]);
    world.finish_all();
    assert_eq!(world.accepted, [(0, 0), (0, 1), (1, 0), (1, 1)]);
    assert_eq!(world.others, [Action::StageDone(JOB); 2]);
}

#[test]
fn tasks_go_to_their_node_and_then_to_their_rack() {
    let mut world = World::with_nodes(&[0, 1, 2]);
    let places = vec![vec![Place(NodeId(9), 9)], vec![Place(NodeId(8), 0)], vec![Place(NodeId(1), 1)]];
    world.send(Event::StageAdded(JOB, Stage { weights: vec![3, 2, 1], places, ..Stage::default() }));
    assert_eq!(world.placed(), [(2, 1), (1, 0), (0, 2)]);
}

#[test]
fn a_failed_task_waits_for_another_node_and_a_failing_node_is_set_aside() {
    let mut world = World::with_nodes(&[0, 0]);
    world.add(&[1; 4], false);
    (0..3).for_each(|_| _ = world.end(world.placed().iter().position(|it| it.1 == 0).unwrap(), End::GridFault));
    assert_eq!(world.placed(), [(1, 1)]);
    world.finish_all();
    assert_eq!(world.others, [Action::StageDone(JOB), Action::SetAside(NodeId(0))]);
    world.add(&[1, 1], false);
    assert_eq!(world.placed(), [(0, 1)]);
    world.wait(60);
    assert_eq!(world.placed(), [(0, 1), (1, 0)]);
}

#[test]
fn a_task_that_fails_everywhere_sets_no_node_aside() {
    let mut world = World::with_nodes(&[0, 0]);
    for _ in 0..5 {
        world.add(&[1], false);
        (0..MAX_ATTEMPTS).for_each(|_| _ = world.end(0, End::GridFault));
    }
    assert_eq!(world.others, [Action::JobFailed(JOB); 5]);
}

#[test]
fn segments_that_are_lost_during_the_maps_are_made_again_before_the_reduces() {
    let mut world = World::with_nodes(&[0, 0]);
    world.add(&[1, 1], true);
    world.end(0, End::Done(7));
    world.send(Event::NodeLost(NodeId(0)));
    world.end(0, End::Done(8));
    assert_eq!((world.placed(), &world.others[..]), (vec![(0, 1)], &[][..]));
    world.end(0, End::Done(7));
    world.add(&[1], false);
    assert_eq!(world.scheduler.sources(world.running[0].1), Some(vec![Source(NodeId(1), 7), Source(NodeId(1), 8)]));
}

#[test]
fn a_segment_that_is_lost_between_stages_waits_for_the_next() {
    let mut world = World::with_nodes(&[0, 0]);
    world.add(&[1], true);
    world.finish_all();
    world.send(Event::NodeLost(NodeId(0)));
    assert_eq!(world.tasks(), []);
    world.add(&[1], false);
    assert_eq!(world.tasks(), [(0, 0)]);
}

#[test]
fn a_segment_that_comes_out_differently_ends_all_that_read_it() {
    let mut world = World::with_node(2, 100);
    world.add(&[1], true);
    world.end(0, End::Done(7));
    world.add(&[1, 1], false);
    world.end(0, End::SegmentLost(0));
    world.end(1, End::Done(8));
    let map = TaskId { job: JOB, stage: 0, index: 0 };
    assert_eq!(world.others[1..], [Action::Diverged(map, NodeId(0)), Action::Cancel(AttemptId(2), NodeId(0))]);
}

#[test]
fn a_resumed_stage_redoes_only_what_did_not_survive() {
    let mut world = World::with_node(3, 100);
    let finished = vec![(0, Source(NodeId(0), 0)), (1, Source(NodeId(5), 0))];
    world.send(Event::StageAdded(
        JOB,
        Stage { weights: vec![1; 3], finished, leaves_segments: true, ..Stage::default() },
    ));
    assert_eq!(world.tasks(), [(0, 1), (0, 2)]);
    world.finish_all();
    assert_eq!(world.accepted, [(0, 2)]);
}

#[test]
fn a_lone_task_gets_a_copy_when_it_falls_behind_its_own_pace_and_not_before() {
    let mut world = World::with_nodes(&[0, 0]);
    world.add(&[100], false);
    for second in 1..=5 {
        world.wait(1);
        world.send(Event::Advanced(AttemptId(0), 10 * second));
    }
    assert_eq!(world.placed(), [(0, 0)]);
    world.wait(8);
    assert_eq!(world.placed(), [(0, 0), (0, 1)]);
    world.end(1, End::Done(0));
    world.end(0, End::TenantFault);
    assert_eq!(world.others, [Action::StageDone(JOB), Action::Cancel(AttemptId(0), NodeId(0))]);
}

#[test]
fn copies_are_capped_and_can_be_switched_off() {
    for (speculates, attempts) in [(true, 22), (false, 20)] {
        let mut world = World::with_nodes(&[0; 40]);
        world.send(Event::StageAdded(JOB, Stage { weights: vec![1; 20], speculates, ..Stage::default() }));
        (0..5).for_each(|_| world.wait(60));
        assert_eq!(world.running.len(), attempts);
    }
}

#[test]
fn a_job_is_checked_though_every_core_is_busy() {
    let mut world = World::with_node(1, 100);
    world.add(&[1, 1], false);
    world.send(Event::StageAdded(JobId(2), Stage { weights: vec![1, 1], is_urgent: true, ..Stage::default() }));
    assert_eq!(Vec::from_iter(world.running.iter().map(|it| it.1.job.0)), [1, 2]);
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 1000, rng_seed: prop::test_runner::RngSeed::Fixed(1), ..Default::default() })]

    #[test]
    fn every_task_is_accepted_once_through_any_faults(steps in prop::collection::vec((0u32..8, 0usize..100), 0..60)) {
        let capacity = Capacity { cores: 2, memory: Size(100) };
        let (mut world, mut nodes, mut reducing) = (World::with_node(2, 100), 1, false);
        world.add(&[3, 1, 2, 1, 1], true);
        // After the faults, every attempt succeeds.
        for (step, pick) in steps.into_iter().chain([(7, 0); 40]) {
            if !reducing && world.others.contains(&Action::StageDone(JOB)) {
                reducing = true;
                world.add(&[1, 1, 1], false);
            }
            let Some(position) = pick.checked_rem(world.running.len()) else { break };
            match step {
                0 => _ = world.end(position, End::GridFault),
                1 => _ = world.end(position, End::SegmentLost(pick as u32 % 6)),
                2 => {
                    let (late, _, lost) = world.running[position];
                    world.running.retain(|(.., node)| *node != lost);
                    world.send(Event::NodeLost(lost));
                    world.send(Event::AttemptEnded(late, End::Done(0)));
                    for _ in 0..=pick % 2 {
                        world.send(joined(Place(NodeId(nodes), 0), capacity));
                        nodes += 1;
                    }
                }
                _ => {
                    let attempt = world.end(position, End::Done(0));
                    world.send(Event::AttemptEnded(attempt, End::Done(0)));
                }
            }
            for node in 0..nodes {
                prop_assert!(world.running.iter().filter(|running| running.2 == NodeId(node)).count() <= 2);
            }
        }
        world.others.retain(|action| !matches!(action, Action::SetAside(_)));
        if !world.others.contains(&Action::JobFailed(JOB)) {
            world.accepted.sort_unstable();
            prop_assert_eq!(world.accepted, [(0, 0), (0, 1), (0, 2), (0, 3), (0, 4), (1, 0), (1, 1), (1, 2)]);
            prop_assert_eq!(world.others, [Action::StageDone(JOB); 2]);
        }
    }
}
