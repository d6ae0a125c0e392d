//! Finds a tool in its server's tool list, and derives the metadata that is needed to call it.

use std::sync::Arc;

use rmcp::model::{ProtocolVersion, Tool};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::session::McpSession;
use super::tool;
use crate::agent::AgentSpec;
use crate::dispatch::protocol::Discovery;
use crate::dispatch::protocol::endpoint::AgentEndpoint;
use crate::dispatch::{Call, CallError};
use crate::outbound::without_query;

pub(super) const NEEDS_BODY: &str =
    r#"has no single string argument for the text; give a body such as {"query": "{{input}}"}"#;

/// How to call the tool. This is stored, so its field names must not change.
#[derive(Serialize, Deserialize)]
pub(super) struct ToolMetadata {
    pub revision: ProtocolVersion,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub text_argument: Option<String>,
    /// Whether some arguments must be repeated in headers, for which rmcp needs the tool list.
    pub mirrors_arguments: bool,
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
        let message = format!("gave no tool list; tried {what} at {url}: {error}");
        CallError { message, ..error }
    };
    let opened = McpSession::open(endpoint, None, call).await;
    let mut session = opened.map_err(|error| with_context("the MCP handshake", error))?;
    let tools = session
        .tools()
        .await
        .map_err(|e| with_context("tools/list", e))?;
    let Some(tool) = tools.iter().find(|tool| tool.name == name) else {
        let names: Vec<&str> = tools.iter().map(|tool| &*tool.name).collect();
        let names = endpoint.excerpt(&names.join(", "));
        return Err(CallError::new(format!(
            "has no tool {name:?}; its tools are [{names}]"
        )));
    };
    let metadata = ToolMetadata {
        revision: session.revision.clone(),
        text_argument: tool::text_argument(&tool.input_schema),
        mirrors_arguments: !session.revision.has_initialize()
            && json!(tool.input_schema)
                .to_string()
                .contains("\"x-mcp-header\""),
    };
    Ok((tool.clone(), metadata))
}

pub(in crate::dispatch::protocol) async fn discover(
    spec: &AgentSpec,
    endpoint: &Arc<AgentEndpoint>,
) -> Result<Discovery, CallError> {
    let (tool, metadata) =
        find_tool(endpoint, spec.tool.as_deref().unwrap_or_default(), None).await?;
    if spec.body.is_none() && metadata.text_argument.is_none() {
        let arguments = tool
            .input_schema
            .get("properties")
            .and_then(Value::as_object);
        let names: Vec<&str> = arguments
            .into_iter()
            .flatten()
            .map(|(name, _)| &**name)
            .collect();
        let name = &tool.name;
        let names = endpoint.excerpt(&names.join(", "));
        return Err(CallError::new(format!(
            "its tool {name}({names}) {NEEDS_BODY}"
        )));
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
