//! Bytes that are usually text, and the ways to take them apart.

use std::fmt;
use std::ops::Deref;

use crate::{Result, scan};

/// A line, a word or a field. It need not be UTF-8, and it derefs to `[u8]`.
#[derive(Clone, Copy, Default)]
pub struct Text<'a> {
    /// The text and whatever follows it, which lets scans and copies work in whole blocks.
    pub(crate) onward: &'a [u8],
    pub(crate) len: usize,
}

/// The iterator of [`Text::words`].
#[derive(Clone, Debug)]
pub struct Words<'a> {
    text: Text<'a>,
    block: usize,
    /// A bit for each place in the block where a word starts or ends.
    edges: u64,
    block_ends_in_word: bool,
}

/// The iterator of [`Text::fields`].
#[derive(Clone, Debug)]
pub struct Fields<'a> {
    text: Text<'a>,
    separator: u8,
    block: usize,
    separators: u64,
    start: usize,
}

/// What [`Text::parse`] can make.
pub trait FromText: Sized {
    /// The value that `text` spells, if any.
    fn from_text(text: Text) -> Option<Self>;
}

impl<'a> Text<'a> {
    /// Any string or bytes as text.
    #[inline]
    pub fn new(bytes: &'a (impl AsRef<[u8]> + ?Sized)) -> Self {
        Text { onward: bytes.as_ref(), len: bytes.as_ref().len() }
    }

    /// The bytes.
    #[inline]
    pub fn as_bytes(self) -> &'a [u8] {
        &self.onward[..self.len]
    }

    /// The text as a `str`, or an error if it is not UTF-8.
    #[inline]
    pub fn to_str(self) -> Result<&'a str> {
        str::from_utf8(self.as_bytes()).map_err(|_| self.is_not("UTF-8"))
    }

    /// The runs of bytes between spaces and tabs.
    #[inline]
    pub fn words(self) -> Words<'a> {
        let mut words = Words { text: self, block: 0, edges: 0, block_ends_in_word: false };
        words.load_block();
        words
    }

    /// The pieces between separators, empty ones too.
    #[inline]
    pub fn fields(self, separator: u8) -> Fields<'a> {
        let separators = scan::matches(self.onward, separator, separator) & self.within(0);
        Fields { text: self, separator, block: 0, separators, start: 0 }
    }

    /// The first `N` [fields](Text::fields), or an error if there are fewer.
    ///
    /// ```
    /// # fn main() -> wasmill_sdk::Result {
    /// let [user, time] = wasmill_sdk::Text::new("ada\t1700\t/home").columns(b'\t')?;
    /// assert!(user == "ada" && time.parse::<u32>()? == 1700);
    /// # Ok(())
    /// # }
    /// ```
    #[inline(always)]
    pub fn columns<const N: usize>(self, separator: u8) -> Result<[Text<'a>; N]> {
        let mut fields = self.fields(separator);
        let mut columns = [Text::default(); N];
        for (found, column) in columns.iter_mut().enumerate() {
            *column = fields.next().ok_or_else(|| too_few_fields(N, found, separator))?;
        }
        Ok(columns)
    }

    /// The number that the text spells. Spaces round it are ignored.
    #[inline(always)]
    pub fn parse<T: FromText>(self) -> Result<T> {
        T::from_text(self).ok_or_else(|| self.is_not(std::any::type_name::<T>()))
    }

    #[inline(always)]
    fn slice(self, start: usize, end: usize) -> Text<'a> {
        Text { onward: &self.onward[start..], len: end - start }
    }

    /// The bits of the block at `block` that belong to the text.
    #[inline(always)]
    fn within(self, block: usize) -> u64 {
        let left = self.len - block;
        if left >= 64 { u64::MAX } else { (1 << left) - 1 }
    }

    #[cold]
    fn is_not(self, wanted: &str) -> crate::Error {
        format!("{:?} is not a valid {wanted}", self.slice(0, self.len.min(80))).into()
    }
}

impl Words<'_> {
    #[inline(always)]
    fn load_block(&mut self) {
        let in_word = !scan::matches(&self.text.onward[self.block..], b' ', b'\t') & self.text.within(self.block);
        self.edges = in_word ^ (in_word << 1 | u64::from(self.block_ends_in_word));
        self.block_ends_in_word = in_word >> 63 == 1;
    }

    #[inline(always)]
    fn edge(&mut self) -> Option<usize> {
        while self.edges == 0 {
            if self.block + 64 > self.text.len {
                return None;
            }
            self.block += 64;
            self.load_block();
        }
        Some(self.block + take_lowest(&mut self.edges))
    }
}

impl<'a> Iterator for Words<'a> {
    type Item = Text<'a>;

    #[inline(always)]
    fn next(&mut self) -> Option<Text<'a>> {
        let (start, end) = (self.edge()?, self.edge()?);
        Some(self.text.slice(start, end))
    }
}

impl<'a> Iterator for Fields<'a> {
    type Item = Text<'a>;

    #[inline(always)]
    fn next(&mut self) -> Option<Text<'a>> {
        let end = loop {
            if self.separators != 0 {
                break self.block + take_lowest(&mut self.separators);
            }
            if self.block + 64 >= self.text.len {
                if self.start > self.text.len {
                    return None;
                }
                break self.text.len;
            }
            self.block += 64;
            let found = scan::matches(&self.text.onward[self.block..], self.separator, self.separator);
            self.separators = found & self.text.within(self.block);
        };
        let start = std::mem::replace(&mut self.start, end + 1);
        Some(self.text.slice(start, end))
    }
}

impl Deref for Text<'_> {
    type Target = [u8];

    #[inline]
    fn deref(&self) -> &[u8] {
        self.as_bytes()
    }
}

impl AsRef<[u8]> for Text<'_> {
    #[inline]
    fn as_ref(&self) -> &[u8] {
        self
    }
}

impl<T: AsRef<[u8]>> PartialEq<T> for Text<'_> {
    #[inline]
    fn eq(&self, other: &T) -> bool {
        self.as_bytes() == other.as_ref()
    }
}

impl Eq for Text<'_> {}

impl fmt::Display for Text<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&String::from_utf8_lossy(self))
    }
}

impl fmt::Debug for Text<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Debug::fmt(&String::from_utf8_lossy(self), f)
    }
}

macro_rules! from_text {
    (integers $($integer:ty)*; others $($other:ty)*) => {
        $(impl FromText for $integer {
            #[inline(always)]
            fn from_text(text: Text) -> Option<Self> {
                plain_digits(text).map_or_else(|| by_from_str(&text), |value| value.try_into().ok())
            }
        })*
        $(impl FromText for $other {
            fn from_text(text: Text) -> Option<Self> {
                by_from_str(&text)
            }
        })*
    };
}

from_text!(integers u8 u16 u32 u64 usize i8 i16 i32 i64 isize; others f32 f64 bool);

/// The usual number: up to 16 digits and nothing else, which are read eight at a time.
#[inline(always)]
fn plain_digits(Text { onward, len }: Text) -> Option<u64> {
    match len {
        1..=8 => leading_digits(onward, len),
        9..=16 => Some(leading_digits(onward, len - 8)? * 100_000_000 + leading_digits(&onward[len - 8..], 8)?),
        _ => None,
    }
}

/// The first `len` of at least eight bytes as digits.
#[inline(always)]
fn leading_digits(bytes: &[u8], len: usize) -> Option<u64> {
    const EACH_BYTE: u64 = u64::MAX / 255;
    // Shifting out the bytes after the number shifts in leading zeros.
    let digits = (u64::from_le_bytes(*bytes.first_chunk()?) ^ (0x30 * EACH_BYTE)) << (64 - 8 * len);
    let above_nine = (digits | digits.wrapping_add(0x06 * EACH_BYTE)) & (0xf0 * EACH_BYTE);
    let pairs = (digits.wrapping_mul(10 << 8 | 1) >> 8) & 0x00ff_00ff_00ff_00ff;
    let fours = (pairs.wrapping_mul(100 << 16 | 1) >> 16) & 0x0000_ffff_0000_ffff;
    (above_nine == 0).then_some(fours.wrapping_mul(10_000 << 32 | 1) >> 32)
}

#[inline(never)]
fn by_from_str<T: std::str::FromStr>(text: &[u8]) -> Option<T> {
    str::from_utf8(text.trim_ascii()).ok()?.parse().ok()
}

#[inline(always)]
fn take_lowest(bits: &mut u64) -> usize {
    let lowest = bits.trailing_zeros();
    *bits &= *bits - 1;
    lowest as usize
}

#[cold]
fn too_few_fields(wanted: usize, found: usize, separator: u8) -> crate::Error {
    format!("expected {wanted} fields separated by {:?}, and found {found}", char::from(separator)).into()
}
