//! One call's connection to an MCP server. Calls never share a connection, so that one caller's
//! headers and server-side session state are never used for another caller.

use std::sync::Arc;

use indexmap::IndexMap;
use rmcp::model::{
    CallToolRequestParams, CallToolResponse, ClientConfig, ElicitationCapability, ErrorCode,
    ErrorData, Implementation, PaginatedRequestParams, ProtocolVersion, ServerCapabilities,
    ServerPeerInfo, Tool,
};
use rmcp::service::ClientInitializeError::{ExpectedInitResult, ResponseDecode};
use rmcp::service::ServiceError::{McpError, TransportClosed};
use rmcp::service::{
    ClientInitializeError, ClientLifecycleMode, RoleClient, RunningService, ServiceError,
    serve_client_with_lifecycle, serve_directly,
};
use rmcp::transport::StreamableHttpClientTransport;
use rmcp::transport::streamable_http_client::StreamableHttpClientTransportConfig;
use tokio_util::sync::DropGuard;

use super::transport::{McpHttpClient, TransportState};
use crate::dispatch::{Call, CallError, CallErrorCode};
use crate::json;
use crate::protocols::cleanup::spawn_cleanup;
use crate::protocols::endpoint::AgentEndpoint;
use crate::protocols::events::incomplete_reply;

/// This allows thousands of tools, and stops the listing if a server's cursor never ends.
const MAX_TOOL_PAGES: usize = 100;
/// The field with which rmcp marks the error that it generates when a stream ends early.
const STREAM_ENDED: &str = "io.modelcontextprotocol/transportClosed";

pub(super) struct McpSession {
    state: Arc<TransportState>,
    service: Arc<RunningService<RoleClient, ClientConfig>>,
    pub revision: ProtocolVersion,
    /// Whether a tool is running.
    is_busy: bool,
    /// The code of the server's last JSON-RPC error.
    pub error_code: Option<ErrorCode>,
    _finish_on_drop: DropGuard,
}

impl McpSession {
    /// Connects with a protocol revision that is known to work, or negotiates one if none is given.
    pub(super) async fn open(
        endpoint: &Arc<AgentEndpoint>,
        revision: Option<&ProtocolVersion>,
        call: Option<&Call>,
    ) -> Result<Self, CallError> {
        let state = Arc::new(TransportState::new(endpoint, call)?);
        let finished = state.finished.clone().drop_guard();
        // The URL is kept in the transport state and not in this config, so that rmcp cannot log
        // it.
        let config = StreamableHttpClientTransportConfig::default();
        let transport =
            StreamableHttpClientTransport::with_client(McpHttpClient(Arc::clone(&state)), config);
        let mut client = ClientConfig::default();
        client.client_info = Implementation::new(env!("CARGO_PKG_NAME"), env!("CARGO_PKG_VERSION"));
        client.protocol_version = ProtocolVersion::LATEST_WITH_INITIALIZE;
        // An older server requests input during the running call, which cannot wait for the user's
        // next turn.
        let supports_elicitation =
            revision.map_or(call.is_some(), |revision| !revision.has_initialize());
        client.capabilities.elicitation = supports_elicitation.then(ElicitationCapability::default);
        let service = match revision {
            // This revision has no handshake, so a call is a single request.
            Some(revision) if !revision.has_initialize() => {
                let server = ServerPeerInfo::new(revision.clone(), ServerCapabilities::default());
                Ok(serve_directly(client, transport, Some(server)))
            }
            Some(_) => {
                serve_client_with_lifecycle(client, transport, ClientLifecycleMode::Initialize)
                    .await
            }
            None => {
                let auto_detect = ClientLifecycleMode::Auto {
                    preferred_versions: vec![ProtocolVersion::LATEST],
                    legacy_version: None,
                };
                serve_client_with_lifecycle(client, transport, auto_detect).await
            }
        };
        let service = match service {
            // Some older servers answer every unknown method with an empty result.
            Err(ExpectedInitResult(_) | ResponseDecode { .. }) if revision.is_none() => {
                let older = ProtocolVersion::LATEST_WITH_INITIALIZE;
                return Box::pin(Self::open(endpoint, Some(&older), call)).await;
            }
            service => service.map_err(|error| handshake_error(&state, error))?,
        };
        let server = service.peer_info().ok_or_else(incomplete_reply)?;
        Ok(Self {
            state,
            service: Arc::new(service),
            revision: server.protocol_version.clone(),
            is_busy: false,
            error_code: None,
            _finish_on_drop: finished,
        })
    }

    /// Returns the server's tools by name. An empty cursor is a valid one, but some servers send it
    /// to mean that there are no more pages. They then repeat the page, or reject the cursor.
    pub(super) async fn tools(&mut self) -> Result<IndexMap<String, Tool>, CallError> {
        let mut tools = IndexMap::new();
        let mut cursor = None;
        let mut bytes = 0;
        for _ in 0..MAX_TOOL_PAGES {
            let params = PaginatedRequestParams::default().with_cursor(cursor.clone());
            let pending = self.service.peer().list_tools(Some(params));
            let result = self.state.finished.run_until_cancelled(pending).await;
            let page = match self.map_result(result) {
                Err(_) if cursor.as_deref() == Some("") && self.error_code.take().is_some() => {
                    return Ok(tools);
                }
                page => page?,
            };
            bytes += json::length(&page.tools);
            self.state.limit.hold(bytes)?;
            let listed = page.tools.into_iter();
            tools.extend(listed.map(|tool| (tool.name.to_string(), tool)));
            if page.next_cursor.is_none() || page.next_cursor == cursor {
                return Ok(tools);
            }
            cursor = page.next_cursor;
        }
        let message = format!("its tool list has more than {MAX_TOOL_PAGES} pages");
        Err(CallError::of(CallErrorCode::BadReply, message))
    }

    pub(super) async fn call(
        &mut self,
        params: CallToolRequestParams,
    ) -> Result<CallToolResponse, CallError> {
        self.is_busy = true;
        let pending = self.service.peer().call_tool_once(params);
        let result = self.state.finished.run_until_cancelled(pending).await;
        self.is_busy = result.is_none();
        self.map_result(result)
    }

    fn map_result<T>(&mut self, result: Option<Result<T, ServiceError>>) -> Result<T, CallError> {
        let endpoint = &self.state.endpoint;
        let marks_stream_end = |data: &serde_json::Value| data.get(STREAM_ENDED).is_some();
        Err(match (result, self.state.failure.get()) {
            (Some(Ok(value)), _) => return Ok(value),
            (_, Some(failure)) => failure.clone(),
            (Some(Err(McpError(error))), _) if !error.data.iter().any(marks_stream_end) => {
                self.error_code = Some(error.code);
                rpc_error(endpoint, &error)
            }
            (None | Some(Err(TransportClosed | McpError(_))), _) => incomplete_reply(),
            (Some(Err(other)), _) => protocol_error(endpoint, &other),
        })
    }
}

impl Drop for McpSession {
    /// In the current revision, closing the response cancels a call. An older server needs a
    /// cancellation notification, which rmcp sends only while its service is alive. The service is
    /// therefore kept until then, after which rmcp deletes the session.
    fn drop(&mut self) {
        if self.is_busy && self.revision.has_initialize() {
            let service = Arc::clone(&self.service);
            let sent = self.state.cancel_sent.clone();
            spawn_cleanup(async move {
                sent.cancelled().await;
                drop(service);
            });
        }
    }
}

fn rpc_error(endpoint: &AgentEndpoint, error: &ErrorData) -> CallError {
    endpoint.reported_error(Some(error.code.0.into()), &error.message)
}

fn protocol_error(endpoint: &AgentEndpoint, error: &impl ToString) -> CallError {
    let cause = endpoint.excerpt(&error.to_string());
    let message = format!("does not answer as an MCP server should: {cause}");
    CallError::of(CallErrorCode::BadReply, message)
}

fn handshake_error(state: &TransportState, error: ClientInitializeError) -> CallError {
    match (state.failure.get(), error) {
        (Some(failure), _) => failure.clone(),
        (_, ClientInitializeError::LegacyFallbackFailed { fallback, .. }) => {
            handshake_error(state, *fallback)
        }
        (_, ClientInitializeError::JsonRpcError(error)) => rpc_error(&state.endpoint, &error),
        (_, other) => protocol_error(&state.endpoint, &other),
    }
}
