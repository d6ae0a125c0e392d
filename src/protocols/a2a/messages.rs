//! The messages that an agent has sent in this turn: in its statuses, on their own, or in the
//! history of its task. A2A does not say how messages relate, so their texts are joined unchanged.

use std::mem::take;

use super::parts::{Contents, PartReader};
use super::update::PartList;
use crate::protocols::file_set::FileSet;

pub(super) const EARLIER_MESSAGES: &str = "the status messages before the answer";

/// One message of the agent's.
pub(super) struct Message {
    contents: Contents,
    digest: String,
}

impl Message {
    /// Returns `None` for a message that contributes nothing to the answer, or whose digest is among
    /// those of earlier turns. Without an id, a message with the same text may be a new one.
    pub(super) fn read(
        list: &PartList,
        is_partial: bool,
        delivered: &[String],
        reader: &mut PartReader,
    ) -> Option<Self> {
        let contents = reader.read(list, is_partial, false);
        let id = list.message_id.as_ref().map_or("", |id| id.as_str());
        let digest = contents.digest(id, &[&*contents.text, &contents.draft].concat());
        let is_new = id.is_empty() || !delivered.contains(&digest);
        (is_new && !contents.is_empty()).then_some(Self { contents, digest })
    }
}

#[derive(Default)]
pub(super) struct Messages {
    /// The message with which the agent ended its turn, or several if it sent them without a task.
    pub closing: Contents,
    /// The messages before that. They are progress notes or the answer, which is not known until
    /// the task has ended.
    pub earlier: Contents,
    /// Whether `earlier` grew too large to be the answer, and was dropped.
    pub has_overflowed: bool,
    /// Whether `earlier` was sampled by polling, which misses a status that is soon replaced.
    pub may_have_gaps: bool,
    /// The files of all the messages, because a file is never just a progress note.
    pub files: FileSet,
    /// The digest of the latest message.
    pub latest: Option<String>,
    latest_is_from_snapshot: bool,
}

impl Messages {
    /// Adds the message of a status that does not end the turn.
    pub(super) fn add_earlier(&mut self, message: Message, is_snapshot: bool, max_bytes: usize) {
        // A snapshot shows the same status until the next one replaces it.
        let may_repeat = is_snapshot || self.latest_is_from_snapshot;
        self.latest_is_from_snapshot = is_snapshot;
        if may_repeat && self.latest.as_ref() == Some(&message.digest) {
            return;
        }
        self.reopen();
        let contents = self.remember(message);
        self.earlier.extend(contents);
        self.has_overflowed |= self.size() > max_bytes;
        if self.has_overflowed {
            self.earlier = Contents::default();
        }
    }

    pub(super) fn add_closing(&mut self, message: Message) {
        let contents = self.remember(message);
        self.closing.extend(contents);
    }

    /// Adds the message of a status that ends the turn, which the stored task may show again.
    pub(super) fn close_with(&mut self, message: Message) {
        if self.closing.is_empty() || self.latest.as_ref() != Some(&message.digest) {
            self.reopen();
            self.add_closing(message);
        }
    }

    /// Records that the agent has carried on after what seemed to be its closing message.
    pub(super) fn reopen(&mut self) {
        self.earlier.extend(take(&mut self.closing));
    }

    /// Takes the earlier messages from this turn's part of a task's history, unless the statuses
    /// have shown them all. A server may list an earlier turn's question after the user's answer.
    pub(super) fn apply_history(
        &mut self,
        history: &[PartList],
        delivered: &[String],
        reader: &mut PartReader,
    ) {
        let closing = self.latest.clone().filter(|_| !self.closing.is_empty());
        let mut listed = Contents::default();
        for list in history {
            if list.metadata.error_code().is_none()
                && !list.is_from_user()
                && let Some(message) = Message::read(list, false, delivered, reader)
                && closing.as_ref() != Some(&message.digest)
            {
                listed.extend(self.remember(message));
            }
        }
        self.latest = closing.or(self.latest.take());
        self.may_have_gaps &= listed.is_empty();
        let seen = &self.earlier;
        if !seen.text.contains(&listed.text) || seen.data.len() < listed.data.len() {
            if !listed.text.contains(&seen.text) {
                reader.leave_out(EARLIER_MESSAGES, &seen.text);
            }
            if let Some(data) = seen.data.get(listed.data.len()) {
                reader.leave_out(EARLIER_MESSAGES, data.as_str());
            }
            (self.earlier, self.has_overflowed) = (listed, false);
        }
    }

    /// Keeps a message's digest and files, and returns the rest of it.
    fn remember(&mut self, mut message: Message) -> Contents {
        self.latest = Some(message.digest);
        self.files.extend(take(&mut message.contents.files));
        message.contents
    }

    pub(super) fn is_empty(&self) -> bool {
        self.size() == 0 && !self.has_overflowed
    }

    pub(super) fn size(&self) -> usize {
        self.closing.size().max(self.earlier.size()) + self.files.size()
    }
}
