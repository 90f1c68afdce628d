use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};
use wasmill_model::Generation;

use super::*;

const SIZE: u32 = 1 << 20;
const ROOM: u64 = 1 << 34;
const START: Timestamp = Timestamp::UNIX_EPOCH;

/// A cluster, and blocks on which its steps are taken at once.
struct World {
    cluster: Cluster,
    now: Timestamp,
    blocks: Vec<Vec<Replica>>,
    wanted: u8,
    generations: u64,
}

impl World {
    /// One node for each letter, which is its rack.
    fn new(racks: &str, wanted: u8) -> World {
        let cluster = Cluster::new(Duration::from_secs(30));
        let mut world = World { cluster, now: START, blocks: Vec::new(), wanted, generations: 0 };
        racks.chars().for_each(|rack| world.join(rack));
        world
    }

    fn tell(&mut self, event: Event) {
        self.cluster.handle(self.now, event, &mut Vec::new());
    }

    fn join(&mut self, rack: char) {
        let node = NodeId(self.cluster.nodes.len() as u32);
        self.tell(Event::Enrolled(node, Enrolment { rack: rack.into(), stores: true, draining: false }));
        self.report(node);
    }

    fn report(&mut self, node: NodeId) {
        let used = self.held(node) as u64 * u64::from(SIZE);
        self.tell(Event::Reported(node, Space { used, free: ROOM - used, ..Space::default() }));
    }

    fn drain(&mut self, node: NodeId) {
        let enrolment = Enrolment { draining: true, ..self.cluster.nodes[&node].enrolment.clone() };
        self.tell(Event::Enrolled(node, enrolment));
    }

    fn wait(&mut self, seconds: u64) {
        self.now += Duration::from_secs(seconds);
        self.tell(Event::Tick);
    }

    fn held(&self, node: NodeId) -> usize {
        self.blocks.iter().flatten().filter(|replica| replica.node == node).count()
    }

    fn add(&mut self, block: usize, node: NodeId) {
        self.generations += 1;
        self.blocks[block].push(Replica { generation: Generation(self.generations), node, state: State::Stored });
        self.tell(Event::Shifted(node, SIZE.into()));
    }

    fn write(&mut self, count: usize) {
        for block in self.blocks.len()..self.blocks.len() + count {
            self.blocks.push(Vec::new());
            for _ in 0..self.cluster.goal(self.wanted) {
                let holders: Vec<_> = self.blocks[block].iter().map(|replica| replica.node).collect();
                let node = self.cluster.place(self.now, block as u64, SIZE, &holders, &[]);
                node.into_iter().for_each(|node| self.add(block, node));
            }
        }
    }

    /// Takes steps until there are none, and returns how many copies that took.
    fn settle(&mut self) -> usize {
        let mut copies = 0;
        for _ in 0..20 {
            let before = self.blocks.clone();
            for block in 0..self.blocks.len() {
                for steps in 0.. {
                    assert!(steps < 40, "a block never comes to rest: {:?}", self.blocks[block]);
                    match self.cluster.review(self.now, block as u64, SIZE, self.wanted, &self.blocks[block]) {
                        None => break,
                        Some(Step::Copy(node)) => {
                            copies += 1;
                            self.add(block, node);
                        }
                        Some(Step::Trim { keep, delete }) => {
                            assert_eq!(keep.len(), self.cluster.goal(self.wanted));
                            assert!(keep.iter().all(|it| it.state == State::Stored && !delete.contains(it)));
                            assert!(keep.iter().all(|it| self.cluster.state(it.node).unwrap().0 == NodeState::Up));
                            self.blocks[block].retain(|replica| !delete.contains(replica));
                            delete.iter().for_each(|it| self.tell(Event::Shifted(it.node, -i64::from(SIZE))));
                        }
                    }
                }
            }
            if self.blocks == before {
                return copies;
            }
        }
        panic!("the cluster never comes to rest");
    }

    fn racks(&self, block: &[Replica]) -> usize {
        let racks = block.iter().map(|replica| &self.cluster.nodes[&replica.node].enrolment.rack);
        racks.collect::<std::collections::BTreeSet<_>>().len()
    }
}

#[test]
fn one_node_is_enough_only_if_it_is_alone_or_the_folder_says_so() {
    assert_eq!(World::new("a", 3).cluster.quorum(3), 1);
    let mut world = World::new("aa", 3);
    world.tell(Event::Left(NodeId(1)));
    world.wait(3600);
    assert_eq!((world.cluster.quorum(3), world.cluster.quorum(1)), (2, 1));
}

#[test]
fn writes_spread_over_racks_and_evenly_within_them() {
    let mut world = World::new("aabbcc", 3);
    world.write(2000);
    assert!(world.blocks.iter().all(|block| world.racks(block) == 3));
    assert!((0..6).all(|node| (900..1100).contains(&world.held(NodeId(node)))));
}

#[test]
fn a_short_absence_copies_nothing_and_a_long_one_all_that_was_lost() {
    let mut world = World::new("aaaa", 3);
    world.write(200);
    world.settle();
    world.tell(Event::Left(NodeId(0)));
    world.wait(29);
    assert_eq!(world.settle(), 0);
    world.wait(1);
    assert_eq!(world.settle(), world.held(NodeId(0)));
}

#[test]
fn a_new_node_gets_its_share() {
    let mut world = World::new("aaa", 3);
    world.write(400);
    world.join('a');
    assert_eq!(world.settle(), world.held(NodeId(3)));
    assert!((0..4).all(|node| (260..320).contains(&world.held(NodeId(node)))));
}

#[test]
fn the_last_node_cannot_be_drained() {
    let mut world = World::new("a", 3);
    world.write(5);
    world.drain(NodeId(0));
    world.settle();
    assert_eq!(world.held(NodeId(0)), 5);
}

proptest! {
    #![proptest_config(Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

    #[test]
    fn every_block_regains_its_replicas_after_any_history(
        racks in "[abc]{2,7}",
        wanted in 1_u8..5,
        history in prop::collection::vec((0..7, 0_usize..1000), 0..25),
    ) {
        let mut world = World::new(&racks, wanted);
        world.write(30);
        for (event, pick) in history {
            let node = NodeId((pick % world.cluster.nodes.len()) as u32);
            match event {
                0 => world.tell(Event::Left(node)),
                1 => world.report(node),
                2 => world.wait(20),
                3 => world.join(['a', 'b', 'd'][pick % 3]),
                4 if node != NodeId(0) => world.drain(node),
                5 if world.blocks[pick % 30].iter().filter(|it| it.state == State::Stored).count() > 1 => {
                    world.blocks[pick % 30][0].state = [State::Damaged, State::Missing, State::Writing][pick % 3];
                }
                _ => _ = world.settle(),
            }
        }
        let nodes: Vec<_> = world.cluster.nodes.keys().copied().collect();
        nodes.iter().for_each(|&node| world.report(node));
        world.settle();
        let active = nodes.iter().filter(|&&node| !world.cluster.is_draining(node));
        let active: Vec<_> = active.map(|&node| Replica { node, generation: Generation(0), state: State::Stored }).collect();
        for block in &world.blocks {
            prop_assert_eq!(block.len(), active.len().min(wanted.into()));
            prop_assert_eq!(world.racks(block), world.racks(&active).min(wanted.into()));
            prop_assert!(block.iter().all(|it| it.state == State::Stored && !world.cluster.is_draining(it.node)));
        }
    }
}
