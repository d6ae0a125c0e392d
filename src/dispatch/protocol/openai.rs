//! Protocol `openai`: any server that implements the chat completions API.

use std::borrow::Cow;

use reqwest::Method;
use serde::de::IgnoredAny;
use serde::{Deserialize, Serialize};
use url::Url;

use super::answer_limit::{AnswerLimit, AnswerSize};
use super::endpoint::{AgentEndpoint, reserve_for_parsing, with_path_segments};
use super::events::{EventReader, incomplete_reply};
use super::prompt;
use crate::agent::{AgentSpec, Content, Role};
use crate::dispatch::{AgentCaller, Call, CallError, Deltas, Reply};
use crate::json;
use crate::outbound::Lease;

pub(super) struct OpenaiAgent {
    endpoint: AgentEndpoint,
    model: String,
}

#[derive(Serialize)]
struct OpenaiRequest<'a> {
    model: &'a str,
    messages: Vec<OpenaiMessage<'a>>,
    stream: bool,
}

#[derive(Serialize)]
struct OpenaiMessage<'a> {
    role: Role,
    content: Cow<'a, str>,
}

/// A completion, or a chunk of one.
#[derive(Deserialize)]
struct OpenaiCompletion {
    choices: Option<Vec<OpenaiChoice>>,
    error: Option<Content>,
}

#[derive(Deserialize)]
struct OpenaiChoice {
    message: Option<OpenaiAnswer>,
    delta: Option<OpenaiAnswer>,
    finish_reason: Option<String>,
}

#[derive(Default, Deserialize)]
struct OpenaiAnswer {
    content: Option<OpenaiContent>,
    refusal: Option<String>,
    tool_calls: Option<Vec<IgnoredAny>>,
}

#[derive(Deserialize)]
#[serde(untagged)]
enum OpenaiContent {
    Text(String),
    Parts(Vec<OpenaiPart>),
}

#[derive(Deserialize)]
struct OpenaiPart {
    text: Option<String>,
}

impl OpenaiAgent {
    pub(super) fn new(spec: &AgentSpec, endpoint: AgentEndpoint) -> Self {
        let model = spec.model.clone().unwrap_or_default();
        Self { endpoint, model }
    }

    async fn read(
        &self,
        mut events: EventReader,
        deltas: &Deltas,
        lease: &Lease,
    ) -> Result<String, CallError> {
        let mut answer = AnswerSoFar::default();
        let mut limit = AnswerLimit::new(&self.endpoint, lease);
        while let Some(data) = events.next().await? {
            if data.trim() == "[DONE]" {
                answer.finished = true;
                break;
            }
            let start = answer.text.len();
            if let Some(choice) = self.first_choice(data, events.is_stream, lease)? {
                answer.apply(choice)?;
                answer.finished |= !events.is_stream;
            }
            limit.update(AnswerSize::content(answer.text.len()))?;
            deltas.send(&answer.text[start..]).await;
        }
        if !answer.finished {
            return Err(incomplete_reply());
        }
        events.close().await;
        if answer.wants_tools && answer.text.is_empty() {
            let message = "answered with tool calls alone, and the router runs no tools";
            return Err(CallError::new(message));
        }
        Ok(answer.text)
    }

    fn first_choice(
        &self,
        data: String,
        is_stream: bool,
        lease: &Lease,
    ) -> Result<Option<OpenaiChoice>, CallError> {
        const EXPECTED: &str = "a chat completion";
        let _parsing = reserve_for_parsing(&data, &[], lease)?;
        let completion: OpenaiCompletion = self.endpoint.parse(&data, EXPECTED)?;
        if let Some(error) = completion.error {
            return Err(self.endpoint.agent_error_from_json(&error));
        }
        match completion.choices.into_iter().flatten().next() {
            Some(choice) if is_stream || choice.message.is_some() => Ok(Some(choice)),
            // Chunks that carry usage or content filter results have no choices.
            None if is_stream => Ok(None),
            _ => Err(self.endpoint.unexpected_reply(&data, EXPECTED)),
        }
    }

    fn request_body(&self, call: &Call, stream: bool) -> Vec<u8> {
        let mut body = Vec::new();
        let request = OpenaiRequest {
            model: &self.model,
            messages: messages(call),
            stream,
        };
        json::write(&mut body, &request);
        body
    }
}

#[derive(Default)]
struct AnswerSoFar {
    text: String,
    finished: bool,
    wants_tools: bool,
}

impl AnswerSoFar {
    fn apply(&mut self, choice: OpenaiChoice) -> Result<(), CallError> {
        if let Some(reason @ ("error" | "content_filter")) = choice.finish_reason.as_deref() {
            return Err(CallError::new(format!("stopped its answer: {reason}")));
        }
        self.finished |= choice.finish_reason.is_some_and(|r| !r.is_empty());
        let answer = choice.delta.or(choice.message).unwrap_or_default();
        match answer.content {
            Some(OpenaiContent::Text(piece)) => self.text.push_str(&piece),
            Some(OpenaiContent::Parts(parts)) => {
                self.text.extend(parts.into_iter().filter_map(|p| p.text))
            }
            None => {}
        }
        self.text.extend(answer.refusal);
        self.wants_tools |= answer.tool_calls.is_some_and(|calls| !calls.is_empty());
        Ok(())
    }
}

#[async_trait::async_trait]
impl AgentCaller for OpenaiAgent {
    async fn call(&self, call: Call, deltas: Deltas) -> Result<Reply, CallError> {
        let body = self.request_body(&call, deltas.is_wanted());
        let url = completions_url(self.endpoint.url(&call)?);
        let request = self
            .endpoint
            .request(Method::POST, url, Some(body), Some(&call))?;
        let response = call.mark_answer(self.endpoint.send(request).await?);
        let events = EventReader::new(&self.endpoint, response, &call.lease);
        self.read(events, &deltas, &call.lease)
            .await
            .map(Reply::new)
    }
}

fn completions_url(url: Url) -> Url {
    if url.path().trim_end_matches('/').ends_with("/v1") {
        with_path_segments(&url, ["chat", "completions"])
    } else {
        url
    }
}

/// Builds the message list. Consecutive messages with the same role are merged, because many chat
/// templates require roles to alternate.
fn messages(call: &Call) -> Vec<OpenaiMessage<'_>> {
    let note = prompt::fallback_note(call).map(|note| (Role::System, note.into()));
    let history = call.history.iter();
    let history = history.map(|turn| (turn.role, Cow::from(&turn.content)));
    let request = (Role::User, prompt::with_previous_outputs(call).into());
    let mut messages = Vec::<OpenaiMessage>::new();
    for (role, content) in note.into_iter().chain(history).chain([request]) {
        match messages.last_mut() {
            Some(last) if last.role == role => last.content.to_mut().extend(["\n\n", &content]),
            _ => messages.push(OpenaiMessage { role, content }),
        }
    }
    messages
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_base_url_gets_the_completions_path_and_a_full_url_is_unchanged() {
        for (given, called) in [
            ("http://a/v1", "http://a/v1/chat/completions"),
            ("http://a/x/v1/?v=2", "http://a/x/v1/chat/completions?v=2"),
            (
                "http://a/v1/chat/completions",
                "http://a/v1/chat/completions",
            ),
            ("http://a/chat", "http://a/chat"),
        ] {
            assert_eq!(completions_url(given.parse().unwrap()).as_str(), called);
        }
    }
}
