//! Carries any serde type in the tagged encoding.

mod read;
mod write;

use std::fmt;

pub(crate) use read::from_fields;
use serde::{Deserialize, Serialize};
use wasmill_abi::tagged::{Reader, Token, Writer};

use crate::{Decode, Encode, Result, host};

/// Makes a key or a value of any type that serde can handle.
///
/// It sorts as `#[derive(Ord)]` would: a struct by its fields in turn, an enum by its variants.
/// Serde knows nothing of a hand-written `Ord`, or of a `Reverse` within the type.
/// Fields are kept by position, so none may be skipped when it is written.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Serde<T>(pub T);

impl<T: Serialize> Encode for Serde<T> {
    fn encode(&self, out: &mut Writer) {
        if let Err(error) = self.0.serialize(write::Items(out)) {
            host::fail(&format!("cannot emit a {}: {error}", std::any::type_name::<T>()));
        }
    }
}

impl<'a, T: Deserialize<'a>> Decode<'a> for Serde<T> {
    fn decode(first: Token<'a>, rest: &mut Reader<'a>) -> Result<Self> {
        T::deserialize(read::Item { first, rest, is_cell: false }).map(Serde).map_err(|Refusal(error)| error)
    }
}

#[derive(Debug)]
pub struct Refusal(crate::Error);

impl fmt::Display for Refusal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

impl std::error::Error for Refusal {}

impl From<wasmill_abi::Malformed> for Refusal {
    fn from(error: wasmill_abi::Malformed) -> Self {
        Refusal(error.into())
    }
}

impl serde::ser::Error for Refusal {
    fn custom<T: fmt::Display>(message: T) -> Self {
        Refusal(message.to_string().into())
    }
}

impl serde::de::Error for Refusal {
    fn custom<T: fmt::Display>(message: T) -> Self {
        serde::ser::Error::custom(message)
    }
}
