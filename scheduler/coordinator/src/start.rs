//! Starts a coordinator, and on its first start a grid.

use std::net::UdpSocket;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::{fs, io};

use tokio::sync::Semaphore;
use wasmill_accounts::sso::Provider;
use wasmill_accounts::tokens::{self, Grant, Kind};
use wasmill_accounts::{groups, users};
use wasmill_db::{Db, Location, sql};
use wasmill_model::{ApiToken, Problem, Secret};
use wasmill_net::{Authority, Endpoint, Identity, Key, Name};

use crate::gate::Gate;
use crate::nodes::Nodes;
use crate::sharing::Sharing;
use crate::{Coordinator, Periods, Sso, Workshop, upkeep};

/// Blocks in flight at once, of 8 MiB at most: enough to keep many nodes' disks busy.
const BUFFERS: usize = 16;
/// A flood of sign-ins can keep no more cores than this busy.
const HASHES_AT_ONCE: usize = 1;

/// What a coordinator is made from.
pub struct Config {
    /// Its own folder, which exists and which no other process uses.
    pub dir: PathBuf,
    /// A `postgres://` URL. Without one the metadata is in SQLite, in the folder.
    pub database: Option<String>,
    /// Where nodes connect.
    pub socket: UdpSocket,
    /// The host and port by which they reach that.
    pub address: String,
    /// Where browsers reach it, with no slash at the end.
    pub url: String,
    /// The single sign-on provider, if there is one.
    pub sso: Option<Sso>,
    /// How many requests each user may make.
    pub requests_per_second: u32,
    /// How long it waits for things.
    pub periods: Periods,
    /// Where it gets interpreters.
    pub workshop: Arc<dyn Workshop>,
}

/// Why a coordinator did not start.
#[derive(Debug, thiserror::Error)]
#[allow(missing_docs, reason = "the messages say it")]
pub enum StartError {
    #[error("{}: {}", .0.display(), .1)]
    Io(PathBuf, io::Error),
    #[error(
        "{} belongs to a grid that is not in this database. Nothing was changed. \
         Put that grid's database back or name it with --database, or give a new grid a new --dir",
        .0.display()
    )]
    OtherGrid(PathBuf),
    #[error(transparent)]
    Db(#[from] wasmill_db::Error),
    #[error(transparent)]
    Net(#[from] wasmill_net::Error),
    #[error(transparent)]
    Problem(#[from] Problem),
}

impl Coordinator {
    /// In its folder: a token of the first admin. One is made at each start that finds the file missing.
    pub const TOKEN_FILE: &str = "admin.token";
    /// In its folder: asks for the first admin to be enabled and given a new token. It goes when that is done.
    pub const RECOVERY_FILE: &str = "recover";
    /// In its folder: the certificate of the grid's authority. It also says which grid the folder is for.
    pub const AUTHORITY_FILE: &str = "ca.pem";

    /// Takes the lead, and starts to serve nodes and to look after their replicas.
    pub async fn start(config: Config) -> Result<Arc<Coordinator>, StartError> {
        let Config { dir, database, socket, address, url, sso, requests_per_second, periods, workshop } = config;
        let mapped = Vec::from_iter(sso.iter().flat_map(|sso| &sso.groups).map(|(_, ours)| ours.clone()));
        let sso = sso.map(Provider::new).transpose()?.map(Arc::new);
        let location = database.map_or_else(|| Location::Sqlite(dir.join("metadata.sqlite")), Location::Postgres);
        let path = dir.join(Coordinator::AUTHORITY_FILE);
        let known = match fs::read(&path) {
            Ok(pem) => Some(Authority::from_pem(&pem)?),
            Err(error) if error.kind() == io::ErrorKind::NotFound => None,
            Err(error) => return Err(StartError::Io(path, error)),
        };
        let db = Db::open(&location, known.as_deref()).await.map_err(|error| match error {
            wasmill_db::Error::OtherGrid => StartError::OtherGrid(dir.clone()),
            other => other.into(),
        })?;
        let (secret, authority, token) = found(&db, !dir.join(Coordinator::TOKEN_FILE).exists(), &mapped).await?;
        if known.is_none() {
            save(&dir, Coordinator::AUTHORITY_FILE, &authority.pem())?;
        }
        token.into_iter().try_for_each(|token| save(&dir, Coordinator::TOKEN_FILE, &format!("{token}\n")))?;

        let endpoint = Arc::new(Endpoint::new(socket, &authority.certificate, secret.derive(b"endpoint"))?);
        let nodes = Nodes::new(endpoint.clone(), db.epoch(), secret, periods.repair_after);
        let sharing = Sharing::load(&mut db.read().await?).await?;
        let grid = Arc::new(Coordinator {
            db,
            authority,
            endpoint,
            address,
            url,
            dir,
            periods,
            jobs: crate::jobs::Jobs::new(sharing.queues.clone()),
            sharing: sharing.into(),
            gate: Gate::new(requests_per_second),
            refusals: Default::default(),
            rights: Default::default(),
            sso,
            hashing: Arc::new(Semaphore::new(HASHES_AT_ONCE)),
            nodes,
            history: Default::default(),
            mending: Default::default(),
            supplier: crate::ops::Supplier::new(workshop),
            pins: Default::default(),
            buffers: Arc::new(Semaphore::new(BUFFERS)),
            stragglers: Semaphore::new(BUFFERS / 2),
            removing: Default::default(),
        });
        grid.load_nodes().await?;
        grid.jobs.spending.load(&mut grid.db.read().await?).await?;
        grid.resume_jobs().await?;
        grid.renew_certificate()?;
        tokio::spawn(grid.clone().serve_nodes());
        upkeep::start(&grid);
        Ok(grid)
    }

    /// Returns once another coordinator has taken over the database. This one can then change nothing.
    pub async fn deposed(&self) {
        self.db.fenced().await;
    }

    /// Tells the nodes that it is going.
    pub async fn stop(&self) {
        _ = tokio::time::timeout(std::time::Duration::from_secs(1), self.write_refusals(true)).await;
        self.endpoint.close().await;
    }

    /// A key and a certificate from the grid's authority, for HTTPS.
    pub fn identity(&self, hosts: Vec<String>) -> Result<Identity, wasmill_net::Error> {
        self.authority.identity(hosts, self.periods.certificate_lifetime)
    }

    /// How long such a certificate lasts.
    pub fn certificate_lifetime(&self) -> std::time::Duration {
        self.periods.certificate_lifetime
    }

    /// Where browsers reach it.
    pub fn url(&self) -> &str {
        &self.url
    }

    /// The certificate of the grid's authority, which is public.
    pub fn authority_pem(&self) -> String {
        self.authority.pem()
    }

    /// Reaches this node, which is in the same process, without the network. Returns once it takes work.
    pub async fn adopt(&self, server: Arc<wasmill_blocks::Server>) {
        let node = server.node;
        self.nodes.add_local(server);
        self.nodes.arrival(node).await;
    }

    pub(crate) fn renew_certificate(&self) -> Result<(), wasmill_net::Error> {
        self.endpoint.identify(&self.identity(vec![Name::Coordinator.to_string()])?, true)
    }

    pub(crate) fn api_token(&self, secret: Secret) -> ApiToken {
        ApiToken { secret, pin: ApiToken::pin(&self.authority.certificate) }
    }
}

/// Reads what makes this grid itself. A database that lacks it gets it, with the first user, in one transaction.
async fn found(
    db: &Db,
    wants_token: bool,
    groups: &[String],
) -> Result<(Secret, Authority, Option<ApiToken>), StartError> {
    let mut tx = db.write().await?;
    let (secret, key, certificate): (Secret, Vec<u8>, Vec<u8>) =
        match tx.first(sql!("SELECT secret, authority_key, authority FROM grid")).await? {
            Some(grid) => grid,
            None => {
                let Authority { key, certificate } = Authority::generate()?;
                let grid = (Secret::random(), key.0, certificate);
                tx.run(sql!("INSERT INTO grid (secret, authority_key, authority) VALUES ($1, $2, $3)", grid)).await?;
                grid
            }
        };
    let (admin, wants_token) = match users::find(&mut tx, users::FIRST_USER).await? {
        Some(admin) => (admin.id, wants_token),
        None => (crate::ops::add_user(&mut tx, users::FIRST_USER, true).await?, true),
    };
    let token = wants_token.then(|| ApiToken { secret: Secret::random(), pin: ApiToken::pin(&certificate) });
    if let Some(token) = &token {
        tokens::insert(&mut tx, token.secret, Grant::new(Kind::Api, Some(admin), Coordinator::TOKEN_FILE, None))
            .await?;
    }
    // So that queues can name them before anyone has signed in.
    for name in groups {
        groups::ensure(&mut tx, name).await?;
    }
    tx.commit().await?;
    Ok((secret, Authority { key: Key(key), certificate }, token))
}

fn save(dir: &Path, name: &str, text: &str) -> Result<(), StartError> {
    wasmill_files::replace(&dir.join(name), text.as_bytes()).map_err(|error| StartError::Io(dir.join(name), error))
}
