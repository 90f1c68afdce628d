//! What a job's `[hadoop]` table means. A job that has one runs by Hadoop Streaming's rules, and not by ours.

mod command;
mod fields;

use std::collections::BTreeMap;
use std::str::FromStr;

pub use command::Command;
pub use fields::{KeyFields, KeySpec};
use serde::{Deserialize, Serialize};
use wasmill_model::BString;
use wasmill_model::format::{Format, HadoopOutput, Writables};

use crate::{Function, Job};

/// The properties that say how each of the four pipes is framed.
pub const FRAMINGS: [&str; 4] =
    ["stream.map.input", "stream.map.output", "stream.reduce.input", "stream.reduce.output"];

/// The table's other keys: flags of Hadoop's, and then properties.
pub const KEYS: [&str; 22] = [
    "mapper",
    "combiner",
    "reducer",
    "inputformat",
    "partitioner",
    "lazyOutput",
    "mapreduce.input.fileinputformat.split.minsize",
    "mapreduce.input.keyvaluelinerecordreader.key.value.separator",
    "mapreduce.job.maps",
    "mapreduce.job.output.key.comparator.class",
    "mapreduce.map.output.key.field.separator",
    "mapreduce.output.textoutputformat.separator",
    "mapreduce.partition.keycomparator.options",
    "mapreduce.partition.keypartitioner.options",
    "num.key.fields.for.partition",
    "stream.map.input.field.separator",
    "stream.map.input.ignoreKey",
    "stream.map.output.field.separator",
    "stream.num.map.output.key.fields",
    "stream.num.reduce.output.key.fields",
    "stream.reduce.input.field.separator",
    "stream.reduce.output.field.separator",
];

/// Each is written for every record, and nobody pays fuel for that.
const MAX_SEPARATOR_BYTES: usize = 256;

/// The table, understood.
#[derive(Clone, Debug)]
pub struct Streaming {
    /// What maps.
    pub mapper: Command,
    /// What combines.
    pub combiner: Command,
    /// What reduces.
    pub reducer: Command,
    /// How many parts. With 0 the job is map-only.
    pub reducers: u32,
    /// How many splits to aim for.
    pub maps: u64,
    /// The fewest bytes in a split.
    pub least_split: u64,
    /// What its tasks need to know.
    pub rules: Rules,
    /// How its parts are written.
    pub output: HadoopOutput,
}

/// How records pass from one program to the next.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Rules {
    /// What the input gives the mapper.
    pub input: Writables,
    /// Of the mapper, the combiner and the reducer.
    pipes: [Pipe; 3],
    /// The fields that choose a key's part. Without them, all of it does.
    pub partitioner: Option<KeyFields>,
    /// The fields that keys are sorted by, before their bytes.
    pub comparator: Option<KeyFields>,
    /// What reduces, if no program does.
    pub builtin: Option<Builtin>,
}

/// The reducers that the host runs.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[allow(missing_docs, reason = "see `Command`")]
pub enum Builtin {
    Cat,
    Aggregate,
}

/// How records are framed on a program's standard input and output.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[allow(missing_docs, reason = "the names say it")]
pub struct Pipe {
    pub input: Framing,
    pub output: Framing,
}

/// How one record is framed.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Framing {
    /// As a line.
    Text {
        /// What lies between the key and the value.
        separator: BString,
        /// In what a program writes, the key ends at this many separators.
        key_fields: u32,
    },
    /// As a line that is all key.
    KeyOnly,
    /// With a big-endian `u32` of its length before the key, and another before the value.
    RawBytes,
}

struct Table<'a>(BTreeMap<&'a str, &'a str>);

impl Streaming {
    /// `None` for a job that has no such table. The error says what to change.
    pub fn of(job: &Job) -> Result<Option<Streaming>, String> {
        if job.hadoop.is_empty() {
            return Ok(None);
        }
        refuse_our_settings(job)?;
        let table = Table::new(job)?;
        let command = |role| table.parse(role).map(|given| given.unwrap_or(Command::Identity));
        let (mapper, mut combiner, mut reducer) = (command("mapper")?, command("combiner")?, command("reducer")?);
        let reducers = job.reducers.unwrap_or(1);
        if reducers == 0 {
            (combiner, reducer) = (Command::Identity, Command::Identity);
        } else if reducer == Command::Aggregate {
            combiner = Command::Aggregate;
        }
        if mapper == Command::Aggregate || combiner == Command::Aggregate && reducer != Command::Aggregate {
            return Err("aggregate can only be the reducer, and then it combines too".into());
        }
        let (mut map, reduce) = (table.pipe("map")?, table.pipe("reduce")?);
        let input = table.input(&map.input, job)?;
        let is_shuffle_raw = map.output == Framing::RawBytes;
        let is_output_raw = if reducer.has_pipes() { reduce.output == Framing::RawBytes } else { is_shuffle_raw };
        if (reducer.has_pipes() || combiner.has_pipes()) && is_shuffle_raw != (reduce.input == Framing::RawBytes) {
            return Err("stream.map.output and stream.reduce.input must both be rawbytes, or neither".into());
        }
        let (partitioner, comparator) = (table.partitioner()?, table.comparator()?);
        if is_shuffle_raw && (partitioner.is_some() || comparator.is_some() || reducer == Command::Aggregate) {
            return Err("keys in rawbytes have no fields, for a partitioner, a comparator or aggregate".into());
        }
        let combine = Pipe { input: reduce.input.clone(), output: combiners_output(&map.output, &reduce.output) };
        if mapper == Command::Identity && input.has_key {
            // This framing changes no record.
            map = Pipe { input: Framing::RawBytes, output: Framing::RawBytes };
        }
        let builtin = match reducer {
            Command::Aggregate => Some(Builtin::Aggregate),
            Command::Cat => Some(Builtin::Cat),
            _ => None,
        };
        let output = HadoopOutput {
            separator: table.separator("mapreduce.output.textoutputformat.separator", 0)?,
            is_binary: is_output_raw,
            is_lazy: table.flag("lazyOutput")?.unwrap_or(false),
        };
        Ok(Some(Streaming {
            mapper,
            combiner,
            reducer,
            reducers,
            maps: table.number("mapreduce.job.maps")?.unwrap_or(2).max(1),
            least_split: table.number("mapreduce.input.fileinputformat.split.minsize")?.unwrap_or(0),
            rules: Rules { input, pipes: [map, combine, reduce], partitioner, comparator, builtin },
            output,
        }))
    }

    /// The mapper, the combiner and the reducer.
    pub fn commands(&self) -> [&Command; 3] {
        [&self.mapper, &self.combiner, &self.reducer]
    }
}

impl Rules {
    /// That of the program in this role.
    pub fn pipe(&self, function: Function) -> &Pipe {
        match function {
            Function::Combine => &self.pipes[1],
            Function::Reduce => &self.pipes[2],
            _ => &self.pipes[0],
        }
    }
}

/// The name of a property in a program's environment.
pub fn variable(property: &str) -> String {
    property.replace(|c: char| !c.is_ascii_alphanumeric(), "_")
}

/// The name of one of Hadoop's own classes without its package. Any other stays as it is.
pub fn class(name: &str) -> &str {
    let name = name.trim();
    name.rsplit_once('.').filter(|_| name.starts_with("org.apache.hadoop.")).map_or(name, |(_, own)| own)
}

fn refuse_our_settings(job: &Job) -> Result<(), String> {
    let ours = [
        (job.module.is_some(), "module"),
        (job.mapper.is_some(), "mapper"),
        (job.combiner.is_some(), "combiner"),
        (job.reducer.is_some(), "reducer"),
        (job.order.is_some(), "order"),
        (job.skip_bad_records.is_some(), "skip-bad-records"),
        (!job.partition_by.is_empty(), "partition-by"),
    ];
    ours.iter().find(|(is_given, _)| *is_given).map_or(Ok(()), |(_, name)| {
        Err(format!("a Hadoop Streaming job has its programs and its order in `hadoop`, and takes no `{name}`"))
    })
}

/// A combiner writes as a reducer does, but its keys must end where the mapper's did or they would not meet again.
fn combiners_output(map: &Framing, reduce: &Framing) -> Framing {
    match (map, reduce) {
        (Framing::Text { separator: ours, .. }, Framing::Text { separator, .. }) if ours != separator => reduce.clone(),
        _ => map.clone(),
    }
}

impl<'a> Table<'a> {
    fn new(job: &'a Job) -> Result<Self, String> {
        let table = BTreeMap::from_iter(job.hadoop.iter().map(|it| (&*it.name, &*it.value)));
        match table.keys().find(|name| !KEYS.contains(name) && !FRAMINGS.contains(name)) {
            Some(name) => Err(format!(
                "`hadoop` has no key {name:?}; `wasmill streaming --print-job` shows where each property goes"
            )),
            None => Ok(Table(table)),
        }
    }

    fn parse<T: FromStr<Err = String>>(&self, key: &str) -> Result<Option<T>, String> {
        self.0
            .get(key)
            .map(|text| text.parse().map_err(|cause| format!("{key} {:?}: {cause}", format!("{text:.200}"))))
            .transpose()
    }

    fn number<T: FromStr>(&self, key: &str) -> Result<Option<T>, String> {
        let parse =
            |text: &&str| text.trim().parse().map_err(|_| format!("{key} must be a whole number, not {text:?}"));
        self.0.get(key).map(parse).transpose()
    }

    fn flag(&self, key: &str) -> Result<Option<bool>, String> {
        let parse = |text: &&str| text.trim().to_ascii_lowercase().parse();
        self.0.get(key).map(parse).transpose().map_err(|_| format!("{key} must be true or false"))
    }

    fn separator(&self, key: &str, least: usize) -> Result<BString, String> {
        let text = self.0.get(key).copied().unwrap_or("\t");
        if !(least..=MAX_SEPARATOR_BYTES).contains(&text.len()) || least > 0 && text.contains(['\n', '\r']) {
            return Err(format!("{key} must have {least} to {MAX_SEPARATOR_BYTES} bytes, within one line"));
        }
        Ok(text.into())
    }

    fn pipe(&self, role: &str) -> Result<Pipe, String> {
        let key_fields = self.number(&format!("stream.num.{role}.output.key.fields"))?.unwrap_or(1).max(1);
        let framing = |key: String, least| match &*self.0.get(&*key).unwrap_or(&"text").trim().to_ascii_lowercase() {
            "text" => {
                Ok(Framing::Text { separator: self.separator(&format!("{key}.field.separator"), least)?, key_fields })
            }
            "keyonlytext" => Ok(Framing::KeyOnly),
            "rawbytes" => Ok(Framing::RawBytes),
            other => Err(format!("{key} is {other:?}, and programs can use only text, keyonlytext and rawbytes")),
        };
        let (input, output) = (format!("stream.{role}.input"), format!("stream.{role}.output"));
        Ok(Pipe { input: framing(input, 0)?, output: framing(output, 1)? })
    }

    fn input(&self, framing: &Framing, job: &Job) -> Result<Writables, String> {
        let separator = match self.0.get("inputformat").map(|name| class(name)) {
            None | Some("TextInputFormat") => None,
            Some("KeyValueTextInputFormat") => {
                Some(self.separator("mapreduce.input.keyvaluelinerecordreader.key.value.separator", 1)?[0])
            }
            Some(other) => {
                let known = "TextInputFormat, KeyValueTextInputFormat and those of SequenceFiles";
                return Err(format!("inputformat {other}: Java classes cannot run, and there are only {known}"));
            }
        };
        let has_pairs = separator.is_some() || job.format.contains(&Format::Sequencefile);
        let has_key = match framing {
            Framing::Text { .. } => self.flag("stream.map.input.ignoreKey")?.map_or(has_pairs, |ignores| !ignores),
            Framing::KeyOnly | Framing::RawBytes => true,
        };
        Ok(Writables { separator, has_key, is_raw: *framing == Framing::RawBytes })
    }

    fn partitioner(&self) -> Result<Option<KeyFields>, String> {
        match self.0.get("partitioner").map(|name| class(name)) {
            None | Some("HashPartitioner") => Ok(None),
            Some("KeyFieldBasedPartitioner") => {
                let mut fields = self.fields("mapreduce.partition.keypartitioner.options")?;
                if let Some(count) = self.number::<u32>("num.key.fields.for.partition")? {
                    fields.specs = Vec::from_iter((count > 0).then_some(KeySpec { end: (count, 0), ..KeySpec::WHOLE }));
                }
                Ok(Some(fields))
            }
            Some(other) => Err(format!(
                "partitioner {other}: Java classes cannot run, and there are only HashPartitioner and \
                 KeyFieldBasedPartitioner"
            )),
        }
    }

    fn comparator(&self) -> Result<Option<KeyFields>, String> {
        match self.0.get("mapreduce.job.output.key.comparator.class").map(|name| class(name)) {
            None | Some("Text$Comparator") => Ok(None),
            Some("KeyFieldBasedComparator") => {
                Ok(Some(self.fields("mapreduce.partition.keycomparator.options")?).filter(|it| !it.specs.is_empty()))
            }
            Some(other) => {
                Err(format!("comparator {other}: Java classes cannot run, and there is only KeyFieldBasedComparator"))
            }
        }
    }

    fn fields(&self, key: &str) -> Result<KeyFields, String> {
        let options = self.0.get(key).copied().unwrap_or_default();
        let specs = KeySpec::parse_all(options).map_err(|cause| format!("{key} {options:?}: {cause}"))?;
        Ok(KeyFields { separator: self.separator("mapreduce.map.output.key.field.separator", 1)?, specs })
    }
}
