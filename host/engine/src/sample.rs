//! Chooses the boundaries of a total order from the keys that a sample of the input maps to.

use wasmill_abi::Batch;
use wasmill_job::{Buffers, Fault, Outcome, Program};
use wasmill_model::BString;
use wasmill_sandbox::Sink;

use crate::context::Context;
use crate::map;
use crate::shuffle::shared_len;

/// Keys that agree for longer than this share a bucket.
const LONGEST_KEY: usize = 4096;
const MAX_KEPT_BYTES: usize = 32 << 20;
/// Enough to make buckets equal to within a tenth or so.
const KEYS_PER_BUCKET: usize = 128;

/// Keeps one key for each `stride` of load that passes, so that heavy records count for more.
struct Keys {
    kept: Vec<Vec<u8>>,
    kept_bytes: usize,
    capacity: usize,
    stride: usize,
    since_kept: usize,
    records: u64,
}

pub fn run(context: &Context, map: &Program, buckets: u32) -> Result<Outcome, Fault> {
    let capacity = 2 * KEYS_PER_BUCKET * buckets as usize;
    let stride = Buffers::LOAD_PER_RECORD;
    let mut keys = Keys { kept: Vec::new(), kept_bytes: 0, capacity, stride, since_kept: 0, records: 0 };
    map::feed(context, Some(map), None, &mut keys)?;
    keys.kept.sort_unstable();
    Ok(Outcome::Sampled(boundaries(&keys.kept, buckets as usize), keys.records))
}

impl Sink for Keys {
    fn accept(&mut self, batch: Batch) -> Result<(), Fault> {
        self.records += batch.entries.len() as u64;
        for (key, value) in batch.records() {
            self.since_kept += key.bytes.len() + value.bytes.len() + Buffers::LOAD_PER_RECORD;
            if self.since_kept >= self.stride {
                self.since_kept %= self.stride;
                self.keep(&key.bytes[..key.bytes.len().min(LONGEST_KEY)]);
            }
        }
        Ok(())
    }

    fn accept_named(&mut self, _: &str, _: Batch) -> Result<(), Fault> {
        Ok(())
    }
}

impl Keys {
    fn keep(&mut self, key: &[u8]) {
        self.kept.push(key.to_vec());
        self.kept_bytes += key.len();
        if self.kept.len() >= self.capacity || self.kept_bytes >= MAX_KEPT_BYTES {
            self.stride = 2 * self.stride.max(self.kept_bytes / self.kept.len());
            self.kept = std::mem::take(&mut self.kept).into_iter().step_by(2).collect();
            self.kept_bytes = self.kept.iter().map(Vec::len).sum();
        }
    }
}

/// Rising boundaries at the quantiles of `sorted`. A key that spans two gets a bucket of its own.
fn boundaries(sorted: &[Vec<u8>], buckets: usize) -> Vec<BString> {
    let quantiles: Vec<_> = (1..buckets).filter_map(|bucket| sorted.get(bucket * sorted.len() / buckets)).collect();
    let mut boundaries = Vec::new();
    for equal in quantiles.chunk_by(|a, b| a == b) {
        let key = equal[0].as_slice();
        if equal.len() > 1 {
            boundaries.extend([key.to_vec(), [key, &[0]].concat()]);
        } else {
            // Every task carries the boundaries, so keep only what tells this key from the one before.
            let before = sorted[..sorted.partition_point(|other| other.as_slice() < key)].last();
            let shared = before.map_or(0, |before| shared_len(before, key));
            boundaries.push(key[..key.len().min(shared + 1)].to_vec());
        }
    }
    boundaries.dedup();
    boundaries.into_iter().map(BString::from).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_heavy_key_is_fenced_off_and_other_boundaries_are_short() {
        let sorted =
            ["apple", "apricot", "hot", "hot", "hot", "hot", "pear", "plum"].map(|key| key.as_bytes().to_vec());
        assert_eq!(boundaries(&sorted, 8), ["apr", "hot", "hot\0", "p", "pl"]);
    }
}
