//! The arithmetic of the native combiners, for the engine and for the SDK's test runs alike.

use std::cmp::Ordering;
use std::fmt;

use crate::tagged::{ONE_BYTE, Reader, Token, Writer};
use crate::{Field, Kind, Span};

/// A value that a native combiner works on.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Number {
    /// An integer.
    Int(i64),
    /// An integer above `i64::MAX`.
    Large(u64),
    /// A float. Combined with an integer, it gives a float.
    Float(f64),
}

/// How two numbers become one.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fold {
    /// Their sum.
    Sum,
    /// The smaller.
    Min,
    /// The larger, where NaN is above every number.
    Max,
}

/// A sum has left the range of 64-bit integers, or of finite floats.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Overflow;

impl Number {
    /// The number that a field holds, tagged or as decimal text.
    #[inline(always)]
    pub fn read(field: Field) -> Option<Number> {
        match *field.bytes {
            // Most are small counts.
            [ONE_BYTE, value] if field.kind == Kind::Tagged => Some(Number::Int(value.into())),
            [tag, high, low] if field.kind == Kind::Tagged && tag == ONE_BYTE + 1 => {
                Some(Number::Int(u16::from_be_bytes([high, low]).into()))
            }
            [tag, high, middle, low] if field.kind == Kind::Tagged && tag == ONE_BYTE + 2 => {
                Some(Number::Int(u32::from_be_bytes([0, high, middle, low]).into()))
            }
            _ => Number::read_any(field),
        }
    }

    #[inline(never)]
    fn read_any(field: Field) -> Option<Number> {
        match Reader::open(field).ok().filter(|(_, rest)| rest.is_done())?.0 {
            Token::Unsigned(value) => Number::integer(value.into()).ok(),
            Token::Negative(value) => Some(Number::Int(value)),
            Token::Float(value) => Some(Number::Float(value)),
            Token::Bytes(text) => Number::parse(text),
            _ => None,
        }
    }

    /// Appends the number to `bytes` as a tagged field, and returns where.
    #[inline(always)]
    pub(crate) fn push(self, bytes: &mut Vec<u8>) -> Span {
        let at = bytes.len();
        bytes.extend_from_slice(&[0; Writer::SLACK]);
        let mut writer = Writer::new(bytes, at);
        writer.ordered = false;
        match self {
            Number::Int(value) => writer.signed(value),
            Number::Large(value) => writer.unsigned(value),
            Number::Float(value) => writer.float(value),
        }
        Span::new(at, writer.at() - at, Kind::Tagged)
    }

    fn parse(text: &[u8]) -> Option<Number> {
        let text = str::from_utf8(text).ok()?.trim_ascii();
        match text.parse() {
            Ok(integer) => Number::integer(integer).ok(),
            Err(_) => text.parse().ok().map(Number::Float),
        }
    }

    #[inline]
    fn integer(value: i128) -> Result<Number, Overflow> {
        let large = |_| u64::try_from(value).map(Number::Large).map_err(|_| Overflow);
        i64::try_from(value).map(Number::Int).or_else(large)
    }

    fn exact(self) -> Option<i128> {
        match self {
            Number::Int(value) => Some(value.into()),
            Number::Large(value) => Some(value.into()),
            Number::Float(_) => None,
        }
    }

    fn rounded(self) -> f64 {
        match self {
            Number::Int(value) => value as f64,
            Number::Large(value) => value as f64,
            Number::Float(value) if value.is_nan() => f64::NAN.copysign(1.0),
            Number::Float(value) => value,
        }
    }
}

impl Fold {
    /// Folds `next` into `so_far`.
    #[inline(always)]
    pub fn apply(self, so_far: Number, next: Number) -> Result<Number, Overflow> {
        match (self, so_far, next) {
            (Fold::Sum, Number::Int(a), Number::Int(b)) if let Some(sum) = a.checked_add(b) => Ok(Number::Int(sum)),
            (Fold::Min, Number::Int(a), Number::Int(b)) => Ok(Number::Int(a.min(b))),
            (Fold::Max, Number::Int(a), Number::Int(b)) => Ok(Number::Int(a.max(b))),
            (Fold::Sum, Number::Float(a), Number::Float(b)) if (a + b).is_finite() => Ok(Number::Float(a + b)),
            _ => self.apply_widely(so_far, next),
        }
    }

    #[inline(never)]
    fn apply_widely(self, so_far: Number, next: Number) -> Result<Number, Overflow> {
        let exact = so_far.exact().zip(next.exact());
        let (a, b) = (so_far.rounded(), next.rounded());
        let order = exact.map_or_else(|| a.total_cmp(&b), |(a, b)| a.cmp(&b));
        match (self, exact) {
            (Fold::Sum, Some((a, b))) => Number::integer(a + b),
            (Fold::Sum, None) if a.is_finite() && b.is_finite() && !(a + b).is_finite() => Err(Overflow),
            (Fold::Sum, None) => Ok(Number::Float(a + b)),
            (Fold::Min, _) => Ok(if order == Ordering::Greater { next } else { so_far }),
            (Fold::Max, _) => Ok(if order == Ordering::Less { next } else { so_far }),
        }
    }
}

impl fmt::Display for Overflow {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("the sum overflows 64 bits")
    }
}

impl std::error::Error for Overflow {}

#[cfg(test)]
mod tests {
    use super::Number::*;
    use super::*;

    #[test]
    fn sums_are_exact_or_an_error() {
        assert_eq!(Fold::Sum.apply(Int(i64::MAX), Int(1)), Ok(Large(1 << 63)));
        assert_eq!(Fold::Sum.apply(Large(1 << 63), Int(-1)), Ok(Int(i64::MAX)));
        assert_eq!(Fold::Sum.apply(Large(u64::MAX), Int(1)), Err(Overflow));
        assert_eq!(Fold::Sum.apply(Int(i64::MIN), Int(-1)), Err(Overflow));
        assert_eq!(Fold::Sum.apply(Float(f64::MAX), Float(f64::MAX)), Err(Overflow));
        assert_eq!(Fold::Sum.apply(Int(1), Float(0.5)), Ok(Float(1.5)));
    }

    #[test]
    fn extremes_compare_across_types() {
        assert_eq!(Fold::Max.apply(Large(u64::MAX - 1), Large(u64::MAX)), Ok(Large(u64::MAX)));
        assert_eq!(Fold::Min.apply(Large(u64::MAX), Int(-3)), Ok(Int(-3)));
        assert_eq!(Fold::Min.apply(Float(-f64::NAN), Int(2)), Ok(Int(2)));
    }

    #[test]
    fn text_is_read_as_a_number() {
        let read = |text: &str| Number::read(Field::bytes(text.as_bytes()));
        assert_eq!([read(" -12"), read("1e3"), read("x"), read("")], [Some(Int(-12)), Some(Float(1e3)), None, None]);
    }
}
