//! This machine's disks, and its user's buckets, as one job's store.

mod list;
mod output;
mod upload;

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::fs::{self, File, Metadata};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use wasmill_model::{BString, Blob, FileRef, Language, Staged};

use self::output::{Drafts, Output};
use self::upload::Upload;
use crate::s3::{self, Hidden, Own, S3Path};
use crate::{Contents, Error, Listing, Namespace, at};

/// Local files in, and a local folder out. Either may be on S3 instead.
#[derive(Debug)]
pub struct Local {
    /// Where those are that the job needs.
    pub interpreters: BTreeMap<Language, PathBuf>,
    target: Target,
    /// Made when it is first needed, so that other jobs do not pay for it.
    s3: OnceLock<Own>,
}

#[derive(Debug)]
enum Target {
    Folder(Output),
    S3(Upload),
}

impl Local {
    /// A store for a job that writes `output`. Refuses one that exists, unless told to overwrite it.
    ///
    /// Parts that are bound for S3 wait in `scratch`, or else in the temporary folder.
    pub fn new(output: &Path, overwrite: bool, scratch: Option<&Path>) -> Result<Local, Error> {
        let target = match S3Path::of(output)? {
            Some(path) => Target::S3(Upload::new(path, overwrite, scratch.unwrap_or(&std::env::temp_dir()))?),
            None => Target::Folder(Output::new(output, overwrite)?),
        };
        Ok(Local { interpreters: BTreeMap::new(), target, s3: OnceLock::new() })
    }

    /// Refuses a file that replacing the output would remove.
    pub fn protect(&self, path: &Path) -> Result<(), Error> {
        self.folder().map_or(Ok(()), |output| output.keep_clear_of(path))
    }

    /// The folder that parts are written in: for a local output, the nearest to it that exists already.
    pub fn beside_output(&self) -> &Path {
        self.drafts().parent()
    }

    /// Ends what tasks are waiting for from S3, and gives up an output there that has not been committed.
    pub fn close(&self) {
        if let Some(own) = self.s3.get() {
            own.interrupt();
            self.upload().into_iter().for_each(|upload| upload.release(own));
        }
    }

    fn folder(&self) -> Option<&Output> {
        if let Target::Folder(output) = &self.target { Some(output) } else { None }
    }

    fn upload(&self) -> Option<&Upload> {
        if let Target::S3(upload) = &self.target { Some(upload) } else { None }
    }

    fn drafts(&self) -> &Drafts {
        match &self.target {
            Target::Folder(Output { drafts, .. }) | Target::S3(Upload { drafts, .. }) => drafts,
        }
    }
}

impl Namespace for Local {
    fn list(&self, inputs: &[PathBuf]) -> Result<Listing, Error> {
        let mut listing = Listing::default();
        for (input, pattern) in (0..).zip(inputs) {
            let Some(path) = S3Path::of(pattern)? else {
                list::list(&mut listing, input, pattern, self.folder())?;
                continue;
            };
            let own = self.s3()?;
            let found = own.finish(own.bucket(path.bucket())?.find(&path, Hidden::Skip, usize::MAX))?;
            listing.hidden += found.hidden;
            listing.files.extend(found.into_input(input, &path, self.upload().map(|it| &it.output.path))?);
        }
        // Only now, since the claim must not be made within an input.
        self.upload().map_or(Ok(()), |upload| upload.claim(self.s3()?))?;
        Ok(listing)
    }

    fn blob(&self, path: &Path) -> Result<Blob, Error> {
        s3::refuse_as_program(path)?;
        let metadata = fs::metadata(path).map_err(at(path))?;
        if metadata.is_dir() {
            return Err(Error::Folder(path.to_owned()));
        }
        let file = file_ref(path.to_owned(), &metadata)?;
        self.protect(path)?;
        let opened = self.open(&file)?;
        let hash = blake3::Hasher::new().update_reader(&opened).map_err(at(path))?.finalize();
        self.verify(&file, &opened)?;
        Ok(Blob { file, hash })
    }

    fn interpreter(&self, language: Language) -> Result<Blob, Error> {
        self.blob(self.interpreters.get(&language).ok_or(Error::NoInterpreter(language))?)
    }

    fn commit(&self, files: &[(String, Staged)], go_on: &dyn Fn() -> bool) -> Result<bool, Error> {
        let output = match &self.target {
            Target::Folder(output) => output,
            Target::S3(upload) => return Ok(upload.commit(self.s3()?, files, go_on)?),
        };
        let built = output.build(files)?;
        if go_on() { output.publish(&built).map(|()| true) } else { Ok(false) }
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
        self.drafts().create()
    }

    fn s3(&self) -> s3::Result<&Own> {
        match self.s3.get() {
            Some(own) => Ok(own),
            None => Own::from_environment().map(|own| self.s3.get_or_init(|| own)),
        }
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
