//! S3 for a task on a grid. Each attempt asks for the keys anew and keeps them only in memory, so a grant that has
//! been revoked, or keys that have been replaced, hold from the next task on.

use std::fs::File;
use std::sync::Arc;

use bytes::Bytes;
use futures_util::{StreamExt, TryFutureExt, TryStreamExt, stream};
use wasmill_files::s3::{Bucket, Draft, Reader, S3Path};
use wasmill_job::work::{Reply, Request};
use wasmill_job::{Fault, JobId};
use wasmill_model::Staged;

use super::Shift;
use super::provider::Waiter;
use crate::objects::{Reach, fault};

/// Of one task. Each has a few pieces in memory.
const UPLOADS_AT_ONCE: usize = 4;

pub struct Buckets {
    pub shift: Arc<Shift>,
    pub job: JobId,
    pub waiter: Waiter,
}

impl Buckets {
    /// Uploads a task's parts to the job's hidden folder. If any fails, or the attempt is cancelled, none is left.
    pub fn stage(&self, staging: &str, parts: Vec<File>) -> Result<Vec<Staged>, Fault> {
        if parts.is_empty() {
            return Ok(Vec::new());
        }
        let staging: S3Path = staging.parse().map_err(fault)?;
        let bucket = self.bucket(staging.bucket())?;
        self.waiter.wait(async {
            let drafts =
                stream::iter(parts).map(|part| Draft::stage(&bucket, &staging, part)).buffered(UPLOADS_AT_ONCE);
            Ok(drafts.try_collect::<Vec<_>>().await.map_err(fault)?.into_iter().map(Draft::keep).collect())
        })
    }
}

impl Reach for Buckets {
    fn bucket(&self, name: &str) -> Result<Bucket, Fault> {
        match self.waiter.wait(self.shift.ask(&Request::Keys { job: self.job, bucket: name.into() }))? {
            Reply::Keys(keys) => Bucket::open(name, &keys).map_err(fault),
            _ => Err(Fault::Grid("the coordinator gave no keys for its bucket".into())),
        }
    }

    fn next(&self, reader: &mut Reader) -> Result<Option<Bytes>, Fault> {
        self.waiter.wait(reader.next().map_err(fault))
    }
}
