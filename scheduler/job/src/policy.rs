//! How a grid is shared, as its operator states it: one type for flags, TOML and JSON.

use std::collections::BTreeMap;
use std::fmt;
use std::str::FromStr;

use clap::{Args, ValueEnum};
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use utoipa::ToSchema;
use wasmill_model::{Budget, Fuel, Size, Spelled};

use crate::Timeout;

/// The queue that all others are beneath. Its name is left out of theirs.
pub const ROOT_QUEUE: &str = "root";
/// A new grid's only queue, and where a job goes that nothing sends elsewhere.
pub const DEFAULT_QUEUE: &str = "default";
/// The node group of every node and job that is given no other.
pub const DEFAULT_NODE_GROUP: &str = "default";
/// In an access list or a mapping, every user.
pub const EVERYONE: &str = "*";

/// The queues, and whose jobs go to which.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Policy {
    /// In any order. `root` need be among them only to give settings to all.
    #[serde(default)]
    pub queue: Vec<QueueSettings>,
    /// For a job that names no queue, the first that matches its user decides.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub mapping: Vec<Mapping>,
}

/// Sends some users' jobs to a queue.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Mapping {
    /// A user, a group, or `*`.
    pub who: String,
    /// A queue with none beneath it.
    pub queue: String,
}

/// One queue. What it leaves out it takes from the queues above it, but for its capacities.
#[serde_with::skip_serializing_none]
#[derive(Args, Clone, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
pub struct QueueSettings {
    /// The queue: ads, or ads.etl for one beneath that
    pub name: String,

    /// Its guarantee, in percent of its parent's [default: an even part of what its siblings leave]
    #[arg(long, value_name = "PERCENT", help_heading = CAPACITY)]
    pub capacity: Option<Percent>,
    /// The most that it may hold, in percent of its parent's most [default: 100]
    #[arg(long, value_name = "PERCENT", help_heading = CAPACITY)]
    pub max_capacity: Option<Percent>,
    /// Whether its tasks may be stopped to give back what it has borrowed [default: true]
    #[arg(long, value_name = "BOOL", help_heading = CAPACITY)]
    pub preemption: Option<bool>,
    /// The fuel that it and all beneath it may burn, such as 5T/day
    #[arg(long, value_name = "FUEL/PERIOD", help_heading = CAPACITY)]
    #[schema(value_type = Option<String>)]
    pub budget: Option<Budget>,
    /// More jobs than this, in it and beneath it, are refused
    #[arg(long, value_name = "N", help_heading = CAPACITY)]
    pub max_jobs: Option<u32>,
    /// More jobs than this, in it and beneath it, wait
    #[arg(long, value_name = "N", help_heading = CAPACITY)]
    pub max_running_jobs: Option<u32>,

    /// The users and groups that may submit to it and beneath it, or * for all
    #[arg(long, value_name = "NAMES", value_delimiter = ',', help_heading = ACCESS)]
    pub submit: Option<Vec<String>>,
    /// The users and groups that run it and all beneath it
    #[arg(long, value_name = "NAMES", value_delimiter = ',', help_heading = ACCESS)]
    pub admins: Option<Vec<String>>,
    /// Whether it and all beneath it refuse new jobs
    #[arg(skip)]
    pub stopped: Option<bool>,
    /// The node groups, beside the default one, that its jobs may ask for
    #[arg(long, value_name = "NAMES", value_delimiter = ',', help_heading = ACCESS)]
    pub node_groups: Option<Vec<String>>,
    /// The one node group that all its jobs run in
    #[arg(long, value_name = "NAME", help_heading = ACCESS)]
    pub held_to: Option<String>,
    /// Its `capacity` in each of those node groups
    #[arg(skip)]
    pub node_group_capacity: Option<BTreeMap<String, Percent>>,

    /// How one user's jobs of one priority share that user's part [default: fifo]
    #[arg(long, ignore_case = true, help_heading = USERS)]
    #[schema(value_type = Option<String>)]
    pub order: Option<JobOrder>,
    /// Whether a priority also puts a job before other users' [default: false]
    #[arg(long, value_name = "BOOL", help_heading = USERS)]
    pub priority_across_users: Option<bool>,
    /// The least part of it for a user. Those who come when no such part is left get only what is idle
    #[arg(long, value_name = "PERCENT", help_heading = USERS)]
    pub min_user_percent: Option<Percent>,
    /// How many times its guarantee one user may hold [default: any]
    #[arg(long, value_name = "FACTOR", help_heading = USERS)]
    pub user_limit_factor: Option<f64>,
    /// By user. Those not named have 1
    #[arg(skip)]
    pub weights: Option<BTreeMap<String, f64>>,
    /// The fuel that each user may burn in it and beneath it, such as 500G/day
    #[arg(long, value_name = "FUEL/PERIOD", help_heading = USERS)]
    #[schema(value_type = Option<String>)]
    pub user_budget: Option<Budget>,
    /// More jobs than this of one user are refused
    #[arg(long, value_name = "N", help_heading = USERS)]
    pub max_jobs_per_user: Option<u32>,
    /// More jobs than this of one user wait
    #[arg(long, value_name = "N", help_heading = USERS)]
    pub max_running_jobs_per_user: Option<u32>,

    /// The --fuel of a job that gives none
    #[arg(long, value_name = "N", help_heading = JOBS)]
    #[schema(value_type = Option<String>)]
    pub default_fuel: Option<Fuel>,
    /// The most --fuel
    #[arg(long, value_name = "N", help_heading = JOBS)]
    #[schema(value_type = Option<String>)]
    pub max_fuel: Option<Fuel>,
    /// The --memory of a job that gives none
    #[arg(long, value_name = "SIZE", help_heading = JOBS)]
    #[schema(value_type = Option<String>)]
    #[serde(serialize_with = "spelled")]
    pub default_memory: Option<Size>,
    /// The most --memory
    #[arg(long, value_name = "SIZE", help_heading = JOBS)]
    #[schema(value_type = Option<String>)]
    #[serde(serialize_with = "spelled")]
    pub max_memory: Option<Size>,
    /// The --timeout of a job that gives none
    #[arg(long, value_name = "TIME", help_heading = JOBS)]
    #[schema(value_type = Option<String>)]
    pub default_timeout: Option<Timeout>,
    /// The most --timeout
    #[arg(long, value_name = "TIME", help_heading = JOBS)]
    #[schema(value_type = Option<String>)]
    pub max_timeout: Option<Timeout>,
    /// The --priority of a job that gives none [default: 0]
    #[arg(long, value_name = "N", allow_negative_numbers = true, help_heading = JOBS)]
    pub default_priority: Option<i32>,
    /// The most --priority
    #[arg(long, value_name = "N", allow_negative_numbers = true, help_heading = JOBS)]
    pub max_priority: Option<i32>,
}

const CAPACITY: &str = "Its share";
const ACCESS: &str = "Access";
const USERS: &str = "Among its users";
const JOBS: &str = "For each job";

/// From 0 to 100, written with or without the sign.
#[derive(Clone, Copy, Debug, PartialEq, PartialOrd, ToSchema)]
pub struct Percent(pub f64);

/// How one user's jobs share that user's part of a queue.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, ValueEnum)]
pub enum JobOrder {
    /// The oldest gets all that it can use
    #[default]
    Fifo,
    /// Each gets as much as the others
    Fair,
}

impl Default for Policy {
    fn default() -> Policy {
        let open = QueueSettings { submit: Some(vec![EVERYONE.into()]), ..QueueSettings::named(DEFAULT_QUEUE) };
        Policy { queue: vec![open], mapping: Vec::new() }
    }
}

impl QueueSettings {
    /// With no settings.
    pub fn named(name: &str) -> QueueSettings {
        QueueSettings { name: name.into(), ..QueueSettings::default() }
    }
}

/// A queue's name as the grid writes it: in lower case, and without Hadoop's `root.` before it.
pub fn queue_name(typed: &str) -> String {
    let name = typed.trim().to_lowercase();
    name.strip_prefix("root.").unwrap_or(&name).to_owned()
}

impl FromStr for Percent {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let number = text.trim().trim_end_matches('%').trim_end().parse().ok();
        number.filter(|number| (0.0..=100.0).contains(number)).map(Percent).ok_or("expected a percentage from 0 to 100")
    }
}

impl fmt::Display for Percent {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}%", (self.0 * 100.0).round() / 100.0)
    }
}

impl Serialize for Percent {
    fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        if self.0.fract() == 0.0 { to.serialize_u8(self.0 as u8) } else { to.serialize_f64(self.0) }
    }
}

impl<'de> Deserialize<'de> for Percent {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        Spelled::parse(from)
    }
}

impl FromStr for JobOrder {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        ValueEnum::from_str(text, true).map_err(|_| "expected fifo or fair")
    }
}

impl fmt::Display for JobOrder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        crate::task::write_name(self, f)
    }
}

wasmill_model::stored_as_spelled!(JobOrder);

fn spelled<S: Serializer>(size: &Option<Size>, to: S) -> Result<S::Ok, S::Error> {
    size.map(Size::spelled).serialize(to)
}
