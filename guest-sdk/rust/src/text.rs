//! Bytes that are usually text, and the ways to take them apart.

use std::any::{Any, type_name};
use std::cmp::Ordering;
use std::fmt;
use std::hash::{Hash, Hasher};
use std::ops::Deref;
use std::str::FromStr;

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

    /// Whether it holds nothing but spaces and tabs, as the empty rows of a table do.
    #[inline]
    pub fn is_blank(self) -> bool {
        self.iter().all(|byte| matches!(byte, b' ' | b'\t'))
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

    /// As `str::parse`, but ignoring spaces round the text, and much quicker for integers.
    #[inline(always)]
    pub fn parse<T: FromStr + 'static>(self) -> Result<T> {
        let mut parsed: Option<T> = None;
        // All but one of these tests, if not all, are gone once `T` is known.
        macro_rules! if_integer {
            ($($integer:ty)*) => {$(
                if let Some(parsed) = (&mut parsed as &mut dyn Any).downcast_mut::<Option<$integer>>() {
                    *parsed = plain_digits(self).and_then(|value| value.try_into().ok());
                }
            )*};
        }
        if_integer!(u8 u16 u32 u64 usize i8 i16 i32 i64 isize);
        parsed.map_or_else(|| self.parse_slowly(), Ok)
    }

    /// The text without the spaces, tabs and line endings round it.
    pub fn trim(self) -> Text<'a> {
        let start = self.len - self.trim_ascii_start().len();
        self.slice(start, start + self.trim_ascii().len())
    }

    /// Whether it opens with this string or these bytes.
    #[inline]
    pub fn starts_with(self, start: impl AsRef<[u8]>) -> bool {
        self.as_bytes().starts_with(start.as_ref())
    }

    /// Whether it closes with this string or these bytes.
    #[inline]
    pub fn ends_with(self, end: impl AsRef<[u8]>) -> bool {
        self.as_bytes().ends_with(end.as_ref())
    }

    /// Whether it holds this string or these bytes.
    #[inline]
    pub fn contains(self, wanted: impl AsRef<[u8]>) -> bool {
        let Some(&first) = wanted.as_ref().first() else { return true };
        let mut after_each = self.fields(first).skip(1).map(|field| self.onward.len() - field.onward.len());
        after_each.any(|after| self.as_bytes()[after - 1..].starts_with(wanted.as_ref()))
    }

    #[inline(never)]
    fn parse_slowly<T: FromStr>(self) -> Result<T> {
        let parsed = str::from_utf8(self.trim_ascii()).ok().and_then(|text| text.parse().ok());
        parsed.ok_or_else(|| self.is_not(type_name::<T>().rsplit("::").next().unwrap_or_default()))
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

impl Ord for Text<'_> {
    fn cmp(&self, other: &Self) -> Ordering {
        self.as_bytes().cmp(other.as_bytes())
    }
}

impl PartialOrd for Text<'_> {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl Hash for Text<'_> {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.as_bytes().hash(state);
    }
}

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
