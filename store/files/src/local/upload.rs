//! An output on S3 for a job on this machine. Its parts wait in a work folder, and are uploaded when it commits.

use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use wasmill_model::{Secret, Staged};

use super::as_path;
use super::output::Drafts;
use crate::Error;
use crate::s3::{self, Own, S3Path};

/// How long a job that failed waits for S3 to take back its claim.
const RELEASE_TIME: Duration = Duration::from_secs(10);

#[derive(Debug)]
pub struct Upload {
    pub output: s3::Output,
    pub drafts: Drafts,
    is_claimed: AtomicBool,
}

impl Upload {
    pub fn new(path: S3Path, overwrite: bool, scratch: &Path) -> Result<Upload, Error> {
        let output = s3::Output::new(path, overwrite, Secret::random().hash())?;
        std::fs::create_dir_all(scratch).map_err(crate::at(scratch))?;
        Ok(Upload { output, drafts: Drafts::new(scratch)?, is_claimed: AtomicBool::new(false) })
    }

    pub fn claim(&self, own: &Own) -> s3::Result<()> {
        let bucket = own.bucket(self.output.path.bucket())?;
        own.finish(self.output.check(&bucket))?;
        own.finish(self.output.claim(&bucket)).map(|()| self.is_claimed.store(true, Ordering::Relaxed))
    }

    pub fn commit(&self, own: &Own, files: &[(String, Staged)], go_on: &dyn Fn() -> bool) -> s3::Result<bool> {
        let bucket = own.bucket(self.output.path.bucket())?;
        let files = files.iter().map(|(name, staged)| (name.as_str(), as_path(&staged.0)));
        match own.finish(self.output.commit_local(&bucket, files, go_on)) {
            Err(s3::Error::Stopped) => Ok(false),
            Err(error) => Err(error),
            Ok(()) => {
                self.is_claimed.store(false, Ordering::Relaxed);
                Ok(true)
            }
        }
    }

    /// Gives up the claim of a job that has not committed.
    pub fn release(&self, own: &Own) {
        if self.is_claimed.swap(false, Ordering::Relaxed)
            && let Ok(bucket) = own.bucket(self.output.path.bucket())
        {
            _ = own.finish(async { tokio::time::timeout(RELEASE_TIME, self.output.abandon(&bucket)).await });
        }
    }
}
