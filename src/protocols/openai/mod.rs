//! Protocol `openai`: any server that implements the chat completions API.

mod answer;
mod message;
mod options;
mod request;
mod transcript;

use hyper::Method;
use url::Url;

use self::answer::{AnswerSoFar, OpenaiCompletion};
use super::endpoint::{AgentEndpoint, with_path_segments};
use super::events::{EventReader, incomplete_reply};
use crate::agent::AgentSpec;
use crate::dispatch::{AgentCaller, Call, CallError, Deltas, Reply};

pub(super) struct OpenaiAgent {
    endpoint: AgentEndpoint,
    name: String,
    model: String,
    system_prompt: Option<String>,
}

impl OpenaiAgent {
    pub(super) fn new(spec: &AgentSpec, endpoint: AgentEndpoint) -> Self {
        Self {
            endpoint,
            name: spec.name.clone(),
            model: spec.model.clone().unwrap_or_default(),
            system_prompt: spec.system_prompt.clone(),
        }
    }

    async fn read(
        &self,
        mut events: EventReader,
        deltas: &Deltas,
    ) -> Result<AnswerSoFar, CallError> {
        let mut answer = AnswerSoFar::default();
        while let Some(data) = events.next().await? {
            if data.trim() == "[DONE]" {
                answer.finished = true;
                break;
            }
            let start = answer.text().len();
            let completion = self.parse(data, events.is_stream)?;
            answer.leave_out_citations(completion.citations);
            answer.set_usage(completion.usage);
            // Chunks that carry usage or content filter results have no choices.
            if let Some(choice) = completion.choices.into_iter().flatten().next() {
                answer.apply(choice, &self.endpoint)?;
                answer.finished |= !events.is_stream;
            }
            events.keep(answer.size())?;
            deltas.send(&answer.text()[start..]).await;
        }
        if !answer.finished {
            return Err(incomplete_reply());
        }
        events.close().await;
        Ok(answer)
    }

    fn parse(&self, data: String, is_stream: bool) -> Result<OpenaiCompletion, CallError> {
        const EXPECTED: &str = "a chat completion";
        let completion: OpenaiCompletion = self.endpoint.parse(&data, EXPECTED)?;
        if let Some(error) = completion.error {
            return Err(self.endpoint.agent_error_from_json(&error));
        }
        let first = completion.choices.iter().flatten().next();
        if !is_stream && first.is_none_or(|choice| choice.message.is_none()) {
            return Err(self.endpoint.unexpected_reply(&data, EXPECTED));
        }
        Ok(completion)
    }
}

#[async_trait::async_trait]
impl AgentCaller for OpenaiAgent {
    async fn call(&self, call: Call, deltas: Deltas) -> Result<Reply, CallError> {
        let (body, warnings) = self.request_body(&call, deltas.is_wanted())?;
        let url = completions_url(self.endpoint.url(&call)?);
        let request = self
            .endpoint
            .request(Method::POST, url, Some(body), Some(&call))?
            .with_idempotency_key(call.idempotency_key.as_ref());
        let response = self.endpoint.send_input(request, &call).await?;
        let events = EventReader::new(response, self.endpoint.limit(Some(&call)));
        let answer = self.read(events, &deltas).await?;
        let mut reply = answer.into_reply(call.chat.as_deref())?;
        reply.warnings.extend(warnings);
        Ok(reply)
    }
}

fn completions_url(url: Url) -> Url {
    if url.path().trim_end_matches('/').ends_with("/v1") {
        with_path_segments(&url, ["chat", "completions"])
    } else {
        url
    }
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
