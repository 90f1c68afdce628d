//! Writes records as the files of one task's output: one in each folder that it has a record for.

mod cells;
mod convert;
mod parquet;
mod part;
mod sequence;

use std::collections::BTreeMap;
use std::io::{self, Write};

use wasmill_abi::tagged::{Reader, Token};
use wasmill_abi::{Batch, BatchBuffer, Entry, Field, Kind, Span, partition, text};
use wasmill_model::format::Writing;

use self::cells::{Cell, Layout};
use self::part::Part;
use crate::{Error, read};

/// Ten years of days.
pub const MAX_FOLDERS: usize = 4096;
/// What all the files together may hold back. It is also the size of a Parquet row group, before it is encoded.
const MAX_HELD_BYTES: usize = 64 << 20;
/// The longest name that most file systems take.
const MAX_NAME_BYTES: usize = 255;

/// Makes the task's file in a folder of the output, which is named by its path.
pub type Create<'a> = Box<dyn FnMut(&str) -> io::Result<Box<dyn Write + 'a>> + 'a>;

/// Where its files' blocks end depends on the records alone.
pub struct Writer<'a> {
    writing: &'a Writing,
    create: Create<'a>,
    /// Each named output has its own, since its records may have other fields.
    layouts: BTreeMap<String, Layout>,
    folders: BTreeMap<Vec<u8>, usize>,
    parts: Vec<Part<'a>>,
    held: usize,
}

impl<'a> Writer<'a> {
    /// One that has made no file yet.
    pub fn new(writing: &'a Writing, create: Create<'a>) -> Self {
        Writer { writing, create, layouts: BTreeMap::new(), folders: BTreeMap::new(), parts: Vec::new(), held: 0 }
    }

    /// Writes records to the named output, or with no name to the main one.
    ///
    /// Unless that is partitioned or lazy, its file is made even if there are none.
    pub fn write(&mut self, output: &str, batch: Batch) -> Result<(), Error> {
        if batch.entries.is_empty() && self.writing.hadoop.as_ref().is_some_and(|it| it.is_lazy) {
            return Ok(());
        }
        if self.writing.partition_by.is_empty() {
            let part = self.part(output.as_bytes())?;
            if self.writing.format.has_pairs() {
                return self.change(part, |part| part.push_pairs(batch));
            }
        }
        let parsed = self.writing.from_lines.then(|| parse_objects(batch)).transpose()?;
        let mut layout = self.layouts.remove(output).unwrap_or_else(|| Layout::new(self.writing));
        let (mut cells, mut folder, mut last) = (Vec::new(), Vec::new(), (Vec::new(), None));
        for (pair, (key, value)) in
            batch.entries.iter().zip(parsed.as_ref().map_or(batch, BatchBuffer::batch).records())
        {
            layout.arrange(self.writing, [key, value], &mut cells)?;
            output.as_bytes().clone_into(&mut folder);
            self.writing.partition_by.iter().try_for_each(|name| take_partition(name, &mut cells, &mut folder))?;
            // Comparing two empty vectors takes glibc a hundred nanoseconds.
            if last.1.is_none() || !folder.is_empty() && last.0 != folder {
                last.1 = Some(self.part(&folder)?);
                last.0.clone_from(&folder);
            }
            let is_object = value.kind == Kind::Absent && matches!(Reader::open(key), Ok((Token::Object, _)));
            let pair = Batch { entries: std::slice::from_ref(pair), ..batch };
            last.1.into_iter().try_for_each(|part| self.change(part, |part| part.push_row(&cells, pair, is_object)))?;
        }
        self.layouts.insert(output.to_owned(), layout);
        Ok(())
    }

    /// Ends every file.
    pub fn finish(self) -> Result<(), Error> {
        self.parts.into_iter().try_for_each(Part::finish)
    }

    fn part(&mut self, folder: &[u8]) -> Result<usize, Error> {
        if let Some(&known) = self.folders.get(folder) {
            return Ok(known);
        }
        if self.parts.len() >= MAX_FOLDERS {
            let advice = "shuffle by the partition's columns, with more --reducers";
            return Err(Error::Unwritable(format!(
                "wrote to more than {MAX_FOLDERS} partitions in one task; {advice}"
            )));
        }
        self.parts.push(Part::new(self.writing, (self.create)(&String::from_utf8_lossy(folder))?));
        self.folders.insert(folder.to_vec(), self.parts.len() - 1);
        Ok(self.parts.len() - 1)
    }

    #[inline(always)]
    fn change(&mut self, part: usize, change: impl FnOnce(&mut Part) -> Result<(), Error>) -> Result<(), Error> {
        let part = &mut self.parts[part];
        self.held -= part.held();
        change(part)?;
        self.held += part.held();
        // The fullest go first, so that a partition with few rows does not get a row group for each handful.
        while self.held >= MAX_HELD_BYTES
            && let Some(fullest) = self.parts.iter_mut().max_by_key(|part| part.held())
        {
            self.held -= fullest.held();
            fullest.flush()?;
        }
        Ok(())
    }
}

/// Makes each line of a stream module's that is a JSON object into an object.
fn parse_objects(batch: Batch) -> Result<BatchBuffer, Error> {
    let mut parsed = BatchBuffer::default();
    for entry @ Entry { key, value, .. } in batch.iter() {
        let (line, start) = (batch.field(key), parsed.bytes.len());
        if value.kind() != Kind::Absent || line.kind != Kind::Bytes || !line.bytes.starts_with(b"{") {
            parsed.push_from(batch, Entry { continues: false, ..entry });
            continue;
        }
        let refuse = |cause| Error::Unwritable(format!("wrote the line {}, and {cause}", text::excerpt(line)));
        read::push_object(line.bytes, &mut parsed.bytes).map_err(refuse)?;
        let key = Span::new(start, parsed.bytes.len() - start, Kind::Tagged);
        parsed.entries.push(Entry { key, ..Entry::default() }.encode());
    }
    Ok(parsed)
}

/// Moves a column from the row to its folder's path.
fn take_partition(name: &str, cells: &mut Vec<Cell>, folder: &mut Vec<u8>) -> Result<(), Error> {
    let at = cells.iter().position(|cell| cell.name.eq_ignore_ascii_case(name.as_bytes()));
    let lacking = || Error::Unwritable(format!("wrote {}, and --partition-by names {name:?}", cells::describe(cells)));
    let (cell, mut value) = (cells.remove(at.ok_or_else(lacking)?), Vec::new());
    folder.extend((!folder.is_empty()).then_some(b'/'));
    let start = folder.len();
    folder.extend(name.bytes().chain(*b"="));
    // Spark cannot read a folder with nothing after its `=`.
    if !convert::push_text(&cell, &mut value)? || value.is_empty() {
        folder.extend(partition::NO_VALUE.bytes());
    }
    for chunk in value.utf8_chunks() {
        let escape =
            |bytes: &[u8], folder: &mut Vec<u8>| bytes.iter().for_each(|byte| _ = write!(folder, "%{byte:02X}"));
        for (at, c) in chunk.valid().char_indices() {
            let bytes = &chunk.valid().as_bytes()[at..at + c.len_utf8()];
            if c.is_alphanumeric() || "-_.".contains(c) { folder.extend(bytes) } else { escape(bytes, folder) }
        }
        escape(chunk.invalid(), folder);
    }
    if folder.len() - start > MAX_NAME_BYTES {
        let value = text::excerpt(Field::bytes(&value));
        return Err(Error::Unwritable(format!("wrote {value} for {name:?}, which is too long for a folder's name")));
    }
    Ok(())
}
