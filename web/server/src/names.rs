//! Routes for the names of files and folders.

use axum::Json;
use axum::extract::State;
use axum::http::StatusCode;
use wasmill_api::{ListQuery, MAX_PAGE, RemoveQuery, Restore, Transfer, TrashQuery};
use wasmill_coordinator::Listing;
use wasmill_model::{Change, Entry, Page, Trashed};

use crate::extract::{Asked, At, Sent, Signed, invalid};
use crate::{Grid, Result};

const PAGE: u32 = 1000;

/// Describe a file or a folder.
#[utoipa::path(get, path = "/api/v1/entries/{*path}", tag = "files", responses((status = OK, description = "It", body = Entry)))]
pub async fn stat(Signed(caller): Signed, State(grid): Grid, At(path): At) -> Result<Json<Entry>> {
    Ok(Json(grid.stat(&caller, &path).await?))
}

/// Change the mode, owner, group or replicas of a file or a folder.
#[utoipa::path(patch, path = "/api/v1/entries/{*path}", tag = "files", request_body = Change,
    responses((status = OK, description = "It, as it is now", body = Entry)))]
pub async fn change(signed: Signed, State(grid): Grid, At(path): At, sent: Sent<Change>) -> Result<Json<Entry>> {
    let (caller, change) = sent.by(signed);
    Ok(Json(grid.change(&caller, &path, change).await?))
}

/// Move a file or a folder to your trash.
#[utoipa::path(delete, path = "/api/v1/entries/{*path}", tag = "files", params(RemoveQuery),
    responses((status = OK, description = "It, as it was", body = Entry)))]
pub async fn remove(
    Signed(caller): Signed,
    State(grid): Grid,
    At(path): At,
    Asked(query): Asked<RemoveQuery>,
) -> Result<Json<Entry>> {
    Ok(Json(grid.remove(&caller, &path, query.recursive, query.purge).await?))
}

/// List a folder, or what a glob matches.
///
/// A path that exists is taken as it stands. Any other may hold `*`, `?`, `[a-z]`, `{a,b}` and `**`.
#[utoipa::path(get, path = "/api/v1/folders/{*path}", tag = "files", params(ListQuery),
    responses((status = OK, description = "One page", body = Page)))]
pub async fn list(
    Signed(caller): Signed,
    State(grid): Grid,
    At(path): At,
    Asked(query): Asked<ListQuery>,
) -> Result<Json<Page>> {
    let limit = Some(query.limit.unwrap_or(PAGE)).filter(|limit| (1..=MAX_PAGE).contains(limit));
    let limit = limit.ok_or_else(|| invalid(format_args!("`limit` must be from 1 to {MAX_PAGE}")))? as usize;
    let listing = Listing { recursive: query.recursive, after: query.after, limit, ..Listing::default() };
    Ok(Json(grid.list(&caller, &path, &listing).await?))
}

/// Make a folder and any above it, unless it is there.
#[utoipa::path(put, path = "/api/v1/folders/{*path}", tag = "files", responses((status = OK, description = "It", body = Entry)))]
pub async fn make_folder(Signed(caller): Signed, State(grid): Grid, At(path): At) -> Result<Json<Entry>> {
    Ok(Json(grid.make_folder(&caller, &path).await?))
}

/// Move a file or a folder, all at once.
#[utoipa::path(post, path = "/api/v1/moves", tag = "files", request_body = Transfer,
    responses((status = OK, description = "It, where it is now", body = Entry)))]
pub async fn rename(signed: Signed, State(grid): Grid, sent: Sent<Transfer>) -> Result<Json<Entry>> {
    let (caller, Transfer { from, to, overwrite }) = sent.by(signed);
    Ok(Json(grid.rename(&caller, &from, &to, overwrite).await?))
}

/// Copy a file or a folder, all at once, without copying any data.
#[utoipa::path(post, path = "/api/v1/copies", tag = "files", request_body = Transfer,
    responses((status = OK, description = "The copy", body = Entry)))]
pub async fn copy(signed: Signed, State(grid): Grid, sent: Sent<Transfer>) -> Result<Json<Entry>> {
    let (caller, Transfer { from, to, overwrite }) = sent.by(signed);
    Ok(Json(grid.copy(&caller, &from, &to, overwrite).await?))
}

/// List your trash.
#[utoipa::path(get, path = "/api/v1/trash", tag = "own", params(TrashQuery),
    responses((status = OK, description = "One page, by id", body = [Trashed])))]
pub async fn trash(
    Signed(caller): Signed,
    State(grid): Grid,
    Asked(query): Asked<TrashQuery>,
) -> Result<Json<Vec<Trashed>>> {
    Ok(Json(grid.trash(&caller, query.after.unwrap_or_default(), PAGE).await?))
}

/// Remove all that is in your trash for good.
#[utoipa::path(delete, path = "/api/v1/trash", tag = "own", responses((status = NO_CONTENT, description = "Done")))]
pub async fn empty_trash(Signed(caller): Signed, State(grid): Grid) -> Result<StatusCode> {
    grid.empty_trash(&caller).await?;
    Ok(StatusCode::NO_CONTENT)
}

/// Bring a file or a folder back from your trash.
#[utoipa::path(post, path = "/api/v1/restores", tag = "files", request_body = Restore,
    responses((status = OK, description = "It, where it is now", body = Entry)))]
pub async fn restore(signed: Signed, State(grid): Grid, sent: Sent<Restore>) -> Result<Json<Entry>> {
    let (caller, Restore { path, id, to }) = sent.by(signed);
    Ok(Json(grid.restore(&caller, &path, id, to.as_ref().unwrap_or(&path)).await?))
}
