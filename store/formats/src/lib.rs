//! Turns the bytes of files into records. Runs inside executors, since the bytes are a tenant's.

mod boundary;
mod extent;
mod lines;

pub use extent::{Extent, ReadAt};
pub use lines::Lines;

/// Why a file gave no more records.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The machine's fault, not the file's.
    #[error(transparent)]
    Io(#[from] std::io::Error),
    /// A line passes [`wasmill_abi::MAX_RECORD_BYTES`].
    #[error("the line at byte {offset} is longer than the limit of 128 MiB")]
    LineTooLong {
        /// Where in the file it starts.
        offset: u64,
    },
    /// The file opens with a UTF-32 byte order mark.
    #[error("it is UTF-32; save it as UTF-8 or UTF-16")]
    Utf32,
}
