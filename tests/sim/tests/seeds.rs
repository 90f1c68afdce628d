//! Runs the simulator over many seeds. `WASMILL_SEED=n` runs one with a trace, and `WASMILL_SEEDS=n` runs so many.

use std::collections::BTreeMap;

use wasmill_sim::{Record, run};

const SEEDS: u64 = 5000;

/// An invariant is worth only as much as the histories that put it to the test.
const MUST_OCCUR: [&[&str]; 5] = [
    &["crash", "lost disk", "pause", "slow node", "partition", "failing node", "failed attempt", "drain", "restart"],
    &["late message", "doubled message", "lost message", "stale report", "lost receipt", "damaged segment"],
    &["Start", "Cancel", "Accept", "Moved", "Retry", "StageDone", "JobFailed", "JobTooLarge", "Diverged", "SetAside"],
    &["Survey", "Inventory", "Copy", "Trim", "damaged replica", "finding", "failed transfer", "trim put off"],
    &[
        "commit",
        "Preempted",
        "moved job",
        "queue at its most",
        "tenant's fault",
        "speculative copy",
        "urgent beyond the cores",
        "lost segment",
        "lost source",
        "loss that was known",
        "recalled result",
        "recalled result that is lost",
    ],
];

fn setting(name: &str) -> Option<u64> {
    std::env::var(name).ok().map(|value| value.parse().unwrap_or_else(|_| panic!("{name} must be a number")))
}

fn check(seed: u64, is_traced: bool) -> Record {
    run(seed, is_traced).unwrap_or_else(|violation| panic!("{violation}"))
}

/// None, while one seed is being replayed.
fn seeds(count: u64) -> std::ops::Range<u64> {
    0..if setting("WASMILL_SEED").is_some() { 0 } else { count }
}

#[test]
fn invariants_hold_and_a_healed_grid_finishes_its_work() {
    setting("WASMILL_SEED").into_iter().for_each(|seed| _ = check(seed, true));
    seeds(setting("WASMILL_SEEDS").unwrap_or(SEEDS)).for_each(|seed| _ = check(seed, false));
}

#[test]
fn a_seed_replays_exactly() {
    for seed in seeds(50) {
        assert_eq!(check(seed, false), check(seed, false), "seed {seed}");
        assert_ne!(check(seed, false).hash, check(seed + 1, false).hash);
    }
}

#[test]
fn every_fault_and_action_occurs_under_many_seeds() {
    let mut runs_with = BTreeMap::<_, u32>::new();
    for seed in seeds(1000) {
        check(seed, false).seen.into_keys().for_each(|kind| *runs_with.entry(kind).or_default() += 1);
    }
    let rare: Vec<_> = MUST_OCCUR.concat().into_iter().filter(|kind| runs_with.get(kind) < Some(&10)).collect();
    assert!(rare.is_empty() || runs_with.is_empty(), "too few seeds reach {rare:?}: {runs_with:?}");
}
