//! CSV and TSV: rows under a header.

mod header;

use wasmill_abi::{Kind, Span};

pub use self::header::Header;
use super::table::{Columns, Table};
use super::text::{BLOCK, Dialect, positions};

/// Turns one file's records into rows.
pub struct Csv {
    splitter: Splitter,
    width: usize,
    columns: Columns,
    constants: Vec<Span>,
    batch_has_quotes: bool,
}

/// Finds the fields of a record.
struct Splitter {
    dialect: Dialect,
    /// Made when it is first needed, since that takes longer than reading a small file.
    unquoter: Option<Box<csv_core::Reader>>,
    fields: Vec<Span>,
}

impl Csv {
    pub fn new(header: &Header, columns: Columns) -> Csv {
        let (splitter, width) = (Splitter::new(header.dialect), header.names.len());
        Csv { splitter, width, columns, constants: Vec::new(), batch_has_quotes: false }
    }

    pub fn start(&mut self, text: &[u8], table: &mut Table) {
        table.start(text);
        (self.constants, self.batch_has_quotes) = (table.name(&self.columns), self.splitter.dialect.has_quote(text));
    }

    /// Adds the record at this span of the text, unless it is blank. Returns whether it did.
    #[inline(always)]
    pub fn push(&mut self, record: &[u8], at: usize, table: &mut Table) -> Result<bool, String> {
        if self.splitter.is_blank(record) {
            return Ok(false);
        }
        match self.batch_has_quotes && self.splitter.dialect.has_quote(record) {
            true => self.splitter.unquote(record, &mut table.bytes)?,
            false => self.splitter.split(&table.bytes, at, record.len()),
        }
        if self.splitter.fields.len() != self.width {
            return Err(ragged(self.splitter.fields.len(), self.width));
        }
        table.push(&self.columns, &self.splitter.fields, &self.constants);
        Ok(true)
    }
}

#[cold]
fn ragged(found: usize, width: usize) -> String {
    format!("it has {}, and the header has {width}", wasmill_model::counted(found as u64, "field"))
}

impl Splitter {
    fn new(dialect: Dialect) -> Splitter {
        Splitter { dialect, unquoter: None, fields: Vec::new() }
    }

    /// A spreadsheet saves an empty row as its separators.
    #[inline(always)]
    fn is_blank(&self, record: &[u8]) -> bool {
        record.iter().all(|&byte| byte == self.dialect.separator || byte == b' ' || byte == b'\t')
    }

    /// The fields of any record, in `bytes`.
    fn of(&mut self, record: &[u8], bytes: &mut Vec<u8>) -> Result<&[Span], String> {
        if self.dialect.has_quote(record) {
            self.unquote(record, bytes)?;
        } else {
            *bytes = [record, &[0; BLOCK]].concat();
            self.split(bytes, 0, record.len());
        }
        Ok(&self.fields)
    }

    /// For a record with no quotes, whose fields can stay where they are.
    #[inline(always)]
    fn split(&mut self, bytes: &[u8], at: usize, len: usize) {
        self.fields.clear();
        let (mut start, end) = (at, at + len);
        for block in (at..end).step_by(BLOCK) {
            let Some(bytes) = bytes[block..].first_chunk() else { break };
            let mut separators =
                positions(bytes, self.dialect.separator) & u64::MAX >> (block + BLOCK).saturating_sub(end);
            while separators != 0 {
                let separator = block + separators.trailing_zeros() as usize;
                self.fields.push(Span::new(start, separator - start, Kind::Bytes));
                (start, separators) = (separator + 1, separators & (separators - 1));
            }
        }
        self.fields.push(Span::new(start, end - start, Kind::Bytes));
    }

    /// Adds the record's fields to `bytes`. The library would pass over the two faults that are looked for first.
    fn unquote(&mut self, mut record: &[u8], bytes: &mut Vec<u8>) -> Result<(), String> {
        let Dialect { separator, quote } = self.dialect;
        for quoted in self.dialect.quoted(record, 0, false) {
            let fault = match record.get(quoted.end) {
                None if quoted.end == usize::MAX => "it opens a quote that is never closed",
                Some(&next) if next != separator => "a field goes on after its closing quote",
                _ => continue,
            };
            return Err(format!("{fault}; if quotes mean nothing in this file, give --quote none"));
        }
        let unquoter = self.unquoter.get_or_insert_with(|| {
            let mut builder = csv_core::ReaderBuilder::new();
            let mut reader = builder.delimiter(separator).quoting(quote.is_some()).quote(quote.unwrap_or(0)).build();
            // Or it would drop a byte order mark from whichever record came first.
            reader.read_field(b"\n", &mut [0]);
            Box::new(reader)
        });
        let (mut start, mut end) = (bytes.len(), bytes.len());
        bytes.resize(start + record.len() + 1, 0);
        self.fields.clear();
        loop {
            let (result, read, written) =
                unquoter.read_field(if record.is_empty() { b"\n" } else { record }, &mut bytes[end..]);
            (record, end) = (record.get(read..).unwrap_or_default(), end + written);
            if let csv_core::ReadFieldResult::Field { record_end } = result {
                self.fields.push(Span::new(start, end - start, Kind::Bytes));
                start = end;
                if record_end {
                    bytes.truncate(end);
                    return Ok(());
                }
            }
        }
    }
}
