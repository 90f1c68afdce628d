//! Holds jobs back while their queue, or their user in it, has as many running as it may.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use rustc_hash::FxHashMap;
use wasmill_job::JobId;

use crate::amount::Amount;
use crate::job::Job;
use crate::{QueueId, Queues, Scheduler};

#[derive(Debug, Default)]
pub struct Admissions {
    /// In each queue and beneath it.
    running: FxHashMap<QueueId, u32>,
    users: FxHashMap<Key, Record>,
    /// The jobs that wait for a place, each user's in that user's own order.
    lines: BTreeMap<Key, BTreeSet<(Reverse<i32>, JobId, JobId)>>,
    count: u64,
}

/// How a job stands with the limits on running jobs.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Admission {
    /// It is only being checked, which needs no place.
    #[default]
    Unasked,
    Waiting,
    Running,
}

/// A queue and a user.
type Key = (QueueId, String);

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

    pub fn full(&self, queues: &Queues, key @ (queue, _): &Key) -> Option<Full> {
        let of_user = queues.stated(*queue, |it| it.max_running_jobs_per_user).min();
        of_user.filter(|&most| self.users[key].running >= most).map(Full::User).or_else(|| {
            queues.lineage(*queue).find_map(|id| {
                let most = queues[id].settings.max_running_jobs.filter(|&most| self.running_in(id) >= most)?;
                Some(Full::Queue(id, most))
            })
        })
    }

    /// Counts a job in, or with -1 out.
    pub fn tally(&mut self, queues: &Queues, id: JobId, job: &Job, change: i32) {
        let (key, running) =
            ((job.queue, job.terms.user.clone()), change * i32::from(job.admission == Admission::Running));
        if job.admission == Admission::Waiting {
            let (line, place) =
                (self.lines.entry(key.clone()).or_default(), (Reverse(job.terms.priority), job.terms.id, id));
            _ = if change > 0 { line.insert(place) } else { line.remove(&place) };
            _ = line.is_empty() && self.lines.remove(&key).is_some();
        }
        let record = self.users.entry(key).or_default();
        (record.jobs, record.running) =
            (record.jobs.strict_add_signed(change), record.running.strict_add_signed(running));
        for count in queues.lineage(job.queue) {
            let count = self.running.entry(count).or_default();
            *count = count.strict_add_signed(running);
        }
    }

    /// Forgets the users who have no job.
    pub fn tidy(&mut self) {
        self.users.retain(|_, record| record.jobs > 0);
    }

    fn next(&self, queues: &Queues) -> Option<JobId> {
        let open = self.lines.iter().filter(|(key, _)| self.full(queues, key).is_none());
        let turns = open.filter_map(|(key, line)| {
            let (&(priority, number, id), Record { running, last_admitted, .. }) = (line.first()?, self.users[key]);
            let is_lent = queues.stated(key.0, |it| it.priority_across_users).next() == Some(true);
            Some(((if is_lent { priority } else { Reverse(0) }, running, last_admitted, number), id))
        });
        turns.min().map(|(_, id)| id)
    }
}

impl Scheduler {
    /// Lets in as many as there are places for. Users take turns, so one's many jobs do not hold up another's one.
    pub(crate) fn admit(&mut self) {
        while let Some(id) = self.admissions.next(&self.queues) {
            self.set_admission(id, Admission::Running);
            let (job, Admissions { users, count, .. }) = (&self.jobs[&id], &mut self.admissions);
            *count += 1;
            users.entry((job.queue, job.terms.user.clone())).and_modify(|it| it.last_admitted = *count);
            self.declare(id, Amount::default());
        }
    }

    pub(crate) fn set_admission(&mut self, id: JobId, admission: Admission) {
        let job = self.jobs.get_mut(&id).expect("a job that ends stops waiting");
        self.admissions.tally(&self.queues, id, job, -1);
        job.admission = admission;
        self.admissions.tally(&self.queues, id, job, 1);
    }
}
