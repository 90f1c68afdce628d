//! The nodes, and how repair stands.

use axum::extract::State;
use maud::{Markup, html};
use wasmill_model::{NodeInfo, NodeState, Repair, Size, Space, Use, counted};

use super::forms::{Shape, call, field, fixed};
use super::frame::{Page, Section};
use super::parts::{Tone, badge, card, empty, gauge, limit, table};
use crate::extract::Signed;
use crate::{Grid, Result};

pub async fn page(Signed(caller): Signed, State(grid): Grid) -> Result<Page> {
    let (nodes, repair) = (grid.nodes(&caller).await?, grid.repair(&caller)?);
    let headings = ["Node", "State", "~Rack", "~Group", "~Cores", "~Memory", "Disks", ""];
    let body = html! {
        section.card {
            @if nodes.is_empty() { (empty("The grid has no node yet", html! { "Add one, and run the command that you get on its machine." })) } @else {
                (table("Nodes", &headings, html! { @for node in &nodes { (row(node)) } }))
            }
        }
        (card("Repair", mending(repair)))
    };
    let join = call("POST", "join-tokens").primary().reveals("wasmill node --dir /var/lib/wasmill --join {token}");
    let actions = join.dialog(
        "Add a node",
        "Add a node",
        "Make the command",
        html! {
            p { "Run the command on each new machine. It is a secret, and works for an hour." }
            (field("node_group", "Node group").hint("Empty for the default one."))
        },
    );
    Ok(Page::new(&caller, Section::Nodes, "Nodes", body).actions(actions).live(2))
}

pub fn disks(space: Space) -> Use {
    Use { used: space.used as f64, of: (space.used + space.free) as f64 }
}

pub fn unread(blocks: u64) -> String {
    format!("No node in touch can give {}. Run wasmill admin fsck to name the files.", counted(blocks, "block"))
}

fn row(node: &NodeInfo) -> Markup {
    let (id, route, size) = (node.id, format!("nodes/{}", node.id), |bytes: f64| Size(bytes as u64));
    let tone = match node.state {
        NodeState::Up => Tone::Good,
        NodeState::Draining => Tone::Busy,
        NodeState::Drained => Tone::Plain,
        NodeState::Away => Tone::Warn,
        NodeState::Lost => Tone::Bad,
    };
    let is_draining = matches!(node.state, NodeState::Draining | NodeState::Drained);
    html! {
        tr {
            td { "Node " (id) small { (node.address) } }
            td { (badge(tone, node.state)) }
            td.wide { (node.rack) }
            td.wide { (node.node_group) }
            td.wide { @if let Some(it) = node.cores { (gauge(it, Tone::Busy, format_args!("{} of {}", it.used, it.of))) } @else { span.faint { "no tasks" } } }
            td.wide { @if let Some(it) = node.memory { (gauge(it, Tone::Busy, format_args!("{} of {}", size(it.used), size(it.of)))) } }
            td {
                @if let Some(space) = node.space.filter(|_| node.role.stores()) {
                    (limit(disks(space), format_args!("{} of {}", Size(space.used), size(disks(space).of))))
                    small { (counted(space.replicas, "replica")) " on " (counted(space.disks.into(), "disk")) }
                    @if space.failed_disks > 0 { (badge(Tone::Bad, counted(space.failed_disks.into(), "failed disk"))) }
                } @else if !node.role.stores() { span.faint { "stores nothing" } }
            }
            td { .actions {
                (call("PATCH", &route).button(if is_draining { "Undrain" } else { "Drain" }, fixed("draining", Shape::Flag, !is_draining)))
                (call("PATCH", &route).dialog("Group", &format!("The group of node {id}"), "Save", html! {
                    (field("node_group", "Node group").value(&node.node_group).required().hint("What it is running is run again elsewhere."))
                }))
                @if matches!(node.state, NodeState::Drained | NodeState::Lost) {
                    (call("DELETE", &route).confirm(format!("Take node {id} out of the grid for good?")).button("Remove", html! {}))
                }
            } }
        }
    }
}

fn mending(Repair { survey, copied, copied_bytes, postponed, unreadable }: Repair) -> Markup {
    html! {
        @if unreadable > 0 { p.alert.bad { (unread(unreadable)) } }
        @match survey {
            Some(survey) => (gauge(survey, Tone::Busy, format_args!("Going through all blocks: {:.0}%", 100.0 * survey.share()))),
            None if postponed == 0 => p { (badge(Tone::Good, "idle")) " No block is waiting for a replica that it could be given." },
            None => p { (badge(Tone::Warn, "waiting")) " " (counted(postponed, "block")) " will be tried again in a few seconds." },
        }
        @if copied > 0 { p.faint { "The latest survey has made " (counted(copied, "replica")) ", of " (Size(copied_bytes)) " in all." } }
    }
}
