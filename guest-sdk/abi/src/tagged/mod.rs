//! Typed data as bytes that sort as the data does, and that say what they hold.

mod read;
mod write;

use std::borrow::Cow;

pub use read::Reader;
pub use write::Writer;

use crate::Malformed;

/// Deeper than any type that a person writes, and shallow enough for any stack.
pub const MAX_DEPTH: u32 = 128;
pub(crate) const TOO_DEEP: Malformed = Malformed("a tagged field is nested more than 128 deep");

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
const OBJECT: u8 = 0x41;
const VARIANT: u8 = 0x50;
const REVERSED: u8 = 0x60;
/// Follows a zero that belongs to a string, and so sorts after anything that can follow a string.
const ESCAPE: u8 = 0xff;

const SIGN: u64 = 1 << 63;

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
    /// Names follow, each with an item after it, up to [`Token::End`].
    Object,
    /// The end of a list or an object.
    End,
    /// Three items follow: an enum variant's index, its name and its content.
    Variant,
    /// An item that sorts backwards: see [`unreverse`].
    Reversed(&'a [u8]),
}

impl<'a> Token<'a> {
    /// An integer of either sign.
    #[inline(always)]
    pub fn integer(value: i64) -> Self {
        u64::try_from(value).map_or(Token::Negative(value), Token::Unsigned)
    }

    /// Appends it to `out`, as a value has it.
    #[inline(always)]
    pub fn push(self, out: &mut Vec<u8>) {
        let content = if let Token::Bytes(it) | Token::Escaped(it) | Token::Reversed(it) = self { it.len() } else { 0 };
        let at = out.len();
        // The commonest, in a buffer whose size the compiler knows.
        if let Token::Unsigned(value) = self {
            let mut buffer = [0; Writer::SLACK];
            let mut writer = Writer::new(&mut buffer, 0);
            writer.unsigned(value);
            let len = writer.at();
            out.extend_from_slice(&buffer);
            return out.truncate(at + len);
        }
        out.resize(at + content + 2 * Writer::SLACK, 0);
        let mut writer = Writer::new(out, at);
        writer.ordered = false;
        writer.token(self);
        let end = writer.at();
        out.truncate(end);
    }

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
