//! Stands before every route and page: finds out who is asking, holds them to their limits, and reports refusals.

use std::net::{IpAddr, SocketAddr};
use std::sync::Arc;
use std::time::Instant;

use axum::body::HttpBody;
use axum::extract::{ConnectInfo, Request, State};
use axum::http::{HeaderMap, HeaderName, HeaderValue, header};
use axum::middleware::Next;
use axum::response::Response;
use cookie::time::Duration;
use cookie::{Cookie, SameSite};
use wasmill_coordinator::{Actor, Coordinator, Pass};
use wasmill_model::{Caller, NewToken, Problem, Reason, Timestamp};

use crate::extract::MAX_JSON_BYTES;

pub const SESSION: &str = "session";

/// How the grid is reached.
#[derive(Clone)]
pub struct Door {
    pub grid: Arc<Coordinator>,
    pub is_proxied: bool,
}

/// Who is asking. Every request carries one.
#[derive(Clone)]
pub struct Visitor {
    pub caller: Result<Caller, Problem>,
    pub address: Option<IpAddr>,
    pub cookies: Cookies,
}

/// How this grid's cookies are named and sent.
#[derive(Clone)]
pub struct Cookies {
    is_secure: bool,
    /// Browsers send a host's cookies to all its ports, where other grids may be.
    port: String,
}

/// Left on an answer for the audit log.
#[derive(Clone)]
pub struct Unrecorded(pub Problem);

pub async fn guard(State(door): State<Door>, mut request: Request, next: Next) -> Response {
    let (address, cookies) = (door.address_of(&request), door.cookies());
    let token = token_of(request.headers(), &cookies, request.method().is_safe());
    let (offers_token, mut caller) = (!matches!(token, Ok(None)), door.identify(token, address).await);
    let actor = Actor(caller.as_ref().ok().map(|caller| caller.name.clone()), address);
    let is_large = request.body().size_hint().upper().is_none_or(|len| len > MAX_JSON_BYTES);
    let mut _pass: Option<Pass> = None;
    if let Ok(known) = &caller {
        match door.grid.admit_request(known, is_large).await {
            Ok(pass) => _pass = Some(pass),
            Err(problem) => caller = Err(problem),
        }
    }
    let (method, uri) = (request.method().clone(), request.uri().clone());
    // An upload's time is bounded by the network, and by how many a user may have.
    let is_upload = is_large
        && !method.is_safe()
        && ["/api/v1/files/", "/api/v1/archives/"].iter().any(|it| uri.path().starts_with(it));
    let payer = caller.as_ref().ok().map(|caller| caller.user).filter(|_| !is_upload);
    request.extensions_mut().insert(Visitor { caller, address, cookies });
    let mut answering = std::pin::pin!(next.run(request));
    let timed = std::future::poll_fn(|context| {
        let (started, step) = (Instant::now(), answering.as_mut().poll(context));
        payer.into_iter().for_each(|user| door.grid.spent_on(user, started.elapsed()));
        step
    });
    let mut response = timed.await;
    // The query is left out, since it may hold a code. Someone who has only not signed in yet is not refused.
    if let Some(Unrecorded(problem)) =
        response.extensions_mut().remove().filter(|_| offers_token || uri.path().starts_with("/api/"))
    {
        door.grid.refused(actor, &format!("{method} {}", uri.path()), &problem).await;
    }
    response
}

impl Door {
    async fn identify(
        &self,
        token: Result<Option<String>, Problem>,
        address: Option<IpAddr>,
    ) -> Result<Caller, Problem> {
        let missing = || Reason::Unauthenticated.because("send an API token, as `Authorization: Bearer TOKEN`");
        self.grid.authenticate(&token?.ok_or_else(missing)?, address).await
    }

    /// A proxy adds the address that it saw to the end. What comes before is only the client's word.
    fn address_of(&self, request: &Request) -> Option<IpAddr> {
        let last = request.headers().get_all("x-forwarded-for").iter().next_back().filter(|_| self.is_proxied);
        let forwarded = last.and_then(|list| list.to_str().ok()?.rsplit(',').next()?.trim().parse().ok());
        let peer = request.extensions().get::<ConnectInfo<SocketAddr>>().map(|peer| peer.0.ip());
        forwarded.or(peer).map(|address: IpAddr| address.to_canonical())
    }

    fn cookies(&self) -> Cookies {
        let url = self.grid.url();
        let port = url.rsplit(':').next().filter(|port| port.parse::<u16>().is_ok()).unwrap_or_default();
        Cookies { is_secure: self.is_proxied || url.starts_with("https:"), port: port.into() }
    }
}

impl Cookies {
    pub fn read(&self, headers: &HeaderMap, purpose: &str) -> Option<String> {
        let lines = headers.get_all(header::COOKIE).iter().filter_map(|line| line.to_str().ok());
        let name = self.name(purpose);
        lines.flat_map(Cookie::split_parse).flatten().find(|cookie| cookie.name() == name).map(|it| it.value().into())
    }

    /// One that lasts no time is removed.
    pub fn write(&self, purpose: &str, value: &str, seconds: i64) -> (HeaderName, HeaderValue) {
        let cookie = Cookie::build((self.name(purpose), value)).path("/").http_only(true).same_site(SameSite::Lax);
        let cookie = cookie.secure(self.is_secure).max_age(Duration::seconds(seconds)).to_string();
        (header::SET_COOKIE, cookie.try_into().unwrap_or(HeaderValue::from_static("")))
    }

    pub fn keep_session(&self, session: &NewToken) -> (HeaderName, HeaderValue) {
        self.write(
            SESSION,
            &session.token,
            session.expires.map_or(0, |end| end.duration_since(Timestamp::now()).as_secs()),
        )
    }

    /// The prefix keeps other hosts of the same domain from setting it.
    fn name(&self, purpose: &str) -> String {
        format!("{}wasmill{}-{purpose}", if self.is_secure { "__Host-" } else { "" }, self.port)
    }
}

/// Refuses a request unless the browser says that one of our own pages made it.
pub fn require_own_page(headers: &HeaderMap) -> Result<(), Problem> {
    let text = |name: &str| headers.get(name).and_then(|value| value.to_str().ok());
    let origin = text("origin").and_then(|origin| origin.split_once("://")).map(|(_, host)| host);
    match text("sec-fetch-site").map_or(origin.is_some() && origin == text("host"), |site| site == "same-origin") {
        true => Ok(()),
        false => Err(Reason::Forbidden.because("this request did not come from the console's own pages")),
    }
}

/// A browser sends its cookie whoever has made it ask, so that counts for a change only from our own pages.
fn token_of(headers: &HeaderMap, cookies: &Cookies, is_safe: bool) -> Result<Option<String>, Problem> {
    let text = headers.get(header::AUTHORIZATION).and_then(|value| value.to_str().ok());
    let bearer = text.and_then(|text| text.split_once(' ')).filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer"));
    match (bearer, cookies.read(headers, SESSION)) {
        (Some((_, token)), _) => Ok(Some(token.into())),
        (None, Some(session)) if !is_safe => require_own_page(headers).map(|()| Some(session)),
        (None, session) => Ok(session),
    }
}
