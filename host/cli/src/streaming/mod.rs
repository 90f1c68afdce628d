//! `wasmill streaming`: turns Hadoop Streaming's command line into a job, and hands that to `submit` or `run`.

mod flags;
mod paths;
mod programs;
mod properties;

use std::io::Write;

use anyhow::{Context, anyhow, bail};
use clap::error::ErrorKind;
use clap::{Args, Command, FromArgMatches};
use wasmill_job::{Job, hadoop};

use self::flags::Flags;
use self::programs::Shipment;
use crate::jobs::Submit;
use crate::report::printable;
use crate::run::Run;
use crate::show;

const HELP: &str = "Run a Hadoop Streaming job, on a grid or on this machine

Usage: wasmill streaming [-D NAME=VALUE]... -input PATH -output PATH -mapper COMMAND [-reducer COMMAND] [OPTIONS]

Hadoop's flags:
  -input PATHS         Files, folders or globs, with commas between; may be repeated
  -output PATH         The folder to write
  -mapper COMMAND      A Python script or a WASI module, with any arguments, or cat
  -combiner COMMAND    The same
  -reducer COMMAND     The same, aggregate, or NONE for a map-only job
  -numReduceTasks N    The number of parts [default: 1]
  -file PATH           A file or a folder for the tasks to find in theirs; may be repeated
  -files PATHS         The same, with commas between. PATH#NAME renames one
  -archives PATHS      Archives to unpack there, written as -files is
  -cmdenv NAME=VALUE   An environment variable
  -D NAME=VALUE        A property
  -conf FILE           Properties, as XML
  -partitioner CLASS   org.apache.hadoop.mapred.lib.KeyFieldBasedPartitioner
  -inputformat CLASS   TextInputFormat, KeyValueTextInputFormat or SequenceFile[AsText]InputFormat
  -outputformat CLASS  TextOutputFormat or SequenceFileOutputFormat
  -io FRAMING          text, keyonlytext or rawbytes
  -lazyOutput          Write no empty parts
  -background          Print the job's number and return, without waiting for its end

Wasmill's:
  --local              Run on this machine, from local files to a local folder
  --print-job          Print the job as TOML, for `submit` or `run`, and do not run it

The other flags of `wasmill submit`, or with --local of `wasmill run`, work too: --json, --overwrite, --memory, …

Example:
  wasmill streaming -files map.py,reduce.py -mapper map.py -reducer reduce.py -input hdfs:///data/logs -output counts
";

#[derive(Args)]
#[command(override_help = HELP, disable_help_flag = true)]
pub struct Streaming {
    #[arg(allow_hyphen_values = true, trailing_var_arg = true)]
    words: Vec<String>,
}

impl Streaming {
    /// Returns whether the end is to be told as JSON, and the end.
    pub fn run(self) -> (bool, anyhow::Result<()>) {
        let flags = Flags::parse(self.words).unwrap_or_else(|mistake| misuse(&mistake));
        if flags.has("help") || flags.has("info") {
            return (false, print(HELP));
        }
        if let Some(missing) = ["input", "output"].into_iter().find(|flag| !flags.has(flag)) {
            misuse(&format!("a job needs an -{missing}"));
        }
        // The folders that are packed for the job last until it has them.
        let mut shipment = Shipment::default();
        if flags.has("local") {
            let mut run: Run = ours(&flags);
            let json = run.json;
            (
                json,
                translate(&flags, &mut run.job, &mut shipment)
                    .and_then(|goes_on| if goes_on { run.run(None) } else { Ok(()) }),
            )
        } else {
            let mut submit: Submit = ours(&flags);
            let json = submit.access.json;
            submit.detach |= flags.has("background");
            (
                json,
                translate(&flags, &mut submit.job, &mut shipment)
                    .and_then(|goes_on| if goes_on { submit.run() } else { Ok(()) }),
            )
        }
    }
}

/// Adds what Hadoop's flags say to a job. Returns whether it is to be run, and has not just been printed.
fn translate(flags: &Flags, job: &mut Job, shipment: &mut Shipment) -> anyhow::Result<bool> {
    let is_local = flags.has("local");
    for path in flags.all("input").flat_map(paths::split) {
        job.input.push(paths::data(path, is_local)?);
    }
    job.output = flags.last("output").map(|path| paths::data(path, is_local)).transpose()?;
    let mut notes = properties::apply(flags, job)?;
    shipment.gather(flags, job)?;
    for role in ["mapper", "combiner", "reducer"] {
        let command = flags.last(role).or((role == "mapper").then_some(programs::IDENTITY));
        if let Some(command) = command.filter(|_| role == "mapper" || job.reducers != Some(0)) {
            let command = shipment.resolve(command, job).with_context(|| format!("-{role} {command:?}"))?;
            job.hadoop.push(properties::pair(role, &command.to_string())?);
        }
    }
    let understood = hadoop::Streaming::of(job).map_err(|cause| anyhow!(cause))?;
    if understood.is_some_and(|it| it.mapper == hadoop::Command::Identity && !it.rules.input.has_key) {
        notes.push("the identity mapper works as cat does, where Hadoop would make each line's offset its key".into());
    }
    if is_local && flags.has("background") {
        notes.push("-background has no effect with --local".into());
    }
    notes.iter().for_each(|note| eprintln!("note: {}", printable(note)));
    if flags.has("print-job") {
        if let Some(folder) = shipment.packed.first() {
            bail!("a job file cannot name the folder {}; pack it, and give that to -archives", folder.0.display());
        }
        let (mut stated, usual) = (toml::Table::try_from(&*job)?, toml::Table::try_from(Job::default())?);
        stated.retain(|key, value| usual.get(key) != Some(value));
        print(&toml::to_string(&stated)?)?;
    }
    Ok(!flags.has("print-job"))
}

/// Parses the flags that are not Hadoop's.
fn ours<T: Args + FromArgMatches>(flags: &Flags) -> T {
    let command = T::augment_args(Command::new("wasmill streaming").no_binary_name(true));
    let matches =
        command.override_usage("wasmill streaming -input PATH -output PATH [OPTIONS]").get_matches_from(&flags.others);
    if let Some(stray) = matches.get_one::<std::path::PathBuf>("module") {
        misuse(&format!("{} belongs to no flag; put quotes round a command that has arguments", stray.display()));
    }
    T::from_arg_matches(&matches).unwrap_or_else(|error| error.exit())
}

fn misuse(mistake: &str) -> ! {
    let message = format!("{}\n\nFor more information, try 'wasmill streaming -help'.\n", printable(mistake));
    clap::Error::raw(ErrorKind::InvalidValue, message).exit()
}

fn print(text: &str) -> anyhow::Result<()> {
    std::io::stdout().write_all(text.as_bytes()).map_err(show::closed)
}
