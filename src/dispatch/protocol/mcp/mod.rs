//! Protocol `mcp`: one tool of a Model Context Protocol server, over Streamable HTTP.

mod form;
mod listing;
mod session;
mod tool;
mod transport;

use std::sync::Arc;
use std::time::Duration;

use indexmap::IndexMap;
use rmcp::model::{CallToolRequestParams, CallToolResponse, ErrorCode, JsonObject};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use self::form::Form;
pub(super) use self::listing::discover;
use self::listing::{NEEDS_BODY, Usage, look_up};
use self::session::Session;
use super::briefing;
use super::endpoint::{Endpoint, template_failed};
use super::facts::Facts;
use crate::agent::AgentSpec;
use crate::agent::template::JsonTemplate;
use crate::dispatch::{AgentCaller, Call, CallError, CallErrorCode, Deltas, Reply};

/// A busy server may ask to be called again without asking anything else. This keeps that from
/// becoming a tight loop; the call's timeout ends it.
const BUSY_PAUSE: Duration = Duration::from_millis(100);

/// A call that waits for the user. The store keeps this, so it holds what the arguments were made
/// from and not the arguments, which may hold some of the request's `context`.
#[derive(Serialize, Deserialize)]
struct Paused {
    input: Value,
    previous: IndexMap<String, Value>,
    request_state: Option<String>,
    forms: Vec<Form>,
}

impl Paused {
    fn next_question(&self) -> Option<Reply> {
        let form = self.forms.iter().find(|form| !form.is_done())?;
        Some(Reply::question(form.question()).with_state(json!(self)))
    }
}

pub(super) struct McpAgent {
    endpoint: Arc<Endpoint>,
    name: String,
    tool: String,
    body: Option<JsonTemplate>,
    output_pointer: Option<String>,
    usage: Facts<Usage>,
}

impl McpAgent {
    pub(super) fn new(spec: &AgentSpec, endpoint: Endpoint) -> Result<Self, String> {
        Ok(Self {
            endpoint: Arc::new(endpoint),
            name: spec.name.clone(),
            tool: spec.tool.clone().unwrap_or_default(),
            body: spec.body.as_deref().map(JsonTemplate::parse).transpose()?,
            output_pointer: spec.output_pointer.clone(),
            usage: Facts::of(spec),
        })
    }

    fn arguments(&self, usage: &Usage, call: &Call) -> Result<JsonObject, CallError> {
        let Some(body) = &self.body else {
            let name = usage.text_argument.clone();
            let name = name.ok_or_else(|| template_failed(format!("its tool {NEEDS_BODY}")))?;
            return Ok(JsonObject::from_iter([(
                name,
                briefing::request(call).into(),
            )]));
        };
        let body = body
            .render(&|name| call.member(name))
            .map_err(template_failed)?;
        serde_json::from_slice(&body).map_err(|_| {
            template_failed("its body must give an object, which holds the tool's arguments".into())
        })
    }

    async fn run(
        &self,
        session: &mut Session,
        mut params: CallToolRequestParams,
        call: &Call,
    ) -> Result<Reply, CallError> {
        loop {
            let asked = match session.call(params.clone()).await? {
                CallToolResponse::Complete(result) if result.is_error == Some(true) => {
                    return Err(self
                        .endpoint
                        .reported("its tool failed", &tool::text(&result)));
                }
                CallToolResponse::Complete(result) => {
                    let output = tool::output(result, self.output_pointer.as_deref())?;
                    return Ok(Reply::new(output));
                }
                CallToolResponse::InputRequired(asked) => asked,
                _ => {
                    let message = "answered with a task, which the router did not offer to follow";
                    return Err(CallError::of(CallErrorCode::BadReply, message));
                }
            };
            let previous = call.previous.iter();
            let paused = Paused {
                input: call.input.to_value(),
                previous: previous
                    .map(|(name, output)| (name.clone(), output.to_value()))
                    .collect(),
                request_state: asked.request_state,
                forms: Form::all(asked.input_requests.unwrap_or_default())?,
            };
            if let Some(question) = paused.next_question() {
                return Ok(question);
            }
            (params.request_state, params.input_responses) = (paused.request_state, None);
            tokio::time::sleep(BUSY_PAUSE).await;
        }
    }

    /// Forgets how to call the tool if the error may mean that the server has changed.
    fn noting(&self, error: CallError, code: Option<ErrorCode>) -> CallError {
        let codes = [
            ErrorCode::INVALID_REQUEST,
            ErrorCode::METHOD_NOT_FOUND,
            ErrorCode::HEADER_MISMATCH,
            ErrorCode::UNSUPPORTED_PROTOCOL_VERSION,
        ];
        match error.status == Some(404) || code.is_some_and(|c| codes.contains(&c)) {
            true => self.usage.outdated_by(error),
            false => error,
        }
    }
}

#[async_trait::async_trait]
impl AgentCaller for McpAgent {
    async fn call(&self, mut call: Call, _: Deltas) -> Result<Reply, CallError> {
        let mut params = CallToolRequestParams::new(self.tool.clone());
        let has_moved_on = briefing::has_moved_on(&call, &self.name);
        let state = call.state.take().filter(|_| !has_moved_on);
        if let Some(mut paused) = state.and_then(|state| Paused::deserialize(state).ok()) {
            if let Some(form) = paused.forms.iter_mut().find(|form| !form.is_done()) {
                form.answer(&call.input);
            }
            if let Some(question) = paused.next_question() {
                return Ok(question);
            }
            let previous = paused.previous.into_iter();
            call.previous = previous
                .map(|(name, output)| (name, output.into()))
                .collect();
            call.input = paused.input.into();
            params.request_state = paused.request_state;
            params.input_responses = Some(Form::responses(paused.forms));
        }
        let ask = || async { Ok(look_up(&self.endpoint, &self.tool, Some(&call)).await?.1) };
        let usage = self.usage.get_or(ask).await?;
        params.arguments = Some(self.arguments(&usage, &call)?);

        // rmcp remembers a tool list only if it is not the answer to its first request.
        let revision = Some(&usage.revision).filter(|_| !usage.mirrors_arguments);
        let opened = Session::open(&self.endpoint, revision, Some(&call)).await;
        let mut session = opened.map_err(|error| self.usage.outdated_by(error))?;
        if usage.mirrors_arguments
            && let Err(error) = session.tools().await
        {
            return Err(self.noting(error, session.error_code));
        }
        let mut result = self.run(&mut session, params.clone(), &call).await;
        if params.request_state.take().is_some()
            && session.error_code == Some(ErrorCode::INVALID_PARAMS)
        {
            // The server no longer knows its question, so the call starts over.
            params.input_responses = None;
            result = self.run(&mut session, params, &call).await;
        }
        result.map_err(|error| self.noting(error, session.error_code))
    }
}
