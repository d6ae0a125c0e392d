//! Decides which of the things that a task produced are its answer.

use std::collections::HashSet;
use std::mem::take;

use super::messages::{EARLIER_MESSAGES, Messages};
use super::parts::{Contents, PartReader};
use crate::agent::Content;
use crate::dispatch::CallError;
use crate::outbound::ReadError;

/// Adds the answer to the reply. It is the artifacts, or else the closing message, or else all the
/// earlier messages. A message is added to the artifacts only if it is a question, or if they have
/// no text other than links.
pub(super) fn combine(
    mut artifacts: Contents,
    mut messages: Messages,
    reader: &mut PartReader,
) -> Result<(), CallError> {
    let needs_input = reader.reply.input_required;
    let lacks_text = !artifacts.has_words && (needs_input || !artifacts.has_attachments());
    messages.earlier.keep_draft();
    messages.closing.keep_draft();
    // A closing message of white space alone is the end of the earlier ones, and no answer.
    if messages.closing.text.trim().is_empty() && !messages.closing.has_attachments() {
        messages.reopen();
    }
    let mut message = messages.closing;
    if lacks_text && message.is_empty() {
        message = take(&mut messages.earlier);
        if messages.has_overflowed {
            return Err(ReadError::TooLarge(reader.endpoint.client.max_reply_bytes).into());
        }
        if messages.may_have_gaps && !message.is_empty() {
            let warning = "the answer is made of the statuses that polling saw, and may have gaps";
            reader.reply.warn(warning.into());
        }
    } else if messages.has_overflowed {
        reader.leave_out(EARLIER_MESSAGES, "more than limits.max_reply_bytes");
    }

    // A question must be the output, which any data of the artifacts would replace.
    let is_question = needs_input && !message.is_empty();
    let data = if is_question || (!artifacts.has_words && artifacts.data.is_empty()) {
        take(&mut message.data)
    } else {
        take(&mut artifacts.data)
    };
    let is_new = message.text != artifacts.text;
    if !artifacts.text.is_empty() {
        reader.reply.text = Some(take(&mut artifacts.text));
    }
    if is_new && (needs_input || !artifacts.has_words) {
        reader.reply.add(take(&mut message.text).into());
    }
    for (what, unused) in [
        ("the data of an unfinished task", &artifacts),
        ("the final status message", &message),
        (EARLIER_MESSAGES, &messages.earlier),
    ] {
        leave_out(what, unused, &data, reader);
    }
    data.into_iter().for_each(|data| reader.reply.add(data));
    artifacts.files.extend(messages.files);
    reader.reply.files = artifacts.files.into_files();
    Ok(())
}

/// Names the text and the data of `unused`, unless the answer has the same.
fn leave_out(what: &str, unused: &Contents, data: &[Content], reader: &mut PartReader) {
    let text = unused.text.trim();
    if !text.is_empty() && Some(text) != reader.reply.text.as_deref().map(str::trim) {
        reader.leave_out(what, text);
    }
    let data: HashSet<&str> = data.iter().map(Content::as_str).collect();
    if let Some(value) = unused.data.iter().find(|it| !data.contains(it.as_str())) {
        reader.leave_out(what, value.as_str());
    }
}
