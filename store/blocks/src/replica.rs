//! Reads one replica's file. Nothing leaves here as content unless its hash was checked.

use std::fs::File;
use std::io::{self, Read};
use std::ops::Range;
use std::os::unix::fs::FileExt;

use wasmill_model::Hash;
use wasmill_model::pieces::PIECE_BYTES;
use wasmill_net::buffers;

use crate::format::{self, FRAME_BYTES, Frame, MAX_INDEX_BYTES, MAX_STORED_BYTES};
use crate::{Condition, Piece, Refusal};

/// Exactly these bytes of the content. A frame that holds others too, such as a neighbour in a pack, is cut here.
pub fn read(file: &File, hash: &Hash, ranges: &[Range<u32>]) -> Result<(Vec<Piece>, Vec<u8>), Refusal> {
    let frames = index(file, hash).ok_or(Refusal::Damaged)?;
    let (len, total) = (frames.last().map_or(0, |frame| frame.content.end), ranges.iter().map(Range::len).sum());
    if ranges.iter().any(|range| range.is_empty() || range.end > len) || total > PIECE_BYTES {
        return Err(Refusal::OutOfRange);
    }
    let (mut pieces, mut payload) = (Vec::new(), buffers::take(total));
    let (mut open, mut stored, mut content) = (None, Vec::new(), Vec::new());
    for range in ranges {
        for frame in &frames[range.start as usize / FRAME_BYTES..(range.end as usize).div_ceil(FRAME_BYTES)] {
            let wanted = range.start.max(frame.content.start)..range.end.min(frame.content.end);
            let before = payload.len();
            if wanted == frame.content {
                load(file, frame, &mut payload).ok_or(Refusal::Damaged)?;
            } else {
                if open.replace(frame.content.start) != Some(frame.content.start) {
                    stored.clear();
                    content.clear();
                    load(file, frame, &mut stored)
                        .and_then(|()| format::expand(&stored, frame.content.len(), &mut content))
                        .ok_or(Refusal::Damaged)?;
                }
                payload.extend_from_slice(&content[(wanted.start - frame.content.start) as usize..][..wanted.len()]);
            }
            pieces.push(Piece { stored: (payload.len() - before) as u32, len: wanted.len() as u32 });
        }
    }
    Ok((pieces, payload))
}

/// As much of the file as can be read, for a node that will check it and may mend it from another copy.
pub fn raw(file: &File) -> io::Result<Vec<u8>> {
    let len = file.metadata()?.len().min(MAX_STORED_BYTES as u64);
    let mut bytes = buffers::take(len as usize);
    _ = rustix::io::pread(file, rustix::buffer::spare_capacity(&mut bytes), 0);
    bytes.truncate(len as usize);
    Ok(bytes)
}

/// Reads every frame if `deep`, and otherwise looks only at the file's size.
pub fn check(file: &File, hash: &Hash, size: u32, deep: bool) -> Condition {
    if !deep && file.metadata().is_ok_and(|metadata| metadata.len() == u64::from(size)) {
        return Condition::Intact;
    }
    let Some(frames) = index(file, hash) else {
        return Condition::Damaged(std::iter::once(0..PIECE_BYTES as u32).collect());
    };
    let mut buffer = Vec::new();
    let is_bad = |frame: &Frame| {
        buffer.clear();
        load(file, frame, &mut buffer).is_none()
    };
    let bad: Vec<_> = frames.into_iter().filter(is_bad).map(|frame| frame.content).collect();
    if bad.is_empty() { Condition::Intact } else { Condition::Damaged(bad) }
}

fn index(file: &File, hash: &Hash) -> Option<Vec<Frame>> {
    let mut head = Vec::with_capacity(MAX_INDEX_BYTES);
    file.take(MAX_INDEX_BYTES as u64).read_to_end(&mut head).ok()?;
    format::index(hash, &head)
}

/// Adds a frame's stored bytes, if they can be read and are right.
fn load(file: &File, frame: &Frame, to: &mut Vec<u8>) -> Option<()> {
    let start = to.len();
    to.resize(start + frame.stored.len(), 0);
    file.read_exact_at(&mut to[start..], frame.stored.start as u64).ok()?;
    frame.is(&to[start..]).then_some(())
}
