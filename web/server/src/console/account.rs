//! One's own password, and tokens.

use axum::extract::State;
use maud::{Markup, html};
use serde::Deserialize;
use wasmill_model::{Timestamp, TokenId, TokenInfo};

use super::Filled;
use super::forms::{Shape, call, field};
use super::frame::Page;
use super::parts::{Tone, badge, card, empty, facts, pager, table, text, time};
use super::people::{described, framed, others};
use crate::extract::Signed;
use crate::{Grid, Result};

const PAGE: usize = 200;
const DAY: u64 = 86_400;

#[derive(Deserialize)]
pub struct Place {
    after: Option<TokenId>,
}

pub async fn page(Signed(caller): Signed, State(grid): Grid) -> Result<Page> {
    let me = grid.me(&caller).await?;
    let change = call("PUT", format_args!("users/{}/password", me.name))
        .says("Your password is set, and your other sessions have ended");
    let password = html! {
        @if me.subject.is_some() && !me.has_password { p.faint { "You sign in by single sign-on, so you have none here." } } @else {
            @if !me.has_password { p.alert.warn { "Choose one now, or you will need a new link to sign in again." } }
            (change.form("Set the password", html! {
                input hidden autocomplete="username" value=(me.name);
                @if me.has_password && !me.admin { (field("current", "Current password").shape(Shape::Secret).hint("Not needed if you signed in by a link.")) }
                (field("password", "New password").shape(Shape::Secret).required().hint("Ten characters or more."))
            }))
        }
    };
    let body = html! {
        .halves {
            (card("Password", password))
            (card(&me.name, html! { (described(&me)) (facts([("Groups", text(others(&me).collect::<Vec<_>>().join(", ")))])) }))
        }
    };
    Ok(framed(&caller, "Your account", "Your account", body))
}

pub async fn tokens(Signed(caller): Signed, State(grid): Grid, Filled(Place { after }): Filled<Place>) -> Result<Page> {
    let mut tokens = grid.tokens(&caller).await?;
    tokens.retain(|token| after.is_none_or(|after| token.id < after));
    let first = tokens.len().saturating_sub(PAGE);
    let body = html! {
        section.card { (list(&tokens[first..], caller.admin)) }
        (pager(after.map(|_| "/tokens".into()), (first > 0).then(|| format!("/tokens?after={}", tokens[first].id))))
    };
    let mut scopes = Vec::from_iter(
        [
            ("all", "Everything that its user may do"),
            ("jobs", "Jobs and files"),
            ("files", "Files"),
            ("read", "Only reading"),
        ]
        .map(|(scope, words)| (scope.to_owned(), words.to_owned())),
    );
    let groups = if caller.admin { grid.groups(&caller).await? } else { Vec::new() };
    scopes.extend(
        groups.iter().map(|it| (format!("provision:{}", it.name), format!("Managing the users of {}", it.name))),
    );
    let lifetimes =
        [(30, "30 days"), (1, "A day"), (365, "A year")].map(|(days, words)| ((days * DAY).to_string(), words));
    let make = call("POST", "tokens").primary().reveals("{token}").dialog("Make a token", "Make an API token", "Make it", html! {
        p { "It is shown once. Give it to " code { "wasmill login" } ", or send it as a bearer token." }
        (field("note", "What it is for"))
        @if caller.admin { (field("user", "User").hint("Empty for yourself.")) }
        (field("scope", "It allows").choices(scopes))
        (field("seconds", "It lasts").shape(Shape::Number).choices(lifetimes.into_iter().chain([(String::new(), "Until it is revoked")])).value(30 * DAY))
    });
    Ok(framed(&caller, "Tokens", "Tokens", body).actions(make))
}

/// Newest first.
pub fn list(tokens: &[TokenInfo], with_users: bool) -> Markup {
    let rows = html! {
        @for token in tokens.iter().rev() {
            tr {
                td.path { span.faint { (token.id) } " " @if with_users { strong { (token.user) } " " } (token.note) }
                td { (token.scope) }
                td.wide { (time(token.created)) }
                td.wide {
                    @match token.expires {
                        Some(end) if end < Timestamp::now() => (badge(Tone::Plain, "expired")),
                        Some(end) => (time(end)),
                        None => "never",
                    }
                }
                td.number { (call("DELETE", format_args!("tokens/{}", token.id)).confirm(format!("End token {} at once?", token.id)).button("Revoke", html! {})) }
            }
        }
    };
    match tokens.is_empty() {
        true => empty(
            "There are none",
            html! { "A " a href="/tokens" { "token" } " lets a program or the CLI act as its user." },
        ),
        false => table("Tokens and sessions", &["Token or session", "Scope", "~Made", "~Expires", ""], rows),
    }
}
