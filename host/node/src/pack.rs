//! Gathers the small reads of a task in one file before it starts, which is quicker than asking for each.

use std::fs::File;
use std::io::{BufWriter, Seek, Write};
use std::ops::Range;

use wasmill_files::s3::is_object;
use wasmill_job::{Fault, Split, Task};

use crate::protocol::Packed;
use crate::provider::Provider;

/// A file or a split up to this size is packed whole.
const SMALL_BYTES: u64 = 256 << 10;
/// A file's signature, or what precedes a split to say whether a line starts there.
const MARK_BYTES: u64 = 16;
/// Most lines that cross the end of a split end within this.
const TAIL_BYTES: u64 = 4096;

/// Returns what is packed for each run of splits of one file, and where the pack ends.
pub fn fill(task: &Task, provider: &mut dyn Provider, mut pack: &File) -> Result<(Vec<Vec<Packed>>, u64), Fault> {
    let (mut wanted, mut packed, mut end) = (Vec::new(), Vec::new(), 0);
    for splits in task.splits().chunk_by(|a, b| a.file == b.file) {
        let place = |range: Range<u64>| {
            wanted.push((&splits[0].file.file, range.clone()));
            end += range.end - range.start;
            Packed { at: end - (range.end - range.start), range }
        };
        let is_remote = provider.is_remote() || is_object(&splits[0].file.file);
        packed.push(ranges(splits, is_remote).into_iter().map(place).collect());
    }
    if !wanted.is_empty() {
        pack.rewind()?;
        let mut writer = BufWriter::with_capacity(SMALL_BYTES.min(end) as usize, pack);
        provider.read(&wanted, &mut |bytes| writer.write_all(bytes))?;
        writer.flush()?;
    }
    Ok((packed, end))
}

/// In order, and apart.
fn ranges(splits: &[Split], is_remote: bool) -> Vec<Range<u64>> {
    let len = splits[0].file.file.len;
    if len <= SMALL_BYTES || !is_remote {
        return Vec::from_iter((len <= SMALL_BYTES).then_some(0..len));
    }
    let edges = splits.iter().filter(|split| split.decoded.is_none()).map(|Split { range, .. }| {
        let start = if range.end - range.start <= SMALL_BYTES { range.start } else { range.end };
        start.saturating_sub(MARK_BYTES)..len.min(range.end + TAIL_BYTES)
    });
    let mut ranges: Vec<_> = std::iter::once(0..MARK_BYTES).chain(edges).collect();
    ranges.dedup_by(|next, kept| {
        let touches = next.start <= kept.end;
        kept.end = if touches { kept.end.max(next.end) } else { kept.end };
        touches
    });
    ranges
}
