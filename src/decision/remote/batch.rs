//! Builds the text of the questions for one call, independently of the wire format, and maps the
//! ids in the model's answer back to agents.

use std::collections::{HashMap, HashSet};

use itertools::Itertools;

use super::{bad_answer, trim};
use crate::agent::name_key;
use crate::decision::answer::most_probable;
use crate::decision::{Answer, Ask, Candidate, Choice, ModelError, Questions, Relevance, Verdict};

/// The id of a choice question.
pub(super) const CHOICE_ID: &str = "agent";
const NONE_ID: &str = "none_of_these";
const NONE_TEXT: &str = "None of the other options is suited to this request";
/// Servers accept ids of up to 100 characters. The remainder is reserved for a numeric suffix that
/// makes an id unique.
const MAX_ID_CHARS: usize = 90;
/// Enough to convey the gist of an example. A longer one would outweigh the description.
const MAX_EXAMPLE_CHARS: usize = 200;

/// An option with its description, or a yes/no question with its text.
pub(super) struct BatchItem {
    pub id: String,
    pub text: String,
}

pub(super) struct QuestionBatch {
    /// The text of a choice question, whose options are the items. `None` for yes/no questions.
    pub question: Option<String>,
    /// One item for each agent, followed by "none of these" if it is offered.
    pub items: Vec<BatchItem>,
    /// The indices of these agents in the full list of candidates.
    pub indices: Vec<usize>,
    /// The questions that an answer to this batch is validated against.
    pub questions: Questions,
    /// By the [`name_key`] of each id, and of each real name that is no id.
    by_name: HashMap<String, usize>,
}

impl QuestionBatch {
    pub(super) fn new(
        all: &Questions,
        indices: &[usize],
        with_none: bool,
        examples: usize,
    ) -> Self {
        let mut questions = all.subset(indices);
        let mut question = None;
        if let Ask::Choice {
            question: wording,
            allow_none,
        } = &mut questions.ask
        {
            *allow_none = with_none;
            question = Some(wording.clone());
        }
        let names = questions.candidates.iter().map(|agent| agent.name.as_str());
        let names = Vec::from_iter(names.chain(with_none.then_some(NONE_ID)));
        let item = |(index, id): (usize, String)| {
            let corrections = &questions.corrections;
            let Some(agent) = questions.candidates.get(index) else {
                let nobody = corrections.nobody.iter().take(examples);
                let text = with_examples(NONE_TEXT.into(), nobody.map(|text| &**text));
                return BatchItem { id, text };
            };
            let text = match &questions.ask {
                Ask::Relevance(texts) => texts[index].clone(),
                Ask::Choice { .. } => description(agent, &id),
            };
            let text = with_examples(text, corrections.examples(index, &agent.examples, examples));
            BatchItem { id, text }
        };
        let items = Vec::from_iter(unique_ids(&names).into_iter().enumerate().map(item));
        let ids = items.iter().map(|item| item.id.as_str()).zip(0..);
        let names = names.into_iter().zip(0..indices.len()).chain(ids);
        Self {
            question,
            by_name: names.map(|(name, index)| (name_key(name), index)).collect(),
            items,
            indices: indices.to_vec(),
            questions,
        }
    }

    /// Truncates the question and each item's text to `max_chars` characters.
    pub(super) fn truncate(&mut self, max_chars: usize) {
        let texts = self.items.iter_mut().map(|item| &mut item.text);
        for text in texts.chain(&mut self.question) {
            *text = trim::text(text, max_chars).into_owned();
        }
    }

    /// Returns the index of the item with exactly this id.
    pub(super) fn find(&self, id: &str) -> Option<usize> {
        let index = self.find_as_written(id);
        index.filter(|&index| self.items[index].id == id)
    }

    /// Returns the index of the item that a chat model means: by its id or its real name, in any
    /// letter case.
    pub(super) fn find_as_written(&self, name: &str) -> Option<usize> {
        self.by_name.get(&name_key(name.trim())).copied()
    }

    /// Builds the answer to a choice from item indices. The model's own pick is accepted even when
    /// probabilities are given, because rounding can make them tie. Without a pick, the most probable
    /// item wins, and a tie goes to the first.
    pub(super) fn choice(
        &self,
        pick: Option<usize>,
        mut probabilities: Vec<Option<f64>>,
    ) -> Result<Answer, ModelError> {
        let pick = pick.or_else(|| most_probable(&probabilities));
        let pick = pick.ok_or_else(|| bad_answer("it gave no answer to the choice question"))?;
        let agents = self.indices.len();
        let none = probabilities.get(agents).copied().flatten();
        probabilities.truncate(agents);
        Ok(Answer::new(Verdict::Choice(Choice {
            chosen: (pick < agents).then_some(pick),
            probabilities,
            none,
        })))
    }

    /// Handles a refusal of the whole call. If the call held a single yes/no question, the refusal
    /// only excludes that agent; otherwise it is an error.
    pub(super) fn refused(&self) -> Result<Answer, ModelError> {
        match (&self.question, self.items.len()) {
            (None, 1) => Ok(Answer::relevance([Relevance::Refused])),
            _ => Err(ModelError::refused("it refused to judge this input")),
        }
    }
}

/// Returns an id for each name that every server accepts: it uses only `[A-Za-z0-9_.-]` and is
/// unique ignoring case. A name that already meets these rules is used as its own id.
fn unique_ids(names: &[&str]) -> Vec<String> {
    let is_portable = |c: char| c.is_ascii_alphanumeric() || matches!(c, '_' | '.' | '-');
    let mut taken = HashSet::with_capacity(names.len());
    let keeps_name = Vec::from_iter(names.iter().map(|name| {
        (1..=MAX_ID_CHARS).contains(&name.len())
            && name.chars().all(is_portable)
            && taken.insert(name.to_ascii_lowercase())
    }));
    // The counter is shared by all names, so that many names with the same stem take linear time.
    let mut number = 1;
    let id = |(&name, keeps_name): (&&str, bool)| {
        if keeps_name {
            return name.to_owned();
        }
        let words = name.split(|c| !is_portable(c));
        let mut stem = words.filter(|word| !word.is_empty()).join("_");
        stem.truncate(MAX_ID_CHARS);
        if stem.is_empty() {
            stem.push_str("agent");
        }
        let mut id = stem.clone();
        while !taken.insert(id.to_ascii_lowercase()) {
            number += 1;
            id = format!("{stem}_{number}");
        }
        id
    };
    names.iter().zip(keeps_name).map(id).collect()
}

/// An alias may have lost the meaning of the name, so the name is then added to the description.
fn description(agent: &Candidate, id: &str) -> String {
    if id == agent.name || agent.description == agent.name {
        agent.description.clone()
    } else {
        format!("{}: {}", agent.name, agent.description)
    }
}

fn with_examples<'a>(text: String, examples: impl IntoIterator<Item = &'a str>) -> String {
    let quoted = |example| crate::json::raw(&trim::text(example, MAX_EXAMPLE_CHARS));
    match examples.into_iter().map(quoted).join(", ").as_str() {
        "" => text,
        list => format!("{text}\nExamples of its requests: {list}"),
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn an_alias_never_takes_the_name_of_another_agent() {
        let names = [
            "Travel Desk",
            "travel_desk",
            "請求",
            "配送",
            NONE_ID,
            NONE_ID,
        ];
        let expected = [
            "Travel_Desk_2",
            "travel_desk",
            "agent",
            "agent_3",
            "none_of_these",
            "none_of_these_4",
        ];
        assert_eq!(unique_ids(&names), expected);
    }

    #[test]
    fn examples_are_quoted_after_the_text() {
        assert_eq!(with_examples("A".into(), []), "A");
        assert_eq!(
            with_examples("A".into(), ["1", "2"]),
            "A\nExamples of its requests: \"1\", \"2\""
        );
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn ids_are_portable_and_distinct(names in prop::collection::vec("[aA2_ é]{0,3}|a{88,120}", 0..30)) {
            let ids = unique_ids(&names.iter().map(String::as_str).collect::<Vec<_>>());
            let distinct: HashSet<String> = ids.iter().map(|id| id.to_lowercase()).collect();
            prop_assert_eq!(distinct.len(), names.len());
            for id in ids {
                prop_assert!((1..=100).contains(&id.len()));
                prop_assert!(id.chars().all(|c| "aA_gent".contains(c) || c.is_ascii_digit()));
            }
        }
    }
}
