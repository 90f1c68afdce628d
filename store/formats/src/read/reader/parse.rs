//! Makes records of text into rows, and rows and pairs into text.

use std::io::Read;

use wasmill_abi::{Batch, BatchBuffer, Entry, Kind, MAX_RECORD_BYTES, Malformed, Row, Span, json, text};

use wasmill_model::format::Writables;

use super::{Given, Parser, Reader};
use crate::read::text::to_utf8;
use crate::read::{NOT_UTF8, Shape};
use crate::{Error, java};

/// JSON repeats its names in every row, and so may be this many times what a task is allowed to read.
const PRINTED_PER_BYTE: u64 = 16;

impl Reader<'_> {
    /// Makes what the framer holds into records. Returns whether they are rows.
    pub(super) fn parse(&mut self) -> Result<bool, Error> {
        self.given = Given::Framer;
        self.convert()?;
        let batch = if self.given == Given::Text { self.text.batch() } else { self.framer.batch() };
        match &mut self.parser {
            Parser::Csv(csv) => csv.start(batch.bytes, &mut self.table),
            Parser::Json(json) => json.start(&mut self.table),
            Parser::Raw(Some((name, columns))) => {
                self.table.start(batch.bytes);
                let (constants, name) = (self.table.name(columns), self.table.text(name));
                batch.iter().for_each(|file| self.table.push(columns, &[name, file.key], &constants));
                return Ok(true);
            }
            _ => return Ok(false),
        }
        let is_utf8 = simdutf8::basic::from_utf8(batch.bytes).is_ok();
        for (index, Entry { key, .. }) in batch.iter().enumerate() {
            let record = batch.field(key).bytes;
            let pushed = match &mut self.parser {
                _ if !is_utf8 && str::from_utf8(record).is_err() => Err(NOT_UTF8.to_owned()),
                Parser::Csv(csv) => csv.push(record, key.at as usize, &mut self.table),
                Parser::Json(json) => json.push(record, &mut self.table),
                _ => Ok(false),
            };
            // A stray quote joins any number of sound rows into one, so that is never passed over.
            let is_one_line = || memchr::memchr2(b'\n', b'\r', record.trim_ascii_end()).is_none();
            match pushed {
                Ok(is_row) => self.table.origins.extend(is_row.then_some(index as u32)),
                Err(_) if self.rejected.0 < self.allowance.bad_records && is_one_line() => {
                    self.rejected.0 += 1;
                    self.rejected.1.extend(record.iter().chain(b"\n"));
                }
                Err(cause) => return Err(self.fault(index, cause)),
            }
        }
        Ok(true)
    }

    /// Gives the table's rows as JSON, or if there is no table the pairs as lines.
    pub(super) fn print(&mut self) -> Result<(), Error> {
        self.text.clear();
        let (from, push): (_, fn(Batch, Entry, &mut Vec<u8>) -> _) = match self.given {
            Given::Table => (self.table.batch(), |rows, row, out| json::push_row(Row::new(rows.bytes, row), out)),
            _ => (self.pairs.batch(), push_pair),
        };
        for entry in from.iter() {
            let start = self.text.bytes.len();
            push(from, entry, &mut self.text.bytes).map_err(|rule| Error::File(format!("it is damaged: {rule}")))?;
            push_text(&mut self.text, start)?;
        }
        (self.given, self.printed) = (Given::Text, self.printed + self.text.bytes.len() as u64);
        if self.printed / PRINTED_PER_BYTE > self.allowance.decoded.0 {
            Err(Error::Expands(self.allowance.decoded))
        } else {
            Ok(())
        }
    }

    /// Gives each line the key that Hadoop does, if the mapper is to have it.
    pub(super) fn give_keys(&mut self) {
        let (Shape::Writables(Writables { separator, has_key, is_raw }), Given::Framer) = (self.shape, self.given)
        else {
            return;
        };
        if separator.is_none() && !has_key {
            return;
        }
        let (lines, out) = (self.framer.batch(), &mut self.text);
        out.clear();
        let push = |bytes: &[u8], is_text: bool, out: &mut Vec<u8>| {
            let start = out.len();
            if is_text && is_raw {
                java::push_text(bytes, out)
            } else {
                out.extend_from_slice(bytes)
            }
            Span::new(start, out.len() - start, Kind::Bytes)
        };
        for Entry { key: span, .. } in lines.iter() {
            let (line, offset) = (lines.field(span).bytes, self.framer.offset() + u64::from(span.at));
            let (key, value) = match separator.map(|it| memchr::memchr(it, line)) {
                None if is_raw => (push(&offset.to_be_bytes(), false, &mut out.bytes), line),
                None => (push(itoa::Buffer::new().format(offset).as_bytes(), false, &mut out.bytes), line),
                Some(None) => (push(line, true, &mut out.bytes), &[][..]),
                Some(Some(at)) => (push(&line[..at], true, &mut out.bytes), &line[at + 1..]),
            };
            let value = push(value, true, &mut out.bytes);
            let (key, value) = if has_key { (key, value) } else { (value, Span::ABSENT) };
            out.entries.push(Entry { key, value, continues: false }.encode());
        }
        self.given = Given::Text;
    }

    /// Applies `--encoding` to records that were cut by their bytes, and checks what came of it.
    fn convert(&mut self) -> Result<(), Error> {
        if let (Parser::Raw(_), Some(encoding)) = (&self.parser, self.reading.encoding) {
            self.text.clear();
            for (record, _) in self.framer.batch().records() {
                let start = self.text.bytes.len();
                to_utf8(Some(encoding.0), record.bytes).read_to_end(&mut self.text.bytes)?;
                push_text(&mut self.text, start)?;
            }
            self.given = Given::Text;
        }
        // The library puts this character for bytes that the encoding does not have.
        let Some(encoding) = self.reading.conversion().filter(|it| it.output_encoding() == *it) else { return Ok(()) };
        let Some(at) = memchr::memmem::find(self.batch().bytes, "\u{fffd}".as_bytes()) else { return Ok(()) };
        let index = self.batch().entries.partition_point(|it| Entry::decode(it).key.at as usize <= at) - 1;
        Err(self.fault(index, format!("it has bytes that are not {}; check --encoding", encoding.name())))
    }
}

/// Makes a record of the bytes from `start` on.
fn push_text(text: &mut BatchBuffer, start: usize) -> Result<(), Error> {
    if text.bytes.len() - start > MAX_RECORD_BYTES || start > MAX_RECORD_BYTES {
        return Err(Error::too_large("a record or a batch of them, as text,"));
    }
    text.entries
        .push(Entry { key: Span::new(start, text.bytes.len() - start, Kind::Bytes), ..Entry::default() }.encode());
    Ok(())
}

/// As the job that wrote it would have written it as a line.
fn push_pair(pairs: Batch, pair: Entry, out: &mut Vec<u8>) -> Result<(), Malformed> {
    let pair = if pair.key.kind() == Kind::Absent { Entry { key: pair.value, value: pair.key, ..pair } } else { pair };
    text::push_line(pairs, pair, out).map(|()| _ = out.pop())
}
