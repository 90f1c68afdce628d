//! How much of the coordinator one user may have, at once and over time. None of it binds an admin.

use std::collections::HashMap;
use std::hash::Hash;
use std::net::IpAddr;
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::{Duration, Instant};

use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use wasmill_model::{Caller, Reason, UserId};

use crate::Result;

/// The things that a user may have only so many of at once.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Held {
    /// Twice the jobs that a user may have, since each may be waited for.
    Request,
    /// A request with a large body, which may be read whole. More go ahead than there may be uploads.
    Body,
    /// A password to hash, for which sign-ins would have to wait.
    Password,
    /// Each holds a piece in memory while it fills.
    Upload,
    /// Each holds some blocks in memory.
    Download,
    /// Each is woken by every job's end.
    Stream,
    /// Each may compile a module.
    Submission,
    /// Each may hold the names of millions of S3 objects in memory, while it waits for more.
    Listing,
    /// Between a bucket and the grid. Each holds some tens of MiB in memory.
    Copy,
    /// A connection to the database, or a place in the line for the one that writes. There are eight of the first.
    Query,
}

/// One of those, for as long as it is kept.
#[must_use]
pub struct Pass {
    _permits: [Option<OwnedSemaphorePermit>; 2],
}

/// A leaky bucket for each key, which can be charged after the fact and refunded.
pub struct Allowance<K> {
    /// When each would be empty again.
    debts: Mutex<HashMap<K, Instant>>,
    /// How far ahead that may be.
    credit: Duration,
}

/// The time that the coordinator has spent on each user's requests, since one may cost a thousand times another.
#[derive(Clone)]
pub struct Effort {
    debts: Arc<Allowance<UserId>>,
    /// How many seconds one of effort takes to pay off.
    price: f64,
}

/// The permits for those that there may be, and for those of them that go ahead.
type Line = [Arc<Semaphore>; 2];
/// A name and an address, or only one of them.
type Guesser = (Option<String>, Option<IpAddr>);

pub struct Gate {
    lines: Mutex<HashMap<(UserId, Held), Line>>,
    requests: Allowance<UserId>,
    requests_per_second: u32,
    checks: Allowance<UserId>,
    changes: Allowance<UserId>,
    effort: Effort,
    guesses: Allowance<Guesser>,
}

/// A user may have modules compiled and checked for a tenth of the time, and for two minutes at a stretch.
const CHECK_SHARE: u32 = 10;
const CHECK_CREDIT: Duration = Duration::from_secs(120 * CHECK_SHARE as u64);
/// While others have jobs, a user's requests get a fortieth of the machine, after half a second of a core.
const EFFORT_SHARE: f64 = 40.0;
const EFFORT_CREDIT: Duration = Duration::from_millis(500);
/// Changes of accounts and queues are kept in the audit log. A user may make 5,000 at once, and then so many.
const CHANGES_PER_SECOND: u32 = 5;
/// From one address: 5 wrong passwords for a name and then one a minute, and 60 for all names and then one in 5 s.
/// From all together, 30 for a name and then one in 10 s, which no one address can use up.
const GUESS_CREDIT: Duration = Duration::from_secs(270);
const GUESS_COSTS: [Duration; 3] = [Duration::from_secs(60), Duration::from_millis(9200), Duration::from_millis(4550)];

impl Held {
    /// How many there may be, how many of those go ahead while the rest wait, and what to call them.
    fn limits(self) -> (usize, usize, &'static str) {
        match self {
            Held::Request => (2048, 2048, "requests"),
            Held::Body => (2048, 80, "requests"),
            Held::Password => (64, 1, "passwords being set"),
            Held::Upload => (64, 16, "uploads"),
            Held::Download => (64, 64, "downloads"),
            Held::Stream => (32, 32, "event streams"),
            Held::Submission => (64, 4, "jobs being checked"),
            Held::Listing => (64, 4, "listings of S3"),
            Held::Copy => (8, 8, "copies to or from S3"),
            Held::Query => (Semaphore::MAX_PERMITS, 3, "queries"),
        }
    }
}

impl Gate {
    pub fn new(requests_per_second: u32) -> Gate {
        Gate {
            lines: Mutex::default(),
            requests: Allowance::new(Duration::from_secs(2)),
            requests_per_second,
            effort: Effort::new(),
            checks: Allowance::new(CHECK_CREDIT),
            changes: Allowance::new(Duration::from_secs(1000)),
            guesses: Allowance::new(GUESS_CREDIT),
        }
    }

    pub async fn request(&self, caller: &Caller, held: Held) -> Result<Pass> {
        let rate = self.requests_per_second;
        if let Some(wait) = self.requests.wait(&caller.user).filter(|_| !caller.admin) {
            return Err(Reason::TooMany.because(format_args!("a user may make {rate} requests a second")).until(wait));
        }
        self.requests.charge(caller.user, Duration::from_secs(1) / rate);
        self.hold(caller, held).await
    }

    pub fn effort(&self) -> &Effort {
        &self.effort
    }

    pub fn change(&self, caller: &Caller) -> Result<()> {
        if let Some(wait) = self.changes.wait(&caller.user).filter(|_| !caller.admin) {
            let detail = format!("a user may make {CHANGES_PER_SECOND} changes of accounts and queues a second");
            return Err(Reason::TooMany.because(detail).until(wait));
        }
        self.changes.charge(caller.user, Duration::from_secs(1) / CHANGES_PER_SECOND);
        Ok(())
    }

    pub async fn hold(&self, caller: &Caller, held: Held) -> Result<Pass> {
        let (most, ahead, name) = held.limits();
        // The memory of an admin's uploads is bounded too, but they only wait.
        if caller.admin && held != Held::Upload || caller.has_turn && held == Held::Query {
            return Ok(Pass { _permits: [None, None] });
        }
        let fresh = || [most, ahead].map(|permits| Arc::new(Semaphore::new(permits)));
        let [all, going] = lock(&self.lines).entry((caller.user, held)).or_insert_with(fresh).clone();
        let place = all.try_acquire_owned().ok();
        if place.is_none() && !caller.admin {
            let problem = Reason::TooMany.because(format_args!("a user may have {most} {name} at once"));
            return Err(problem.until(Duration::from_secs(1)));
        }
        Ok(Pass { _permits: [place, going.acquire_owned().await.ok()] })
    }

    pub fn may_check(&self, caller: &Caller) -> Result<()> {
        let Some(wait) = self.checks.wait(&caller.user).filter(|_| !caller.admin) else { return Ok(()) };
        let detail =
            format!("your modules have taken long to compile and check; try again in {} s", wait.as_secs() + 1);
        Err(Reason::TooMany.because(detail).until(wait))
    }

    pub fn checked(&self, user: UserId, seconds: f64) {
        self.checks.charge(user, Duration::from_secs_f64(seconds).saturating_mul(CHECK_SHARE).min(2 * CHECK_CREDIT));
    }

    /// Charges for a wrong password before it is known to be one, so that guesses made together count too.
    pub fn guess(&self, name: &str, address: Option<IpAddr>) -> Result<()> {
        if let Some(wait) = guess_keys(name, address).iter().filter_map(|(key, _)| self.guesses.wait(key)).max() {
            let detail = format!("there have been too many wrong passwords; try again in {} s", wait.as_secs() + 1);
            return Err(Reason::TooMany.because(detail).until(wait));
        }
        guess_keys(name, address).into_iter().for_each(|(key, cost)| self.guesses.charge(key, cost));
        Ok(())
    }

    pub fn guessed_right(&self, name: &str, address: Option<IpAddr>) {
        guess_keys(name, address).iter().for_each(|(key, cost)| self.guesses.refund(key, *cost));
    }

    /// Forgets those who hold and owe nothing.
    pub fn tidy(&self) {
        lock(&self.lines).retain(|_, line| line.iter().any(|semaphore| Arc::strong_count(semaphore) > 1));
        [&self.requests, &self.checks, &self.changes, &self.effort.debts].into_iter().for_each(Allowance::tidy);
        self.guesses.tidy();
    }
}

impl Effort {
    fn new() -> Effort {
        let price = EFFORT_SHARE / std::thread::available_parallelism().map_or(1, usize::from) as f64;
        Effort { debts: Arc::new(Allowance::new(EFFORT_CREDIT.mul_f64(price))), price }
    }

    pub fn spend(&self, user: UserId, time: Duration) {
        self.debts.charge(user, time.mul_f64(self.price));
    }

    /// Waits until a user is within that share, or lets the user off if nobody would gain.
    pub async fn pace(&self, user: UserId, is_contended: impl Fn() -> bool) {
        while let Some(wait) = self.debts.wait(&user) {
            match is_contended() {
                true => tokio::time::sleep(wait.min(Duration::from_secs(1))).await,
                false => self.debts.refund(&user, wait),
            }
        }
    }
}

impl<K: Hash + Eq> Allowance<K> {
    pub fn new(credit: Duration) -> Allowance<K> {
        Allowance { debts: Mutex::default(), credit }
    }

    /// How long until the key is within its credit again, if it is not.
    pub fn wait(&self, key: &K) -> Option<Duration> {
        lock(&self.debts).get(key)?.checked_duration_since(Instant::now() + self.credit)
    }

    pub fn charge(&self, key: K, cost: Duration) {
        let (mut debts, now) = (lock(&self.debts), Instant::now());
        let until = debts.entry(key).or_insert(now);
        *until = now.max(*until) + cost;
    }

    pub fn tidy(&self) {
        let now = Instant::now();
        lock(&self.debts).retain(|_, until| *until > now);
    }

    fn refund(&self, key: &K, cost: Duration) {
        lock(&self.debts).get_mut(key).into_iter().for_each(|until| *until -= cost);
    }
}

fn guess_keys(name: &str, address: Option<IpAddr>) -> [(Guesser, Duration); 3] {
    let (name, address) = (Some(format!("{name:.64}")), address.map(network));
    [((name.clone(), address), GUESS_COSTS[0]), ((name, None), GUESS_COSTS[1]), ((None, address), GUESS_COSTS[2])]
}

/// Whoever has one IPv6 address has all of its /64.
pub fn network(address: IpAddr) -> IpAddr {
    match address {
        IpAddr::V6(address) => IpAddr::V6((address.to_bits() >> 64 << 64).into()),
        v4 => v4,
    }
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().expect("no holder panics")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn long_compilations_use_up_only_their_own_users_allowance() {
        let (gate, user) = (Gate::new(1), |id| Caller { admin: false, ..Caller::grid_as(UserId(id), "") });
        gate.checked(UserId(1), 119.0);
        assert_eq!(gate.may_check(&user(1)), Ok(()));
        gate.checked(UserId(1), 4.0);
        assert_eq!(
            gate.may_check(&user(1)).map_err(|it| (it.reason, it.retry_after)),
            Err((Reason::TooMany, Some(30)))
        );
        assert_eq!(gate.may_check(&user(2)), Ok(()));
    }

    #[test]
    fn guesses_from_one_network_do_not_lock_a_user_out_elsewhere() {
        let (gate, from) = (Gate::new(1), |text: &str| text.parse().ok());
        let allowed = (0..100).filter(|host| gate.guess("ada", from(&format!("2001:db8::{host}"))).is_ok()).count();
        assert_eq!((allowed, gate.guess("ada", from("192.0.2.1"))), (5, Ok(())));
        let allowed = (0..100).filter(|host| gate.guess("bob", from(&format!("192.0.2.{host}"))).is_ok()).count();
        assert_eq!(allowed, 30);
    }
}
