//! Builds batches of rows, and chooses their columns.

use std::borrow::Cow;

use wasmill_abi::{Batch, Entry, Kind, Span, partition};

use super::text::BLOCK;
use crate::Error;

/// Rows in the making.
#[derive(Default)]
pub struct Table {
    pub bytes: Vec<u8>,
    /// The spans of names and of cells, which go after the bytes when it is sealed.
    pub spans: Vec<[u8; Span::SIZE]>,
    entries: Vec<[u8; Entry::SIZE]>,
    /// For each row, its index among the records that it was made from, if some of those made none.
    pub origins: Vec<u32>,
}

/// The columns that a map is given, and where each comes from.
pub struct Columns {
    pub names: Vec<Vec<u8>>,
    pub sources: Vec<Column>,
}

#[derive(Clone, Debug)]
pub enum Column {
    /// The file's own, at this index.
    Own(usize),
    /// The value of one of its folders.
    Partition(Option<Vec<u8>>),
}

impl Table {
    /// Starts again, with a copy of `text` for cells to point into. A whole block can be read from anywhere in that.
    pub fn start(&mut self, text: &[u8]) {
        self.bytes.clear();
        self.bytes.extend_from_slice(text);
        self.bytes.extend_from_slice(&[0; BLOCK]);
        self.spans.clear();
        self.entries.clear();
        self.origins.clear();
    }

    #[inline(always)]
    pub fn text(&mut self, text: &[u8]) -> Span {
        self.bytes.extend_from_slice(text);
        Span::new(self.bytes.len() - text.len(), text.len(), Kind::Bytes)
    }

    /// The span of the tagged item that has been added since the bytes were `start` long.
    #[inline(always)]
    pub fn tagged_since(&self, start: usize) -> Span {
        Span::new(start, self.bytes.len() - start, Kind::Tagged)
    }

    /// Adds the names of these columns, which all rows share, and returns the cells of those that are partitions.
    pub fn name(&mut self, columns: &Columns) -> Vec<Span> {
        for name in &columns.names {
            let name = self.text(name);
            self.spans.push(name.encode());
        }
        let constant = |source: &Column| match source {
            Column::Partition(Some(value)) => self.text(value),
            _ => Span::ABSENT,
        };
        columns.sources.iter().map(constant).collect()
    }

    /// Adds a row of named columns, from the cells of the file's own and those that [`Table::name`] returned.
    #[inline(always)]
    pub fn push(&mut self, columns: &Columns, own: &[Span], constants: &[Span]) {
        let cell = |(source, constant): (&Column, &Span)| match source {
            Column::Own(index) => own[*index].encode(),
            Column::Partition(_) => constant.encode(),
        };
        self.add_row(self.spans.len(), 0, constants.len(), false);
        self.spans.extend(columns.sources.iter().zip(constants).map(cell));
    }

    /// Adds the row whose `width` cells and names start at these spans.
    #[inline(always)]
    pub fn add_row(&mut self, cells: usize, names: usize, width: usize, is_open: bool) {
        self.entries.push(entry(cells, names, width, is_open));
    }

    /// Adds so many rows, whose cells follow their names among the spans.
    pub fn add_rows(&mut self, count: usize, width: usize) {
        self.entries.extend((1..count + 1).map(|row| entry(row * width, 0, width, false)));
    }

    pub fn seal(&mut self) -> Result<(), Error> {
        // A span's length has 29 bits.
        if self.bytes.len() + size_of_val(&self.spans[..]) >= 1 << 29 {
            return Err(Error::too_large("a row"));
        }
        let base = self.bytes.len() as u32;
        self.bytes.extend_from_slice(self.spans.as_flattened());
        for entry in &mut self.entries {
            let mut moved = Entry::decode(entry);
            (moved.key.at, moved.value.at) = (moved.key.at + base, moved.value.at + base);
            *entry = moved.encode();
        }
        Ok(())
    }

    pub fn batch(&self) -> Batch<'_> {
        Batch { bytes: &self.bytes, entries: &self.entries }
    }
}

#[inline(always)]
fn entry(cells: usize, names: usize, width: usize, is_open: bool) -> [u8; Entry::SIZE] {
    let span = |first: usize| Span::new(first * Span::SIZE, width * Span::SIZE, Kind::Bytes);
    Entry { key: span(cells), value: span(names), continues: is_open }.encode()
}

impl Columns {
    /// A file's `own`, and then the partitions of its `path`.
    pub fn all(own: &[impl AsRef<[u8]>], path: &[u8]) -> Columns {
        let mut all = Columns {
            names: own.iter().map(|name| name.as_ref().to_vec()).collect(),
            sources: (0..own.len()).map(Column::Own).collect(),
        };
        for (key, _) in partition::of(path) {
            if !all.names.iter().any(|name| name.eq_ignore_ascii_case(&key)) {
                all.sources.push(Column::Partition(partition::find(path, &key).flatten().map(Cow::into_owned)));
                all.names.push(key.into_owned());
            }
        }
        all
    }

    /// Those of them that are `wanted`, if any are named.
    pub fn choose(own: &[impl AsRef<[u8]>], wanted: &[String], path: &[u8]) -> Result<Columns, Error> {
        let all = Columns::all(own, path);
        if wanted.is_empty() {
            return Ok(all);
        }
        let sources = wanted.iter().map(|name| all.index_of(name).map(|index| all.sources[index].clone()));
        Ok(Columns {
            sources: sources.collect::<Result<_, _>>()?,
            names: wanted.iter().map(|it| it.clone().into()).collect(),
        })
    }

    /// By its very name, or else as the only one that differs from that just in letter case.
    fn index_of(&self, name: &str) -> Result<usize, Error> {
        let mut alike = (0..self.names.len()).filter(|&index| self.names[index].eq_ignore_ascii_case(name.as_bytes()));
        let exact = self.names.iter().position(|other| other == name.as_bytes());
        exact.or_else(|| alike.next().filter(|_| alike.next().is_none())).ok_or_else(|| {
            let names = self.names.iter().take(50).map(|name| format!("{:?}", String::from_utf8_lossy(name)));
            Error::File(format!(
                "it has no column {name:?}, which --columns names; it has {}",
                Vec::from_iter(names).join(", ")
            ))
        })
    }
}
