//! The description of a task, which names all that the task can observe.

use std::collections::BTreeMap;
use std::fmt;
use std::ops::Range;
use std::sync::Arc;

use clap::ValueEnum;
use serde::{Deserialize, Serialize};
use wasmill_model::format::{Reading, Writing};
use wasmill_model::{BString, Blob, Hash, JobId, Language, Size};

use crate::hadoop::Rules;
use crate::{Limits, Split};

/// Goes up with any change that could alter a task's bytes or fuel.
pub const ENGINE_VERSION: u32 = 1;

/// A pure function of these fields: wherever and however often it runs, it writes the same bytes.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Task {
    /// What it has in common with the other tasks of its stage.
    pub settings: Arc<Settings>,
    /// What it may use.
    pub limits: Limits,
    /// What it does.
    pub work: Work,
}

/// What the tasks of a stage have in common.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Settings {
    /// [`ENGINE_VERSION`].
    pub engine: u32,
    /// The job's parameters.
    pub params: BTreeMap<String, String>,
    /// The files that guests can read.
    pub side_files: Vec<SideFile>,
    /// The job's `--seed`.
    pub seed: u64,
    /// Where the clock starts, in nanoseconds since 1970.
    pub time: u64,
    /// How many records the map may fail on and pass over.
    pub skip_bad_records: u32,
    /// How input files become records.
    pub reading: Reading,
    /// How records become parts.
    pub writing: Writing,
    /// Where batches end and buffers spill.
    pub buffers: Buffers,
    /// Present for a Hadoop Streaming job.
    pub hadoop: Option<Rules>,
    /// The job's number, if its guests are told it. They can find it only in their environment.
    pub job: Option<JobId>,
}

/// The engine's own sizes. They shape float sums, so they belong to the task and not to the host.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Buffers {
    /// Bytes of records in one batch.
    pub batch: usize,
    /// The load that a map combines at once.
    pub combine: usize,
    /// The load that a map holds before it writes a run of its segment.
    pub spill: usize,
    /// The load that a reduce sorts in memory.
    pub sort: usize,
}

/// A file or a folder that guests can read.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct SideFile {
    /// What the guest calls it.
    pub name: String,
    /// Its content.
    pub blob: Blob,
    /// Whether it is to be unpacked.
    pub is_archive: bool,
}

/// The kinds of task.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Work {
    /// Compiles a module and asks what it offers.
    Inspect(Program),
    /// Unpacks the side files, to learn their size.
    Unpack,
    /// Finds where these stretches of CSV, or these Parquet files, can be cut.
    Survey(Vec<Split>),
    /// Reads a file from its start, and leaves it in a segment, as pieces that maps can read apart.
    Decode {
        /// All of the file.
        split: Split,
        /// A piece ends with the record that reaches a multiple of so many bytes.
        piece: u64,
    },
    /// Maps a little of the input, to choose the key ranges of a total order.
    Sample {
        /// The job's map.
        map: Program,
        /// What to read.
        splits: Vec<Split>,
        /// How many ranges to aim for.
        buckets: u32,
    },
    /// Maps some input.
    Map {
        /// The job's map. Without one, Hadoop's `cat` stands in.
        map: Option<Program>,
        /// What to read, in order.
        splits: Vec<Split>,
        /// The number that Hadoop's mapper of the first split is told it has. In other jobs it is 0.
        first: u32,
        /// How to write a segment. Without this the task writes a part.
        shuffle: Option<Arc<Shuffle>>,
    },
    /// Sorts some buckets of every map's segment, and writes a part.
    Reduce(Reduce),
}

/// The work of a reduce task.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Reduce {
    /// The job's reduce. Without one, records are written as they are.
    pub program: Option<Program>,
    /// The combiner whose work is to be finished.
    pub native: Option<Native>,
    /// The hashes of the map tasks, in order.
    pub segments: Arc<[Hash]>,
    /// Which buckets.
    pub buckets: Range<u32>,
    /// Whether each bucket can be sorted alone, as when their keys do not interleave.
    pub bucket_by_bucket: bool,
}

/// A module, or an interpreter and its script.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Program {
    /// Its code.
    pub module: Blob,
    /// How it takes and gives records, once it has been inspected.
    pub kind: ModuleKind,
    /// Its arguments, after its own name. An interpreter's first is the side file that is its script.
    pub args: Arc<[String]>,
    /// Present if the module is the grid's own interpreter.
    pub language: Option<Language>,
}

/// How a module takes and gives records.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum ModuleKind {
    /// In batches, by the ABI.
    Sdk,
    /// The same, and its map takes rows.
    Rows,
    /// As lines, on standard input and output.
    Stream,
}

/// What a guest can be asked to do. An SDK module exports each by this name.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, ValueEnum, Serialize, Deserialize, utoipa::ToSchema)]
#[serde(rename_all = "lowercase")]
#[allow(missing_docs, reason = "see docs/abi.md")]
pub enum Function {
    Describe,
    Map,
    Combine,
    Reduce,
    Partition,
}

/// How a map's records become a segment.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Shuffle {
    /// What shrinks them.
    pub combiner: Option<Combiner>,
    /// What chooses their buckets.
    pub partitioning: Partitioning,
}

/// What shrinks a map's output.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Combiner {
    /// The host.
    Native(Native),
    /// The tenant's function.
    Guest(Program),
    /// Hadoop's `aggregate`.
    Aggregate,
}

/// The combiners that the host runs.
#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum, Serialize, Deserialize)]
#[allow(missing_docs, reason = "the names say it")]
pub enum Native {
    Sum,
    Count,
    Min,
    Max,
}

/// What chooses a key's bucket.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Partitioning {
    /// The key's hash, among so many buckets.
    Hash(u32),
    /// The number of these rising boundaries that are at or below the key.
    Ranges(Vec<BString>),
    /// The tenant's function, among so many buckets.
    Guest(Program, u32),
    /// Hadoop's hash, among so many buckets.
    Hadoop(u32),
}

impl Task {
    /// The task's name, and its segment's.
    pub fn hash(&self) -> Hash {
        blake3::hash(&postcard::to_stdvec(self).expect("a task is plain data"))
    }

    /// The input that it reads.
    pub fn splits(&self) -> &[Split] {
        match &self.work {
            Work::Sample { splits, .. } | Work::Map { splits, .. } | Work::Survey(splits) => splits,
            Work::Decode { split, .. } => std::slice::from_ref(split),
            Work::Inspect(_) | Work::Unpack | Work::Reduce(_) => &[],
        }
    }

    /// The segments that it reads, each by its task's place and hash, at the index that its executor asks for it by.
    pub fn segment(&self, index: usize) -> Option<(u32, Hash)> {
        match &self.work {
            Work::Reduce(reduce) => Some((index as u32, *reduce.segments.get(index)?)),
            _ => Some(self.splits().get(index)?.decoded.as_ref()?.task),
        }
    }

    /// Whether it reads any.
    pub fn reads_segments(&self) -> bool {
        matches!(self.work, Work::Reduce(_)) || self.splits().iter().any(|split| split.decoded.is_some())
    }

    /// The one of its programs whose module this is.
    pub fn program(&self, module: Hash) -> Option<&Program> {
        self.work.programs().into_iter().find(|program| program.module.hash == module)
    }
}

impl Program {
    /// A tenant's module, with no arguments.
    pub fn new(module: Blob) -> Program {
        Program { module, kind: ModuleKind::Sdk, args: Arc::default(), language: None }
    }
}

impl Work {
    /// The programs that it may run.
    pub fn programs(&self) -> Vec<&Program> {
        match self {
            Work::Unpack | Work::Survey(_) | Work::Decode { .. } => vec![],
            Work::Inspect(program) | Work::Sample { map: program, .. } => vec![program],
            Work::Map { map, shuffle, .. } => shuffle.iter().flat_map(|it| it.programs()).chain(map).collect(),
            Work::Reduce(reduce) => reduce.program.iter().collect(),
        }
    }

    /// How many instances of its main module it starts. A stream mapper needs one for each file.
    pub(crate) fn starts(&self) -> u64 {
        match self {
            Work::Sample { map, splits, .. } | Work::Map { map: Some(map), splits, .. }
                if map.kind == ModuleKind::Stream =>
            {
                splits.chunk_by(|a, b| a.file == b.file).count() as u64
            }
            _ => 1,
        }
    }
}

impl Buffers {
    /// A record's load is its bytes and this, which stands for its place in an index.
    pub const LOAD_PER_RECORD: usize = 16;

    /// What the engine usually needs beside its guests' memory.
    pub fn working_memory(self) -> Size {
        Size((2 * self.sort.max(self.combine + self.spill)) as u64)
    }
}

impl Default for Buffers {
    fn default() -> Self {
        Buffers { batch: 128 << 10, combine: 16 << 20, spill: 32 << 20, sort: 128 << 20 }
    }
}

impl Shuffle {
    fn programs(&self) -> impl Iterator<Item = &Program> {
        let combiner = if let Some(Combiner::Guest(program)) = &self.combiner { Some(program) } else { None };
        let partitioner = if let Partitioning::Guest(program, _) = &self.partitioning { Some(program) } else { None };
        combiner.into_iter().chain(partitioner)
    }
}

impl Partitioning {
    /// The number of buckets.
    pub fn buckets(&self) -> u32 {
        match self {
            Partitioning::Hash(buckets) | Partitioning::Guest(_, buckets) | Partitioning::Hadoop(buckets) => *buckets,
            Partitioning::Ranges(boundaries) => boundaries.len() as u32 + 1,
        }
    }
}

impl fmt::Display for Function {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write_name(self, f)
    }
}

impl fmt::Display for Native {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write_name(self, f)
    }
}

pub(crate) fn write_name(value: &impl ValueEnum, f: &mut fmt::Formatter<'_>) -> fmt::Result {
    value.to_possible_value().map_or(Ok(()), |value| f.write_str(value.get_name()))
}
