//! The scheduler's invariants: what must hold for each action, and what may not be left undone.

use std::collections::BTreeSet;

use wasmill_core::{Action, End, MAX_ATTEMPTS, Scheduler, Source, TaskId};
use wasmill_job::AttemptId;
use wasmill_model::{JobId, NodeId};

use super::{Attempt, Audit, Session, Task};

impl Audit {
    pub(super) fn check_action(&mut self, action: Action, scheduler: &Scheduler) {
        match action {
            Action::Start(attempt, task, node) => self.check_start(attempt, task, node, scheduler),
            Action::Cancel(id, node) => {
                let attempt = self.attempts.get_mut(&id).filter(|it| it.node == node && !it.is_cancelled);
                attempt.unwrap_or_else(|| panic!("{action:?} names no live attempt")).is_cancelled = true;
            }
            Action::Accept(task, node, _) => {
                let digest = self.take_result(task, node);
                assert!(self.task(task).accepted.replace(digest).is_none(), "{task:?} was accepted twice");
            }
            Action::Moved(task, node) => {
                let digest = self.take_result(task, node);
                assert!(self.task(task).accepted == Some(digest), "{task:?} moved, but with another digest");
            }
            Action::Diverged(task, node) => {
                let digest = self.take_result(task, node);
                assert!(self.task(task).accepted.is_some_and(|first| first != digest), "{task:?} did not differ");
                self.close(task.job);
            }
            Action::Retry(job) => assert!(self.take_fault(job) != End::TenantFault, "a tenant's fault was retried"),
            Action::JobFailed(job) => {
                let (end, session) = (self.take_fault(job), self.close(job));
                let most = session.stages.iter().flat_map(|(_, tasks)| tasks).map(|task| task.faults).max();
                let is_due = end == End::TenantFault || most >= Some(MAX_ATTEMPTS);
                assert!(is_due, "job {job} failed, though no task met more than {} faults", most.unwrap_or(0));
            }
            Action::JobTooLarge(job, _) => {
                let session = self.close(job);
                let is_strict = session.stages.last().is_some_and(|(stage, _)| !stage.may_use_less);
                assert!(is_strict && !session.has_fitted, "job {job} was refused, though the grid can hold it");
            }
            Action::StageDone(job) => {
                let session = self.sessions.get_mut(&job).expect("a stage is done only while its job runs");
                assert!(!session.is_between_stages(), "a stage of job {job} was done twice");
                assert!(session.has_all_results(), "a stage of job {job} was done without all its results");
                session.stages_done += 1;
            }
            Action::Preempted(task) => {
                let (queues, victim) = (&self.queues, &self.sessions[&task.job].terms);
                let is_allowed =
                    queues.stated(queues.leaf(&victim.queue).unwrap(), |it| it.preemption).next() != Some(false);
                assert!(is_allowed, "{task:?} was preempted in a queue that forbids it");
                let is_rival = |it: &&Session| (&it.terms.queue, &it.terms.user) != (&victim.queue, &victim.user);
                assert!(
                    self.sessions.values().filter(is_rival).any(|it| !it.is_between_stages()),
                    "{task:?} was preempted for nobody"
                );
            }
            Action::Metered(..) => {}
            Action::SetAside(node) => {
                assert!(self.nodes.contains_key(&node), "node {node} was set aside after it was lost");
                assert!(self.nodes.len() > 1, "the only node was set aside");
            }
        }
    }

    pub(super) fn check_nothing_is_owed(&mut self) {
        if let Some((attempt, end)) = self.ended.take() {
            panic!("nothing was done when {:?} ended with {end:?}", attempt.task);
        }
        for (job, session) in &self.sessions {
            assert!(
                session.is_between_stages() || !session.has_all_results(),
                "job {job} was not told of a stage's end"
            );
            let mut tasks = session.stages.iter().flat_map(|(_, tasks)| tasks);
            assert!(tasks.all(|task| task.faults < MAX_ATTEMPTS), "job {job} goes on after a task's last attempt");
        }
        for Attempt { task, .. } in self.live() {
            let stage = self.sessions.get(&task.job).map(|session| &session.stages[task.stage as usize].1);
            let is_wanted = stage.is_some_and(|tasks| tasks[task.index as usize].result.is_none());
            let is_wanted = is_wanted && !self.sessions[&task.job].is_between_stages();
            assert!(is_wanted, "an attempt at {task:?} is running, though its job has no use for it now");
        }
    }

    fn check_start(&mut self, id: AttemptId, task: TaskId, node: NodeId, scheduler: &Scheduler) {
        assert!(self.task(task).result.is_none(), "{task:?} was started again, though its result survives");
        let capacity = *self.nodes.get(&node).unwrap_or_else(|| panic!("{task:?} was given to a lost node"));
        let stage = &self.sessions[&task.job].stages[task.stage as usize].0;
        let memory = if stage.may_use_less { stage.memory.min(capacity.memory) } else { stage.memory };
        let attempt = Attempt {
            task,
            node,
            memory,
            is_urgent: stage.is_urgent,
            began: self.clock,
            is_cancelled: false,
            has_slot: true,
        };
        assert!(self.attempts.insert(id, attempt).is_none(), "{id:?} names two attempts");
        self.check_room(node);
        self.check_sources(task, scheduler);
        self.check_copies(task);
        self.check_limits(task);
    }

    /// A start takes neither its job nor any queue above it past the most, though one task is always allowed.
    fn check_limits(&mut self, task: TaskId) {
        let (session, queues) = (&self.sessions[&task.job], &self.queues);
        let stage = &session.stages[task.stage as usize].0;
        let own = self.live().filter(|it| (it.task.job, it.task.stage) == (task.job, task.stage)).count();
        assert!(
            stage.most_running.is_none_or(|most| own <= most.get() as usize),
            "job {} runs {own} at once",
            task.job
        );
        let above = |job: JobId| queues.lineage(queues.leaf(&self.sessions[&job].terms.queue).unwrap());
        let (cores, mut is_at_most) = (f64::from(self.nodes.values().map(|it| it.cores).sum::<u32>()), false);
        for queue in above(task.job).filter(|_| !stage.is_urgent) {
            let counted =
                self.live().filter(|it| it.has_slot && !it.is_urgent && self.sessions.contains_key(&it.task.job));
            let (held, most) = (
                counted.filter(|it| above(it.task.job).any(|it| it == queue)).count() as f64,
                cores * queues[queue].ceiling,
            );
            assert!(held <= most.max(1.0), "queue {} holds {held} of {cores} cores", queues.name(queue));
            is_at_most |= most < cores && held + 1.0 > most;
        }
        self.reached.extend(is_at_most.then_some("queue at its most"));
    }

    /// One urgent attempt may be beyond a node's cores and memory.
    fn check_room(&mut self, node: NodeId) {
        let (capacity, here) =
            (self.nodes[&node], || self.attempts.values().filter(|it| it.node == node && it.has_slot));
        let spare = here().filter(|attempt| attempt.is_urgent).map(|attempt| attempt.memory.0).max();
        let (cores, memory) = (here().count() as u32, here().map(|attempt| attempt.memory.0).sum::<u64>());
        assert!(cores - u32::from(spare.is_some()) <= capacity.cores, "node {node} was given more than its cores");
        assert!(memory - spare.unwrap_or(0) <= capacity.memory.0, "node {node} was given more than its memory");
        self.reached.extend((cores > capacity.cores).then_some("urgent beyond the cores"));
    }

    fn check_sources(&self, task: TaskId, scheduler: &Scheduler) {
        let before = self.sessions[&task.job].stages[..task.stage as usize].last();
        let Some((_, writers)) = before.filter(|(stage, _)| stage.leaves_segments) else { return };
        let source = |writer: &Task| Some(Source(writer.result?.0, writer.accepted?));
        let sources: Option<Vec<_>> = writers.iter().map(source).collect();
        assert!(sources.is_some(), "{task:?} was started while a segment was missing");
        assert!(scheduler.sources(task) == sources, "{task:?} was not given the accepted segments");
    }

    fn check_copies(&mut self, task: TaskId) {
        let of_job: Vec<_> = self.live().map(|attempt| attempt.task).filter(|other| other.job == task.job).collect();
        let of_task = of_job.iter().filter(|&&other| other == task).count();
        if of_task > 1 {
            let copies = of_job.len() - BTreeSet::from_iter(&of_job).len();
            assert!(of_task == 2, "{task:?} has more than two attempts");
            assert!(self.sessions[&task.job].stages[task.stage as usize].0.speculates, "{task:?} may have no copy");
            assert!(copies <= (of_job.len() / 10).max(1), "{copies} of {} attempts are copies", of_job.len());
            self.reached.push("speculative copy");
        }
    }

    fn take_result(&mut self, task: TaskId, node: NodeId) -> u64 {
        let ended = self.ended.take().filter(|(attempt, _)| (attempt.task, attempt.node) == (task, node));
        let Some((_, End::Done(digest))) = ended else { panic!("{task:?} got a result that no live attempt gave") };
        self.task(task).result = Some((node, self.clock));
        digest
    }

    fn take_fault(&mut self, job: JobId) -> End {
        let ended = self.ended.take().filter(|(attempt, end)| attempt.task.job == job && !matches!(end, End::Done(_)));
        ended.unwrap_or_else(|| panic!("job {job} was told of a fault that no live attempt met")).1
    }

    fn close(&mut self, job: JobId) -> Session {
        let session = self.sessions.remove(&job).unwrap_or_else(|| panic!("job {job} was ended twice"));
        // The driver listens only while a stage runs. It would add the next to a job that the scheduler has forgotten.
        assert!(!session.is_between_stages(), "job {job} was ended between stages, when its driver cannot hear");
        session
    }
}
