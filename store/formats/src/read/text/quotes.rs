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
            let quote = self.quote?;
            let opens_field = |&at: &usize| at == 0 || [self.separator, b'\n', b'\r'].contains(&text[at - 1]);
            let rest = text.get(from..)?;
            let start = if inside { from } else { memchr_iter(quote, rest).map(|at| from + at).find(opens_field)? };
            from = start + usize::from(!std::mem::take(&mut inside));
            loop {
                from = memchr(quote, &text[from..]).map_or(usize::MAX, |at| from + at + 1);
                if text.get(from) != Some(&quote) {
                    return Some(start..from);
                }
                from += 1;
            }
        })
    }

    /// The first line end from `from` on that is outside quotes. If there is none, whether the text ends inside them.
    pub fn row_end(self, text: &[u8], mut from: usize, inside: bool) -> Result<usize, bool> {
        let line_end = |range: Range<usize>| memchr2(b'\n', b'\r', &text[range.clone()]).map(|at| range.start + at);
        for quoted in self.quoted(text, from, inside) {
            if let Some(end) = line_end(from..quoted.start) {
                return Ok(end);
            }
            from = Some(quoted.end).filter(|&end| end < usize::MAX).ok_or(true)?;
        }
        line_end(from..text.len()).ok_or(false)
    }

    pub fn ends_inside(self, text: &[u8], inside: bool) -> bool {
        self.quoted(text, 0, inside).last().is_some_and(|quoted| quoted.end == usize::MAX)
    }

    pub fn has_quote(self, text: &[u8]) -> bool {
        self.quote.is_some_and(|quote| memchr(quote, text).is_some())
    }
}
