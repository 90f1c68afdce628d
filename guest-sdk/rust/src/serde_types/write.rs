//! The serializer: structs, tuples and sequences become lists, and maps lists of pairs.

use serde::Serialize;
use serde::ser::{self, Error as _};
use wasmill_abi::tagged::Writer;

use super::Refusal;
use crate::Encode;

pub struct Items<'w, 'b>(pub &'w mut Writer<'b>);

type Done = Result<(), Refusal>;

impl Items<'_, '_> {
    fn list(self) -> Result<Self, Refusal> {
        self.0.list();
        Ok(self)
    }

    fn item<T: Serialize + ?Sized>(&mut self, value: &T) -> Done {
        value.serialize(Items(self.0))
    }
}

macro_rules! as_encoded {
    ($($method:ident $type:ty,)*) => {$(
        fn $method(self, value: $type) -> Done {
            value.encode(self.0);
            Ok(())
        }
    )*};
}

impl ser::Serializer for Items<'_, '_> {
    type Ok = ();
    type Error = Refusal;
    type SerializeSeq = Self;
    type SerializeTuple = Self;
    type SerializeTupleStruct = Self;
    type SerializeTupleVariant = Self;
    type SerializeMap = Self;
    type SerializeStruct = Self;
    type SerializeStructVariant = Self;

    as_encoded! {
        serialize_bool bool, serialize_char char, serialize_str &str, serialize_bytes &[u8],
        serialize_i8 i8, serialize_i16 i16, serialize_i32 i32, serialize_i64 i64, serialize_f32 f32,
        serialize_u8 u8, serialize_u16 u16, serialize_u32 u32, serialize_u64 u64, serialize_f64 f64,
    }

    fn serialize_unit(self) -> Done {
        self.0.null();
        Ok(())
    }

    fn serialize_none(self) -> Done {
        self.serialize_unit()
    }

    fn serialize_some<T: Serialize + ?Sized>(self, value: &T) -> Done {
        crate::encode::some(self.0, |out| value.serialize(Items(out)))
    }

    fn serialize_unit_struct(self, _: &str) -> Done {
        self.serialize_unit()
    }

    fn serialize_unit_variant(self, name: &'static str, index: u32, variant: &'static str) -> Done {
        self.serialize_newtype_variant(name, index, variant, &())
    }

    fn serialize_newtype_struct<T: Serialize + ?Sized>(self, _: &str, value: &T) -> Done {
        value.serialize(self)
    }

    fn serialize_newtype_variant<T: Serialize + ?Sized>(self, _: &str, index: u32, variant: &str, value: &T) -> Done {
        self.0.variant(index, variant);
        value.serialize(self)
    }

    fn serialize_seq(self, _: Option<usize>) -> Result<Self, Refusal> {
        self.list()
    }

    fn serialize_tuple(self, _: usize) -> Result<Self, Refusal> {
        self.list()
    }

    fn serialize_tuple_struct(self, _: &str, _: usize) -> Result<Self, Refusal> {
        self.list()
    }

    fn serialize_tuple_variant(self, _: &str, index: u32, variant: &str, _: usize) -> Result<Self, Refusal> {
        self.0.variant(index, variant);
        self.list()
    }

    fn serialize_map(self, _: Option<usize>) -> Result<Self, Refusal> {
        self.list()
    }

    fn serialize_struct(self, _: &str, _: usize) -> Result<Self, Refusal> {
        self.list()
    }

    fn serialize_struct_variant(
        self,
        name: &'static str,
        index: u32,
        variant: &'static str,
        len: usize,
    ) -> Result<Self, Refusal> {
        self.serialize_tuple_variant(name, index, variant, len)
    }
}

macro_rules! lists {
    ($($compound:ident { $($methods:tt)* })*) => {$(
        impl ser::$compound for Items<'_, '_> {
            type Ok = ();
            type Error = Refusal;

            $($methods)*

            fn end(self) -> Done {
                self.0.end();
                Ok(())
            }
        }
    )*};
}

macro_rules! item {
    ($method:ident) => {
        fn $method<T: Serialize + ?Sized>(&mut self, value: &T) -> Done {
            self.item(value)
        }
    };
    (named $method:ident) => {
        fn $method<T: Serialize + ?Sized>(&mut self, _: &str, value: &T) -> Done {
            self.item(value)
        }

        fn skip_field(&mut self, name: &str) -> Done {
            Err(Refusal::custom(format!("fields are kept by position, so `{name}` cannot be skipped")))
        }
    };
}

lists! {
    SerializeSeq { item!(serialize_element); }
    SerializeTuple { item!(serialize_element); }
    SerializeTupleStruct { item!(serialize_field); }
    SerializeTupleVariant { item!(serialize_field); }
    SerializeStruct { item!(named serialize_field); }
    SerializeStructVariant { item!(named serialize_field); }
    SerializeMap {
        fn serialize_key<T: Serialize + ?Sized>(&mut self, key: &T) -> Done {
            self.0.list();
            self.item(key)
        }

        fn serialize_value<T: Serialize + ?Sized>(&mut self, value: &T) -> Done {
            self.item(value)?;
            self.0.end();
            Ok(())
        }
    }
}
