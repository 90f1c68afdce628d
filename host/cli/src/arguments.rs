//! The command line.

use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::Context;
use clap::error::ErrorKind;
use clap::{ArgMatches, CommandFactory, FromArgMatches, Parser, Subcommand};
use wasmill_files::s3::is_s3;
use wasmill_job::Job;

use crate::admin::Admin;
use crate::fs::Fs;
use crate::jobs::{Jobs, Submit};
use crate::languages::{bundle::Bundle, interpreters::Interpreters, new::New};
use crate::login::{Access, Login};
use crate::run::Run;
use crate::streaming::Streaming;
use crate::{daemon, report, settings};

const EXAMPLES: &str = "Examples:
  wasmill run wordcount.wasm --input logs/ --output counts
  wasmill run wordcount.py --input 'logs/*.gz' --output counts
  wasmill run --mapper map.wasm --reducer reduce.wasm --input 'logs/*.txt' --output counts
  wasmill run traffic.wasm --input clicks.csv.gz --format csv --output totals --output-format jsonl
  wasmill run job.toml --sample 1% --output trial";
const SUBMIT_EXAMPLES: &str = "Inputs and the output are on the grid, or s3://BUCKET/PREFIX.
Modules and side files are uploaded, unless written grid:/PATH.

Examples:
  wasmill submit wordcount.wasm --input /data/logs --output counts
  wasmill submit grid:/jobs/join.wasm --input /data/clicks --input /data/users --output joined --detach";

/// MapReduce for WebAssembly: other people's code, in a sandbox, with the same bytes every time
#[derive(Parser)]
#[command(name = "wasmill", version)]
struct Arguments {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Run a job on this machine, from local files to a local folder
    #[command(after_help = EXAMPLES)]
    Run(Box<Run>),
    /// Make a job that builds, runs and has a test, in Rust, Python, JavaScript, Go or C
    New(New),
    /// Pack a Python job with its modules and packages in one zip, as `run` and `submit` do by themselves
    Bundle(Bundle),
    /// Build the interpreters of Python and JavaScript now, and not on first use
    Interpreters(Interpreters),
    /// Start a whole grid in one process: a coordinator and one node
    Up(daemon::Up),
    /// Start a grid's coordinator, with no node of its own
    Coordinator(daemon::Lead),
    /// Start a node, and have it join a grid
    Node(daemon::Join),
    /// Sign in to a grid, for the commands that follow
    Login(Login),
    /// End your session, and forget its token
    Logout(Access),
    /// Run a job on a grid, from files there to a folder there
    #[command(after_help = SUBMIT_EXAMPLES)]
    Submit(Box<Submit>),
    /// Run a Hadoop Streaming job by its own command line, on a grid or with --local
    Streaming(Streaming),
    /// List, follow, steer and stop the jobs of a grid
    Job(Jobs),
    /// Work with the files of a grid
    Fs(Fs),
    /// Run a grid: its users, tokens, queues, nodes, quotas and usage
    Admin(Admin),
}

/// Runs the command that this process was given.
pub fn main() -> ExitCode {
    if std::env::args_os().skip(1).eq([wasmill_node::executor::COMMAND]) {
        if let Err(error) = wasmill_node::executor::serve() {
            eprintln!("{error}");
        }
        return ExitCode::FAILURE;
    }
    let matches = settings::parse(Arguments::command());
    let (json, ended) = match Arguments::from_arg_matches(&matches).unwrap_or_else(|error| error.exit()).command {
        Command::Run(mut run) => (run.json, complete(&mut run.job, &matches).and_then(|file| run.run(file.as_deref()))),
        Command::Submit(mut submit) => {
            (submit.access.json, complete(&mut submit.job, &matches).and_then(|_| submit.run()))
        }
        Command::Streaming(streaming) => streaming.run(),
        Command::Job(jobs) => (jobs.access.json, jobs.run()),
        Command::New(new) => (new.json, new.run()),
        Command::Bundle(bundle) => (bundle.json, bundle.run()),
        Command::Interpreters(interpreters) => (interpreters.json, interpreters.run()),
        Command::Up(up) => (false, up.run()),
        Command::Coordinator(lead) => (false, lead.run()),
        Command::Node(join) => (false, join.run()),
        Command::Login(login) => (login.json, login.run()),
        Command::Logout(access) => (access.json, access.log_out()),
        Command::Fs(fs) => (fs.access.json, fs.run()),
        Command::Admin(admin) => (admin.access.json, admin.run()),
    };
    ended.map_or_else(|error| report::failure(&error, json), |()| ExitCode::SUCCESS)
}

/// If the module is a TOML or JSON file, takes the job from there and returns its path. Flags win over the file.
fn complete(job: &mut Job, matches: &ArgMatches) -> anyhow::Result<Option<PathBuf>> {
    let (command, flags) = matches.subcommand().context("there is no command")?;
    let is = |path: &Path, kind: &str| path.extension().is_some_and(|ending| ending.eq_ignore_ascii_case(kind));
    let path = job.module.take_if(|path| is(path, "toml") || is(path, "json"));
    if let Some(path) = &path {
        let read = || -> anyhow::Result<Job> {
            let text = std::fs::read_to_string(path)?;
            Ok(if is(path, "json") {
                serde_json::from_str(text.trim_start_matches('\u{feff}'))?
            } else {
                toml::from_str(&text)?
            })
        };
        let mut file = read().with_context(|| path.display().to_string())?;
        let rebase = |local: &mut PathBuf| *local = path.parent().unwrap_or(Path::new("")).join(&*local);
        let is_local = |path: &Path| !is_s3(path) && !path.as_os_str().as_encoded_bytes().starts_with(b"grid:");
        file.programs_mut().filter(|path| is_local(path)).for_each(rebase);
        file.data_mut().filter(|path| command == "run" && !is_s3(path)).for_each(rebase);
        let (module, overwrite) = (file.module.take(), file.overwrite || job.overwrite);
        let no_speculation = file.no_speculation || job.no_speculation;
        let param = [std::mem::take(&mut file.param), std::mem::take(&mut job.param)].concat();
        let label = [std::mem::take(&mut file.label), std::mem::take(&mut job.label)].concat();
        let hadoop = [std::mem::take(&mut file.hadoop), std::mem::take(&mut job.hadoop)].concat();
        file.update_from_arg_matches(flags)?;
        *job = Job { module, overwrite, no_speculation, param, label, hadoop, ..file };
    }
    require_essentials(job, command);
    Ok(path)
}

/// These can come from a file, so the parser itself cannot insist on them.
fn require_essentials(job: &Job, name: &str) {
    let essentials = [
        (job.module.is_some() || job.mapper.is_some() || !job.hadoop.is_empty(), "a MODULE or --mapper"),
        (!job.input.is_empty(), "an --input"),
        (job.output.is_some(), "an --output"),
    ];
    let missing: Vec<_> = essentials.iter().filter(|(given, _)| !given).map(|(_, name)| *name).collect();
    let mut command = Arguments::command();
    command.build();
    if let Some(run) = command.find_subcommand_mut(name).filter(|_| !missing.is_empty()) {
        run.error(ErrorKind::MissingRequiredArgument, format!("a job needs {}", missing.join(", and "))).exit();
    }
}
