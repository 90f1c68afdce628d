//! Signing in and out. These are plain forms, since it is the answer's cookie that matters.

use axum::Extension;
use axum::extract::{Request, State};
use axum::http::HeaderMap;
use axum::response::{IntoResponse, Redirect, Response};
use maud::html;
use serde::Deserialize;
use wasmill_coordinator::Coordinator;
use wasmill_model::{Password, Problem};

use super::Filled;
use super::frame::{Page, Section};
use super::parts::{sentence, with_query};
use crate::extract::{Sent, invalid};
use crate::guard::{SESSION, Visitor, require_own_page};
use crate::problem::Refused;
use crate::sessions::own_page;
use crate::{Grid, Result};

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Attempt {
    user: String,
    password: String,
    code: Option<String>,
    next: Option<String>,
}

/// A link is not used up by being fetched, as mail scanners do, but by its button.
pub async fn page(State(grid): Grid, Filled(attempt): Filled<Attempt>) -> Page {
    form(&grid, &attempt, None)
}

pub async fn submit(State(grid): Grid, Extension(visitor): Extension<Visitor>, request: Request) -> Result<Response> {
    require_own_page(request.headers())?;
    let sent = Sent::<Attempt>::read(request, &(), |text| serde_urlencoded::from_bytes(text).map_err(invalid));
    let mut attempt = sent.await?.by_anyone();
    let (session, first_page) = match attempt.code.take() {
        Some(code) => (grid.redeem(&code, visitor.address).await, Some("/account")),
        None => (grid.sign_in(&attempt.user, Password(attempt.password.clone()), visitor.address).await, None),
    };
    let next = own_page(attempt.next.as_deref().or(first_page));
    Ok(match session {
        Ok(session) => ([visitor.cookies.keep_session(&session)], Redirect::to(next)).into_response(),
        Err(problem) => (Refused::from(problem.clone()).0, form(&grid, &attempt, Some(&problem))).into_response(),
    })
}

pub async fn sign_out(
    State(grid): Grid,
    Extension(visitor): Extension<Visitor>,
    headers: HeaderMap,
) -> Result<Response> {
    require_own_page(&headers)?;
    match visitor.caller {
        Ok(caller) => grid.sign_out(&caller).await?,
        Err(over) if over.reason == wasmill_model::Reason::Unauthenticated => {}
        Err(problem) => return Err(problem.into()),
    }
    Ok(([visitor.cookies.write(SESSION, "", 0)], Redirect::to("/sign-in")).into_response())
}

fn form(grid: &Coordinator, attempt: &Attempt, problem: Option<&Problem>) -> Page {
    let body = html! {
        form.card.fields method="post" action="/sign-in" {
            @if let Some(problem) = problem { p.alert.bad role="alert" { (sentence(&problem.detail)) } }
            @if let Some(next) = &attempt.next { input type="hidden" name="next" value=(next); }
            @if let Some(code) = &attempt.code {
                input type="hidden" name="code" value=(code);
                p { "This link signs you in once. You can then choose a password." }
                button.primary autofocus { "Continue" }
            } @else {
                @if grid.has_sso() {
                    a.button.primary href=(with_query("/api/v1/sso/start", [("next", &attempt.next)])) { "Use single sign-on" }
                    p.faint { "Or with a password:" }
                }
                label {
                    span { "Name" }
                    input name="user" value=(attempt.user) required autofocus autocomplete="username" autocapitalize="none";
                }
                label { span { "Password" } input type="password" name="password" required autocomplete="current-password"; }
                button.primary[!grid.has_sso()] { "Sign in" }
                p.faint { "No password? An admin can make you a link, with " code { "wasmill admin user link NAME" } "." }
            }
        }
    };
    Page::new(None, Section::None, "Sign in", body)
}
