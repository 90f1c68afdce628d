use proptest::prelude::*;

use super::*;

const JOB: JobId = JobId(1);

/// A scheduler, and a record of what it has asked for.
#[derive(Default)]
struct World {
    scheduler: Scheduler,
    running: Vec<(AttemptId, TaskId, NodeId)>,
    accepted: Vec<(u32, u32)>,
    others: Vec<Action>,
}

impl World {
    fn with_node(cores: u32, memory: u64) -> World {
        let mut world = World::default();
        world.send(Event::NodeJoined(NodeId(0), Capacity { cores, memory: Size(memory) }));
        world
    }

    fn send(&mut self, event: Event) {
        let mut actions = Vec::new();
        self.scheduler.handle(Timestamp::ZERO, event, &mut actions);
        for action in actions {
            match action {
                Action::Start(attempt, task, node) => self.running.push((attempt, task, node)),
                Action::Accept(task, _) => self.accepted.push((task.stage, task.index)),
                Action::Retry(_) => {}
                other => self.others.push(other),
            }
        }
    }

    fn add(&mut self, weights: &[u64], reads_segments: bool) {
        self.send(Event::StageAdded(
            JOB,
            Stage { weights: weights.to_vec(), memory: Size(10), may_use_less: false, reads_segments },
        ));
    }

    fn end(&mut self, position: usize, end: End) -> AttemptId {
        let (attempt, ..) = self.running.remove(position);
        self.send(Event::AttemptEnded(attempt, end));
        attempt
    }

    fn finish_all(&mut self) {
        while !self.running.is_empty() {
            self.end(0, End::Done);
        }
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
fn a_default_that_no_node_could_hold_gets_a_node_to_itself() {
    let mut world = World::with_node(2, 9);
    let stage = Stage { weights: vec![1, 1], memory: Size(10), may_use_less: true, reads_segments: false };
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
    world.add(&[1, 1], false);
    world.finish_all();
    world.add(&[1, 1], true);
    world.end(0, End::SegmentLost(1));
    assert_eq!(world.tasks(), [(1, 1), (0, 1)]);
    world.end(1, End::Done);
    // This reduce began before the map ran again, so its complaint is old news.
    world.end(0, End::SegmentLost(1));
    assert_eq!(world.tasks(), [(1, 0), (1, 1)]);
    world.finish_all();
    assert_eq!(world.accepted, [(0, 0), (0, 1), (1, 0), (1, 1)]);
    assert_eq!(world.others, [Action::StageDone(JOB); 2]);
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 1000, rng_seed: prop::test_runner::RngSeed::Fixed(1), ..Default::default() })]

    #[test]
    fn every_task_is_accepted_once_through_any_faults(steps in prop::collection::vec((0u32..8, 0usize..100), 0..60)) {
        let capacity = Capacity { cores: 2, memory: Size(100) };
        let (mut world, mut nodes, mut reducing) = (World::with_node(2, 100), 1, false);
        world.add(&[3, 1, 2, 1, 1], false);
        // After the faults, every attempt succeeds.
        for (step, pick) in steps.into_iter().chain([(7, 0); 40]) {
            if !reducing && world.others == [Action::StageDone(JOB)] {
                reducing = true;
                world.add(&[1, 1, 1], true);
            }
            let Some(position) = pick.checked_rem(world.running.len()) else { break };
            match step {
                0 => _ = world.end(position, End::GridFault),
                1 => _ = world.end(position, End::SegmentLost(pick as u32 % 6)),
                2 => {
                    let (late, _, lost) = world.running[position];
                    world.running.retain(|(.., node)| *node != lost);
                    world.send(Event::NodeLost(lost));
                    world.send(Event::AttemptEnded(late, End::Done));
                    for _ in 0..=pick % 2 {
                        world.send(Event::NodeJoined(NodeId(nodes), capacity));
                        nodes += 1;
                    }
                }
                _ => {
                    let attempt = world.end(position, End::Done);
                    world.send(Event::AttemptEnded(attempt, End::Done));
                }
            }
            for node in 0..nodes {
                prop_assert!(world.running.iter().filter(|running| running.2 == NodeId(node)).count() <= 2);
            }
        }
        if !world.others.contains(&Action::JobFailed(JOB)) {
            world.accepted.sort_unstable();
            prop_assert_eq!(world.accepted, [(0, 0), (0, 1), (0, 2), (0, 3), (0, 4), (1, 0), (1, 1), (1, 2)]);
            prop_assert_eq!(world.others, [Action::StageDone(JOB); 2]);
        }
    }
}
