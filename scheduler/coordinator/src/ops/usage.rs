//! What users have used, and what their budgets leave them.

use std::collections::{BTreeMap, HashMap, HashSet};

use jiff::civil::{Date, date};
use jiff::tz::Offset;
use wasmill_accounts::{groups, users};
use wasmill_catalog::homes;
use wasmill_core::Queues;
use wasmill_db::{Conn, sql};
use wasmill_job::{BudgetUse, UsageRow, queue_name};
use wasmill_model::{Act, Caller, Reason, Timestamp, UserId};

use super::users::is_managed;
use crate::jobs::spending::{hour_of, lineage};
use crate::sharing::applicant;
use crate::{Coordinator, Result};

/// Which usage to report, and how to divide it.
#[derive(Clone, Debug, Default)]
pub struct UsageFilter {
    /// The first day, in UTC, if not that of this month.
    pub from: Option<Date>,
    /// The last, if not today.
    pub to: Option<Date>,
    /// Only that of this user, or of the users in this group.
    pub who: Option<String>,
    /// Only that in this queue and beneath it.
    pub queue: Option<String>,
    /// Whether there is a row for each day, for each user, and for each queue.
    pub by: [bool; 3],
}

impl Coordinator {
    /// Users see their own, the admins of a queue all that is in it, and a provisioning token that of its users.
    pub async fn usage(&self, caller: &Caller, filter: UsageFilter) -> Result<Vec<UsageRow>> {
        let (queues, today) = (self.queues_now().await, Offset::UTC.to_datetime(Timestamp::now()).date());
        let mut conn = self.read_as(caller, Act::ReadUsage).await?;
        let (to, queue) = (filter.to.unwrap_or(today), filter.queue.as_deref().map(queue_name));
        let days = day_of(filter.from.unwrap_or(to.first_of_month()))..=day_of(to);
        if days.is_empty() {
            return Err(Reason::Invalid.because("the report would end before it starts"));
        }
        let names = audience(&mut conn, &queues, caller, filter.who.as_deref(), queue.as_deref()).await?;
        let only = names.keys().next().copied().filter(|_| names.len() == 1);
        let (mut rows, [by_day, by_user, by_queue]) = (BTreeMap::<_, UsageRow>::new(), filter.by);
        let key = |day: i64, owner: &UserId, queue: Option<&String>| {
            let day = by_day.then(|| date(1970, 1, 1).saturating_add(jiff::Span::new().days(day)).to_string());
            Some((
                day,
                names.get(owner).map(|name| by_user.then(|| name.clone()))?,
                queue.filter(|_| by_queue).cloned(),
            ))
        };
        for ((day, owner, within), fuel, core_seconds, memory) in spent(&mut conn, &days, only).await? {
            let is_within = queue.as_ref().is_none_or(|queue| lineage(&within).any(|it| it == queue));
            if let Some(row) =
                key(day, &owner, Some(&within)).filter(|_| is_within).map(|key| rows.entry(key).or_default())
            {
                row.fuel += u128::from(fuel);
                row.core_seconds += core_seconds;
                row.memory_gib_seconds += memory;
            }
        }
        let has_storage = !by_queue && queue.is_none();
        if has_storage {
            let text = "SELECT day, owner, bytes FROM storage WHERE day BETWEEN $1 AND $2 AND $3 IN (0, owner)";
            let mut samples: Vec<(i64, UserId, u64)> =
                conn.all(sql!(text, *days.start(), *days.end(), only.unwrap_or_default())).await?;
            if days.contains(&day_of(today)) {
                samples.extend(homes::stored(&mut conn, only).await?.into_iter().map(|it| (day_of(today), it.0, it.1)));
            }
            let mut peaks = HashMap::<_, u64>::new();
            for (key, owner, bytes) in samples.into_iter().filter_map(|it| Some((key(it.0, &it.1, None)?, it.1, it.2)))
            {
                peaks.entry((key, owner)).and_modify(|peak| *peak = bytes.max(*peak)).or_insert(bytes);
            }
            peaks
                .into_iter()
                .for_each(|((key, _), peak)| *rows.entry(key).or_default().stored_bytes.get_or_insert(0) += peak);
        }
        let row = |((day, user, queue), row): (_, UsageRow)| {
            let [core_seconds, memory_gib_seconds] =
                [row.core_seconds, row.memory_gib_seconds].map(|it| (it * 1e3).round() / 1e3);
            UsageRow {
                day,
                user,
                queue,
                core_seconds,
                memory_gib_seconds,
                stored_bytes: row.stored_bytes.or(has_storage.then_some(0)),
                ..row
            }
        };
        Ok(rows.into_iter().map(row).collect())
    }

    /// The budgets of the queues that the caller may use, and those of the caller or of all whom the caller manages.
    pub async fn budgets(&self, caller: &Caller) -> Result<Vec<BudgetUse>> {
        let (queues, spending, mut all) = (self.queues_now().await, &self.jobs.spending, Vec::new());
        let mut conn = self.read_as(caller, Act::ReadUsage).await?;
        let open = queues.ids().filter(|&id| caller.provisions().is_none() && queues.may_submit(id, applicant(caller)));
        for id in std::collections::BTreeSet::from_iter(open.flat_map(|id| queues.lineage(id))) {
            all.extend(spending.budgets_of(&queues[id].settings, (caller.user, &caller.name)));
        }
        // In order, so that of two who have had one name the later is found by it.
        let by_id = BTreeMap::from_iter(audience(&mut conn, &queues, caller, None, None).await?);
        let ids: HashMap<_, _> = by_id.into_iter().map(|(id, name)| (name, id)).collect();
        let only = (!caller.admin && caller.provisions().is_none()).then_some(&*caller.name);
        for user in users::describe(&mut conn, only).await? {
            all.extend(
                ids.get(&user.name)
                    .zip(user.budget)
                    .map(|(id, it)| spending.standing(Some((*id, &user.name)), None, it)),
            );
        }
        Ok(all)
    }

    /// Notes what each user has stored, if that is the most today.
    pub(crate) async fn sample_storage(&self) -> Result<()> {
        let day = hour_of(Timestamp::now()).div_euclid(24);
        let stored = homes::stored(&mut self.db.read().await?, None).await?;
        let text = "INSERT INTO storage VALUES .. ON CONFLICT (day, owner)
            DO UPDATE SET bytes = excluded.bytes WHERE excluded.bytes > storage.bytes";
        let mut tx = self.db.write().await?;
        tx.insert(text, &Vec::from_iter(stored.into_iter().map(|stored| (day, stored)))).await?;
        Ok(tx.commit().await?)
    }
}

/// The users whose usage is asked for, by their ids. It includes those who have been removed.
async fn audience(
    conn: &mut Conn,
    queues: &Queues,
    caller: &Caller,
    who: Option<&str>,
    queue: Option<&str>,
) -> Result<HashMap<UserId, String>> {
    let runs_queue =
        queue.and_then(|name| queues.find(name)).is_some_and(|id| queues.may_administer(id, applicant(caller)));
    let text = "SELECT id, name FROM former_users UNION ALL SELECT id, name FROM users";
    let mut all: Vec<(UserId, String)> = match caller.provisions() {
        None if caller.admin || runs_queue => conn.all(sql!(text)).await?,
        None if who.is_some_and(|who| who != caller.name) => {
            return caller.require_admin("see the usage of others").map(|()| HashMap::new());
        }
        None => vec![(caller.user, caller.name.clone())],
        Some(group) => {
            let managed =
                users::describe(conn, None).await?.into_iter().filter(|user| is_managed(queues, caller, user));
            let (managed, group) =
                (HashSet::<_>::from_iter(managed.map(|user| user.name)), groups::named(conn, group).await?);
            let text = "SELECT id, name FROM members CROSS JOIN former_users WHERE grp = $1 AND id = member
                AND NOT EXISTS (SELECT 1 FROM members WHERE member = former_users.id AND grp <> $1)";
            let present = groups::members(conn, group).await?.into_iter().filter(|member| managed.contains(&member.1));
            conn.all(sql!(text, group)).await?.into_iter().chain(present).collect()
        }
    };
    if let Some(who) = who {
        let members = match groups::find(conn, who).await? {
            Some(group) => {
                HashSet::from_iter(conn.all(sql!("SELECT member FROM members WHERE grp = $1", group)).await?)
            }
            None if all.iter().any(|user| user.1 == who) => HashSet::new(),
            None => HashSet::<_>::from([UserId(groups::named(conn, who).await?.0)]),
        };
        all.retain(|(id, name)| members.contains(id) || name == who);
    }
    Ok(all.into_iter().collect())
}

type Spent = ((i64, UserId, String), u64, f64, f64);

/// By day, since a sum over more could overflow in the database.
async fn spent(conn: &mut Conn, days: &std::ops::RangeInclusive<i64>, only: Option<UserId>) -> Result<Vec<Spent>> {
    macro_rules! select {
        ($filter:literal) => {
            concat!(
                "SELECT hour / 24, owner, queue, CAST(SUM(fuel) AS BIGINT), SUM(core_seconds), SUM(memory_gib_seconds) ",
                "FROM spending WHERE hour >= $1 AND hour < $2 ", $filter, " GROUP BY hour / 24, owner, queue"
            )
        };
    }
    let hours = (24 * days.start(), 24 * (days.end() + 1));
    Ok(conn.all(only.map_or(sql!(select!(""), hours), |owner| sql!(select!("AND owner = $3"), hours, owner))).await?)
}

fn day_of(day: Date) -> i64 {
    day.duration_since(date(1970, 1, 1)).as_hours() / 24
}
