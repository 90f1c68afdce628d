//! What a function is given: lines for a map, and groups for a reduce.

use std::borrow::Cow;
use std::fmt;
use std::ops::Deref;

use wasmill_abi::tagged::Writer;
use wasmill_abi::{Batch, Entry, Field, Header, Kind, Origin};

use crate::exchange::Incoming;
use crate::{Decode, Encode, FromValue, Result, Shape, Text, host};

/// One line of input, without its line ending. It derefs to [`Text`].
#[derive(Clone, Copy)]
pub struct Line<'a> {
    text: Text<'a>,
    origin: &'a Origin<'a>,
    index: usize,
}

/// The key of a group. Emit it as it is, or [decode](Key::decode) it.
#[derive(Clone, Copy, Debug)]
pub struct Key<'a> {
    text: Text<'a>,
    kind: Kind,
}

/// The values of a group, which stream in and so need not fit in memory.
///
/// They come by secondary key, and then in the order of the input. Reading one as a type that it
/// was not emitted as ends the job with an error.
pub struct Values<'a> {
    incoming: Incoming<'a>,
    /// The index of the next record in the batch.
    next: usize,
    /// Whether that record opens the group, and so is to be read although it continues none.
    at_start: bool,
}

impl<'a> Line<'a> {
    /// The position of the `--input` flag that this line came from, from 0.
    #[inline]
    pub fn input(self) -> usize {
        self.origin.input as usize
    }

    /// The path of its file, relative to that input.
    #[inline]
    pub fn path(self) -> Text<'a> {
        Text::new(self.origin.path)
    }

    /// The value of the folder `key=value` in that path, if there is one and it is not null.
    pub fn partition(self, key: &str) -> Option<Cow<'a, str>> {
        Some(match wasmill_abi::partition::find(self.origin.path, key.as_bytes())?? {
            Cow::Borrowed(value) => String::from_utf8_lossy(value),
            Cow::Owned(value) => String::from_utf8_lossy(&value).into_owned().into(),
        })
    }

    /// Whether this is the first line of its file, as a header is.
    #[inline]
    pub fn is_first(self) -> bool {
        self.origin.starts_file && self.index == 0
    }
}

impl<'a> Deref for Line<'a> {
    type Target = Text<'a>;

    #[inline]
    fn deref(&self) -> &Text<'a> {
        &self.text
    }
}

impl fmt::Display for Line<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.text.fmt(f)
    }
}

impl Encode for Line<'_> {
    #[inline(always)]
    fn encode(&self, out: &mut Writer) {
        self.text.encode(out);
    }

    #[inline(always)]
    fn shape(&self) -> Shape<'_> {
        self.text.shape()
    }
}

impl<'a> Key<'a> {
    /// The key as the type that the map emitted.
    #[inline]
    pub fn decode<T: Decode<'a>>(self) -> Result<T> {
        T::from_value(Field { bytes: self.text.as_bytes(), kind: self.kind })
    }
}

impl Encode for Key<'_> {
    #[inline(always)]
    fn encode(&self, out: &mut Writer) {
        match self.kind {
            Kind::Bytes => self.text.encode(out),
            _ => out.raw_within(self.text.onward, self.text.len),
        }
    }

    #[inline(always)]
    fn shape(&self) -> Shape<'_> {
        if self.kind == Kind::Bytes { self.text.shape() } else { Shape::Tagged }
    }
}

impl Values<'_> {
    /// The next value. It may borrow from the input, as a `&str` does, until the one after is read.
    #[inline(always)]
    #[allow(clippy::should_implement_trait, reason = "an `Iterator` cannot lend its items")]
    pub fn next<'v, T: FromValue<'v>>(&'v mut self) -> Option<T> {
        let value = self.step()?.value;
        let value = Batch { bytes: self.incoming.bytes(), entries: &[] }.field(value);
        Some(T::from_value(value).unwrap_or_else(|error| host::fail(&format!("cannot read a value: {error}"))))
    }

    /// The remaining values, as a type that borrows nothing.
    #[inline]
    pub fn iter<T: for<'v> FromValue<'v>>(&mut self) -> impl Iterator<Item = T> {
        std::iter::from_fn(
            #[inline(always)]
            || self.next(),
        )
    }

    /// Counts the remaining values without reading them.
    pub fn count(&mut self) -> u64 {
        std::iter::from_fn(|| self.step().map(|_| 1)).sum()
    }

    /// Moves past the next record, if that belongs to the group.
    #[inline(always)]
    fn step(&mut self) -> Option<Entry> {
        let entry = self.peek().filter(|entry| entry.continues | self.at_start)?;
        self.incoming.point_at(self.next);
        (self.next, self.at_start) = (self.next + 1, false);
        Some(entry)
    }

    #[inline(always)]
    fn peek(&mut self) -> Option<Entry> {
        loop {
            if let Some(entry) = self.incoming.entries().get(self.next) {
                return Some(Entry::decode(entry));
            }
            self.next = 0;
            if !self.incoming.advance() {
                return None;
            }
        }
    }
}

/// Calls `visit` on every line of the input.
#[inline(always)]
pub(crate) fn each_line(incoming: Incoming, mut visit: impl FnMut(Line) -> Result) -> Result {
    each_record(incoming, |key, origin, index| visit(Line { text: key.text, origin, index }))
}

/// Calls `visit` on every record's key, with its batch's origin and its index there.
#[inline(always)]
pub(crate) fn each_record(mut incoming: Incoming, mut visit: impl FnMut(Key, &Origin, usize) -> Result) -> Result {
    while incoming.advance() {
        let (batch, origin) = (Batch { bytes: incoming.bytes(), entries: incoming.entries() }, incoming.origin());
        for (index, Entry { key, .. }) in batch.iter().enumerate() {
            incoming.point_at(index);
            let text = Text { onward: &batch.bytes[key.at as usize..], len: key.size() };
            visit(Key { text, kind: key.kind() }, &origin, index)?;
        }
    }
    Ok(())
}

/// Calls `visit` on every group of the input.
#[inline(always)]
pub(crate) fn each_group(incoming: Incoming, mut visit: impl FnMut(Key, &mut Values) -> Result) -> Result {
    let mut values = Values { incoming, next: 0, at_start: false };
    // A copy, because a group may outlast the batch that it starts in.
    let mut key = Vec::new();
    while let Some(Entry { key: span, .. }) = values.peek() {
        values.incoming.point_at(values.next);
        values.at_start = true;
        key.resize(key.len().max(span.size() + Writer::SLACK), 0);
        Writer::new(&mut key, 0).raw_within(&values.incoming.bytes()[span.at as usize..], span.size());
        visit(Key { text: Text { onward: &key, len: span.size() }, kind: span.kind() }, &mut values)?;
        while values.step().is_some() {}
    }
    values.incoming.point_at(Header::DONE as usize);
    Ok(())
}
