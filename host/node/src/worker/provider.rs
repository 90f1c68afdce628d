//! One attempt's files on a grid: input from the store, segments from other nodes, and parts back to the store.

use std::collections::{BTreeMap, VecDeque};
use std::fs::File;
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::sync::Arc;
use std::sync::atomic::Ordering;

use futures_util::{StreamExt, TryStreamExt, stream};
use tempfile::NamedTempFile;
use tokio::runtime::Handle;
use tokio::sync::Notify;
use wasmill_blocks::{Block, ReplicaId, Ticket, inflate};
use wasmill_job::work::{Assignment, News, Reply, Request, Written};
use wasmill_job::{Fault, Report};
use wasmill_model::pieces::{self, PIECE_BYTES};
use wasmill_model::{FileRef, Generation, Staged, UserId};
use wasmill_net::buffers;

use super::Shift;
use super::fetch::Reader;
use super::shuffle::{self, Landing};
use crate::provider::{Input, Provider, Sink, whole};

/// Nodes that one reduce fetches from at once.
const SOURCES_AT_ONCE: usize = 4;
/// Blocks of one part that are being stored while the next is compressed.
const OFFERS_AT_ONCE: usize = 3;

pub struct Grid {
    shift: Arc<Shift>,
    assignment: Assignment<Ticket>,
    waiter: Waiter,
    reader: Option<Reader>,
    fetched: Option<Fetched>,
    parts: Vec<File>,
}

/// The slices that came from other nodes, and where each lies, by the index of its map.
type Fetched = (Arc<Landing>, BTreeMap<u32, Range<u64>>);

/// Lets a slot's thread wait for the network, unless its attempt is cancelled.
struct Waiter(Handle, Arc<Notify>);

impl Waiter {
    fn wait<T>(&self, work: impl Future<Output = Result<T, Fault>>) -> Result<T, Fault> {
        self.0.block_on(async {
            tokio::select! {
                done = work => done,
                () = self.1.notified() => Err(Fault::Grid("it was cancelled".into())),
            }
        })
    }
}

impl Grid {
    pub fn new(shift: Arc<Shift>, assignment: Assignment<Ticket>, cancelled: Arc<Notify>) -> Grid {
        let waiter = Waiter(Handle::current(), cancelled);
        Grid { shift, assignment, waiter, reader: None, fetched: None, parts: Vec::new() }
    }

    fn fetch_segments(&self) -> Result<Fetched, Fault> {
        let (worker, mut by_node) = (&self.shift.worker, BTreeMap::<_, Vec<_>>::new());
        for (index, &(node, digest)) in
            (0..).zip(&self.assignment.sources).filter(|(_, source)| source.0 != worker.server.node)
        {
            by_node.entry(node).or_default().push((index, digest));
        }
        let landing = Arc::new(Landing(tempfile::tempfile_in(worker.node.scratch())?, 0.into()));
        // Each reduce starts with another node, so that they do not all queue at the first.
        let mut sources = Vec::from_iter(by_node);
        let turn = self.assignment.index as usize % sources.len().max(1);
        sources.rotate_left(turn);
        let fetches = sources.into_iter().map(async |(node, segments)| {
            let ticket = self.assignment.tickets.iter().find(|ticket| ticket.peer.node == node);
            let ticket = ticket.ok_or(Fault::SourceLost(segments[0].0))?.clone();
            shuffle::fetch(worker.server.clone(), ticket, segments, landing.clone()).await
        });
        let landed = self.waiter.wait(stream::iter(fetches).buffer_unordered(SOURCES_AT_ONCE).try_concat())?;
        Ok((landing, landed.into_iter().collect()))
    }

    fn store(&self, part: &File, len: u64) -> Result<Written, Fault> {
        let (mut digests, mut offers, mut taken) = (Vec::new(), VecDeque::new(), Vec::new());
        let joined = |offer: tokio::task::JoinHandle<_>| {
            self.waiter.wait(async { offer.await.map_err(|error| Fault::Grid(error.to_string()))? })
        };
        for (index, at) in (0..len).step_by(PIECE_BYTES).enumerate() {
            let size = PIECE_BYTES.min((len - at) as usize);
            let mut piece = buffers::take(size);
            piece.resize(size, 0);
            part.read_exact_at(&mut piece, at)?;
            let piece = buffers::share(piece);
            digests.push(pieces::digest(index, &piece));
            let block = Block::encode(self.assignment.tenant, &piece);
            if offers.len() == OFFERS_AT_ONCE {
                taken.extend(offers.pop_front().map(joined).transpose()?);
            }
            offers.push_back(self.waiter.0.spawn(offer(self.shift.clone(), self.assignment.job, block)));
        }
        taken.append(&mut offers.into_iter().map(joined).collect::<Result<_, _>>()?);
        Ok(Written::Stored { pieces: taken, hash: pieces::whole(&digests) })
    }
}

/// The coordinator chooses the block's nodes, and they fetch it from here.
async fn offer(shift: Arc<Shift>, job: wasmill_job::JobId, Block { hash, len, bytes }: Block) -> Result<u64, Fault> {
    let (generation, size) = (Generation(shift.worker.numbers.fetch_add(1, Ordering::Relaxed)), bytes.len() as u32);
    let _offered = shift.worker.server.offer(ReplicaId { hash, generation }, bytes);
    match shift.ask(&Request::Offer { job, hash, generation, len, size }).await? {
        Reply::Taken(number) => Ok(number),
        _ => Err(Fault::Grid("the coordinator did not take its output".into())),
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
        let mut reader =
            Reader::new(self.shift.clone(), self.assignment.job, wanted.iter().map(|(file, range)| place(file, range)));
        while let Some((pieces, payload)) = self.waiter.wait(reader.next())? {
            sink(&inflate(&pieces, payload).ok_or_else(|| Fault::Grid("its input could not be expanded".into()))?)?;
        }
        Ok(())
    }

    fn input(&mut self, file: &FileRef, range: Range<u64>) -> Result<Input, Fault> {
        let range = place(file, &range);
        self.reader.take_if(|reader| reader.ranges.front().is_none_or(|next| next.start != range.start));
        let reader = self
            .reader
            .get_or_insert_with(|| Reader::new(self.shift.clone(), self.assignment.job, std::iter::once(range)));
        let (pieces, payload) =
            self.waiter.wait(reader.next())?.ok_or_else(|| Fault::Grid("its input ended early".into()))?;
        Ok(Input::Window(pieces, payload))
    }

    /// The job holds its input's blocks, which never change.
    fn verify(&mut self) -> Result<(), Fault> {
        Ok(())
    }

    fn segment(&mut self, index: usize) -> Result<(File, Range<u64>), Fault> {
        let lost = Fault::SourceLost(index as u32);
        let &(node, digest) = self.assignment.sources.get(index).ok_or(lost.clone())?;
        if node == self.shift.worker.server.node {
            let path = shuffle::path(&self.shift.worker.folder(self.assignment.job), (index as u32, digest));
            let failed =
                |error: std::io::Error| if error.kind() == std::io::ErrorKind::NotFound { lost } else { error.into() };
            return File::open(path).and_then(whole).map_err(failed);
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
        let keep = |part: File| {
            let len = part.metadata()?.len();
            let Some(left) = room.checked_sub(len) else { return Ok(self.store(&part, len)?.staged()) };
            let mut content = vec![0; len as usize];
            part.read_exact_at(&mut content, 0)?;
            room = left;
            Ok(Written::Inline(content.into()).staged())
        };
        parts.into_iter().map(keep).collect()
    }

    fn advanced(&self, weight: u64) {
        _ = self.shift.news.send(News::Advanced(self.assignment.attempt, weight));
    }

    fn ended(self: Box<Self>, result: Result<Report, Fault>) {
        self.shift.running().remove(&self.assignment.attempt);
        _ = self.shift.news.send(News::Ended(self.assignment.attempt, Box::new(result)));
    }
}
