//! Protocol `http`: any service that takes a request and answers with JSON or text.

use std::borrow::Cow;

use reqwest::Method;
use serde::de::IgnoredAny;

use super::charset::Charset;
use super::endpoint::{AgentEndpoint, apply_output_pointer, template_failed};
use crate::agent::template::JsonTemplate;
use crate::agent::{AgentSpec, Content};
use crate::dispatch::{AgentCaller, Call, CallError, CallErrorCode, Deltas, Reply};
use crate::outbound::{CappedBody, ReadError};
use crate::{json, truncate};

/// A reply that could still be JSON after this many bytes is read to its end without streaming.
const SNIFF_BYTES: usize = 1024;
const REPLY_REQUIREMENTS: &str = "it must be uncompressed JSON or text, in UTF-8 or in the charset that its Content-Type declares";

pub(super) struct HttpAgent {
    endpoint: AgentEndpoint,
    method: Method,
    body: Option<JsonTemplate>,
    output_pointer: Option<String>,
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
            json::write(&mut body, call);
            body
        }))
    }

    fn decode<'a>(&self, body: &'a [u8], charset: &Charset) -> Result<Cow<'a, str>, CallError> {
        let text = charset.decode(body).map_err(|error| {
            let cause = self.endpoint.excerpt(&error.to_string());
            CallError::of(
                CallErrorCode::BadReply,
                format!("{cause}; {REPLY_REQUIREMENTS}"),
            )
        })?;
        reject_binary(&text)?;
        // The limit was applied to the encoded bytes, and the text can be three times as large.
        let max_bytes = self.endpoint.client.max_reply_bytes;
        if text.len() > max_bytes {
            return Err(ReadError::TooLarge(max_bytes).into());
        }
        Ok(text)
    }
}

#[async_trait::async_trait]
impl AgentCaller for HttpAgent {
    async fn call(&self, call: Call, deltas: Deltas) -> Result<Reply, CallError> {
        let url = self.endpoint.url(&call)?;
        let body = self.request_body(&call)?;
        let request = self
            .endpoint
            .request(self.method.clone(), url, body, Some(&call))?;
        let response = call.mark_answer(self.endpoint.send(request).await?);
        let charset = Charset::from_headers(response.headers());
        let mut reader = self.endpoint.body(response, &call.lease);
        let body = if deltas.is_wanted() && self.output_pointer.is_none() {
            Box::pin(read_and_stream(&mut reader, &charset, &deltas)).await?
        } else {
            reader.read_to_end().await?
        };
        let text = self.decode(&body, &charset)?;
        apply_output_pointer(Content::from_body(&text), self.output_pointer.as_deref())
            .map(Reply::new)
    }
}

/// Rejects binary data that happens to decode, as any bytes do in a single-byte charset. Images,
/// archives and compressed replies all have a zero byte near their start.
fn reject_binary(text: &str) -> Result<(), CallError> {
    if truncate::head(text, SNIFF_BYTES).contains('\0') {
        let message = format!("its reply is not text; {REPLY_REQUIREMENTS}");
        return Err(CallError::of(CallErrorCode::BadReply, message));
    }
    Ok(())
}

/// Reads the whole body, and streams it as text as soon as it can no longer be JSON. Streaming
/// stops at the first chunk that needs conversion, and the dispatcher sends the rest once the whole
/// body has been decoded.
async fn read_and_stream(
    body: &mut CappedBody,
    charset: &Charset,
    deltas: &Deltas,
) -> Result<Vec<u8>, CallError> {
    let mut received = Vec::new();
    let mut sent_bytes = 0;
    let mut is_text = false;
    while let Some(chunk) = body.chunk().await? {
        let sniffing = received.len() < SNIFF_BYTES;
        received.extend_from_slice(&chunk);
        if sniffing {
            let start = charset.verbatim_text(&received, 0);
            reject_binary(start)?;
            is_text = is_text || rules_out_json(start.as_bytes());
        }
        if is_text {
            let unsent = charset.verbatim_text(&received, sent_bytes);
            deltas.send(unsent).await;
            sent_bytes += unsent.len();
        }
    }
    Ok(received)
}

fn rules_out_json(start: &[u8]) -> bool {
    // The parser reports a number that is truncated after its sign, decimal point or exponent as
    // invalid rather than incomplete, so those trailing bytes are ignored.
    let last_unambiguous = start.iter().rposition(|byte| !b"+-.eE".contains(byte));
    let start = &start[..last_unambiguous.map_or(0, |last| last + 1)];
    serde_json::from_slice::<IgnoredAny>(start).is_err_and(|error| !error.is_eof())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_prefix_of_a_json_reply_is_mistaken_for_text() {
        for json in [
            r#" {"a": [true, null, -1.5e+3], "é\u00e9": "\n"} "#,
            "-12.5E-3",
            "false",
        ] {
            for end in 0..=json.len() {
                assert!(
                    !rules_out_json(
                        Charset::default()
                            .verbatim_text(&json.as_bytes()[..end], 0)
                            .as_bytes()
                    ),
                    "{json} at {end}"
                );
            }
        }
        assert!(rules_out_json(b"Hello"));
        assert!(rules_out_json(b"42 is"));
    }
}
