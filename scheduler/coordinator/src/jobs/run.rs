//! What the coordinator holds in memory of a job that has not ended.

use std::collections::BTreeSet;
use std::sync::atomic::AtomicU64;
use std::sync::{Arc, Mutex, MutexGuard, OnceLock};

use tokio::sync::watch;
use wasmill_catalog::Extent;
use wasmill_driver::{Dispatcher, Session, Terms};
use wasmill_job::{Job, JobId, JobInfo, JobState, NodeId, Timeline};
use wasmill_model::{EntryId, Problem, UserId};

use super::journal::Entry;
use super::plan::Plan;
use super::spending::Tab;

const MAX_RETRIES_KEPT: usize = 100;

/// Its locks are taken in the order of its fields.
pub struct Run {
    pub id: JobId,
    pub owner: UserId,
    pub plan: Plan,
    pub phase: watch::Sender<Phase>,
    tab: Mutex<Tab>,
    session: Mutex<Session>,
    info: Mutex<JobInfo>,
    timeline: Mutex<Timeline>,
    /// How it is to end, once someone has stopped it.
    verdict: OnceLock<(JobState, Option<String>)>,
    /// Where its input was when that was last looked up.
    pub(super) input: Mutex<Arc<Vec<(u64, Extent)>>>,
    /// What has yet to be written to the journal.
    pub(super) pending: Mutex<Vec<Entry>>,
    pub(super) unwritten: tokio::sync::Mutex<Vec<Entry>>,
    /// Those that have been given any of its tasks.
    pub(super) nodes: Mutex<BTreeSet<NodeId>>,
    /// The bytes of output that its attempts have stored.
    pub(super) stored: AtomicU64,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Phase {
    Checking,
    Running,
    Ended,
    /// It never became a job.
    Refused(Problem),
}

impl Run {
    pub fn new(dispatcher: &Dispatcher, owner: UserId, info: JobInfo, plan: Plan, phase: Phase) -> Run {
        let (id, (tab, timeline, verdict, input, pending, unwritten, nodes, stored)) = (info.id, Default::default());
        let (session, phase) = (Mutex::new(dispatcher.session(terms(&info), plan.ceilings)), watch::Sender::new(phase));
        Run {
            id,
            owner,
            plan,
            phase,
            tab,
            session,
            info: Mutex::new(info),
            timeline,
            verdict,
            input,
            pending,
            unwritten,
            nodes,
            stored,
        }
    }

    /// The ids under which it holds its input and its output.
    pub fn holders(id: JobId) -> [EntryId; 2] {
        [EntryId(id.0), EntryId(id.0 + 1)]
    }

    pub fn info(&self) -> MutexGuard<'_, JobInfo> {
        self.info.lock().expect("no holder panics")
    }

    pub fn timeline(&self) -> MutexGuard<'_, Timeline> {
        self.timeline.lock().expect("no holder panics")
    }

    pub fn tab(&self) -> MutexGuard<'_, Tab> {
        self.tab.lock().expect("no holder panics")
    }

    pub fn session(&self) -> Session {
        self.session.lock().expect("no holder panics").clone()
    }

    pub fn terms(&self) -> Terms {
        terms(&self.info())
    }

    /// Takes on a request that differs in its queue, its priority or its readers.
    pub fn revise(&self, request: Job) {
        let session = self.session.lock().expect("no holder panics");
        self.info().request = request;
        session.set_terms(self.terms());
    }

    /// Has it end so, and for this reason, unless it has been stopped before.
    pub fn halt(&self, state: JobState, reason: Option<String>) {
        _ = self.verdict.set((state, reason));
        self.session().stop();
    }

    pub(super) fn verdict(&self) -> Option<&(JobState, Option<String>)> {
        self.verdict.get()
    }

    /// Gives it a new session, for a driver that goes on from the journal.
    pub(super) fn begin_again(&self, dispatcher: &Dispatcher) {
        let (mut tab, mut session) = (self.tab(), self.session.lock().expect("no holder panics"));
        (tab.entered, *session) = (Default::default(), dispatcher.session(self.terms(), self.plan.ceilings));
        self.verdict().into_iter().for_each(|_| session.stop());
    }

    /// Tells its user of a setback, once.
    pub(super) fn remark(&self, setback: String) {
        let retries = &mut self.info().retries;
        if retries.len() < MAX_RETRIES_KEPT && !retries.contains(&setback) {
            retries.push(setback);
        }
    }
}

fn terms(JobInfo { id, user, request, .. }: &JobInfo) -> Terms {
    let [queue, node_group] = [&request.queue, &request.node_group].map(|name| name.clone().unwrap_or_default());
    Terms { id: *id, user: user.clone(), queue, priority: request.priority.unwrap_or(0), node_group }
}
