//! A block as it is stored and sent: an index, and then its content in frames.
//!
//! The index is `wmb1`, the content's length (`u32`) and the owner (`u64`), and then for each frame its stored
//! length (`u32`) and the BLAKE3 of its stored bytes. Numbers are little-endian. A frame is zstd if it is
//! shorter than its content, and otherwise is the content. The block's address is the BLAKE3 of the index, so it
//! vouches for every byte, one frame at a time, and no two owners ever share one.

use std::cell::RefCell;
use std::io::Cursor;
use std::ops::Range;

use bytes::{Buf, BufMut, Bytes};
use serde::{Deserialize, Serialize};
use wasmill_model::pieces::PIECE_BYTES;
use wasmill_model::{Hash, UserId};
use wasmill_net::buffers;
use zstd::bulk::{Compressor, Decompressor};

/// The content of every frame but the last. Reading one byte costs one frame: about 50 µs.
pub const FRAME_BYTES: usize = 128 << 10;
/// No block is larger on disk.
pub const MAX_STORED_BYTES: usize = MAX_INDEX_BYTES + PIECE_BYTES;
pub const MAX_INDEX_BYTES: usize = index_bytes(PIECE_BYTES);

const MAGIC: &[u8] = b"wmb1";
const HEAD_BYTES: usize = 16;
const ENTRY_BYTES: usize = 36;
/// After a frame that would not shrink, so many are stored without trying.
const SKIPPED_FRAMES: usize = 7;

thread_local! {
    static COMPRESSOR: RefCell<Compressor<'static>> = RefCell::new({
        let mut compressor = Compressor::new(1).expect("1 is a level");
        // The index vouches for the stored bytes; this, for the content that comes back from them.
        compressor.include_checksum(true).expect("zstd has checksums");
        compressor
    });
    static DECOMPRESSOR: RefCell<Decompressor<'static>> = RefCell::default();
}

/// A block, ready to be stored.
#[derive(Clone, Debug)]
pub struct Block {
    /// Its address.
    pub hash: Hash,
    /// The length of its content.
    pub len: u32,
    /// The index and the frames.
    pub bytes: Bytes,
}

/// A stretch of content in flight: a whole frame as it is stored, or a part of one in plain.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Piece {
    /// The bytes that it takes in the payload.
    pub stored: u32,
    /// The bytes that it stands for.
    pub len: u32,
}

/// One entry of an index.
#[derive(Clone, Debug)]
pub struct Frame {
    /// Where it is in the stored block.
    pub stored: Range<usize>,
    /// What it holds of the content.
    pub content: Range<u32>,
    pub hash: Hash,
}

impl Block {
    /// Compresses and hashes content of at least one byte and at most a piece.
    pub fn encode(owner: UserId, content: &[u8]) -> Block {
        assert!((1..=PIECE_BYTES).contains(&content.len()));
        let index_len = index_bytes(content.len());
        let mut index = Vec::with_capacity(index_len);
        index.put(MAGIC);
        index.put_u32_le(content.len() as u32);
        index.put_u64_le(owner.0);
        let mut bytes = buffers::take(index_len + content.len());
        bytes.resize(index_len, 0);
        add_frames(content, &mut bytes, |_, stored| {
            index.put_u32_le(stored.len() as u32);
            index.put(&blake3::hash(stored).as_bytes()[..]);
        });
        bytes[..index_len].copy_from_slice(&index);
        Block { hash: blake3::hash(&index), len: content.len() as u32, bytes: buffers::share(bytes) }
    }
}

/// The stored block with this address, if each of its parts is intact in at least one of these copies.
pub fn assemble(hash: &Hash, copies: &[Bytes]) -> Option<Bytes> {
    let (indexed, frames) = copies.iter().find_map(|copy| Some((copy, index(hash, copy)?)))?;
    let intact =
        |frame: &Frame| copies.iter().position(|copy| copy.get(frame.stored.clone()).is_some_and(|it| frame.is(it)));
    let sources: Vec<_> = frames.iter().map(intact).collect::<Option<_>>()?;
    let (first, last) = (frames.first()?, frames.last()?);
    Some(if sources.iter().all(|&source| std::ptr::eq(&copies[source], indexed)) {
        indexed.slice(..last.stored.end)
    } else {
        let parts = frames.iter().zip(sources).map(|(frame, source)| &copies[source][frame.stored.clone()]);
        [&indexed[..first.stored.start]].into_iter().chain(parts).collect::<Vec<_>>().concat().into()
    })
}

impl Frame {
    pub fn is(&self, stored: &[u8]) -> bool {
        blake3::hash(stored) == self.hash
    }
}

/// The frames of the block that starts with `bytes`, if its index is that of `hash`.
pub fn index(hash: &Hash, bytes: &[u8]) -> Option<Vec<Frame>> {
    let len = bytes.strip_prefix(MAGIC)?.try_get_u32_le().ok().filter(|&len| len as usize <= PIECE_BYTES)?;
    let index = bytes.get(..index_bytes(len as usize)).filter(|index| blake3::hash(index) == *hash)?;
    let mut end = index.len();
    let frames = index[HEAD_BYTES..].chunks(ENTRY_BYTES).zip((0..).step_by(FRAME_BYTES)).map(|(mut entry, start)| {
        let (content, stored) = (start..len.min(start + FRAME_BYTES as u32), entry.get_u32_le() as usize);
        end += stored;
        let frame = Frame { stored: end - stored..end, content, hash: Hash::from_slice(entry).ok()? };
        (stored <= frame.content.len()).then_some(frame)
    });
    frames.collect()
}

/// Content as pieces: as it is, or if it is worth `trying`, compressed where that saves enough.
pub fn deflate(content: Bytes, trying: bool) -> (Vec<Piece>, Bytes) {
    if !trying {
        return (vec![Piece { stored: content.len() as u32, len: content.len() as u32 }], content);
    }
    let (mut pieces, mut payload) = (Vec::new(), buffers::take(content.len()));
    add_frames(&content, &mut payload, |len, stored| {
        pieces.push(Piece { stored: stored.len() as u32, len: len as u32 })
    });
    (pieces, buffers::share(payload))
}

/// Adds `content` a frame at a time, and shows `each` the length of each and how it is stored.
fn add_frames(content: &[u8], bytes: &mut Vec<u8>, mut each: impl FnMut(usize, &[u8])) {
    let mut skipping = 0_usize;
    for frame in content.chunks(FRAME_BYTES) {
        let start = bytes.len();
        if skipping > 0 || !compress(frame, bytes) {
            skipping = skipping.checked_sub(1).unwrap_or(SKIPPED_FRAMES);
            bytes.truncate(start);
            bytes.extend_from_slice(frame);
        }
        each(frame.len(), &bytes[start..]);
    }
}

/// The content that these pieces stand for, unless they are malformed.
pub fn inflate(pieces: &[Piece], payload: Bytes) -> Option<Bytes> {
    let total = |part: fn(&Piece) -> u32| pieces.iter().map(|piece| part(piece) as usize).sum::<usize>();
    let len = total(|piece| piece.len);
    if total(|piece| piece.stored) != payload.len() || len > PIECE_BYTES {
        return None;
    }
    if len == payload.len() {
        return Some(payload);
    }
    let (mut content, mut rest) = (Vec::with_capacity(len), &payload[..]);
    for piece in pieces {
        expand(rest.split_off(..piece.stored as usize)?, piece.len as usize, &mut content)?;
    }
    Some(content.into())
}

/// Adds the `len` bytes that a frame stands for.
pub fn expand(stored: &[u8], len: usize, content: &mut Vec<u8>) -> Option<()> {
    if stored.len() == len {
        content.extend_from_slice(stored);
        return Some(());
    }
    content.reserve(len);
    let added = DECOMPRESSOR.with_borrow_mut(|zstd| zstd.decompress_to_buffer(stored, &mut at_end(content)));
    (added.ok()? == len).then_some(())
}

/// Adds the frame compressed, and says whether that saved a tenth. Every read pays for it, so less is not worth it.
fn compress(frame: &[u8], bytes: &mut Vec<u8>) -> bool {
    let added = COMPRESSOR.with_borrow_mut(|zstd| zstd.compress_to_buffer(frame, &mut at_end(bytes)));
    added.is_ok_and(|added| added * 10 < frame.len() * 9)
}

fn at_end(bytes: &mut Vec<u8>) -> Cursor<&mut Vec<u8>> {
    let end = bytes.len() as u64;
    let mut cursor = Cursor::new(bytes);
    cursor.set_position(end);
    cursor
}

const fn index_bytes(len: usize) -> usize {
    HEAD_BYTES + ENTRY_BYTES * len.div_ceil(FRAME_BYTES)
}
