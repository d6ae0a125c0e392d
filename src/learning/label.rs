//! The form of a label that routing keeps in memory.

use std::sync::Arc;

use crate::agent::{TextKey, Turn, stable_hash};
use crate::local_model::{LabelVector, NOBODY};
use crate::store::{LabelSource, ScopedRouter, StoredLabel};
use crate::truncate;

/// The size of the longest input that can have a label. It is enough for a long mail.
pub(crate) const MAX_INPUT_BYTES: usize = 16 * 1024;
/// The size to which an example is truncated, which is more than a remote model is shown.
const EXAMPLE_BYTES: usize = 1024;

/// A label as routing keeps it in memory, without its input.
#[derive(Debug)]
pub(crate) struct Label {
    pub(super) text: TextKey,
    pub router: ScopedRouter,
    pub(super) source: LabelSource,
    /// The name keys of the expected agents.
    pub agents: Vec<String>,
    pub teach: bool,
    pub(super) time_ms: i64,
    pub(super) novelty: f32,
    pub(super) doubt: f32,
    /// Whether it names an agent, and its source could have named several.
    pub(super) is_multi_select: bool,
    pub(super) generalizes: bool,
    pub candidates: Option<Vec<String>>,
    /// A hash of the history.
    history: u64,
    /// The text for a remote model's examples, if this is feedback that generalizes.
    pub(super) example: Option<Arc<str>>,
    /// One for each encoder if the label generalizes, and otherwise none.
    pub(super) vectors: Vec<LabelVector>,
}

impl Label {
    pub(super) fn new(stored: &StoredLabel, vectors: Vec<LabelVector>) -> Self {
        let record = &stored.record;
        let is_example = stored.source == LabelSource::Feedback && stored.generalizes();
        let example = || truncate::ends(record.input.as_str(), EXAMPLE_BYTES, truncate::GAP).into();
        Self {
            text: TextKey::of(&record.input),
            router: stored.router.clone(),
            source: stored.source,
            agents: stored.agents.clone(),
            teach: record.teach,
            time_ms: stored.time_ms,
            novelty: record.novelty,
            doubt: record.doubt,
            is_multi_select: record.is_multi_select && !stored.agents.is_empty(),
            generalizes: stored.generalizes(),
            candidates: record.candidates.clone(),
            history: stable_hash(&record.history),
            example: is_example.then(example),
            vectors,
        }
    }

    pub(crate) fn id(&self) -> String {
        self.text.id_for(&self.router.id())
    }

    /// Whether the label was given for a request with these earlier turns.
    pub(crate) fn has_history(&self, history: &[Turn]) -> bool {
        self.history == stable_hash(&history)
    }

    /// Whether `newer` names other agents, for a request with another history or other candidates.
    pub(crate) fn has_other_context(&self, newer: &StoredLabel) -> bool {
        let record = &newer.record;
        self.agents != newer.agents
            && (!self.has_history(&record.history) || self.candidates != record.candidates)
    }

    /// Whether this label says that none of these agents fits.
    pub(crate) fn rejects<'a>(&self, mut keys: impl Iterator<Item = &'a String>) -> bool {
        let considered = self.candidates.as_ref();
        self.agents.is_empty() && considered.is_none_or(|all| keys.all(|key| all.contains(key)))
    }

    /// The name keys of the classes that the label belongs to. The router's fallback agent is not
    /// a candidate, so a label for it means that no candidate fits.
    pub(super) fn classes(&self, fallback: Option<&str>) -> impl Iterator<Item = &str> {
        let agents = self.agents.iter().map(String::as_str);
        let candidates = agents.filter(move |&key| Some(key) != fallback);
        let nobody = candidates.clone().next().is_none().then_some(NOBODY);
        candidates.chain(nobody)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_label_id_is_the_same_in_every_release() {
        assert_eq!(
            TextKey::of_text("Hello").id_for(&ScopedRouter::from_id("shop").id()),
            "4aa0da09-8150-da83-e24a-ddc80837a3e3"
        );
    }
}
