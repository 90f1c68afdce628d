//! Where CSV's quoted fields lie, which decides where its rows end. What they hold is for `csv-core` to say.

use std::ops::Range;

use memchr::{memchr, memchr_iter, memchr2};

/// How a file marks its fields.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Dialect {
    pub separator: u8,
    pub quote: Option<u8>,
}

impl Dialect {
    /// The quoted stretches of whole lines from `from` on, quotes and all. One that is left open ends at `usize::MAX`.
    pub fn quoted(self, text: &[u8], mut from: usize, mut inside: bool) -> impl Iterator<Item = Range<usize>> {
        std::iter::from_fn(move || {
            let start = if inside { from } else { self.opening(text, from..text.len())? };
            from = self.past_closing(text, start + usize::from(!std::mem::take(&mut inside))).unwrap_or(usize::MAX);
            Some(start..from)
        })
    }

    /// The first line end from `from` on that is outside quotes. If there is none, whether the text ends inside them.
    pub fn row_end(self, text: &[u8], mut from: usize, inside: bool) -> Result<usize, bool> {
        if inside {
            from = self.past_closing(text, from).ok_or(true)?;
        }
        loop {
            let end = memchr2(b'\n', b'\r', &text[from..]).map_or(text.len(), |at| from + at);
            while from <= end {
                let Some(opening) = self.opening(text, from..end) else {
                    return Some(end).filter(|&end| end < text.len()).ok_or(false);
                };
                from = self.past_closing(text, opening + 1).ok_or(true)?;
            }
        }
    }

    pub fn ends_inside(self, text: &[u8], inside: bool) -> bool {
        self.quoted(text, 0, inside).last().is_some_and(|quoted| quoted.end == usize::MAX)
    }

    pub fn has_quote(self, text: &[u8]) -> bool {
        self.quote.is_some_and(|quote| memchr(quote, text).is_some())
    }

    /// The first quote in `range` that opens a field. Any other is text.
    fn opening(self, text: &[u8], range: Range<usize>) -> Option<usize> {
        let opens_field = |&at: &usize| at == 0 || [self.separator, b'\n', b'\r'].contains(&text[at - 1]);
        memchr_iter(self.quote?, text.get(range.clone())?).map(|at| range.start + at).find(opens_field)
    }

    /// What follows the first quote from `from` on that is not doubled.
    fn past_closing(self, text: &[u8], mut from: usize) -> Option<usize> {
        loop {
            from += memchr(self.quote?, &text[from..])? + 1;
            if text.get(from).copied() != self.quote {
                return Some(from);
            }
            from += 1;
        }
    }
}
