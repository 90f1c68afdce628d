//! A private folder that does not outlive its process for long, even after `kill -9`.

use std::fs::{self, File, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use rayon::prelude::*;

use crate::{Error, at};

/// Hidden, so that no job takes it for input.
const PREFIX: &str = ".wasmill-work-";
const LOCK: &str = "lock";

/// A folder that is removed when dropped, or else by the next one made beside it.
#[derive(Debug)]
pub struct Workdir {
    folder: PathBuf,
    _lock: File,
}

impl Workdir {
    /// Makes a folder in `parent`, and removes any there whose owner has died.
    pub fn new(parent: &Path) -> Result<Workdir, Error> {
        sweep(parent);
        let make = || {
            let private = Permissions::from_mode(0o700);
            let folder = tempfile::Builder::new().prefix(PREFIX).permissions(private).tempdir_in(parent)?;
            // The lock is taken before it gets its name, so that a sweep never finds it free.
            let lock = tempfile::NamedTempFile::new_in(folder.path())?;
            lock.as_file().lock()?;
            let _lock = lock.persist(folder.path().join(LOCK))?;
            Ok(Workdir { folder: folder.keep(), _lock })
        };
        make().map_err(|error: std::io::Error| at(parent)(error.kind()))
    }

    /// Where it is.
    pub fn path(&self) -> &Path {
        &self.folder
    }
}

impl Drop for Workdir {
    fn drop(&mut self) {
        _ = remove(&self.folder);
    }
}

/// The lock goes last, since a sweep passes over a folder that has none.
fn remove(folder: &Path) -> std::io::Result<()> {
    let entries: Vec<_> = fs::read_dir(folder)?.collect::<Result<_, _>>()?;
    // Freeing gigabytes of cached pages is work for every core.
    let removed = entries.into_par_iter().filter(|entry| entry.file_name() != LOCK).map(|entry| {
        if entry.file_type()?.is_dir() { fs::remove_dir_all(entry.path()) } else { fs::remove_file(entry.path()) }
    });
    removed.reduce(|| Ok(()), Result::and)?;
    fs::remove_dir_all(folder)
}

/// What cannot be removed is somebody else's, and no reason to refuse this job.
fn sweep(parent: &Path) {
    for entry in fs::read_dir(parent).into_iter().flatten().flatten() {
        if entry.file_name().as_encoded_bytes().starts_with(PREFIX.as_bytes())
            && let Ok(lock) = File::open(entry.path().join(LOCK))
            && lock.try_lock().is_ok()
        {
            _ = remove(&entry.path());
        }
    }
}
