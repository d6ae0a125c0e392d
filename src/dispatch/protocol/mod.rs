//! The ways to talk to a remote agent, one module each.

mod a2a;
mod adk;
mod briefing;
mod endpoint;
mod events;
mod facts;
mod farewell;
mod http;
mod mcp;
mod openai;
mod passages;

use std::sync::Arc;

use serde_json::Value;

use self::endpoint::Endpoint;
use super::AgentCaller;
use crate::agent::{AgentSpec, Protocol};
use crate::outbound::AgentClient;

/// What an agent says about itself. Fields that the user gave win over these.
#[derive(Clone, Debug, Default)]
pub(crate) struct Discovery {
    pub name: Option<String>,
    pub description: Option<String>,
    pub examples: Vec<String>,
    /// Kept as [`AgentSpec::discovered`]. It must hold no null: the store drops those.
    pub metadata: Option<Value>,
}

/// Makes the caller for an agent, without any I/O. If nothing was discovered about the agent
/// yet, the caller finds out on its first call.
pub(crate) fn caller(
    spec: &AgentSpec,
    client: &Arc<AgentClient>,
) -> Result<Arc<dyn AgentCaller>, String> {
    let endpoint = Endpoint::new(spec, client)?;
    Ok(match spec.protocol {
        Protocol::Http => Arc::new(http::HttpAgent::new(spec, endpoint)?),
        Protocol::Openai => Arc::new(openai::OpenaiAgent::new(spec, endpoint)),
        Protocol::A2a => Arc::new(a2a::A2aAgent::new(spec, endpoint)),
        Protocol::Adk => Arc::new(adk::AdkAgent::new(spec, endpoint)),
        Protocol::Mcp => Arc::new(mcp::McpAgent::new(spec, endpoint)?),
    })
}

/// Whether agents of this protocol can describe themselves.
pub(crate) fn describes_itself(protocol: Protocol) -> bool {
    matches!(protocol, Protocol::A2a | Protocol::Mcp)
}

/// Asks an agent about itself. The error says what was tried, and holds no secret. The caller
/// bounds the time.
pub(crate) async fn discover(
    spec: &AgentSpec,
    client: &Arc<AgentClient>,
) -> Result<Discovery, String> {
    let endpoint = Arc::new(Endpoint::new(spec, client)?);
    let found = match spec.protocol {
        Protocol::A2a => a2a::discover(&endpoint).await,
        // Only a call can say which server is meant.
        Protocol::Mcp if spec.has_url_variables() => Ok(Discovery::default()),
        Protocol::Mcp => mcp::discover(spec, &endpoint).await,
        Protocol::Http | Protocol::Openai | Protocol::Adk => Ok(Discovery::default()),
    };
    match found {
        Err(error) if endpoint.needs_a_call(&error) => Ok(Discovery::default()),
        found => found.map_err(|error| endpoint.redactor.clean(&error.message)),
    }
}
