//! Copies from the grid to a bucket. It replaces no object that it finds, and each `_SUCCESS` goes after all else.

use std::sync::Arc;
use std::sync::atomic::Ordering;

use futures_util::{StreamExt, TryStreamExt, stream};
use wasmill_catalog::{self as catalog, Listing};
use wasmill_files::s3::{self, Reader, S3Path};
use wasmill_model::{BucketCopy, Caller, Created, Entry, FileRef, GridPath, Hash, Kind, Reason};

use super::copying::{Copier, Copy};
use crate::buckets::Use;
use crate::jobs::plan::MAX_INPUT_NAMES;
use crate::{Coordinator, Result};

/// Files that are looked up at once.
const PAGE: usize = 4096;
/// Files that are sent at once. A small one is all latency, and a large one has pieces in memory.
const SMALL_AT_ONCE: usize = 16;
const LARGE_AT_ONCE: usize = 2;
const SMALL_BYTES: u64 = 1 << 20;

impl Coordinator {
    /// Copies a file, a tree or what a glob matches. An object that is there with the same content is left.
    pub async fn export(self: &Arc<Self>, caller: &Caller, copy: BucketCopy) -> Result<Copy> {
        let (from, to): (GridPath, S3Path) = (copy.from.parse()?, copy.to.parse()?);
        if copy.overwrite {
            return Err(s3::Error::Overwrite.into());
        }
        let (target, is_into) = (to.clone(), copy.to.ends_with('/') || to.key().is_empty());
        self.copy_with(caller, (&to, Use::Write), |copier| copier.export(from, target, is_into)).await
    }
}

impl Copier {
    async fn export(self, from: GridPath, to: S3Path, is_into: bool) -> Result<Created> {
        let files = self.files(&from).await?;
        let is_shared = |base: &GridPath| files.iter().all(|file| file.path.within(base).is_some());
        let base = from.ancestors().find(is_shared).unwrap_or_else(GridPath::root);
        let target = |file: &Entry| match file.path.within(&base).unwrap_or_default() {
            "" if is_into => to.join(file.path.name()),
            "" => Ok(to.clone()),
            name => to.join(name),
        };
        self.meter.total.store(files.iter().map(|file| file.size).sum(), Ordering::Relaxed);
        let mut rounds = [SMALL_AT_ONCE, LARGE_AT_ONCE, SMALL_AT_ONCE].map(|at_once| (at_once, Vec::new()));
        // All are looked at first, so that nothing joins an old output which turns out to be another.
        let mut total = Created::default();
        let targets: Vec<_> = files.into_iter().map(|file| Ok((target(&file)?, file))).collect::<Result<_>>()?;
        let mut looked_at = stream::iter(targets).map(|(to, file)| self.unless_there(file, to)).buffered(SMALL_AT_ONCE);
        while let Some(lacking) = looked_at.try_next().await? {
            let Some((to, file)) = lacking else {
                total.unchanged += 1;
                continue;
            };
            let round = if file.path.name() == "_SUCCESS" { 2 } else { usize::from(file.size > SMALL_BYTES) };
            rounds[round].1.push((to, file));
        }
        for (at_once, files) in rounds {
            let mut sent = stream::iter(files).map(|(to, file)| self.send(file, to)).buffer_unordered(at_once);
            while let Some(done) = sent.try_next().await? {
                total += done;
            }
        }
        Ok(total)
    }

    /// All of them first, so that a tree which the caller may not read whole is not sent in part.
    async fn files(&self, from: &GridPath) -> Result<Vec<Entry>> {
        let (mut files, mut listing) =
            (Vec::new(), Listing { recursive: true, limit: PAGE, to_read: true, ..Listing::default() });
        loop {
            let page = self.grid.list(&self.caller, from, &listing).await?;
            if let Some(path) = page.denied.into_iter().next() {
                return Err(catalog::Error::Denied { action: "read", path }.into());
            }
            files.extend(page.entries.into_iter().filter(|entry| entry.kind == Kind::File));
            match page.next {
                _ if files.len() > MAX_INPUT_NAMES => {
                    return Err(
                        Reason::TooLarge.because(format_args!("one copy takes {MAX_INPUT_NAMES} files at most"))
                    );
                }
                Some(next) => listing.after = Some(next.parse()?),
                None if files.is_empty() => return Err(Reason::NotFound.because(format_args!("{from} holds no files"))),
                None => return Ok(files),
            }
        }
    }

    async fn unless_there(&self, file: Entry, to: S3Path) -> Result<Option<(S3Path, Entry)>> {
        let Some(object) = self.bucket.stat(&to).await? else { return Ok(Some((to, file))) };
        if object.len != file.size || self.hash_of_object(object).await? != self.hash_of_file(&file).await? {
            return Err(Reason::Exists.because(format_args!("{to} already exists, and is not replaced")));
        }
        Ok(None)
    }

    async fn send(&self, file: Entry, to: S3Path) -> Result<Created> {
        let chunks = self.grid.open(&[(&file, 0..file.size)]).await?.map_err(|problem| problem.about(&file.path));
        self.bucket.upload(&to, file.size, chunks.inspect_ok(|chunk| self.meter.advance(chunk.len() as u64))).await?;
        Ok(Created { files: 1, bytes: file.size, unchanged: 0 })
    }

    async fn hash_of_object(&self, object: FileRef) -> Result<Hash> {
        let (all, mut hasher) = (0..object.len, blake3::Hasher::new());
        let mut reader = Reader::new([(self.bucket.clone(), object, all)]);
        while let Some(window) = reader.next().await? {
            self.meter.advance(window.len() as u64);
            hasher.update(&window);
        }
        Ok(hasher.finalize())
    }

    /// One that was appended to has to be read to tell.
    async fn hash_of_file(&self, file: &Entry) -> Result<Hash> {
        if let Some(hash) = file.hash.as_ref().and_then(|hash| Hash::from_hex(hash).ok()) {
            return Ok(hash);
        }
        let (mut chunks, mut hasher) = (self.grid.open(&[(file, 0..file.size)]).await?, blake3::Hasher::new());
        while let Some(chunk) = chunks.try_next().await? {
            hasher.update(&chunk);
        }
        Ok(hasher.finalize())
    }
}
