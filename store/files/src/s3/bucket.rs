//! One bucket, opened with given keys, and the one way in which requests to it are tried again.

use std::net::IpAddr;
use std::sync::Arc;
use std::time::{Duration, Instant};

use object_store::aws::{AmazonS3, AmazonS3Builder, AwsAuthorizer, AwsCredential};
use object_store::client::{HttpRequest, HttpRequestBody, HttpService};
use object_store::{RetryConfig, StaticCredentialProvider};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use reqwest::{Method, Url};
use serde::de::DeserializeOwned;
use wasmill_model::{BucketKeys, Secret};

use super::http::{Http, failure};
use super::{Error, Result, S3Path};

/// The pauses between tries start at 50 ms and double, to about 6 s in all. No try starts after the patience.
const TRIES: u32 = 8;
const PATIENCE: Duration = Duration::from_secs(30);
/// All that S3's signatures escape in a path.
const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'/').remove(b'-').remove(b'.').remove(b'_').remove(b'~');

/// Opening one is cheap, and asks nothing of its server.
#[derive(Clone)]
pub struct Bucket {
    pub(super) store: AmazonS3,
    signer: Arc<Signer>,
}

/// For the two requests that the library lacks.
struct Signer {
    http: Http,
    endpoint: String,
    region: String,
    credential: Arc<AwsCredential>,
}

impl Bucket {
    /// Uses these keys and this endpoint, and nothing of the environment's or the machine's.
    pub fn open(name: &str, keys: &BucketKeys) -> Result<Bucket> {
        Bucket::connect(name, keys, false)
    }

    /// Refuses settings that no request could be made with.
    pub fn check(name: &str, keys: &BucketKeys) -> Result<()> {
        S3Path::root(name).and(endpoint(keys)).map(drop)
    }

    pub(super) fn connect(name: &str, keys: &BucketKeys, heeds_proxy: bool) -> Result<Bucket> {
        let (root, url) = (S3Path::root(name)?, endpoint(keys)?);
        let host = url.host_str().unwrap_or_default().trim_matches(['[', ']']);
        let is_local = host == "localhost" || host.parse::<IpAddr>().is_ok_and(|ip| ip.is_loopback());
        let http = Http::shared(url.scheme() == "https", heeds_proxy && !is_local)?;
        let credential = || AwsCredential {
            key_id: keys.access_key.clone(),
            secret_key: keys.secret_key.0.clone(),
            token: keys.session_token.clone().map(|token| token.0),
        };
        let (endpoint, region) = (url.as_str().trim_end_matches('/').to_owned(), keys.region.clone());
        let store = AmazonS3Builder::new()
            .with_bucket_name(name)
            .with_endpoint(&endpoint)
            .with_region(&region)
            .with_credentials(Arc::new(StaticCredentialProvider::new(credential())))
            .with_http_connector(http.clone())
            // Its own tries leave out a listing whose answer breaks off.
            .with_retry(RetryConfig { max_retries: 0, ..RetryConfig::default() })
            .build()
            .map_err(|error| failure(&root, &error))?;
        Ok(Bucket { store, signer: Arc::new(Signer { http, endpoint, region, credential: Arc::new(credential()) }) })
    }

    /// Signs and sends a request with no body, and reads its answer's XML.
    pub(super) async fn ask<T: DeserializeOwned>(
        &self,
        method: Method,
        path: &S3Path,
        query: &[(&str, &str)],
        headers: &[(&'static str, String)],
    ) -> Result<T> {
        let Signer { http, endpoint, region, credential } = &*self.signer;
        let query = query.iter().map(|(name, value)| format!("{name}={}", escape(value).replace('/', "%2F")));
        let url = format!("{endpoint}/{}?{}", resource(path), Vec::from_iter(query).join("&"));
        let once = || async {
            let mut request = HttpRequest::new(HttpRequestBody::empty());
            *request.method_mut() = method.clone();
            *request.uri_mut() = url.parse().map_err(|error| failure(path, &error))?;
            for (name, value) in headers {
                request.headers_mut().insert(*name, value.parse().map_err(|error| failure(path, &error))?);
            }
            let signed = AwsAuthorizer::new(credential, "s3", region).try_authorize(&mut request, None);
            signed.map_err(|error| failure(path, &error))?;
            let body = async { http.call(request).await?.into_body().bytes().await };
            let body = body.await.map_err(|error| failure(path, &error))?;
            let unusable = |_| Error::Unreachable { path: path.clone(), cause: "it gave up on a request".into() };
            quick_xml::de::from_reader(&body[..]).map_err(unusable)
        };
        persist(once).await
    }
}

/// Tries again for as long as the failure is one that may pass.
pub async fn persist<T, F: Future<Output = Result<T>>>(once: impl Fn() -> F) -> Result<T> {
    let started = Instant::now();
    for tried in 1.. {
        match once().await {
            Err(error) if error.may_pass() && tried < TRIES && started.elapsed() < PATIENCE => {
                // So that tasks which were turned away together do not come back together.
                let spread = 0.75 + f64::from(Secret::random().0[0]) / 512.0;
                tokio::time::sleep(Duration::from_millis(25 << tried).mul_f64(spread)).await;
            }
            outcome => return outcome,
        }
    }
    unreachable!("the last try returns")
}

/// The same, for a call of the library's about `path`.
pub async fn call<T, F: Future<Output = object_store::Result<T>>>(path: &S3Path, once: impl Fn() -> F) -> Result<T> {
    persist(|| {
        let outcome = once();
        async { outcome.await.map_err(|error| failure(path, &error)) }
    })
    .await
}

/// As a URL has it.
pub fn resource(path: &S3Path) -> String {
    escape(format!("{}/{}", path.bucket(), path.key()).trim_end_matches('/'))
}

fn escape(text: &str) -> String {
    utf8_percent_encode(text, ESCAPED).to_string()
}

/// No message repeats a setting, since a secret may have been put in the wrong one.
fn endpoint(keys: &BucketKeys) -> Result<Url> {
    let is = |text: &str, most, is_allowed: fn(&u8) -> bool| {
        (1..=most).contains(&text.len()) && text.as_bytes().iter().all(is_allowed)
    };
    if !is(&keys.region, 64, |byte| byte.is_ascii_alphanumeric() || b"-_".contains(byte)) {
        return Err(Error::BadSetting("a region is letters, digits and `-`, such as eu-west-1"));
    }
    if !is(&keys.access_key, 256, u8::is_ascii_graphic) || !is(&keys.secret_key.0, 1024, |byte| *byte >= b' ') {
        return Err(Error::BadSetting("an access key and its secret are each one word, and not empty"));
    }
    let domain = if keys.region.starts_with("cn-") { "amazonaws.com.cn" } else { "amazonaws.com" };
    let url = Url::parse(&keys.endpoint.clone().unwrap_or_else(|| format!("https://s3.{}.{domain}", keys.region)));
    let is_bare = |url: &Url| url.username().is_empty() && url.password().or(url.query()).or(url.fragment()).is_none();
    url.ok().filter(|url| matches!(url.scheme(), "http" | "https") && is_bare(url)).ok_or(Error::BadSetting(
        "an endpoint is written https://HOST or http://HOST:PORT, with no keys or query in it",
    ))
}
