//! A node in the scheduler's own process, whose tasks use this machine's files and its user's buckets.

use std::fs::File;
use std::io::ErrorKind;
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::path::PathBuf;
use std::sync::Arc;

use bytes::Bytes;
use tempfile::NamedTempFile;
use wasmill_driver::{Dispatch, Reporter};
use wasmill_files::Contents;
use wasmill_files::s3::{Bucket, Reader, is_object};
use wasmill_job::{AttemptId, Cause, Fault, Report, Task};
use wasmill_model::{FileRef, Hash, Staged, UserId};

use crate::objects::{self, Objects, Reach};
use crate::provider::{Input, Provider, Sink, whole};
use crate::queue::Queue;

const CHUNK_BYTES: u64 = 1 << 20;

/// The scheduler's way to such a node. It keeps none of the node's files or processes alive.
#[derive(Clone)]
pub struct Link {
    pub(crate) queue: Arc<Queue>,
    pub(crate) scratch: PathBuf,
    pub(crate) store: Arc<dyn Contents>,
    pub(crate) reporter: Reporter,
}

struct Local {
    link: Link,
    attempt: AttemptId,
    task: Arc<Task>,
    /// They are not kept open, since a sample may read thousands.
    opened: Vec<FileRef>,
    objects: Objects,
    parts: Vec<Staged>,
}

impl wasmill_driver::Node for Link {
    fn start(&self, Dispatch { attempt, task, .. }: Dispatch) {
        let (opened, objects, parts) = Default::default();
        let local = Local { link: self.clone(), attempt, task: task.clone(), opened, objects, parts };
        self.queue.start(attempt, task, Box::new(local));
    }

    fn cancel(&self, attempt: AttemptId) {
        self.queue.cancel(attempt);
    }
}

impl Reach for Link {
    fn bucket(&self, name: &str) -> Result<Bucket, Fault> {
        self.store.s3().and_then(|own| own.bucket(name)).map_err(objects::fault)
    }

    fn next(&self, reader: &mut Reader) -> Result<Option<Bytes>, Fault> {
        self.store.s3().and_then(|own| own.wait(reader.next())).map_err(objects::fault)
    }
}

impl Local {
    fn read_files(&self, wanted: &[(&FileRef, Range<u64>)], sink: Sink) -> Result<(), Fault> {
        let (store, mut buffer) = (&self.link.store, Vec::new());
        for (file, range) in wanted {
            let opened = store.open(file).map_err(storage_fault)?;
            let read = range.clone().step_by(CHUNK_BYTES as usize).try_for_each(|at| {
                buffer.resize(CHUNK_BYTES.min(range.end - at) as usize, 0);
                opened.read_exact_at(&mut buffer, at).and_then(|()| sink(&buffer))
            });
            store.verify(file, &opened).map_err(storage_fault)?;
            read.map_err(|error| Fault::Grid(format!("{}: {error}", file.location)))?;
        }
        Ok(())
    }

    fn segment_path(&self, task: Hash) -> PathBuf {
        self.link.scratch.join(format!("{task}.segment"))
    }
}

impl Provider for Local {
    fn tenant(&self) -> UserId {
        UserId::default()
    }

    fn is_remote(&self) -> bool {
        false
    }

    fn read(&mut self, wanted: &[(&FileRef, Range<u64>)], sink: Sink) -> Result<(), Fault> {
        objects::runs(wanted).try_for_each(|(is_on_s3, run)| match is_on_s3 {
            true => self.objects.read(&self.link, run, sink),
            false => self.read_files(run, sink),
        })
    }

    fn input(&mut self, file: &FileRef, range: Range<u64>) -> Result<Input, Fault> {
        if is_object(file) {
            return self.objects.input(&self.link, file, range);
        }
        let opened = self.link.store.open(file).map_err(storage_fault)?;
        self.link.store.verify(file, &opened).map_err(storage_fault)?;
        self.opened.push(file.clone());
        Ok(Input::Whole(opened))
    }

    fn verify(&mut self) -> Result<(), Fault> {
        let store = &self.link.store;
        self.opened.iter().try_for_each(|file| store.verify(file, &store.open(file)?)).map_err(storage_fault)
    }

    fn segment(&mut self, index: usize) -> Result<(File, Range<u64>), Fault> {
        let (writer, hash) = self.task.segment(index).ok_or(Fault::SegmentLost(index as u32))?;
        File::open(self.segment_path(hash)).and_then(whole).map_err(|error| match error.kind() {
            ErrorKind::NotFound => Fault::SegmentLost(writer),
            _ => error.into(),
        })
    }

    fn create_part(&mut self) -> Result<File, Fault> {
        let (file, staged) = self.link.store.create().map_err(storage_fault)?;
        self.parts.push(staged);
        Ok(file)
    }

    fn discard_parts(&mut self) {
        self.parts.clear();
    }

    fn keep(&mut self, segment: Option<NamedTempFile>, _: u64) -> Result<Vec<Staged>, Fault> {
        if let Some(segment) = segment {
            segment.persist(self.segment_path(self.task.hash())).map_err(|error| error.error)?;
        }
        Ok(std::mem::take(&mut self.parts))
    }

    fn advanced(&self, weight: u64) {
        self.link.reporter.advanced(self.attempt, weight);
    }

    fn ended(self: Box<Self>, result: Result<Report, Fault>) {
        self.link.reporter.ended(self.attempt, result);
    }
}

/// A file that has changed or is forbidden will be so at every attempt.
fn storage_fault(error: wasmill_files::Error) -> Fault {
    match &error {
        wasmill_files::Error::Io { cause, .. } if cause.kind() != ErrorKind::PermissionDenied => {
            Fault::Grid(error.to_string())
        }
        _ => Cause::Unusable(error.to_string()).into(),
    }
}
