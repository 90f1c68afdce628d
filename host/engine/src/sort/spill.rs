//! Sorted runs on disk, for a reduce whose input does not fit in memory.

use std::fs::File;
use std::io::Write;
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::rc::Rc;

use wasmill_abi::{Batch, Entry, Span};
use wasmill_job::Fault;
use wasmill_sandbox::Source;

use crate::Purpose;
use crate::context::{Context, scratch_fault};
use crate::shuffle::record;

/// A block's length and checksum.
const BLOCK_HEADER_BYTES: usize = 16;

/// A file of runs.
pub struct Spill<'a> {
    context: &'a Context<'a>,
    file: Rc<File>,
    len: u64,
}

/// Sorted records, in blocks. One that has the key of the one before it has none.
pub struct Run {
    file: Rc<File>,
    range: Range<u64>,
    /// The memory that reading it takes.
    pub largest_block: usize,
}

/// A run, and the record that is next in it.
pub struct RunReader {
    run: Run,
    /// The last key of the block before, and then the block.
    block: Vec<u8>,
    pub entry: Entry,
}

impl<'a> Spill<'a> {
    pub fn new(context: &'a Context<'a>) -> Result<Self, Fault> {
        Ok(Spill { context, file: Rc::new(context.supplies.create(Purpose::Spill)?), len: 0 })
    }

    /// Writes all of a source as one run.
    pub fn write(&mut self, sorted: &mut dyn Source) -> Result<Run, Fault> {
        let mut run = Run { file: self.file.clone(), range: self.len..self.len, largest_block: 0 };
        let (mut block, mut more, mut longest_key) = (Vec::new(), true, 0);
        while more {
            block.clear();
            block.resize(BLOCK_HEADER_BYTES, 0);
            while more && block.len() < BLOCK_HEADER_BYTES + 2 * self.context.buffers.batch {
                more = sorted.advance()?;
                let batch = if more { sorted.batch() } else { Batch::default() };
                for entry in batch.iter() {
                    let key = if entry.continues { Span::ABSENT } else { entry.key };
                    record::push(batch, Entry { key, ..entry }, &mut block);
                    longest_key = longest_key.max(key.size());
                }
            }
            let (header, records) = block.split_at_mut(BLOCK_HEADER_BYTES);
            header.copy_from_slice([records.len() as u64, checksum(records)].map(u64::to_le_bytes).as_flattened());
            self.context.use_scratch(block.len())?;
            self.context.usage.borrow_mut().spilled_bytes += block.len() as u64;
            (&*self.file).write_all(&block).map_err(scratch_fault)?;
            self.len += block.len() as u64;
            run.largest_block = run.largest_block.max(longest_key + block.len());
        }
        run.range.end = self.len;
        Ok(run)
    }
}

impl RunReader {
    /// Before its first record.
    pub fn new(run: Run) -> RunReader {
        RunReader { run, block: Vec::new(), entry: Entry::default() }
    }

    /// What [`RunReader::entry`] points into.
    #[inline(always)]
    pub fn batch(&self) -> Batch<'_> {
        Batch { bytes: &self.block, entries: &[] }
    }

    /// Moves to the next record. Returns false at the end of the run.
    #[inline(always)]
    pub fn advance(&mut self) -> Result<bool, Fault> {
        let mut at = record::end(self.entry);
        while at == self.block.len() {
            if self.run.range.is_empty() {
                return Ok(false);
            }
            self.read_block()?;
            at = self.entry.key.size();
        }
        let Entry { key, value, .. } = record::read(&self.block, at).ok_or_else(record::broken)?;
        let continues = key.word == Span::ABSENT.word;
        self.entry = Entry { key: if continues { self.entry.key } else { key }, value, continues };
        Ok(true)
    }

    fn read_block(&mut self) -> Result<(), Fault> {
        let damaged = || Fault::Grid("a spill file was damaged on disk".to_owned());
        let mut header = [[0; 8]; 2];
        self.run.file.read_exact_at(header.as_flattened_mut(), self.run.range.start)?;
        let [len, expected] = header.map(u64::from_le_bytes);
        if len > self.run.largest_block as u64 {
            return Err(damaged());
        }
        let (key_at, key_len) = (std::mem::take(&mut self.entry.key.at) as usize, self.entry.key.size());
        self.block.copy_within(key_at..key_at + key_len, 0);
        self.block.resize(key_len + len as usize, 0);
        let records = &mut self.block[key_len..];
        self.run.file.read_exact_at(records, self.run.range.start + BLOCK_HEADER_BYTES as u64)?;
        self.run.range.start += BLOCK_HEADER_BYTES as u64 + len;
        if checksum(records) == expected { Ok(()) } else { Err(damaged()) }
    }
}

fn checksum(records: &[u8]) -> u64 {
    twox_hash::XxHash3_64::oneshot(records)
}
