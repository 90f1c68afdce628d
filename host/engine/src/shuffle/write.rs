//! Gathers a map's records by bucket, and writes them as the runs of its segment.

use std::fs::File;
use std::io::{IoSlice, Write};

use wasmill_abi::Batch;
use wasmill_job::{Buffers, Fault};
use wasmill_sandbox::Sink;

use super::{HEADER_BYTES, INDEX_ENTRY_BYTES, MAGIC, Partitioner, checksum, header, record};
use crate::context::{Context, scratch_fault};
use crate::{Purpose, hints};

/// The records that wait for the next run.
#[derive(Default)]
pub struct Buckets(Vec<Bucket>);

#[derive(Default)]
struct Bucket {
    records: Vec<u8>,
    count: usize,
}

pub struct SegmentWriter<'a> {
    context: &'a Context<'a>,
    partitioner: Partitioner<'a>,
    file: File,
    buckets: &'a mut [Bucket],
    chosen: Vec<u32>,
    /// Of the records that wait.
    load: usize,
    /// Of the records written, for each bucket.
    loads: Vec<u64>,
}

impl<'a> SegmentWriter<'a> {
    pub fn new(
        context: &'a Context<'a>,
        partitioner: Partitioner<'a>,
        count: u32,
        Buckets(buckets): &'a mut Buckets,
    ) -> Result<Self, Fault> {
        buckets.resize_with(count as usize, Bucket::default);
        buckets.iter_mut().for_each(|bucket| bucket.clear(usize::MAX));
        let (file, loads) = (context.supplies.create(Purpose::Segment)?, vec![0; count as usize]);
        Ok(SegmentWriter { context, partitioner, file, buckets, chosen: Vec::new(), load: 0, loads })
    }

    /// Returns each bucket's load.
    pub fn finish(mut self) -> Result<Vec<u64>, Fault> {
        self.write_run(true)?;
        Ok(self.loads)
    }

    #[inline(never)]
    fn write_run(&mut self, is_last: bool) -> Result<(), Fault> {
        let mut head = vec![0; HEADER_BYTES];
        let mut end = (HEADER_BYTES + INDEX_ENTRY_BYTES * self.buckets.len()) as u64;
        for (number, bucket) in (0..).zip(&*self.buckets) {
            end += bucket.records.len() as u64;
            head.extend([end, checksum(number, &bucket.records)].map(u64::to_le_bytes).as_flattened());
        }
        head[..HEADER_BYTES].copy_from_slice(&header(MAGIC, 0..self.buckets.len() as u32, is_last, end));
        // The index has every bucket's checksum, and so stands for all of the run.
        self.context.digest.update(|digest| twox_hash::XxHash3_64::oneshot_with_seed(digest, &head));
        self.context.use_scratch(end as usize)?;

        let filled = self.buckets.iter().map(|bucket| &bucket.records).filter(|records| !records.is_empty());
        let mut slices: Vec<_> = [&head].into_iter().chain(filled).map(|bytes| IoSlice::new(bytes)).collect();
        let mut slices = &mut slices[..];
        while !slices.is_empty() {
            let written = self.file.write_vectored(slices).map_err(scratch_fault)?;
            IoSlice::advance_slices(&mut slices, written);
        }

        // Memory stays with a bucket for its next run, unless sorted input would leave some in every one.
        let fair_share = 4 * self.context.buffers.spill / self.buckets.len();
        let usage = &mut *self.context.usage.borrow_mut();
        for (bucket, load) in self.buckets.iter_mut().zip(&mut self.loads) {
            usage.shuffle_records += bucket.count as u64;
            usage.shuffle_bytes += bucket.records.len() as u64;
            *load += (bucket.records.len() + Buffers::LOAD_PER_RECORD * bucket.count) as u64;
            bucket.clear(fair_share.max(4 * bucket.records.len()));
        }
        self.load = 0;
        Ok(())
    }
}

impl Sink for SegmentWriter<'_> {
    fn accept(&mut self, batch: Batch) -> Result<(), Fault> {
        self.partitioner.choose(batch, &mut self.chosen)?;
        let spill = self.context.buffers.spill;
        for (index, entry) in batch.iter().enumerate() {
            let bucket = &mut self.buckets[self.chosen[index] as usize];
            record::push(batch, entry, &mut bucket.records);
            bucket.count += 1;
            // There are too many buckets for the processor to follow by itself.
            hints::prefetch(&bucket.records, bucket.records.len() + 96);
            hints::prefetch(&bucket.records, bucket.records.len() + 160);
            self.load += entry.key.size() + entry.value.size() + Buffers::LOAD_PER_RECORD;
            if self.load >= spill {
                self.write_run(false)?;
            }
        }
        Ok(())
    }
}

impl Bucket {
    fn clear(&mut self, capacity: usize) {
        self.records.clear();
        self.records.shrink_to(capacity);
        self.count = 0;
    }
}
