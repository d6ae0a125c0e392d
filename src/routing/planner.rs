//! The routing rules: which questions a model is asked, and which agents its answer selects. This
//! is the only code that selects agents, and it does no I/O.

use std::sync::Arc;

use super::RoutingSettings;
use crate::agent::Threshold;
use crate::decision::{Ask, Candidate, Choice, Questions, Relevance, Verdict};
use crate::learning::Label;
use crate::registry::Entry;

/// While an agent waits for the answer to its question, another agent needs this probability to
/// get the request instead.
const TOPIC_CHANGE_THRESHOLD: f64 = 0.75;

/// Builds the questions about the candidates. If no model reads the wording, the question about each
/// agent is left empty.
pub(crate) fn questions(
    candidates: Vec<Arc<Candidate>>,
    settings: &RoutingSettings,
    wording_is_read: bool,
) -> Questions {
    let template = &settings.relevance_question_template;
    let wording =
        |it: &Arc<Candidate>| Vec::from_iter(template.pieces(&it.name, &it.description)).concat();
    let allow_none = settings.min_probability.is_some();
    let ask = match settings.activation_threshold {
        None => Ask::choice(settings.choice_question.as_str(), allow_none),
        Some(_) if wording_is_read => Ask::Relevance(candidates.iter().map(wording).collect()),
        Some(_) => Ask::Relevance(vec![String::new(); candidates.len()]),
    };
    Questions::new(candidates, ask)
}

/// The candidates that a verdict selects.
#[derive(Debug, Default, PartialEq)]
pub(crate) struct Selection {
    /// The indices of the selected candidates, in ascending order.
    pub indices: Vec<usize>,
    pub warning: Option<String>,
}

/// The probability that an agent must reach in threshold mode. Its own threshold overrides the
/// router's.
pub(crate) fn threshold(own: Option<Threshold>, settings: &RoutingSettings) -> f64 {
    own.or(settings.activation_threshold)
        .map_or(0.0, Threshold::get)
}

/// Applies the selection rules. `own_threshold` gives a candidate's own threshold by its index.
pub(crate) fn select(
    verdict: &Verdict,
    settings: &RoutingSettings,
    own_threshold: impl Fn(usize) -> Option<Threshold>,
) -> Selection {
    if let Verdict::Choice(choice) = verdict {
        return choose(choice, settings.min_probability);
    }
    let passes = |&(index, p): &(usize, f64)| p >= threshold(own_threshold(index), settings);
    let mut passed = Vec::from_iter(probabilities(verdict).filter(passes));
    let (reached, max) = (passed.len(), settings.max_agents);
    if reached > max {
        passed.sort_by(|a, b| b.1.total_cmp(&a.1));
        passed.truncate(max);
        passed.sort_by_key(|&(index, _)| index);
    }
    Selection {
        indices: passed.into_iter().map(|(index, _)| index).collect(),
        warning: (reached > max)
            .then(|| format!("{reached} agents reached their threshold; max_agents keeps {max}")),
    }
}

fn choose(choice: &Choice, min: Option<Threshold>) -> Selection {
    const UNCHECKED: &str = "min_probability has no effect: the model gave no probabilities";
    let probability = choice.probability();
    let is_too_low = min.zip(probability).is_some_and(|(min, p)| p < min.get());
    let is_unchecked = min.is_some() && choice.chosen.is_some() && probability.is_none();
    Selection {
        indices: Vec::from_iter(choice.chosen.filter(|_| !is_too_low)),
        warning: is_unchecked.then(|| UNCHECKED.into()),
    }
}

/// Returns the indices of the agents that a feedback label selects, or `None` if the label does not
/// apply. The fallback agent's index is the one after the last candidate's.
pub(super) fn labelled(
    label: &Label,
    agents: &[Arc<Entry>],
    fallback: Option<&Entry>,
    settings: &RoutingSettings,
) -> Option<Vec<usize>> {
    if !label.teach {
        return None;
    }
    if label.rejects(agents.iter().map(|it| &it.key)) {
        return Some(Vec::new());
    }
    let max = settings
        .activation_threshold
        .map_or(1, |_| settings.max_agents);
    let index_of = |key| agents.iter().position(|it| &it.key == key);
    let mut indices = Vec::from_iter(label.agents.iter().filter_map(index_of).take(max));
    indices.sort_unstable();
    if indices.is_empty() && label.agents.contains(&fallback?.key) {
        indices.push(agents.len());
    }
    (!indices.is_empty()).then_some(indices)
}

/// Whether a selection is exactly the model's answer. It is not if the model chose an agent that
/// missed `min_probability`, or refused a question.
pub(super) fn is_definite(verdict: &Verdict, selected: &[usize]) -> bool {
    match verdict {
        Verdict::Choice(choice) => choice.chosen == selected.first().copied(),
        Verdict::Relevance(answers) => !answers.contains(&Relevance::Refused),
    }
}

/// Returns the known probabilities, each with its candidate's index.
pub(crate) fn probabilities(verdict: &Verdict) -> impl Iterator<Item = (usize, f64)> {
    let (choices, answers) = match verdict {
        Verdict::Choice(choice) => (choice.probabilities.as_slice(), [].as_slice()),
        Verdict::Relevance(answers) => ([].as_slice(), answers.as_slice()),
    };
    let answers = answers.iter().map(|answer| match answer {
        Relevance::Probability(p) => Some(*p),
        _ => None,
    });
    let all = choices.iter().copied().chain(answers).enumerate();
    all.filter_map(|(index, p)| Some((index, p?)))
}

/// Whether the input clearly belongs to an agent that is not waiting for an answer. If the model
/// gave no probabilities, its choice alone decides. `needs_margin` is false for the local model, whose
/// probabilities already allow for an answer that resembles another topic.
pub(super) fn changes_topic(
    verdict: &Verdict,
    selected: &[usize],
    needs_margin: bool,
    waiting: impl Fn(usize) -> bool,
) -> bool {
    let known = || probabilities(verdict);
    let threshold = if needs_margin {
        TOPIC_CHANGE_THRESHOLD
    } else {
        let askers = known().filter(|&(index, _)| waiting(index));
        askers.map(|(_, p)| p).reduce(f64::max).unwrap_or(0.5)
    };
    let is_clear = |index| known().all(|(candidate, p)| candidate != index || p >= threshold);
    (selected.iter()).any(|&index| !waiting(index) && is_clear(index))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::decision::Answer;

    fn yes_no(probabilities: &[f64]) -> Verdict {
        Answer::relevance(probabilities.iter().copied().map(Relevance::Probability)).verdict
    }

    #[test]
    fn max_agents_keeps_the_most_probable_in_candidate_order() {
        let settings = RoutingSettings {
            max_agents: 2,
            ..RoutingSettings::default()
        };
        let selection = select(&yes_no(&[0.7, 0.5, 0.7, 0.9, 0.49]), &settings, |_| {
            0.5.try_into().ok()
        });
        assert_eq!(selection.indices, [0, 3]);
        assert_eq!(
            selection.warning.unwrap(),
            "4 agents reached their threshold; max_agents keeps 2"
        );
    }

    #[test]
    fn a_winner_exactly_at_min_probability_is_selected() {
        let settings = RoutingSettings {
            min_probability: 0.6.try_into().ok(),
            ..RoutingSettings::default()
        };
        let indices = |p: [f64; 2], none| {
            select(&Answer::choice(p, Some(none)).verdict, &settings, |_| None).indices
        };
        assert_eq!(indices([0.3, 0.6], 0.1), [1]);
        assert_eq!(indices([0.3, 0.59], 0.11), [0; 0]);
        assert_eq!(indices([0.1, 0.1], 0.8), [0; 0]);
    }

    #[test]
    fn only_a_clear_winner_changes_the_topic_while_an_agent_waits() {
        for (verdict, selected, with_margin, without) in [
            (yes_no(&[0.1, 0.6]), &[1][..], false, true),
            (yes_no(&[0.7, 0.6]), &[0, 1], false, false),
            (yes_no(&[0.9, 0.1]), &[0], false, false),
            (yes_no(&[0.1, 0.8]), &[1], true, true),
            (Answer::chosen(Some(1)).verdict, &[1], true, true),
        ] {
            let changes = |margin| changes_topic(&verdict, selected, margin, |index| index == 0);
            assert_eq!(
                [true, false].map(changes),
                [with_margin, without],
                "{verdict:?}"
            );
        }
    }
}
