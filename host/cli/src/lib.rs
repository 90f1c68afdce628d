//! The `wasmill` command, as a library so that tests can run a job with sizes and faults of their own.

mod admin;
mod arguments;
mod daemon;
mod fs;
mod jobs;
mod languages;
pub mod local;
mod login;
mod progress;
mod report;
mod run;
mod settings;
mod show;
mod streaming;

pub use arguments::main;
