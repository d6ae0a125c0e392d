//! The artifacts of a task, put together by id from its updates and snapshots.

use std::collections::HashSet;
use std::mem::take;

use indexmap::IndexMap;

use super::parts::{Contents, PartReader};
use super::update::{PartList, TaskUpdate};
use crate::dispatch::Deltas;
use crate::protocols::text_accumulator::{SEPARATOR, TextAccumulator};

#[derive(Default)]
pub(super) struct Artifacts {
    pub text: TextAccumulator,
    /// Everything but the text.
    by_id: IndexMap<String, Contents>,
    attachments_size: usize,
    /// Those that have begun to arrive in chunks, with neither a last chunk nor a snapshot since.
    pub unfinished: HashSet<String>,
    /// ADK's partial pieces by artifact. The whole text may arrive in the same artifact or in
    /// another one, so any whole text ends all drafts.
    pub drafts: IndexMap<String, String>,
    draft_bytes: usize,
    /// Whether pieces may be missing or mixed with those of another author.
    drafts_are_unreliable: bool,
    /// The artifacts that an earlier turn delivered, and that have not changed since.
    delivered: IndexMap<String, Contents>,
}

impl Artifacts {
    pub(super) fn apply_chunk(
        &mut self,
        artifact: &PartList,
        event: &TaskUpdate,
        reader: &mut PartReader,
    ) {
        let id = artifact.artifact_id.as_deref().unwrap_or("0");
        let (append, is_last) = (event.append == Some(true), event.last_chunk == Some(true));
        if let Some(earlier) = self.delivered.swap_remove(id).filter(|_| append) {
            self.put(id, earlier, false, false);
        }
        self.drafts_are_unreliable |=
            event.metadata.is_in_branch() || artifact.metadata.is_in_branch();
        let follows_text = append && !self.text.segment(id).is_empty();
        let contents = reader.read(artifact, event.metadata.is_partial(), follows_text);
        if is_last {
            self.unfinished.remove(id);
        } else if contents.has_words || contents.has_attachments() {
            self.unfinished.insert(id.to_owned());
        }
        self.put(id, contents, append, is_last);
    }

    /// Applies the artifacts of a whole task. `delivered` has the digests of those that an earlier
    /// turn delivered.
    pub(super) fn apply_snapshot(
        &mut self,
        artifacts: &[PartList],
        delivered: &[String],
        reader: &mut PartReader,
    ) {
        // Some stores list each chunk of an artifact separately.
        let mut listed = IndexMap::<String, Contents>::new();
        for (index, artifact) in artifacts.iter().enumerate() {
            let id = artifact.artifact_id.clone();
            let entry = listed.entry(id.unwrap_or_else(|| index.to_string()));
            let contents = reader.read(artifact, false, false);
            entry.or_default().extend(contents);
        }
        if listed.values().any(|contents| !contents.draft.is_empty()) {
            self.drafts_are_unreliable = true;
            self.end_drafts();
        }
        for (id, contents) in listed {
            self.unfinished.remove(&id);
            self.delivered.swap_remove(&id);
            let may_be_old = !delivered.is_empty() && !self.by_id.contains_key(&id);
            if may_be_old && delivered.contains(&contents.digest(&id, &contents.text)) {
                self.delivered.insert(id, contents);
            } else {
                self.put(&id, contents, false, false);
            }
        }
    }

    /// Appends to an artifact, or replaces it.
    fn put(&mut self, id: &str, mut contents: Contents, append: bool, is_last: bool) {
        if contents.has_words {
            self.end_drafts();
        }
        // ADK for Go sends each piece as a replacement, so pieces add up whatever `append` says.
        if !contents.draft.is_empty() {
            self.draft_bytes += contents.draft.len();
            let draft = self.drafts.entry(id.to_owned()).or_default();
            draft.push_str(&take(&mut contents.draft));
        }
        let text = take(&mut contents.text);
        let artifact = self.by_id.entry(id.to_owned()).or_default();
        let others_size = self.attachments_size - artifact.size();
        if append {
            self.text.append(id, &text, is_last);
            artifact.extend(contents);
        } else {
            self.text.replace(id, text, is_last);
            *artifact = contents;
        }
        self.attachments_size = others_size + artifact.size();
    }

    fn end_drafts(&mut self) {
        (self.drafts, self.draft_bytes) = (IndexMap::new(), 0);
    }

    /// Whether this turn has produced no artifact with any content, apart from drafts.
    pub(super) fn is_empty(&self) -> bool {
        self.text.is_empty() && self.attachments_size == 0
    }

    pub(super) fn size(&self) -> usize {
        let delivered: usize = self.delivered.values().map(Contents::size).sum();
        (self.text.size() + self.attachments_size).max(self.draft_bytes) + delivered
    }

    pub(super) async fn send_deltas(&mut self, deltas: &Deltas) {
        if let Some((_, draft)) = self.drafts.first().filter(|_| !self.drafts_are_unreliable) {
            self.text.send_draft(draft, deltas).await;
        }
        self.text.send_deltas(deltas).await;
    }

    /// Returns the digests of the artifacts that are delivered together with a question. Artifacts
    /// with data are not among them, because data is delivered only when the task ends.
    pub(super) fn digests(&self) -> impl Iterator<Item = String> {
        let artifacts = self.by_id.iter().filter(|(_, it)| it.data.is_empty());
        artifacts.map(|(id, artifact)| artifact.digest(id, self.text.segment(id)))
    }

    /// Makes the artifacts of earlier turns the answer, for a task that ends with nothing new.
    pub(super) fn deliver_again(&mut self) {
        for (id, contents) in take(&mut self.delivered) {
            self.put(&id, contents, false, true);
        }
    }

    /// Joins all the artifacts. Drafts that no whole text has followed come last.
    pub(super) fn take_contents(&mut self, reader: &mut PartReader) -> Contents {
        let mut contents = Contents::default();
        let artifacts = take(&mut self.by_id).into_values();
        artifacts.for_each(|artifact| contents.extend(artifact));
        let draft = Vec::from_iter(take(&mut self.drafts).into_values()).join(SEPARATOR);
        if !draft.is_empty() {
            let warning = "the answer ends with text that the agent marked as partial";
            reader.reply.warn(warning.into());
            contents.has_words = true;
        }
        contents.text = self.text.joined(&draft);
        contents
    }
}
