//! A stretch of an open file.

use std::fs::File;
use std::io::{self, Read};
use std::ops::Range;
use std::rc::Rc;

/// Bytes that can be read at any offset.
pub trait ReadAt {
    /// Fills all of `buffer`, or fails.
    fn read_exact_at(&self, buffer: &mut [u8], offset: u64) -> io::Result<()>;
}

impl ReadAt for File {
    fn read_exact_at(&self, buffer: &mut [u8], offset: u64) -> io::Result<()> {
        std::os::unix::fs::FileExt::read_exact_at(self, buffer, offset)
    }
}

impl ReadAt for Vec<u8> {
    fn read_exact_at(&self, buffer: &mut [u8], offset: u64) -> io::Result<()> {
        self.get(offset as usize..).unwrap_or_default().read_exact(buffer)
    }
}

impl From<Vec<u8>> for Extent {
    fn from(bytes: Vec<u8>) -> Extent {
        Extent { range: 0..bytes.len() as u64, file: Rc::new(bytes) }
    }
}

/// Some bytes of a descriptor: a whole file, or one of the many in a pack. Reading consumes it.
#[derive(Clone)]
pub struct Extent {
    /// What holds the bytes.
    pub file: Rc<dyn ReadAt>,
    /// Where they lie in it.
    pub range: Range<u64>,
}

impl Extent {
    /// No bytes.
    pub fn empty() -> Extent {
        Extent::from(Vec::new())
    }

    /// The number of bytes.
    pub fn size(&self) -> u64 {
        self.range.end - self.range.start
    }

    /// As much of `range` as lies within this extent, counted from its start.
    pub fn slice(&self, range: Range<u64>) -> Extent {
        let absolute = |offset: u64| self.range.start + offset.min(self.size());
        Extent { file: self.file.clone(), range: absolute(range.start.min(range.end))..absolute(range.end) }
    }
}

impl ReadAt for Extent {
    fn read_exact_at(&self, buffer: &mut [u8], offset: u64) -> io::Result<()> {
        self.slice(offset..u64::MAX).read_exact(buffer)
    }
}

impl Read for Extent {
    /// Fills as much of `buffer` as it can, so that what a reader sees never depends on the system.
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let len = self.size().min(buffer.len() as u64);
        self.file.read_exact_at(&mut buffer[..len as usize], self.range.start)?;
        self.range.start += len;
        Ok(len as usize)
    }
}
