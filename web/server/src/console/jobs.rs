//! The list of jobs.

use axum::extract::State;
use clap::ValueEnum;
use maud::{Markup, html};
use wasmill_api::JobsQuery;
use wasmill_job::{JobInfo, JobState, Listed};
use wasmill_model::{Fuel, Reason, Size, Use};

use super::Filled;
use super::forms::field;
use super::frame::{Page, Section};
use super::parts::{Tone, badge, duration, empty, gauge, or_dash, pager, table, time, with_query};
use crate::extract::Signed;
use crate::{Grid, Result};

pub async fn page(Signed(caller): Signed, State(grid): Grid, Filled(query): Filled<JobsQuery>) -> Result<Page> {
    let query = JobsQuery { user: query.user.map(|name| name.trim().to_lowercase()), ..query };
    let Listed { items, next } = match grid.list_jobs(&caller, &crate::jobs::filter(query.clone())?).await {
        Err(nobody) if nobody.reason == Reason::NotFound => Listed { items: Vec::new(), next: None },
        listed => listed?,
    };
    let address = |after| with_query("/jobs", JobsQuery { after, ..query.clone() });
    let states = JobState::value_variants().iter().map(|state| (state.to_string(), state.to_string()));
    let body = html! {
        form.filters role="search" action="/jobs" {
            (field("search", "Number, module, label or path").maybe(query.search.as_ref()))
            (field("state", "State").choices([(String::new(), "any".to_owned())].into_iter().chain(states)).maybe(query.state))
            (field("user", "User").maybe(query.user.as_ref()))
            (field("queue", "Queue").maybe(query.queue.as_ref()))
            @if let Some(label) = &query.label { (field("label", "Labels").value(label)) }
            button { "Search" }
        }
        section.card {
            @match (items.is_empty(), address(None) == "/jobs") {
                (false, _) => (list("Jobs", &items)),
                (true, true) => (empty("There are no jobs yet", html! { a href="/submit" { "Submit one" } ", here or with " code { "wasmill submit" } "." })),
                (true, false) => (empty("No job here matches", html! { a href="/jobs" { "Show all jobs" } })),
            }
        }
        (pager(query.after.map(|_| address(None)), next.map(|next| address(Some(next)))))
    };
    let submit = html! { a.button.primary href="/submit" { "Submit a job" } };
    Ok(Page::new(&caller, Section::Jobs, "Jobs", body).actions(submit).live(query.after.is_none().then_some(3)))
}

pub fn list(name: &str, jobs: &[JobInfo]) -> Markup {
    let rows = html! {
        @for job in jobs {
            tr {
                td {
                    a href=(format!("/jobs/{}", job.id)) { span.faint { (job.id) } " " (job.module_name().unwrap_or("private")) }
                    @for label in job.request.label.iter().take(2) { " " span.label.wide { (label.name) "=" (label.value) } }
                }
                td {
                    @match &job.progress {
                        Some(it) => (gauge(Use { used: it.done as f64, of: it.total as f64 }, Tone::Busy, format_args!("{} {}%", it.stage, it.percent()))),
                        None => (state(job.state)),
                    }
                    @if !job.summary.advice.is_empty() { " " span.wide { (badge(Tone::Warn, "advice")) } }
                }
                td.wide { (job.user) }
                td.wide { (or_dash(job.request.queue.as_ref())) }
                td.wide { (time(job.submitted)) }
                td.number { (duration(job.seconds())) }
                td.number.wide { (Size(job.summary.usage.input_bytes)) }
                td.number.wide { (format!("{:#}", Fuel(job.charged.fuel))) }
            }
        }
    };
    table(name, &["Job", "State", "~User", "~Queue", "~Submitted", "#Time", "#~Input", "#~Fuel"], rows)
}

pub fn state(state: JobState) -> Markup {
    let tone = match state {
        JobState::Running => Tone::Busy,
        JobState::Succeeded => Tone::Good,
        JobState::Failed => Tone::Bad,
        JobState::Killed => Tone::Plain,
    };
    badge(tone, state)
}
