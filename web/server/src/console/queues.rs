//! The tree of queues, and one queue with its users and settings.

use std::collections::BTreeSet;

use axum::extract::State;
use maud::{Markup, html};
use wasmill_job::{
    DEFAULT_NODE_GROUP, Percent, PolicyVersion, QueueInfo, QueueSettings, QueueShare, ROOT_QUEUE, queue_name,
};
use wasmill_model::{Count, Reason, Size, Use};

use super::charts;
use super::flags::Flags;
use super::forms::{Shape, call, field, fixed};
use super::frame::{Page, Section};
use super::parts::{Tone, badge, budgets, card, code, empty, gauge, table};
use crate::extract::{Named, Signed, invalid};
use crate::{Grid, Result};

/// The style sheet indents so far.
const DEEPEST: usize = 6;
/// Of a queue's users, and of the siblings whose capacities are edited with its own.
const MOST_SHOWN: usize = 100;

pub async fn tree(Signed(caller): Signed, State(grid): Grid) -> Result<Page> {
    let mut queues = grid.queues(&caller).await?;
    queues.sort_by_cached_key(|it| {
        Vec::from_iter(it.name.split('.').filter(|_| it.name != ROOT_QUEUE).map(String::from))
    });
    let groups = BTreeSet::from_iter(
        queues.iter().flat_map(|it| &it.shares).map(|it| (it.node_group != DEFAULT_NODE_GROUP, &it.node_group)),
    );
    let body = html! {
        @if queues.is_empty() { section.card { (empty("You may use no queue", html! { "Ask an admin to let you submit to one." })) } }
        @for (_, group) in groups {
            @let shares = queues.iter().filter_map(|queue| Some((queue, queue.shares.iter().find(|it| it.node_group == *group)?)));
            (card(&format!("On the {group} nodes"), drawn(group, shares)))
        }
    };
    let actions = match queues.iter().any(|queue| queue.may_administer) {
        true => editors(&grid.policy(&caller).await?)?,
        false => html! {},
    };
    Ok(Page::new(&caller, Section::Queues, "Queues", body).actions(actions).live(2))
}

pub async fn one(Signed(caller): Signed, State(grid): Grid, Named(name): Named<String>) -> Result<Page> {
    let (queues, name) = (grid.queues(&caller).await?, queue_name(&name));
    let queue = queues.iter().find(|queue| queue.name == name);
    let queue =
        queue.ok_or_else(|| Reason::NotFound.because(format_args!("you may use no queue called {name:.80?}")))?;
    let stated = toml::to_string(&queue.settings).map_err(invalid)?;
    let body = html! {
        @for share in &queue.shares {
            (card(&format!("On the {} nodes", share.node_group), html! {
                (drawn(&share.node_group, [(queue, share)]))
                @if queue.is_leaf { (users(share)) }
            }))
        }
        .stack { (budgets(&queue.budgets)) }
        (card("Settings", if queue.may_administer { settings(queue, &queues) } else { code(&stated) }))
    };
    let route = format!("queues/{name}");
    let actions = html! {
        a.button href=(format!("/jobs?queue={name}")) { "Its jobs" }
        @if queue.may_administer {
            @let is_stopped = queue.settings.stopped == Some(true);
            @if is_stopped == queue.stopped {
                (call("PATCH", &route).button(if is_stopped { "Start" } else { "Stop" }, fixed("stopped", Shape::Flag, !is_stopped)))
            }
            @if queue.is_leaf { (call("DELETE", &route).then("/queues").confirm(format!("Remove queue {name}?")).button("Remove", html! {})) }
        }
    };
    let how = if queue.settings.stopped == Some(true) { "stopped" } else { "stopped, since one above it is" };
    let heading = html! { "Queue " (name) @if queue.stopped { " " (badge(Tone::Warn, how)) } };
    Ok(Page::new(&caller, Section::Queues, format!("Queue {name}"), body).heading(heading).actions(actions).live(2))
}

fn drawn<'a>(group: &str, shares: impl IntoIterator<Item = (&'a QueueInfo, &'a QueueShare)>) -> Markup {
    let rows = html! {
        @for (queue, share) in shares {
            @let depth = if queue.name == ROOT_QUEUE { 0 } else { queue.name.split('.').count().min(DEEPEST) };
            tr {
                td data-depth=(depth) {
                    a href=(format!("/queues/{}", queue.name)) { (queue.name) }
                    @if queue.stopped { " " (badge(Tone::Warn, "stopped")) }
                }
                td.drawing { (charts::share(share)) }
                td.number { (Percent(share.held.used_percent)) }
                td.number.wide { (Percent(share.guaranteed_percent)) }
                td.number.wide { (Percent(share.max_percent)) }
                td.number.wide { (queue.running_jobs) @if queue.waiting_jobs > 0 { " + " (queue.waiting_jobs) " waiting" } }
                td.number.wide { (Count(share.held.waiting_tasks)) }
            }
        }
    };
    html! {
        (table(&format!("Queues on the {group} nodes"), &["Queue", "Share", "#Used", "#~Guaranteed", "#~Most", "#~Jobs", "#~Tasks waiting"], rows))
        (charts::legend([("busy", "Used"), ("warn", "Borrowed"), ("guaranteed", "Guaranteed"), ("most", "The most")]))
    }
}

fn users(share: &QueueShare) -> Markup {
    let mut users = Vec::from_iter(&share.users);
    users.sort_by(|a, b| b.held.used_percent.total_cmp(&a.held.used_percent));
    let rows = html! {
        @for it in users.iter().take(MOST_SHOWN) {
            tr {
                td { (it.user) }
                td { (gauge(Use { used: it.held.used_percent, of: 100.0 }, Tone::Busy, Percent(it.held.used_percent))) }
                td.number.wide { (it.weight) }
                td.number { (it.held.cores) }
                td.number.wide { (Size(it.held.memory)) }
                td.number.wide { (Count(it.held.waiting_tasks)) }
            }
        }
    };
    html! {
        h3 { "Users' shares" }
        @if users.is_empty() { p.faint { "None to show: users are here while they have a job in it." } } @else {
            (table(&format!("Users on the {} nodes", share.node_group), &["User", "Holds", "#~Weight", "#Cores", "#~Memory", "#~Tasks waiting"], rows))
        }
        @if users.len() > MOST_SHOWN { p.faint { "And " (users.len() - MOST_SHOWN) " who hold less." } }
    }
}

fn settings(queue: &QueueInfo, all: &[QueueInfo]) -> Markup {
    let flags = Flags::of::<QueueSettings>(
        serde_json::to_value(&queue.settings).unwrap_or_default(),
        &format!("{}/", queue.name),
    );
    let parent = |name: &str| (name != ROOT_QUEUE).then(|| name.rsplit_once('.').map(|(above, _)| above.to_owned()));
    let siblings =
        all.iter().filter(|it| it.may_administer && it.name != queue.name && parent(&it.name) == parent(&queue.name));
    let capacities = html! {
        @for it in siblings.take(MOST_SHOWN) {
            (field(format!("{}/capacity", it.name), format!("Capacity of {}", it.name)).maybe(it.settings.capacity.map(|it| it.0))
                .hint("Siblings add up to 100, unless one is left empty to have the rest."))
        }
    };
    let fields = html! {
        (flags.group(Some("Its share"), &[], true, capacities))
        (flags.group(Some("Access"), &[], false, html! { (flags.field("node-group-capacity", Shape::Weights, "One GROUP=PERCENT on each line.")) }))
        (flags.group(Some("Among its users"), &[], false, html! { (flags.field("weights", Shape::Weights, "One USER=NUMBER on each line. Others have 1.")) }))
        (flags.group(Some("For each job"), &[], false, html! {}))
    };
    call("PATCH", "queues").patch().with_dry_run().form("Save", fields)
}

fn editors(PolicyVersion { version, policy, .. }: &PolicyVersion) -> Result<Markup> {
    let file = toml::to_string(policy).map_err(invalid)?;
    Ok(html! {
        (call("PUT", format_args!("policy?version={version}")).with_dry_run().dialog("Edit as TOML", "All queues and mappings", "Apply", html! {
            (field("policy", "Policy").shape(Shape::Toml).value(file).hint("It is applied whole, or not at all. A [[mapping]] has a who and a queue."))
        }))
        (call("POST", "queues").primary().dialog("Add a queue", "Add a queue", "Add it", html! {
            (field("name", "Name").required().hint("Such as ads, or ads.etl for one beneath that."))
            (field("capacity", "Capacity").hint("In percent of its parent's. Empty for an even part of what its siblings leave."))
            (field("submit", "Who may submit").shape(Shape::List).hint("Users and groups, with commas between, or * for all."))
        }))
    })
}
