//! Passes attempts from the scheduler to a node's slots, and their ends back.

use std::collections::VecDeque;
use std::sync::{Arc, Condvar, Mutex, MutexGuard};

use wasmill_job::{AttemptId, Fault, Task};

use crate::process::Interrupter;
use crate::provider::Provider;

pub type Waiting = (AttemptId, Arc<Task>, Box<dyn Provider>);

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
    /// Idle slots, the latest last. Its executor is warm, so it gets the next task.
    idle: Vec<usize>,
    closed: bool,
}

impl Queue {
    pub fn new(slots: usize) -> Queue {
        let state = State {
            waiting: VecDeque::new(),
            running: vec![None; slots],
            idle: (0..slots).rev().collect(),
            closed: false,
        };
        let interrupters = (0..slots).map(|_| Interrupter::default()).collect();
        Queue { interrupters, state: Mutex::new(state), changed: Condvar::new() }
    }

    /// Waits for a slot's next attempt. Returns `None` once the queue is closed.
    pub fn take(&self, slot: usize) -> Option<Waiting> {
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
            provider.ended(Err(Fault::Grid("it was cancelled".to_owned())));
        }
    }
}
