//! Starts a coordinator on its sockets, and serves REST from it.

use std::io::{ErrorKind, Write};
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr, TcpListener, UdpSocket};
use std::num::NonZero;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, bail};
use clap::Args;
use humantime::Duration;
use wasmill_coordinator::{Config, Coordinator, Periods, Sso};
use wasmill_server::Tls;

use super::Stopped;
use super::address::Address;
use crate::languages::{self, interpreters::Workshop};
use crate::login::Logins;

#[derive(Args)]
#[command(next_help_heading = "Coordinator")]
pub struct Settings {
    /// Where to serve HTTP and, on the same port number, QUIC. Any address but loopback gets TLS
    #[arg(long, value_name = "IP:PORT", env = "WASMILL_LISTEN", default_value = "127.0.0.1:7420")]
    listen: SocketAddr,
    /// The address in tokens and links [default: that of --listen, or else this machine's name]
    #[arg(long, value_name = "HOST[:PORT]|URL", env = "WASMILL_ADVERTISE")]
    advertise: Option<Address>,
    /// Keep the metadata in PostgreSQL, at postgres://… [default: SQLite, within --dir]
    #[arg(long, value_name = "URL", env = "WASMILL_DATABASE", hide_env_values = true)]
    database: Option<String>,
    /// The certificate chain for HTTPS, in PEM [default: one from the grid's own authority]
    #[arg(long, value_name = "FILE", env = "WASMILL_TLS_CERT")]
    tls_cert: Option<PathBuf>,
    /// Its private key, in PEM
    #[arg(long, value_name = "FILE", env = "WASMILL_TLS_KEY")]
    tls_key: Option<PathBuf>,
    /// Serve plain HTTP on any address, because a proxy in front does the TLS
    #[arg(long, env = "WASMILL_BEHIND_PROXY", value_parser = clap::builder::BoolishValueParser::new())]
    behind_proxy: bool,
    /// How long a node may be silent before its replicas are made again elsewhere
    #[arg(long, value_name = "TIME", env = "WASMILL_REPAIR_AFTER", default_value = "30s")]
    repair_after: Duration,
    /// How long a node rests between two readings of all its replicas
    #[arg(long, value_name = "TIME", env = "WASMILL_SCRUB_EVERY", default_value = "7d")]
    scrub_every: Duration,
    /// How long what was removed can be restored
    #[arg(long, value_name = "TIME", env = "WASMILL_KEEP_TRASH", default_value = "7d")]
    keep_trash: Duration,
    /// How long an upload that broke off can be resumed
    #[arg(long, value_name = "TIME", env = "WASMILL_KEEP_UPLOADS", default_value = "1d")]
    keep_uploads: Duration,
    /// How long a job that has ended is kept, with its tasks and logs
    #[arg(long, value_name = "TIME", env = "WASMILL_KEEP_JOBS", default_value = "7d")]
    keep_jobs: Duration,
    /// How long the audit log and the usage report go back
    #[arg(long, value_name = "TIME", env = "WASMILL_KEEP_RECORDS", default_value = "400d")]
    keep_records: Duration,
    /// How long someone stays signed in
    #[arg(long, value_name = "TIME", env = "WASMILL_SESSION_LIFETIME", default_value = "24h", value_parser = lifetime)]
    session_lifetime: Duration,
    /// How many requests each user but an admin may make, with a burst of twice as many
    #[arg(long, value_name = "N", env = "WASMILL_REQUESTS_PER_SECOND", default_value = "500")]
    requests_per_second: NonZero<u32>,
    /// How long certificates last. Each is renewed after a third of that
    #[arg(long, value_name = "TIME", env = "WASMILL_CERTIFICATE_LIFETIME", default_value = "90d", value_parser = lifetime)]
    certificate_lifetime: Duration,
    #[command(flatten)]
    sso: SsoSettings,
}

#[derive(Args)]
#[command(next_help_heading = "Single sign-on")]
struct SsoSettings {
    /// An OpenID Connect provider, at which the grid's address with /api/v1/sso/callback is registered
    #[arg(long, value_name = "URL", env = "WASMILL_OIDC_ISSUER")]
    oidc_issuer: Option<String>,
    /// The grid's name there
    #[arg(long, value_name = "ID", env = "WASMILL_OIDC_CLIENT_ID", default_value = "wasmill")]
    oidc_client_id: String,
    /// Its secret there
    #[arg(long, value_name = "SECRET", env = "WASMILL_OIDC_CLIENT_SECRET", hide_env_values = true)]
    oidc_client_secret: Option<String>,
    /// Lets in the members of one of its groups, or with * everyone, as members of one of the grid's; may be repeated
    #[arg(long, value_name = "THEIRS=OURS", env = "WASMILL_OIDC_GROUP", value_parser = mapping)]
    oidc_group: Vec<(String, String)>,
    /// Lets in the members of one of its groups as admins
    #[arg(long, value_name = "THEIRS", env = "WASMILL_OIDC_ADMIN_GROUP")]
    oidc_admin_group: Option<String>,
    /// The scopes to ask for, beside openid
    #[arg(
        long,
        value_name = "SCOPES",
        env = "WASMILL_OIDC_SCOPES",
        value_delimiter = ',',
        default_value = "profile,email,groups"
    )]
    oidc_scopes: Vec<String>,
    /// The claim that names a new account
    #[arg(long, value_name = "CLAIM", env = "WASMILL_OIDC_NAME_CLAIM", default_value = "preferred_username")]
    oidc_name_claim: String,
    /// The claim that lists someone's groups
    #[arg(long, value_name = "CLAIM", env = "WASMILL_OIDC_GROUPS_CLAIM", default_value = "groups")]
    oidc_groups_claim: String,
}

/// A coordinator that nodes can reach, and clients not yet.
pub struct Leader {
    pub grid: Arc<Coordinator>,
    dir: PathBuf,
    listener: TcpListener,
    bound: SocketAddr,
    public: Address,
    tls: Option<Tls>,
    is_proxied: bool,
}

impl Settings {
    pub async fn start(self, dir: &Path) -> anyhow::Result<Leader> {
        if self
            .database
            .as_ref()
            .is_some_and(|url| !url.starts_with("postgres://") && !url.starts_with("postgresql://"))
        {
            bail!("--database must start with postgres://; leave it out for SQLite");
        }
        let (listener, socket) = bind(self.listen).with_context(|| format!("cannot listen on {}", self.listen))?;
        let (bound, name) = (listener.local_addr()?, rustix::system::uname().nodename().to_string_lossy().into_owned());
        let public = match self.advertise {
            Some(address) => address,
            None if bound.ip().is_unspecified() => Address { host: name.clone(), port: None, url: None },
            None => bound.ip().into(),
        };
        let tls = match (self.tls_cert, self.tls_key) {
            (Some(certificate), Some(key)) => Some(Tls::Files { certificate, key }),
            (None, None) if self.behind_proxy || bound.ip().is_loopback() => None,
            (None, None) => {
                let hosts = [public.host.trim_matches(['[', ']']), &name, "localhost", &inner(bound).ip().to_string()]
                    .map(String::from);
                Some(Tls::Own(hosts.into()))
            }
            _ => bail!("--tls-cert and --tls-key go together"),
        };
        let periods = Periods {
            repair_after: *self.repair_after,
            scrub_every: *self.scrub_every,
            keep_trash: *self.keep_trash,
            keep_uploads: *self.keep_uploads,
            keep_jobs: *self.keep_jobs,
            keep_records: *self.keep_records,
            session_lifetime: *self.session_lifetime,
            certificate_lifetime: *self.certificate_lifetime,
        };
        let own = format!("{}://{}", scheme(&tls), public.with_port(bound.port()));
        let config = Config {
            url: public.url.clone().filter(|_| self.behind_proxy || tls.is_some()).unwrap_or(own),
            sso: self.sso.provider()?,
            requests_per_second: self.requests_per_second.get(),
            dir: dir.into(),
            database: self.database,
            socket,
            address: public.with_port(bound.port()),
            periods,
            workshop: Arc::new(Workshop { cache: languages::cache().or_else(|| Some(dir.into())) }),
        };
        let grid = Coordinator::start(config).await?;
        Ok(Leader { grid, dir: dir.into(), listener, bound, public, tls, is_proxied: self.behind_proxy })
    }
}

impl SsoSettings {
    fn provider(self) -> anyhow::Result<Option<Sso>> {
        let Some(issuer) = self.oidc_issuer else {
            let is_begun =
                self.oidc_client_secret.is_some() || self.oidc_admin_group.is_some() || !self.oidc_group.is_empty();
            return if is_begun { bail!("single sign-on needs --oidc-issuer") } else { Ok(None) };
        };
        Ok(Some(Sso {
            issuer,
            client_id: self.oidc_client_id,
            client_secret: self.oidc_client_secret,
            scopes: self.oidc_scopes,
            name_claim: self.oidc_name_claim,
            groups_claim: self.oidc_groups_claim,
            groups: self.oidc_group,
            admin_group: self.oidc_admin_group,
        }))
    }
}

impl Leader {
    /// Where a node on this machine reaches it.
    pub fn inner_address(&self) -> String {
        inner(self.bound).to_string()
    }

    /// Where such a node listens, and where others reach it if that is not where the coordinator sees it.
    pub fn place_for_node(&self, listen: Option<SocketAddr>) -> (SocketAddr, Option<(String, Option<u16>)>) {
        let listen = listen.unwrap_or(SocketAddr::new(self.bound.ip(), 0));
        (listen, (!listen.ip().is_loopback()).then(|| (self.public.host.clone(), None)))
    }

    /// Serves clients until the process is asked to stop, or another coordinator takes over.
    pub async fn serve(self, sign_in: bool, stopped: Stopped) -> anyhow::Result<()> {
        let (scheme, token, url) =
            (scheme(&self.tls), self.dir.join(Coordinator::TOKEN_FILE), self.grid.url().to_owned());
        let inner_url = if let Some(Tls::Files { .. }) = self.tls {
            url.clone()
        } else {
            format!("{scheme}://{}", inner(self.bound))
        };
        let serving = wasmill_server::serve(self.grid.clone(), self.listener, self.tls, self.is_proxied).await?;
        let next = if sign_in {
            Logins::save(&inner_url, std::fs::read_to_string(&token)?.trim())?;
            "Your CLI is signed in as its admin. Try: wasmill fs ls /".into()
        } else {
            format!("Sign in with: wasmill login {url} < {}", token.display())
        };
        let link = self
            .grid
            .first_link()
            .await?
            .map(|link| format!("\nOpen its console as admin, once, within an hour: {link}"));
        _ = writeln!(std::io::stdout(), "The grid is up at {url}\n{next}{}", link.unwrap_or_default());
        let ended = tokio::select! {
            served = serving => served.context("cannot serve HTTP"),
            () = self.grid.deposed() => Err(anyhow::anyhow!("another coordinator has taken over the database")),
            _ = stopped => Ok(()),
        };
        self.grid.stop().await;
        ended
    }
}

/// TCP and UDP on one port number. If the system chooses it, it may take a few tries to find one free for both.
fn bind(address: SocketAddr) -> std::io::Result<(TcpListener, UdpSocket)> {
    loop {
        let listener = TcpListener::bind(address)?;
        match wasmill_net::bind(listener.local_addr()?) {
            Err(error) if error.kind() == ErrorKind::AddrInUse && address.port() == 0 => {}
            socket => return Ok((listener, socket?)),
        }
    }
}

fn inner(bound: SocketAddr) -> SocketAddr {
    let ip = match bound.ip() {
        IpAddr::V4(Ipv4Addr::UNSPECIFIED) => Ipv4Addr::LOCALHOST.into(),
        IpAddr::V6(Ipv6Addr::UNSPECIFIED) => Ipv6Addr::LOCALHOST.into(),
        ip => ip,
    };
    SocketAddr::new(ip, bound.port())
}

fn lifetime(text: &str) -> anyhow::Result<Duration> {
    Some(text.parse::<Duration>()?).filter(|time| time.as_secs() >= 6).context("expected 6 seconds or more")
}

fn scheme(tls: &Option<Tls>) -> &'static str {
    if tls.is_some() { "https" } else { "http" }
}

/// At the last `=`, since a directory's names of groups hold some.
fn mapping(text: &str) -> Result<(String, String), &'static str> {
    text.rsplit_once('=').map(|(theirs, ours)| (theirs.into(), ours.into())).ok_or("expected THEIRS=OURS")
}
