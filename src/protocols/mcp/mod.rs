//! Protocol `mcp`: one tool of a Model Context Protocol server, over Streamable HTTP.

mod content;
mod discovery;
mod elicitation;
mod rewrite;
mod session;
mod tool;
mod transport;

use std::sync::Arc;
use std::time::Duration;

use indexmap::IndexMap;
use rmcp::model::{CallToolRequestParams, CallToolResponse, ErrorCode, JsonObject};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

pub(super) use self::discovery::discover;
use self::discovery::{ToolMetadata, find_tool};
use self::elicitation::ElicitationForm;
use self::session::McpSession;
use super::discovery_cache::DiscoveryCache;
use super::endpoint::{AgentEndpoint, template_failed};
use super::prompt;
use crate::dispatch::{AgentCaller, Call, CallError, CallErrorCode, Deltas, Reply};

/// A busy server may ask to be called again without requesting any input. This delay prevents a
/// tight loop, and the call's timeout ends the retries.
const BUSY_RETRY_DELAY: Duration = Duration::from_millis(100);

/// A call that is waiting for the user's input. This is stored, so its field names must not change.
/// It holds the values that the arguments were built from rather than the arguments, which may
/// contain parts of the request's `context`.
#[derive(Serialize, Deserialize)]
struct PausedCall {
    input: Value,
    previous: IndexMap<String, Value>,
    request_state: Option<String>,
    forms: Vec<ElicitationForm>,
}

impl PausedCall {
    fn next_question(&self) -> Option<Reply> {
        let form = self.forms.iter().find(|form| !form.is_done())?;
        Some(Reply::question(form.question()).with_state(json!(self)))
    }
}

pub(super) struct McpAgent {
    endpoint: Arc<AgentEndpoint>,
    metadata: DiscoveryCache<ToolMetadata>,
}

impl McpAgent {
    pub(super) fn new(endpoint: Arc<AgentEndpoint>) -> Self {
        let metadata = DiscoveryCache::from_spec(&endpoint.spec);
        Self { endpoint, metadata }
    }

    fn arguments(&self, metadata: &ToolMetadata, call: &Call) -> Result<JsonObject, CallError> {
        let Some(body) = self.endpoint.body(call)? else {
            metadata.check_without_body().map_err(template_failed)?;
            let with_text = |name| (name, prompt::with_previous_outputs(call).into());
            let argument = metadata.text_argument.clone().map(with_text);
            return Ok(JsonObject::from_iter(argument));
        };
        serde_json::from_slice(&body).map_err(|_| {
            template_failed("its body must give an object, which holds the tool's arguments".into())
        })
    }

    async fn run(
        &self,
        session: &mut McpSession,
        params: &mut CallToolRequestParams,
        call: &Call,
    ) -> Result<Reply, CallError> {
        loop {
            let input_required = match session.call(params.clone()).await? {
                CallToolResponse::Complete(result) => {
                    let pointer = self.endpoint.spec.output_pointer.as_deref();
                    return content::into_reply(&self.endpoint, result, pointer);
                }
                CallToolResponse::InputRequired(input_required) => input_required,
                _ => {
                    let message = "answered with a task, which the router did not offer to follow";
                    return Err(CallError::of(CallErrorCode::BadReply, message));
                }
            };
            let previous = call.previous.iter();
            let previous = previous.map(|(name, output)| (name.clone(), output.to_value()));
            let requests = input_required.input_requests.into_iter().flatten();
            let forms = requests.map(|(key, request)| ElicitationForm::new(key, &json!(request)));
            let paused = PausedCall {
                input: call.input.to_value(),
                previous: previous.collect(),
                request_state: input_required.request_state,
                forms: forms.collect::<Result<_, _>>()?,
            };
            if let Some(question) = paused.next_question() {
                return Ok(question);
            }
            params.request_state = paused.request_state;
            params.input_responses = None;
            tokio::time::sleep(BUSY_RETRY_DELAY).await;
        }
    }

    /// Clears the cached tool metadata if the error suggests that the server has changed.
    fn invalidate_if_stale(&self, error: CallError, code: Option<ErrorCode>) -> CallError {
        let codes = [
            ErrorCode::INVALID_REQUEST,
            ErrorCode::METHOD_NOT_FOUND,
            ErrorCode::HEADER_MISMATCH,
            ErrorCode::UNSUPPORTED_PROTOCOL_VERSION,
        ];
        if error.status == Some(404) || code.is_some_and(|c| codes.contains(&c)) {
            self.metadata.invalidate(error)
        } else {
            error
        }
    }
}

#[async_trait::async_trait]
impl AgentCaller for McpAgent {
    async fn call(&self, mut call: Call, _: Deltas) -> Result<Reply, CallError> {
        let tool = self.endpoint.spec.tool.clone();
        let mut params = CallToolRequestParams::new(tool.unwrap_or_default());
        let state = call.state.take().filter(|_| call.has_open_question);
        let mut is_cancelled = false;
        if let Some(mut paused) = state.and_then(|state| PausedCall::deserialize(state).ok()) {
            if let Some(form) = paused.forms.iter_mut().find(|form| !form.is_done()) {
                is_cancelled = form.is_cancelled_by(&call.input);
                if !is_cancelled {
                    form.answer(&call.input);
                }
            }
            if !is_cancelled && let Some(question) = paused.next_question() {
                return Ok(question);
            }
            let previous = paused.previous.into_iter();
            call.previous = previous.map(|(name, it)| (name, it.into())).collect();
            call.input = paused.input.into();
            params.request_state = paused.request_state;
            params.input_responses = Some(ElicitationForm::responses(paused.forms));
        }
        let metadata = match self.metadata.get() {
            Some(metadata) => metadata,
            None => {
                let (_, metadata) = Box::pin(find_tool(&self.endpoint, Some(&call))).await?;
                self.metadata.insert(metadata)
            }
        };
        params.arguments = Some(self.arguments(&metadata, &call)?);

        // rmcp caches a tool list only if it is not the response to its first request.
        let revision = Some(&metadata.revision).filter(|_| !metadata.mirrors_arguments);
        let opened = McpSession::open(&self.endpoint, revision, Some(&call)).await;
        let mut session = opened.map_err(|error| self.metadata.invalidate(error))?;
        if metadata.mirrors_arguments
            && let Err(error) = session.tools().await
        {
            return Err(self.invalidate_if_stale(error, session.error_code));
        }
        let may_restart = params.request_state.is_some() && !is_cancelled;
        let mut result = self.run(&mut session, &mut params, &call).await;
        if may_restart && session.error_code == Some(ErrorCode::INVALID_PARAMS) {
            // The server no longer recognises the state of its question, so the call starts again.
            params.request_state = None;
            params.input_responses = None;
            result = self.run(&mut session, &mut params, &call).await;
        }
        result.map_err(|error| self.invalidate_if_stale(error, session.error_code))
    }
}
