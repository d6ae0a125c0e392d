//! Finds a tool in its server's tool list, and derives the metadata that is needed to call it.

use std::sync::Arc;

use rmcp::model::{ProtocolVersion, Tool};
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::session::McpSession;
use super::tool::ToolArguments;
use crate::dispatch::{Call, CallError};
use crate::outbound::without_query;
use crate::protocols::Discovery;
use crate::protocols::endpoint::AgentEndpoint;

/// How to call the tool. This is stored, so its field names must not change.
#[derive(Serialize, Deserialize)]
pub(super) struct ToolMetadata {
    pub revision: ProtocolVersion,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub text_argument: Option<String>,
    /// Whether some arguments must be repeated in headers, for which rmcp needs the tool list.
    pub mirrors_arguments: bool,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    has_no_arguments: bool,
    /// The error message that suggests a `body`. It is not stored, because discovery rejects an
    /// agent that needs a body and has none.
    #[serde(skip)]
    advice: Option<String>,
}

impl ToolMetadata {
    /// Checks that the tool can be called by an agent that has no `body`.
    pub(super) fn check_without_body(&self) -> Result<(), String> {
        if self.text_argument.is_some() || self.has_no_arguments {
            return Ok(());
        }
        let general = || "its tool cannot take a sentence alone; give a body".to_owned();
        Err(self.advice.clone().unwrap_or_else(general))
    }
}

pub(super) async fn find_tool(
    endpoint: &Arc<AgentEndpoint>,
    call: Option<&Call>,
) -> Result<(Tool, ToolMetadata), CallError> {
    let name = endpoint.spec.tool.as_deref().unwrap_or_default();
    let with_context = |what: &str, error: CallError| {
        let url = without_query(endpoint.sample_url());
        let url = endpoint.upstream.redactor.clean(&url);
        error.reworded(|cause| format!("gave no tool list; tried {what} at {url}: {cause}"))
    };
    let opened = McpSession::open(endpoint, None, call).await;
    let mut session = opened.map_err(|error| with_context("the MCP handshake", error))?;
    let tools = session.tools().await;
    let tools = tools.map_err(|error| with_context("tools/list", error))?;
    let Some(tool) = tools.get(name) else {
        let names: Vec<&str> = tools.keys().map(String::as_str).collect();
        let names = endpoint.excerpt(&names.join(", "));
        let message = format!("has no tool {name:?}; its tools are [{names}]");
        return Err(CallError::new(message));
    };
    let arguments = ToolArguments::of(&tool.input_schema);
    let schema = json!(tool.input_schema).to_string();
    let metadata = ToolMetadata {
        revision: session.revision.clone(),
        text_argument: arguments.text_argument().map(String::from),
        has_no_arguments: arguments.is_empty(),
        advice: Some(endpoint.excerpt(&arguments.advice(name))),
        mirrors_arguments: !session.revision.has_initialize()
            && schema.contains("\"x-mcp-header\""),
    };
    Ok((tool.clone(), metadata))
}

pub(in crate::protocols) async fn discover(
    endpoint: &Arc<AgentEndpoint>,
) -> Result<Discovery, CallError> {
    let (tool, metadata) = find_tool(endpoint, None).await?;
    if endpoint.spec.body.is_none() {
        metadata.check_without_body().map_err(CallError::new)?;
    }
    let description = tool.description.map(|text| text.trim().to_owned());
    Ok(Discovery {
        name: Some(tool.name.into()),
        description: description.or(tool.title),
        examples: Vec::new(),
        metadata: Some(json!(metadata)),
    })
}
