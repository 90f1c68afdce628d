//! Cuts a segment down to one task's buckets, to be sent to that task's node. The result is a segment too.

use std::ops::Range;

use wasmill_formats::Extent;

use super::read::{Indexed, read_index};
use super::{HEADER_BYTES, INDEX_ENTRY_BYTES, checksum, header};

/// One run of a slice: a new head, and then these bytes of the segment.
pub struct Run {
    /// Its header and index.
    pub head: Vec<u8>,
    /// Its records.
    pub records: Range<u64>,
}

/// `None` if the segment's index is damaged. Records are not read: whoever takes them checks them.
pub fn slice(segment: &Extent, wanted: &Range<u32>) -> Option<Vec<Run>> {
    let runs = read_index(segment, wanted)?;
    let run = |(at, Indexed { magic, buckets, start, stored }): (usize, &Indexed)| {
        let first = (HEADER_BYTES + INDEX_ENTRY_BYTES * buckets.len()) as u64;
        let (mut stored, mut index, mut end) = (stored.iter().peekable(), Vec::new(), first);
        for number in buckets.clone() {
            let bucket = stored.next_if(|bucket| bucket.number == number);
            end += bucket.map_or(0, |bucket| bucket.len as u64);
            index.extend(
                [end, bucket.map_or_else(|| checksum(number, &[]), |it| it.checksum)]
                    .map(u64::to_le_bytes)
                    .as_flattened(),
            );
        }
        Run {
            head: [&header(*magic, buckets.clone(), at + 1 == runs.len(), end)[..], &index].concat(),
            records: *start..start + end - first,
        }
    };
    Some(runs.iter().enumerate().map(run).collect())
}
