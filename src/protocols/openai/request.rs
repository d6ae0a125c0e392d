//! Builds the body of a chat completion request.

use std::borrow::Cow;

use indexmap::IndexMap;
use serde::Serialize;
use serde_json::value::RawValue;

use super::OpenaiAgent;
use super::options::add_option;
use crate::agent::{Content, Role};
use crate::dispatch::{Call, CallError};
use crate::json;
use crate::protocols::endpoint::template_failed;
use crate::protocols::prompt;

#[derive(Serialize)]
struct OpenaiRequest<'a> {
    model: &'a str,
    messages: Vec<OpenaiMessage<'a>>,
    stream: bool,
    #[serde(flatten)]
    other_fields: IndexMap<Cow<'a, str>, &'a RawValue>,
}

#[derive(Serialize)]
#[serde(untagged)]
enum OpenaiMessage<'a> {
    Text { role: Role, content: Cow<'a, str> },
    Forwarded(&'a Content),
}

impl OpenaiAgent {
    /// Returns the body, and a warning for each of the client's options that `extra_body` overrides.
    pub(super) fn request_body(
        &self,
        call: &Call,
        stream: bool,
    ) -> Result<(Vec<u8>, Vec<String>), CallError> {
        let extra_body = self.extra_body.as_ref();
        let extra_body = extra_body.map(|template| template.render(&|name| call.variable(name)));
        let extra_body = extra_body.transpose().map_err(template_failed)?;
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
            messages: self.messages(call),
            stream,
            other_fields,
        };
        let mut body = Vec::new();
        json::write(&mut body, &request);
        Ok((body, warnings))
    }

    /// Consecutive texts with the same role are merged, because many chat templates require roles
    /// to alternate.
    fn messages<'a>(&'a self, call: &'a Call) -> Vec<OpenaiMessage<'a>> {
        let chat = call.chat.as_deref().filter(|chat| !chat.current.is_empty());
        let notes = self.system_prompt.as_deref().into_iter();
        let notes = notes.chain(prompt::fallback_note(call));
        let history_is_forwarded = chat.is_some_and(|chat| !chat.earlier.is_empty());
        let history = call.history.iter();
        let history = history.filter(|turn| turn.role == Role::System || !history_is_forwarded);
        let input = chat.is_none().then(|| prompt::with_previous_outputs(call));
        let texts = notes
            .map(|note| (Role::System, Cow::from(note)))
            .chain(history.map(|turn| (turn.role, Cow::from(&turn.content))))
            .chain(input.map(|input| (Role::User, input.into())));

        let mut messages = Vec::new();
        for (role, content) in texts {
            match messages.last_mut() {
                Some(OpenaiMessage::Text {
                    role: last_role,
                    content: last,
                }) if *last_role == role => last.to_mut().extend(["\n\n", &content]),
                _ => messages.push(OpenaiMessage::Text { role, content }),
            }
        }
        let forwarded = chat.into_iter().flat_map(|chat| chat.messages());
        messages.extend(forwarded.map(OpenaiMessage::Forwarded));
        messages
    }
}
