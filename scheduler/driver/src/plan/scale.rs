//! The sizes that follow from the order of magnitude of the input.

use wasmill_job::{Buffers, Fraction, Split};

/// Every run of every segment has an index entry for each bucket, which bounds their number.
pub const MAX_REDUCERS: u32 = 1 << 14;

/// The engine's sizes. Users never set them; tests do, to reach large cases with small inputs.
#[derive(Clone, Copy, Debug, Default)]
pub struct Tuning {
    /// The bytes in a split, if not chosen by the size of the input.
    pub split: Option<u64>,
    /// Where batches end and buffers spill.
    pub buffers: Buffers,
}

#[derive(Clone, Copy, Debug)]
pub struct Scale {
    pub split: u64,
    /// A compressed file with more load than this is decoded by one task, for several maps.
    pub decode_above: u64,
    buckets: u32,
}

impl Tuning {
    pub(crate) fn scale(&self, files: &[Split], sample: Option<Fraction>) -> Scale {
        let weight: u64 = files.iter().map(Split::weight).sum();
        let weight = (weight as f64 * sample.map_or(1.0, |share| share.0)) as u64;
        // Enough splits to keep a large machine busy, and buckets that fit in a core's cache for as
        // long as a map's share of each is still worth a read.
        let (split_mib, buckets) = match weight.checked_ilog10().unwrap_or(0) {
            ..=6 => (1, 16),
            7 => (4, 64),
            8 => (16, 256),
            9 => (64, 1024),
            10 => (128, 2048),
            11 => (256, 4096),
            _ => (256, MAX_REDUCERS),
        };
        // That costs a trip through scratch space, which a job of a hundred such files has no need of.
        let (split, magnitude) =
            (self.split.unwrap_or(split_mib << 20), 10_u64.pow(weight.checked_ilog10().unwrap_or(0)));
        Scale { split, decode_above: (2 * split).max(magnitude / 8), buckets }
    }
}

impl Scale {
    /// Several buckets for each reducer let their ranges even out a skew.
    pub fn buckets_for(self, reducers: Option<u32>) -> u32 {
        match reducers {
            Some(1) => 1,
            _ => self.buckets.max(8 * reducers.unwrap_or(0)).min(MAX_REDUCERS),
        }
    }

    /// The parts for a tenant's partitioner, which must be told before any size is known.
    pub fn default_parts(self) -> u32 {
        self.buckets / 8
    }
}
