//! Reads stretches of files as batches of records.

mod csv;
mod cuts;
mod json;
mod open;
mod parquet;
mod reader;
mod records;
mod sequence;
mod signature;
mod stored;
mod table;
mod text;

use std::ops::Range;

use wasmill_abi::BatchBuffer;
use wasmill_abi::tagged::Token;
use wasmill_model::format::{Format, Reading, Writables};
use wasmill_model::{InputFile, Size};

pub use self::cuts::{decode, survey};
pub(crate) use self::json::push_object;
pub use self::reader::Reader;
use crate::{Error, Extent};

const NOT_UTF8: &str = "it is not UTF-8; give the file's --encoding, such as windows-1252";
const MAYBE_UTF16: &str = "it holds zero bytes, as UTF-16 does; if it is that, give --encoding utf-16le";

/// The records of a file that start within a range of its bytes.
#[derive(Clone)]
pub struct Stretch<'a> {
    /// How the job's files are read.
    pub reading: &'a Reading,
    /// Which of them this is.
    pub file: &'a InputFile,
    /// All of its bytes.
    pub content: Extent,
    /// The range. In CSV it must start where [`survey`] has found a row to.
    pub range: Range<u64>,
    /// Whether no other stretch goes on from its end, so that it may stop near there.
    pub is_sample: bool,
}

/// What a map takes its records as.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Shape {
    /// Text. A row is JSON, and a pair has a tab between its key and its value.
    Text,
    /// Text with no line end in it: a pair and a whole file are JSON too.
    Lines,
    /// Fields with their names.
    Rows,
    /// The keys and values of Hadoop's input formats. Any other format is as for [`Shape::Lines`].
    Writables(Writables),
}

/// What all the stretches of one task may do.
#[derive(Clone, Copy, Debug)]
pub struct Allowance {
    /// About how many bytes go in a batch.
    pub batch: usize,
    /// The most that they may expand to.
    pub decoded: Size,
    /// How many records that cannot be read may be passed over.
    pub bad_records: u32,
}

/// A file of keys and values.
trait Pairs {
    /// Adds about `bytes` of records, or none at the end.
    fn read(&mut self, bytes: usize, out: &mut BatchBuffer) -> Result<(), Error>;

    /// The offset that its first record is counted from.
    fn start(&self) -> u64;

    /// Whether it gives [`Shape::Writables`].
    fn has_writables(&self) -> bool {
        false
    }
}

impl Stretch<'_> {
    fn format(&self) -> Format {
        self.reading.format(self.file)
    }
}

/// As the `f64` with the same shortest decimal, so that `0.1` stays `0.1`.
fn float32(value: f32) -> Token<'static> {
    Token::Float(zmij::Buffer::new().format(value).parse().unwrap_or(f64::NAN))
}
