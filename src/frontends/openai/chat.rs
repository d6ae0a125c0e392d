//! `POST /v1/chat/completions`.

use std::sync::Arc;
use std::time::SystemTime;

use axum::http::HeaderMap;
use axum::response::Response;
use axum::response::sse::Event;
use serde::Serialize;

use super::authors::AnswerDigest;
use super::compose::Composer;
use super::request::ChatRequest;
use super::{OpenAi, OpenAiError, State};
use crate::routing::{Decision, Outcome, RouteEvent};
use crate::server::sse::{self, ServerSentEvent, json_event};
use crate::server::{Incoming, json_response_with_lease};
use crate::service::ServiceError;

/// Route a chat
///
/// Routes on the last user message, with the earlier messages as history. System messages go to
/// the agents, and not to the decision model. Fields that are not listed here are ignored.
#[utoipa::path(
    post, path = "/v1/chat/completions", tag = "OpenAI-compatible", operation_id = "create_chat_completion",
    request_body = ChatRequest,
    params(("X-Conversation-Id" = Option<String>, Header, description = "The same as `conversation_id`")),
    responses(
        (status = 200, description = "A chat completion, with the router's `decision` as an extra field", content(
            (Object = "application/json"), (ServerSentEvent = "text/event-stream"),
        )),
        (status = 400, description = "The request is not valid"),
        (status = 404, description = "`model_not_found`"),
        (status = 409, description = "`no_agents`"),
        (status = 502, description = "`decision_failed` or `agents_failed`"),
        (status = 504, description = "`decision_timeout` or `agents_failed`"),
        (status = 508, description = "`routing_loop`"),
    )
)]
pub(super) async fn complete(
    axum::extract::State(openai): State,
    headers: HeaderMap,
    Incoming { json, arrival, log }: Incoming,
) -> Result<Response, OpenAiError> {
    let service = Arc::clone(&openai.service);
    let chat = ChatRequest::parse(&json)?;
    drop(json);
    let request =
        service.validate(chat.to_route_request(&headers, &openai, &arrival.principal)?)?;
    let mut writer = CompletionWriter {
        id: format!("chatcmpl-{}", arrival.id),
        created: SystemTime::UNIX_EPOCH
            .elapsed()
            .map_or(0, |since| since.as_secs()),
        include_usage: chat.includes_usage(),
        model: chat.into_model(),
        composer: Composer::default(),
        digest: AnswerDigest::new(arrival.principal.name(), request.input.as_str()),
        openai,
    };
    if request.stream {
        let events = service.route_stream(arrival, request).await?;
        return Ok(sse::response(events, log, move |event| {
            writer.render(event)
        }));
    }
    let lease = arrival.admission.lease();
    let outcome = service.route(arrival, &request).await?;
    let text = writer.whole_text(&outcome);
    Ok(json_response_with_lease(
        &writer.whole(&text, &outcome),
        lease,
    ))
}

/// A whole completion, or one chunk of a streamed one.
#[derive(Serialize)]
struct Completion<'a> {
    id: &'a str,
    object: &'static str,
    created: u64,
    model: &'a str,
    choices: Vec<CompletionChoice<'a>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    usage: Option<CompletionUsage>,
    #[serde(skip_serializing_if = "Option::is_none")]
    decision: Option<&'a Decision>,
}

#[derive(Serialize)]
struct CompletionChoice<'a> {
    index: u32,
    #[serde(flatten)]
    content: ChoiceContent<'a>,
    finish_reason: Option<&'static str>,
}

#[derive(Serialize)]
#[serde(rename_all = "snake_case")]
enum ChoiceContent<'a> {
    Message(AssistantMessage<'a>),
    Delta(AssistantMessage<'a>),
}

#[derive(Default, Serialize)]
struct AssistantMessage<'a> {
    #[serde(skip_serializing_if = "Option::is_none")]
    role: Option<&'static str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    content: Option<&'a str>,
}

impl<'a> AssistantMessage<'a> {
    fn with_role(content: &'a str) -> Self {
        Self {
            role: Some("assistant"),
            content: Some(content),
        }
    }
}

/// The tokens used for the decision. The router does not know how many the agents use.
#[derive(Serialize)]
struct CompletionUsage {
    prompt_tokens: u64,
    completion_tokens: u64,
    total_tokens: u64,
}

impl CompletionUsage {
    fn of(outcome: &Outcome) -> Self {
        let usage = outcome.decision.usage.unwrap_or_default();
        Self {
            prompt_tokens: usage.input_tokens,
            completion_tokens: usage.output_tokens,
            total_tokens: usage.input_tokens.saturating_add(usage.output_tokens),
        }
    }
}

/// Writes one reply. Its text is composed in the same way whether or not it is streamed.
struct CompletionWriter {
    id: String,
    created: u64,
    model: String,
    include_usage: bool,
    composer: Composer,
    digest: AnswerDigest,
    openai: OpenAi,
}

impl CompletionWriter {
    fn whole_text(&mut self, outcome: &Outcome) -> String {
        let mut text = self.begin(&outcome.decision);
        text.extend(
            outcome
                .results
                .iter()
                .map(|result| self.composer.result(result)),
        );
        self.digest.add(&text);
        self.openai.authors.remember(&self.digest, outcome);
        text
    }

    fn whole<'a>(&'a self, text: &'a str, outcome: &'a Outcome) -> Completion<'a> {
        let message = ChoiceContent::Message(AssistantMessage::with_role(text));
        Completion {
            object: "chat.completion",
            usage: Some(CompletionUsage::of(outcome)),
            decision: Some(&outcome.decision),
            ..self.chunk(message, Some("stop"))
        }
    }

    fn render(&mut self, event: RouteEvent) -> Vec<Event> {
        let mut events = Vec::new();
        let text = match event {
            RouteEvent::Decision(decision) => {
                let first = Completion {
                    decision: Some(&decision),
                    ..self.chunk(ChoiceContent::Delta(AssistantMessage::with_role("")), None)
                };
                events.push(json_event(None, &first));
                self.begin(&decision)
            }
            RouteEvent::Delta { agent, text } => self.composer.delta(&agent, &text),
            RouteEvent::Result(result) => self.composer.result(&result),
            RouteEvent::End(result) => {
                return match *result {
                    Ok(outcome) => self.end(&outcome),
                    Err(error) => {
                        let error = OpenAiError::from(ServiceError::from(error));
                        vec![json_event(None, &error.body())]
                    }
                };
            }
        };
        if !text.is_empty() {
            self.digest.add(&text);
            let delta = ChoiceContent::Delta(AssistantMessage {
                role: None,
                content: Some(&text),
            });
            events.push(json_event(None, &self.chunk(delta, None)));
        }
        events
    }

    fn begin(&mut self, decision: &Decision) -> String {
        let no_match_message = &self.openai.service.settings().no_match_message;
        self.composer.begin(&decision.selected, no_match_message)
    }

    fn end(&self, outcome: &Outcome) -> Vec<Event> {
        self.openai.authors.remember(&self.digest, outcome);
        let last = self.chunk(
            ChoiceContent::Delta(AssistantMessage::default()),
            Some("stop"),
        );
        let mut events = vec![json_event(None, &last)];
        if self.include_usage {
            let usage = Completion {
                choices: Vec::new(),
                usage: Some(CompletionUsage::of(outcome)),
                ..last
            };
            events.push(json_event(None, &usage));
        }
        events.push(Event::default().data("[DONE]"));
        events
    }

    fn chunk<'a>(
        &'a self,
        content: ChoiceContent<'a>,
        finish_reason: Option<&'static str>,
    ) -> Completion<'a> {
        Completion {
            id: &self.id,
            object: "chat.completion.chunk",
            created: self.created,
            model: &self.model,
            choices: vec![CompletionChoice {
                index: 0,
                content,
                finish_reason,
            }],
            usage: None,
            decision: None,
        }
    }
}
