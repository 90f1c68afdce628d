//! Gives a straggler a second attempt, on a core that nothing else wants, if that is likely to finish first.

use std::collections::BTreeMap;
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
        let (mut stragglers, mut running) = (Vec::new(), BTreeMap::<_, Vec<_>>::new());
        for attempt in self.attempts.values().filter(|attempt| !attempt.is_moot) {
            running.entry(attempt.task.job).or_default().push(attempt.task);
            let pace = self.jobs.get(&attempt.task.job).and_then(|progress| progress.twin_for(attempt.task));
            let lag = pace.map_or(0.0, |(weight, rate)| attempt.pace.lag(now, weight, rate));
            stragglers.extend((lag > 0.0).then_some((lag, attempt.task, attempt.claim.node)));
        }
        let copies_left = |(job, mut tasks): (_, Vec<_>)| {
            let attempts = tasks.len();
            tasks.sort_unstable();
            tasks.dedup();
            (job, (attempts / ONE_IN).max(1).saturating_sub(attempts - tasks.len()))
        };
        let mut allowed: BTreeMap<_, _> = running.into_iter().map(copies_left).collect();
        stragglers.sort_by(|a, b| b.0.total_cmp(&a.0));
        for (_, task, slow) in stragglers {
            let (Some(allowed @ 1..), Some(progress)) = (allowed.get_mut(&task.job), self.jobs.get_mut(&task.job))
            else {
                continue;
            };
            let stage = progress.stage(task);
            let is_alone = !self.slots.has_other_than(&[slow], stage.need);
            let places: Vec<_> = self.slots.with_free_cores().filter(|place| is_alone || place.0 != slow).collect();
            if let Some(claim) = places.into_iter().find_map(|place| self.slots.take(place.0, stage.need)) {
                *allowed -= 1;
                stage.start(task.index);
                self.begin(now, task, claim, actions);
            }
        }
    }
}
