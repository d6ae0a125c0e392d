//! Routes a chat, and passes the assistant's answer to the writer of the client's format. The
//! answer is put together in the same way whether or not it is streamed.

use std::sync::Arc;
use std::time::SystemTime;

use axum::response::Response;
use axum::response::sse::Event;
use serde::Serialize;

use super::{OpenAi, OpenAiError, call_id};
use crate::decision::Usage;
use crate::dispatch::ToolCall;
use crate::routing::{Composer, Decision, Effects, Outcome, Request, RouteEvent};
use crate::server::{RequestLog, json_response, sse};
use crate::service::{Arrival, ServiceError};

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
    openai: OpenAi,
    arrival: Arrival,
    log: Arc<RequestLog>,
    request: Request,
    mut writer: impl ReplyWriter,
) -> Result<Response, OpenAiError> {
    let service = Arc::clone(&openai.service);
    let wants_json = request
        .chat
        .as_ref()
        .is_some_and(|it| it.json_format.is_some());
    let mut answer = AnswerBuilder {
        openai,
        request_id: log.request_id_text().to_owned(),
        effects: Arc::clone(&arrival.effects),
        composer: None,
        wants_json,
    };
    if request.stream {
        let events = service.route_stream(arrival, request).await;
        let events = events.map_err(|error| answer.error(error))?;
        return Ok(sse::response(events, log, move |event| {
            answer
                .stream(event, &mut writer)
                .into_iter()
                .map(Into::into)
        }));
    }
    let outcome = service.route(arrival, &request).await;
    let mut outcome = outcome.map_err(|error| answer.error(error))?;
    let text = outcome.message.take().unwrap_or_default();
    let reply = writer.whole(text, answer.finish(outcome));
    Ok(json_response(&reply))
}

struct AnswerBuilder {
    openai: OpenAi,
    request_id: String,
    effects: Arc<Effects>,
    /// `None` until there is a decision.
    composer: Option<Composer>,
    wants_json: bool,
}

impl AnswerBuilder {
    fn stream<W: ReplyWriter>(&mut self, event: RouteEvent, writer: &mut W) -> Vec<W::Event> {
        let mut events = Vec::new();
        let text = match event {
            // Each round of calls has its own decision.
            RouteEvent::Decision(decision) => {
                let text = self.no_match_text(&decision);
                if self
                    .composer
                    .replace(Composer::new(&decision.selected, self.wants_json))
                    .is_none()
                {
                    events = writer.start(*decision);
                }
                text
            }
            RouteEvent::Delta { agent, text } => {
                self.composer.get_or_insert_default().delta(&agent, &text)
            }
            RouteEvent::Result(result) => self
                .composer
                .get_or_insert_default()
                .result(&result, &self.request_id),
            RouteEvent::End(result) => {
                return match *result {
                    Ok(outcome) => writer.end(self.finish(outcome)),
                    Err(error) => writer.fail(&self.error(error.into())),
                };
            }
        };
        if !text.is_empty() {
            events.extend(writer.text(text));
        }
        events
    }

    /// Returns `server.no_match_message` if no agent was selected, and otherwise an empty text.
    fn no_match_text(&self, decision: &Decision) -> String {
        if decision.selected.is_empty() {
            self.openai.service.settings().no_match_message.clone()
        } else {
            String::new()
        }
    }

    fn finish(&self, outcome: Outcome) -> AnswerDetails {
        let mut details = AnswerDetails {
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
            let warnings = result
                .warnings
                .iter()
                .map(|text| format!("{agent}: {text}"));
            details.decision.warnings.extend(warnings);
        }
        details
    }

    fn error(&self, error: ServiceError) -> OpenAiError {
        OpenAiError::of_routing(error, self.effects.so_far(), &self.request_id)
    }
}
