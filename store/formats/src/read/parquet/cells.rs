//! Arrow's arrays as the cells of rows.

use std::fmt::Write;
use std::ops::Range;

use arrow_array::cast::AsArray;
use arrow_array::types::{self as kinds, ArrowPrimitiveType, ByteViewType};
use arrow_array::{Array, ArrayRef, GenericByteViewArray};
use arrow_schema::{DataType, TimeUnit};
use wasmill_abi::tagged::{Token, Writer};
use wasmill_abi::{Kind, Span};

use crate::read::float32;
use crate::time;

pub struct Column<'a> {
    pub array: &'a ArrayRef,
    pub is_uuid: bool,
}

/// One of a table's spans.
type Cell = [u8; Span::SIZE];

impl Column<'_> {
    /// Adds these rows' values to `bytes`, and points the cells at them. It stops once there are more than `most`.
    ///
    /// The error is a type that no cell can hold.
    pub fn fill<'c>(
        &self,
        rows: Range<usize>,
        cells: impl Iterator<Item = &'c mut Cell>,
        bytes: &mut Vec<u8>,
        most: usize,
    ) -> Result<(), DataType> {
        match self.array.nulls().filter(|nulls| nulls.null_count() > 0) {
            None => self.fill_valid(rows.clone().zip(cells), rows, bytes, most),
            Some(nulls) => {
                self.fill_valid(rows.clone().zip(cells).filter(|(row, _)| nulls.is_valid(*row)), rows, bytes, most)
            }
        }
    }

    fn fill_valid<'c>(
        &self,
        cells: impl Iterator<Item = (usize, &'c mut Cell)>,
        rows: Range<usize>,
        bytes: &mut Vec<u8>,
        most: usize,
    ) -> Result<(), DataType> {
        let (array, count) = (self.array, rows.len());
        match array.data_type() {
            DataType::Utf8 => {
                let (ends, text) = (array.as_string::<i32>().value_offsets(), array.as_string::<i32>().value_data());
                let (at, first) = (bytes.len(), ends[rows.start] as usize);
                bytes.extend_from_slice(&text[first..(ends[rows.end] as usize).min(first + most + 1)]);
                for (row, cell) in cells {
                    *cell =
                        Span::new(at + ends[row] as usize - first, (ends[row + 1] - ends[row]) as usize, Kind::Bytes)
                            .encode();
                }
            }
            DataType::Utf8View => texts(array.as_string_view(), (cells, rows), bytes, most),
            DataType::BinaryView => texts(array.as_binary_view(), (cells, rows), bytes, most),
            DataType::Int32 => {
                numbers::<kinds::Int32Type>(array, (cells, count), bytes, |out, it| out.signed(it.into()))
            }
            DataType::Int64 => numbers::<kinds::Int64Type>(array, (cells, count), bytes, |out, it| out.signed(it)),
            DataType::Float64 => numbers::<kinds::Float64Type>(array, (cells, count), bytes, |out, it| out.float(it)),
            _ => {
                for (row, cell) in cells {
                    let start = bytes.len();
                    match array.as_fixed_size_binary_opt().filter(|_| self.is_uuid) {
                        Some(array) => Token::Bytes(uuid(array.value(row)).as_bytes()).push(bytes),
                        None => push(array, row, bytes, most)?,
                    }
                    *cell = Span::new(start, bytes.len() - start, Kind::Tagged).encode();
                }
            }
        }
        Ok(())
    }
}

#[inline(always)]
fn texts<'c, T: ByteViewType>(
    array: &GenericByteViewArray<T>,
    (cells, rows): (impl Iterator<Item = (usize, &'c mut Cell)>, Range<usize>),
    bytes: &mut Vec<u8>,
    most: usize,
) {
    // A view is a length, and then the text if it is short, or else a prefix, a buffer's index and an offset.
    const COPIED: usize = 32;
    let (views, buffers, mut at) = (&array.views()[..], &array.data_buffers()[..], bytes.len());
    let total = views[rows].iter().map(|&view| view as u32 as usize).sum::<usize>();
    bytes.resize((at + total).min(most + 1) + COPIED, 0);
    if at + total > most {
        return;
    }
    let out = &mut bytes[..];
    for (row, cell) in cells {
        let (view, len) = (views[row], views[row] as u32 as usize);
        if len <= 12 {
            out[at..at + 16].copy_from_slice(&(view >> 32).to_le_bytes());
        } else {
            let text = &buffers[(view >> 64) as u32 as usize][(view >> 96) as usize..];
            match text.first_chunk::<COPIED>() {
                Some(chunk) if len <= COPIED => out[at..at + COPIED].copy_from_slice(chunk),
                _ => out[at..at + len].copy_from_slice(&text[..len]),
            }
        }
        *cell = Span::new(at, len, Kind::Bytes).encode();
        at += len;
    }
    bytes.truncate(at);
}

#[inline(always)]
fn numbers<'c, T: ArrowPrimitiveType>(
    array: &ArrayRef,
    (cells, count): (impl Iterator<Item = (usize, &'c mut Cell)>, usize),
    bytes: &mut Vec<u8>,
    write: impl Fn(&mut Writer, T::Native),
) {
    let (values, start) = (&array.as_primitive::<T>().values()[..], bytes.len());
    bytes.resize(start + 9 * count + Writer::SLACK, 0);
    let mut out = Writer::new(bytes, start);
    out.ordered = false;
    for (row, cell) in cells {
        let at = out.at();
        write(&mut out, values[row]);
        *cell = Span::new(at, out.at() - at, Kind::Tagged).encode();
    }
    let end = out.at();
    bytes.truncate(end);
}

/// Appends any value as a tagged item.
fn push(array: &dyn Array, row: usize, out: &mut Vec<u8>, most: usize) -> Result<(), DataType> {
    macro_rules! at {
        ($kind:ident) => {
            array.as_primitive::<kinds::$kind>().value(row)
        };
    }
    let text;
    let token = match array.data_type() {
        _ if out.len() > most => return Ok(()),
        kind if kind.is_null() || array.is_null(row) => Token::Null,
        DataType::Boolean => Token::Bool(array.as_boolean().value(row)),
        DataType::Int8 => Token::integer(at!(Int8Type).into()),
        DataType::Int16 => Token::integer(at!(Int16Type).into()),
        DataType::Int32 => Token::integer(at!(Int32Type).into()),
        DataType::Int64 => Token::integer(at!(Int64Type)),
        DataType::UInt8 => Token::Unsigned(at!(UInt8Type).into()),
        DataType::UInt16 => Token::Unsigned(at!(UInt16Type).into()),
        DataType::UInt32 => Token::Unsigned(at!(UInt32Type).into()),
        DataType::UInt64 => Token::Unsigned(at!(UInt64Type)),
        DataType::Float16 => float32(at!(Float16Type).to_f32()),
        DataType::Float32 => float32(at!(Float32Type)),
        DataType::Float64 => Token::Float(at!(Float64Type)),
        DataType::Utf8View => Token::Bytes(array.as_string_view().value(row).as_bytes()),
        DataType::BinaryView => Token::Bytes(array.as_binary_view().value(row)),
        DataType::FixedSizeBinary(_) => Token::Bytes(array.as_fixed_size_binary().value(row)),
        DataType::List(_) => {
            let (items, range) = (array.as_list::<i32>().values(), &array.as_list::<i32>().value_offsets()[row..]);
            Token::List.push(out);
            (range[0]..range[1]).try_for_each(|item| push(items, item as usize, out, most))?;
            Token::End
        }
        DataType::Struct(fields) => {
            Token::Object.push(out);
            for (field, column) in fields.iter().zip(array.as_struct().columns()) {
                Token::Bytes(field.name().as_bytes()).push(out);
                push(column, row, out, most)?;
            }
            Token::End
        }
        DataType::Map(..) => {
            let (map, range) = (array.as_map(), &array.as_map().value_offsets()[row..]);
            let has_names = *map.key_type() == DataType::Utf8View;
            (if has_names { Token::Object } else { Token::List }).push(out);
            for entry in range[0] as usize..range[1] as usize {
                (!has_names).then(|| Token::List.push(out));
                push(map.keys(), entry, out, most).and_then(|()| push(map.values(), entry, out, most))?;
                (!has_names).then(|| Token::End.push(out));
            }
            Token::End
        }
        other => {
            text = match other {
                DataType::Decimal128(..) => array.as_primitive::<kinds::Decimal128Type>().value_as_string(row),
                DataType::Decimal256(..) => array.as_primitive::<kinds::Decimal256Type>().value_as_string(row),
                DataType::Date32 => time::date(at!(Date32Type).into()),
                DataType::Time32(TimeUnit::Millisecond) => time::of_day(at!(Time32MillisecondType).into(), 3),
                DataType::Time64(TimeUnit::Microsecond) => time::of_day(at!(Time64MicrosecondType), 6),
                DataType::Time64(TimeUnit::Nanosecond) => time::of_day(at!(Time64NanosecondType), 9),
                DataType::Timestamp(TimeUnit::Millisecond, zone) => {
                    time::stamp(at!(TimestampMillisecondType), 3, zone.is_some())
                }
                DataType::Timestamp(TimeUnit::Microsecond, zone) => {
                    time::stamp(at!(TimestampMicrosecondType), 6, zone.is_some())
                }
                DataType::Timestamp(TimeUnit::Nanosecond, zone) => {
                    time::stamp(at!(TimestampNanosecondType), 9, zone.is_some())
                }
                _ => return Err(other.clone()),
            };
            Token::Bytes(text.as_bytes())
        }
    };
    token.push(out);
    Ok(())
}

fn uuid(bytes: &[u8]) -> String {
    bytes.iter().enumerate().fold(String::new(), |mut text, (at, byte)| {
        _ = write!(text, "{}{byte:02x}", if matches!(at, 4 | 6 | 8 | 10) { "-" } else { "" });
        text
    })
}
