//! One output file, in any format.

use std::io::Write;

use wasmill_abi::{Batch, Entry, Field, Kind, json, text};
use wasmill_model::format::{Compression, HadoopOutput, OutputFormat, Writing};

use super::cells::Cell;
use super::convert::{push_text, retyped};
use super::parquet::Parquet;
use super::sequence::SequenceWriter;
use crate::records::{self, Header};
use crate::{Error, codec, java};

/// Whole multiples of this are written, which lets the kernel use large pages for the file. It is a block of Records too.
const WRITE_BYTES: usize = 256 << 10;
/// Each is compressed by itself, so that a task with thousands of files needs no compressor for each.
const MEMBER_BYTES: usize = 2 << 20;

pub struct Part<'a> {
    writing: &'a Writing,
    file: Box<dyn Write + 'a>,
    /// What has yet to be compressed and written.
    plain: Vec<u8>,
    written: u64,
    parquet: Option<Box<Parquet<'a>>>,
    sequence: Option<Box<SequenceWriter>>,
    /// Most readers of zlib stop, with no error, at the end of the first stream. So a file has only one.
    zlib: Option<Box<flate2::write::ZlibEncoder<Vec<u8>>>>,
    has_header: bool,
    scratch: Vec<u8>,
}

impl<'a> Part<'a> {
    pub fn new(writing: &'a Writing, file: Box<dyn Write + 'a>) -> Self {
        let parquet = (writing.format == OutputFormat::Parquet).then(|| Box::new(Parquet::new(writing)));
        let sequence = (writing.format == OutputFormat::Sequencefile).then(|| Box::new(SequenceWriter::new(writing)));
        let (plain, written, zlib, has_header, scratch) = Default::default();
        Part { writing, file, plain, written, parquet, sequence, zlib, has_header, scratch }
    }

    pub fn held(&self) -> usize {
        let plain = self.sequence.as_ref().map_or(self.plain.len(), |sequence| sequence.held());
        self.parquet.as_ref().map_or(plain, |parquet| parquet.held)
    }

    /// For the formats that need not take a record apart.
    pub fn push_pairs(&mut self, batch: Batch) -> Result<(), Error> {
        if let Some(sequence) = &mut self.sequence {
            return sequence.push(batch, &mut self.file);
        }
        let is_text = self.writing.format == OutputFormat::Lines;
        let unusual = self.writing.hadoop.as_ref().filter(|it| it.is_binary || it.separator != "\t");
        for entry in batch.iter() {
            if let Some(hadoop) = unusual {
                push_hadoops_line(hadoop, batch, entry, &mut self.plain)
            } else if is_text {
                text::push_line(batch, entry, &mut self.plain)?
            } else {
                records::push(batch, entry, &mut self.plain)
            }
            if self.plain.len() >= WRITE_BYTES {
                self.flush_if_full()?;
            }
        }
        Ok(())
    }

    /// Takes one record, both as its cells and as it was.
    pub fn push_row(&mut self, cells: &[Cell], pair: Batch, is_object: bool) -> Result<(), Error> {
        match (self.writing.format, &mut self.parquet) {
            (_, Some(parquet)) => return parquet.push(cells),
            (OutputFormat::Records | OutputFormat::Sequencefile, _) => return self.push_pairs(pair),
            (OutputFormat::Jsonl, _) => self.push_object(cells)?,
            (OutputFormat::Lines, _) if is_object => self.push_object(cells)?,
            (OutputFormat::Lines, _) => {
                for (index, cell) in cells.iter().enumerate() {
                    self.plain.extend((index > 0).then_some(b'\t'));
                    push_text(cell, &mut self.plain)?;
                }
            }
            _ => {
                self.push_header(cells.iter().map(|cell| &*cell.name))?;
                self.push_fields(cells.iter(), cells.len() == 1, push_text)?;
            }
        }
        self.plain.push(b'\n');
        self.flush_if_full()
    }

    /// Writes all that it holds.
    pub fn flush(&mut self) -> Result<(), Error> {
        if let Some(sequence) = &mut self.sequence {
            return Ok(sequence.flush(&mut self.file)?);
        }
        let mut stored = Vec::new();
        match (&mut self.parquet, self.writing.format, self.writing.compression) {
            (Some(parquet), ..) => return parquet.flush(false, &mut self.file),
            (_, OutputFormat::Records, _) if self.plain.is_empty() => {
                stored.extend(Header { stored: 0, plain: 0 }.encode(self.written))
            }
            (_, OutputFormat::Records, _) => {
                stored.resize(records::HEADER_BYTES, 0);
                codec::compress(Compression::Zstd, &self.plain, &mut stored)?;
                let header =
                    Header { stored: (stored.len() - records::HEADER_BYTES) as u32, plain: self.plain.len() as u32 };
                stored[..records::HEADER_BYTES].copy_from_slice(&header.encode(self.written));
            }
            (_, _, Some(Compression::Deflate)) => {
                let zlib = self.zlib.get_or_insert_with(|| Box::new(codec::zlib_encoder(Vec::new())));
                zlib.write_all(&self.plain)?;
                std::mem::swap(&mut stored, zlib.get_mut());
            }
            (_, _, Some(compression)) => codec::compress(compression, &self.plain, &mut stored)?,
            (_, _, None) => std::mem::swap(&mut stored, &mut self.plain),
        }
        (self.plain, self.written) = (Vec::new(), self.written + stored.len() as u64);
        Ok(self.file.write_all(&stored)?)
    }

    /// Even with no records it is a sound file of its format.
    pub fn finish(mut self) -> Result<(), Error> {
        let writing = self.writing;
        if let (OutputFormat::Csv | OutputFormat::Tsv, Some(schema)) = (writing.format, &writing.schema) {
            self.push_header(schema.0.iter().map(|column| column.name.as_bytes()))?;
        }
        match &mut self.parquet {
            Some(parquet) => parquet.flush(true, &mut self.file)?,
            None if !self.plain.is_empty() || self.written == 0 && writing.format != OutputFormat::Records => {
                self.flush()?
            }
            None => {}
        }
        if writing.format == OutputFormat::Records {
            self.flush()?;
        }
        if let Some(zlib) = self.zlib {
            self.file.write_all(&zlib.finish()?)?;
        }
        Ok(self.file.flush()?)
    }

    fn flush_if_full(&mut self) -> Result<(), Error> {
        match (self.writing.format, self.writing.compression, self.plain.len()) {
            (OutputFormat::Records, _, WRITE_BYTES..) | (_, Some(_), MEMBER_BYTES..) => self.flush(),
            (_, None, len @ WRITE_BYTES..) => {
                let len = len / WRITE_BYTES * WRITE_BYTES;
                self.file.write_all(&self.plain[..len])?;
                self.written += len as u64;
                self.plain.drain(..len);
                self.plain.shrink_to(2 * WRITE_BYTES);
                Ok(())
            }
            _ => Ok(()),
        }
    }

    fn push_object(&mut self, cells: &[Cell]) -> Result<(), Error> {
        self.plain.push(b'{');
        for (index, cell) in cells.iter().enumerate() {
            let start = self.plain.len();
            self.plain.extend((index > 0).then_some(b','));
            json::push_field(Field::bytes(&cell.name), &mut self.plain)?;
            self.plain.push(b':');
            json::push_field(retyped(cell, &mut self.scratch)?, &mut self.plain)?;
            if self.writing.format == OutputFormat::Jsonl && json::stands_for_bytes(&self.plain[start..]) {
                let name = text::excerpt(Field::bytes(&cell.name));
                let advice = "give text its --encoding, and write other bytes to a binary column of Parquet";
                return Err(Error::Unwritable(format!(
                    "wrote a field {name} that is not UTF-8, as JSON must be; {advice}"
                )));
            }
        }
        self.plain.push(b'}');
        Ok(())
    }

    fn push_header<'n>(&mut self, names: impl Iterator<Item = &'n [u8]>) -> Result<(), Error> {
        if !std::mem::replace(&mut self.has_header, true) {
            self.push_fields(names, true, |name, out| Ok(out.write_all(name).is_ok()))?;
            self.plain.push(b'\n');
        }
        Ok(())
    }

    /// `push` says whether a field has a value. Empty text is quoted, and a null is not.
    ///
    /// A header, or a lone column, `is_telling`: any usual separator in it is quoted, or a reader could take that for the file's.
    fn push_fields<T>(
        &mut self,
        fields: impl Iterator<Item = T>,
        is_telling: bool,
        push: impl Fn(T, &mut Vec<u8>) -> Result<bool, Error>,
    ) -> Result<(), Error> {
        let (separator, row) = (if self.writing.format == OutputFormat::Tsv { b'\t' } else { b',' }, self.plain.len());
        for (index, field) in fields.enumerate() {
            self.plain.extend((index > 0).then_some(separator));
            let start = self.plain.len();
            let has_value = push(field, &mut self.plain)?;
            let is_special = |byte: &u8| {
                matches!(byte, b'"' | b'\n' | b'\r') || *byte == separator || is_telling && b",;\t|".contains(byte)
            };
            if has_value && (self.plain[start..].iter().any(is_special) || self.plain[start..].trim_ascii().is_empty())
            {
                self.scratch.clear();
                self.scratch.extend(self.plain.drain(start..));
                self.plain.resize(start + 2 * self.scratch.len() + 2, b'"');
                let (_, _, len) = csv_core::quote(&self.scratch, &mut self.plain[start + 1..], b'"', b'"', true);
                self.plain.truncate(start + len + 2);
            }
        }
        // Or it would be taken for a blank row.
        if self.plain[row..].iter().all(|&byte| byte == separator) {
            self.plain.splice(row..row, *b"\"\"");
        }
        Ok(())
    }
}

fn push_hadoops_line(hadoop: &HadoopOutput, batch: Batch, Entry { key, value, .. }: Entry, out: &mut Vec<u8>) {
    let push = |bytes, out: &mut Vec<u8>| {
        if hadoop.is_binary { java::push_hex(bytes, out) } else { out.extend_from_slice(bytes) }
    };
    push(batch.field(key).bytes, out);
    if value.kind() != Kind::Absent {
        out.extend_from_slice(&hadoop.separator);
        push(batch.field(value).bytes, out);
    }
    out.push(b'\n');
}
