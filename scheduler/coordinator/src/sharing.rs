//! The policy that is in force, how it is stored, and how two differ.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use serde_json::{Map, Value};
use wasmill_core::{Applicant, Queues};
use wasmill_db::{Conn, Tx, sql};
use wasmill_job::{Policy, QueueSettings, ROOT_QUEUE};
use wasmill_model::Caller;

use crate::jobs::journal::{from_json, to_json};
use crate::{Coordinator, Result};

/// Whoever puts a job in a queue holds it for reading, so that the queue cannot go meanwhile. It is taken before
/// any connection to the database.
#[derive(Clone, Default)]
pub struct Sharing {
    pub version: u64,
    pub queues: Arc<Queues>,
}

/// One way in which a policy differs from the one before.
pub enum Difference {
    Added(String),
    Removed(String),
    Set { queue: String, setting: String, from: Option<Value>, to: Option<Value> },
    Mappings(String),
}

impl Sharing {
    pub async fn load(conn: &mut Conn) -> Result<Sharing> {
        match conn.first::<(u64, Vec<u8>)>(sql!("SELECT version, policy FROM policy")).await? {
            Some((version, policy)) => Ok(Sharing { version, queues: Arc::new(Queues::new(from_json(&policy)?)?) }),
            None => Ok(Sharing::default()),
        }
    }

    /// Stores these queues as the next version.
    pub async fn succeed(&self, tx: &mut Tx, queues: Arc<Queues>) -> Result<Sharing> {
        tx.run(sql!("DELETE FROM policy")).await?;
        tx.run(sql!("INSERT INTO policy VALUES ($1, $2)", self.version + 1, to_json(queues.policy()))).await?;
        Ok(Sharing { version: self.version + 1, queues })
    }

    /// Stores a version that no longer names a user or a group, so that whoever next has the name inherits nothing.
    pub async fn without(&self, tx: &mut Tx, name: &str) -> Result<Option<Sharing>> {
        let mut policy = self.queues.policy().clone();
        policy.mapping.retain(|mapping| mapping.who != name);
        for queue in &mut policy.queue {
            queue.submit.iter_mut().chain(&mut queue.admins).for_each(|names| names.retain(|it| it != name));
            queue.weights.iter_mut().for_each(|weights| _ = weights.remove(name));
        }
        match policy == *self.queues.policy() {
            true => Ok(None),
            false => self.succeed(tx, Arc::new(Queues::new(policy)?)).await.map(Some),
        }
    }
}

impl Coordinator {
    pub(crate) async fn queues_now(&self) -> Arc<Queues> {
        self.sharing.read().await.queues.clone()
    }

    pub(crate) fn adopt_policy(&self, in_force: &mut Sharing, next: Sharing) {
        self.jobs.dispatcher.share_by(next.queues.clone());
        *in_force = next;
    }
}

pub fn applicant(caller: &Caller) -> Applicant<'_> {
    Applicant { names: &caller.group_names, is_admin: caller.admin }
}

/// A queue's settings by their names, as JSON has them.
pub fn table(settings: &QueueSettings) -> Map<String, Value> {
    from_json(&to_json(settings)).unwrap_or_default()
}

pub fn differences(before: &Policy, after: &Policy) -> Vec<Difference> {
    let by_name = |policy: &Policy| BTreeMap::from_iter(policy.queue.iter().map(|it| (it.name.clone(), table(it))));
    let (old, new, none, mut found) = (by_name(before), by_name(after), Map::new(), Vec::new());
    for queue in BTreeSet::from_iter(old.keys().chain(new.keys())) {
        let (old, new) = (old.get(queue), new.get(queue));
        if queue != ROOT_QUEUE && new.is_none() {
            found.push(Difference::Removed(queue.clone()));
            continue;
        }
        found.extend((queue != ROOT_QUEUE && old.is_none()).then(|| Difference::Added(queue.clone())));
        let (old, new) = (old.unwrap_or(&none), new.unwrap_or(&none));
        for setting in BTreeSet::from_iter(old.keys().chain(new.keys())).into_iter().filter(|it| *it != "name") {
            let (from, to) = (old.get(setting).cloned(), new.get(setting).cloned());
            found.extend((from != to).then(|| Difference::Set {
                queue: queue.clone(),
                setting: setting.clone(),
                from,
                to,
            }));
        }
    }
    let mappings = after.mapping.iter().map(|it| format!("{} to {}", it.who, it.queue));
    found.extend((before.mapping != after.mapping).then(|| Difference::Mappings(Vec::from_iter(mappings).join(", "))));
    found
}

impl std::fmt::Display for Difference {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let shown = |value: &Value| value.to_string().replace('"', "");
        match self {
            Difference::Added(queue) => write!(f, "{queue}: added"),
            Difference::Removed(queue) => write!(f, "{queue}: removed"),
            Difference::Set { queue, setting, from, to } => {
                write!(
                    f,
                    "{queue}: {setting} {}",
                    to.as_ref().map_or("is unset".into(), |to| format!("= {}", shown(to)))
                )?;
                from.iter().try_for_each(|from| write!(f, " (was {})", shown(from)))
            }
            Difference::Mappings(all) if all.is_empty() => f.write_str("mappings: none"),
            Difference::Mappings(all) => write!(f, "mappings: {all}"),
        }
    }
}
