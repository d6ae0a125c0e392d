//! One router's feedback, in the forms that routing needs.

use std::cmp::Reverse;
use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use super::label::{Label, MAX_INPUT_BYTES};
use crate::agent::{Content, TextKey, Turn, name_key};
use crate::decision::{AgentCorrections, Candidate, Corrections};
use crate::local_model::NOBODY;

/// The most feedback that a remote model is shown for one agent, whatever its `max_examples`.
const MAX_EXAMPLES: usize = 32;

#[derive(Debug, Default)]
pub(crate) struct Feedback {
    labels: HashMap<TextKey, Arc<Label>>,
    /// The newest examples of each class.
    examples: HashMap<String, Vec<Arc<str>>>,
    /// The name key of the router's fallback agent.
    fallback: Option<String>,
}

impl Feedback {
    /// Of several labels for one input, one that teaches is used, and then the one of the narrowest scope.
    pub(super) fn new(mut labels: Vec<&Arc<Label>>, fallback: Option<&str>) -> Self {
        labels.sort_unstable_by_key(|it| {
            let width = it.router.scope.width();
            (it.text, !it.teach, width, Reverse(it.time_ms))
        });
        labels.dedup_by_key(|label| label.text);
        labels.sort_unstable_by_key(|label| (Reverse(label.time_ms), label.example.as_deref()));
        let mut examples = HashMap::<_, Vec<_>>::new();
        for label in &labels {
            for class in label.classes(fallback) {
                let newest = examples.entry(class).or_default();
                if newest.len() < MAX_EXAMPLES {
                    newest.extend(label.example.clone());
                }
            }
        }
        let examples = examples.into_iter();
        Self {
            examples: examples.map(|(key, list)| (key.to_owned(), list)).collect(),
            labels: labels.iter().map(|&it| (it.text, Arc::clone(it))).collect(),
            fallback: fallback.map(String::from),
        }
    }

    /// Returns the input's label, which may be only a test case.
    pub(crate) fn get(&self, input: &Content) -> Option<&Label> {
        // The same text with other spacing may be longer than the one that was labelled.
        if self.labels.is_empty() || input.as_str().len() > 2 * MAX_INPUT_BYTES {
            return None;
        }
        self.labels.get(&TextKey::of(input)).map(|label| &**label)
    }

    /// Like [`Self::get`], unless the label was given in another conversation. The right agent for
    /// an input such as "yes, please" depends on the earlier turns.
    pub(crate) fn for_request(&self, input: &Content, history: &[Turn]) -> Option<&Label> {
        let label = self.get(input)?;
        (history.is_empty() || label.has_history(history)).then_some(label)
    }

    /// Returns the changes to the examples of these candidates.
    pub(crate) fn corrections(&self, candidates: &[Arc<Candidate>]) -> Corrections {
        if self.labels.is_empty() {
            return Corrections::default();
        }
        let keys: Vec<String> = candidates.iter().map(|it| name_key(&it.name)).collect();
        let classes: HashSet<&str> = keys.iter().map(String::as_str).chain([NOBODY]).collect();
        let is_replaced = |text: &TextKey| {
            let label = self.labels.get(text).filter(|it| it.example.is_some());
            let named = label.map(|label| label.classes(self.fallback.as_deref()));
            named.is_some_and(|mut named| named.any(|key| classes.contains(key)))
        };
        let examples = |key: &str| self.examples.get(key).cloned().unwrap_or_default();
        let agents = candidates.iter().zip(&keys).map(|(agent, key)| {
            let own = agent.example_keys();
            AgentCorrections {
                added: examples(key),
                overridden: (0..own.len()).filter(|&n| is_replaced(&own[n])).collect(),
            }
        });
        Corrections {
            agents: agents.collect(),
            nobody: examples(NOBODY),
        }
    }
}
