//! Reaches a grid, decides whether to trust it, and tries again while it is away.

use std::io::Read;
use std::net::IpAddr;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde::Serialize;
use serde::de::DeserializeOwned;
use ureq::http::request::Builder;
use ureq::http::{HeaderValue, Method, Request, Response, Uri, header};
use ureq::tls::{Certificate, RootCerts, TlsConfig, TlsConfigBuilder};
use ureq::{Agent, AsSendBody, Body};
use wasmill_model::{ApiToken, GridPath, Problem, Reason, Secret};

use crate::{Error, IDEMPOTENCY_KEY, ProblemDocument};

const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.');
/// Longer than the grid takes to give up on a node.
const SILENCE: Duration = Duration::from_secs(150);
const BUFFER_BYTES: usize = 256 << 10;
/// Time enough for a coordinator to restart.
const PATIENCE: Duration = Duration::from_secs(30);

/// A user's way to one grid. Threads may share it.
pub struct Client {
    agent: Agent,
    url: String,
    token: Option<ApiToken>,
    patience: Duration,
    has_reached: AtomicBool,
    pub(crate) home: OnceLock<GridPath>,
}

/// What a client knows of a grid beforehand.
pub enum Trust {
    /// A token to sign its requests with, which pins the grid's own authority.
    Token(ApiToken),
    /// Only that pin, if even that. Such a client can only sign in.
    Stranger(Option<[u8; 16]>),
}

impl Trust {
    /// That of someone who has the certificate of the grid's own authority, in PEM.
    pub fn authority(pem: &[u8]) -> Option<Trust> {
        Certificate::from_pem(pem).ok().map(|own| Trust::Stranger(Some(ApiToken::pin(own.der()))))
    }
}

impl Client {
    /// Connects to the grid at `WASMILL_URL`, with `WASMILL_TOKEN`.
    pub fn from_env() -> Result<Client, Error> {
        let get = |name| std::env::var(name).map_err(|_| Error::Setting(format!("{name} is not set")));
        Client::connect(&get("WASMILL_URL")?, &get("WASMILL_TOKEN")?)
    }

    /// Sees that the grid is there and takes the token. From then on, it rides out failures of up to 30 s.
    pub fn connect(url: &str, token: &str) -> Result<Client, Error> {
        let token = token.parse().map_err(|why: &str| Error::Setting(why.into()))?;
        let client = Client::new(url, Trust::Token(token), PATIENCE)?;
        client.home()?;
        Ok(client)
    }

    /// Rides out failures that last less than this instead.
    pub fn retry_for(self, patience: Duration) -> Client {
        Client { patience, ..self }
    }

    /// Over HTTPS it trusts the system's authorities, and the grid's own if that is the one which the token pins.
    /// Once it has reached the grid, it rides out failures that last less than `patience`.
    pub fn new(url: &str, trust: Trust, patience: Duration) -> Result<Client, Error> {
        let (pin, token) = match trust {
            Trust::Token(token) => (Some(token.pin), Some(token)),
            Trust::Stranger(pin) => (pin, None),
        };
        let url = url.trim().trim_end_matches('/');
        let is_plain =
            |uri: &Uri| uri.query().is_none() && uri.authority().is_some_and(|it| !it.as_str().contains('@'));
        let uri =
            url.parse::<Uri>().ok().filter(|uri| matches!(uri.scheme_str(), Some("http" | "https")) && is_plain(uri));
        let uri = uri.ok_or_else(|| Error::Url(without_secrets(url)))?;
        let agent = agent(&uri, TlsConfig::builder().disable_verification(true));
        let mut client = Client {
            agent,
            url: url.into(),
            token,
            patience,
            has_reached: AtomicBool::new(false),
            home: OnceLock::new(),
        };
        let mut roots = Vec::new();
        if uri.scheme_str() == Some("https") {
            // Nothing secret is sent for it, and it counts only if it is the one that was pinned.
            let mut response =
                client.agent.get(format!("{url}/api/v1/authority")).call().map_err(|error| client.lost(error))?;
            let own = response.body_mut().read_to_vec().ok().and_then(|pem| Certificate::from_pem(&pem).ok());
            roots.extend(own.filter(|own| Some(ApiToken::pin(own.der())) == pin));
            roots.extend(
                rustls_native_certs::load_native_certs().certs.iter().map(|der| Certificate::from_der(der).to_owned()),
            );
        }
        client.agent = self::agent(&uri, TlsConfig::builder().root_certs(RootCerts::new_with_certs(&roots)));
        Ok(client)
    }

    /// A request for `route`, whose names are [`escaped`], and then `path`, signed.
    pub(crate) fn request(
        &self,
        method: Method,
        route: &str,
        path: Option<&GridPath>,
        query: &impl Serialize,
    ) -> Builder {
        let path = Vec::from_iter(path.map_or("", GridPath::as_str).split('/').map(escaped)).join("/");
        let query = serde_urlencoded::to_string(query).expect("queries are flat");
        let uri = format!("{}/api/v1/{route}{path}?{query}", self.url);
        let request = Request::builder().method(method).uri(uri.trim_end_matches('?'));
        self.token
            .iter()
            .fold(request, |request, token| request.header(header::AUTHORIZATION, format!("Bearer {token}")))
    }

    /// Sends a request once.
    pub(crate) fn send(&self, request: Builder, body: impl AsSendBody) -> Result<Response<Body>, Error> {
        let request = request.body(body).map_err(|_| Error::Url(self.url.clone()))?;
        let mut response = self.agent.run(request).map_err(|error| self.lost(error))?;
        self.has_reached.store(true, Relaxed);
        let status = response.status();
        if status.is_success() {
            return Ok(response);
        }
        let asked = response.headers().get(header::RETRY_AFTER).and_then(|it| it.to_str().ok()?.parse().ok());
        let document = response.body_mut().read_to_vec().ok().and_then(|text| serde_json::from_slice(&text).ok());
        Err(match (document, status.as_u16()) {
            (Some(ProblemDocument { reason, detail, retry_after, .. }), _) => {
                Problem { reason, detail, retry_after: retry_after.or(asked) }.into()
            }
            // From a proxy that is busy, or whose coordinator is restarting.
            (None, 429 | 502..=504) if asked.is_some() => {
                Problem { reason: Reason::Unavailable, detail: self.lost(status).to_string(), retry_after: asked }
                    .into()
            }
            (None, 502..=504) => self.lost(status),
            (None, _) => self.garbled(status),
        })
    }

    /// An answer's JSON. One with no content is `null`.
    pub(crate) fn parse<T: DeserializeOwned>(&self, response: Response<Body>) -> Result<T, Error> {
        let mut text = Vec::new();
        response.into_body().into_reader().read_to_end(&mut text).map_err(|error| self.lost(error))?;
        let parsed = serde_json::from_slice(if text.is_empty() { b"null" } else { &text });
        parsed.map_err(|error| self.garbled(error))
    }

    pub(crate) fn get<T: DeserializeOwned>(
        &self,
        route: &str,
        path: Option<&GridPath>,
        query: &impl Serialize,
    ) -> Result<T, Error> {
        self.persist(|_| self.parse(self.send(self.request(Method::GET, route, path, query), ())?))
    }

    /// A mutation, which takes effect once however often it has to be sent.
    pub(crate) fn change<T: DeserializeOwned>(
        &self,
        method: Method,
        (route, path): (&str, Option<&GridPath>),
        query: &impl Serialize,
        body: &impl Serialize,
    ) -> Result<T, Error> {
        self.change_once(&new_key(), method, (route, path), query, body)
    }

    /// The same under a key of the caller's, which another process may use again.
    pub(crate) fn change_once<T: DeserializeOwned>(
        &self,
        key: &str,
        method: Method,
        (route, path): (&str, Option<&GridPath>),
        query: &impl Serialize,
        body: &impl Serialize,
    ) -> Result<T, Error> {
        let invalid = |why: &dyn std::fmt::Display| Reason::Invalid.because(why);
        let body = serde_json::to_vec(body).map_err(|error| invalid(&error))?;
        let key =
            HeaderValue::from_str(key).map_err(|_| invalid(&"an idempotency key is 1 to 255 ASCII characters"))?;
        self.persist(|_| {
            let request = self.request(method.clone(), route, path, query).header(IDEMPOTENCY_KEY, &key);
            self.parse(self.send(request.header(header::CONTENT_TYPE, "application/json"), &body)?)
        })
    }

    /// Makes attempts until one succeeds or patience runs out. One that got somewhere says so, which renews it.
    pub(crate) fn persist<T>(&self, mut attempt: impl FnMut(&mut bool) -> Result<T, Error>) -> Result<T, Error> {
        let (mut failing_since, mut pause) = (None, Duration::ZERO);
        loop {
            let mut advanced = false;
            match attempt(&mut advanced) {
                Err(error) if error.may_pass() && self.has_reached.load(Relaxed) => {
                    if advanced {
                        (failing_since, pause) = (None, Duration::ZERO);
                    }
                    let left = self.patience.saturating_sub(failing_since.get_or_insert_with(Instant::now).elapsed());
                    if left <= error.retry_after() {
                        return Err(error);
                    }
                    pause = (2 * pause).clamp(Duration::from_millis(50), Duration::from_secs(1));
                    std::thread::sleep(pause.max(error.retry_after()));
                }
                outcome => return outcome,
            }
        }
    }

    pub(crate) fn lost(&self, cause: impl ToString) -> Error {
        let (url, cause) = (self.url.clone(), cause.to_string().trim_start_matches("io: ").to_owned());
        if cause.contains("certificate") { Error::Untrusted { url, cause } } else { Error::Unreachable { url, cause } }
    }

    pub(crate) fn garbled(&self, cause: impl ToString) -> Error {
        Error::Garbled { url: self.url.clone(), cause: cause.to_string() }
    }

    pub(crate) fn note_reached(&self) {
        self.has_reached.store(true, Relaxed);
    }
}

/// What was given as an address may be a token, or hold a password or a link's code.
fn without_secrets(url: &str) -> String {
    let is_secret = url.contains(['@', '?']) || url.parse::<ApiToken>().is_ok();
    if is_secret { "(not shown, since it may hold a secret)" } else { url }.into()
}

/// One name of a route, whatever it holds.
pub fn escaped(name: &str) -> String {
    utf8_percent_encode(name, ESCAPED).to_string()
}

pub fn new_key() -> String {
    Secret::random().hash().to_hex()[..32].to_owned()
}

fn agent(uri: &Uri, tls: TlsConfigBuilder) -> Agent {
    let tls = tls.unversioned_rustls_crypto_provider(Arc::new(rustls::crypto::aws_lc_rs::default_provider())).build();
    let config = Agent::config_builder()
        .tls_config(tls)
        .http_status_as_error(false)
        .max_redirects(0)
        .timeout_connect(Some(Duration::from_secs(10)))
        .timeout_await_100(Some(Duration::from_secs(10)))
        .timeout_per_read(Some(SILENCE))
        .timeout_per_write(Some(SILENCE))
        .max_idle_connections_per_host(8)
        .input_buffer_size(BUFFER_BYTES)
        .output_buffer_size(BUFFER_BYTES)
        .user_agent(concat!("wasmill/", env!("CARGO_PKG_VERSION")));
    let host = uri.host().unwrap_or_default().trim_matches(['[', ']']);
    // A proxy from the environment could not reach it, and would be handed the token in plain.
    let is_local = host == "localhost" || host.parse::<IpAddr>().is_ok_and(|ip| ip.is_loopback());
    if is_local { config.proxy(None) } else { config }.build().new_agent()
}
