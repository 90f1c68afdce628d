//! Copies from a bucket to the grid. The objects are taken in as a tar stream is, so small ones share packs.

use std::io;
use std::sync::Arc;
use std::sync::atomic::Ordering;

use bytes::Bytes;
use futures_util::stream;
use tar::{Builder, Header};
use tokio::sync::mpsc;
use tokio_util::io::StreamReader;
use wasmill_files::s3::{self, Hidden, Reader, S3Path};
use wasmill_model::{BucketCopy, Caller, Created, FileRef, GridPath, Kind, Reason};

use super::copying::{Copier, Copy};
use super::download::TAR_BLOCK;
use crate::buckets::Use;
use crate::gate::Held;
use crate::jobs::plan::MAX_INPUT_NAMES;
use crate::{Coordinator, Result};

impl Coordinator {
    /// Copies an object, a prefix or what a glob matches. A file that is there with the same content is left.
    pub async fn import(self: &Arc<Self>, caller: &Caller, copy: BucketCopy) -> Result<Copy> {
        let (from, to): (S3Path, GridPath) = (copy.from.parse()?, copy.to.parse()?);
        let (source, is_into) = (from.clone(), copy.to.ends_with('/'));
        self.copy_with(caller, (&from, Use::Read), |copier| copier.import(source, to, is_into, copy.overwrite)).await
    }
}

impl Copier {
    async fn import(self, from: S3Path, mut base: GridPath, is_into: bool, overwrite: bool) -> Result<Created> {
        let pass = self.grid.gate.hold(&self.caller, Held::Listing).await?;
        let mut found = self.bucket.find(&from, Hidden::Keep, MAX_INPUT_NAMES).await.map_err(|error| match error {
            s3::Error::NoMatch(path) => Reason::NotFound.because(format_args!("nothing matches {path}")),
            other => other.into(),
        })?;
        drop(pass);
        if found.is_object
            && !is_into
            && !self.grid.stat(&self.caller, &base).await.is_ok_and(|entry| entry.kind == Kind::Folder)
            && let Some((folder, name)) = base.split()
        {
            (found.files[0].0, base) = (name.into(), folder);
        }
        // So that a tree which cannot be put is not put in part.
        found.files.iter().try_for_each(|(name, _)| base.join(name).map(drop))?;
        self.meter.total.store(found.files.iter().map(|(_, file)| file.len).sum(), Ordering::Relaxed);

        let (sender, mut chunks) = mpsc::channel(2);
        let body = StreamReader::new(stream::poll_fn(move |cx| chunks.poll_recv(cx).map(|it| it.map(io::Result::Ok))));
        let unpack = self.grid.unpack(&self.caller, &base, overwrite, body);
        tokio::try_join!(self.archive(&found.files, sender), unpack).map(|((), created)| created)
    }

    /// Whoever stops listening has a failure of its own to tell.
    async fn archive(&self, files: &[(String, FileRef)], sender: mpsc::Sender<Bytes>) -> Result<()> {
        let mut reader = Reader::new(files.iter().map(|(_, file)| (self.bucket.clone(), file.clone(), 0..file.len)));
        let mut padding = 0;
        for (name, file) in files {
            let (mut tar, mut header) = (Builder::new(vec![0; padding]), Header::new_gnu());
            header.set_size(file.len);
            tar.append_data(&mut header, name, io::empty()).map_err(|error| Reason::Invalid.because(error))?;
            _ = sender.send(std::mem::take(tar.get_mut()).into()).await;
            let mut left = file.len;
            while left > 0
                && let Some(window) = reader.next().await?
            {
                left -= window.len() as u64;
                self.meter.advance(window.len() as u64);
                _ = sender.send(window).await;
            }
            padding = (file.len.next_multiple_of(TAR_BLOCK as u64) - file.len) as usize;
        }
        _ = sender.send(vec![0; padding + 2 * TAR_BLOCK].into()).await;
        Ok(())
    }
}
