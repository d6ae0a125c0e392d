//! Routes a chat, and passes the assistant's answer to the writer of the client's format. The
//! answer is put together in the same way whether or not it is streamed.

use std::sync::Arc;
use std::time::SystemTime;

use axum::response::Response;
use axum::response::sse::Event;
use serde::Serialize;

use super::authors::TurnDigest;
use super::compose::Composer;
use super::{OpenAi, OpenAiError};
use crate::decision::Usage;
use crate::dispatch::ToolCall;
use crate::routing::{Decision, Outcome, Request, RouteEvent};
use crate::server::{RequestLog, json_response_with_lease, sse};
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
    pub truncated: bool,
}

impl AnswerDetails {
    /// The tokens used for the decision. The router does not know how many the agents use.
    pub(super) fn usage(&self) -> Usage {
        self.decision.usage.unwrap_or_default()
    }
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
    let question = TurnDigest::new(arrival.principal.name(), request.input.as_str());
    let mut answer = AnswerBuilder {
        openai,
        request_id: log.request_id_text().to_owned(),
        composer: None,
        digest: question.clone(),
        question,
    };
    if request.stream {
        let events = service.route_stream(arrival, request).await?;
        return Ok(sse::response(events, log, move |event| {
            answer
                .stream(event, &mut writer)
                .into_iter()
                .map(Into::into)
        }));
    }
    let lease = arrival.admission.lease();
    let outcome = service.route(arrival, &request).await;
    let outcome = outcome.map_err(|error| answer.error(error))?;
    let text = answer.whole_text(&outcome);
    let reply = writer.whole(text, answer.finish(outcome));
    Ok(json_response_with_lease(&reply, lease))
}

struct AnswerBuilder {
    openai: OpenAi,
    request_id: String,
    /// `None` until there is a decision.
    composer: Option<Composer>,
    question: TurnDigest,
    /// The question, followed by the text so far.
    digest: TurnDigest,
}

impl AnswerBuilder {
    fn whole_text(&mut self, outcome: &Outcome) -> String {
        let mut composer = Composer::new(&outcome.decision.selected);
        let mut text = self.no_match_text(&outcome.decision);
        let results = outcome.results.iter();
        text.extend(results.map(|result| composer.result(result, &self.request_id)));
        self.digest.add(&text);
        text
    }

    fn stream<W: ReplyWriter>(&mut self, event: RouteEvent, writer: &mut W) -> Vec<W::Event> {
        let mut events = Vec::new();
        let text = match event {
            // A second decision announces the fallback agent.
            RouteEvent::Decision(decision) => {
                let text = self.no_match_text(&decision);
                if self
                    .composer
                    .replace(Composer::new(&decision.selected))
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
            self.digest.add(&text);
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
        let authors = &self.openai.caches.authors;
        let mut details = AnswerDetails {
            decision: outcome.decision,
            tool_calls: Vec::new(),
            truncated: false,
        };
        for result in outcome.results {
            let Some(reply) = result.reply else { continue };
            let agent = &result.agent;
            authors.remember(&self.digest, agent);
            for call in &reply.tool_calls {
                let digest = self.question.clone().with_tool_call(&call.id, &call.name);
                authors.remember(&digest, agent);
            }
            details.tool_calls.extend(reply.tool_calls);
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
        OpenAiError::of_routing(error, &self.request_id)
    }
}
