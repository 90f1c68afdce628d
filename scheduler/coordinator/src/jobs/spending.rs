//! Charges jobs as they run, and holds them to their budgets.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard};

use wasmill_core::Queues;
use wasmill_db::{Conn, sql};
use wasmill_job::{BudgetUse, Cost, JobState, QueueSettings, ROOT_QUEUE};
use wasmill_model::{Budget, Period, Problem, Reason, Timestamp, UserId};

use super::journal::Entry;
use super::{Phase, Run};
use crate::{Coordinator, Result};

/// One user or all, in a queue and beneath it.
type Subject = (Option<UserId>, String);
/// A user's id and name.
type Who<'a> = (UserId, &'a str);

/// The fuel that each subject has been charged in the present hour, day, week and month.
#[derive(Default)]
pub struct Spending(Mutex<Books>);

#[derive(Default)]
struct Books {
    hour: i64,
    spent: HashMap<Subject, [u64; 4]>,
}

/// How much of a job's meter has been entered in the books.
#[derive(Default)]
pub struct Tab {
    pub entered: Cost,
    /// For work that the grid lost, and that the job is not to pay for twice.
    pub credit: Cost,
    /// Its user's, in all queues.
    pub budget: Option<Budget>,
}

impl Spending {
    pub async fn load(&self, conn: &mut Conn) -> Result<()> {
        let text = "SELECT owner, queue, CAST(SUM(fuel) AS DOUBLE PRECISION) FROM spending WHERE hour >= $1 GROUP BY owner, queue";
        for period in Period::ALL {
            let rows: Vec<(UserId, String, f64)> =
                conn.all(sql!(text, hour_of(period.around(Timestamp::now()).start))).await?;
            let books = &mut *self.books();
            for (owner, queue, fuel) in rows {
                books.add(owner, &queue, fuel as u64, &[period]);
            }
        }
        Ok(())
    }

    /// A queue's own budget, and this user's in it.
    pub fn budgets_of(&self, queue: &QueueSettings, user: Who) -> impl Iterator<Item = BudgetUse> {
        let both = [(None, queue.budget), (Some(user), queue.user_budget)];
        both.into_iter().filter_map(|(user, budget)| Some(self.standing(user, Some(&queue.name), budget?)))
    }

    pub fn standing(&self, user: Option<Who>, queue: Option<&str>, budget: Budget) -> BudgetUse {
        let subject = (user.map(|user| user.0), queue.unwrap_or(ROOT_QUEUE).to_owned());
        let spent = self.books().spent.get(&subject).map_or(0, |spent| spent[budget.period as usize]);
        let resets = budget.period.around(Timestamp::now()).end;
        BudgetUse { user: user.map(|user| user.1.into()), queue: queue.map(String::from), budget, spent, resets }
    }

    /// Every budget that binds a user's job in a queue.
    pub fn binding(&self, queues: &Queues, queue: &str, user: Who, own: Option<Budget>) -> Vec<BudgetUse> {
        let above = queues.find(queue).into_iter().flat_map(|id| queues.lineage(id));
        let own = own.map(|budget| self.standing(Some(user), None, budget));
        above.flat_map(|id| self.budgets_of(&queues[id].settings, user)).chain(own).collect()
    }

    /// Refuses a job that would have no fuel to start with.
    pub fn check(&self, queues: &Queues, queue: &str, user: Who, own: Option<Budget>) -> Result<()> {
        let spent = self.binding(queues, queue, user, own).into_iter().filter(|it| it.spent >= it.budget.fuel.0);
        spent.max_by_key(|it| it.resets).map_or(Ok(()), |spent| Err(refusal(&spent)))
    }

    fn books(&self) -> MutexGuard<'_, Books> {
        let mut books = self.0.lock().expect("no holder panics");
        books.turn_to(Timestamp::now());
        books
    }
}

impl Books {
    fn add(&mut self, owner: UserId, queue: &str, fuel: u64, periods: &[Period]) {
        for subject in subjects(owner, queue) {
            let spent = self.spent.entry(subject).or_default();
            periods.iter().for_each(|&period| spent[period as usize] = spent[period as usize].saturating_add(fuel));
        }
    }

    /// A clock that is put back resets nothing.
    fn turn_to(&mut self, now: Timestamp) {
        if hour_of(now) > self.hour {
            let before = std::mem::replace(&mut self.hour, hour_of(now));
            for period in Period::ALL.into_iter().filter(|period| hour_of(period.around(now).start) > before) {
                self.spent.values_mut().for_each(|spent| spent[period as usize] = 0);
            }
            self.spent.retain(|_, spent| *spent != [0; 4]);
        }
    }
}

impl Coordinator {
    /// Enters what a job has been charged since the last time, and returns the fuel that its running attempts have burnt.
    /// A job that is leaving its queue pays for that there, in advance.
    pub(crate) fn charge(&self, run: &Run, is_leaving: bool) -> u64 {
        let tab = &mut *run.tab();
        let meter = run.session().meter();
        let gross = meter.charged - std::mem::replace(&mut tab.entered, meter.charged);
        let (mut cost, unused) = (gross - tab.credit, tab.credit - gross);
        let advance = if is_leaving { meter.burning.saturating_sub(unused.fuel) } else { 0 };
        (cost.fuel, tab.credit) = (cost.fuel + advance, Cost { fuel: unused.fuel + advance, ..unused });
        if cost != Cost::default() {
            let queue = run.terms().queue;
            run.info().charged += cost;
            self.jobs.spending.books().add(run.owner, &queue, cost.fuel, &Period::ALL);
            let total = run.info().charged;
            run.note(Entry::Charged { hour: hour_of(Timestamp::now()), queue, cost, total });
        }
        meter.burning.saturating_sub(tab.credit.fuel)
    }

    /// Charges these jobs, and fails those for which a budget is overspent, counting what is being burnt just now.
    pub(crate) async fn enforce_budgets(&self, runs: &[Arc<Run>]) {
        let (queues, mut burning) = (self.queues_now().await, HashMap::<Subject, u64>::new());
        let runs = || runs.iter().filter(|run| *run.phase.borrow() == Phase::Running);
        for (run, fuel) in runs().map(|run| (run, self.charge(run, false))).filter(|(_, fuel)| *fuel > 0) {
            subjects(run.owner, &run.terms().queue).for_each(|subject| *burning.entry(subject).or_default() += fuel);
        }
        for run in runs() {
            let (terms, own) = (run.terms(), run.tab().budget);
            let is_over = |it: &BudgetUse| {
                let subject = (it.user.as_ref().map(|_| run.owner), it.queue.clone().unwrap_or(ROOT_QUEUE.into()));
                it.spent.saturating_add(burning.get(&subject).copied().unwrap_or(0)) > it.budget.fuel.0
            };
            let binding = self.jobs.spending.binding(&queues, &terms.queue, (run.owner, &terms.user), own);
            if let Some(spent) = binding.into_iter().filter(is_over).max_by_key(|it| it.resets) {
                run.halt(JobState::Failed, Some(refusal(&spent).detail));
            }
        }
    }
}

pub fn hour_of(time: Timestamp) -> i64 {
    time.as_second().div_euclid(3600)
}

/// The name of a queue, and of each above it.
pub fn lineage(queue: &str) -> impl Iterator<Item = &str> {
    let above = |name: &&str| (*name != ROOT_QUEUE).then(|| name.rfind('.'));
    std::iter::successors(Some(queue), move |name| above(name).map(|dot| dot.map_or(ROOT_QUEUE, |dot| &queue[..dot])))
}

fn subjects(owner: UserId, queue: &str) -> impl Iterator<Item = Subject> {
    lineage(queue).flat_map(move |queue| [(None, queue.to_owned()), (Some(owner), queue.to_owned())])
}

fn refusal(BudgetUse { user, queue, budget, resets, .. }: &BudgetUse) -> Problem {
    let whose = match (user, queue) {
        (Some(user), Some(queue)) => format!("{user} in queue {queue}"),
        (Some(user), None) => user.clone(),
        (None, queue) => format!("queue {}", queue.as_deref().unwrap_or(ROOT_QUEUE)),
    };
    let wait = resets.duration_since(Timestamp::now()).unsigned_abs();
    let (hours, minutes) = (wait.as_secs().div_ceil(60) / 60, wait.as_secs().div_ceil(60) % 60);
    let detail =
        format!("the fuel budget of {whose}, {budget}, is spent; it resets at {resets}, in {hours} h {minutes} min");
    Reason::Budget.because(detail).until(wait)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_period_resets_on_its_own_and_a_queue_counts_all_beneath_it() {
        let mut books = Books::default();
        books.turn_to("2027-01-29T22:30:00Z".parse().unwrap());
        books.add(UserId(7), "ads.etl", 5, &Period::ALL);
        books.add(UserId(8), "ads.web", 1, &Period::ALL);
        assert_eq!(books.spent[&(Some(UserId(7)), ROOT_QUEUE.into())], [5; 4]);
        let spent = ["01-29T22:59", "01-29T21:00", "01-29T23:00", "01-31T23:59", "02-01T00:00"].map(|time| {
            books.turn_to(format!("2027-{time}:00Z").parse().unwrap());
            books.spent.get(&(None, "ads".into())).copied().unwrap_or_default()
        });
        assert_eq!(spent, [[6; 4], [6; 4], [0, 6, 6, 6], [0, 0, 6, 6], [0; 4]]);
    }
}
