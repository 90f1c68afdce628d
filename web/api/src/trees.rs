//! What copies to and from a grid have in common.

use std::fs::File;
use std::io;
use std::path::Path;
use std::sync::Mutex;

use rayon::prelude::*;
use wasmill_model::{Entry, Hash, Reason};

use crate::{Client, Error, Result};

/// Requests of one transfer that are under way at once.
const STREAMS: usize = 4;
/// Files shorter than this travel in archives, of up to so many names and as many bytes as a pack holds.
pub const SMALL_BYTES: u64 = wasmill_model::pieces::SMALL_BYTES as u64;
pub const ARCHIVE_NAMES: usize = 4096;

/// Is told how many bytes of a copy are done, and of how many. Several threads may tell it, one at a time.
pub type Watcher<'a> = &'a (dyn Fn(u64, u64) + Sync);

/// Adds up how far the requests of one copy have come.
pub struct Meter<'a> {
    done: Mutex<u64>,
    total: u64,
    watch: Watcher<'a>,
}

impl<'a> Meter<'a> {
    pub fn new(total: u64, watch: Watcher<'a>) -> Meter<'a> {
        watch(0, total);
        Meter { done: Mutex::new(0), total, watch }
    }

    pub fn add(&self, bytes: u64) {
        let mut done = self.done.lock().unwrap_or_else(std::sync::PoisonError::into_inner);
        *done += bytes;
        (self.watch)(*done, self.total);
    }

    /// Moves it on as one file gets further than it has been.
    pub fn advancing(&self) -> impl FnMut(u64) {
        let mut furthest = 0;
        move |at| {
            self.add(at.saturating_sub(furthest));
            furthest = furthest.max(at);
        }
    }
}

/// Does several at once, in about their order, and stops at the first that fails.
pub fn in_parallel<T: Send>(work: Vec<T>, each: impl Fn(T) -> Result<()> + Send + Sync) -> Result<()> {
    if work.len() <= 1 {
        return work.into_iter().try_for_each(each);
    }
    rayon::ThreadPoolBuilder::new()
        .num_threads(STREAMS)
        .build()
        .map_err(|error| Error::Local(io::Error::other(error)))?
        .install(|| work.into_iter().par_bridge().try_for_each(each))
}

/// Whether a local file has the content of one on the grid. One that was appended to has to be read to tell.
pub fn is_same(client: &Client, local: &Path, len: u64, remote: &Entry) -> Result<bool> {
    if len != remote.size {
        return Ok(false);
    }
    let ours = hash_of(local)?;
    if let Some(hash) = &remote.hash {
        return Ok(ours.to_hex().as_str() == hash);
    }
    let mut theirs = blake3::Hasher::new();
    match client.read(&remote.path, None, &mut theirs, &mut |_| {}) {
        Err(error) if error.reason() == Some(Reason::Forbidden) => Ok(false),
        read => read.map(|()| theirs.finalize() == ours),
    }
}

pub fn hash_of(local: &Path) -> Result<Hash> {
    File::open(local)
        .and_then(|file| Ok(blake3::Hasher::new().update_reader(file)?.finalize()))
        .map_err(Error::at(local))
}
