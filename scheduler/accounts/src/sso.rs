//! Asks an OpenID Connect provider who someone is, by the code flow with PKCE. Its calls block.
//!
//! Nothing is kept between a sign-in's two steps: its state, nonce and verifier all come from one secret, which
//! the browser holds.

use std::error::Error;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use openidconnect::core::{
    CoreAuthenticationFlow, CoreClient, CoreGenderClaim, CoreJweContentEncryptionAlgorithm, CoreJwsSigningAlgorithm,
    CoreProviderMetadata,
};
use openidconnect::{
    AdditionalClaims, AuthorizationCode, ClientId, ClientSecret, CsrfToken, EndpointMaybeSet, EndpointNotSet,
    EndpointSet, HttpRequest, HttpResponse, IdToken, IssuerUrl, Nonce, OAuth2TokenResponse, PkceCodeChallenge,
    PkceCodeVerifier, RedirectUrl, Scope, TokenResponse, UserInfoClaims,
};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use ureq::tls::{Certificate, RootCerts, TlsConfig};
use wasmill_model::{Problem, Reason, Secret, check_name};

use crate::Result;

/// The provider's description and keys are fetched again after this, which follows a change of its keys.
const FRESH_FOR: Duration = Duration::from_secs(60);
const TIMEOUT: Duration = Duration::from_secs(10);
/// In a mapping, everyone whom the provider knows.
const EVERYONE: &str = "*";

type Client =
    CoreClient<EndpointSet, EndpointNotSet, EndpointNotSet, EndpointNotSet, EndpointMaybeSet, EndpointMaybeSet>;
type AnyIdToken = IdToken<Extra, CoreGenderClaim, CoreJweContentEncryptionAlgorithm, CoreJwsSigningAlgorithm>;

/// What the operator says of the provider.
#[derive(Clone)]
#[allow(missing_docs, reason = "each is the flag of its name")]
pub struct Settings {
    pub issuer: String,
    pub client_id: String,
    pub client_secret: Option<String>,
    pub scopes: Vec<String>,
    pub name_claim: String,
    pub groups_claim: String,
    /// Each of the provider's groups that is let in, and the grid's group for it.
    pub groups: Vec<(String, String)>,
    pub admin_group: Option<String>,
}

/// A provider.
pub struct Provider {
    settings: Settings,
    issuer: IssuerUrl,
    agent: ureq::Agent,
    known: Mutex<Option<(Instant, Result<CoreProviderMetadata>)>>,
}

/// Someone whom the provider has vouched for, in the grid's terms.
#[derive(Debug)]
pub struct Identity {
    /// What never changes.
    pub subject: String,
    /// What to call a new account.
    pub name: Result<String>,
    /// Each of the grid's groups that the provider decides, and whether the user is in it.
    pub groups: Vec<(String, bool)>,
    /// Whether the user is an admin, if the provider decides that.
    pub admin: Option<bool>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
struct Extra {
    #[serde(flatten)]
    claims: Map<String, Value>,
}

impl AdditionalClaims for Extra {}

impl Provider {
    /// It is not asked anything until someone signs in.
    pub fn new(settings: Settings) -> Result<Provider> {
        let issuer = IssuerUrl::new(settings.issuer.clone())
            .map_err(|error| Reason::Invalid.because(error).about("--oidc-issuer"))?;
        let host = issuer.url().host_str().unwrap_or_default().trim_matches(['[', ']']);
        let is_local = host == "localhost" || host.parse::<std::net::IpAddr>().is_ok_and(|ip| ip.is_loopback());
        if issuer.url().scheme() != "https" && !is_local {
            return Err(Reason::Invalid.because("--oidc-issuer must start with https://, unless it is on this machine"));
        }
        if settings.groups.is_empty() && settings.admin_group.is_none() {
            return Err(
                Reason::Invalid.because("say who may sign in with --oidc-group THEIRS=OURS, where THEIRS may be *")
            );
        }
        settings.groups.iter().try_for_each(|(_, ours)| check_name(ours))?;
        let roots = rustls_native_certs::load_native_certs().certs;
        let roots: Vec<_> = roots.iter().map(|der| Certificate::from_der(der).to_owned()).collect();
        let tls = TlsConfig::builder()
            .root_certs(RootCerts::new_with_certs(&roots))
            .unversioned_rustls_crypto_provider(Arc::new(rustls::crypto::aws_lc_rs::default_provider()));
        let config = ureq::Agent::config_builder().tls_config(tls.build()).timeout_global(Some(TIMEOUT));
        let config = config.http_status_as_error(false).max_redirects(0);
        let agent = if is_local { config.proxy(None) } else { config }.build().new_agent();
        Ok(Provider { settings, issuer, agent, known: Mutex::default() })
    }

    /// Where to send the browser that holds this secret.
    pub fn begin(&self, secret: Secret, back_to: &str) -> Result<String> {
        let (client, [state, nonce, verifier]) = (self.client(back_to)?, proofs(secret));
        let request = client
            .authorize_url(CoreAuthenticationFlow::AuthorizationCode, || CsrfToken::new(state), || Nonce::new(nonce))
            .add_scopes(self.settings.scopes.iter().filter(|scope| *scope != "openid").cloned().map(Scope::new))
            .set_pkce_challenge(PkceCodeChallenge::from_code_verifier_sha256(&PkceCodeVerifier::new(verifier)));
        Ok(request.url().0.into())
    }

    /// Who has come back with this state and code.
    pub fn finish(&self, secret: Secret, back_to: &str, state: &str, code: &str) -> Result<Identity> {
        let [expected, nonce, verifier] = proofs(secret);
        if state != expected {
            return Err(
                Reason::Unauthenticated.because("this sign-in was begun in another browser or tab; begin again")
            );
        }
        let (client, http) = (self.client(back_to)?, |request| self.call(request));
        let exchange = client.exchange_code(AuthorizationCode::new(code.into())).map_err(refused)?;
        let tokens = exchange.set_pkce_verifier(PkceCodeVerifier::new(verifier)).request(&http).map_err(refused)?;
        let token: AnyIdToken =
            tokens.id_token().map(ToString::to_string).unwrap_or_default().parse().map_err(refused)?;
        let proven = token.claims(&client.id_token_verifier(), &Nonce::new(nonce)).map_err(refused)?;
        let mut claims = vec![serde_json::to_value(proven).map_err(refused)?];
        let is_whole =
            [&self.settings.name_claim, &self.settings.groups_claim].iter().all(|it| claim(&claims, it).is_some());
        if !is_whole
            && let Ok(request) = client.user_info(tokens.access_token().clone(), Some(proven.subject().clone()))
        {
            let more: UserInfoClaims<Extra, CoreGenderClaim> = request.request(&http).map_err(refused)?;
            claims.push(serde_json::to_value(more).map_err(refused)?);
        }
        Ok(self.settings.identify(proven.subject().to_string(), &claims))
    }

    fn client(&self, back_to: &str) -> Result<Client> {
        let mut known = self.known.lock().expect("no holder panics");
        // A failure is remembered too, briefly, so that strangers cannot have the grid hammer the provider.
        known.take_if(|(at, found)| at.elapsed() > if found.is_ok() { FRESH_FOR } else { FRESH_FOR / 60 });
        let (_, metadata) = known.get_or_insert_with(|| {
            let found = CoreProviderMetadata::discover(&self.issuer, &|request| self.call(request));
            let away = |error| {
                Reason::Unavailable.because(format_args!("the sign-in provider could not be asked: {}", causes(&error)))
            };
            (Instant::now(), found.map_err(away))
        });
        let (id, secret) = (ClientId::new(self.settings.client_id.clone()), self.settings.client_secret.clone());
        let client = CoreClient::from_provider_metadata(metadata.clone()?, id, secret.map(ClientSecret::new));
        Ok(client.set_redirect_uri(RedirectUrl::new(back_to.into()).map_err(|error| Reason::Internal.because(error))?))
    }

    fn call(&self, request: HttpRequest) -> std::result::Result<HttpResponse, ureq::Error> {
        let response = match request.body().is_empty() {
            true => self.agent.run(request.map(drop)),
            false => self.agent.run(request),
        };
        let (parts, mut body) = response?.into_parts();
        Ok(HttpResponse::from_parts(parts, body.read_to_vec()?))
    }
}

impl Identity {
    /// Whether any mapping lets the user in.
    pub fn is_welcome(&self) -> bool {
        self.admin == Some(true) || self.groups.iter().any(|(_, is_in)| *is_in)
    }
}

impl Settings {
    fn identify(&self, subject: String, claims: &[Value]) -> Identity {
        let theirs = claim(claims, &self.groups_claim)
            .map_or(&[][..], |it| it.as_array().map_or(std::slice::from_ref(it), Vec::as_slice));
        let is_in = |group: &str| group == EVERYONE || theirs.iter().any(|it| it == group);
        let decide = |ours: &String| (ours.clone(), self.groups.iter().any(|(theirs, it)| it == ours && is_in(theirs)));
        let plain = |c: char| if c.is_ascii_alphanumeric() || "._".contains(c) { c.to_ascii_lowercase() } else { '-' };
        let name =
            claim(claims, &self.name_claim).and_then(Value::as_str).map(|it| it.chars().map(plain).collect::<String>());
        let nameless = || {
            Reason::Forbidden.because(format_args!("the provider gave no `{}` to name an account by", self.name_claim))
        };
        let (groups, admin) =
            (self.groups.iter().map(|(_, ours)| decide(ours)).collect(), self.admin_group.as_deref().map(is_in));
        Identity { subject, name: name.ok_or_else(nameless), groups, admin }
    }
}

/// By its name, or else by a path with dots, as in `realm_access.roles`.
fn claim<'a>(claims: &'a [Value], name: &str) -> Option<&'a Value> {
    claims
        .iter()
        .find_map(|all| all.get(name).or_else(|| name.split('.').try_fold(all, |within, step| within.get(step))))
}

fn proofs(secret: Secret) -> [String; 3] {
    ["state", "nonce", "verifier"].map(|purpose| secret.derive(purpose.as_bytes()).hash().to_string())
}

fn refused(error: impl Error) -> Problem {
    Reason::Unauthenticated.because(format_args!("the sign-in provider's answer was not accepted: {}", causes(&error)))
}

fn causes(error: &dyn Error) -> String {
    Vec::from_iter(std::iter::successors(Some(error), |&error| error.source()).map(ToString::to_string)).join(": ")
}
