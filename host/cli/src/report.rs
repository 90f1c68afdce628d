//! How a job's end is told, to people and as JSON.

use std::fmt::Write as _;
use std::io::Write as _;
use std::path::Path;
use std::process::ExitCode;
use std::time::Duration;

use serde::Serialize;
use serde_json::json;
use wasmill_driver::Error;
use wasmill_job::{FailureInfo, Fuel, Job, Summary};
use wasmill_model::{Count, Size, counted};

use crate::show::{Closed, Reported};

/// A job on a grid has failed. With `--json`, the job has been printed.
#[derive(Debug, thiserror::Error)]
#[error("{message}")]
pub struct Failed {
    pub message: String,
    pub failure: Option<FailureInfo>,
}

pub fn success(job: &Job, output: &Path, summary: &Summary, took: Duration, json: bool) -> anyhow::Result<()> {
    #[derive(Serialize)]
    struct Done<'a> {
        output: String,
        seconds: f64,
        #[serde(flatten)]
        summary: &'a Summary,
    }
    let done = Done { output: output.display().to_string(), seconds: took.as_secs_f64(), summary };
    let text = if json {
        serde_json::to_string_pretty(&done)?
    } else {
        printable(&table(job, &done.output, summary, done.seconds))
    };
    // The output is committed, whether or not anyone is left to hear of it.
    _ = writeln!(std::io::stdout(), "{text}");
    Ok(())
}

pub fn failure(error: &anyhow::Error, json: bool) -> ExitCode {
    // Whoever was reading has had enough, as `head` does.
    if error.is::<Closed>() {
        return ExitCode::SUCCESS;
    }
    let failure = match (error.downcast_ref(), error.downcast_ref::<Failed>()) {
        (Some(Error::Tenant(failure)), _) => Some(FailureInfo::from(&**failure)),
        (_, failed) => failed.and_then(|failed| failed.failure.clone()),
    };
    let message = format!("{error:#}");
    let details = failure.as_ref().map(FailureInfo::details).unwrap_or_default();
    _ = writeln!(std::io::stderr(), "error: {}", printable(&format!("{}{details}", message.trim_end())));
    if json && !error.is::<Reported>() && !error.is::<Failed>() {
        let reason = error.downcast_ref().and_then(wasmill_api::Error::reason);
        _ = writeln!(std::io::stdout(), "{:#}", json!({ "error": message, "reason": reason, "failure": failure }));
    }
    ExitCode::FAILURE
}

/// Text from a tenant, with nothing that a terminal would act on.
pub fn printable(text: &str) -> String {
    let mut safe = String::with_capacity(text.len());
    for c in text.chars() {
        if c.is_control() && !matches!(c, '\n' | '\t') { safe.extend(c.escape_default()) } else { safe.push(c) }
    }
    safe
}

pub fn table(job: &Job, output: &str, summary: &Summary, seconds: f64) -> String {
    let mut text = format!("Wrote {} to {output} in {seconds:.2} s", counted(summary.parts, "part"));
    rows(job, summary).into_iter().for_each(|(name, value)| _ = write!(text, "\n  {name:<9}{value}"));
    text
}

/// What a job has used and counted.
pub fn rows(job: &Job, summary: &Summary) -> Vec<(&'static str, String)> {
    let (usage, mut rows) = (&summary.usage, Vec::new());
    let mut row = |name, value| rows.push((name, value));
    let records = |count, bytes| format!("{}, {}", counted(count, "record"), Size(bytes));

    let sample = job.sample.map(|share| format!(" (a sample of {share})")).unwrap_or_default();
    let files = counted(summary.input_files, "file");
    row("input", format!("{}, from {files}{sample}", records(usage.input_records, usage.input_bytes)));
    if summary.hidden_files > 0 {
        row("skipped", format!("{} starting with . or _", counted(summary.hidden_files, "name")));
    }
    if usage.skipped_records > 0 {
        row(
            "skipped",
            format!(
                "{} that could not be read or mapped, saved in _skipped/",
                counted(usage.skipped_records, "record")
            ),
        );
    }
    if summary.stages.iter().any(|stage| stage.name == "reduce") {
        let spilled = (usage.spilled_bytes > 0).then(|| format!(", and {} spilled", Size(usage.spilled_bytes)));
        row("shuffle", records(usage.shuffle_records, usage.shuffle_bytes) + &spilled.unwrap_or_default());
    }
    let named: Vec<_> = summary.named_outputs.iter().map(|name| format!("{name}/")).collect();
    let named = if named.is_empty() { String::new() } else { format!(", with those in {}", named.join(" ")) };
    row("output", records(usage.output_records, usage.output_bytes) + &named);
    row("fuel", format!("{:#}", Fuel(usage.fuel)));
    let (guest, process) = (Size(usage.peak_guest_memory), Size(usage.peak_process_memory));
    row("memory", format!("at most {guest} in a module, and {process} in a process"));
    for (index, (name, total)) in summary.counters.0.iter().enumerate() {
        let total = Count(*total);
        row(if index == 0 { "counters" } else { "" }, format!("{}: {total}", name.replace('\n', "\\n")));
    }
    for advice in &summary.advice {
        row("advice", advice.finding.replace('\n', "\\n"));
        row("", advice.remedy.clone());
    }
    rows
}
