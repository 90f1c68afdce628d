//! One job: why it failed or waits, how far it is, and what it has used.

use std::time::Duration;

use axum::extract::State;
use maud::{Markup, html};
use wasmill_coordinator::Coordinator;
use wasmill_job::{Cost, FailureInfo, JobId, JobInfo, JobState, Limit, Summary, Timeline};
use wasmill_model::{Caller, Count, Fuel, Size, Use, counted};

use super::forms::{Shape, call, field};
use super::frame::{Page, Section};
use super::parts::{
    Tone, card, code, duration, facts, gauge, limit, path_link, sentence, table, text, time, with_query,
};
use super::{charts, command, jobs};
use crate::extract::{Named, Signed};
use crate::{Grid, Result};

/// Of a failed task's log, the end says the most.
const LOG_LINES: usize = 20;
/// Of inputs, parameters and counters. REST and `job show` have them all.
const MOST_SHOWN: usize = 200;

pub async fn page(Signed(caller): Signed, State(grid): Grid, Named(id): Named<JobId>) -> Result<Page> {
    let (job, timeline) = (grid.job(&caller, id, Duration::ZERO).await?, grid.timeline(&caller, id).await?);
    let why = if job.state == JobState::Running { Some(grid.why(&caller, id).await?) } else { None };
    let body = html! {
        .stack {
            @if let Some(error) = &job.error { (failure(&job, error)) }
            @if let Some(why) = why.filter(|why| why.limit != Limit::Nothing) {
                section.card.note.busy { h2 { "Why it waits" } p { (why.detail) } }
            }
            @for alert in &job.alerts { section.card.note.bad { h2 { "For the operator" } p { (sentence(alert)) } } }
            @for advice in &job.summary.advice {
                section.card.note.warn { h2 { (advice.pattern.title()) } p { (advice.finding) } p.faint { (advice.remedy) } }
            }
        }
        (card("Stages", stages(&job, &timeline)))
        (card("Timeline", html! {
            @if timeline.spans.is_empty() { p.faint { "No task has run yet." } } @else { (charts::timeline(&timeline, job.seconds())) }
            @if !job.retries.is_empty() {
                details { summary { (counted(job.retries.len() as u64, "setback")) } (code(&job.retries.join("\n"))) }
            }
        }))
        .halves {
            (card("Data", data(&job)))
            (card("Closest to each limit", margins(&job.summary)))
            @if !job.summary.partitions.is_empty() { (card("Partitions", charts::partitions(&job.summary.partitions))) }
            @if !job.summary.counters.0.is_empty() { (card("Counters", counters(&job.summary))) }
        }
        (card("Request", html! {
            (request(&job))
            @if job.module_name().is_some() && job.request.input.len() <= MOST_SHOWN {
                details { summary { "As a command" } (command::commands(&job.request, &job.user, grid.url())) }
            }
        }))
    };
    framed(&grid, &caller, &job, "Summary", body).await
}

/// One of a job's tabs, beneath its name and what can be done with it.
pub async fn framed(grid: &Coordinator, caller: &Caller, job: &JobInfo, tab: &str, body: Markup) -> Result<Page> {
    let (id, is_running, is_own) = (job.id, job.state == JobState::Running, caller.admin || caller.name == job.user);
    let queues = if is_running { grid.queues(caller).await? } else { Vec::new() };
    let is_here = |name: &String| Some(name) == job.request.queue.as_ref();
    let steers = is_running && (is_own || queues.iter().any(|queue| queue.may_administer && is_here(&queue.name)));
    let open =
        queues.iter().filter(|it| it.is_leaf && it.may_submit && !it.stopped && !is_here(&it.name)).map(|it| &it.name);
    let change = call("PATCH", format_args!("jobs/{id}"));
    let actions = html! {
        @if steers {
            (call("PATCH", format_args!("jobs/{id}")).patch().dialog("Priority", "Change its priority or queue", "Save", html! {
                (field("priority", "Priority").shape(Shape::Number).value(job.request.priority.unwrap_or(0)).required().hint("Larger goes first."))
                (field("queue", "Queue").choices(job.request.queue.iter().chain(open).map(|name| (name, name))).maybe(job.request.queue.as_ref()))
            }))
        }
        @if is_own {
            (change.patch().dialog("Share", "Who may see this job", "Save", html! {
                (field("share", "Users and groups").shape(Shape::List).value(job.request.share.join(", ")).hint("With commas between. They see its logs and counters too."))
            }))
        }
        @if job.module_name().is_some() { a.button href=(format!("/submit?from={id}")) { "Rerun" } }
        @if steers { (call("POST", format_args!("jobs/{id}/kill")).confirm(format!("Kill job {id}? It will write nothing.")).button("Kill", html! {})) }
    };
    let heading =
        html! { "Job " (id) " " span.faint { (job.module_name().unwrap_or_default()) } " " (jobs::state(job.state)) };
    let tabs = [("Summary", ""), ("Tasks", "/tasks"), ("Logs", "/logs"), ("Output", "/output")];
    let tabs = tabs.into_iter().take(if job.module_name().is_some() { 4 } else { 2 });
    let page =
        Page::new(caller, Section::Jobs, format!("Job {id}, {}", job.state), body).heading(heading).actions(actions);
    Ok(page.tabs(tab, tabs.map(|(title, rest)| (title, format!("/jobs/{id}{rest}")))).live(is_running.then_some(1)))
}

fn failure(job: &JobInfo, error: &str) -> Markup {
    let details = |FailureInfo { place, stack, log, .. }: &FailureInfo| {
        let (place, mut last) = (place.clone().unwrap_or_default(), Vec::from_iter(log.lines().rev().take(LOG_LINES)));
        last.reverse();
        let block = |lines: String| html! { @if !lines.is_empty() { (code(&format!("{lines:.20000}"))) } };
        facts([
            ("File", place.file.as_deref().map(path_link).unwrap_or_default()),
            ("Record", block(place.record.unwrap_or_default())),
            ("Stack", block(stack.join("\n"))),
            ("End of its log", block(last.join("\n"))),
        ])
    };
    html! {
        section.card.note.bad #failure {
            h2 { @if job.state == JobState::Killed { "Why it stopped" } @else { "Why it failed" } }
            p.cause { (error) }
            (job.failure.as_ref().map(details).unwrap_or_default())
        }
    }
}

fn stages(job: &JobInfo, timeline: &Timeline) -> Markup {
    let finished = &job.summary.stages;
    let present = job.progress.as_ref().filter(|it| it.tasks_done < it.tasks);
    let is_unfinished = |name: &&String| job.ended.is_some() && finished.iter().all(|stage| stage.name != **name);
    let last = timeline.spans.iter().map(|span| &span.stage).find(is_unfinished);
    let rows = html! {
        @for stage in finished {
            tr {
                td { (stage.name) }
                td { (gauge(Use { used: 1.0, of: 1.0 }, Tone::Good, counted(stage.tasks as u64, "task"))) }
                td.number { (duration(stage.seconds)) }
                td.number.wide { (duration(stage.task_seconds)) }
            }
        }
        @if let Some(name) = last { tr { td { (name) } td colspan="3" { (jobs::state(job.state)) } } }
        @if let Some(it) = present {
            @let words = format!("{} of {}", Count(it.tasks_done), counted(it.tasks, "task"));
            tr {
                td { (it.stage) }
                td { (gauge(Use { used: it.done as f64, of: it.total as f64 }, Tone::Busy, words)) }
                td.number { (it.percent()) "%" }
                td.wide {}
            }
        }
    };
    table("Stages", &["Stage", "Tasks", "#Time", "#~Time of all tasks"], rows)
}

fn data(JobInfo { summary, charged, preempted, .. }: &JobInfo) -> Markup {
    let (usage, Cost { fuel, core_seconds, memory_gib_seconds }) = (&summary.usage, *charged);
    let records =
        |count, bytes, more: String| text(format_args!("{}, {}{more}", counted(count, "record"), Size(bytes)));
    let some = |count: u64, words: Markup| {
        if count > 0 {
            words
        } else {
            html! {}
        }
    };
    facts([
        (
            "Input",
            records(usage.input_records, usage.input_bytes, format!(", from {}", counted(summary.input_files, "file"))),
        ),
        (
            "Skipped",
            some(
                usage.skipped_records,
                html! { (counted(usage.skipped_records, "record")) " that could not be read or mapped" },
            ),
        ),
        (
            "Passed over",
            some(summary.hidden_files, html! { (counted(summary.hidden_files, "name")) " starting with . or _" }),
        ),
        ("Shuffle", some(usage.shuffle_records, records(usage.shuffle_records, usage.shuffle_bytes, String::new()))),
        ("Keys", some(usage.reduced_keys, text(Count(usage.reduced_keys)))),
        ("Spilled", some(usage.spilled_bytes, text(Size(usage.spilled_bytes)))),
        (
            "Output",
            records(usage.output_records, usage.output_bytes, format!(", in {}", counted(summary.parts, "part"))),
        ),
        (
            "Charged",
            text(format_args!(
                "{:#} of fuel, {core_seconds:.2} core-seconds, {memory_gib_seconds:.2} GiB-seconds",
                Fuel(fuel)
            )),
        ),
        ("Preempted", some(*preempted, html! { (counted(*preempted, "attempt")) ", which cost nothing" })),
    ])
}

fn margins(summary: &Summary) -> Markup {
    match summary.margins.fuel.of > 0.0 {
        true => facts(summary.margins.described().map(|(flag, level, words)| (flag, limit(level, words)))),
        false => html! { p.faint { "This is known once a map has finished." } },
    }
}

fn counters(Summary { counters, .. }: &Summary) -> Markup {
    let rows = html! {
        @for (name, total) in counters.0.iter().take(MOST_SHOWN) { tr { td.path { (name) } td.number { (Count(*total)) } } }
    };
    html! { (table("Counters", &["Name", "#Total"], rows)) (more(counters.0.len())) }
}

fn request(job @ JobInfo { request, .. }: &JobInfo) -> Markup {
    let paths = |all: Vec<&std::path::PathBuf>| {
        html! { @for path in all.iter().take(MOST_SHOWN) { div { (path_link(&path.to_string_lossy())) } } (more(all.len())) }
    };
    let pairs = |all: &[wasmill_job::Param]| {
        html! {
            @for it in all.iter().take(MOST_SHOWN) { div.path { (it.name) "=" (format!("{:.1000}", it.value)) } }
            (more(all.len()))
        }
    };
    let queue = request.queue.as_deref().unwrap_or_default();
    facts([
        ("User", html! { a href=(with_query("/jobs", [("user", &job.user)])) { (job.user) } }),
        (
            "Queue",
            html! { a href=(format!("/queues/{queue}")) { (queue) } ", at priority " (request.priority.unwrap_or(0)) },
        ),
        ("Submitted", time(job.submitted)),
        (if job.ended.is_some() { "Took" } else { "Running for" }, text(duration(job.seconds()))),
        ("Module", paths([&request.module, &request.mapper, &request.reducer].into_iter().flatten().collect())),
        ("Hadoop", pairs(&request.hadoop)),
        ("Reads", paths(request.input.iter().collect())),
        ("Writes", paths(request.output.iter().collect())),
        ("Parameters", pairs(&request.param)),
        (
            "Labels",
            html! {
                @for it in &request.label {
                    @let label = format!("{}={}", it.name, it.value);
                    a.label href=(with_query("/jobs", [("label", &label)])) { (label) } " "
                }
            },
        ),
        ("Shared with", text(request.share.join(", "))),
    ])
}

fn more(count: usize) -> Markup {
    html! { @if count > MOST_SHOWN { p.faint { "And " (count - MOST_SHOWN) " more, which " code { "wasmill job show" } " lists." } } }
}
