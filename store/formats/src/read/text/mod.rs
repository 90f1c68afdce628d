//! Text: from a file's stored bytes, through its compression and encoding, to batches of whole records.

mod boundary;
mod framer;
mod lines;
mod quotes;

use std::io::{self, Read};
use std::ops::Range;

use encoding_rs::Encoding;
use encoding_rs_io::DecodeReaderBytesBuilder;
use wasmill_model::format::{Codec, Format};

pub use self::boundary::TextFile;
pub use self::framer::{Framer, Framing, Source};
pub use self::lines::{BLOCK, after_line, count_line_ends, positions};
pub use self::quotes::Dialect;
use super::stored::{Stored, bytes_at};
use super::{Stretch, signature};
use crate::{Error, Extent, codec};

/// Enough for the signature of every format that has one.
const HEAD_BYTES: u64 = 16;

/// A file of text, or of records that are cut as text is.
#[derive(Clone)]
pub enum Text {
    /// It can be read from any offset.
    Plain(TextFile),
    /// It cannot.
    Stream { file: Extent, codec: Option<Codec>, conversion: Conversion },
}

/// What is done to a stream's characters.
#[derive(Clone, Copy)]
pub enum Conversion {
    /// Nothing: it is not text.
    Raw,
    /// What its byte order mark asks for, or else this encoding.
    ToUtf8(Option<&'static Encoding>),
}

impl Text {
    /// Refuses a file that opens as another format does. One that is compressed is read so, whatever its name.
    pub fn open(stretch: &Stretch) -> Result<Text, Error> {
        let (file, reading) = (stretch.content.clone(), stretch.reading);
        let named = reading.codec(stretch.file);
        if matches!(stretch.format(), Format::Whole | Format::Fixed) {
            return Ok(match named {
                None => Text::Plain(TextFile::raw(file)),
                codec => Text::Stream { file, codec, conversion: Conversion::Raw },
            });
        }
        let head = bytes_at(&file, 0, HEAD_BYTES)?;
        let codec = codec::recognise(&head).or(named);
        if codec.is_none() {
            signature::refuse_binary(&head)?;
        }
        Ok(match (codec, reading.conversion(), TextFile::marked(file.clone(), &head)) {
            (None, None, plain) if !plain.is_wide() || reading.delimiter.is_none() => Text::Plain(plain),
            (_, encoding, _) => Text::Stream { file, codec, conversion: Conversion::ToUtf8(encoding) },
        })
    }

    /// All of it, or with `enough` as far as so many of its stored bytes give.
    pub fn whole(&self, enough: Option<u64>) -> Result<Source, Error> {
        let (file, codec, conversion) = match self {
            Text::Plain(plain) => return Ok(plain.source(plain.start()..u64::MAX)),
            Text::Stream { file, codec, conversion } => (file, codec, conversion),
        };
        let stored = Stored::new(file.clone());
        let enough = enough.map(|enough| (stored.taken.clone(), enough));
        let mut reader = match codec {
            Some(codec) => codec::decoder(*codec, stored)?,
            None => Box::new(stored),
        };
        if let &Conversion::ToUtf8(encoding) = conversion {
            let mut head = Vec::new();
            (&mut reader).take(HEAD_BYTES).read_to_end(&mut head)?;
            signature::refuse_binary(&head)?;
            signature::refuse_compressed(&head)?;
            reader = Box::new(to_utf8(encoding, io::Cursor::new(head).chain(reader)));
        }
        Ok(Source { enough, ..Source::new(reader) })
    }

    /// The records that start within `range`, after the first `skip` bytes of text.
    ///
    /// All of a stream's are taken to start at its first byte.
    pub fn source(&self, framing: &Framing, range: Range<u64>, is_sample: bool, skip: &[u8]) -> Result<Source, Error> {
        let source = match self {
            Text::Plain(plain) => {
                let first = plain.start() + plain.encoded_len(skip);
                plain.source(plain.records_of(framing, range.start.max(first)..range.end)?)
            }
            Text::Stream { .. } if range.start > 0 => Source::new(Box::new(io::empty())),
            Text::Stream { .. } => {
                let mut source = self.whole(is_sample.then_some(range.end))?;
                source.offset = io::copy(&mut (&mut source.reader).take(skip.len() as u64), &mut io::sink())?;
                source
            }
        };
        Ok(Source { may_end_early: is_sample, ..source })
    }
}

/// A byte order mark is dropped, and wins over `encoding`. With neither, bytes pass as they are.
pub fn to_utf8<R: Read>(encoding: Option<&'static Encoding>, text: R) -> impl Read + use<R> {
    let encoding = encoding.filter(|&encoding| encoding != encoding_rs::UTF_8);
    DecodeReaderBytesBuilder::new()
        .encoding(encoding)
        .bom_override(true)
        .strip_bom(true)
        .utf8_passthru(encoding.is_none())
        .build(text)
}
