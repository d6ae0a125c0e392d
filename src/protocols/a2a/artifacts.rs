//! The artifacts of a task, put together from its updates and snapshots.

use std::mem::take;

use indexmap::IndexMap;
use indexmap::map::Entry;

use super::parts::{Attachments, Contents, PartReader};
use super::transcript::{has_space_between, is_sentence, starts_sentence};
use super::update::{Marks, PartList};
use crate::agent::Content;
use crate::dispatch::{CallError, Deltas};
use crate::protocols::text_accumulator::{SEPARATOR, TextAccumulator};

/// The memory of an artifact's table entry, apart from its id and its contents.
const ENTRY_BYTES: usize = 256;

#[derive(Default)]
struct Artifact {
    has_words: bool,
    attachments: Attachments,
    /// Whether it last arrived as a chunk that was not marked as the last.
    awaits_chunks: bool,
}

/// How an artifact arrived in an event of its own.
pub(super) struct Chunk {
    pub append: bool,
    pub is_last: bool,
    pub marks: Marks,
}

#[derive(Default)]
pub(super) struct Artifacts {
    text: TextAccumulator,
    by_id: IndexMap<String, Artifact>,
    attachments_size: usize,
    /// ADK's partial pieces by artifact. The whole text may arrive in the same artifact or in
    /// another one, so any whole text ends all drafts.
    drafts: IndexMap<String, String>,
    draft_bytes: usize,
    /// Whether pieces may be missing or mixed with those of another author.
    drafts_are_unreliable: bool,
    /// The artifacts that an earlier turn delivered, and that have not changed since.
    delivered: IndexMap<String, Contents>,
    delivered_size: usize,
}

impl Artifacts {
    pub(super) fn apply_chunk(
        &mut self,
        artifact: &PartList,
        chunk: Chunk,
        reader: &mut PartReader,
    ) {
        let id = artifact.artifact_id.as_deref().unwrap_or("0");
        if let Some(earlier) = self.take_delivered(id).filter(|_| chunk.append) {
            self.replace(id, earlier, false);
        }
        let follows_text = chunk.append && !self.text.segment(id).is_empty();
        let mut contents = reader.read(artifact, chunk.marks.is_partial(), follows_text);
        self.drafts_are_unreliable |=
            chunk.marks.is_in_branch() || Marks::of(artifact.metadata).is_in_branch();
        // ADK for Go sends each piece as a replacement, so pieces add up whatever `append` says.
        self.add_draft(id, &mut contents);
        if chunk.append {
            self.append(id, contents, chunk.is_last);
        } else {
            self.replace(id, contents, chunk.is_last);
        }
        self.by_id[id].awaits_chunks = !chunk.is_last;
    }

    /// Applies the artifacts of a whole task. `delivered` has the digests of those that an earlier
    /// turn delivered.
    pub(super) fn apply_snapshot(
        &mut self,
        artifacts: &[PartList],
        delivered: &[String],
        reader: &mut PartReader,
    ) {
        let mut listed = IndexMap::<String, Contents>::new();
        for (index, artifact) in artifacts.iter().enumerate() {
            let id = artifact.artifact_id.clone();
            let contents = reader.read(artifact, false, false);
            match listed.entry(id.unwrap_or_else(|| index.to_string())) {
                Entry::Occupied(mut entry) => merge_listed(entry.get_mut(), contents, reader),
                Entry::Vacant(entry) => drop(entry.insert(contents)),
            }
        }
        for (id, mut contents) in listed {
            self.take_delivered(&id);
            if !delivered.is_empty()
                && !self.by_id.contains_key(&id)
                && delivered.contains(&contents.attachments.digest(&id, &contents.text))
            {
                self.delivered_size = self.delivered_size + entry_size(&id, &contents);
                self.delivered.insert(id, contents);
                continue;
            }
            if !contents.draft.is_empty() {
                self.drafts_are_unreliable = true;
                let replaced = self.drafts.swap_remove(&id);
                self.draft_bytes -= replaced.map_or(0, |draft| draft.len());
            }
            self.add_draft(&id, &mut contents);
            self.replace(&id, contents, false);
        }
    }

    fn take_delivered(&mut self, id: &str) -> Option<Contents> {
        let contents = self.delivered.swap_remove(id)?;
        self.delivered_size = self.delivered_size - entry_size(id, &contents);
        Some(contents)
    }

    fn add_draft(&mut self, id: &str, contents: &mut Contents) {
        if contents.has_words {
            self.drafts = IndexMap::new();
            self.draft_bytes = 0;
        }
        if !contents.draft.is_empty() {
            self.draft_bytes += contents.draft.len();
            let draft = self.drafts.entry(id.to_owned()).or_default();
            draft.push_str(&take(&mut contents.draft));
        }
    }

    fn append(&mut self, id: &str, contents: Contents, is_last: bool) {
        self.text.append(id, &contents.text, is_last);
        let artifact = self.by_id.entry(id.to_owned()).or_default();
        let size_before = artifact.attachments.size();
        artifact.has_words |= contents.has_words;
        artifact.attachments.extend(contents.attachments);
        self.attachments_size = self.attachments_size + artifact.attachments.size() - size_before;
    }

    fn replace(&mut self, id: &str, contents: Contents, is_last: bool) {
        self.text.replace(id, contents.text, is_last);
        self.attachments_size = self.attachments_size + contents.attachments.size();
        let artifact = Artifact {
            has_words: contents.has_words,
            attachments: contents.attachments,
            awaits_chunks: false,
        };
        if let Some(replaced) = self.by_id.insert(id.to_owned(), artifact) {
            self.attachments_size = self.attachments_size - replaced.attachments.size();
        }
    }

    /// Whether this turn has produced no artifact with any content, apart from drafts.
    pub(super) fn is_empty(&self) -> bool {
        self.text.is_empty() && self.attachments_size == 0
    }

    /// Whether an artifact has begun to arrive, and neither its last chunk nor a snapshot followed.
    pub(super) fn has_unfinished(&self) -> bool {
        let has_begun = |it: &Artifact| it.has_words || !it.attachments.is_empty();
        let mut artifacts = self.by_id.values();
        artifacts.any(|artifact| artifact.awaits_chunks && has_begun(artifact))
    }

    pub(super) fn has_drafts(&self) -> bool {
        !self.drafts.is_empty()
    }

    pub(super) fn size(&self) -> usize {
        let entries = self.by_id.len() * ENTRY_BYTES;
        let current = self.text.size() + self.attachments_size + entries;
        current.max(self.draft_bytes) + self.delivered_size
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
        let artifacts = self.by_id.iter();
        let artifacts = artifacts.filter(|(_, artifact)| artifact.attachments.data.is_empty());
        artifacts.map(|(id, artifact)| artifact.attachments.digest(id, self.text.segment(id)))
    }

    /// Makes the artifacts of earlier turns the answer, for a task that ends with nothing new.
    pub(super) fn deliver_again(&mut self) {
        for (id, contents) in take(&mut self.delivered) {
            self.replace(&id, contents, true);
        }
    }

    /// Joins all the artifacts. Drafts that no whole text repeats come last.
    pub(super) fn take_contents(&mut self, reader: &mut PartReader) -> Contents {
        let mut draft = Vec::from_iter(take(&mut self.drafts).into_values()).join(SEPARATOR);
        if self
            .by_id
            .keys()
            .any(|id| self.text.segment(id).ends_with(&draft))
        {
            draft.clear();
        } else if !draft.is_empty() {
            let warning = "the answer ends with text that the agent marked as partial";
            reader.reply.warn(warning.into());
        }
        let mut contents = Contents {
            text: self.text.joined(&draft),
            has_words: !draft.is_empty(),
            ..Contents::default()
        };
        for artifact in take(&mut self.by_id).into_values() {
            contents.has_words |= artifact.has_words;
            contents.attachments.extend(artifact.attachments);
        }
        contents
    }

    pub(super) fn check_streamed(&self, answer: &str) -> Result<(), CallError> {
        self.text.check_streamed(answer)
    }
}

/// Some stores list each chunk or each version of an artifact separately, and do not say which.
fn merge_listed(earlier: &mut Contents, later: Contents, reader: &mut PartReader) {
    let (old, new) = (&earlier.text, &later.text);
    let is_only_data = |it: &Contents| it.text.is_empty() && !it.attachments.data.is_empty();
    let are_data = is_only_data(earlier) && is_only_data(&later);
    let stands_alone = are_data || (is_sentence(old) && !has_space_between(old, new));
    let has_grown = earlier.has_words && new.len() > old.len() && new.starts_with(old);
    let digest = |it: &Contents| it.attachments.digest("", &it.text);
    if has_grown || (stands_alone && digest(earlier) == digest(&later)) {
        *earlier = later;
    } else if stands_alone
        && (are_data || starts_sentence(new))
        && earlier.attachments.files.is_empty()
    {
        let data = earlier.attachments.data.first().filter(|_| are_data);
        let content = data.map_or(old.as_str(), Content::as_str);
        reader.leave_out("an earlier version of an artifact", content);
        *earlier = later;
    } else {
        earlier.extend(later);
    }
}

fn entry_size(id: &str, contents: &Contents) -> usize {
    contents.size() + ENTRY_BYTES + id.len()
}
