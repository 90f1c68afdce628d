//! What a job says of its output.

use std::collections::BTreeSet;
use std::fmt;
use std::str::FromStr;

use clap::ValueEnum;
use serde::{Deserialize, Serialize};

use super::HadoopOutput;

/// The types that have a word to themselves. The first word of each is the one that is written.
const TYPES: [(ColumnType, &[&str]); 11] = [
    (ColumnType::String, &["string", "text", "varchar", "str"]),
    (ColumnType::Binary, &["binary", "bytes", "blob"]),
    (ColumnType::Bool, &["bool", "boolean"]),
    (ColumnType::Int32, &["int32"]),
    (ColumnType::Int64, &["int64", "int", "integer", "long", "bigint"]),
    (ColumnType::Uint64, &["uint64", "ubigint"]),
    (ColumnType::Float32, &["float32"]),
    (ColumnType::Float64, &["float64", "float", "double"]),
    (ColumnType::Date, &["date"]),
    (ColumnType::Timestamp, &["timestamp", "datetime"]),
    (ColumnType::Instant, &["timestamptz"]),
];
const MAX_LIST_DEPTH: usize = 16;

/// How records become output files.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[allow(missing_docs, reason = "see `Job`")]
pub struct Writing {
    pub format: OutputFormat,
    pub compression: Option<Compression>,
    pub schema: Option<Schema>,
    pub partition_by: Vec<String>,
    /// Whether the records are a stream module's lines, whose fields lie between tabs or in a JSON object.
    pub from_lines: bool,
    /// Present for a Hadoop Streaming job.
    pub hadoop: Option<HadoopOutput>,
}

/// What a part holds.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, ValueEnum)]
pub enum OutputFormat {
    /// A key, a tab and a value on each line
    #[default]
    #[value(alias = "text")]
    Lines,
    /// Rows under a header
    Csv,
    /// The same, with tabs between fields
    Tsv,
    /// A JSON object on each line
    #[value(aliases = ["json", "ndjson", "json-lines"])]
    Jsonl,
    /// Apache Parquet, with the columns of --schema
    Parquet,
    /// Keys and values with their types, for another job
    Records,
    /// Hadoop's SequenceFile, with keys and values as Text
    #[value(aliases = ["seq", "sequence-file"])]
    Sequencefile,
}

/// What parts are compressed with.
#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
#[allow(missing_docs, reason = "the names say it")]
pub enum Compression {
    #[value(alias = "gz")]
    Gzip,
    #[value(alias = "zst")]
    Zstd,
    #[value(alias = "bz2")]
    Bzip2,
    Deflate,
    Snappy,
}

/// The columns of the output, written `NAME[:TYPE],…`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Schema(pub Vec<Column>);

/// One of those.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Column {
    /// Not empty.
    pub name: String,
    /// What its values are converted to, if anything.
    pub kind: Option<ColumnType>,
}

/// The type of a column. Any can be null.
#[derive(Clone, Debug, PartialEq, Eq)]
#[allow(missing_docs, reason = "see docs/formats.md")]
pub enum ColumnType {
    String,
    Binary,
    Bool,
    Int32,
    Int64,
    Uint64,
    Float32,
    Float64,
    Date,
    Timestamp,
    Instant,
    Decimal { digits: u8, scale: u8 },
    List(Box<ColumnType>),
}

impl Writing {
    /// What follows the number in a part's name.
    pub fn ending(&self) -> String {
        let compression = match (self.format, self.compression) {
            (OutputFormat::Sequencefile, _) => return if self.hadoop.is_some() { "" } else { ".seq" }.into(),
            (OutputFormat::Parquet | OutputFormat::Records, _) | (_, None) => "",
            (_, Some(Compression::Gzip)) => ".gz",
            (_, Some(Compression::Zstd)) => ".zst",
            (_, Some(Compression::Bzip2)) => ".bz2",
            (_, Some(Compression::Deflate)) => ".deflate",
            (_, Some(Compression::Snappy)) => ".snappy",
        };
        if self.format == OutputFormat::Lines { compression.into() } else { format!(".{}{compression}", self.format) }
    }
}

impl OutputFormat {
    /// Whether it holds keys and values, and not columns.
    pub fn has_pairs(self) -> bool {
        matches!(self, OutputFormat::Lines | OutputFormat::Records | OutputFormat::Sequencefile)
    }
}

impl Compression {
    /// Hadoop's name for it.
    pub fn class(self) -> &'static str {
        match self {
            Compression::Gzip => "GzipCodec",
            Compression::Zstd => "ZStandardCodec",
            Compression::Bzip2 => "BZip2Codec",
            Compression::Deflate => "DefaultCodec",
            Compression::Snappy => "SnappyCodec",
        }
    }
}

impl FromStr for Schema {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let mut in_brackets = false;
        let ends_column = |c: char| {
            in_brackets = c == '(' || in_brackets && c != ')';
            c == ',' && !in_brackets
        };
        let mut names = BTreeSet::new();
        let column = |text: &str| {
            let (name, kind) = text.rsplit_once(':').map_or((text, None), |(name, kind)| (name, Some(kind.parse())));
            match name.trim() {
                "" => Err("expected NAME[:TYPE],…, such as user:string,clicks:int64".to_owned()),
                name if !names.insert(name.to_lowercase()) => Err(format!("two columns are called {name:?}")),
                name => Ok(Column { name: name.to_owned(), kind: kind.transpose()? }),
            }
        };
        text.split(ends_column).map(column).collect::<Result<_, _>>().map(Schema)
    }
}

impl fmt::Display for Schema {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let column =
            |Column { name, kind }: &Column| kind.as_ref().map_or(name.clone(), |kind| format!("{name}:{kind}"));
        f.write_str(&Vec::from_iter(self.0.iter().map(column)).join(","))
    }
}

impl FromStr for ColumnType {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let word = text.replace(' ', "").to_ascii_lowercase();
        let item = word.trim_end_matches("[]");
        let decimal = || {
            let (digits, scale) = item.strip_prefix("decimal(")?.strip_suffix(')')?.split_once(',')?;
            let (digits, scale) = (digits.parse().ok()?, scale.parse().ok()?);
            ((1..=38).contains(&digits) && scale <= digits).then_some(ColumnType::Decimal { digits, scale })
        };
        let depth = (word.len() - item.len()) / 2;
        let named = TYPES.into_iter().find(|(_, words)| words.contains(&item)).map(|(kind, _)| kind);
        let item = named.or_else(decimal).filter(|_| depth <= MAX_LIST_DEPTH).ok_or_else(|| {
            let words = TYPES.map(|(_, words)| words[0]).join(", ");
            format!("{:?} is not a type; expected {words}, decimal(DIGITS,SCALE), or TYPE[] for a list", text.trim())
        })?;
        Ok((0..depth).fold(item, |item, _| ColumnType::List(Box::new(item))))
    }
}

impl fmt::Display for ColumnType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            ColumnType::Decimal { digits, scale } => write!(f, "decimal({digits},{scale})"),
            ColumnType::List(item) => write!(f, "{item}[]"),
            _ => TYPES.iter().filter(|(kind, _)| kind == self).try_for_each(|(_, words)| f.write_str(words[0])),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_schema_is_read_as_people_type_it() {
        let tidy = |text: &str| text.parse::<Schema>().map(|schema| schema.to_string());
        assert_eq!(tidy("a b : BIGINT, c:Decimal(9, 2)[] ,d").unwrap(), "a b:int64,c:decimal(9,2)[],d");
        for (text, cause) in
            [("a,", "NAME"), ("a,A", "two columns"), ("a:word", "not a type"), ("a:decimal(2,3)", "not")]
        {
            assert!(tidy(text).unwrap_err().contains(cause), "{text}");
        }
    }
}
