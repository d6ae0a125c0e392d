//! The messages that an agent has sent in this turn: in its statuses, on their own, or in the
//! history of its task.

use std::collections::VecDeque;
use std::mem::take;

use super::parts::{Contents, PartReader};
use super::transcript::Transcript;
use super::update::{Marks, PartList};
use crate::protocols::file_set::FileSet;

/// How many of the latest messages are recognised if a later turn's history lists them again.
const REMEMBERED_MESSAGES: usize = 4;

/// One message of the agent's.
pub(super) struct Message {
    contents: Contents,
    pub digest: String,
    /// Messages that have the same text and no id may still be different messages.
    has_id: bool,
}

impl Message {
    /// Returns `None` for a message that contributes nothing to the answer.
    pub(super) fn read(list: &PartList, is_partial: bool, reader: &mut PartReader) -> Option<Self> {
        let contents = reader.read(list, is_partial, false);
        let id = list.message_id.as_ref().map_or("", |id| id.as_str());
        let text = [&*contents.text, &contents.draft].concat();
        (!contents.is_empty()).then(|| Self {
            digest: contents.attachments.digest(id, &text),
            has_id: !id.is_empty(),
            contents,
        })
    }

    pub(super) fn is_among(&self, digests: &[String]) -> bool {
        self.has_id && digests.contains(&self.digest)
    }
}

#[derive(Default)]
pub(super) struct Messages {
    /// The message with which the agent ended its turn, or several if it sent them without a task.
    pub closing: Transcript,
    /// The messages before that. They are progress notes or the answer, which is not known until
    /// the task has ended.
    pub earlier: Transcript,
    /// Whether `earlier` grew too large to be the answer, and was dropped.
    pub has_overflowed: bool,
    /// Whether `earlier` was sampled by polling, which misses a status that is soon replaced.
    pub may_have_gaps: bool,
    /// The files of all the messages, because a file is never just a progress note.
    pub files: FileSet,
    /// The digests of the latest messages, the newest last.
    pub latest: VecDeque<String>,
    latest_is_from_snapshot: bool,
}

impl Messages {
    /// Adds the message of a status that does not end the turn.
    pub(super) fn add_earlier(
        &mut self,
        message: Message,
        is_from_snapshot: bool,
        max_bytes: usize,
    ) {
        // A snapshot shows the same status until the next one replaces it.
        let may_repeat = is_from_snapshot || self.latest_is_from_snapshot;
        self.latest_is_from_snapshot = is_from_snapshot;
        if may_repeat && self.latest.back() == Some(&message.digest) {
            return;
        }
        self.reopen();
        let contents = self.remember(message);
        self.earlier.push(contents);
        self.has_overflowed |= self.earlier.size() > max_bytes;
        if self.has_overflowed {
            self.earlier = Transcript::default();
        }
    }

    pub(super) fn add_closing(&mut self, message: Message) {
        let contents = self.remember(message);
        self.closing.push(contents);
    }

    /// Adds the message of a status that ends the turn, which the stored task may show again.
    pub(super) fn close_with(&mut self, message: Message) {
        if self.closing.is_empty() || self.latest.back() != Some(&message.digest) {
            self.reopen();
            self.add_closing(message);
        }
    }

    /// Records that the agent has carried on after what seemed to be its closing message.
    pub(super) fn reopen(&mut self) {
        self.earlier.extend(take(&mut self.closing));
    }

    /// Takes the earlier messages from a task's history, unless the statuses have shown them all.
    /// `user_message_id` marks the start of this turn, and `delivered` has the digests of messages
    /// from earlier turns, because a server may list its question after the user's answer.
    pub(super) fn apply_history(
        &mut self,
        history: &[PartList],
        user_message_id: &str,
        delivered: &[String],
        reader: &mut PartReader,
    ) {
        let is_ours = |message: &PartList| {
            let id = message.message_id.as_ref();
            message.is_from_user() && id.is_some_and(|id| id.as_str() == user_message_id)
        };
        let start = history.iter().rposition(is_ours);
        let start = start.or_else(|| history.iter().rposition(PartList::is_from_user));
        let closing = self
            .latest
            .back()
            .filter(|_| !self.closing.is_empty())
            .cloned();
        let mut listed = Transcript::default();
        for list in &history[start.map_or(0, |start| start + 1)..] {
            if Marks::of(list.metadata).error_code().is_none()
                && !list.is_from_user()
                && let Some(message) = Message::read(list, false, reader)
                && !message.is_among(delivered)
                && closing.as_ref() != Some(&message.digest)
            {
                listed.push(self.remember(message));
            }
        }
        self.latest.extend(closing);
        if listed.is_empty() {
            return;
        }
        self.may_have_gaps = false;
        let text = listed.joined();
        if !self.earlier.is_repeated_in(&text) {
            let from_statuses = self.earlier.joined();
            if listed.attachments.is_empty() && listed.is_repeated_in(&from_statuses) {
                return;
            }
            leave_out_earlier(&from_statuses, reader);
        }
        if listed.attachments.is_empty() {
            listed.attachments = take(&mut self.earlier.attachments);
        }
        self.earlier = listed;
        self.has_overflowed = false;
    }

    /// Keeps a message's digest and files, and returns the rest of it.
    fn remember(&mut self, mut message: Message) -> Contents {
        self.latest.push_back(message.digest);
        while self.latest.len() > REMEMBERED_MESSAGES {
            self.latest.pop_front();
        }
        self.files
            .extend(take(&mut message.contents.attachments.files));
        message.contents
    }

    pub(super) fn is_empty(&self) -> bool {
        self.closing.is_empty()
            && self.earlier.is_empty()
            && self.files.is_empty()
            && !self.has_overflowed
    }

    pub(super) fn size(&self) -> usize {
        self.closing.size().max(self.earlier.size()) + self.files.size()
    }
}

pub(super) fn leave_out_earlier(text: &str, reader: &mut PartReader) {
    reader.leave_out("the status messages before the answer", text);
}
