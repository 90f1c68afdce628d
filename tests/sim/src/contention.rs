//! A large grid that always has more work than cores: how fast the real scheduler places tasks, and how fairly.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::ops::RangeInclusive;
use std::sync::Arc;
use std::time::{Duration, Instant};

use wasmill_core::{Action, Capacity, End, Event, Place, Queues, Scheduler, Stage, Terms};
use wasmill_job::{AttemptId, DEFAULT_NODE_GROUP, Percent, Policy, QueueSettings};
use wasmill_model::{JobId, NodeId, Size};

use crate::dice::Dice;
use crate::world::Millis;

const NODE: Capacity = Capacity { cores: 16, memory: Size::mib(64 << 10) };
const NODES_IN_RACK: u32 = 40;
const USERS_IN_QUEUE: u64 = 5;
const TASK_TIME: RangeInclusive<Millis> = 5_000..=60_000;
const TICK: Millis = 250;
/// From the order to stop an attempt, to its report.
const STOPPING_TIME: Millis = 20;

/// How fast tasks were placed.
#[derive(Debug)]
pub struct Rate {
    /// How many were timed.
    pub placements: u64,
    /// In real time, with the ends of attempts, new jobs, ticks and the simulation's own work.
    pub seconds: f64,
    /// The fewest tasks that were waiting at any tick meanwhile.
    pub least_waiting: u64,
}

/// How fairly the grid was shared, from two seconds after every queue had work.
#[derive(Debug, Default)]
pub struct Fairness {
    /// The most that any queue held below its guarantee at any tick, as a fraction of that.
    pub most_below: f64,
    /// The same above it.
    pub most_above: f64,
    /// The least that was in use at any tick, of cores or of memory, whichever was scarcer.
    pub least_use: f64,
    /// The longest that any user had no task running, at any time. Every user always has some waiting.
    pub longest_wait: Duration,
    /// Since every queue had work: how many attempts were preempted, and how many were started.
    pub preempted: (u64, u64),
}

struct Job {
    leaf: usize,
    user: u64,
    /// When none is left, its user submits the next.
    unstarted: u64,
}

struct Grid {
    scheduler: Scheduler,
    dice: Dice,
    now: Millis,
    nodes: u32,
    leaves: Vec<String>,
    /// The MiB that the tasks of each leaf need.
    sizes: Vec<u64>,
    ends: BinaryHeap<Reverse<(Millis, AttemptId)>>,
    /// By their numbers.
    jobs: Vec<Job>,
    /// For each user of each leaf that has work: how many tasks run, and when one last ended.
    users: Vec<Option<(u32, Millis)>>,
    waiting: u64,
    started: u64,
    preempted: u64,
    longest_wait: Millis,
    job_tasks: RangeInclusive<u64>,
    actions: Vec<Action>,
}

/// Times so many placements on nodes of 16 cores, with `fan`³ queues and at least so many tasks waiting.
pub fn rate(nodes: u32, fan: u32, waiting: u64, placements: u64) -> Rate {
    let mut grid = Grid::new(1, nodes, &[fan; 3], &[512, 1024, 2048]);
    // By the time that it is timed each user's job is partly done, and this leaves a little more than is asked.
    let each = (2 * (waiting + u64::from(nodes * NODE.cores))).div_ceil(grid.leaves.len() as u64 * USERS_IN_QUEUE);
    grid.job_tasks = each / 2..=3 * each / 2;
    (0..grid.leaves.len()).for_each(|leaf| grid.wake(leaf));
    (0..*TASK_TIME.end() / TICK).for_each(|_| grid.run_to_tick());
    let (started, before, mut least_waiting) = (Instant::now(), grid.started, u64::MAX);
    while grid.started < before + placements {
        grid.run_to_tick();
        least_waiting = least_waiting.min(grid.waiting);
    }
    Rate { placements: grid.started - before, seconds: started.elapsed().as_secs_f64(), least_waiting }
}

/// A third of the queues borrow the whole grid for a minute. Then all have work, for so long.
pub fn fairness(seed: u64, nodes: u32, fans: &[u32], task_mib: &[u64], length: Duration) -> Fairness {
    let (mut grid, mut found) =
        (Grid::new(seed, nodes, fans, task_mib), Fairness { least_use: 1.0, ..Fairness::default() });
    (0..grid.leaves.len()).step_by(3).for_each(|leaf| grid.wake(leaf));
    (0..60_000 / TICK).for_each(|_| grid.run_to_tick());
    (grid.preempted, grid.started) = (0, 0);
    (0..grid.leaves.len()).filter(|leaf| leaf % 3 != 0).for_each(|leaf| grid.wake(leaf));
    for tick in 1..=length.as_millis() as Millis / TICK {
        grid.run_to_tick();
        let [cores, memory] = grid.scheduler.load().map(|(used, total)| used as f64 / total as f64);
        if tick * TICK >= 2000 {
            found.least_use = found.least_use.min(cores.max(memory));
            for share in grid.scheduler.standings().into_iter().flat_map(|(_, standing)| standing.shares) {
                let ratio = share.held.used_percent / share.guaranteed_percent;
                (found.most_below, found.most_above) =
                    (found.most_below.max(1.0 - ratio), found.most_above.max(ratio - 1.0));
            }
        }
    }
    let still = grid.users.iter().flatten().filter(|user| user.0 == 0).map(|user| grid.now - user.1);
    let longest_wait = Duration::from_millis(still.fold(grid.longest_wait, Millis::max));
    Fairness { longest_wait, preempted: (grid.preempted, grid.started), ..found }
}

impl Grid {
    /// With a tree of queues that has so many beneath each at each level, of uneven capacities.
    fn new(seed: u64, nodes: u32, fans: &[u32], task_mib: &[u64]) -> Grid {
        let (mut dice, mut queue, mut leaves) = (Dice::new(seed), Vec::new(), vec![String::new()]);
        for &fan in fans {
            for parent in std::mem::take(&mut leaves) {
                let parts: Vec<_> = (0..fan).map(|_| dice.within(2..=4) as f64).collect();
                for (child, part) in parts.iter().enumerate() {
                    let name = format!("{parent}.q{child}").trim_start_matches('.').to_owned();
                    let capacity = Some(Percent(100.0 * part / parts.iter().sum::<f64>()));
                    queue.push(QueueSettings { capacity, ..QueueSettings::named(&name) });
                    leaves.push(name);
                }
            }
        }
        let queues = Queues::new(Policy { queue, mapping: Vec::new() }).expect("the capacities add up");
        let sizes = leaves.iter().map(|_| dice.one_of(task_mib)).collect();
        let (scheduler, now, ends, jobs, waiting, started, preempted, longest_wait, actions) = Default::default();
        let (job_tasks, users) = (100..=2000, vec![None; leaves.len() * USERS_IN_QUEUE as usize]);
        let mut grid = Grid {
            scheduler,
            dice,
            now,
            nodes,
            leaves,
            sizes,
            ends,
            jobs,
            waiting,
            started,
            preempted,
            longest_wait,
            job_tasks,
            users,
            actions,
        };
        grid.send(Event::QueuesChanged(Arc::new(queues)));
        (0..nodes).for_each(|node| grid.send(Event::NodeJoined(place(node), NODE, DEFAULT_NODE_GROUP.into())));
        grid
    }

    fn wake(&mut self, leaf: usize) {
        for user in 0..USERS_IN_QUEUE {
            self.users[leaf * USERS_IN_QUEUE as usize + user as usize] = Some((0, self.now));
            self.submit(leaf, user);
        }
    }

    /// Counts one more task of a job's user as running, or one fewer.
    fn count(&mut self, job: JobId, change: i32) {
        let Job { leaf, user, .. } = self.jobs[job.0 as usize];
        let (running, since) = self.users[leaf * USERS_IN_QUEUE as usize + user as usize].get_or_insert_default();
        self.longest_wait = self.longest_wait.max(if *running == 0 { self.now - *since } else { 0 });
        (*running, *since) = (running.strict_add_signed(change), self.now);
    }

    /// Each task's input is on three nodes.
    fn submit(&mut self, leaf: usize, user: u64) {
        let (id, tasks) = (JobId(self.jobs.len() as u64), self.dice.within(self.job_tasks.clone()));
        let weights = (0..tasks).map(|_| self.dice.within(1..=128 << 20)).collect();
        let places =
            (0..tasks).map(|_| (0..3).map(|_| place(self.dice.index(self.nodes as usize) as u32)).collect()).collect();
        self.jobs.push(Job { leaf, user, unstarted: tasks });
        self.waiting += tasks;
        self.send(Event::TermsSet(
            id,
            Terms { id, user: format!("u{leaf}-{user}"), queue: self.leaves[leaf].clone(), ..Terms::default() },
        ));
        self.send(Event::StageAdded(
            id,
            Stage { weights, places, memory: Size::mib(self.sizes[leaf]), ..Stage::default() },
        ));
    }

    fn run_to_tick(&mut self) {
        let tick = self.now + TICK;
        while let Some(&Reverse((at, attempt))) = self.ends.peek().filter(|end| end.0.0 < tick) {
            self.ends.pop();
            self.now = at;
            self.scheduler.task_of(attempt).into_iter().for_each(|(task, _)| self.count(task.job, -1));
            self.send(Event::Burnt(attempt, 1));
            self.send(Event::AttemptEnded(attempt, End::Done(0)));
        }
        self.now = tick;
        self.send(Event::Tick);
    }

    fn send(&mut self, event: Event) {
        let (mut actions, mut drained, mut done) = (std::mem::take(&mut self.actions), Vec::new(), Vec::new());
        self.scheduler.handle(Duration::from_millis(self.now), event, &mut actions);
        for action in actions.drain(..) {
            match action {
                Action::Start(attempt, task, _) => {
                    self.ends.push(Reverse((self.now + self.dice.within(TASK_TIME), attempt)));
                    (self.started, self.waiting) = (self.started + 1, self.waiting - 1);
                    self.count(task.job, 1);
                    let job = &mut self.jobs[task.job.0 as usize];
                    drained.extend((job.unstarted == 1).then_some((job.leaf, job.user)));
                    job.unstarted = job.unstarted.saturating_sub(1);
                }
                Action::Preempted(task) => {
                    (self.preempted, self.waiting) = (self.preempted + 1, self.waiting + 1);
                    self.count(task.job, -1);
                    let left = &mut self.jobs[task.job.0 as usize].unstarted;
                    *left += u64::from(*left > 0);
                }
                Action::Cancel(attempt, _) => self.ends.push(Reverse((self.now + STOPPING_TIME, attempt))),
                Action::StageDone(job) => done.push(job),
                _ => {}
            }
        }
        self.actions = actions;
        drained.into_iter().for_each(|(leaf, user)| self.submit(leaf, user));
        done.into_iter().for_each(|job| self.send(Event::JobEnded(job)));
    }
}

fn place(node: u32) -> Place {
    Place(NodeId(node), (node / NODES_IN_RACK).into())
}
