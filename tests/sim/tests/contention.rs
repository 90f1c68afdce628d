//! The benchmark's contention, on a smaller grid.

use std::time::Duration;

use wasmill_sim::contention::fairness;

#[test]
fn a_queue_of_large_tasks_gets_its_guarantee_among_queues_of_small_ones() {
    for seed in 0..3 {
        let found = fairness(seed, 1000, &[3, 4], &[1024, 4096, 24_576], Duration::from_secs(60));
        // The guarantees are taken back in steps of a large task, one level of the tree at a time.
        assert!(found.most_below < 0.125 && found.longest_wait <= Duration::from_secs(2), "seed {seed}: {found:?}");
    }
}

#[test]
fn under_contention_every_queue_has_its_share_and_nothing_idles_or_starves() {
    for seed in 0..3 {
        let found = fairness(seed, 150, &[3, 4], &[512, 1024, 3072], Duration::from_secs(120));
        assert!(found.most_below.max(found.most_above) < 0.02 && found.least_use > 0.98, "seed {seed}: {found:?}");
        assert!(found.longest_wait <= Duration::from_secs(2), "seed {seed}: {found:?}");
    }
}
