//! How a grid is shared. A job is written `queue:user wants N`, and then any of `priority`, `gib`, `on` and `at-once`.

use std::collections::BTreeMap;

use wasmill_job::{Limit, Policy};

use super::*;

const GIB: u64 = 1 << 30;
const HALVES: &str = r#"queue = [{ name = "ads", capacity = 50 }, { name = "search", capacity = 50 }]"#;

/// Nodes that stop at once what they are told to.
struct Grid {
    world: World,
    /// Each job's words, by its number.
    jobs: Vec<String>,
    preempted: Vec<AttemptId>,
}

fn queues(policy: &str) -> Result<Queues, String> {
    Queues::new(toml::from_str::<Policy>(policy).unwrap()).map_err(|problem| problem.detail)
}

impl Grid {
    /// One node, with a GiB for each core.
    fn new(cores: u32, policy: &str) -> Grid {
        let mut grid = Grid { world: World::default(), jobs: Vec::new(), preempted: Vec::new() };
        grid.set(policy);
        grid.join(0, cores, cores.into(), DEFAULT_NODE_GROUP);
        grid
    }

    fn join(&mut self, node: u32, cores: u32, gib: u64, group: &str) {
        self.send(Event::NodeJoined(Place(NodeId(node), 0), Capacity { cores, memory: Size(gib * GIB) }, group.into()));
    }

    fn set(&mut self, policy: &str) {
        self.send(Event::QueuesChanged(Arc::new(queues(policy).unwrap())));
    }

    fn send(&mut self, event: Event) {
        self.world.send(event);
        let actions = std::mem::take(&mut self.world.others);
        for (before, action) in [None].into_iter().chain(actions.iter().map(Some)).zip(&actions) {
            match *action {
                Action::Cancel(attempt, _) => {
                    self.preempted.extend(matches!(before, Some(Action::Preempted(_))).then_some(attempt));
                    self.world.running.retain(|running| running.0 != attempt);
                    self.send(Event::AttemptEnded(attempt, End::GridFault));
                }
                Action::StageDone(job) => self.send(Event::JobEnded(job)),
                _ => {}
            }
        }
    }

    fn terms(&self, id: JobId, words: &str) -> Terms {
        let (queue, user) = words.split(' ').next().unwrap().split_once(':').unwrap();
        let (priority, node_group) =
            (after(words, "priority").unwrap_or(0), after(words, "on").unwrap_or(DEFAULT_NODE_GROUP.into()));
        Terms { id, user: user.into(), queue: queue.into(), priority, node_group }
    }

    fn submit(&mut self, jobs: &str) -> &mut Grid {
        for words in jobs.split("; ") {
            let id = JobId(self.jobs.len() as u64);
            self.jobs.push(words.into());
            self.send(Event::TermsSet(id, self.terms(id, words)));
            let (weights, memory) =
                (vec![1; after(words, "wants").unwrap()], Size(GIB * after(words, "gib").unwrap_or(0)));
            self.send(Event::StageAdded(
                id,
                Stage { weights, memory, most_running: after(words, "at-once"), ..Stage::default() },
            ));
        }
        self
    }

    fn wait(&mut self, seconds: f64) -> &mut Grid {
        for _ in 0..(4.0 * seconds) as u32 {
            self.world.now += Duration::from_millis(250);
            self.send(Event::Tick);
        }
        self
    }

    /// Ends so many attempts, each time the oldest.
    fn turn_over(&mut self, attempts: usize) -> &mut Grid {
        for _ in 0..attempts {
            let (attempt, ..) = self.world.running.remove(0);
            self.send(Event::AttemptEnded(attempt, End::Done(0)));
        }
        self
    }

    /// How many attempts each job has running.
    fn held(&self) -> Vec<usize> {
        let of = |job| self.world.running.iter().filter(|running| running.1.job == JobId(job)).count();
        (0..self.jobs.len() as u64).map(of).collect()
    }

    fn why(&self, job: u64) -> Limit {
        self.world.scheduler.why(JobId(job)).unwrap().limit
    }
}

fn after<T: std::str::FromStr>(words: &str, name: &str) -> Option<T> {
    words.split(' ').skip_while(|word| *word != name).nth(1)?.parse().ok()
}

/// The same shares must come about by preemption within two seconds, and stay as tasks come and go.
#[track_caller]
fn check(cores: u32, policy: &str, jobs: &str, expected: &[usize]) -> Grid {
    let mut grid = Grid::new(cores, policy);
    assert_eq!(grid.submit(jobs).wait(2.0).held(), expected, "after two seconds");
    let taken = grid.preempted.len();
    assert_eq!(grid.wait(10.0).turn_over(3 * expected.iter().sum::<usize>()).wait(10.0).held(), expected, "later");
    assert_eq!(grid.preempted.len(), taken, "the shares did not come to rest");
    grid
}

fn one(settings: &str) -> String {
    format!("queue = [{{ name = 'q', {settings} }}]")
}

#[test]
fn one_user_may_fill_an_idle_grid_and_an_owner_takes_its_share_back() {
    check(10, HALVES, "ads:ada wants 99", &[10]);
    let grid = check(10, HALVES, "ads:ada wants 99; search:bob wants 99", &[5, 5]);
    assert_eq!(grid.preempted, (5..10).rev().map(AttemptId).collect::<Vec<_>>(), "the newest go first, and no more");
    assert_eq!(grid.why(0), Limit::Cores);
}

#[test]
fn what_is_idle_is_lent_in_proportion_to_the_guarantees() {
    let policy =
        r#"queue = [{ name = "a", capacity = 10 }, { name = "b", capacity = 30 }, { name = "c", capacity = 60 }]"#;
    let mut grid = Grid::new(100, policy);
    assert_eq!(grid.submit("a:ada wants 999; b:bob wants 999").wait(2.0).held(), [70, 30]);
    assert_eq!(grid.turn_over(200).held(), [25, 75]);
}

#[test]
fn a_child_of_50_at_most_50_in_a_parent_of_40_at_most_60_has_20_and_at_most_30() {
    let policy = r#"queue = [
        { name = "p", capacity = 40, max-capacity = 60 }, { name = "other" },
        { name = "p.c", capacity = 50, max-capacity = 50 }, { name = "p.d", capacity = 50 },
    ]"#;
    assert_eq!(check(100, policy, "p.c:ada wants 999", &[30]).why(0), Limit::MaxCapacity);
    check(100, policy, "p.d:ada wants 999", &[60]);
    check(100, policy, "other:eve wants 999; p.d:bob wants 999; p.c:ada wants 999", &[60, 20, 20]);
    // Its parent is at its most, so it must take from its sibling though cores are idle.
    assert_eq!(Grid::new(100, policy).submit("p.d:bob wants 999; p.c:ada wants 999").wait(2.0).held(), [40, 20]);
}

#[test]
fn a_parent_gets_back_what_it_lent_before_its_children_take_from_each_other() {
    let policy = r#"queue = [{ name = "p", capacity = 40 }, { name = "q" }, { name = "p.x" }, { name = "p.y" }]"#;
    let mut grid = Grid::new(100, policy);
    assert_eq!(grid.submit("q:eve wants 70; p.y:bob wants 30; p.x:ada wants 99").wait(2.0).held(), [60, 20, 20]);
    assert_eq!(grid.preempted.len(), 20);
}

#[test]
fn at_a_minimum_user_percent_of_25_a_fifth_user_waits() {
    let users = ["q:a wants 999", "q:b wants 999", "q:c wants 999", "q:d wants 999", "q:e wants 999"];
    for expected in [&[60, 60][..], &[40; 3], &[30; 4], &[30, 30, 30, 30, 0]] {
        let grid = check(120, &one("min-user-percent = 25"), &users[..expected.len()].join("; "), expected);
        assert!(expected.len() < 5 || grid.why(4) == Limit::MinUserPercent);
    }
    check(120, &one(""), &users.join("; "), &[24; 5]);
    let mut grid = Grid::new(10, &one("min-user-percent = 100"));
    assert_eq!(grid.submit("q:a wants 4; q:b wants 99").held(), [4, 6], "what the first leaves is not idle");
}

#[test]
fn weights_of_one_and_a_half_one_and_one_share_70_as_30_20_and_20() {
    check(70, &one("weights = { a = 1.5 }"), "q:b wants 999; q:c wants 999; q:a wants 999", &[20, 20, 30]);
}

#[test]
fn a_user_limit_factor_counts_in_guarantees() {
    let policy = r#"queue = [{ name = "q", capacity = 20, user-limit-factor = 1.5 }, { name = "idle" }]"#;
    assert_eq!(check(100, policy, "q:a wants 999; q:b wants 999", &[30, 30]).why(1), Limit::UserLimitFactor);
}

#[test]
fn shares_go_by_the_dominant_resource() {
    // The example of the paper that named it: 9 cores and 18 GB, and tasks of 4 GB against tasks that want cores.
    let mut grid = Grid { world: World::default(), jobs: Vec::new(), preempted: Vec::new() };
    grid.set(HALVES);
    grid.submit("ads:ada wants 99 gib 4; search:bob wants 99 gib 0").join(0, 9, 18, DEFAULT_NODE_GROUP);
    assert_eq!(grid.wait(5.0).turn_over(30).held(), [3, 6]);
}

#[test]
fn a_priority_orders_only_its_users_own_jobs_unless_the_queue_says_otherwise() {
    let jobs = "q:ada wants 99; q:bob wants 99; q:bob wants 99 priority 5; q:bob wants 99";
    for (settings, expected) in [("", [6, 0, 6, 0]), ("priority-across-users = true", [0, 0, 12, 0])] {
        let mut grid = Grid::new(12, &one(settings));
        assert_eq!(grid.submit(jobs).wait(2.0).turn_over(24).wait(5.0).held(), expected);
        assert_eq!(grid.why(3), Limit::EarlierJob);
    }
}

#[test]
fn one_users_jobs_go_oldest_first_or_share_fairly() {
    for (settings, expected) in [("", [12, 0, 0]), ("order = 'fair'", [4, 4, 4])] {
        let mut grid = Grid::new(12, &one(settings));
        assert_eq!(grid.submit("q:a wants 99; q:a wants 99; q:a wants 99").turn_over(24).held(), expected);
    }
}

#[test]
fn preemption_waits_out_its_grace_and_spares_a_queue_that_has_it_off() {
    let mut grid = Grid::new(4, HALVES);
    assert_eq!(grid.submit("ads:ada wants 99; search:bob wants 99").wait(0.25).held(), [4, 0]);
    let mut grid = Grid::new(4, &HALVES.replace(r#""ads","#, r#""ads", preemption = false,"#));
    assert_eq!(grid.submit("ads:ada wants 99; search:bob wants 99; ads:eve wants 9").wait(60.0).held(), [4, 0, 0]);
    assert_eq!(grid.turn_over(4).held(), [1, 2, 1]);
}

#[test]
fn preemption_frees_the_memory_of_a_large_task_on_one_node() {
    let mut grid = Grid::new(8, HALVES);
    grid.join(1, 8, 8, DEFAULT_NODE_GROUP);
    assert_eq!(grid.submit("ads:ada wants 99 gib 1; search:bob wants 1 gib 5").wait(2.0).held(), [11, 1]);
    assert_eq!(grid.preempted.len(), 5);
}

#[test]
fn a_guarantee_of_less_than_a_task_is_still_served() {
    let policy = r#"queue = [{ name = "small", capacity = 10, max-capacity = 10 }, { name = "large" }]"#;
    let mut grid = Grid::new(1, policy);
    assert_eq!(grid.submit("large:bob wants 99; small:ada wants 3").wait(5.0).turn_over(7).held(), [1, 0]);
    assert!(!grid.world.scheduler.has(JobId(1)) && grid.preempted.is_empty(), "the small queue's job has finished");
    check(2, policy, "large:bob wants 99; small:ada wants 99", &[1, 1]);
}

#[test]
fn small_tasks_do_not_starve_a_large_one_and_use_what_it_will_not_need() {
    let mut grid = Grid::new(8, &one("preemption = false"));
    grid.submit("q:ada wants 999 gib 1; q:bob wants 1 gib 6").wait(2.0);
    assert_eq!(grid.turn_over(5).held(), [5, 0]);
    assert_eq!(grid.why(1), Limit::Memory);
    assert_eq!(grid.turn_over(3).held(), [2, 1]);
}

#[test]
fn a_task_that_is_larger_than_its_share_runs_only_on_what_others_leave_idle() {
    for (policy, queues) in [(one(""), ["q", "q"]), (HALVES.into(), ["ads", "search"])] {
        let mut grid = Grid::new(8, &policy);
        let jobs = format!("{}:ada wants 1 gib 8; {}:bob wants 40 gib 1", queues[0], queues[1]);
        assert_eq!(grid.submit(&jobs).wait(2.0).held(), [0, 8]);
        assert_eq!((grid.turn_over(20).wait(5.0).held(), grid.why(0)), (vec![0, 8], Limit::Memory));
        assert_eq!((grid.turn_over(20).held(), grid.preempted.len()), (vec![1, 0], 1));
    }
}

#[test]
fn room_that_is_kept_for_a_large_task_gives_way_to_a_guarantee() {
    let mut grid = Grid::new(8, "queue = [{ name = 'a' }, { name = 'b' }, { name = 'c' }]");
    grid.submit("a:ada wants 1 gib 1; b:bob wants 1 gib 8").wait(2.0);
    assert_eq!(grid.submit("c:eve wants 99 gib 1").wait(1.0).held(), [1, 0, 7]);
}

#[test]
fn many_queues_with_less_than_a_task_each_do_not_keep_a_large_one_from_its_guarantee() {
    let small = Vec::from_iter((0..10).map(|number| format!("{{ name = 'q{number}' }}"))).join(", ");
    let mut grid = Grid::new(10, &format!("queue = [{{ name = 'large', capacity = 50 }}, {small}]"));
    (0..10).for_each(|number| _ = grid.submit(&format!("q{number}:ada wants 1")));
    assert_eq!(grid.submit("large:bob wants 99").wait(2.0).held()[10], 5);
    assert_eq!(grid.wait(10.0).preempted.len(), 5);
}

#[test]
fn queues_that_cannot_have_their_guarantees_share_what_there_is() {
    let mut grid =
        Grid::new(100, "queue = [{ name = 'h', capacity = 20, preemption = false }, { name = 'a' }, { name = 'b' }]");
    grid.submit("a:ada wants 20; h:eve wants 80; a:ada wants 999; b:bob wants 999");
    assert_eq!(grid.turn_over(20).held(), [0, 80, 10, 10]);
}

#[test]
fn a_user_of_little_weight_holds_up_no_other_and_a_priority_keeps_what_it_has() {
    let mut grid = Grid::new(8, &one("weights = { a = 0.1 }"));
    assert_eq!(grid.submit("q:b wants 99; q:a wants 99; q:c wants 99").wait(2.0).held(), [4, 0, 4]);
    let mut grid = Grid::new(12, &one("priority-across-users = true"));
    assert_eq!(grid.submit("q:ada wants 12 priority 5; q:bob wants 9").wait(5.0).held(), [12, 0]);
}

#[test]
fn a_seat_goes_with_the_job_that_won_it() {
    let mut grid = Grid::new(2, &one("min-user-percent = 100"));
    assert_eq!(grid.submit("q:a wants 2; q:b wants 99; q:a wants 99").turn_over(2).wait(1.0).held(), [0, 2, 0]);
}

#[test]
fn jobs_past_the_running_limits_wait_and_users_take_turns() {
    let mut grid = Grid::new(9, &one("max-running-jobs = 2, max-running-jobs-per-user = 1"));
    grid.submit("q:ada wants 1; q:ada wants 1; q:ada wants 1 priority 1; q:bob wants 1; q:eve wants 1");
    assert_eq!(grid.held(), [1, 0, 0, 1, 0]);
    assert_eq!(
        [grid.why(1), grid.why(4), grid.why(0)],
        [Limit::MaxRunningJobsPerUser, Limit::MaxRunningJobs, Limit::Nothing]
    );
    assert_eq!(grid.turn_over(1).held(), [0, 0, 0, 1, 1]);
    assert_eq!(grid.turn_over(1).held(), [0, 0, 1, 0, 1]);
}

#[test]
fn a_job_runs_no_more_tasks_at_once_than_it_asked_to() {
    assert_eq!(check(10, &one(""), "q:ada wants 99 at-once 3; q:ada wants 99", &[3, 7]).why(0), Limit::MaxRunningTasks);
}

#[test]
fn each_node_group_is_shared_by_its_own_capacities() {
    let policy = r#"queue = [
        { name = "ml", held-to = "gpu", node-group-capacity = { gpu = 75 } }, { name = "etl", node-groups = ["gpu"] },
    ]"#;
    let mut grid = Grid::new(4, policy);
    assert_eq!(grid.submit("etl:bob wants 99 on gpu; ml:ada wants 99 on gpu; etl:bob wants 99").held(), [0, 0, 4]);
    assert_eq!(grid.why(1), Limit::Nodes);
    grid.join(1, 8, 8, "gpu");
    assert_eq!(grid.wait(2.0).held(), [2, 6, 4]);
    assert!(grid.world.running.iter().all(|running| (running.1.job == JobId(2)) == (running.2 == NodeId(0))));
}

#[test]
fn a_new_policy_and_a_move_hold_for_what_is_running() {
    let mut grid = check(10, HALVES, "ads:ada wants 999; search:bob wants 999; search:bob wants 999", &[5, 5, 0]);
    grid.set(r#"queue = [{ name = "ads", capacity = 20 }, { name = "new", capacity = 40 }, { name = "search" }]"#);
    grid.send(Event::TermsSet(JobId(2), grid.terms(JobId(2), "new:bob")));
    assert_eq!(grid.wait(2.0).held(), [2, 4, 4]);
}

#[test]
fn failed_and_killed_attempts_are_charged_and_preempted_lost_and_copied_ones_are_not() {
    let fuel = |steps: &dyn Fn(&mut World)| {
        let mut world = World::with_nodes(&[0, 0]);
        world.add(&[1], true);
        world.send(Event::Burnt(AttemptId(0), 7));
        steps(&mut world);
        (world.meter.charged.fuel, world.meter.burning)
    };
    let rerun = |world: &mut World, end| {
        world.send(Event::Burnt(world.running.last().unwrap().0, 100));
        world.end(world.running.len() - 1, end);
    };
    assert_eq!(fuel(&|_| {}), (0, 7));
    assert_eq!(fuel(&|world| _ = world.end(0, End::TenantFault)), (7, 0));
    assert_eq!(fuel(&|world| world.send(Event::JobEnded(JOB))), (7, 0));
    assert_eq!(fuel(&|world| world.send(Event::NodeLost(NodeId(0)))), (0, 0));
    assert_eq!(fuel(&|world| (world.end(0, End::GridFault), rerun(world, End::Done(0))).1), (100, 0));
    assert_eq!(fuel(&|world| (world.wait(60), rerun(world, End::Done(0))).1), (100, 0), "a copy won");
    let outlive = |world: &mut World| {
        world.wait(60);
        world.send(Event::Burnt(world.running.last().unwrap().0, 100));
        world.end(0, End::GridFault);
    };
    assert_eq!(fuel(&outlive), (0, 100), "a copy that is left alone counts against budgets");
    let lose_output = |world: &mut World| {
        world.finish_all();
        world.add(&[1], false);
        world.end(0, End::SegmentLost(0));
        rerun(world, End::Done(0));
    };
    assert_eq!(fuel(&lose_output), (7, 0));

    let mut grid = Grid::new(2, HALVES);
    grid.submit("ads:ada wants 2; search:bob wants 1").send(Event::Burnt(AttemptId(1), 7));
    assert_eq!((grid.wait(1.0).held(), grid.world.meter), (vec![1, 1], Meter::default()));
    let cost = grid.wait(2.0).turn_over(1).world.meter.charged;
    assert_eq!(cost, Cost { fuel: 0, core_seconds: 3.0, memory_gib_seconds: 0.0 });
}

#[test]
fn a_wrong_policy_is_refused_with_its_reason() {
    for (policy, reason) in [
        ("{ name = 'a', capacity = 60 }, { name = 'b', capacity = 30 }", "beneath root add up to 90% (a 60%, b 30%)"),
        ("{ name = 'a', capacity = 60 }, { name = 'b', capacity = 50 }, { name = 'c' }", "add up to 110%"),
        ("{ name = 'a', capacity = 60, max-capacity = 50 }", "queue a: its capacity of 60% is above"),
        ("{ name = 'a.b' }", "queue a.b is beneath a, and there is no such queue"),
        ("{ name = 'a' }, { name = 'root.A' }", "queue a is there twice"),
        ("{ name = 'a b' }", "cannot be a name"),
        ("{ name = 'root' }", "at least one queue"),
        (
            "{ name = 'root', max-fuel = '1G' }, { name = 'a', default-fuel = '2G' }",
            "default-fuel of 2G is above the max-fuel of 1G",
        ),
        ("{ name = 'a', weights = { ada = 0 } }", "weights and factors"),
        ("{ name = 'a', max-running-jobs = 0 }", "stop it instead"),
        ("{ name = 'a', node-group-capacity = { gpu = 100 } }", "may not use it"),
        ("{ name = 'a', held-to = 'gpu' }, { name = 'a.b', held-to = 'cpu' }", "held to the node group gpu"),
        ("{ name = 'a' }, { name = 'a.b' }]\nmapping = [{ who = '*', queue = 'a' }", "only holds other queues"),
    ] {
        let refusal = queues(&format!("queue = [{policy}]")).unwrap_err();
        assert!(refusal.contains(reason), "{policy}: {refusal}");
    }
    let thirds = queues(
        "queue = [{ name = 'a', capacity = 33.3 }, { name = 'b', capacity = '33.3%' }, { name = 'c', capacity = 33.3 }]",
    );
    assert!(thirds.is_ok());
}

#[test]
fn grants_are_inherited_and_the_first_mapping_wins() {
    let queues = queues(
        r#"queue = [{ name = "ads", submit = ["sales"], admins = ["ada"] }, { name = "ads.etl" }, { name = "ads.old", stopped = true },
                    { name = "default", submit = ["*"] }]
           mapping = [{ who = "bob", queue = "default" }, { who = "sales", queue = "ads.etl" }]"#,
    )
    .unwrap();
    let choose = |names: &[&str], named| {
        let names: Vec<_> = names.iter().map(|name| name.to_string()).collect();
        queues
            .choose(named, Applicant { names: &names, is_admin: false })
            .map(|id| queues.name(id))
            .map_err(|it| it.reason)
    };
    use wasmill_model::Reason::{Conflict, Forbidden, Invalid};
    assert_eq!([choose(&["bob", "sales"], None), choose(&["eve", "sales"], None)], [Ok("default"), Ok("ads.etl")]);
    assert_eq!([choose(&["eve"], None), choose(&["eve"], Some("ads.etl"))], [Ok("default"), Err(Forbidden)]);
    assert_eq!(
        ["root.ADS.etl", "ads.old", "ads"].map(|name| choose(&["ada"], Some(name))),
        [Ok("ads.etl"), Err(Conflict), Err(Invalid)]
    );
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 300, rng_seed: prop::test_runner::RngSeed::Fixed(1), ..Default::default() })]

    #[test]
    fn whoever_comes_when_each_queue_has_its_guarantee_in_two_seconds_and_no_core_idles(
        cores in 1u32..60,
        (a, x) in (0u32..=100, 0u32..=100),
        jobs in prop::collection::vec((0usize..3, 0u32..3, 1usize..40, 0u32..3), 1..8),
    ) {
        let policy = format!("queue = [{{ name = 'a', capacity = {a} }}, {{ name = 'b' }}, {{ name = 'a.x', capacity = {x} }}, {{ name = 'a.y' }}]");
        let (mut grid, names, mut wanted) = (Grid::new(cores, &policy), ["a.x", "a.y", "b"], [0; 3]);
        for &(queue, user, tasks, pause) in &jobs {
            grid.submit(&format!("{}:u{user} wants {tasks}", names[queue])).wait(pause.into());
            wanted[queue] += tasks;
        }
        let mut held = BTreeMap::<_, usize>::new();
        jobs.iter().zip(grid.wait(2.0).held()).for_each(|(job, count)| *held.entry(job.0).or_default() += count);
        prop_assert_eq!(held.values().sum::<usize>(), wanted.iter().sum::<usize>().min(cores as usize));
        for (queue, held) in held {
            let guarantee = (cores * [a * x, a * (100 - x), (100 - a) * 100][queue] / 10_000) as usize;
            prop_assert!(held >= guarantee.min(wanted[queue]), "{} has {held}", names[queue]);
        }
        let taken = grid.preempted.len();
        prop_assert_eq!(grid.wait(10.0).preempted.len(), taken);
    }
}
