//! Holds jobs back while their queue, or their user in it, has as many running as it may.

use std::cmp::Reverse;
use std::collections::BTreeSet;

use rustc_hash::FxHashMap;
use wasmill_job::JobId;

use crate::amount::Amount;
use crate::job::Job;
use crate::{QueueId, Queues, Scheduler};

#[derive(Debug, Default)]
pub struct Admissions {
    pub waiting: BTreeSet<JobId>,
    /// In each queue and beneath it.
    running: FxHashMap<QueueId, u32>,
    users: FxHashMap<(QueueId, String), Record>,
    count: u64,
}

/// One user's jobs in one queue.
#[derive(Clone, Copy, Debug, Default)]
struct Record {
    jobs: u32,
    running: u32,
    last_admitted: u64,
}

/// A limit that has been reached: whose it is, and how many it allows.
pub enum Full {
    Queue(QueueId, u32),
    User(u32),
}

impl Admissions {
    pub fn running_in(&self, queue: QueueId) -> u32 {
        self.running.get(&queue).copied().unwrap_or(0)
    }

    pub fn full(&self, queues: &Queues, job: &Job) -> Option<Full> {
        let of_user = queues.stated(job.queue, |it| it.max_running_jobs_per_user).min();
        of_user.filter(|&most| self.record(job).running >= most).map(Full::User).or_else(|| {
            queues.lineage(job.queue).find_map(|id| {
                let most = queues[id].settings.max_running_jobs.filter(|&most| self.running_in(id) >= most)?;
                Some(Full::Queue(id, most))
            })
        })
    }

    /// Counts a job in, or with -1 out.
    pub fn tally(&mut self, queues: &Queues, job: &Job, change: i32) {
        let key = (job.queue, job.terms.user.clone());
        let (record, running) = (self.users.entry(key.clone()).or_default(), change * i32::from(job.is_admitted));
        (record.jobs, record.running) =
            (record.jobs.strict_add_signed(change), record.running.strict_add_signed(running));
        if record.jobs == 0 {
            self.users.remove(&key);
        }
        for count in queues.lineage(job.queue) {
            let count = self.running.entry(count).or_default();
            *count = count.strict_add_signed(running);
        }
    }

    fn record(&self, job: &Job) -> Record {
        self.users.get(&(job.queue, job.terms.user.clone())).copied().unwrap_or_default()
    }
}

impl Scheduler {
    /// Lets in as many as there are places for. Users take turns, so one's many jobs do not hold up another's one.
    pub(crate) fn admit(&mut self) {
        while let Some(id) = self.next_to_admit() {
            let (job, admissions) =
                (self.jobs.get_mut(&id).expect("a job that ends stops waiting"), &mut self.admissions);
            admissions.waiting.remove(&id);
            admissions.tally(&self.queues, job, -1);
            job.is_admitted = true;
            admissions.tally(&self.queues, job, 1);
            admissions.count += 1;
            admissions
                .users
                .entry((job.queue, job.terms.user.clone()))
                .and_modify(|it| it.last_admitted = admissions.count);
            self.declare(id, Amount::default());
        }
    }

    fn next_to_admit(&self) -> Option<JobId> {
        let (admissions, queues) = (&self.admissions, &self.queues);
        let waiting = || admissions.waiting.iter().map(|id| (*id, &self.jobs[id]));
        let turn = |(_, job): &(JobId, &Job)| {
            let is_lent = queues.stated(job.queue, |it| it.priority_across_users).next() == Some(true);
            let Record { running, last_admitted, .. } = admissions.record(job);
            (Reverse(if is_lent { job.terms.priority } else { 0 }), running, last_admitted, job.terms.id)
        };
        let (_, first) = waiting().filter(|(_, job)| admissions.full(queues, job).is_none()).min_by_key(turn)?;
        let own = waiting().filter(|(_, job)| (job.queue, &job.terms.user) == (first.queue, &first.terms.user));
        own.min_by_key(|(_, job)| (Reverse(job.terms.priority), job.terms.id)).map(|(id, _)| id)
    }
}
