//! `wasmill admin`.

mod buckets;
mod people;
mod queues;
mod records;

use std::collections::BTreeSet;

use clap::{Args, Subcommand};
use people::{Groups, Tokens, Users};
use wasmill_api::{Client, FsckQuery, JoinTokenRequest, NodeChange, RemoveNodeQuery};
use wasmill_model::{DamagedFile, Fsck, GridPath, NodeId, NodeInfo, Quota, Size, counted};

use crate::login::Access;
use crate::progress;
use crate::show::{self, Out, Reported};

#[derive(Args)]
pub struct Admin {
    #[command(subcommand)]
    command: Command,
    #[command(flatten)]
    pub access: Access,
}

#[derive(Subcommand)]
enum Command {
    /// Add, change, disable, remove and list users
    #[command(subcommand)]
    User(Users),
    /// Add and list groups, and change who is in them
    #[command(subcommand)]
    Group(Groups),
    /// Make, list and revoke API tokens. Every user may do so for their own
    #[command(subcommand)]
    Token(Tokens),
    /// List and change the queues that share the grid
    Queue(queues::Queues),
    /// Report the fuel, time and storage that have been used. Every user may for their own
    Usage(records::Usage),
    /// List the fuel budgets, how much of each is spent, and when it resets
    Budgets,
    /// List sign-ins, refusals and changes, newest first
    Audit(records::Audit),
    /// On the coordinator's own machine: enable the user admin, and print a new token for it
    Recover(records::Recover),
    /// List, group, drain and remove nodes
    #[command(subcommand)]
    Node(Nodes),
    /// Limit what folders may hold
    #[command(subcommand)]
    Quota(Quotas),
    /// Register S3 buckets, and grant them to groups. Every user may list their own
    #[command(subcommand)]
    Bucket(buckets::Buckets),
    /// Print a token with which nodes can join
    JoinToken {
        /// How long nodes can join with it
        #[arg(long, value_name = "TIME", default_value = "1h")]
        expires: humantime::Duration,
        /// The node group that they are to be in [default: default]
        #[arg(long, value_name = "NAME")]
        node_group: Option<String>,
    },
    /// Have the nodes read every replica, and name each file that is damaged
    Fsck {
        /// Only see that each replica is there and has its size
        #[arg(long)]
        quick: bool,
    },
}

#[derive(Subcommand)]
enum Nodes {
    /// List the nodes
    Ls,
    /// Put a node in a node group, whose jobs alone it then runs. Every node starts in `default`
    Group { node: u32, group: String },
    /// Move a node's replicas to the others. `node ls` says "drained" when it holds none
    Drain {
        node: u32,
        /// Stop draining it, and let it take replicas again
        #[arg(long)]
        cancel: bool,
    },
    /// Take a node out of the grid for good
    #[command(alias = "rm")]
    Remove {
        node: u32,
        /// Even if it has the last replica of some data, which is then lost
        #[arg(long)]
        force: bool,
    },
}

#[derive(Subcommand)]
enum Quotas {
    /// Set one or both limits of a folder
    Set {
        path: GridPath,
        /// The most that its files' lengths may add up to, such as 500GiB
        #[arg(long, value_name = "SIZE", required_unless_present = "names")]
        bytes: Option<Size>,
        /// The most files and folders that may be beneath it
        #[arg(long, value_name = "N")]
        names: Option<u64>,
    },
    /// Lift both limits of a folder
    Clear { path: GridPath },
    /// List the quotas, and how much of each is used
    Ls,
}

impl Admin {
    pub fn run(self) -> anyhow::Result<()> {
        let out = &Out::new(self.access.json);
        if let Command::Recover(command) = self.command {
            return command.run(out);
        }
        let client = &self.access.client()?;
        match self.command {
            Command::Recover(_) => Ok(()),
            Command::Queue(command) => command.run(client, out),
            Command::Usage(command) => command.run(client, out),
            Command::Budgets => records::budgets(client, out),
            Command::Audit(command) => command.run(client, out),
            Command::User(command) => command.run(client, out),
            Command::Group(command) => command.run(client, out),
            Command::Token(command) => command.run(client, out),
            Command::Node(command) => command.run(client, out),
            Command::Quota(command) => command.run(client, out),
            Command::Bucket(command) => command.run(client, out),
            Command::JoinToken { expires, node_group } => out.one(
                &client.create_join_token(&JoinTokenRequest { seconds: Some(expires.as_secs()), node_group })?,
                |it| it.token.clone(),
            ),
            Command::Fsck { quick } => fsck(client, out, quick),
        }
    }
}

impl Nodes {
    fn run(self, client: &Client, out: &Out) -> anyhow::Result<()> {
        let cells = |node: &NodeInfo| {
            let space = node.space.map_or([""; 4].map(|_| "-".to_owned()), |it| {
                let failed = if it.failed_disks > 0 { format!(", {} failed", it.failed_disks) } else { String::new() };
                [
                    it.replicas.to_string(),
                    Size(it.used).to_string(),
                    Size(it.free).to_string(),
                    format!("{}{failed}", it.disks),
                ]
            });
            let facts = [
                node.id.to_string(),
                node.state.to_string(),
                node.role.to_string(),
                node.node_group.clone(),
                node.rack.clone(),
                node.address.clone(),
            ];
            [&facts[..], &space].concat()
        };
        match self {
            Nodes::Ls => out.table(
                &client.nodes()?,
                "ID STATE ROLE GROUP RACK ADDRESS REPLICAS USED FREE DISKS",
                &[0, 6, 7, 8],
                cells,
            ),
            Nodes::Group { node, group } => {
                out.quiet(&client.change_node(NodeId(node), &NodeChange { node_group: Some(group), draining: None })?)
            }
            Nodes::Drain { node, cancel } => {
                let node =
                    client.change_node(NodeId(node), &NodeChange { draining: Some(!cancel), node_group: None })?;
                out.one(&node, |node| format!("Node {} is {}", node.id, node.state))
            }
            Nodes::Remove { node, force } => out.done(client.remove_node(NodeId(node), &RemoveNodeQuery { force })),
        }
    }
}

impl Quotas {
    fn run(self, client: &Client, out: &Out) -> anyhow::Result<()> {
        match self {
            Quotas::Set { path, bytes, names } => {
                let before = client.stat(&path)?.quota.unwrap_or_default();
                let quota = Quota { bytes: bytes.map(|size| size.0).or(before.bytes), names: names.or(before.names) };
                out.quiet(&client.set_quota(&path, &quota)?)
            }
            Quotas::Clear { path } => out.quiet(&client.set_quota(&path, &Quota::default())?),
            Quotas::Ls => out.table(&client.quotas()?, "BYTES OF NAMES OF PATH", &[0, 1, 2, 3], |it| {
                let most_bytes = it.quota.bytes.map_or("-".into(), |bytes| Size(bytes).to_string());
                let most_names = it.quota.names.map_or("-".into(), |names| names.to_string());
                vec![Size(it.bytes).to_string(), most_bytes, it.names.to_string(), most_names, it.path.to_string()]
            }),
        }
    }
}

fn fsck(client: &Client, out: &Out, quick: bool) -> anyhow::Result<()> {
    let (mut total, mut damaged) = (Fsck::default(), BTreeSet::new());
    let bar = progress::bar("{spinner} {human_pos} blocks checked, {elapsed}", 0);
    loop {
        let page = client.fsck(&FsckQuery { after: total.next, quick })?;
        bar.inc(page.blocks);
        damaged.extend(page.damaged);
        total.blocks += page.blocks;
        total.replicas += page.replicas;
        total.bad_replicas += page.bad_replicas;
        total.under_replicated += page.under_replicated;
        total.next = page.next;
        if total.next.is_none() {
            break;
        }
    }
    drop(bar);
    total.damaged = damaged.into_iter().collect();
    total.damaged.dedup_by(|next, kept| (&next.path, next.in_trash) == (&kept.path, kept.in_trash));
    out.one(&total, |total| {
        let summary = format!(
            "Checked {}: {} intact, {} damaged or missing; {} short of replicas",
            counted(total.blocks, "block"),
            counted(total.replicas, "replica"),
            total.bad_replicas,
            counted(total.under_replicated, "block"),
        );
        let verdict = total.damaged.is_empty().then(|| "Every file can be read".into());
        total.damaged.iter().map(damage).chain([summary]).chain(verdict).collect::<Vec<_>>().join("\n")
    })?;
    match total.damaged.len() as u64 {
        0 => Ok(()),
        count => Err(Reported(format!("{} cannot be read whole", counted(count, "file"))).into()),
    }
}

fn damage(file: &DamagedFile) -> String {
    let nodes: Vec<_> = file.waits_for.iter().map(NodeId::to_string).collect();
    let verdict = if nodes.is_empty() { "damaged".into() } else { format!("waits for node {}", nodes.join(" or ")) };
    format!("{verdict}: {}{}", show::one_line(file.path.as_str()), if file.in_trash { " (in a trash)" } else { "" })
}
