//! Protocol `http`: any service that takes a request and answers with JSON, text, a stream of
//! records or a file.

mod accepted;
mod document;
mod media;
mod record;
mod state;
mod stream;

use std::sync::Arc;

use hyper::{Method, StatusCode};
use serde::Serialize;
use serde_json::Value;

use self::media::{Media, MediaKind};
use self::record::{Record, starts_with_records};
use self::state::FoundState;
use super::endpoint::AgentEndpoint;
use super::events::EventReader;
use crate::dispatch::{AgentCaller, Call, CallError, Deltas, Reply, ReplyParts};
use crate::json;
use crate::outbound::{CappedBody, Response};

pub(super) struct HttpAgent(pub Arc<AgentEndpoint>);

/// The body of a request to an agent that has no `body` template.
#[derive(Serialize)]
struct DefaultBody<'a> {
    #[serde(flatten)]
    call: &'a Call,
    #[serde(skip_serializing_if = "Option::is_none")]
    state: Option<&'a Value>,
}

/// Reads the reply to one call. `document`, `stream` and `accepted` each add one form of it.
struct ReplyReader<'a> {
    endpoint: &'a AgentEndpoint,
    pointer: Option<&'a str>,
    call: &'a Call,
    deltas: &'a Deltas,
    state: FoundState,
}

impl ReplyReader<'_> {
    async fn read(&mut self, response: Response) -> Result<ReplyParts, CallError> {
        let limit = self.endpoint.limit(Some(self.call));
        let media = Media::from_headers(response.headers());
        let Some(pointer) = self.pointer.filter(|_| media.kind != MediaKind::File) else {
            let mut reader = CappedBody::new(response, limit);
            let may_be_file = matches!(media.kind, MediaKind::File | MediaKind::Unknown);
            let body = if self.deltas.is_wanted() && !may_be_file {
                Box::pin(document::read_and_stream(&mut reader, &media, self.deltas)).await?
            } else {
                reader.read_to_end().await?
            };
            return self.read_document(&body, &media);
        };
        let mut events = EventReader::new(response, limit);
        // NDJSON that is not labelled as such takes two lines to tell from a document.
        let (lines, is_json_lines): (_, fn(&str) -> bool) = match media.kind {
            MediaKind::JsonLines => (1, |line| Record::parse(line).is_some()),
            _ => (2, starts_with_records),
        };
        if media.kind != MediaKind::Events
            && let Some(body) = events.detect_json_lines(lines, is_json_lines).await?
        {
            return self.read_document(&body, &media);
        }
        Box::pin(self.read_stream(events, pointer)).await
    }
}

#[async_trait::async_trait]
impl AgentCaller for HttpAgent {
    async fn call(&self, call: Call, deltas: Deltas) -> Result<Reply, CallError> {
        let Self(endpoint) = self;
        let method = endpoint.spec.method.as_ref().and_then(|it| it.parse().ok());
        let method = method.unwrap_or(Method::POST);
        let url = endpoint.url(&call)?;
        let mut body = endpoint.body(&call)?;
        if body.is_none() && method != Method::GET {
            let history: usize = call.history.iter().map(|it| it.content.len() + 64).sum();
            let body = body.insert(Vec::with_capacity(call.input.as_str().len() + history + 64));
            let state = call.state.as_ref();
            json::write(body, &DefaultBody { call: &call, state });
        }
        let request = endpoint.request(method, url, body, Some(&call))?;
        let request = request.with_idempotency_key(call.idempotency_key.as_ref());
        let response = endpoint.send_input(request, &call).await?;
        let mut reader = ReplyReader {
            endpoint,
            pointer: endpoint.spec.output_pointer.as_deref(),
            call: &call,
            deltas: &deltas,
            state: FoundState::Nothing,
        };
        let mut reply = if response.status() == StatusCode::ACCEPTED {
            Box::pin(reader.read_accepted(response)).await?
        } else {
            reader.read(response).await?.into_reply()?
        };
        reader.attach_state(&mut reply);
        Ok(reply)
    }
}
