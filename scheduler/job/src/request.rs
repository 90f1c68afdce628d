//! A job as its user states it: one type for flags, TOML and JSON.

use std::marker::PhantomData;
use std::num::NonZero;
use std::path::PathBuf;

use clap::Args;
use serde::de::{self, IntoDeserializer};
use serde::{Deserialize, Deserializer, Serialize};
use wasmill_model::Size;
use wasmill_model::format::{Charset, Compression, Condition, Delimiter, Format, Mark, OutputFormat, Schema};

use crate::hadoop::{Command, Streaming};
use crate::options::params_as_table;
use crate::{Ceilings, CombinerChoice, Fraction, Fuel, LimitOverrides, Moment, Order, Param, SideFileRequest, Timeout};

/// A job.
#[derive(Args, Clone, Debug, Default, PartialEq, Serialize, Deserialize, utoipa::ToSchema)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
pub struct Job {
    /// The job: a .wasm, .py or .js file, a .zip from `wasmill bundle`, or a .toml file of these settings
    #[arg(value_name = "MODULE")]
    #[schema(value_type = Option<String>)]
    pub module: Option<PathBuf>,

    /// A file, folder or quoted glob to read; repeat it for more
    #[arg(long, short, value_name = "PATH")]
    #[serde(deserialize_with = "one_or_many")]
    #[schema(value_type = Vec<String>)]
    pub input: Vec<PathBuf>,

    /// The folder to write, which appears only when the job succeeds
    #[arg(long, short, value_name = "PATH")]
    #[schema(value_type = Option<String>)]
    pub output: Option<PathBuf>,

    /// Replace the output if it exists
    #[arg(long)]
    pub overwrite: bool,

    /// Read only this share of each input, for a trial run
    #[arg(long, value_name = "PERCENT")]
    #[schema(value_type = Option<String>)]
    pub sample: Option<Fraction>,

    /// Pass over up to so many records that cannot be read or that an SDK module's map fails on, and save them in _skipped
    #[arg(long, value_name = "N")]
    pub skip_bad_records: Option<u32>,

    /// Run at most so many map tasks at once
    #[arg(long, value_name = "N")]
    #[schema(value_type = Option<u32>, minimum = 1)]
    pub max_maps: Option<NonZero<u32>>,

    /// Run at most so many reduce tasks at once
    #[arg(long, value_name = "N")]
    #[schema(value_type = Option<u32>, minimum = 1)]
    pub max_reduces: Option<NonZero<u32>>,

    /// How to read the input: one for all, or one for each --input [default: lines]
    #[arg(long, short, ignore_case = true, value_delimiter = ',', help_heading = READING)]
    #[serde(deserialize_with = "one_or_many")]
    #[schema(value_type = Vec<String>)]
    pub format: Vec<Format>,

    /// Read only these fields, with commas between
    #[arg(long, value_name = "NAMES", value_delimiter = ',', help_heading = READING)]
    pub columns: Vec<String>,

    /// Read only the KEY=VALUE folders that pass a test, such as 'year>=2030'; may be repeated
    #[arg(long = "where", value_name = "TEST", help_heading = READING)]
    #[serde(rename = "where", deserialize_with = "one_or_many")]
    #[schema(value_type = Vec<String>)]
    pub conditions: Vec<Condition>,

    /// The encoding of text, such as windows-1252 [default: UTF-8, or what a byte order mark says]
    #[arg(long, value_name = "NAME", help_heading = READING)]
    #[schema(value_type = Option<String>)]
    pub encoding: Option<Charset>,

    /// What ends a record of --format lines, such as '\n\n' or '\0' [default: a line end]
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true, help_heading = READING)]
    #[schema(value_type = Option<String>)]
    pub delimiter: Option<Delimiter>,

    /// The bytes in each record of --format fixed
    #[arg(long, value_name = "N", help_heading = READING)]
    #[schema(value_type = Option<u32>, minimum = 1)]
    pub record_length: Option<NonZero<u32>>,

    /// What lies between CSV's fields [default: what each file has]
    #[arg(long, value_name = "CHARACTER", help_heading = READING)]
    #[schema(value_type = Option<String>)]
    pub separator: Option<Mark>,

    /// What CSV's fields are quoted with, or none [default: "]
    #[arg(long, value_name = "CHARACTER", help_heading = READING)]
    #[schema(value_type = Option<String>)]
    pub quote: Option<Mark>,

    /// The names of the columns, for CSV that has no header
    #[arg(long, value_name = "NAMES", value_delimiter = ',', help_heading = READING)]
    pub header: Vec<String>,

    /// Pass over so many lines above each CSV file's header
    #[arg(long, value_name = "N", help_heading = READING)]
    pub skip_lines: Option<u32>,

    /// What the parts hold [default: lines]
    #[arg(long, value_name = "FORMAT", ignore_case = true, help_heading = WRITING)]
    #[schema(value_type = Option<String>)]
    pub output_format: Option<OutputFormat>,

    /// The output's columns, such as user:string,clicks:int64. Parquet needs them, with types: string, binary, bool, int32,
    /// int64, uint64, float32, float64, decimal(9,2), date, timestamp, timestamptz, or one of those and []
    #[arg(long, value_name = "COLUMNS", help_heading = WRITING)]
    #[schema(value_type = Option<String>)]
    pub schema: Option<Schema>,

    /// Compress the parts [default: only Parquet, with Snappy, and records]
    #[arg(long, value_name = "CODEC", ignore_case = true, help_heading = WRITING)]
    #[schema(value_type = Option<String>)]
    pub compress: Option<Compression>,

    /// Put each record in KEY=VALUE folders, by these of its columns
    #[arg(long, value_name = "NAMES", value_delimiter = ',', help_heading = WRITING)]
    #[serde(deserialize_with = "one_or_many")]
    pub partition_by: Vec<String>,

    /// The queue to run in [default: the one that you are mapped to]
    #[arg(long, short, value_name = "NAME", help_heading = "On a grid")]
    pub queue: Option<String>,

    /// Of your jobs in a queue, those with a larger one go first [default: the queue's, or 0]
    #[arg(long, value_name = "N", allow_negative_numbers = true, help_heading = "On a grid")]
    pub priority: Option<i32>,

    /// The group of machines to run on, if the queue may use it
    #[arg(long, value_name = "NAME", help_heading = "On a grid")]
    pub node_group: Option<String>,

    /// A user or a group that may see the job, with its logs and counters; may be repeated
    #[arg(long, value_name = "NAME", value_delimiter = ',', help_heading = "On a grid")]
    pub share: Vec<String>,

    /// A label to find the job by, on a grid
    #[arg(long, value_name = "NAME=VALUE", help_heading = "On a grid")]
    #[serde(with = "params_as_table")]
    #[schema(value_type = std::collections::BTreeMap<String, String>, default = json!({}))]
    pub label: Vec<Param>,

    /// Never run a second copy of a task that falls behind
    #[arg(long, help_heading = "On a grid")]
    pub no_speculation: bool,

    /// The module that maps, in place of MODULE
    #[arg(long, value_name = "MODULE", help_heading = "Functions")]
    #[schema(value_type = Option<String>)]
    pub mapper: Option<PathBuf>,

    /// sum, count, min, max, none, or the module that combines
    #[arg(long, value_name = "COMBINER", help_heading = "Functions")]
    #[schema(value_type = Option<String>)]
    pub combiner: Option<CombinerChoice>,

    /// The module that reduces, in place of MODULE
    #[arg(long, value_name = "MODULE", help_heading = "Functions")]
    #[schema(value_type = Option<String>)]
    pub reducer: Option<PathBuf>,

    /// The number of parts; 0 skips the shuffle and keeps the input's order [default: by size]
    #[arg(long, value_name = "N", help_heading = "Functions")]
    pub reducers: Option<u32>,

    /// The order of the output [default: the module's, or else key]
    #[arg(long, ignore_case = true, help_heading = "Functions")]
    #[schema(value_type = Option<String>)]
    pub order: Option<Order>,

    /// A flag or a property of Hadoop Streaming, whose rules the job then follows; `wasmill streaming` sets these
    #[arg(long, value_name = "NAME=VALUE", help_heading = "Functions")]
    #[serde(with = "params_as_table")]
    #[schema(value_type = std::collections::BTreeMap<String, String>, default = json!({}))]
    pub hadoop: Vec<Param>,

    /// A parameter, which the module sees as an environment variable
    #[arg(long, value_name = "NAME=VALUE", help_heading = "What the module sees")]
    #[serde(with = "params_as_table")]
    #[schema(value_type = std::collections::BTreeMap<String, String>, default = json!({}))]
    pub param: Vec<Param>,

    /// A read-only side file, written [map:|reduce:]PATH[#NAME]
    #[arg(long, value_name = "PATH", help_heading = "What the module sees")]
    #[schema(value_type = Vec<String>)]
    pub file: Vec<SideFileRequest>,

    /// A .zip, .tar or .tar.gz to unpack as a read-only folder, written as --file is
    #[arg(long, value_name = "PATH", help_heading = "What the module sees")]
    #[schema(value_type = Vec<String>)]
    pub archive: Vec<SideFileRequest>,

    /// Changes the random numbers [default: 0]
    #[arg(long, value_name = "N", help_heading = "What the module sees")]
    pub seed: Option<u64>,

    /// Where the clock starts: 2030-01-31, 2030-01-31T12:00:00Z or Unix seconds [default: now]
    #[arg(long, help_heading = "What the module sees")]
    #[schema(value_type = Option<String>)]
    pub time: Option<Moment>,

    /// Fuel, about one unit an instruction: 5e9, or 5G
    #[arg(long, value_name = "N", help_heading = LIMITS)]
    #[schema(value_type = Option<String>)]
    pub fuel: Option<Fuel>,

    /// The module's memory
    #[arg(long, value_name = "SIZE", help_heading = LIMITS)]
    #[schema(value_type = Option<String>)]
    pub memory: Option<Size>,

    /// Real time: 90s, 10m, 2h
    #[arg(long, value_name = "TIME", help_heading = LIMITS)]
    #[schema(value_type = Option<String>)]
    pub timeout: Option<Timeout>,

    /// Input, once it is decompressed
    #[arg(long, value_name = "SIZE", help_heading = LIMITS)]
    #[schema(value_type = Option<String>)]
    pub max_decoded: Option<Size>,

    /// Output written
    #[arg(long, value_name = "SIZE", help_heading = LIMITS)]
    #[schema(value_type = Option<String>)]
    pub max_output: Option<Size>,

    /// Disk used for the shuffle, or for unpacked archives
    #[arg(long, value_name = "SIZE", help_heading = LIMITS)]
    #[schema(value_type = Option<String>)]
    pub max_scratch: Option<Size>,

    /// Log kept
    #[arg(long, value_name = "SIZE", help_heading = LIMITS)]
    #[schema(value_type = Option<String>)]
    pub max_log: Option<Size>,

    /// Different counters, in the whole job
    #[arg(long, value_name = "N", help_heading = LIMITS)]
    pub max_counters: Option<u32>,
}

const READING: &str = "Reading";
const WRITING: &str = "Writing";
const LIMITS: &str = "Limits of each task (the defaults grow with its input)";

impl Job {
    /// The limits that the job sets for itself, within those of its queue.
    pub fn limits(&self, ceilings: Ceilings) -> LimitOverrides {
        let Job { fuel, memory, timeout, max_decoded, max_output, max_scratch, max_log, max_counters, .. } = *self;
        LimitOverrides { fuel, memory, timeout, max_decoded, max_output, max_scratch, max_log, max_counters, ceilings }
    }

    /// The languages of those of its modules that are scripts.
    pub fn languages(&self) -> std::collections::BTreeSet<wasmill_model::Language> {
        let is_python = |command: &&Command| matches!(command, Command::Python(_));
        let has_python = Streaming::of(self).is_ok_and(|it| it.is_some_and(|it| it.commands().iter().any(is_python)));
        let mut job = self.clone();
        let of_modules = job.modules_mut().filter_map(|path| wasmill_model::Language::of(path));
        of_modules.chain(has_python.then_some(wasmill_model::Language::Python)).collect()
    }

    /// The value of a key of its `hadoop` table.
    pub fn hadoop(&self, key: &str) -> Option<&str> {
        self.hadoop.iter().rfind(|it| it.name == key).map(|it| &*it.value)
    }

    /// The paths of its modules.
    pub fn modules_mut(&mut self) -> impl Iterator<Item = &mut PathBuf> {
        let count = self.file.len() + self.archive.len();
        let mut paths = Vec::from_iter(self.programs_mut());
        paths.truncate(paths.len() - count);
        paths.into_iter()
    }

    /// The paths of its modules, and then of its side files.
    pub fn programs_mut(&mut self) -> impl Iterator<Item = &mut PathBuf> {
        let combiner = match &mut self.combiner {
            Some(CombinerChoice::Module(path)) => Some(path),
            _ => None,
        };
        let modules = [self.module.as_mut(), self.mapper.as_mut(), self.reducer.as_mut(), combiner];
        modules.into_iter().flatten().chain(self.file.iter_mut().chain(&mut self.archive).map(|side| &mut side.path))
    }

    /// The paths of its inputs and its output.
    pub fn data_mut(&mut self) -> impl Iterator<Item = &mut PathBuf> {
        self.input.iter_mut().chain(&mut self.output)
    }
}

fn one_or_many<'de, T: Deserialize<'de>, D: Deserializer<'de>>(from: D) -> Result<Vec<T>, D::Error> {
    struct Either<T>(PhantomData<T>);
    impl<'de, T: Deserialize<'de>> de::Visitor<'de> for Either<T> {
        type Value = Vec<T>;

        fn expecting(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
            f.write_str("a string or a list of them")
        }

        fn visit_str<E: de::Error>(self, one: &str) -> Result<Vec<T>, E> {
            T::deserialize(one.into_deserializer()).map(|one| vec![one])
        }

        fn visit_seq<A: de::SeqAccess<'de>>(self, many: A) -> Result<Vec<T>, A::Error> {
            Vec::deserialize(de::value::SeqAccessDeserializer::new(many))
        }
    }
    from.deserialize_any(Either(PhantomData))
}

#[cfg(test)]
mod tests {
    use clap::Parser;

    use super::*;

    #[derive(Parser)]
    struct Flags {
        #[command(flatten)]
        job: Job,
    }

    #[test]
    fn flags_and_files_state_the_same_job() {
        let flags = "run job.wasm -i a -i b -o c --sample 2.5% --combiner sum --order total --param n=3 --param s=a=b \
                     --file map:x.txt#y --time 2030-01-31 --fuel 5G --memory 1.5GiB --timeout 90 --max-log 1000 \
                     --format CSV --where year>=2030 --separator \\t --encoding latin-1 --schema a:int,b --compress gz";
        let file = r#"
            module = "job.wasm"
            input = ["a", "b"]
            output = "c"
            sample = "2.5%"
            combiner = "sum"
            order = "TOTAL"
            param = { n = 3, s = "a=b" }
            file = ["map:x.txt#y"]
            time = "2030-01-31T00:00:00Z"
            fuel = 5e9
            memory = "1536 MiB"
            timeout = "1m 30s"
            max-log = 1000
            format = "csv"
            where = "year>=2030"
            separator = "\t"
            encoding = "cp1252"
            schema = "a:int64, b"
            compress = "gzip"
        "#;
        let job = Flags::parse_from(flags.split_whitespace()).job;
        assert_eq!(toml::from_str::<Job>(file).unwrap(), job);
        assert_eq!(toml::from_str::<Job>(&toml::to_string(&job).unwrap()).unwrap(), job);
    }

    #[test]
    fn an_unknown_setting_is_refused() {
        assert!(toml::from_str::<Job>("reduces = 3").unwrap_err().to_string().contains("unknown field `reduces`"));
    }
}
