//! The web console. A page only reads, through the operations that REST calls. Every change is a form that the one
//! script sends to REST itself, so the console can do nothing that REST would refuse.

mod account;
mod buckets;
mod charts;
mod command;
mod files;
mod flags;
mod forms;
mod frame;
mod job;
mod jobs;
mod nodes;
mod overview;
mod parts;
mod people;
mod queues;
mod records;
mod reference;
mod sign_in;
mod submit;
mod tasks;

use std::sync::Arc;

use axum::Router;
use axum::body::Body;
use axum::extract::{FromRequestParts, Request};
use axum::http::request::Parts;
use axum::http::{HeaderValue, Method, header};
use axum::middleware::Next;
use axum::response::{IntoResponse, Redirect, Response};
use axum::routing::{get, post};
use serde::de::DeserializeOwned;
use wasmill_coordinator::Coordinator;
use wasmill_model::Reason;

use crate::extract::invalid;
use crate::guard::{Unrecorded, Visitor};
use crate::problem::Refused;

/// Nothing inline, nothing from elsewhere, and no frame around it.
const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; \
                      form-action 'self'; base-uri 'none'; frame-ancestors 'none'";

/// A query in which a field that was left empty is not there.
struct Filled<T>(T);

pub fn pages() -> Router<Arc<Coordinator>> {
    Router::new()
        .route("/", get(overview::page))
        .route("/sign-in", get(sign_in::page).post(sign_in::submit))
        .route("/sign-out", post(sign_in::sign_out))
        .route("/jobs", get(jobs::page))
        .route("/jobs/{job}", get(job::page))
        .route("/jobs/{job}/tasks", get(tasks::tasks))
        .route("/jobs/{job}/logs", get(tasks::logs))
        .route("/jobs/{job}/output", get(tasks::output))
        .route("/submit", get(submit::page).post(command::preview))
        .route("/pick/", get(submit::pick))
        .route("/pick/{*path}", get(submit::pick))
        .route("/queues", get(queues::tree))
        .route("/queues/{queue}", get(queues::one))
        .route("/files", get(files::home))
        .route("/files/", get(files::page))
        .route("/files/{*path}", get(files::page))
        .route("/trash", get(files::trash))
        .route("/buckets", get(buckets::page))
        .route("/quotas", get(files::quotas))
        .route("/nodes", get(nodes::page))
        .route("/users", get(people::users))
        .route("/users/{user}", get(people::user))
        .route("/groups", get(people::groups))
        .route("/tokens", get(account::tokens))
        .route("/account", get(account::page))
        .route("/usage", get(records::usage))
        .route("/audit", get(records::audit))
        .route("/reference", get(reference::page))
        .route("/assets/{name}", get(frame::asset))
}

/// Shows a refusal as a page to a browser that has been sent somewhere, and holds every page to the policy.
pub async fn present(request: Request, next: Next) -> Response {
    let wants_page =
        request.headers().get(header::ACCEPT).is_some_and(|kinds| kinds.as_bytes().starts_with(b"text/html"));
    let visitor = request.extensions().get::<Visitor>().filter(|_| wants_page).map(|it| it.caller.clone().ok());
    let (uri, is_read) = (request.uri().clone(), request.method() == Method::GET);
    let mut response = next.run(request).await;
    if let Some((Unrecorded(problem), caller)) = response.extensions().get().cloned().zip(visitor) {
        let (mut head, _) = response.into_parts();
        let page = match problem.reason {
            Reason::Unauthenticated if is_read && !uri.path().starts_with("/api/v1/sso/") => {
                let next = uri.path_and_query().map(|it| it.as_str()).filter(|&it| it != "/");
                let redirect = Redirect::to(&parts::with_query("/sign-in", [("next", next)])).into_response();
                head.status = redirect.status();
                redirect
            }
            _ => frame::refusal(caller.as_ref(), head.status, &problem).into_response(),
        };
        let (own, body): (_, Body) = page.into_parts();
        head.headers.remove(header::CONTENT_LENGTH);
        head.headers.extend(own.headers);
        response = Response::from_parts(head, body);
    }
    if response.headers().get(header::CONTENT_TYPE).is_some_and(|kind| kind.as_bytes().starts_with(b"text/html")) {
        let rules = [
            (header::CONTENT_SECURITY_POLICY, POLICY),
            (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
            (header::REFERRER_POLICY, "same-origin"),
            (header::CACHE_CONTROL, "no-store"),
        ];
        response.headers_mut().extend(rules.map(|(name, value)| (name, HeaderValue::from_static(value))));
    }
    response
}

impl<S: Send + Sync, T: DeserializeOwned> FromRequestParts<S> for Filled<T> {
    type Rejection = Refused;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> crate::Result<Filled<T>> {
        let pairs = parts.uri.query().unwrap_or_default().split('&').filter(|pair| !pair.ends_with('='));
        serde_urlencoded::from_str(&Vec::from_iter(pairs).join("&")).map(Filled).map_err(invalid)
    }
}
