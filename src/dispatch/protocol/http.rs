//! Protocol `http`: any service that takes a request and answers with JSON or text.

use reqwest::Method;
use reqwest::header::{CONTENT_TYPE, HeaderMap};
use serde::de::IgnoredAny;

use super::endpoint::{AgentEndpoint, apply_output_pointer, template_failed};
use crate::agent::template::JsonTemplate;
use crate::agent::{AgentSpec, Content};
use crate::dispatch::{AgentCaller, Call, CallError, CallErrorCode, Deltas, Reply};
use crate::json;
use crate::outbound::CappedBody;

/// A reply that could still be JSON after this many bytes is read to its end without streaming.
const SNIFF_BYTES: usize = 1024;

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
                .render(&|name| call.member(name))
                .map(Some)
                .map_err(template_failed);
        }
        Ok((self.method != Method::GET).then(|| {
            let mut body = Vec::with_capacity(call.input.as_str().len() + 64);
            json::write(&mut body, call);
            body
        }))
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
        let response = self.endpoint.send(request).await?;
        let is_latin1 = is_latin1(response.headers());
        let body = self.endpoint.body(response, &call.lease);
        let mut body = if deltas.is_wanted() && self.output_pointer.is_none() && !is_latin1 {
            Box::pin(send_deltas(body, &deltas)).await?
        } else {
            body.bytes().await?
        };
        check_text(&body)?;
        // Many servers claim this charset by default, and send UTF-8 all the same.
        if is_latin1 && str::from_utf8(&body).is_err() {
            body = String::from_iter(body.into_iter().map(char::from)).into_bytes();
        }
        apply_output_pointer(Content::from_body(&body), self.output_pointer.as_deref())
            .map(Reply::new)
    }
}

fn is_latin1(headers: &HeaderMap) -> bool {
    let media_type = headers.get(CONTENT_TYPE).and_then(|it| it.to_str().ok());
    let charset = media_type.and_then(|it| it.rsplit_once('='));
    charset.is_some_and(|(_, name)| name.trim_matches('"').eq_ignore_ascii_case("iso-8859-1"))
}

/// Images, archives, compressed replies and UTF-16 all have a zero byte near their start.
fn check_text(body: &[u8]) -> Result<(), CallError> {
    if body[..body.len().min(SNIFF_BYTES)].contains(&0) {
        let message = "its reply is not text; it must be JSON or text, in UTF-8 and not compressed";
        return Err(CallError::of(CallErrorCode::BadReply, message));
    }
    Ok(())
}

/// Reads the whole body, and streams it as text as soon as it can no longer be JSON.
async fn send_deltas(mut body: CappedBody, deltas: &Deltas) -> Result<Vec<u8>, CallError> {
    let mut received = Vec::new();
    let mut sent_bytes = 0;
    let mut is_text = false;
    while let Some(chunk) = body.chunk().await? {
        let sniffing = !is_text && received.len() < SNIFF_BYTES;
        received.extend_from_slice(&chunk);
        check_text(&received)?;
        let unsent = whole_chars(&json::without_bom(&received)[sent_bytes..]);
        is_text |= sniffing && rules_out_json(unsent);
        if is_text {
            deltas.send(&String::from_utf8_lossy(unsent)).await;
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

/// The bytes without a last character that has not fully arrived.
fn whole_chars(bytes: &[u8]) -> &[u8] {
    let tail = bytes.len().saturating_sub(3)..bytes.len();
    let unfinished = tail.into_iter().find(|&start| {
        str::from_utf8(&bytes[start..])
            .is_err_and(|e| e.valid_up_to() == 0 && e.error_len().is_none())
    });
    &bytes[..unfinished.unwrap_or(bytes.len())]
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
                    !rules_out_json(whole_chars(&json.as_bytes()[..end])),
                    "{json} at {end}"
                );
            }
        }
        assert!(rules_out_json(b"Hello"));
        assert!(rules_out_json(b"42 is"));
    }

    #[test]
    fn a_character_split_between_chunks_is_held_back() {
        assert_eq!(whole_chars(&"a😀".as_bytes()[..4]), b"a");
        assert_eq!(whole_chars("a😀".as_bytes()), "a😀".as_bytes());
        assert_eq!(whole_chars(b"a\xFF"), b"a\xFF");
    }
}
