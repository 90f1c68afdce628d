//! One attempt's input from S3, whichever keys it is read with. Its executor gets only the bytes.

use std::collections::HashMap;
use std::ops::Range;

use bytes::Bytes;
use wasmill_blocks::Piece;
use wasmill_files::s3::{self, Bucket, Reader, S3Path, is_object};
use wasmill_job::{Cause, Fault};
use wasmill_model::FileRef;

use crate::provider::{Input, Sink};

/// An executor copies one piece at a time, and this much stays in its core's cache.
const PIECE_BYTES: usize = 256 << 10;

/// How an attempt's slot reaches S3.
pub trait Reach {
    /// A bucket that the job reads.
    fn bucket(&self, name: &str) -> Result<Bucket, Fault>;

    /// Waits for a reader, unless the attempt is cancelled first.
    fn next(&self, reader: &mut Reader) -> Result<Option<Bytes>, Fault>;
}

type Wanted<'a> = (&'a FileRef, Range<u64>);

#[derive(Default)]
pub struct Objects {
    buckets: HashMap<String, Bucket>,
    reader: Option<Reader>,
}

/// Cuts what a task wants into runs that are all on S3 or all elsewhere, and says which each is.
pub fn runs<'a, 'b>(wanted: &'a [Wanted<'b>]) -> impl Iterator<Item = (bool, &'a [Wanted<'b>])> {
    wanted.chunk_by(|a, b| is_object(a.0) == is_object(b.0)).map(|run| (is_object(run[0].0), run))
}

impl Objects {
    /// As [`crate::provider::Provider::read`].
    pub fn read(&mut self, reach: &impl Reach, wanted: &[Wanted], sink: Sink) -> Result<(), Fault> {
        let mut reader = self.open(reach, wanted)?;
        while let Some(window) = reach.next(&mut reader)? {
            sink(&window)?;
        }
        Ok(())
    }

    /// As [`crate::provider::Provider::input`].
    pub fn input(&mut self, reach: &impl Reach, file: &FileRef, range: Range<u64>) -> Result<Input, Fault> {
        let reader = match self.reader.take().filter(|reader| reader.is_at(file, range.start)) {
            Some(reader) => reader,
            None => self.open(reach, &[(file, range)])?,
        };
        let window = reach.next(self.reader.insert(reader))?;
        let window = window.ok_or_else(|| Fault::Grid("its input ended early".into()))?;
        let pieces = window.chunks(PIECE_BYTES).map(|it| Piece { stored: it.len() as u32, len: it.len() as u32 });
        Ok(Input::Window(pieces.collect(), window))
    }

    fn open(&mut self, reach: &impl Reach, wanted: &[Wanted]) -> Result<Reader, Fault> {
        let mut ranges = Vec::new();
        for (file, range) in wanted {
            let path: S3Path = file.location.to_string().parse().map_err(fault)?;
            if !self.buckets.contains_key(path.bucket()) {
                self.buckets.insert(path.bucket().into(), reach.bucket(path.bucket())?);
            }
            ranges.push((self.buckets[path.bucket()].clone(), (*file).clone(), range.clone()));
        }
        Ok(Reader::new(ranges))
    }
}

/// An object that has changed, or that the keys do not open, will be so at every attempt.
pub fn fault(error: s3::Error) -> Fault {
    if error.may_pass() { Fault::Grid(error.to_string()) } else { Cause::Unusable(error.to_string()).into() }
}
