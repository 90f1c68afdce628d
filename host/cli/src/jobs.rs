//! `wasmill submit` and `wasmill job`.

use std::io::Write;

use anyhow::bail;
use clap::{Args, Subcommand};
use wasmill_api::{Client, Error, JobsQuery, Pace};
use wasmill_job::{Fuel, Job, JobChange, JobId, JobInfo, JobState, TaskInfo};
use wasmill_model::{Reason, counted};

use crate::languages::{self, bundle::Bundles};
use crate::login::Access;
use crate::progress::{self, Progress};
use crate::report::{self, Failed, printable};
use crate::show::{self, Out, gather};

const FIRST_SCRIPT: &str =
    "The grid is checking the job. Its first in a language also waits for the interpreter, for a minute or so.";

#[derive(Args)]
pub struct Submit {
    /// Print the job's number and return, without waiting for its end
    #[arg(long, short)]
    pub detach: bool,
    #[command(flatten)]
    pub job: Job,
    #[command(flatten)]
    pub access: Access,
}

#[derive(Args)]
pub struct Jobs {
    #[command(subcommand)]
    command: Command,
    #[command(flatten)]
    pub access: Access,
}

#[derive(Subcommand)]
enum Command {
    /// List your jobs, those shared with you and those in queues that you run, newest first. An admin sees everyone's
    Ls {
        /// Only those in this state
        #[arg(long, ignore_case = true)]
        state: Option<JobState>,
        /// Only this user's
        #[arg(long, value_name = "NAME")]
        user: Option<String>,
        /// Only those in this queue or beneath it
        #[arg(long, value_name = "NAME")]
        queue: Option<String>,
        /// Only those with this text in their modules, labels or paths
        #[arg(long, value_name = "TEXT")]
        search: Option<String>,
        /// Only those with this label; may be repeated
        #[arg(long, value_name = "NAME=VALUE")]
        label: Vec<String>,
        /// The most to list
        #[arg(long, short = 'n', value_name = "N", default_value = "50")]
        limit: usize,
    },
    /// Show how a job stands, what it has used and counted, or why it failed
    Show {
        id: u64,
        /// List its tasks instead
        #[arg(long)]
        tasks: bool,
    },
    /// Wait for a job's end, and exit as `submit` would
    Wait { id: u64 },
    /// Print what a job's tasks have logged
    Logs { id: u64 },
    /// Stop a job. It writes nothing
    Kill { id: u64 },
    /// Say which limit keeps a job waiting
    Why { id: u64 },
    /// Move a running job to another queue
    #[command(alias = "mv")]
    Move { id: u64, queue: String },
    /// Change a running job's priority. Larger goes first
    Priority {
        id: u64,
        #[arg(allow_negative_numbers = true)]
        priority: i32,
    },
    /// Let these users and groups, and no others, see a job with its logs and counters
    Share { id: u64, names: Vec<String> },
}

impl Submit {
    pub fn run(mut self) -> anyhow::Result<()> {
        let (client, out) = (self.access.client()?, Out::new(self.access.json));
        self.job.programs_mut().try_for_each(|path| wasmill_files::s3::refuse_as_program(path))?;
        let (_bundles, mut bar) = (Bundles::make(&mut self.job, languages::cache().as_deref())?, None);
        client.put_programs(&mut self.job, &mut |at, len| {
            let bar = bar.get_or_insert_with(|| progress::transfer(len));
            bar.set_length(len);
            bar.set_position(at);
        })?;
        drop(bar);
        if let Some(path) = self.job.data_mut().find(|path| path.to_str().is_none()) {
            bail!("{} is not UTF-8, as paths on a grid must be", path.display());
        }
        let wait = if self.detach { 0.0 } else { Pace::Brisk.seconds(0.0) };
        let submit = || client.submit(&self.job, wait);
        let submitted = match self.job.languages().is_empty() {
            true => submit(),
            false => progress::if_slow(FIRST_SCRIPT, submit),
        };
        let job = submitted.map_err(|error| {
            let is_local = error.reason() == Some(Reason::NotFound) && self.job.input.iter().any(|path| path.exists());
            let advice = "inputs are paths on the grid, where `wasmill fs put` copies local ones";
            if is_local { Reason::NotFound.because(format_args!("{error}; {advice}")).into() } else { error }
        })?;
        if self.detach {
            return out.one(&job, |job| job.id.to_string());
        }
        if job.state == JobState::Running {
            eprintln!(
                "Job {0} is running. It goes on without this command, unless you run: wasmill job kill {0}",
                job.id
            );
        }
        follow(&client, job, &out)
    }
}

impl Jobs {
    pub fn run(self) -> anyhow::Result<()> {
        let (client, out) = (&self.access.client()?, &Out::new(self.access.json));
        let change = |id, change| out.quiet(&client.change_job(JobId(id), &change)?);
        match self.command {
            Command::Ls { state, user, queue, search, label, limit } => {
                let label = Some(label.join(",")).filter(|labels| !labels.is_empty());
                let jobs = gather(limit, |after| {
                    client.jobs(&JobsQuery {
                        state,
                        user: user.clone(),
                        queue: queue.clone(),
                        search: search.clone(),
                        label: label.clone(),
                        after,
                    })
                })?;
                out.table(&jobs, "ID STATE USER QUEUE SUBMITTED TIME MODULE OUTPUT", &[0, 5], |job| {
                    let (module, time) =
                        (job.module_name().unwrap_or_default().to_owned(), format!("{:.1} s", job.seconds()));
                    vec![
                        job.id.to_string(),
                        standing(job),
                        job.user.clone(),
                        job.request.queue.clone().unwrap_or_default(),
                        show::time(job.submitted),
                        time,
                        module,
                        output(job),
                    ]
                })
            }
            Command::Show { id, tasks: false } => out.one(&client.job(JobId(id), 0.0)?, describe),
            Command::Show { id, tasks: true } => {
                let tasks = gather(usize::MAX, |after| client.tasks(JobId(id), after))?;
                out.table(&tasks, "STAGE TASK STATE NODE SECONDS FUEL", &[1, 3, 4, 5], |task: &TaskInfo| {
                    let (state, fuel) =
                        task.usage.map_or(("running", String::new()), |usage| ("done", usage.fuel.to_string()));
                    let (index, node, seconds) =
                        (task.index.to_string(), task.node.to_string(), format!("{:.3}", task.seconds));
                    vec![task.stage.clone(), index, state.into(), node, seconds, fuel]
                })
            }
            Command::Why { id } => out.one(&client.why(JobId(id))?, |why| why.detail.clone()),
            Command::Move { id, queue } => change(id, JobChange { queue: Some(queue), ..JobChange::default() }),
            Command::Priority { id, priority } => {
                change(id, JobChange { priority: Some(priority), ..JobChange::default() })
            }
            Command::Share { id, names } => change(id, JobChange { share: Some(names), ..JobChange::default() }),
            Command::Wait { id } => follow(client, client.job(JobId(id), 0.0)?, out),
            Command::Logs { id } => {
                let (logs, job) =
                    (gather(usize::MAX, |after| client.logs(JobId(id), after))?, client.job(JobId(id), 0.0)?);
                if out.json {
                    return out.quiet(
                        &serde_json::json!({ "tasks": logs, "failure": job.failure.map(|failure| failure.log) }),
                    );
                }
                let logs = logs.into_iter().map(|log| (format!("{} {}", log.stage, log.index), log.text));
                let mut lines = String::new();
                for (task, text) in logs.chain(job.failure.map(|failure| ("failed task".into(), failure.log))) {
                    lines.extend(text.lines().map(|line| format!("{task}: {line}\n")));
                }
                std::io::stdout().write_all(printable(&lines).as_bytes()).map_err(show::closed)
            }
            Command::Kill { id } => out.one(&client.kill(JobId(id))?, |job| match job.state {
                JobState::Killed => format!("Job {id} was killed"),
                JobState::Running => format!("Job {id} is being stopped"),
                state => format!("Job {id} had already {state}"),
            }),
        }
    }
}

fn follow(client: &Client, job: JobInfo, out: &Out) -> anyhow::Result<()> {
    let mut bar = (job.state == JobState::Running).then(Progress::new);
    let pace = if bar.as_ref().is_some_and(Progress::is_hidden) { Pace::Idle } else { Pace::Brisk };
    let outcome = client.follow(job, pace, |job, why| {
        let Some(bar) = &mut bar else { return };
        why.iter().for_each(|why| bar.say(&printable(&why.detail)));
        job.progress.iter().for_each(|progress| bar.show(progress));
    });
    drop(bar);
    match outcome {
        Ok(job) => out.one(&job, |job| report::table(&job.request, &output(job), &job.summary, job.seconds())),
        Err(ref error @ Error::Job(ref job)) => {
            out.quiet(job)?;
            Err(Failed { message: error.to_string(), failure: job.failure.clone() }.into())
        }
        Err(error) => Err(error.into()),
    }
}

fn describe(job: &JobInfo) -> String {
    let mut text = format!("Job {} of {}: {}, after {:.2} s", job.id, job.user, standing(job), job.seconds());
    let request = &job.request;
    let paths = request.module.iter().chain(&request.mapper).chain(&request.reducer).map(|path| ("module", path));
    let paths = paths
        .chain(request.input.iter().map(|path| ("reads", path)))
        .chain(request.output.iter().map(|path| ("writes", path)));
    let stage = |it: &wasmill_job::StageSummary| {
        format!("{}: {} in {:.2} s", it.name, counted(it.tasks as u64, "task"), it.seconds)
    };
    let [queue, nodes] = [&request.queue, &request.node_group].map(|name| name.as_deref().unwrap_or_default());
    let place = format!("{queue}, at priority {}, on the {nodes} nodes", request.priority.unwrap_or(0));
    let rows = [("submitted", format!("{:.0}", job.submitted)), ("queue", place)].into_iter();
    let rows = rows.chain((!request.share.is_empty()).then(|| ("shared", request.share.join(", "))));
    let rows = rows.chain(paths.map(|(name, path)| (name, path.display().to_string())));
    let rows = rows.chain(request.hadoop.iter().map(|it| ("hadoop", format!("{}={}", it.name, it.value))));
    let rows = rows.chain(request.label.iter().map(|label| ("label", format!("{}={}", label.name, label.value))));
    let rows =
        rows.chain(job.summary.stages.iter().map(|it| ("stage", stage(it)))).chain(report::rows(request, &job.summary));
    let cost = job.charged;
    let charged = format!(
        "{:#} of fuel, {:.2} core-seconds, {:.2} GiB-seconds",
        Fuel(cost.fuel),
        cost.core_seconds,
        cost.memory_gib_seconds
    );
    let preempted =
        (job.preempted > 0).then(|| ("preempted", counted(job.preempted, "attempt") + ", which cost nothing"));
    let rows = rows.chain([("charged", charged)]).chain(preempted);
    let notes = job
        .retries
        .iter()
        .map(|it| ("retried", it))
        .chain(job.alerts.iter().map(|it| ("alert", it)))
        .chain(job.error.iter().map(|it| ("error", it)));
    for (name, value) in rows.chain(notes.map(|(name, note)| (name, note.clone()))) {
        text += &format!("\n  {name:<10}{}", show::one_line(&value));
    }
    text + &job.failure.as_ref().map(wasmill_job::FailureInfo::details).unwrap_or_default()
}

fn standing(job: &JobInfo) -> String {
    match &job.progress {
        Some(it) => {
            format!("{} ({} {}%)", job.state, it.stage, it.percent())
        }
        None => job.state.to_string(),
    }
}

fn output(job: &JobInfo) -> String {
    job.request.output.iter().map(|path| path.display().to_string()).collect()
}
