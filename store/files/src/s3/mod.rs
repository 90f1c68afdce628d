//! S3: listing, reading and writing, for jobs on a grid, for `run` and for copies. Knows nothing of who may use a
//! bucket, and takes keys only from whoever opens one.

mod bucket;
mod http;
mod list;
mod output;
mod own;
mod path;
mod read;
mod write;

pub use bucket::Bucket;
pub use list::{Found, Hidden};
pub use output::{Draft, Output};
pub use own::Own;
pub use path::{S3Path, is_object, is_s3, refuse_as_program};
pub use read::Reader;
use wasmill_model::{Problem, Reason};

/// What the functions here return.
pub type Result<T> = std::result::Result<T, Error>;

/// Why S3 could not be used. None quotes a key, or more of a server's answer than its code.
#[derive(Debug, thiserror::Error)]
#[allow(missing_docs, reason = "the messages say it")]
pub enum Error {
    #[error("{path:.1100} cannot be used: {cause}")]
    BadPath { path: String, cause: String },
    #[error("{0}")]
    BadSetting(&'static str),
    #[error("to use S3 here, set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, and AWS_REGION or AWS_ENDPOINT_URL")]
    NoKeys,
    #[error("{0} is on S3, where only inputs and the output can be; copy it from there first")]
    NotData(S3Path),
    #[error("the input {0} matches no files")]
    NoMatch(S3Path),
    #[error("{path} has more objects than the {most} that can be listed at once; name a narrower prefix")]
    TooMany { path: S3Path, most: usize },
    #[error("{0} was changed or removed after it had been listed")]
    Changed(S3Path),
    #[error("--overwrite is refused on S3, which cannot replace a folder in one step; choose a new prefix")]
    Overwrite,
    #[error("the output {output} already holds {found}; choose another, or remove all that is there")]
    Occupied { output: S3Path, found: String },
    #[error("the output {output} overlaps {input}, which the job needs; choose another")]
    Overlap { output: S3Path, input: S3Path },
    #[error("what was written for {0} has been removed from the bucket")]
    Lost(S3Path),
    #[error("{path}: S3 answered {status}{}", http::explain(*.status, .code))]
    Refused { path: S3Path, status: u16, code: String },
    #[error("{path}: S3 could not be reached: {cause}")]
    Unreachable { path: S3Path, cause: String },
    #[error("{path}: S3's answer cannot be used: {cause}")]
    Garbled { path: S3Path, cause: String },
    #[error(transparent)]
    Local(#[from] std::io::Error),
    #[error("the job was stopped")]
    Stopped,
}

impl Error {
    /// Whether the same may succeed later, or on another machine.
    pub fn may_pass(&self) -> bool {
        match self {
            Error::Refused { status, code, .. } => {
                matches!(status, 408 | 429 | 500 | 502..) || code == "RequestTimeout"
            }
            Error::Unreachable { .. } | Error::Local(_) | Error::Stopped => true,
            _ => false,
        }
    }
}

impl From<Error> for Problem {
    fn from(error: Error) -> Problem {
        match &error {
            Error::Stopped => Reason::Conflict,
            _ if error.may_pass() => Reason::Unavailable,
            Error::NoMatch(_) | Error::Refused { status: 404, .. } => Reason::NotFound,
            Error::TooMany { .. } => Reason::TooLarge,
            Error::Occupied { .. } => Reason::Exists,
            Error::Changed(_) | Error::Lost(_) | Error::Refused { .. } | Error::Garbled { .. } => Reason::Conflict,
            _ => Reason::Invalid,
        }
        .because(error)
    }
}
