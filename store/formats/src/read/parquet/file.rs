//! A Parquet file's footer, and the fetching of its row groups.

use std::fmt::Display;
use std::ops::Range;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use arrow_schema::{DataType, FieldRef, Schema, TimeUnit};
use bytes::{Buf, Bytes};
use parquet::arrow::arrow_reader::{
    ArrowReaderMetadata, ArrowReaderOptions, ParquetRecordBatchReader, ParquetRecordBatchReaderBuilder,
};
use parquet::arrow::{ArrowBinaryType, ArrowStringType, ProjectionMask};
use parquet::basic::{Encoding, LogicalType, Type};
use parquet::errors::ParquetError;
use parquet::file::metadata::{ColumnChunkMetaData, ParquetMetaData, ParquetMetaDataReader, RowGroupMetaData};
use parquet::file::reader::{ChunkReader, Length};
use parquet::schema::types::SchemaDescriptor;
use wasmill_abi::MAX_RECORD_BYTES;
use wasmill_model::Size;

use super::depth;
use crate::read::stored::bytes_at;
use crate::read::{json, signature};
use crate::{Error, Extent};

/// Some tens of thousands of column chunks take a few MB.
const MAX_FOOTER: Size = Size::mib(256);
/// The wanted columns of one row group are held as they are stored. Writers aim for an eighth of this.
const MAX_GROUP: Size = Size::mib(1024);
/// A task's limits grow with what its footer claims, but only so far.
const MAX_EXPANSION: u8 = 50;
/// What is decoded at once.
const ROWS_AT_ONCE: usize = 4096;
const BYTES_AT_ONCE: f64 = 4e6;

pub struct File {
    content: Extent,
    metadata: ArrowReaderMetadata,
}

/// Column chunks, each with its offset in the file.
struct Fetched(Vec<(u64, Bytes)>, u64);

/// The library panics at some damage.
pub fn guarded<T, E: Display>(read: impl FnOnce() -> Result<T, E>) -> Result<T, Error> {
    match catch_unwind(AssertUnwindSafe(read)) {
        Ok(read) => {
            read.map_err(|error| Error::File(format!("it cannot be read as Parquet: {:.300}", error.to_string())))
        }
        Err(_) => Err(Error::file("it cannot be read as Parquet: it is damaged")),
    }
}

impl File {
    pub fn open(content: Extent) -> Result<File, Error> {
        let end = content.size().saturating_sub(8);
        let len = match bytes_at(&content, end, 8)?[..] {
            [a, b, c, d, b'P', b'A', b'R', b'1'] => u64::from(u32::from_le_bytes([a, b, c, d])),
            [.., b'P', b'A', b'R', b'E'] => return Err(Error::file("it is encrypted, and jobs cannot read that")),
            _ => {
                let head = bytes_at(&content, 0, 16)?;
                let cut_short =
                    head.starts_with(b"PAR1").then(|| Error::file("it is cut short: it has no Parquet footer"));
                return Err(cut_short.unwrap_or_else(|| signature::is_not("a Parquet file", &head)));
            }
        };
        if len > MAX_FOOTER.0.min(end) {
            return Err(Error::File(format!("its footer is damaged, or larger than the limit of {MAX_FOOTER}")));
        }
        let footer = bytes_at(&content, end - len, len)?;
        if depth::of_schema(&footer).ok_or_else(|| Error::file("its footer is damaged"))? > json::MAX_DEPTH as usize {
            return Err(Error::File(format!("its columns are nested more than {} deep", json::MAX_DEPTH)));
        }
        let metadata = Arc::new(guarded(|| ParquetMetaDataReader::decode_metadata(&footer))?);
        if metadata.row_groups().iter().any(|group| group.num_rows() < 0) {
            return Err(Error::file("its footer is damaged"));
        }
        Ok(File { content, metadata: guarded(|| for_arrow(metadata))? })
    }

    pub fn names(&self) -> Vec<&str> {
        self.metadata.schema().fields().iter().map(|field| field.name().as_str()).collect()
    }

    pub fn schema(&self) -> &SchemaDescriptor {
        self.metadata.parquet_schema()
    }

    pub fn is_uuid(&self, column: usize) -> bool {
        let field = self.schema().root_schema().get_fields().get(column);
        field.is_some_and(|field| field.get_basic_info().logical_type_ref() == Some(&LogicalType::Uuid))
    }

    pub fn rows_in(&self, group: usize) -> usize {
        self.groups()[group].num_rows() as usize
    }

    /// The file's bytes, shared among its row groups by their sizes. Unlike their true offsets, these surely rise.
    pub fn group_spans(&self) -> Vec<Range<u64>> {
        let size = |group: &RowGroupMetaData| {
            group.columns().iter().map(|it| it.compressed_size().max(1) as u128).sum::<u128>() + 1
        };
        let (total, len) = (self.groups().iter().map(size).sum::<u128>(), self.content.size());
        let place = |bytes: u128| (bytes as f64 / total as f64 * len as f64) as u64;
        let span = |before: &mut u128, group| {
            let start = place(std::mem::replace(before, *before + size(group)));
            Some(start.min(len - 1)..place(*before))
        };
        self.groups().iter().scan(0, span).collect()
    }

    /// About what these columns expand to, for each byte of the file.
    pub fn expansion(&self, mask: &ProjectionMask) -> u8 {
        let chunks = self.groups().iter().flat_map(|group| group.columns().iter().enumerate());
        let wanted = chunks.filter(|(leaf, _)| mask.leaf_included(*leaf));
        let plain: f64 = wanted.map(|(_, chunk)| load(chunk)).sum();
        ((plain / self.content.size() as f64).round() as u8).clamp(1, MAX_EXPANSION)
    }

    /// The first `rows` of a group, whose columns may expand to `most` bytes.
    pub fn read_group(
        &self,
        group: usize,
        rows: usize,
        mask: ProjectionMask,
        most: u64,
    ) -> Result<ParquetRecordBatchReader, Error> {
        let chunks = self.groups()[group].columns().iter().enumerate().filter(|(leaf, _)| mask.leaf_included(*leaf));
        let (mut ranges, mut plain) = (Vec::<Range<u64>>::new(), (0.0, 0.0));
        for (_, chunk) in chunks {
            let (start, len) = guarded(|| Ok::<_, ParquetError>(chunk.byte_range()))?;
            plain = (plain.0 + chunk.uncompressed_size().max(chunk.num_values()) as f64, plain.1 + load(chunk));
            match ranges.last_mut() {
                Some(last) if last.end == start => last.end = start.saturating_add(len),
                _ => ranges.push(start..start.saturating_add(len)),
            }
        }
        let [least, row_bytes] = [plain.0, plain.1].map(|bytes| bytes / self.rows_in(group).max(1) as f64);
        if row_bytes > MAX_RECORD_BYTES as f64 {
            return Err(Error::too_large("a row"));
        }
        if least * rows as f64 > most as f64 {
            return Err(Error::Expands(Size(most)));
        }
        if ranges.iter().map(|range| self.content.slice(range.clone()).size()).sum::<u64>() > MAX_GROUP.0 {
            return Err(Error::File(format!(
                "a row group is larger than the limit of {MAX_GROUP}; read less of it with --columns"
            )));
        }
        let fetch = |range: Range<u64>| {
            Ok((range.start, bytes_at(&self.content, range.start, range.end - range.start)?.into()))
        };
        let fetched = Fetched(ranges.into_iter().map(fetch).collect::<Result<_, Error>>()?, self.content.size());
        let builder = ParquetRecordBatchReaderBuilder::new_with_metadata(fetched, self.metadata.clone());
        let at_once = ((BYTES_AT_ONCE / row_bytes) as usize).clamp(1, ROWS_AT_ONCE);
        let builder = builder.with_row_groups(vec![group]).with_projection(mask).with_batch_size(at_once);
        guarded(|| if rows < self.rows_in(group) { builder.with_limit(rows) } else { builder }.build())
    }

    fn groups(&self) -> &[RowGroupMetaData] {
        self.metadata.metadata().row_groups()
    }
}

/// About what a column chunk takes once it is decoded, when even a run of one value is written out.
fn load(chunk: &ColumnChunkMetaData) -> f64 {
    (chunk.uncompressed_size() as f64).max(8.0 * chunk.num_values() as f64)
}

/// Strings are read as views, so that a dictionary's are not copied for every row that has them.
/// A column that has no dictionary is quicker to read end to end.
fn for_arrow(metadata: Arc<ParquetMetaData>) -> Result<ArrowReaderMetadata, ParquetError> {
    let options = ArrowReaderOptions::new()
        .with_skip_arrow_metadata(true)
        .with_arrow_string_type(Some(ArrowStringType::Utf8View))
        .with_arrow_binary_type(Some(ArrowBinaryType::BinaryView));
    let inferred = ArrowReaderMetadata::try_new(metadata.clone(), options)?;
    let (schema, mut fields) = (inferred.parquet_schema(), inferred.schema().fields().to_vec());
    let mut are_int96 = schema.columns().iter().map(|leaf| leaf.physical_type() == Type::INT96);
    fields.iter_mut().for_each(|field| *field = in_microseconds(field, &mut are_int96));
    for leaf in 0..schema.num_columns() {
        let is_plain = |group: &RowGroupMetaData| {
            let is_shared = |it| !matches!(it, Encoding::PLAIN | Encoding::RLE | Encoding::DELTA_LENGTH_BYTE_ARRAY);
            group.columns().get(leaf).is_some_and(|chunk| !chunk.encodings().any(is_shared))
        };
        let field = fields.get_mut(schema.get_column_root_idx(leaf)).filter(|it| *it.data_type() == DataType::Utf8View);
        if let Some(field) = field.filter(|_| metadata.row_groups().iter().all(is_plain)) {
            *field = Arc::new((**field).clone().with_data_type(DataType::Utf8));
        }
    }
    if fields[..] == inferred.schema().fields()[..] {
        return Ok(inferred);
    }
    ArrowReaderMetadata::try_new(metadata, ArrowReaderOptions::new().with_schema(Arc::new(Schema::new(fields))))
}

/// In nanoseconds, the year 9999 that Spark and Hive write for "never" would wrap round.
fn in_microseconds(field: &FieldRef, are_int96: &mut dyn Iterator<Item = bool>) -> FieldRef {
    let kind = match field.data_type() {
        DataType::List(item) => DataType::List(in_microseconds(item, are_int96)),
        DataType::Map(entry, is_sorted) => DataType::Map(in_microseconds(entry, are_int96), *is_sorted),
        DataType::Struct(fields) => DataType::Struct(fields.iter().map(|it| in_microseconds(it, are_int96)).collect()),
        _ if are_int96.next() == Some(true) => DataType::Timestamp(TimeUnit::Microsecond, None),
        other => other.clone(),
    };
    Arc::new((**field).clone().with_data_type(kind))
}

impl Fetched {
    fn from(&self, offset: u64) -> Result<Bytes, ParquetError> {
        let within = |(start, bytes): &(u64, Bytes)| {
            offset
                .checked_sub(*start)
                .filter(|&skip| skip < bytes.len() as u64)
                .map(|skip| bytes.slice(skip as usize..))
        };
        self.0.iter().find_map(within).ok_or_else(|| ParquetError::EOF("a page lies outside its column".into()))
    }
}

impl Length for Fetched {
    fn len(&self) -> u64 {
        self.1
    }
}

impl ChunkReader for Fetched {
    type T = bytes::buf::Reader<Bytes>;

    fn get_read(&self, start: u64) -> Result<Self::T, ParquetError> {
        self.from(start).map(Buf::reader)
    }

    fn get_bytes(&self, start: u64, len: usize) -> Result<Bytes, ParquetError> {
        if len == 0 { Ok(Bytes::new()) } else { self.from(start)?.get_bytes(0, len) }
    }
}
