//! Segments: what a map leaves for the reduces. `docs/architecture.md` gives their layout.

mod key;
mod partition;
mod read;
pub mod record;
mod slice;
mod write;

pub use key::{KeyHead, prefix, shared_len};
pub use partition::Partitioner;
pub use read::{Piece, Pieces, fingerprint};
pub use slice::{Run, slice};
pub use write::{Buckets, SegmentWriter};

const MAGIC: [u8; 4] = *b"wms1";
const HEADER_BYTES: usize = 24;
/// An index entry for each bucket follows: where its records end, and their checksum.
const INDEX_ENTRY_BYTES: usize = 16;

/// A run's header: the magic, the number of buckets, whether the run is the last, the first bucket, and the run's length.
fn header(buckets: std::ops::Range<u32>, is_last: bool, len: u64) -> Vec<u8> {
    let counts = [buckets.len() as u32, is_last.into(), buckets.start].map(u32::to_le_bytes);
    [&MAGIC, counts.as_flattened(), &len.to_le_bytes()].concat()
}

/// Covers the bucket's number too, so that a damaged index cannot pass off one bucket as another.
fn checksum(bucket: u32, records: &[u8]) -> u64 {
    twox_hash::XxHash3_64::oneshot(records) ^ u64::from(bucket)
}
