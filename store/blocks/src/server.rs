//! A node's side: checks each grant, and does what it allows.

use std::sync::{Arc, RwLock};
use std::time::Instant;

use bytes::Bytes;
use futures_util::future::BoxFuture;
use wasmill_model::{Epoch, NodeId, Secret};
use wasmill_net::{Endpoint, Frame, MAX_MESSAGE_BYTES};

use crate::{
    Action, Block, Condition, Disks, Grant, MAX_STORED_BYTES, Peer, Peers, Receipt, Refusal, ReplicaId, Reply, Sealed,
    blocking, replica,
};

/// Serves one node's replicas.
pub struct Server {
    /// Whose they are.
    pub node: NodeId,
    /// Where they are.
    pub disks: Arc<Disks>,
    endpoint: Arc<Endpoint>,
    peers: Peers,
    leader: RwLock<Option<Leader>>,
}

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
        let server = Arc::new(Server { node, disks, endpoint, peers, leader: RwLock::new(None) });
        tokio::spawn(server.clone().listen());
        server
    }

    /// Honours this leader's grants from now on, and no other's. `now` is by the leader's clock.
    pub fn follow(&self, epoch: Epoch, key: Secret, now: i64) {
        *self.leader.write().expect("no holder panics") = Some(Leader { epoch, key, clock: (now, Instant::now()) });
    }

    /// Boxed, because a copy calls on other servers.
    pub(crate) fn answer(&self, request: Frame<Sealed<Grant>>) -> BoxFuture<'_, Frame<Result<Reply, Refusal>>> {
        Box::pin(async move {
            let leader = *self.leader.read().expect("no holder panics");
            let outcome = match leader.filter(|leader| leader.epoch == request.epoch) {
                Some(leader) => self.act(leader, request).await,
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
                            back.send(server.answer(request).await).await;
                        }
                    });
                }
            });
        }
    }

    async fn act(&self, leader: Leader, request: Frame<Sealed<Grant>>) -> Outcome {
        let grant = request.message.open(&leader.key).ok_or(Refusal::Forged)?;
        if grant.expires < leader.clock.0 + leader.clock.1.elapsed().as_secs() as i64 {
            return Err(Refusal::Expired);
        }
        let disks = self.disks.clone();
        let failed = |error: std::io::Error| Refusal::Disk(error.to_string());
        match grant.action {
            Action::Write(id) => self.store(leader, id, vec![request.payload]).await,
            Action::Copy(id, sources) => self.copy(leader, id, sources).await,
            Action::Read(id, ranges) => {
                let (pieces, payload) = blocking(move || replica::read(&disks.find(id)?, &id.hash, &ranges)).await?;
                Ok((Reply::Read(pieces), payload.into()))
            }
            Action::Raw(id) => {
                Ok((Reply::Raw, blocking(move || replica::raw(&disks.find(id)?).map_err(failed)).await?.into()))
            }
            Action::Check { replicas, deep } => {
                let check = move |(id, size): (ReplicaId, u32)| match disks.find(id) {
                    Ok(file) => replica::check(&file, &id.hash, size, deep),
                    Err(_) => Condition::Missing,
                };
                Ok((Reply::Checked(blocking(move || replicas.into_iter().map(check).collect()).await), Bytes::new()))
            }
            Action::Delete(ids) => {
                blocking(move || disks.delete(&ids)).await.map_err(failed)?;
                Ok((Reply::Deleted, Bytes::new()))
            }
        }
    }

    /// Takes one source after another, until they have every frame between them.
    async fn copy(&self, leader: Leader, id: ReplicaId, sources: Vec<(Peer, Sealed<Grant>)>) -> Outcome {
        let mut copies = Vec::new();
        for (peer, grant) in sources {
            let Ok(copy) = self.peers.raw(&peer, leader.epoch, grant).await else { continue };
            copies.push(copy);
            match self.store(leader, id, copies.clone()).await {
                Err(Refusal::Damaged) => {}
                outcome => return outcome,
            }
        }
        Err(Refusal::NoSource)
    }

    async fn store(&self, leader: Leader, id: ReplicaId, copies: Vec<Bytes>) -> Outcome {
        let disks = self.disks.clone();
        blocking(move || disks.write(id, &Block::assemble(&id.hash, &copies).ok_or(Refusal::Damaged)?)).await?;
        Ok((Reply::Stored(Sealed::new(&leader.key, &Receipt(id))), Bytes::new()))
    }
}
