//! Runs tasks in confined executor processes, and hands them the files that they may use. As a [`member`] of a
//! grid, it keeps in touch with the coordinator and serves its disks.
//!
//! The node is trusted and never parses a tenant's bytes. An executor does, and is not trusted.

mod attempt;
pub mod executor;
pub mod member;
mod modules;
mod node;
mod process;
mod protocol;
mod queue;
mod side_files;

use std::path::PathBuf;
use std::sync::Arc;

pub use node::Node;
pub use queue::Link;
use wasmill_files::Contents;
use wasmill_job::{Cause, Fault};

/// What a node is made from.
pub struct Config {
    /// A program that calls [`executor::serve`] when its one argument is [`executor::COMMAND`].
    pub program: PathBuf,
    /// How many tasks it runs at once.
    pub cores: u32,
    /// Where it makes a private folder for segments, spills and side files.
    pub scratch: PathBuf,
    /// Where it keeps compiled modules between runs, if anywhere.
    pub cache: Option<PathBuf>,
    /// Where inputs come from and parts go.
    pub store: Arc<dyn Contents>,
}

/// A file that has changed or is forbidden will be so at every attempt.
fn storage_fault(error: wasmill_files::Error) -> Fault {
    match &error {
        wasmill_files::Error::Io { cause, .. } if cause.kind() != std::io::ErrorKind::PermissionDenied => {
            Fault::Grid(error.to_string())
        }
        _ => Cause::Unusable(error.to_string()).into(),
    }
}

/// Copies a module or a side file, and checks that it is still what the job was given.
fn copy_blob(store: &dyn Contents, blob: &wasmill_model::Blob, to: &mut std::fs::File) -> Result<(), Fault> {
    let mut from = store.open(&blob.file).map_err(storage_fault)?;
    std::io::copy(&mut from, to)?;
    store.verify(&blob.file, &from).map_err(storage_fault)?;
    Ok(std::io::Seek::rewind(to)?)
}
