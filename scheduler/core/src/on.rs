//! What each event does to the state.

use wasmill_job::{AttemptId, JobId, NodeId};

use crate::{Action, Attempt, End, MAX_ATTEMPTS, Scheduler, Stage, Timestamp};

pub fn stage_added(state: &mut Scheduler, job: JobId, mut stage: Stage, actions: &mut Vec<Action>) {
    if let Some(largest) = state.slots.largest_memory().filter(|largest| *largest < stage.memory) {
        if !stage.may_use_less {
            actions.push(Action::JobTooLarge(job, largest));
            return job_ended(state, job, actions);
        }
        stage.memory = largest;
    }
    let progress = state.jobs.entry(job).or_default();
    progress.add(stage);
    if progress.newest_stage_is_done() {
        actions.push(Action::StageDone(job));
    }
}

pub fn attempt_ended(state: &mut Scheduler, now: Timestamp, attempt: AttemptId, end: End, actions: &mut Vec<Action>) {
    // A node that we gave up on may still report, and any node may report twice.
    let Some(Attempt { task, node, memory, since }) = state.attempts.remove(&attempt) else { return };
    state.slots.give_back(node, memory);
    let Some(progress) = state.jobs.get_mut(&task.job) else { return };
    let failures = match end {
        End::Done => {
            if progress.finish(task, node, AttemptId(state.attempts_started)) {
                actions.push(Action::Accept(task, now.saturating_sub(since)));
                actions.extend(progress.newest_stage_is_done().then_some(Action::StageDone(task.job)));
            }
            return;
        }
        End::TenantFault => MAX_ATTEMPTS,
        End::GridFault => progress.fail(task),
        End::SegmentLost(index) => progress.lose_segment(task, index, attempt),
    };
    if failures >= MAX_ATTEMPTS {
        actions.push(Action::JobFailed(task.job));
        job_ended(state, task.job, actions);
    } else {
        actions.push(Action::Retry(task.job));
    }
}

pub fn node_lost(state: &mut Scheduler, node: NodeId) {
    state.slots.remove(node);
    for (_, attempt) in state.attempts.extract_if(.., |_, attempt| attempt.node == node) {
        if let Some(progress) = state.jobs.get_mut(&attempt.task.job) {
            progress.requeue(attempt.task);
        }
    }
    state.jobs.values_mut().for_each(|progress| progress.lose_node(node));
}

pub fn job_ended(state: &mut Scheduler, job: JobId, actions: &mut Vec<Action>) {
    if state.jobs.remove(&job).is_some() {
        let running = state.attempts.iter().filter(|(_, attempt)| attempt.task.job == job);
        actions.extend(running.map(|(&id, attempt)| Action::Cancel(id, attempt.node)));
    }
}
