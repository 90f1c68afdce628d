//! What a key or a value can be read back as.

use std::any::type_name;
use std::borrow::Cow;
use std::cmp::Reverse;

use wasmill_abi::tagged::{Reader, Token, unreverse};
use wasmill_abi::{Field, Kind};

use crate::{Error, Result, Sorted, SortedBy, Text};

/// A type that can be read from what [`Encode`](crate::Encode) wrote.
///
/// Numbers can also be read from text, such as a stream module writes.
#[diagnostic::on_unimplemented(note = "read a serde type as `Serde<…>`")]
pub trait Decode<'a>: Sized {
    /// Reads the item that opens with `first`.
    fn decode(first: Token<'a>, rest: &mut Reader<'a>) -> Result<Self>;

    /// Reads text that has other bytes after it, which makes a number quicker to parse.
    #[doc(hidden)]
    #[inline(always)]
    fn from_text(text: Text<'a>) -> Result<Self> {
        Self::decode(Token::Bytes(text.as_bytes()), &mut Reader::default())
    }

    /// Reads the tagged item that opens `bytes`, if that is quickly done: it is an integer from zero up, and fits.
    #[doc(hidden)]
    #[inline(always)]
    fn from_unsigned(_bytes: &[u8]) -> Option<Self> {
        None
    }

    /// Bytes as a list of `Self`, which lets `Vec<u8>` differ from other lists.
    #[doc(hidden)]
    fn bytes_as_vec(_: Cow<[u8]>) -> Option<Vec<Self>> {
        None
    }
}

/// What a reducer can take a value as: any [`Decode`], or a [`Sorted`] or [`SortedBy`].
pub trait FromValue<'a>: Sized {
    /// Reads a whole field.
    #[doc(hidden)]
    fn from_value(field: Field<'a>) -> Result<Self>;
}

impl<'a, T: Decode<'a>> FromValue<'a> for T {
    #[inline(always)]
    fn from_value(field: Field<'a>) -> Result<T> {
        let (first, mut rest) = Reader::open(field)?;
        T::decode(first, &mut rest)
    }
}

impl<'a, V: Decode<'a>> FromValue<'a> for Sorted<V> {
    #[inline(always)]
    fn from_value(field: Field<'a>) -> Result<Self> {
        SortedBy::from_value(field).map(|SortedBy(value, ())| Sorted(value))
    }
}

impl<'a, K: Decode<'a>, V: Decode<'a>> FromValue<'a> for SortedBy<K, V> {
    #[inline(always)]
    fn from_value(field: Field<'a>) -> Result<Self> {
        if field.kind != Kind::Sorted {
            return Err("expected a sorted value, and found one that was emitted with no secondary key".into());
        }
        let (secondary, value) = field.split_sorted()?;
        Ok(SortedBy(K::from_value(secondary)?, V::from_value(value)?))
    }
}

impl Decode<'_> for () {
    #[inline]
    fn decode(first: Token, _: &mut Reader) -> Result {
        if matches!(first, Token::Null) { Ok(()) } else { Err(mismatch("no value", first)) }
    }
}

impl Decode<'_> for bool {
    #[inline]
    fn decode(first: Token, _: &mut Reader) -> Result<bool> {
        match first {
            Token::Bool(value) => Ok(value),
            // A spreadsheet writes TRUE, and Python True.
            Token::Bytes(text) => Text::new(&text.to_ascii_lowercase()).parse(),
            _ => Err(mismatch("bool", first)),
        }
    }
}

macro_rules! integers {
    ($($integer:ty { $($more:tt)* })*) => {$(
        impl Decode<'_> for $integer {
            #[inline(always)]
            fn decode(first: Token, _: &mut Reader) -> Result<Self> {
                match first {
                    Token::Unsigned(value) if let Some(value) = narrow(value) => Ok(value),
                    Token::Negative(value) if let Some(value) = narrow(value) => Ok(value),
                    Token::Bytes(text) => Text::new(text).parse(),
                    _ => Err(mismatch(type_name::<Self>(), first)),
                }
            }

            #[inline(always)]
            fn from_text(text: Text) -> Result<Self> {
                text.parse()
            }

            #[inline(always)]
            fn from_unsigned(bytes: &[u8]) -> Option<Self> {
                narrow(Reader::unsigned(bytes)?)
            }

            $($more)*
        }
    )*};
}

integers! {
    u8 {
        fn bytes_as_vec(bytes: Cow<[u8]>) -> Option<Vec<u8>> {
            Some(bytes.into_owned())
        }
    }
    u16 {} u32 {} u64 {} usize {} i8 {} i16 {} i32 {} i64 {} isize {}
}

impl Decode<'_> for f64 {
    #[inline]
    fn decode(first: Token, _: &mut Reader) -> Result<f64> {
        match first {
            Token::Float(value) => Ok(value),
            Token::Unsigned(value) => Ok(value as f64),
            Token::Negative(value) => Ok(value as f64),
            Token::Bytes(text) => Text::new(text).parse(),
            _ => Err(mismatch("a float", first)),
        }
    }
}

impl<'a> Decode<'a> for f32 {
    fn decode(first: Token<'a>, rest: &mut Reader<'a>) -> Result<f32> {
        f64::decode(first, rest).map(|value| value as f32)
    }
}

impl<'a> Decode<'a> for &'a [u8] {
    #[inline(always)]
    fn decode(first: Token<'a>, _: &mut Reader<'a>) -> Result<Self> {
        match first {
            Token::Bytes(bytes) => Ok(bytes),
            Token::Escaped(_) => Err("part of a key holds a zero byte; read it as a String or a Vec<u8>".into()),
            _ => Err(mismatch("text", first)),
        }
    }
}

impl<'a> Decode<'a> for Text<'a> {
    #[inline(always)]
    fn decode(first: Token<'a>, rest: &mut Reader<'a>) -> Result<Self> {
        <&[u8]>::decode(first, rest).map(Text::new)
    }

    #[inline(always)]
    fn from_text(text: Text<'a>) -> Result<Self> {
        Ok(text)
    }
}

impl<'a> Decode<'a> for &'a str {
    #[inline]
    fn decode(first: Token<'a>, rest: &mut Reader<'a>) -> Result<Self> {
        Text::decode(first, rest)?.to_str()
    }
}

impl Decode<'_> for String {
    fn decode(first: Token, _: &mut Reader) -> Result<String> {
        let bytes = first.bytes().ok_or_else(|| mismatch("text", first))?;
        Text::new(&bytes).to_str().map(str::to_owned)
    }
}

impl<'a> Decode<'a> for char {
    fn decode(first: Token<'a>, rest: &mut Reader<'a>) -> Result<char> {
        Ok(String::decode(first, rest)?.parse()?)
    }
}

impl<'a, T: Decode<'a>> Decode<'a> for Option<T> {
    #[inline]
    fn decode(first: Token<'a>, rest: &mut Reader<'a>) -> Result<Self> {
        if matches!(first, Token::Null) { Ok(None) } else { T::decode(first, rest).map(Some) }
    }

    #[inline(always)]
    fn from_text(text: Text<'a>) -> Result<Self> {
        T::from_text(text).map(Some)
    }

    #[inline(always)]
    fn from_unsigned(bytes: &[u8]) -> Option<Self> {
        T::from_unsigned(bytes).map(Some)
    }
}

impl<T: for<'a> Decode<'a>> Decode<'_> for Reverse<T> {
    fn decode(first: Token, _: &mut Reader) -> Result<Self> {
        let Token::Reversed(bytes) = first else { return Err(mismatch("a `Reverse`", first)) };
        T::from_value(Field::tagged(&unreverse(bytes))).map(Reverse)
    }
}

impl<'a, T: Decode<'a>> Decode<'a> for Vec<T> {
    fn decode(first: Token<'a>, rest: &mut Reader<'a>) -> Result<Self> {
        if !matches!(first, Token::List) {
            return first.bytes().and_then(T::bytes_as_vec).ok_or_else(|| mismatch("a list", first));
        }
        let mut items = Vec::new();
        loop {
            match rest.token()? {
                Token::End => return Ok(items),
                token => items.push(T::decode(token, rest)?),
            }
        }
    }
}

impl<'a, T: Decode<'a>, const N: usize> Decode<'a> for [T; N] {
    fn decode(first: Token<'a>, rest: &mut Reader<'a>) -> Result<Self> {
        let items = Vec::decode(first, rest)?;
        items.try_into().map_err(|items: Vec<T>| format!("expected {N} items, and found {}", items.len()).into())
    }
}

macro_rules! tuples {
    ($(($($item:ident)+))*) => {$(
        impl<'a, $($item: Decode<'a>),+> Decode<'a> for ($($item,)+) {
            #[inline(always)]
            fn decode(first: Token<'a>, rest: &mut Reader<'a>) -> Result<Self> {
                if !matches!(first, Token::List) {
                    return Err(mismatch("a tuple", first));
                }
                let tuple = ($($item::decode(rest.token()?, rest)?,)+);
                end_of_list(rest).map(|()| tuple)
            }
        }
    )*};
}

tuples!((A)(A B)(A B C)(A B C D)(A B C D E)(A B C D E F)(A B C D E F G)(A B C D E F G H));

#[inline(always)]
fn narrow<T: TryFrom<Wide>, Wide>(value: Wide) -> Option<T> {
    T::try_from(value).ok()
}

#[inline]
pub(crate) fn end_of_list(rest: &mut Reader) -> Result {
    match rest.token()? {
        Token::End => Ok(()),
        token => Err(mismatch("the end of the tuple", token)),
    }
}

#[cold]
pub(crate) fn mismatch(wanted: &str, found: Token) -> Error {
    let found = match found {
        Token::Null => "no value".to_owned(),
        Token::Bool(value) => value.to_string(),
        Token::Unsigned(value) => format!("the integer {value}"),
        Token::Negative(value) => format!("the integer {value}"),
        Token::Float(value) => format!("the float {value}"),
        Token::Bytes(_) | Token::Escaped(_) => "text".to_owned(),
        Token::List => "a list or tuple".to_owned(),
        Token::Object => "an object".to_owned(),
        Token::End => "the end of the tuple".to_owned(),
        Token::Variant => "an enum".to_owned(),
        Token::Reversed(_) => "a `Reverse`".to_owned(),
    };
    format!("expected {wanted}, and found {found}").into()
}
