//! Finds the whole records that a split owns: those that start within it.

use std::io::{self, Read};
use std::ops::Range;

use encoding_rs::{Encoding, UTF_8, UTF_16LE};
use encoding_rs_io::DecodeReaderBytesBuilder;
use wasmill_abi::MAX_RECORD_BYTES;

use super::{Framing, Source};
use crate::read::stored::{bytes_at, find};
use crate::{Error, Extent};

/// How far back a split looks for an offset that no delimiter lies across.
const MAX_OVERLAP: u64 = 16 << 20;

/// A file that can be read from any offset, and what its byte order mark says.
#[derive(Clone)]
pub struct TextFile {
    file: Extent,
    encoding: &'static Encoding,
    mark_len: u64,
}

/// How many bytes of UTF-16 gave this UTF-8.
pub fn utf16_len(decoded: &[u8]) -> u64 {
    2 * decoded.iter().map(|byte| u64::from(!matches!(byte, 0x80..0xc0)) + u64::from(*byte >= 0xf0)).sum::<u64>()
}

impl TextFile {
    /// One that opens with `head`.
    pub fn marked(file: Extent, head: &[u8]) -> TextFile {
        let (encoding, mark_len) = Encoding::for_bom(head).unwrap_or((UTF_8, 0));
        TextFile { file, encoding, mark_len: mark_len as u64 }
    }

    /// One whose first bytes are data, whatever they are.
    pub fn raw(file: Extent) -> TextFile {
        TextFile::marked(file, &[])
    }

    /// The bytes of the records that start in `split`, as the file has them.
    pub fn records_of(&self, framing: &Framing, split: Range<u64>) -> io::Result<Range<u64>> {
        let size = self.file.size();
        let record_start = |from: u64, limit: u64| match framing {
            _ if from <= self.mark_len || from >= size => Ok(from.clamp(self.mark_len, size)),
            Framing::Lines | Framing::Rows(_) | Framing::Blocks => self.line_start(from, limit),
            Framing::Delimited(delimiter) => self.after_delimiter(delimiter, from, limit),
            Framing::Fixed(len) => Ok(from.next_multiple_of(*len as u64).min(size)),
            Framing::Whole => Ok(size),
        };
        let start = record_start(split.start, split.end)?;
        if start >= split.end {
            return Ok(start..start);
        }
        // A record that goes on past this is refused whatever its true length.
        let give_up = split.end.saturating_add(self.unit() * (MAX_RECORD_BYTES as u64 + 1024));
        Ok(start..record_start(split.end, give_up)?)
    }

    /// Where its text starts.
    pub fn start(&self) -> u64 {
        self.mark_len
    }

    pub fn is_wide(&self) -> bool {
        self.encoding != UTF_8
    }

    /// Reads `range`, decoding it if it is UTF-16.
    pub fn source(&self, range: Range<u64>) -> Source {
        let (offset, bytes) = (range.start, self.file.slice(range));
        if !self.is_wide() {
            return Source { offset, ..Source::new(Box::new(bytes)) };
        }
        // The decoder drops a leading mark, so it gets the file's own and not a line's.
        let marked = self.file.slice(0..self.mark_len).chain(bytes);
        let decoded = DecodeReaderBytesBuilder::new().encoding(Some(self.encoding)).bom_sniffing(false).build(marked);
        Source { offset, is_wide: true, ..Source::new(Box::new(decoded)) }
    }

    /// How many of the file's bytes gave `decoded`.
    pub fn encoded_len(&self, decoded: &[u8]) -> u64 {
        if self.is_wide() { utf16_len(decoded) } else { decoded.len() as u64 }
    }

    /// The first offset from `from` on that follows a delimiter; or `limit` or more, if none does before.
    ///
    /// A delimiter can overlap itself, as `||` does in `|||`, and a reader from the start takes the first match. So this
    /// goes back to an offset that no match lies across, and does as that reader would from there.
    fn after_delimiter(&self, delimiter: &[u8], from: u64, limit: u64) -> io::Result<u64> {
        let len = delimiter.len();
        for reach in [2 << 10, 128 << 10, MAX_OVERLAP] {
            let base = from.saturating_sub(reach).max(self.mark_len);
            let text = bytes_at(&self.file, base, from - base + len as u64)?;
            let is_clear = |&at: &usize| (at + 1 - len..at).all(|start| !text[start..].starts_with(delimiter));
            let clear = (len..((from - base) as usize).saturating_sub(len)).rfind(is_clear);
            let Some(mut at) = clear.or((base == self.mark_len).then_some(0)) else { continue };
            while let Some(found) = memchr::memmem::find(&text[at..], delimiter) {
                at += found + len;
                if base + at as u64 >= from {
                    return Ok(base + at as u64);
                }
            }
            return Ok(find(&self.file, delimiter, from..limit)?.map_or(limit, |found| found + len as u64));
        }
        Err(Error::File(format!("it has nothing but delimiters for 16 MiB before byte {from}")).into())
    }

    /// The first offset from `from` on at which a line starts; or `limit` or more, if none does before.
    fn line_start(&self, from: u64, limit: u64) -> io::Result<u64> {
        let (unit, size) = (self.unit(), self.file.size());
        let mut at = from.next_multiple_of(unit) - unit;
        let mut rest = self.file.slice(at..size);
        let (mut block, mut after_return) = (vec![0; 512], false);
        while at < limit || after_return {
            let len = rest.read(&mut block)?;
            if len == 0 {
                break;
            }
            for bytes in block[..len].chunks(unit as usize) {
                match self.ascii(bytes) {
                    Some(b'\n') => return Ok(at + unit),
                    _ if after_return => return Ok(at),
                    byte => after_return = byte == Some(b'\r'),
                }
                at += bytes.len() as u64;
            }
            block.resize((block.len() * 2).min(1 << 16), 0);
        }
        Ok(at)
    }

    fn ascii(&self, unit: &[u8]) -> Option<u8> {
        match *unit {
            [byte] if self.encoding == UTF_8 => Some(byte),
            [byte, 0] if self.encoding == UTF_16LE => Some(byte),
            [0, byte] if self.encoding != UTF_16LE => Some(byte),
            _ => None,
        }
    }

    fn unit(&self) -> u64 {
        if self.encoding == UTF_8 { 1 } else { 2 }
    }
}
