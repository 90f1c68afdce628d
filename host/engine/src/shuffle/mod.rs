//! Segments: what a map leaves for the reduces. `docs/architecture.md` gives their layout.

mod key;
mod partition;
mod read;
pub mod record;
mod write;

pub use key::{KeyHead, prefix, shared_len};
pub use partition::Partitioner;
pub use read::{Piece, Pieces, fingerprint};
pub use write::{Buckets, SegmentWriter};

/// A run's header: this, the number of buckets, whether the run is the last, and the run's length.
const MAGIC: [u8; 4] = *b"wms1";
const HEADER_BYTES: usize = 24;
/// An index entry for each bucket follows: where its records end, and their checksum.
const INDEX_ENTRY_BYTES: usize = 16;

/// Covers the bucket's number too, so that a damaged index cannot pass off one bucket as another.
fn checksum(bucket: u32, records: &[u8]) -> u64 {
    twox_hash::XxHash3_64::oneshot(records) ^ u64::from(bucket)
}
