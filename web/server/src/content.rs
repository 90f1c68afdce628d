//! Routes that stream the content of files.

use axum::Json;
use axum::body::Body;
use axum::extract::State;
use axum::http::{HeaderMap, StatusCode, header};
use axum::response::{IntoResponse, Response};
use wasmill_api::{ArchiveQuery, PutQuery, ReadQuery, UnpackQuery, Version};
use wasmill_coordinator::{Listing, Put, Resume};
use wasmill_model::{Created, Entry, Hash, Reason, Unfinished};

use crate::extract::{Asked, At, Signed, Upload, invalid};
use crate::{Grid, Result};

/// Any bytes.
#[derive(utoipa::ToSchema)]
#[schema(value_type = String, format = Binary)]
struct Content(#[allow(dead_code, reason = "it only describes a body")] Vec<u8>);

/// Read a file.
///
/// Takes one byte range in `Range`, and `If-Range`. Every byte is checked against its hash before it is sent. If
/// the rest cannot be had, the answer breaks off short of its length.
#[utoipa::path(get, path = "/api/v1/files/{*path}", tag = "files", params(
    ReadQuery,
    ("Range" = Option<String>, Header, description = "One range, such as `bytes=100-`"),
    ("If-Range" = Option<String>, Header, description = "An `ETag`. Any other version of the file is sent whole"),
), responses(
    (status = OK, description = "The whole file", body = Content, content_type = "application/octet-stream",
        headers(("ETag" = String, description = "The file's id and size, as `\"ID-SIZE\"`"))),
    (status = PARTIAL_CONTENT, description = "The range", body = Content, content_type = "application/octet-stream",
        headers(("ETag" = String, description = "As for the whole file"), ("Content-Range" = String))),
))]
pub async fn read_file(
    Signed(caller): Signed,
    State(grid): Grid,
    At(path): At,
    Asked(query): Asked<ReadQuery>,
    headers: HeaderMap,
) -> Result<Response> {
    let text = |name| headers.get(name).and_then(|value| value.to_str().ok());
    // A range that makes no sense, is one of several, or was meant for another version gets the whole file.
    let asked = |file: &Entry| {
        let ranges =
            http_range_header::parse_range_header(text(header::RANGE)?).ok().filter(|ranges| ranges.len() == 1)?;
        text(header::IF_RANGE).is_none_or(|tag| tag == Version::from(file).tag()).then_some(ranges)
    };
    let size = std::sync::OnceLock::new();
    let choose = |file: &Entry| {
        if query.id.is_some_and(|id| id != file.id) {
            return Err(Reason::Conflict.because(format_args!("{path} was replaced while it was being read")));
        }
        match asked(file).map(|ranges| ranges.validate(file.size).ok()?.pop()) {
            None => Ok(0..file.size),
            Some(Some(range)) if *range.end() < file.size => Ok(*range.start()..range.end() + 1),
            Some(_) => {
                Err(Reason::BadRange.because(format_args!("{path} has {} bytes", size.get_or_init(|| file.size))))
            }
        }
    };
    let (file, range, chunks) = match (grid.read(&caller, &path, choose).await, size.get()) {
        (Err(problem), Some(size)) => {
            return Ok(([(header::CONTENT_RANGE, format!("bytes */{size}"))], crate::problem::Refused::from(problem))
                .into_response());
        }
        (read, _) => read?,
    };
    let part = asked(&file)
        .map(|_| [(header::CONTENT_RANGE, format!("bytes {}-{}/{}", range.start, range.end - 1, file.size))]);
    let status = if part.is_some() { StatusCode::PARTIAL_CONTENT } else { StatusCode::OK };
    let facts = [
        (header::CONTENT_LENGTH, (range.end - range.start).to_string()),
        (header::ETAG, Version::from(&file).tag()),
        (header::ACCEPT_RANGES, "bytes".into()),
    ];
    Ok((status, part, facts, download("application/octet-stream", Body::from_stream(chunks))).into_response())
}

/// Write a file.
///
/// Folders above it are made. It appears whole, when the answer comes, or not at all.
#[utoipa::path(put, path = "/api/v1/files/{*path}", tag = "files", params(PutQuery),
    request_body(content = Content, content_type = "application/octet-stream"),
    responses((status = CREATED, description = "The file", body = Entry)))]
pub async fn put_file(
    Signed(caller): Signed,
    State(grid): Grid,
    At(path): At,
    Asked(query): Asked<PutQuery>,
    Upload(body, len): Upload,
) -> Result<(StatusCode, Json<Entry>)> {
    let resume = match (query.offset, query.prefix.map(Hash::from_hex)) {
        (Some(offset), Some(Ok(prefix))) => Some(Resume { offset, prefix }),
        (None, None) => None,
        _ => return Err(invalid("to resume, give both `offset` and `prefix`, which is 64 hex digits")),
    };
    let hash = query.hash.map(Hash::from_hex).transpose().map_err(|_| invalid("`hash` is 64 hex digits"))?;
    Ok((
        StatusCode::CREATED,
        Json(grid.put(&caller, &path, Put { overwrite: query.overwrite, len, resume, hash }, body).await?),
    ))
}

/// Append to a file.
///
/// The file is made if it is missing. The bytes appear together, and are never mixed with those of another append.
#[utoipa::path(post, path = "/api/v1/files/{*path}", tag = "files",
    request_body(content = Content, content_type = "application/octet-stream"),
    responses((status = OK, description = "The file", body = Entry)))]
pub async fn append_to_file(
    Signed(caller): Signed,
    State(grid): Grid,
    At(path): At,
    Upload(body, len): Upload,
) -> Result<Json<Entry>> {
    Ok(Json(grid.append(&caller, &path, len, body).await?))
}

/// See how much is stored of your own upload that broke off.
#[utoipa::path(get, path = "/api/v1/uploads/{*path}", tag = "files",
    responses((status = OK, description = "Its first pieces, if any", body = Unfinished)))]
pub async fn unfinished_upload(Signed(caller): Signed, State(grid): Grid, At(path): At) -> Result<Json<Unfinished>> {
    Ok(Json(grid.unfinished(&caller, &path).await?))
}

/// Read a tree, or what a glob matches, as a tar archive.
///
/// The names in it are relative to the folder. For a glob or a single file they are whole paths.
#[utoipa::path(get, path = "/api/v1/archives/{*path}", tag = "files", params(ArchiveQuery),
    responses((status = OK, description = "The archive", body = Content, content_type = "application/x-tar")))]
pub async fn read_tree(
    Signed(caller): Signed,
    State(grid): Grid,
    At(path): At,
    Asked(query): Asked<ArchiveQuery>,
) -> Result<Response> {
    let listing = Listing { recursive: !query.shallow, after: query.after, until: query.until, ..Listing::default() };
    Ok(download("application/x-tar", Body::from_stream(grid.pack(&caller, &path, listing).await?)))
}

/// Write a tree from a tar archive.
///
/// This is the fast way to write many small files. Each appears whole. One that is there already with the same
/// content is left, so an archive that broke off can be sent again. Modes, owners and times in it are not kept.
#[utoipa::path(put, path = "/api/v1/archives/{*path}", tag = "files", params(UnpackQuery),
    request_body(content = Content, content_type = "application/x-tar"),
    responses((status = OK, description = "What was written", body = Created)))]
pub async fn put_tree(
    Signed(caller): Signed,
    State(grid): Grid,
    At(path): At,
    Asked(query): Asked<UnpackQuery>,
    Upload(body, _): Upload,
) -> Result<Json<Created>> {
    Ok(Json(grid.unpack(&caller, &path, query.overwrite, body).await?))
}

/// A browser must never take a user's bytes for a page.
fn download(content_type: &'static str, body: Body) -> Response {
    let headers = [
        (header::CONTENT_TYPE, content_type),
        (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
        (header::CONTENT_DISPOSITION, "attachment"),
        (header::CONTENT_SECURITY_POLICY, "sandbox; default-src 'none'"),
    ];
    (headers, body).into_response()
}
