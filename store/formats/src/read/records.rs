//! Reads Records. A split owns the blocks that start within it.

use std::ops::Range;

use wasmill_abi::{Batch, BatchBuffer, Entry, MAX_RECORD_BYTES};

use super::stored::{bytes_at, find};
use super::{Pairs, signature};
use crate::records::{self, HEADER_BYTES, Header, MAGIC};
use crate::{Error, Extent};

/// The largest record, after as many others as did not fill a block.
const MAX_BLOCK_BYTES: usize = MAX_RECORD_BYTES + (2 << 20);

pub struct Records {
    file: Extent,
    start: u64,
    /// From the next block to the end of the split.
    left: Range<u64>,
    block: Vec<u8>,
    taken: usize,
}

impl Records {
    pub fn open(file: Extent, split: Range<u64>) -> Result<Records, Error> {
        let head = bytes_at(&file, 0, HEADER_BYTES as u64)?;
        match head.strip_prefix(&MAGIC[..7]) {
            Some([version, ..]) if *version != MAGIC[7] => {
                return Err(Error::File(format!("its records are of version {version}, which needs a newer Wasmill")));
            }
            Some(_) => {}
            None => return Err(signature::is_not("a file of Wasmill's records", &head)),
        }
        let mut start = split.start;
        while start > 0 && start < split.end {
            let Some(found) = find(&file, &MAGIC, start..split.end)? else { break };
            let is_block = Header::decode(&bytes_at(&file, found, HEADER_BYTES as u64)?, found).is_some();
            start = found + u64::from(!is_block);
            if is_block {
                return Ok(Records { file, start, left: start..split.end, block: Vec::new(), taken: 0 });
            }
        }
        let left = if split.start == 0 { split } else { 0..0 };
        Ok(Records { file, start: 0, left, block: Vec::new(), taken: 0 })
    }

    /// The header after a block is checked with it, since the split that has that one would pass over it if damaged.
    fn next_block(&mut self) -> Result<(), Error> {
        let (at, size) = (self.left.start, self.file.size());
        let Header { stored, plain } = self.header(at)?;
        let next = at + (HEADER_BYTES as u64) + u64::from(stored);
        if plain == 0 {
            self.left = 0..0;
            return if next == size { Ok(()) } else { Err(self.damaged(next)) };
        }
        if stored.max(plain) as usize > MAX_BLOCK_BYTES {
            return Err(self.damaged(at));
        }
        let frame = bytes_at(&self.file, at + HEADER_BYTES as u64, stored.into())?;
        self.header(next)?;
        let block = zstd::bulk::decompress(&frame, plain as usize).ok().filter(|block| block.len() == plain as usize);
        (self.block, self.taken, self.left.start) = (block.ok_or_else(|| self.damaged(at))?, 0, next);
        Ok(())
    }

    fn header(&self, at: u64) -> Result<Header, Error> {
        Header::decode(&bytes_at(&self.file, at, HEADER_BYTES as u64)?, at).ok_or_else(|| self.damaged(at))
    }

    fn damaged(&self, at: u64) -> Error {
        match at + HEADER_BYTES as u64 > self.file.size() {
            true => Error::file("it is cut short"),
            false => Error::File(format!("it is damaged at byte {at}, or has been joined to another file")),
        }
    }
}

impl Pairs for Records {
    fn read(&mut self, bytes: usize, out: &mut BatchBuffer) -> Result<(), Error> {
        while out.bytes.len() + out.entries.len() * Entry::SIZE < bytes {
            if self.taken < self.block.len() {
                let entry = records::read(&self.block, self.taken).ok_or_else(|| self.damaged(self.start))?;
                out.push_from(Batch { bytes: &self.block, entries: &[] }, entry);
                self.taken = records::end(entry);
            } else if self.left.is_empty() {
                break;
            } else {
                self.next_block()?;
            }
        }
        out.batch().check().map(drop).map_err(|_| self.damaged(self.start))
    }

    fn start(&self) -> u64 {
        self.start
    }
}
