//! Passes attempts from the scheduler to a node's slots, and their ends back.

use std::collections::VecDeque;
use std::sync::{Arc, Condvar, Mutex, MutexGuard};

use wasmill_driver::Reporter;
use wasmill_job::{AttemptId, Fault, Task};

use crate::process::Interrupter;

/// The scheduler's way to a node. It keeps none of the node's files or processes alive.
#[derive(Clone)]
pub struct Link(pub(crate) Arc<Queue>);

pub(crate) struct Queue {
    pub reporter: Reporter,
    /// One for each slot.
    pub interrupters: Vec<Interrupter>,
    state: Mutex<State>,
    changed: Condvar,
}

struct State {
    /// The scheduler sends no more than there are slots.
    waiting: VecDeque<(AttemptId, Arc<Task>)>,
    running: Vec<Option<AttemptId>>,
    /// Idle slots, the latest last. Its executor is warm, so it gets the next task.
    idle: Vec<usize>,
    closed: bool,
}

impl Queue {
    pub fn new(slots: usize, reporter: Reporter) -> Queue {
        let state = State {
            waiting: VecDeque::new(),
            running: vec![None; slots],
            idle: (0..slots).rev().collect(),
            closed: false,
        };
        let interrupters = (0..slots).map(|_| Interrupter::default()).collect();
        Queue { reporter, interrupters, state: Mutex::new(state), changed: Condvar::new() }
    }

    /// Waits for a slot's next attempt. Returns `None` once the queue is closed.
    pub fn take(&self, slot: usize) -> Option<(AttemptId, Arc<Task>)> {
        let not_yet =
            |state: &mut State| !state.closed && (state.waiting.is_empty() || state.idle.last() != Some(&slot));
        let mut state = self.changed.wait_while(self.state(), not_yet).expect("no holder panics");
        let next = state.waiting.pop_front().filter(|_| !state.closed)?;
        state.idle.pop();
        state.running[slot] = Some(next.0);
        if !state.waiting.is_empty() {
            self.changed.notify_all();
        }
        Some(next)
    }

    /// Frees a slot. Returns whether its attempt was interrupted, however late.
    pub fn release(&self, slot: usize) -> bool {
        let mut state = self.state();
        state.running[slot] = None;
        state.idle.push(slot);
        self.interrupters[slot].reset()
    }

    pub fn close(&self) {
        self.state().closed = true;
        self.changed.notify_all();
        self.interrupters.iter().for_each(Interrupter::interrupt);
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().expect("no holder panics")
    }
}

impl wasmill_driver::Node for Link {
    fn start(&self, attempt: AttemptId, task: Arc<Task>) {
        self.0.state().waiting.push_back((attempt, task));
        self.0.changed.notify_all();
    }

    fn cancel(&self, attempt: AttemptId) {
        let mut state = self.0.state();
        if let Some(slot) = state.running.iter().position(|running| *running == Some(attempt)) {
            self.0.interrupters[slot].interrupt();
        } else if let Some(place) = state.waiting.iter().position(|(waiting, _)| *waiting == attempt) {
            state.waiting.remove(place);
            self.0.reporter.ended(attempt, Err(Fault::Grid("it was cancelled".to_owned())));
        }
    }
}
