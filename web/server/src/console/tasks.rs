//! A job's tasks, logs and output.

use std::time::Duration;

use axum::extract::State;
use maud::html;
use wasmill_api::AfterQuery;
use wasmill_files::s3::is_s3;
use wasmill_job::{Ending, JobId, JobState, Listed, TaskInfo};
use wasmill_model::{Count, Fuel, GridPath, Kind, Reason, Size};

use super::frame::Page;
use super::job::framed;
use super::parts::{Tone, at, badge, card, code, duration, empty, or_dash, pager, path_link, table};
use super::{Filled, files};
use crate::extract::{Named, Signed};
use crate::{Grid, Result};

/// Of one task's log. REST and `job logs` have it whole.
const LOG_BYTES: usize = 256 << 10;

pub async fn tasks(
    Signed(caller): Signed,
    State(grid): Grid,
    Named(id): Named<JobId>,
    Filled(AfterQuery { after }): Filled<AfterQuery>,
) -> Result<Page> {
    let (job, Listed { items, next }) =
        (grid.job(&caller, id, Duration::ZERO).await?, grid.tasks(&caller, id, after).await?);
    // They end the last page, which may be far away.
    let mut running =
        if after.is_none() && next.is_some() { grid.timeline(&caller, id).await?.spans } else { Vec::new() };
    running.retain(|span| span.ending == Ending::Running);
    let items = Vec::from_iter(running.into_iter().map(TaskInfo::from).chain(items));
    let rows = html! {
        @for task in &items {
            tr {
                td { (task.stage) " " (task.index) }
                td.number { (task.node) }
                td.number { (duration(task.start)) }
                td.number { (duration(task.seconds)) }
                @if let Some(usage) = task.usage {
                    td.number { (or_dash((usage.input_bytes > 0).then_some(Size(usage.input_bytes)))) }
                    td.number { (Count(usage.shuffle_records + usage.output_records)) }
                    td.number { (format!("{:#}", Fuel(usage.fuel))) }
                    td.number { (Size(usage.peak_guest_memory)) }
                } @else { td.number colspan="4" { (badge(Tone::Busy, "running")) } }
            }
        }
    };
    let address = format!("/jobs/{id}/tasks");
    let body = html! {
        section.card {
            @if items.is_empty() { (empty("No task has finished", html! { "The summary says why." })) } @else {
                (table("Tasks", &["Task", "#Node", "#Began after", "#Took", "#Input", "#Records out", "#Fuel", "#Memory"], rows))
            }
        }
        (pager(after.map(|_| address.clone()), next.map(|next| format!("{address}?after={next}"))))
    };
    framed(&grid, &caller, &job, "Tasks", body).await
}

pub async fn logs(
    Signed(caller): Signed,
    State(grid): Grid,
    Named(id): Named<JobId>,
    Filled(AfterQuery { after }): Filled<AfterQuery>,
) -> Result<Page> {
    let (job, Listed { items, next }) =
        (grid.job(&caller, id, Duration::ZERO).await?, grid.logs(&caller, id, after).await?);
    let failed = job
        .failure
        .iter()
        .filter(|it| after.is_none() && !it.log.is_empty())
        .map(|it| ("The task that failed".to_owned(), &it.log));
    let logs =
        Vec::from_iter(failed.chain(items.iter().map(|log| (format!("{} {}", log.stage, log.index), &log.text))));
    let address = format!("/jobs/{id}/logs");
    let body = html! {
        section.card {
            @if logs.is_empty() {
                (empty("Nothing has been logged", html! { "What a task logs, or writes to its standard error, is here once the task has ended." }))
            }
            @for (task, text) in logs {
                @let cut = text.ceil_char_boundary(text.len().saturating_sub(LOG_BYTES));
                h2 { (task) }
                @if cut > 0 { p.faint { "The first " (Size(cut as u64)) " are left out here. " code { "wasmill job logs " (id) } " has them." } }
                (code(&text[cut..]))
            }
        }
        (pager(after.map(|_| address.clone()), next.map(|next| format!("{address}?after={next}"))))
    };
    framed(&grid, &caller, &job, "Logs", body).await
}

pub async fn output(Signed(caller): Signed, State(grid): Grid, Named(id): Named<JobId>) -> Result<Page> {
    let job = grid.job(&caller, id, Duration::ZERO).await?;
    let path = GridPath::root().join(&job.request.output.clone().unwrap_or_default().to_string_lossy())?;
    let none = |title, advice| html! { section.card { (empty(title, advice)) } };
    let body = match job.state {
        JobState::Succeeded if let Some(output) = job.request.output.as_ref().filter(|it| is_s3(it)) => {
            none("The output is on S3", html! { span.path { (output.display()) } })
        }
        JobState::Running => none("There is no output yet", html! { "It appears whole, when the job succeeds." }),
        JobState::Succeeded if job.request.output.is_some() => {
            match grid.list(&caller, &path, &files::listing(None)).await {
                Ok(page) => {
                    let first = page
                        .entries
                        .iter()
                        .find(|it| it.kind == Kind::File && it.size > 0 && !it.path.name().starts_with('_'));
                    html! {
                        p.lead {
                            span { "In " (path_link(path.as_str())) " now:" }
                            a.button href=(at("/api/v1/archives", &path)) download=(format!("{}.tar", path.name())) { "Download all" }
                        }
                        @if let Some(first) = first { (card(first.path.name(), files::preview(&grid, &caller, first).await?)) }
                        section.card { (files::entries(&page.entries)) }
                        @if page.next.is_some() { a.button href=(at("/files", &path)) { "All its files" } }
                    }
                }
                Err(gone) if gone.reason == Reason::NotFound => none(
                    "The output is gone",
                    html! { "It has been moved or removed. It may be in the " a href="/trash" { "trash" } "." },
                ),
                Err(shut) if shut.reason == Reason::Forbidden => {
                    none("You may not read the output", html! { "Sharing a job does not share its files." })
                }
                Err(problem) => return Err(problem.into()),
            }
        }
        _ => none("There is no output", html! { "A job that fails or is killed writes nothing." }),
    };
    framed(&grid, &caller, &job, "Output", body).await
}
