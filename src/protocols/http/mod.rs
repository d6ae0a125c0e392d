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

use self::accepted::Unpolled;
use self::json_lines::Detected;
use self::media::{Media, MediaKind};
use self::state::StateCapture;
use super::endpoint::{AgentEndpoint, template_failed};
use super::events::EventReader;
use crate::agent::AgentSpec;
use crate::agent::template::JsonTemplate;
use crate::dispatch::{AgentCaller, Call, CallError, CallErrorCode, Deltas, Reply, ReplyParts};
use crate::json;
use crate::outbound::{CappedBody, Response};

pub(super) struct HttpAgent {
    endpoint: AgentEndpoint,
    method: Method,
    body: Option<JsonTemplate>,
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
    pub(super) fn new(spec: &AgentSpec, endpoint: AgentEndpoint) -> Result<Self, String> {
        let method = spec
            .method
            .as_deref()
            .and_then(|method| method.parse().ok());
        Ok(Self {
            endpoint,
            method: method.unwrap_or(Method::POST),
            body: spec.body.as_deref().map(JsonTemplate::parse).transpose()?,
            output_pointer: spec.output_pointer.clone(),
            state_pointer: spec.state_pointer.clone(),
        })
    }

    fn request_body(&self, call: &Call) -> Result<Option<Vec<u8>>, CallError> {
        if let Some(template) = &self.body {
            return template
                .render(&|name| call.variable(name))
                .map(Some)
                .map_err(template_failed);
        }
        Ok((self.method != Method::GET).then(|| {
            let mut body = Vec::with_capacity(call.input.as_str().len() + 64);
            let state = call.state.as_ref();
            json::write(&mut body, &DefaultBody { call, state });
            body
        }))
    }

    async fn read(
        &self,
        response: Response,
        call: &Call,
        deltas: &Deltas,
        state: &mut StateCapture<'_>,
    ) -> Result<ReplyParts, CallError> {
        let endpoint = &self.endpoint;
        let limit = endpoint.limit(Some(call));
        let media = Media::from_headers(response.headers());
        let pointer = self.output_pointer.as_deref();
        let Some(pointer) = pointer.filter(|_| media.kind != MediaKind::File) else {
            let mut reader = CappedBody::new(response, limit);
            let body = if deltas.is_wanted() && media.is_text() {
                Box::pin(document::read_and_stream(&mut reader, &media, deltas)).await?
            } else {
                reader.read_to_end().await?
            };
            return document::parts(endpoint, &body, &media, None, state);
        };
        let events = if media.kind == MediaKind::Events {
            EventReader::new(response, limit)
        } else {
            match json_lines::detect(response, &media, limit).await? {
                Detected::Records(lines) => *lines,
                Detected::Document(body) => {
                    return document::parts(endpoint, &body, &media, Some(pointer), state);
                }
            }
        };
        Box::pin(stream::join(endpoint, events, pointer, deltas, state)).await
    }

    /// A 202 whose body has an output, such as a ticket's id, is the agent's answer. Otherwise the
    /// answer is still to come.
    async fn read_accepted(
        &self,
        response: Response,
        call: &Call,
        deltas: &Deltas,
        state: &mut StateCapture<'_>,
    ) -> Result<Reply, CallError> {
        let location = accepted::location(&self.endpoint, &response, &self.endpoint.url(call)?);
        let delay = accepted::requested_delay(&response);
        let receipt = self.read(response, call, deltas, state).await;
        let has_output = match &receipt {
            Ok(parts) => !parts.is_empty(),
            Err(error) => error.code != CallErrorCode::BadReply || deltas.sent() > 0,
        };
        match location {
            Ok(url) if !has_output => {
                let result = accepted::wait_for_result(&self.endpoint, url, delay, call).await?;
                accepted::into_reply(self.read(result, call, deltas, state).await, None)
            }
            Ok(_) => accepted::into_reply(receipt, Some(Unpolled::HasBody)),
            Err(reason) => accepted::into_reply(receipt, Some(reason)),
        }
    }
}

#[async_trait::async_trait]
impl AgentCaller for HttpAgent {
    async fn call(&self, call: Call, deltas: Deltas) -> Result<Reply, CallError> {
        let url = self.endpoint.url(&call)?;
        let body = self.request_body(&call)?;
        let request = self
            .endpoint
            .request(self.method.clone(), url, body, Some(&call))?
            .with_idempotency_key(call.idempotency_key.as_ref());
        let response = self.endpoint.send_input(request, &call).await?;
        let mut state = StateCapture::new(self.state_pointer.as_deref());
        let mut reply = if response.status() == StatusCode::ACCEPTED {
            Box::pin(self.read_accepted(response, &call, &deltas, &mut state)).await?
        } else {
            let parts = self.read(response, &call, &deltas, &mut state);
            parts.await?.into_reply()?
        };
        state.attach(&mut reply, call.state);
        Ok(reply)
    }
}
