//! Where one attempt's files come from and go to: this machine's own, or a grid's.

use std::fs::File;
use std::ops::Range;

use bytes::Bytes;
use tempfile::NamedTempFile;
use wasmill_blocks::Piece;
use wasmill_job::{Fault, Report};
use wasmill_model::{Blob, FileRef, Staged, UserId};

/// What a task is given of a file that it asks for.
pub enum Input {
    /// All of it.
    Whole(File),
    /// Its next bytes, as they are stored.
    Window(Vec<Piece>, Bytes),
}

/// Takes content as it arrives.
pub type Sink<'a> = &'a mut dyn FnMut(&[u8]) -> std::io::Result<()>;

/// One attempt's way to the world. Its calls block the attempt's slot.
pub trait Provider: Send {
    /// Whose task it is.
    fn tenant(&self) -> UserId;

    /// Whether files are far away, so that each small read is dear, and parts are copied when they are done.
    fn is_remote(&self) -> bool;

    /// Hands over these bytes of these files, one after another.
    fn read(&mut self, wanted: &[(&FileRef, Range<u64>)], sink: Sink) -> Result<(), Fault>;

    /// A file, or at least the start of this range of it. The rest is likely to be asked for next.
    fn input(&mut self, file: &FileRef, range: Range<u64>) -> Result<Input, Fault>;

    /// Checks that every input was, throughout, as the task describes it.
    fn verify(&mut self) -> Result<(), Fault>;

    /// Where the task finds its buckets of the segment at this index: see [`Task::segment`](wasmill_job::Task::segment).
    fn segment(&mut self, index: usize) -> Result<(File, Range<u64>), Fault>;

    /// An empty file for the next part.
    fn create_part(&mut self) -> Result<File, Fault>;

    /// Drops the parts so far.
    fn discard_parts(&mut self);

    /// Keeps what a task that succeeded has written, and returns its parts in order. Those that are still on their
    /// way are filled in by [`Provider::ended`].
    fn keep(&mut self, segment: Option<NamedTempFile>, digest: u64) -> Result<Vec<Staged>, Fault>;

    /// The attempt has done so much of its task's weight.
    fn advanced(&self, weight: u64);

    /// The attempt has burnt so much fuel.
    fn burnt(&self, _fuel: u64) {}

    /// The attempt has ended.
    fn ended(self: Box<Self>, result: Result<Report, Fault>);

    /// Writes a module or a side file to `to`, and goes back to its start.
    fn copy(&mut self, blob: &Blob, to: &mut File) -> Result<(), Fault> {
        self.read(&[(&blob.file, 0..blob.file.len)], &mut |bytes| std::io::Write::write_all(to, bytes))?;
        Ok(std::io::Seek::rewind(to)?)
    }
}

/// A file, and the range of all of it.
pub fn whole(file: File) -> std::io::Result<(File, Range<u64>)> {
    file.metadata().map(|metadata| (file, 0..metadata.len()))
}
