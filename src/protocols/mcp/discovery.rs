//! Finds a tool in its server's tool list, and derives the metadata that is needed to call it.

use std::sync::Arc;

use rmcp::model::{ProtocolVersion, Tool};
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::session::McpSession;
use super::tool::ToolArguments;
use crate::agent::AgentSpec;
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
        let advice = self.advice.as_deref();
        Err(advice
            .unwrap_or("its tool cannot take a sentence alone; give a body")
            .to_owned())
    }
}

pub(super) async fn find_tool(
    endpoint: &Arc<AgentEndpoint>,
    name: &str,
    call: Option<&Call>,
) -> Result<(Tool, ToolMetadata), CallError> {
    let with_context = |what: &str, error: CallError| {
        let url = endpoint
            .redactor
            .clean(&without_query(endpoint.sample_url()));
        error.reworded(|cause| format!("gave no tool list; tried {what} at {url}: {cause}"))
    };
    let opened = McpSession::open(endpoint, None, call).await;
    let mut session = opened.map_err(|error| with_context("the MCP handshake", error))?;
    let tools = session
        .tools()
        .await
        .map_err(|e| with_context("tools/list", e))?;
    let Some(tool) = tools.get(name) else {
        let names: Vec<&str> = tools.keys().map(String::as_str).collect();
        let names = endpoint.excerpt(&names.join(", "));
        return Err(CallError::new(format!(
            "has no tool {name:?}; its tools are [{names}]"
        )));
    };
    let arguments = ToolArguments::of(&tool.input_schema);
    let metadata = ToolMetadata {
        revision: session.revision.clone(),
        text_argument: arguments.text_argument().map(String::from),
        has_no_arguments: arguments.is_empty(),
        advice: Some(endpoint.excerpt(&arguments.advice(name))),
        mirrors_arguments: !session.revision.has_initialize()
            && json!(tool.input_schema)
                .to_string()
                .contains("\"x-mcp-header\""),
    };
    Ok((tool.clone(), metadata))
}

pub(in crate::protocols) async fn discover(
    spec: &AgentSpec,
    endpoint: &Arc<AgentEndpoint>,
) -> Result<Discovery, CallError> {
    let (tool, metadata) =
        find_tool(endpoint, spec.tool.as_deref().unwrap_or_default(), None).await?;
    if spec.body.is_none() {
        metadata.check_without_body().map_err(CallError::new)?;
    }
    Ok(Discovery {
        name: Some(tool.name.into()),
        description: tool
            .description
            .map(|text| text.trim().to_owned())
            .or(tool.title),
        examples: Vec::new(),
        metadata: Some(json!(metadata)),
    })
}
