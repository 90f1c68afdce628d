//! A map task's splits as a source of lines.

use std::ops::Range;

use wasmill_abi::{Batch, Entry, Origin, text};
use wasmill_formats::{Extent, Lines};
use wasmill_job::{Cause, Fault, Place, Split, Task};
use wasmill_sandbox::{Cursor, Source};

use crate::Supplies;
use crate::context::Context;
use crate::skip::Skips;

/// A failure's line is numbered by reading its file again, unless that would take too long.
const MAX_COUNTED_BYTES: u64 = 2 << 30;

/// Reads some of a task's splits, in order.
pub struct Input<'a> {
    splits: &'a [Split],
    supplies: &'a dyn Supplies,
    skips: &'a Skips,
    lines: Lines,
    /// The number of the batch's first record, and its entries if some are passed over.
    sifted: (u64, Option<Vec<[u8; Entry::SIZE]>>),
    /// The splits yet to be opened.
    pending: Range<usize>,
    open: Option<OpenSplit>,
    pub records: u64,
    pub bytes: u64,
}

struct OpenSplit {
    index: usize,
    file: Extent,
    /// Of the split's lines, how many come before the current batch.
    lines_before: u64,
}

impl<'a> Input<'a> {
    /// Has nothing to read until [`Input::select`].
    pub fn new(&Context { task, supplies, skips, .. }: &Context<'a>) -> Self {
        let (splits, lines) = (task.splits(), Lines::new(task.settings.buffers.batch));
        Input { splits, supplies, skips, lines, sifted: (0, None), pending: 0..0, open: None, records: 0, bytes: 0 }
    }

    /// Turns to the splits at these indexes, dropping whatever was left of others.
    pub fn select(&mut self, splits: Range<usize>) {
        (self.pending, self.open) = (splits, None);
    }

    fn open(&mut self, index: usize) -> Result<(), Fault> {
        let split = &self.splits[index];
        self.open = None;
        let file = self.supplies.input(index)?;
        self.lines.open(file.clone(), split.range.clone()).map_err(|error| fault(split, error))?;
        self.open = Some(OpenSplit { index, file, lines_before: 0 });
        Ok(())
    }

    /// Names some of the open split's lines, counted from 0.
    fn name_lines(&self, open: &OpenSplit, (first, last): (u64, u64), excerpt: Option<String>) -> Option<Place> {
        let split = &self.splits[open.index];
        let from_byte = if split.range.start > MAX_COUNTED_BYTES { split.range.start } else { 0 };
        let (mut lines, mut before) = (Lines::new(1 << 18), 0);
        lines.open(open.file.clone(), from_byte..split.range.start).ok()?;
        while lines.advance().ok()? {
            before += lines.batch().entries.len() as u64;
        }
        let (file, lines) = (split.file.file.location.clone(), before + first + 1..=before + last + 1);
        Some(Place::Lines { file, lines, from_byte, excerpt })
    }
}

impl Source for Input<'_> {
    fn advance(&mut self) -> Result<bool, Fault> {
        loop {
            if let Some(open) = &mut self.open {
                open.lines_before += self.lines.batch().entries.len() as u64;
                if self.lines.advance().map_err(|error| fault(&self.splits[open.index], error))? {
                    self.sifted = (self.records, self.skips.sift(self.records, self.lines.batch()));
                    self.records += self.lines.batch().entries.len() as u64;
                    self.bytes += self.lines.batch().bytes.len() as u64;
                    self.supplies.advanced(self.bytes + Split::OVERHEAD * open.index as u64);
                    if self.batch().entries.is_empty() {
                        continue;
                    }
                    return Ok(true);
                }
            }
            self.sifted.1 = None;
            let Some(next) = self.pending.next() else { return Ok(false) };
            self.open(next)?;
        }
    }

    fn batch(&self) -> Batch<'_> {
        let all = self.lines.batch();
        Batch { entries: self.sifted.1.as_deref().unwrap_or(all.entries), ..all }
    }

    fn origin(&self) -> Origin<'_> {
        self.open.as_ref().map_or_else(Origin::default, |open| {
            let file = &self.splits[open.index].file;
            let starts_file = self.lines.starts_file() && self.skips.unsifted(self.sifted.0, 0) == 0;
            Origin { input: file.input, path: &file.path, starts_file }
        })
    }

    fn place(&self, cursor: Cursor) -> Option<Place> {
        let index = self.open.as_ref().map_or(self.pending.start, |open| open.index);
        let file = &self.splits.get(index)?.file.file.location;
        let lines = self.open.as_ref().and_then(|open| {
            let records = match cursor {
                Cursor::Outside => return None,
                Cursor::Anywhere => return self.name_lines(open, (0, open.lines_before.checked_sub(1)?), None),
                // A map reads on only when it is done with a line, so this one does not keep its cursor.
                Cursor::Earlier => 0..=self.batch().entries.len().checked_sub(1)?,
                Cursor::At(records) => records,
            };
            let excerpt = text::excerpt(self.batch().key(*records.end())?);
            let [first, last] =
                [records.start(), records.end()].map(|&at| self.skips.unsifted(self.sifted.0, at) as u64);
            if first == last {
                self.skips.blame(self.sifted.0 + first);
            }
            let [first, last] = [first, last].map(|record| open.lines_before + record);
            self.name_lines(open, (first, last), (first == last).then_some(excerpt))
        });
        lines.or_else(|| Some(Place::File(file.clone())))
    }
}

/// Hashes the identity and content of a task's input, but not where or when it was stored.
pub fn fingerprint(task: &Task, supplies: &dyn Supplies, hasher: &mut blake3::Hasher) -> Result<(), Fault> {
    let mut lines = Lines::new(1 << 18);
    for (index, split) in task.splits().iter().enumerate() {
        let mut content = blake3::Hasher::new();
        lines.open(supplies.input(index)?, split.range.clone()).map_err(|error| fault(split, error))?;
        while lines.advance().map_err(|error| fault(split, error))? {
            content.update(lines.batch().bytes);
        }
        let identity = [split.file.input.into(), split.range.start, split.file.path.len() as u64].map(u64::to_le_bytes);
        hasher.update(identity.as_flattened()).update(&split.file.path).update(content.finalize().as_bytes());
    }
    Ok(())
}

fn fault(split: &Split, error: wasmill_formats::Error) -> Fault {
    let message = format!("{}: {error}", split.file.file.location);
    match error {
        wasmill_formats::Error::Io(_) => Fault::Grid(message),
        _ => Cause::Unusable(message).into(),
    }
}
