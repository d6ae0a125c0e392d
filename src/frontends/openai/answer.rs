//! Routes a chat, and passes the assistant's answer to the writer of the client's format.

use std::sync::Arc;
use std::time::SystemTime;

use axum::response::Response;
use axum::response::sse::Event;
use serde::Serialize;

use super::{OpenAiError, call_id};
use crate::decision::Usage;
use crate::dispatch::ToolCall;
use crate::routing::{Decision, Outcome, Request, RouteEvent};
use crate::server::{RequestLog, json_response, sse};
use crate::service::{Arrival, Service};

/// Writes one reply, either whole or as a stream.
pub(super) trait ReplyWriter: Send + 'static {
    /// An event is serialised only when it is sent, so that few copies of a long text exist at once.
    type Event: Into<Event> + Send + 'static;

    fn whole(self, text: String, details: AnswerDetails) -> impl Serialize;
    fn start(&mut self, decision: Decision) -> Vec<Self::Event>;
    fn text(&mut self, text: String) -> Vec<Self::Event>;
    fn end(&mut self, details: AnswerDetails) -> Vec<Self::Event>;
    fn fail(&mut self, error: &OpenAiError) -> Vec<Self::Event>;
}

/// Everything in an answer apart from its text.
pub(super) struct AnswerDetails {
    /// Its warnings include those of the agents' results.
    pub decision: Decision,
    pub tool_calls: Vec<ToolCall>,
    /// The reasoning behind the calls, which the client is to send back with their results.
    pub reasoning: Option<String>,
    pub truncated: bool,
    /// The tokens of the decision, and of the agents that report theirs.
    pub usage: Usage,
}

pub(super) fn unix_time() -> u64 {
    let elapsed = SystemTime::UNIX_EPOCH.elapsed();
    elapsed.map_or(0, |since| since.as_secs())
}

pub(super) async fn respond(
    service: Arc<Service>,
    arrival: Arrival,
    log: Arc<RequestLog>,
    request: Request,
    mut writer: impl ReplyWriter,
) -> Result<Response, OpenAiError> {
    let effects = Arc::clone(&arrival.effects);
    let request_id = log.request_id_text().to_owned();
    let error = move |error| OpenAiError::of_routing(error, effects.so_far(), &request_id);
    if request.stream {
        let events = service.route_stream(arrival, request).await;
        let (events, mut has_started) = (events.map_err(&error)?, false);
        return Ok(sse::response(events, log, move |event| {
            let events = match event {
                // Each round of calls has its own decision.
                RouteEvent::Decision(decision) if !has_started => {
                    has_started = true;
                    writer.start(*decision)
                }
                RouteEvent::Delta { text, .. } => writer.text(text),
                RouteEvent::End(result) => match *result {
                    Ok(outcome) => writer.end(outcome.into()),
                    Err(failure) => writer.fail(&error(failure.into())),
                },
                _ => Vec::new(),
            };
            events.into_iter().map(Into::into)
        }));
    }
    let outcome = service.route(arrival, &request).await;
    let mut outcome = outcome.map_err(error)?;
    let text = outcome.message.take().unwrap_or_default();
    Ok(json_response(&writer.whole(text, outcome.into())))
}

impl From<Outcome> for AnswerDetails {
    fn from(mut outcome: Outcome) -> Self {
        outcome.gather_warnings();
        let mut details = Self {
            usage: outcome.decision.usage.unwrap_or_default(),
            decision: outcome.decision,
            tool_calls: Vec::new(),
            reasoning: None,
            truncated: false,
        };
        for result in outcome.results {
            let agent = &result.agent;
            if let Some(reply) = result.reply {
                let calls = reply.tool_calls.into_iter().map(|call| ToolCall {
                    id: call_id::for_client(&call.id, agent),
                    ..call
                });
                details.tool_calls.extend(calls);
                details.reasoning = Some(reply.reasoning).filter(|text| !text.is_empty());
                details.usage +=
                    Usage::new(reply.usage.prompt_tokens, reply.usage.completion_tokens);
            }
            details.truncated |= result.truncated;
        }
        details
    }
}
