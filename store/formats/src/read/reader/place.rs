//! Says where in its file a record was, and what it was.

use std::ops::RangeInclusive;

use wasmill_abi::{Entry, Field, Row, json, text};

use super::{Given, Parser, Reader};
use crate::{Error, Position};

impl Reader<'_> {
    /// Appends the record at this index of the batch: as its file has it if that is text, and else as JSON.
    pub fn push_record(&self, index: usize, out: &mut Vec<u8>) {
        let (batch, index) =
            if self.is_parsed() { (self.framer.batch(), self.origin(index)) } else { (self.batch(), index) };
        let is_row = !self.is_parsed() && self.given == Given::Table;
        match batch.entries.get(index).map(Entry::decode) {
            Some(entry) if is_row => _ = json::push_row(Row::new(batch.bytes, entry), out),
            Some(entry) => out.extend_from_slice(batch.field(entry.key).bytes),
            None => {}
        }
    }

    /// Where the records at these indexes of the batch are.
    pub fn position(&self, records: RangeInclusive<usize>) -> Option<Position> {
        let ((first, last), mut record) = (records.into_inner(), Vec::new());
        self.push_record(first, &mut record);
        self.place(self.origin(first), self.origin(last), Some(&record[..]).filter(|_| first == last))
    }

    /// Where all those of the stretch that came before the batch are, if there were any.
    pub fn position_of_earlier(&self) -> Option<Position> {
        let next = self.place(0, 0, None)?;
        let count = match &self.parser {
            Parser::Parquet(file) => file.rows.start - file.first_row,
            Parser::Pairs(.., before) => *before,
            _ => self.framer.count_before(0),
        };
        (count > 0).then(|| Position { numbers: next.numbers.start() - count..=next.numbers.start() - 1, ..next })
    }

    /// The error of the record at this index among those that were framed.
    #[cold]
    pub(super) fn fault(&self, index: usize, cause: String) -> Error {
        match self.place(index, index, self.framer.batch().key(index).map(|record| record.bytes)) {
            Some(position) => Error::Record(Box::new(position), cause),
            None => Error::File(cause),
        }
    }

    /// Whether each row was made from a record of text, some of which made none.
    fn is_parsed(&self) -> bool {
        matches!(self.parser, Parser::Csv(_) | Parser::Json(_))
    }

    /// The index of a record of the batch among those that were framed.
    fn origin(&self, index: usize) -> usize {
        self.table.origins.get(index).filter(|_| self.is_parsed()).map_or(index, |&origin| origin as usize)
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
}
