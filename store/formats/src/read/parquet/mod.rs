//! Parquet. A split owns the row groups that start within it, and only the columns that are wanted are fetched.

mod cells;
mod depth;
mod file;

use std::collections::VecDeque;
use std::ops::Range;

use arrow_array::RecordBatch;
use parquet::arrow::ProjectionMask;
use parquet::arrow::arrow_reader::ParquetRecordBatchReader;
use wasmill_abi::{MAX_RECORD_BYTES, Span};
use wasmill_model::format::Survey;

use self::file::{File, guarded};
use super::Stretch;
use super::table::{Column, Columns, Table};
use crate::Error;

pub struct Parquet {
    file: File,
    columns: Columns,
    /// The file's own columns that are read, in its order.
    wanted: Vec<usize>,
    /// The groups to come, each with how many of its rows are wanted.
    groups: VecDeque<(usize, usize)>,
    reader: Option<ParquetRecordBatchReader>,
    /// Rows that have been decoded, and those of them that are yet to be given.
    decoded: Option<(RecordBatch, Range<usize>)>,
    /// The number in the file of the batch's first row, and of the row after its last, from 0.
    pub rows: Range<u64>,
    /// That of the split's first.
    pub first_row: u64,
    /// How many rows the last batch suggests will fill the next.
    pace: usize,
}

impl Parquet {
    pub fn open(stretch: &Stretch) -> Result<Parquet, Error> {
        let file = File::open(stretch.content.clone())?;
        let columns = Columns::choose(&file.names(), &stretch.reading.columns, &stretch.file.path)?;
        let own = |source: &Column| if let Column::Own(index) = source { Some(*index) } else { None };
        let mut wanted = Vec::from_iter(columns.sources.iter().filter_map(own));
        wanted.sort_unstable();
        wanted.dedup();
        let Stretch { range, is_sample, .. } = stretch;
        let spans = file.group_spans().into_iter().enumerate().filter(|(_, span)| range.contains(&span.start));
        let groups = spans.map(|(group, span)| {
            let share = (range.end - span.start) as f64 / (span.end - span.start).max(1) as f64;
            let rows = file.rows_in(group);
            (group, if *is_sample && share < 1.0 { (rows as f64 * share).ceil() as usize } else { rows })
        });
        let groups: VecDeque<_> = groups.collect();
        let first_row =
            (0..groups.front().map_or(0, |it| it.0)).map(|it| file.rows_in(it) as u64).fold(0, u64::saturating_add);
        let rows = first_row..first_row;
        Ok(Parquet { file, columns, wanted, groups, reader: None, decoded: None, rows, first_row, pace: 16 })
    }

    /// Where its row groups start, and how many bytes of the wanted columns there are for each of the file's.
    pub fn survey(&self) -> Survey {
        Survey::Groups(
            self.file.group_spans().into_iter().map(|span| span.start).collect(),
            self.file.expansion(&self.mask()),
        )
    }

    /// Fills `table` with about `bytes` of rows, from groups of up to `most` bytes. Returns false when there are no more.
    pub fn read(&mut self, bytes: usize, most: u64, table: &mut Table) -> Result<bool, Error> {
        while self.decoded.as_ref().is_none_or(|(_, left)| left.is_empty()) {
            let next = guarded(|| self.reader.as_mut().and_then(Iterator::next).transpose())?;
            self.decoded = next.map(|batch| (batch.clone(), 0..batch.num_rows()));
            if self.decoded.is_none() {
                self.rows.start = self.rows.end;
                let Some((group, rows)) = self.groups.pop_front() else { return Ok(false) };
                self.reader = Some(self.file.read_group(group, rows, self.mask(), most)?);
            }
        }
        let Some((batch, left)) = &self.decoded else { return Ok(false) };
        let mut count = self.pace.min(left.len());
        while !self.fill(
            batch,
            left.start..left.start + count,
            if count > 1 { 4 * bytes } else { MAX_RECORD_BYTES },
            table,
        )? {
            if count == 1 {
                return Err(Error::too_large(format_args!("row {}", self.rows.end + 1)));
            }
            count = count.div_ceil(4);
        }
        self.pace = (count * bytes / (table.bytes.len() + size_of_val(&table.spans[..]) + 16 * count)).max(1);
        self.rows = self.rows.end..self.rows.end.saturating_add(count as u64);
        self.decoded.iter_mut().for_each(|(_, left)| left.start += count);
        Ok(true)
    }

    fn mask(&self) -> ProjectionMask {
        ProjectionMask::roots(self.file.schema(), self.wanted.iter().copied())
    }

    /// Returns false if the rows hold more than `most` bytes.
    fn fill(&self, batch: &RecordBatch, rows: Range<usize>, most: usize, table: &mut Table) -> Result<bool, Error> {
        table.start(&[]);
        let constants = table.name(&self.columns);
        let (width, most) = (constants.len(), most + table.bytes.len());
        table.spans.resize(width * (rows.len() + 1), Span::ABSENT.encode());
        for (place, source) in self.columns.sources.iter().enumerate() {
            let mut cells = cells::Cells { spans: &mut table.spans[width + place..], width };
            let Column::Own(index) = source else {
                (0..rows.len()).for_each(|row| cells.set(row, constants[place]));
                continue;
            };
            let at = self.wanted.partition_point(|other| other < index);
            let column = cells::Column { array: batch.column(at), is_uuid: self.file.is_uuid(*index) };
            let name = || String::from_utf8_lossy(&self.columns.names[place]);
            let refuse = |kind| {
                Error::File(format!("jobs cannot read its column {:?}, of {kind}; leave it out with --columns", name()))
            };
            column.fill(rows.clone(), cells, &mut table.bytes, most).map_err(refuse)?;
            if table.bytes.len() > most {
                return Ok(false);
            }
        }
        table.add_rows(rows.len(), width);
        Ok(true)
    }
}
