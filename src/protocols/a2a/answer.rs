//! Decides which of the things that a task produced are its answer.

use std::collections::HashSet;
use std::mem::take;

use super::messages::{Messages, leave_out_earlier};
use super::parts::{Contents, PartReader};
use super::transcript::Transcript;
use crate::agent::Content;
use crate::dispatch::CallError;
use crate::outbound::ReadError;

/// Adds the answer to the reply. It is the artifacts, or else the closing message, or else all the
/// earlier messages. A message is added to the artifacts only if it is a question, or if they have
/// no text other than links.
pub(super) fn combine(
    artifacts: Contents,
    mut messages: Messages,
    reader: &mut PartReader,
) -> Result<(), CallError> {
    let needs_input = reader.reply.input_required;
    let lacks_text = !artifacts.has_words && (needs_input || artifacts.attachments.is_empty());
    let message = take_answer(&mut messages, lacks_text, reader)?;

    let joined = message.join();
    if !joined.doubtful_repeats.is_empty() {
        let what = "the messages that the last one seems to repeat";
        reader.leave_out(what, &joined.doubtful_repeats);
    }
    let words = joined.text;
    let has_question = needs_input && !message.is_empty();
    let is_new = !contains_words(&artifacts.text, words.trim());
    if !artifacts.text.is_empty() {
        reader.reply.text = Some(artifacts.text);
    }
    if is_new && (needs_input || !artifacts.has_words) {
        reader.reply.add(words.into());
    } else if is_new {
        reader.leave_out("the final status message", &words);
    }

    let artifact_data = artifacts.attachments.data;
    let message_data = message.attachments.data;
    // A question must be the output, which any data of the artifacts would replace.
    let data = if has_question || (!artifacts.has_words && artifact_data.is_empty()) {
        let what = "the data of an unfinished task";
        leave_out_data(what, &artifact_data, &message_data, reader);
        message_data
    } else {
        let what = "the data of the final status message";
        leave_out_data(what, &message_data, &artifact_data, reader);
        artifact_data
    };
    let earlier = &messages.earlier;
    let what = "the data of an earlier status message";
    leave_out_data(what, &earlier.attachments.data, &data, reader);
    data.into_iter().for_each(|data| reader.reply.add(data));

    if messages.has_overflowed {
        leave_out_earlier("more than limits.max_reply_bytes", reader);
    } else if !earlier.is_repeated_in(reader.reply.text.as_deref().unwrap_or_default()) {
        leave_out_earlier(&earlier.joined(), reader);
    }
    let mut files = artifacts.attachments.files;
    files.extend(messages.files);
    reader.reply.files = files.into_files();
    Ok(())
}

/// Whether `text` holds `words`, other than as a part of a longer word or number. Scripts without
/// spaces have no such boundaries, so only ASCII letters and digits count.
fn contains_words(text: &str, words: &str) -> bool {
    let is_word = |c: char| c.is_ascii_alphanumeric();
    let splits_word = |at: usize| text[..at].ends_with(is_word) && text[at..].starts_with(is_word);
    let mut starts = text.match_indices(words).map(|(start, _)| start);
    starts.any(|start| !splits_word(start) && !splits_word(start + words.len()))
}

/// Takes the messages that may belong to the answer. The earlier ones that remain are treated as
/// progress notes.
fn take_answer(
    messages: &mut Messages,
    artifacts_lack_text: bool,
    reader: &mut PartReader,
) -> Result<Transcript, CallError> {
    let includes_earlier = artifacts_lack_text
        && (messages.closing.is_empty() || messages.earlier.is_continued_by(&messages.closing));
    if !includes_earlier {
        return Ok(take(&mut messages.closing));
    }
    if messages.has_overflowed {
        return Err(ReadError::TooLarge(reader.endpoint.client.max_reply_bytes).into());
    }
    if messages.may_have_gaps && !messages.earlier.is_empty() {
        let warning = "the answer is made of the statuses that polling saw, and may have gaps";
        reader.reply.warn(warning.into());
    }
    messages.reopen();
    Ok(take(&mut messages.earlier))
}

/// Names the first of the values in `left_out` that the output does not repeat.
fn leave_out_data(what: &str, left_out: &[Content], output: &[Content], reader: &mut PartReader) {
    let output: HashSet<&str> = output.iter().map(Content::as_str).collect();
    let mut values = left_out.iter().map(Content::as_str);
    if let Some(value) = values.find(|value| !output.contains(value)) {
        reader.leave_out(what, value);
    }
}
