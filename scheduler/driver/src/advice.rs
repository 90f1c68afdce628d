//! Finds the known wasteful patterns in what a job has used. It says nothing of a job too small for them to matter.

use wasmill_job::{Advice, Outcome, Pattern, Report, Split, Summary, Task, Usage};
use wasmill_model::format::Cutting;
use wasmill_model::{BString, Count, Size, counted};

use crate::plan::Roles;

/// Less than this is shuffled or read in a blink.
const LARGE: u64 = 16 << 20;
const MANY_RECORDS: u64 = 500_000;
const MANY_FILES: u64 = 100;
const TINY_FILE: u64 = 64 << 10;
const NEARLY: f64 = 0.8;

/// What is known of a job beside its summary.
#[derive(Default)]
pub struct Clues {
    pub side_bytes: u64,
    pub output_files: u64,
    /// Of all the input, of which a trial run reads only some.
    pub input_bytes: u64,
    /// A key, and its records.
    hottest: Option<(u64, String)>,
    /// The most that one task had to read of a file that could not be divided, the file, and why.
    serial: Option<(u64, BString, Cutting)>,
}

type Found = Option<(Pattern, String, &'static str)>;

impl Clues {
    pub fn note_task(&mut self, task: &Task, Report { usage, outcome, .. }: &Report) {
        if let Some(last) = task.splits().last().filter(|it| it.decoded.is_none()) {
            let (cutting, planned) =
                (task.settings.reading.cutting(&last.file), task.splits().iter().map(Split::load).sum::<u64>());
            let has_overrun = usage.input_bytes > 2 * planned && task.settings.reading.expansion(&last.file) == 1;
            let is_one_group = cutting == Cutting::AtGroups && last.load() > self.input_bytes / 8;
            let is_whole =
                cutting == Cutting::Decoded && task.settings.hadoop.is_some() && last.load() > self.input_bytes / 8;
            if has_overrun || is_one_group || is_whole {
                self.note_serial(last, usage.input_bytes, cutting);
            }
        }
        if let Outcome::Reduced(Some((key, records))) = outcome {
            self.hottest = self.hottest.take().max(Some((*records, key.clone())));
        }
    }

    /// Notes that one task has read so much of a split's file.
    pub fn note_serial(&mut self, split: &Split, bytes: u64, cutting: Cutting) {
        let least = if matches!(cutting, Cutting::Decoded | Cutting::AtGroups) { 4 * LARGE } else { LARGE };
        if bytes > self.serial.as_ref().map_or(least, |serial| serial.0) {
            self.serial = Some((bytes, split.file.file.location.clone(), cutting));
        }
    }

    pub fn advise(&self, roles: &Roles, summary: &Summary, is_partitioned: bool) -> Vec<Advice> {
        let usage = &summary.usage;
        let found = [
            self.hot_key(roles, summary),
            no_combiner(roles, usage),
            idle_combiner(roles, usage),
            one_reducer(roles, usage),
            self.tiny_outputs(roles, summary, is_partitioned),
            self.large_side_files(),
            self.unsplit(),
        ];
        let found = found.into_iter().flatten().map(|(pattern, finding, remedy)| (pattern, finding, remedy.to_owned()));
        let near = summary.margins.described().into_iter().filter(|(_, it, _)| it.share() >= NEARLY).map(
            |(flag, it, text)| {
                let finding = format!("One task used {text}, which is {:.0}% of its {flag}.", 100.0 * it.share());
                (Pattern::NearLimit, finding, format!("Raise {flag} before the data grows, or the job will fail."))
            },
        );
        found.chain(near).map(|(pattern, finding, remedy)| Advice { pattern, finding, remedy }).collect()
    }

    fn hot_key(&self, roles: &Roles, Summary { usage, parts, .. }: &Summary) -> Found {
        let (records, key) = self.hottest.as_ref()?;
        let share = *records as f64 / usage.shuffle_records.max(1) as f64;
        let is_large = *records >= MANY_RECORDS || share * usage.shuffle_bytes as f64 >= LARGE as f64;
        // Four times a reducer's fair part, or of only a few reducers most of all.
        (is_large && roles.reducers != Some(1) && share >= (4.0 / *parts as f64).min(0.6)).then(|| {
            let finding = format!(
                "The key {key} has {} of the {} shuffled ({:.0}%), and one reducer must take them all.",
                Count(*records),
                counted(usage.shuffle_records, "record"),
                100.0 * share
            );
            let remedy = "Drop it in the map if it is junk, combine its values there, or spread it over several keys \
                          and merge those in a second job.";
            (Pattern::HotKey, finding, remedy)
        })
    }

    fn tiny_outputs(
        &self,
        roles: &Roles,
        Summary { usage, named_outputs, .. }: &Summary,
        is_partitioned: bool,
    ) -> Found {
        let mean = usage.output_bytes / self.output_files.max(1);
        (self.output_files >= MANY_FILES && mean < TINY_FILE).then(|| {
            let remedy = match roles.reducers {
                _ if !named_outputs.is_empty() => "Each task writes a file for each named output: use fewer of either.",
                _ if is_partitioned => {
                    "Each task writes a file for each partition: give fewer --reducers, or make the partition's columns the key."
                }
                Some(0) => "Each map writes a file. To gather them, at the cost of their order, give --reducers 1.",
                Some(_) => "Lower --reducers, or leave it out to have it chosen by size.",
                None => "The reduces keep little of what they get: lower --reducers, or filter in the map.",
            };
            (
                Pattern::TinyOutputs,
                format!("It wrote {} of {} on average.", counted(self.output_files, "file"), Size(mean)),
                remedy,
            )
        })
    }

    fn large_side_files(&self) -> Found {
        (self.side_bytes >= LARGE / 4 && self.side_bytes > self.input_bytes).then(|| {
            let (side, input) = (Size(self.side_bytes), Size(self.input_bytes));
            let remedy =
                "Swap them, so that the smaller is the side file, or give both as --input and join in the reduce.";
            (
                Pattern::LargeSideFiles,
                format!("Each task is given {side} of side files, and the whole input is {input}."),
                remedy,
            )
        })
    }

    fn unsplit(&self) -> Found {
        self.serial.as_ref().map(|(bytes, file, cutting)| {
            let (since, remedy) = match cutting {
                Cutting::Decoded => (
                    "it can be decoded only from its start",
                    "Store it as several files, as plain UTF-8 or as Parquet.",
                ),
                Cutting::AtGroups => {
                    ("a split cannot end within a row group", "Write the file with smaller row groups.")
                }
                _ => ("a split cannot end within a line", "Write the file with a line break after each record."),
            };
            (Pattern::Unsplit, format!("One task had to read {} of {file}, since {since}.", Size(*bytes)), remedy)
        })
    }
}

fn no_combiner(roles: &Roles, usage: &Usage) -> Found {
    let is_large = usage.shuffle_records >= MANY_RECORDS || usage.shuffle_bytes >= LARGE;
    let aggregates = usage.shuffle_records / 20 >= usage.reduced_keys
        && usage.output_records <= usage.reduced_keys
        && usage.output_bytes <= usage.shuffle_bytes / 10;
    (roles.combiner.is_none() && is_large && aggregates).then(|| {
        let (records, keys) = (counted(usage.shuffle_records, "record"), counted(usage.reduced_keys, "key"));
        let finding = format!("It shuffled {records} ({}) for only {keys}.", Size(usage.shuffle_bytes));
        let remedy = "If a key's values can be merged in any order, give --combiner sum, count, min or max, or \
                      write a combine function.";
        (Pattern::NoCombiner, finding, remedy)
    })
}

/// Without a reduce, the combiner is what merges each key at the end, and cannot go.
fn idle_combiner(roles: &Roles, usage: &Usage) -> Found {
    let kept = usage.shuffle_records as f64 / usage.emitted_records.max(1) as f64;
    (roles.combiner.is_some() && roles.reduce.is_some() && usage.emitted_records >= MANY_RECORDS && kept >= 0.9).then(
        || {
            let (before, after) = (counted(usage.emitted_records, "record"), Count(usage.shuffle_records));
            let finding = format!("The combiner took {before} and left {after} ({:.0}%).", 100.0 * kept);
            (
                Pattern::IdleCombiner,
                finding,
                "Few keys repeat within a map. If the reduce can do without it, give --combiner none.",
            )
        },
    )
}

fn one_reducer(roles: &Roles, usage: &Usage) -> Found {
    (roles.reducers == Some(1) && usage.output_bytes >= LARGE).then(|| {
        let finding = format!("One reducer, on one core, wrote all {}.", Size(usage.output_bytes));
        (
            Pattern::OneReducer,
            finding,
            "Leave --reducers out. With --order total the parts, read in turn, are still sorted.",
        )
    })
}
