//! Streams extents from whichever replicas answer, stepping round those that fail, stall or are damaged.

use std::ops::Range;
use std::sync::Arc;

use bytes::Bytes;
use futures_util::stream::{self, BoxStream};
use futures_util::{StreamExt, TryFutureExt, TryStreamExt};
use tokio::time::Instant;
use wasmill_blocks::{Action, FRAME_BYTES, Refusal, ReplicaId, Reply, blocking, inflate, race};
use wasmill_catalog::Extent;
use wasmill_catalog::blocks::{self, Located};
use wasmill_model::{BlockId, Entry, NodeId, Reason, Timestamp};
use wasmill_replicas::{Event, Replica, State};

use crate::nodes::RETURN_TIME;
use crate::pins::Pin;
use crate::{Coordinator, Result};

/// Small enough to stay in a core's cache between the disk, zstd and the socket.
const FETCH_BYTES: u32 = 8 * FRAME_BYTES as u32;
const FETCH_RANGES: usize = 1024;
/// Fetches that one reader has under way.
const AHEAD: usize = 4;

/// Content, in order. It ends at its first error.
pub type Chunks = BoxStream<'static, Result<Bytes>>;

type Fetch = (BlockId, Vec<Range<u32>>);

impl Coordinator {
    /// These ranges of these files, as they are now, whatever happens to the files while they are read.
    pub(crate) async fn open(self: &Arc<Self>, wanted: &[(&Entry, Range<u64>)]) -> Result<Chunks> {
        let _looking = self.pins.looking().await;
        let extents = wasmill_catalog::extents(&mut self.db.read().await?, wanted).await?;
        let pin = self.pins.pin(extents.iter().map(|extent| extent.block.0));
        Ok(self.stream(extents, pin))
    }

    pub(crate) fn stream(self: &Arc<Self>, extents: Vec<Extent>, pin: Pin) -> Chunks {
        let (grid, pin) = (self.clone(), Arc::new(pin));
        // Each is a task, so that none holds a connection to the database while a slow reader is waited for.
        let start = move |fetch| {
            let (grid, pin) = (grid.clone(), pin.clone());
            tokio::spawn(async move { (grid.fetch(fetch).await, drop(pin)).0 })
        };
        let fetched = stream::iter(fetches(extents)).map(start).buffered(AHEAD);
        fetched.map_err(|error| Reason::Internal.because(error)).and_then(std::future::ready).boxed()
    }

    /// Notes, without waiting for it, that a replica was found wanting.
    pub(crate) fn suspect(self: &Arc<Self>, block: BlockId, replica: Replica, found: State) {
        let grid = self.clone();
        tokio::spawn(async move { grid.record_findings(&[(block, replica, found)]).await });
    }

    async fn fetch(self: &Arc<Self>, (id, ranges): Fetch) -> Result<Bytes> {
        let (mut changes, patience) = (self.nodes.changes(), Instant::now() + RETURN_TIME);
        let mut tried = Vec::new();
        loop {
            let block = blocks::locate(&mut self.db.read().await?, &[id]).await?.pop();
            let block = block.ok_or_else(|| Reason::Internal.because("a block that is in use has gone"))?;
            // The replicas may have been moved while they were being tried.
            if block
                .replicas
                .iter()
                .any(|replica| !tried.iter().any(|(tried, _): &(Replica, _)| tried.generation == replica.generation))
            {
                match self.race(&block, &ranges).await {
                    Ok(content) => return Ok(content),
                    Err(failures) => tried = failures,
                }
                continue;
            }
            let may_pass = |(replica, refusal): &&(Replica, Refusal)| {
                replica.state == State::Stored && !matches!(refusal, Refusal::Damaged | Refusal::Missing)
            };
            let Some((replica, refusal)) = tried.iter().find(may_pass) else {
                return Err(
                    Reason::Damaged.because("part of it is damaged or missing on every node; see `wasmill admin fsck`")
                );
            };
            if tokio::time::timeout_at(patience, changes.changed()).await.is_err() {
                return Err(Reason::Unavailable
                    .because(format_args!("part of it is only on node {}, and {refusal}", replica.node)));
            }
            tried.clear();
        }
    }

    /// A block's replicas, the likeliest to answer `reader` soon first.
    pub(crate) fn ranked(&self, block: &Located, reader: Option<NodeId>) -> Vec<Replica> {
        let (mut replicas, now, cluster) = (block.replicas.clone(), Timestamp::now(), self.nodes.cluster());
        let turn = (block.id.0.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 40) as usize % replicas.len().max(1);
        replicas.rotate_left(turn);
        let rack = reader.and_then(|reader| cluster.rack(reader));
        replicas.sort_by_key(|it| {
            (it.state, cluster.is_shunned(now, it.node), Some(it.node) != reader, cluster.rack(it.node) != rack)
        });
        replicas
    }

    async fn race(self: &Arc<Self>, block: &Located, ranges: &[Range<u32>]) -> Result<Bytes, Vec<(Replica, Refusal)>> {
        let (replicas, mut asks) = (self.ranked(block, self.nodes.local()), Vec::new());
        for &replica in &replicas {
            asks.push(self.ask(block, replica, ranges).inspect_err(move |refusal| match (replica.state, refusal) {
                (State::Stored, Refusal::Damaged) => self.suspect(block.id, replica, State::Damaged),
                (State::Stored, Refusal::Missing) => self.suspect(block.id, replica, State::Missing),
                _ => {}
            }));
        }
        let raced = race(asks, |slow| self.nodes.tell(Event::Stumbled(replicas[slow].node))).await;
        raced.map_err(|failures| failures.into_iter().map(|(at, refusal)| (replicas[at], refusal)).collect())
    }

    async fn ask(&self, block: &Located, replica: Replica, ranges: &[Range<u32>]) -> Result<Bytes, Refusal> {
        let id = ReplicaId { hash: block.facts.hash, generation: replica.generation };
        let (reply, payload) = self.nodes.order(replica.node, Action::Read(id, ranges.to_vec()), Bytes::new()).await?;
        let len: usize = ranges.iter().map(Range::len).sum();
        let content = match reply {
            Reply::Read(pieces) if payload.len() == len => inflate(&pieces, payload),
            Reply::Read(pieces) => blocking(move || inflate(&pieces, payload)).await,
            _ => None,
        };
        content.filter(|content| content.len() == len).ok_or(Refusal::Damaged)
    }
}

/// Neighbours in one block are fetched together, and long extents in parts that end where frames do.
pub fn fetches(extents: Vec<Extent>) -> impl Iterator<Item = Fetch> {
    let parts = extents.into_iter().flat_map(|Extent { block, skip, len }| {
        let cuts = skip / FETCH_BYTES..(skip + len).div_ceil(FETCH_BYTES);
        cuts.map(move |cut| (block, skip.max(cut * FETCH_BYTES)..(skip + len).min((cut + 1) * FETCH_BYTES)))
    });
    let mut parts = parts.peekable();
    std::iter::from_fn(move || {
        let (block, first) = parts.next()?;
        let (mut bytes, mut ranges) = (first.len(), vec![first]);
        while ranges.len() < FETCH_RANGES
            && let Some((_, next)) =
                parts.next_if(|(other, next)| *other == block && bytes + next.len() <= FETCH_BYTES as usize)
        {
            bytes += next.len();
            match ranges.last_mut().filter(|last| last.end == next.start) {
                Some(last) => last.end = next.end,
                None => ranges.push(next),
            }
        }
        Some((block, ranges))
    })
}
