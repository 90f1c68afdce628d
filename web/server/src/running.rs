//! Routes for running a grid: its nodes, quotas and health.

use std::time::Duration;

use axum::Json;
use axum::extract::State;
use axum::http::StatusCode;
use wasmill_api::{AuditQuery, FsckQuery, JoinTokenRequest, LoadQuery, NodeChange, RemoveNodeQuery};
use wasmill_job::{Listed, Load};
use wasmill_model::{AuditEntry, Entry, Fsck, NewToken, NodeId, NodeInfo, Quota, QuotaUse, Repair};

use crate::extract::{Asked, At, Named, Sent, Signed};
use crate::{Grid, Result};

const JOIN_TOKEN_SECONDS: u64 = 3600;

/// See that the grid takes work.
#[utoipa::path(get, path = "/healthz", tag = "public", responses((status = OK, description = "It does", body = String)))]
pub async fn health() -> &'static str {
    "ok\n"
}

/// Fetch the certificate of the grid's own authority. Every API token pins it.
#[utoipa::path(get, path = "/api/v1/authority", tag = "public", responses((status = OK, description = "In PEM", body = String)))]
pub async fn authority(State(grid): Grid) -> String {
    grid.authority_pem()
}

/// Make a token with which nodes can join, until it expires.
#[utoipa::path(post, path = "/api/v1/join-tokens", tag = "admin", request_body = JoinTokenRequest,
    responses((status = CREATED, description = "The token", body = NewToken)))]
pub async fn create_join_token(
    signed: Signed,
    State(grid): Grid,
    sent: Sent<JoinTokenRequest>,
) -> Result<(StatusCode, Json<NewToken>)> {
    let (caller, request) = sent.by(signed);
    let lifetime = Duration::from_secs(request.seconds.unwrap_or(JOIN_TOKEN_SECONDS));
    Ok((StatusCode::CREATED, Json(grid.create_join_token(&caller, lifetime, request.node_group.as_deref()).await?)))
}

/// List the nodes.
#[utoipa::path(get, path = "/api/v1/nodes", tag = "admin", responses((status = OK, description = "All", body = [NodeInfo])))]
pub async fn nodes(Signed(caller): Signed, State(grid): Grid) -> Result<Json<Vec<NodeInfo>>> {
    Ok(Json(grid.nodes(&caller).await?))
}

/// Say how far the grid has come in making the replicas that are missing.
#[utoipa::path(get, path = "/api/v1/repair", tag = "admin", responses((status = OK, description = "It", body = Repair)))]
pub async fn repair(Signed(caller): Signed, State(grid): Grid) -> Result<Json<Repair>> {
    Ok(Json(grid.repair(&caller)?))
}

/// Say how busy the grid has been, since its coordinator started and for a day at most.
#[utoipa::path(get, path = "/api/v1/load", tag = "own", params(LoadQuery),
    responses((status = OK, description = "Up to 120 stretches, oldest first", body = [Load])))]
pub async fn load(
    Signed(caller): Signed,
    State(grid): Grid,
    Asked(query): Asked<LoadQuery>,
) -> Result<Json<Vec<Load>>> {
    Ok(Json(grid.load(&caller, query.period())?))
}

/// Start or stop draining a node, or put it in another node group.
#[utoipa::path(patch, path = "/api/v1/nodes/{node}", tag = "admin", params(("node" = NodeId, Path)), request_body = NodeChange,
    responses((status = OK, description = "The node", body = NodeInfo)))]
pub async fn change_node(
    signed: Signed,
    State(grid): Grid,
    Named(node): Named<NodeId>,
    sent: Sent<NodeChange>,
) -> Result<Json<NodeInfo>> {
    let (caller, change) = sent.by(signed);
    Ok(Json(grid.change_node(&caller, node, change.draining, change.node_group).await?))
}

/// Take a node out of the grid for good.
#[utoipa::path(delete, path = "/api/v1/nodes/{node}", tag = "admin", params(("node" = NodeId, Path), RemoveNodeQuery),
    responses((status = NO_CONTENT, description = "Done")))]
pub async fn remove_node(
    Signed(caller): Signed,
    State(grid): Grid,
    Named(node): Named<NodeId>,
    Asked(query): Asked<RemoveNodeQuery>,
) -> Result<StatusCode> {
    grid.remove_node(&caller, node, query.force).await?;
    Ok(StatusCode::NO_CONTENT)
}

/// List the quotas, and how much of each is used.
#[utoipa::path(get, path = "/api/v1/quotas", tag = "admin", responses((status = OK, description = "All", body = [QuotaUse])))]
pub async fn quotas(Signed(caller): Signed, State(grid): Grid) -> Result<Json<Vec<QuotaUse>>> {
    Ok(Json(grid.quotas(&caller).await?))
}

/// Set a folder's quota. A limit that is left out is lifted.
#[utoipa::path(put, path = "/api/v1/quotas/{*path}", tag = "admin", request_body = Quota,
    responses((status = OK, description = "The folder", body = Entry)))]
pub async fn set_quota(signed: Signed, State(grid): Grid, At(path): At, sent: Sent<Quota>) -> Result<Json<Entry>> {
    let (caller, quota) = sent.by(signed);
    Ok(Json(grid.set_quota(&caller, &path, quota).await?))
}

/// Have the nodes check the replicas of some blocks, and name the files that cannot be read.
#[utoipa::path(post, path = "/api/v1/fsck", tag = "admin", params(FsckQuery),
    responses((status = OK, description = "What was found in one page of blocks", body = Fsck)))]
pub async fn fsck(Signed(caller): Signed, State(grid): Grid, Asked(query): Asked<FsckQuery>) -> Result<Json<Fsck>> {
    Ok(Json(grid.fsck(&caller, query.after.unwrap_or_default(), query.quick).await?))
}

/// Read the audit log, newest first: sign-ins, refusals, all that admins change, and changes of accounts and queues.
#[utoipa::path(get, path = "/api/v1/audit", tag = "admin", params(AuditQuery),
    responses((status = OK, description = "One page", body = Listed<AuditEntry>)))]
pub async fn audit(
    Signed(caller): Signed,
    State(grid): Grid,
    Asked(query): Asked<AuditQuery>,
) -> Result<Json<Listed<AuditEntry>>> {
    Ok(Json(grid.audit(&caller, query.user, query.kind, query.after).await?))
}
