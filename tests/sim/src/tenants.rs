//! Picks how a grid is shared, and changes that and the jobs' terms as it runs.

use std::sync::Arc;

use wasmill_core::{Event, Queues, Terms};
use wasmill_job::{JobOrder, Percent, Policy, QueueSettings};
use wasmill_model::JobId;

use crate::dice::Dice;
use crate::jobs::State;
use crate::world::World;

const LEAVES: [&str; 3] = ["a.x", "a.y", "b"];

pub fn queues(dice: &mut Dice) -> Arc<Queues> {
    let queue = |name: &str| {
        let capacity = matches!(name, "a" | "a.x").then(|| Percent(dice.one_of(&[0.0, 10.0, 50.0, 50.0])));
        QueueSettings {
            capacity,
            max_capacity: dice.percent(20).then_some(Percent(50.0)),
            preemption: dice.percent(10).then_some(false),
            max_running_jobs: dice.percent(15).then(|| dice.one_of(&[1, 2])),
            max_running_jobs_per_user: dice.percent(10).then_some(1),
            order: dice.percent(30).then_some(JobOrder::Fair),
            priority_across_users: dice.percent(20).then_some(true),
            min_user_percent: dice.percent(20).then_some(Percent(100.0)),
            user_limit_factor: dice.percent(10).then_some(1.0),
            ..QueueSettings::named(name)
        }
    };
    let policy = Policy { queue: ["a"].into_iter().chain(LEAVES).map(queue).collect(), mapping: Vec::new() };
    Arc::new(Queues::new(policy).expect("each has a sibling that takes the rest"))
}

impl World {
    pub fn set_terms(&mut self, job: usize, session: JobId) {
        let (id, user) = (JobId(job as u64), format!("user{}", job % 3));
        let (queue, priority) = (self.dice.one_of(&LEAVES).into(), self.dice.one_of(&[0, 0, 1]));
        let terms = if self.has_tenants {
            Terms { id, user, queue, priority, ..Terms::default() }
        } else {
            Terms { id, ..Terms::default() }
        };
        self.schedule(Event::TermsSet(session, terms), None);
    }

    /// Now and then, as an operator would.
    pub fn meddle(&mut self) {
        if !self.has_tenants {
            return;
        }
        if !self.coordinator.has_queues || self.dice.percent(2) {
            self.coordinator.has_queues = true;
            let queues = queues(&mut self.dice);
            self.schedule(Event::QueuesChanged(queues), None);
        }
        let job = self.dice.index(self.jobs.len());
        if let Some(State::Running(session)) = self.jobs.get(job).map(|job| job.state).filter(|_| self.dice.percent(3))
        {
            self.trace.note(self.now, "moved job", job);
            self.set_terms(job, session);
        }
    }
}
