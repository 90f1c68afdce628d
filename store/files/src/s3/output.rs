//! A job's output on S3, which has no rename.
//!
//! A job first *claims* the prefix, with an object in a hidden folder of its own there, so that no other job takes it.
//! Nodes stage parts in that folder. The commit notes there the names that it is about to write, gives each part its name,
//! clears all but that note, and writes `_SUCCESS`. Until the note goes, the commit can be repeated or undone. A job that
//! has neither its claim nor its note touches nothing, since the prefix may be another's by then.

use std::collections::HashMap;
use std::fs::File;

use bytes::Bytes;
use futures_util::{StreamExt, stream};
use serde::{Deserialize, Serialize};
use wasmill_model::{Hash, Secret, Staged};

use super::list::file_ref;
use super::{Bucket, Error, Reader, Result, S3Path};

const CLAIM: &str = "claim";
const NOTE: &str = "committing";
const SUCCESS: &str = "_SUCCESS";
/// More than the names of the most files that a job may write.
const MAX_NOTE_BYTES: u64 = 256 << 20;
/// Copies cost only S3 anything, while an upload has its pieces in memory.
const COPIES_AT_ONCE: usize = 32;
const UPLOADS_AT_ONCE: usize = 4;
/// What is listed of an output that should be empty: enough to get past the markers of empty folders.
const LOOKED_AT: usize = 10_000;

/// Where one job writes. It holds no keys.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Output {
    /// As the job names it.
    pub path: S3Path,
    /// Its hidden folder there.
    pub staging: S3Path,
}

/// A part that a node has staged. It is removed when this is dropped, unless it is kept.
pub struct Draft(Option<(Bucket, S3Path)>);

impl Output {
    /// `id` differs between any two jobs that may be given this path.
    pub fn new(path: S3Path, overwrite: bool, id: Hash) -> Result<Output> {
        if overwrite {
            return Err(Error::Overwrite);
        }
        Ok(Output { staging: path.join(&format!("_wasmill-{}", &id.to_hex()[..16]))?, path })
    }

    /// Refuses an output that is an object, or holds any that is not this job's.
    pub async fn check(&self, bucket: &Bucket) -> Result<()> {
        self.check_among(bucket, LOOKED_AT).await
    }

    /// Of two jobs that claim one output at once, at least one is refused.
    pub async fn claim(&self, bucket: &Bucket) -> Result<()> {
        mark(bucket, &self.staging.join(CLAIM)?).await?;
        let checked = self.check(bucket).await;
        if checked.is_err() {
            _ = self.abandon(bucket).await;
        }
        checked
    }

    /// Removes the claim, all that was staged, and whatever a commit has written.
    pub async fn abandon(&self, bucket: &Bucket) -> Result<()> {
        self.undo(bucket).await?;
        bucket.clear(&self.staging, None).await
    }

    /// Lets go of an output that has been committed, once that will not be asked for again.
    pub async fn conclude(&self, bucket: &Bucket) -> Result<()> {
        bucket.remove(&[self.staging.join(NOTE)?]).await
    }

    /// Commits parts that were staged. After a failure that may pass, or a crash, it can be called again.
    pub async fn commit_staged(
        &self,
        bucket: &Bucket,
        files: &[(String, Staged)],
        go_on: impl Fn() -> bool,
    ) -> Result<()> {
        let there = bucket.objects(&self.path, &self.path.prefix(), usize::MAX).await?;
        let there: HashMap<_, _> = there.iter().map(|object| (object.location.as_ref(), object.size)).collect();
        let mut copies = Vec::new();
        for (name, staged) in files {
            let (from, to) = (self.staging.join(&staged.0.to_string())?, self.path.join(name)?);
            match there.get(from.key()) {
                Some(&len) => copies.push(async move { bucket.copy(&from, &to, len).await }),
                None if there.contains_key(to.key()) && there.contains_key(self.staging.join(NOTE)?.key()) => {}
                None => return Err(Error::Lost(to)),
            }
        }
        self.commit(bucket, files.iter().map(|(name, _)| &**name).collect(), (copies, COPIES_AT_ONCE), go_on).await
    }

    /// Commits local files, which need no staging since their names are known.
    pub(crate) async fn commit_local(
        &self,
        bucket: &Bucket,
        files: impl Iterator<Item = (&str, &std::path::Path)>,
        go_on: impl Fn() -> bool,
    ) -> Result<()> {
        let (mut names, mut uploads, go_on) = (Vec::new(), Vec::new(), &go_on);
        for (name, local) in files {
            let to = self.path.join(name)?;
            names.push(name);
            uploads.push(async move { bucket.upload_file(&to, File::open(local)?, go_on).await });
        }
        self.commit(bucket, names, (uploads, UPLOADS_AT_ONCE), go_on).await?;
        // The output is whole, whatever becomes of this.
        _ = self.conclude(bucket).await;
        Ok(())
    }

    async fn commit(
        &self,
        bucket: &Bucket,
        names: Vec<&str>,
        (steps, at_once): (Vec<impl Future<Output = Result<()>>>, usize),
        go_on: impl Fn() -> bool,
    ) -> Result<()> {
        let (note, lost) = (self.staging.join(NOTE)?, || Error::Lost(self.path.clone()));
        if bucket.stat(&note).await?.is_none() {
            bucket.stat(&self.staging.join(CLAIM)?).await?.ok_or_else(lost)?;
            self.check_among(bucket, usize::MAX).await?;
            let names = Bytes::from([&[SUCCESS], &names[..]].concat().join("\n"));
            bucket.upload(&note, names.len() as u64, stream::iter([Ok::<_, Error>(names)])).await?;
        }
        // After a failure or a stop no step begins, and those under way end, so that none lands after the undoing.
        let (mut outcome, mut steps, mut flight) = (Ok(()), steps.into_iter(), stream::FuturesUnordered::new());
        loop {
            outcome = outcome.and(if go_on() { Ok(()) } else { Err(Error::Stopped) });
            let room = if outcome.is_ok() { at_once - flight.len() } else { 0 };
            flight.extend(steps.by_ref().take(room));
            let Some(ended) = flight.next().await else { break };
            outcome = outcome.and(ended);
        }
        outcome?;
        bucket.clear(&self.staging, Some(&note)).await?;
        bucket.stat(&note).await?.ok_or_else(lost)?;
        mark(bucket, &self.path.join(SUCCESS)?).await
    }

    /// Removes what the note names, if there is one, starting with `_SUCCESS`.
    async fn undo(&self, bucket: &Bucket) -> Result<()> {
        let Some(note) = bucket.stat(&self.staging.join(NOTE)?).await? else { return Ok(()) };
        let (mut reader, mut names) =
            (Reader::new([(bucket.clone(), note.clone(), 0..note.len.min(MAX_NOTE_BYTES))]), Vec::new());
        while let Some(window) = reader.next().await? {
            names.extend(window);
        }
        let paths: Vec<_> =
            String::from_utf8_lossy(&names).lines().map(|name| self.path.join(name)).collect::<Result<_>>()?;
        bucket.remove(&paths).await
    }

    async fn check_among(&self, bucket: &Bucket, most: usize) -> Result<()> {
        let occupied = |found: &str| Error::Occupied { output: self.path.clone(), found: found.into() };
        let prefix = self.path.prefix();
        let objects = match bucket.objects(&self.path, &prefix, most).await {
            Err(Error::TooMany { .. }) => return Err(occupied("many objects")),
            listed => listed?,
        };
        let foreign = objects.iter().filter(|object| !self.staging.overlaps(&self.path.at(object.location.as_ref())));
        let mut foreign: Vec<_> =
            foreign.map(|it| (it.location.as_ref()[prefix.len()..].to_owned(), file_ref(&self.path, it))).collect();
        if foreign.iter().all(|(_, file)| file.len == 0) {
            foreign.sort_unstable_by(|a, b| a.0.cmp(&b.0));
            bucket.drop_markers(&mut foreign).await?;
        }
        match foreign.first() {
            Some((name, _)) => Err(occupied(name)),
            None if bucket.stat(&self.path).await?.is_some() => Err(occupied("an object of that name")),
            None => Ok(()),
        }
    }
}

impl Draft {
    /// Uploads a part to an output's [`Output::staging`], under a name of its own.
    pub async fn stage(bucket: &Bucket, staging: &S3Path, part: File) -> Result<Draft> {
        let path = staging.join(&Secret::random().hash().to_hex()[..32])?;
        let draft = Draft(Some((bucket.clone(), path.clone())));
        bucket.upload_file(&path, part, || true).await.map(|()| draft)
    }

    /// Its name, for its task's report.
    pub fn keep(mut self) -> Staged {
        let (_, path) = self.0.take().expect("only this and dropping take it");
        Staged(path.key().rsplit('/').next().unwrap_or_default().into())
    }
}

impl Drop for Draft {
    fn drop(&mut self) {
        if let Some(((bucket, path), runtime)) = self.0.take().zip(tokio::runtime::Handle::try_current().ok()) {
            runtime.spawn(async move { bucket.remove(&[path]).await });
        }
    }
}

/// Makes an empty object.
async fn mark(bucket: &Bucket, path: &S3Path) -> Result<()> {
    bucket.upload(path, 0, stream::empty::<Result<Bytes>>()).await
}
