//! Routes for queues, and for what has been used of the grid.

use std::collections::BTreeMap;

use axum::Json;
use axum::extract::{Request, State};
use axum::http::header;
use axum::response::{IntoResponse, Response};
use serde_json::{Map, Value};
use wasmill_api::{EditQuery, UsageQuery, read_policy, usage_csv};
use wasmill_coordinator::{Edit, Editing, UsageFilter};
use wasmill_job::{BudgetUse, Policy, PolicyVersion, QueueInfo, QueueSettings, UsageRow};
use wasmill_model::{Caller, Problem, Reason};

use crate::extract::{Asked, Named, Sent, Signed, from_json, invalid};
use crate::{Grid, Result};

/// Room for the most queues that there may be.
const MAX_POLICY_BYTES: u64 = 4 << 20;

type Patch = Map<String, Value>;

/// List the queues that you may use or that you run, with what each is guaranteed and holds.
#[utoipa::path(get, path = "/api/v1/queues", tag = "own", responses((status = OK, description = "From the root", body = [QueueInfo])))]
pub async fn queues(Signed(caller): Signed, State(grid): Grid) -> Result<Json<Vec<QueueInfo>>> {
    Ok(Json(grid.queues(&caller).await?))
}

/// Add a queue.
#[utoipa::path(post, path = "/api/v1/queues", tag = "queues", params(EditQuery), request_body = QueueSettings,
    responses((status = OK, description = "The new policy", body = PolicyVersion)))]
pub async fn add_queue(
    signed: Signed,
    grid: Grid,
    query: Asked<EditQuery>,
    sent: Sent<QueueSettings>,
) -> Result<Json<PolicyVersion>> {
    let (caller, queue) = sent.by(signed);
    edit(grid, &caller, Edit::Add(queue.into()), query).await
}

/// Change some settings of several queues at once, such as the capacities of siblings.
#[utoipa::path(patch, path = "/api/v1/queues", tag = "queues", params(EditQuery), request_body = BTreeMap<String, QueueSettings>,
    responses((status = OK, description = "The new policy", body = PolicyVersion)))]
pub async fn change_queues(
    signed: Signed,
    grid: Grid,
    query: Asked<EditQuery>,
    sent: Sent<BTreeMap<String, Patch>, MAX_POLICY_BYTES>,
) -> Result<Json<PolicyVersion>> {
    let (caller, patches) = sent.by(signed);
    edit(grid, &caller, Edit::Patch(patches.into_iter().collect()), query).await
}

/// Change some settings of a queue, or stop it. Null unsets one.
#[utoipa::path(patch, path = "/api/v1/queues/{queue}", tag = "queues", params(("queue" = String, Path), EditQuery),
    request_body = QueueSettings, responses((status = OK, description = "The new policy", body = PolicyVersion)))]
pub async fn change_queue(
    signed: Signed,
    grid: Grid,
    Named(name): Named<String>,
    query: Asked<EditQuery>,
    sent: Sent<Patch>,
) -> Result<Json<PolicyVersion>> {
    let (caller, patch) = sent.by(signed);
    edit(grid, &caller, Edit::Patch(vec![(name, patch)]), query).await
}

/// Remove a queue that has no jobs.
#[utoipa::path(delete, path = "/api/v1/queues/{queue}", tag = "queues", params(("queue" = String, Path), EditQuery),
    responses((status = OK, description = "The new policy", body = PolicyVersion)))]
pub async fn remove_queue(
    Signed(caller): Signed,
    grid: Grid,
    Named(name): Named<String>,
    query: Asked<EditQuery>,
) -> Result<Json<PolicyVersion>> {
    edit(grid, &caller, Edit::Remove(name), query).await
}

/// Read all queues' settings, and the mappings.
#[utoipa::path(get, path = "/api/v1/policy", tag = "queues", responses((status = OK, description = "It", body = PolicyVersion)))]
pub async fn policy(Signed(caller): Signed, State(grid): Grid) -> Result<Json<PolicyVersion>> {
    Ok(Json(grid.policy(&caller).await?))
}

/// Replace all queues' settings, and the mappings. A wrong policy is refused whole.
///
/// The body is JSON, or with the content type `application/toml` a policy file.
#[utoipa::path(put, path = "/api/v1/policy", tag = "queues", params(EditQuery),
    request_body(content((Policy = "application/json"), (String = "application/toml"))),
    responses((status = OK, description = "The new policy", body = PolicyVersion)))]
pub async fn set_policy(
    signed: Signed,
    grid: Grid,
    query: Asked<EditQuery>,
    request: Request,
) -> Result<Json<PolicyVersion>> {
    let is_toml = request
        .headers()
        .get(header::CONTENT_TYPE)
        .is_some_and(|kind| kind.as_bytes().starts_with(b"application/toml"));
    let from_toml = |text: &[u8]| Ok(read_policy(str::from_utf8(text).map_err(invalid)?)?);
    let sent =
        Sent::<Policy, MAX_POLICY_BYTES>::read(request, &(), if is_toml { from_toml } else { from_json }).await?;
    let (caller, policy) = sent.by(signed);
    edit(grid, &caller, Edit::Replace(policy), query).await
}

/// Report the fuel, core time, memory time and storage that have been used.
///
/// You see your own, as the admin of a queue all that is in it, and with a provisioning token that of its users.
#[utoipa::path(get, path = "/api/v1/usage", tag = "own", params(UsageQuery), responses(
    (status = OK, description = "The report", content((Vec<UsageRow> = "application/json"), (String = "text/csv"))),
))]
pub async fn usage(Signed(caller): Signed, State(grid): Grid, Asked(query): Asked<UsageQuery>) -> Result<Response> {
    let rows = grid.usage(&caller, usage_filter(&query)?).await?;
    let as_file = [(header::CONTENT_TYPE, "text/csv"), (header::CONTENT_DISPOSITION, "attachment; filename=usage.csv")];
    match query.format.as_deref().map(str::to_lowercase).as_deref() {
        None | Some("json") => Ok(Json(rows).into_response()),
        Some("csv") => Ok((as_file, usage_csv(&rows)).into_response()),
        Some(_) => Err(invalid("`format` is json or csv")),
    }
}

/// List the budgets that bind you or those whom you manage, with how much of each is spent and when it resets.
#[utoipa::path(get, path = "/api/v1/budgets", tag = "own", responses((status = OK, description = "All", body = [BudgetUse])))]
pub async fn budgets(Signed(caller): Signed, State(grid): Grid) -> Result<Json<Vec<BudgetUse>>> {
    Ok(Json(grid.budgets(&caller).await?))
}

pub fn usage_filter(query: &UsageQuery) -> std::result::Result<UsageFilter, Problem> {
    const PARTS: [&str; 3] = ["day", "user", "queue"];
    let by = query.by.as_deref().unwrap_or("user").to_lowercase();
    let by: Vec<_> = by.split(',').map(str::trim).filter(|part| !part.is_empty()).collect();
    if !by.iter().all(|part| PARTS.contains(part)) {
        return Err(Reason::Invalid.because("a report can be by day, user and queue, with commas between"));
    }
    let date = |text: &Option<String>| {
        let wrong =
            |text: &String| Reason::Invalid.because(format_args!("{text:.40?} is no date; write it as 2030-01-31"));
        text.as_ref()
            .filter(|text| !text.is_empty())
            .map(|text| text.trim().parse().map_err(|_| wrong(text)))
            .transpose()
    };
    let (who, queue) = (query.user.as_ref().map(|name| name.trim().to_lowercase()), query.queue.clone());
    Ok(UsageFilter {
        from: date(&query.from)?,
        to: date(&query.to)?,
        who,
        queue,
        by: PARTS.map(|part| by.contains(&part)),
    })
}

async fn edit(
    State(grid): Grid,
    caller: &Caller,
    edit: Edit,
    Asked(query): Asked<EditQuery>,
) -> Result<Json<PolicyVersion>> {
    Ok(Json(grid.edit_policy(caller, edit, Editing { dry_run: query.dry_run, version: query.version }).await?))
}
