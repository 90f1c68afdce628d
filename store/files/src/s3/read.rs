//! Reads ranges of objects as they were when they were listed, a little ahead of their reader.

use std::collections::VecDeque;
use std::ops::Range;

use bytes::Bytes;
use futures_util::{TryFutureExt, TryStreamExt};
use object_store::{GetOptions, ObjectMeta, ObjectStore};
use tokio::task::JoinHandle;
use wasmill_model::FileRef;

use super::bucket::persist;
use super::http::{SILENCE, failure, silent};
use super::{Bucket, Error, Result, S3Path};

/// No request crosses a multiple of this. It is the usual size of an upload's pieces, which servers read best whole.
const WINDOW_BYTES: u64 = 8 << 20;
/// To read through a gap of up to this size is quicker than to ask twice.
const GAP_BYTES: u64 = 1 << 20;
/// One connection to S3 is much slower than a core, so a reader keeps several busy.
const AHEAD_BYTES: u64 = 3 * WINDOW_BYTES;
/// For small objects, whose requests are all latency.
const AHEAD_REQUESTS: usize = 16;

/// Hands over ranges one after another, in windows. Dropping it ends its requests.
pub struct Reader {
    /// All that has not been asked for yet.
    wanted: VecDeque<Stretch>,
    flight: VecDeque<(Stretch, JoinHandle<Result<Bytes>>)>,
}

type Stretch = (Bucket, FileRef, Range<u64>);

impl Reader {
    /// Nothing is asked for before [`Reader::next`].
    pub fn new(wanted: impl IntoIterator<Item = (Bucket, FileRef, Range<u64>)>) -> Reader {
        Reader { wanted: wanted.into_iter().filter(|(.., range)| !range.is_empty()).collect(), flight: VecDeque::new() }
    }

    /// Whether its next window starts here.
    pub fn is_at(&self, file: &FileRef, offset: u64) -> bool {
        let next = self.flight.front().map(|(stretch, _)| stretch).or(self.wanted.front());
        next.is_some_and(|(_, other, range)| other == file && range.start == offset)
    }

    /// The next bytes. They are never empty, and all of one file.
    pub async fn next(&mut self) -> Result<Option<Bytes>> {
        self.ask_ahead();
        let Some((_, oldest)) = self.flight.front_mut() else { return Ok(None) };
        let window = oldest.await;
        self.flight.pop_front();
        window.map_err(std::io::Error::other)?.map(Some)
    }

    fn ask_ahead(&mut self) {
        while self.flight.iter().map(|((.., span), _)| span.end - span.start).sum::<u64>() < AHEAD_BYTES
            && self.flight.len() < AHEAD_REQUESTS
            && let Some((bucket, file, first)) = self.wanted.front().cloned()
        {
            let (mut span, mut ranges) = (first.start..first.start, Vec::new());
            let limit = (first.start + 1).next_multiple_of(WINDOW_BYTES);
            while let Some((_, other, rest)) = self.wanted.front_mut()
                && *other == file
                && (span.end..limit.min(span.end + GAP_BYTES)).contains(&rest.start)
            {
                span.end = rest.end.min(limit);
                ranges.push((rest.start - span.start) as usize..(span.end - span.start) as usize);
                rest.start = span.end;
                self.wanted.pop_front_if(|(.., rest)| rest.is_empty());
            }
            let stretch = (bucket, file, span);
            let request = fetch(stretch.clone()).map_ok(move |window| match ranges.len() {
                1 => window,
                _ => Vec::from_iter(ranges.into_iter().map(|range| &window[range])).concat().into(),
            });
            self.flight.push_back((stretch, tokio::spawn(request)));
        }
    }
}

impl Drop for Reader {
    fn drop(&mut self) {
        self.flight.iter().for_each(|(_, request)| request.abort());
    }
}

/// A digest of its ETag, which has no fixed length. Some servers list it without its quotes.
pub(super) fn version(object: &ObjectMeta) -> [u64; 2] {
    let tag = object.e_tag.as_deref().map(|tag| tag.trim_start_matches("W/").trim_matches('"').to_owned());
    let digest = blake3::hash(tag.unwrap_or_else(|| object.last_modified.timestamp().to_string()).as_bytes());
    let words = digest.as_bytes().as_chunks().0;
    [words[0], words[1]].map(u64::from_le_bytes)
}

/// Each answer says which version it is of, so none can pass for the one that was listed.
async fn fetch((bucket, file, range): Stretch) -> Result<Bytes> {
    let path: &S3Path = &file.location.to_string().parse()?;
    let (location, len) = (path.location()?, (range.end - range.start) as usize);
    let once = || async {
        let options = GetOptions { range: Some(range.clone().into()), ..GetOptions::default() };
        let answer = bucket.store.get_opts(&location, options).await.map_err(|error| match failure(path, &error) {
            Error::Refused { status: 404 | 416, .. } => Error::Changed(path.clone()),
            other => other,
        })?;
        if (answer.meta.size, version(&answer.meta)) != (file.len, file.version) {
            return Err(Error::Changed(path.clone()));
        }
        let (mut chunks, mut window) = (answer.into_stream(), Vec::with_capacity(len));
        while window.len() <= len
            && let next = tokio::time::timeout(SILENCE, chunks.try_next()).await.map_err(|_| silent(path))?
            && let Some(chunk) = next.map_err(|error| failure(path, &error))?
        {
            window.extend_from_slice(&chunk);
        }
        let broken = || Error::Unreachable { path: path.clone(), cause: "its answer broke off".into() };
        if window.len() == len { Ok(window.into()) } else { Err(broken()) }
    };
    persist(once).await
}
