//! Makes, copies and removes objects. A large one goes in pieces, and appears only when all have arrived.

use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;
use std::pin::pin;
use std::sync::Arc;

use bytes::Bytes;
use futures_util::{Stream, StreamExt, TryStreamExt, stream};
use object_store::multipart::{MultipartStore, PartId};
use object_store::{ObjectStore, ObjectStoreExt, PutPayload};
use reqwest::Method;
use serde::Deserialize;

use super::bucket::{call, resource};
use super::{Bucket, Error, Result, S3Path};

/// S3 wants at least 5 MiB in a piece, and takes so many pieces at most.
const PIECE_BYTES: u64 = 8 << 20;
const MAX_PIECES: u64 = 10_000;
/// S3 copies 5 GiB at most in one request, and pieces of this size side by side are much quicker.
const COPIED_PIECE_BYTES: u64 = 64 << 20;
/// Of one object. Each is in memory.
const PIECES_AT_ONCE: usize = 3;
/// What S3 removes in one request.
const REMOVED_AT_ONCE: usize = 1000;

/// An upload in pieces. If it is dropped before its end it is aborted, since S3 would keep the pieces and charge for them.
struct Unfinished {
    bucket: Bucket,
    path: S3Path,
    id: Option<String>,
}

#[derive(Deserialize)]
struct CopiedPiece {
    #[serde(rename = "ETag")]
    tag: String,
}

#[derive(Deserialize)]
struct Uploads {
    #[serde(rename = "Upload", default)]
    all: Vec<Upload>,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Upload {
    key: String,
    upload_id: String,
}

impl Bucket {
    /// Makes an object of just `len` bytes, which come in chunks of any size.
    pub async fn upload<E: From<Error>>(
        &self,
        path: &S3Path,
        len: u64,
        chunks: impl Stream<Item = std::result::Result<Bytes, E>>,
    ) -> std::result::Result<(), E> {
        let (size, location) = (PIECE_BYTES.max(len.div_ceil(MAX_PIECES)), &path.location()?);
        let mut pieces = pin!(cut(chunks, len, size));
        if len <= size {
            let whole = pieces.try_next().await?.unwrap_or_default();
            return Ok(call(path, || self.store.put(location, whole.clone())).await.map(drop)?);
        }
        let upload = self.begin(path).await?;
        let id = &upload.id.clone().unwrap_or_default();
        let sent = pieces.enumerate().map(|(index, piece)| async move {
            let piece = piece?;
            Ok::<_, E>(call(path, || self.store.put_part(location, id, index, piece.clone())).await?)
        });
        upload.end(sent, len).await
    }

    /// Makes an object of a local file, for as long as `go_on` says so.
    pub(super) async fn upload_file(&self, path: &S3Path, file: File, go_on: impl Fn() -> bool) -> Result<()> {
        let (len, file) = (file.metadata()?.len(), Arc::new(file));
        let read = move |at| {
            let file = file.clone();
            tokio::task::spawn_blocking(move || {
                let mut chunk = vec![0; PIECE_BYTES.min(len - at) as usize];
                file.read_exact_at(&mut chunk, at).map(|()| Bytes::from(chunk))
            })
        };
        let chunks = stream::iter((0..len).step_by(PIECE_BYTES as usize)).then(read);
        let chunks =
            chunks.map(|chunk| if go_on() { Ok(chunk.map_err(io::Error::other)??) } else { Err(Error::Stopped) });
        self.upload(path, len, chunks).await
    }

    /// Within the bucket, so that no byte of it leaves S3.
    pub(super) async fn copy(&self, from: &S3Path, to: &S3Path, len: u64) -> Result<()> {
        let size = COPIED_PIECE_BYTES.max(len.div_ceil(MAX_PIECES));
        if len <= size {
            let (source, target) = (from.location()?, to.location()?);
            return call(to, || self.store.copy(&source, &target)).await;
        }
        let upload = self.begin(to).await?;
        let id = &upload.id.clone().unwrap_or_default();
        let copied = stream::iter(0..len.div_ceil(size)).map(|index| async move {
            let range = format!("bytes={}-{}", index * size, len.min((index + 1) * size) - 1);
            let headers = [
                ("x-amz-copy-source", resource(from)),
                ("x-amz-copy-source-range", range),
                ("content-length", "0".into()),
            ];
            let query = [("partNumber", &*(index + 1).to_string()), ("uploadId", id)];
            self.ask(Method::PUT, to, &query, &headers).await.map(|it: CopiedPiece| PartId { content_id: it.tag })
        });
        upload.end(copied, len).await
    }

    /// It is no failure if some are not there.
    pub(super) async fn remove(&self, paths: &[S3Path]) -> Result<()> {
        for batch in paths.chunks(REMOVED_AT_ONCE) {
            let locations: Vec<_> = batch.iter().map(S3Path::location).collect::<Result<_>>()?;
            let once =
                || self.store.delete_stream(stream::iter(locations.clone()).map(Ok).boxed()).try_collect::<Vec<_>>();
            call(&batch[0], once).await?;
        }
        Ok(())
    }

    /// Removes all that is beneath a prefix but for one object, and aborts the uploads there of machines that died.
    pub(super) async fn clear(&self, folder: &S3Path, kept: Option<&S3Path>) -> Result<()> {
        let (prefix, root) = (folder.prefix(), folder.at(""));
        // To list uploads is a right of its own, which the keys may lack. One page is a thousand.
        let uploads = self.ask::<Uploads>(Method::GET, &root, &[("prefix", &prefix), ("uploads", "")], &[]).await;
        for Upload { key, upload_id } in uploads.map(|it| it.all).unwrap_or_default() {
            if key.starts_with(&prefix) {
                self.abort(&folder.at(key), &upload_id).await;
            }
        }
        let objects = self.objects(folder, &prefix, usize::MAX).await?;
        let paths = objects.iter().map(|object| folder.at(object.location.as_ref()));
        self.remove(&Vec::from_iter(paths.filter(|path| kept.is_none_or(|kept| kept.key() != path.key())))).await
    }

    async fn begin(&self, path: &S3Path) -> Result<Unfinished> {
        let location = path.location()?;
        let id = call(path, || self.store.create_multipart(&location)).await?;
        Ok(Unfinished { bucket: self.clone(), path: path.clone(), id: Some(id) })
    }

    async fn abort(&self, path: &S3Path, id: &String) {
        if let Ok(location) = path.location() {
            _ = call(path, || self.store.abort_multipart(&location, id)).await;
        }
    }
}

impl Unfinished {
    /// Sends its pieces, and then completes or aborts it.
    async fn end<E: From<Error>>(
        mut self,
        pieces: impl Stream<Item = impl Future<Output = std::result::Result<PartId, E>>>,
        len: u64,
    ) -> std::result::Result<(), E> {
        let outcome = match pieces.buffered(PIECES_AT_ONCE).try_collect().await {
            Ok(pieces) => self.complete(pieces, len).await.map_err(E::from),
            Err(error) => Err(error),
        };
        if let Some(id) = self.id.as_ref().filter(|_| outcome.is_err()) {
            self.bucket.abort(&self.path, id).await;
        }
        self.id = None;
        outcome
    }

    async fn complete(&self, pieces: Vec<PartId>, len: u64) -> Result<()> {
        let (location, id) = (self.path.location()?, self.id.clone().unwrap_or_default());
        match call(&self.path, || self.bucket.store.complete_multipart(&location, &id, pieces.clone())).await {
            // An earlier try succeeded, and only its answer was lost.
            Err(Error::Refused { status: 404, .. })
                if self.bucket.stat(&self.path).await?.is_some_and(|it| it.len == len) => {}
            outcome => drop(outcome?),
        }
        Ok(())
    }
}

impl Drop for Unfinished {
    fn drop(&mut self) {
        if let Some((id, runtime)) = self.id.take().zip(tokio::runtime::Handle::try_current().ok()) {
            let (bucket, path) = (self.bucket.clone(), self.path.clone());
            runtime.spawn(async move { bucket.abort(&path, &id).await });
        }
    }
}

/// Pieces of just `size` bytes, but for the last, as some servers insist.
fn cut<E: From<Error>>(
    chunks: impl Stream<Item = std::result::Result<Bytes, E>>,
    len: u64,
    size: u64,
) -> impl Stream<Item = std::result::Result<PutPayload, E>> {
    stream::try_unfold((Box::pin(chunks), Bytes::new(), len), move |(mut chunks, mut rest, left)| async move {
        let (mut piece, mut missing) = (Vec::new(), size.min(left) as usize);
        while missing > 0 {
            if rest.is_empty() {
                rest = chunks.try_next().await?.ok_or_else(|| Error::Local(io::ErrorKind::UnexpectedEof.into()))?;
            }
            let taken = rest.split_to(missing.min(rest.len()));
            missing -= taken.len();
            piece.push(taken);
        }
        Ok((left > 0).then(|| (PutPayload::from_iter(piece), (chunks, rest, left.saturating_sub(size)))))
    })
}
