//! One router's feedback, in the forms that routing needs.

use std::cmp::Reverse;
use std::collections::HashSet;
use std::sync::Arc;

use itertools::Itertools;

use super::label::{Label, MAX_INPUT_BYTES};
use super::label_set::LabelSet;
use crate::agent::{Content, TextKey, Turn, name_key};
use crate::decision::{AgentCorrections, Candidate, Corrections};
use crate::local_model::NOBODY;

/// The most feedback that a remote model is shown for one agent, whatever its `max_examples`.
const MAX_EXAMPLES: usize = 32;

#[derive(Debug, Default)]
pub(crate) struct Feedback {
    /// The feedback of each scope that covers the router's.
    sets: Vec<Arc<LabelSet>>,
    /// The name key of the router's fallback agent.
    fallback: Option<String>,
}

impl Feedback {
    pub(super) fn new(mut sets: Vec<Arc<LabelSet>>, fallback: Option<&str>) -> Self {
        sets.retain(|set| !set.by_text.is_empty());
        let fallback = fallback.map(String::from);
        Self { sets, fallback }
    }

    /// Of several labels for one input, one that teaches is used, and then the one of the narrowest scope.
    fn used(&self, text: &TextKey) -> Option<&Label> {
        let labels = self.sets.iter().filter_map(|set| set.by_text.get(text));
        let labels = labels.map(Arc::as_ref);
        labels.min_by_key(|it| (!it.teach, it.router.scope.width(), Reverse(it.time_ms)))
    }

    /// Returns the newest examples of a class.
    fn examples(&self, class: &str) -> Vec<Arc<str>> {
        let labels = self.sets.iter().map(|set| set.of_class(class));
        let labels = labels.kmerge_by(|a, b| a.time_ms > b.time_ms);
        let used = labels.filter(|it| {
            self.used(&it.text)
                .is_some_and(|used| used.router == it.router)
        });
        let examples = used.filter_map(|label| label.example.clone());
        examples.take(MAX_EXAMPLES).collect()
    }

    /// Returns the input's label, which may be only a test case.
    pub(crate) fn get(&self, input: &Content) -> Option<&Label> {
        // The same text with other spacing may be longer than the one that was labelled.
        if self.sets.is_empty() || input.as_str().len() > 2 * MAX_INPUT_BYTES {
            return None;
        }
        self.used(&TextKey::of(input))
    }

    /// Like [`Self::get`], unless the label was given in another conversation. The right agent for
    /// an input such as "yes, please" depends on the earlier turns.
    pub(crate) fn for_request(&self, input: &Content, history: &[Turn]) -> Option<&Label> {
        let label = self.get(input)?;
        (history.is_empty() || label.has_history(history)).then_some(label)
    }

    /// Returns the changes to the examples of these candidates.
    pub(crate) fn corrections(&self, candidates: &[Arc<Candidate>]) -> Corrections {
        if self.sets.is_empty() {
            return Corrections::default();
        }
        let keys: Vec<String> = candidates.iter().map(|it| name_key(&it.name)).collect();
        let classes: HashSet<&str> = keys.iter().map(String::as_str).chain([NOBODY]).collect();
        let is_replaced = |text: &TextKey| {
            let label = self.used(text).filter(|it| it.example.is_some());
            let named = label.map(|label| label.classes(self.fallback.as_deref()));
            named.is_some_and(|mut named| named.any(|key| classes.contains(key)))
        };
        let agents = candidates.iter().zip(&keys).map(|(agent, key)| {
            let own = agent.example_keys();
            AgentCorrections {
                added: self.examples(key),
                overridden: (0..own.len()).filter(|&n| is_replaced(&own[n])).collect(),
            }
        });
        Corrections {
            agents: agents.collect(),
            nobody: self.examples(NOBODY),
        }
    }
}
