//! The agent card, which serves clients of both versions.

use axum::extract::State;
use axum::http::HeaderMap;
use axum::http::header::{CACHE_CONTROL, HOST};
use axum::response::{IntoResponse, Response};
use percent_encoding::utf8_percent_encode;
use serde_json::{Value, json};

use crate::agent::template::RESERVED;
use crate::frontends::rpc::{RouterName, Rpc, RpcError};
use crate::server::{Params, json_response};
use crate::service::Principal;
use crate::truncate;

/// With these limits, a card stays far below the megabyte that clients accept.
const MAX_SKILLS: usize = 500;
const MAX_DESCRIPTION_BYTES: usize = 600;

/// Read the agent card
///
/// Its skills are the agents that the caller's key reaches. Without a key it lists none, unless the
/// server has no keys.
#[utoipa::path(
    get, path = "/.well-known/agent-card.json", tag = "MCP and A2A", operation_id = "read_agent_card",
    params(RouterName), security(()),
    responses(
        (status = 200, description = "The card, for A2A 1.0 and 0.3", body = Object),
        (status = "4XX", description = "The key, the query string or the Host is not valid"),
    )
)]
pub(super) async fn read(
    State(Rpc(service)): State<Rpc>,
    principal: Option<Principal>,
    Params(RouterName { router }): Params<RouterName>,
    headers: HeaderMap,
) -> Result<Response, RpcError> {
    let settings = service.settings();
    let agents = principal.map(|it| service.candidates(&it, router.as_deref()));
    let agents = agents.transpose()?.unwrap_or_default();
    let skills = Value::from_iter(agents.iter().take(MAX_SKILLS).map(|(name, description)| {
        let description = truncate::head(&description, MAX_DESCRIPTION_BYTES);
        json!({"id": name, "name": name, "description": description, "tags": [name]})
    }));
    let host = headers.get(HOST).and_then(|host| host.to_str().ok());
    let own = || format!("http://{}", host.unwrap_or(&settings.listen.to_string()));
    let query = router.map(|name| format!("?router={}", utf8_percent_encode(&name, RESERVED)));
    let url = format!(
        "{}/a2a{}",
        settings.public_url.clone().unwrap_or_else(own),
        query.unwrap_or_default()
    );
    let interfaces = ["1.0", "0.3"].map(
        |version| json!({"url": url, "protocolBinding": "JSONRPC", "protocolVersion": version}),
    );
    let mut card = json!({
        "name": settings.name, "description": settings.description, "version": env!("CARGO_PKG_VERSION"),
        "supportedInterfaces": interfaces,
        "url": url, "preferredTransport": "JSONRPC", "protocolVersion": "0.3.0",
        "capabilities": {"streaming": true, "pushNotifications": false},
        "defaultInputModes": ["text/plain", "*/*"], "defaultOutputModes": ["text/plain", "*/*"],
        "skills": skills,
    });
    if !service.keys().is_empty() {
        card["securitySchemes"] = json!({
            "key": {"httpAuthSecurityScheme": {"scheme": "Bearer"}, "type": "http", "scheme": "bearer"},
        });
        card["securityRequirements"] = json!([{"schemes": {"key": {"list": []}}}]);
        card["security"] = json!([{"key": []}]);
    }
    Ok(([(CACHE_CONTROL, "private, no-cache")], json_response(&card)).into_response())
}
