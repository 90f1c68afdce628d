//! Hadoop Streaming's text protocol, between batches and a stream module's standard input and output.

use std::ops::Range;

use wasmill_abi::{Batch, Entry, Kind, MAX_RECORD_BYTES, Malformed, Span, text};
use wasmill_job::{Cause, Fault};

use crate::state::Link;
use crate::{Account, Cursor, Sink, Source, malformed};

/// Output is parsed when there is this much: enough for a full batch, and still in the cache.
const OUTPUT_BYTES: usize = 64 << 10;

#[derive(Default)]
pub struct Pipes {
    /// The source's current batch, as lines.
    input: Vec<u8>,
    /// The part of that which the guest read last.
    last_read: Range<usize>,
    input_ended: bool,
    output: Vec<u8>,
    /// How much of `output` is known to hold no newline.
    searched: usize,
    entries: Vec<[u8; Entry::SIZE]>,
}

impl Pipes {
    /// Reads standard input, never from two batches at once. Returns 0 at the end of the input.
    pub fn read(&mut self, source: &mut dyn Source, buffer: &mut [u8]) -> Result<usize, Fault> {
        if self.last_read.end == self.input.len() {
            self.input.clear();
            self.last_read = 0..0;
            if !source.advance()? {
                self.input_ended = true;
                return Ok(0);
            }
            let batch = source.batch();
            batch.iter().try_for_each(|entry| text::push_line(batch, entry, &mut self.input)).map_err(malformed)?;
            if memchr::memchr_iter(b'\n', &self.input).count() > batch.entries.len() {
                return Err(
                    Cause::Error("a record holds a newline, and a stream module would take it for two".into()).into()
                );
            }
        }
        let start = self.last_read.end;
        self.last_read = start..self.input.len().min(start + buffer.len());
        buffer[..self.last_read.len()].copy_from_slice(&self.input[self.last_read.clone()]);
        Ok(self.last_read.len())
    }

    pub fn write(&mut self, account: &Account, sink: &mut dyn Sink, bytes: &[u8]) -> Result<(), Fault> {
        for piece in bytes.chunks(OUTPUT_BYTES) {
            self.output.extend_from_slice(piece);
            if self.output.len() >= self.searched + OUTPUT_BYTES {
                self.emit_whole_lines(account, sink)?;
            }
        }
        Ok(())
    }

    /// Emits the rest of the output, whose last line needs no newline.
    pub fn finish(&mut self, account: &Account, sink: &mut dyn Sink) -> Result<(), Fault> {
        if self.output.last().is_some_and(|&byte| byte != b'\n') {
            self.output.push(b'\n');
        }
        self.emit_whole_lines(account, sink)
    }

    /// The records that the guest read last. It buffers, so it may have been at any of them.
    pub fn cursor(&self) -> Cursor {
        if self.last_read.is_empty() {
            return if self.input_ended { Cursor::Anywhere } else { Cursor::Outside };
        }
        let record = |offset: usize| memchr::memchr_iter(b'\n', &self.input[..offset]).count();
        Cursor::At(record(self.last_read.start)..=record(self.last_read.end - 1))
    }

    /// A line's key ends at its first tab. Without one it is all key, and has no value.
    fn emit_whole_lines(&mut self, account: &Account, sink: &mut dyn Sink) -> Result<(), Fault> {
        let mut start = 0;
        for end in memchr::memchr_iter(b'\n', &self.output[self.searched..]).map(|end| self.searched + end) {
            let span = |range: Range<usize>| Span::new(range.start, range.len(), Kind::Bytes);
            let (key, value) = match memchr::memchr(b'\t', &self.output[start..end]) {
                Some(tab) => (span(start..start + tab), span(start + tab + 1..end)),
                None => (span(start..end), Span::ABSENT),
            };
            self.entries.push(Entry { key, value, continues: false }.encode());
            start = end + 1;
        }
        if !self.entries.is_empty() {
            Link::emit(account, sink, Batch { bytes: &self.output, entries: &self.entries }, "")?;
        }
        self.entries.clear();
        self.output.drain(..start);
        self.searched = self.output.len();
        if self.output.len() > MAX_RECORD_BYTES + 1 {
            return Err(malformed(Malformed("a line of its output is longer than the limit of 128 MiB")));
        }
        Ok(())
    }
}
