//! Folders, files, the trash and quotas.

use std::sync::Arc;

use axum::extract::State;
use axum::response::Redirect;
use futures_util::TryStreamExt;
use maud::{Markup, html};
use serde::Deserialize;
use wasmill_api::TrashQuery;
use wasmill_coordinator::{Coordinator, Listing};
use wasmill_model::{Caller, Count, Entry, GridPath, Kind, Quota, Reason, Size, Use, counted};

use super::Filled;
use super::forms::{Shape, call, field, fixed};
use super::frame::{Page, Section, icon};
use super::parts::{
    at, bytes_of, card, code, empty, facts, limit, or_dash, pager, path_link, sentence, table, text, time, with_query,
};
use crate::extract::{At, Signed};
use crate::{Grid, Result};

const PAGE: usize = 200;
const PREVIEW_BYTES: u64 = 32 << 10;

#[derive(Deserialize)]
pub struct Place {
    pub after: Option<GridPath>,
}

pub async fn home(Signed(caller): Signed) -> Redirect {
    Redirect::to(&at("/files", &GridPath::home(&caller.name)))
}

pub async fn page(
    Signed(caller): Signed,
    State(grid): Grid,
    At(path): At,
    Filled(place): Filled<Place>,
) -> Result<Page> {
    let (entry, address) = (grid.stat(&caller, &path).await?, at("/files", &path));
    let content = match entry.kind {
        Kind::File => card("Preview", preview(&grid, &caller, &entry).await?),
        Kind::Folder => {
            let (first, page) = (
                place.after.is_some().then(|| address.clone()),
                grid.list(&caller, &path, &listing(place.after)).await?,
            );
            html! {
                section.card data-drop {
                    @if page.entries.is_empty() { (empty("This folder is empty", html! { "Upload files, or drop them here." })) } @else { (entries(&page.entries)) }
                }
                (pager(first, page.next.map(|next| with_query(&address, [("after", next)]))))
            }
        }
    };
    let mut above = Vec::from_iter(std::iter::successors(Some(path.clone()), |path| Some(path.split()?.0)).skip(1));
    above.reverse();
    let heading = html! {
        span.crumbs {
            @for folder in &above { a href=(at("/files", folder)) { @if folder.split().is_none() { "Grid" } @else { (folder.name()) } } " / " }
            @if above.is_empty() { "Grid" } @else { (path.name()) }
        }
    };
    let body = html! { (content) (card("Details", details(&entry))) };
    Ok(framed(&caller, "Browse", &path, body).heading(heading).actions(actions(&caller, &entry)))
}

pub async fn trash(Signed(caller): Signed, State(grid): Grid, Filled(query): Filled<TrashQuery>) -> Result<Page> {
    let items = grid.trash(&caller, query.after.unwrap_or_default(), PAGE as u32).await?;
    let rows = html! {
        @for it in &items {
            tr {
                td.path { (it.path) }
                td.number { (Size(it.size)) }
                td.wide { (time(it.removed)) }
                td.number {
                    (call("POST", "restores").says(format!("Restored {}", it.path)).button("Restore", html! {
                        (fixed("path", Shape::Exact, &it.path)) (fixed("id", Shape::Number, it.id))
                    }))
                }
            }
        }
    };
    let body = html! {
        section.card {
            @if items.is_empty() { (empty("Your trash is empty", html! { "What you remove stays here for a while, and can be restored." })) } @else {
                (table("Trash", &["Was at", "#Size", "~Removed", ""], rows))
            }
        }
        (pager(query.after.map(|_| "/trash".into()), items.get(PAGE - 1).map(|last| format!("/trash?after={}", last.id))))
    };
    let erase = call("DELETE", "trash").confirm("Erase all that is in your trash, for good?");
    Ok(framed(&caller, "Trash", "Trash", body)
        .actions(html! { @if !items.is_empty() { (erase.button("Empty the trash", html! {})) } }))
}

pub async fn quotas(Signed(caller): Signed, State(grid): Grid) -> Result<Page> {
    let all = grid.quotas(&caller).await?;
    let rows = html! {
        @for it in &all {
            tr { td { (path_link(it.path.as_str())) } td { (bytes_of(it.bytes, it.quota.bytes)) } td { (names_of(it.names, it.quota.names)) } }
        }
    };
    let none = empty(
        "No folder has a quota",
        html! { "Open a folder to give it one, or give a " a href="/groups" { "group" } " a quota for each member's home." },
    );
    let body = html! { section.card { @if all.is_empty() { (none) } @else { (table("Quotas", &["Folder", "Bytes", "Names"], rows)) } } };
    Ok(framed(&caller, "Quotas", "Quotas", body))
}

pub fn listing(after: Option<GridPath>) -> Listing {
    Listing { after, limit: PAGE, ..Listing::default() }
}

pub fn name(entry: &Entry) -> Markup {
    let drawing = if entry.kind == Kind::Folder { "M3 5h6l2 3h10v11H3z" } else { "M6 3h8l4 4v14H6zM14 3v4h4" };
    html! { (icon(drawing)) (entry.path.name()) }
}

/// Nothing is told of what is in a folder that one may not list.
pub fn size(entry: &Entry) -> Markup {
    or_dash((entry.kind == Kind::File || entry.files.is_some()).then_some(Size(entry.size)))
}

pub fn entries(all: &[Entry]) -> Markup {
    let rows = html! {
        @for entry in all {
            tr {
                td { a.entry href=(at("/files", &entry.path)) { (name(entry)) } }
                td.number { (size(entry)) }
                td.wide { (time(entry.modified)) }
                td.wide { (entry.owner) @if entry.group != entry.owner { span.faint { " · " (entry.group) } } }
                td.wide { code { (entry.mode) } }
            }
        }
    };
    table("Files and folders", &["Name", "#Size", "~Changed", "~Owner", "~Permissions"], rows)
}

/// The start of a file, as text whatever it holds.
pub async fn preview(grid: &Arc<Coordinator>, caller: &Caller, file: &Entry) -> Result<Markup> {
    let read = async {
        let (_, _, chunks) = grid.read(caller, &file.path, |file| Ok(0..file.size.min(PREVIEW_BYTES))).await?;
        chunks.map_ok(Vec::from).try_concat().await
    };
    Ok(match read.await {
        Err(problem) if problem.reason == Reason::Internal => return Err(problem.into()),
        Err(problem) => html! { p.alert.warn { (sentence(&problem.detail)) } },
        Ok(none) if none.is_empty() => html! { p.faint { "This file is empty." } },
        Ok(bytes) if bytes.contains(&0) => html! { p.faint { "This file is not text. Download it to look inside." } },
        Ok(bytes) => html! {
            (code(&String::from_utf8_lossy(&bytes)))
            @if file.size > PREVIEW_BYTES { p.faint { "The first " (Size(PREVIEW_BYTES)) " of " (Size(file.size)) "." } }
        },
    })
}

pub fn quota_fields(prefix: &str, quota: Quota) -> Markup {
    html! {
        (field(format!("{prefix}bytes"), "Most bytes").maybe(quota.bytes.map(|it| Size(it).spelled())).hint("Such as 500GiB. Empty for no limit."))
        (field(format!("{prefix}names"), "Most files and folders").shape(Shape::Number).maybe(quota.names))
    }
}

pub fn framed(caller: &Caller, tab: &str, title: impl ToString, body: Markup) -> Page {
    let tabs = [("Browse", "/files"), ("Trash", "/trash"), ("Buckets", "/buckets"), ("Quotas", "/quotas")]
        .map(|(title, address)| (title, address.into()));
    Page::new(caller, Section::Files, title, body).tabs(tab, tabs.into_iter().take(if caller.admin { 4 } else { 3 }))
}

fn names_of(used: u64, most: Option<u64>) -> Markup {
    most.map_or(text(Count(used)), |most| {
        limit(Use { used: used as f64, of: most as f64 }, format_args!("{} of {}", Count(used), Count(most)))
    })
}

fn details(entry: &Entry) -> Markup {
    let (quota, counts) = (entry.quota.unwrap_or_default(), entry.files.zip(entry.folders));
    facts([
        ("Size", bytes_of(entry.size, quota.bytes)),
        (
            "Holds",
            html! {
                @if let Some((files, folders)) = counts {
                    (counted(files, "file")) " and " (counted(folders, "folder"))
                    @if quota.names.is_some() { (names_of(files + folders, quota.names)) }
                }
            },
        ),
        ("Changed", time(entry.modified)),
        ("Permissions", html! { code { (entry.mode) } " for " (entry.owner) " and the group " (entry.group) }),
        ("Replicas", or_dash(Some(entry.replicas))),
        ("BLAKE3", html! { @if let Some(hash) = &entry.hash { code.path { (hash) } } }),
    ])
}

fn actions(caller: &Caller, entry @ Entry { path, .. }: &Entry) -> Markup {
    let (is_folder, route) = (entry.kind == Kind::Folder, |name: &str| at(name, path));
    let is_script = wasmill_model::Language::of(path.name().as_ref()).is_some();
    let role = if is_script || path.name().ends_with(".wasm") { "module" } else { "input" };
    html! {
        @if is_folder {
            label.button.primary { "Upload" input.unseen type="file" multiple data-upload=(path); }
            (call("PUT", format_args!("{}/{{name}}", route("folders").trim_end_matches('/'))).dialog("New folder", "Make a folder", "Make it", html! { (field(":name", "Name").required()) }))
            a.button href=(route("/api/v1/archives")) download=(format!("{}.tar", if path.name().is_empty() { "grid" } else { path.name() })) { "Download" }
        } @else {
            a.button.primary href=(route("/api/v1/files")) download=(path.name()) { "Download" }
        }
        a.button href=(with_query("/submit", [(role, path.as_str())])) { "Use as " (role) }
        (call("PATCH", route("entries")).patch().says("Saved").dialog("Permissions", "Who may use it", "Save", html! {
            (field("mode", "Mode").value(String::from(entry.mode)).hint("As chmod takes it: 750, or g+rX,o-rwx."))
            (field("group", "Group").value(&entry.group))
            @if caller.admin { (field("owner", "Owner").value(&entry.owner)) }
            @if is_folder {
                (field("replicas", "Replicas").shape(Shape::Number).value(entry.replicas).hint("With 0 it follows the folder above."))
                (field("recursive", "Make the same changes to all that is beneath it").shape(Shape::Flag).hint("Write the mode as a change, such as go-rwx, to leave the rest of each as it is."))
            }
        }))
        @if is_folder && caller.admin {
            (call("PUT", route("quotas")).says("Saved").dialog("Quota", "The most that it may hold", "Save", quota_fields("", entry.quota.unwrap_or_default())))
        }
        @if let Some((above, _)) = path.split() {
            (call("POST", "moves").then("/files{path}").dialog("Move", "Move or rename it", "Move it", html! {
                (fixed("from", Shape::Exact, path))
                (field("to", "New path").value(path).required().hint("Its whole path, with its own name. Folders that are missing are made."))
            }))
            (call("DELETE", format_args!("{}?recursive=true", route("entries"))).then(at("/files", &above))
                .confirm(format!("Move {path} to your trash?")).button("Remove", html! {}))
        }
    }
}
