//! Gets one block onto enough nodes, stepping round those that fail or stall.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use tokio::sync::OwnedSemaphorePermit;
use tokio::task::JoinSet;
use tokio::time::Instant;
use wasmill_blocks::{Action, Block, Condition, Refusal, ReplicaId, Reply};
use wasmill_catalog::Extent;
use wasmill_catalog::blocks::{self, Facts};
use wasmill_db::Tx;
use wasmill_model::pieces::PIECE_BYTES;
use wasmill_model::{BlockId, Generation, NodeId, Problem, Reason, Timestamp, UserId};
use wasmill_replicas::{Event, Replica, State};

use crate::nodes::RETURN_TIME;
use crate::pins::Pin;
use crate::{Coordinator, Result};

/// If no node has answered for this long, one more is tried beside them.
const STALL: Duration = Duration::from_secs(2);

/// Whose a block is, and where it should go.
#[derive(Clone, Copy, Debug)]
pub struct Destination {
    pub owner: UserId,
    pub replicas: u8,
    /// Blocks with the same one go to the same nodes.
    pub affinity: u64,
}

/// A block that enough nodes have given receipts for. It is safe from collection until this is dropped.
pub struct Written {
    pub extent: Extent,
    receipts: Vec<Generation>,
    pins: Vec<Pin>,
}

/// Where a block's bytes are.
pub enum Cargo {
    /// In this process, in one of its buffers.
    Here(Bytes, Option<OwnedSemaphorePermit>),
    /// On offer at the node that made it, which gets the first replica.
    At(NodeId, ReplicaId),
}

/// The outcome of sending a replica, or of checking one that was there before.
type Sent = (Replica, Result<(), Refusal>, Pin);

struct Spread {
    grid: Arc<Coordinator>,
    to: Destination,
    id: BlockId,
    facts: Facts,
    cargo: Cargo,
    /// Nodes that have it, or may be about to.
    holders: Vec<NodeId>,
    /// Those of them that have yet to answer.
    awaited: Vec<NodeId>,
    failures: Vec<(NodeId, Refusal)>,
    sending: JoinSet<Sent>,
}

impl Written {
    /// Must be in or before the transaction that makes anything need the block.
    pub async fn confirm(&self, tx: &mut Tx) -> Result<()> {
        if !self.receipts.is_empty() {
            blocks::confirm(tx, self.extent.block, &self.receipts).await?;
        }
        Ok(())
    }

    fn add(&mut self, (generation, pin): (Generation, Pin)) {
        self.receipts.push(generation);
        self.pins.push(pin);
    }

    /// After that transaction has been committed.
    pub fn confirmed(&mut self) {
        self.receipts = Vec::new();
        self.pins.truncate(1);
    }
}

impl Coordinator {
    /// Waits for room to have one more block in flight.
    pub(crate) async fn buffer(&self) -> OwnedSemaphorePermit {
        self.buffers.clone().acquire_owned().await.expect("it is never closed")
    }

    /// Refuses a long upload before it is sent, if too few nodes could take its first piece.
    pub(crate) async fn expect_takers(&self, replicas: u8) -> Result<()> {
        let (mut changes, patience) = (self.nodes.changes(), Instant::now() + RETURN_TIME);
        loop {
            let (quorum, takers, lacks_nodes) = {
                let cluster = self.nodes.cluster();
                (cluster.quorum(replicas), cluster.takers(PIECE_BYTES as u32), cluster.lacks_nodes())
            };
            if takers >= quorum {
                return Ok(());
            }
            if !lacks_nodes || tokio::time::timeout_at(patience, changes.changed()).await.is_err() {
                return Err(shortfall(quorum, takers, lacks_nodes, &[]));
            }
        }
    }

    /// Returns once the block is synced on a quorum. The other replicas follow, and hold `buffer` meanwhile.
    pub(crate) async fn write(
        self: &Arc<Self>,
        to: Destination,
        block: Block,
        buffer: OwnedSemaphorePermit,
    ) -> Result<Written> {
        let facts = Facts { hash: block.hash, owner: to.owner, len: block.len, size: block.bytes.len() as u32 };
        self.spread(to, facts, Cargo::Here(block.bytes, Some(buffer))).await
    }

    /// The same for a block anywhere. One that is on offer is so only until this returns, so it waits for all replicas.
    pub(crate) async fn spread(self: &Arc<Self>, to: Destination, facts: Facts, cargo: Cargo) -> Result<Written> {
        let mut tx = self.db.write().await?;
        let known = blocks::admit(&mut tx, facts, to.replicas).await?;
        let extent = Extent { block: known.id, skip: 0, len: facts.len };
        let mut written = Written { extent, receipts: Vec::new(), pins: vec![self.pins.pin([known.id.0])] };
        let (holders, awaited, failures, sending) = Default::default();
        let mut spread =
            Spread { grid: self.clone(), to, id: known.id, facts, cargo, holders, awaited, failures, sending };
        for replica in known.replicas.into_iter().filter(|replica| replica.state == State::Stored) {
            if self.nodes.session(replica.node).is_some() && !spread.holders.contains(&replica.node) {
                spread.holders.push(replica.node);
                spread.send(replica, self.pins.pin([replica.generation.0]));
            }
        }
        let (mut changes, patience, mut hedges) = (self.nodes.changes(), Instant::now() + RETURN_TIME, 0);
        let mut turn = Some(tx);
        loop {
            let (quorum, goal, lacks_nodes) = {
                let cluster = self.nodes.cluster();
                (cluster.quorum(to.replicas), cluster.goal(to.replicas), cluster.lacks_nodes())
            };
            if written.receipts.len() >= quorum {
                if let Cargo::At(..) = spread.cargo {
                    let mut late = Vec::new();
                    _ = tokio::time::timeout(STALL, spread.collect(&mut late)).await;
                    late.into_iter().for_each(|stored| written.add(stored));
                }
                tokio::spawn(spread.finish());
                return Ok(written);
            }
            spread.widen(turn.take(), quorum, goal.max(quorum) + hedges).await?;
            if spread.sending.is_empty() {
                if lacks_nodes && tokio::time::timeout_at(patience, changes.changed()).await.is_ok() {
                    continue;
                }
                return Err(shortfall(quorum, spread.holders.len(), lacks_nodes, &spread.failures));
            }
            match tokio::time::timeout(STALL, spread.next()).await {
                Ok(Some(stored)) => written.add(stored),
                Ok(None) => {}
                Err(_) => hedges = (hedges + 1).min(2),
            }
        }
    }
}

impl Spread {
    /// Starts replicas until there are `count`, as far as nodes can be found. Each is in the catalog before it is sent.
    async fn widen(&mut self, mut turn: Option<Tx>, quorum: usize, count: usize) -> Result<()> {
        let (failed, size): (Vec<_>, _) = (self.failures.iter().map(|failure| failure.0).collect(), self.facts.size);
        let mut started = Vec::new();
        while self.holders.len() < count {
            let chosen = {
                let (cluster, now) = (self.grid.nodes.cluster(), Timestamp::now());
                let maker = if let Cargo::At(node, _) = self.cargo { Some(node) } else { None };
                let is_next = |node: &NodeId| {
                    self.holders.is_empty() && failed.is_empty() && cluster.is_willing(now, *node, size)
                };
                let node = maker
                    .filter(is_next)
                    .or_else(|| cluster.place(now, self.to.affinity, size, &self.holders, &failed));
                node.filter(|&node| self.holders.len() < quorum || cluster.is_willing(now, node, size))
            };
            let Some(node) = chosen else { break };
            let tx = match &mut turn {
                Some(tx) => tx,
                None => turn.insert(self.grid.db.write().await?),
            };
            let replica = blocks::intend(tx, self.id, node).await?;
            started.push((replica, self.grid.pins.pin([replica.generation.0])));
            self.holders.push(node);
        }
        if let Some(tx) = turn {
            tx.commit().await?;
        }
        started.into_iter().for_each(|(replica, pin)| self.send(replica, pin));
        Ok(())
    }

    /// One that was stored before is read through instead, since a hash alone proves nothing.
    fn send(&mut self, replica: Replica, pin: Pin) {
        let (grid, size, node) = (self.grid.clone(), self.facts.size, replica.node);
        let id = ReplicaId { hash: self.facts.hash, generation: replica.generation };
        let (action, payload) = match &self.cargo {
            Cargo::Here(bytes, _) => (Action::Write(id), bytes.clone()),
            &Cargo::At(maker, offered) => (
                Action::Copy(id, Vec::from_iter(grid.nodes.ticket(maker, Action::Raw(offered), Duration::ZERO))),
                Bytes::new(),
            ),
        };
        self.awaited.push(node);
        self.sending.spawn(async move {
            if replica.state != State::Stored {
                return (replica, grid.nodes.store(node, id, action, payload).await, pin);
            }
            let check = Action::Check { replicas: vec![(id, size)], deep: true };
            let outcome = grid.nodes.order(node, check, Default::default()).await.and_then(|(reply, _)| match reply {
                Reply::Checked(found) if found == [Condition::Intact] => Ok(()),
                _ => Err(Refusal::Damaged),
            });
            (replica, outcome, pin)
        });
    }

    /// Waits for a replica's outcome, and returns it if it was stored.
    async fn next(&mut self) -> Option<(Generation, Pin)> {
        let (replica, outcome, pin) = self.sending.join_next().await?.ok()?;
        self.awaited.retain(|&node| node != replica.node);
        match outcome {
            Ok(()) => return Some((replica.generation, pin)),
            // Its node may take a new one.
            Err(Refusal::Damaged) if replica.state == State::Stored => {
                self.grid.suspect(self.id, replica, State::Damaged)
            }
            Err(refusal) => self.failures.push((replica.node, refusal)),
        }
        self.holders.retain(|&node| node != replica.node);
        None
    }

    async fn collect(&mut self, stored: &mut Vec<(Generation, Pin)>) {
        while !self.sending.is_empty() {
            stored.extend(self.next().await);
        }
    }

    /// Confirms the replicas that were slower than the quorum. Repair makes up for those that never come.
    async fn finish(mut self) -> Result<()> {
        let (grid, id, mut late) = (self.grid.clone(), self.id, Vec::new());
        let is_stalled = tokio::time::timeout(STALL, self.collect(&mut late)).await.is_err();
        if let Cargo::Here(_, buffer) = &mut self.cargo {
            *buffer = None;
        }
        if is_stalled {
            self.awaited.iter().for_each(|&node| grid.nodes.tell(Event::Stumbled(node)));
            // It is likely to have most of the work behind it.
            if let Ok(_room) = grid.stragglers.try_acquire() {
                self.collect(&mut late).await;
            }
        }
        drop(self);
        if !late.is_empty() {
            let mut tx = grid.db.write().await?;
            blocks::confirm(&mut tx, id, &late.iter().map(|stored| stored.0).collect::<Vec<_>>()).await?;
            tx.commit().await?;
        }
        Ok(())
    }
}

fn shortfall(quorum: usize, takers: usize, lacks_nodes: bool, failures: &[(NodeId, Refusal)]) -> Problem {
    let is_full = !lacks_nodes && failures.iter().all(|(_, refusal)| *refusal == Refusal::Full);
    let mut causes: Vec<_> = failures.iter().map(|(node, refusal)| format!("node {node}: {refusal}")).collect();
    if causes.is_empty() {
        causes.push(if is_full { "the disks are full" } else { "see `wasmill admin node ls`" }.into());
    }
    let reason = if is_full { Reason::Full } else { Reason::Unavailable };
    let (nodes, causes) = (if quorum == 1 { "node" } else { "nodes" }, causes.join("; "));
    reason.because(format_args!("a write must be stored on {quorum} {nodes}, and {takers} could take it: {causes}"))
}
