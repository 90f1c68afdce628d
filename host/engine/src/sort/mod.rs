//! Brings records into the order that a reduce sees: by key, then secondary key, then arrival.

mod census;
mod grouped;
mod merge;
mod radix;
mod sorter;
mod spill;

pub use grouped::Grouped;
pub use sorter::Sorter;

/// Few enough that a batch's records are still in the cache when they are used.
const MAX_BATCH_RECORDS: usize = 1024;
