//! Why a file gave no more records, or could not take one.

use std::io;
use std::ops::RangeInclusive;

use wasmill_abi::Malformed;
use wasmill_model::Size;

/// What went wrong, and whose fault that is.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The machine's fault, and not the file's.
    #[error(transparent)]
    Io(io::Error),
    /// The file as a whole cannot be used. The text follows its name.
    #[error("{0}")]
    File(String),
    /// One record cannot.
    #[error("{1}")]
    Record(Box<Position>, String),
    /// The input has given more than this.
    #[error("it expands to more than the {0} that one task may read; raise --max-decoded")]
    Expands(Size),
    /// A record that was to be written breaks the ABI.
    #[error(transparent)]
    Malformed(#[from] Malformed),
    /// A record does not suit the output. The text follows "the map function".
    #[error("{0}")]
    Unwritable(String),
}

/// Where some records are in their file.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Position {
    /// What is counted: `line`, `record` or `row`.
    pub unit: &'static str,
    /// Which, from 1.
    pub numbers: RangeInclusive<u64>,
    /// The offset that they are counted from.
    pub from_byte: u64,
    /// The start of the record, if there is only one.
    pub excerpt: Option<String>,
}

/// Carries one of ours out through a library's `Read`.
impl From<Error> for io::Error {
    fn from(error: Error) -> io::Error {
        io::Error::other(error)
    }
}

impl From<io::Error> for Error {
    fn from(error: io::Error) -> Error {
        error.downcast().unwrap_or_else(Error::Io)
    }
}

impl Error {
    pub(crate) fn file(cause: impl ToString) -> Error {
        Error::File(cause.to_string())
    }

    pub(crate) fn too_large(what: impl std::fmt::Display) -> Error {
        Error::File(format!("{what} is longer than the limit of 128 MiB"))
    }
}
