//! Makes a field into a value of its column's type. One that would lose something on the way is refused.

use std::borrow::Cow;
use std::str::FromStr;

use arrow_array::types::{Decimal128Type, DecimalType};
use jiff::civil::{Date, DateTime};
use jiff::fmt::temporal::Pieces;
use jiff::tz::Offset;
use wasmill_abi::tagged::{Reader, Token};
use wasmill_abi::{Field, json, text};
use wasmill_model::format::ColumnType;

use super::cells::Cell;
use crate::{Error, time};

/// Each item takes some tens of bytes while it is converted.
const MAX_LIST_BYTES: usize = 16 << 20;

/// A value of some column's type.
pub enum Value<'a> {
    Null,
    Bool(bool),
    Signed(i64),
    Unsigned(u64),
    Float(f64),
    Text(Cow<'a, [u8]>),
    /// Days, microseconds, or a decimal's digits.
    Ticks(i128),
    List(Vec<Value<'a>>),
}

/// Appends a cell as text, with lists and objects as JSON. Returns false for a null, which has none.
pub fn push_text(cell: &Cell, out: &mut Vec<u8>) -> Result<bool, Error> {
    let mut typed = Vec::new();
    let field = retyped(cell, &mut typed)?;
    match Reader::open(field)?.0 {
        Token::Null => return Ok(false),
        Token::Bytes(bytes) => out.extend_from_slice(bytes),
        Token::List | Token::Object => json::push_field(field, out)?,
        _ => text::push_field(field, out)?,
    }
    Ok(true)
}

/// A cell's field as its column's type has it, for the formats that are text. It may be written in `buffer`.
#[inline]
pub fn retyped<'a>(cell: &Cell<'a>, buffer: &'a mut Vec<u8>) -> Result<Field<'a>, Error> {
    let Some(kind) = cell.kind else { return Ok(cell.field) };
    match value_of(cell)? {
        Value::Text(Cow::Borrowed(text)) => Ok(Field::bytes(text)),
        value => {
            buffer.clear();
            value.push(kind, buffer);
            Ok(Field::tagged(buffer))
        }
    }
}

impl Value<'_> {
    /// Appends it as a tagged item. Dates, times and decimals are text there, each with one spelling.
    fn push(&self, kind: &ColumnType, out: &mut Vec<u8>) {
        match (self, kind) {
            (Value::Null, _) => Token::Null.push(out),
            (&Value::Bool(value), _) => Token::Bool(value).push(out),
            (&Value::Signed(value), _) => Token::integer(value).push(out),
            (&Value::Unsigned(value), _) => Token::Unsigned(value).push(out),
            (&Value::Float(value), _) => Token::Float(value).push(out),
            (Value::Text(text), _) => Token::Bytes(text).push(out),
            (&Value::Ticks(ticks), _) => {
                let text = match *kind {
                    ColumnType::Decimal { digits, scale } => Decimal128Type::format_decimal(ticks, digits, scale as i8),
                    ColumnType::Date => time::date(ticks as i64),
                    _ => time::stamp(ticks as i64, 6, *kind == ColumnType::Instant),
                };
                Token::Bytes(text.as_bytes()).push(out);
            }
            (Value::List(items), _) => {
                Token::List.push(out);
                items.iter().for_each(|it| it.push(if let ColumnType::List(item) = kind { item } else { kind }, out));
                Token::End.push(out);
            }
        }
    }
}

#[inline]
pub fn value_of<'a>(cell: &Cell<'a>) -> Result<Value<'a>, Error> {
    let kind = cell.kind.unwrap_or(&ColumnType::Binary);
    convert(cell.field, kind).ok_or_else(|| {
        let (value, name) = (text::excerpt(cell.field), String::from_utf8_lossy(&cell.name));
        let hint = match kind {
            ColumnType::String => "; it is not UTF-8, so give the input's --encoding, or make the column binary",
            ColumnType::Date => ", written as in 2030-01-31",
            ColumnType::Timestamp => ", written as in 2030-01-31T12:00:00",
            ColumnType::Decimal { .. } => "; a float is exact to 15 digits, so give any longer number as text",
            ColumnType::Instant => ", written as in 2030-01-31T12:00:00Z",
            ColumnType::List(_) => "; it takes a list of up to 16 MiB, and not text",
            _ => "",
        };
        Error::Unwritable(format!("wrote {value} in the column {name:?}, whose type is {kind}{hint}"))
    })
}

#[inline]
fn convert<'a>(field: Field<'a>, kind: &ColumnType) -> Option<Value<'a>> {
    let (token, mut rest) = Reader::open(field).ok()?;
    let text = || match token {
        Token::List | Token::Object => printed(field, json::push_field),
        _ => token.bytes().or_else(|| printed(field, text::push_field)),
    };
    Some(match (kind, token) {
        (_, Token::Null) => Value::Null,
        (ColumnType::Binary, _) => Value::Text(text()?),
        (ColumnType::String, _) => Value::Text(text().filter(|text| simdutf8::basic::from_utf8(text).is_ok())?),
        (_, Token::Bytes(text)) if text.trim_ascii().is_empty() => Value::Null,
        (ColumnType::Int64, Token::Unsigned(value)) => Value::Signed(value.try_into().ok()?),
        // It may have been rounded as it was read, and that is not to pass for exact.
        (ColumnType::Int64 | ColumnType::Uint64 | ColumnType::Decimal { .. }, Token::Float(value))
            if format!("{value:.14e}").parse() != Ok(value) =>
        {
            return None;
        }
        (ColumnType::Float64, Token::Float(value)) => Value::Float(value),
        (ColumnType::List(item), Token::List) if field.bytes.len() <= MAX_LIST_BYTES => {
            let items = std::iter::from_fn(|| (!rest.ends()).then(|| convert(rest.item().ok()?, item)));
            Value::List(items.collect::<Option<_>>()?)
        }
        (ColumnType::List(_), _) => return None,
        _ => parse(str::from_utf8(text()?.trim_ascii()).ok()?, kind)?,
    })
}

fn printed(
    field: Field,
    print: fn(Field, &mut Vec<u8>) -> Result<(), wasmill_abi::Malformed>,
) -> Option<Cow<'static, [u8]>> {
    let mut text = Vec::new();
    print(field, &mut text).ok().map(|()| text.into())
}

fn parse(text: &str, kind: &ColumnType) -> Option<Value<'static>> {
    Some(match *kind {
        ColumnType::Bool if matches!(text, "0" | "1") => Value::Bool(text == "1"),
        ColumnType::Bool => Value::Bool(text.to_ascii_lowercase().parse().ok()?),
        ColumnType::Int32 => Value::Signed(whole::<i32>(text)?.into()),
        ColumnType::Int64 => Value::Signed(whole(text)?),
        ColumnType::Uint64 => Value::Unsigned(whole(text)?),
        ColumnType::Float32 => {
            Value::Float(text.parse().ok().filter(|it: &f64| !it.is_finite() || (*it as f32).is_finite())?)
        }
        ColumnType::Float64 => Value::Float(text.parse().ok()?),
        ColumnType::Date | ColumnType::Timestamp | ColumnType::Instant => Value::Ticks(ticks(text, kind)?),
        ColumnType::Decimal { digits, scale } => {
            Value::Ticks(decimal(text, scale).filter(|it| it.unsigned_abs() < 10_u128.pow(digits.into()))?)
        }
        ColumnType::String | ColumnType::Binary | ColumnType::List(_) => return None,
    })
}

/// A float that is whole will do.
fn whole<T: FromStr + TryFrom<i128>>(text: &str) -> Option<T> {
    text.parse().ok().or_else(|| decimal(text, 0)?.try_into().ok())
}

/// The number times `10^scale`, if that is whole.
fn decimal(text: &str, scale: u8) -> Option<i128> {
    let (number, exponent) =
        text.split_once(['e', 'E']).map_or(Some((text, 0)), |(it, by)| Some((it, by.parse::<i16>().ok()?)))?;
    let (whole, fraction) = number.split_once('.').unwrap_or((number, ""));
    fraction.bytes().all(|byte| byte.is_ascii_digit()).then_some(())?;
    let digits: i128 = [whole, fraction].concat().parse().ok()?;
    match i32::from(scale) + i32::from(exponent) - i32::try_from(fraction.len()).ok()? {
        shift @ 0.. => digits.checked_mul(10_i128.checked_pow(shift as u32)?),
        shift => 10_i128.checked_pow(shift.unsigned_abs()).filter(|unit| digits % unit == 0).map(|unit| digits / unit),
    }
}

/// A time with no offset is in UTC. Digits past the microsecond are dropped.
fn ticks(text: &str, kind: &ColumnType) -> Option<i128> {
    let pieces = Pieces::parse(text.strip_suffix(" UTC").unwrap_or(text)).ok()?;
    let (time, epoch) =
        (DateTime::from_parts(pieces.date(), pieces.time().unwrap_or_default()), Date::new(1970, 1, 1).ok()?);
    let offset = pieces.to_numeric_offset().unwrap_or(Offset::UTC).seconds();
    let nanoseconds = time.duration_since(epoch.into()).as_nanos() - i128::from(offset) * 1_000_000_000;
    const DAY: i128 = 86_400_000_000_000;
    match kind {
        ColumnType::Date => (nanoseconds % DAY == 0).then_some(nanoseconds / DAY),
        _ => Some(nanoseconds.div_euclid(1000)),
    }
}
