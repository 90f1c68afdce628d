//! Gathers rows by column, and writes each lot as one of a Parquet file's row groups.

use std::io::Write;
use std::sync::Arc;

use arrow_array::builder::NullBufferBuilder;
use arrow_array::{
    ArrayRef, BinaryArray, BooleanArray, Date32Array, Decimal128Array, Float32Array, Float64Array, Int32Array,
    Int64Array, ListArray, RecordBatch, StringArray, TimestampMicrosecondArray, UInt64Array,
};
use arrow_buffer::{Buffer, OffsetBuffer, ScalarBuffer};
use arrow_schema::{ArrowError, Field};
use parquet::arrow::ArrowWriter;
use parquet::arrow::arrow_writer::ArrowWriterOptions;
use parquet::basic::Compression as Codec;
use parquet::file::properties::WriterProperties;
use wasmill_model::format::{ColumnType, Compression, Writing};

use super::cells::Cell;
use super::convert::{Value, value_of};
use crate::Error;

pub struct Parquet<'a> {
    columns: Vec<(&'a str, Column<'a>)>,
    codec: Codec,
    /// It writes to memory, because it needs a file that could be sent to another thread.
    encoder: Option<ArrowWriter<Vec<u8>>>,
    pub held: usize,
}

/// Of the three stores of values, a type uses one.
struct Column<'a> {
    kind: &'a ColumnType,
    valid: NullBufferBuilder,
    /// Each number's bits. A decimal takes two.
    words: Vec<u64>,
    /// Where each text or list ends, after a zero.
    ends: Vec<i32>,
    bytes: Vec<u8>,
    items: Option<Box<Column<'a>>>,
}

impl<'a> Parquet<'a> {
    pub fn new(writing: &'a Writing) -> Self {
        let columns = writing.schema.iter().flat_map(|schema| &schema.0);
        let columns =
            columns.filter(|column| !writing.partition_by.iter().any(|name| name.eq_ignore_ascii_case(&column.name)));
        let columns = columns.map(|it| (&*it.name, Column::new(it.kind.as_ref().unwrap_or(&ColumnType::Binary))));
        let codec = match writing.compression {
            Some(Compression::Gzip) => Codec::GZIP(Default::default()),
            Some(Compression::Zstd) => Codec::ZSTD(Default::default()),
            _ => Codec::SNAPPY,
        };
        Parquet { columns: columns.collect(), codec, encoder: None, held: 0 }
    }

    pub fn push(&mut self, cells: &[Cell]) -> Result<(), Error> {
        for (cell, (_, column)) in cells.iter().zip(&mut self.columns) {
            self.held += column.push(value_of(cell)?);
        }
        Ok(())
    }

    /// Writes the rows that it holds, and with `is_last` the footer.
    pub fn flush(&mut self, is_last: bool, file: &mut dyn Write) -> Result<(), Error> {
        let encoded = self
            .encode(is_last)
            .map_err(|error| Error::Unwritable(format!("wrote what Parquet cannot hold: {error}")))?;
        Ok(file.write_all(&encoded)?)
    }

    fn encode(&mut self, is_last: bool) -> parquet::errors::Result<Vec<u8>> {
        let arrays = self.columns.iter_mut().map(|(name, column)| Ok((*name, column.take()?, true)));
        let rows = RecordBatch::try_from_iter_with_nullable(arrays.collect::<Result<Vec<_>, ArrowError>>()?)?;
        let encoder = match &mut self.encoder {
            Some(encoder) => encoder,
            none => {
                let properties =
                    WriterProperties::builder().set_compression(self.codec).set_created_by("wasmill".into());
                let options =
                    ArrowWriterOptions::new().with_properties(properties.build()).with_skip_arrow_metadata(true);
                none.insert(ArrowWriter::try_new_with_options(Vec::new(), rows.schema(), options)?)
            }
        };
        self.held = 0;
        encoder.write(&rows)?;
        if is_last { encoder.finish().map(drop) } else { encoder.flush() }?;
        Ok(std::mem::take(encoder.inner_mut()))
    }
}

impl<'a> Column<'a> {
    fn new(kind: &'a ColumnType) -> Self {
        let items = if let ColumnType::List(item) = kind { Some(Box::new(Column::new(item))) } else { None };
        Column { kind, valid: NullBufferBuilder::new(0), words: Vec::new(), ends: vec![0], bytes: Vec::new(), items }
    }

    /// Returns about how many bytes that adds.
    fn push(&mut self, value: Value) -> usize {
        self.valid.append(!matches!(value, Value::Null));
        let bits = match value {
            Value::Null | Value::Text(_) | Value::List(_) => 0,
            Value::Bool(value) => value.into(),
            Value::Signed(value) => value.into(),
            Value::Unsigned(value) => value.into(),
            Value::Float(value) => value.to_bits().into(),
            Value::Ticks(value) => value,
        };
        let (added, end) = match (self.kind, &mut self.items, value) {
            (_, Some(items), Value::List(values)) => {
                (values.into_iter().map(|it| items.push(it)).sum(), items.valid.len())
            }
            (_, Some(items), _) => (0, items.valid.len()),
            (_, _, Value::Text(text)) => {
                self.bytes.extend_from_slice(&text);
                (text.len(), self.bytes.len())
            }
            (ColumnType::String | ColumnType::Binary, ..) => (0, self.bytes.len()),
            (kind, ..) => {
                self.words.push(bits as u64);
                self.words.extend(matches!(kind, ColumnType::Decimal { .. }).then_some((bits >> 64) as u64));
                return 8;
            }
        };
        self.ends.push(end as i32);
        added + 4
    }

    fn take(&mut self) -> Result<ArrayRef, ArrowError> {
        let Column { kind, mut valid, words, ends, bytes, items } = std::mem::replace(self, Column::new(self.kind));
        let (nulls, ends, bytes) = (valid.finish(), OffsetBuffer::new(ends.into()), Buffer::from_vec(bytes));
        let signed = || ScalarBuffer::from_iter(words.iter().map(|&word| word as i64));
        let narrow = || ScalarBuffer::from_iter(words.iter().map(|&word| word as i32));
        let floats = || words.iter().map(|&word| f64::from_bits(word));
        Ok(match (kind, items) {
            (_, Some(mut items)) => {
                let items = items.take()?;
                Arc::new(ListArray::try_new(
                    Field::new("element", items.data_type().clone(), true).into(),
                    ends,
                    items,
                    nulls,
                )?)
            }
            (ColumnType::String, _) => Arc::new(StringArray::try_new(ends, bytes, nulls)?),
            (ColumnType::Binary | ColumnType::List(_), _) => Arc::new(BinaryArray::try_new(ends, bytes, nulls)?),
            (ColumnType::Bool, _) => Arc::new(BooleanArray::new(words.iter().map(|&word| word != 0).collect(), nulls)),
            (ColumnType::Int32, _) => Arc::new(Int32Array::new(narrow(), nulls)),
            (ColumnType::Date, _) => Arc::new(Date32Array::new(narrow(), nulls)),
            (ColumnType::Int64, _) => Arc::new(Int64Array::new(signed(), nulls)),
            (ColumnType::Uint64, _) => Arc::new(UInt64Array::new(words.into(), nulls)),
            (ColumnType::Float32, _) => Arc::new(Float32Array::new(floats().map(|it| it as f32).collect(), nulls)),
            (ColumnType::Float64, _) => Arc::new(Float64Array::new(floats().collect(), nulls)),
            (ColumnType::Timestamp, _) => Arc::new(TimestampMicrosecondArray::new(signed(), nulls)),
            (ColumnType::Instant, _) => Arc::new(TimestampMicrosecondArray::new(signed(), nulls).with_timezone_utc()),
            (&ColumnType::Decimal { digits, scale }, _) => {
                let values =
                    words.as_chunks().0.iter().map(|&[low, high]| i128::from(high as i64) << 64 | i128::from(low));
                Arc::new(Decimal128Array::new(values.collect(), nulls).with_precision_and_scale(digits, scale as i8)?)
            }
        })
    }
}
