//! Sets a framer to a stretch of text, and keeps what is needed to number its lines.

use std::io::{self, Read};

use wasmill_model::format::Format;

use super::Stretch;
use super::csv::Header;
use super::text::{Framer, Framing, Source, Text, TextFile, count_line_ends};
use crate::Error;

/// A failure's line is numbered by reading its file again, unless that would take too long.
const MAX_COUNTED_BYTES: u64 = 2 << 30;

/// A file of text whose header, if it needs one, has been read.
pub struct Opened {
    pub text: Text,
    pub framing: Framing,
    pub header: Option<Header>,
}

/// What comes before a stretch.
pub enum Before {
    /// So many lines or records.
    Counted(u64),
    /// This file, up to this offset.
    Uncounted(TextFile, u64),
}

impl Opened {
    /// `None` for CSV that has no rows at all.
    pub fn new(stretch: &Stretch) -> Result<Option<Opened>, Error> {
        let (text, reading, format) = (Text::open(stretch)?, stretch.reading, stretch.format());
        let framing = match (format, &reading.delimiter) {
            (Format::Csv | Format::Tsv, _) => {
                let header = Header::read(&text, reading, format)?;
                return Ok(header.map(|it| Opened { text, framing: Framing::Rows(it.dialect), header: Some(it) }));
            }
            (Format::Whole, _) => Framing::Whole,
            (Format::Fixed, _) => Framing::Fixed(reading.record_length.map_or(1, |len| len.get() as usize)),
            (Format::Lines, Some(delimiter)) => Framing::Delimited(delimiter.0.to_vec()),
            _ => Framing::Lines,
        };
        Ok(Some(Opened { text, framing, header: None }))
    }

    /// Turns `framer` to the stretch, cut by `framing`.
    pub fn start(&self, stretch: &Stretch, framing: Framing, framer: &mut Framer) -> Result<Before, Error> {
        let above = self.header.as_ref().map_or(&[][..], |header| &header.text);
        let source = self.text.source(&framing, stretch.range.clone(), stretch.is_sample, above)?;
        let before = match &self.text {
            Text::Plain(plain) if source.offset > plain.start() => Before::Uncounted(plain.clone(), source.offset),
            _ => Before::Counted(count_line_ends(above)),
        };
        framer.open(source, framing);
        Ok(before)
    }

    /// Turns it to text that [`decode`](super::decode) gave.
    pub fn resume(&self, decoded: impl Read + 'static, framer: &mut Framer) {
        framer.open(Source::new(Box::new(decoded)), self.framing.clone());
    }
}

impl Before {
    /// How many lines or records there are, and from which offset.
    pub fn count(&self, framing: &Framing) -> io::Result<(u64, u64)> {
        match (self, framing) {
            (Before::Counted(count), _) => Ok((*count, 0)),
            (Before::Uncounted(_, start), Framing::Fixed(len)) => Ok((start / *len as u64, 0)),
            (Before::Uncounted(_, start), _) if *start > MAX_COUNTED_BYTES => Ok((0, *start)),
            (Before::Uncounted(file, start), _) => {
                let mut framer = Framer::new(1 << 18);
                let framing = if matches!(framing, Framing::Rows(_)) { Framing::Lines } else { framing.clone() };
                framer.open(file.source(file.start()..*start), framing);
                while framer.advance()? {}
                Ok((framer.count_before(0), 0))
            }
        }
    }
}
