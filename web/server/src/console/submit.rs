//! The form for a new job, and the chooser of its files.

use std::collections::BTreeSet;
use std::time::{Duration, UNIX_EPOCH};

use axum::extract::State;
use axum::response::Html;
use maud::{Markup, html};
use serde::Deserialize;
use wasmill_job::{DEFAULT_NODE_GROUP, Job, JobId, JobInfo, Moment, QueueInfo};
use wasmill_model::{GridPath, Kind};

use super::flags::{Flags, PAIRS};
use super::forms::{Shape, call, field};
use super::frame::{Page, Section};
use super::parts::{at, card, with_query};
use super::{Filled, command, files};
use crate::extract::{At, Signed};
use crate::{Grid, Result};

#[derive(Deserialize)]
pub struct Start {
    /// A job to run again.
    from: Option<JobId>,
    module: Option<String>,
    input: Option<String>,
}

pub async fn page(Signed(caller): Signed, State(grid): Grid, Filled(start): Filled<Start>) -> Result<Page> {
    let (home, queues) = (GridPath::home(&caller.name), grid.queues(&caller).await?);
    let job = match start.from {
        Some(id) => again(grid.job(&caller, id, Duration::ZERO).await?, &caller.name, &queues),
        None => Job {
            module: start.module.map(Into::into),
            input: Vec::from_iter(start.input.map(Into::into)),
            ..Job::default()
        },
    };
    let open = queues.iter().filter(|it| it.is_leaf && it.may_submit && !it.stopped).map(|it| &*it.name);
    let open = BTreeSet::from_iter(open.chain(job.queue.as_deref())).into_iter().map(|name| (name, name));
    let flags = Flags::of::<Job>(command::stated(&job).into(), "");
    let browse = |label: &str| html! { button type="button" data-browse=(at("/pick", &home)) { (label) } };
    let fields = html! {
        .picked {
            (flags.field("module", Shape::Text, "A .wasm, .py or .js file, or a bundle, on the grid. Paths that do not start with / are in your home."))
            (browse("Choose a module"))
            label.button { "Upload a module" input.unseen type="file" accept=".wasm,.py,.js,.mjs,.zip" data-keep=(format!("{home}/.modules")); }
        }
        .picked {
            (flags.field("input", Shape::Lines, "Files, folders or globs, one on each line.").required())
            (browse("Add an input"))
        }
        .columns {
            (flags.field("output", Shape::Text, "A new folder, which appears only when the job succeeds.").required())
            (field("queue", "Queue").choices([("", "The one that you are mapped to")].into_iter().chain(open)).maybe(job.queue.as_ref()))
        }
        (field("overwrite", "Replace the output if it exists").shape(Shape::Flag).value(job.overwrite))
        (flags.field("param", Shape::Pairs, &format!("The module sees them as environment variables.{PAIRS}")).label("Parameters"))
        (flags.group(Some("Reading"), &[], false, html! {}))
        (flags.group(Some("Writing"), &[], false, html! {}))
        (flags.group(Some("Limits of each task"), &[], false, html! {}))
        (flags.group(Some("Functions"), &[], false, html! {}))
        (flags.group(Some("What the module sees"), &["param"], false, html! {}))
        (flags.group(None, &["input", "output", "overwrite"], false, html! {}))
        (flags.group(Some("On a grid"), &["queue"], false, html! {}))
    };
    let body = html! {
        .split {
            section.card data-preview="/submit" { (call("POST", "jobs").then("/jobs/{id}").form("Submit", fields)) }
            (card("The same from a terminal", html! { #preview { (command::commands(&job, &caller.name, grid.url())) } }))
        }
        dialog #picker aria-label="Choose a file or a folder" {
            h2 { "Choose a file or a folder" }
            #choices {}
            .buttons { button type="button" data-close { "Close" } }
        }
    };
    Ok(Page::new(&caller, Section::Submit, "Submit a job", body))
}

/// A job's request, without what the grid filled in and will again. Another's writes nothing of theirs, and tells them nothing.
fn again(JobInfo { request: mut job, user, submitted, .. }: JobInfo, by: &str, queues: &[QueueInfo]) -> Job {
    let [earliest, latest] = [submitted - Duration::from_secs(60), submitted + Duration::from_secs(1)]
        .map(|it| Moment::of(UNIX_EPOCH + it.as_duration().unsigned_abs()).map(|it| it.0));
    job.time.take_if(|time| (earliest..=latest).contains(&Some(time.0)));
    job.priority.take_if(|priority| *priority == 0 && queues.iter().all(|it| it.settings.default_priority.is_none()));
    job.node_group.take_if(|name| name == DEFAULT_NODE_GROUP);
    if user == by { job } else { Job { output: None, overwrite: false, share: Vec::new(), ..job } }
}

/// The inside of the chooser, for one folder.
pub async fn pick(
    Signed(caller): Signed,
    State(grid): Grid,
    At(path): At,
    Filled(files::Place { after }): Filled<files::Place>,
) -> Result<Html<String>> {
    let page = grid.list(&caller, &path, &files::listing(after)).await?;
    let open = |address: String, label: Markup| html! { button.quiet type="button" data-browse=(address) { (label) } };
    let choose = |path: &GridPath| {
        html! { button type="button" data-pick=(path) aria-label=(format!("Choose {path}")) { "Choose" } }
    };
    let content = html! {
        p.lead { span.path { (path) } (choose(&path)) }
        ul.choices {
            @if let Some((above, _)) = path.split() { li { (open(at("/pick", &above), html! { "Up to " (above) })) } }
            @for entry in &page.entries {
                li {
                    @if entry.kind == Kind::Folder { (open(at("/pick", &entry.path), files::name(entry))) } @else { span { (files::name(entry)) } }
                    span.faint { (files::size(entry)) }
                    (choose(&entry.path))
                }
            }
            @if page.entries.is_empty() { li.faint { "This folder is empty." } }
            @if let Some(next) = &page.next { li { (open(with_query(&at("/pick", &path), [("after", next)]), html! { "More" })) } }
        }
    };
    Ok(Html(content.into_string()))
}
