//! Shares buckets among reducers.

use std::ops::Range;

/// A reducer's load is the geometric mean of this and the job's, so that as jobs grow their parts
/// become both more and larger: 500 MB gives about 30 parts, and 1 TB about 1,400.
const SMALLEST_LOAD: u64 = 512 << 10;

/// Ranges of about equal load that cover the buckets: `reducers` of them, or as many as suits.
pub fn bucket_ranges(loads: &[u64], reducers: Option<u32>) -> Vec<Range<u32>> {
    let mut left: u64 = loads.iter().sum();
    let wanted = reducers.map_or((left / SMALLEST_LOAD).isqrt().max(1), u64::from);
    let (mut ranges, mut end) = (Vec::new(), 0);
    for to_come in (1..=wanted).rev() {
        let (start, share, mut load) = (end, left / to_come, 0);
        while let Some(&next) = loads.get(end)
            && (load == 0 || load + next / 2 <= share || to_come == 1)
        {
            (load, end) = (load + next, end + 1);
        }
        left -= load;
        if load > 0 || reducers.is_some() || ranges.is_empty() {
            ranges.push(start as u32..end as u32);
        }
    }
    ranges
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn a_heavy_bucket_gets_a_reducer_to_itself() {
        assert_eq!(bucket_ranges(&[1, 1, 90, 2, 2, 2, 2], Some(4)), [0..2, 2..3, 3..5, 5..7]);
    }

    #[test]
    fn a_small_job_has_one_part() {
        assert_eq!(bucket_ranges(&[0; 4], None).len(), 1);
        assert_eq!(bucket_ranges(&[100_000; 4], None).len(), 1);
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: prop::test_runner::RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn every_loaded_bucket_is_in_one_range(
            loads in prop::collection::vec(prop_oneof![Just(0), 0u64..1 << 26], 1..40),
            reducers in prop::option::of(1u32..50),
        ) {
            let ranges = bucket_ranges(&loads, reducers);
            let loaded = |bucket: &u32| loads[*bucket as usize] > 0;
            prop_assert!(ranges.iter().cloned().flatten().filter(loaded).eq((0..loads.len() as u32).filter(loaded)));
            prop_assert!(reducers.is_none_or(|reducers| reducers as usize == ranges.len()));
        }
    }
}
