//! Passes attempts from the scheduler to a node's slots, and their ends back.

use std::collections::VecDeque;
use std::sync::{Arc, Condvar, Mutex, MutexGuard};
use std::time::Duration;

use wasmill_job::{AttemptId, Task};
use wasmill_model::UserId;

use crate::process::{Interrupter, cancelled};
use crate::provider::Provider;

/// An executor keeps the buffers of its last task, and a new one takes only milliseconds to start.
const EVICT_AFTER: Duration = Duration::from_secs(10);

pub type Waiting = (AttemptId, Arc<Task>, Box<dyn Provider>);

/// What a slot is to do next.
pub enum Turn {
    Run(Waiting),
    /// End its executor, which has long had nothing to do.
    Evict,
    Close,
}

pub struct Queue {
    /// One for each slot.
    pub interrupters: Vec<Interrupter>,
    state: Mutex<State>,
    changed: Condvar,
}

struct State {
    /// The scheduler sends no more than there are slots.
    waiting: VecDeque<Waiting>,
    running: Vec<Option<AttemptId>>,
    /// Idle slots, the latest last, each with the tenant whose executor it keeps.
    idle: Vec<(usize, Option<UserId>)>,
    closed: bool,
}

impl Queue {
    pub fn new(slots: usize) -> Queue {
        let idle = (0..slots).rev().map(|slot| (slot, None)).collect();
        let state = State { waiting: VecDeque::new(), running: vec![None; slots], idle, closed: false };
        let interrupters = (0..slots).map(|_| Interrupter::default()).collect();
        Queue { interrupters, state: Mutex::new(state), changed: Condvar::new() }
    }

    /// Waits for a slot's next turn.
    pub fn take(&self, slot: usize) -> Turn {
        let not_yet = |state: &mut State| !state.closed && state.best_slot() != Some(slot);
        let (mut state, _) =
            self.changed.wait_timeout_while(self.state(), EVICT_AFTER, not_yet).expect("no holder panics");
        if state.closed {
            return Turn::Close;
        }
        let is_chosen = state.best_slot() == Some(slot);
        let next = state.waiting.pop_front_if(|_| is_chosen);
        state.idle.retain(|idle| idle.0 != slot);
        state.running[slot] = next.as_ref().map(|next| next.0);
        state.idle.extend(next.is_none().then_some((slot, None)));
        if !state.waiting.is_empty() {
            self.changed.notify_all();
        }
        next.map_or(Turn::Evict, Turn::Run)
    }

    /// Frees a slot that keeps this tenant's executor. Returns whether its attempt was interrupted, however late.
    pub fn release(&self, slot: usize, tenant: Option<UserId>) -> bool {
        let mut state = self.state();
        let was_interrupted = self.interrupters[slot].reset();
        state.running[slot] = None;
        state.idle.push((slot, tenant.filter(|_| !was_interrupted)));
        was_interrupted
    }

    pub fn close(&self) {
        self.state().closed = true;
        self.state().waiting.clear();
        self.changed.notify_all();
        self.interrupters.iter().for_each(Interrupter::interrupt);
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().expect("no holder panics")
    }

    pub fn start(&self, attempt: AttemptId, task: Arc<Task>, provider: Box<dyn Provider>) {
        self.state().waiting.push_back((attempt, task, provider));
        self.changed.notify_all();
    }

    pub fn cancel(&self, attempt: AttemptId) {
        let mut state = self.state();
        if let Some(slot) = state.running.iter().position(|running| *running == Some(attempt)) {
            self.interrupters[slot].interrupt();
        } else if let Some(place) = state.waiting.iter().position(|waiting| waiting.0 == attempt)
            && let Some((.., provider)) = state.waiting.remove(place)
        {
            self.changed.notify_all();
            provider.ended(Err(cancelled()));
        }
    }
}

impl State {
    /// For the first attempt: where its tenant's executor is warmest, or else where none is lost, or else the coldest.
    fn best_slot(&self) -> Option<usize> {
        let tenant = self.waiting.front()?.2.tenant();
        let latest = |wanted| self.idle.iter().rfind(|idle| idle.1 == wanted);
        latest(Some(tenant)).or_else(|| latest(None)).or(self.idle.first()).map(|idle| idle.0)
    }
}
