//! `wasmill up`, `coordinator` and `node`: their settings, and what the three have in common.

mod address;
mod coordinator;

use std::fs::{self, File};
use std::net::SocketAddr;
use std::path::{Path, PathBuf};

use address::Address;
use anyhow::{Context, anyhow};
use clap::Args;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use tokio::signal::unix::{SignalKind, signal};
use tracing::level_filters::LevelFilter;
use wasmill_model::{Role, Size};
use wasmill_node::member::{self, Member};

use crate::local;

#[derive(Args)]
pub struct Up {
    /// Where the grid keeps everything [default: a folder of this user's, whose CLI is then signed in]
    #[arg(long, env = "WASMILL_DIR")]
    dir: Option<PathBuf>,
    #[command(flatten)]
    common: Common,
    #[command(flatten)]
    coordinator: coordinator::Settings,
    /// Where its own node listens for other nodes [default: any port at the address of --listen]
    #[arg(long, value_name = "IP:PORT", env = "WASMILL_NODE_LISTEN", help_heading = "Node")]
    node_listen: Option<SocketAddr>,
    #[command(flatten)]
    node: NodeSettings,
}

#[derive(Args)]
pub struct Lead {
    /// Where the coordinator keeps its metadata and the first admin's token
    #[arg(long, env = "WASMILL_DIR")]
    dir: PathBuf,
    #[command(flatten)]
    common: Common,
    #[command(flatten)]
    coordinator: coordinator::Settings,
}

#[derive(Args)]
pub struct Join {
    /// Where the node keeps its key and, unless it has disks, its blocks
    #[arg(long, env = "WASMILL_DIR")]
    dir: PathBuf,
    /// From `wasmill admin join-token`. Only the first start needs it
    #[arg(long, value_name = "TOKEN", env = "WASMILL_JOIN", hide_env_values = true)]
    join: Option<String>,
    /// Where the coordinator is, if not where the token said
    #[arg(long, value_name = "HOST:PORT", env = "WASMILL_COORDINATOR")]
    coordinator: Option<Address>,
    /// Where to listen for other nodes [default: any port at the address that leads to the coordinator]
    #[arg(long, value_name = "IP:PORT", env = "WASMILL_LISTEN")]
    listen: Option<SocketAddr>,
    /// Where the others reach this node [default: where the coordinator sees it]
    #[arg(long, value_name = "HOST[:PORT]", env = "WASMILL_ADVERTISE")]
    advertise: Option<Address>,
    #[command(flatten)]
    common: Common,
    #[command(flatten)]
    node: NodeSettings,
}

#[derive(Args)]
struct Common {
    /// A TOML file of settings, named as these flags are. Flags and then the environment win over it
    #[arg(long, value_name = "FILE", env = "WASMILL_CONFIG")]
    config: Option<PathBuf>,
    /// How much to log: error, warn, info or debug
    #[arg(long, value_name = "LEVEL", env = "WASMILL_LOG", default_value = "info")]
    log: LevelFilter,
}

#[derive(Args)]
#[command(next_help_heading = "Node")]
struct NodeSettings {
    /// A folder for blocks, one on each disk; may be repeated [default: those last given, or one within --dir]
    #[arg(long, value_name = "DIR", env = "WASMILL_DISK", value_delimiter = ',')]
    disk: Vec<PathBuf>,
    /// Nodes that may fail together. A block's replicas are spread over racks
    #[arg(long, value_name = "NAME", env = "WASMILL_RACK", default_value = "default", value_parser = short)]
    rack: String,
    /// What the node is for: storage, compute or both
    #[arg(long, env = "WASMILL_ROLE", default_value = "both")]
    role: Role,
    /// Tasks to run at once [default: all cores]
    #[arg(long, value_name = "N", env = "WASMILL_CORES", value_parser = clap::value_parser!(u32).range(1..=1024))]
    cores: Option<u32>,
    /// What its tasks may use together [default: all of the machine's, or of its control group's]
    #[arg(long, value_name = "SIZE", env = "WASMILL_MEMORY")]
    memory: Option<Size>,
    /// Where tasks keep the shuffle [default: within --dir]
    #[arg(long, value_name = "DIR", env = "WASMILL_SCRATCH")]
    scratch: Option<PathBuf>,
    /// Run tasks even if this system lacks Landlock or seccomp to confine them
    #[arg(long, env = "WASMILL_UNCONFINED", value_parser = clap::builder::BoolishValueParser::new())]
    unconfined: bool,
}

impl NodeSettings {
    /// With no way to a coordinator yet.
    fn config(self, dir: PathBuf) -> std::io::Result<member::Config> {
        let NodeSettings { disk, rack, role, cores, memory, scratch, unconfined } = self;
        let (program, cores) = (local::own_program()?, cores.unwrap_or_else(local::all_cores));
        let tasks = wasmill_node::Config {
            program,
            cores,
            scratch: scratch.unwrap_or(dir.join("scratch")),
            cache: Some(dir.join("modules")),
        };
        let (token, coordinator, listen, advertise) = Default::default();
        Ok(member::Config {
            dir,
            token,
            coordinator,
            listen,
            advertise,
            disks: disk,
            rack,
            role,
            tasks,
            memory,
            unconfined,
        })
    }
}

impl Up {
    pub fn run(self) -> anyhow::Result<()> {
        let dir = folder_or_own(self.dir.clone())?;
        self.common.run(&dir, async |stopped| {
            let leader = self.coordinator.start(&dir).await?;
            let (listen, advertise) = leader.place_for_node(self.node_listen);
            let (dir, token) = (dir.join("node"), Some(leader.grid.invite().await?));
            let _lock = claim(&dir)?;
            let (coordinator, listen) = (Some(leader.inner_address()), Some(listen));
            let config = member::Config { token, coordinator, listen, advertise, ..self.node.config(dir)? };
            let mut node = Member::start(config).await?;
            let server = node.server.clone();
            let mut running = tokio::spawn(async move { node.run().await });
            tokio::select! {
                () = leader.grid.adopt(server) => {}
                ended = &mut running => return Err(ended?.into()),
            }
            // The grid may go on without it.
            tokio::spawn(
                async move { running.await.inspect(|error| tracing::error!("the node has stopped: {error}")) },
            );
            leader.serve(self.dir.is_none(), stopped).await
        })
    }
}

impl Lead {
    pub fn run(self) -> anyhow::Result<()> {
        self.common.run(&self.dir, async |stopped| self.coordinator.start(&self.dir).await?.serve(false, stopped).await)
    }
}

impl Join {
    pub fn run(self) -> anyhow::Result<()> {
        let config = member::Config {
            token: self.join.map(|token| token.parse()).transpose().map_err(|error| anyhow!("--join: {error}"))?,
            coordinator: self.coordinator.map(|address| address.with_port(address::PORT)),
            listen: self.listen,
            advertise: self.advertise.map(|address| (address.host, address.port)),
            ..self.node.config(self.dir.clone())?
        };
        self.common.run(&self.dir, async |mut stopped| {
            let mut node = tokio::select! {
                node = Member::start(config) => node?,
                _ = &mut stopped => return Ok(()),
            };
            let ended = tokio::select! {
                error = node.run() => Err(error.into()),
                _ = stopped => Ok(()),
            };
            node.stop().await;
            ended
        })
    }
}

/// The folder that was named, or else that of this user's own grid.
pub fn folder_or_own(named: Option<PathBuf>) -> anyhow::Result<PathBuf> {
    let own = || Some(dirs::data_local_dir()?.join("wasmill/grid"));
    named.or_else(own).context("this user has no home; name a folder with --dir")
}

/// Ends when the process is asked to stop.
type Stopped = tokio::task::JoinHandle<()>;

impl Common {
    fn run(&self, dir: &Path, daemon: impl AsyncFnOnce(Stopped) -> anyhow::Result<()>) -> anyhow::Result<()> {
        use tracing_subscriber::prelude::*;
        let levels = tracing_subscriber::filter::Targets::new()
            .with_target("wasmill", self.log)
            .with_default(self.log.min(LevelFilter::ERROR));
        let lines = tracing_subscriber::fmt::layer().with_writer(std::io::stderr).with_target(false);
        tracing_subscriber::registry().with(lines).with(levels).init();
        // All that a daemon writes is its tenants' data or its own secrets.
        rustix::process::umask(rustix::fs::Mode::RWXG | rustix::fs::Mode::RWXO);
        let most = getrlimit(Resource::Nofile).maximum;
        _ = setrlimit(Resource::Nofile, Rlimit { current: most, maximum: most });
        let _lock = claim(dir)?;
        let runtime = tokio::runtime::Runtime::new()?;
        let ended = runtime.block_on(async {
            let (mut terminate, mut interrupt) = (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
            let stopped = async move {
                tokio::select! { _ = terminate.recv() => {}, _ = interrupt.recv() => {} }
            };
            daemon(tokio::spawn(stopped)).await
        });
        // Nothing that was acknowledged is still to be done, so nothing is waited for.
        std::mem::forget(runtime);
        ended
    }
}

/// Makes a daemon's folder, and keeps any other from using it for as long as the file is open.
fn claim(dir: &Path) -> anyhow::Result<File> {
    let open = || {
        fs::create_dir_all(dir)?;
        File::open(dir.join(".."))?.sync_all()?;
        File::options().append(true).create(true).open(dir.join("lock"))
    };
    let lock = open().with_context(|| format!("cannot use {}", dir.display()))?;
    lock.try_lock().map_err(|_| anyhow!("another Wasmill is using {}", dir.display()))?;
    Ok(lock)
}

fn short(name: &str) -> Result<String, &'static str> {
    Some(name.to_owned()).filter(|name| (1..=255).contains(&name.len())).ok_or("expected 1 to 255 bytes")
}
