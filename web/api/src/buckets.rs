//! The routes for S3 buckets, and for copies between them and the grid.

use std::io::{BufRead, BufReader};

use ureq::http::{Method, header};
use wasmill_model::{BucketChange, BucketCopy, BucketInfo, Copying, Created, NewBucket};

use crate::client::escaped;
use crate::{Client, Result};

/// Hears how many bytes a copy has dealt with, and of how many.
type Watcher<'a> = &'a mut dyn FnMut(u64, u64);

#[allow(missing_docs, reason = "each is its route, which the OpenAPI document describes")]
impl Client {
    pub fn buckets(&self) -> Result<Vec<BucketInfo>> {
        self.get("buckets", None, &())
    }

    pub fn add_bucket(&self, bucket: &NewBucket) -> Result<BucketInfo> {
        self.change(Method::POST, ("buckets", None), &(), bucket)
    }

    pub fn change_bucket(&self, name: &str, change: &BucketChange) -> Result<BucketInfo> {
        self.change(Method::PATCH, (&format!("buckets/{}", escaped(name)), None), &(), change)
    }

    pub fn remove_bucket(&self, name: &str) -> Result<()> {
        self.change(Method::DELETE, (&format!("buckets/{}", escaped(name)), None), &(), &())
    }

    pub fn import(&self, copy: &BucketCopy, watcher: Watcher) -> Result<Created> {
        self.follow_copy("imports", copy, watcher)
    }

    pub fn export(&self, copy: &BucketCopy, watcher: Watcher) -> Result<Created> {
        self.follow_copy("exports", copy, watcher)
    }

    /// One that breaks off is asked for again, and then passes over what it had copied.
    fn follow_copy(&self, route: &str, copy: &BucketCopy, watcher: Watcher) -> Result<Created> {
        let (body, mut furthest) = (serde_json::to_vec(copy).expect("requests are plain data"), 0);
        self.persist(|advanced| {
            let request = self.request(Method::POST, route, None, &()).header(header::CONTENT_TYPE, "application/json");
            for line in BufReader::new(self.send(request, &body)?.into_body().into_reader()).lines() {
                match line.and_then(|line| Ok(serde_json::from_str(&line)?)).map_err(|error| self.lost(error))? {
                    Copying::Running { bytes, total } => {
                        (*advanced, furthest) = (*advanced || bytes > furthest, bytes.max(furthest));
                        watcher(bytes, total);
                    }
                    Copying::Done(created) => return Ok(created),
                    Copying::Failed { reason, detail } => return Err(reason.because(detail).into()),
                }
            }
            Err(self.lost("its answer broke off"))
        })
    }
}
