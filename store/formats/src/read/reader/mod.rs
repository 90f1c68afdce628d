//! One reader for every format: it gives each batch in the shape that a map takes.

mod parse;
mod place;

use std::io::Read;

use wasmill_abi::{Batch, BatchBuffer};
use wasmill_model::format::{Format, Reading};

use super::csv::Csv;
use super::json::Json;
use super::open::{Before, Opened};
use super::parquet::Parquet;
use super::records::Records;
use super::sequence::SequenceFile;
use super::table::{Columns, Table};
use super::text::Framer;
use super::{Allowance, Pairs, Shape, Stretch};
use crate::Error;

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
    /// The bytes of all the text that it has made of rows and pairs.
    printed: u64,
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
    Pairs,
}

impl<'a> Reader<'a> {
    /// One that has nothing to read yet.
    pub fn new(reading: &'a Reading, shape: Shape, allowance: Allowance) -> Self {
        let (pairs, table, text, starts_file, printed, decoded, rejected) = Default::default();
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
            printed,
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
            Format::Sequencefile => SequenceFile::open(&stretch.content, stretch.range.clone(), self.shape)
                .and_then(|it| pairs(Box::new(it)))?,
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
            Given::Pairs => self.pairs.batch(),
        }
    }

    /// Whether they start with their file's first.
    pub fn starts_file(&self) -> bool {
        self.starts_file[1]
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
                if file.has_writables() {
                    self.given = Given::Pairs;
                    return Ok(bytes);
                }
                if self.shape == Shape::Text && self.reading.columns.is_empty() {
                    return self.print().map(|()| bytes);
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
                    self.give_keys();
                    return Ok(Some(bytes));
                }
                bytes
            }
        };
        self.table.seal()?;
        self.given = Given::Table;
        if self.shape != Shape::Rows {
            self.print()?;
        }
        Ok(Some(bytes))
    }
}
