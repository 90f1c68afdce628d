//! Finds a file's separator and the names of its columns. Where that would take a guess, it says what to state.

use std::collections::HashSet;
use std::io::Read;

use wasmill_abi::{Field, text};
use wasmill_model::format::{Format, Mark, Reading};

use super::Splitter;
use crate::read::text::{Dialect, Text, count_line_ends};
use crate::{Error, Position};

const SEPARATORS: [u8; 4] = *b",;\t|";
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

/// One of a file's first rows that are not blank, as some dialect has it.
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
            let is_whole = (sample.len() as u64) < size;
            let lines = if is_whole {
                sample.len()
            } else {
                sample.iter().rposition(|&it| it == b'\n' || it == b'\r').unwrap_or(0)
            };
            let top = Top::new(&sample[..lines], is_whole, reading, format);
            let rows = top.rows(top.usual).len();
            if is_whole || rows >= 2 || rows == 1 && size == SAMPLE_BYTES[1] {
                let header = top.header()?;
                return Ok(header.map(|(dialect, names, end)| Header {
                    dialect,
                    names,
                    text: sample[..after_line(&sample, end)].to_vec(),
                }));
            }
        }
        Err(Error::file("no header ends within its first 4 MiB"))
    }
}

/// The start of a file.
struct Top<'a> {
    text: &'a [u8],
    is_whole: bool,
    reading: &'a Reading,
    /// Where the lines to be skipped end.
    start: usize,
    usual: u8,
    is_stated: bool,
}

type Found = (Dialect, Vec<Vec<u8>>, Option<usize>);

/// Where the line that ends at `end` has its next.
fn after_line(text: &[u8], end: Option<usize>) -> usize {
    end.map_or(0, |end| text.len().min(end + 1 + usize::from(text[end..].starts_with(b"\r\n"))))
}

impl<'a> Top<'a> {
    fn new(text: &'a [u8], is_whole: bool, reading: &'a Reading, format: Format) -> Top<'a> {
        let next = |start: usize| {
            after_line(text, Some(memchr::memchr2(b'\n', b'\r', &text[start..]).map_or(text.len(), |at| start + at)))
        };
        let mut start = (0..(reading.skip_lines as usize).min(text.len())).fold(0, |start, _| next(start));
        let mut stated = reading.separator.and_then(|mark| mark.0);
        // Excel's way to say it.
        if let [b's' | b'S', b'e' | b'E', b'p' | b'P', b'=', separator, b'\r' | b'\n', ..] = text[start..] {
            (start, stated) = (next(start), stated.or(Some(separator)));
        }
        let usual = stated.unwrap_or(if format == Format::Tsv { b'\t' } else { b',' });
        Top { text, is_whole, reading, start, usual, is_stated: stated.is_some() }
    }

    /// The dialect, the names, and the end of the last line that is not data.
    fn header(&self) -> Result<Option<Found>, Error> {
        let separator = self.separator()?;
        let rows = self.rows(separator);
        let Some(first) = rows.first() else { return Ok(None) };
        if self.text[first.start..first.end].contains(&0) {
            return Err(self
                .fault(first, "it holds zero bytes, as UTF-16 does; if it is that, give --encoding utf-16le".into()));
        }
        if !self.reading.header.is_empty() {
            let names = self.reading.header.iter().map(|name| name.clone().into()).collect();
            return Ok(Some((self.dialect(separator), names, self.start.checked_sub(1))));
        }
        let mut names = first.fields.clone().map_err(|cause| self.fault(first, cause))?;
        self.refuse_title(first)?;
        if str::from_utf8(&self.text[first.start..first.end]).is_err() {
            return Err(self.fault(first, crate::read::NOT_UTF8.into()));
        }
        let mut seen = HashSet::new();
        for (number, name) in (1..).zip(&mut names) {
            *name = if name.is_empty() { format!("column{number}").into() } else { std::mem::take(name) };
            if !seen.insert(name.clone()) {
                let name = text::excerpt(Field::bytes(name));
                let advice = "name the columns with --header, and if this is a header add --skip-lines for it";
                return Err(self.fault(first, format!("two columns are called {name}; {advice}")));
            }
        }
        Ok(Some((self.dialect(separator), names, Some(first.end))))
    }

    /// The one that divides the first row, or of several the one that divides all the rows alike.
    fn separator(&self) -> Result<u8, Error> {
        let tried =
            SEPARATORS.into_iter().filter(|_| !self.is_stated).map(|separator| (separator, self.rows(separator)));
        let dividing = Vec::from_iter(tried.filter(|(_, rows)| rows.first().is_some_and(|first| first.width() > 1)));
        let fitting = Vec::from_iter(dividing.iter().filter(|(_, rows)| is_table(rows)));
        let usual_divides = dividing.iter().any(|(separator, _)| *separator == self.usual);
        match fitting[..] {
            _ if usual_divides && self.usual == b'\t' => Ok(self.usual),
            [(only, _)] => Ok(*only),
            [(one, rows), (other, _), ..] => {
                let [one, other] = [one, other].map(|it| Mark(Some(*it)));
                Err(self.fault(
                    &rows[0],
                    format!("its fields may lie between `{one}` or between `{other}`; give --separator"),
                ))
            }
            _ => Ok(dividing.first().filter(|_| !usual_divides).map_or(self.usual, |(separator, _)| *separator)),
        }
    }

    /// A title is narrower than the table under it, even if a spreadsheet has padded it with separators.
    fn refuse_title(&self, first: &Row) -> Result<(), Error> {
        let others = SEPARATORS.into_iter().filter(|&other| !self.is_stated && other != self.usual);
        for rows in [self.usual].into_iter().chain(others).map(|separator| self.rows(separator)) {
            let is_header = |at: &usize| rows[*at].named() == rows[*at].width() && is_table(&rows[*at..]);
            let Some(at) = (0..rows.len().saturating_sub(1)).find(is_header).filter(|&at| at > 0) else { continue };
            let is_title = |row: &Row| row.named() <= 1 || row.width() < rows[at].width();
            if (first.named() <= 1 || first.width() < rows[at].width())
                && rows[..at].iter().all(is_title)
                && first.fields.as_ref().is_ok_and(|it| it.len() < 2 || !it[0].is_empty() || it.len() > 2)
            {
                let lines = count_line_ends(&self.text[..rows[at].start]);
                let advice = format!("if the header is line {}, give --skip-lines {lines}", lines + 1);
                return Err(self.fault(first, format!("it looks like a title, and not like the header; {advice}")));
            }
        }
        Ok(())
    }

    fn rows(&self, separator: u8) -> Vec<Row> {
        let (mut splitter, mut start, mut rows) = (Splitter::new(self.dialect(separator)), self.start, Vec::new());
        while start < self.text.len() && rows.len() < SAMPLE_ROWS {
            let end = match splitter.dialect.row_end(self.text, start, false) {
                Err(true) if !self.is_whole => break,
                end => end.unwrap_or(self.text.len()),
            };
            let (record, mut bytes) = (&self.text[start..end], Vec::new());
            if !splitter.is_blank(record) {
                let fields = match splitter.dialect.has_quote(record) {
                    false => Ok(record.split(|&byte| byte == separator).map(|it| it.trim_ascii().to_vec()).collect()),
                    true => splitter.unquote(record, &mut bytes).map(|()| {
                        splitter
                            .fields
                            .iter()
                            .map(|it| bytes[it.at as usize..][..it.size()].trim_ascii().to_vec())
                            .collect()
                    }),
                };
                rows.push(Row { start, end, fields });
            }
            start = after_line(self.text, Some(end));
        }
        rows
    }

    fn dialect(&self, separator: u8) -> Dialect {
        Dialect { separator, quote: self.reading.quote.map_or(Some(b'"'), |mark| mark.0) }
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

    fn named(&self) -> usize {
        self.fields.iter().flatten().filter(|field| !field.is_empty()).count()
    }
}

fn is_table(rows: &[Row]) -> bool {
    rows.iter().all(|row| row.width() > 1 && row.width() == rows[0].width())
}
