//! Every error is a problem document.

use axum::Json;
use axum::http::{HeaderValue, StatusCode, header};
use axum::response::{IntoResponse, Response};
use wasmill_api::ProblemDocument;
use wasmill_model::{Problem, Reason};

pub struct Refused(pub StatusCode, pub Problem);

impl<T: Into<Problem>> From<T> for Refused {
    fn from(problem: T) -> Refused {
        let problem = problem.into();
        let status = match problem.reason {
            Reason::Invalid => StatusCode::BAD_REQUEST,
            Reason::Unauthenticated => StatusCode::UNAUTHORIZED,
            Reason::Forbidden => StatusCode::FORBIDDEN,
            Reason::NotFound => StatusCode::NOT_FOUND,
            Reason::Exists | Reason::Conflict => StatusCode::CONFLICT,
            Reason::TooLarge | Reason::Quota => StatusCode::PAYLOAD_TOO_LARGE,
            Reason::BadRange => StatusCode::RANGE_NOT_SATISFIABLE,
            Reason::Full => StatusCode::INSUFFICIENT_STORAGE,
            Reason::Unavailable => StatusCode::SERVICE_UNAVAILABLE,
            Reason::Damaged | Reason::Internal => StatusCode::INTERNAL_SERVER_ERROR,
        };
        Refused(status, problem)
    }
}

impl IntoResponse for Refused {
    fn into_response(self) -> Response {
        let Refused(status, Problem { reason, detail }) = self;
        if matches!(reason, Reason::Internal | Reason::Damaged) {
            tracing::error!("a request failed: {detail:?}");
        }
        let title = status.canonical_reason().unwrap_or_default().into();
        let mut response =
            (status, Json(ProblemDocument { title, status: status.as_u16(), reason, detail })).into_response();
        let mut add = |name, value| response.headers_mut().insert(name, HeaderValue::from_static(value));
        add(header::CONTENT_TYPE, "application/problem+json");
        match reason {
            Reason::Unauthenticated => add(header::WWW_AUTHENTICATE, "Bearer"),
            Reason::Unavailable => add(header::RETRY_AFTER, "1"),
            _ => None,
        };
        response
    }
}
