//! A job's view of storage: list, read, stage and commit. Never looks inside a file.

mod local;
pub mod s3;
mod workdir;
mod writing;

use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};

pub use local::Local;
use wasmill_model::{BString, Blob, FileRef, InputFile, Language, Staged};
pub use workdir::Workdir;
pub use writing::{replace, reserve};

/// What the driver of one job needs.
pub trait Namespace: Send + Sync {
    /// The files of these files, folders and globs, in order. Refuses any that the output overlaps.
    fn list(&self, inputs: &[PathBuf]) -> Result<Listing, Error>;

    /// A module or a side file.
    fn blob(&self, path: &Path) -> Result<Blob, Error>;

    /// The module that runs the job's scripts in this language.
    fn interpreter(&self, language: Language) -> Result<Blob, Error>;

    /// Makes the job's output appear, durably and all at once, holding these files at these paths.
    ///
    /// `go_on` is asked at the last moment. If it says no, nothing changes, and this returns false.
    fn commit(&self, files: &[(String, Staged)], go_on: &dyn Fn() -> bool) -> Result<bool, Error>;
}

/// What a node needs.
pub trait Contents: Send + Sync {
    /// Opens a file for reading. Call [`Contents::verify`] after the last read.
    fn open(&self, file: &FileRef) -> Result<File, Error>;

    /// Checks that all that was read from `opened` was `file` as it was listed.
    fn verify(&self, file: &FileRef, opened: &File) -> Result<(), Error>;

    /// A new file for output.
    fn create(&self) -> Result<(File, Staged), Error>;

    /// The way to those of its files that are on S3, which cannot be opened.
    fn s3(&self) -> s3::Result<&s3::Own>;
}

/// A job's input.
#[derive(Debug, Default)]
pub struct Listing {
    /// The files, by input and then by the bytes of their paths.
    pub files: Vec<InputFile>,
    /// How many files and folders were passed over because their names start with `.` or `_`.
    pub hidden: u64,
}

/// Why storage refused.
#[derive(Debug, thiserror::Error)]
#[allow(missing_docs, reason = "the messages say it")]
pub enum Error {
    #[error("{}: {cause}", path.display())]
    Io { path: PathBuf, cause: io::Error },
    #[error("the input {} matches no files", .0.display())]
    NoMatch(PathBuf),
    #[error("the input {} is neither a file nor a glob: {cause}", input.display())]
    BadGlob { input: PathBuf, cause: String },
    #[error("{} is not a regular file; save its content to one first", .0.display())]
    NotAFile(PathBuf),
    #[error("{} is a folder and not a file; for a folder of side files, pack it and use --archive", .0.display())]
    Folder(PathBuf),
    #[error("there is no interpreter for {0}")]
    NoInterpreter(Language),
    #[error("{0} changed while the job was running")]
    Changed(BString),
    #[error("the output {} already exists; add --overwrite to replace it", .0.display())]
    OutputExists(PathBuf),
    #[error("the output {} overlaps {}, which the job needs; choose another", output.display(), other.display())]
    Overlap { output: PathBuf, other: PathBuf },
    #[error(transparent)]
    S3(#[from] s3::Error),
}

/// Names the file in an IO error.
pub fn at<E: Into<io::Error>>(path: &Path) -> impl Fn(E) -> Error {
    |cause| Error::Io { path: path.to_owned(), cause: cause.into() }
}
