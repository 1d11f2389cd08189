//! MCP: each skill is a tool and its SKILL.md a resource, and one more tool describes an attachment.
//! No other module names `rmcp`.

mod message;
pub mod stdio;
pub mod streamable_http;

use std::sync::Arc;
use std::time::Instant;

use chatdock::{Context, Error, ErrorKind, Plugin, wechat_robot};
use rmcp::handler::server::common::reject_cursor;
use rmcp::model::{
    CallToolRequestParams, CallToolResponse, CallToolResult, ContentBlock, Implementation, JsonObject,
    ListResourcesResult, ListToolsResult, PaginatedRequestParams, ReadResourceRequestParams, ReadResourceResponse,
    ReadResourceResult, Resource, ResourceContents, ServerCapabilities, ServerConfig, Tool, ToolAnnotations,
};
use rmcp::service::RequestContext;
use rmcp::{ErrorData, RoleServer, ServerHandler};
use serde_json::{Value, json};
use tokio_util::task::TaskTracker;

use super::App;
use super::calls::Link;
use super::journal::Record;

pub const PATH: &str = "/mcp";

/// No skill's name has an underscore, so none can take this one.
const DESCRIBE: &str = "describe_attachment";
const MARKDOWN: &str = "text/markdown";
const INSTRUCTIONS: &str = "Each tool acts for the current chat, which the platform names. The resource \
    skill://<tool>/SKILL.md says when and how to use a tool. Where it shows a script, call the tool instead, \
    with the script's flags as arguments.";

#[derive(Clone)]
struct Handler {
    app: Arc<App>,
    /// What the log calls this door.
    route: &'static str,
    running: TaskTracker,
}

impl ServerHandler for Handler {
    fn get_info(&self) -> ServerConfig {
        ServerConfig::new(ServerCapabilities::builder().enable_tools().enable_resources().build())
            .with_server_info(Implementation::new("chatdock", env!("CARGO_PKG_VERSION")))
            .with_instructions(INSTRUCTIONS)
    }

    async fn list_tools(
        &self,
        page: Option<PaginatedRequestParams>,
        _: RequestContext<RoleServer>,
    ) -> Result<ListToolsResult, ErrorData> {
        reject_cursor(page.as_ref())?;
        let skills = self.app.skills().map(|skill| skill_tool(&skill));
        Ok(ListToolsResult::with_all_items(skills.chain([describe_tool()]).collect()))
    }

    async fn call_tool(
        &self,
        request: CallToolRequestParams,
        context: RequestContext<RoleServer>,
    ) -> Result<CallToolResponse, ErrorData> {
        let (_running, record) = (self.running.token(), self.app.journal.begin(self.route));
        let call = self.call(&record, &request.name, request.arguments.unwrap_or_default().into(), &context.meta);
        let result = context.ct.run_until_cancelled(call).await;
        let result = result.ok_or_else(|| ErrorData::internal_error("the call was cancelled", None))?;
        record.finish(result.as_ref().err().map(Error::kind));
        match result {
            Ok(result) => Ok(result.into()),
            Err(error) if error.kind() == ErrorKind::UnknownPlugin => {
                Err(ErrorData::invalid_params(error.to_string(), None))
            }
            // As a result, so that the model reads it and can mend its arguments.
            Err(error) => Ok(CallToolResult::error(vec![ContentBlock::text(error.message())]).into()),
        }
    }

    async fn list_resources(
        &self,
        page: Option<PaginatedRequestParams>,
        _: RequestContext<RoleServer>,
    ) -> Result<ListResourcesResult, ErrorData> {
        reject_cursor(page.as_ref())?;
        let resources = self.app.skills().map(|skill| {
            let resource = Resource::new(skill_uri(&skill), skill.name());
            resource.with_description(&skill.manifest().description).with_mime_type(MARKDOWN)
        });
        Ok(ListResourcesResult::with_all_items(resources.collect()))
    }

    async fn read_resource(
        &self,
        ReadResourceRequestParams { uri, .. }: ReadResourceRequestParams,
        _: RequestContext<RoleServer>,
    ) -> Result<ReadResourceResponse, ErrorData> {
        let Some(skill) = self.app.skills().find(|skill| skill_uri(skill) == uri) else {
            return Err(ErrorData::resource_not_found("there is no such resource", Some(json!({ "uri": uri }))));
        };
        let contents = ResourceContents::text(chatdock::export::skill_md(skill.file()), uri).with_mime_type(MARKDOWN);
        Ok(ReadResourceResult::new(vec![contents]).into())
    }
}

impl Handler {
    /// The model writes `arguments`, and its client `meta`. Only the second can name a chat.
    async fn call(
        &self,
        record: &Arc<Record>,
        tool: &str,
        arguments: Value,
        meta: &JsonObject,
    ) -> chatdock::Result<CallToolResult> {
        if tool == DESCRIBE {
            let link = serde_json::from_value(arguments)
                .map_err(|cause| Error::new(ErrorKind::InvalidInput, format!("invalid arguments: {cause}")))?;
            let options = record.pipeline_options(Instant::now() + self.app.host.config().limits().call_time());
            let _permit = self.app.admission.messages.acquire_permit().await?;
            let description = self.app.describe(record, link, &options, None).await?;
            return Ok(CallToolResult::success(vec![ContentBlock::text(description.text)]));
        }
        wechat_robot::check_mcp_robot_code(self.app.host.config(), meta)?;
        let (skill, robot) = (self.app.host.plugin(tool)?, wechat_robot::mcp_context(meta)?);
        let context = Context::from_keys(meta, "chatdock/conversation", "chatdock/sender")?;
        let context = robot.as_ref().map_or_else(|| context.clone(), |robot| robot.or(&context));
        let _permit = self.app.admission.skills.acquire_permit().await?;
        let reply = self.app.run_skill(record, &skill, &arguments, &context).await?;

        let mut result = CallToolResult::success(vec![ContentBlock::text(&reply.text)]);
        result.structured_content =
            if robot.is_some() { wechat_robot::mcp_structured_content(&reply) } else { Some(json!(reply)) };
        Ok(result)
    }
}

fn skill_uri(skill: &Plugin) -> String {
    format!("skill://{}/SKILL.md", skill.name())
}

fn skill_tool(skill: &Plugin) -> Tool {
    let manifest = skill.manifest();
    Tool::new(manifest.name.clone(), manifest.description.clone(), manifest.arguments_schema().clone())
}

fn describe_tool() -> Tool {
    let purpose = "Says what is in a picture, a video, a voice note or a document, given its public URL.";
    let tool = Tool::new(DESCRIBE, purpose, JsonObject::new()).with_input_schema::<Link>();
    tool.with_annotations(ToolAnnotations::new().read_only(true).open_world(true))
}
