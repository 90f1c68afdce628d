//! This machine's disks as one job's store.

mod list;
mod output;

use std::ffi::OsStr;
use std::fs::{self, File, Metadata};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use wasmill_model::{BString, Blob, FileRef, Staged};

use self::output::Output;
use crate::{Contents, Error, Listing, Namespace, at};

/// Local files in, and a local folder out.
#[derive(Debug)]
pub struct Local {
    output: Output,
}

impl Local {
    /// A store for a job that writes `output`. Refuses one that exists, unless told to overwrite it.
    pub fn new(output: &Path, overwrite: bool) -> Result<Local, Error> {
        Ok(Local { output: Output::new(output, overwrite)? })
    }

    /// Refuses a file that replacing the output would remove.
    pub fn protect(&self, path: &Path) -> Result<(), Error> {
        self.output.keep_clear_of(path)
    }

    /// The folder nearest to the output that exists already.
    pub fn beside_output(&self) -> &Path {
        self.output.existing_parent()
    }
}

impl Namespace for Local {
    fn list(&self, inputs: &[PathBuf]) -> Result<Listing, Error> {
        list::list(inputs, &self.output)
    }

    fn blob(&self, path: &Path) -> Result<Blob, Error> {
        let metadata = fs::metadata(path).map_err(at(path))?;
        if metadata.is_dir() {
            return Err(Error::Folder(path.to_owned()));
        }
        let file = file_ref(path.to_owned(), &metadata)?;
        self.output.keep_clear_of(path)?;
        let opened = self.open(&file)?;
        let hash = blake3::Hasher::new().update_reader(&opened).map_err(at(path))?.finalize();
        self.verify(&file, &opened)?;
        Ok(Blob { file, hash })
    }

    fn commit(&self, files: &[(String, Staged)], go_on: &dyn Fn() -> bool) -> Result<bool, Error> {
        let built = self.output.build(files)?;
        if go_on() { self.output.publish(&built).map(|()| true) } else { Ok(false) }
    }
}

impl Contents for Local {
    fn open(&self, file: &FileRef) -> Result<File, Error> {
        let path = as_path(&file.location);
        File::open(path).map_err(|error| match error.kind() {
            std::io::ErrorKind::NotFound => Error::Changed(file.location.clone()),
            _ => at(path)(error),
        })
    }

    fn verify(&self, file: &FileRef, opened: &File) -> Result<(), Error> {
        let now = opened.metadata().map_err(at(as_path(&file.location)))?;
        if (now.len(), version(&now)) == (file.len, file.version) {
            Ok(())
        } else {
            Err(Error::Changed(file.location.clone()))
        }
    }

    fn create(&self) -> Result<(File, Staged), Error> {
        self.output.create()
    }
}

fn file_ref(path: PathBuf, metadata: &Metadata) -> Result<FileRef, Error> {
    if !metadata.is_file() {
        return Err(Error::NotAFile(path));
    }
    Ok(FileRef { location: as_bytes(path), len: metadata.len(), version: version(metadata) })
}

/// The time of the last change, unlike that of the last modification, cannot be set back.
fn version(metadata: &Metadata) -> [u64; 2] {
    let changed = metadata.ctime().wrapping_mul(1_000_000_000).wrapping_add(metadata.ctime_nsec());
    [metadata.ino(), changed.cast_unsigned()]
}

fn as_path(bytes: &[u8]) -> &Path {
    Path::new(OsStr::from_bytes(bytes))
}

fn as_bytes(path: PathBuf) -> BString {
    path.into_os_string().into_vec().into()
}
