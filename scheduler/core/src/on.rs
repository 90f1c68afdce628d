//! What each event does to the state.

use std::sync::Arc;

use wasmill_job::{AttemptId, Cost, JobId, NodeId};
use wasmill_model::Size;

use crate::admit::{Admission, Admissions};
use crate::amount::Amount;
use crate::fill::deserves_room;
use crate::job::Job;
use crate::preempt::GRACE;
use crate::progress::{Finish, Progress};
use crate::shares::Shares;
use crate::{Action, Attempt, Capacity, End, MAX_ATTEMPTS, Place, Queues, Scheduler, Source, Stage, Terms, Timestamp};

pub fn node_joined(state: &mut Scheduler, place: Place, capacity: Capacity, group: &str) {
    let pool = state.pool_of(group);
    if !state.pools.iter().any(|pool| pool.slots.place(place.0).is_some()) {
        let pool = &mut state.pools[pool];
        pool.slots.add(place, Amount::new(capacity.cores, capacity.memory));
        pool.shares.resize(pool.slots.total);
    }
}

pub fn node_lost(state: &mut Scheduler, node: NodeId, actions: &mut Vec<Action>) {
    let Some(pool) = state.pools.iter_mut().find(|pool| pool.slots.place(node).is_some()) else { return };
    let promises = pool.slots.remove(node);
    pool.shares.resize(pool.slots.total);
    promises.into_iter().for_each(|promise| state.forget_promise(promise.job, promise.amount));
    for (_, attempt) in Vec::from_iter(state.attempts.extract_if(|_, attempt| attempt.claim.node == node)) {
        if let Some(job) = state.jobs.get_mut(&attempt.task.job).filter(|_| !attempt.is_moot) {
            job.progress.stage(attempt.task).abandon(attempt.task.index);
            state.close(&attempt, None, actions);
        }
    }
    for (&id, job) in &mut state.jobs {
        job.progress.lose_node(node);
        if job.reserved == Some(node) {
            job.give_up_reservation(&mut state.pools[job.pool]);
        }
        job.declare(id, &mut state.pools[job.pool], Amount::default());
    }
}

/// What is running goes on, and counts against the new shares.
pub fn queues_changed(state: &mut Scheduler, queues: Arc<Queues>) {
    let mut jobs = Vec::from_iter(
        state.jobs.iter().map(|(&id, job)| (job.terms.id, id, state.pools[job.pool].shares[job.share].used)),
    );
    jobs.sort_unstable_by_key(|job| job.0);
    (state.queues, state.admissions) = (queues, Admissions::default());
    state
        .pools
        .iter_mut()
        .for_each(|pool| pool.shares = Shares::new(state.queues.clone(), &pool.name, pool.slots.total));
    jobs.into_iter().for_each(|(_, id, used)| attach(state, id, used));
    state.admit();
}

/// A job stays in the node group that it began in.
pub fn terms_set(state: &mut Scheduler, now: Timestamp, id: JobId, terms: Terms) {
    let Some(job) = state.jobs.get_mut(&id) else {
        let pool = state.pool_of(&terms.node_group);
        state.jobs.insert(id, Job::new(now, terms, (Default::default(), pool, 0)));
        return attach(state, id, Amount::default());
    };
    job.give_up_reservation(&mut state.pools[job.pool]);
    state.admissions.tally(&state.queues, id, job, -1);
    if std::mem::replace(&mut job.terms, terms.clone()).queue == terms.queue {
        state.admissions.tally(&state.queues, id, job, 1);
        state.declare(id, Amount::default());
    } else {
        if job.admission == Admission::Running {
            job.admission = Admission::Waiting;
        }
        let used = state.pools[job.pool].shares.detach(job.share);
        attach(state, id, used);
    }
    state.admit();
}

fn attach(state: &mut Scheduler, id: JobId, used: Amount) {
    let queue = state.queue_of(&state.jobs[&id].terms);
    let job = state.jobs.get_mut(&id).expect("it was just read");
    (job.queue, job.share) = (queue, state.pools[job.pool].shares.attach(id, queue, &job.terms));
    state.admissions.tally(&state.queues, id, job, 1);
    state.declare(id, used);
}

pub fn stage_added(state: &mut Scheduler, now: Timestamp, id: JobId, stage: Stage, actions: &mut Vec<Action>) {
    if !state.jobs.contains_key(&id) {
        terms_set(state, now, id, Terms { id, ..Terms::default() });
    }
    let job = state.jobs.get_mut(&id).expect("it is there now");
    let (progress, pool) = (&mut job.progress, job.pool);
    let slots = &state.pools[pool].slots;
    // A job that has had room waits for it again, since the node that gave it may only be restarting.
    if !stage.finished.is_empty() || slots.has_other_than(&[], stage.need(false)) {
        progress.fitted = progress.fitted.max(stage.memory);
    }
    if let Some(largest) =
        (progress.fitted < stage.memory && !stage.may_use_less).then(|| slots.largest_memory()).flatten()
        && (largest as u64) < stage.memory.0
    {
        actions.push(Action::JobTooLarge(id, Size(largest as u64)));
        return job_ended(state, now, id, actions);
    }
    let needs_a_place = !stage.is_urgent && job.admission == Admission::Unasked;
    progress.add(stage, |node| slots.place(node).is_some());
    actions.extend(progress.has_just_finished().then_some(Action::StageDone(id)));
    let has_waited = now >= job.arrived + GRACE;
    job.last_served = now;
    state.declare(id, Amount::default());
    if needs_a_place {
        state.set_admission(id, Admission::Waiting);
        state.admit();
    }
    state.fill_slots(now, actions);
    if has_waited && state.jobs[&id].wanting().is_some() {
        state.preempt(now, pool, actions);
    }
}

pub fn burnt(state: &mut Scheduler, attempt: AttemptId, fuel: u64, actions: &mut Vec<Action>) {
    let Some(attempt) = state.attempts.get_mut(&attempt).filter(|it| !it.is_moot && fuel > it.fuel) else { return };
    let more = fuel - std::mem::replace(&mut attempt.fuel, fuel);
    if let Some(job) = state.jobs.get_mut(&attempt.task.job).filter(|_| !attempt.is_copy) {
        job.meter.burning = job.meter.burning.saturating_add(more);
        actions.push(Action::Metered(attempt.task.job, job.meter));
    }
}

pub fn computed(state: &mut Scheduler, now: Timestamp, attempt: AttemptId, actions: &mut Vec<Action>) {
    let Some(attempt) = state.attempts.get_mut(&attempt) else { return };
    let was = *attempt;
    attempt.computed.get_or_insert(now);
    state.pools[was.pool].slots.give_back(&mut attempt.claim);
    state.declare(was.task.job, -was.claim.counted());
    state.pass_on(now, &was, actions);
}

pub fn attempt_ended(state: &mut Scheduler, now: Timestamp, id: AttemptId, end: End, actions: &mut Vec<Action>) {
    // A node that we gave up on may still report, and any node may report twice.
    let Some(attempt @ Attempt { pool, mut claim, .. }) = state.attempts.remove(&id) else { return };
    state.pools[pool].slots.give_back(&mut claim);
    if !attempt.is_moot {
        match end {
            End::Done(digest) => attempt_done(state, now, &attempt, digest, actions),
            _ => attempt_failed(state, now, (id, &attempt), end, actions),
        }
    }
    state.pass_on(now, &attempt, actions);
}

fn attempt_failed(
    state: &mut Scheduler,
    now: Timestamp,
    (id, attempt): (AttemptId, &Attempt),
    end: End,
    actions: &mut Vec<Action>,
) {
    let (task, node) = (attempt.task, attempt.claim.node);
    let progress = progress_of(state, attempt);
    let failures = match end {
        End::GridFault => progress.stage(task).fail(task.index, node),
        End::SegmentLost(index) => progress.lose_segment(task, node, id, index, false),
        End::SourceLost(index) => progress.lose_segment(task, node, id, index, true),
        End::TenantFault | End::Done(_) => MAX_ATTEMPTS,
    };
    // The attempt that ends a job is charged whatever its fault, or a loop with a short timeout would be free.
    state.close(attempt, (failures >= MAX_ATTEMPTS).then_some(now), actions);
    if failures >= MAX_ATTEMPTS {
        actions.push(Action::JobFailed(task.job));
        job_ended(state, now, task.job, actions);
    } else {
        actions.push(Action::Retry(task.job));
    }
}

fn attempt_done(state: &mut Scheduler, now: Timestamp, attempt: &Attempt, digest: u64, actions: &mut Vec<Action>) {
    let (task, node, took) = (attempt.task, attempt.claim.node, attempt.pace.elapsed(now));
    let (first_reader, progress) = (AttemptId(state.attempts_started), progress_of(state, attempt));
    let Finish { was_accepted, differs, has_twin, failed_on } =
        progress.stage(task).finish(task.index, Source(node, digest), took, first_reader);
    let is_done = !differs && progress.has_just_finished();
    state.close(attempt, (!was_accepted).then_some(now), actions);
    if differs {
        actions.push(Action::Diverged(task, node));
        return end_job(state, None, task.job, actions);
    }
    actions.push(if was_accepted { Action::Moved(task, node) } else { Action::Accept(task, node, took) });
    actions.extend(is_done.then_some(Action::StageDone(task.job)));
    if has_twin {
        let twin =
            state.jobs[&task.job].attempts.iter().map(|(_, id)| *id).find(|other| state.attempts[other].task == task);
        twin.into_iter().for_each(|twin| state.cancel(twin, None, actions));
    }
    // Only now is it known that the task was not to blame, so no tenant can have a sound node set aside.
    let slots = &mut state.pools[attempt.pool].slots;
    slots.commend(node);
    for suspect in failed_on.into_iter().filter(|&suspect| suspect != node) {
        actions.extend(slots.blame(now, suspect).then_some(Action::SetAside(suspect)));
    }
}

pub fn job_ended(state: &mut Scheduler, now: Timestamp, id: JobId, actions: &mut Vec<Action>) {
    end_job(state, Some(now), id, actions);
}

/// What it has running is charged until `charged_until`, if at all.
fn end_job(state: &mut Scheduler, charged_until: Option<Timestamp>, id: JobId, actions: &mut Vec<Action>) {
    let Some(job) = state.jobs.get(&id) else { return };
    for (attempt, Attempt { is_copy, task, .. }) in
        Vec::from_iter(job.attempts.iter().map(|(_, id)| (*id, state.attempts[id])))
    {
        let is_first_try = !is_copy && !state.jobs[&id].progress.was_accepted(task);
        state.cancel(attempt, charged_until.filter(|_| is_first_try), actions);
    }
    let mut job = state.jobs.remove(&id).expect("it was just read");
    let pool = &mut state.pools[job.pool];
    job.progress = Progress::default();
    job.declare(id, pool, Amount::default());
    pool.shares.detach(job.share);
    state.admissions.tally(&state.queues, id, &job, -1);
    state.admit();
}

pub fn tick(state: &mut Scheduler, now: Timestamp, actions: &mut Vec<Action>) {
    state.admissions.tidy();
    for pool in 0..state.pools.len() {
        state.pools[pool].slots.pardon(now);
        for node in state.pools[pool].promising.clone() {
            state.keep_promises(now, pool, node, actions);
        }
        let pool = &mut state.pools[pool];
        pool.promising.retain(|&node| pool.slots.has_promises(node));
    }
    for job in state.jobs.values_mut().filter(|job| job.reserved.is_some()) {
        let pool = &mut state.pools[job.pool];
        if job.reserved.is_some_and(|node| !deserves_room(pool, job, node)) {
            job.give_up_reservation(pool);
        }
    }
    state.fill_slots(now, actions);
    (0..state.pools.len()).for_each(|pool| state.preempt(now, pool, actions));
    state.fill_slots(now, actions);
    state.speculate(now, actions);
}

fn progress_of<'a>(state: &'a mut Scheduler, attempt: &Attempt) -> &'a mut Progress {
    &mut state.jobs.get_mut(&attempt.task.job).expect("a job's attempts are cancelled when it ends").progress
}

impl Scheduler {
    pub(crate) fn cancel(&mut self, id: AttemptId, charged_until: Option<Timestamp>, actions: &mut Vec<Action>) {
        let attempt = self.attempts.get_mut(&id).expect("only a live attempt is cancelled");
        let was = *attempt;
        attempt.is_moot = true;
        self.pools[was.pool].slots.dismiss(&mut attempt.claim);
        actions.push(Action::Cancel(id, was.claim.node));
        self.close(&was, charged_until, actions);
    }

    /// Takes an attempt off its job's books, and charges it if there is a time to charge it until.
    fn close(&mut self, attempt: &Attempt, charged_until: Option<Timestamp>, actions: &mut Vec<Action>) {
        let Some(job) = self.jobs.get_mut(&attempt.task.job) else { return };
        let before = job.meter;
        job.attempts.remove(attempt.key);
        job.meter.burning = job.meter.burning.saturating_sub(if attempt.is_copy { 0 } else { attempt.fuel });
        // A copy that outlives its straggler is the task's one attempt from now on.
        if charged_until.is_none() && job.progress.has_had_twin(attempt.task) {
            let twin = job
                .attempts
                .iter()
                .map(|(_, id)| *id)
                .find(|id| self.attempts.get(id).is_some_and(|it| it.task == attempt.task));
            if let Some(twin) = twin.and_then(|id| self.attempts.get_mut(&id)).filter(|twin| twin.is_copy) {
                (twin.is_copy, job.meter.burning) = (false, job.meter.burning.saturating_add(twin.fuel));
            }
        }
        if let Some(now) = charged_until {
            let core_seconds = attempt.pace.elapsed(attempt.computed.unwrap_or(now)).as_secs_f64();
            let gib = attempt.claim.amount.memory as f64 / f64::from(1 << 30);
            job.meter.charged += Cost { fuel: attempt.fuel, core_seconds, memory_gib_seconds: core_seconds * gib };
        }
        actions.extend((job.meter != before).then_some(Action::Metered(attempt.task.job, job.meter)));
        job.declare(attempt.task.job, &mut self.pools[job.pool], -attempt.claim.counted());
    }
}
