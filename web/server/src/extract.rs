//! The parts of a request, each bounded, and each refused with a problem document.

use std::io;
use std::time::Duration;

use axum::body::{Body, BodyDataStream};
use axum::extract::{FromRequest, FromRequestParts, Path, Query, Request};
use axum::http::header;
use axum::http::request::Parts;
use bytes::Bytes;
use futures_util::stream::{self, BoxStream};
use futures_util::{StreamExt, TryStreamExt};
use serde::de::DeserializeOwned;
use tokio::io::AsyncReadExt;
use tokio_util::io::StreamReader;
use wasmill_api::IDEMPOTENCY_KEY;
use wasmill_model::{Caller, GridPath, Reason, Retry};

use crate::Result;
use crate::guard::Visitor;
use crate::problem::Refused;

/// A JSON body holds a few paths or names.
pub const MAX_JSON_BYTES: u64 = 64 << 10;
const MAX_KEY_BYTES: usize = 255;
/// An upload that sends nothing for this long is given up. A pipe may be that slow to fill.
const SILENCE: Duration = Duration::from_secs(600);
/// How long the rest of a refused upload is still read, for clients that hear nothing until they have sent it all.
const LINGER: Duration = Duration::from_secs(3);

/// Who is asking. It comes first in every handler, so that strangers learn nothing else.
pub struct Signed(pub Caller);

/// The path on the grid that ends the URL.
pub struct At(pub GridPath);

/// The other parameters in the URL's path.
pub struct Named<T>(pub T);

/// The query.
pub struct Asked<T>(pub T);

/// A JSON body. Until it is [`Sent::by`] someone it cannot be used, since a retry's digest must cover it.
pub struct Sent<T, const MAX_BYTES: u64 = MAX_JSON_BYTES>(T, wasmill_model::Hash);

/// A body of any length, and that length if it is known.
pub struct Upload(pub StreamReader<BoxStream<'static, io::Result<Bytes>>, Bytes>, pub Option<u64>);

/// Reads on when it is dropped, if the client has been told to send or is doing so anyway.
struct Lingering {
    body: Option<BodyDataStream>,
    is_coming: bool,
}

impl<S: Send + Sync> FromRequestParts<S> for Signed {
    type Rejection = Refused;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Signed> {
        let mut caller = parts.extensions.get::<Visitor>().expect("the guard is before every route").caller.clone()?;
        if let Some(key) = parts.headers.get(IDEMPOTENCY_KEY) {
            let key = key.to_str().ok().filter(|key| (1..=MAX_KEY_BYTES).contains(&key.len()));
            let key = key.ok_or_else(|| Reason::Invalid.because("an idempotency key is 1 to 255 ASCII characters"))?;
            // A request is the same one wherever it resumes, and however long it waits.
            let is_kept =
                |pair: &&str| !["offset=", "prefix=", "hash=", "wait="].iter().any(|name| pair.starts_with(name));
            let query: Vec<_> = parts.uri.query().unwrap_or_default().split('&').filter(is_kept).collect();
            let digest = blake3::hash(format!("{} {} {}", parts.method, parts.uri.path(), query.join("&")).as_bytes());
            caller.retry = Some(Retry { key: key.into(), digest });
        }
        Ok(Signed(caller))
    }
}

impl<S: Send + Sync> FromRequestParts<S> for At {
    type Rejection = Refused;

    async fn from_request_parts(parts: &mut Parts, state: &S) -> Result<At> {
        let rest = Option::<Path<String>>::from_request_parts(parts, state)
            .await
            .map_err(|error| invalid(error.body_text()))?;
        Ok(At(GridPath::root().join(&rest.map(|rest| rest.0).unwrap_or_default())?))
    }
}

impl<S: Send + Sync, T: DeserializeOwned + Send> FromRequestParts<S> for Named<T> {
    type Rejection = Refused;

    async fn from_request_parts(parts: &mut Parts, state: &S) -> Result<Named<T>> {
        Ok(Named(Path::from_request_parts(parts, state).await.map_err(|error| invalid(error.body_text()))?.0))
    }
}

impl<S: Send + Sync, T: DeserializeOwned> FromRequestParts<S> for Asked<T> {
    type Rejection = Refused;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Asked<T>> {
        Ok(Asked(Query::try_from_uri(&parts.uri).map_err(|error| invalid(error.body_text()))?.0))
    }
}

impl<S: Send + Sync, T: DeserializeOwned, const MAX_BYTES: u64> FromRequest<S> for Sent<T, MAX_BYTES> {
    type Rejection = Refused;

    /// Whatever its content type, since `curl -d` sends another. No body is an empty object.
    async fn from_request(request: Request, state: &S) -> Result<Self> {
        Sent::read(request, state, from_json).await
    }
}

impl<T, const MAX_BYTES: u64> Sent<T, MAX_BYTES> {
    pub async fn read(request: Request, state: &(impl Send + Sync), parse: fn(&[u8]) -> Result<T>) -> Result<Self> {
        let (Upload(body, len), mut text) = (Upload::from_request(request, state).await?, Vec::new());
        if len.unwrap_or(0) <= MAX_BYTES {
            body.take(MAX_BYTES + 1).read_to_end(&mut text).await.map_err(invalid)?;
        }
        if len.unwrap_or(text.len() as u64) > MAX_BYTES {
            return Err(Reason::TooLarge
                .because(format_args!("this body may be {} KiB at most", MAX_BYTES >> 10))
                .into());
        }
        Ok(Sent(parse(&text)?, blake3::hash(&text)))
    }

    pub fn by(self, Signed(caller): Signed) -> (Caller, T) {
        (caller.sending(self.1), self.0)
    }

    pub fn by_anyone(self) -> T {
        self.0
    }
}

impl<S: Send + Sync> FromRequest<S> for Upload {
    type Rejection = Refused;

    async fn from_request(request: Request, _: &S) -> Result<Upload> {
        let (parts, body): (_, Body) = request.into_parts();
        let len = parts.headers.get(header::CONTENT_LENGTH).and_then(|len| len.to_str().ok()?.parse().ok());
        let body =
            Lingering { body: Some(body.into_data_stream()), is_coming: !parts.headers.contains_key(header::EXPECT) };
        let chunks = stream::try_unfold(body, |mut lingering| async move {
            lingering.is_coming = true;
            let Some(body) = &mut lingering.body else { return Ok(None) };
            let chunk = tokio::time::timeout(SILENCE, body.try_next()).await?.map_err(io::Error::other)?;
            lingering.is_coming = chunk.is_some();
            Ok(chunk.map(|chunk| (chunk, lingering)))
        });
        Ok(Upload(StreamReader::new(chunks.fuse().boxed()), len))
    }
}

impl Drop for Lingering {
    fn drop(&mut self) {
        if let Some(body) = self.body.take().filter(|_| self.is_coming) {
            tokio::spawn(tokio::time::timeout(LINGER, body.try_for_each(|_| std::future::ready(Ok(())))));
        }
    }
}

/// A mistake within a field is told with its name, which is what the user of a form has to go by.
pub fn from_json<T: DeserializeOwned>(text: &[u8]) -> Result<T> {
    let text = if text.is_empty() { b"{}" } else { text };
    serde_json::from_slice(text).map_err(|error| {
        let named = serde_path_to_error::deserialize::<_, T>(&mut serde_json::Deserializer::from_slice(text)).err();
        match named.filter(|named| error.is_data() && named.path().iter().next().is_some()) {
            Some(named) => invalid(named.to_string().trim_end_matches(&format!(
                " at line {} column {}",
                error.line(),
                error.column()
            ))),
            None => invalid(format_args!("the JSON body is wrong: {error}")),
        }
    })
}

pub fn invalid(detail: impl std::fmt::Display) -> Refused {
    Reason::Invalid.because(detail).into()
}
