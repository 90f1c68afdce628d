//! A key or a value: some bytes, and how to read them.

use std::fmt;

/// How a field's bytes are to be read.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[repr(u8)]
pub enum Kind {
    /// No value, which is not the same as an empty one. Never a key.
    Absent = 0,
    /// Bytes as they are.
    Bytes = 1,
    /// One item of the [`tagged`](crate::tagged) encoding.
    Tagged = 2,
    /// A secondary key, then a value: see [`Field::split_sorted`]. Never a key.
    Sorted = 3,
}

/// A key or a value. Fields compare as keys are sorted: by their bytes, then their kind.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Field<'a> {
    /// The content.
    pub bytes: &'a [u8],
    /// How to read it.
    pub kind: Kind,
}

/// Bytes that break the ABI, with the rule that they break.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Malformed(pub &'static str);

impl Kind {
    /// The kind in the low two bits of `word`.
    #[inline(always)]
    pub fn of(word: u32) -> Kind {
        match word & 3 {
            0 => Kind::Absent,
            1 => Kind::Bytes,
            2 => Kind::Tagged,
            _ => Kind::Sorted,
        }
    }

    /// A length and this kind in one word, as entries and segments store them.
    #[inline(always)]
    pub fn word(self, len: usize) -> u32 {
        (len as u32) << 2 | self as u32
    }
}

impl<'a> Field<'a> {
    /// The value of a record that has only a key.
    pub const ABSENT: Field<'static> = Field { bytes: &[], kind: Kind::Absent };

    /// Bytes as they are.
    #[inline(always)]
    pub fn bytes(bytes: &'a [u8]) -> Self {
        Field { bytes, kind: Kind::Bytes }
    }

    /// One item of the tagged encoding.
    #[inline(always)]
    pub fn tagged(bytes: &'a [u8]) -> Self {
        Field { bytes, kind: Kind::Tagged }
    }

    /// The secondary key and the value within a [`Kind::Sorted`] field.
    ///
    /// Such a field opens with a varint: the [word](Kind::word) of the secondary key's length and
    /// the value's kind. The secondary key is always tagged.
    #[inline(always)]
    pub fn split_sorted(self) -> Result<(Field<'a>, Field<'a>), Malformed> {
        const BROKEN: Malformed = Malformed("a sorted value has a wrong header");
        let (word, rest) = read_varint(self.bytes).ok_or(BROKEN)?;
        let (secondary, bytes) = rest.split_at_checked(word as usize >> 2).ok_or(BROKEN)?;
        match Kind::of(word) {
            Kind::Sorted => Err(BROKEN),
            kind => Ok((Field::tagged(secondary), Field { bytes, kind })),
        }
    }

    /// What this value is sorted by within its key's group. Empty if it has no secondary key.
    #[inline(always)]
    pub fn secondary(self) -> &'a [u8] {
        match self.kind {
            Kind::Sorted => self.split_sorted().map_or(&[], |(secondary, _)| secondary.bytes),
            _ => &[],
        }
    }
}

impl fmt::Display for Malformed {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.0)
    }
}

impl std::error::Error for Malformed {}

/// Hands `push` the bytes of `value` in unsigned LEB128.
#[inline(always)]
pub fn push_varint(mut value: u32, mut push: impl FnMut(u8)) {
    while value >= 0x80 {
        push(value as u8 | 0x80);
        value >>= 7;
    }
    push(value as u8);
}

/// The unsigned LEB128 number that opens `bytes`, and what follows it.
#[inline(always)]
pub fn read_varint(bytes: &[u8]) -> Option<(u32, &[u8])> {
    let (&first, mut rest) = bytes.split_first()?;
    if first < 0x80 {
        return Some((first.into(), rest));
    }
    let mut value = u32::from(first & 0x7f);
    for shift in [7, 14, 21, 28] {
        let byte = *rest.split_off_first()?;
        value |= u32::from(byte & 0x7f) << shift;
        if byte < 0x80 {
            return Some((value, rest));
        }
    }
    None
}
