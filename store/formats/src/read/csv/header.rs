//! Finds a file's separator and the names of its columns. Where that would take a guess, it says what to state.

use std::collections::HashSet;
use std::io::Read;

use memchr::{memchr2, memrchr2};
use wasmill_abi::{Field, Span, text};
use wasmill_model::format::{Format, Mark, Reading};

use super::Splitter;
use crate::read::text::{Dialect, Text, after_line, count_line_ends};
use crate::read::{MAYBE_UTF16, NOT_UTF8};
use crate::{Error, Position};

const SEPARATORS: [u8; 5] = *b",;\t|\x01";
/// So many rows are looked at, if they lie within the bytes that are read.
const SAMPLE_ROWS: usize = 12;
/// The second is read only if the first does not hold two rows.
const SAMPLE_BYTES: [u64; 2] = [16 << 10, 4 << 20];

/// What stands above a file's rows.
pub struct Header {
    pub dialect: Dialect,
    pub names: Vec<Vec<u8>>,
    /// All of that, decoded.
    pub text: Vec<u8>,
}

/// The first lines of a file.
struct Top<'a> {
    text: &'a [u8],
    is_whole: bool,
    /// Where the lines to be skipped end.
    start: usize,
    /// The dialect that has been stated, or else the format's own.
    usual: Dialect,
    /// The first rows as each separator that the file may have makes them, starting with the usual one.
    readings: Vec<(Dialect, Vec<Row>)>,
}

/// One that is not blank.
struct Row {
    start: usize,
    end: usize,
    fields: Result<Vec<Vec<u8>>, String>,
}

impl Header {
    /// `None` for a file with no rows at all.
    pub fn read(file: &Text, reading: &Reading, format: Format) -> Result<Option<Header>, Error> {
        let (mut source, mut sample) = (file.whole(None)?, Vec::new());
        for size in SAMPLE_BYTES {
            (&mut source.reader).take(size - sample.len() as u64).read_to_end(&mut sample)?;
            let top = Top::new(&sample, (sample.len() as u64) < size, reading, format);
            let wanted = if size == SAMPLE_BYTES[0] { 2 } else { 1 };
            if top.is_whole || top.readings[0].1.len() >= wanted {
                return top.header(reading);
            }
        }
        Err(Error::file("no header ends within its first 4 MiB"))
    }
}

impl<'a> Top<'a> {
    fn new(sample: &'a [u8], is_whole: bool, reading: &Reading, format: Format) -> Top<'a> {
        // A final CR may be half of a CRLF.
        let whole_lines =
            memrchr2(b'\n', b'\r', &sample[..sample.len().saturating_sub(1)]).map_or(0, |end| after_line(sample, end));
        let text = if is_whole { sample } else { &sample[..whole_lines] };
        let next_line = |start: usize| {
            memchr2(b'\n', b'\r', &text[start..]).map_or(text.len(), |end| after_line(text, start + end))
        };
        let mut start =
            (0..(reading.skip_lines.unwrap_or(0) as usize).min(text.len())).fold(0, |start, _| next_line(start));
        let (mut stated, quote) = (reading.separator.and_then(|it| it.0), reading.quote.map_or(Some(b'"'), |it| it.0));
        // Excel's way to say it.
        if let [b's' | b'S', b'e' | b'E', b'p' | b'P', b'=', separator, b'\r' | b'\n', ..] = text[start..]
            && ![Some(b'\r'), Some(b'\n'), quote].contains(&Some(separator))
        {
            (start, stated) = (next_line(start), stated.or(Some(separator)));
        }
        let usual = Dialect { separator: stated.unwrap_or(if format == Format::Tsv { b'\t' } else { b',' }), quote };
        let mut top = Top { text, is_whole, start, usual, readings: Vec::new() };
        let is_other = |&it: &u8| stated.is_none() && it != usual.separator && Some(it) != quote && text.contains(&it);
        let others = SEPARATORS.into_iter().filter(is_other).map(|separator| Dialect { separator, quote });
        top.readings = [usual].into_iter().chain(others).map(|dialect| (dialect, top.rows(dialect))).collect();
        top
    }

    fn header(&self, reading: &Reading) -> Result<Option<Header>, Error> {
        let (dialect, rows) = self.choose()?;
        let Some(first) = rows.first() else { return Ok(None) };
        let line = &self.text[first.start..first.end];
        if line.contains(&0) {
            return Err(self.fault(first, MAYBE_UTF16.into()));
        }
        let (names, end) = match &reading.header[..] {
            [] if str::from_utf8(line).is_err() => return Err(self.fault(first, NOT_UTF8.into())),
            [] => {
                reading.skip_lines.map_or_else(|| self.refuse_title(rows), |_| Ok(()))?;
                (self.names(first)?, after_line(self.text, first.end))
            }
            stated => (stated.iter().map(|name| name.clone().into()).collect(), self.start),
        };
        Ok(Some(Header { dialect: *dialect, names, text: self.text[..end].to_vec() }))
    }

    /// The separator that divides the first row, or of several the one that divides all the rows alike.
    fn choose(&self) -> Result<&(Dialect, Vec<Row>), Error> {
        let dividing = self.readings.iter().filter(|(_, rows)| rows.first().is_some_and(|first| first.width() > 1));
        let first = dividing.clone().next().unwrap_or(&self.readings[0]);
        match Vec::from_iter(dividing.filter(|(_, rows)| is_table(rows)))[..] {
            _ if first.0 == self.usual && self.usual.separator == b'\t' => Ok(first),
            [] => Ok(first),
            [only] => Ok(only),
            [(one, rows), (other, _), ..] => {
                let [one, other] = [one, other].map(|it| Mark(Some(it.separator)));
                Err(self.fault(
                    &rows[0],
                    format!("its fields may lie between `{one}` or between `{other}`; give --separator"),
                ))
            }
        }
    }

    fn refuse_title(&self, rows: &[Row]) -> Result<(), Error> {
        // A title with no separator in it says nothing of which one the table has.
        let mut others = self.readings.iter().filter(|_| rows[0].width() == 1).map(|(_, rows)| below_title(rows));
        let header = below_title(rows).or_else(|| above_numbers(rows)).or_else(|| others.find_map(|found| found));
        header.map_or(Ok(()), |header| {
            let lines = count_line_ends(&self.text[..header.start]);
            let advice =
                format!("give --skip-lines {lines} if line {} is the header, or --skip-lines 0 if this is", lines + 1);
            Err(self.fault(&rows[0], format!("it looks like a title above the header; {advice}")))
        })
    }

    fn names(&self, first: &Row) -> Result<Vec<Vec<u8>>, Error> {
        let mut names = first.fields.clone().map_err(|cause| self.fault(first, cause))?;
        let mut seen = HashSet::new();
        for (number, name) in (1..).zip(&mut names) {
            if name.is_empty() {
                *name = format!("column{number}").into();
            }
            if !seen.insert(name.clone()) {
                let name = text::excerpt(Field::bytes(name));
                let advice = "name the columns with --header, and if this is a header add --skip-lines for it";
                return Err(self.fault(first, format!("two columns are called {name}; {advice}")));
            }
        }
        Ok(names)
    }

    fn rows(&self, dialect: Dialect) -> Vec<Row> {
        let (mut splitter, mut start, mut rows) = (Splitter::new(dialect), self.start, Vec::new());
        while start < self.text.len() && rows.len() < SAMPLE_ROWS {
            let end = match dialect.row_end(self.text, start, false) {
                Err(_) if !self.is_whole => break,
                end => end.unwrap_or(self.text.len()),
            };
            let (record, mut bytes) = (&self.text[start..end], Vec::new());
            if !splitter.is_blank(record) {
                let name = |bytes: &[u8], span: &Span| bytes[span.at as usize..][..span.size()].trim_ascii().to_vec();
                let fields =
                    splitter.of(record, &mut bytes).map(|spans| spans.iter().map(|it| name(&bytes, it)).collect());
                rows.push(Row { start, end, fields });
            }
            start = after_line(self.text, end);
        }
        rows
    }

    fn fault(&self, row: &Row, cause: String) -> Error {
        let line = count_line_ends(&self.text[..row.start]) + 1;
        let excerpt = Some(text::excerpt(Field::bytes(&self.text[row.start..row.end])));
        Error::Record(Box::new(Position { unit: "line", numbers: line..=line, from_byte: 0, excerpt }), cause)
    }
}

impl Row {
    fn width(&self) -> usize {
        self.fields.as_ref().map_or(0, Vec::len)
    }

    fn empties(&self) -> impl Iterator<Item = bool> {
        self.fields.iter().flatten().map(Vec::is_empty)
    }
}

/// The header, if what comes before it is narrower than its table, or would be if a spreadsheet had not padded it.
fn below_title(rows: &[Row]) -> Option<&Row> {
    // pandas gives its index no name.
    let is_header = |&at: &usize| rows[at].empties().skip(1).all(|is_empty| !is_empty) && is_table(&rows[at..]);
    let at = (0..rows.len().saturating_sub(1)).find(is_header).filter(|&at| at > 0)?;
    let is_padded =
        |row: &Row| row.empties().last() == Some(true) || row.empties().filter(|is_empty| !is_empty).count() == 1;
    rows[..at].iter().all(|row| row.width() < rows[at].width() || is_padded(row)).then(|| &rows[at])
}

/// The second row, if it is all words and stands above a column of numbers. The first is then a title as wide as the table.
fn above_numbers(rows: &[Row]) -> Option<&Row> {
    let is_number = |field: &Vec<u8>| str::from_utf8(field).is_ok_and(|text| text.parse::<f64>().is_ok());
    let is_missing = |field: &[u8]| {
        ["na", "n/a", "null", "none", "unknown"].iter().any(|it| field.eq_ignore_ascii_case(it.as_bytes()))
    };
    let is_word = |field: &Vec<u8>| !is_number(field) && !is_missing(field) && field.iter().any(|&it| it >= b'A');
    let [_, second, data @ ..] = rows else { return None };
    let has_numbers =
        |column: usize| data.iter().all(|row| row.fields.iter().flatten().nth(column).is_some_and(is_number));
    let is_header = is_table(rows) && !data.is_empty() && second.fields.iter().flatten().all(is_word);
    (is_header && (0..second.width()).any(has_numbers)).then_some(second)
}

fn is_table(rows: &[Row]) -> bool {
    rows.iter().all(|row| row.width() > 1 && row.width() == rows[0].width())
}
