//! How every operation on a grid fails, as its caller sees it.

use std::fmt;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::BadPath;

/// A refusal or a failure.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{detail}")]
pub struct Problem {
    /// What a program decides by.
    pub reason: Reason,
    /// What a person reads.
    pub detail: String,
    /// In how many seconds the same request will be within its limit, if that is known.
    pub retry_after: Option<u64>,
}

/// The kinds of problem.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Reason {
    /// The request makes no sense.
    Invalid,
    /// There is no token, or it is not valid.
    Unauthenticated,
    /// The caller may not do this.
    Forbidden,
    /// What was named does not exist.
    NotFound,
    /// What would be made exists already.
    Exists,
    /// The request does not fit how things stand.
    Conflict,
    /// The request is past a fixed limit.
    TooLarge,
    /// The range asked for lies outside the file.
    BadRange,
    /// A folder's quota has no room.
    Quota,
    /// A budget of fuel is spent.
    Budget,
    /// The caller has made too many such requests, lately or at once.
    TooMany,
    /// The nodes have no room.
    Full,
    /// No replica of some of the data is intact.
    Damaged,
    /// A node or the database is away. The same request may succeed later.
    Unavailable,
    /// A fault of the grid's own.
    Internal,
}

impl Reason {
    /// A problem of this kind.
    pub fn because(self, detail: impl fmt::Display) -> Problem {
        Problem { reason: self, detail: detail.to_string(), retry_after: None }
    }
}

impl Problem {
    /// Says what it concerns.
    pub fn about(self, subject: impl fmt::Display) -> Problem {
        Problem { detail: format!("{subject}: {}", self.detail), ..self }
    }

    /// Says when to come back.
    pub fn until(self, wait: std::time::Duration) -> Problem {
        Problem { retry_after: Some(wait.as_secs_f64().ceil().max(1.0) as u64), ..self }
    }
}

impl From<BadPath> for Problem {
    fn from(bad: BadPath) -> Problem {
        Reason::Invalid.because(bad)
    }
}
