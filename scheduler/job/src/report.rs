//! What a task that succeeded has to say.

use std::collections::{BTreeMap, BTreeSet};

use clap::ValueEnum;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;
use wasmill_model::format::Survey;
use wasmill_model::{BString, Staged};

use crate::{Cause, Function, ModuleKind, Native, Order};

/// The result of a task.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Report {
    /// What the next stage is planned from.
    pub outcome: Outcome,
    /// Of the segment that it wrote, if any.
    pub digest: u64,
    /// The output files that it wrote.
    pub parts: Vec<Part>,
    /// What it used.
    pub usage: Usage,
    /// What its guests counted.
    pub counters: Counters,
    /// What its guests logged.
    pub log: String,
}

/// What a task found out.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub enum Outcome {
    /// Nothing that planning needs.
    #[default]
    Done,
    /// What a module offers.
    Inspected(Manifest),
    /// The bytes in the side files.
    Unpacked(u64),
    /// Where each of its splits can be cut.
    Surveyed(Vec<Survey>),
    /// The length of each piece of a decoded file, and how many lines or records come before it.
    Decoded(Vec<(u64, u64)>),
    /// Boundaries between key ranges, and how many records they were chosen from.
    Sampled(Vec<BString>, u64),
    /// The load in each bucket of a segment.
    Shuffled(Vec<u64>),
    /// The key that a reduce had most records of, as text, and how many. Only one with a batch of them or more is noticed.
    Reduced(Option<(String, u64)>),
}

/// What a module offers, and the defaults that it declares.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Manifest {
    /// How it takes and gives records.
    pub kind: ModuleKind,
    /// The functions of an SDK module.
    pub functions: BTreeSet<Function>,
    /// Its default for `--combiner`.
    pub combiner: Option<Native>,
    /// Its default for `--order`.
    pub order: Option<Order>,
    /// Its default for `--reducers`.
    pub reducers: Option<u32>,
}

/// An output file.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Part {
    /// Its folder within the output: that of its named output, if any, and then those of its partition.
    pub output: String,
    /// Its content.
    pub staged: Staged,
}

/// What a task, a stage or a job used.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Usage {
    /// Records read from input files.
    pub input_records: u64,
    /// Bytes of those.
    pub input_bytes: u64,
    /// Of those records, how many were passed over because they could not be read or mapped.
    pub skipped_records: u64,
    /// Records that maps emitted for the shuffle, before combining.
    pub emitted_records: u64,
    /// Records written to segments, after combining.
    pub shuffle_records: u64,
    /// Bytes of those.
    pub shuffle_bytes: u64,
    /// Bytes written because a reduce's input did not fit in memory.
    pub spilled_bytes: u64,
    /// Different keys that reached a reduce.
    pub reduced_keys: u64,
    /// Records written to output files.
    pub output_records: u64,
    /// Bytes of those.
    pub output_bytes: u64,
    /// Fuel burnt.
    pub fuel: u64,
    /// The most memory that one task's guests held, which is what `--memory` limits.
    pub peak_guest_memory: u64,
    /// The most memory that one executor process held. Alone here, it depends on the host.
    pub peak_process_memory: u64,
}

/// Totals by name, wide enough that the order of adding can never matter.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[schema(value_type = BTreeMap<String, i64>)]
pub struct Counters(pub BTreeMap<String, i128>);

impl Manifest {
    /// A module that has declared nothing.
    pub fn new(kind: ModuleKind) -> Manifest {
        Manifest { kind, functions: BTreeSet::new(), combiner: None, order: None, reducers: None }
    }

    /// Takes one record from a module's `describe`.
    pub fn declare(&mut self, key: &str, value: &str) -> Option<()> {
        match key {
            "function" => _ = self.functions.insert(Function::from_str(value, false).ok()?),
            "input" if value == "rows" => self.kind = ModuleKind::Rows,
            "input" if value == "stream" => self.kind = ModuleKind::Stream,
            "combiner" => self.combiner = Some(Native::from_str(value, false).ok()?),
            "order" => self.order = Some(value.parse().ok()?),
            "reducers" => self.reducers = Some(value.parse().ok()?),
            _ => return None,
        }
        Some(())
    }
}

impl Part {
    /// The output that holds the records which were passed over. No tenant can name one so, and no job takes it for input.
    pub const SKIPPED: &str = "_skipped";
    /// The most named outputs that one task may write.
    pub const MAX_NAMED_OUTPUTS: usize = 256;

    /// The most columns that an output may be partitioned by.
    pub const MAX_PARTITION_KEYS: usize = 8;

    /// Whether an executor may ask for a part in this folder.
    pub fn is_folder(path: &str) -> bool {
        let is_name = |name: &str| {
            let is_plain = name.chars().all(|c| c.is_alphanumeric() || "-_.=%".contains(c));
            is_plain && (1..256).contains(&name.len()) && !name.starts_with(['.', '_']) && !name.starts_with("part-")
        };
        let is_shallow = path.split('/').count() <= 1 + Part::MAX_PARTITION_KEYS;
        path.is_empty() || path == Part::SKIPPED || is_shallow && path.split('/').all(is_name)
    }

    /// Refuses a name that could not be a plain folder beside the parts.
    pub fn check_output_name(name: &str) -> Result<(), Cause> {
        if wasmill_abi::is_output_name(name) {
            return Ok(());
        }
        Err(Cause::OutputName(name.chars().take(140).collect()))
    }
}

impl Usage {
    /// Adds another task's usage.
    pub fn add(&mut self, other: &Usage) {
        for (total, more) in [
            (&mut self.input_records, other.input_records),
            (&mut self.input_bytes, other.input_bytes),
            (&mut self.skipped_records, other.skipped_records),
            (&mut self.emitted_records, other.emitted_records),
            (&mut self.reduced_keys, other.reduced_keys),
            (&mut self.shuffle_records, other.shuffle_records),
            (&mut self.shuffle_bytes, other.shuffle_bytes),
            (&mut self.spilled_bytes, other.spilled_bytes),
            (&mut self.output_records, other.output_records),
            (&mut self.output_bytes, other.output_bytes),
            (&mut self.fuel, other.fuel),
        ] {
            *total = total.saturating_add(more);
        }
        self.peak_guest_memory = self.peak_guest_memory.max(other.peak_guest_memory);
        self.peak_process_memory = self.peak_process_memory.max(other.peak_process_memory);
    }
}

impl Counters {
    const MAX_NAME_BYTES: usize = 256;

    /// Adds to a counter, of which there may be `limit`.
    pub fn add(&mut self, name: &str, amount: i128, limit: u32) -> Result<(), Cause> {
        if let Some(total) = self.0.get_mut(name) {
            *total = total.saturating_add(amount);
        } else if name.len() > Counters::MAX_NAME_BYTES {
            return Err(Cause::CounterName);
        } else if self.0.len() >= limit as usize {
            return Err(Cause::Counters(limit));
        } else {
            self.0.insert(name.to_owned(), amount);
        }
        Ok(())
    }
}
