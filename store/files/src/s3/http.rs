//! The HTTP beneath `object_store`. Its own follows redirects and proxy variables, and puts a server's whole answer
//! in its errors, where S3 repeats what was signed.

use std::error::Error as StdError;
use std::sync::OnceLock;
use std::time::Duration;

use object_store::ClientOptions;
use object_store::client::{
    HttpClient, HttpConnector, HttpError, HttpErrorKind, HttpRequest, HttpResponse, HttpService,
};
use reqwest::redirect::Policy;
use serde::Deserialize;

use super::path::{ODD_KEY, bad};
use super::{Error, Result, S3Path};

/// A server that has nothing to say to a read for this long is asked again.
pub const SILENCE: Duration = Duration::from_secs(20);
const CONNECT_TIME: Duration = Duration::from_secs(5);
/// For a request as a whole. A piece of an upload needs a line of 30 KB/s to go in this time.
const LONGEST_REQUEST: Duration = Duration::from_secs(300);

/// Connections are shared by all buckets, since each request is signed by itself.
#[derive(Clone, Debug)]
pub struct Http(reqwest::Client);

/// An answer other than success.
#[derive(Debug, Default, Deserialize, thiserror::Error)]
#[error("{status} {code}")]
struct Refusal {
    #[serde(skip)]
    status: u16,
    #[serde(rename = "Code")]
    code: String,
}

impl Http {
    pub fn shared(is_tls: bool, heeds_proxy: bool) -> Result<Http> {
        static CLIENTS: [[OnceLock<Option<Http>>; 2]; 2] = [const { [const { OnceLock::new() }; 2] }; 2];
        let build = || {
            let builder = reqwest::Client::builder()
                .redirect(Policy::none())
                .http1_only()
                .no_gzip()
                .connect_timeout(CONNECT_TIME)
                .timeout(LONGEST_REQUEST)
                .user_agent(concat!("wasmill/", env!("CARGO_PKG_VERSION")));
            let builder = if heeds_proxy { builder } else { builder.no_proxy() };
            if is_tls { builder } else { builder.tls_certs_only([]) }.build().ok().map(Http)
        };
        let client = CLIENTS[usize::from(is_tls)][usize::from(heeds_proxy)].get_or_init(build);
        client.clone().ok_or(Error::BadSetting("this machine has no certificates to check S3's by; set SSL_CERT_FILE"))
    }
}

impl HttpConnector for Http {
    fn connect(&self, _: &ClientOptions) -> object_store::Result<HttpClient> {
        Ok(HttpClient::new(self.clone()))
    }
}

#[async_trait::async_trait]
impl HttpService for Http {
    async fn call(&self, request: HttpRequest) -> std::result::Result<HttpResponse, HttpError> {
        let patience = if request.method().is_safe() { SILENCE } else { LONGEST_REQUEST };
        let exchange = async {
            let response = self.0.call(request).await?;
            let status = response.status();
            if status.is_success() {
                return Ok(response);
            }
            let body = response.into_body().bytes().await.unwrap_or_default();
            let Refusal { mut code, .. } = quick_xml::de::from_reader(&body[..]).unwrap_or_default();
            code.retain(|letter| letter.is_ascii_alphanumeric());
            code.truncate(64);
            Err(HttpError::new(HttpErrorKind::Unknown, Refusal { status: status.as_u16(), code }))
        };
        tokio::time::timeout(patience, exchange).await.map_err(|late| HttpError::new(HttpErrorKind::Timeout, late))?
    }
}

/// What a failure of the library's comes down to.
pub fn failure(path: &S3Path, error: &(dyn StdError + 'static)) -> Error {
    let (path, chain) = (path.clone(), || std::iter::successors(Some(error), |&error| error.source()));
    let cause = chain().last().map(ToString::to_string).unwrap_or_default();
    if let Some(Refusal { status, code }) = chain().find_map(|error| error.downcast_ref()) {
        return Error::Refused { path, status: *status, code: code.clone() };
    }
    match () {
        () if chain().any(|error| error.is::<object_store::path::Error>()) => {
            bad(&path.to_string(), format!("among its objects is one that cannot be named, since {ODD_KEY}"))
        }
        () if chain().any(|error| error.is::<tokio::time::error::Elapsed>()) => silent(&path),
        () if chain().any(|error| error.is::<HttpError>()) => Error::Unreachable { path, cause },
        // A copy, or the end of an upload, can fail after its answer has begun with a 200.
        () if cause.contains("<Error") => Error::Refused { path, status: 500, code: String::new() },
        // So can the removal of one object among many. The server's own words may name the keys' owner.
        () if let Some((_, code)) = cause.strip_suffix(')').and_then(|it| it.rsplit_once("(code: ")) => {
            let code: String = code.chars().filter(char::is_ascii_alphanumeric).take(64).collect();
            Error::Refused {
                path,
                status: if matches!(&*code, "InternalError" | "SlowDown") { 500 } else { 403 },
                code,
            }
        }
        () => Error::Garbled { path, cause: format!("{cause:.200}") },
    }
}

pub fn silent(path: &S3Path) -> Error {
    Error::Unreachable { path: path.clone(), cause: "it has stopped answering".into() }
}

/// What follows the status in a message.
pub fn explain(status: u16, code: &str) -> String {
    let advice = match (status, code) {
        (300..=399, _) | (_, "AuthorizationHeaderMalformed") => {
            "; redirects are not followed, so check the bucket's endpoint and region"
        }
        (401 | 403, _) => "; check the bucket's keys, and what they may do",
        _ => "",
    };
    format!("{}{code}{advice}", if code.is_empty() { "" } else { " " })
}
