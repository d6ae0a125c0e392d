//! The questions of one call in the words that the model reads, whatever the wire format, and
//! the way back from the ids in its answer to agents.

use std::collections::{HashMap, HashSet};
use std::fmt::Write;

use super::{bad_answer, trim};
use crate::decision::{Answer, Ask, Candidate, Choice, ModelError, Questions, Relevance, Verdict};

/// The id of a choice question.
pub(super) const CHOICE_ID: &str = "agent";
const NONE_ID: &str = "none_of_these";
const NONE_TEXT: &str = "None of the other options is suited to this request";
/// Servers take ids of 100 characters; the rest is room for a number that makes one unique.
const MAX_ID_CHARS: usize = 90;
/// The gist of an example; a long one would drown the description.
const EXAMPLE_CHARS: usize = 200;

/// An option with its description, or a yes/no question with its text.
pub(super) struct Item {
    pub id: String,
    pub text: String,
}

pub(super) struct Form {
    /// The wording of a choice, whose options the items are. `None` for yes/no questions.
    pub question: Option<String>,
    /// One for each agent, and then "none of these" if it is offered.
    pub items: Vec<Item>,
    /// Where these agents stand among all candidates.
    pub places: Vec<usize>,
    /// What an answer to this form is checked against.
    pub questions: Questions,
    by_id: HashMap<String, usize>,
}

impl Form {
    pub(super) fn new(all: &Questions, places: &[usize], with_none: bool, examples: usize) -> Self {
        let mut questions = all.subset(places);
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
        let ids = ids(&names
            .chain(with_none.then_some(NONE_ID))
            .collect::<Vec<_>>());
        let item = |(at, id): (usize, String)| {
            let text = match (questions.candidates.get(at), &questions.ask) {
                (None, _) => NONE_TEXT.into(),
                (Some(agent), Ask::Relevance(texts)) => {
                    with_examples(texts[at].clone(), agent, examples)
                }
                (Some(agent), _) => with_examples(description(agent, &id), agent, examples),
            };
            Item { id, text }
        };
        let items: Vec<Item> = ids.into_iter().enumerate().map(item).collect();
        Self {
            question,
            by_id: items.iter().map(|item| item.id.clone()).zip(0..).collect(),
            items,
            places: places.to_vec(),
            questions,
        }
    }

    /// The item with this id. Servers mostly keep our order, so `likely` saves the hashing.
    pub(super) fn find(&self, id: &str, likely: usize) -> Option<usize> {
        match self.items.get(likely) {
            Some(item) if item.id == id => Some(likely),
            _ => self.by_id.get(id).copied(),
        }
    }

    /// The answer to a choice. The model's own pick stands, since rounding makes ties.
    pub(super) fn choice<'a>(
        &self,
        pick: Option<&str>,
        given: impl IntoIterator<Item = (&'a str, f64)>,
    ) -> Result<Answer, ModelError> {
        let offered = |id: &str, likely| {
            let unknown = || bad_answer(format!("it named {id:?}, which was not offered"));
            self.find(id, likely).ok_or_else(unknown)
        };
        let mut probabilities = Vec::new();
        for (likely, (id, p)) in given.into_iter().enumerate() {
            probabilities.resize(self.items.len(), None);
            if probabilities[offered(id, likely)?].replace(p).is_some() {
                return Err(bad_answer(format!("it judged {id:?} twice")));
            }
        }
        let pick = pick.map(|id| offered(id, 0)).transpose()?;
        self.choice_by_place(pick, probabilities)
    }

    /// As [`Self::choice`], by item. Without a pick the most probable wins; of equals, the first.
    pub(super) fn choice_by_place(
        &self,
        pick: Option<usize>,
        mut probabilities: Vec<Option<f64>>,
    ) -> Result<Answer, ModelError> {
        let most_probable = || {
            let known = (0..).zip(&probabilities);
            let known = known.filter_map(|(at, p)| Some((at, (*p)?)));
            let best = known.reduce(|best, next| if next.1 > best.1 { next } else { best });
            best.map(|(at, _)| at)
        };
        let pick = pick.or_else(most_probable);
        let pick = pick.ok_or_else(|| bad_answer("it gave no answer to the choice question"))?;
        let agents = self.places.len();
        let none = probabilities.get(agents).copied().flatten();
        probabilities.truncate(agents);
        Ok(Answer::new(Verdict::Choice(Choice {
            chosen: (pick < agents).then_some(pick),
            probabilities,
            none,
        })))
    }

    /// The answers to yes/no questions, each by its item. Every question needs exactly one.
    pub(super) fn relevance(
        &self,
        given: impl IntoIterator<Item = (usize, Relevance)>,
    ) -> Result<Answer, ModelError> {
        let mut answers = vec![Relevance::NotAsked; self.items.len()];
        for (at, answer) in given {
            if let Some(slot) = answers.get_mut(at)
                && std::mem::replace(slot, answer) != Relevance::NotAsked
            {
                let id = &self.items[at].id;
                return Err(bad_answer(format!("it judged {id:?} twice")));
            }
        }
        match answers.iter().position(|a| *a == Relevance::NotAsked) {
            None => Ok(Answer::new(Verdict::Relevance(answers))),
            Some(at) => Err(bad_answer(format!(
                "it gave no answer to the yes/no question {:?}",
                self.items[at].id
            ))),
        }
    }

    /// A refusal of the whole call. Of one yes/no question, it only leaves that agent out.
    pub(super) fn refused(&self) -> Result<Answer, ModelError> {
        match (&self.question, self.items.len()) {
            (None, 1) => Ok(Answer::relevance([Relevance::Refused])),
            _ => Err(ModelError::refused("it refused to judge this input")),
        }
    }
}

/// An id for each name that every server takes: within `[A-Za-z0-9_.-]`, and distinct ignoring
/// case. A name that can be its own id is.
fn ids(names: &[&str]) -> Vec<String> {
    let portable = |c: char| c.is_ascii_alphanumeric() || matches!(c, '_' | '.' | '-');
    let mut taken = HashSet::with_capacity(names.len());
    let keeps_name: Vec<bool> = names
        .iter()
        .map(|name| {
            (1..=MAX_ID_CHARS).contains(&name.len())
                && name.chars().all(portable)
                && taken.insert(name.to_ascii_lowercase())
        })
        .collect();
    // Counts on across names, so that many names with one stem take linear time.
    let mut number = 1;
    let mut alias = |name: &str| {
        let words = name.split(|c| !portable(c)).filter(|word| !word.is_empty());
        let mut stem = words.collect::<Vec<_>>().join("_");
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
    let id = |(name, keeps): (&&str, bool)| match keeps {
        true => (*name).to_owned(),
        false => alias(name),
    };
    names.iter().zip(keeps_name).map(id).collect()
}

/// An alias may have lost the meaning of the name, so the description then carries it.
fn description(agent: &Candidate, id: &str) -> String {
    match id == agent.name || agent.description == agent.name {
        true => agent.description.clone(),
        false => format!("{}: {}", agent.name, agent.description),
    }
}

/// The examples are spread from the first to the newest, since like ones tend to stand together.
fn with_examples(mut text: String, agent: &Candidate, max: usize) -> String {
    let all = &agent.examples;
    let shown = max.min(all.len());
    for nth in 0..shown {
        let example = &all[nth * (all.len() - 1) / (shown - 1).max(1)];
        let lead = match nth {
            0 => "\nExamples of its requests: ",
            _ => ", ",
        };
        let quoted = crate::json::raw(&trim::text(example, EXAMPLE_CHARS));
        // Writing to a string cannot fail.
        let _ = write!(text, "{lead}{quoted}");
    }
    text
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
        assert_eq!(ids(&names), expected);
    }

    #[test]
    fn examples_are_spread_from_the_first_to_the_newest() {
        let agent = Candidate::new("a", "A", (1..=5).map(|n| n.to_string()).collect());
        let shown = |max| with_examples("A".into(), &agent, max);
        assert_eq!(shown(0), "A");
        assert_eq!(shown(1), "A\nExamples of its requests: \"1\"");
        assert_eq!(shown(3), "A\nExamples of its requests: \"1\", \"3\", \"5\"");
        assert_eq!(shown(9), shown(5));
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn ids_are_portable_and_distinct(names in prop::collection::vec("[aA2_ é]{0,3}|a{88,120}", 0..30)) {
            let ids = ids(&names.iter().map(String::as_str).collect::<Vec<_>>());
            let distinct: HashSet<String> = ids.iter().map(|id| id.to_lowercase()).collect();
            prop_assert_eq!(distinct.len(), names.len());
            for id in ids {
                prop_assert!((1..=100).contains(&id.len()));
                prop_assert!(id.chars().all(|c| "aA_gent".contains(c) || c.is_ascii_digit()));
            }
        }
    }
}
