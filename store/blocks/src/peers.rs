//! Carries grants to nodes, over one connection to each.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, OnceLock};
use std::time::Duration;

use bytes::Bytes;
use serde::{Deserialize, Serialize};
use tokio::sync::OnceCell;
use wasmill_model::NodeId;
use wasmill_net::{Connection, Endpoint, Frame, Name};

use crate::{Grant, MAX_STORED_BYTES, Refusal, Reply, Sealed, Server};

/// A node whose disk hangs still answers pings. No healthy one takes this long over one grant.
const TIMEOUT: Duration = Duration::from_secs(60);

/// Those who need it at the same time wait for one handshake.
type Link = Arc<OnceCell<Result<Connection, String>>>;

/// Where a node is.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Peer {
    /// Which it is.
    pub node: NodeId,
    /// Its host and port.
    pub address: String,
    /// Changes whenever it comes back, so that no connection to the process before is used.
    pub session: u64,
}

/// A grant, and the node that honours it.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Ticket {
    /// The node.
    pub peer: Peer,
    /// The grant.
    pub grant: Sealed<Grant>,
}

/// The way to every node.
pub struct Peers {
    endpoint: Arc<Endpoint>,
    links: Mutex<HashMap<NodeId, (Peer, Link)>>,
    local: OnceLock<Arc<Server>>,
}

impl Peers {
    /// Connects from `endpoint`, as it needs to.
    pub fn new(endpoint: Arc<Endpoint>) -> Peers {
        Peers { endpoint, links: Mutex::default(), local: OnceLock::new() }
    }

    /// Reaches this node, which is in the same process, without the network.
    pub fn add_local(&self, server: Arc<Server>) {
        _ = self.local.set(server);
    }

    /// Has a node act on a grant, and returns its answer and the payload of that.
    pub async fn call(&self, peer: &Peer, request: Frame<Sealed<Grant>>) -> Result<(Reply, Bytes), Refusal> {
        let call = async {
            if let Some(server) = self.local.get().filter(|server| server.node == peer.node) {
                return Ok(server.answer(request, true).await);
            }
            let link = self.link(peer);
            // All who wait for one handshake share its failure, so that they do not each try in turn.
            let connect =
                async || self.endpoint.connect(&peer.address, Name::Node(peer.node)).await.map_err(|it| it.to_string());
            let connection = link.get_or_init(connect).await.as_ref().map_err(String::clone)?;
            wasmill_net::call(connection, request, MAX_STORED_BYTES).await.map_err(|error| error.to_string())
        };
        let answer =
            tokio::time::timeout(TIMEOUT, call).await.unwrap_or_else(|_| Err(wasmill_net::Error::Timeout.to_string()));
        let Frame { message, payload, .. } = answer.map_err(Refusal::Unreachable)?;
        message.map(|reply| (reply, payload))
    }

    /// Fails the calls that are waiting for a node which is known to have gone.
    pub fn hang_up(&self, node: NodeId) {
        let link = self.links.lock().expect("no holder panics").remove(&node);
        if let Some(Ok(connection)) = link.as_ref().and_then(|(_, link)| link.get()) {
            connection.close(0_u8.into(), b"");
        }
    }

    fn link(&self, peer: &Peer) -> Link {
        let mut links = self.links.lock().expect("no holder panics");
        let (known, link) = links.entry(peer.node).or_insert_with(|| (peer.clone(), Arc::default()));
        if known != peer || link.get().is_some_and(|made| !made.as_ref().is_ok_and(|it| it.close_reason().is_none())) {
            (*known, *link) = (peer.clone(), Arc::default());
        }
        link.clone()
    }
}
