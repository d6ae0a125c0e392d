//! Rewrites the parts of a message that rmcp would get wrong.

use rmcp::model::{ContentBlock, RequestId};
use serde_json::json;
use serde_json::value::RawValue;
use uuid::Uuid;

use crate::json;

/// The key in a placeholder's `_meta` that holds the type of the block that it replaced.
const MARK: &str = "decision-router/unreadable";
/// Further unreadable blocks are removed. This is above the limit on a reply's warnings.
const MAX_PLACEHOLDERS: usize = 16;
const REPEAT: &str = "repeat:";

/// Returns the id to send in place of rmcp's. The repeat of a call needs a new id, and rmcp counts
/// from zero in each of the user's turns.
pub(super) fn repeat_id(id: &RequestId) -> RequestId {
    RequestId::String(format!("{REPEAT}{}:{id}", Uuid::now_v7()).into())
}

/// Prepares a server's message for rmcp.
pub(super) fn for_rmcp(message: String) -> String {
    let message = replace_at(message, &["id"], |id| {
        let (_, own) = id.trim_matches('"').strip_prefix(REPEAT)?.split_once(':')?;
        Some(own.to_owned())
    });
    replace_at(message, &["result", "content"], with_placeholders)
}

fn replace_at(mut message: String, path: &[&str], new: fn(&str) -> Option<String>) -> String {
    let parsed = serde_json::from_str(&message).ok();
    let found = parsed.and_then(|json| json::lookup(json, path));
    if let Some(old) = found.map(RawValue::get)
        && let Some(new) = new(old)
    {
        let start = old.as_ptr().addr() - message.as_ptr().addr();
        message.replace_range(start..start + old.len(), &new);
    }
    message
}

/// If the block is a placeholder, returns the type of the block that it replaced.
pub(super) fn unreadable_kind(block: &ContentBlock) -> Option<&str> {
    block.as_text()?.meta.as_ref()?.get(MARK)?.as_str()
}

/// Replaces the blocks that are malformed or of a type that rmcp does not know, for which it would
/// reject the whole result. Returns `None` if there are none.
fn with_placeholders(content: &str) -> Option<String> {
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
            let kind = json::lookup(block, ["type"]).map_or("", |it| it.get().trim_matches('"'));
            let placeholder = json!({"type": "text", "text": "", "_meta": {MARK: kind}});
            blocks.push(json::raw(&placeholder));
        }
    }
    serde_json::to_string(&blocks).ok()
}
