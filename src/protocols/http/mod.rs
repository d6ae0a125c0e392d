//! Protocol `http`: any service that takes a request and answers with JSON, text, a stream of
//! records or a file.

mod accepted;
mod document;
mod json_lines;
mod media;
mod record;
mod state;
mod stream;

use hyper::{Method, StatusCode};
use serde::Serialize;
use serde_json::Value;

use self::json_lines::Detected;
use self::media::{Media, MediaKind};
use self::state::StateCapture;
use super::endpoint::AgentEndpoint;
use super::events::EventReader;
use crate::agent::AgentSpec;
use crate::dispatch::{AgentCaller, Call, CallError, Deltas, Reply, ReplyParts};
use crate::json;
use crate::outbound::{CappedBody, Response};

pub(super) struct HttpAgent {
    endpoint: AgentEndpoint,
    method: Method,
    output_pointer: Option<String>,
    state_pointer: Option<String>,
}

/// The body of a request to an agent that has no `body` template.
#[derive(Serialize)]
struct DefaultBody<'a> {
    #[serde(flatten)]
    call: &'a Call,
    #[serde(skip_serializing_if = "Option::is_none")]
    state: Option<&'a Value>,
}

impl HttpAgent {
    pub(super) fn new(spec: &AgentSpec, endpoint: AgentEndpoint) -> Self {
        let method = spec
            .method
            .as_deref()
            .and_then(|method| method.parse().ok());
        Self {
            endpoint,
            method: method.unwrap_or(Method::POST),
            output_pointer: spec.output_pointer.clone(),
            state_pointer: spec.state_pointer.clone(),
        }
    }
}

/// Reads the reply to one call. `document`, `stream` and `accepted` each add one form of it.
struct ReplyReader<'a> {
    endpoint: &'a AgentEndpoint,
    pointer: Option<&'a str>,
    call: &'a Call,
    deltas: &'a Deltas,
    state: StateCapture<'a>,
}

impl ReplyReader<'_> {
    async fn read(&mut self, response: Response) -> Result<ReplyParts, CallError> {
        let (limit, deltas) = (self.endpoint.limit(Some(self.call)), self.deltas);
        let media = Media::from_headers(response.headers());
        let Some(pointer) = self.pointer.filter(|_| media.kind != MediaKind::File) else {
            let mut reader = CappedBody::new(response, limit);
            let body = if deltas.is_wanted() && media.is_text() {
                Box::pin(document::read_and_stream(&mut reader, &media, deltas)).await?
            } else {
                reader.read_to_end().await?
            };
            return self.read_document(&body, &media);
        };
        let events = if media.kind == MediaKind::Events {
            EventReader::new(response, limit)
        } else {
            match json_lines::detect(response, &media, limit).await? {
                Detected::Records(lines) => *lines,
                Detected::Document(body) => return self.read_document(&body, &media),
            }
        };
        Box::pin(self.read_stream(events, pointer)).await
    }
}

#[async_trait::async_trait]
impl AgentCaller for HttpAgent {
    async fn call(&self, call: Call, deltas: Deltas) -> Result<Reply, CallError> {
        let url = self.endpoint.url(&call)?;
        let mut body = self.endpoint.body(&call)?;
        if body.is_none() && self.method != Method::GET {
            let history: usize = call.history.iter().map(|it| it.content.len() + 64).sum();
            let body = body.insert(Vec::with_capacity(call.input.as_str().len() + history + 64));
            let state = call.state.as_ref();
            json::write(body, &DefaultBody { call: &call, state });
        }
        let request = self
            .endpoint
            .request(self.method.clone(), url, body, Some(&call))?
            .with_idempotency_key(call.idempotency_key.as_ref());
        let response = self.endpoint.send_input(request, &call).await?;
        let mut reader = ReplyReader {
            endpoint: &self.endpoint,
            pointer: self.output_pointer.as_deref(),
            call: &call,
            deltas: &deltas,
            state: StateCapture::new(self.state_pointer.as_deref()),
        };
        let mut reply = if response.status() == StatusCode::ACCEPTED {
            Box::pin(reader.read_accepted(response)).await?
        } else {
            reader.read(response).await?.into_reply()?
        };
        reader.state.attach(&mut reply, &call.state);
        Ok(reply)
    }
}
