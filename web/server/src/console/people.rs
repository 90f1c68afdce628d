//! Users and groups.

use axum::extract::State;
use maud::{Markup, html};
use serde::Deserialize;
use wasmill_model::{Caller, GridPath, Group, Size, User};

use super::files::quota_fields;
use super::forms::{Shape, call, field, fixed};
use super::frame::{Page, Section};
use super::parts::{Tone, at, badge, bytes_of, card, empty, facts, or_dash, pager, table, text, with_query};
use super::{Filled, account};
use crate::extract::{Named, Signed};
use crate::{Grid, Result};

const PAGE: usize = 200;
const MEMBERS_SHOWN: usize = 20;

#[derive(Deserialize)]
pub struct Search {
    search: Option<String>,
    group: Option<String>,
    after: Option<String>,
}

pub fn framed(caller: &Caller, tab: &str, title: impl ToString, body: Markup) -> Page {
    let tabs = [
        ("Users", "/users", caller.admin),
        ("Groups", "/groups", caller.admin),
        ("Your account", "/account", true),
        ("Tokens", "/tokens", true),
        ("Usage", "/usage", true),
        ("Audit log", "/audit", caller.admin),
    ];
    let tabs = tabs.into_iter().filter(|tab| tab.2).map(|(title, address, _)| (title, address.into()));
    Page::new(caller, Section::People, title, body).tabs(tab, tabs)
}

pub async fn users(Signed(caller): Signed, State(grid): Grid, Filled(query): Filled<Search>) -> Result<Page> {
    let (mut users, search) =
        (grid.users(&caller).await?, query.search.as_deref().unwrap_or_default().trim().to_lowercase());
    users.retain(|user| {
        Some(&user.name) > query.after.as_ref() && user.groups.iter().any(|name| name.contains(&search))
    });
    users.retain(|user| query.group.as_ref().is_none_or(|group| user.groups.contains(group)));
    let address = |after: Option<&String>| {
        with_query("/users", [("search", query.search.as_ref()), ("group", query.group.as_ref()), ("after", after)])
    };
    let rows = html! {
        @for user in users.iter().take(PAGE) {
            tr {
                td { a href=(format!("/users/{}", user.name)) { (user.name) } " " (badges(user)) }
                td.wide { (others(user).collect::<Vec<_>>().join(", ")) }
                td.wide { (way_in(user)) }
                td { (bytes_of(user.home_bytes, user.quota.bytes)) }
                td.number.wide { (or_dash(user.budget)) }
            }
        }
    };
    let body = html! {
        form.filters role="search" action="/users" { (field("search", "Name or group").maybe(query.search.as_ref())) button { "Search" } }
        section.card {
            @if users.is_empty() { (empty("No user matches", html! { a href="/users" { "Show all users" } })) } @else {
                (table("Users", &["User", "~Groups", "~Signs in by", "Home", "#~Budget"], rows))
            }
        }
        (pager(query.after.as_ref().map(|_| address(None)), users.get(PAGE).map(|_| address(Some(&users[PAGE - 1].name)))))
    };
    let add = call("POST", "users").primary().then("/users/{name}").dialog(
        "Add a user",
        "Add a user",
        "Add",
        html! {
            (field("name", "Name").required().hint("Lower-case letters, digits, and . _ or -."))
            (field("groups", "Groups").shape(Shape::List).hint("With commas between. Those that are new are made."))
            (field("admin", "An admin, who may see and change everything").shape(Shape::Flag))
        },
    );
    Ok(framed(&caller, "Users", query.group.map_or("Users".into(), |group| format!("Users in {group}")), body)
        .actions(add))
}

pub async fn user(Signed(caller): Signed, State(grid): Grid, Named(name): Named<String>) -> Result<Page> {
    let (user, route) = (grid.user(&caller, &name).await?, format!("users/{name}"));
    let mut tokens = grid.tokens(&caller).await?;
    tokens.retain(|token| token.user == name);
    let body = html! {
        .halves {
            (card("Account", html! {
                (described(&user))
                h3 { "Groups" }
                ul.choices {
                    @for group in others(&user) {
                        li { span { (group) } (call("DELETE", format_args!("groups/{group}/members/{name}")).button("Leave", html! {})) }
                    }
                }
                .actions {
                    (call("PUT", format_args!("groups/{{group}}/members/{name}")).dialog("Join a group", "Join a group", "Join", html! { (field(":group", "Group").required()) }))
                    (call("PATCH", &route).dialog("Quota", "The most that the home may hold", "Save", quota_fields("quota/", user.quota)))
                    (call("PATCH", &route).patch().says("The quota is the groups' default").button("Use the groups' quota", fixed("quota", Shape::Text, "")))
                }
            }))
            (card("Rights", call("PATCH", &route).patch().says("Saved").form("Save", html! {
                (field("admin", "An admin, who may see and change everything").shape(Shape::Flag).value(user.admin))
                (field("budget", "Fuel budget").maybe(user.budget).hint("Such as 5T/day. Empty for the groups' default."))
                @if grid.has_sso() { (field("subject", "Subject at the single sign-on provider").maybe(user.subject.as_ref())) }
            })))
        }
        (card("Tokens and sessions", account::list(&tokens, false)))
    };
    let disable = call("PATCH", &route);
    let disable =
        if user.disabled { disable } else { disable.confirm(format!("Shut {name} out now, and kill their jobs?")) };
    let actions = html! {
        a.button href=(format!("/jobs?user={name}")) { "Jobs" }
        (call("POST", format_args!("{route}/links")).reveals("{url}").dialog("Sign-in link", "A link to sign in with", "Make the link", html! {
            p { "It works once, within three days, and lets " (name) " choose a password." }
        }))
        (disable.button(if user.disabled { "Enable" } else { "Disable" }, fixed("disabled", Shape::Flag, !user.disabled)))
        (call("DELETE", format_args!("{route}?purge={{purge}}")).then("/users").confirm(format!("Remove {name} for good?")).dialog("Remove", "Remove this user", "Remove", html! {
            (field(":purge", "Also erase all their files, jobs and logs").shape(Shape::Flag))
        }))
    };
    Ok(framed(&caller, "Users", &name, body).heading(html! { (name) " " (badges(&user)) }).actions(actions))
}

pub async fn groups(Signed(caller): Signed, State(grid): Grid) -> Result<Page> {
    let groups = grid.groups(&caller).await?;
    let rows = html! {
        @for group @ Group { name, members, quota, budget } in &groups {
            tr {
                td { a href=(format!("/users?group={name}")) { (name) } }
                td.path {
                    @for (index, member) in members.iter().take(MEMBERS_SHOWN).enumerate() {
                        @if index > 0 { ", " }
                        a href=(format!("/users/{member}")) { (member) }
                    }
                    @if members.len() > MEMBERS_SHOWN { " and " (members.len() - MEMBERS_SHOWN) " more" }
                }
                td.number.wide { (or_dash(quota.bytes.map(Size))) }
                td.number.wide { (or_dash(*budget)) }
                td { .actions { (changes(group)) } }
            }
        }
    };
    let body = html! {
        section.card {
            @if groups.is_empty() { (empty("There are no groups yet", html! { "Add one to give a team its files, queues, quota and budget together." })) } @else {
                (table("Groups", &["Group", "Members", "#~Quota of each", "#~Budget of each", ""], rows))
            }
        }
    };
    let add = call("POST", "groups").primary().dialog(
        "Add a group",
        "Add a group",
        "Add",
        html! {
            (field("name", "Name").required())
            (field("members", "Members").shape(Shape::List).hint("With commas between."))
        },
    );
    Ok(framed(&caller, "Groups", "Groups", body).actions(add))
}

pub fn described(user: &User) -> Markup {
    let home = GridPath::home(&user.name);
    facts([
        ("Signs in by", text(way_in(user))),
        ("Home", html! { a href=(at("/files", &home)) { (home) } }),
        ("Stored", bytes_of(user.home_bytes, user.quota.bytes)),
        ("Fuel budget", user.budget.map_or(text("none"), text)),
    ])
}

pub fn others(user: &User) -> impl Iterator<Item = &str> {
    user.groups.iter().map(String::as_str).filter(|&group| group != user.name)
}

fn changes(Group { name, quota, budget, .. }: &Group) -> Markup {
    let route = format!("groups/{name}");
    html! {
        (call("PUT", format_args!("{route}/members/{{user}}")).dialog("Add member", &format!("Add a user to {name}"), "Add", html! { (field(":user", "User").required()) }))
        (call("PATCH", &route).dialog("Quota", &format!("For the home of each in {name}"), "Save", quota_fields("quota/", *quota)))
        (call("PATCH", &route).patch().dialog("Budget", &format!("For each in {name}"), "Save", html! {
            (field("budget", "Fuel budget").maybe(*budget).hint("Such as 5T/day. Empty for none."))
        }))
        (call("DELETE", &route).confirm(format!("Remove the group {name}, and take it off every queue?")).button("Remove", html! {}))
    }
}

fn badges(user: &User) -> Markup {
    html! { @if user.admin { (badge(Tone::Busy, "admin")) " " } @if user.disabled { (badge(Tone::Bad, "disabled")) } }
}

fn way_in(user: &User) -> &'static str {
    match (user.has_password, user.subject.is_some()) {
        (true, true) => "password or single sign-on",
        (true, false) => "password",
        (false, true) => "single sign-on",
        (false, false) => "token or link",
    }
}
