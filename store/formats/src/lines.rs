//! Reads a split as batches of lines. A line ends at LF, CR or CRLF.

use std::io::Read;
use std::ops::Range;

use wasmill_abi::{Batch, Entry, Kind, MAX_RECORD_BYTES, Span};
use wide::u8x16;

use crate::boundary::TextFile;
use crate::{Error, Extent};

const BLOCK: usize = 64;

/// A reader of lines, whose buffers serve one split after another.
pub struct Lines {
    batch_bytes: usize,
    /// Always a block longer than what it holds, so that scans need no special end.
    buffer: Vec<u8>,
    filled: usize,
    /// The bytes of the current batch, line endings included.
    taken: usize,
    entries: Vec<[u8; Entry::SIZE]>,
    split: Option<OpenSplit>,
}

struct OpenSplit {
    file: TextFile,
    reader: Box<dyn Read>,
    /// The offset in the file of the start of the buffer.
    offset: u64,
    exhausted: bool,
}

impl Lines {
    /// A reader that puts about `batch_bytes` in a batch, and at least one line.
    pub fn new(batch_bytes: usize) -> Lines {
        Lines { batch_bytes, buffer: Vec::new(), filled: 0, taken: 0, entries: Vec::new(), split: None }
    }

    /// Turns to the lines of `file` that start within `split`.
    pub fn open(&mut self, file: Extent, split: Range<u64>) -> Result<(), Error> {
        let file = TextFile::open(file)?;
        let range = file.lines_of(split)?;
        (self.filled, self.taken) = (0, 0);
        self.entries.clear();
        self.split = Some(OpenSplit { offset: range.start, reader: file.reader(range), file, exhausted: false });
        Ok(())
    }

    /// Reads the next batch. Returns false when the split has no more.
    pub fn advance(&mut self) -> Result<bool, Error> {
        let Some(split) = &mut self.split else { return Ok(false) };
        split.offset += split.file.encoded_len(&self.buffer[..self.taken]);
        self.buffer.copy_within(self.taken..self.filled, 0);
        self.filled -= std::mem::take(&mut self.taken);
        self.entries.clear();
        loop {
            // A batch at a time, so that a long line brings no crowd of short ones with it.
            let (searched, wanted) = (self.filled.saturating_sub(1), self.filled + self.batch_bytes);
            if self.buffer.len() < wanted + BLOCK {
                self.buffer.resize(wanted + BLOCK, 0);
            }
            while self.filled < wanted && !split.exhausted {
                let read = split.reader.read(&mut self.buffer[self.filled..wanted])?;
                (self.filled, split.exhausted) = (self.filled + read, read == 0);
            }
            if split.exhausted || memchr::memchr2(b'\n', b'\r', &self.buffer[searched..self.filled]).is_some() {
                self.taken = index(&mut self.buffer, self.filled, split.exhausted, &mut self.entries);
            }
            let first = self.entries.first().map(|entry| Entry::decode(entry).key.size());
            if first.unwrap_or(self.filled.saturating_sub(1)) > MAX_RECORD_BYTES {
                return Err(Error::LineTooLong { offset: split.offset });
            }
            if first.is_some() || split.exhausted {
                return Ok(first.is_some());
            }
        }
    }

    /// The lines that [`Lines::advance`] read, as keys with no values.
    pub fn batch(&self) -> Batch<'_> {
        Batch { bytes: &self.buffer[..self.taken], entries: &self.entries }
    }

    /// Whether the batch opens with its file's first line.
    pub fn starts_file(&self) -> bool {
        self.split.as_ref().is_some_and(|split| split.file.starts_at(split.offset))
    }
}

/// Adds an entry for each whole line in the first `len` bytes, and returns where the rest starts.
fn index(buffer: &mut [u8], len: usize, is_last: bool, entries: &mut Vec<[u8; Entry::SIZE]>) -> usize {
    buffer[len..len + BLOCK].fill(0);
    // Until the next byte is known, a final CR may be half of a CRLF.
    let len = len - usize::from(!is_last && buffer[..len].ends_with(b"\r"));
    let line = |start: usize, end: usize| Entry { key: Span::new(start, end - start, Kind::Bytes), ..Entry::default() };
    let (mut start, mut after_return) = (0, 0);
    for (block, bytes) in (0..len).step_by(BLOCK).zip(buffer.as_chunks::<BLOCK>().0) {
        let (feeds, returns) = (positions(bytes, b'\n'), positions(bytes, b'\r'));
        let mut ends = returns | feeds & !(returns << 1 | after_return);
        after_return = returns >> 63;
        while ends != 0 {
            let end = block + ends.trailing_zeros() as usize;
            if end == len {
                break;
            }
            entries.push(line(start, end).encode());
            start = end + 1 + usize::from(returns != 0 && buffer[end..].starts_with(b"\r\n"));
            ends &= ends - 1;
        }
    }
    if is_last && start < len {
        entries.push(line(start, len).encode());
        start = len;
    }
    start
}

#[inline(always)]
fn positions(block: &[u8; BLOCK], byte: u8) -> u64 {
    let lanes = block.as_chunks().0.iter().rev();
    lanes
        .fold(0, |mask, lane| mask << 16 | u64::from(u8x16::from_array(*lane).simd_eq(u8x16::splat(byte)).to_bitmask()))
}

#[cfg(test)]
mod tests {
    use std::io::Write;

    use proptest::prelude::*;

    use super::*;

    /// The file lies between others, as in a pack.
    fn extent(content: &[u8]) -> Extent {
        let mut file = tempfile::tempfile().unwrap();
        file.write_all(&[b"x\r", content, b"\ny"].concat()).unwrap();
        Extent { file: std::rc::Rc::new(file), range: 2..2 + content.len() as u64 }
    }

    fn read(file: &Extent, split: usize, batch: usize) -> Result<Vec<Vec<u8>>, Error> {
        let (mut lines, mut found) = (Lines::new(batch), Vec::new());
        for start in (0..file.size()).step_by(split) {
            lines.open(file.clone(), start..start + split as u64)?;
            while lines.advance()? {
                assert_eq!(lines.starts_file(), found.is_empty());
                found.extend(lines.batch().records().map(|(line, _)| line.bytes.to_vec()));
            }
        }
        Ok(found)
    }

    /// At every split size and buffer size.
    fn check(content: &[u8], expected: &[&[u8]]) {
        let file = extent(content);
        for split in 1..content.len() + 2 {
            for batch in 1..content.len() + 2 {
                assert_eq!(read(&file, split, batch).unwrap(), expected, "split {split}, batch {batch}");
            }
        }
    }

    fn utf16(text: &str, to_bytes: fn(u16) -> [u8; 2]) -> Vec<u8> {
        format!("\u{feff}{text}").encode_utf16().flat_map(to_bytes).collect()
    }

    #[test]
    fn every_line_ending_ends_one_line() {
        check(b"a\r\nb\rc\nd", &[b"a", b"b", b"c", b"d"]);
        check(b"\r\r\n\n\r", &[b"", b"", b"", b""]);
    }

    #[test]
    fn an_empty_line_is_a_record_and_an_empty_file_has_none() {
        check(b"a\n\nb\n", &[b"a", b"", b"b"]);
        check(b"", &[]);
        check(b"\xef\xbb\xbf", &[]);
        check(b"\xff\xfe", &[]);
    }

    #[test]
    fn only_a_leading_byte_order_mark_is_dropped() {
        check(b"\xef\xbb\xbfa\n", &[b"a"]);
        check(b"a\n\xef\xbb\xbfb", &[b"a", b"\xef\xbb\xbfb"]);
    }

    #[test]
    fn utf16_reads_as_its_utf8_twin() {
        // The bytes of Ċ and ਍ hold those of a line feed and a return.
        let text = "Ċ਍\r\n\u{feff}🦀\r\u{0a00}Ā\n";
        for to_bytes in [u16::to_le_bytes, u16::to_be_bytes] {
            check(&utf16(text, to_bytes), &["Ċ਍".as_bytes(), "\u{feff}🦀".as_bytes(), "\u{0a00}Ā".as_bytes()]);
        }
    }

    #[test]
    fn utf32_is_refused() {
        assert!(matches!(read(&extent(b"\xff\xfe\0\0a\0\0\0"), 9, 9), Err(Error::Utf32)));
    }

    #[test]
    fn undecodable_bytes_stay_intact() {
        check(b"\xfe\n\xff\n", &[b"\xfe", b"\xff"]);
    }

    #[test]
    fn a_long_line_does_not_swell_its_batch() {
        let mut lines = Lines::new(100);
        lines.open(extent(&[[b'x'; 5000], [b'\n'; 5000]].concat()), 0..10_000).unwrap();
        while lines.advance().unwrap() {
            assert!(lines.batch().entries.len() <= 100);
        }
    }

    #[test]
    fn a_line_at_the_limit_is_read_and_a_longer_one_refused() {
        let content = |len| [b"a\n", &vec![b'x'; len][..], b"\r\nb"].concat();
        let lines = read(&extent(&content(MAX_RECORD_BYTES)), 100 << 20, 1 << 17).unwrap();
        assert_eq!(lines.iter().map(Vec::len).collect::<Vec<_>>(), [1, MAX_RECORD_BYTES, 1]);
        let refused = read(&extent(&content(MAX_RECORD_BYTES + 1)), 100 << 20, 1 << 17);
        assert!(matches!(refused, Err(Error::LineTooLong { offset: 2 })));
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: prop::test_runner::RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn no_size_changes_the_lines(text in "([aé]{0,70}[\r\n]{0,2}){0,30}", split in 1usize..700, batch in 1usize..300, wide: bool) {
            let unified = text.replace("\r\n", "\n").replace('\r', "\n");
            let expected: Vec<_> = unified.lines().map(str::as_bytes).collect();
            let content = if wide { utf16(&text, u16::to_le_bytes) } else { text.clone().into_bytes() };
            prop_assert_eq!(read(&extent(&content), split, batch).unwrap(), expected);
        }
    }
}
