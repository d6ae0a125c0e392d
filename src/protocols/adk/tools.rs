//! What ADK's tool calls mean for a reply. They are the same in ADK's own events and in the A2A
//! parts that it makes of them.

use serde::Deserialize;
use serde_json::value::RawValue;

use crate::agent::Content;
use crate::dispatch::{CallError, ReplyParts};
use crate::json;
use crate::protocols::endpoint::AgentEndpoint;

#[derive(Deserialize)]
pub(crate) struct AdkToolCall<'a> {
    pub id: Option<String>,
    name: Option<String>,
    #[serde(borrow)]
    args: Option<&'a RawValue>,
}

#[derive(Deserialize)]
pub(crate) struct AdkToolResult {
    pub id: Option<String>,
    /// A tool's response, or the output of code that the model ran.
    #[serde(alias = "output")]
    pub response: Option<Content>,
}

/// A call whose result the app expects from its client, which the router cannot supply.
pub(crate) struct PendingCall {
    awaited: String,
    /// Whether ADK itself has paused the run, so that any text before the call is not the answer.
    pub pauses_run: bool,
}

impl PendingCall {
    pub(in crate::protocols) fn new(call: &AdkToolCall, endpoint: &AgentEndpoint) -> Self {
        let argument = |path: &[&str]| {
            let value = call.args.and_then(|args| json::lookup(args, path));
            let value = value.map(Content::from_json);
            let text = value.as_ref().and_then(Content::as_text);
            endpoint.excerpt(text.unwrap_or_default())
        };
        let name = call.name.as_deref().unwrap_or_default();
        let paused_for = match name {
            "adk_request_confirmation" => {
                let tool = argument(&["originalFunctionCall", "name"]);
                Some(format!("confirmation of its tool \"{tool}\" ({name})"))
            }
            "adk_request_credential" => Some(format!("a credential for one of its tools ({name})")),
            "adk_request_input" => {
                let question = argument(&["message"]);
                Some(format!("a structured reply to \"{question}\" ({name})"))
            }
            _ => None,
        };
        let tool = endpoint.excerpt(name);
        Self {
            pauses_run: paused_for.is_some(),
            awaited: paused_for
                .unwrap_or_else(|| format!("the result of its long-running tool \"{tool}\"")),
        }
    }

    /// Fails the call, unless the app has answered while the tool is still running.
    pub(crate) fn report(&self, has_answer: bool, parts: &mut ReplyParts) -> Result<(), CallError> {
        let message = format!("waits for {}, which the router cannot give", self.awaited);
        if self.pauses_run || !has_answer {
            return Err(CallError::new(message));
        }
        parts.warn(format!("the agent {message}"));
        Ok(())
    }
}

/// What is left out when the last of several tool results is the output.
pub(crate) const EARLIER_RESULTS: &str = "the results of earlier tools";

/// Whether a result comes from a tool such as `exit_loop`, which returns nothing.
pub(crate) fn is_empty_result(result: &Content) -> bool {
    let json = json::compact(result.as_str());
    json == "{}" || json == r#"{"result":null}"#
}
