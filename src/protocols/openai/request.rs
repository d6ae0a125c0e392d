//! Builds the body of a chat completion request.

use std::borrow::Cow;

use indexmap::IndexMap;
use serde::Serialize;
use serde_json::Value;
use serde_json::value::RawValue;

use super::message::Message;
use super::transcript;
use crate::dispatch::{Call, CallError};
use crate::json;
use crate::protocols::endpoint::{AgentEndpoint, template_failed};

/// Two names for one option, of which a server may accept only one.
const TOKEN_LIMITS: [&str; 2] = ["max_tokens", "max_completion_tokens"];

#[derive(Serialize)]
struct OpenaiRequest<'a> {
    model: &'a str,
    messages: Vec<Message>,
    stream: bool,
    #[serde(flatten)]
    other_fields: IndexMap<Cow<'a, str>, &'a RawValue>,
}

/// Returns the body, and a warning for each of the client's options that `extra_body` overrides.
pub(super) fn body(
    endpoint: &AgentEndpoint,
    call: &Call,
    stream: bool,
) -> Result<(Vec<u8>, Vec<String>), CallError> {
    let extra_body = endpoint.body(call)?;
    let mut other_fields: IndexMap<Cow<str>, &RawValue> = match &extra_body {
        Some(object) => serde_json::from_slice(object)
            .map_err(|error| template_failed(format!("its extra_body is invalid: {error}")))?,
        None => IndexMap::new(),
    };
    // `extra_body` can only set this to true, for a server that gives no other kind of answer.
    let stream = other_fields.shift_remove("stream").is_some() || stream;
    let include_usage = json::raw(&IndexMap::from([("include_usage", true)]));
    if !stream {
        // OpenAI refuses this field in a request that is not streamed.
        other_fields.shift_remove("stream_options");
    } else if call.reports_usage {
        let options = other_fields.entry("stream_options".into());
        options.or_insert(&include_usage);
    }
    let options = call.chat.iter().flat_map(|chat| &chat.options);
    let warnings = options
        .filter_map(|(name, value)| add_option(&mut other_fields, name, value))
        .collect();
    let forwarded = call.chat.iter().flat_map(|chat| &chat.fields);
    other_fields.extend(forwarded.map(|(&name, value)| (name.into(), &**value)));
    let request = OpenaiRequest {
        model: endpoint.spec.model.as_deref().unwrap_or_default(),
        messages: transcript::messages(call, &endpoint.spec),
        stream,
        other_fields,
    };
    let mut body = Vec::new();
    json::write(&mut body, &request);
    Ok((body, warnings))
}

/// Adds one of the client's sampling and length options. The client can lower the token limit in the
/// agent's `extra_body`, and set any option that is not there. Returns a warning if the agent's own
/// value stays in place of the client's.
fn add_option<'a>(
    fields: &mut IndexMap<Cow<'a, str>, &'a RawValue>,
    name: &'static str,
    requested: &'a RawValue,
) -> Option<String> {
    let is_limit = TOKEN_LIMITS.contains(&name);
    let is_same_option = |other: &str| other == name || (is_limit && TOKEN_LIMITS.contains(&other));
    let Some((name, own)) = fields.iter_mut().find(|(other, _)| is_same_option(other)) else {
        fields.insert(name.into(), requested);
        return None;
    };
    let parse = |json: &RawValue| serde_json::from_str::<Value>(json.get()).unwrap_or_default();
    let (own_value, requested_value) = (parse(own), parse(requested));
    let is_allowed = match own_value.as_f64().zip(requested_value.as_f64()) {
        // Some servers read a limit below 1 as no limit.
        Some((limit, requested)) if is_limit => (1.0..=limit).contains(&requested),
        Some((own, requested)) => own == requested,
        None => own_value == requested_value,
    };
    if is_allowed {
        *own = requested;
    }
    (!is_allowed).then(|| format!("used the {name} of its extra_body, and not the request's"))
}
