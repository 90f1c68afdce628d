//! What a function can ask of its task, beside records.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::fmt::Display;
use std::str::FromStr;
use std::time::{Duration, SystemTime};

use crate::{Result, host};

thread_local! {
    /// Counts that the host has yet to hear of.
    static COUNTERS: RefCell<BTreeMap<String, i64>> = RefCell::default();
    /// Random words that the host has given and nobody has used.
    static RANDOM: RefCell<Vec<[u8; 8]>> = RefCell::default();
}

/// The value of `--param name=value`, if the job has one. Read it once, in set-up.
pub fn param<T: FromStr<Err: Display>>(name: &str) -> Result<Option<T>> {
    let parse = |text: String| text.parse().map_err(|error| format!("--param {name}={text}: {error}").into());
    host::variable(name).map(parse).transpose()
}

/// The content of a side file, by its name, or of a file in an archive, by `archive/path`.
pub fn side_file(path: &str) -> Result<Vec<u8>> {
    host::read_file(path).ok_or_else(|| format!("there is no side file {path:?}; add it with --file").into())
}

/// Adds to a counter. The job reports each counter's total over all its tasks.
pub fn count(name: &str, amount: impl TryInto<i64>) {
    let Ok(amount) = amount.try_into() else { host::fail("a counter cannot take so much at once") };
    let crowded = COUNTERS.with_borrow_mut(|counters| {
        match counters.get_mut(name) {
            Some(total) if let Some(sum) = total.checked_add(amount) => *total = sum,
            Some(_) => host::count(name, amount),
            None => drop(counters.insert(name.to_owned(), amount)),
        }
        counters.len() > 256
    });
    if crowded {
        flush_counters();
    }
}

/// Writes a line to the task's log.
pub fn log(message: impl Display) {
    host::log(&format!("{message}\n"));
}

/// 64 random bits. The same job on the same input always draws the same ones.
pub fn random() -> u64 {
    RANDOM.with_borrow_mut(|words| {
        if words.is_empty() {
            words.resize(128, [0; 8]);
            host::random(words.as_flattened_mut());
        }
        words.pop().map_or(0, u64::from_le_bytes)
    })
}

/// The job's clock, which starts at its submission or at `--time`, and ignores real time.
pub fn now() -> SystemTime {
    SystemTime::UNIX_EPOCH + Duration::from_nanos(host::now())
}

pub(crate) fn flush_counters() {
    for (name, amount) in COUNTERS.take() {
        host::count(&name, amount);
    }
}

/// Forgets what a failed call left behind, as a fresh instance would.
#[cfg(not(target_family = "wasm"))]
pub(crate) fn reset() {
    COUNTERS.take();
    RANDOM.take();
}
