//! A file's bytes in sequence, for a decoder to read.

use std::cell::Cell;
use std::io::{self, BufRead, BufReader, Read};
use std::rc::Rc;

use crate::{Error, Extent};

const BUFFER_BYTES: u64 = 64 << 10;

/// Counts what its reader has taken, and marks the machine's errors so that they pass a decoder unchanged.
pub struct Stored {
    bytes: BufReader<Extent>,
    pub taken: Rc<Cell<u64>>,
}

impl Stored {
    pub fn new(bytes: Extent) -> Stored {
        Stored { bytes: BufReader::with_capacity(bytes.size().min(BUFFER_BYTES) as usize, bytes), taken: Rc::default() }
    }
}

impl Read for Stored {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let len = self.bytes.read(buffer).map_err(Error::Io)?;
        self.taken.update(|taken| taken + len as u64);
        Ok(len)
    }
}

impl BufRead for Stored {
    fn fill_buf(&mut self) -> io::Result<&[u8]> {
        Ok(self.bytes.fill_buf().map_err(Error::Io)?)
    }

    fn consume(&mut self, len: usize) {
        self.taken.update(|taken| taken + len as u64);
        self.bytes.consume(len);
    }
}

/// Up to `len` bytes from `offset` on.
pub fn bytes_at(file: &Extent, offset: u64, len: u64) -> io::Result<Vec<u8>> {
    let mut slice = file.slice(offset..offset.saturating_add(len));
    let mut bytes = vec![0; slice.size() as usize];
    slice.read_exact(&mut bytes).map(|()| bytes)
}

/// The first offset in `range` at which `marker` lies.
pub fn find(file: &Extent, marker: &[u8], range: std::ops::Range<u64>) -> io::Result<Option<u64>> {
    for start in (range.start..range.end.min(file.size())).step_by(BUFFER_BYTES as usize) {
        let block = bytes_at(file, start, BUFFER_BYTES.min(range.end - start) + marker.len() as u64 - 1)?;
        if let Some(at) = memchr::memmem::find(&block, marker) {
            return Ok(Some(start + at as u64));
        }
    }
    Ok(None)
}
