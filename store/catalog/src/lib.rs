//! The namespace with its permissions and quotas, and which blocks hold each file. Knows SQL, and no network.
//!
//! Whatever a user can ask for takes a `Caller`, and checks it here. A function that takes a `Tx` may leave it
//! half changed when it fails, since dropping that undoes it all.

pub mod blocks;
mod change;
pub mod chores;
mod copy;
mod create;
mod extents;
mod glob;
pub mod homes;
pub mod jobs;
mod ledger;
pub mod packs;
mod record;
mod rename;
pub mod trash;
pub mod uploads;
mod walk;

pub use change::{Attributes, change, quotas, set_quota};
pub use copy::copy;
pub use create::{Content, Existing, Prospect, Target, append, create, prospect};
pub use extents::{Extent, extents, files_of};
pub use record::{DEFAULT_REPLICAS, readable, stat};
pub use rename::rename;
pub use walk::{Listing, list};
use wasmill_model::{GridPath, Problem, Reason, Size};

/// Why the catalog refused.
#[derive(Debug, thiserror::Error)]
#[allow(missing_docs, reason = "the messages say it")]
pub enum Error {
    #[error("{0} does not exist")]
    NotFound(GridPath),
    #[error("nothing matches {0}")]
    NoMatch(GridPath),
    #[error("your trash holds nothing that was at {0}")]
    NotInTrash(GridPath),
    #[error("{0} already exists")]
    Exists(GridPath),
    #[error("{0} is left from an earlier user of that name; an admin must move or remove it first")]
    HomeExists(GridPath),
    #[error("the output {0} already exists; add --overwrite to replace it")]
    OutputExists(GridPath),
    #[error("with {0} the job has more than two million files and folders for input, which is the most")]
    TooManyInputs(GridPath),
    #[error("{0} is a folder, not a file")]
    IsFolder(GridPath),
    #[error("{0} is a file, not a folder")]
    IsFile(GridPath),
    #[error("{0} is not empty; remove it recursively, with -r")]
    NotEmpty(GridPath),
    #[error("{0} cannot be moved or copied to itself, or into itself")]
    IntoItself(GridPath),
    #[error("/ and /home cannot be moved or removed")]
    Fixed,
    #[error("permission denied: you may not {action} {path}")]
    Denied { action: &'static str, path: GridPath },
    #[error("{path} is no glob: {cause}")]
    BadGlob { path: GridPath, cause: String },
    #[error("{0}")]
    Invalid(String),
    #[error("{0} holds more than one request may copy or change; take what is in it in parts")]
    TooMany(GridPath),
    #[error("some of what is in it would have a longer or deeper path than any may, beneath {0}")]
    TooDeep(GridPath),
    #[error("{0} would be larger than the {most} that a file may be", most = Size(create::MAX_FILE_BYTES))]
    TooLarge(GridPath),
    #[error("the quota of {path} is {quota}, and this would take it to {needed}{hint}")]
    Quota { path: GridPath, quota: String, needed: String, hint: &'static str },
    #[error("a replica was given up before its write was committed")]
    Lapsed,
    #[error(transparent)]
    Db(#[from] wasmill_db::Error),
}

/// What the catalog's functions return.
pub type Result<T, E = Error> = std::result::Result<T, E>;

impl From<Error> for Problem {
    fn from(error: Error) -> Problem {
        let reason = match error {
            Error::Db(error) => return error.into(),
            Error::NotFound(_) | Error::NoMatch(_) | Error::NotInTrash(_) => Reason::NotFound,
            Error::Exists(_) | Error::HomeExists(_) | Error::OutputExists(_) => Reason::Exists,
            Error::IsFolder(_) | Error::IsFile(_) | Error::NotEmpty(_) => Reason::Conflict,
            Error::IntoItself(_) | Error::Fixed | Error::BadGlob { .. } | Error::Invalid(_) => Reason::Invalid,
            Error::Denied { .. } => Reason::Forbidden,
            Error::TooMany(_) | Error::TooManyInputs(_) | Error::TooDeep(_) | Error::TooLarge(_) => Reason::TooLarge,
            Error::Quota { .. } => Reason::Quota,
            Error::Lapsed => Reason::Unavailable,
        };
        reason.because(error)
    }
}

/// What stands for a path in an index.
fn key(path: &GridPath) -> wasmill_model::Hash {
    blake3::hash(path.as_str().as_bytes())
}
