//! Writes tagged items.

use super::*;
use crate::{Field, Kind, push_varint};

/// Writes items into a buffer of fixed size. Past its end it only counts, so check [`Writer::fits`].
#[derive(Debug)]
pub struct Writer<'a> {
    buffer: &'a mut [u8],
    at: usize,
    /// Whether strings must sort, as in keys. Those that need not are quicker to write and read.
    pub ordered: bool,
}

impl<'a> Writer<'a> {
    /// Short items are written as whole words, so a buffer needs this much to spare.
    pub const SLACK: usize = 16;

    /// Writes ordered items to `buffer`, from offset `at`.
    #[inline(always)]
    pub fn new(buffer: &'a mut [u8], at: usize) -> Self {
        Writer { buffer, at, ordered: true }
    }

    /// The offset of the next item.
    #[inline(always)]
    pub fn at(&self) -> usize {
        self.at
    }

    /// Whether the buffer holds all that was written.
    #[inline(always)]
    pub fn fits(&self) -> bool {
        self.at.saturating_add(Self::SLACK) <= self.buffer.len()
    }

    /// Writes [`Token::Null`].
    #[inline(always)]
    pub fn null(&mut self) {
        self.byte(NULL);
    }

    /// Whether what was written from offset `start` is just a null.
    #[inline(always)]
    pub fn is_null_from(&self, start: usize) -> bool {
        self.buffer.get(start..self.at) == Some(&[NULL])
    }

    /// Writes [`Token::Bool`].
    #[inline(always)]
    pub fn bool(&mut self, value: bool) {
        self.byte(if value { TRUE } else { FALSE });
    }

    /// Writes an integer.
    #[inline(always)]
    pub fn unsigned(&mut self, value: u64) {
        let len = significant_bytes(value);
        self.number(ZERO + len as u8, value, len);
    }

    /// Writes an integer.
    #[inline(always)]
    pub fn signed(&mut self, value: i64) {
        if value >= 0 {
            return self.unsigned(value.unsigned_abs());
        }
        let len = significant_bytes(value.unsigned_abs());
        self.number(ZERO - len as u8, !value.unsigned_abs(), len);
    }

    /// Writes a float. There is one NaN, which sorts last, and in a key there is one zero.
    #[inline(always)]
    pub fn float(&mut self, value: f64) {
        let bits = match value {
            _ if value.is_nan() => 0x7ff8 << 48,
            0.0 if self.ordered => 0,
            _ => value.to_bits(),
        };
        self.number(FLOAT, if bits & SIGN == 0 { bits | SIGN } else { !bits }, 8);
    }

    /// Writes a string or a run of bytes.
    #[inline(always)]
    pub fn bytes(&mut self, bytes: &[u8]) {
        self.bytes_within(bytes, bytes.len());
    }

    /// Writes the first `len` of `bytes` as a string. The rest only makes the copy quicker.
    #[inline(always)]
    pub fn bytes_within(&mut self, bytes: &[u8], len: usize) {
        if self.ordered {
            return self.escaped(&bytes[..len]);
        }
        self.byte(SIZED_BYTES);
        push_varint(len as u32, |byte| self.byte(byte));
        self.raw_within(bytes, len);
    }

    /// Writes [`Token::List`].
    #[inline(always)]
    pub fn list(&mut self) {
        self.byte(LIST);
    }

    /// Writes [`Token::Object`].
    #[inline(always)]
    pub fn object(&mut self) {
        self.byte(OBJECT);
    }

    /// Writes any token.
    #[inline(always)]
    pub fn token(&mut self, token: Token) {
        match token {
            Token::Null => self.null(),
            Token::Bool(value) => self.bool(value),
            Token::Unsigned(value) => self.unsigned(value),
            Token::Negative(value) => self.signed(value),
            Token::Float(value) => self.float(value),
            Token::Bytes(bytes) => self.bytes(bytes),
            Token::Escaped(bytes) => self.bytes(&Vec::from_iter(unescape(bytes))),
            Token::List => self.list(),
            Token::Object => self.object(),
            Token::End => self.end(),
            Token::Variant => self.byte(VARIANT),
            Token::Reversed(bytes) => [&[REVERSED], bytes, &[!END; 2]].iter().for_each(|it| self.put(it, it.len())),
        }
    }

    /// Writes what [`Reader::open`] reads of a field, as one item.
    pub fn field(&mut self, field: Field) -> Result<(), Malformed> {
        let (mut token, mut rest) = Reader::open(field)?;
        loop {
            self.token(token);
            if rest.is_done() {
                return Ok(());
            }
            token = rest.token()?;
        }
    }

    /// Writes [`Token::End`].
    #[inline(always)]
    pub fn end(&mut self) {
        self.byte(END);
    }

    /// Opens an enum variant. Its content must follow, as one item.
    pub fn variant(&mut self, index: u32, name: &str) {
        self.byte(VARIANT);
        self.unsigned(index.into());
        self.bytes(name.as_bytes());
    }

    /// Writes an item so that it sorts backwards.
    pub fn reversed(&mut self, write: impl Fn(&mut Writer)) {
        let (mut short, mut long) = ([0; 64], Vec::new());
        let mut item = Writer::new(&mut short, 0);
        write(&mut item);
        if !item.fits() {
            long.resize(item.at + Self::SLACK, 0);
            item = Writer::new(&mut long, 0);
            write(&mut item);
        }
        // Escaped and ended first, so that no item is the start of another.
        self.byte(REVERSED);
        for &byte in &item.buffer[..item.at] {
            self.put(&[!byte, !ESCAPE], 1 + usize::from(byte == 0));
        }
        self.put(&[!END, !END], 2);
    }

    /// Writes the header and the secondary key of a [`Kind::Sorted`] field, whose value must follow.
    #[inline(always)]
    pub fn secondary(&mut self, value: Kind, write: impl Fn(&mut Self)) {
        let start = self.at;
        self.ordered = true;
        self.at = start.saturating_add(1);
        write(self);
        let word = value.word(self.at - start - 1);
        if word >= 0x80 {
            // The header needs more than the one byte left for it.
            self.at = start;
            push_varint(word, |byte| self.byte(byte));
            write(self);
        } else if let Some(header) = self.buffer.get_mut(start) {
            *header = word as u8;
        }
    }

    /// Copies the first `len` of `bytes` untagged. The rest only makes the copy quicker.
    #[inline(always)]
    pub fn raw_within(&mut self, bytes: &[u8], len: usize) {
        match bytes.first_chunk::<{ Writer::SLACK }>() {
            Some(chunk) if len <= chunk.len() => self.put(chunk, len),
            // In WebAssembly a copy of unknown length is a call to the host.
            _ if len <= 8 => bytes[..len].iter().for_each(|&byte| self.byte(byte)),
            _ => self.put(&bytes[..len], len),
        }
    }

    fn escaped(&mut self, mut bytes: &[u8]) {
        const EACH_BYTE: u64 = u64::MAX / 255;
        let has_zero = |word: u64| word.wrapping_sub(EACH_BYTE) & !word & (0x80 * EACH_BYTE) != 0;
        self.byte(BYTES);
        while let Some((word, rest)) =
            bytes.split_first_chunk().filter(|(word, _)| !has_zero(u64::from_le_bytes(**word)))
        {
            self.put(word, word.len());
            bytes = rest;
        }
        for &byte in bytes {
            self.put(&[byte, ESCAPE], 1 + usize::from(byte == 0));
        }
        self.byte(END);
    }

    /// Writes a tag and the low `len` bytes of `value`, the highest first.
    #[inline(always)]
    fn number(&mut self, tag: u8, value: u64, len: usize) {
        let mut bytes = [tag; 9];
        bytes[1..].copy_from_slice(&value.wrapping_shl(64 - 8 * len as u32).to_be_bytes());
        self.put(&bytes, 1 + len);
    }

    #[inline(always)]
    fn byte(&mut self, byte: u8) {
        self.put(&[byte], 1);
    }

    /// Copies all of `bytes` and keeps the first `len`.
    #[inline(always)]
    fn put(&mut self, bytes: &[u8], len: usize) {
        if let Some(room) = self.buffer.get_mut(self.at..self.at.wrapping_add(bytes.len())) {
            room.copy_from_slice(bytes);
        }
        self.at = self.at.saturating_add(len);
    }
}

#[inline(always)]
fn significant_bytes(value: u64) -> usize {
    8 - value.leading_zeros() as usize / 8
}
