//! The first page: how busy the grid is, what runs, and what needs attention.

use axum::extract::State;
use maud::{Markup, html};
use wasmill_api::LoadQuery;
use wasmill_coordinator::{Coordinator, JobFilter};
use wasmill_job::{DEFAULT_NODE_GROUP, JobInfo, JobState, Load};
use wasmill_model::{Caller, NodeState, Size, Timestamp, Use, User, counted};

use super::frame::{Page, Section};
use super::parts::{NEARLY, Tone, badge, budget_use, bytes_of, card, empty, time, whose};
use super::{Filled, charts, jobs};
use crate::extract::Signed;
use crate::{Grid, Result};

const PERIODS: [(&str, u64); 3] = [("10 minutes", 600), ("Hour", 3600), ("Day", 86_400)];
const JOBS_SHOWN: usize = 10;
const CONCERNS_SHOWN: usize = 8;
const LATELY_SECONDS: i64 = 86_400;

/// How grave it is, what it is about, where to see to it, and what is wrong.
type Concern = (Tone, String, String, Markup);

pub async fn page(Signed(caller): Signed, State(grid): Grid, Filled(query): Filled<LoadQuery>) -> Result<Page> {
    let (history, me, seconds) =
        (grid.load(&caller, query.period())?, grid.me(&caller).await?, query.period().as_secs());
    let list = async |state| grid.list_jobs(&caller, &JobFilter { state, ..JobFilter::default() }).await;
    let (running, mut ended) = (list(Some(JobState::Running)).await?.items, list(None).await?.items);
    ended.retain(|job| job.state != JobState::Running);
    let mut concerns = {
        let failed = list(Some(JobState::Failed)).await?.items;
        let others = running.iter().chain(&ended).filter(|job| job.state != JobState::Failed && !job.alerts.is_empty());
        concerns(&grid, &caller, &me, others.chain(&failed).collect()).await?
    };
    concerns.sort_by_key(|concern| concern.0);
    let body = html! {
        .tiles {
            (tiles(&history, seconds))
            @if !caller.admin {
                section.card.tile { h2 { "Your files" } .figure { (bytes_of(me.home_bytes, me.quota.bytes)) } a href="/files" { "Open your home" } }
            }
        }
        (card("Needs attention", html! {
            @if concerns.is_empty() { p.faint { "Nothing does." } }
            ul.concerns {
                @for (tone, subject, address, words) in concerns.iter().take(CONCERNS_SHOWN) {
                    li { a href=(address) { (badge(*tone, subject)) span { (words) } } }
                }
                @if concerns.len() > CONCERNS_SHOWN { li.faint { "And " (concerns.len() - CONCERNS_SHOWN) " more." } }
            }
        }))
        (card("Running", html! {
            @if running.is_empty() {
                (empty("No job is running", html! { a href="/submit" { "Submit one" } ", or " a href="/files" { "upload its input" } " first." }))
            } @else {
                (jobs::list("Running jobs", &running[..running.len().min(JOBS_SHOWN)]))
                @if running.len() > JOBS_SHOWN { a href="/jobs?state=running" { "All running jobs" } }
            }
        }))
        @if !ended.is_empty() { (card("Lately ended", jobs::list("Jobs that ended", &ended[..ended.len().min(JOBS_SHOWN / 2)]))) }
    };
    let periods = html! {
        nav.choice aria-label="How far back" {
            @for (title, length) in PERIODS {
                a href=(format!("/?seconds={length}")) aria-current=[(length == seconds).then_some("true")] { (title) }
            }
        }
    };
    Ok(Page::new(&caller, Section::Overview, "Overview", body).actions(periods).live(2))
}

fn tiles(history: &[Load], seconds: u64) -> Markup {
    let (now, size) = (history.last().copied().unwrap_or_default(), |bytes: f64| Size(bytes as u64).to_string());
    // A grid that is younger than the period fills the width all the same.
    let span = history
        .first()
        .map_or(0.0, |first| now.at.duration_since(first.at).as_secs_f64())
        .min(seconds as f64)
        .max(60.0);
    let tile = |name: &str, figure: String, rest: String, part: fn(&Load) -> Use| {
        let points = history.iter().map(|it| (1.0 - now.at.duration_since(it.at).as_secs_f64() / span, part(it).used));
        let top = history.iter().map(|it| part(it).of.max(part(it).used)).fold(0.0, f64::max);
        html! {
            section.card.tile {
                h2 { (name) }
                .figure { (figure) " " small { (rest) } }
                (charts::area(&format!("{name} over time"), &Vec::from_iter(points), top))
                .ticks { span { (super::parts::duration(span.round()).trim_end_matches(" 0 s").trim_end_matches(" 0 min")) " ago" } span { "now" } }
            }
        }
    };
    let peak = history.iter().filter_map(|it| it.throughput).fold(0.0, f64::max);
    html! {
        (tile("Cores", format!("{:.1}", now.cores.used), format!("of {:.0}", now.cores.of), |it| it.cores))
        (tile("Memory", size(now.memory.used), format!("of {}", size(now.memory.of)), |it| it.memory))
        @if let Some((storage, read)) = now.storage.zip(now.throughput) {
            (tile("Storage", size(storage.used), format!("of {}", size(storage.of)), |it| it.storage.unwrap_or_default()))
            (tile("Input read", format!("{}/s", size(read)), format!("peak {}/s", size(peak)), |it| Use { used: it.throughput.unwrap_or(0.0), of: 0.0 }))
        }
    }
}

async fn concerns(grid: &Coordinator, caller: &Caller, me: &User, troubled: Vec<&JobInfo>) -> Result<Vec<Concern>> {
    let mut all = if caller.admin { of_nodes(grid, caller).await? } else { Vec::new() };
    let mut add = |tone, subject: &str, address: &str, words| all.push((tone, subject.into(), address.into(), words));
    if !me.has_password && me.subject.is_none() {
        add(
            Tone::Warn,
            "Account",
            "/account",
            html! { "You have no password, so you will need a new link to sign in again." },
        );
    }
    if me.quota.bytes.is_some_and(|most| me.home_bytes as f64 >= NEARLY * most as f64) {
        add(Tone::Warn, "Files", "/files", html! { "Your home has nearly reached its quota." });
    }
    for budget in grid.budgets(caller).await?.iter().filter(|it| budget_use(it).share() >= NEARLY) {
        let (tone, how) =
            if budget_use(budget).share() < 1.0 { (Tone::Warn, "nearly spent") } else { (Tone::Bad, "spent") };
        add(
            tone,
            "Budget",
            "/usage",
            html! { "The fuel of " (whose(budget)) " is " (how) ", until " (time(budget.resets)) "." },
        );
    }
    for queue in grid.queues(caller).await?.iter().filter(|queue| queue.settings.stopped == Some(true)) {
        add(
            Tone::Warn,
            "Queue",
            &format!("/queues/{}", queue.name),
            html! { (queue.name) " is stopped, and takes no new jobs." },
        );
    }
    let is_recent =
        |job: &&JobInfo| job.ended.is_none_or(|end| Timestamp::now().as_second() - end.as_second() < LATELY_SECONDS);
    for job in troubled.into_iter().filter(is_recent).take(CONCERNS_SHOWN / 2) {
        let failure = (job.state == JobState::Failed).then(|| job.error.as_deref().unwrap_or("it failed"));
        for words in failure.into_iter().chain(job.alerts.iter().map(String::as_str)) {
            add(Tone::Bad, &format!("Job {}", job.id), &format!("/jobs/{}", job.id), html! { (words) });
        }
    }
    Ok(all)
}

async fn of_nodes(grid: &Coordinator, caller: &Caller) -> Result<Vec<Concern>> {
    let (nodes, repair, mut all) = (grid.nodes(caller).await?, grid.repair(caller)?, Vec::new());
    let mut add =
        |tone, subject: String, words: String| all.push((tone, subject, "/nodes".to_owned(), html! { (words) }));
    if nodes.is_empty() {
        add(Tone::Bad, "Nodes".into(), "The grid has no node yet, so it can store and run nothing. Add one.".into());
    }
    if !nodes.is_empty() && !nodes.iter().any(|node| node.cores.is_some() && node.node_group == DEFAULT_NODE_GROUP) {
        add(
            Tone::Warn,
            "Nodes".into(),
            "No node of the default group is taking tasks, so only jobs that name another can run.".into(),
        );
    }
    for node in &nodes {
        let space = node.space.unwrap_or_default();
        let (tone, words) = match node.state {
            NodeState::Lost => (Tone::Bad, "It is lost. Its replicas are being made again elsewhere.".into()),
            NodeState::Away => (Tone::Warn, "It is not in touch.".into()),
            _ if space.failed_disks > 0 => {
                (Tone::Bad, format!("It has {}.", counted(space.failed_disks.into(), "failed disk")))
            }
            _ if super::nodes::disks(space).share() >= NEARLY => {
                (Tone::Warn, format!("Its disks have only {} free.", Size(space.free)))
            }
            NodeState::Drained => (Tone::Good, "It is drained, and can be removed.".into()),
            _ => continue,
        };
        add(tone, format!("Node {}", node.id), words);
    }
    if repair.unreadable > 0 {
        add(Tone::Bad, "Data".into(), super::nodes::unread(repair.unreadable));
    }
    if repair.postponed > 0 {
        add(
            Tone::Warn,
            "Repair".into(),
            format!("{} cannot be given all their replicas just now.", counted(repair.postponed, "block")),
        );
    }
    Ok(all)
}
