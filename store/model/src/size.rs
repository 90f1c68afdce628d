//! Sizes and counts as people write them.

use std::fmt;
use std::str::FromStr;

use bytesize::ByteSize;
use serde::{Deserialize, Deserializer, Serialize, de};

/// A number of bytes. Written as a number, or with a unit: `500MB`, `1.5 GiB`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct Size(pub u64);

/// A setting that a file may give as a string or as a bare number, and that is parsed as its flag is.
#[derive(Deserialize)]
#[serde(untagged, expecting = "expected a string or a number")]
pub enum Spelled {
    /// A string.
    Text(String),
    /// A whole number.
    Whole(u64),
    /// Any other number.
    Float(f64),
    /// True or false.
    Bool(bool),
}

/// A whole number, shown with commas between its thousands.
#[derive(Clone, Copy, Debug)]
pub struct Count<T>(pub T);

/// `1 part`, or `1,024 parts`.
pub fn counted(count: u64, noun: &str) -> String {
    format!("{} {noun}{}", Count(count), if count == 1 { "" } else { "s" })
}

impl<T: Into<i128> + Copy> fmt::Display for Count<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (number, digits) = (self.0.into(), self.0.into().unsigned_abs().to_string());
        let groups = Vec::from_iter(digits.as_bytes().rchunks(3).rev().map(String::from_utf8_lossy));
        write!(f, "{}{}", if number < 0 { "-" } else { "" }, groups.join(","))
    }
}

impl Size {
    /// So many times 2²⁰ bytes.
    pub const fn mib(count: u64) -> Size {
        Size(count << 20)
    }

    /// With its unit, where that is exact.
    pub fn spelled(self) -> String {
        Some(self.to_string().replace(".0", "").replace(' ', ""))
            .filter(|text| text.parse() == Ok(self))
            .unwrap_or(self.0.to_string())
    }
}

impl Spelled {
    /// Deserialises any type that has a flag's parser.
    pub fn parse<'de, T: FromStr<Err: fmt::Display>, D: Deserializer<'de>>(from: D) -> Result<T, D::Error> {
        // A format that does not describe itself holds what `Display` wrote.
        let text =
            if from.is_human_readable() { Spelled::deserialize(from)?.to_string() } else { String::deserialize(from)? };
        text.parse().map_err(de::Error::custom)
    }
}

impl fmt::Display for Spelled {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Spelled::Text(text) => text.fmt(f),
            Spelled::Whole(number) => number.fmt(f),
            Spelled::Float(number) => number.fmt(f),
            Spelled::Bool(value) => value.fmt(f),
        }
    }
}

impl FromStr for Size {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Size, Self::Err> {
        text.parse().map(|ByteSize(bytes)| Size(bytes)).map_err(|_| "expected a size, such as 512MiB or 2GB")
    }
}

impl fmt::Display for Size {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        ByteSize(self.0).fmt(f)
    }
}

impl<'de> Deserialize<'de> for Size {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Size, D::Error> {
        if from.is_human_readable() { Spelled::parse(from) } else { u64::deserialize(from).map(Size) }
    }
}

/// Has types be stored as they are written, and read as their flags are.
#[macro_export]
macro_rules! stored_as_spelled {
    ($($setting:ty),*) => {$(
        impl serde::Serialize for $setting {
            fn serialize<S: serde::Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
                to.collect_str(self)
            }
        }

        impl<'de> serde::Deserialize<'de> for $setting {
            fn deserialize<D: serde::Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
                $crate::Spelled::parse(from)
            }
        }
    )*};
}
