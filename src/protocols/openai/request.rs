//! Builds the body of a chat completion request.

use std::borrow::Cow;

use indexmap::IndexMap;
use serde::Serialize;
use serde_json::value::RawValue;

use super::message::Message;
use super::options::add_option;
use super::{OpenaiAgent, transcript};
use crate::dispatch::{Call, CallError};
use crate::json;
use crate::protocols::endpoint::template_failed;

#[derive(Serialize)]
struct OpenaiRequest<'a> {
    model: &'a str,
    messages: Vec<Message>,
    stream: bool,
    #[serde(flatten)]
    other_fields: IndexMap<Cow<'a, str>, &'a RawValue>,
}

impl OpenaiAgent {
    /// Returns the body, and a warning for each of the client's options that `extra_body` overrides.
    pub(super) fn request_body(
        &self,
        call: &Call,
        stream: bool,
    ) -> Result<(Vec<u8>, Vec<String>), CallError> {
        let extra_body = self.endpoint.body(call)?;
        let mut other_fields: IndexMap<Cow<str>, &RawValue> = match &extra_body {
            Some(object) => serde_json::from_slice(object)
                .map_err(|error| template_failed(format!("its extra_body is invalid: {error}")))?,
            None => IndexMap::new(),
        };
        let include_usage = json::raw(&IndexMap::from([("include_usage", true)]));
        if !stream {
            // OpenAI refuses this field in a request that is not streamed.
            other_fields.shift_remove("stream_options");
        } else if call.reports_usage {
            other_fields
                .entry("stream_options".into())
                .or_insert(&include_usage);
        }
        let options = call.chat.iter().flat_map(|chat| &chat.options);
        let warnings = options
            .filter_map(|(name, value)| add_option(&mut other_fields, name, value))
            .collect();
        let forwarded = call.chat.iter().flat_map(|chat| &chat.fields);
        other_fields.extend(forwarded.map(|(&name, value)| (name.into(), &**value)));
        let request = OpenaiRequest {
            model: &self.model,
            messages: transcript::messages(call, &self.name, self.system_prompt.as_deref()),
            stream,
            other_fields,
        };
        let mut body = Vec::new();
        json::write(&mut body, &request);
        Ok((body, warnings))
    }
}
