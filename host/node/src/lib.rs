//! Runs tasks in confined executor processes, and hands them the files that they may use. As a [`member`] of a
//! grid, it keeps in touch with the coordinator, serves its disks, and takes the coordinator's tasks.
//!
//! The node is trusted and never parses a tenant's bytes. An executor does, and is not trusted.

mod attempt;
pub mod executor;
mod local;
pub mod member;
mod modules;
mod node;
mod objects;
mod pack;
mod process;
mod protocol;
mod provider;
mod queue;
mod side_files;
mod worker;

use std::path::PathBuf;

pub use local::Link;
pub use node::Node;

/// What a node is made from.
#[derive(Clone, Debug)]
pub struct Config {
    /// A program that calls [`executor::serve`] when its one argument is [`executor::COMMAND`].
    pub program: PathBuf,
    /// How many tasks it runs at once.
    pub cores: u32,
    /// Where it makes a private folder for segments, spills and side files.
    pub scratch: PathBuf,
    /// Where it keeps compiled modules between runs, if anywhere.
    pub cache: Option<PathBuf>,
}
