//! Drives the real task scheduler and replica planner from one seed, on a virtual clock, through faults.
//!
//! The seed picks a cluster, its jobs, its blocks and what goes wrong. Invariants are checked after every event.
//! Then everything is healed, and every job must end and every block regain its replicas. Nodes, the network, the
//! driver and the repair loop are models; only the two state machines are the ones that production runs.
//!
//! `WASMILL_SEED=7 cargo test --release -p wasmill-sim --test seeds -- --nocapture` replays one seed with a trace.

mod audit;
pub mod contention;
mod dice;
mod faults;
mod jobs;
mod network;
mod node;
mod plan;
pub mod scale;
#[cfg(test)]
mod scenarios;
mod store;
mod tenants;
mod trace;
mod world;

use std::fmt;
use std::panic::catch_unwind;

pub use trace::Record;

use crate::dice::Dice;
use crate::plan::Plan;
use crate::world::World;

/// A broken invariant, or a panic in a state machine.
#[derive(Debug)]
pub struct Violation {
    /// What replays it.
    pub seed: u64,
    /// What was wrong.
    pub message: String,
}

/// Runs the history that `seed` picks, and with `is_traced` prints each event and action.
pub fn run(seed: u64, is_traced: bool) -> Result<Record, Violation> {
    let history = || {
        let mut dice = Dice::new(seed);
        let mut world = World::new(Plan::pick(&mut dice), dice, is_traced);
        world.run();
        world.trace.record()
    };
    catch_unwind(history).map_err(|panic| {
        let literal = panic.downcast_ref::<&str>().map(|text| text.to_string());
        Violation { seed, message: panic.downcast_ref().cloned().or(literal).unwrap_or_default() }
    })
}

impl fmt::Display for Violation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "seed {0}: {1}; replay it with WASMILL_SEED={0}", self.seed, self.message)
    }
}

impl std::error::Error for Violation {}
