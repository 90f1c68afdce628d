//! Hadoop Streaming's protocol, between batches and a stream module's standard input and output.

use std::ops::Range;

use wasmill_abi::{Batch, Entry, Kind, MAX_RECORD_BYTES, Malformed, Span, text};
use wasmill_job::hadoop::{Framing, Pipe};
use wasmill_job::{Cause, Fault, Function};
use wide::u8x16;

use crate::state::Link;
use crate::{Account, Cursor, Sink, Source, malformed};

/// Output is parsed when there is this much: enough for a full batch, and still in the cache.
const OUTPUT_BYTES: usize = 64 << 10;
/// Output is searched so many bytes at a time.
const BLOCK: usize = 64;

pub struct Pipes {
    pipe: Pipe,
    /// Hadoop ends a line at CR too, gives every key a value, and lets a record hold a newline.
    is_hadoops: bool,
    /// The source's current batch, framed.
    input: Vec<u8>,
    /// Where each of its records ends.
    ends: Vec<usize>,
    /// The part of that which the guest read last.
    last_read: Range<usize>,
    input_ended: bool,
    output: Vec<u8>,
    /// How much of `output` is known to hold no whole record.
    searched: usize,
    entries: Vec<[u8; Entry::SIZE]>,
}

/// Does what `cat` would in this role, with no guest.
pub fn cat(account: &Account, function: Function, source: &mut dyn Source, sink: &mut dyn Sink) -> Result<(), Fault> {
    let mut pipes = Pipes::new(account, function);
    while pipes.frame_next(source)? {
        pipes.output.append(&mut pipes.input);
        pipes.emit_whole_records(account, sink)?;
    }
    pipes.finish(account, sink)
}

impl Pipes {
    pub fn new(account: &Account, function: Function) -> Pipes {
        let (rules, tab) = (account.settings.hadoop.as_ref(), Framing::Text { separator: "\t".into(), key_fields: 1 });
        let pipe = rules.map_or(Pipe { input: tab.clone(), output: tab }, |rules| rules.pipe(function).clone());
        let (input, ends, last_read, input_ended, output, searched, entries) = Default::default();
        Pipes { pipe, is_hadoops: rules.is_some(), input, ends, last_read, input_ended, output, searched, entries }
    }

    /// Reads standard input, never from two batches at once. Returns 0 at the end of the input.
    pub fn read(&mut self, source: &mut dyn Source, buffer: &mut [u8]) -> Result<usize, Fault> {
        if self.last_read.end == self.input.len() && !self.frame_next(source)? {
            return Ok(0);
        }
        let start = self.last_read.end;
        self.last_read = start..self.input.len().min(start + buffer.len());
        buffer[..self.last_read.len()].copy_from_slice(&self.input[self.last_read.clone()]);
        Ok(self.last_read.len())
    }

    pub fn write(&mut self, account: &Account, sink: &mut dyn Sink, bytes: &[u8]) -> Result<(), Fault> {
        for piece in bytes.chunks(OUTPUT_BYTES) {
            self.output.extend_from_slice(piece);
            // A long line is searched again from its start, so that is done ever more seldom.
            if self.output.len() >= self.searched + OUTPUT_BYTES.max(self.searched / 2) {
                self.emit_whole_records(account, sink)?;
            }
        }
        Ok(())
    }

    /// Emits the rest of the output, whose last line needs no newline.
    pub fn finish(&mut self, account: &Account, sink: &mut dyn Sink) -> Result<(), Fault> {
        if self.pipe.output != Framing::RawBytes && self.output.last().is_some_and(|&byte| byte != b'\n') {
            self.output.push(b'\n');
        }
        self.emit_whole_records(account, sink)?;
        if self.output.is_empty() { Ok(()) } else { Err(broken("its rawbytes end within a record")) }
    }

    /// The records that the guest read last. It buffers, so it may have been at any of them.
    pub fn cursor(&self) -> Cursor {
        if self.last_read.is_empty() {
            return if self.input_ended { Cursor::Anywhere } else { Cursor::Outside };
        }
        let record = |offset: usize| self.ends.partition_point(|&end| end <= offset);
        Cursor::At(record(self.last_read.start)..=record(self.last_read.end - 1))
    }

    /// Makes the source's next batch the input. Returns false if there is none.
    fn frame_next(&mut self, source: &mut dyn Source) -> Result<bool, Fault> {
        self.input.clear();
        self.ends.clear();
        self.last_read = 0..0;
        self.input_ended = !source.advance()?;
        if self.input_ended {
            return Ok(false);
        }
        let (batch, input) = (source.batch(), &mut self.input);
        let has_tabs = matches!(&self.pipe.input, Framing::Text { separator, .. } if separator == "\t");
        for entry in batch.iter() {
            if has_tabs {
                text::push_line(batch, entry, input).map_err(malformed)?;
            } else {
                push_framed(&self.pipe.input, batch, entry, input);
            }
            self.ends.push(input.len());
        }
        if !self.is_hadoops && memchr::memchr_iter(b'\n', input).count() > batch.entries.len() {
            return Err(
                Cause::Error("a record holds a newline, and a stream module would take it for two".into()).into()
            );
        }
        Ok(true)
    }

    fn emit_whole_records(&mut self, account: &Account, sink: &mut dyn Sink) -> Result<(), Fault> {
        let (output, entries) = (&mut self.output, &mut self.entries);
        let taken = match &self.pipe.output {
            Framing::Text { separator, key_fields } => {
                index_lines(output, (separator, *key_fields), [self.is_hadoops; 2], entries)
            }
            Framing::KeyOnly => index_lines(output, (b"\n", u32::MAX), [true, false], entries),
            Framing::RawBytes => index_pairs(output, entries)?,
        };
        if !entries.is_empty() {
            Link::emit(account, sink, Batch { bytes: output, entries }, "")?;
        }
        entries.clear();
        output.drain(..taken);
        self.searched = output.len();
        if self.pipe.output != Framing::RawBytes && output.len() > MAX_RECORD_BYTES + 1 {
            return Err(malformed(Malformed("a line of its output is longer than the limit of 128 MiB")));
        }
        Ok(())
    }
}

/// Only a Hadoop job has other framings than lines with tabs, and all its fields are bytes.
fn push_framed(framing: &Framing, batch: Batch, Entry { key, value, .. }: Entry, out: &mut Vec<u8>) {
    if *framing == Framing::RawBytes {
        for span in [key, value] {
            out.extend((span.size() as u32).to_be_bytes());
            span.append(batch.bytes, out);
        }
        return;
    }
    key.append(batch.bytes, out);
    if let Framing::Text { separator, .. } = framing
        && value.kind() != Kind::Absent
    {
        out.extend_from_slice(separator);
        value.append(batch.bytes, out);
    }
    out.push(b'\n');
}

/// Adds an entry for each whole line, and returns where the rest starts. A key ends at the `key_fields`th separator,
/// and with fewer is the whole line.
fn index_lines(
    text: &mut Vec<u8>,
    (separator, key_fields): (&[u8], u32),
    [ends_at_return, always_has_value]: [bool; 2],
    entries: &mut Vec<[u8; Entry::SIZE]>,
) -> usize {
    let whole = text.len();
    // Until the next byte is known, a final CR may be half of a CRLF.
    let len = whole - usize::from(text.ends_with(b"\r"));
    text.resize(whole + BLOCK, 0);
    let marks = [b'\n', if ends_at_return { b'\r' } else { b'\n' }, separator[0]];
    let no_value = if always_has_value { span(0..0) } else { Span::ABSENT };
    // Of the line in hand: where it starts, where its last field does, and how many more its key takes.
    let (mut start, mut field, mut wanted) = (0, 0, key_fields);
    for (block, bytes) in (0..len).step_by(BLOCK).zip(text.as_chunks::<BLOCK>().0) {
        let mut found = positions(bytes, marks);
        while found != 0 {
            let at = block + found.trailing_zeros() as usize;
            found &= found - 1;
            if at >= len || at < field {
                continue;
            }
            if text[at] == marks[0] || text[at] == marks[1] {
                let (key, value) = match wanted {
                    0 => (span(start..field - separator.len()), span(field..at)),
                    _ => (span(start..at), no_value),
                };
                entries.push(Entry { key, value, continues: false }.encode());
                start = at + 1 + usize::from(text[at] == b'\r' && text[at + 1] == b'\n');
                (field, wanted) = (start, key_fields);
            } else if wanted > 0 && (separator.len() == 1 || text[at..].starts_with(separator)) {
                (field, wanted) = (at + separator.len(), wanted - 1);
            }
        }
    }
    text.truncate(whole);
    start
}

/// Bit `i` is set where `block[i]` is one of the `marks`.
#[inline(always)]
fn positions(block: &[u8; BLOCK], marks: [u8; 3]) -> u64 {
    block.as_chunks().0.iter().rev().fold(0, |found, lane| {
        let [a, b, c] = marks.map(|mark| u8x16::from_array(*lane).simd_eq(u8x16::splat(mark)));
        found << 16 | u64::from((a | b | c).to_bitmask())
    })
}

/// The same for keys and values that each follow their length.
fn index_pairs(bytes: &[u8], entries: &mut Vec<[u8; Entry::SIZE]>) -> Result<usize, Fault> {
    let field = |at: usize| match bytes[at..].first_chunk().map(|len| u32::from_be_bytes(*len) as usize) {
        Some(len) if len > MAX_RECORD_BYTES => Err(broken("a length in its rawbytes is above the limit of 128 MiB")),
        len => Ok(len.map(|len| at + 4..at + 4 + len).filter(|field| field.end <= bytes.len())),
    };
    let mut start = 0;
    while let Some(key) = field(start)?
        && let Some(value) = field(key.end)?
    {
        start = value.end;
        entries.push(Entry { key: span(key), value: span(value), continues: false }.encode());
    }
    Ok(start)
}

#[inline(always)]
fn span(range: Range<usize>) -> Span {
    Span::new(range.start, range.len(), Kind::Bytes)
}

fn broken(rule: &str) -> Fault {
    Cause::Error(format!("{rule}; each key and each value must follow its length, in 4 bytes, big-endian")).into()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: prop::test_runner::RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn lines_are_cut_alike_however_they_arrive(
            text in "[a:\r\n]{0,200}\n",
            separator in prop::sample::select(&[":", "::", ":a"][..]),
            key_fields in 1u32..4,
            piece in 1usize..90,
        ) {
            let (mut held, mut found) = (Vec::new(), Vec::new());
            for piece in text.as_bytes().chunks(piece) {
                let mut entries = Vec::new();
                held.extend(piece);
                let taken = index_lines(&mut held, (separator.as_bytes(), key_fields), [true; 2], &mut entries);
                let records = Batch { bytes: &held, entries: &entries }.records();
                found.extend(records.map(|(key, value)| (key.bytes.to_vec(), value.bytes.to_vec())));
                held.drain(..taken);
            }
            let cut = |line: &str| match line.match_indices(separator).nth(key_fields as usize - 1) {
                Some((at, _)) => (line[..at].into(), line[at + separator.len()..].into()),
                None => (line.into(), Vec::new()),
            };
            prop_assert_eq!(found, Vec::from_iter(text.replace("\r\n", "\n").split_terminator(['\r', '\n']).map(cut)));
        }
    }
}
