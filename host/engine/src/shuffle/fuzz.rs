//! Damages a segment at random. It must be found out or be harmless. `make fuzz` runs this for longer.

use proptest::prelude::*;
use proptest::sample::Index;
use wasmill_formats::{Extent, ReadAt};

use super::*;

/// The content of each wanted bucket that has any, if all is sound.
fn read(segment: &Extent, wanted: &std::ops::Range<u32>) -> Option<Vec<(u32, Vec<u8>)>> {
    let mut found = Vec::new();
    for mut run in read_index(segment, wanted)? {
        for bucket in run.stored {
            let mut records = vec![0; bucket.len];
            segment.read_exact_at(&mut records, run.start).ok().filter(|()| bucket.is(&records))?;
            run.start += bucket.len as u64;
            found.push((bucket.number, records));
        }
    }
    Some(found)
}

fn shuffled(buckets: &[Vec<u8>], is_last: bool) -> Vec<u8> {
    let (mut end, mut index) = ((HEADER_BYTES + INDEX_ENTRY_BYTES * buckets.len()) as u64, Vec::new());
    for (number, records) in (0..).zip(buckets) {
        end += records.len() as u64;
        index.extend([end, checksum(number, records)].map(u64::to_le_bytes).as_flattened());
    }
    [header(MAGIC, 0..buckets.len() as u32, is_last, end), index, buckets.concat()].concat()
}

#[test]
fn a_maps_run_is_not_taken_for_a_piece() {
    let mut bytes = shuffled(&[vec![1], vec![2]], true);
    assert_eq!(read(&bytes.clone().into(), &(0..2)), Some(vec![(0, vec![1]), (1, vec![2])]));
    bytes[..4].copy_from_slice(&PIECE_MAGIC);
    assert_eq!(read(&bytes.into(), &(0..2)), None);
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 5000, failure_persistence: None, rng_seed: prop::test_runner::RngSeed::Fixed(1), ..Default::default() })]

    #[test]
    fn fuzz_a_segment_and_its_slices(
        buckets in prop::collection::vec(prop::collection::vec(any::<u8>(), 1..9), 4),
        (is_decoded, from, len) in (any::<bool>(), 0u32..3, 1u32..3),
        damage in prop::collection::vec((any::<Index>(), prop_oneof![Just(0), Just(1), Just(0xff), any::<u8>()]), 0..4),
    ) {
        let pieces = (0..).zip(buckets.iter().chain([&Vec::new()])).flat_map(|(number, it)| [piece_head(number, it), it.clone()].concat()).collect();
        let mut bytes = if is_decoded { pieces } else { [shuffled(&buckets, false), shuffled(&buckets, true)].concat() };
        let wanted = from..from + len;
        let sound = read(&bytes.clone().into(), &wanted).unwrap();
        prop_assert_eq!(sound.len() as u32, if is_decoded { len } else { 2 * len });
        damage.iter().for_each(|(at, byte)| *at.get_mut(&mut bytes) = *byte);
        let slice = slice(&bytes.clone().into(), &wanted).map(|runs| {
            Vec::from_iter(runs.iter().flat_map(|run| [&run.head, &bytes[run.records.start as usize..run.records.end as usize]].concat()))
        });
        for found in [Some(bytes), slice].into_iter().flatten().filter_map(|bytes| read(&bytes.into(), &wanted)) {
            // Whoever reads pieces checks that it has them all.
            prop_assert!(found == sound || is_decoded && found.len() < sound.len());
        }
    }

    #[test]
    fn fuzz_records_that_have_a_right_checksum(bytes: Vec<u8>) {
        let mut at = 0;
        while let Some(entry) = record::read(&bytes, at) {
            let secondary = record::secondary(&bytes, entry.value);
            prop_assert!(record::end(entry) > at && record::end(entry) <= bytes.len());
            prop_assert!(secondary.at as usize + secondary.size() <= record::end(entry));
            at = record::end(entry);
        }
    }
}
