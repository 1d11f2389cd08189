//! MCP over Streamable HTTP. It keeps no sessions, so any replica can answer any request.

use std::sync::Arc;

use axum::Json;
use axum::body::Body;
use axum::extract::Request;
use axum::response::{IntoResponse, Response};
use axum::routing::{MethodRouter, any};
use chatdock::{Error, ErrorKind, Result};
use http::{HeaderValue, Method, StatusCode, header};
use rmcp::model::RequestId;
use rmcp::transport::streamable_http_server::session::never::NeverSessionManager;
use rmcp::transport::{StreamableHttpServerConfig, StreamableHttpService};
use serde_json::Value;
use tokio_util::task::TaskTracker;

use super::message::{Excerpt, build_error_response, parse_message};
use super::{DESCRIBE, Handler, PATH};
use crate::server::App;
use crate::server::body::{read_chunk, with_upload_timeout};
use crate::server::memory_budget::Reservation;
use crate::server::refusal::Refusal;

type Service = StreamableHttpService<Handler, NeverSessionManager>;

pub fn create_route(app: &Arc<App>) -> MethodRouter {
    let handler = Handler { app: Arc::clone(app), route: PATH, running: TaskTracker::new() };
    // Containers reach the server by any name. The token keeps web pages out, and so does their origin.
    let config = StreamableHttpServerConfig::default()
        .disable_allowed_hosts()
        .with_allowed_origins(
            ["localhost", "127.0.0.1", "[::1]"]
                .iter()
                .flat_map(|host| ["http", "https"].map(|scheme| format!("{scheme}://{host}:*"))),
        )
        .with_legacy_session_mode(false)
        .with_json_response(true)
        // `read_message` enforces the limit. Serializing the message again can make it longer.
        .with_max_request_body_bytes(usize::MAX);
    let service = Service::new(move || Ok(handler.clone()), Arc::new(NeverSessionManager::default()), config);
    let shared = Arc::new((Arc::clone(app), service));
    any(move |request: Request| async move { handle_request(&shared.0, &shared.1, request).await })
}

async fn handle_request(app: &App, service: &Service, request: Request) -> Response {
    if request.method() != Method::POST {
        return service.handle(request).await.map(Body::new);
    }
    let (mut head, body) = request.into_parts();
    let (message, reservation) = match read_message(app, body).await {
        Ok(accepted) => accepted,
        Err((error, id)) => {
            app.journal.begin(PATH).finish(Some(error.kind()));
            return build_rejection(error, id);
        }
    };
    // The describe tool moves its data into a blob at once. It must not hold the skills' memory while a model answers.
    let _reservation = reservation.filter(|_| message["params"]["name"] != DESCRIBE);
    // `rmcp` requires both types, although every response of this server is JSON.
    head.headers.insert(header::ACCEPT, HeaderValue::from_static("application/json, text/event-stream"));
    let request = Request::from_parts(head, Body::from(message.to_string()));
    drop(message);
    service.handle(request).await.map(Body::new)
}

/// It takes no permit, so pings are answered under any load. A tool call takes the permit of its own lane later.
async fn read_message(app: &App, mut body: Body) -> Result<(Value, Option<Reservation>), (Error, Option<RequestId>)> {
    let mut bytes = Vec::new();
    let error = match app.admission.skills.read_body(&mut body, &mut bytes).await {
        Ok(upload) => {
            let message = parse_message(&bytes).map_err(|error| (error, Excerpt::new(&bytes).find_id()))?;
            return Ok((message, upload.reservation));
        }
        Err(error) => error,
    };
    let excerpt = Excerpt::new(&bytes);
    drop(bytes);
    let id = match error.kind() {
        // The body stalled or the connection failed, so no more of it will arrive.
        ErrorKind::InvalidInput => excerpt.find_leading_id(),
        _ => with_upload_timeout(discard_until_id(body, excerpt)).await.ok().flatten(),
    };
    Err((error, id))
}

async fn discard_until_id(mut body: Body, mut excerpt: Excerpt) -> Result<Option<RequestId>> {
    loop {
        if let Some(id) = excerpt.find_leading_id() {
            return Ok(Some(id));
        }
        match read_chunk(&mut body).await? {
            Some(chunk) => excerpt.push_bytes(&chunk),
            None => return Ok(excerpt.find_id()),
        }
    }
}

/// The WeChat robot's client closes its session, for all chats, on an HTTP error. So a request whose id is known
/// fails inside HTTP 200.
fn build_rejection(error: Error, id: Option<RequestId>) -> Response {
    let status = match (&id, error.kind()) {
        (Some(_), _) => StatusCode::OK,
        (None, ErrorKind::InvalidInput) => StatusCode::BAD_REQUEST,
        (None, _) => return Refusal::from(error).into_response(),
    };
    (status, Json(build_error_response(&error, id))).into_response()
}
