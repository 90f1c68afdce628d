//! Gives a straggler a second attempt, on a core that nothing else wants, if that is likely to finish first.

use std::time::Duration;

use crate::{Action, Scheduler, Timestamp};

/// A copy must be expected to save this many seconds, and a third of the time.
const WORTH_SECONDS: f64 = 2.0;
const WORTH_FACTOR: f64 = 1.5;
/// What a task is taken to need while neither it nor any other of its stage has shown a pace.
const UNKNOWN_SECONDS: f64 = 4.0;
/// A sound attempt may be silent this long between reports. Early in a task, counting that would halve its pace.
const REPORT_GAP: Duration = Duration::from_secs(1);
/// Of a job's running attempts, at most one in so many is a copy, and at least one may be.
const ONE_IN: usize = 10;

/// How one attempt is getting on.
#[derive(Clone, Copy, Debug)]
pub struct Pace {
    began: Timestamp,
    done: u64,
    heard: Timestamp,
    /// The most weight a second that it has averaged. A job of one task has nothing else to be judged by.
    best: f64,
}

impl Pace {
    pub fn new(now: Timestamp) -> Pace {
        Pace { began: now, done: 0, heard: now, best: 0.0 }
    }

    pub fn elapsed(&self, now: Timestamp) -> Duration {
        now.saturating_sub(self.began)
    }

    pub fn advance(&mut self, now: Timestamp, done: u64) {
        if done > self.done {
            (self.done, self.heard) = (done, now);
            self.best = self.best.max(done as f64 / self.elapsed(now).as_secs_f64().max(0.1));
        }
    }

    /// By how many seconds a fresh attempt would be expected to beat this one, beyond what makes it worth starting.
    fn lag(&self, now: Timestamp, weight: u64, stage_rate: f64) -> f64 {
        let stalled = now.saturating_sub(self.heard + REPORT_GAP);
        let spent = (self.elapsed(self.heard) + stalled).as_secs_f64();
        let at_its_rate = weight.saturating_sub(self.done) as f64 / self.done as f64 * spent;
        // One that has stalled is taken to need as long again as it has been silent.
        let left = if self.done == 0 { self.elapsed(now).as_secs_f64() } else { at_its_rate + stalled.as_secs_f64() };
        let rate = if stage_rate > 0.0 { stage_rate } else { self.best };
        let fresh = if rate > 0.0 { weight as f64 / rate } else { UNKNOWN_SECONDS };
        if self.elapsed(now).as_secs_f64() < WORTH_SECONDS { 0.0 } else { left - WORTH_FACTOR * fresh - WORTH_SECONDS }
    }
}

impl Scheduler {
    pub(crate) fn speculate(&mut self, now: Timestamp, actions: &mut Vec<Action>) {
        let has_room = |pool: usize| self.pools[pool].slots.with_free_cores().next().is_some();
        let mut stragglers = Vec::new();
        for job in
            self.jobs.values().filter(|job| job.admission == crate::admit::Admission::Running && has_room(job.pool))
        {
            let attempts = || job.attempts.iter().map(|(_, id)| &self.attempts[id]);
            let lagging = attempts().filter_map(|attempt| {
                let lag =
                    job.progress.twin_for(attempt.task).map(|(weight, rate)| attempt.pace.lag(now, weight, rate))?;
                (lag > 0.0).then_some((lag, attempt.task, attempt.claim.node))
            });
            let mut lagging: Vec<_> = lagging.collect();
            lagging.sort_by(|a, b| b.0.total_cmp(&a.0));
            let copies = attempts().filter(|attempt| job.progress.has_twin(attempt.task)).count() / 2;
            stragglers.extend(lagging.into_iter().take((job.attempts.len() / ONE_IN).max(1).saturating_sub(copies)));
        }
        stragglers.sort_by(|a, b| b.0.total_cmp(&a.0).then(a.1.cmp(&b.1)));
        for (_, task, slow) in stragglers {
            let job = self.jobs.get_mut(&task.job).expect("it was just read");
            let (pool, need) = (&mut self.pools[job.pool], job.progress.stage(task).need);
            let is_alone = !pool.slots.has_other_than(&[slow], need);
            let others = pool.slots.with_free_cores().filter(|place| is_alone || place.0 != slow);
            let found = { others }.find_map(|place| Some((place.0, pool.slots.fit(place.0, need)?)));
            if let Some((node, amount)) =
                found.filter(|(_, amount)| pool.shares.capped_by(job.share, *amount).is_none())
            {
                let claim = pool.slots.take(node, amount);
                self.begin(now, task, claim, actions);
            }
        }
    }
}
