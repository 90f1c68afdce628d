//! A node as a member of a grid: it joins once, serves its disks, and reports to whichever coordinator leads.

mod papers;

use std::convert::Infallible;
use std::io;
use std::net::{SocketAddr, UdpSocket};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use papers::{Enrolment, Papers};
use tokio::sync::watch;
use wasmill_blocks::{DiskError, Disks, Server, blocking};
use wasmill_job::control::{Hello, Reply, Request};
use wasmill_model::{JoinToken, NodeId, Role, Size, Space};
use wasmill_net::{Connection, Endpoint, Frame, Name};

use crate::Node;
use crate::worker::Worker;

const BEAT: Duration = Duration::from_secs(1);
/// For a handshake or an answer. A coordinator that has restarted says so sooner.
const PATIENCE: Duration = Duration::from_secs(8);
const RETRY: Duration = Duration::from_millis(200);

/// What a member is made from.
pub struct Config {
    /// Its own folder, which exists and which no other process uses.
    pub dir: PathBuf,
    /// Needed on the first start, and after the node has been off for longer than its certificate lasts.
    pub token: Option<JoinToken>,
    /// The coordinator's host and port, if not those of the latest token.
    pub coordinator: Option<String>,
    /// By default, any port of the address that leads to the coordinator.
    pub listen: Option<SocketAddr>,
    /// The host by which others reach it, and the port unless that is the one it listens on.
    pub advertise: Option<(String, Option<u16>)>,
    /// By default those that it was last given, or else one in its folder.
    pub disks: Vec<PathBuf>,
    /// Replicas are spread over racks.
    pub rack: String,
    /// What it is for.
    pub role: Role,
    /// How it runs tasks, unless it only stores.
    pub tasks: crate::Config,
    /// What its tasks may use together, if not all of the machine's memory.
    pub memory: Option<Size>,
    /// Whether to run tasks even where the system cannot confine their executors.
    pub unconfined: bool,
}

/// A node that has joined.
pub struct Member {
    /// Serves its replicas.
    pub server: Arc<Server>,
    config: Config,
    papers: Papers,
    endpoint: Arc<Endpoint>,
    worker: Option<Arc<Worker>>,
}

/// Why a node stopped, or lost touch.
#[derive(Debug, thiserror::Error)]
#[allow(missing_docs, reason = "the messages say it")]
pub enum Error {
    #[error("{0}: {1}")]
    Io(String, io::Error),
    #[error("this node has not joined a grid; add --join \"$(wasmill admin join-token)\"")]
    NoToken,
    #[error("{} belongs to a node of another grid than the token's; it was left as it is", .0.display())]
    OtherGrid(PathBuf),
    #[error("{} is damaged, or from a newer Wasmill; it was left as it is", .0.display())]
    Format(PathBuf),
    #[error("the coordinator refused: {0}")]
    Refused(String),
    #[error("the coordinator cannot take it now: {0}")]
    Busy(String),
    #[error("the coordinator is an earlier leader than one that this node has followed")]
    Stale,
    #[error(
        "this system lacks Landlock or seccomp, so tenants' code would be held by WebAssembly's own sandbox alone. \
         Use Linux 5.13 or later, or add --unconfined, or --role storage"
    )]
    Unconfined,
    #[error("tasks cannot be run: {0}")]
    Tasks(String),
    #[error(transparent)]
    Disk(#[from] DiskError),
    #[error(transparent)]
    Net(#[from] wasmill_net::Error),
}

impl Member {
    /// Joins if it has not yet, waiting for the coordinator if need be, and opens the disks.
    pub async fn start(config: Config) -> Result<Member, Error> {
        let mut papers = Papers::open(&config)?;
        let tasks = config.role.computes().then(|| prepare_for_tasks(&config)).transpose()?;
        let mut complaint = String::new();
        let (node, identity) = loop {
            if let Some(enrolled) = papers.identity() {
                break enrolled;
            }
            match join(&mut papers, config.token.as_ref().ok_or(Error::NoToken)?).await {
                Err(error @ (Error::Refused(_) | Error::Net(wasmill_net::Error::Untrusted(_)))) => return Err(error),
                Err(error) => complain(&mut complaint, &papers, &error).await,
                Ok(()) => {}
            }
        };
        let socket = match config.listen {
            Some(address) => {
                wasmill_net::bind(address).map_err(|error| Error::Io(format!("cannot listen on {address}"), error))?
            }
            None => socket_towards(&papers.coordinator).await?,
        };
        let endpoint = Arc::new(Endpoint::new(socket, &identity.authority, papers.secret)?);
        endpoint.identify(&identity, false)?;
        let roots = if config.role.stores() { roots(&config)? } else { Vec::new() };
        let disks =
            Disks::open(&roots, &format!("node {node} of grid {}", &blake3::hash(&identity.authority).to_hex()[..32]))?;
        let server = Server::start(node, disks, endpoint.clone());
        let worker = tasks.map(|tasks| Worker::start(tasks, server.clone()));
        Ok(Member { server, config, papers, endpoint, worker })
    }

    /// Keeps in touch, through any number of failures. Returns only if the grid wants no more of this node.
    pub async fn run(&mut self) -> Error {
        // Apart, so that a disk which hangs does not make the node look dead.
        let (disks, (report, space)) = (self.server.disks.clone(), watch::channel(self.server.disks.space()));
        tokio::spawn(async move {
            loop {
                let disks = disks.clone();
                report.send_replace(blocking(move || disks.space()).await);
                tokio::time::sleep(BEAT / 4).await;
            }
        });
        let mut complaint = String::new();
        loop {
            let Err(error) = self.follow(&space, &mut complaint).await;
            match (&error, &self.config.token) {
                (Error::Refused(_), _) => return error,
                // Its certificate may have expired. If the coordinator is another grid's, this fails as well.
                (Error::Net(wasmill_net::Error::Untrusted(_)), Some(token))
                    if join(&mut self.papers, token).await.is_ok() =>
                {
                    self.show_certificate().iter().for_each(|()| tracing::info!("joined again"));
                    tokio::time::sleep(RETRY).await;
                }
                _ => complain(&mut complaint, &self.papers, &error).await,
            }
        }
    }

    /// Tells the coordinator that it is going.
    pub async fn stop(&self) {
        self.endpoint.close().await;
    }

    async fn follow(&mut self, space: &watch::Receiver<Space>, complaint: &mut String) -> Result<Infallible, Error> {
        let (node, connection) = (self.server.node, connect(&self.endpoint, &self.papers).await?);
        let port = self.endpoint.address().map_err(wasmill_net::Error::from)?.port();
        let address = self.config.advertise.as_ref().map(|(host, other)| format!("{host}:{}", other.unwrap_or(port)));
        let certified = self.papers.enrolment.as_ref().map_or(0, |enrolment| enrolment.certified);
        let total = self.worker.as_ref().map(|worker| worker.node.capacity());
        let capacity = total.map(|total| (total.cores, self.config.memory.unwrap_or(total.memory)));
        let (rack, role, engine) = (self.config.rack.clone(), self.config.role, wasmill_job::ENGINE_VERSION);
        self.report(&connection, Request::Hello(Hello { node, address, rack, role, capacity, engine, certified }))
            .await?;
        complaint.clear();
        tracing::info!("node {node} is in touch with the coordinator at {}", self.papers.coordinator);

        let work = self.worker.clone().map(|worker| worker.serve(connection.clone(), self.papers.epoch));
        let beat = async {
            loop {
                let space = *space.borrow();
                self.report(&connection, Request::Beat(space)).await?;
                if let Ok(closed) = tokio::time::timeout(BEAT, connection.closed()).await {
                    return Err(Error::Net(closed.into()));
                }
            }
        };
        tokio::select! {
            ended = beat => ended,
            Some(error) = futures_util::future::OptionFuture::from(work) => Err(error.into()),
        }
    }

    async fn report(&mut self, connection: &Connection, request: Request) -> Result<(), Error> {
        match ask(connection, &mut self.papers, request).await? {
            Reply::Welcome { key, now } => self.server.follow(self.papers.epoch, key, now),
            _ => self.show_certificate()?,
        }
        Ok(())
    }

    fn show_certificate(&self) -> Result<(), Error> {
        self.papers
            .identity()
            .map_or(Ok(()), |(_, identity): (NodeId, _)| Ok(self.endpoint.identify(&identity, false)?))
    }
}

fn prepare_for_tasks(config: &Config) -> Result<Node, Error> {
    let node = Node::start(config.tasks.clone()).map_err(|error| Error::Tasks(error.to_string()))?;
    match node.can_confine().map_err(|fault| Error::Tasks(fault.to_string()))? || config.unconfined {
        true => Ok(node),
        false => Err(Error::Unconfined),
    }
}

/// From a socket of its own, which shows no certificate.
async fn join(papers: &mut Papers, token: &JoinToken) -> Result<(), Error> {
    let endpoint = Endpoint::new(socket_towards(&papers.coordinator).await?, &papers.authority, papers.secret)?;
    let request = Request::Join { secret: token.secret, public_key: papers.key.public()? };
    ask(&connect(&endpoint, papers).await?, papers, request).await.map(drop)
}

/// Handshakes back off quickly, so a fresh one finds a coordinator that has come back sooner than a long one does.
async fn connect(endpoint: &Endpoint, papers: &Papers) -> Result<Connection, Error> {
    let connecting = tokio::time::timeout(2 * BEAT, endpoint.connect(&papers.coordinator, Name::Coordinator));
    Ok(connecting.await.map_err(|_| wasmill_net::Error::Timeout)??)
}

/// Whatever the answer changes about the node is saved before it is acted on, if it can be.
async fn ask(connection: &Connection, papers: &mut Papers, request: Request) -> Result<Reply, Error> {
    let call =
        wasmill_net::call(connection, Frame { epoch: papers.epoch, message: request, payload: Default::default() }, 0);
    let answer: Frame<Reply> =
        tokio::time::timeout(PATIENCE, call).await.map_err(|_| wasmill_net::Error::Timeout)??;
    let mut next = Papers { epoch: answer.epoch, ..papers.clone() };
    match answer.message.clone() {
        _ if answer.epoch < papers.epoch => return Err(Error::Stale),
        Reply::Busy(why) => return Err(Error::Busy(why)),
        Reply::Refused(why) => return Err(Error::Refused(why)),
        Reply::Certified { node, certificate, at } => {
            next.enrolment = Some(Enrolment { node, certificate, certified: at })
        }
        Reply::Welcome { .. } if answer.epoch == papers.epoch => return Ok(answer.message),
        Reply::Welcome { .. } => {}
    }
    *papers = next.clone();
    // That is no reason to take its disks out of the grid.
    if let Err(error) = blocking(move || next.save()).await {
        tracing::error!("{error}");
    }
    Ok(answer.message)
}

/// Says each thing once, however long it goes on.
async fn complain(last: &mut String, papers: &Papers, error: &Error) {
    let advice = match error {
        Error::Net(wasmill_net::Error::Untrusted(_)) => {
            ". Either it leads another grid, as it does on an empty database, or this node's certificate has expired \
             and it needs a new --join. No block is touched"
        }
        _ => "",
    };
    let complaint =
        format!("out of touch with the coordinator at {}, and trying again: {error}{advice}", papers.coordinator);
    if *last != complaint {
        tracing::warn!("{complaint}");
        *last = complaint;
    }
    tokio::time::sleep(RETRY).await;
}

/// On any port of the address that leads to the coordinator, and so on loopback if that is where it is.
async fn socket_towards(coordinator: &str) -> Result<UdpSocket, Error> {
    let bind = async {
        let remote = *wasmill_net::resolve(coordinator).await?.first().ok_or(io::ErrorKind::NotFound)?;
        let probe = UdpSocket::bind(if remote.is_ipv4() { "0.0.0.0:0" } else { "[::]:0" })?;
        probe.connect(remote)?;
        wasmill_net::bind(SocketAddr::new(probe.local_addr()?.ip(), 0))
    };
    bind.await.map_err(|error| Error::Io(format!("there is no way to {coordinator}"), error))
}

/// The disks are remembered, so that a start with no flags does not leave their blocks behind.
fn roots(config: &Config) -> Result<Vec<PathBuf>, Error> {
    let list = config.dir.join("disks.txt");
    let failed = |error| Error::Io(list.display().to_string(), error);
    if !config.disks.is_empty() {
        let line = |disk| Ok(format!("{}\n", std::path::absolute(disk)?.display()));
        let lines = config.disks.iter().map(line).collect::<io::Result<String>>();
        lines.and_then(|lines| wasmill_files::replace(&list, lines.as_bytes())).map_err(failed)?;
        return Ok(config.disks.clone());
    }
    match std::fs::read_to_string(&list) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(vec![config.dir.join("blocks")]),
        lines => Ok(lines.map_err(failed)?.lines().map(PathBuf::from).collect()),
    }
}
