//! What each event does to the state.

use wasmill_job::{AttemptId, JobId, NodeId};

use crate::progress::Finish;
use crate::{Action, Attempt, End, MAX_ATTEMPTS, Scheduler, Source, Stage, TaskId, Timestamp};

pub fn stage_added(state: &mut Scheduler, job: JobId, stage: Stage, actions: &mut Vec<Action>) {
    let (progress, largest) = (state.jobs.entry(job).or_default(), state.slots.largest_memory());
    // A job that has had room waits for it again, since the node that gave it may only be restarting.
    if !stage.finished.is_empty() || largest >= Some(stage.memory) {
        progress.fitted = progress.fitted.max(stage.memory);
    }
    if let Some(largest) = largest.filter(|_| progress.fitted < stage.memory && !stage.may_use_less) {
        actions.push(Action::JobTooLarge(job, largest));
        return job_ended(state, job, actions);
    }
    progress.add(stage, |node| state.slots.has(node));
    actions.extend(progress.has_just_finished().then_some(Action::StageDone(job)));
}

pub fn attempt_ended(state: &mut Scheduler, now: Timestamp, attempt: AttemptId, end: End, actions: &mut Vec<Action>) {
    // A node that we gave up on may still report, and any node may report twice.
    let Some(ended @ Attempt { task, mut claim, is_moot, .. }) = state.attempts.remove(&attempt) else { return };
    state.slots.give_back(&mut claim);
    let Some(progress) = state.jobs.get_mut(&task.job).filter(|_| !is_moot) else { return };
    let failures = match end {
        End::Done(digest) => return attempt_done(state, now, ended, digest, actions),
        End::TenantFault => MAX_ATTEMPTS,
        End::GridFault => progress.stage(task).fail(task.index, claim.node),
        End::SegmentLost(index) => progress.lose_segment(task, claim.node, attempt, index, false),
        End::SourceLost(index) => progress.lose_segment(task, claim.node, attempt, index, true),
    };
    if failures >= MAX_ATTEMPTS {
        actions.push(Action::JobFailed(task.job));
        job_ended(state, task.job, actions);
    } else {
        actions.push(Action::Retry(task.job));
    }
}

fn attempt_done(state: &mut Scheduler, now: Timestamp, attempt: Attempt, digest: u64, actions: &mut Vec<Action>) {
    let (task, node, took) = (attempt.task, attempt.claim.node, attempt.pace.elapsed(now));
    let Some(progress) = state.jobs.get_mut(&task.job) else { return };
    let Finish { was_accepted, differs, has_twin, failed_on } =
        progress.stage(task).finish(task.index, Source(node, digest), took, AttemptId(state.attempts_started));
    if differs {
        actions.push(Action::Diverged(task, node));
        return job_ended(state, task.job, actions);
    }
    actions.push(if was_accepted { Action::Moved(task, node) } else { Action::Accept(task, node, took) });
    actions.extend(progress.has_just_finished().then_some(Action::StageDone(task.job)));
    if has_twin {
        cancel(state, |other| other == task, actions);
    }
    // Only now is it known that the task was not to blame, so no tenant can have a sound node set aside.
    state.slots.commend(node);
    for suspect in failed_on.into_iter().filter(|&suspect| suspect != node) {
        actions.extend(state.slots.blame(now, suspect).then_some(Action::SetAside(suspect)));
    }
}

pub fn node_lost(state: &mut Scheduler, node: NodeId) {
    state.slots.remove(node);
    for (_, attempt) in state.attempts.extract_if(.., |_, attempt| attempt.claim.node == node) {
        if let Some(progress) = state.jobs.get_mut(&attempt.task.job).filter(|_| !attempt.is_moot) {
            progress.stage(attempt.task).abandon(attempt.task.index);
        }
    }
    state.jobs.values_mut().for_each(|progress| progress.lose_node(node));
}

pub fn job_ended(state: &mut Scheduler, job: JobId, actions: &mut Vec<Action>) {
    if state.jobs.remove(&job).is_some() {
        cancel(state, |task| task.job == job, actions);
    }
}

fn cancel(state: &mut Scheduler, is_over: impl Fn(TaskId) -> bool, actions: &mut Vec<Action>) {
    for (&id, attempt) in state.attempts.iter_mut().filter(|(_, attempt)| !attempt.is_moot && is_over(attempt.task)) {
        attempt.is_moot = true;
        actions.push(Action::Cancel(id, attempt.claim.node));
    }
}
