//! A map task's splits as a source of records.

use std::ops::Range;

use wasmill_abi::{Batch, Entry, Origin};
use wasmill_formats::{Allowance, Error, Position, Reader, Shape, Stretch};
use wasmill_job::{Cause, Failure, Fault, ModuleKind, Place, Split, Task};
use wasmill_sandbox::{Cursor, Source, malformed};

use crate::Supplies;
use crate::context::Context;
use crate::cuts::Pieces;
use crate::skip::Skips;

/// Reads some of a task's splits, in order.
pub struct Input<'a> {
    task: &'a Task,
    supplies: &'a dyn Supplies,
    skips: &'a Skips,
    pub reader: Reader<'a>,
    /// The number of the batch's first record, and its entries if some are passed over.
    sifted: (u64, Option<Vec<[u8; Entry::SIZE]>>),
    /// The splits yet to be opened.
    pending: Range<usize>,
    open: Option<usize>,
    pub records: u64,
}

impl<'a> Input<'a> {
    /// Has nothing to read until [`Input::select`].
    pub fn new(&Context { task, supplies, skips, .. }: &Context<'a>, map: ModuleKind) -> Self {
        let shape = match map {
            ModuleKind::Sdk => Shape::Text,
            ModuleKind::Rows => Shape::Rows,
            ModuleKind::Stream => task.settings.hadoop.as_ref().map_or(Shape::Lines, |it| Shape::Writables(it.input)),
        };
        let reader = reader(task, shape);
        Input { task, supplies, skips, reader, sifted: (0, None), pending: 0..0, open: None, records: 0 }
    }

    /// Turns to the splits at these indexes, dropping whatever was left of others.
    pub fn select(&mut self, splits: Range<usize>) {
        (self.pending, self.open) = (splits, None);
    }
}

impl Source for Input<'_> {
    fn advance(&mut self) -> Result<bool, Fault> {
        loop {
            if let Some(index) = self.open
                && self.reader.advance().map_err(fault(&self.task.splits()[index]))?
            {
                self.sifted = (self.records, self.skips.sift(self.records, &self.reader));
                self.records += self.reader.batch().entries.len() as u64;
                self.supplies.advanced(self.reader.decoded + Split::OVERHEAD * index as u64);
                if self.batch().entries.is_empty() {
                    continue;
                }
                return Ok(true);
            }
            self.sifted.1 = None;
            let Some(next) = self.pending.next() else { return Ok(false) };
            self.open = None;
            open(&mut self.reader, self.task, self.supplies, next)?;
            self.open = Some(next);
        }
    }

    fn batch(&self) -> Batch<'_> {
        let all = self.reader.batch();
        Batch { entries: self.sifted.1.as_deref().unwrap_or(all.entries), ..all }
    }

    fn origin(&self) -> Origin<'_> {
        self.open.map_or_else(Origin::default, |index| {
            let file = &self.task.splits()[index].file;
            let starts_file = self.reader.starts_file() && self.skips.unsifted(self.sifted.0, 0) == 0;
            Origin { input: file.input, path: &file.path, starts_file }
        })
    }

    fn place(&self, cursor: Cursor) -> Option<Place> {
        let split = self.task.splits().get(self.open.unwrap_or(self.pending.start))?;
        let position = self.open.and_then(|_| {
            let records = match cursor {
                Cursor::Outside => return None,
                Cursor::Anywhere => return self.reader.position_of_earlier(),
                // A map reads on only when it is done with a record, so this one does not keep its cursor.
                Cursor::Earlier => 0..=self.batch().entries.len().checked_sub(1)?,
                Cursor::At(records) => records,
            };
            self.batch().entries.get(*records.end())?;
            let [first, last] = [records.start(), records.end()].map(|&at| self.skips.unsifted(self.sifted.0, at));
            if first == last {
                self.skips.blame(self.sifted.0 + first as u64);
            }
            self.reader.position(first..=last)
        });
        Some(position.map_or_else(|| Place::File(split.file.file.location.clone()), |position| place(split, position)))
    }
}

/// Hashes the identity and content of a task's input, but not where or when it was stored.
pub fn fingerprint(task: &Task, supplies: &dyn Supplies, hasher: &mut blake3::Hasher) -> Result<(), Fault> {
    let mut reader = reader(task, Shape::Text);
    for (index, split) in task.splits().iter().enumerate() {
        let mut content = blake3::Hasher::new();
        open(&mut reader, task, supplies, index)?;
        while reader.advance().map_err(fault(split))? {
            content.update(reader.batch().bytes);
        }
        let identity = [split.file.input.into(), split.range.start, split.file.path.len() as u64].map(u64::to_le_bytes);
        hasher.update(identity.as_flattened()).update(&split.file.path).update(content.finalize().as_bytes());
    }
    Ok(())
}

/// The task's split at this index, with its file.
pub fn stretch<'a>(task: &'a Task, supplies: &dyn Supplies, index: usize) -> Result<Stretch<'a>, Fault> {
    let Split { file, range, is_sample, .. } = &task.splits()[index];
    let (reading, content) = (&task.settings.reading, supplies.input(index)?);
    Ok(Stretch { reading, file, content, range: range.clone(), is_sample: *is_sample })
}

/// Says whose fault an error in reading a split is.
pub fn fault(split: &Split) -> impl Fn(Error) -> Fault {
    move |error| match error {
        Error::Record(position, cause) => {
            Failure { place: Some(place(split, *position)), ..Cause::Unusable(cause).into() }.into()
        }
        Error::Io(error) => {
            error.downcast().unwrap_or_else(|error| Fault::Grid(format!("{}: {error}", split.file.file.location)))
        }
        Error::Malformed(rule) => malformed(rule),
        _ => Cause::Unusable(format!("{}: {error}", split.file.file.location)).into(),
    }
}

fn reader(task: &Task, shape: Shape) -> Reader<'_> {
    let (batch, bad_records) = (task.settings.buffers.batch, task.settings.skip_bad_records);
    Reader::new(&task.settings.reading, shape, Allowance { batch, decoded: task.limits.decoded, bad_records })
}

fn open(reader: &mut Reader, task: &Task, supplies: &dyn Supplies, index: usize) -> Result<(), Fault> {
    let (split, stretch) = (&task.splits()[index], stretch(task, supplies, index)?);
    let Some(decoded) = &split.decoded else { return reader.open(&stretch).map_err(fault(split)) };
    let pieces = Pieces::open(supplies.segments(index)?.pop(), decoded)?;
    reader.open_decoded(&stretch, pieces, decoded.before).map_err(fault(split))
}

fn place(split: &Split, Position { unit, numbers, from_byte, excerpt }: Position) -> Place {
    Place::Lines { file: split.file.file.location.clone(), unit: unit.into(), lines: numbers, from_byte, excerpt }
}
