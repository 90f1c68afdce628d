//! Which queue a job goes to, whether it may, and on what terms.

use std::fmt::Display;

use wasmill_job::{Ceilings, DEFAULT_QUEUE, EVERYONE, Job, QueueSettings, queue_name};
use wasmill_model::{Problem, Reason};

use super::{QueueId, Queues};

/// Someone who wants to use a queue.
#[derive(Clone, Copy, Debug)]
pub struct Applicant<'a> {
    /// The names of the user's groups, among them the user's own.
    pub names: &'a [String],
    /// Whether no access list binds the user.
    pub is_admin: bool,
}

/// Why a queue does not take a job.
pub type Refusal = Problem;

impl Applicant<'_> {
    fn is(&self, name: &str) -> bool {
        name == EVERYONE || self.names.iter().any(|own| own == name)
    }
}

impl Queues {
    /// Whether someone runs a queue, by a grant on it or above it.
    pub fn may_administer(&self, id: QueueId, who: Applicant) -> bool {
        who.is_admin || self.stated(id, |it| it.admins.as_ref()).flatten().any(|name| who.is(name))
    }

    /// Whether someone may submit to it. Those who run it may.
    pub fn may_submit(&self, id: QueueId, who: Applicant) -> bool {
        self.may_administer(id, who) || self.stated(id, |it| it.submit.as_ref()).flatten().any(|name| who.is(name))
    }

    /// The queue of this name, as a user typed it, if jobs can be in it.
    pub fn leaf(&self, name: &str) -> Result<QueueId, Refusal> {
        let id = self.find(&queue_name(name));
        let id = id.ok_or_else(|| Reason::NotFound.because(format_args!("there is no queue called {name:.80?}")))?;
        match self[id].children.first() {
            None => Ok(id),
            Some(&child) => Err(Reason::Invalid.because(format_args!(
                "queue {} only holds other queues; name one of those, such as {}",
                self.name(id),
                self.name(child)
            ))),
        }
    }

    /// The queue for a job, if it takes jobs from this user now.
    pub fn choose(&self, named: Option<&str>, who: Applicant) -> Result<QueueId, Refusal> {
        let open = || self.ids().filter(|&id| self[id].children.is_empty() && self.may_submit(id, who));
        let advice = || match Vec::from_iter(open().take(10).map(|id| self.name(id))).join(", ") {
            none if none.is_empty() => "no queue takes your jobs, so ask an admin".to_owned(),
            some => format!("with --queue you may use {some}"),
        };
        let mapped = || self.policy.mapping.iter().find(|mapping| who.is(&mapping.who)).map(|it| &*it.queue);
        let id = match named.or_else(mapped) {
            Some(name) => self.leaf(name).map_err(|it| it.reason.because(format_args!("{it}; {}", advice())))?,
            None => {
                let usual = self.leaf(DEFAULT_QUEUE).ok().filter(|&id| self.may_submit(id, who));
                let reason = if open().next().is_some() { Reason::Invalid } else { Reason::Forbidden };
                let only = || open().next().filter(|_| open().nth(1).is_none());
                usual
                    .or_else(only)
                    .ok_or_else(|| reason.because(format_args!("the job needs a queue; {}", advice())))?
            }
        };
        let name = self.name(id);
        if !self.may_submit(id, who) {
            return Err(Reason::Forbidden.because(format_args!("you may not submit to queue {name}; {}", advice())));
        }
        if self.is_stopped(id) {
            return Err(Reason::Conflict.because(format_args!("queue {name} is stopped, and takes no new jobs")));
        }
        Ok(id)
    }

    /// The most that each task in a queue may have. No queue can raise what one above it allows.
    pub fn ceilings(&self, id: QueueId) -> Ceilings {
        Ceilings {
            fuel: self.stated(id, |it| it.max_fuel).min(),
            memory: self.stated(id, |it| it.max_memory).min(),
            timeout: self.stated(id, |it| it.max_timeout).min(),
        }
    }

    /// Puts a job in a queue, and gives it that queue's defaults.
    pub fn complete(&self, id: QueueId, job: &mut Job) -> Result<(), Refusal> {
        fn default<T: Ord + Copy>(mut stated: impl Iterator<Item = T>, most: Option<T>) -> Option<T> {
            stated.next().map(|default| default.min(most.unwrap_or(default)))
        }
        let (most, highest) = (self.ceilings(id), self.stated(id, |it| it.max_priority).min());
        job.fuel = job.fuel.or(default(self.stated(id, |it| it.default_fuel), most.fuel));
        job.memory = job.memory.or(default(self.stated(id, |it| it.default_memory), most.memory));
        job.timeout = job.timeout.or(default(self.stated(id, |it| it.default_timeout), most.timeout));
        job.priority = job.priority.or(default(self.stated(id, |it| it.default_priority).chain([0]), highest));
        job.node_group.get_or_insert_with(|| self.node_groups(id)[0].into());
        job.queue = Some(self.name(id).into());
        self.check_job(id, job)
    }

    /// Refuses a job that asks for more than a queue allows.
    pub fn check_job(&self, id: QueueId, job: &Job) -> Result<(), Refusal> {
        self.check_most(id, "fuel", job.fuel, |it| it.max_fuel)?;
        self.check_most(id, "memory", job.memory, |it| it.max_memory)?;
        self.check_most(id, "timeout", job.timeout, |it| it.max_timeout)?;
        self.check_priority(id, job.priority)?;
        let allowed = self.node_groups(id);
        match job.node_group.as_deref().filter(|group| !allowed.contains(group)) {
            None => Ok(()),
            Some(group) => Err(Reason::Forbidden.because(format_args!(
                "queue {} may not use the node group {group:.80?}, only {}",
                self.name(id),
                allowed.join(" and ")
            ))),
        }
    }

    /// The same for its priority alone.
    pub fn check_priority(&self, id: QueueId, priority: Option<i32>) -> Result<(), Refusal> {
        self.check_most(id, "priority", priority, |it| it.max_priority)
    }

    fn check_most<T: Ord + Display>(
        &self,
        id: QueueId,
        flag: &str,
        asked: Option<T>,
        most: impl Fn(&QueueSettings) -> Option<T>,
    ) -> Result<(), Refusal> {
        match asked.zip(self.stated(id, most).min()).filter(|(asked, most)| asked > most) {
            None => Ok(()),
            Some((asked, most)) => Err(Reason::Forbidden.because(format_args!(
                "the job asks for --{flag} {asked}, and queue {} allows {most} at most",
                self.name(id)
            ))),
        }
    }
}
