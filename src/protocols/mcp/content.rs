//! Turns a tool's result into a reply.

use base64::Engine;
use base64::engine::general_purpose::{STANDARD, STANDARD_PAD_INDIFFERENT};
use rmcp::model::{CallToolResult, ContentBlock, ResourceContents};
use serde_json::Value;

use super::rewrite::unreadable_kind;
use crate::agent::Content;
use crate::dispatch::{CallError, FileSource, Reply, ReplyFile, ReplyParts};
use crate::json;
use crate::protocols::endpoint::{AgentEndpoint, apply_output_pointer};

pub(super) fn into_reply(
    endpoint: &AgentEndpoint,
    result: CallToolResult,
    pointer: Option<&str>,
) -> Result<Reply, CallError> {
    let mut parts = ReplyParts::default();
    let mut texts = Vec::new();
    for block in result.content {
        match unreadable_kind(&block) {
            Some(kind) => {
                let kind = endpoint.excerpt(kind);
                parts.leave_out(&format!(
                    "an unknown or malformed content block of type {kind:?}"
                ));
            }
            None => texts.extend(sort_block(block, &mut parts)),
        }
    }
    let data = result.structured_content.filter(|data| !data.is_null());
    if result.is_error == Some(true) {
        texts.extend(
            data.filter(|_| texts.is_empty())
                .map(|data| data.to_string()),
        );
        return Err(endpoint.agent_error("its tool failed", &texts.join("\n")));
    }
    if pointer.is_some_and(|pointer| !pointer.is_empty()) {
        parts.add(select(data, &texts.join("\n"), pointer)?);
        return parts.into_reply();
    }
    match data {
        // The Python SDK wraps the string that a tool returns.
        Some(data) if only_field(&data).is_some() && data["result"] == texts.join("\n") => {
            parts.text = Some(texts.join("\n"));
        }
        Some(data) => {
            let beside = texts.into_iter().enumerate();
            let beside = beside.filter(|(index, text)| !repeats(text, *index, &data));
            parts.text = Some(Vec::from_iter(beside.map(|(_, text)| text)).join("\n"));
            parts.add(data.into());
        }
        None => parts.text = (!texts.is_empty()).then(|| texts.join("\n")),
    }
    parts.into_reply()
}

/// Adds a block's file to `parts`, and returns its text. A link and an embedded text resource have
/// both, because they are often the answer itself.
fn sort_block(block: ContentBlock, parts: &mut ReplyParts) -> Option<String> {
    match block {
        ContentBlock::Text(block) => return Some(block.text),
        ContentBlock::Image(image) => add_inline(image.data, None, Some(image.mime_type), parts),
        ContentBlock::Audio(audio) => add_inline(audio.data, None, Some(audio.mime_type), parts),
        ContentBlock::ResourceLink(link) => {
            let source = FileSource::Url(link.uri);
            let text = source.to_text().into_owned();
            parts
                .files
                .push(ReplyFile::new(source, Some(link.name), link.mime_type));
            return Some(text);
        }
        ContentBlock::Resource(embedded) => match embedded.resource {
            ResourceContents::TextResourceContents {
                uri,
                mime_type,
                text,
                ..
            } => {
                let source = FileSource::Data(STANDARD.encode(&text).into());
                parts
                    .files
                    .push(ReplyFile::new(source, file_name(&uri), mime_type));
                return Some(text);
            }
            ResourceContents::BlobResourceContents {
                uri,
                mime_type,
                blob,
                ..
            } => {
                add_inline(blob, file_name(&uri), mime_type, parts);
            }
            _ => parts.leave_out("an embedded resource of an unknown kind"),
        },
        _ => parts.leave_out("a content block of an unknown type"),
    }
    None
}

fn add_inline(
    mut base64: String,
    name: Option<String>,
    media_type: Option<String>,
    parts: &mut ReplyParts,
) {
    base64.retain(|character| !character.is_ascii_whitespace());
    match STANDARD_PAD_INDIFFERENT.decode(base64) {
        Ok(bytes) => {
            let source = FileSource::Data(STANDARD.encode(bytes).into());
            parts.files.push(ReplyFile::new(source, name, media_type));
        }
        Err(_) => parts.leave_out("a file whose content is not valid base64"),
    }
}

/// Returns the last segment of a URI's path.
fn file_name(uri: &str) -> Option<String> {
    let path = uri.split(['?', '#']).next()?;
    let name = percent_encoding::percent_decode_str(path.rsplit('/').next()?);
    Some(name.decode_utf8_lossy().into_owned())
}

/// Many tools return their JSON as text, so the pointer is tried on the text too.
fn select(data: Option<Value>, text: &str, pointer: Option<&str>) -> Result<Content, CallError> {
    if let Some(found) = data.and_then(|data| apply_output_pointer(data.into(), pointer).ok()) {
        return Ok(found);
    }
    apply_output_pointer(
        Content::from_body(text.trim_start_matches('\u{feff}')),
        pointer,
    )
}

fn only_field(data: &Value) -> Option<&Value> {
    let fields = data.as_object().filter(|fields| fields.len() == 1)?;
    fields.values().next()
}

/// Whether the text block at `index` is only a copy of the data, which servers add for older
/// clients. SDKs wrap a value that is not an object in a single field, and send a list as one block
/// for each item.
fn repeats(text: &str, index: usize, data: &Value) -> bool {
    let unwrapped = only_field(data).unwrap_or(data);
    let parsed = Some(text).filter(|text| json::shape(text).values <= json::MAX_VALUES);
    let parsed = parsed.and_then(|text| serde_json::from_str::<Value>(text).ok());
    let mut copied = [data, unwrapped].into_iter().chain(unwrapped.get(index));
    copied.any(|value| value == text || Some(value) == parsed.as_ref())
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_copy_of_the_data_is_recognised_in_the_forms_that_sdks_give_it() {
        assert!(repeats(
            "{\n  \"b\": 2, \"a\": 1}",
            0,
            &json!({"a": 1, "b": 2})
        ));
        assert!(repeats("3", 0, &json!({"result": 3})));
        assert!(repeats("two", 1, &json!({"result": ["one", "two"]})));
        assert!(!repeats("The total is 3.", 0, &json!({"total": 3})));
        assert!(!repeats(r#"{"a": 2}"#, 0, &json!({"a": 1})));
    }

    #[test]
    fn a_pointer_looks_in_the_structured_content_and_then_in_the_text() {
        let at = |pointer| {
            let found = select(Some(json!({"a": 3})), r#"{"a": 1, "b": 2}"#, Some(pointer));
            found.ok().map(|found| found.to_value())
        };
        assert_eq!(
            [at("/a"), at("/b"), at("/c")],
            [Some(json!(3)), Some(json!(2)), None]
        );
    }
}
