//! Cuts the input into the splits of each map task. Looks at names and lengths, never at content.

use std::sync::Arc;

use wasmill_job::{Fraction, Split};
use wasmill_model::InputFile;

use crate::Error;

/// Read as lines, these would give nonsense and no error.
const NOT_TEXT: [(&str, &str); 12] = [
    ("gz", "gzip"),
    ("tgz", "gzip"),
    ("bz2", "bzip2"),
    ("zst", "zstd"),
    ("xz", "xz"),
    ("zip", "zip"),
    ("deflate", "deflate"),
    ("snappy", "Snappy"),
    ("lzo", "LZO"),
    ("parquet", "Parquet"),
    ("avro", "Avro"),
    ("orc", "ORC"),
];

/// A trial run reads this many stretches of each input, so that sorted data is seen throughout.
const TRIAL_WINDOWS: u64 = 256;
/// A total order's first sample reads this much for each bucket, in windows of a quarter of it.
const SAMPLE_BYTES_PER_BUCKET: u64 = 8 << 10;

pub fn check_is_text(input: &InputFile) -> Result<(), Error> {
    let ending = input.path.iter().rposition(|&byte| byte == b'.').map_or(&[][..], |dot| &input.path[dot + 1..]);
    match NOT_TEXT.iter().find(|(known, _)| ending.eq_ignore_ascii_case(known.as_bytes())) {
        Some((_, format)) => Err(Error::NotText { file: input.file.location.clone(), format }),
        None => Ok(()),
    }
}

/// The splits of each map task, in the order of the input.
pub fn map_inputs(files: &[Arc<InputFile>], sample: Option<Fraction>, split_size: u64) -> Vec<Vec<Split>> {
    let mut splits: Vec<_> = files.iter().map(|file| Split { file: file.clone(), range: 0..file.file.len }).collect();
    if let Some(Fraction(share)) = sample {
        let inputs = splits.chunk_by(|a, b| a.file.input == b.file.input);
        splits = inputs.flat_map(|input| windows(input, share, TRIAL_WINDOWS)).collect();
    }
    let mut tasks = Vec::new();
    for run in splits.chunk_by(|a, b| size(a).max(size(b)) <= split_size) {
        match run {
            [large] if size(large) > split_size => tasks.extend(cut(large, split_size).map(|split| vec![split])),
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
pub fn samples(groups: &[Vec<Split>], buckets: u32) -> impl Iterator<Item = Vec<Split>> {
    let splits = groups.concat();
    let first = (u64::from(buckets) * SAMPLE_BYTES_PER_BUCKET) as f64 / splits.iter().map(size).sum::<u64>() as f64;
    let shares = std::iter::successors(Some(first), |&share| (share < 1.0).then_some(share * 16.0));
    shares.map(move |share| windows(&splits, share, 4 * u64::from(buckets)))
}

/// About `count` evenly spaced stretches of the splits' bytes, which make up `share` of them.
fn windows(splits: &[Split], share: f64, count: u64) -> Vec<Split> {
    let total: u64 = splits.iter().map(size).sum();
    if share >= 1.0 || total == 0 {
        return splits.to_vec();
    }
    let width = (total as f64 * share / count as f64).ceil().max(1.0) as u64;
    let period = width as f64 / share;
    // Each window wanders within its period, or it could fall in step with lines of one length.
    // The first stays put, so that even the smallest input gives a record.
    let wander = |index: u64| (index as f64 * std::f64::consts::SQRT_2).fract() * (period - width as f64);
    let mut starts = (0..).map(|index| (index as f64 * period + wander(index)) as u64).peekable();
    let (mut windows, mut before) = (Vec::new(), 0);
    for split in splits {
        let after = before + size(split);
        while let Some(&start) = starts.peek().filter(|&&start| start < after) {
            let in_file = |offset: u64| split.range.start + offset.clamp(before, after) - before;
            windows.push(Split { file: split.file.clone(), range: in_file(start)..in_file(start + width) });
            if start + width > after {
                break;
            }
            starts.next();
        }
        before = after;
    }
    windows
}

fn cut(split: &Split, split_size: u64) -> impl Iterator<Item = Split> {
    let starts = split.range.clone().step_by(split_size as usize);
    starts.map(move |start| Split { file: split.file.clone(), range: start..split.range.end.min(start + split_size) })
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

fn size(split: &Split) -> u64 {
    split.range.end - split.range.start
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use wasmill_model::FileRef;

    use super::*;

    fn files(lens: impl IntoIterator<Item = u64>) -> Vec<Arc<InputFile>> {
        let file = |(index, len)| {
            let file = FileRef { location: "".into(), len, version: [0; 2] };
            Arc::new(InputFile { input: 0, path: format!("{index:06}").into(), file })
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
        assert!(splits.iter().map(size).sum::<u64>().abs_diff(1_000_000) < 10_000);
        assert_eq!(splits.chunk_by(|a, b| a.file == b.file).count(), 10);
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
            prop_assert!(share.is_some() || splits.iter().map(size).sum::<u64>() == lens.iter().sum::<u64>());
        }
    }
}
