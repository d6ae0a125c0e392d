//! Protocol `adk`: an app built with Google's Agent Development Kit and served by `adk api_server`.

use std::collections::HashMap;
use std::sync::Arc;

use reqwest::Method;
use serde::Deserialize;
use serde_json::{Value, json};
use url::Url;
use uuid::Uuid;

use super::answer_limit::{AnswerLimit, AnswerSize};
use super::cleanup::CleanupGuard;
use super::endpoint::{AgentEndpoint, reserve_for_parsing, with_path_segments};
use super::events::{EventReader, incomplete_reply};
use super::prompt;
use super::text_accumulator::TextAccumulator;
use crate::agent::{AgentSpec, Content};
use crate::dispatch::{AgentCaller, Call, CallError, Deltas, Reply};
use crate::outbound::{Lease, Response};

/// The user id for all calls outside a conversation. They share one id because ADK keeps a
/// permanent record of every user.
const SHARED_USER_ID: &str = "decision-router";
/// The fields of an event that may be large, and that are skipped or kept as text.
const UNPARSED_FIELDS: [&str; 4] = ["actions", "args", "output", "response"];

pub(super) struct AdkAgent {
    endpoint: Arc<AgentEndpoint>,
    name: String,
    app: String,
}

/// Each conversation gets its own user id, so that what an app remembers about a user does not leak
/// into other conversations.
fn user_id<'a>(call: &Call, session: &'a str) -> &'a str {
    match call.conversation_id {
        Some(_) => session,
        None => SHARED_USER_ID,
    }
}

impl AdkAgent {
    pub(super) fn new(spec: &AgentSpec, endpoint: AgentEndpoint) -> Self {
        Self {
            endpoint: Arc::new(endpoint),
            name: spec.name.clone(),
            app: spec.app.clone().unwrap_or_default(),
        }
    }

    async fn post(&self, url: Url, body: Value, call: &Call) -> Result<Response, CallError> {
        let bytes = Some(body.to_string().into_bytes());
        // Only the bytes are charged, so the tree must not be kept while the agent works.
        drop(body);
        let request = self
            .endpoint
            .request(Method::POST, url, bytes, Some(call))?;
        self.endpoint.send(request).await
    }

    /// Creates a session, which is deleted again unless the returned guard is disarmed.
    async fn create_session(&self, session: &str, call: &Call) -> Result<CleanupGuard, CallError> {
        let path = [
            "apps",
            &self.app,
            "users",
            user_id(call, session),
            "sessions",
        ];
        let sessions = with_path_segments(&self.endpoint.url(call)?, path);
        let url = with_path_segments(&sessions, [session]);
        let delete = self
            .endpoint
            .request(Method::DELETE, url, None, Some(call))?;
        let cleanup = CleanupGuard::new(&self.endpoint, delete);
        match self
            .post(sessions, json!({"sessionId": session}), call)
            .await
        {
            // Reading the response to its end lets the run reuse the connection.
            Ok(response) => self.endpoint.body(response, &call.lease).drain().await?,
            Err(error) if error.status == Some(409) => {}
            Err(error) => {
                cleanup.disarm();
                return Err(error);
            }
        }
        Ok(cleanup)
    }

    /// Runs the app. Non-streaming calls use `/run_sse` too, because unlike `/run` it reports why
    /// an agent failed.
    async fn run(
        &self,
        session: &str,
        has_session: bool,
        call: &Call,
        deltas: &Deltas,
    ) -> Result<Reply, CallError> {
        let text = || prompt::with_history(call, &self.name, has_session);
        let body = json!({
            "appName": self.app,
            "userId": user_id(call, session),
            "sessionId": session,
            "newMessage": {"role": "user", "parts": [{"text": text()}]},
            "streaming": deltas.is_wanted(),
        });
        let url = with_path_segments(&self.endpoint.url(call)?, ["run_sse"]);
        let response = call.mark_answer(self.post(url, body, call).await?);
        let mut events = EventReader::new(&self.endpoint, response, &call.lease);
        let mut run = AdkRun::default();
        let mut limit = AnswerLimit::new(&self.endpoint, &call.lease);
        while let Some(data) = events.next().await? {
            self.apply_events(&mut run, data, events.is_stream, &call.lease)?;
            limit.update(run.size(deltas))?;
            run.text.send_deltas(deltas).await;
        }
        if let Some(failure) = &run.failure {
            return Err(self.endpoint.agent_error_from_json(failure));
        }
        let reply = Reply::new(run.output()?);
        Ok(match call.conversation_id {
            Some(_) => reply.with_state(json!({"session": session})),
            None => reply,
        })
    }

    fn apply_events(
        &self,
        run: &mut AdkRun,
        data: String,
        is_stream: bool,
        lease: &Lease,
    ) -> Result<(), CallError> {
        let _parsing = reserve_for_parsing(&data, &UNPARSED_FIELDS, lease)?;
        let batch = if is_stream {
            vec![self.endpoint.parse(&data, "an ADK event")?]
        } else {
            self.endpoint.parse(&data, "a list of ADK events")?
        };
        batch.into_iter().for_each(|event| run.apply(event));
        Ok(())
    }
}

#[async_trait::async_trait]
impl AgentCaller for AdkAgent {
    async fn call(&self, call: Call, deltas: Deltas) -> Result<Reply, CallError> {
        if let Some(session) = call.state.as_ref().and_then(|s| s["session"].as_str()) {
            match self.run(session, true, &call, &deltas).await {
                // The server has lost the session, so a new one is created and given the whole
                // history.
                Err(error) if error.status == Some(404) => {}
                result => return result,
            }
        }
        let session = Uuid::now_v7().to_string();
        let cleanup = self.create_session(&session, &call).await?;
        let reply = self.run(&session, false, &call, &deltas).await?;
        if reply.state.is_some() {
            cleanup.disarm();
        }
        Ok(reply)
    }
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct AdkEvent {
    author: Option<String>,
    content: Option<AdkContent>,
    partial: Option<bool>,
    output: Option<Content>,
    error: Option<Content>,
    error_code: Option<String>,
    error_message: Option<String>,
}

#[derive(Deserialize)]
struct AdkContent {
    parts: Option<Vec<AdkPart>>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct AdkPart {
    text: Option<String>,
    thought: Option<bool>,
    function_response: Option<ToolResult>,
}

#[derive(Deserialize)]
struct ToolResult {
    response: Option<Content>,
}

/// The accumulated result of the events of one run.
#[derive(Default)]
struct AdkRun {
    text: TextAccumulator,
    event_count: usize,
    /// For each author with partial events, the segment that is waiting for the final event, which
    /// repeats all of their text.
    unfinished: HashMap<String, usize>,
    /// The result of a workflow or of the last tool. It is the output if the run produces no text.
    data: Option<Content>,
    failure: Option<Content>,
    /// The total length of the keys of `unfinished`.
    author_bytes: usize,
}

impl AdkRun {
    fn apply(&mut self, event: AdkEvent) {
        self.event_count += 1;
        let mut text = String::new();
        let parts = event.content.and_then(|message| message.parts);
        for part in parts.into_iter().flatten() {
            text.extend(part.text.filter(|_| part.thought != Some(true)));
            let result = part.function_response.and_then(|result| result.response);
            self.data = result.or(self.data.take());
        }
        self.data = event.output.or(self.data.take());
        if text.is_empty() {
            let reason = event.error_message.or(event.error_code).map(Content::from);
            self.failure = event.error.or(reason).or(self.failure.take());
            return;
        }
        // An app that produces more text after a model error has recovered from that error.
        self.failure = None;
        let author = event.author.unwrap_or_default();
        let unfinished = self.unfinished.remove(&author);
        self.author_bytes -= unfinished.map_or(0, |_| author.len());
        let segment = unfinished.unwrap_or(self.event_count);
        if event.partial == Some(true) {
            self.text.append(&segment.to_string(), &text, false);
            self.author_bytes += author.len();
            self.unfinished.insert(author, segment);
        } else {
            self.text.replace(&segment.to_string(), text, true);
        }
    }

    fn size(&self, deltas: &Deltas) -> AnswerSize {
        let kept = self.data.iter().chain(&self.failure);
        let kept_bytes: usize = kept.map(|content| content.as_str().len()).sum();
        self.text.size(deltas) + AnswerSize::overhead(kept_bytes + self.author_bytes)
    }

    fn output(self) -> Result<Content, CallError> {
        if self.event_count == 0 || !self.unfinished.is_empty() {
            return Err(incomplete_reply());
        }
        let text = self.text.text("")?;
        let data = self.data.filter(|_| text.is_empty());
        Ok(data.unwrap_or_else(|| text.into()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn run(events: &[Value]) -> AdkRun {
        let mut run = AdkRun::default();
        for event in events {
            run.apply(serde_json::from_str(&event.to_string()).unwrap());
        }
        run
    }

    fn text_event(author: &str, text: &str, partial: bool) -> Value {
        json!({"author": author, "partial": partial, "content": {"parts": [{"text": text}]}})
    }

    #[test]
    fn interleaved_authors_keep_separate_segments() {
        let run = run(&[
            text_event("a", "o", true),
            text_event("b", "t", true),
            text_event("a", "ne", true),
            text_event("b", "two", false),
            text_event("a", "one", false),
            text_event("a", "three", false),
        ]);
        assert_eq!(run.output().unwrap().as_str(), "one\n\ntwo\n\nthree");
    }

    #[test]
    fn a_tools_result_is_the_output_only_of_a_run_without_text() {
        let tool = json!({"content": {"parts": [{"functionResponse": {"response": {"n": 1}}}]}});
        let events = [tool, text_event("a", "one", false)];
        assert_eq!(run(&events[..1]).output(), Ok(json!({"n": 1}).into()));
        assert_eq!(run(&events).output(), Ok("one".into()));
    }

    #[test]
    fn an_error_is_kept_unless_more_text_follows() {
        let error = json!({"errorCode": "SAFETY"});
        let text = text_event("a", "one", false);
        assert!(
            run(&[text.clone(), error.clone(), json!({})])
                .failure
                .is_some()
        );
        assert!(run(&[error, text]).failure.is_none());
    }
}
