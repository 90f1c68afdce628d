//! Routes for signing in and out.

use axum::extract::State;
use axum::http::{HeaderMap, StatusCode, header};
use axum::response::{AppendHeaders, IntoResponse, Redirect, Response};
use axum::{Extension, Json};
use data_encoding::BASE64URL_NOPAD;
use serde::{Deserialize, Serialize};
use utoipa::IntoParams;
use wasmill_api::SignIn;
use wasmill_model::{NewToken, Reason, Secret};

use crate::extract::{Asked, Sent, Signed, invalid};
use crate::guard::Visitor;
use crate::problem::Refused;
use crate::{Grid, Result};

const PENDING: &str = "sso";
/// Time to find a password and a second factor.
const PENDING_SECONDS: i64 = 900;

/// What a sign-in is for.
#[derive(Default, Serialize, Deserialize, IntoParams)]
#[serde(default, deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct Purpose {
    /// End by showing a one-time code for `POST /api/v1/sessions`, and not in the console.
    code: bool,
    /// The page of the console to end on.
    next: Option<String>,
}

/// What the provider sends the browser back with.
#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct Verdict {
    state: Option<String>,
    code: Option<String>,
    error: Option<String>,
}

/// Sign in, with a name and a password or with a one-time code.
///
/// The session's token is used as an API token is. After five wrong passwords the answer is 429 for a while.
#[utoipa::path(post, path = "/api/v1/sessions", tag = "public", request_body = SignIn,
    responses((status = CREATED, description = "The session's token", body = NewToken)))]
pub async fn sign_in(
    State(grid): Grid,
    Extension(visitor): Extension<Visitor>,
    sent: Sent<SignIn>,
) -> Result<Response> {
    let session = match sent.by_anyone() {
        SignIn { user: Some(user), password: Some(password), code: None } => {
            grid.sign_in(&user, password, visitor.address).await
        }
        SignIn { user: None, password: None, code: Some(code) } => grid.redeem(&code, visitor.address).await,
        _ => return Err(invalid("give `user` and `password`, or else `code`")),
    };
    Ok(session
        .map_or_else(|problem| Refused::from(problem).recorded(), |it| (StatusCode::CREATED, Json(it)).into_response()))
}

/// End the session that you ask with. An API token is left as it is.
#[utoipa::path(delete, path = "/api/v1/sessions", tag = "self", responses((status = NO_CONTENT, description = "Done")))]
pub async fn sign_out(Signed(caller): Signed, State(grid): Grid) -> Result<StatusCode> {
    grid.sign_out(&caller).await?;
    Ok(StatusCode::NO_CONTENT)
}

/// Begin a single sign-on, in a browser.
#[utoipa::path(get, path = "/api/v1/sso/start", tag = "public", params(Purpose),
    responses((status = SEE_OTHER, description = "To the provider")))]
pub async fn begin_sso(
    State(grid): Grid,
    Extension(visitor): Extension<Visitor>,
    Asked(purpose): Asked<Purpose>,
) -> Result<Response> {
    let secret = Secret::random();
    let pending = BASE64URL_NOPAD.encode(&serde_json::to_vec(&(secret, purpose)).map_err(invalid)?);
    let cookie = visitor.cookies.write(PENDING, &pending, PENDING_SECONDS);
    Ok(([cookie], Redirect::to(&grid.begin_sso(secret).await?)).into_response())
}

/// End a single sign-on. This is the address to register with the provider.
#[utoipa::path(get, path = "/api/v1/sso/callback", tag = "public", params(Verdict), responses(
    (status = SEE_OTHER, description = "To the console, with a session"),
    (status = OK, description = "A one-time code, if that was asked for", body = String),
))]
pub async fn finish_sso(
    State(grid): Grid,
    Extension(Visitor { cookies, address, .. }): Extension<Visitor>,
    Asked(verdict): Asked<Verdict>,
    headers: HeaderMap,
) -> Result<Response> {
    let pending = cookies.read(&headers, PENDING).and_then(|text| BASE64URL_NOPAD.decode(text.as_bytes()).ok());
    let lost = || {
        Reason::Unauthenticated
            .because(format_args!("this browser began no sign-in at {} lately; begin again", grid.url()))
    };
    let (secret, purpose): (Secret, Purpose) =
        pending.and_then(|json| serde_json::from_slice(&json).ok()).ok_or_else(lost)?;
    let denied = || {
        Reason::Unauthenticated
            .because(format_args!("the provider said: {:.200}", verdict.error.as_deref().unwrap_or("nothing")))
    };
    let proof = verdict.state.clone().zip(verdict.code.clone()).ok_or_else(denied)?;
    let (token, done) = (grid.finish_sso(secret, proof, purpose.code, address).await?, cookies.write(PENDING, "", 0));
    if purpose.code {
        let text = format!(
            "Paste this code where `wasmill login` asks for it. It works once, for five minutes.\n\n{}\n",
            token.token
        );
        return Ok(([done], [(header::CACHE_CONTROL, "no-store")], text).into_response());
    }
    Ok((AppendHeaders([done, cookies.keep_session(&token)]), Redirect::to(own_page(purpose.next.as_deref())))
        .into_response())
}

/// A path that can only lead to this grid. Browsers take `//` and `/\` for the start of another host's name.
pub fn own_page(next: Option<&str>) -> &str {
    let is_plain = |path: &&str| path.bytes().all(|byte| byte.is_ascii_graphic() && byte != b'\\');
    next.filter(is_plain).filter(|path| path.starts_with('/') && !path.starts_with("//")).unwrap_or("/")
}
