//! Routes for jobs.

use std::time::Duration;

use axum::Json;
use axum::extract::State;
use axum::http::{HeaderMap, StatusCode, header};
use axum::response::sse::{Event, KeepAlive};
use axum::response::{IntoResponse, Response, Sse};
use futures_util::{Stream, StreamExt, stream};
use wasmill_api::{AfterQuery, JobsQuery, MAX_WAIT_SECONDS, WaitQuery};
use wasmill_coordinator::{JobFilter, Pass};
use wasmill_job::{Job, JobChange, JobEvent, JobId, JobInfo, JobState, Listed, TaskInfo, TaskLog, Timeline, Why};

use crate::extract::{Asked, Named, Sent, Signed, invalid};
use crate::{Grid, Result};

/// Room for the most parameters that a job may have.
pub const MAX_JOB_BYTES: u64 = 2 << 20;
const PROGRESS_EVERY: Duration = Duration::from_millis(250);

/// Submit a job.
///
/// Its modules, side files, inputs and output are paths on the grid; those that do not start with `/` are in your
/// home. It is checked whole before it is accepted, and reads its inputs as they are now.
#[utoipa::path(post, path = "/api/v1/jobs", tag = "jobs", params(WaitQuery), request_body = Job,
    responses((status = CREATED, description = "The job", body = JobInfo)))]
pub async fn submit(
    signed: Signed,
    State(grid): Grid,
    Asked(query): Asked<WaitQuery>,
    sent: Sent<Job, MAX_JOB_BYTES>,
) -> Result<Response> {
    let ((caller, job), wait) = (sent.by(signed), wait(&query)?);
    let id = grid.submit(&caller, job).await?;
    let location = [(header::LOCATION, format!("/api/v1/jobs/{id}"))];
    Ok((StatusCode::CREATED, location, Json(grid.job(&caller, id, wait).await?)).into_response())
}

/// List your jobs, those shared with you and those in queues that you run, newest first. An admin sees everyone's.
///
/// Their inputs, parameters, side files, counters, retries and failures are left out.
#[utoipa::path(get, path = "/api/v1/jobs", tag = "own", params(JobsQuery),
    responses((status = OK, description = "One page", body = Listed<JobInfo>)))]
pub async fn list_jobs(
    Signed(caller): Signed,
    State(grid): Grid,
    Asked(query): Asked<JobsQuery>,
) -> Result<Json<Listed<JobInfo>>> {
    Ok(Json(grid.list_jobs(&caller, &filter(query)?).await?))
}

pub fn filter(JobsQuery { state, user, queue, search, label, after }: JobsQuery) -> Result<JobFilter> {
    let labels = label.iter().flat_map(|labels| labels.split(',')).map(|label| label.parse().map_err(invalid));
    Ok(JobFilter { state, user, queue, search, labels: labels.collect::<Result<_>>()?, after })
}

/// Describe a job: its state, progress, usage and counters, or why it failed.
#[utoipa::path(get, path = "/api/v1/jobs/{job}", tag = "jobs", params(("job" = JobId, Path), WaitQuery),
    responses((status = OK, description = "The job", body = JobInfo)))]
pub async fn job(
    Signed(caller): Signed,
    State(grid): Grid,
    Named(id): Named<JobId>,
    Asked(query): Asked<WaitQuery>,
) -> Result<Json<JobInfo>> {
    Ok(Json(grid.job(&caller, id, wait(&query)?).await?))
}

/// Move a running job to another queue or change its priority, or say who may see any job.
#[utoipa::path(patch, path = "/api/v1/jobs/{job}", tag = "jobs", params(("job" = JobId, Path)), request_body = JobChange,
    responses((status = OK, description = "The job", body = JobInfo)))]
pub async fn change_job(
    signed: Signed,
    State(grid): Grid,
    Named(id): Named<JobId>,
    sent: Sent<JobChange>,
) -> Result<Json<JobInfo>> {
    let (caller, change) = sent.by(signed);
    Ok(Json(grid.change_job(&caller, id, change).await?))
}

/// Say which limit keeps a job waiting.
#[utoipa::path(get, path = "/api/v1/jobs/{job}/why", tag = "jobs", params(("job" = JobId, Path)),
    responses((status = OK, description = "The limit, also in plain words", body = Why)))]
pub async fn why(Signed(caller): Signed, State(grid): Grid, Named(id): Named<JobId>) -> Result<Json<Why>> {
    Ok(Json(grid.why(&caller, id).await?))
}

/// Stop a job, unless it has ended.
#[utoipa::path(post, path = "/api/v1/jobs/{job}/kill", tag = "jobs", params(("job" = JobId, Path)),
    responses((status = OK, description = "The job, as it ended", body = JobInfo)))]
pub async fn kill(Signed(caller): Signed, State(grid): Grid, Named(id): Named<JobId>) -> Result<Json<JobInfo>> {
    Ok(Json(grid.kill(&caller, id).await?))
}

/// List a job's finished tasks, and on the last page the attempts that are running.
#[utoipa::path(get, path = "/api/v1/jobs/{job}/tasks", tag = "jobs", params(("job" = JobId, Path), AfterQuery),
    responses((status = OK, description = "One page", body = Listed<TaskInfo>)))]
pub async fn tasks(
    Signed(caller): Signed,
    State(grid): Grid,
    Named(id): Named<JobId>,
    Asked(query): Asked<AfterQuery>,
) -> Result<Json<Listed<TaskInfo>>> {
    Ok(Json(grid.tasks(&caller, id, query.after).await?))
}

/// Say when and where each of a job's attempts ran, with those that failed or were stopped.
#[utoipa::path(get, path = "/api/v1/jobs/{job}/timeline", tag = "jobs", params(("job" = JobId, Path)),
    responses((status = OK, description = "Up to 2,000 spans", body = Timeline)))]
pub async fn timeline(Signed(caller): Signed, State(grid): Grid, Named(id): Named<JobId>) -> Result<Json<Timeline>> {
    Ok(Json(grid.timeline(&caller, id).await?))
}

/// Read what a job's finished tasks have logged. The log of a task that failed is in the job's `failure`.
#[utoipa::path(get, path = "/api/v1/jobs/{job}/logs", tag = "jobs", params(("job" = JobId, Path), AfterQuery),
    responses((status = OK, description = "One page", body = Listed<TaskLog>)))]
pub async fn logs(
    Signed(caller): Signed,
    State(grid): Grid,
    Named(id): Named<JobId>,
    Asked(query): Asked<AfterQuery>,
) -> Result<Json<Listed<TaskLog>>> {
    Ok(Json(grid.logs(&caller, id, query.after).await?))
}

/// Follow one job, as server-sent events: the whole job four times a second, and a last time when it has ended.
#[utoipa::path(get, path = "/api/v1/jobs/{job}/progress", tag = "jobs", params(("job" = JobId, Path)),
    responses((status = OK, description = "Each event's data", body = JobInfo, content_type = "text/event-stream")))]
pub async fn progress(Signed(caller): Signed, State(grid): Grid, Named(id): Named<JobId>) -> Result<Response> {
    let (pass, first) = (grid.admit_stream(&caller).await?, grid.job(&caller, id, Duration::ZERO).await?);
    let later = stream::unfold(first.state, move |state| {
        let (grid, caller) = (grid.clone(), caller.clone());
        detached(async move {
            let info =
                (state == JobState::Running).then_some(grid.watch_job(&caller, id, PROGRESS_EVERY))?.await.ok()?;
            let state = info.state;
            Some((info, state))
        })
    });
    Ok(events(pass, stream::iter([first]).chain(later).map(|info| Event::default().json_data(info))))
}

/// Follow your own jobs, or as an admin all, as server-sent events: each change of state, with the usage at the end.
///
/// It starts from now, or after the event that `after` or `Last-Event-ID` names. Events are kept as long as jobs.
#[utoipa::path(get, path = "/api/v1/events", tag = "own", params(AfterQuery, ("Last-Event-ID" = Option<u64>, Header)),
    responses((status = OK, description = "Each event's data", body = JobEvent, content_type = "text/event-stream")))]
pub async fn feed(
    Signed(caller): Signed,
    State(grid): Grid,
    Asked(query): Asked<AfterQuery>,
    headers: HeaderMap,
) -> Result<Response> {
    let pass = grid.admit_stream(&caller).await?;
    let last = headers
        .get("last-event-id")
        .map(|id| id.to_str().ok().and_then(|id| id.parse().ok()).ok_or_else(|| invalid("Last-Event-ID is a number")));
    let after = grid.start_of_feed(last.transpose()?.or(query.after)).await?;
    let pages = stream::unfold(after, move |after| {
        let (grid, caller) = (grid.clone(), caller.clone());
        detached(async move {
            grid.events(&caller, after)
                .await
                .ok()
                .and_then(|page| Some((page.last()?.id, page)))
                .map(|(last, page)| (page, last))
        })
    });
    // The first gives a client that hears nothing else a place to go on from.
    let start = stream::iter([Ok(Event::default().id(after.to_string()))]);
    Ok(events(
        pass,
        start.chain(
            pages.flat_map(stream::iter).map(|event| Event::default().id(event.id.to_string()).json_data(event)),
        ),
    ))
}

fn events(
    pass: Pass,
    events: impl Stream<Item = std::result::Result<Event, axum::Error>> + Send + 'static,
) -> Response {
    Sse::new(events.inspect(move |_| _ = &pass)).keep_alive(KeepAlive::default()).into_response()
}

/// Goes on whether or not a slow client is being waited for, so that it never sits on a connection to the database.
async fn detached<T: Send + 'static>(work: impl Future<Output = Option<T>> + Send + 'static) -> Option<T> {
    let mut task = tokio::task::JoinSet::new();
    task.spawn(work);
    task.join_next().await?.ok()?
}

fn wait(query: &WaitQuery) -> Result<Duration> {
    let wait =
        Duration::try_from_secs_f64(query.wait.unwrap_or(0.0)).ok().filter(|wait| wait.as_secs() <= MAX_WAIT_SECONDS);
    wait.ok_or_else(|| invalid(format_args!("`wait` is a number of seconds, up to {MAX_WAIT_SECONDS}")))
}
