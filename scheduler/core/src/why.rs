//! Says what keeps a job waiting, and who holds what. Changes nothing.

use wasmill_job::{Held, JobId, Limit, Percent, QueueShare, UserShare, Why};
use wasmill_model::{NodeId, Size, Use, counted};

use crate::admit::{Admission, Full};
use crate::job::{Job, Pool};
use crate::progress::StageProgress;
use crate::shares::{Kind, ShareId};
use crate::{QueueId, Scheduler};

/// How one queue stands.
#[derive(Clone, Debug, Default)]
pub struct Standing {
    /// The jobs in it and beneath it that may run tasks.
    pub running_jobs: u32,
    /// Those that wait for a place.
    pub waiting_jobs: u32,
    /// Its part in each node group, with every user's.
    pub shares: Vec<QueueShare>,
}

impl Scheduler {
    /// What a job is waiting for, if it is known here.
    pub fn why(&self, id: JobId) -> Option<Why> {
        let job = self.jobs.get(&id)?;
        let (queue, running) = (&job.terms.queue, counted(job.attempts.len() as u64, "task"));
        let (limit, detail) = match (job.admission == Admission::Waiting, job.progress.runnable()) {
            (true, _) => match self.admissions.full(&self.queues, &(job.queue, job.terms.user.clone()))? {
                Full::User(most) => (
                    Limit::MaxRunningJobsPerUser,
                    format!(
                        "Queue {queue} runs at most {most} of one user's jobs at once. This one starts when another ends."
                    ),
                ),
                Full::Queue(full, most) => (
                    Limit::MaxRunningJobs,
                    format!(
                        "Queue {} runs at most {most} of its jobs at once. This one waits for its turn.",
                        self.queues.name(full)
                    ),
                ),
            },
            (_, None) if job.progress.waiting() > 0 => (
                Limit::Nodes,
                format!("It has {running} running. The others wait for map output that was lost to be made again."),
            ),
            (_, None) => {
                (Limit::Nothing, format!("Nothing holds it back: it has {running} running, and none waiting."))
            }
            (_, Some((_, stage))) => {
                let (limit, cause) = self.hindrance(job, &self.pools[job.pool], stage);
                (limit, format!("It has {running} running and {} waiting. {cause}", stage.waiting()))
            }
        };
        Some(Why { limit, detail })
    }

    /// How each queue stands, by name.
    pub fn standings(&self) -> Vec<(String, Standing)> {
        let mut all = Vec::from_iter(self.queues.ids().map(|id| {
            let shares =
                self.queues[id].guarantees.iter().map(|(group, guarantee)| self.share_of(id, group, *guarantee));
            let standing =
                Standing { running_jobs: self.admissions.running_in(id), waiting_jobs: 0, shares: shares.collect() };
            (self.queues.name(id).to_owned(), standing)
        }));
        let above_waiting = self
            .jobs
            .values()
            .filter(|job| job.admission == Admission::Waiting)
            .flat_map(|job| self.queues.lineage(job.queue));
        above_waiting.for_each(|queue| all[queue.0].1.waiting_jobs += 1);
        all
    }

    /// The cores and the memory of all nodes: what jobs hold, and what there is.
    pub fn load(&self) -> [(u64, u64); 2] {
        let amounts = self.pools.iter().map(|pool| (pool.shares[crate::shares::ROOT].used, pool.slots.total));
        let (used, total) = amounts.reduce(|a, b| (a.0 + b.0, a.1 + b.1)).unwrap_or_default();
        [(used.cores as u64, total.cores as u64), (used.memory as u64, total.memory as u64)]
    }

    /// The same for each node.
    pub fn node_loads(&self) -> Vec<(NodeId, [Use; 2])> {
        let both = |free: i64, total: i64| Use { used: (total - free) as f64, of: total as f64 };
        let nodes = self.pools.iter().flat_map(|pool| pool.slots.amounts());
        nodes.map(|(id, free, total)| (id, [both(free.cores, total.cores), both(free.memory, total.memory)])).collect()
    }

    fn hindrance(&self, job: &Job, pool: &Pool, stage: &StageProgress) -> (Limit, String) {
        let (shares, need, queue) = (&pool.shares, stage.need, &job.terms.queue);
        let (user, memory) = (shares[job.share].parent.unwrap_or(job.share), Size(need.amount.memory as u64));
        let percent = |fraction: f64| Percent(100.0 * fraction);
        let holds = |id: ShareId| Percent(self.held(pool, id).used_percent);
        let first_own =
            shares.find(user, &mut |first| Some(self.jobs[&first].terms.id)).filter(|&it| it != job.terms.id);
        match shares.capped_by(job.share, need.amount) {
            _ if stage.startable() == 0 => {
                (Limit::MaxRunningTasks, "It asked to run no more at once, with --max-maps or --max-reduces.".into())
            }
            _ if shares.total().cores == 0 => {
                (Limit::Nodes, format!("No node of the node group {} is in touch.", pool.name))
            }
            _ if !pool.slots.has_other_than(&[], need) && pool.slots.has_set_aside(need) => {
                (Limit::Nodes, "The nodes that are large enough for it have been set aside for a minute.".into())
            }
            _ if !pool.slots.has_other_than(&[], need) => {
                (Limit::Nodes, format!("Each needs {memory} of memory, and no node in touch has so much."))
            }
            Some(full) if full == user => {
                let most = percent(shares[full].ceiling);
                (
                    Limit::UserLimitFactor,
                    format!("One user of queue {queue} may hold {most} of the grid, and its user has {}.", holds(full)),
                )
            }
            Some(full) => {
                let (name, most) = (self.queues.name(QueueId(full)), percent(shares[full].ceiling));
                (
                    Limit::MaxCapacity,
                    format!("Queue {name} may hold {most} of the grid at most, and has {}.", holds(full)),
                )
            }
            None if shares.dominant(need.amount) > 1.0 && shares.would_overreach(job.share, need.amount) => (
                Limit::Memory,
                format!(
                    "Each needs {memory} of memory, which is more than is left of its share, so it runs on what others leave idle."
                ),
            ),
            None if pool.slots.with_free_cores().next().is_some() && job.wanting().is_some() => (
                Limit::Memory,
                format!(
                    "Cores are free, but the {memory} of memory that each needs is not, or is being kept for a larger task, or is on nodes where it has failed."
                ),
            ),
            None if shares[user].is_standing => (
                Limit::MinUserPercent,
                format!("Queue {queue} has as many users as can each have its min-user-percent, and they came first."),
            ),
            None => match first_own.filter(|_| job.wanting().is_some() && job.attempts.is_empty()) {
                Some(first) => {
                    (Limit::EarlierJob, format!("Every core is busy, and its user's next goes to job {first}."))
                }
                None => {
                    let (leaf, users) = (job.queue.0, shares[job.queue.0].children.len());
                    let rest = match (shares.is_below_guarantee(leaf), users) {
                        (true, _) => "It gets the next that are free, and takes back whole ones from queues that allow preemption.".into(),
                        (_, 1) => "It can borrow more when other queues leave some idle.".into(),
                        _ => format!("That is shared among {users} users, and this one has {}.", holds(user)),
                    };
                    let (held, guarantee) = (holds(leaf), percent(shares[leaf].weight));
                    (
                        Limit::Cores,
                        format!(
                            "Every core is busy. Queue {queue} has {held} of the grid, and is guaranteed {guarantee}. {rest}"
                        ),
                    )
                }
            },
        }
    }

    fn share_of(&self, queue: QueueId, group: &str, guarantee: f64) -> QueueShare {
        let (guaranteed_percent, max_percent) = (100.0 * guarantee, 100.0 * self.queues[queue].ceiling);
        let mut share =
            QueueShare { node_group: group.into(), guaranteed_percent, max_percent, ..QueueShare::default() };
        if let Some(pool) = self.pools.iter().find(|pool| pool.name == group) {
            share.held = self.held(pool, queue.0);
            for &child in &pool.shares[queue.0].children {
                if let Kind::User { name, .. } = &pool.shares[child].kind {
                    share.users.push(UserShare {
                        user: name.clone(),
                        weight: pool.shares[child].weight,
                        held: self.held(pool, child),
                    });
                }
            }
        }
        share
    }

    fn held(&self, pool: &Pool, id: ShareId) -> Held {
        let (shares, used) = (&pool.shares, pool.shares[id].used);
        let used_percent = 100.0 * shares.dominant(used) / shares.in_cores(1.0).max(1.0);
        Held {
            used_percent,
            cores: used.cores as u64,
            memory: used.memory as u64,
            waiting_tasks: self.waiting_tasks(pool, id),
        }
    }

    fn waiting_tasks(&self, pool: &Pool, id: ShareId) -> u64 {
        match pool.shares[id].kind {
            Kind::Job { id, .. } => self.jobs[&id].progress.runnable().map_or(0, |(_, stage)| stage.waiting() as u64),
            _ => pool.shares[id].children.iter().map(|&child| self.waiting_tasks(pool, child)).sum(),
        }
    }
}
