//! The ways in which a call fails. None of them holds a token.

use std::io;
use std::path::{Path, PathBuf};
use std::time::Duration;

use wasmill_job::JobInfo;
use wasmill_model::{GridPath, Problem, Reason};

/// What a call gives.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why a call failed.
#[derive(Debug, thiserror::Error)]
#[allow(missing_docs, reason = "the messages say it")]
pub enum Error {
    /// The grid refused or failed, for the problem's `reason`.
    #[error(transparent)]
    Refused(#[from] Problem),
    #[error("{0:?} is not a grid's address; write it as http://127.0.0.1:7420")]
    Url(String),
    /// A token or a variable is missing or makes no sense.
    #[error("{0}")]
    Setting(String),
    #[error("cannot reach the grid at {url}: {cause}")]
    Unreachable { url: String, cause: String },
    #[error("cannot trust {url}: {cause}")]
    Untrusted { url: String, cause: String },
    #[error("{url} did not answer as a grid does: {cause}")]
    Garbled { url: String, cause: String },
    /// What was to be sent could not be read, or what came could not be written.
    #[error(transparent)]
    Local(io::Error),
    /// The same, of a local file that the caller gave by its path.
    #[error("{}: {cause}", path.display())]
    File { path: PathBuf, cause: io::Error },
    /// A job failed or was killed. Its `failure` has the place, the stack and the log.
    #[error("job {}: {}", .0.id, .0.error.as_deref().unwrap_or("it was killed"))]
    Job(Box<JobInfo>),
}

impl Error {
    /// Why the grid refused, if it did.
    pub fn reason(&self) -> Option<Reason> {
        match self {
            Error::Refused(problem) => Some(problem.reason),
            _ => None,
        }
    }

    /// Whether the same call may succeed later.
    pub fn may_pass(&self) -> bool {
        match self {
            Error::Refused(Problem { reason: Reason::TooMany, retry_after, .. }) => retry_after.is_some(),
            _ => matches!(self, Error::Unreachable { .. }) || self.reason() == Some(Reason::Unavailable),
        }
    }

    /// That of a listing which would have a gap.
    pub fn denied(folder: &GridPath) -> Error {
        Reason::Forbidden.because(format_args!("permission denied: you may not list {folder}")).into()
    }

    /// How long the grid has asked to be left alone.
    pub(crate) fn retry_after(&self) -> Duration {
        match self {
            Error::Refused(Problem { retry_after: Some(seconds), .. }) => Duration::from_secs(*seconds),
            _ => Duration::ZERO,
        }
    }

    /// Makes errors of this local file.
    pub(crate) fn at(path: &Path) -> impl Fn(io::Error) -> Error + Copy {
        move |cause| Error::File { path: path.into(), cause }
    }

    pub(crate) fn unfit(path: &Path, why: &str) -> Error {
        Error::at(path)(io::Error::new(io::ErrorKind::InvalidInput, why))
    }

    /// The one that a [`Reader`](crate::Reader) has wrapped.
    pub(crate) fn within(error: io::Error) -> Error {
        error.downcast().unwrap_or_else(Error::Local)
    }

    /// Says which local file could not be read or written.
    pub(crate) fn in_file(self, path: &Path) -> Error {
        match self {
            Error::Local(cause) => Error::at(path)(cause),
            other => other,
        }
    }

    /// Says which local file it concerns, also if the grid refused it.
    pub(crate) fn about(self, path: &Path) -> Error {
        match self {
            Error::Refused(problem) => problem.about(path.display()).into(),
            other => other.in_file(path),
        }
    }
}
