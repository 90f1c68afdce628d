//! A job as its user states it: one type for flags, TOML and JSON.

use std::num::NonZero;
use std::path::PathBuf;

use clap::Args;
use serde::{Deserialize, Deserializer, Serialize};
use wasmill_model::Size;

use crate::options::params_as_table;
use crate::{Ceilings, CombinerChoice, Fraction, Fuel, LimitOverrides, Moment, Order, Param, SideFileRequest, Timeout};

/// A job.
#[derive(Args, Clone, Debug, Default, PartialEq, Serialize, Deserialize, utoipa::ToSchema)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
pub struct Job {
    /// The job's WebAssembly module, or a .toml file of these settings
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

    /// Pass over up to so many records that an SDK module's map fails on, and save them in _skipped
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

const LIMITS: &str = "Limits of each task (the defaults grow with its input)";

impl Job {
    /// The limits that the job sets for itself, within those of its queue.
    pub fn limits(&self, ceilings: Ceilings) -> LimitOverrides {
        let Job { fuel, memory, timeout, max_output, max_scratch, max_log, max_counters, .. } = *self;
        LimitOverrides { fuel, memory, timeout, max_output, max_scratch, max_log, max_counters, ceilings }
    }

    /// The paths of its modules and side files.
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

fn one_or_many<'de, D: Deserializer<'de>>(from: D) -> Result<Vec<PathBuf>, D::Error> {
    #[derive(Deserialize)]
    #[serde(untagged, expecting = "expected a path or a list of paths")]
    enum Paths {
        One(PathBuf),
        Many(Vec<PathBuf>),
    }
    Paths::deserialize(from).map(|paths| match paths {
        Paths::One(path) => vec![path],
        Paths::Many(paths) => paths,
    })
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
                     --file map:x.txt#y --time 2030-01-31 --fuel 5G --memory 1.5GiB --timeout 90 --max-log 1000";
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
