//! A failure as HTTP says it: a status, and `{"error": {"kind", "message"}}`.

use axum::Json;
use axum::response::{IntoResponse, Response};
use chatdock::{Error, ErrorKind};
use http::{HeaderValue, StatusCode, header};
use schemars::JsonSchema;
use serde::Serialize;

/// Each status that a call can fail with, what it means, and the kinds of error that get it.
pub const STATUSES: [(StatusCode, &str, &[ErrorKind]); 10] = {
    use ErrorKind::*;
    [
        (StatusCode::BAD_REQUEST, "The body or the arguments are wrong", &[InvalidInput]),
        (StatusCode::FORBIDDEN, "The host or a service refused what the plugin tried", &[Denied]),
        (StatusCode::NOT_FOUND, "There is no such skill, or it found nothing", &[NotFound, UnknownPlugin]),
        (StatusCode::PAYLOAD_TOO_LARGE, "A limit on size or count was passed", &[TooLarge]),
        (StatusCode::UNPROCESSABLE_ENTITY, "The plugin could not do it", &[Unsupported, Failed]),
        (StatusCode::FAILED_DEPENDENCY, "The context or a setting is missing", &[NotConfigured]),
        (
            StatusCode::INTERNAL_SERVER_ERROR,
            "The plugin crashed or cannot run",
            &[Stopped, InvalidPlugin, InvalidConfig],
        ),
        (StatusCode::BAD_GATEWAY, "A service or the database could not be reached", &[Unavailable]),
        (StatusCode::SERVICE_UNAVAILABLE, "The server is full, and did not run the plugin", &[Busy]),
        (StatusCode::GATEWAY_TIMEOUT, "Time ran out", &[Timeout]),
    ]
};

/// Why a request failed.
#[derive(Serialize, JsonSchema)]
pub struct Refusal {
    #[serde(skip)]
    status: StatusCode,
    pub error: Error,
}

impl Refusal {
    /// For the failures of HTTP itself, whose status does not follow from their kind.
    pub fn new(status: StatusCode, kind: ErrorKind, message: &str) -> Self {
        Self { status, error: Error::new(kind, message) }
    }
}

impl From<Error> for Refusal {
    fn from(error: Error) -> Self {
        let listed = STATUSES.iter().find(|(.., kinds)| kinds.contains(&error.kind()));
        Self { status: listed.map_or(StatusCode::INTERNAL_SERVER_ERROR, |&(status, ..)| status), error }
    }
}

impl IntoResponse for Refusal {
    fn into_response(self) -> Response {
        let advice = match self.status {
            StatusCode::UNAUTHORIZED => Some([(header::WWW_AUTHENTICATE, HeaderValue::from_static("Bearer"))]),
            StatusCode::SERVICE_UNAVAILABLE => Some([(header::RETRY_AFTER, HeaderValue::from_static("1"))]),
            _ => None,
        };
        (self.status, advice, Json(self)).into_response()
    }
}
