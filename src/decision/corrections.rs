//! The changes that feedback makes to the examples that a model sees.

use std::sync::Arc;

use serde::Serialize;

/// The corrections for one list of candidates.
#[derive(Clone, Debug, Default, Serialize)]
pub(crate) struct Corrections {
    /// One entry for each candidate, or none at all if there is no feedback.
    pub agents: Vec<AgentCorrections>,
    /// Requests that fit no agent, newest first.
    pub nobody: Vec<Arc<str>>,
}

#[derive(Clone, Debug, Default, Serialize)]
pub(crate) struct AgentCorrections {
    /// Requests that should go to this agent, newest first.
    pub added: Vec<Arc<str>>,
    /// The indices of the agent's examples that feedback overrides, in ascending order.
    pub overridden: Vec<usize>,
}

impl Corrections {
    pub(crate) fn subset(&self, indices: &[usize]) -> Self {
        let agents = indices.iter().filter_map(|&index| self.agents.get(index));
        Self {
            agents: agents.cloned().collect(),
            nobody: self.nobody.clone(),
        }
    }

    /// Returns the indices of the examples of the candidate at `index` that feedback overrides.
    pub(crate) fn overridden(&self, index: usize) -> &[usize] {
        self.agents.get(index).map_or(&[], |it| &it.overridden)
    }

    /// Returns up to `max` examples for the candidate at `index`. The newest feedback gets half of
    /// the slots, and any that the agent's own examples do not fill. The agent's own examples are
    /// sampled evenly from the first to the newest, because similar ones tend to be adjacent.
    pub(crate) fn examples<'a>(
        &'a self,
        index: usize,
        own: &'a [String],
        max: usize,
    ) -> Vec<&'a str> {
        let overridden = self.overridden(index);
        let own = own.iter().enumerate();
        let own = own.filter(|(index, _)| overridden.binary_search(index).is_err());
        let own: Vec<&str> = own.map(|(_, example)| example.as_str()).collect();
        let added = self.agents.get(index).map_or(&[][..], |it| &it.added);
        let added = &added[..added.len().min(max - own.len().min(max / 2))];
        let shown = own.len().min(max - added.len());
        let sampled = (0..shown).map(|nth| own[nth * (own.len() - 1) / (shown - 1).max(1)]);
        sampled.chain(added.iter().map(|text| &**text)).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn own() -> Vec<String> {
        (1..=5).map(|n| n.to_string()).collect()
    }

    #[test]
    fn examples_are_spread_from_the_first_to_the_newest() {
        let (own, none) = (own(), Corrections::default());
        assert_eq!(none.examples(0, &own, 0), [""; 0]);
        assert_eq!(none.examples(0, &own, 1), ["1"]);
        assert_eq!(none.examples(0, &own, 3), ["1", "3", "5"]);
        assert_eq!(none.examples(0, &own, 9), ["1", "2", "3", "4", "5"]);
    }

    #[test]
    fn feedback_takes_half_of_the_slots_and_hides_the_examples_that_it_overrides() {
        let corrections = Corrections {
            agents: vec![AgentCorrections {
                added: ["x", "y", "z"].map(Arc::from).into(),
                overridden: vec![0, 1, 2],
            }],
            nobody: Vec::new(),
        };
        let own = own();
        assert_eq!(corrections.examples(0, &own, 1), ["x"]);
        assert_eq!(corrections.examples(0, &own, 3), ["4", "x", "y"]);
        assert_eq!(corrections.examples(0, &own, 9), ["4", "5", "x", "y", "z"]);
    }
}
