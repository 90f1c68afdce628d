//! `wasmill admin queue`.

use std::collections::BTreeMap;
use std::path::PathBuf;

use anyhow::Context;
use clap::{Args, Subcommand};
use serde_json::{Map, Value, json};
use wasmill_api::{Client, EditQuery, read_policy, setting_name};
use wasmill_job::{
    DEFAULT_NODE_GROUP, Mapping, Param, Percent, Policy, PolicyVersion, QueueInfo, QueueSettings, QueueShare,
    queue_name,
};
use wasmill_model::Size;

use crate::show::Out;

#[derive(Args)]
pub struct Queues {
    #[command(subcommand)]
    command: Command,
    /// Only check the change, and say what it would do
    #[arg(long, global = true)]
    dry_run: bool,
}

#[derive(Subcommand)]
enum Command {
    /// List the queues that you may use, with what each is guaranteed and holds. Every user may
    Ls,
    /// Show a queue's settings, budgets and users
    Show { name: String },
    /// Add a queue. Only admins can submit to it, unless it or one above it has --submit
    Add(Box<Settings>),
    /// Change some of a queue's settings
    Set {
        #[command(flatten)]
        settings: Box<Settings>,
        /// A setting to go back to the default of, by its flag's name; may be repeated
        #[arg(long, value_name = "SETTING", value_delimiter = ',')]
        unset: Vec<String>,
    },
    /// Change the capacities of several queues at once
    Capacity {
        #[arg(value_name = "QUEUE=PERCENT", required = true)]
        shares: Vec<Param>,
    },
    /// Have a queue and all beneath it refuse new jobs. Those that it has go on
    Stop { name: String },
    /// Have it take jobs again
    Start { name: String },
    /// Remove a queue that has no jobs
    #[command(alias = "remove")]
    Rm { name: String },
    /// Send the jobs of a user or a group, or with * of all, to a queue unless they name one
    Map { who: String, queue: String },
    /// Take such a mapping away
    Unmap { who: String },
    /// Print all queues and mappings as TOML
    Export,
    /// Replace all queues and mappings with those of a TOML file, or change nothing
    Apply { file: PathBuf },
}

#[derive(Args)]
struct Settings {
    #[command(flatten)]
    queue: QueueSettings,
    /// A user's weight, or with no number 1 again; may be repeated
    #[arg(long, value_name = "USER=N", help_heading = "Among its users")]
    weight: Vec<Param>,
    /// Its --capacity in one of its node groups; may be repeated
    #[arg(long, value_name = "GROUP=PERCENT", help_heading = "Its share")]
    node_group_capacity: Vec<Param>,
}

impl Queues {
    pub fn run(self, client: &Client, out: &Out) -> anyhow::Result<()> {
        let query = EditQuery { dry_run: self.dry_run, version: None };
        let patch = |name: String, patch: Value| client.change_queues(&BTreeMap::from([(name, patch)]), &query);
        let remap = |change: &dyn Fn(&mut Vec<Mapping>)| {
            let PolicyVersion { version, mut policy, .. } = client.policy()?;
            change(&mut policy.mapping);
            client.set_policy(&policy, &EditQuery { version: Some(version), ..query })
        };
        let changed = match self.command {
            Command::Ls => return list(&client.queues()?, out),
            Command::Show { name } => {
                let queue = client.queues()?.into_iter().find(|queue| queue.name == queue_name(&name));
                return out.one(&queue.with_context(|| format!("you may use no queue called {name:?}"))?, describe);
            }
            Command::Export => {
                let policy = client.policy()?.policy;
                let text = toml::to_string(&policy)?;
                return out.one(&policy, |_| text.trim_end().into());
            }
            Command::Add(settings) => client.add_queue(&serde_json::from_value(settings.patch()?.into())?, &query),
            Command::Set { settings, unset } => {
                let (name, mut changes) = (settings.queue.name.clone(), settings.patch()?);
                changes.extend(unset.into_iter().map(|name| (setting_name(&name), Value::Null)));
                patch(name, changes.into())
            }
            Command::Capacity { shares } => {
                let shares = shares.into_iter().map(|share| (share.name, json!({ "capacity": share.value })));
                client.change_queues(&shares.collect(), &query)
            }
            Command::Stop { name } => patch(name, json!({ "stopped": true })),
            Command::Start { name } => patch(name, json!({ "stopped": null })),
            Command::Rm { name } => client.remove_queue(&name, &query),
            Command::Map { who, queue } => remap(&|mappings| {
                // In its old place, or else before one for everyone, which would leave it nobody.
                let place = mappings.iter().position(|it| it.who == who || it.who == wasmill_job::EVERYONE);
                mappings.retain(|it| it.who != who);
                mappings.insert(place.unwrap_or(mappings.len()), Mapping { who: who.clone(), queue: queue.clone() });
            }),
            Command::Unmap { who } => remap(&|mappings| mappings.retain(|it| it.who != who)),
            Command::Apply { file } => {
                let read = || anyhow::Ok(read_policy(&std::fs::read_to_string(&file)?)?);
                client.set_policy(&read().with_context(|| file.display().to_string())?, &query)
            }
        };
        out.one(&changed?, |changed| match (changed.changes.join("\n"), self.dry_run) {
            (none, _) if none.is_empty() => "Nothing differs".into(),
            (changes, true) => format!("{changes}\nThat is valid. Nothing was changed, since this was a dry run"),
            (changes, false) => changes,
        })
    }
}

impl Settings {
    fn patch(self) -> anyhow::Result<Map<String, Value>> {
        let mut patch: Map<_, _> = serde_json::from_value(serde_json::to_value(self.queue)?)?;
        for (name, pairs) in [("weights", self.weight), ("node-group-capacity", self.node_group_capacity)] {
            for Param { name: key, value } in pairs {
                let number = Some(value.trim_end_matches('%')).filter(|it| !it.is_empty()).map(str::parse::<f64>);
                patch.entry(name).or_insert(json!({}))[key] =
                    json!(number.transpose().context(format!("{value:?} is no number"))?);
            }
        }
        Ok(patch)
    }
}

fn list(queues: &[QueueInfo], out: &Out) -> anyhow::Result<()> {
    if out.json {
        return out.quiet(&queues);
    }
    let mut rows: Vec<_> =
        queues.iter().flat_map(|queue| queue.shares.iter().map(move |share| (queue, share))).collect();
    rows.sort_by_key(|(_, share)| (share.node_group != DEFAULT_NODE_GROUP, &share.node_group));
    let head = "QUEUE NODES GUARANTEED USED MOST CORES MEMORY RUNNING WAITING STATE";
    out.table(&rows, head, &[2, 3, 4, 5, 6, 7, 8], |(queue, share)| {
        let QueueShare { node_group, guaranteed_percent, max_percent, held, .. } = share;
        let percents = [guaranteed_percent, &held.used_percent, max_percent].map(|it| Percent(*it).to_string());
        let state = match (queue.stopped, queue.is_leaf) {
            (true, _) => "stopped",
            (_, true) => "open",
            _ => "",
        };
        let counts = [
            held.cores.to_string(),
            Size(held.memory).to_string(),
            queue.running_jobs.to_string(),
            queue.waiting_jobs.to_string(),
        ];
        [&[queue.name.clone(), node_group.clone()][..], &percents, &counts, &[state.into()]].concat()
    })
}

fn describe(queue: &QueueInfo) -> String {
    let mut lines =
        vec![toml::to_string(&Policy { queue: vec![queue.settings.clone()], mapping: Vec::new() }).unwrap_or_default()];
    lines.push(format!("Jobs: {} running, {} waiting for a place", queue.running_jobs, queue.waiting_jobs));
    for QueueShare { node_group, guaranteed_percent, max_percent, held, users } in &queue.shares {
        let [guaranteed, most, used] = [guaranteed_percent, max_percent, &held.used_percent].map(|it| Percent(*it));
        lines.push(format!("Of the {node_group} nodes: holds {used}, is guaranteed {guaranteed}, may hold {most}"));
        lines.extend(users.iter().map(|it| {
            format!(
                "  {}: holds {}, at weight {}, with {} tasks waiting",
                it.user,
                Percent(it.held.used_percent),
                it.weight,
                it.held.waiting_tasks
            )
        }));
    }
    lines.extend(queue.budgets.iter().map(|it| {
        let whose = if it.user.is_some() { "Your budget" } else { "Budget" };
        format!(
            "{whose}: {:#} spent of {}, until {}",
            wasmill_model::Fuel(it.spent),
            it.budget,
            crate::show::time(it.resets)
        )
    }));
    lines.join("\n")
}
