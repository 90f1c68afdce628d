//! Finds and reads a reduce's buckets in every segment.

use std::collections::VecDeque;
use std::ops::Range;

use wasmill_formats::{Extent, ReadAt};
use wasmill_job::{Fault, Reduce};

use super::{HEADER_BYTES, INDEX_ENTRY_BYTES, MAGIC, PIECE_MAGIC, checksum};
use crate::Supplies;

/// Descriptors that a task keeps open. With more segments than this, it asks for each again.
const MAX_OPEN: usize = 512;

/// The stretches of segments that a reduce reads, in the order that it reads them.
pub struct Pieces<'a> {
    segments: Segments<'a>,
    /// Each list is sorted apart from the others.
    lists: VecDeque<VecDeque<Piece>>,
}

/// Neighbouring buckets of one run.
pub struct Piece {
    segment: usize,
    start: u64,
    buckets: Vec<Stored>,
}

#[derive(Clone, Copy)]
pub struct Stored {
    pub number: u32,
    pub len: usize,
    pub checksum: u64,
}

/// What a run has of the buckets that are wanted.
pub struct Indexed {
    pub magic: [u8; 4],
    pub buckets: Range<u32>,
    /// Where the first starts.
    pub start: u64,
    /// Those of them that hold records.
    pub stored: Vec<Stored>,
}

struct Segments<'a> {
    supplies: &'a dyn Supplies,
    first: usize,
    open: VecDeque<Extent>,
}

impl<'a> Pieces<'a> {
    pub fn locate(reduce: &Reduce, supplies: &'a dyn Supplies) -> Result<Self, Fault> {
        let mut segments = Segments { supplies, first: 0, open: VecDeque::new() };
        let apart = reduce.bucket_by_bucket && reduce.segments.len() <= MAX_OPEN;
        let mut lists: VecDeque<VecDeque<Piece>> = VecDeque::new();
        lists.resize_with(if apart { reduce.buckets.len() } else { 1 }, VecDeque::new);
        for segment in 0..reduce.segments.len() {
            let runs =
                read_index(segments.file(segment)?, &reduce.buckets).ok_or(Fault::SegmentLost(segment as u32))?;
            for Indexed { mut start, stored, .. } in runs {
                for buckets in stored.chunks(if apart { 1 } else { usize::MAX }) {
                    let piece = Piece { segment, start, buckets: buckets.to_vec() };
                    let list = if apart { buckets[0].number - reduce.buckets.start } else { 0 };
                    start += piece.size() as u64;
                    lists[list as usize].push_back(piece);
                }
            }
        }
        lists.retain(|list| !list.is_empty());
        Ok(Pieces { segments, lists })
    }

    pub fn is_empty(&self) -> bool {
        self.lists.is_empty()
    }

    /// The next pieces that must be sorted together, in the order of their maps.
    pub fn next_list(&mut self) -> Option<VecDeque<Piece>> {
        self.lists.pop_front()
    }

    /// Fills `buffer`, which has the piece's size, with verified records.
    pub fn read(&mut self, piece: &Piece, mut buffer: &mut [u8]) -> Result<(), Fault> {
        let read = self.segments.file(piece.segment)?.read_exact_at(buffer, piece.start);
        let sound = |bucket: &Stored| buffer.split_off_mut(..bucket.len).is_some_and(|records| bucket.is(records));
        if read.is_ok() && piece.buckets.iter().all(sound) {
            Ok(())
        } else {
            Err(Fault::SegmentLost(piece.segment as u32))
        }
    }
}

impl Stored {
    pub fn is(&self, records: &[u8]) -> bool {
        checksum(self.number, records) == self.checksum
    }
}

impl Piece {
    pub fn size(&self) -> usize {
        self.buckets.iter().map(|bucket| bucket.len).sum()
    }
}

impl Segments<'_> {
    fn file(&mut self, index: usize) -> Result<&Extent, Fault> {
        let end = self.first + self.open.len();
        if !(self.first..end).contains(&index) {
            if index != end || self.open.len() >= MAX_OPEN {
                self.open.clear();
                self.first = index;
            }
            self.open.extend(self.supplies.segments(index)?);
        }
        self.open.get(index - self.first).ok_or(Fault::SegmentLost(index as u32))
    }
}

/// Hashes the content of a reduce's input, by the checksums that stand for it.
pub fn fingerprint(reduce: &Reduce, supplies: &dyn Supplies, hasher: &mut blake3::Hasher) -> Result<(), Fault> {
    hasher.update([reduce.buckets.start, reduce.buckets.end].map(u32::to_le_bytes).as_flattened());
    for piece in Pieces::locate(reduce, supplies)?.lists.iter().flatten() {
        piece.buckets.iter().for_each(|bucket| _ = hasher.update(&bucket.checksum.to_le_bytes()));
    }
    Ok(())
}

/// The runs that have any of the wanted buckets, as all of a map's do. `None` if the segment is damaged.
pub fn read_index(file: &Extent, wanted: &Range<u32>) -> Option<Vec<Indexed>> {
    let (size, mut run_at, mut runs) = (file.size(), 0, Vec::new());
    loop {
        let mut header = [[0; 4]; HEADER_BYTES / 4];
        file.read_exact_at(header.as_flattened_mut(), run_at).ok()?;
        let (magic, [count, is_last, first]) = (header[0], [header[1], header[2], header[3]].map(u32::from_le_bytes));
        let run_len = u64::from_le_bytes(*header.as_flattened().last_chunk()?);
        let buckets = match magic {
            _ if !(entry_at(count)..=size - run_at).contains(&run_len) => return None,
            MAGIC => Some(wanted.clone()),
            PIECE_MAGIC if count != 1 => return None,
            PIECE_MAGIC if first >= wanted.end => return Some(runs),
            PIECE_MAGIC => wanted.contains(&first).then_some(first..first + 1),
            _ => return None,
        };
        if let Some(buckets) = buckets {
            let from = buckets.start.checked_sub(first).filter(|_| buckets.end - first <= count)?;
            let (start, stored) = read_entries(&file.slice(run_at..run_at + run_len), count, from, buckets.clone())?;
            runs.push(Indexed { magic, buckets, start: run_at.checked_add(start)?, stored });
        }
        run_at += run_len;
        if is_last != 0 {
            return (run_at == size).then_some(runs);
        }
    }
}

/// For buckets that start at the entry `from` of a run's `count`: where they start in it, and those that hold records.
fn read_entries(run: &Extent, count: u32, from: u32, buckets: Range<u32>) -> Option<(u64, Vec<Stored>)> {
    // The entry before the first says where that starts.
    let mut index = vec![[[0; 8]; 2]; buckets.len() + 1];
    run.read_exact_at(index.as_flattened_mut().as_flattened_mut(), entry_at(from) - INDEX_ENTRY_BYTES as u64).ok()?;
    let start = if from == 0 { entry_at(count) } else { u64::from_le_bytes(index[0][0]) };
    let (mut before, mut stored) = (start, Vec::new());
    for (number, entry) in buckets.zip(&index[1..]) {
        let [end, expected] = entry.map(u64::from_le_bytes);
        let len = end.checked_sub(before).filter(|_| end <= run.size())? as usize;
        if len > 0 {
            stored.push(Stored { number, len, checksum: expected });
        } else if expected != checksum(number, &[]) {
            return None;
        }
        before = end;
    }
    Some((start, stored))
}

fn entry_at(bucket: u32) -> u64 {
    (HEADER_BYTES + INDEX_ENTRY_BYTES * bucket as usize) as u64
}
