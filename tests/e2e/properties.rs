//! The engine against a naive MapReduce, and against itself under faults.

use std::collections::BTreeMap;

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use wasmill_driver::Tuning;
use wasmill_job::{Buffers, CombinerChoice, Job, Native, Order, Work};

use crate::grid::{self, Mishap, probe_job};
use crate::site::{Site, lines, scatter, sorted_lines};

type Files = Vec<Vec<(String, i64)>>;

pub fn config(cases: u32) -> ProptestConfig {
    ProptestConfig {
        cases,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        max_shrink_iters: 200,
        ..Default::default()
    }
}

pub fn tuning() -> impl Strategy<Value = Tuning> {
    let size = |small: usize| prop_oneof![1..small, small..40 * small];
    (60u64..3000, size(60), size(300), size(300), size(500)).prop_map(|(split, batch, combine, spill, sort)| Tuning {
        split: Some(split),
        buffers: Buffers { batch, combine, spill, sort },
    })
}

/// Keys that repeat, that are each other's beginnings, and that agree for long.
fn files() -> impl Strategy<Value = Files> {
    let key = prop_oneof![3 => "[ab\0]{0,3}", 1 => "x{17}[ab]{0,20}", 1 => "[a-zé]{1,9}"];
    prop::collection::vec(prop::collection::vec((key, -999i64..1000), 0..150), 1..5)
}

fn write(site: &Site, files: &Files, ending: &str) {
    for (index, records) in files.iter().enumerate() {
        let text: String = records.iter().map(|(key, value)| format!("{key}\t{value}{ending}")).collect();
        site.write(format!("in/{index}"), text);
    }
}

/// The output's lines, in order of key.
fn naive(files: &Files, job: &str, native: Option<Native>) -> Vec<String> {
    let mut groups: BTreeMap<&str, Vec<i64>> = BTreeMap::new();
    files.iter().flatten().for_each(|(key, value)| groups.entry(key).or_default().push(*value));
    let joined = |values: &[i64]| values.iter().map(i64::to_string).collect::<Vec<_>>().join("\t");
    let reduce = |mut values: Vec<i64>| match (job, native) {
        (_, Some(Native::Count)) => vec![values.len().to_string()],
        (_, Some(Native::Min)) => vec![values.iter().min().unwrap().to_string()],
        (_, Some(Native::Max)) => vec![values.iter().max().unwrap().to_string()],
        (_, Some(Native::Sum)) | ("own-sum", _) => vec![values.iter().sum::<i64>().to_string()],
        ("list", _) => vec![joined(&values)],
        ("sorted-list", _) => {
            values.sort_by_key(|value| value % 5);
            vec![joined(&values)]
        }
        _ => values.iter().map(i64::to_string).collect(),
    };
    groups
        .into_iter()
        .flat_map(|(key, values)| reduce(values).into_iter().map(move |value| format!("{key}\t{value}")))
        .collect()
}

fn key_of(line: &str) -> &str {
    line.split('\t').next().unwrap()
}

/// Which attempts of the maps, and then of the reduces, meet what. Too few for any task to give up.
fn mishaps() -> impl Strategy<Value = [(usize, Mishap); 3]> {
    use Mishap::*;
    let any = || prop::sample::select(&[Refusal, Kill, LostSegment, CutSegment, DamagedSegment][..]);
    ((0usize..2, prop::sample::select(&[Refusal, Kill][..])), (0usize..2, any()), (2usize..3, any()))
        .prop_map(Into::into)
}

proptest! {
    #![proptest_config(config(300))]

    #[test]
    fn the_engine_agrees_with_a_naive_mapreduce(
        files in files(),
        ending in prop::sample::select(&["\n", "\r\n", "\r"][..]),
        tuning in tuning(),
        (name, native) in prop::sample::select(vec![
            ("pairs", None), ("list", None), ("sorted-list", None), ("own-sum", None), ("by-length", None),
            ("pairs", Some(Native::Sum)), ("own-sum", Some(Native::Count)), ("pairs", Some(Native::Min)), ("by-length", Some(Native::Max)),
        ]),
        order in prop::sample::select(&[Order::Key, Order::None, Order::Total][..]),
        reducers in prop::option::of(1u32..6),
    ) {
        let site = Site::new();
        write(&site, &files, ending);
        let order = if name == "by-length" && order == Order::Total { Order::Key } else { order };
        let job = Job { order: Some(order), reducers, combiner: native.map(CombinerChoice::Native), ..probe_job(&site, name) };
        grid::run(&site, &job, (tuning, 2), |_| None).unwrap();

        let parts: Vec<_> = site.parts().into_values().map(|part| String::from_utf8(part).unwrap()).collect();
        prop_assert!(reducers.is_none_or(|reducers| reducers as usize == parts.len()));
        let mut found: Vec<_> = parts.iter().flat_map(|part| part.lines()).collect();
        let groups = found.chunk_by(|a, b| key_of(a) == key_of(b)).count();
        match order {
            Order::Total => prop_assert!(found.is_sorted_by_key(|line| key_of(line))),
            Order::Key => prop_assert!(parts.iter().all(|part| part.lines().is_sorted_by_key(key_of))),
            Order::None => {}
        }
        found.sort_by_key(|line| key_of(line));
        prop_assert_eq!(groups, found.chunk_by(|a, b| key_of(a) == key_of(b)).count(), "a key's records lie apart");
        prop_assert_eq!(found, naive(&files, name, native));
    }
}

proptest! {
    #![proptest_config(config(40))]

    #[test]
    fn a_map_only_job_keeps_the_order_of_its_input(files in files(), tuning in tuning()) {
        let site = Site::new();
        write(&site, &files, "\r\n");
        grid::run(&site, &Job { reducers: Some(0), ..probe_job(&site, "pairs") }, (tuning, 2), |_| None).unwrap();
        let expected: String = files.iter().flatten().map(|(key, value)| format!("{key}\t{value}\n")).collect();
        prop_assert_eq!(site.text(), expected);
    }

    #[test]
    fn float_sums_and_random_keys_give_the_same_bytes_on_any_cores_and_with_retries(
        name in prop::sample::select(&["float-sum", "own-float-sum", "random-keys"][..]),
        seed in 0u64..1000,
        tuning in tuning(),
        cores in 2u32..6,
        mishaps in mishaps(),
    ) {
        let input = lines(500, |number| format!("k{}\t{number}", scatter(number + seed) % 7));
        let outcome = |cores, mishaps: Option<[(usize, Mishap); 3]>| {
            // A folder of its own: neither the input's place nor its time may matter.
            let site = Site::with_input(&input);
            let job = Job { seed: Some(seed), reducers: Some(3), ..probe_job(&site, name) };
            let ((struck, strikes), mut started) = (std::sync::mpsc::channel(), [0, 0]);
            let summary = grid::run(&site, &job, (tuning, cores), move |task| {
                let (started, planned) = match task.work {
                    Work::Map { .. } => (&mut started[0], &mishaps?[..1]),
                    Work::Reduce(_) => (&mut started[1], &mishaps?[1..]),
                    _ => return None,
                };
                *started += 1;
                planned.iter().find(|(attempt, _)| attempt + 1 == *started).map(|(_, mishap)| *mishap).inspect(|_| struck.send(()).unwrap())
            });
            let summary = summary.unwrap();
            assert_eq!(strikes.try_iter().count(), mishaps.iter().flatten().count());
            (site.parts(), summary.counters, summary.usage.fuel, summary.usage.shuffle_bytes)
        };
        let calm = outcome(1, None);
        prop_assert_eq!(&outcome(cores, None), &calm);
        prop_assert_eq!(&outcome(cores, Some(mishaps)), &calm);
    }
}

#[test]
fn a_map_that_runs_again_after_a_reducer_has_read_it_gives_every_id_once_and_counts_once() {
    for mishap in [Mishap::LostSegment, Mishap::CutSegment, Mishap::DamagedSegment] {
        let site = Site::with_input(lines(100, |id| id.to_string()));
        let job = Job { reducers: Some(4), ..probe_job(&site, "random-keys") };
        let (started, starts) = std::sync::mpsc::channel();
        let mut reduces = 0;
        let summary = grid::run(&site, &job, (Tuning { split: Some(100), ..Tuning::default() }, 1), move |task| {
            started.send(!task.splits().is_empty()).unwrap();
            reduces += u32::from(matches!(task.work, Work::Reduce(_)));
            (reduces == 2 && task.splits().is_empty()).then_some(mishap)
        });
        let summary = summary.unwrap();
        assert_eq!(starts.try_iter().filter(|&is_map| is_map).count(), summary.stages[1].tasks + 1, "{mishap:?}");
        assert_eq!(summary.counters.0["lines"], 100);
        let ids: String = site.text().lines().map(|line| line.rsplit('\t').next().unwrap().to_owned() + "\n").collect();
        assert_eq!(sorted_lines(&ids), sorted_lines(&site.read("in")));
    }
}

#[test]
fn a_thousand_maps_finish_with_very_little_shuffle_memory() {
    let site = Site::with_input(lines(10_000, |number| format!("k{:03}\t0001", number % 300)));
    let buffers = Buffers { batch: 100, combine: 100, spill: 100, sort: 1000 };
    let job = Job { order: Some(Order::Total), reducers: Some(2), ..probe_job(&site, "own-sum") };
    let summary = grid::run(&site, &job, (Tuning { split: Some(100), buffers }, 2), |_| None).unwrap();
    assert!(summary.stages.iter().any(|stage| stage.tasks == 1000) && summary.usage.spilled_bytes > 0);
    assert_eq!(site.text(), lines(300, |key| format!("k{key:03}\t{}", 33 + u64::from(key < 100))));
}
