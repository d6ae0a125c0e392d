//! The data and the files that come with an input: which agents can take them, and in what form.

use serde_json::{Value, json};

use crate::agent::template::{Token, tokens};
use crate::agent::{AgentSpec, Protocol};
use crate::dispatch::{Call, FileSource, Part, ReplyFile};

/// Whether the agent gets this field of a call. One that has a template gets only the variables in that.
pub(crate) fn is_sent(spec: &AgentSpec, variable: &str) -> bool {
    let is_it =
        |token: &Token<&str>| matches!(token, Token::Variable(it) if it.starts_with(variable));
    match &spec.body {
        Some(body) => tokens(body.get()).iter().any(is_it),
        None => spec.method.as_deref() != Some("GET"),
    }
}

/// Returns the first of these parts that the agent cannot be sent, and why.
pub(crate) fn refused_part<'a>(
    spec: &AgentSpec,
    mut parts: impl Iterator<Item = &'a Part>,
) -> Option<(&'a Part, &'static str)> {
    let first = parts.next()?;
    if !is_sent(spec, "parts") || (spec.protocol == Protocol::Mcp && spec.body.is_none()) {
        return Some((first, "it needs a body that uses {{parts}}"));
    }
    let is_linked_document =
        |it: &ReplyFile| !it.is_image() && matches!(it.source, FileSource::Url(_));
    let is_refused = |part: &&Part| {
        spec.protocol == Protocol::Openai && part.as_file().is_some_and(is_linked_document)
    };
    let why = "the protocol openai takes links only to images, so send the file's content";
    Some(([first].into_iter().chain(parts).find(is_refused)?, why))
}

/// Returns the content parts of a chat message.
pub(super) fn for_openai(call: &Call) -> impl Iterator<Item = Value> {
    call.other_parts().map(|part| match part {
        Part::Text(it) | Part::Data(it) => it.as_str().into(),
        Part::File(file) if file.is_image() => {
            json!({"type": "image_url", "image_url": {"url": file.to_url()}})
        }
        Part::File(file) => {
            json!({"type": "file", "file": {"filename": file.label(), "file_data": file.to_url()}})
        }
    })
}

/// Returns the parts of an ADK message that begins with this text.
pub(super) fn for_adk(text: &str, call: &Call) -> Value {
    let others = call.other_parts().map(|part| match part {
        Part::Text(it) | Part::Data(it) => json!({"text": it.as_str()}),
        Part::File(file) => {
            let (kind, field) = match file.source {
                FileSource::Url(_) => ("fileData", "fileUri"),
                FileSource::Data(_) => ("inlineData", "data"),
            };
            json!({kind: {"mimeType": file.mime().essence_str(), field: file.source.as_str()}})
        }
    });
    [json!({"text": text})].into_iter().chain(others).collect()
}
