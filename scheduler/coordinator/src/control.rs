//! Answers the nodes: enrols them, notes their reports, and renews their certificates.

use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use tokio::task::JoinSet;
use wasmill_accounts::tokens;
use wasmill_blocks::Peer;
use wasmill_catalog::blocks;
use wasmill_db::{columns, sql};
use wasmill_driver::Capacity;
use wasmill_job::control::{Hello, Reply, Request};
use wasmill_job::{ENGINE_VERSION, work};
use wasmill_model::{NodeId, Reason, Role, Secret, Space, Timestamp};
use wasmill_net::{Connection, Error, Frame, Name};
use wasmill_replicas::{Enrolment, Event};

use crate::jobs::link::employ;
use crate::nodes::Session;
use crate::{Coordinator, Result, upkeep};

/// Anyone may connect in order to join, so what they can make us hold is small.
const MAX_REQUEST_BYTES: usize = 4096;
/// A node reports every second.
const SILENCE: Duration = Duration::from_secs(8);

/// A row of `nodes`.
#[derive(Clone, Debug)]
pub struct Enrolled {
    pub id: NodeId,
    pub address: String,
    pub rack: String,
    pub role: Role,
    pub draining: bool,
    pub node_group: String,
}

columns!(Enrolled { id, address, rack, role, draining, node_group });

/// How far one connection has come.
#[derive(Default)]
struct Talk {
    hello: Option<(Hello, Peer)>,
    session: Option<Arc<Session>>,
    /// Ends with the connection.
    tending: JoinSet<()>,
}

impl Enrolled {
    fn event(&self) -> Event {
        Event::Enrolled(
            self.id,
            Enrolment { rack: self.rack.clone(), stores: self.role.stores(), draining: self.draining },
        )
    }
}

impl Coordinator {
    /// A node counts as enrolled from its first hello, which says what it is for.
    pub(crate) async fn enrolled(&self) -> Result<Vec<Enrolled>> {
        let text = "SELECT id, address, rack, role, draining, node_group FROM nodes WHERE removed = 0 AND address <> $1 ORDER BY id";
        Ok(self.db.read().await?.all(sql!(text, String::new())).await?)
    }

    pub(crate) async fn load_nodes(&self) -> Result<()> {
        self.enrolled().await?.iter().for_each(|node| self.note_enrolment(node));
        Ok(())
    }

    pub(crate) fn note_enrolment(&self, node: &Enrolled) {
        self.nodes.tell(node.event());
        self.jobs
            .postings
            .send_modify(|postings| _ = postings.insert(node.id, (!node.draining).then(|| node.node_group.clone())));
    }

    pub(crate) async fn serve_nodes(self: Arc<Self>) {
        while let Some(incoming) = self.endpoint.accept().await {
            let grid = self.clone();
            tokio::spawn(async move {
                let Ok(connection) = incoming.await else { return };
                let mut talk = Talk::default();
                let Err(error) = grid.converse(&connection, &mut talk).await;
                match talk.session {
                    Some(session) => {
                        tracing::warn!("node {} is out of touch: {error}", session.peer.node);
                        grid.nodes.dismiss(&session);
                    }
                    // Long enough for a refusal to arrive.
                    None => _ = tokio::time::timeout(Duration::from_secs(1), connection.closed()).await,
                }
            });
        }
    }

    async fn converse(
        self: &Arc<Self>,
        connection: &Connection,
        talk: &mut Talk,
    ) -> Result<std::convert::Infallible, Error> {
        loop {
            let most = if talk.session.is_some() { work::MAX_PAYLOAD_BYTES } else { 0 };
            let next = async { wasmill_net::receive(connection.accept_bi().await?, MAX_REQUEST_BYTES, most).await };
            let (request, back) = tokio::time::timeout(SILENCE, next).await.map_err(|_| Error::Timeout)??;
            let reply = match request.message {
                _ if request.epoch > self.db.epoch() => {
                    Err(Reason::Unavailable.because("it has followed a later leader"))
                }
                Request::Work => {
                    let node = talk.session.as_ref().ok_or(Error::Malformed)?.peer.node;
                    let (grid, request) =
                        (self.clone(), postcard::from_bytes(&request.payload).map_err(|_| Error::Malformed)?);
                    // Apart from the connection, so that storing a block is never cut off half way.
                    tokio::spawn(async move {
                        let payload =
                            postcard::to_stdvec(&grid.answer(node, request).await).expect("it is plain data").into();
                        back.send(Frame { epoch: grid.db.epoch(), message: (), payload }).await;
                    });
                    continue;
                }
                Request::Join { secret, public_key } => self.join(secret, public_key).await,
                Request::Hello(hello) => self.greet(connection, hello, talk).await,
                Request::Beat(space) => self.beat(connection, space, talk).await,
            };
            let message = reply.unwrap_or_else(|problem| match problem.reason {
                Reason::Unavailable => Reply::Busy(problem.detail),
                _ => Reply::Refused(problem.detail),
            });
            let is_refused = matches!(message, Reply::Refused(_));
            back.send(Frame { epoch: self.db.epoch(), message, payload: Default::default() }).await;
            if is_refused {
                return Err(Error::Lost("it was refused".into()));
            }
        }
    }

    async fn join(&self, secret: Secret, public_key: Vec<u8>) -> Result<Reply> {
        let Some(group) = tokens::admits_node(&mut self.db.read().await?, secret).await? else {
            let advice = "the join token has expired or was revoked; `wasmill admin join-token` makes another";
            return Err(Reason::Unauthenticated.because(advice));
        };
        let mut tx = self.db.write().await?;
        let text =
            "INSERT INTO nodes SELECT COALESCE(MAX(id), 0) + 1, $1, $2, $2, 'both', 0, 0, $3, 0, $4 FROM nodes WHERE true
            ON CONFLICT (public_key) DO UPDATE SET scrubbed = nodes.scrubbed RETURNING id";
        let now = tx.now;
        let node = tx.one(sql!(text, public_key, String::new(), now, group)).await?;
        let reply = self.certify(node, &public_key)?;
        tx.commit().await?;
        Ok(reply)
    }

    async fn greet(&self, connection: &Connection, hello: Hello, talk: &mut Talk) -> Result<Reply> {
        static SESSIONS: AtomicU64 = AtomicU64::new(0);
        let node = hello.node;
        if talk.hello.is_some() || !wasmill_net::is_from(connection, Name::Node(node)) {
            return Err(Reason::Unauthenticated.because(format_args!("that is not the certificate of node {node}")));
        }
        if hello.capacity.is_some() && hello.engine != ENGINE_VERSION {
            return Err(Reason::Unavailable
                .because(format_args!("its engine is version {ENGINE_VERSION}, and the node's {}", hello.engine)));
        }
        let mut seen = connection.remote_address();
        seen.set_ip(seen.ip().to_canonical());
        let address = hello.address.clone().filter(|address| !address.is_empty()).unwrap_or_else(|| seen.to_string());
        let mut tx = self.db.write().await?;
        if !hello.role.stores() && blocks::holds_any(&mut tx, node).await? {
            let advice = "holds replicas; drain it with `wasmill admin node drain` before it becomes a compute node";
            return Err(Reason::Conflict.because(format_args!("node {node} {advice}")));
        }
        let text = "UPDATE nodes SET address = $2, rack = $3, role = $4 WHERE id = $1 AND removed = 0
            RETURNING id, address, rack, role, draining, node_group";
        let enrolled: Option<Enrolled> = tx.first(sql!(text, node, address, hello.rack, hello.role)).await?;
        let gone =
            format_args!("node {node} is not in this grid any more; to join again, empty its folder and its disks")
                .to_string();
        self.note_enrolment(&enrolled.ok_or_else(|| Reason::NotFound.because(gone))?);
        tx.commit().await?;
        let session = self.db.epoch().0 << 24 ^ SESSIONS.fetch_add(1, Relaxed);
        talk.hello = Some((hello, Peer { node, address, session }));
        Ok(self.welcome(node))
    }

    /// A node is given work only from its first report, by when it has its key.
    async fn beat(self: &Arc<Self>, connection: &Connection, space: Space, talk: &mut Talk) -> Result<Reply> {
        let (hello, peer) = talk.hello.as_mut().ok_or_else(|| Reason::Unauthenticated.because("say hello first"))?;
        let (node, report) = (peer.node, Event::Reported(peer.node, space));
        if talk.session.is_some() {
            self.nodes.tell(report);
        } else {
            let session =
                Session { peer: peer.clone(), control: connection.clone(), wants_inventory: Default::default() };
            let session = talk.session.insert(Arc::new(session));
            self.nodes.admit(session.clone(), report);
            talk.tending.spawn(upkeep::tend(self.clone(), session.clone()));
            if let Some((cores, memory)) = hello.capacity {
                talk.tending.spawn(employ(self.clone(), session.clone(), Capacity { cores, memory }));
            }
            tracing::info!("node {node} is up at {}, in rack {:?}", peer.address, hello.rack);
        }
        let now = Timestamp::now().as_second();
        if now.abs_diff(hello.certified) < self.periods.certificate_lifetime.as_secs() / 3 {
            return Ok(self.welcome(node));
        }
        let key: Vec<u8> = self.db.read().await?.one(sql!("SELECT public_key FROM nodes WHERE id = $1", node)).await?;
        hello.certified = now;
        self.certify(node, &key)
    }

    fn welcome(&self, node: NodeId) -> Reply {
        Reply::Welcome { key: self.nodes.key(node), now: Timestamp::now().as_second() }
    }

    fn certify(&self, node: NodeId, public_key: &[u8]) -> Result<Reply> {
        let issued =
            self.authority.certify(public_key, vec![Name::Node(node).to_string()], self.periods.certificate_lifetime);
        let certificate = issued.map_err(|error| Reason::Invalid.because(error))?;
        Ok(Reply::Certified { node, certificate, at: Timestamp::now().as_second() })
    }
}
