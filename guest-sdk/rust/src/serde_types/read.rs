//! The deserializer: the reverse of [`write`](super::write).

use serde::de::{self, DeserializeSeed, IntoDeserializer, Visitor};
use wasmill_abi::Field;
use wasmill_abi::tagged::{Reader, Token, unescape};

use super::Refusal;
use crate::decode::{end_of_list, mismatch};
use crate::{Decode, Text};

pub struct Item<'r, 'a> {
    pub first: Token<'a>,
    pub rest: &'r mut Reader<'a>,
    /// In a row, empty text is how CSV says that there is no value.
    pub is_cell: bool,
}

/// The items of an open list.
struct List<'r, 'a> {
    rest: &'r mut Reader<'a>,
    ended: bool,
}

/// The members of an open object.
struct Members<'r, 'a>(&'r mut Reader<'a>);

/// The fields of a row, and the one whose name has just been read.
struct Fields<'a, I>(I, (Text<'a>, Field<'a>));

/// Reads a struct or a map from a row's fields.
pub fn from_fields<'a, T: de::Deserialize<'a>>(
    fields: impl Iterator<Item = (Text<'a>, Field<'a>)>,
) -> crate::Result<T> {
    let fields = Fields(fields, (Text::default(), Field::ABSENT));
    T::deserialize(de::value::MapAccessDeserializer::new(fields)).map_err(|Refusal(error)| error)
}

/// Each may be text, as all of CSV's fields are.
macro_rules! parsed {
    ($($method:ident $visit:ident $type:ty,)*) => {$(
        fn $method<V: Visitor<'a>>(self, visitor: V) -> Result<V::Value, Refusal> {
            match self.first {
                Token::Bytes(_) => visitor.$visit(<$type>::decode(self.first, self.rest).map_err(Refusal)?),
                _ => self.deserialize_any(visitor),
            }
        }
    )*};
}

impl<'r, 'a> Item<'r, 'a> {
    fn next(rest: &'r mut Reader<'a>) -> Result<Self, Refusal> {
        Ok(Item { first: rest.token()?, rest, is_cell: false })
    }

    fn list<T>(self, visit: impl FnOnce(&mut List<'_, 'a>) -> Result<T, Refusal>) -> Result<T, Refusal> {
        if !matches!(self.first, Token::List) {
            return Err(Refusal(mismatch("a list", self.first)));
        }
        let mut list = List { rest: self.rest, ended: false };
        let value = visit(&mut list)?;
        if !list.ended {
            end_of_list(list.rest).map_err(Refusal)?;
        }
        Ok(value)
    }
}

impl<'a> List<'_, 'a> {
    fn next(&mut self) -> Result<Option<Item<'_, 'a>>, Refusal> {
        if self.ended {
            return Ok(None);
        }
        let item = Item::next(self.rest)?;
        self.ended = matches!(item.first, Token::End);
        Ok((!self.ended).then_some(item))
    }
}

impl<'a> de::Deserializer<'a> for Item<'_, 'a> {
    type Error = Refusal;

    fn deserialize_any<V: Visitor<'a>>(self, visitor: V) -> Result<V::Value, Refusal> {
        match self.first {
            Token::Null => visitor.visit_unit(),
            Token::Bool(value) => visitor.visit_bool(value),
            Token::Unsigned(value) => visitor.visit_u64(value),
            Token::Negative(value) => visitor.visit_i64(value),
            Token::Float(value) => visitor.visit_f64(value),
            Token::Bytes(bytes) => match str::from_utf8(bytes) {
                Ok(text) => visitor.visit_borrowed_str(text),
                Err(_) => visitor.visit_borrowed_bytes(bytes),
            },
            Token::Escaped(bytes) => match String::from_utf8(unescape(bytes).collect()) {
                Ok(text) => visitor.visit_string(text),
                Err(error) => visitor.visit_byte_buf(error.into_bytes()),
            },
            Token::List => self.list(|list| visitor.visit_seq(list)),
            Token::Object => visitor.visit_map(Members(self.rest)),
            Token::Variant => visitor.visit_enum(self),
            Token::End | Token::Reversed(_) => Err(Refusal(mismatch("an item", self.first))),
        }
    }

    fn deserialize_option<V: Visitor<'a>>(self, visitor: V) -> Result<V::Value, Refusal> {
        let is_none = matches!(self.first, Token::Null) || self.is_cell && self.first == Token::Bytes(b"");
        if is_none { visitor.visit_none() } else { visitor.visit_some(self) }
    }

    fn deserialize_newtype_struct<V: Visitor<'a>>(self, _: &str, visitor: V) -> Result<V::Value, Refusal> {
        visitor.visit_newtype_struct(self)
    }

    fn deserialize_map<V: Visitor<'a>>(self, visitor: V) -> Result<V::Value, Refusal> {
        match self.first {
            Token::Object => self.deserialize_any(visitor),
            _ => self.list(|list| visitor.visit_map(list)),
        }
    }

    fn deserialize_enum<V: Visitor<'a>>(self, _: &str, _: &[&str], visitor: V) -> Result<V::Value, Refusal> {
        match self.first {
            Token::Bytes(name) => visitor.visit_enum(String::from_utf8_lossy(name).into_deserializer()),
            _ => self.deserialize_any(visitor),
        }
    }

    parsed! {
        deserialize_bool visit_bool bool, deserialize_f32 visit_f32 f32, deserialize_f64 visit_f64 f64,
        deserialize_i8 visit_i8 i8, deserialize_i16 visit_i16 i16, deserialize_i32 visit_i32 i32,
        deserialize_u8 visit_u8 u8, deserialize_u16 visit_u16 u16, deserialize_u32 visit_u32 u32,
        deserialize_i64 visit_i64 i64, deserialize_u64 visit_u64 u64,
    }

    serde::forward_to_deserialize_any! {
        <V: Visitor<'a>>
        char str string bytes byte_buf unit unit_struct seq tuple tuple_struct struct identifier ignored_any
    }
}

impl<'a> de::SeqAccess<'a> for List<'_, 'a> {
    type Error = Refusal;

    fn next_element_seed<S: DeserializeSeed<'a>>(&mut self, seed: S) -> Result<Option<S::Value>, Refusal> {
        self.next()?.map(|item| seed.deserialize(item)).transpose()
    }
}

impl<'a> de::MapAccess<'a> for List<'_, 'a> {
    type Error = Refusal;

    fn next_key_seed<S: DeserializeSeed<'a>>(&mut self, seed: S) -> Result<Option<S::Value>, Refusal> {
        let Some(pair) = self.next()? else { return Ok(None) };
        if !matches!(pair.first, Token::List) {
            return Err(Refusal(mismatch("a key and a value", pair.first)));
        }
        seed.deserialize(Item::next(pair.rest)?).map(Some)
    }

    fn next_value_seed<S: DeserializeSeed<'a>>(&mut self, seed: S) -> Result<S::Value, Refusal> {
        let value = seed.deserialize(Item::next(self.rest)?)?;
        end_of_list(self.rest).map_err(Refusal)?;
        Ok(value)
    }
}

impl<'a> de::MapAccess<'a> for Members<'_, 'a> {
    type Error = Refusal;

    fn next_key_seed<S: DeserializeSeed<'a>>(&mut self, seed: S) -> Result<Option<S::Value>, Refusal> {
        (!self.0.ends()).then(|| self.next_value_seed(seed)).transpose()
    }

    fn next_value_seed<S: DeserializeSeed<'a>>(&mut self, seed: S) -> Result<S::Value, Refusal> {
        seed.deserialize(Item::next(self.0)?)
    }
}

impl<'a, I: Iterator<Item = (Text<'a>, Field<'a>)>> de::MapAccess<'a> for Fields<'a, I> {
    type Error = Refusal;

    fn next_key_seed<S: DeserializeSeed<'a>>(&mut self, seed: S) -> Result<Option<S::Value>, Refusal> {
        let Some(next) = self.0.next() else { return Ok(None) };
        self.1 = next;
        let first = Token::Bytes(next.0.as_bytes());
        seed.deserialize(Item { first, rest: &mut Reader::default(), is_cell: false }).map(Some)
    }

    fn next_value_seed<S: DeserializeSeed<'a>>(&mut self, seed: S) -> Result<S::Value, Refusal> {
        let (name, (first, mut rest)) = (self.1.0, Reader::open(self.1.1)?);
        let read = seed.deserialize(Item { first, rest: &mut rest, is_cell: true });
        read.map_err(|error| de::Error::custom(format_args!("the field {name:?}: {error}")))
    }
}

impl<'a> de::EnumAccess<'a> for Item<'_, 'a> {
    type Error = Refusal;
    type Variant = Self;

    fn variant_seed<S: DeserializeSeed<'a>>(self, seed: S) -> Result<(S::Value, Self), Refusal> {
        let (_index, name) = (self.rest.token()?, self.rest.token()?);
        let name = name.bytes().ok_or_else(|| Refusal(mismatch("a variant's name", name)))?;
        let variant = seed.deserialize(IntoDeserializer::<Refusal>::into_deserializer(&*name))?;
        Ok((variant, Item::next(self.rest)?))
    }
}

impl<'a> de::VariantAccess<'a> for Item<'_, 'a> {
    type Error = Refusal;

    fn unit_variant(self) -> Result<(), Refusal> {
        de::Deserialize::deserialize(self)
    }

    fn newtype_variant_seed<S: DeserializeSeed<'a>>(self, seed: S) -> Result<S::Value, Refusal> {
        seed.deserialize(self)
    }

    fn tuple_variant<V: Visitor<'a>>(self, _: usize, visitor: V) -> Result<V::Value, Refusal> {
        self.list(|list| visitor.visit_seq(list))
    }

    fn struct_variant<V: Visitor<'a>>(self, fields: &[&str], visitor: V) -> Result<V::Value, Refusal> {
        self.tuple_variant(fields.len(), visitor)
    }
}
