//! Every error is a problem document.

use axum::Json;
use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};
use wasmill_api::ProblemDocument;
use wasmill_model::{Problem, Reason};

use crate::guard::Unrecorded;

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
            Reason::Budget | Reason::TooMany => StatusCode::TOO_MANY_REQUESTS,
            Reason::BadRange => StatusCode::RANGE_NOT_SATISFIABLE,
            Reason::Full => StatusCode::INSUFFICIENT_STORAGE,
            Reason::Unavailable => StatusCode::SERVICE_UNAVAILABLE,
            Reason::Damaged | Reason::Internal => StatusCode::INTERNAL_SERVER_ERROR,
        };
        Refused(status, problem)
    }
}

impl Refused {
    /// The answer, to a refusal that is in the audit log already.
    pub fn recorded(self) -> Response {
        let mut response = self.into_response();
        response.extensions_mut().remove::<Unrecorded>();
        response
    }

    /// Gives any answer the status and the headers that go with this.
    pub fn dress(self, answer: impl IntoResponse) -> Response {
        let (Refused(status, problem), mut response) = (self, answer.into_response());
        if matches!(problem.reason, Reason::Internal | Reason::Damaged) {
            tracing::error!("a request failed: {:?}", problem.detail);
        }
        let wait = problem.retry_after.or((problem.reason == Reason::Unavailable).then_some(1));
        response.headers_mut().extend(wait.map(|seconds| (header::RETRY_AFTER, seconds.into())));
        *response.status_mut() = status;
        response.extensions_mut().insert(Unrecorded(problem));
        response
    }
}

impl IntoResponse for Refused {
    fn into_response(self) -> Response {
        let Refused(status, Problem { reason, ref detail, retry_after }) = self;
        let (title, detail) = (status.canonical_reason().unwrap_or_default().into(), detail.clone());
        let challenge = (reason == Reason::Unauthenticated).then_some([(header::WWW_AUTHENTICATE, "Bearer")]);
        let document = ProblemDocument { title, status: status.as_u16(), reason, detail, retry_after };
        self.dress((challenge, [(header::CONTENT_TYPE, "application/problem+json")], Json(document)))
    }
}
