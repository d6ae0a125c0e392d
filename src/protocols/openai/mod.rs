//! Protocol `openai`: any server that implements the chat completions API.

mod answer;
mod message;
mod request;
mod transcript;

use std::sync::Arc;

use hyper::Method;
use url::Url;

use self::answer::AnswerSoFar;
use super::endpoint::{AgentEndpoint, with_path_segments};
use super::events::{EventReader, incomplete_reply};
use crate::dispatch::{AgentCaller, Call, CallError, Deltas, Reply};

pub(super) struct OpenaiAgent(pub Arc<AgentEndpoint>);

#[async_trait::async_trait]
impl AgentCaller for OpenaiAgent {
    async fn call(&self, call: Call, deltas: Deltas) -> Result<Reply, CallError> {
        let Self(endpoint) = self;
        let (body, warnings) = request::body(endpoint, &call, deltas.is_wanted())?;
        let url = completions_url(endpoint.url(&call)?);
        let request = endpoint.request(Method::POST, url, Some(body), Some(&call))?;
        let request = request.with_idempotency_key(call.idempotency_key.as_ref());
        let response = endpoint.send_input(request, &call).await?;
        let mut events = EventReader::new(response, endpoint.limit(Some(&call)));
        let mut answer = AnswerSoFar::default();
        while let Some(data) = events.next().await? {
            if data.trim() == "[DONE]" {
                answer.finished = true;
                break;
            }
            let start = answer.text().len();
            answer.apply(data, events.is_stream, endpoint)?;
            events.keep(answer.size())?;
            deltas.send(&answer.text()[start..]).await;
        }
        if !answer.finished {
            return Err(incomplete_reply());
        }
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
