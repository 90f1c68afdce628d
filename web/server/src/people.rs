//! Routes for users, groups and their tokens.

use axum::Json;
use axum::extract::State;
use axum::http::StatusCode;
use wasmill_api::{Link, PasswordChange, RemoveUserQuery};
use wasmill_model::{Group, GroupChange, NewToken, NewUser, TokenId, TokenInfo, TokenRequest, User, UserChange};

use crate::extract::{Asked, Named, Sent, Signed};
use crate::{Grid, Result};

/// Describe your own account.
#[utoipa::path(get, path = "/api/v1/me", tag = "self", responses((status = OK, description = "It", body = User)))]
pub async fn me(Signed(caller): Signed, State(grid): Grid) -> Result<Json<User>> {
    Ok(Json(grid.me(&caller).await?))
}

/// List the users.
#[utoipa::path(get, path = "/api/v1/users", tag = "users", responses((status = OK, description = "All", body = [User])))]
pub async fn users(Signed(caller): Signed, State(grid): Grid) -> Result<Json<Vec<User>>> {
    Ok(Json(grid.users(&caller).await?))
}

/// Add a user, with a private home. Groups that are new are made.
#[utoipa::path(post, path = "/api/v1/users", tag = "users", request_body = NewUser,
    responses((status = CREATED, description = "The user", body = User)))]
pub async fn add_user(signed: Signed, State(grid): Grid, sent: Sent<NewUser>) -> Result<(StatusCode, Json<User>)> {
    let (caller, user) = sent.by(signed);
    Ok((StatusCode::CREATED, Json(grid.add_user(&caller, user).await?)))
}

/// Describe a user.
#[utoipa::path(get, path = "/api/v1/users/{user}", tag = "users", params(("user" = String, Path)),
    responses((status = OK, description = "The user", body = User)))]
pub async fn user(Signed(caller): Signed, State(grid): Grid, Named(name): Named<String>) -> Result<Json<User>> {
    Ok(Json(grid.user(&caller, &name).await?))
}

/// Disable or enable a user, or change the user's role, quota or budget. It holds at once.
#[utoipa::path(patch, path = "/api/v1/users/{user}", tag = "users", params(("user" = String, Path)), request_body = UserChange,
    responses((status = OK, description = "The user", body = User)))]
pub async fn change_user(
    signed: Signed,
    State(grid): Grid,
    Named(name): Named<String>,
    sent: Sent<UserChange>,
) -> Result<Json<User>> {
    let (caller, change) = sent.by(signed);
    Ok(Json(grid.change_user(&caller, &name, change).await?))
}

/// Remove a user, with the user's tokens and trash.
#[utoipa::path(delete, path = "/api/v1/users/{user}", tag = "users", params(("user" = String, Path), RemoveUserQuery),
    responses((status = NO_CONTENT, description = "Done, but for any purge, whose end the audit log tells")))]
pub async fn remove_user(
    Signed(caller): Signed,
    State(grid): Grid,
    Named(name): Named<String>,
    Asked(query): Asked<RemoveUserQuery>,
) -> Result<StatusCode> {
    grid.remove_user(&caller, &name, query.purge).await?;
    Ok(StatusCode::NO_CONTENT)
}

/// Set a password, of ten characters or more. The user's other sessions end.
#[utoipa::path(put, path = "/api/v1/users/{user}/password", tag = "tokens", params(("user" = String, Path)),
    request_body = PasswordChange, responses((status = NO_CONTENT, description = "Done")))]
pub async fn set_password(
    signed: Signed,
    State(grid): Grid,
    Named(name): Named<String>,
    sent: Sent<PasswordChange>,
) -> Result<StatusCode> {
    let (caller, PasswordChange { password, current }) = sent.by(signed);
    grid.set_password(&caller, &name, password, current).await?;
    Ok(StatusCode::NO_CONTENT)
}

/// Make a link with which a user can sign in once, within three days, and choose a password.
#[utoipa::path(post, path = "/api/v1/users/{user}/links", tag = "users", params(("user" = String, Path)),
    responses((status = CREATED, description = "The link, which cannot be had again", body = Link)))]
pub async fn create_link(
    Signed(caller): Signed,
    State(grid): Grid,
    Named(name): Named<String>,
) -> Result<(StatusCode, Json<Link>)> {
    let code = grid.create_code(&caller, &name).await?;
    Ok((StatusCode::CREATED, Json(Link { url: grid.link(&code.token), code })))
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

/// Change the quota and the budget that a group's members have by default.
#[utoipa::path(patch, path = "/api/v1/groups/{group}", tag = "admin", params(("group" = String, Path)), request_body = GroupChange,
    responses((status = OK, description = "The group", body = Group)))]
pub async fn change_group(
    signed: Signed,
    State(grid): Grid,
    Named(name): Named<String>,
    sent: Sent<GroupChange>,
) -> Result<Json<Group>> {
    let (caller, change) = sent.by(signed);
    Ok(Json(grid.change_group(&caller, &name, change).await?))
}

/// Remove a group, and take it off every access list.
#[utoipa::path(delete, path = "/api/v1/groups/{group}", tag = "admin", params(("group" = String, Path)),
    responses((status = NO_CONTENT, description = "Done")))]
pub async fn remove_group(Signed(caller): Signed, State(grid): Grid, Named(name): Named<String>) -> Result<StatusCode> {
    grid.remove_group(&caller, &name).await?;
    Ok(StatusCode::NO_CONTENT)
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

/// List your API tokens and sessions, or those of all whom you manage.
#[utoipa::path(get, path = "/api/v1/tokens", tag = "own", responses((status = OK, description = "All", body = [TokenInfo])))]
pub async fn tokens(Signed(caller): Signed, State(grid): Grid) -> Result<Json<Vec<TokenInfo>>> {
    Ok(Json(grid.tokens(&caller).await?))
}

/// Make an API token. One that you make for yourself lasts no longer than the API token that you make it with.
#[utoipa::path(post, path = "/api/v1/tokens", tag = "tokens", request_body = TokenRequest,
    responses((status = CREATED, description = "The token, which cannot be had again", body = NewToken)))]
pub async fn create_token(
    signed: Signed,
    State(grid): Grid,
    sent: Sent<TokenRequest>,
) -> Result<(StatusCode, Json<NewToken>)> {
    let (caller, request) = sent.by(signed);
    Ok((StatusCode::CREATED, Json(grid.create_token(&caller, request).await?)))
}

/// Revoke a token at once: your own, or as an admin any, also a join token.
#[utoipa::path(delete, path = "/api/v1/tokens/{token}", tag = "tokens", params(("token" = TokenId, Path)),
    responses((status = NO_CONTENT, description = "Done")))]
pub async fn revoke_token(Signed(caller): Signed, State(grid): Grid, Named(id): Named<TokenId>) -> Result<StatusCode> {
    grid.revoke_token(&caller, id).await?;
    Ok(StatusCode::NO_CONTENT)
}
