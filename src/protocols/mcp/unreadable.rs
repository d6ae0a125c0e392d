//! Keeps a result usable when one of its content blocks is malformed, or of a type that rmcp does
//! not know. rmcp would reject the whole result, so such a block is replaced with a placeholder
//! before rmcp parses the message.

use rmcp::model::ContentBlock;
use serde_json::json;
use serde_json::value::RawValue;

use crate::json;

/// The key in a placeholder's `_meta` that holds the type of the block that it replaced.
const MARK: &str = "decision-router/unreadable";
/// Further unreadable blocks are removed. This is above the limit on a reply's warnings.
const MAX_PLACEHOLDERS: usize = 16;

pub(super) fn replace_unreadable_blocks(message: String) -> String {
    with_placeholders(&message).unwrap_or(message)
}

/// If the block is a placeholder, returns the type of the block that it replaced.
pub(super) fn unreadable_kind(block: &ContentBlock) -> Option<&str> {
    block.as_text()?.meta.as_ref()?.get(MARK)?.as_str()
}

/// Returns `None` if the message needs no change.
fn with_placeholders(message: &str) -> Option<String> {
    let content = json::lookup(serde_json::from_str(message).ok()?, ["result", "content"])?.get();
    if serde_json::from_str::<Vec<ContentBlock>>(content).is_ok() {
        return None;
    }
    let mut placeholders = 0;
    let mut blocks = Vec::new();
    for block in serde_json::from_str::<Vec<&RawValue>>(content).ok()? {
        if serde_json::from_str::<ContentBlock>(block.get()).is_ok() {
            blocks.push(block.to_owned());
        } else if placeholders < MAX_PLACEHOLDERS {
            placeholders += 1;
            let kind =
                json::lookup(block, ["type"]).map_or("", |kind| kind.get().trim_matches('"'));
            blocks.push(json::raw(
                &json!({"type": "text", "text": "", "_meta": {MARK: kind}}),
            ));
        }
    }
    let start = content.as_ptr().addr() - message.as_ptr().addr();
    let (before, after) = (&message[..start], &message[start + content.len()..]);
    Some([before, json::raw(&blocks).get(), after].concat())
}
