//! Hadoop's properties. Each becomes one of our settings, or goes in the job's `hadoop` table, or is noted as
//! needless, or is refused. Programs find them in their environment.

use std::collections::BTreeMap;
use std::str::FromStr;

use anyhow::{Context, anyhow, bail};
use clap::ValueEnum;
use serde::Deserialize;
use wasmill_job::hadoop::{FRAMINGS, KEYS, class, variable};
use wasmill_job::{Job, Param};
use wasmill_model::format::{Compression, Delimiter, Format, OutputFormat};

use super::flags::Flags;

/// Older names, with those that took their place.
const RENAMED: [(&str, &str); 29] = [
    ("fs.default.name", "fs.defaultFS"),
    ("key.value.separator.in.input.line", "mapreduce.input.keyvaluelinerecordreader.key.value.separator"),
    ("map.output.key.field.separator", "mapreduce.map.output.key.field.separator"),
    ("mapred.child.env", "mapreduce.map.env"),
    ("mapred.input.format.class", "inputformat"),
    ("mapred.job.name", "mapreduce.job.name"),
    ("mapred.job.priority", "mapreduce.job.priority"),
    ("mapred.job.queue.name", "mapreduce.job.queuename"),
    ("mapred.linerecordreader.maxlength", "mapreduce.input.linerecordreader.line.maxlength"),
    ("mapred.map.child.env", "mapreduce.map.env"),
    ("mapred.map.tasks", "mapreduce.job.maps"),
    ("mapred.min.split.size", "mapreduce.input.fileinputformat.split.minsize"),
    ("mapred.output.compress", "mapreduce.output.fileoutputformat.compress"),
    ("mapred.output.compression.codec", "mapreduce.output.fileoutputformat.compress.codec"),
    ("mapred.output.format.class", "outputformat"),
    ("mapred.output.key.comparator.class", "mapreduce.job.output.key.comparator.class"),
    ("mapred.partitioner.class", "partitioner"),
    ("mapred.reduce.child.env", "mapreduce.reduce.env"),
    ("mapred.reduce.tasks", "mapreduce.job.reduces"),
    ("mapred.skip.map.max.skip.records", "mapreduce.map.skip.maxrecords"),
    ("mapred.skip.reduce.max.skip.groups", "mapreduce.reduce.skip.maxgroups"),
    ("mapred.text.key.comparator.options", "mapreduce.partition.keycomparator.options"),
    ("mapred.text.key.partitioner.options", "mapreduce.partition.keypartitioner.options"),
    ("mapred.textoutputformat.separator", "mapreduce.output.textoutputformat.separator"),
    ("mapred.cache.archives", "mapreduce.job.cache.archives"),
    ("mapred.cache.files", "mapreduce.job.cache.files"),
    ("mapred.input.dir", "mapreduce.input.fileinputformat.inputdir"),
    ("tmparchives", "mapreduce.job.cache.archives"),
    ("tmpfiles", "mapreduce.job.cache.files"),
];

/// Those that would change the result, each with its harmless value and what to do instead.
const UNSUPPORTED: [(&str, &str, &str); 10] = [
    ("mapreduce.input.fileinputformat.input.dir.nonrecursive.ignore.subdirs", "false", "name the files with a glob"),
    ("mapreduce.input.fileinputformat.inputdir", "", "give -input"),
    ("mapreduce.input.linerecordreader.line.maxlength", "2147483647", "have the mapper pass over long lines"),
    ("mapreduce.job.cache.archives", "", "give -archives"),
    ("mapreduce.job.cache.files", "", "give -files"),
    ("mapreduce.map.skip.maxrecords", "0", "have the mapper pass over what it cannot read"),
    ("mapreduce.reduce.skip.maxgroups", "0", "have the reducer pass over what it cannot read"),
    ("stream.addenvironment", "", "give -cmdenv"),
    ("stream.non.zero.exit.is.failure", "true", "have the program exit with 0"),
    ("stream.stderr.reporter.prefix", "reporter:", "start each report with reporter:"),
];

/// A property that starts otherwise is the user's own.
const HADOOPS: [&str; 9] = ["mapreduce.", "mapred.", "stream.", "yarn.", "dfs.", "fs.", "io.", "ipc.", "hadoop."];
/// These have no bearing on records, and may hold passwords. So they stay on this machine.
const PLUMBING: [&str; 5] = ["yarn.", "dfs.", "fs.", "ipc.", "hadoop."];
const PRIORITIES: [(&str, i32); 6] =
    [("VERY_HIGH", 2), ("HIGH", 1), ("NORMAL", 0), ("DEFAULT", 0), ("LOW", -1), ("VERY_LOW", -2)];

/// By their present names, each with the name that it was given by.
struct Properties(BTreeMap<String, (String, String)>);

/// What `-conf` names.
#[derive(Deserialize)]
struct Configuration {
    #[serde(default)]
    property: Vec<Property>,
}

#[derive(Deserialize)]
struct Property {
    name: String,
    #[serde(default)]
    value: String,
}

/// Adds the properties to a job, with the flags that stand for some. Our own flags win. Returns notes for the user.
pub fn apply(flags: &Flags, job: &mut Job) -> anyhow::Result<Vec<String>> {
    if flags.has("inputreader") {
        bail!("-inputreader: Java classes cannot run; -D textinputformat.record.delimiter=TEXT can end records");
    }
    let (mut properties, mut variables) = (Properties::gather(flags)?, Vec::new());
    for (name, (given, value)) in properties.0.iter().filter(|(name, _)| !starts(name, &PLUMBING)) {
        // The job itself tells its programs of these.
        let is_told = is_in_table(name) || matches!(&**name, "mapreduce.job.reduces" | "outputformat");
        let names = [(!is_told).then_some(name), (given != name).then_some(given)];
        for name in names.into_iter().flatten() {
            variables.push(pair(&variable(name), value)?);
        }
    }
    variables.extend(properties.take_variables()?);
    variables.extend(flags.all("cmdenv").map(|it| assignment("-cmdenv", it)).collect::<Result<Vec<_>, _>>()?);
    job.param.splice(..0, variables);

    properties.set_placement(job)?;
    properties.set_formats(job)?;
    if properties.0.get("fs.defaultFS").is_some_and(|it| it.1.starts_with("file:")) && !flags.has("local") {
        bail!("the default file system is this machine's; add --local");
    }
    let mut notes = properties.doubts();
    let mut needless = Vec::from_iter(
        ["libjars", "jt", "mapdebug", "reducedebug"].iter().filter(|it| flags.has(it)).map(|it| format!("-{it}")),
    );
    for (name, (given, value)) in properties.0 {
        let is_refused =
            |(it, harmless, _): &&(&str, &str, _)| *it == name && !harmless.eq_ignore_ascii_case(value.trim());
        if is_in_table(&name) {
            job.hadoop.insert(0, pair(&name, &value)?);
        } else if let Some((.., advice)) = UNSUPPORTED.iter().find(is_refused) {
            bail!("{given} would change the job's result, and is not supported; {advice}");
        } else if starts(&name, &HADOOPS)
            && !starts(&name, &PLUMBING)
            && name.ends_with(".class")
            && !is_writable(&value)
        {
            bail!("{given} would change the job's result, and Java classes cannot run; do its work in a script");
        } else if starts(&name, &HADOOPS) {
            needless.push(given);
        }
    }
    if !needless.is_empty() {
        notes.push(format!(
            "this is tuning that Wasmill does not need, or unknown, and has no effect: {}",
            needless.join(", ")
        ));
    }
    Ok(notes)
}

pub fn pair(name: &str, value: &str) -> anyhow::Result<Param> {
    assignment(name, &format!("{name}={value}"))
}

fn assignment(what: &str, text: &str) -> anyhow::Result<Param> {
    text.parse().map_err(|cause| anyhow!("{what} {text:?}: {cause}"))
}

fn starts(name: &str, starts: &[&str]) -> bool {
    starts.iter().any(|start| name.starts_with(start))
}

fn is_in_table(name: &str) -> bool {
    KEYS.contains(&name) || FRAMINGS.contains(&name)
}

/// Streaming settles the classes of keys and values by itself.
fn is_writable(value: &str) -> bool {
    matches!(class(value), "Text" | "BytesWritable")
}

impl Properties {
    /// Later ones win: `-conf`, then `-D`, then the flags.
    fn gather(flags: &Flags) -> anyhow::Result<Properties> {
        let mut all = Properties(BTreeMap::new());
        for path in flags.all("conf") {
            let read = || anyhow::Ok(quick_xml::de::from_str::<Configuration>(&std::fs::read_to_string(path)?)?);
            let listed = read().with_context(|| format!("-conf {path}"))?.property;
            listed.iter().for_each(|it| all.set(it.name.trim(), &it.value));
        }
        for text in flags.all("D").chain(flags.all("jobconf")) {
            let (name, value) = text.split_once('=').with_context(|| format!("-D {text:?}: expected NAME=VALUE"))?;
            if is_in_table(name) && !name.contains('.') {
                bail!("{name} is a flag, and not a property; give -{name}, or for a variable -cmdenv");
            }
            all.set(name, value);
        }
        let by_flags = [("numReduceTasks", "mapreduce.job.reduces"), ("fs", "fs.defaultFS")].into_iter();
        let by_flags = by_flags.chain(["inputformat", "outputformat", "partitioner"].map(|flag| (flag, flag)));
        for (flag, name) in by_flags.chain(FRAMINGS.map(|name| ("io", name))) {
            flags.last(flag).into_iter().for_each(|value| all.set(name, value));
        }
        if flags.last("reducer") == Some("NONE") {
            all.set("mapreduce.job.reduces", "0");
        }
        if flags.has("lazyOutput") {
            all.set("lazyOutput", "true");
        }
        Ok(all)
    }

    fn set(&mut self, given: &str, value: &str) {
        let name = RENAMED.iter().find(|(old, _)| *old == given).map_or(given, |(_, new)| new);
        self.0.insert(name.to_owned(), (given.to_owned(), value.to_owned()));
    }

    /// Those of the map's tasks and the reduce's, which here share one environment. Each is in a list, or on its own.
    fn take_variables(&mut self) -> anyhow::Result<Vec<Param>> {
        let mut both = BTreeMap::<String, Param>::new();
        for list in ["mapreduce.map.env", "mapreduce.reduce.env"] {
            let mut texts = Vec::from_iter(self.take(list).iter().flat_map(|it| it.split(',')).map(String::from));
            let alone = self.0.extract_if(.., |name, _| name.strip_prefix(list).is_some_and(|it| it.starts_with('.')));
            texts.extend(alone.map(|(name, (_, value))| format!("{}={value}", &name[list.len() + 1..])));
            let its = texts.iter().map(|text| assignment("a task's env", text).map(|it| (it.name.clone(), it)));
            for (name, variable) in its.collect::<Result<BTreeMap<_, _>, _>>()? {
                if both.insert(name.clone(), variable.clone()).is_some_and(|other| other.value != variable.value) {
                    bail!("{name} cannot differ between the map and the reduce; give it two names, or as an argument");
                }
            }
        }
        Ok(both.into_values().collect())
    }

    fn take(&mut self, name: &str) -> Option<String> {
        self.0.remove(name).map(|(_, value)| value)
    }

    fn parse<T: FromStr>(&mut self, name: &str, expected: &str) -> anyhow::Result<Option<T>> {
        let parse = |(given, value): (String, String)| {
            value.trim().to_ascii_lowercase().parse().map_err(|_| anyhow!("{given} must be {expected}, not {value:?}"))
        };
        self.0.remove(name).map(parse).transpose()
    }

    fn set_placement(&mut self, job: &mut Job) -> anyhow::Result<()> {
        job.reducers = job.reducers.or(self.parse("mapreduce.job.reduces", "a whole number")?).or(Some(1));
        for (most, name) in [(&mut job.max_maps, "map"), (&mut job.max_reduces, "reduce")] {
            let limit = self.parse::<i32>(&format!("mapreduce.job.running.{name}.limit"), "a whole number")?;
            *most = most.or(limit.and_then(|limit| u32::try_from(limit).ok()?.try_into().ok()));
        }
        job.queue = job.queue.take().or(self.take("mapreduce.job.queuename"));
        job.node_group = job.node_group.take().or(self.take("mapreduce.job.node-label-expression"));
        if let Some(typed) = self.take("mapreduce.job.priority") {
            let named = PRIORITIES.iter().find(|(name, _)| name.eq_ignore_ascii_case(typed.trim())).map(|it| it.1);
            let expected = || format!("a priority is a number, or from VERY_LOW to VERY_HIGH, and not {typed:?}");
            job.priority = job.priority.or(Some(named.or(typed.trim().parse().ok()).with_context(expected)?));
        }
        if let Some(name) = self.take("mapreduce.job.name") {
            job.label.insert(0, pair("name", &name.replace(',', ";"))?);
        }
        Ok(())
    }

    fn set_formats(&mut self, job: &mut Job) -> anyhow::Result<()> {
        let input = self.0.get("inputformat").map(|(_, name)| class(name));
        if matches!(input, Some("SequenceFileInputFormat" | "SequenceFileAsTextInputFormat")) {
            let is_raw = self.0.get(FRAMINGS[0]).is_some_and(|(_, it)| it.trim().eq_ignore_ascii_case("rawbytes"));
            if is_raw && input != Some("SequenceFileInputFormat") {
                bail!("with rawbytes, give -inputformat SequenceFileInputFormat");
            }
            self.take("inputformat");
            job.format = vec![Format::Sequencefile];
        }
        match self.take("outputformat").as_deref().map(class) {
            None | Some("TextOutputFormat") => {}
            Some("SequenceFileOutputFormat") => job.output_format = Some(OutputFormat::Sequencefile),
            Some(other) => bail!(
                "outputformat {other}: Java classes cannot run, and there are only TextOutputFormat and \
                 SequenceFileOutputFormat"
            ),
        }
        if let Some(bytes) = self.take("textinputformat.record.delimiter") {
            let checked = Delimiter(bytes.into()).to_string().parse();
            job.delimiter =
                Some(checked.map_err(|_| anyhow!("textinputformat.record.delimiter must have 1 to 256 bytes"))?);
        }
        let codec = self.take("mapreduce.output.fileoutputformat.compress.codec");
        if self.parse("mapreduce.output.fileoutputformat.compress", "true or false")? == Some(true) {
            let name = codec.as_deref().map_or("DefaultCodec", class).replace("DeflateCodec", "DefaultCodec");
            let known = Compression::value_variants();
            let classes = || Vec::from_iter(known.iter().map(|it| it.class())).join(", ");
            let found = known.iter().find(|it| it.class() == name);
            job.compress =
                job.compress.or(Some(*found.with_context(|| format!("the codec {name} is not one of {}", classes()))?));
        }
        Ok(())
    }

    /// What Hadoop would take in silence, though it is hardly ever meant.
    fn doubts(&self) -> Vec<String> {
        let options = [
            ("mapreduce.partition.keypartitioner.options", "partitioner", "-partitioner"),
            ("mapreduce.partition.keycomparator.options", "mapreduce.job.output.key.comparator.class", "its class"),
        ];
        let idle =
            options.iter().filter(|(_, class, _)| !self.0.contains_key(*class)).filter_map(|(name, _, needs)| {
                Some(format!("as in Hadoop, {} has no effect without {needs}", self.0.get(*name)?.0))
            });
        let escaped = self.0.values().filter(|(given, value)| given.ends_with("separator") && value == "\\t");
        idle.chain(escaped.map(|(given, _)| format!("as in Hadoop, {given} is a backslash and a t; a tab is $'\\t'")))
            .collect()
    }
}
