//! How a grid is being shared, and what each tenant has used, as users see it.

use std::ops::{AddAssign, Sub};

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;
use wasmill_model::{Budget, Timestamp, Use};

use crate::{Policy, QueueSettings};

/// What attempts are charged.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Cost {
    /// Fuel burnt.
    pub fuel: u64,
    /// The time that they held a core.
    pub core_seconds: f64,
    /// That time, times the memory that was set aside for each.
    pub memory_gib_seconds: f64,
}

/// What a job is waiting for.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Why {
    /// What a program decides by.
    pub limit: Limit,
    /// What a person reads.
    pub detail: String,
}

/// The things that keep a job waiting. Those that are settings have the settings' names.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "kebab-case")]
#[allow(missing_docs, reason = "the detail says it")]
pub enum Limit {
    Nothing,
    MaxRunningJobs,
    MaxRunningJobsPerUser,
    MaxRunningTasks,
    MaxCapacity,
    UserLimitFactor,
    MinUserPercent,
    Nodes,
    Memory,
    EarlierJob,
    Cores,
}

/// A queue as it stands.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct QueueInfo {
    /// Its name.
    pub name: String,
    /// Whether jobs can be in it, which is so if no queue is beneath it.
    pub is_leaf: bool,
    /// Whether it or a queue above it is stopped.
    pub stopped: bool,
    /// Whether you may submit to it.
    pub may_submit: bool,
    /// Whether you run it.
    pub may_administer: bool,
    /// The jobs in it and beneath it that may run tasks.
    pub running_jobs: u32,
    /// Those that wait because so many others are running.
    pub waiting_jobs: u32,
    /// One for each node group that it has a part in.
    pub shares: Vec<QueueShare>,
    /// Its own budget, and yours in it.
    pub budgets: Vec<BudgetUse>,
    /// Its own settings. Who is named in them is only for those who run it.
    pub settings: QueueSettings,
}

/// A queue's part in one node group. Each percentage is of that whole group.
#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema)]
pub struct QueueShare {
    /// The node group.
    pub node_group: String,
    /// What it can always have.
    pub guaranteed_percent: f64,
    /// The most that it may hold.
    pub max_percent: f64,
    /// What it holds.
    #[serde(flatten)]
    pub held: Held,
    /// Each user with a job in it, for those who run it, and otherwise only you.
    pub users: Vec<UserShare>,
}

/// A user's part in a queue.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct UserShare {
    /// The user.
    pub user: String,
    /// The user's weight.
    pub weight: f64,
    /// What the user holds.
    #[serde(flatten)]
    pub held: Held,
}

/// What some jobs hold of a node group, and still want.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize, ToSchema)]
pub struct Held {
    /// Of its cores or of its memory, whichever is more.
    pub used_percent: f64,
    /// Cores.
    pub cores: u64,
    /// Bytes of memory.
    pub memory: u64,
    /// Tasks that wait for a core.
    pub waiting_tasks: u64,
}

/// A budget, and how much of it is gone.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct BudgetUse {
    /// The user whom it binds, unless it binds all together.
    pub user: Option<String>,
    /// The queue in which it does, unless in all.
    pub queue: Option<String>,
    /// How much, and how often.
    #[schema(value_type = String)]
    pub budget: Budget,
    /// The fuel that has been burnt in this period.
    pub spent: u64,
    /// When the next period starts.
    #[schema(value_type = String, format = DateTime)]
    pub resets: Timestamp,
}

/// The policy that is in force, or that would be.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct PolicyVersion {
    /// Goes up with each change.
    pub version: u64,
    /// The policy.
    pub policy: Policy,
    /// In answer to a change, each difference that it makes, in words.
    pub changes: Vec<String>,
}

/// One line of a usage report. What the report is not divided by is null.
#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema)]
pub struct UsageRow {
    /// The date, in UTC.
    pub day: Option<String>,
    /// The user.
    pub user: Option<String>,
    /// The queue.
    pub queue: Option<String>,
    /// Fuel burnt.
    #[schema(value_type = u64)]
    pub fuel: u128,
    /// The time that tasks held a core.
    pub core_seconds: f64,
    /// That time, times the memory that was set aside for each.
    pub memory_gib_seconds: f64,
    /// The most that each user had stored, added up. Storage is in no queue, so a report by queue has none.
    pub stored_bytes: Option<u64>,
}

/// How busy the grid was, on average, over a stretch of time.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize, ToSchema)]
pub struct Load {
    /// When the stretch ended.
    #[schema(value_type = String, format = DateTime)]
    pub at: Timestamp,
    /// Cores that tasks held.
    pub cores: Use,
    /// Bytes of memory that were set aside for them.
    pub memory: Use,
    /// Bytes on the nodes' disks. Only for admins.
    pub storage: Option<Use>,
    /// The bytes a second that tasks read from their input. Only for admins.
    pub throughput: Option<f64>,
}

impl AddAssign for Cost {
    fn add_assign(&mut self, other: Cost) {
        self.fuel = self.fuel.saturating_add(other.fuel);
        self.core_seconds += other.core_seconds;
        self.memory_gib_seconds += other.memory_gib_seconds;
    }
}

/// Never below nothing.
impl Sub for Cost {
    type Output = Cost;

    fn sub(self, other: Cost) -> Cost {
        Cost {
            fuel: self.fuel.saturating_sub(other.fuel),
            core_seconds: (self.core_seconds - other.core_seconds).max(0.0),
            memory_gib_seconds: (self.memory_gib_seconds - other.memory_gib_seconds).max(0.0),
        }
    }
}
