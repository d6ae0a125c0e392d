//! One call's connection to an MCP server. No two calls share one, so that a caller's headers,
//! and whatever a server keeps in a session, never serve another.

use std::sync::Arc;

use rmcp::model::{
    CallToolRequestParams, CallToolResponse, ClientConfig, ElicitationCapability, ErrorCode,
    ErrorData, Implementation, ProtocolVersion, ServerCapabilities, ServerPeerInfo, Tool,
};
use rmcp::service::{
    ClientInitializeError, ClientLifecycleMode, Peer, RoleClient, RunningService, ServiceError,
    serve_client_with_lifecycle, serve_directly,
};
use rmcp::transport::StreamableHttpClientTransport;
use rmcp::transport::streamable_http_client::StreamableHttpClientTransportConfig;
use tokio_util::sync::DropGuard;

use super::transport::{Http, Link};
use crate::dispatch::protocol::endpoint::Endpoint;
use crate::dispatch::protocol::events::cut_short;
use crate::dispatch::protocol::farewell::in_background;
use crate::dispatch::{Call, CallError, CallErrorCode};

/// Thousands of tools, and an end to a server whose cursor never runs out.
const MAX_TOOL_PAGES: usize = 100;
/// The member by which rmcp marks the error that it makes up for a stream that ended early.
const STREAM_ENDED: &str = "io.modelcontextprotocol/transportClosed";

pub(super) struct Session {
    link: Arc<Link>,
    peer: Peer<RoleClient>,
    service: Option<RunningService<RoleClient, ClientConfig>>,
    pub revision: ProtocolVersion,
    /// Whether a tool is running.
    is_busy: bool,
    /// The code of the server's last JSON-RPC error.
    pub error_code: Option<ErrorCode>,
    _over: DropGuard,
}

impl Session {
    /// Connects in a revision that is known to work, or else finds one.
    pub(super) async fn open(
        endpoint: &Arc<Endpoint>,
        revision: Option<&ProtocolVersion>,
        call: Option<&Call>,
    ) -> Result<Self, CallError> {
        let link = Arc::new(Link::new(endpoint, call)?);
        let over = link.over.clone().drop_guard();
        // The link has the URL, which rmcp then cannot put in a log.
        let config = StreamableHttpClientTransportConfig::default();
        let transport = StreamableHttpClientTransport::with_client(Http(Arc::clone(&link)), config);
        let mut client = ClientConfig::default();
        client.client_info = Implementation::new(env!("CARGO_PKG_NAME"), env!("CARGO_PKG_VERSION"));
        client.protocol_version = ProtocolVersion::LATEST_WITH_INITIALIZE;
        // An older server asks within the running call, which cannot wait for a user's next turn.
        let can_pause = revision.map_or(call.is_some(), |revision| !revision.has_initialize());
        client.capabilities.elicitation = can_pause.then(ElicitationCapability::default);
        let service = match revision {
            // With no handshake to make, a call is a single request.
            Some(revision) if !revision.has_initialize() => {
                let server = ServerPeerInfo::new(revision.clone(), ServerCapabilities::default());
                Ok(serve_directly(client, transport, Some(server)))
            }
            Some(_) => {
                serve_client_with_lifecycle(client, transport, ClientLifecycleMode::Initialize)
                    .await
            }
            None => {
                let either = ClientLifecycleMode::Auto {
                    preferred_versions: vec![ProtocolVersion::LATEST],
                    legacy_version: None,
                };
                serve_client_with_lifecycle(client, transport, either).await
            }
        };
        let service = service.map_err(|error| failed_handshake(&link, error))?;
        let server = service.peer_info().ok_or_else(cut_short)?;
        Ok(Self {
            link,
            peer: service.peer().clone(),
            service: Some(service),
            revision: server.protocol_version.clone(),
            is_busy: false,
            error_code: None,
            _over: over,
        })
    }

    pub(super) async fn tools(&mut self) -> Result<Vec<Tool>, CallError> {
        let listing = self.peer.list_all_tools_with_max_pages(MAX_TOOL_PAGES);
        let result = self.link.over.run_until_cancelled(listing).await;
        self.settle(result).map(|list| list.items)
    }

    pub(super) async fn call(
        &mut self,
        params: CallToolRequestParams,
    ) -> Result<CallToolResponse, CallError> {
        self.is_busy = true;
        let calling = self.peer.call_tool_once(params);
        let result = self.link.over.run_until_cancelled(calling).await;
        self.is_busy = result.is_none();
        self.settle(result)
    }

    fn settle<T>(&mut self, result: Option<Result<T, ServiceError>>) -> Result<T, CallError> {
        let endpoint = &self.link.endpoint;
        Err(match (result, self.link.failure.get()) {
            (Some(Ok(value)), _) => return Ok(value),
            (_, Some(failure)) => failure.clone(),
            (None | Some(Err(ServiceError::TransportClosed)), _) => cut_short(),
            (Some(Err(ServiceError::McpError(error))), _)
                if error
                    .data
                    .as_ref()
                    .is_some_and(|data| data.get(STREAM_ENDED).is_some()) =>
            {
                cut_short()
            }
            (Some(Err(ServiceError::McpError(error))), _) => {
                self.error_code = Some(error.code);
                reported(endpoint, &error)
            }
            (Some(Err(other)), _) => not_mcp(endpoint, &other),
        })
    }
}

impl Drop for Session {
    /// In the current revision, closing the reply cancels a call. An older server must be told,
    /// which rmcp does as long as its service lives; then it deletes the session.
    fn drop(&mut self) {
        if self.is_busy && self.revision.has_initialize() {
            let (service, sent) = (self.service.take(), self.link.cancel_sent.clone());
            in_background(async move {
                sent.cancelled().await;
                drop(service);
            });
        }
    }
}

fn reported(endpoint: &Endpoint, error: &ErrorData) -> CallError {
    endpoint.reported(&format!("reported error {}", error.code.0), &error.message)
}

fn not_mcp(endpoint: &Endpoint, error: &impl ToString) -> CallError {
    let cause = endpoint.excerpt(&error.to_string());
    let message = format!("does not answer as an MCP server should: {cause}");
    CallError::of(CallErrorCode::BadReply, message)
}

fn failed_handshake(link: &Link, error: ClientInitializeError) -> CallError {
    match (link.failure.get(), error) {
        (Some(failure), _) => failure.clone(),
        (_, ClientInitializeError::LegacyFallbackFailed { fallback, .. }) => {
            failed_handshake(link, *fallback)
        }
        (_, ClientInitializeError::JsonRpcError(error)) => reported(&link.endpoint, &error),
        (_, other) => not_mcp(&link.endpoint, &other),
    }
}
