//! Arrow's arrays as the cells of rows.

use std::fmt::Write;
use std::ops::Range;

use arrow_array::cast::AsArray;
use arrow_array::types::{self as kinds, ArrowPrimitiveType, ByteViewType};
use arrow_array::{Array, ArrayRef, GenericByteViewArray, StringArray};
use arrow_schema::{DataType, TimeUnit};
use wasmill_abi::tagged::{Token, Writer};
use wasmill_abi::{Kind, Span};

use crate::read::float32;
use crate::time;

pub struct Column<'a> {
    pub array: &'a ArrayRef,
    pub is_uuid: bool,
}

/// One column's spans among a table's: the first of these, and then one in each `width`.
pub struct Cells<'a> {
    pub spans: &'a mut [[u8; Span::SIZE]],
    pub width: usize,
}

impl Cells<'_> {
    #[inline(always)]
    pub fn set(&mut self, row: usize, span: Span) {
        self.spans[row * self.width] = span.encode();
    }
}

impl Column<'_> {
    /// Adds these rows' values to `bytes`, and points the cells at them. It stops once there are more than `most`.
    ///
    /// The error is a type that no cell can hold.
    pub fn fill(&self, rows: Range<usize>, mut cells: Cells, bytes: &mut Vec<u8>, most: usize) -> Result<(), DataType> {
        // What lies under a null is written too, which spares each loop a branch. The loops are not inlined, because
        // together they would run out of registers.
        let (array, all) = (self.array, Cells { spans: cells.spans, ..cells });
        match array.data_type() {
            DataType::Utf8 => plain_texts(array.as_string(), rows.clone(), all, bytes, most),
            DataType::Utf8View => texts(array.as_string_view(), rows.clone(), all, bytes, most),
            DataType::BinaryView => texts(array.as_binary_view(), rows.clone(), all, bytes, most),
            DataType::Int32 => {
                numbers::<kinds::Int32Type>(array, rows.clone(), all, bytes, |out, it| out.signed(it.into()))
            }
            DataType::Int64 => numbers::<kinds::Int64Type>(array, rows.clone(), all, bytes, |out, it| out.signed(it)),
            DataType::Float64 => {
                numbers::<kinds::Float64Type>(array, rows.clone(), all, bytes, |out, it| out.float(it))
            }
            _ => self.fill_slowly(rows.clone(), all, bytes, most)?,
        }
        if let Some(nulls) = array.nulls().filter(|nulls| nulls.null_count() > 0) {
            rows.enumerate().filter(|&(_, row)| nulls.is_null(row)).for_each(|(at, _)| cells.set(at, Span::ABSENT));
        }
        Ok(())
    }

    fn fill_slowly(
        &self,
        rows: Range<usize>,
        mut cells: Cells,
        bytes: &mut Vec<u8>,
        most: usize,
    ) -> Result<(), DataType> {
        for (at, row) in rows.enumerate() {
            let start = bytes.len();
            match self.array.as_fixed_size_binary_opt().filter(|_| self.is_uuid) {
                Some(array) => Token::Bytes(uuid(array.value(row)).as_bytes()).push(bytes),
                None => push(self.array, row, bytes, most)?,
            }
            cells.set(at, Span::new(start, bytes.len() - start, Kind::Tagged));
        }
        Ok(())
    }
}

#[inline(never)]
fn plain_texts(array: &StringArray, rows: Range<usize>, mut cells: Cells, bytes: &mut Vec<u8>, most: usize) {
    let (ends, at) = (&array.value_offsets()[rows.start..=rows.end], bytes.len());
    let (first, last) = (ends[0] as usize, ends[rows.len()] as usize);
    bytes.extend_from_slice(&array.value_data()[first..last.min(first + most + 1)]);
    for (row, [start, end]) in ends.array_windows().enumerate() {
        cells.set(row, Span::new(at + *start as usize - first, (end - start) as usize, Kind::Bytes));
    }
}

#[inline(never)]
fn texts<T: ByteViewType>(
    array: &GenericByteViewArray<T>,
    rows: Range<usize>,
    mut cells: Cells,
    bytes: &mut Vec<u8>,
    most: usize,
) {
    // A view is a length, and then the text if it is short, or else a prefix, a buffer's index and an offset.
    const COPIED: usize = 32;
    let (views, buffers, mut at) = (&array.views()[rows], &array.data_buffers()[..], bytes.len());
    // A dictionary is larger than the core's cache. A loop this short has many of its misses under way at once.
    let (dictionary, mut total, mut touched) = (buffers.first().map_or(&[][..], |buffer| buffer), 0, 0);
    for &view in views {
        total += view as u32 as usize;
        touched ^= dictionary.get((view >> 96) as usize).copied().unwrap_or(0);
    }
    std::hint::black_box(touched);
    bytes.resize((at + total).min(most + 1) + COPIED, 0);
    if at + total > most {
        return;
    }
    let out = &mut bytes[..];
    for (row, &view) in views.iter().enumerate() {
        let (len, room) = (view as u32 as usize, &mut out[at..]);
        if len <= 12 {
            room[..16].copy_from_slice(&(view >> 32).to_le_bytes());
        } else {
            let text = &buffers[(view >> 64) as u32 as usize][(view >> 96) as usize..];
            match text.first_chunk::<COPIED>() {
                Some(chunk) if len <= COPIED => room[..COPIED].copy_from_slice(chunk),
                _ => room[..len].copy_from_slice(&text[..len]),
            }
        }
        cells.set(row, Span::new(at, len, Kind::Bytes));
        at += len;
    }
    bytes.truncate(at);
}

#[inline(never)]
fn numbers<T: ArrowPrimitiveType>(
    array: &ArrayRef,
    rows: Range<usize>,
    mut cells: Cells,
    bytes: &mut Vec<u8>,
    write: impl Fn(&mut Writer, T::Native),
) {
    const LONGEST: usize = 9;
    let (values, mut at) = (&array.as_primitive::<T>().values()[rows], bytes.len());
    bytes.resize(at + LONGEST * values.len(), 0);
    let out = &mut bytes[..];
    for (row, &value) in values.iter().enumerate() {
        // With room of a size that the compiler knows, the writer checks nothing.
        let mut writer = Writer::new(&mut out[at..][..LONGEST], 0);
        writer.ordered = false;
        write(&mut writer, value);
        cells.set(row, Span::new(at, writer.at(), Kind::Tagged));
        at += writer.at();
    }
    bytes.truncate(at);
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
