//! Cuts a stream of text into batches of whole records.

use std::cell::Cell;
use std::io::Read;
use std::rc::Rc;

use memchr::{memchr2, memmem, memrchr2};
use wasmill_abi::{Batch, Entry, MAX_RECORD_BYTES};

use super::boundary::utf16_len;
use super::lines::{self, BLOCK, count_line_ends, entry};
use super::quotes::Dialect;
use crate::Error;

/// Where records end.
#[derive(Clone, Debug, Default)]
pub enum Framing {
    #[default]
    Lines,
    /// At a line end that is outside quotes.
    Rows(Dialect),
    Delimited(Vec<u8>),
    Fixed(usize),
    Whole,
    /// Each batch is one record of whole lines, with their ends.
    Blocks,
}

/// Text that starts with a record.
pub struct Source {
    pub reader: Box<dyn Read>,
    /// Where that is, for messages.
    pub offset: u64,
    /// Whether offsets count UTF-16.
    pub is_wide: bool,
    /// The stored bytes that have been read, and how many will do.
    pub enough: Option<(Rc<Cell<u64>>, u64)>,
    /// Whether it is a sample, which may end within quotes.
    pub may_end_early: bool,
}

/// Its buffers serve one source after another.
#[derive(Default)]
pub struct Framer {
    batch_bytes: usize,
    /// Always a block longer than what it holds.
    buffer: Vec<u8>,
    filled: usize,
    /// The bytes of the current batch, with the ends of its records.
    taken: usize,
    entries: Vec<[u8; Entry::SIZE]>,
    framing: Framing,
    source: Option<Source>,
    exhausted: bool,
    /// The lines or the records before the current batch, and those in it.
    counted: (u64, u64),
}

impl Source {
    pub fn new(reader: Box<dyn Read>) -> Source {
        Source { reader, offset: 0, is_wide: false, enough: None, may_end_early: false }
    }
}

impl Framing {
    /// What a message counts.
    pub fn unit(&self) -> &'static str {
        if matches!(self, Framing::Lines | Framing::Rows(_) | Framing::Blocks) { "line" } else { "record" }
    }
}

impl Framer {
    /// One that puts about `batch_bytes` in a batch, and at least one record.
    pub fn new(batch_bytes: usize) -> Framer {
        Framer { batch_bytes, ..Framer::default() }
    }

    pub fn open(&mut self, source: Source, framing: Framing) {
        (self.filled, self.taken, self.exhausted, self.counted) = (0, 0, false, (0, 0));
        (self.source, self.framing) = (Some(source), framing);
        self.entries.clear();
    }

    /// Reads the next batch. Returns false when there is no more.
    pub fn advance(&mut self) -> Result<bool, Error> {
        let Some(source) = &mut self.source else { return Ok(false) };
        source.offset += if source.is_wide { utf16_len(&self.buffer[..self.taken]) } else { self.taken as u64 };
        if self.taken > 0 && source.enough.as_ref().is_some_and(|(read, most)| read.get() >= *most) {
            (self.filled, self.exhausted) = (self.taken, true);
        }
        self.buffer.copy_within(self.taken..self.filled, 0);
        self.filled -= std::mem::take(&mut self.taken);
        self.counted = (self.counted.0 + self.counted.1, 0);
        self.entries.clear();
        let mut searched = (0, false);
        loop {
            self.fill()?;
            if self.exhausted || self.has_record(&mut searched) {
                self.index()?;
            }
            // All that is held may be one record, with some of its end.
            let unended =
                self.filled.saturating_sub(if let Framing::Delimited(it) = &self.framing { it.len() } else { 1 });
            if self.batch().key(0).map_or(unended, |first| first.bytes.len()) > MAX_RECORD_BYTES {
                let hint = if searched.1 { ", which opens a quote and does not close it," } else { "" };
                return Err(Error::too_large(format_args!(
                    "the {} at byte {}{hint}",
                    self.framing.unit(),
                    self.offset()
                )));
            }
            if !self.entries.is_empty() || self.exhausted {
                self.source.take_if(|_| self.entries.is_empty());
                return Ok(self.source.is_some());
            }
        }
    }

    /// The records that [`Framer::advance`] read, as keys with no values.
    pub fn batch(&self) -> Batch<'_> {
        Batch { bytes: &self.buffer[..self.taken], entries: &self.entries }
    }

    /// Where the batch starts.
    pub fn offset(&self) -> u64 {
        self.source.as_ref().map_or(0, |source| source.offset)
    }

    pub fn framing(&self) -> &Framing {
        &self.framing
    }

    /// How many lines or records come before the one at this index of the batch.
    pub fn count_before(&self, index: usize) -> u64 {
        self.counted.0
            + match (&self.framing, self.entries.get(index)) {
                (_, None) => self.counted.1,
                (Framing::Rows(_), Some(row)) => count_line_ends(&self.buffer[..Entry::decode(row).key.at as usize]),
                _ => index as u64,
            }
    }

    /// A batch at a time, so that a long record brings no crowd of short ones with it.
    fn fill(&mut self) -> Result<(), Error> {
        let wanted = self.filled + self.batch_bytes;
        if self.buffer.len() < wanted + BLOCK {
            self.buffer.resize(wanted + BLOCK, 0);
        }
        while let Some(source) = self.source.as_mut().filter(|_| self.filled < wanted && !self.exhausted) {
            let read = source.reader.read(&mut self.buffer[self.filled..wanted])?;
            (self.filled, self.exhausted) = (self.filled + read, read == 0);
        }
        Ok(())
    }

    /// Goes on from how far it has `searched`, and whether that was inside quotes.
    fn has_record(&self, (searched, inside): &mut (usize, bool)) -> bool {
        let text = &self.buffer[..self.filled];
        match &self.framing {
            Framing::Whole => false,
            Framing::Fixed(len) => text.len() >= *len,
            Framing::Lines | Framing::Blocks => {
                memchr2(b'\n', b'\r', &text[std::mem::replace(searched, text.len() - 1)..]).is_some()
            }
            Framing::Delimited(delimiter) => {
                let from = std::mem::replace(searched, text.len().saturating_sub(delimiter.len()));
                memmem::find(&text[from..], delimiter).is_some()
            }
            Framing::Rows(dialect) => {
                let fresh = text.len().saturating_sub(self.batch_bytes + 1);
                let Some(last) = memrchr2(b'\n', b'\r', &text[fresh..]) else { return false };
                let found = dialect.row_end(&text[..=fresh + last], *searched, *inside);
                found.map_err(|state| (*searched, *inside) = (fresh + last + 1, state)).is_ok()
            }
        }
    }

    fn index(&mut self) -> Result<(), Error> {
        let (len, is_last) = (self.filled, self.exhausted);
        let end = match &self.framing {
            Framing::Lines | Framing::Rows(_) => lines::index(&mut self.buffer, len, is_last, &mut self.entries),
            Framing::Blocks => {
                let text = &self.buffer[..len];
                let end = memrchr2(b'\n', b'\r', text.strip_suffix(b"\r").unwrap_or(text)).map_or(0, |at| at + 1);
                self.entries.extend((end > 0).then(|| entry(0, end)));
                end
            }
            Framing::Delimited(delimiter) => memmem::find_iter(&self.buffer[..len], delimiter).fold(0, |start, at| {
                self.entries.push(entry(start, at));
                at + delimiter.len()
            }),
            &Framing::Fixed(size) => {
                self.entries.extend((0..len / size).map(|index| entry(index * size, (index + 1) * size)));
                if is_last && self.entries.is_empty() && len > 0 {
                    return Err(Error::File(format!("it ends with {len} bytes, and --record-length is {size}")));
                }
                len / size * size
            }
            Framing::Whole if self.counted.0 > 0 => 0,
            Framing::Whole => {
                self.entries.push(entry(0, len));
                len
            }
        };
        self.taken = end;
        if is_last && end < len && !matches!(self.framing, Framing::Fixed(_)) {
            self.entries.push(entry(end, len));
            self.taken = len;
        }
        self.counted.1 = self.entries.len() as u64;
        if let Framing::Rows(dialect) = self.framing {
            self.join_quoted_lines(dialect);
        }
        Ok(())
    }

    /// A row that is still open is left for the next batch. At the end of a file it is kept, for its reader to refuse.
    fn join_quoted_lines(&mut self, dialect: Dialect) {
        let text = &self.buffer[..self.taken];
        let mut quoted = dialect.quoted(text, 0, false).peekable();
        if quoted.peek().is_none() {
            return;
        }
        let (mut rows, mut open) = (0, None);
        for line in 0..self.entries.len() {
            let key = Entry::decode(&self.entries[line]).key;
            let ((start, _), end) = (*open.get_or_insert((key.at as usize, line)), key.at as usize + key.size());
            while quoted.next_if(|quoted| quoted.end <= end).is_some() {}
            if quoted.peek().is_none_or(|quoted| quoted.start >= end) {
                (self.entries[rows], rows, open) = (entry(start, end), rows + 1, None);
            }
        }
        drop(quoted);
        self.entries.truncate(rows);
        match open {
            Some((start, _)) if self.exhausted && self.source.as_ref().is_some_and(|it| !it.may_end_early) => {
                self.entries.push(entry(start, self.taken));
            }
            Some((start, line)) => (self.taken, self.counted.1) = (start, line as u64),
            None => {}
        }
    }
}
