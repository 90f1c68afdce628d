//! Segments: what a map leaves for the reduces, and a decode for the maps. `docs/architecture.md` gives their layout.

#[cfg(test)]
mod fuzz;
mod key;
mod partition;
mod read;
pub mod record;
mod slice;
mod write;

pub use key::{KeyHead, prefix, shared_len};
pub use partition::Partitioner;
pub use read::{Piece, Pieces, Stored, fingerprint, read_index};
pub use slice::{Run, slice};
pub use write::{Buckets, SegmentWriter};

const MAGIC: [u8; 4] = *b"wms1";
/// That of a decode's runs, each of which is one piece of its file, in a bucket of its own. It has no byte in
/// common with the other, so that damage does not turn one into the other.
const PIECE_MAGIC: [u8; 4] = *b"piec";
const HEADER_BYTES: usize = 24;
/// An index entry for each bucket follows: where its records end, and their checksum.
const INDEX_ENTRY_BYTES: usize = 16;

/// A run's header: the magic, the number of buckets, whether the run is the last, the first bucket, and the run's length.
fn header(magic: [u8; 4], buckets: std::ops::Range<u32>, is_last: bool, len: u64) -> Vec<u8> {
    let counts = [buckets.len() as u32, is_last.into(), buckets.start].map(u32::to_le_bytes);
    [&magic, counts.as_flattened(), &len.to_le_bytes()].concat()
}

/// What stands before a piece. An empty one ends the segment.
pub fn piece_head(number: u32, piece: &[u8]) -> Vec<u8> {
    let end = (HEADER_BYTES + INDEX_ENTRY_BYTES + piece.len()) as u64;
    let index = [end, checksum(number, piece)].map(u64::to_le_bytes);
    [&header(PIECE_MAGIC, number..number + 1, piece.is_empty(), end), index.as_flattened()].concat()
}

/// Covers the bucket's number too, so that a damaged index cannot pass off one bucket as another.
fn checksum(bucket: u32, records: &[u8]) -> u64 {
    twox_hash::XxHash3_64::oneshot(records) ^ u64::from(bucket)
}
