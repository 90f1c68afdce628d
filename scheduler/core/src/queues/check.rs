//! Builds the tree from a policy, or says what is wrong with it.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Display;

use wasmill_job::{DEFAULT_NODE_GROUP, Percent, Policy, QueueSettings, ROOT_QUEUE, queue_name};
use wasmill_model::{Problem, Reason, check_name};

use super::{Queue, QueueId, Queues};

/// Ten times the largest grids that we know of.
const MAX_QUEUES: usize = 10_000;
const MAX_DEPTH: usize = 16;
const MAX_NODE_GROUPS: usize = 100;
/// Three times 33.3 is a whole.
const ROUNDING: f64 = 0.11;

type Result<T = ()> = std::result::Result<T, Problem>;

impl Queues {
    /// Refuses a policy whole, with the first thing that is wrong in it.
    pub fn new(mut policy: Policy) -> Result<Queues> {
        if policy.queue.len().max(policy.mapping.len()) > MAX_QUEUES {
            return Err(Reason::TooLarge.because(format_args!("there can be {MAX_QUEUES} queues and mappings at most")));
        }
        policy.queue.iter_mut().for_each(tidy);
        policy.mapping.iter_mut().for_each(|it| (it.who, it.queue) = (plain(&it.who), queue_name(&it.queue)));
        let path = |queue: &QueueSettings| queue.name.split('.').map(String::from).collect::<Vec<_>>();
        policy.queue.sort_by_cached_key(|queue| (queue.name != ROOT_QUEUE, path(queue)));
        let root = policy.queue.first().is_none_or(|first| first.name != ROOT_QUEUE);
        let all = root.then(|| QueueSettings::named(ROOT_QUEUE)).into_iter().chain(policy.queue.clone());
        let mut queues = Queues { list: Vec::new(), by_name: BTreeMap::new(), policy };
        all.into_iter().try_for_each(|settings| queues.add(settings))?;
        if queues.list.len() == 1 {
            return Err(Reason::Invalid.because("there must be at least one queue beside root"));
        }
        for id in queues.ids() {
            queues.check_settings(id).map_err(|problem| problem.about(format_args!("queue {}", queues.name(id))))?;
        }
        queues.divide()?;
        queues.check_mappings()?;
        Ok(queues)
    }

    /// A queue's name.
    pub fn name(&self, id: QueueId) -> &str {
        &self[id].settings.name
    }

    fn add(&mut self, settings: QueueSettings) -> Result {
        let (name, id) = (&settings.name, QueueId(self.list.len()));
        if name.is_empty() {
            return Err(Reason::Invalid.because("each queue needs a `name`"));
        }
        name.split('.').try_for_each(check_name).map_err(|problem| problem.about(format_args!("queue {name:.80}")))?;
        let above = name.rsplit_once('.').map_or(ROOT_QUEUE, |(above, _)| above);
        let parent = self.find(above);
        require(
            parent.is_some() || id.0 == 0,
            format_args!("queue {name} is beneath {above}, and there is no such queue"),
        )?;
        require(name.split('.').count() <= MAX_DEPTH, format_args!("queue {name} is more than {MAX_DEPTH} deep"))?;
        require(self.by_name.insert(name.clone(), id).is_none(), format_args!("queue {name} is there twice"))?;
        let ceiling = parent.map_or(1.0, |it| self[it].ceiling) * settings.max_capacity.map_or(1.0, |it| it.0 / 100.0);
        parent.into_iter().for_each(|parent| self.list[parent.0].children.push(id));
        self.list.push(Queue { settings, parent, children: Vec::new(), guarantees: BTreeMap::new(), ceiling });
        Ok(())
    }

    fn check_settings(&self, id: QueueId) -> Result {
        let own = &self[id].settings;
        let mut capacities = own.capacity.iter().chain(own.node_group_capacity.iter().flat_map(BTreeMap::values));
        if self[id].parent.is_none() {
            let is_whole = capacities.clone().chain(&own.max_capacity).all(|it| it.0 == 100.0);
            require(is_whole, "it is the whole grid, so it takes no capacity")?;
        }
        let most = own.max_capacity.unwrap_or(Percent(100.0));
        require(most.0 > 0.0, "with a max-capacity of 0 it could run nothing; stop it instead")?;
        if let Some(capacity) = capacities.find(|capacity| **capacity > most) {
            return require(false, format_args!("its capacity of {capacity} is above its max-capacity of {most}"));
        }
        let factors = own.user_limit_factor.iter().chain(own.weights.iter().flat_map(BTreeMap::values));
        require(
            factors.into_iter().all(|it| (1e-3..=1e6).contains(it)),
            "weights and factors are from 0.001 to 1000000",
        )?;
        let counts = [own.max_jobs, own.max_running_jobs, own.max_jobs_per_user, own.max_running_jobs_per_user];
        require(!counts.contains(&Some(0)), "a limit of 0 jobs would run nothing; stop it instead")?;
        own.node_groups.iter().flatten().chain(&own.held_to).try_for_each(|group| check_name(group))?;
        if let Some(above) = self.stated(id, |it| it.held_to.as_ref()).last() {
            let agrees = own.held_to.iter().chain(own.node_groups.iter().flatten()).all(|group| group == above);
            require(agrees, format_args!("it is held to the node group {above}, so it cannot use another"))?;
        }
        self.check_default(id, "fuel", own.default_fuel, |it| it.max_fuel)?;
        self.check_default(id, "memory", own.default_memory, |it| it.max_memory)?;
        self.check_default(id, "timeout", own.default_timeout, |it| it.max_timeout)?;
        self.check_default(id, "priority", own.default_priority, |it| it.max_priority)
    }

    fn check_default<T: Ord + Display>(
        &self,
        id: QueueId,
        name: &str,
        default: Option<T>,
        most: impl Fn(&QueueSettings) -> Option<T>,
    ) -> Result {
        let Some((default, most)) = default.zip(self.stated(id, most).min()) else { return Ok(()) };
        require(default <= most, format_args!("its default-{name} of {default} is above the max-{name} of {most}"))
    }

    /// Works out the guarantees. A queue has a part in each node group that some job in or beneath it may use.
    fn divide(&mut self) -> Result {
        let mut parts = vec![BTreeSet::<String>::new(); self.list.len()];
        for leaf in self.ids().filter(|&id| self[id].children.is_empty()) {
            let groups: Vec<_> = self.node_groups(leaf).into_iter().map(String::from).collect();
            self.lineage(leaf).for_each(|id| parts[id.0].extend(groups.clone()));
            require(
                parts[0].len() <= MAX_NODE_GROUPS,
                format_args!("there can be {MAX_NODE_GROUPS} node groups at most"),
            )?;
        }
        self.list[0].guarantees = parts[0].iter().map(|group| (group.clone(), 1.0)).collect();
        for id in self.ids() {
            let (own, name) = (&self[id].settings, self.name(id));
            let uses_default = own.capacity.is_none() || parts[id.0].contains(DEFAULT_NODE_GROUP);
            let advice = "runs nothing in the default node group, so give its share as node-group-capacity";
            require(uses_default, format_args!("queue {name} {advice}"))?;
            for group in own.node_group_capacity.iter().flat_map(BTreeMap::keys) {
                require(
                    group != DEFAULT_NODE_GROUP,
                    format_args!("queue {name}: its share of `default` is `capacity`"),
                )?;
                let advice = "and may not use it; add it to node-groups";
                require(
                    parts[id.0].contains(group),
                    format_args!("queue {name} has a capacity in {group:.80}, {advice}"),
                )?;
            }
            for (group, whole) in self[id].guarantees.clone() {
                let heirs: Vec<_> =
                    self[id].children.iter().copied().filter(|it| parts[it.0].contains(&group)).collect();
                for (heir, part) in heirs.iter().zip(self.fractions(id, &heirs, &group)?) {
                    let heir = &mut self.list[heir.0];
                    heir.guarantees.insert(group.clone(), heir.ceiling.min(whole * part));
                }
            }
        }
        Ok(())
    }

    /// Each sibling's fraction of its parent. Those that state none split what the others leave.
    fn fractions(&self, parent: QueueId, siblings: &[QueueId], group: &str) -> Result<Vec<f64>> {
        let stated = |&id: &QueueId| match group {
            DEFAULT_NODE_GROUP => self[id].settings.capacity,
            _ => self[id].settings.node_group_capacity.as_ref()?.get(group).copied(),
        };
        let total: f64 = siblings.iter().filter_map(stated).map(|percent| percent.0).sum();
        let open = siblings.iter().filter(|id| stated(id).is_none()).count();
        if !siblings.is_empty() && (total > 100.0 + ROUNDING || open == 0 && total < 100.0 - ROUNDING) {
            let each = siblings.iter().filter_map(|id| Some(format!("{} {}", self.name(*id), stated(id)?))).take(20);
            let place = if group == DEFAULT_NODE_GROUP { String::new() } else { format!(" in the node group {group}") };
            return Err(Reason::Invalid.because(format_args!(
                "the capacities beneath {}{place} add up to {} ({}); make them 100%, or leave one out to have the rest",
                self.name(parent),
                Percent(total),
                each.collect::<Vec<_>>().join(", "),
            )));
        }
        let (rest, whole) = ((100.0 - total).max(0.0), if open == 0 { total } else { total.max(100.0) });
        Ok(siblings.iter().map(|id| stated(id).map_or(rest / open as f64, |percent| percent.0) / whole).collect())
    }

    fn check_mappings(&self) -> Result {
        self.policy.mapping.iter().try_for_each(|mapping| {
            let about = |problem: Problem| {
                Reason::Invalid.because(format_args!("the mapping for {:.80}: {problem}", mapping.who))
            };
            self.leaf(&mapping.queue).map(drop).map_err(about)
        })
    }
}

/// Every name on a grid is in lower case, so one that is typed otherwise can mean only one thing.
fn tidy(queue: &mut QueueSettings) {
    queue.name = queue_name(&queue.name);
    for names in [&mut queue.submit, &mut queue.admins, &mut queue.node_groups].into_iter().flatten() {
        *names = names.iter().map(|name| plain(name)).filter(|name| !name.is_empty()).collect();
    }
    queue.held_to = queue.held_to.as_deref().map(plain);
    queue.weights = queue.weights.take().map(|all| all.into_iter().map(|(name, it)| (plain(&name), it)).collect());
    queue.node_group_capacity =
        queue.node_group_capacity.take().map(|all| all.into_iter().map(|(name, it)| (plain(&name), it)).collect());
}

fn plain(name: &str) -> String {
    name.trim().to_lowercase()
}

fn require(holds: bool, otherwise: impl Display) -> Result {
    if holds { Ok(()) } else { Err(Reason::Invalid.because(otherwise)) }
}
