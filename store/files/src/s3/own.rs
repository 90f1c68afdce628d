//! S3 for a job on its user's own machine: with the keys in the environment, and for callers that block.

use tokio::runtime::{Builder, Runtime};
use tokio::sync::watch;
use wasmill_model::{BucketKeys, Password};

use super::{Bucket, Error, Result};

/// A user's own way to S3. No profile is read, and no machine is asked for its role.
#[derive(Debug)]
pub struct Own {
    keys: BucketKeys,
    runtime: Runtime,
    is_interrupted: watch::Sender<bool>,
}

impl Own {
    pub(crate) fn from_environment() -> Result<Own> {
        let first = |names: &[&str]| names.iter().find_map(|name| std::env::var(name).ok().filter(|it| !it.is_empty()));
        let keys = BucketKeys {
            endpoint: first(&["AWS_ENDPOINT_URL_S3", "AWS_ENDPOINT_URL"]),
            region: first(&["AWS_REGION", "AWS_DEFAULT_REGION"]).unwrap_or(BucketKeys::DEFAULT_REGION.into()),
            access_key: first(&["AWS_ACCESS_KEY_ID"]).ok_or(Error::NoKeys)?,
            secret_key: first(&["AWS_SECRET_ACCESS_KEY"]).map(Password).ok_or(Error::NoKeys)?,
            session_token: first(&["AWS_SESSION_TOKEN"]).map(Password),
        };
        let runtime = Builder::new_multi_thread().thread_name("s3").enable_all().build()?;
        Ok(Own { keys, runtime, is_interrupted: watch::Sender::new(false) })
    }

    /// Unlike a grid's, it is reached through any proxy that the environment names.
    pub fn bucket(&self, name: &str) -> Result<Bucket> {
        Bucket::connect(name, &self.keys, true)
    }

    /// Waits for a task's request, unless the job is over first.
    pub fn wait<T>(&self, work: impl Future<Output = Result<T>>) -> Result<T> {
        let mut is_interrupted = self.is_interrupted.subscribe();
        self.finish(async {
            tokio::select! {
                done = work => done,
                _ = is_interrupted.wait_for(|is| *is) => Err(Error::Stopped),
            }
        })
    }

    pub(crate) fn finish<T>(&self, work: impl Future<Output = T>) -> T {
        self.runtime.block_on(work)
    }

    pub(crate) fn interrupt(&self) {
        self.is_interrupted.send_replace(true);
    }
}
