//! What one task may use, and the defaults that spare users from saying.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use wasmill_model::Size;

use crate::{Fuel, Timeout, Work};

/// Starts any language's runtime, and is burnt by an endless loop within a few seconds.
const BASE_FUEL: u64 = 2_000_000_000;
/// Word count needs about 20 in Rust, and a few hundred on an interpreter.
const FUEL_PER_BYTE: u64 = 10_000;
/// For a script's input. To parse one date takes Python 150,000, and a line may hold nothing else.
const SCRIPT_FUEL_PER_BYTE: u64 = 50_000;
/// Each start after the first counts as this much input, which is the fuel to start an interpreter.
const RESTART_BYTES: u64 = 50_000;
const BASE_MEMORY: Size = Size::mib(512);
/// A side file usually becomes a hash table several times its size.
const MEMORY_PER_SIDE_BYTE: u64 = 10;
/// All that a 32-bit module can address.
const LARGEST_DEFAULT_MEMORY: Size = Size::mib(4096);
const BASE_DISK: Size = Size::mib(256);
/// Room for joins and n-grams, which write far more than they read.
const DISK_PER_BYTE: u64 = 100;
/// With the five that a compressed byte already counts for, 250 to 1: logs reach a fifth of that, and a bomb far more.
const DECODED_PER_BYTE: u64 = 50;
const BASE_SECONDS: u64 = 60;
/// So slow that a working host runs out of fuel first, which gives the better message.
const SLOWEST_FUEL_PER_SECOND: u64 = 100_000_000;

/// What one task may use.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Limits {
    /// For all its guests together.
    pub fuel: u64,
    /// For the memories and tables of all its live guests together.
    pub memory: Size,
    /// Real time. Passing it is the grid's fault, and the task is tried again.
    pub timeout: Duration,
    /// Bytes of input, once it is decoded.
    pub decoded: Size,
    /// Bytes of output files.
    pub output: Size,
    /// Bytes of segments and spills, or of unpacked archives.
    pub scratch: Size,
    /// Bytes of log. The rest is dropped.
    pub log: Size,
    /// Different counters.
    pub counters: u32,
}

/// The limits that a job sets for itself: see [`Job`](crate::Job).
#[derive(Clone, Copy, Debug, Default)]
#[allow(missing_docs, reason = "each is the flag of its name")]
pub struct LimitOverrides {
    pub fuel: Option<Fuel>,
    pub memory: Option<Size>,
    pub timeout: Option<Timeout>,
    pub max_decoded: Option<Size>,
    pub max_output: Option<Size>,
    pub max_scratch: Option<Size>,
    pub max_log: Option<Size>,
    pub max_counters: Option<u32>,
    pub ceilings: Ceilings,
}

/// The most that a job's queue allows, which the defaults stop growing at.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[allow(missing_docs, reason = "each bounds the flag of its name")]
pub struct Ceilings {
    pub fuel: Option<Fuel>,
    pub memory: Option<Size>,
    pub timeout: Option<Timeout>,
}

impl LimitOverrides {
    /// The limits of a task with so many bytes of input and of side files, that does this work.
    pub fn for_task(&self, input: u64, side_files: u64, work: &Work) -> Limits {
        let bytes = input + side_files + (RESTART_BYTES + side_files).saturating_mul(work.starts().saturating_sub(1));
        let scaled = |base: u64, per_byte: u64| base.saturating_add(per_byte.saturating_mul(bytes));
        let is_scripted = work.programs().iter().any(|program| program.language.is_some());
        let more = if is_scripted { input.saturating_mul(SCRIPT_FUEL_PER_BYTE - FUEL_PER_BYTE) } else { 0 };
        let usual = scaled(BASE_FUEL, FUEL_PER_BYTE).saturating_add(more);
        let fuel = self.fuel.map_or(usual, |fuel| fuel.0);
        let seconds = BASE_SECONDS + fuel.max(usual) / SLOWEST_FUEL_PER_SECOND;
        let memory = Size(BASE_MEMORY.0.saturating_add(MEMORY_PER_SIDE_BYTE.saturating_mul(side_files)));
        let disk = Size(scaled(BASE_DISK.0, DISK_PER_BYTE));
        Limits {
            fuel: at_most(Fuel(fuel), self.ceilings.fuel).0,
            memory: at_most(self.memory.unwrap_or(memory.min(LARGEST_DEFAULT_MEMORY)), self.ceilings.memory),
            timeout: at_most(self.timeout.unwrap_or(Timeout(Duration::from_secs(seconds))), self.ceilings.timeout).0,
            decoded: self
                .max_decoded
                .unwrap_or(Size(BASE_DISK.0.saturating_add(input.saturating_mul(DECODED_PER_BYTE)))),
            output: self.max_output.unwrap_or(disk),
            scratch: self.max_scratch.unwrap_or(disk),
            log: self.max_log.unwrap_or(Size::mib(1)),
            counters: self.max_counters.unwrap_or(1000),
        }
    }
}

fn at_most<T: Ord + Copy>(value: T, most: Option<T>) -> T {
    value.min(most.unwrap_or(value))
}
