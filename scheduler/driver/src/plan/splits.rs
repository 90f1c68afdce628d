//! Cuts the input into the splits of each map task. Looks at names and lengths, never at content.

use std::sync::Arc;

use wasmill_job::{Decoded, Fraction, Split};
use wasmill_model::format::{Cutting, Reading};

/// A trial run reads this many stretches of each input, so that sorted data is seen throughout.
const TRIAL_WINDOWS: u64 = 256;
/// A total order's first sample reads this much for each bucket, in windows of a quarter of it.
const SAMPLE_BYTES_PER_BUCKET: u64 = 8 << 10;

/// The splits of each map task, in the order of the input. Those that can be cut anywhere are still whole files.
pub fn map_inputs(splits: Vec<Split>, reading: &Reading, sample: Option<Fraction>, split_size: u64) -> Vec<Vec<Split>> {
    group(splits, reading, sample, split_size, |large| cut(large, split_size).collect())
}

/// The same, where `cut` divides each large file that can be cut anywhere.
pub fn group(
    mut splits: Vec<Split>,
    reading: &Reading,
    sample: Option<Fraction>,
    split_size: u64,
    cut: impl Fn(&Split) -> Vec<Split>,
) -> Vec<Vec<Split>> {
    if let Some(Fraction(share)) = sample {
        let inputs = splits.chunk_by(|a, b| a.file.input == b.file.input);
        splits = inputs.flat_map(|input| windows(input, reading, share, TRIAL_WINDOWS)).collect();
    }
    let is_divided =
        |split: &Split| !split.is_sample && (split.decoded.is_some() || split.size() < split.file.file.len);
    let is_large = |split: &Split| split.load() > split_size || is_divided(split);
    let mut tasks = Vec::new();
    for run in splits.chunk_by(|a, b| !is_large(a) && !is_large(b)) {
        match run {
            [large] if is_large(large) && reading.cutting(&large.file) == Cutting::Anywhere => {
                tasks.extend(cut(large).into_iter().map(|split| vec![split]));
            }
            small => {
                // Whether a group ends here depends on this file alone, so a new file disturbs one group.
                let ends_group = |split: &Split| name_hash(split) % split_size < split.weight();
                small.split_inclusive(ends_group).for_each(|group| cap(group, 2 * split_size, &mut tasks));
            }
        }
    }
    tasks
}

/// Ever larger samples of the maps' input, ending with all of it.
pub fn samples(groups: &[Vec<Split>], reading: &Reading, buckets: u32) -> impl Iterator<Item = Vec<Split>> {
    let splits = groups.concat();
    let first =
        (u64::from(buckets) * SAMPLE_BYTES_PER_BUCKET) as f64 / splits.iter().map(Split::load).sum::<u64>() as f64;
    let shares = std::iter::successors(Some(first), |&share| (share < 1.0).then_some(share * 16.0));
    shares.map(move |share| windows(&splits, reading, share, 4 * u64::from(buckets)))
}

/// Cuts a split at every multiple of so much load.
pub fn cut(split: &Split, split_size: u64) -> impl Iterator<Item = Split> {
    let step = split_size.div_ceil(split.expansion.into());
    let starts = split.range.clone().step_by(step as usize);
    starts.map(move |start| Split { range: start..split.range.end.min(start + step), ..split.clone() })
}

/// Cuts a whole file at the first of these offsets after each multiple of so much load.
pub fn cut_at(file: &Split, offsets: impl Iterator<Item = u64>, split_size: u64) -> Vec<Split> {
    let (step, mut splits, mut start) = (split_size.div_ceil(file.expansion.into()), Vec::new(), 0);
    for offset in offsets.filter(|&offset| offset < file.range.end) {
        if offset / step > start / step {
            splits.push(Split { range: std::mem::replace(&mut start, offset)..offset, ..file.clone() });
        }
    }
    splits.push(Split { range: start..file.range.end, ..file.clone() });
    splits
}

/// About `count` evenly spaced stretches of the splits' bytes, which make up `share` of them.
fn windows(splits: &[Split], reading: &Reading, share: f64, count: u64) -> Vec<Split> {
    let total: u64 = splits.iter().map(Split::size).sum();
    if share >= 1.0 || total == 0 {
        return splits.to_vec();
    }
    let width = (total as f64 * share / count as f64).ceil().max(1.0) as u64;
    let period = width as f64 / share;
    // Each window wanders within its period, or it could fall in step with lines of one length.
    // The first stays put, so that even the smallest input gives a record.
    let wander = |index: u64| (index as f64 * std::f64::consts::SQRT_2).fract() * (period - width as f64);
    let mut starts = (0..).map(|index| (index as f64 * period + wander(index)) as u64).peekable();
    let (mut windows, mut before, mut owed) = (Vec::new(), 0, 0.0);
    for split in splits {
        let (after, first) = (before + split.size(), windows.len());
        while let Some(&start) = starts.peek().filter(|&&start| start < after) {
            let in_file = |offset: u64| split.range.start + offset.clamp(before, after) - before;
            windows.push(Split { range: in_file(start)..in_file(start + width), is_sample: true, ..split.clone() });
            if start + width > after {
                break;
            }
            starts.next();
        }
        match reading.cutting(&split.file) {
            Cutting::Anywhere => {}
            // Each is taken or left, so as to keep near the share.
            Cutting::Never => {
                windows.truncate(first);
                let is_taken = owed >= 0.0;
                windows.extend(is_taken.then(|| split.clone()));
                owed += split.weight() as f64 * (share - f64::from(is_taken));
            }
            _ => {
                let size = windows.drain(first..).map(|window| window.size()).reduce(|a, b| a + b);
                windows.extend(size.map(|size| start_of(split, size)));
            }
        }
        before = after;
    }
    windows
}

/// For a split that can be read only from its start.
fn start_of(split: &Split, size: u64) -> Split {
    let first_pieces = |it: &Arc<Decoded>| {
        let count = (it.pieces.len() as u64 * size).div_ceil(split.size()) as u32;
        Arc::new(Decoded { pieces: it.pieces.start..it.pieces.start + count, ..**it })
    };
    let (range, is_sample) = (split.range.start..split.range.start + size, split.is_sample || size < split.size());
    Split { range, is_sample, decoded: split.decoded.as_ref().map(first_pieces), ..split.clone() }
}

/// Divides a group at its lowest hash until no piece is too heavy.
fn cap(group: &[Split], limit: u64, tasks: &mut Vec<Vec<Split>>) {
    match (1..group.len()).min_by_key(|&index| name_hash(&group[index])) {
        Some(index) if group.iter().map(Split::weight).sum::<u64>() > limit => {
            cap(&group[..index], limit, tasks);
            cap(&group[index..], limit, tasks);
        }
        _ => tasks.push(group.to_vec()),
    }
}

fn name_hash(split: &Split) -> u64 {
    let seed = twox_hash::XxHash3_64::oneshot_with_seed(split.file.input.into(), &split.range.start.to_le_bytes());
    twox_hash::XxHash3_64::oneshot_with_seed(seed, &split.file.path)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use wasmill_model::{FileRef, InputFile};

    use super::*;

    fn map_inputs(files: &[Split], sample: Option<Fraction>, split_size: u64) -> Vec<Vec<Split>> {
        super::map_inputs(files.to_vec(), &Reading::default(), sample, split_size)
    }

    fn files(lens: impl IntoIterator<Item = u64>) -> Vec<Split> {
        let file = |(index, len)| {
            let file = FileRef { location: "".into(), len, version: [0; 2] };
            Split::whole(InputFile { input: 0, path: format!("{index:06}").into(), file }, &Reading::default())
        };
        lens.into_iter().enumerate().map(file).collect()
    }

    #[test]
    fn small_files_share_tasks_and_a_new_one_disturbs_its_own_group() {
        let all = files([3000; 5000]);
        let after = map_inputs(&all, None, 1 << 20);
        assert!((10..60).contains(&after.len()), "{} tasks", after.len());
        assert!(after.iter().all(|group| group.iter().map(Split::weight).sum::<u64>() <= 2 << 20));
        for new in (0..all.len()).step_by(37) {
            let before = map_inputs(&[&all[..new], &all[new + 1..]].concat(), None, 1 << 20);
            assert!(before.iter().filter(|group| !after.contains(group)).count() <= 1, "file {new}");
        }
    }

    #[test]
    fn a_trial_run_reads_its_share_from_all_over() {
        let splits = map_inputs(&files([10_000_000; 10]), Some(Fraction(0.01)), 1 << 20).concat();
        assert!(splits.iter().map(Split::size).sum::<u64>().abs_diff(1_000_000) < 10_000);
        assert_eq!(splits.chunk_by(|a, b| a.file == b.file).count(), 10);
    }

    #[test]
    fn a_trial_run_takes_its_share_of_files_that_are_read_whole() {
        let reading = Reading { formats: vec![wasmill_model::format::Format::Whole], ..Reading::default() };
        let splits = super::map_inputs(files([1000; 200]), &reading, Some(Fraction(0.05)), 1 << 20).concat();
        assert_eq!(Vec::from_iter(splits.iter().map(Split::size)), [1000; 10]);
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: prop::test_runner::RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn no_byte_is_read_twice_and_only_a_sample_skips_any(
            lens in prop::collection::vec(0u64..30_000, 1..30),
            split_size in 1000u64..40_000,
            share in prop::option::of(0.001f64..1.0),
        ) {
            let splits = map_inputs(&files(lens.clone()), share.map(Fraction), split_size).concat();
            prop_assert!(splits.is_sorted_by(|a, b| (&a.file.path, a.range.end) <= (&b.file.path, b.range.start)));
            prop_assert!(splits.iter().all(|split| split.range.end <= split.file.file.len));
            prop_assert!(share.is_some() || splits.iter().map(Split::size).sum::<u64>() == lens.iter().sum::<u64>());
        }
    }
}
