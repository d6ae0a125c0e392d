//! Protocol `openai`: any server of chat completions.

use std::borrow::Cow;

use reqwest::Method;
use serde::de::IgnoredAny;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use url::Url;

use super::briefing;
use super::endpoint::{Endpoint, below};
use super::events::{Events, cut_short};
use crate::agent::{AgentSpec, Role};
use crate::dispatch::{AgentCaller, Call, CallError, Deltas, Reply};
use crate::json;

pub(super) struct OpenaiAgent {
    endpoint: Endpoint,
    model: String,
}

#[derive(Serialize)]
struct Request<'a> {
    model: &'a str,
    messages: Vec<Message<'a>>,
    stream: bool,
}

#[derive(Serialize)]
struct Message<'a> {
    role: Role,
    content: Cow<'a, str>,
}

/// A completion, or a chunk of one.
#[derive(Deserialize)]
struct Completion {
    choices: Option<Vec<Choice>>,
    error: Option<Value>,
}

#[derive(Deserialize)]
struct Choice {
    message: Option<Answer>,
    delta: Option<Answer>,
    finish_reason: Option<String>,
}

#[derive(Default, Deserialize)]
struct Answer {
    content: Option<Text>,
    refusal: Option<String>,
    tool_calls: Option<Vec<IgnoredAny>>,
}

#[derive(Deserialize)]
#[serde(untagged)]
enum Text {
    Whole(String),
    Parts(Vec<Part>),
}

#[derive(Deserialize)]
struct Part {
    text: Option<String>,
}

impl OpenaiAgent {
    pub(super) fn new(spec: &AgentSpec, endpoint: Endpoint) -> Self {
        let model = spec.model.clone().unwrap_or_default();
        Self { endpoint, model }
    }

    async fn read(&self, mut events: Events, deltas: &Deltas) -> Result<String, CallError> {
        const SHAPE: &str = "a chat completion";
        let (mut text, mut finished, mut wants_tools) = (String::new(), false, false);
        while let Some(data) = events.next().await? {
            if data.trim() == "[DONE]" {
                finished = true;
                break;
            }
            let completion: Completion = self.endpoint.parse(&data, SHAPE)?;
            if let Some(error) = completion.error {
                return Err(self.endpoint.reported_json(&error));
            }
            let choice = match completion.choices.into_iter().flatten().next() {
                Some(choice) if events.is_stream || choice.message.is_some() => choice,
                // The chunks for usage and for content filters have no choice.
                None if events.is_stream => continue,
                _ => return Err(self.endpoint.unexpected(&data, SHAPE)),
            };
            if let Some(reason @ ("error" | "content_filter")) = choice.finish_reason.as_deref() {
                return Err(CallError::new(format!("stopped its answer: {reason}")));
            }
            finished |= !events.is_stream || choice.finish_reason.is_some_and(|r| !r.is_empty());
            let (answer, start) = (choice.delta.or(choice.message), text.len());
            let answer = answer.unwrap_or_default();
            match answer.content {
                Some(Text::Whole(piece)) => text.push_str(&piece),
                Some(Text::Parts(parts)) => text.extend(parts.into_iter().filter_map(|p| p.text)),
                None => {}
            }
            text.extend(answer.refusal);
            wants_tools |= answer.tool_calls.is_some_and(|calls| !calls.is_empty());
            deltas.send(&text[start..]).await;
        }
        if !finished {
            return Err(cut_short());
        }
        events.close().await;
        if wants_tools && text.is_empty() {
            let message = "answered with tool calls alone, and the router runs no tools";
            return Err(CallError::new(message));
        }
        Ok(text)
    }
}

#[async_trait::async_trait]
impl AgentCaller for OpenaiAgent {
    async fn call(&self, call: Call, deltas: Deltas) -> Result<Reply, CallError> {
        let mut body = Vec::new();
        let request = Request {
            model: &self.model,
            messages: messages(&call),
            stream: deltas.is_wanted(),
        };
        json::write(&mut body, &request);
        let url = completions_url(self.endpoint.url(&call)?);
        let request = self
            .endpoint
            .request(Method::POST, url, Some(body), Some(&call))?;
        let response = self.endpoint.send(request).await?;
        let events = Events::new(&self.endpoint, response, &call.lease);
        self.read(events, &deltas).await.map(Reply::new)
    }
}

fn completions_url(url: Url) -> Url {
    match url.path().trim_end_matches('/').ends_with("/v1") {
        true => below(&url, ["chat", "completions"]),
        false => url,
    }
}

/// Neighbours with one role are joined, since many chat templates insist that roles alternate.
fn messages(call: &Call) -> Vec<Message<'_>> {
    let note = briefing::fallback_note(call).map(|note| (Role::System, note.into()));
    let history = call.history.iter();
    let history = history.map(|turn| (turn.role, Cow::from(&turn.content)));
    let request = (Role::User, briefing::request(call).into());
    let mut messages = Vec::<Message>::new();
    for (role, content) in note.into_iter().chain(history).chain([request]) {
        match messages.last_mut() {
            Some(last) if last.role == role => last.content.to_mut().extend(["\n\n", &content]),
            _ => messages.push(Message { role, content }),
        }
    }
    messages
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_base_url_gets_its_path_and_a_full_one_stays() {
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
