//! The nodes that are in touch, and the way to send one a grant.

use std::collections::HashMap;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex, MutexGuard, OnceLock};
use std::time::Duration;

use bytes::Bytes;
use tokio::sync::{Notify, watch};
use wasmill_blocks::{Action, Grant, Peer, Peers, Receipt, Refusal, ReplicaId, Reply, Sealed, Server, Ticket};
use wasmill_model::{Epoch, NodeId, Secret, Timestamp};
use wasmill_net::{Connection, Endpoint, Frame};
use wasmill_replicas::{self as replicas, Cluster, Event};

/// After a restart, every node is back within this. A request that lacks nodes waits so long before it fails.
pub const RETURN_TIME: Duration = Duration::from_secs(4);

pub struct Nodes {
    cluster: Mutex<Cluster>,
    sessions: watch::Sender<HashMap<NodeId, Arc<Session>>>,
    peers: Peers,
    local: OnceLock<NodeId>,
    epoch: Epoch,
    secret: Secret,
    /// Set when every block should be looked at again.
    pub wants_survey: AtomicBool,
}

/// One node's time in touch.
pub struct Session {
    pub peer: Peer,
    pub control: Connection,
    pub wants_inventory: Notify,
}

impl Nodes {
    pub fn new(endpoint: Arc<Endpoint>, epoch: Epoch, secret: Secret, patience: Duration) -> Nodes {
        let (sessions, local, wants_survey) = Default::default();
        let (cluster, peers) = (Mutex::new(Cluster::new(patience)), Peers::new(endpoint));
        Nodes { cluster, sessions, peers, local, epoch, secret, wants_survey }
    }

    pub fn cluster(&self) -> MutexGuard<'_, Cluster> {
        self.cluster.lock().expect("no holder panics")
    }

    pub fn tell(&self, event: Event) {
        let mut actions = Vec::new();
        self.cluster().handle(Timestamp::now(), event, &mut actions);
        for action in actions {
            match action {
                replicas::Action::Survey => self.wants_survey.store(true, Relaxed),
                replicas::Action::Inventory(node) => {
                    self.session(node).iter().for_each(|it| it.wants_inventory.notify_one())
                }
            }
        }
    }

    pub fn session(&self, node: NodeId) -> Option<Arc<Session>> {
        self.sessions.borrow().get(&node).cloned()
    }

    /// Begins a session in place of any that the node had, and with its first report.
    pub fn admit(&self, session: Arc<Session>, report: Event) {
        let node = session.peer.node;
        self.session(node).iter().for_each(|old| self.dismiss(old));
        self.sessions.send_modify(|sessions| _ = sessions.insert(node, session));
        self.tell(report);
        // Again, for those who wait for a node that they can place a replica on.
        self.sessions.send_modify(|_| {});
    }

    /// Ends a session, unless a later one has taken its place.
    pub fn dismiss(&self, session: &Arc<Session>) {
        let node = session.peer.node;
        session.control.close(0_u8.into(), b"");
        let is_current =
            |sessions: &HashMap<_, _>| sessions.get(&node).is_some_and(|current| Arc::ptr_eq(current, session));
        if self.sessions.send_if_modified(|sessions| is_current(sessions) && sessions.remove(&node).is_some()) {
            self.tell(Event::Left(node));
            self.peers.hang_up(node);
        }
    }

    /// Marked as changed whenever a node comes or goes.
    pub fn changes(&self) -> watch::Receiver<HashMap<NodeId, Arc<Session>>> {
        self.sessions.subscribe()
    }

    pub async fn arrival(&self, node: NodeId) {
        _ = self.changes().wait_for(|sessions| sessions.contains_key(&node)).await;
    }

    pub fn add_local(&self, server: Arc<Server>) {
        _ = self.local.set(server.node);
        self.peers.add_local(server);
    }

    pub fn local(&self) -> Option<NodeId> {
        self.local.get().copied()
    }

    /// What seals a node's grants and receipts. No other node or leader has the same.
    pub fn key(&self, node: NodeId) -> Secret {
        self.secret.derive(format!("node {node} in epoch {}", self.epoch).as_bytes())
    }

    /// A secret that only this grid can work out from that one.
    pub fn derive(&self, from: &[u8]) -> Secret {
        self.secret.derive(b"derived").derive(from)
    }

    fn grant(&self, node: NodeId, action: Action, longer: Duration) -> Sealed<Grant> {
        let expires = Timestamp::now().checked_add(Grant::LIFETIME.saturating_add(longer)).unwrap_or(Timestamp::MAX);
        Sealed::new(&self.key(node), &Grant { expires: expires.as_second(), action })
    }

    /// A grant for another node to use, if the node that would honour it is in touch. It lasts so much `longer`.
    pub fn ticket(&self, node: NodeId, action: Action, longer: Duration) -> Option<Ticket> {
        Some(Ticket { peer: self.session(node)?.peer.clone(), grant: self.grant(node, action, longer) })
    }

    /// Has a node do something.
    pub async fn order(&self, node: NodeId, action: Action, payload: Bytes) -> Result<(Reply, Bytes), Refusal> {
        let session = self.session(node).ok_or_else(|| Refusal::Unreachable("it is out of touch".into()))?;
        let request = Frame { epoch: self.epoch, message: self.grant(node, action, Duration::ZERO), payload };
        let outcome = self.peers.call(&session.peer, request).await;
        if let Err(refusal @ (Refusal::Unreachable(_) | Refusal::Disk(_) | Refusal::Full)) = &outcome {
            if !self.cluster().is_shunned(Timestamp::now(), node) {
                tracing::warn!("node {node} at {} failed a request: {refusal}", session.peer.address);
            }
            self.tell(Event::Stumbled(node));
        }
        outcome
    }

    /// Has a node store a replica, and takes nothing but its receipt for that.
    pub async fn store(&self, node: NodeId, id: ReplicaId, action: Action, payload: Bytes) -> Result<(), Refusal> {
        match self.order(node, action, payload).await?.0 {
            Reply::Stored(receipt) if receipt.open(&self.key(node)) == Some(Receipt(id)) => Ok(()),
            _ => Err(Refusal::Forged),
        }
    }
}
