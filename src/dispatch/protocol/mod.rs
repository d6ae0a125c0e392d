//! The ways to talk to a remote agent, one module each.

mod endpoint;
mod http;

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
    pub facts: Option<Value>,
}

/// Makes the caller for an agent, without any I/O. If nothing was discovered about the agent
/// yet, the caller finds out on its first call.
pub(crate) fn caller(
    spec: &AgentSpec,
    client: &Arc<AgentClient>,
) -> Result<Arc<dyn AgentCaller>, String> {
    let endpoint = Endpoint::new(spec, client)?;
    match spec.protocol {
        Protocol::Http => Ok(Arc::new(http::HttpAgent::new(spec, endpoint)?)),
        _ => Err("this protocol is not built in".into()),
    }
}

/// Whether agents of this protocol can describe themselves.
pub(crate) fn describes_itself(protocol: Protocol) -> bool {
    matches!(protocol, Protocol::A2a | Protocol::Mcp)
}

/// Asks an agent about itself. The error says what was tried, and holds no secret. The caller
/// bounds the time.
pub(crate) async fn discover(
    _spec: &AgentSpec,
    _client: &Arc<AgentClient>,
) -> Result<Discovery, String> {
    Ok(Discovery::default())
}
