//! One attempt's files on a grid: input from the store, segments from other nodes, and parts back to the store.

use std::collections::BTreeMap;
use std::fs::File;
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::sync::Arc;

use futures_util::{StreamExt, TryStreamExt, stream};
use tempfile::NamedTempFile;
use tokio::runtime::Handle;
use tokio::sync::Notify;
use tokio::task::JoinHandle;
use wasmill_blocks::{Ticket, inflate};
use wasmill_files::s3::is_object;
use wasmill_job::work::{Assignment, News, Written};
use wasmill_job::{Fault, Report};
use wasmill_model::{FileRef, Staged, UserId};

use super::Shift;
use super::buckets::Buckets;
use super::fetch::Reader;
use super::output::Storing;
use super::shuffle::{self, Landing};
use crate::objects::{self, Objects};
use crate::provider::{Input, Provider, Sink, whole};

/// A larger part is worth a block of its own.
const SMALL_PART_BYTES: u64 = 64 << 10;
/// Nodes that one reduce fetches from at once.
const SOURCES_AT_ONCE: usize = 4;

pub struct Grid {
    shift: Arc<Shift>,
    assignment: Assignment<Ticket>,
    waiter: Waiter,
    reader: Option<Reader>,
    buckets: Buckets,
    objects: Objects,
    fetched: Option<Fetched>,
    parts: Vec<File>,
    /// Those that are too large for its report, by their places.
    storing: Vec<(usize, Storing)>,
}

/// The slices that came from other nodes, and where each lies, by the index of its map.
type Fetched = (Arc<Landing>, BTreeMap<u32, Range<u64>>);

/// Lets a slot's thread wait for the network, unless its attempt is cancelled.
#[derive(Clone)]
pub struct Waiter(Handle, Arc<Notify>);

impl Waiter {
    pub fn wait<T>(&self, work: impl Future<Output = Result<T, Fault>>) -> Result<T, Fault> {
        self.0.block_on(self.unless_cancelled(work))
    }

    pub fn spawn<T: Send + 'static>(&self, work: impl Future<Output = T> + Send + 'static) -> JoinHandle<T> {
        self.0.spawn(work)
    }

    async fn unless_cancelled<T>(&self, work: impl Future<Output = Result<T, Fault>>) -> Result<T, Fault> {
        tokio::select! {
            done = work => done,
            () = self.1.notified() => Err(crate::process::cancelled()),
        }
    }
}

impl Grid {
    pub fn new(shift: Arc<Shift>, assignment: Assignment<Ticket>, cancelled: Arc<Notify>) -> Grid {
        let waiter = Waiter(Handle::current(), cancelled);
        let (buckets, objects) =
            (Buckets { shift: shift.clone(), job: assignment.job, waiter: waiter.clone() }, Objects::default());
        Grid {
            shift,
            assignment,
            waiter,
            reader: None,
            buckets,
            objects,
            fetched: None,
            parts: Vec::new(),
            storing: Vec::new(),
        }
    }

    fn landing(&self) -> Result<Arc<Landing>, Fault> {
        Ok(Arc::new(Landing(tempfile::tempfile_in(self.shift.worker.node.scratch())?, 0.into())))
    }

    fn fetch_segments(&self) -> Result<Fetched, Fault> {
        let (worker, mut by_node) = (&self.shift.worker, BTreeMap::<_, Vec<_>>::new());
        for (index, &(node, digest)) in
            (0..).zip(&self.assignment.sources).filter(|(_, source)| source.0 != worker.server.node)
        {
            by_node.entry(node).or_default().push((index, digest));
        }
        let landing = self.landing()?;
        // Each reduce starts with another node, so that they do not all queue at the first.
        let mut sources = Vec::from_iter(by_node);
        let turn = self.assignment.index as usize % sources.len().max(1);
        sources.rotate_left(turn);
        let fetches = sources.into_iter().map(async |(node, segments)| {
            let ticket = self.assignment.tickets.iter().flatten().find(|ticket| ticket.peer.node == node);
            let ticket = ticket.ok_or(Fault::SourceLost(segments[0].0))?.clone();
            shuffle::fetch(worker.server.clone(), ticket, segments, landing.clone()).await
        });
        let landed = self.waiter.wait(stream::iter(fetches).buffer_unordered(SOURCES_AT_ONCE).try_concat())?;
        Ok((landing, landed.into_iter().collect()))
    }
}

/// Where a range of a file lies among all of its job's input.
fn place(file: &FileRef, range: &Range<u64>) -> Range<u64> {
    file.version[1] + range.start..file.version[1] + range.end
}

impl Provider for Grid {
    fn tenant(&self) -> UserId {
        self.assignment.tenant
    }

    fn is_remote(&self) -> bool {
        true
    }

    fn read(&mut self, wanted: &[(&FileRef, Range<u64>)], sink: Sink) -> Result<(), Fault> {
        for (is_on_s3, run) in objects::runs(wanted) {
            if is_on_s3 {
                self.objects.read(&self.buckets, run, sink)?;
                continue;
            }
            let mut reader = Reader::new(
                self.shift.clone(),
                self.assignment.job,
                run.iter().map(|(file, range)| place(file, range)),
            );
            while let Some((pieces, payload)) = self.waiter.wait(reader.next())? {
                sink(&inflate(&pieces, payload).ok_or_else(|| Fault::Grid("its input could not be expanded".into()))?)?;
            }
        }
        Ok(())
    }

    fn input(&mut self, file: &FileRef, range: Range<u64>) -> Result<Input, Fault> {
        if is_object(file) {
            return self.objects.input(&self.buckets, file, range);
        }
        let range = place(file, &range);
        self.reader.take_if(|reader| reader.ranges.front().is_none_or(|next| next.start != range.start));
        let reader = self
            .reader
            .get_or_insert_with(|| Reader::new(self.shift.clone(), self.assignment.job, std::iter::once(range)));
        let (pieces, payload) =
            self.waiter.wait(reader.next())?.ok_or_else(|| Fault::Grid("its input ended early".into()))?;
        Ok(Input::Window(pieces, payload))
    }

    /// The job holds its input's blocks, which never change, and each read of an object checks its version.
    fn verify(&mut self) -> Result<(), Fault> {
        Ok(())
    }

    fn segment(&mut self, index: usize) -> Result<(File, Range<u64>), Fault> {
        let (writer, _) = self.assignment.task.segment(index).ok_or(Fault::SegmentLost(index as u32))?;
        let lost = Fault::SourceLost(writer);
        let &(node, digest) = self.assignment.sources.get(writer as usize).ok_or(lost.clone())?;
        if node == self.shift.worker.server.node {
            let path = shuffle::path(&self.shift.worker.folder(self.assignment.job), (writer, digest));
            let failed =
                |error: std::io::Error| if error.kind() == std::io::ErrorKind::NotFound { lost } else { error.into() };
            return File::open(path).and_then(whole).map_err(failed);
        }
        if !self.assignment.task.splits().is_empty() {
            let ticket = self.assignment.tickets.get(index).cloned().flatten().ok_or(lost.clone())?;
            let (server, landing) = (self.shift.worker.server.clone(), self.landing()?);
            let mut landed =
                self.waiter.wait(shuffle::fetch(server, ticket, vec![(writer, digest)], landing.clone()))?;
            return Ok((landing.0.try_clone()?, landed.pop().ok_or(lost)?.1));
        }
        let (landing, ranges) = match self.fetched.take() {
            Some(fetched) => self.fetched.insert(fetched),
            None => {
                let fetched = self.fetch_segments()?;
                self.fetched.insert(fetched)
            }
        };
        Ok((landing.0.try_clone()?, ranges.get(&(index as u32)).ok_or(lost)?.clone()))
    }

    fn create_part(&mut self) -> Result<File, Fault> {
        let part = tempfile::tempfile_in(self.shift.worker.node.scratch())?;
        self.parts.push(part.try_clone()?);
        Ok(part)
    }

    fn discard_parts(&mut self) {
        self.parts.clear();
    }

    fn keep(&mut self, segment: Option<NamedTempFile>, digest: u64) -> Result<Vec<Staged>, Fault> {
        self.fetched = None;
        if let Some(segment) = segment {
            let path = shuffle::path(&self.shift.worker.folder(self.assignment.job), (self.assignment.index, digest));
            segment.persist(path).map_err(|error| error.error)?;
        }
        let (mut room, parts) = (u64::from(self.assignment.inline_bytes), std::mem::take(&mut self.parts));
        if let Some(staging) = &self.assignment.staging {
            return self.buckets.stage(staging, parts);
        }
        let keep = |(place, part): (usize, File)| {
            let len = part.metadata()?.len();
            let Some(left) = room.checked_sub(len).filter(|_| len <= SMALL_PART_BYTES) else {
                let whose = (self.assignment.job, self.assignment.tenant);
                self.storing.push((place, Storing::begin(&self.shift, &self.waiter, whose, &part)?));
                // Until `ended` learns where it is.
                return Ok(Staged(Vec::new().into()));
            };
            let mut content = vec![0; len as usize];
            part.read_exact_at(&mut content, 0)?;
            room = left;
            Ok(Written::Inline(content.into()).staged())
        };
        parts.into_iter().enumerate().map(keep).collect()
    }

    fn advanced(&self, weight: u64) {
        _ = self.shift.news.send(News::Advanced(self.assignment.attempt, weight));
    }

    fn burnt(&self, fuel: u64) {
        _ = self.shift.news.send(News::Burnt(self.assignment.attempt, fuel));
    }

    fn ended(self: Box<Self>, result: Result<Report, Fault>) {
        let Grid { shift, assignment: Assignment { attempt, .. }, waiter, storing, .. } = *self;
        if storing.is_empty() || result.is_err() {
            return shift.end(attempt, result);
        }
        _ = shift.news.send(News::Computed(attempt));
        let complete = async move {
            let mut report = result?;
            for (place, part) in storing {
                report.parts[place].staged = part.finish().await?.staged();
            }
            Ok(report)
        };
        waiter.clone().spawn(async move { shift.end(attempt, waiter.unless_cancelled(complete).await) });
    }
}
