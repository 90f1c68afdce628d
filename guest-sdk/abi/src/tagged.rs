//! Typed data as bytes that sort as the data does, and that say what they hold.

use std::borrow::Cow;

use crate::{Field, Kind, Malformed, push_varint, read_varint};

const END: u8 = 0x00;
const NULL: u8 = 0x01;
const FALSE: u8 = 0x02;
const TRUE: u8 = 0x03;
/// An integer's tag is this, plus or minus the number of bytes that follow.
const ZERO: u8 = 0x14;
/// The tag of the integers from 1 to 255.
pub const ONE_BYTE: u8 = ZERO + 1;
const FLOAT: u8 = 0x21;
const BYTES: u8 = 0x30;
const SIZED_BYTES: u8 = 0x31;
const LIST: u8 = 0x40;
const VARIANT: u8 = 0x50;
const REVERSED: u8 = 0x60;
/// Follows a zero that belongs to a string, and so sorts after anything that can follow a string.
const ESCAPE: u8 = 0xff;

const SIGN: u64 = 1 << 63;
const CUT_SHORT: Malformed = Malformed("a tagged field is cut short");

/// Writes items into a buffer of fixed size. Past its end it only counts, so check [`Writer::fits`].
#[derive(Debug)]
pub struct Writer<'a> {
    buffer: &'a mut [u8],
    at: usize,
    /// Whether strings must sort, as in keys. Those that need not are quicker to write and read.
    pub ordered: bool,
}

/// Reads the tokens of a tagged field.
#[derive(Clone, Debug, Default)]
pub struct Reader<'a>(&'a [u8]);

/// An item, or the start or end of one that holds others.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Token<'a> {
    /// Nothing: `None`, or `()`.
    Null,
    /// True or false.
    Bool(bool),
    /// An integer from zero up.
    Unsigned(u64),
    /// An integer below zero.
    Negative(i64),
    /// A float.
    Float(f64),
    /// A string or a run of bytes.
    Bytes(&'a [u8]),
    /// A string or a run of bytes that holds zeros: see [`unescape`].
    Escaped(&'a [u8]),
    /// Items follow, up to [`Token::End`].
    List,
    /// The end of a list.
    End,
    /// Three items follow: an enum variant's index, its name and its content.
    Variant,
    /// An item that sorts backwards: see [`unreverse`].
    Reversed(&'a [u8]),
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

    fn escaped(&mut self, bytes: &[u8]) {
        self.byte(BYTES);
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

impl<'a> Reader<'a> {
    /// Reads the items in `bytes`.
    #[inline(always)]
    pub fn new(bytes: &'a [u8]) -> Self {
        Reader(bytes)
    }

    /// The first token of a field of any kind, and a reader of the rest.
    ///
    /// A sorted value reads as its value, or as its secondary key if that is all it has.
    #[inline(always)]
    pub fn open(mut field: Field<'a>) -> Result<(Token<'a>, Self), Malformed> {
        if field.kind == Kind::Sorted {
            let (secondary, value) = field.split_sorted()?;
            field = if value.kind == Kind::Absent { secondary } else { value };
        }
        match field.kind {
            Kind::Bytes => Ok((Token::Bytes(field.bytes), Reader::default())),
            Kind::Tagged => {
                let mut reader = Reader(field.bytes);
                Ok((reader.token()?, reader))
            }
            Kind::Absent | Kind::Sorted => Ok((Token::Null, Reader::default())),
        }
    }

    /// Whether every token has been read.
    #[inline(always)]
    pub fn is_done(&self) -> bool {
        self.0.is_empty()
    }

    /// The next token.
    #[inline(always)]
    pub fn token(&mut self) -> Result<Token<'a>, Malformed> {
        let tag = *self.0.split_off_first().ok_or(CUT_SHORT)?;
        if (ZERO..=ZERO + 8).contains(&tag) {
            return self.number((tag - ZERO).into()).map(Token::Unsigned);
        }
        match tag {
            END => Ok(Token::End),
            FALSE | TRUE => Ok(Token::Bool(tag == TRUE)),
            LIST => Ok(Token::List),
            SIZED_BYTES => {
                let (len, rest) = read_varint(self.0).ok_or(CUT_SHORT)?;
                let (bytes, rest) = rest.split_at_checked(len as usize).ok_or(CUT_SHORT)?;
                self.0 = rest;
                Ok(Token::Bytes(bytes))
            }
            _ => {
                // A copy, so that `self` can stay in registers on the paths above.
                let mut reader = self.clone();
                let token = reader.rarer_token(tag);
                *self = reader;
                token
            }
        }
    }

    fn rarer_token(&mut self, tag: u8) -> Result<Token<'a>, Malformed> {
        match tag {
            NULL => Ok(Token::Null),
            VARIANT => Ok(Token::Variant),
            BYTES => self.escaped(),
            REVERSED => {
                let len = self.0.windows(2).position(|pair| pair == [!END, !END]).ok_or(CUT_SHORT)?;
                let (bytes, rest) = self.0.split_at(len);
                self.0 = &rest[2..];
                Ok(Token::Reversed(bytes))
            }
            FLOAT => {
                let bits = self.number(8)?;
                Ok(Token::Float(f64::from_bits(if bits & SIGN == 0 { !bits } else { bits ^ SIGN })))
            }
            _ if (ZERO - 8..ZERO).contains(&tag) => {
                let len = usize::from(ZERO - tag);
                let magnitude = !self.number(len)? & u64::MAX >> (64 - 8 * len);
                let value = 0i64.checked_sub_unsigned(magnitude).filter(|value| *value < 0);
                value.map(Token::Negative).ok_or(Malformed("a negative integer is out of range"))
            }
            _ => Err(Malformed("a tagged field has an unknown tag")),
        }
    }

    #[inline(always)]
    fn number(&mut self, len: usize) -> Result<u64, Malformed> {
        let bytes = self.0.split_off(..len).ok_or(CUT_SHORT)?;
        Ok(bytes.iter().fold(0, |value, &byte| value << 8 | u64::from(byte)))
    }

    fn escaped(&mut self) -> Result<Token<'a>, Malformed> {
        let mut from = 0;
        loop {
            let end = from + self.0[from..].iter().position(|&byte| byte == END).ok_or(CUT_SHORT)?;
            if self.0.get(end + 1) != Some(&ESCAPE) {
                let bytes = &self.0[..end];
                self.0 = &self.0[end + 1..];
                return Ok(if from == 0 { Token::Bytes(bytes) } else { Token::Escaped(bytes) });
            }
            from = end + 2;
        }
    }
}

impl<'a> Token<'a> {
    /// The content of a string or a run of bytes.
    #[inline(always)]
    pub fn bytes(self) -> Option<Cow<'a, [u8]>> {
        match self {
            Token::Bytes(bytes) => Some(Cow::Borrowed(bytes)),
            Token::Escaped(bytes) => Some(Cow::Owned(unescape(bytes).collect())),
            _ => None,
        }
    }
}

/// The content of a [`Token::Escaped`].
pub fn unescape(bytes: &[u8]) -> impl Iterator<Item = u8> {
    bytes.iter().enumerate().filter(|&(at, _)| at == 0 || bytes[at - 1] != 0).map(|(_, &byte)| byte)
}

/// The tagged item within a [`Token::Reversed`].
pub fn unreverse(bytes: &[u8]) -> Vec<u8> {
    let mut item: Vec<_> = bytes.iter().map(|byte| !byte).collect();
    let mut after_zero = false;
    item.retain(|&byte| !std::mem::replace(&mut after_zero, byte == 0));
    item
}

#[inline(always)]
fn significant_bytes(value: u64) -> usize {
    8 - value.leading_zeros() as usize / 8
}
