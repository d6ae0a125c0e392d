//! The protocols for calling a remote agent. Each protocol has its own module.

pub(crate) mod a2a;
mod adk;
mod charset;
mod cleanup;
mod declining;
mod discovery_cache;
mod endpoint;
mod events;
mod file_set;
mod filter;
mod http;
mod input_parts;
mod mcp;
mod openai;
mod prompt;
mod text_accumulator;

use std::sync::Arc;

use serde_json::Value;

use self::endpoint::AgentEndpoint;
use self::filter::FilteredCaller;
pub(crate) use self::input_parts::{is_sent, refused_part};
use crate::agent::{AgentSpec, Protocol};
use crate::dispatch::{AgentCaller, Call};
use crate::outbound::AgentClient;

/// An agent's description of itself. Fields that the user has set take precedence over these.
#[derive(Clone, Debug, Default)]
pub(crate) struct Discovery {
    pub name: Option<String>,
    pub description: Option<String>,
    pub examples: Vec<String>,
    /// Stored as [`AgentSpec::discovered`].
    pub metadata: Option<Value>,
}

/// Creates the caller for an agent, without any I/O. If discovery has not run for the agent yet,
/// the caller runs it during its first call.
pub(crate) fn caller(
    spec: &AgentSpec,
    client: &Arc<AgentClient>,
) -> Result<Arc<dyn AgentCaller>, String> {
    let endpoint = AgentEndpoint::new(spec, client)?;
    let shared = Arc::clone(&endpoint);
    let caller: Arc<dyn AgentCaller> = match spec.protocol {
        Protocol::Http => Arc::new(http::HttpAgent(shared)),
        Protocol::Openai => Arc::new(openai::OpenaiAgent(shared)),
        Protocol::A2a => Arc::new(a2a::A2aAgent::new(shared)),
        Protocol::Adk => Arc::new(adk::AdkAgent(shared)),
        Protocol::Mcp => Arc::new(mcp::McpAgent::new(shared)),
    };
    Ok(FilteredCaller::around(caller, &endpoint))
}

/// Deletes the session that a call's state names, if the protocol has a way to. Returns `None` if
/// that fails.
pub(crate) async fn delete_session(
    spec: &AgentSpec,
    client: Option<&Arc<AgentClient>>,
    call: Call,
) -> Option<()> {
    if spec.protocol != Protocol::Adk {
        return Some(());
    }
    let endpoint = AgentEndpoint::new(spec, client?).ok()?;
    adk::delete_session(&endpoint, &call).await
}

/// Whether agents of this protocol can describe themselves.
pub(crate) fn describes_itself(protocol: Protocol) -> bool {
    matches!(protocol, Protocol::A2a | Protocol::Mcp)
}

/// Fetches an agent's description of itself. The error says what was tried, and contains no
/// secrets. The caller is responsible for applying a timeout.
pub(crate) async fn discover(
    spec: &AgentSpec,
    client: &Arc<AgentClient>,
) -> Result<Discovery, String> {
    let endpoint = AgentEndpoint::new(spec, client)?;
    let result = match spec.protocol {
        Protocol::A2a => a2a::discover(&endpoint).await,
        // The server's URL is not known until a call supplies the variables.
        Protocol::Mcp if spec.has_url_variables() => Ok(Discovery::default()),
        Protocol::Mcp => mcp::discover(&endpoint).await,
        Protocol::Http | Protocol::Openai | Protocol::Adk => Ok(Discovery::default()),
    };
    let redactor = endpoint.upstream.redactor.for_answers();
    let clean = |text: &String| redactor.clean(text);
    match result {
        Ok(found) => Ok(Discovery {
            name: found.name.as_ref().map(clean),
            description: found.description.as_ref().map(clean),
            examples: found.examples.iter().map(clean).collect(),
            metadata: found.metadata,
        }),
        Err(error) if endpoint.may_need_call_headers(&error) => Ok(Discovery::default()),
        Err(error) => Err(endpoint.upstream.redactor.clean(&error.message)),
    }
}
