//! What can be a key or a value.

use std::borrow::Cow;
use std::cmp::Reverse;

use wasmill_abi::Kind;
use wasmill_abi::tagged::Writer;

use crate::Text;

/// A type that can be emitted. Its encoding sorts as the type does.
///
/// For your own types, derive serde's traits and use [`Serde`](crate::Serde).
#[diagnostic::on_unimplemented(
    note = "wrap a serde type in `Serde(…)`; `Sorted` and `SortedBy` can only be the whole of a value"
)]
pub trait Encode {
    /// Writes `self` as one tagged item.
    fn encode(&self, out: &mut Writer);

    /// How `self` travels as a whole key or value.
    #[inline]
    fn shape(&self) -> Shape<'_> {
        Shape::Tagged
    }

    /// A slice of `Self` as bytes, which lets `[u8]` differ from other lists.
    #[doc(hidden)]
    #[inline]
    fn slice_as_bytes(_: &[Self]) -> Option<&[u8]>
    where
        Self: Sized,
    {
        None
    }
}

/// How something travels as a whole key or value.
#[derive(Clone, Copy, Debug)]
pub enum Shape<'a> {
    /// As no value at all.
    Absent,
    /// As these bytes. If they lie within the input, they are not copied.
    Bytes(Text<'a>),
    /// As [`Encode::encode`] writes it.
    Tagged,
}

/// What can be emitted as a value: any [`Encode`], or a [`Sorted`] or [`SortedBy`].
#[diagnostic::on_unimplemented(note = "wrap a serde type in `Serde(…)`")]
pub trait Value {
    /// As [`Encode::shape`].
    #[doc(hidden)]
    fn value_shape(&self) -> Shape<'_>;

    /// Writes a value of [`Shape::Tagged`], and says which kind it made.
    #[doc(hidden)]
    fn encode_value(&self, out: &mut Writer) -> Kind;
}

/// A value that reaches the reducer in its own order: a secondary sort.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Sorted<V>(pub V);

/// A value that reaches the reducer in the order of a secondary key. Ties keep the input's order.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct SortedBy<K, V>(pub K, pub V);

impl<T: Encode> Value for T {
    #[inline(always)]
    fn value_shape(&self) -> Shape<'_> {
        self.shape()
    }

    #[inline(always)]
    fn encode_value(&self, out: &mut Writer) -> Kind {
        out.ordered = false;
        self.encode(out);
        Kind::Tagged
    }
}

impl<V: Encode> Value for Sorted<V> {
    #[inline(always)]
    fn value_shape(&self) -> Shape<'_> {
        Shape::Tagged
    }

    #[inline(always)]
    fn encode_value(&self, out: &mut Writer) -> Kind {
        SortedBy(&self.0, ()).encode_value(out)
    }
}

impl<K: Encode, V: Encode> Value for SortedBy<K, V> {
    #[inline(always)]
    fn value_shape(&self) -> Shape<'_> {
        Shape::Tagged
    }

    #[inline(always)]
    fn encode_value(&self, out: &mut Writer) -> Kind {
        let shape = self.1.shape();
        let kind = match shape {
            Shape::Absent => Kind::Absent,
            Shape::Bytes(_) => Kind::Bytes,
            Shape::Tagged => Kind::Tagged,
        };
        out.secondary(kind, |out| self.0.encode(out));
        match shape {
            Shape::Absent => {}
            Shape::Bytes(text) => out.raw_within(text.onward, text.len),
            Shape::Tagged => _ = self.1.encode_value(out),
        }
        Kind::Sorted
    }
}

impl Encode for () {
    #[inline]
    fn encode(&self, out: &mut Writer) {
        out.null();
    }

    #[inline]
    fn shape(&self) -> Shape<'_> {
        Shape::Absent
    }
}

impl Encode for u8 {
    #[inline]
    fn encode(&self, out: &mut Writer) {
        out.unsigned((*self).into());
    }

    #[inline]
    fn slice_as_bytes(bytes: &[u8]) -> Option<&[u8]> {
        Some(bytes)
    }
}

macro_rules! scalars {
    ($($method:ident as $wide:ty: $($narrow:ty)*;)*) => {$($(
        impl Encode for $narrow {
            #[inline]
            fn encode(&self, out: &mut Writer) {
                out.$method(*self as $wide);
            }
        }
    )*)*};
}

scalars! {
    bool as bool: bool;
    unsigned as u64: u16 u32 u64 usize;
    signed as i64: i8 i16 i32 i64 isize;
    float as f64: f64;
}

impl Encode for f32 {
    /// As the `f64` with the same shortest decimal, so that `0.1` is printed as `0.1`.
    fn encode(&self, out: &mut Writer) {
        out.float(self.to_string().parse().unwrap_or(f64::NAN));
    }
}

impl Encode for char {
    fn encode(&self, out: &mut Writer) {
        out.bytes(self.encode_utf8(&mut [0; 4]).as_bytes());
    }
}

impl Encode for Text<'_> {
    #[inline(always)]
    fn encode(&self, out: &mut Writer) {
        out.bytes_within(self.onward, self.len);
    }

    #[inline(always)]
    fn shape(&self) -> Shape<'_> {
        Shape::Bytes(*self)
    }
}

impl Encode for str {
    #[inline]
    fn encode(&self, out: &mut Writer) {
        out.bytes(self.as_bytes());
    }

    #[inline]
    fn shape(&self) -> Shape<'_> {
        Shape::Bytes(Text::new(self))
    }
}

impl<T: Encode> Encode for [T] {
    #[inline]
    fn encode(&self, out: &mut Writer) {
        if let Some(bytes) = T::slice_as_bytes(self) {
            return out.bytes(bytes);
        }
        out.list();
        self.iter().for_each(|item| item.encode(out));
        out.end();
    }

    #[inline]
    fn shape(&self) -> Shape<'_> {
        T::slice_as_bytes(self).map_or(Shape::Tagged, |bytes| Shape::Bytes(Text::new(bytes)))
    }
}

impl<T: Encode> Encode for Option<T> {
    #[inline]
    fn encode(&self, out: &mut Writer) {
        match self {
            Some(value) => some(out, |out| value.encode(out)),
            None => out.null(),
        }
    }
}

impl<T: Encode> Encode for Reverse<T> {
    fn encode(&self, out: &mut Writer) {
        out.reversed(|out| self.0.encode(out));
    }
}

/// `Some` is written as its content, so that had better not look like `None`.
#[inline(always)]
pub(crate) fn some<T>(out: &mut Writer, write: impl FnOnce(&mut Writer) -> T) -> T {
    let start = out.at();
    let written = write(out);
    if out.is_null_from(start) {
        crate::host::fail("`Some(None)` and `Some(())` cannot be told from `None`; emit an enum of your own");
    }
    written
}

macro_rules! encode_as_target {
    ($([$($generics:tt)*] $pointer:ty => $target:ty,)*) => {$(
        impl<$($generics)*> Encode for $pointer {
            #[inline(always)]
            fn encode(&self, out: &mut Writer) {
                <$target>::encode(self, out);
            }

            #[inline(always)]
            fn shape(&self) -> Shape<'_> {
                <$target>::shape(self)
            }
        }
    )*};
}

encode_as_target! {
    [T: Encode + ?Sized] &T => T,
    [T: Encode + ?Sized] Box<T> => T,
    [T: Encode + ToOwned + ?Sized] Cow<'_, T> => T,
    [T: Encode] Vec<T> => [T],
    [T: Encode, const N: usize] [T; N] => [T],
    [] String => str,
}

macro_rules! tuples {
    ($(($($item:ident $index:tt)+))*) => {$(
        impl<$($item: Encode),+> Encode for ($($item,)+) {
            #[inline(always)]
            fn encode(&self, out: &mut Writer) {
                out.list();
                $(self.$index.encode(out);)+
                out.end();
            }
        }
    )*};
}

tuples! {
    (A 0) (A 0 B 1) (A 0 B 1 C 2) (A 0 B 1 C 2 D 3) (A 0 B 1 C 2 D 3 E 4) (A 0 B 1 C 2 D 3 E 4 F 5)
    (A 0 B 1 C 2 D 3 E 4 F 5 G 6) (A 0 B 1 C 2 D 3 E 4 F 5 G 6 H 7)
}
