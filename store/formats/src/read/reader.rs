//! One reader for every format: it gives each batch in the shape that a map takes, and can say where a record was.

use std::io::Read;
use std::ops::RangeInclusive;

use wasmill_abi::{Batch, BatchBuffer, Entry, Field, Kind, MAX_RECORD_BYTES, Row, Span, json, text};
use wasmill_model::format::{Format, Reading};

use super::csv::Csv;
use super::json::Json;
use super::open::{Before, Opened};
use super::parquet::Parquet;
use super::records::Records;
use super::sequence::SequenceFile;
use super::table::{Columns, Table};
use super::text::{Framer, to_utf8};
use super::{Allowance, NOT_UTF8, Pairs, Shape, Stretch};
use crate::{Error, Position};

/// Its buffers and its allowance serve one stretch after another.
pub struct Reader<'a> {
    reading: &'a Reading,
    shape: Shape,
    allowance: Allowance,
    parser: Parser,
    before: Before,
    framer: Framer,
    pairs: BatchBuffer,
    table: Table,
    /// What the batch is given as, when that is not what was read.
    text: BatchBuffer,
    given: Given,
    /// Whether the next batch, and the current one, open their file.
    starts_file: [bool; 2],
    /// The bytes of all the records so far.
    pub decoded: u64,
    /// How many records could not be read, and their text.
    pub rejected: (u32, Vec<u8>),
}

enum Parser {
    Closed,
    Text,
    /// Records that are cut by their bytes, and only then decoded. A whole file's has its name and its columns.
    Raw(Option<(Vec<u8>, Columns)>),
    Csv(Csv),
    Json(Json),
    Parquet(Box<Parquet>),
    /// With the records before the batch.
    Pairs(Box<dyn Pairs>, Columns, u64),
}

/// Which buffer holds the batch.
#[derive(Clone, Copy, PartialEq)]
enum Given {
    Nothing,
    Framer,
    Table,
    Text,
}

impl<'a> Reader<'a> {
    /// One that has nothing to read yet.
    pub fn new(reading: &'a Reading, shape: Shape, allowance: Allowance) -> Self {
        let (pairs, table, text, starts_file, decoded, rejected) = Default::default();
        let (parser, before, framer, given) =
            (Parser::Closed, Before::Counted(0), Framer::new(allowance.batch), Given::Nothing);
        Reader {
            reading,
            shape,
            allowance,
            parser,
            before,
            framer,
            pairs,
            table,
            text,
            given,
            starts_file,
            decoded,
            rejected,
        }
    }

    /// Turns to a stretch.
    pub fn open(&mut self, stretch: &Stretch) -> Result<(), Error> {
        self.close();
        let pairs = |file: Box<dyn Pairs>| Ok(Parser::Pairs(file, self.columns(&["key", "value"], stretch)?, 0));
        self.parser = match stretch.format() {
            // Hive and Spark leave such files for partitions with no rows.
            format if format.is_binary() && stretch.content.size() == 0 => Parser::Closed,
            Format::Parquet => Parser::Parquet(Box::new(Parquet::open(stretch)?)),
            Format::Records => {
                Records::open(stretch.content.clone(), stretch.range.clone()).and_then(|it| pairs(Box::new(it)))?
            }
            Format::Sequencefile => {
                SequenceFile::open(&stretch.content, stretch.range.clone()).and_then(|it| pairs(Box::new(it)))?
            }
            _ => {
                let Some(opened) = Opened::new(stretch)? else { return Ok(()) };
                self.before = opened.start(stretch, opened.framing.clone(), &mut self.framer)?;
                self.parser_of(&opened, stretch)?
            }
        };
        let is_at_first_line = matches!((&self.parser, &self.before), (Parser::Text, Before::Counted(_)));
        self.starts_file[0] = stretch.range.start == 0 || is_at_first_line;
        Ok(())
    }

    /// Turns to pieces that [`decode`](super::decode) gave of the stretch's file, after so many lines or records.
    pub fn open_decoded(&mut self, stretch: &Stretch, pieces: impl Read + 'static, before: u64) -> Result<(), Error> {
        self.close();
        if let Some(opened) = Opened::new(stretch)? {
            opened.resume(pieces, &mut self.framer);
            (self.parser, self.before) = (self.parser_of(&opened, stretch)?, Before::Counted(before));
            self.starts_file[0] = stretch.range.start == 0;
        }
        Ok(())
    }

    /// Reads the next batch, which is never empty. Returns false when the stretch has no more.
    pub fn advance(&mut self) -> Result<bool, Error> {
        loop {
            self.given = Given::Nothing;
            let Some(bytes) = self.read()? else { return Ok(false) };
            self.decoded += bytes as u64;
            if self.decoded > self.allowance.decoded.0 {
                return Err(Error::Expands(self.allowance.decoded));
            }
            if !self.batch().entries.is_empty() {
                self.starts_file = [false, self.starts_file[0]];
                return Ok(true);
            }
        }
    }

    /// The records that [`Reader::advance`] read.
    pub fn batch(&self) -> Batch<'_> {
        match self.given {
            Given::Nothing => Batch::default(),
            Given::Framer => self.framer.batch(),
            Given::Table => self.table.batch(),
            Given::Text => self.text.batch(),
        }
    }

    /// Whether they start with their file's first.
    pub fn starts_file(&self) -> bool {
        self.starts_file[1]
    }

    /// Appends the record at this index of the batch: as its file has it if that is text, and else as JSON.
    pub fn push_record(&self, index: usize, out: &mut Vec<u8>) {
        let is_parsed = matches!(self.parser, Parser::Csv(_) | Parser::Json(_));
        let (batch, index) = if is_parsed { (self.framer.batch(), self.origin(index)) } else { (self.batch(), index) };
        match batch.entries.get(index).map(Entry::decode) {
            Some(entry) if !is_parsed && self.given == Given::Table => {
                _ = json::push_row(Row::new(batch.bytes, entry), out)
            }
            Some(entry) => out.extend_from_slice(batch.field(entry.key).bytes),
            None => {}
        }
    }

    /// Where the records at these indexes of the batch are; or with none, all of the stretch before the batch.
    pub fn position(&self, records: Option<RangeInclusive<usize>>) -> Option<Position> {
        let Some((first, last)) = records.map(RangeInclusive::into_inner) else {
            let Position { unit, numbers, from_byte, .. } = self.place(0, 0, None)?;
            let first = if matches!(self.parser, Parser::Parquet(_) | Parser::Pairs(..)) {
                1
            } else {
                numbers.start() - self.framer.count_before(0)
            };
            return (*numbers.start() > first).then(|| Position {
                unit,
                numbers: first..=numbers.start() - 1,
                from_byte,
                excerpt: None,
            });
        };
        let mut record = Vec::new();
        self.push_record(first, &mut record);
        self.place(self.origin(first), self.origin(last), Some(&record[..]).filter(|_| first == last))
    }

    fn close(&mut self) {
        (self.parser, self.before, self.given) = (Parser::Closed, Before::Counted(0), Given::Nothing);
        self.pairs.clear();
    }

    fn columns(&self, own: &[impl AsRef<[u8]>], stretch: &Stretch) -> Result<Columns, Error> {
        Columns::choose(own, &self.reading.columns, &stretch.file.path)
    }

    fn parser_of(&self, opened: &Opened, stretch: &Stretch) -> Result<Parser, Error> {
        Ok(match (stretch.format(), &opened.header) {
            (_, Some(header)) => Parser::Csv(Csv::new(header, self.columns(&header.names, stretch)?)),
            (Format::Jsonl, _) => Parser::Json(Json::new(&self.reading.columns, &stretch.file.path)),
            (Format::Whole, _) if self.shape != Shape::Text => {
                Parser::Raw(Some((stretch.file.path.to_vec(), self.columns(&["name", "content"], stretch)?)))
            }
            (Format::Whole | Format::Fixed, _) => Parser::Raw(None),
            _ => Parser::Text,
        })
    }

    /// Returns how many bytes the records had, or `None` at the end.
    fn read(&mut self) -> Result<Option<usize>, Error> {
        let bytes = match &mut self.parser {
            Parser::Closed => return Ok(None),
            Parser::Parquet(file) => {
                if !file.read(self.allowance.batch, self.allowance.decoded.0, &mut self.table)? {
                    return Ok(None);
                }
                self.table.bytes.len() + self.table.spans.len() + self.table.batch().entries.len()
            }
            Parser::Pairs(file, columns, before) => {
                *before += self.pairs.entries.len() as u64;
                self.pairs.clear();
                file.read(self.allowance.batch, &mut self.pairs)?;
                let pairs = self.pairs.batch();
                let bytes = Some(pairs.bytes.len() + pairs.entries.len()).filter(|&bytes| bytes > 0);
                if self.shape != Shape::Rows {
                    return self
                        .print(|reader, index, out| push_pair(reader.pairs.batch(), index, out))
                        .map(|()| bytes);
                }
                self.table.start(pairs.bytes);
                let constants = self.table.name(columns);
                pairs.iter().for_each(|pair| self.table.push(columns, &[pair.key, pair.value], &constants));
                let Some(bytes) = bytes else { return Ok(None) };
                bytes
            }
            _ => {
                if !self.framer.advance()? {
                    return Ok(None);
                }
                let bytes = self.framer.batch().bytes.len();
                if !self.parse()? {
                    return Ok(Some(bytes));
                }
                bytes
            }
        };
        self.table.seal()?;
        self.given = Given::Table;
        if self.shape != Shape::Rows {
            self.print(|reader, index, out| {
                let rows = reader.table.batch();
                json::push_row(Row::new(rows.bytes, Entry::decode(&rows.entries[index])), out)
            })?;
        }
        Ok(Some(bytes))
    }

    /// Makes what the framer holds into records. Returns whether they are rows.
    fn parse(&mut self) -> Result<bool, Error> {
        self.given = Given::Framer;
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
        if let Some(encoding) = self.reading.conversion().filter(|it| it.output_encoding() == *it)
            && let Some(at) = memchr::memmem::find(self.batch().bytes, "\u{fffd}".as_bytes())
        {
            let index = self.batch().entries.partition_point(|it| Entry::decode(it).key.at as usize <= at) - 1;
            return Err(self.fault(index, format!("it has bytes that are not {}; check --encoding", encoding.name())));
        }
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
            match pushed {
                Ok(is_row) => self.table.origins.extend(is_row.then_some(index as u32)),
                Err(_) if self.rejected.0 < self.allowance.bad_records => {
                    self.rejected.0 += 1;
                    self.rejected.1.extend(record.iter().chain(b"\n"));
                }
                Err(cause) => return Err(self.fault(index, cause)),
            }
        }
        Ok(true)
    }

    /// Gives the batch as what `push` writes of each of its records.
    fn print(
        &mut self,
        push: impl Fn(&Self, usize, &mut Vec<u8>) -> Result<(), wasmill_abi::Malformed>,
    ) -> Result<(), Error> {
        let mut text = std::mem::take(&mut self.text);
        text.clear();
        let from = if self.given == Given::Table { self.table.batch() } else { self.pairs.batch() };
        for index in 0..from.entries.len() {
            let start = text.bytes.len();
            push(self, index, &mut text.bytes).map_err(|rule| Error::File(format!("it is damaged: {rule}")))?;
            push_text(&mut text, start)?;
        }
        (self.text, self.given) = (text, Given::Text);
        Ok(())
    }

    /// The index of a record of the batch among those that were framed.
    fn origin(&self, index: usize) -> usize {
        let is_parsed = matches!(self.parser, Parser::Csv(_) | Parser::Json(_));
        self.table.origins.get(index).filter(|_| is_parsed).map_or(index, |&origin| origin as usize)
    }

    fn place(&self, first: usize, last: usize, record: Option<&[u8]>) -> Option<Position> {
        let counted = |before: u64| [first, last].map(|index| before + index as u64);
        let (unit, [first, last], from_byte) = match &self.parser {
            Parser::Closed | Parser::Raw(Some(_)) => return None,
            Parser::Parquet(file) => ("row", counted(file.rows.start), 0),
            Parser::Pairs(file, _, before) => ("record", counted(*before), file.start()),
            _ => {
                let (before, from_byte) = self.before.count(self.framer.framing()).ok()?;
                (self.framer.framing().unit(), [first, last].map(|it| before + self.framer.count_before(it)), from_byte)
            }
        };
        let excerpt = record.map(|record| text::excerpt(Field::bytes(record)));
        Some(Position { unit, numbers: first + 1..=last + 1, from_byte, excerpt })
    }

    #[cold]
    fn fault(&self, index: usize, cause: String) -> Error {
        match self.place(index, index, self.framer.batch().key(index).map(|record| record.bytes)) {
            Some(position) => Error::Record(Box::new(position), cause),
            None => Error::File(cause),
        }
    }
}

/// Makes a record of the bytes from `start` on.
fn push_text(text: &mut BatchBuffer, start: usize) -> Result<(), Error> {
    let len = Some(text.bytes.len() - start).filter(|&len| len <= MAX_RECORD_BYTES);
    let key = Span::new(start, len.ok_or_else(|| Error::too_large("a record, as text,"))?, Kind::Bytes);
    text.entries.push(Entry { key, ..Entry::default() }.encode());
    Ok(())
}

/// As the job that wrote it would have written it as a line.
fn push_pair(pairs: Batch, index: usize, out: &mut Vec<u8>) -> Result<(), wasmill_abi::Malformed> {
    let pair = Entry::decode(&pairs.entries[index]);
    let pair = if pair.key.kind() == Kind::Absent { Entry { key: pair.value, value: pair.key, ..pair } } else { pair };
    text::push_line(pairs, pair, out).map(|()| _ = out.pop())
}
