//! Moves one reduce's buckets between nodes. The reader asks each node for all that it has, a chunk at a time,
//! so neither holds more than a chunk, and a slow reader slows its sources.

use std::fs::File;
use std::io;
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use bytes::Bytes;
use serde::{Deserialize, Serialize};
use wasmill_blocks::{Refusal, Reply, Server, Ticket, blocking, deflate, inflate};
use wasmill_formats::Extent;
use wasmill_job::Fault;
use wasmill_net::buffers;

const CHUNK_BYTES: u64 = 4 << 20;
const SEGMENTS_AT_ONCE: usize = 1024;

/// A map's index and digest.
pub type Segment = (u32, u64);

#[derive(Serialize, Deserialize)]
struct Asked {
    segments: Vec<Segment>,
    /// How much of the first one's slice has come already.
    skip: u64,
    compress: bool,
}

/// The one file in which a reduce's slices land, and where it ends.
pub struct Landing(pub File, pub AtomicU64);

pub fn path(folder: &Path, (index, digest): Segment) -> PathBuf {
    folder.join(format!("{index}-{digest:016x}.segment"))
}

/// The next chunk of the slices that were asked for, and the whole length of each that it touches.
pub fn serve(folder: &Path, buckets: Range<u32>, asked: &[u8]) -> Result<(Reply, Bytes), Refusal> {
    let Asked { segments, mut skip, compress } = postcard::from_bytes(asked).map_err(|_| Refusal::OutOfRange)?;
    let (mut chunk, mut lens) = (buffers::take(CHUNK_BYTES as usize), Vec::new());
    for segment in segments {
        let file = match File::open(path(folder, segment)) {
            Ok(file) => file,
            // What has been gathered is sent first, so that the next request names the one that is lacking.
            Err(_) if !lens.is_empty() => break,
            Err(_) => return Err(Refusal::Missing),
        };
        match add_slice(file, &buckets, std::mem::take(&mut skip), &mut chunk) {
            Some(len) => lens.push(len),
            None if lens.is_empty() => return Err(Refusal::Damaged),
            None => break,
        }
        if chunk.len() as u64 >= CHUNK_BYTES {
            break;
        }
    }
    let (pieces, payload) = deflate(buffers::share(chunk), compress);
    Ok((Reply::Slices(lens, pieces), payload))
}

/// Adds as much of a slice from `skip` on as the chunk has room for, and returns the slice's length.
fn add_slice(file: File, buckets: &Range<u32>, skip: u64, chunk: &mut Vec<u8>) -> Option<u64> {
    let (len, file, before) = (file.metadata().ok()?.len(), Rc::new(file), chunk.len());
    let (wanted, mut at) = (skip..skip + CHUNK_BYTES - before as u64, 0);
    // The part of the next `len` bytes of the slice that is wanted.
    let mut next = |len: u64| {
        at += len;
        [wanted.start, wanted.end].map(|edge| edge.clamp(at - len, at) - (at - len))
    };
    for run in wasmill_engine::slice(&Extent { file: file.clone(), range: 0..len }, buckets)? {
        let [from, to] = next(run.head.len() as u64);
        chunk.extend_from_slice(&run.head[from as usize..to as usize]);
        let ([from, to], start) = (next(run.records.end - run.records.start), chunk.len());
        chunk.resize(start + (to - from) as usize, 0);
        if file.read_exact_at(&mut chunk[start..], run.records.start + from).is_err() {
            chunk.truncate(before);
            return None;
        }
    }
    Some(at)
}

/// Fetches these segments' slices from one node, and returns where each has landed.
pub async fn fetch(
    server: Arc<Server>,
    ticket: Ticket,
    segments: Vec<Segment>,
    landing: Arc<Landing>,
) -> Result<Vec<(u32, Range<u64>)>, Fault> {
    // Within one machine the network is faster than zstd.
    let compress = !server.is_beside(&ticket.peer);
    let (mut landed, mut partial) = (Vec::new(), None::<(Range<u64>, u64)>);
    while let Some(&(first, _)) = segments.get(landed.len()) {
        let next = segments[landed.len()..].iter().take(SEGMENTS_AT_ONCE).copied().collect();
        let asked = Asked { segments: next, skip: partial.as_ref().map_or(0, |partial| partial.1), compress };
        let (lens, pieces, payload) =
            match server.call(&ticket, postcard::to_stdvec(&asked).expect("it is plain data").into()).await {
                Ok((Reply::Slices(lens, pieces), payload)) if (1..=asked.segments.len()).contains(&lens.len()) => {
                    (lens, pieces, payload)
                }
                Ok(_) | Err(Refusal::Damaged) => return Err(Fault::SegmentLost(first)),
                Err(_) => return Err(Fault::SourceLost(first)),
            };
        let (mut left, mut writes) = (pieces.iter().map(|piece| u64::from(piece.len)).sum::<u64>(), Vec::new());
        for len in lens {
            let (range, have) = partial.take().unwrap_or_else(|| {
                let at = landing.1.fetch_add(len, Ordering::Relaxed);
                (at..at + len, 0)
            });
            let here = left.min(range.end - range.start - have);
            writes.push((range.start + have, here as usize));
            left -= here;
            match range.start + have + here == range.end {
                true => landed.push((segments[landed.len()].0, range)),
                false if here == 0 && writes.len() == 1 => return Err(Fault::SegmentLost(first)),
                false => partial = Some((range, have + here)),
            }
        }
        let landing = landing.clone();
        blocking(move || land(&landing.0, writes, &inflate(&pieces, payload).ok_or(io::ErrorKind::InvalidData)?))
            .await?;
    }
    Ok(landed)
}

fn land(file: &File, mut writes: Vec<(u64, usize)>, mut chunk: &[u8]) -> io::Result<()> {
    writes.dedup_by(|next, kept| (kept.0 + kept.1 as u64 == next.0).then(|| kept.1 += next.1).is_some());
    writes.into_iter().try_for_each(|(at, len)| file.write_all_at(chunk.split_off(..len).unwrap_or_default(), at))
}
