//! The one list of routes. The router and the OpenAPI document both come from it, so neither can lack one.

use std::sync::{Arc, LazyLock};

use axum::http::{Method, StatusCode, Uri};
use axum::{Json, Router};
use serde_json::Value;
use utoipa::openapi::path::{Operation, ParameterBuilder, ParameterIn};
use utoipa::openapi::security::{Http, HttpAuthScheme, SecurityRequirement, SecurityScheme};
use utoipa::openapi::{Content, HeaderBuilder, Info, OpenApi, Ref, Required, ResponseBuilder, Tag};
use utoipa::{PartialSchema, ToSchema};
use utoipa_axum::router::{OpenApiRouter, UtoipaMethodRouter};
use utoipa_axum::routes;
use wasmill_api::ProblemDocument;
use wasmill_coordinator::Coordinator;
use wasmill_model::{AuditKind, BlockId, Reason};

use crate::guard::{Door, guard};
use crate::problem::Refused;
use crate::tighten::tighten;
use crate::{buckets, console, content, jobs, names, people, queues, running, sessions};

/// Each route's tag says who may call it.
const TAGS: [(&str, &str); 9] = [
    ("files", "For whoever the permissions of the files allow"),
    ("self", "For any token, about itself"),
    ("own", "For every user, about that user's own things"),
    ("jobs", "For a job's submitter, those whom it is shared with, the admins of its queue, and admins"),
    ("tokens", "For the user whom it concerns, and for whoever manages that user"),
    ("users", "For admins, and for a provisioning token about the users of its group"),
    ("queues", "For admins, and for the admins of a queue about that queue and those beneath it"),
    ("admin", "For admins"),
    ("public", "For anyone, with no token"),
];
const REST_OF_PATH: &str = "{*path}";

pub static DOCUMENT: LazyLock<Value> =
    LazyLock::new(|| tighten(serde_json::to_value(describe()).expect("it is plain data")));

fn all() -> impl Iterator<Item = UtoipaMethodRouter<Arc<Coordinator>>> {
    [
        routes!(content::read_file, content::put_file, content::append_to_file),
        routes!(content::unfinished_upload),
        routes!(content::read_tree, content::put_tree),
        routes!(names::stat, names::change, names::remove),
        routes!(names::list, names::make_folder),
        routes!(names::rename),
        routes!(names::copy),
        routes!(names::trash, names::empty_trash),
        routes!(names::restore),
        routes!(buckets::buckets, buckets::add_bucket),
        routes!(buckets::change_bucket, buckets::remove_bucket),
        routes!(buckets::import),
        routes!(buckets::export),
        routes!(jobs::submit, jobs::list_jobs),
        routes!(jobs::job, jobs::change_job),
        routes!(jobs::why),
        routes!(jobs::kill),
        routes!(jobs::tasks),
        routes!(jobs::timeline),
        routes!(jobs::logs),
        routes!(jobs::progress),
        routes!(jobs::feed),
        routes!(queues::queues, queues::add_queue, queues::change_queues),
        routes!(queues::change_queue, queues::remove_queue),
        routes!(queues::policy, queues::set_policy),
        routes!(queues::usage),
        routes!(queues::budgets),
        routes!(sessions::sign_in, sessions::sign_out),
        routes!(sessions::begin_sso),
        routes!(sessions::finish_sso),
        routes!(people::me),
        routes!(people::user, people::change_user, people::remove_user),
        routes!(people::set_password),
        routes!(people::create_link),
        routes!(people::change_group, people::remove_group),
        routes!(running::audit),
        routes!(people::users, people::add_user),
        routes!(people::groups, people::add_group),
        routes!(people::add_member, people::remove_member),
        routes!(people::tokens, people::create_token),
        routes!(people::revoke_token),
        routes!(running::create_join_token),
        routes!(running::nodes),
        routes!(running::repair),
        routes!(running::load),
        routes!(running::change_node, running::remove_node),
        routes!(running::quotas),
        routes!(running::set_quota),
        routes!(running::fsck),
        routes!(running::health),
        routes!(running::authority),
        routes!(openapi),
    ]
    .into_iter()
}

pub fn router(door: Door) -> Router {
    let mut router = console::pages();
    for (_, paths, methods) in all() {
        for path in paths.paths.keys() {
            // A wildcard needs at least one character, and the root has none.
            for path in [path.as_str()].into_iter().chain(path.strip_suffix(REST_OF_PATH)) {
                router = router.route(path, methods.clone());
            }
        }
    }
    let advice = "/api/v1/openapi.json lists the routes";
    router
        .fallback(async move |uri: Uri| {
            Refused::from(Reason::NotFound.because(format_args!("there is no route {:.200}; {advice}", uri.path())))
        })
        .method_not_allowed_fallback(async move |method: Method| {
            Refused(
                StatusCode::METHOD_NOT_ALLOWED,
                Reason::Invalid.because(format_args!("this route takes no {method}; {advice}")),
            )
        })
        .with_state(door.grid.clone())
        .layer(axum::middleware::from_fn(console::present))
        .layer(axum::middleware::from_fn_with_state(door, guard))
}

/// Fetch this document.
#[utoipa::path(get, path = "/api/v1/openapi.json", tag = "public", responses((status = OK, description = "It", body = Object)))]
async fn openapi() -> Json<&'static Value> {
    Json(&DOCUMENT)
}

fn describe() -> OpenApi {
    let mut document = all().fold(OpenApiRouter::new(), OpenApiRouter::routes).into_openapi();
    document.info = Info::new("Wasmill", env!("CARGO_PKG_VERSION"));
    let tag = |(name, description): (&str, &str)| Tag::builder().name(name).description(Some(description)).build();
    document.tags = Some(TAGS.map(tag).into());
    let components = document.components.get_or_insert_default();
    components.add_security_scheme("token", SecurityScheme::Http(Http::new(HttpAuthScheme::Bearer)));
    components.schemas.insert(ProblemDocument::name().into(), ProblemDocument::schema());
    components.schemas.insert(Reason::name().into(), Reason::schema());
    components.schemas.insert(AuditKind::name().into(), AuditKind::schema());
    components.schemas.insert(BlockId::name().into(), BlockId::schema());
    for (path, mut item) in std::mem::take(&mut document.paths.paths) {
        item.get.iter_mut().for_each(|operation| complete(operation, &path, false));
        let changes = [&mut item.put, &mut item.post, &mut item.patch, &mut item.delete];
        changes.into_iter().flatten().for_each(|operation| complete(operation, &path, true));
        document.paths.paths.insert(path.replace(REST_OF_PATH, "{path}"), item);
    }
    document
}

/// Adds what is true of every route.
fn complete(operation: &mut Operation, path: &str, is_mutation: bool) {
    let problem = Content::new(Some(Ref::from_schema_name(ProblemDocument::name())));
    let wait = HeaderBuilder::new().schema(Some(u64::schema())).description(Some("In how many seconds to try again"));
    let response = ResponseBuilder::new()
        .description("A refusal or a failure")
        .content("application/problem+json", problem)
        .header("Retry-After", wait.build());
    operation.responses.responses.insert("default".into(), response.into());
    if operation.tags.iter().flatten().all(|tag| tag != "public") {
        operation.security = Some(vec![SecurityRequirement::new("token", [""; 0])]);
    }
    let is_signed = operation.security.is_some();
    let mut add = |name: &str, place, required, description: &str| {
        let parameter =
            ParameterBuilder::new().name(name).parameter_in(place).required(required).description(Some(description));
        operation.parameters.get_or_insert_default().push(parameter.schema(Some(String::schema())).build().into());
    };
    if path.ends_with(REST_OF_PATH) {
        add("path", ParameterIn::Path, Required::True, "A path on the grid. Its slashes may be escaped or not.");
    }
    if is_mutation && is_signed {
        let description =
            "Sent again with the same key within a day, the request takes effect once and gets its first answer.";
        add("Idempotency-Key", ParameterIn::Header, Required::False, description);
    }
}
