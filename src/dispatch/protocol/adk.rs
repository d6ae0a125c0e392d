//! Protocol `adk`: an app of Google's Agent Development Kit, as `adk api_server` serves it.

use std::collections::HashMap;
use std::sync::Arc;

use reqwest::Method;
use serde::Deserialize;
use serde_json::{Value, json};
use url::Url;
use uuid::Uuid;

use super::briefing;
use super::endpoint::{Endpoint, below};
use super::events::{Events, cut_short};
use super::farewell::Farewell;
use super::passages::Passages;
use crate::agent::{AgentSpec, Content};
use crate::dispatch::{AgentCaller, Call, CallError, Deltas, Reply};
use crate::outbound::Response;

/// The user of all calls outside a conversation. ADK keeps a record of each user for good.
const PASSING_USER: &str = "decision-router";

pub(super) struct AdkAgent {
    endpoint: Arc<Endpoint>,
    name: String,
    app: String,
}

/// A conversation is a user of its own, so that what an app remembers about its user stays there.
fn user<'a>(call: &Call, session: &'a str) -> &'a str {
    match call.conversation_id {
        Some(_) => session,
        None => PASSING_USER,
    }
}

impl AdkAgent {
    pub(super) fn new(spec: &AgentSpec, endpoint: Endpoint) -> Self {
        Self {
            endpoint: Arc::new(endpoint),
            name: spec.name.clone(),
            app: spec.app.clone().unwrap_or_default(),
        }
    }

    async fn post(&self, url: Url, body: Value, call: &Call) -> Result<Response, CallError> {
        let body = Some(body.to_string().into_bytes());
        let request = self.endpoint.request(Method::POST, url, body, Some(call))?;
        self.endpoint.send(request).await
    }

    /// Makes a session, which is deleted again unless the farewell is called off.
    async fn open(&self, session: &str, call: &Call) -> Result<Farewell, CallError> {
        let path = ["apps", &self.app, "users", user(call, session), "sessions"];
        let sessions = below(&self.endpoint.url(call)?, path);
        let url = below(&sessions, [session]);
        let delete = self
            .endpoint
            .request(Method::DELETE, url, None, Some(call))?;
        let farewell = Farewell::new(&self.endpoint, delete);
        match self
            .post(sessions, json!({"sessionId": session}), call)
            .await
        {
            // Read to its end, the reply leaves its connection free for the run.
            Ok(response) => drop(self.endpoint.body(response, &call.lease).bytes().await?),
            Err(error) if error.status == Some(409) => {}
            Err(error) => {
                farewell.call_off();
                return Err(error);
            }
        }
        Ok(farewell)
    }

    /// `/run_sse` serves plain calls too: unlike `/run`, it says why an agent failed.
    async fn run(
        &self,
        session: &str,
        remembers: bool,
        call: &Call,
        deltas: &Deltas,
    ) -> Result<Reply, CallError> {
        let text = briefing::message(call, &self.name, remembers);
        let body = json!({
            "appName": self.app,
            "userId": user(call, session),
            "sessionId": session,
            "newMessage": {"role": "user", "parts": [{"text": text}]},
            "streaming": deltas.is_wanted(),
        });
        let url = below(&self.endpoint.url(call)?, ["run_sse"]);
        let response = self.post(url, body, call).await?;
        let mut events = Events::new(&self.endpoint, response, &call.lease);
        let mut run = Run::default();
        while let Some(data) = events.next().await? {
            let batch = match events.is_stream {
                true => vec![self.endpoint.parse(&data, "an ADK event")?],
                false => self.endpoint.parse(&data, "a list of ADK events")?,
            };
            batch.into_iter().for_each(|event| run.take(event));
            run.passages.relay(deltas).await;
        }
        if let Some(failure) = &run.failure {
            return Err(self.endpoint.reported_json(failure));
        }
        let reply = Reply::new(run.output()?);
        Ok(match call.conversation_id {
            Some(_) => reply.with_state(json!({"session": session})),
            None => reply,
        })
    }
}

#[async_trait::async_trait]
impl AgentCaller for AdkAgent {
    async fn call(&self, call: Call, deltas: Deltas) -> Result<Reply, CallError> {
        if let Some(session) = call.state.as_ref().and_then(|s| s["session"].as_str()) {
            match self.run(session, true, &call, &deltas).await {
                // The server has lost the session, so a new one is told the whole history.
                Err(error) if error.status == Some(404) => {}
                result => return result,
            }
        }
        let session = Uuid::now_v7().to_string();
        let farewell = self.open(&session, &call).await?;
        let reply = self.run(&session, false, &call, &deltas).await?;
        if reply.state.is_some() {
            farewell.call_off();
        }
        Ok(reply)
    }
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Event {
    author: Option<String>,
    content: Option<Message>,
    partial: Option<bool>,
    output: Option<Content>,
    error: Option<Value>,
    error_code: Option<String>,
    error_message: Option<String>,
}

#[derive(Deserialize)]
struct Message {
    parts: Option<Vec<Part>>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Part {
    text: Option<String>,
    thought: Option<bool>,
    function_response: Option<ToolResult>,
}

#[derive(Deserialize)]
struct ToolResult {
    response: Option<Content>,
}

/// What the events of one run add up to.
#[derive(Default)]
struct Run {
    passages: Passages,
    events: usize,
    /// The passage of each author whose partial events still lack the one that repeats them all.
    unfinished: HashMap<String, usize>,
    /// What a workflow or the last tool returned, for a run without any text.
    data: Option<Content>,
    failure: Option<Value>,
}

impl Run {
    fn take(&mut self, event: Event) {
        self.events += 1;
        let mut text = String::new();
        let parts = event.content.and_then(|message| message.parts);
        for part in parts.into_iter().flatten() {
            text.extend(part.text.filter(|_| part.thought != Some(true)));
            let result = part.function_response.and_then(|result| result.response);
            self.data = result.or(self.data.take());
        }
        self.data = event.output.or(self.data.take());
        if text.is_empty() {
            let reason = event.error_message.or(event.error_code).map(Value::from);
            self.failure = event.error.or(reason).or(self.failure.take());
            return;
        }
        // An app that goes on talking after a model's error has dealt with it.
        self.failure = None;
        let author = event.author.unwrap_or_default();
        let passage = self.unfinished.remove(&author).unwrap_or(self.events);
        if event.partial == Some(true) {
            self.passages.append(&passage.to_string(), &text, false);
            self.unfinished.insert(author, passage);
        } else {
            self.passages.replace(&passage.to_string(), text, true);
        }
    }

    fn output(self) -> Result<Content, CallError> {
        if self.events == 0 || !self.unfinished.is_empty() {
            return Err(cut_short());
        }
        let text = self.passages.text("")?;
        let data = self.data.filter(|_| text.is_empty());
        Ok(data.unwrap_or_else(|| text.into()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn run(events: &[Value]) -> Run {
        let mut run = Run::default();
        for event in events {
            run.take(serde_json::from_str(&event.to_string()).unwrap());
        }
        run
    }

    fn says(author: &str, text: &str, partial: bool) -> Value {
        json!({"author": author, "partial": partial, "content": {"parts": [{"text": text}]}})
    }

    #[test]
    fn authors_who_speak_at_once_keep_their_own_passages() {
        let run = run(&[
            says("a", "o", true),
            says("b", "t", true),
            says("a", "ne", true),
            says("b", "two", false),
            says("a", "one", false),
            says("a", "three", false),
        ]);
        assert_eq!(run.output().unwrap().as_str(), "one\n\ntwo\n\nthree");
    }

    #[test]
    fn a_tools_result_is_the_output_only_of_a_run_without_text() {
        let tool = json!({"content": {"parts": [{"functionResponse": {"response": {"n": 1}}}]}});
        let events = [tool, says("a", "one", false)];
        assert_eq!(run(&events[..1]).output(), Ok(json!({"n": 1}).into()));
        assert_eq!(run(&events).output(), Ok("one".into()));
    }

    #[test]
    fn an_error_stands_unless_the_app_goes_on_talking() {
        let (error, text) = (json!({"errorCode": "SAFETY"}), says("a", "one", false));
        assert!(
            run(&[text.clone(), error.clone(), json!({})])
                .failure
                .is_some()
        );
        assert!(run(&[error, text]).failure.is_none());
    }
}
