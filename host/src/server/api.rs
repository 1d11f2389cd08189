//! The HTTP API's routes. `docs/http-api.md` is its manual.

use std::borrow::Cow;
use std::convert::Infallible;
use std::future::ready;
use std::sync::{Arc, OnceLock};

use axum::body::Body;
use axum::response::{IntoResponse, Response};
use bytes::Bytes;
use chatdock::{
    Ask, Attachment, Context, Description, Error, ErrorKind, Media, Plugin, Processed, Reply, Request, Result, Token,
    World,
};
use futures::future::Either;
use futures::{StreamExt, stream};
use http::{StatusCode, header};
use hyper::body::Incoming;
use hyper::service::{Service, service_fn};
use hyper_util::service::TowerToHyperService;
use schemars::{JsonSchema, Schema, SchemaGenerator};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use super::admission::{Admission, Lane};
use super::body::build_json_body;
use super::calls::Link;
use super::memory_budget::Reservation;
use super::openapi::{Answer, Call, Input, Routes};
use super::refusal::Refusal;
use super::{App, mcp};

const HEALTH: &str = "/healthz";
const SKILL: &str = "/v1/skills/{name}";

/// Every route, behind the token. It is checked before routing, so no route can be added without it.
pub fn service(
    app: &Arc<App>,
    token: Token,
) -> impl Service<http::Request<Incoming>, Response = Response, Error = Infallible, Future: Send> + Clone + Send + use<>
{
    let (router, journal, token) = (TowerToHyperService::new(router(app)), Arc::clone(&app.journal), Arc::new(token));
    service_fn(move |request: http::Request<Incoming>| {
        let presented = request.headers().get(header::AUTHORIZATION);
        if presented.is_some_and(|value| token.admits(value.as_bytes())) || request.uri().path() == HEALTH {
            return Either::Left(router.call(request));
        }
        journal.begin("unauthorized").finish(Some(ErrorKind::Denied));
        let message = "the token is missing or wrong; send the header `Authorization: Bearer <token>`";
        Either::Right(ready(Ok(Refusal::new(StatusCode::UNAUTHORIZED, ErrorKind::Denied, message).into_response())))
    })
}

fn router(app: &Arc<App>) -> axum::Router {
    let mut routes = Routes::new(app);
    routes.post(("process", "/v1/process", "Turn a message's attachments into text"), process);
    routes.post(("resolve", "/v1/resolve", "Fetch one attachment"), resolve);
    routes.post(("describe", "/v1/describe", "Describe what is at a URL"), describe);
    routes.post(("run_skill", SKILL, "Run a skill for one chat"), run_skill)["parameters"] =
        json!([{"name": "name", "in": "path", "required": true, "schema": {"type": "string"}}]);
    routes.get(("list_plugins", "/v1/plugins", "List the plugins, and all that each may do"), list_plugins);
    routes.get(("metrics", "/metrics", "Metrics, for Prometheus"), metrics);
    routes.get(("health", HEALTH, "Whether the server is up"), |_| Ok(Health { status: "ok" }))["security"] = json!([]);

    // The document lists its own route, so it is finished after that is added.
    let document = Arc::new(OnceLock::<Value>::new());
    let finished = Arc::clone(&document);
    routes.get(("openapi", "/openapi.json", "This document"), move |app| {
        let mut document = finished.get().cloned().unwrap_or_default();
        let skills = app.skills().map(|skill| skill.name().to_owned()).collect();
        document["paths"][SKILL]["post"]["parameters"][0]["schema"]["enum"] = skills;
        Ok(document)
    });
    document.get_or_init(|| routes.openapi());

    let refuse = |status, kind, message| move || ready(Refusal::new(status, kind, message));
    let mcp_route = mcp::streamable_http::create_route(app);
    (routes.router.route(mcp::PATH, mcp_route.clone()).route(&format!("{}/", mcp::PATH), mcp_route))
        .fallback(refuse(StatusCode::NOT_FOUND, ErrorKind::NotFound, "there is no such route; see /openapi.json"))
        .method_not_allowed_fallback(refuse(
            StatusCode::METHOD_NOT_ALLOWED,
            ErrorKind::Unsupported,
            "this route takes another method; see /openapi.json",
        ))
        .with_state(())
}

async fn process(
    Call { app, record, deadline, reservation, .. }: Call,
    request: Request,
) -> Result<Reserved<Processed>> {
    let processed = app.host.process(request, &record.pipeline_options(deadline)).await;
    record.count_attachments(&processed);
    Ok(Reserved(processed, reservation))
}

async fn resolve(Call { app, record, deadline, reservation, .. }: Call, attachment: Attachment) -> Result<Resolved> {
    let media = app.host.resolve(attachment, None, &record.pipeline_options(deadline)).await;
    drop(reservation);
    media.map(Resolved).inspect_err(|error| record.record_failure(error))
}

async fn describe(Call { app, record, deadline, reservation, .. }: Call, link: Link) -> Result<Description> {
    app.describe(&record, link, &record.pipeline_options(deadline), reservation).await
}

async fn run_skill(Call { app, record, uri, reservation: _reservation, .. }: Call, call: SkillCall) -> Result<Reply> {
    let name = uri.path().rsplit('/').next().unwrap_or_default();
    let skill = app.host.plugin(&percent_encoding::percent_decode_str(name).decode_utf8_lossy())?;
    let arguments = call.arguments.unwrap_or_else(|| json!({}));
    app.run_skill(&record, &skill, &arguments, &call.context.unwrap_or_default()).await
}

fn list_plugins(app: &App) -> Result<Plugins> {
    Ok(Plugins { plugins: app.host.plugins().iter().map(Listing::of).collect() })
}

fn metrics(app: &App) -> Result<Exposition> {
    app.journal.metrics.text().map(Exposition).map_err(|cause| Error::new(ErrorKind::Failed, cause.to_string()))
}

impl Input for Request {
    fn parse_json(json: &str) -> Result<Self> {
        Self::from_json(json.as_bytes())
    }
}

impl Input for Attachment {}

impl Input for Link {}

impl Input for SkillCall {
    fn select_lane(admission: &Admission) -> &Lane {
        &admission.skills
    }
}

/// A response that may return its request's inline attachments, with the memory that was reserved for them.
struct Reserved<T>(T, Option<Reservation>);

impl<T: JsonSchema> JsonSchema for Reserved<T> {
    fn inline_schema() -> bool {
        true
    }

    fn schema_name() -> Cow<'static, str> {
        T::schema_name()
    }

    fn json_schema(generator: &mut SchemaGenerator) -> Schema {
        generator.subschema_for::<T>()
    }
}

impl<T: Serialize + JsonSchema> Answer for Reserved<T> {
    fn into_body(self) -> Result<Body> {
        build_json_body(&self.0, self.1)
    }
}

/// One call of a skill.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct SkillCall {
    /// What the model wrote. `/v1/plugins` has each skill's schema.
    #[schemars(with = "Option<Map<String, Value>>")]
    arguments: Option<Value>,
    /// What the platform knows. Never let the model write it.
    context: Option<Context>,
}

/// The server is up.
#[derive(Serialize, JsonSchema)]
struct Health {
    status: &'static str,
}

/// The plugins, in order of name.
#[derive(Serialize, JsonSchema)]
struct Plugins {
    plugins: Vec<Listing>,
}

/// One plugin.
#[derive(Serialize, JsonSchema)]
struct Listing {
    name: String,
    version: String,
    world: World,
    description: String,
    /// The hash of its file, in hexadecimal.
    sha256: String,
    /// The channels that a resolver serves.
    channels: Vec<String>,
    /// The types that a describer serves.
    media_types: Vec<String>,
    /// The JSON Schema of a skill's arguments.
    arguments: Option<Map<String, Value>>,
    /// All that it may do.
    asks: Vec<Ask>,
}

impl Listing {
    fn of(plugin: &Plugin) -> Self {
        let manifest = plugin.manifest();
        Self {
            name: manifest.name.clone(),
            version: manifest.version.clone(),
            world: manifest.world,
            description: manifest.description.clone(),
            sha256: plugin.file().sha256(),
            channels: manifest.channels.clone(),
            media_types: manifest.media_types.clone(),
            arguments: (manifest.world == World::Skill).then(|| manifest.arguments_schema().clone()),
            asks: manifest.asks(),
        }
    }
}

/// Prometheus's text format.
#[derive(JsonSchema)]
struct Exposition(String);

impl Answer for Exposition {
    const MEDIA_TYPE: &str = prometheus::TEXT_FORMAT;

    fn into_body(self) -> Result<Body> {
        Ok(self.0.into())
    }
}

/// An attachment's bytes.
#[derive(JsonSchema)]
struct Resolved(#[schemars(with = "DataUrl<'static>")] Media);

/// Bytes, and their type.
#[derive(Serialize, JsonSchema)]
struct DataUrl<'a> {
    /// The type that the bytes show.
    mime_type: &'a str,
    /// A data: URL, which holds no credential and never expires.
    url: &'a str,
}

/// The bytes may be on disk, and are sent from there: a short request can ask for a very long answer.
impl Answer for Resolved {
    fn into_body(self) -> Result<Body> {
        const END: &str = "\"}";
        let Media { content, mime_type, .. } = self.0;
        let empty = json!(DataUrl { mime_type, url: &format!("data:{mime_type};base64,") }).to_string();
        let piece = |text: &str| stream::once(ready(Ok(Bytes::from(text.to_owned()))));
        Ok(Body::from_stream(piece(empty.trim_end_matches(END)).chain(content.base64_chunks()).chain(piece(END))))
    }
}
