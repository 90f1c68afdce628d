//! Turns the bytes of files into records, and records into files. Runs inside executors, since the bytes are a tenant's.
//!
//! It knows nothing of tasks or guests. `docs/formats.md` says what each format gives and takes.

mod codec;
mod error;
mod extent;
pub mod java;
mod read;
pub mod records;
mod time;
mod write;

pub use error::{Error, Position};
pub use extent::{Extent, ReadAt};
pub use read::{Allowance, Reader, Shape, Stretch, decode, survey};
pub use write::{Create, MAX_FOLDERS, Writer};
