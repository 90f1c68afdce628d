//! A node's side: checks each grant, and does what it allows.

use std::collections::HashMap;
use std::ops::Range;
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, RwLock};
use std::time::{Duration, Instant};

use bytes::Bytes;
use futures_util::future::BoxFuture;
use tokio::sync::{Semaphore, SemaphorePermit};
use wasmill_model::{Epoch, JobId, NodeId, Secret};
use wasmill_net::{Endpoint, Frame, MAX_MESSAGE_BYTES, buffers};

use crate::disks::Cache;
use crate::{
    Action, Condition, Disks, Grant, MAX_STORED_BYTES, Peer, Peers, Receipt, Refusal, ReplicaId, Reply, Sealed, Ticket,
    assemble, blocking, replica,
};

/// Well within the time that the copy itself has, so that a source which hangs leaves time for the next.
const SOURCE_TIMEOUT: Duration = Duration::from_secs(15);

/// Serves one node's replicas.
pub struct Server {
    /// Whose they are.
    pub node: NodeId,
    /// Where they are.
    pub disks: Arc<Disks>,
    endpoint: Arc<Endpoint>,
    peers: Peers,
    leader: RwLock<Option<Leader>>,
    /// Blocks that this node's tasks have made, until other nodes have fetched them.
    offered: Mutex<HashMap<ReplicaId, Bytes>>,
    segments: OnceLock<Arc<Segments>>,
}

/// Answers for these buckets of a job's segments, given the payload of the request. It may block.
type Segments = dyn Fn(JobId, Range<u32>, &[u8]) -> Outcome + Send + Sync;

/// Keeps a block on offer.
pub struct Offered<'a>(&'a Server, ReplicaId);

#[derive(Clone, Copy)]
struct Leader {
    epoch: Epoch,
    key: Secret,
    /// What its clock said, and when by ours. The two need not agree.
    clock: (i64, Instant),
}

type Outcome = Result<(Reply, Bytes), Refusal>;

impl Server {
    /// It refuses everything until it has a leader to follow.
    pub fn start(node: NodeId, disks: Arc<Disks>, endpoint: Arc<Endpoint>) -> Arc<Server> {
        let peers = Peers::new(endpoint.clone());
        let server = Arc::new(Server {
            node,
            disks,
            endpoint,
            peers,
            leader: RwLock::new(None),
            offered: Mutex::default(),
            segments: OnceLock::new(),
        });
        tokio::spawn(server.clone().listen());
        server
    }

    /// Honours this leader's grants from now on, and no other's. `now` is by the leader's clock.
    pub fn follow(&self, epoch: Epoch, key: Secret, now: i64) {
        *self.leader.write().expect("no holder panics") = Some(Leader { epoch, key, clock: (now, Instant::now()) });
    }

    /// Has it serve segments too.
    pub fn serve_segments(&self, segments: Box<Segments>) {
        _ = self.segments.set(segments.into());
    }

    /// Serves a block from memory as if it were a replica, to whoever has a grant for it.
    pub fn offer(&self, id: ReplicaId, block: Bytes) -> Offered<'_> {
        self.offered().insert(id, block);
        Offered(self, id)
    }

    /// Uses a grant that this node has been given, for another node or for itself.
    pub async fn call(&self, ticket: &Ticket, payload: Bytes) -> Outcome {
        let epoch = self.leader.read().expect("no holder panics").map(|leader| leader.epoch).unwrap_or_default();
        let request = Frame { epoch, message: ticket.grant.clone(), payload };
        if ticket.peer.node != self.node {
            return self.peers.call(&ticket.peer, request).await;
        }
        let Frame { message, payload, .. } = self.answer(request, true).await;
        message.map(|reply| (reply, payload))
    }

    /// Whether another node listens at the same address as this one, and so on the same machine.
    pub fn is_beside(&self, peer: &Peer) -> bool {
        let theirs = peer.address.parse::<std::net::SocketAddr>();
        theirs.is_ok_and(|theirs| self.endpoint.address().is_ok_and(|ours| ours.ip() == theirs.ip()))
    }

    fn offered(&self) -> MutexGuard<'_, HashMap<ReplicaId, Bytes>> {
        self.offered.lock().expect("no holder panics")
    }

    /// A block that comes from this very process, and so through no network, is not checked again.
    /// Boxed, because a copy calls on other servers.
    pub(crate) fn answer(
        &self,
        request: Frame<Sealed<Grant>>,
        is_local: bool,
    ) -> BoxFuture<'_, Frame<Result<Reply, Refusal>>> {
        Box::pin(async move {
            let leader = *self.leader.read().expect("no holder panics");
            let outcome = match leader.filter(|leader| leader.epoch == request.epoch) {
                Some(leader) => self.act(leader, request, is_local).await,
                None => Err(Refusal::WrongEpoch),
            };
            let epoch = leader.map(|leader| leader.epoch).unwrap_or_default();
            match outcome {
                Ok((reply, payload)) => Frame { epoch, message: Ok(reply), payload },
                Err(refusal) => Frame { epoch, message: Err(refusal), payload: Bytes::new() },
            }
        })
    }

    async fn listen(self: Arc<Server>) {
        while let Some(incoming) = self.endpoint.accept().await {
            let server = self.clone();
            tokio::spawn(async move {
                let Ok(connection) = incoming.await else { return };
                while let Ok(stream) = connection.accept_bi().await {
                    let server = server.clone();
                    tokio::spawn(async move {
                        if let Ok((request, back)) =
                            wasmill_net::receive(stream, MAX_MESSAGE_BYTES, MAX_STORED_BYTES).await
                        {
                            back.send(server.answer(request, false).await).await;
                        }
                    });
                }
            });
        }
    }

    async fn act(&self, leader: Leader, request: Frame<Sealed<Grant>>, is_local: bool) -> Outcome {
        let grant = request.message.open(&leader.key).ok_or(Refusal::Forged)?;
        if grant.expires < leader.clock.0 + leader.clock.1.elapsed().as_secs() as i64 {
            return Err(Refusal::Expired);
        }
        let disks = self.disks.clone();
        let failed = |error: std::io::Error| Refusal::Disk(error.to_string());
        match grant.action {
            Action::Write(id) if is_local => self.store(leader, id, Cache::Keep, || Some(request.payload)).await,
            Action::Write(id) => {
                self.store(leader, id, Cache::Keep, move || assemble(&id.hash, &[request.payload])).await
            }
            Action::Copy(id, sources) => self.copy(leader, id, sources).await,
            Action::Read(id, ranges) => {
                let (pieces, payload) = blocking(move || replica::read(&disks.find(id)?, &id.hash, &ranges)).await?;
                Ok((Reply::Read(pieces), buffers::share(payload)))
            }
            Action::Segments(job, buckets) => {
                let segments = self.segments.get().ok_or(Refusal::Missing)?.clone();
                let permit = CHUNKS.acquire().await.expect("it is never closed");
                let (reply, chunk) = blocking(move || segments(job, buckets, &request.payload)).await?;
                Ok((reply, Bytes::from_owner(Counted { chunk, _permit: permit })))
            }
            Action::Raw(id) => {
                if let Some(block) = self.offered().get(&id) {
                    return Ok((Reply::Raw, block.clone()));
                }
                let bytes = blocking(move || replica::raw(&disks.find(id)?).map_err(failed)).await?;
                Ok((Reply::Raw, buffers::share(bytes)))
            }
            Action::Check { replicas, deep } => {
                let check = move |(id, size): (ReplicaId, u32)| match disks.find(id) {
                    Ok(file) => replica::check(&file, &id.hash, size, deep),
                    Err(_) => Condition::Missing,
                };
                Ok((Reply::Checked(blocking(move || replicas.into_iter().map(check).collect()).await), Bytes::new()))
            }
            Action::Delete(ids) => Ok((Reply::Deleted(blocking(move || disks.delete(ids)).await), Bytes::new())),
        }
    }

    /// Takes one source after another, until they have every frame between them.
    async fn copy(&self, leader: Leader, id: ReplicaId, sources: Vec<Ticket>) -> Outcome {
        let mut copies = Vec::new();
        let own = self.offered().iter().find(|(offered, _)| offered.hash == id.hash).map(|(_, block)| block.clone());
        if own.is_some() {
            return self.store(leader, id, Cache::Keep, || own).await;
        }
        for source in sources {
            let Ok(Ok((_, copy))) = tokio::time::timeout(SOURCE_TIMEOUT, self.call(&source, Bytes::new())).await else {
                continue;
            };
            copies.push(copy);
            let so_far = copies.clone();
            match self.store(leader, id, Cache::Bypass, move || assemble(&id.hash, &so_far)).await {
                Err(Refusal::Damaged) => {}
                outcome => return outcome,
            }
        }
        Err(Refusal::NoSource)
    }

    async fn store(
        &self,
        leader: Leader,
        id: ReplicaId,
        cache: Cache,
        intact: impl FnOnce() -> Option<Bytes> + Send + 'static,
    ) -> Outcome {
        let disks = self.disks.clone();
        blocking(move || disks.write(id, &intact().ok_or(Refusal::Damaged)?, cache)).await?;
        Ok((Reply::Stored(Sealed::new(&leader.key, &Receipt(id))), Bytes::new()))
    }
}

impl Drop for Offered<'_> {
    fn drop(&mut self) {
        self.0.offered().remove(&self.1);
    }
}

/// Chunks of the shuffle on their way out, to all readers together. Each has a few megabytes.
static CHUNKS: Semaphore = Semaphore::const_new(64);

/// A chunk that counts as on its way until the connection has let go of it.
struct Counted {
    chunk: Bytes,
    _permit: SemaphorePermit<'static>,
}

impl AsRef<[u8]> for Counted {
    fn as_ref(&self) -> &[u8] {
        &self.chunk
    }
}
