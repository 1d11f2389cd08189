//! Builds the router and its OpenAPI document together, from the handlers' own types, so they cannot differ.

use std::sync::Arc;
use std::time::Instant;

use axum::Router;
use axum::body::Body;
use axum::extract::Request;
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post};
use chatdock::{Error, Result};
use http::{HeaderValue, StatusCode, Uri, header};
use schemars::generate::SchemaSettings;
use schemars::{JsonSchema, SchemaGenerator};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::{Map, Value, json};

use super::App;
use super::admission::{Admission, Lane, Upload};
use super::body::{build_json_body, parse_json};
use super::journal::Record;
use super::memory_budget::Reservation;
use super::refusal::{Refusal, STATUSES};

const JSON: &str = "application/json";

/// What a handler is given beside its input.
pub struct Call {
    pub app: Arc<App>,
    pub record: Arc<Record>,
    pub uri: Uri,
    /// `limits.call_seconds` after the request arrived, not counting the upload of its body.
    pub deadline: Instant,
    /// The memory of a large body. The handler keeps it for as long as it holds the input.
    pub reservation: Option<Reservation>,
}

/// What a handler takes: a JSON object.
pub trait Input: DeserializeOwned + JsonSchema + Send {
    fn select_lane(admission: &Admission) -> &Lane {
        &admission.messages
    }

    fn parse_json(json: &str) -> Result<Self> {
        chatdock::json::parse_request(json.as_bytes())
    }
}

/// What a handler answers: JSON, unless the type says otherwise.
pub trait Answer: JsonSchema + Sized {
    const MEDIA_TYPE: &str = JSON;

    fn into_body(self) -> Result<Body>;

    fn respond(self) -> Result<Response> {
        let mut response = Response::new(self.into_body()?);
        response.headers_mut().insert(header::CONTENT_TYPE, HeaderValue::from_static(Self::MEDIA_TYPE));
        Ok(response)
    }
}

impl<T: Serialize + JsonSchema> Answer for T {
    fn into_body(self) -> Result<Body> {
        build_json_body(&self, None)
    }
}

pub struct Routes {
    pub router: Router,
    app: Arc<App>,
    paths: Map<String, Value>,
    inputs: SchemaGenerator,
    outputs: SchemaGenerator,
}

impl Routes {
    pub fn new(app: &Arc<App>) -> Self {
        let settings = SchemaSettings::draft2020_12().with(|it| it.definitions_path = "/components/schemas".into());
        let (inputs, outputs) = (settings.clone().for_deserialize().into(), settings.for_serialize().into());
        Self { router: Router::new(), app: Arc::clone(app), paths: Map::new(), inputs, outputs }
    }

    /// Adds a route that only looks at the server. It needs no permit, so it answers under any load.
    pub fn get<O: Answer>(
        &mut self,
        (id, path, summary): (&str, &str, &str),
        handler: impl Fn(&App) -> Result<O> + Clone + Send + Sync + 'static,
    ) -> &mut Value {
        let app = Arc::clone(&self.app);
        let answer = move || handler(&app).and_then(O::respond).map_err(Refusal::from);
        self.router = std::mem::take(&mut self.router).route(path, get(move || std::future::ready(answer())));
        self.document::<O>("get", id, path, summary)
    }

    /// Adds a route that takes a JSON body, and runs plugins.
    pub fn post<I, O, F>(
        &mut self,
        (id, path, summary): (&str, &'static str, &str),
        handler: impl Fn(Call, I) -> F + Clone + Send + Sync + 'static,
    ) -> &mut Value
    where
        I: Input,
        O: Answer,
        F: Future<Output = Result<O>> + Send,
    {
        let app = Arc::clone(&self.app);
        let route = move |request: Request| async move {
            let (record, (head, mut body)) = (app.journal.begin(path), request.into_parts());
            let answer = async {
                let (lane, arrived, mut bytes) = (I::select_lane(&app.admission), Instant::now(), Vec::new());
                let _permit = lane.acquire_permit().await?;
                let Upload { reservation, transfer_time } = lane.read_body(&mut body, &mut bytes).await?;
                let input = parse_json(&bytes, I::parse_json)?;
                drop(bytes);
                let deadline = arrived + transfer_time + app.host.config().limits().call_time();
                let call =
                    Call { app: Arc::clone(&app), record: Arc::clone(&record), uri: head.uri, deadline, reservation };
                handler(call, input).await?.respond()
            };
            let answer = answer.await;
            record.finish(answer.as_ref().err().map(Error::kind));
            answer.unwrap_or_else(|error| Refusal::from(error).into_response())
        };
        self.router = std::mem::take(&mut self.router).route(path, post(route));

        let body = json!({"required": true, "content": {JSON: {"schema": self.inputs.subschema_for::<I>()}}});
        let failures = STATUSES.map(|(status, meaning, _)| (status, self.failure(status, meaning)));
        let operation = self.document::<O>("post", id, path, summary);
        operation["requestBody"] = body;
        failures.into_iter().for_each(|(status, failure)| operation["responses"][status.as_str()] = failure);
        operation
    }

    /// The document, for the routes so far.
    pub fn openapi(&self) -> Value {
        let mut schemas = self.inputs.definitions().clone();
        schemas.extend(self.outputs.definitions().clone());
        json!({
            "openapi": "3.1.0",
            "info": {
                "title": "chatdock",
                "version": env!("CARGO_PKG_VERSION"),
                "description": concat!(env!("CARGO_PKG_DESCRIPTION"), ". The same token opens MCP at /mcp."),
            },
            "security": [{"token": []}],
            "paths": self.paths,
            "components": {"schemas": schemas, "securitySchemes": {"token": {"type": "http", "scheme": "bearer"}}},
        })
    }

    fn document<O: Answer>(&mut self, method: &str, id: &str, path: &str, summary: &str) -> &mut Value {
        let success =
            json!({"description": "Done", "content": {O::MEDIA_TYPE: {"schema": self.outputs.subschema_for::<O>()}}});
        let stranger = self.failure(StatusCode::UNAUTHORIZED, "The token is missing or wrong");
        let operation = &mut self.paths.entry(path).or_insert(Value::Null)[method];
        *operation = json!({"operationId": id, "summary": summary, "responses": {"200": success, "401": stranger}});
        operation
    }

    fn failure(&mut self, status: StatusCode, meaning: &str) -> Value {
        let schema = self.outputs.subschema_for::<Refusal>();
        let mut failure = json!({"description": meaning, "content": {JSON: {"schema": schema}}});
        if status == StatusCode::SERVICE_UNAVAILABLE {
            failure["headers"] = json!({"Retry-After": {"required": true, "schema": {"type": "integer"}}});
        }
        failure
    }
}
