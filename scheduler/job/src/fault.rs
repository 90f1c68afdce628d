//! Why a task did not succeed, and whose fault that is.

use std::fmt;
use std::ops::RangeInclusive;

use serde::{Deserialize, Serialize};
use wasmill_model::{BString, Size};

use crate::{Fuel, Function};

/// The end of an attempt that gave no result.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, thiserror::Error)]
pub enum Fault {
    /// It would fail in the same way anywhere, so the job ends.
    #[error(transparent)]
    Tenant(Box<Failure>),
    /// The machine failed it, so it is tried again.
    #[error("{0}")]
    Grid(String),
    /// The segment of the task at this index is missing or damaged, so that task runs again.
    #[error("the output of map task {0} is missing or damaged")]
    SegmentLost(u32),
    /// So are all that were on the same node.
    #[error("the output of map task {0} could not be had from its node")]
    SourceLost(u32),
}

/// A failure of the tenant's code or data.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Failure {
    /// What went wrong.
    pub cause: Cause,
    /// The function that was running.
    pub function: Option<Function>,
    /// What it was working on.
    pub place: Option<Place>,
    /// The guest's stack, innermost first.
    pub stack: Vec<String>,
    /// The task's log.
    pub log: String,
}

/// What a failed function was working on.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Place {
    /// A whole file.
    File(BString),
    /// One of these lines, counted from 1.
    Lines {
        /// The file.
        file: BString,
        /// What is counted, which in some formats is a `record` or a `row`.
        unit: String,
        /// One line, or for a stream module those that it last read.
        lines: RangeInclusive<u64>,
        /// Line 1 is the first that starts at this offset or after it. It is 0 except far into a file.
        from_byte: u64,
        /// The start of the line, if there is only one.
        excerpt: Option<String>,
    },
    /// One of the keys from the first to the second.
    Keys(String, String),
}

/// What a tenant's code or data did wrong.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, thiserror::Error)]
#[serde(rename_all = "snake_case")]
#[allow(missing_docs, reason = "the messages say it")]
pub enum Cause {
    #[error("used all its {:#} of fuel; if it is not stuck in a loop, raise --fuel", Fuel(*.0))]
    Fuel(u64),
    #[error("needed more than its {0} of memory; raise --memory")]
    Memory(Size),
    #[error("wrote more than its {0} of output; raise --max-output")]
    Output(Size),
    #[error("needed more than its {0} of scratch disk; raise --max-scratch")]
    Scratch(Size),
    #[error("used more than {0} counters; raise --max-counters")]
    Counters(u32),
    #[error("gave a counter a name of more than 256 bytes")]
    CounterName,
    #[error("named an output {0:?}; use up to 128 letters, digits and `-_.=`, not starting with `.`, `_` or `part-`")]
    OutputName(String),
    #[error("wrote more than 256 named outputs in one task")]
    NamedOutputs,
    #[error("failed on more than {0} records; raise --skip-bad-records")]
    BadRecords(u32),
    #[error("overflowed its stack")]
    Stack,
    #[error("trapped: {0}")]
    Trap(String),
    #[error("failed: {0}")]
    Error(String),
    #[error("exited with status {0}")]
    Exit(i32),
    #[error("sent a malformed batch: {0}")]
    Malformed(String),
    /// A record does not suit the output's format. The text follows the function's name.
    #[error("{0}")]
    Unwritable(String),
    /// A module, an archive or an input cannot be used. The text is a whole sentence.
    #[error("{0}")]
    Unusable(String),
}

impl From<Cause> for Failure {
    fn from(cause: Cause) -> Failure {
        Failure { cause, function: None, place: None, stack: Vec::new(), log: String::new() }
    }
}

impl From<Cause> for Fault {
    fn from(cause: Cause) -> Fault {
        Failure::from(cause).into()
    }
}

impl From<Failure> for Fault {
    fn from(failure: Failure) -> Fault {
        Fault::Tenant(Box::new(failure))
    }
}

impl From<std::io::Error> for Fault {
    fn from(error: std::io::Error) -> Fault {
        Fault::Grid(error.to_string())
    }
}

impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(place) = &self.place {
            write!(f, "{place}: ")?;
        }
        match (&self.cause, self.function) {
            (Cause::Unusable(_), _) => {}
            (_, Some(Function::Describe)) => f.write_str("the module, as it started, ")?,
            (_, Some(function)) => write!(f, "the {function} function ")?,
            (_, None) => f.write_str("the job ")?,
        }
        self.cause.fmt(f)
    }
}

impl std::error::Error for Failure {}

impl fmt::Display for Place {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Place::File(file) => file.fmt(f),
            Place::Lines { file, unit, lines, from_byte, .. } => {
                match (lines.start(), lines.end()) {
                    (first, last) if first == last => write!(f, "{file}, {unit} {first}")?,
                    (first, last) => write!(f, "{file}, {unit}s {first} to {last}")?,
                }
                if *from_byte > 0 { write!(f, " from byte {from_byte}") } else { Ok(()) }
            }
            Place::Keys(first, last) if first == last => write!(f, "key {first}"),
            Place::Keys(first, last) => write!(f, "keys {first} to {last}"),
        }
    }
}
