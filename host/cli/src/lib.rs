//! The `wasmill` command, as a library so that tests can run a job with sizes and faults of their own.

mod arguments;
pub mod local;
mod progress;
mod report;
mod run;

pub use arguments::main;
