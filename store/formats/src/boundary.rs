//! Finds the whole lines that a split owns: those that start within it.

use std::io::{self, Read};
use std::ops::Range;

use encoding_rs::{Encoding, UTF_8, UTF_16LE};
use encoding_rs_io::DecodeReaderBytesBuilder;
use wasmill_abi::MAX_RECORD_BYTES;

use crate::{Error, Extent};

/// A text file, and what its byte order mark says.
pub struct TextFile {
    file: Extent,
    encoding: &'static Encoding,
    mark_len: u64,
}

impl TextFile {
    pub fn open(file: Extent) -> Result<TextFile, Error> {
        let mut head = [0; 4];
        let len = file.clone().read(&mut head)?;
        if matches!(&head[..len], b"\xff\xfe\0\0" | b"\0\0\xfe\xff") {
            return Err(Error::Utf32);
        }
        let (encoding, mark_len) = Encoding::for_bom(&head[..len]).unwrap_or((UTF_8, 0));
        Ok(TextFile { file, encoding, mark_len: mark_len as u64 })
    }

    /// The bytes of the lines that start in `split`, as the file has them.
    pub fn lines_of(&self, split: Range<u64>) -> io::Result<Range<u64>> {
        let start = self.line_start(split.start, split.end)?;
        if start >= split.end {
            return Ok(start..start);
        }
        // A line that goes on past this is refused whatever its true length.
        let give_up = split.end.saturating_add(self.unit() * (MAX_RECORD_BYTES as u64 + 2));
        Ok(start..self.line_start(split.end, give_up)?)
    }

    pub fn starts_at(&self, offset: u64) -> bool {
        offset == self.mark_len
    }

    /// Reads `range`, decoding it if it is UTF-16.
    pub fn reader(&self, range: Range<u64>) -> Box<dyn Read> {
        let bytes = self.file.slice(range);
        if self.unit() == 1 {
            return Box::new(bytes);
        }
        // The decoder drops a leading mark, so it gets the file's own and not a line's.
        let marked = self.file.slice(0..self.mark_len).chain(bytes);
        Box::new(DecodeReaderBytesBuilder::new().encoding(Some(self.encoding)).bom_sniffing(false).build(marked))
    }

    /// How many of the file's bytes gave `decoded`.
    pub fn encoded_len(&self, decoded: &[u8]) -> u64 {
        let units = |byte: &u8| u64::from(!matches!(byte, 0x80..0xc0)) + u64::from(*byte >= 0xf0);
        if self.unit() == 1 { decoded.len() as u64 } else { 2 * decoded.iter().map(units).sum::<u64>() }
    }

    /// The first offset from `from` on at which a line starts; or `limit` or more, if none does before.
    fn line_start(&self, from: u64, limit: u64) -> io::Result<u64> {
        let (unit, size) = (self.unit(), self.file.size());
        if from <= self.mark_len || from >= size {
            return Ok(from.clamp(self.mark_len, size));
        }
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
