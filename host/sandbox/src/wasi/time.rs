//! A virtual clock, which moves only when a guest reads it or sleeps.

use wasmill_job::Fault;
use wasmtime::{Caller, Linker};

use super::{INVALID, MODULE, SUCCESS, number};
use crate::Account;
use crate::state::{Call, State};

/// Each reading moves the clock on by this, so that no two are equal and a busy wait ends.
pub const TICK_NANOS: u64 = 1000;
/// The monotonic clocks start here, because some runtimes take a zero for a fault.
const UPTIME_NANOS: u64 = 1_000_000_000;

const SUBSCRIPTION_BYTES: usize = 48;
const EVENT_BYTES: usize = 32;
const MAX_SUBSCRIPTIONS: u32 = 1024;

#[derive(Clone, Copy)]
pub enum Clock {
    Wall,
    Steady,
}

pub fn link(linker: &mut Linker<State>) -> wasmtime::Result<()> {
    linker.func_wrap(MODULE, "clock_time_get", |mut caller: Caller<State>, clock: u32, _precision: u64, time| {
        let mut call = Call::of(&mut caller)?;
        let Some(clock) = Clock::numbered(clock.into()) else { return Ok(INVALID) };
        call.write(time, &read(call.link.account, clock).to_le_bytes())?;
        Ok(SUCCESS)
    })?;
    linker.func_wrap(MODULE, "clock_res_get", |mut caller: Caller<State>, _clock: u32, resolution| {
        Call::of(&mut caller)?.write(resolution, &TICK_NANOS.to_le_bytes())?;
        Ok(SUCCESS)
    })?;
    linker.func_wrap(MODULE, "poll_oneoff", |mut caller: Caller<State>, subscriptions, events, count, done| {
        Ok(poll(Call::of(&mut caller)?, subscriptions, events, count, done)?)
    })?;
    // The stock one gives up the core.
    linker.func_wrap(MODULE, "sched_yield", || SUCCESS)?;
    Ok(())
}

impl Clock {
    fn numbered(id: u64) -> Option<Clock> {
        [Clock::Wall, Clock::Steady, Clock::Steady, Clock::Steady].get(id as usize).copied()
    }
}

/// What a guest is told.
pub fn read(account: &Account, clock: Clock) -> u64 {
    let now = now(account, clock);
    pass(account, TICK_NANOS);
    now
}

pub fn now(account: &Account, clock: Clock) -> u64 {
    let start = match clock {
        Clock::Wall => account.settings.time,
        Clock::Steady => UPTIME_NANOS,
    };
    start.saturating_add(account.elapsed.get())
}

pub fn pass(account: &Account, nanos: u64) {
    account.elapsed.update(|elapsed| elapsed.saturating_add(nanos));
}

/// Every descriptor is always ready, and the earliest timer fires at once.
fn poll(mut call: Call, subscriptions: u32, events: u32, count: u32, done: u32) -> Result<i32, Fault> {
    let account = call.link.account;
    if !(1..=MAX_SUBSCRIPTIONS).contains(&count) {
        return Ok(INVALID);
    }
    account.burn(100 * u64::from(count))?;
    let (subscriptions, _) = call.memory[call.range(subscriptions, count, SUBSCRIPTION_BYTES)?].as_chunks();
    let waits: Option<Vec<u64>> = subscriptions.iter().map(|subscription| wait(account, subscription)).collect();
    let Some(waits) = waits else { return Ok(INVALID) };
    let shortest = waits.iter().copied().min().unwrap_or(0);
    pass(account, shortest);
    let fired = subscriptions.iter().zip(waits).filter(|&(_, wait)| wait == shortest);
    let fired: Vec<_> = fired.map(|(subscription, _)| event(subscription)).collect();
    call.write(events, fired.as_flattened())?;
    call.write(done, &(fired.len() as u32).to_le_bytes())?;
    Ok(SUCCESS)
}

/// Nanoseconds until a subscription fires, or `None` if it is invalid.
fn wait(account: &Account, subscription: &[u8; SUBSCRIPTION_BYTES]) -> Option<u64> {
    match subscription[8] {
        0 => {
            let (now, timeout) =
                (now(account, Clock::numbered(number(&subscription[16..20]))?), number(&subscription[24..32]));
            let is_absolute = subscription[40] & 1 == 1;
            Some(if is_absolute { timeout.saturating_sub(now) } else { timeout })
        }
        1 | 2 => Some(0),
        _ => None,
    }
}

fn event(subscription: &[u8; SUBSCRIPTION_BYTES]) -> [u8; EVENT_BYTES] {
    let (user_data, kind) = (&subscription[..8], subscription[8]);
    let mut event = [0; EVENT_BYTES];
    event[..8].copy_from_slice(user_data);
    event[10] = kind;
    // The bytes that a descriptor has ready.
    event[16] = u8::from(kind != 0);
    event
}
