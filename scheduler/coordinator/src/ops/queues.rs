//! Operations on queues.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;

use serde_json::{Map, Value};
use wasmill_accounts::{groups, users};
use wasmill_blocks::blocking;
use wasmill_core::{QueueId, Queues, Scheduler};
use wasmill_db::Conn;
use wasmill_job::{EVERYONE, Policy, PolicyVersion, QueueInfo, QueueSettings, ROOT_QUEUE, queue_name};
use wasmill_model::{Act, Caller, Problem, Reason};

use super::{mutate, recall, whole};
use crate::jobs::journal::to_json;
use crate::jobs::spending::lineage;
use crate::sharing::{Difference, applicant, differences, table};
use crate::{Coordinator, Result};

/// Of the queue that they are named in, its admins may change these. The rest is what the operator allows them.
const FOR_ITS_ADMINS: [&str; 13] = [
    "stopped",
    "submit",
    "order",
    "priority-across-users",
    "min-user-percent",
    "user-limit-factor",
    "weights",
    "max-jobs-per-user",
    "max-running-jobs-per-user",
    "default-fuel",
    "default-memory",
    "default-timeout",
    "default-priority",
];
/// Beneath it they may change all but these, by which they could take more than it has.
const FOR_THE_OPERATOR: [&str; 3] = ["preemption", "node-groups", "held-to"];

/// As JSON. It is copied and compared whole at each change, while no job can be submitted.
const MAX_POLICY_BYTES: usize = 4 << 20;

/// A change of the policy.
#[derive(Clone, Debug)]
pub enum Edit {
    /// All of it.
    Replace(Policy),
    /// A new queue.
    Add(Box<QueueSettings>),
    /// Some settings of some queues, each as a JSON merge patch, all at once.
    Patch(Vec<(String, Map<String, Value>)>),
    /// Takes a queue away.
    Remove(String),
}

/// How to make an edit.
#[derive(Clone, Copy, Debug, Default)]
pub struct Editing {
    /// Only check it, and say what it would change.
    pub dry_run: bool,
    /// Refuse it unless this is still the version in force.
    pub version: Option<u64>,
}

impl Coordinator {
    /// The queues that the caller may use or runs, and those above them, each before those beneath it.
    pub async fn queues(&self, caller: &Caller) -> Result<Vec<QueueInfo>> {
        caller.may(Act::ReadJobs)?;
        let (queues, dispatcher, who) = (self.queues_now().await, self.jobs.dispatcher.clone(), applicant(caller));
        let mut standings = HashMap::<_, _>::from_iter(blocking(move || dispatcher.ask(Scheduler::standings)).await);
        let open = queues.ids().filter(|&id| queues.may_submit(id, who));
        let describe = |id: QueueId| {
            let (name, may_administer) = (queues.name(id).to_owned(), queues.may_administer(id, who));
            let (mut standing, mut settings) =
                (standings.remove(&name).unwrap_or_default(), queues[id].settings.clone());
            if !may_administer {
                standing.shares.iter_mut().for_each(|share| share.users.retain(|it| it.user == caller.name));
                (settings.submit, settings.admins, settings.weights) = (None, None, None);
            }
            QueueInfo {
                is_leaf: queues[id].children.is_empty(),
                stopped: queues.is_stopped(id),
                may_submit: queues.may_submit(id, who),
                may_administer,
                running_jobs: standing.running_jobs,
                waiting_jobs: standing.waiting_jobs,
                shares: standing.shares,
                budgets: self.jobs.spending.budgets_of(&queues[id].settings, (caller.user, &caller.name)).collect(),
                name,
                settings,
            }
        };
        Ok(BTreeSet::from_iter(open.flat_map(|id| queues.lineage(id))).into_iter().map(describe).collect())
    }

    /// The policy, or for the admins of a queue their part of it.
    pub async fn policy(&self, caller: &Caller) -> Result<PolicyVersion> {
        let sharing = self.sharing.read().await;
        caller.may(Act::ReadGrid).and(require_some_queue(&sharing.queues, caller))?;
        Ok(PolicyVersion {
            version: sharing.version,
            policy: part_for(caller, &sharing.queues, sharing.queues.policy()),
            changes: Vec::new(),
        })
    }

    /// Changes the policy whole or not at all. Running jobs are under the new one at once.
    pub async fn edit_policy(self: &Arc<Self>, caller: &Caller, edit: Edit, editing: Editing) -> Result<PolicyVersion> {
        caller.may(Act::ChangeGrid).and(require_some_queue(&*self.queues_now().await, caller))?;
        let (grid, (caller, turn)) = (self.clone(), self.in_turn(caller).await?);
        whole(async move {
            let (caller, _turn, mut sharing) = (&caller, turn, grid.sharing.write().await);
            if let Some(answer) = recall(&mut grid.db.read().await?, caller).await? {
                return Ok(answer);
            }
            if editing.version.is_some_and(|version| version != sharing.version) {
                return Err(Reason::Conflict.because("someone has changed the queues since you read them; look again"));
            }
            let queues = Arc::new(Queues::new(edit.apply(&sharing.queues, caller)?)?);
            if to_json(queues.policy()).len() > MAX_POLICY_BYTES {
                return Err(Reason::TooLarge.because("all queues' settings together may be 4 MiB at most"));
            }
            let found = differences(sharing.queues.policy(), queues.policy());
            found.iter().try_for_each(|difference| authorise(&sharing.queues, caller, difference))?;
            grid.check_jobs_fit(&queues)?;
            check_names(&mut grid.db.read().await?, queues.policy()).await?;
            let (policy, changes) = (
                part_for(caller, &sharing.queues, queues.policy()),
                Vec::from_iter(found.iter().map(ToString::to_string)),
            );
            if editing.dry_run || changes.is_empty() {
                return Ok(PolicyVersion { version: sharing.version, policy, changes });
            }
            let mut next = None;
            let answer =
                mutate!(grid, caller, Act::ChangeGrid, format!("changed the queues: {}", changes.join("; ")), |tx| {
                    PolicyVersion { version: next.insert(sharing.succeed(tx, queues).await?).version, policy, changes }
                })?;
            next.into_iter().for_each(|next| grid.adopt_policy(&mut sharing, next));
            Ok(answer)
        })
        .await
    }

    fn check_jobs_fit(&self, queues: &Queues) -> Result<()> {
        let homeless =
            self.jobs.live().values().map(|run| run.terms()).find(|terms| queues.leaf(&terms.queue).is_err());
        homeless.map_or(Ok(()), |terms| {
            let advice = "so it cannot go or have queues beneath it; stop it and wait, or move its jobs";
            Err(Reason::Conflict.because(format_args!("job {} is in queue {}, {advice}", terms.id, terms.queue)))
        })
    }
}

impl Edit {
    fn apply(self, queues: &Queues, caller: &Caller) -> Result<Policy> {
        let mut policy = queues.policy().clone();
        let place = |policy: &Policy, name: &str| policy.queue.iter().position(|queue| queue.name == queue_name(name));
        let unknown = |name: &str| Reason::NotFound.because(format_args!("there is no queue called {name:.80?}"));
        match self {
            Edit::Replace(other) if caller.admin => policy = other,
            Edit::Replace(part) => {
                let named = BTreeSet::from_iter(part.queue.iter().map(|it| queue_name(&it.name)));
                policy.queue.retain(|it| !named.contains(&it.name) && !runs(queues, caller, &it.name));
                policy.queue.extend(part.queue);
                policy.mapping = if part.mapping.is_empty() { policy.mapping } else { part.mapping };
            }
            Edit::Add(queue) if place(&policy, &queue.name).is_some() || queue_name(&queue.name) == ROOT_QUEUE => {
                return Err(Reason::Exists.because(format_args!("there is already a queue called {}", queue.name)));
            }
            Edit::Add(queue) => policy.queue.push(*queue),
            Edit::Remove(name) if queues.find(&name).is_some_and(|id| !queues[id].children.is_empty()) => {
                return Err(
                    Reason::Conflict.because(format_args!("queue {name} has queues beneath it; remove them first"))
                );
            }
            Edit::Remove(name) => _ = policy.queue.remove(place(&policy, &name).ok_or_else(|| unknown(&name))?),
            Edit::Patch(patches) => {
                for (name, patch) in patches {
                    if queue_name(&name) == ROOT_QUEUE && place(&policy, &name).is_none() {
                        policy.queue.push(QueueSettings::named(ROOT_QUEUE));
                    }
                    let at = place(&policy, &name).ok_or_else(|| unknown(&name))?;
                    policy.queue[at] = patched(&policy.queue[at], patch)?;
                }
            }
        }
        Ok(policy)
    }
}

fn patched(queue: &QueueSettings, patch: Map<String, Value>) -> Result<QueueSettings> {
    let mut settings = table(queue);
    for (name, value) in patch {
        match (settings.entry(name).or_insert(Value::Null), value) {
            (own, Value::Object(entries)) => {
                let mut merged = own.as_object().cloned().unwrap_or_default();
                merged.extend(entries);
                merged.retain(|_, value| !value.is_null());
                *own = if merged.is_empty() { Value::Null } else { merged.into() };
            }
            (own, value) => *own = value,
        }
    }
    let wrong = |error: &dyn std::fmt::Display| Reason::Invalid.because(format_args!("queue {}: {error}", queue.name));
    let settings: QueueSettings =
        serde_path_to_error::deserialize(Value::from(settings)).map_err(|error| wrong(&error))?;
    if queue_name(&settings.name) == queue.name { Ok(settings) } else { Err(wrong(&"a queue cannot be renamed")) }
}

fn require_some_queue(queues: &Queues, caller: &Caller) -> Result<()> {
    match queues.ids().any(|id| queues.may_administer(id, applicant(caller))) {
        true => Ok(()),
        false => {
            Err(Reason::Forbidden
                .because("only an admin, or the admin of a queue, may see or change how queues are set"))
        }
    }
}

/// Whether the caller runs the queue of this name, or would if it were there.
fn runs(queues: &Queues, caller: &Caller, name: &str) -> bool {
    lineage(name).find_map(|name| queues.find(name)).is_some_and(|id| queues.may_administer(id, applicant(caller)))
}

fn part_for(caller: &Caller, queues: &Queues, policy: &Policy) -> Policy {
    let queue = policy.queue.iter().filter(|it| runs(queues, caller, &it.name)).cloned().collect();
    Policy { queue, mapping: if caller.admin { policy.mapping.clone() } else { Vec::new() } }
}

/// By the policy from before, so that no change can grant the right to make it.
fn authorise(queues: &Queues, caller: &Caller, difference: &Difference) -> Result<()> {
    let runs = |name: &str| runs(queues, caller, name);
    let runs_above = |name: &str| lineage(name).nth(1).is_some_and(runs);
    let is_restricted = |id: QueueId| FOR_THE_OPERATOR.iter().any(|it| table(&queues[id].settings).contains_key(*it));
    let may = match difference {
        // It could come back without them.
        Difference::Removed(queue) if queues.find(queue).is_some_and(is_restricted) => false,
        Difference::Added(queue) | Difference::Removed(queue) => runs_above(queue),
        Difference::Set { setting, .. } if FOR_THE_OPERATOR.contains(&&**setting) => false,
        Difference::Set { queue, setting, .. } => {
            runs_above(queue) || runs(queue) && FOR_ITS_ADMINS.contains(&&**setting)
        }
        Difference::Mappings(_) => false,
    };
    if may { Ok(()) } else { caller.require_admin(&format!("make this change: {difference}")) }
}

/// A name that nobody has is a typing mistake, or a grant to whoever takes it first.
async fn check_names(conn: &mut Conn, policy: &Policy) -> Result<()> {
    let (mut groups, mut users) = (BTreeMap::new(), BTreeMap::new());
    for QueueSettings { name: queue, submit, admins, weights, .. } in &policy.queue {
        groups.extend(submit.iter().chain(admins).flatten().map(|name| (name, format!("queue {queue}"))));
        users.extend(weights.iter().flatten().map(|(name, _)| (name, format!("the weights of queue {queue}"))));
    }
    groups.extend(policy.mapping.iter().map(|it| (&it.who, format!("the mapping to {}", it.queue))));
    groups.retain(|name, _| *name != EVERYONE);
    let wrong = |place: String, problem: Problem| match problem.reason {
        Reason::NotFound => Reason::Invalid.because(format_args!("{place}: {problem}")),
        _ => problem,
    };
    for (name, place) in groups {
        groups::named(conn, name).await.map_err(|problem| wrong(place, problem))?;
    }
    for (name, place) in users {
        users::named(conn, name).await.map_err(|problem| wrong(place, problem))?;
    }
    Ok(())
}
