//! What a job says of its input, and what follows from a file's name.

use std::fmt;
use std::num::NonZero;
use std::str::FromStr;

use bstr::{BString, ByteSlice, ByteVec};
use clap::ValueEnum;
use encoding_rs::{Encoding, UTF_8};
use serde::{Deserialize, Serialize};

use crate::InputFile;

/// How input files become records. Each field is the flag of its name.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[allow(missing_docs, reason = "see `Job`")]
pub struct Reading {
    /// None, one for all the inputs, or one for each.
    pub formats: Vec<Format>,
    pub encoding: Option<Charset>,
    pub delimiter: Option<Delimiter>,
    pub record_length: Option<NonZero<u32>>,
    pub columns: Vec<String>,
    pub separator: Option<Mark>,
    pub quote: Option<Mark>,
    pub header: Vec<String>,
    pub skip_lines: Option<u32>,
}

/// What a file's records are.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, ValueEnum)]
pub enum Format {
    /// Lines of text, or what lies between one --delimiter and the next
    #[default]
    #[value(alias = "text")]
    Lines,
    /// Each file as one record, with its name
    Whole,
    /// Records of --record-length bytes
    Fixed,
    /// Rows under a header, with commas, semicolons, tabs or bars between fields
    Csv,
    /// The same, with tabs
    Tsv,
    /// A JSON object on each line
    #[value(aliases = ["json", "ndjson", "json-lines"])]
    Jsonl,
    /// Apache Parquet
    Parquet,
    /// Hadoop's SequenceFile
    #[value(aliases = ["seq", "sequence-file"])]
    Sequencefile,
    /// What another job wrote with --output-format records
    Records,
}

/// What a whole file may be compressed with.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs, reason = "the names say it")]
pub enum Codec {
    Gzip,
    Bzip2,
    Zstd,
    Xz,
    Deflate,
    Snappy,
}

/// Where a file can be divided among tasks.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Cutting {
    /// A reader finds the next record from any offset.
    Anywhere,
    /// Where a scan of its quotes finds that a row starts.
    AtRows,
    /// Where its footer says that a row group does.
    AtGroups,
    /// Only once it has been decoded from its start.
    Decoded,
    /// It is one record.
    Never,
}

/// What a look at a stretch of a file has found of where it can be cut.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Survey {
    /// Nowhere.
    Whole,
    /// At any of these rising offsets. With them is what a byte expands to, in the columns that are read.
    Groups(Vec<u64>, u8),
    /// If the stretch starts outside quotes, and if it starts inside: its first row, and whether it ends inside.
    Quotes([(Option<u64>, bool); 2]),
}

/// A character encoding, by any of the names that browsers know.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Charset(pub &'static Encoding);

/// The bytes between records.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Delimiter(pub BString);

/// A character with a meaning in CSV, or `none`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Mark(pub Option<u8>);

impl Reading {
    /// The format of a file.
    pub fn format(&self, file: &InputFile) -> Format {
        self.formats.get(file.input as usize).or(self.formats.first()).copied().unwrap_or_default()
    }

    /// The encoding that text is to be converted from, if any.
    pub fn conversion(&self) -> Option<&'static Encoding> {
        self.encoding.map(|it| it.0).filter(|&encoding| encoding != UTF_8)
    }

    /// What a file's name says that all of it is compressed with.
    pub fn codec(&self, file: &InputFile) -> Option<Codec> {
        match extension(&file.path).as_str() {
            _ if self.format(file).is_binary() => None,
            "gz" | "gzip" => Some(Codec::Gzip),
            "bz2" => Some(Codec::Bzip2),
            "zst" | "zstd" => Some(Codec::Zstd),
            "xz" => Some(Codec::Xz),
            "deflate" => Some(Codec::Deflate),
            "snappy" | "sz" => Some(Codec::Snappy),
            _ => None,
        }
    }

    /// Where a file can be divided.
    pub fn cutting(&self, file: &InputFile) -> Cutting {
        match self.format(file) {
            Format::Whole => Cutting::Never,
            Format::Parquet => Cutting::AtGroups,
            _ if self.codec(file).is_some() => Cutting::Decoded,
            Format::Fixed | Format::Sequencefile | Format::Records => Cutting::Anywhere,
            _ if self.conversion().is_some() => Cutting::Decoded,
            Format::Csv | Format::Tsv => Cutting::AtRows,
            Format::Lines | Format::Jsonl => Cutting::Anywhere,
        }
    }

    /// How many bytes of records a stored byte is taken for, until it is read. Text and tables shrink about so much.
    pub fn expansion(&self, file: &InputFile) -> u8 {
        if self.format(file).is_binary() || self.codec(file).is_some() { 5 } else { 1 }
    }
}

impl Survey {
    /// Where a file can be cut, by the surveys of all its stretches. Each starts inside quotes if the one before ends so.
    pub fn cuts(surveys: Vec<Survey>) -> impl Iterator<Item = u64> {
        let mut inside = false;
        surveys.into_iter().flat_map(move |survey| match survey {
            Survey::Whole => Vec::new(),
            Survey::Groups(cuts, _) => cuts,
            Survey::Quotes(cases) => {
                let first_row;
                (first_row, inside) = cases[usize::from(inside)];
                Vec::from_iter(first_row)
            }
        })
    }
}

impl Format {
    /// Whether it is a container, which compresses its own content.
    pub fn is_binary(self) -> bool {
        matches!(self, Format::Parquet | Format::Sequencefile | Format::Records)
    }

    /// Whether its records have named fields.
    pub fn has_fields(self) -> bool {
        !matches!(self, Format::Lines | Format::Fixed)
    }
}

/// What follows the last dot of a file's name, in lower case.
pub fn extension(path: &[u8]) -> String {
    path.rsplit_once_str(".").map(|(_, ending)| ending.to_str_lossy().to_ascii_lowercase()).unwrap_or_default()
}

impl fmt::Display for Codec {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&format!("{self:?}").to_ascii_lowercase())
    }
}

impl FromStr for Charset {
    type Err = &'static str;

    /// Python and Java write `latin-1` and `utf_16_le`.
    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let dashed = text.replace('_', "-");
        let labels = [text.to_owned(), dashed.replace('-', ""), dashed.replace("16-", "16"), dashed];
        let found = labels.iter().find_map(|label| Encoding::for_label_no_replacement(label.as_bytes()));
        found.map(Charset).ok_or("expected an encoding such as utf-8, utf-16le, windows-1252, shift_jis or gbk")
    }
}

impl fmt::Display for Charset {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.0.name())
    }
}

impl FromStr for Delimiter {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let bytes = Some(Vec::unescape_bytes(text)).filter(|bytes| (1..=256).contains(&bytes.len()));
        bytes
            .map(|bytes| Delimiter(bytes.into()))
            .ok_or(r"expected 1 to 256 bytes, which may have \n, \r, \t, \0 or \xNN")
    }
}

impl fmt::Display for Delimiter {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.escape_bytes().fmt(f)
    }
}

impl FromStr for Mark {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        match Vec::unescape_bytes(text)[..] {
            _ if text.eq_ignore_ascii_case("none") => Ok(Mark(None)),
            _ if text.eq_ignore_ascii_case("tab") => Ok(Mark(Some(b'\t'))),
            [byte] if byte.is_ascii() && !matches!(byte, b'\n' | b'\r') => Ok(Mark(Some(byte))),
            _ => Err(r"expected one ASCII character, such as ; or \t or \x01"),
        }
    }
}

impl fmt::Display for Mark {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.0 {
            Some(byte) => [byte].escape_bytes().fmt(f),
            None => f.write_str("none"),
        }
    }
}
