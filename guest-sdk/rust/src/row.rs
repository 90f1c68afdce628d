//! What a map is given of CSV, JSON Lines, Parquet and the other formats whose records have fields.

use std::fmt;

use serde::Deserialize;
use wasmill_abi::tagged::{Reader, Token, Writer};
use wasmill_abi::{Entry, Field, Kind, Origin, Span};

use crate::exchange::Incoming;
use crate::{Decode, Encode, Error, FromValue, Result, Shape, Text, host, serde_types};

/// One record of named fields. Emitted whole, it keeps its names.
#[derive(Clone, Copy)]
pub struct Row<'a> {
    // Two words travel in registers, where more would be copied to the stack for every row.
    batch: &'a Rows<'a>,
    entry: &'a [u8; Entry::SIZE],
}

/// What the rows of a batch share.
struct Rows<'a> {
    bytes: &'a [u8],
    origin: Origin<'a>,
}

/// One field of a row, of whatever type it has. Emit it as it is, or [decode](Cell::decode) it.
#[derive(Clone, Copy, Debug)]
pub struct Cell<'a> {
    text: Text<'a>,
    kind: Kind,
}

/// Named fields to emit: see [`object!`](crate::object!).
#[derive(Clone, Copy, Debug)]
pub struct Object<M>(pub M);

/// The fields of an [`Object`]: `()`, or a name, a value and the rest.
#[doc(hidden)]
pub trait Members {
    fn encode(&self, out: &mut Writer);
}

/// Makes a key or a value of named fields, which are the columns of CSV, JSON Lines and Parquet.
///
/// ```
/// # fn map(out: &mut wasmill_sdk::Emitter) {
/// out.emit(wasmill_sdk::object! { "user" => "ada", "clicks" => 3 }, ());
/// # }
/// ```
#[macro_export]
macro_rules! object {
    (@members) => { () };
    (@members $name:expr => $value:expr, $($rest:tt)*) => { ($name, $value, $crate::object!(@members $($rest)*)) };
    ($($name:expr => $value:expr),* $(,)?) => { $crate::Object($crate::object!(@members $($name => $value,)*)) };
}

impl<'a> Row<'a> {
    /// The field of this name, as any type that it can be read as.
    ///
    /// Text can be read as a number, and an empty field as `None`. So can a field that a JSON object lacks.
    #[inline(always)]
    pub fn get<T: Decode<'a>>(self, name: &str) -> Result<T> {
        let cell = self.cell(name)?;
        if cell.kind == Kind::Tagged
            && let Some(number) = T::from_unsigned(cell.text.onward)
        {
            return Ok(number);
        }
        cell.decode().map_err(|error| self.about(name, error))
    }

    /// The field of this name, with the type that its file gives it.
    #[inline(always)]
    pub fn cell(self, name: &str) -> Result<Cell<'a>> {
        Ok(self.at(match self.row().find(name.as_bytes()) {
            Some(span) => span,
            None => self.find_loosely(name)?,
        }))
    }

    /// Each field, with its name.
    pub fn cells(self) -> impl ExactSizeIterator<Item = (Text<'a>, Cell<'a>)> {
        self.row().spans().map(move |(name, span)| (Text::new(name), self.at(span)))
    }

    /// All of it as a serde type, whose fields are found by their names.
    pub fn deserialize<T: Deserialize<'a>>(self) -> Result<T> {
        serde_types::from_fields(self.cells().map(|(name, cell)| (name, cell.field())))
    }

    /// The position of the `--input` flag that this row came from, from 0.
    #[inline]
    pub fn input(self) -> usize {
        self.batch.origin.input as usize
    }

    /// The path of its file, relative to that input.
    #[inline]
    pub fn path(self) -> Text<'a> {
        Text::new(self.batch.origin.path)
    }

    #[inline(always)]
    fn row(self) -> wasmill_abi::Row<'a> {
        wasmill_abi::Row::new(self.batch.bytes, Entry::decode(self.entry))
    }

    #[inline(always)]
    fn at(self, span: Span) -> Cell<'a> {
        Cell { text: Text { onward: &self.batch.bytes[span.at as usize..], len: span.size() }, kind: span.kind() }
    }

    /// People retype a header in another letter case. In JSON that makes another field.
    #[cold]
    fn find_loosely(self, name: &str) -> Result<Span> {
        if self.row().is_open {
            return Ok(Span::ABSENT);
        }
        let mut alike = self.row().spans().filter(|(other, _)| other.eq_ignore_ascii_case(name.as_bytes()));
        match (alike.next(), alike.next()) {
            (Some((_, span)), None) => Ok(span),
            _ => Err(self.lacks(name)),
        }
    }

    #[cold]
    fn about(self, name: &str, error: Error) -> Error {
        if self.row().is_open && self.row().find(name.as_bytes()).is_none() {
            return self.lacks(name);
        }
        format!("the field {name:?}: {error}").into()
    }

    fn lacks(self, name: &str) -> Error {
        let names = Vec::from_iter(self.cells().take(50).map(|(name, _)| format!("{name:?}")));
        format!(
            "there is no field {name:?}; the row has {}",
            if names.is_empty() { "none".into() } else { names.join(", ") }
        )
        .into()
    }
}

impl<'a> Cell<'a> {
    /// The field as any type that it can be read as.
    #[inline(always)]
    pub fn decode<T: Decode<'a>>(self) -> Result<T> {
        let decoded = match self.kind {
            Kind::Bytes => T::from_text(self.text),
            // With what follows it, which makes a number quicker to read.
            Kind::Tagged => T::from_value(Field::tagged(self.text.onward)),
            _ => T::from_value(self.field()),
        };
        decoded.or_else(|error| self.as_none(error))
    }

    /// Whether it is a null, or was not in its JSON object.
    pub fn is_null(self) -> bool {
        matches!(Reader::open(self.field()), Ok((Token::Null, _)))
    }

    /// CSV has no other way to say that a number is missing.
    #[cold]
    fn as_none<T: Decode<'a>>(self, error: Error) -> Result<T> {
        let is_empty = self.kind == Kind::Bytes && self.text.is_blank();
        is_empty.then(|| T::from_value(Field::ABSENT).ok()).flatten().ok_or(error)
    }

    #[inline(always)]
    fn field(self) -> Field<'a> {
        Field { bytes: self.text.as_bytes(), kind: self.kind }
    }
}

impl Encode for Cell<'_> {
    #[inline]
    fn encode(&self, out: &mut Writer) {
        out.field(self.field()).unwrap_or_else(|rule| host::fail(rule.0));
    }

    /// Text is the same key whichever format it came from.
    #[inline(always)]
    fn shape(&self) -> Shape<'_> {
        match self.kind {
            Kind::Bytes => Shape::Bytes(self.text),
            _ => match Reader::open(self.field()) {
                Ok((Token::Bytes(text), _)) => Shape::Bytes(Text::new(text)),
                _ => Shape::Tagged,
            },
        }
    }
}

impl Encode for Row<'_> {
    fn encode(&self, out: &mut Writer) {
        self.row().encode(out).unwrap_or_else(|rule| host::fail(rule.0));
    }
}

impl fmt::Debug for Row<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let first = |cell: Cell<'_>| match Reader::open(cell.field()) {
            Ok((Token::Bytes(text), _)) => format!("{:?}", Text::new(text)),
            opened => format!("{:?}", opened.map_or(Token::Null, |(token, _)| token)),
        };
        self.cells().try_for_each(|(name, cell)| write!(f, "{name}={} ", first(cell)))
    }
}

impl<M: Members> Encode for Object<M> {
    #[inline(always)]
    fn encode(&self, out: &mut Writer) {
        out.object();
        self.0.encode(out);
        out.end();
    }
}

impl Members for () {
    #[inline(always)]
    fn encode(&self, _: &mut Writer) {}
}

impl<N: AsRef<[u8]>, V: Encode, M: Members> Members for (N, V, M) {
    #[inline(always)]
    fn encode(&self, out: &mut Writer) {
        out.bytes(self.0.as_ref());
        self.1.encode(out);
        self.2.encode(out);
    }
}

/// Calls `visit` on every row of the input.
#[inline(always)]
pub(crate) fn each_row(mut incoming: Incoming, mut visit: impl FnMut(Row) -> Result) -> Result {
    while incoming.advance() {
        let batch = &Rows { bytes: incoming.bytes(), origin: incoming.origin() };
        for (index, entry) in incoming.entries().iter().enumerate() {
            incoming.point_at(index);
            visit(Row { batch, entry })?;
        }
    }
    Ok(())
}
