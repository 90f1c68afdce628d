//! Routes for S3 buckets, and for copies between them and the grid.

use std::convert::Infallible;

use axum::Json;
use axum::body::Body;
use axum::extract::State;
use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};
use futures_util::StreamExt;
use wasmill_coordinator::Copy;
use wasmill_model::{BucketChange, BucketCopy, BucketInfo, Copying, NewBucket};

use crate::extract::{Named, Sent, Signed};
use crate::{Grid, Result};

/// List the buckets that you may read. An admin is also told their settings, but for the secrets.
#[utoipa::path(get, path = "/api/v1/buckets", tag = "own", responses((status = OK, description = "All", body = [BucketInfo])))]
pub async fn buckets(Signed(caller): Signed, State(grid): Grid) -> Result<Json<Vec<BucketInfo>>> {
    Ok(Json(grid.buckets(&caller).await?))
}

/// Register an S3 bucket, and grant it to users and groups.
#[utoipa::path(post, path = "/api/v1/buckets", tag = "admin", request_body = NewBucket,
    responses((status = CREATED, description = "The bucket", body = BucketInfo)))]
pub async fn add_bucket(
    signed: Signed,
    State(grid): Grid,
    sent: Sent<NewBucket>,
) -> Result<(StatusCode, Json<BucketInfo>)> {
    let (caller, bucket) = sent.by(signed);
    Ok((StatusCode::CREATED, Json(grid.add_bucket(&caller, bucket).await?)))
}

/// Change a bucket's endpoint, keys or grants. Jobs and copies that lose their grant end at once.
#[utoipa::path(patch, path = "/api/v1/buckets/{bucket}", tag = "admin", params(("bucket" = String, Path)),
    request_body = BucketChange, responses((status = OK, description = "The bucket", body = BucketInfo)))]
pub async fn change_bucket(
    signed: Signed,
    State(grid): Grid,
    Named(name): Named<String>,
    sent: Sent<BucketChange>,
) -> Result<Json<BucketInfo>> {
    let (caller, change) = sent.by(signed);
    Ok(Json(grid.change_bucket(&caller, &name, change).await?))
}

/// Forget a bucket and its keys. Its objects stay.
#[utoipa::path(delete, path = "/api/v1/buckets/{bucket}", tag = "admin", params(("bucket" = String, Path)),
    responses((status = NO_CONTENT, description = "Done")))]
pub async fn remove_bucket(
    Signed(caller): Signed,
    State(grid): Grid,
    Named(name): Named<String>,
) -> Result<StatusCode> {
    grid.remove_bucket(&caller, &name).await?;
    Ok(StatusCode::NO_CONTENT)
}

/// Copy from `s3://bucket/prefix` to a path on the grid. It stops if you hang up.
#[utoipa::path(post, path = "/api/v1/imports", tag = "files", request_body = BucketCopy,
    responses((status = OK, description = "A line a second. The last says how it ended", body = Copying, content_type = "application/x-ndjson")))]
pub async fn import(signed: Signed, State(grid): Grid, sent: Sent<BucketCopy>) -> Result<Response> {
    let (caller, copy) = sent.by(signed);
    Ok(lines(grid.import(&caller, copy).await?))
}

/// Copy from a path on the grid to `s3://bucket/prefix`. It stops if you hang up.
#[utoipa::path(post, path = "/api/v1/exports", tag = "files", request_body = BucketCopy,
    responses((status = OK, description = "A line a second. The last says how it ended", body = Copying, content_type = "application/x-ndjson")))]
pub async fn export(signed: Signed, State(grid): Grid, sent: Sent<BucketCopy>) -> Result<Response> {
    let (caller, copy) = sent.by(signed);
    Ok(lines(grid.export(&caller, copy).await?))
}

fn lines(copy: Copy) -> Response {
    let line = |state| Ok::<_, Infallible>(serde_json::to_string(&state).expect("it is plain data") + "\n");
    ([(header::CONTENT_TYPE, "application/x-ndjson")], Body::from_stream(copy.map(line))).into_response()
}
