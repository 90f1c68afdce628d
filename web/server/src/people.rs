//! Routes for users, groups and their tokens.

use std::time::Duration;

use axum::Json;
use axum::extract::State;
use axum::http::StatusCode;
use wasmill_api::TokenRequest;
use wasmill_model::{Group, NewToken, TokenId, TokenInfo, User};

use crate::extract::{Named, Sent, Signed};
use crate::{Grid, Result};

/// Describe your own account.
#[utoipa::path(get, path = "/api/v1/me", tag = "own", responses((status = OK, description = "It", body = User)))]
pub async fn me(Signed(caller): Signed, State(grid): Grid) -> Result<Json<User>> {
    Ok(Json(grid.me(&caller).await?))
}

/// List the users.
#[utoipa::path(get, path = "/api/v1/users", tag = "admin", responses((status = OK, description = "All", body = [User])))]
pub async fn users(Signed(caller): Signed, State(grid): Grid) -> Result<Json<Vec<User>>> {
    Ok(Json(grid.users(&caller).await?))
}

/// Add a user, with a private home. Groups that are new are made.
#[utoipa::path(post, path = "/api/v1/users", tag = "admin", request_body = User,
    responses((status = CREATED, description = "The user", body = User)))]
pub async fn add_user(signed: Signed, State(grid): Grid, sent: Sent<User>) -> Result<(StatusCode, Json<User>)> {
    let (caller, user) = sent.by(signed);
    Ok((StatusCode::CREATED, Json(grid.add_user(&caller, user).await?)))
}

/// List the groups.
#[utoipa::path(get, path = "/api/v1/groups", tag = "admin", responses((status = OK, description = "All", body = [Group])))]
pub async fn groups(Signed(caller): Signed, State(grid): Grid) -> Result<Json<Vec<Group>>> {
    Ok(Json(grid.groups(&caller).await?))
}

/// Add a group.
#[utoipa::path(post, path = "/api/v1/groups", tag = "admin", request_body = Group,
    responses((status = CREATED, description = "The group", body = Group)))]
pub async fn add_group(signed: Signed, State(grid): Grid, sent: Sent<Group>) -> Result<(StatusCode, Json<Group>)> {
    let (caller, group) = sent.by(signed);
    Ok((StatusCode::CREATED, Json(grid.add_group(&caller, group).await?)))
}

/// Put a user in a group.
#[utoipa::path(put, path = "/api/v1/groups/{group}/members/{user}", tag = "admin",
    params(("group" = String, Path), ("user" = String, Path)), responses((status = NO_CONTENT, description = "Done")))]
pub async fn add_member(
    Signed(caller): Signed,
    State(grid): Grid,
    Named(names): Named<(String, String)>,
) -> Result<StatusCode> {
    grid.set_member(&caller, &names.0, &names.1, true).await?;
    Ok(StatusCode::NO_CONTENT)
}

/// Take a user out of a group.
#[utoipa::path(delete, path = "/api/v1/groups/{group}/members/{user}", tag = "admin",
    params(("group" = String, Path), ("user" = String, Path)), responses((status = NO_CONTENT, description = "Done")))]
pub async fn remove_member(
    Signed(caller): Signed,
    State(grid): Grid,
    Named(names): Named<(String, String)>,
) -> Result<StatusCode> {
    grid.set_member(&caller, &names.0, &names.1, false).await?;
    Ok(StatusCode::NO_CONTENT)
}

/// List your API tokens. An admin sees everyone's.
#[utoipa::path(get, path = "/api/v1/tokens", tag = "own", responses((status = OK, description = "All", body = [TokenInfo])))]
pub async fn tokens(Signed(caller): Signed, State(grid): Grid) -> Result<Json<Vec<TokenInfo>>> {
    Ok(Json(grid.tokens(&caller).await?))
}

/// Make an API token. One that you make for yourself lasts no longer than the one that you make it with.
#[utoipa::path(post, path = "/api/v1/tokens", tag = "tokens", request_body = TokenRequest,
    responses((status = CREATED, description = "The token, which cannot be had again", body = NewToken)))]
pub async fn create_token(
    signed: Signed,
    State(grid): Grid,
    sent: Sent<TokenRequest>,
) -> Result<(StatusCode, Json<NewToken>)> {
    let (caller, TokenRequest { user, seconds }) = sent.by(signed);
    Ok((
        StatusCode::CREATED,
        Json(grid.create_token(&caller, user.as_deref(), seconds.map(Duration::from_secs)).await?),
    ))
}

/// Revoke a token at once: your own, or as an admin any, also a join token.
#[utoipa::path(delete, path = "/api/v1/tokens/{token}", tag = "tokens", params(("token" = TokenId, Path)),
    responses((status = NO_CONTENT, description = "Done")))]
pub async fn revoke_token(Signed(caller): Signed, State(grid): Grid, Named(id): Named<TokenId>) -> Result<StatusCode> {
    grid.revoke_token(&caller, id).await?;
    Ok(StatusCode::NO_CONTENT)
}
