//! Gives free slots to waiting tasks: older jobs first, and within a job each task near its input.

use wasmill_job::AttemptId;

use crate::progress::Distance;
use crate::slots::Claim;
use crate::speculate::Pace;
use crate::{Action, Attempt, Scheduler, TaskId, Timestamp};

impl Scheduler {
    pub(crate) fn fill_slots(&mut self, now: Timestamp, actions: &mut Vec<Action>) {
        let mut started = Vec::new();
        for (&job, progress) in &mut self.jobs {
            let Some((at, stage)) = progress.runnable() else { continue };
            let mut start = |stage: &mut crate::progress::StageProgress, index, claim| {
                stage.start(index);
                started.push((TaskId { job, stage: at, index }, claim));
            };
            for distance in [Distance::Node, Distance::Rack, Distance::Any] {
                // One task for each node in turn, so that a small job is spread out.
                let mut places: Vec<_> = self.slots.with_free_cores().take_while(|_| stage.has_waiting()).collect();
                while !places.is_empty() {
                    places.retain(|&place| {
                        let next = stage
                            .next_for(place, distance, |failed_on| self.slots.has_other_than(failed_on, stage.need));
                        let claimed = next.and_then(|index| Some((index, self.slots.take(place.0, stage.need)?)));
                        claimed.map(|(index, claim)| start(stage, index, claim)).is_some()
                    });
                }
            }
            while stage.is_urgent
                && let Some((index, failed_on)) = stage.first_waiting()
                && let Some(claim) = self.slots.take_spare(failed_on)
            {
                start(stage, index, claim);
            }
        }
        started.into_iter().for_each(|(task, claim)| self.begin(now, task, claim, actions));
    }

    pub(crate) fn begin(&mut self, now: Timestamp, task: TaskId, claim: Claim, actions: &mut Vec<Action>) {
        let attempt = AttemptId(self.attempts_started);
        self.attempts_started += 1;
        self.attempts.insert(attempt, Attempt { task, claim, pace: Pace::new(now), is_moot: false });
        actions.push(Action::Start(attempt, task, claim.node));
    }
}
