//! What is around every page, and the files that it loads.

use std::sync::LazyLock;

use axum::http::{StatusCode, header};
use axum::response::{Html, IntoResponse, Response};
use maud::{DOCTYPE, Markup, html};
use wasmill_model::{Caller, Problem, Reason};

use super::parts::sentence;
use crate::Result;
use crate::extract::Named;

/// Each one's name, type and content.
const ASSETS: [(&str, &str, &str); 3] = [
    ("console.css", "text/css; charset=utf-8", include_str!("../../assets/console.css")),
    ("console.js", "text/javascript; charset=utf-8", include_str!("../../assets/console.js")),
    ("icon.svg", "image/svg+xml", include_str!("../../assets/icon.svg")),
];

/// In their addresses, so that a browser may keep them for good.
static VERSION: LazyLock<String> =
    LazyLock::new(|| blake3::hash(ASSETS.map(|(.., content)| content).concat().as_bytes()).to_hex()[..12].into());

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Section {
    Overview,
    Jobs,
    Submit,
    Queues,
    Files,
    Nodes,
    People,
    Api,
    None,
}

pub struct Page {
    /// Whoever is signed in, and whether that is an admin.
    user: Option<(String, bool)>,
    section: Section,
    title: String,
    heading: Option<Markup>,
    actions: Markup,
    tabs: Markup,
    body: Markup,
    /// How often the script reads it again, if at all.
    live_seconds: Option<u32>,
}

impl Page {
    pub fn new<'a>(
        caller: impl Into<Option<&'a Caller>>,
        section: Section,
        title: impl ToString,
        body: Markup,
    ) -> Page {
        let (user, title) = (caller.into().map(|it| (it.name.clone(), it.admin)), title.to_string());
        Page { user, section, title, heading: None, actions: html! {}, tabs: html! {}, body, live_seconds: None }
    }

    pub fn heading(self, heading: Markup) -> Page {
        Page { heading: Some(heading), ..self }
    }

    pub fn actions(self, actions: Markup) -> Page {
        Page { actions, ..self }
    }

    /// Each tab is a title and an address.
    pub fn tabs<'a>(self, current: &str, all: impl IntoIterator<Item = (&'a str, String)>) -> Page {
        let tabs = html! {
            nav.tabs aria-label="Parts of this page" {
                @for (title, address) in all { a href=(address) aria-current=[(title == current).then_some("page")] { (title) } }
            }
        };
        Page { tabs, ..self }
    }

    pub fn live(self, seconds: impl Into<Option<u32>>) -> Page {
        Page { live_seconds: seconds.into(), ..self }
    }

    fn menu(&self, name: &str, is_admin: bool) -> Markup {
        let sections = [
            (Section::Overview, "Overview", "/", "M3 12h4l3-8 4 16 3-8h4"),
            (Section::Jobs, "Jobs", "/jobs", "M4 6h10M8 12h12M6 18h9"),
            (Section::Submit, "Submit", "/submit", "M7 4l13 8-13 8z"),
            (Section::Queues, "Queues", "/queues", "M5 4v13h5M5 9h5M14 9h6M14 17h6"),
            (Section::Files, "Files", "/files", "M3 5h6l2 3h10v11H3z"),
            (Section::Nodes, "Nodes", "/nodes", "M4 4h16v6H4zM4 14h16v6H4zM8 7h.01M8 17h.01"),
            match is_admin {
                true => (Section::People, "People", "/users", PERSON),
                false => (Section::People, "Account", "/account", PERSON),
            },
            (Section::Api, "API", "/reference", "M8 7l-5 5 5 5M16 7l5 5-5 5"),
        ];
        html! {
            nav aria-label="Sections" {
                @for (section, title, address, drawing) in sections {
                    @if is_admin || section != Section::Nodes {
                        a href=(address) aria-current=[(section == self.section).then_some("page")] { (icon(drawing)) (title) }
                    }
                }
            }
            form.who method="post" action="/sign-out" {
                a href="/account" { (name) }
                button.quiet { "Sign out" }
            }
        }
    }
}

const PERSON: &str = "M12 4a4 4 0 100 8 4 4 0 000-8zM4 21c0-4 4-6 8-6s8 2 8 6";

impl IntoResponse for Page {
    fn into_response(self) -> Response {
        let [style, script, logo] = ASSETS.map(|(name, ..)| format!("/assets/{name}?{}", *VERSION));
        let document = html! {
            (DOCTYPE)
            html lang="en" {
                head {
                    meta charset="utf-8";
                    meta name="viewport" content="width=device-width, initial-scale=1";
                    title { (self.title) " · Wasmill" }
                    link rel="stylesheet" href=(style);
                    link rel="icon" href=(logo);
                    script type="module" src=(script) {}
                }
                body.alone[self.user.is_none()] {
                    header {
                        a.skip href="#main" { "Skip to the page" }
                        a.brand href="/" { img src=(logo) alt="" width="24" height="24"; "Wasmill" }
                        @if let Some((name, is_admin)) = &self.user { (self.menu(name, *is_admin)) }
                    }
                    main #main data-live=[self.live_seconds] {
                        .title {
                            h1 { @if let Some(heading) = &self.heading { (heading) } @else { (self.title) } }
                            .actions { (self.actions) }
                        }
                        (self.tabs)
                        (self.body)
                    }
                    aside #notices aria-label="Notices" {
                        p #offline role="alert" hidden { "The grid is not answering. What you see may be out of date. Trying again…" }
                        p #notice role="status" {}
                        @if self.user.is_some() { noscript { p { "Without JavaScript you can look, but change nothing." } } }
                    }
                }
            }
        };
        Html(document.into_string()).into_response()
    }
}

pub fn icon(drawing: &str) -> Markup {
    html! { svg.icon viewBox="0 0 24 24" aria-hidden="true" { path d=(drawing) {} } }
}

pub fn refusal(caller: Option<&Caller>, status: StatusCode, problem: &Problem) -> Page {
    let title = match problem.reason {
        Reason::Forbidden => "You may not see this",
        Reason::NotFound => "Nothing is here",
        Reason::Unauthenticated => "You are not signed in",
        Reason::Invalid => "This address is not right",
        Reason::TooMany | Reason::Unavailable => "Try again in a moment",
        _ => status.canonical_reason().unwrap_or_default(),
    };
    let body = html! {
        section.card.empty {
            p { (sentence(&problem.detail)) }
            a.button href="/" { @if caller.is_some() { "Go to the overview" } @else { "Sign in" } }
        }
    };
    Page::new(caller, Section::None, title, body)
}

pub async fn asset(Named(name): Named<String>) -> Result<Response> {
    let (_, kind, content) =
        ASSETS.iter().find(|it| it.0 == name).ok_or_else(|| Reason::NotFound.because("there is no such file"))?;
    Ok(([(header::CONTENT_TYPE, *kind), (header::CACHE_CONTROL, "max-age=31536000, immutable")], *content)
        .into_response())
}
