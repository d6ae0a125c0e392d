//! Which questions to ask, and whom the answers select. No I/O happens here.

use std::sync::Arc;

use super::RoutingSettings;
use crate::decision::{Ask, Candidate, Choice, Questions, Relevance, Verdict};

/// How probable another agent must be to take the answer to a question that it did not ask.
const PLAINLY: f64 = 0.75;

pub(super) fn questions(candidates: Vec<Arc<Candidate>>, settings: &RoutingSettings) -> Questions {
    let framing = &settings.framing;
    let ask = match settings.activation_threshold {
        None => Ask::choice(
            framing.choice_question(),
            settings.min_probability.is_some(),
        ),
        Some(_) => {
            let each = candidates
                .iter()
                .map(|c| framing.relevance_question(&c.name, &c.description));
            Ask::Relevance(each.collect())
        }
    };
    Questions::new(candidates, ask)
}

/// Whom a verdict selects, by their places among the candidates.
#[derive(Debug, Default, PartialEq)]
pub(super) struct Selection {
    /// Ascending.
    pub places: Vec<usize>,
    pub warnings: Vec<String>,
}

/// `bar` gives a candidate's threshold by its place.
pub(super) fn select(
    verdict: &Verdict,
    settings: &RoutingSettings,
    bar: impl Fn(usize) -> f64,
) -> Selection {
    match verdict {
        Verdict::Choice(choice) => choose(choice, settings),
        Verdict::Relevance(_) => {
            let mut passed: Vec<_> = probabilities(verdict)
                .filter(|&(place, p)| p >= bar(place))
                .collect();
            let (reached, max) = (passed.len(), settings.max_agents);
            let mut warnings = Vec::new();
            if reached > max {
                passed.sort_by(|a, b| b.1.total_cmp(&a.1));
                passed.truncate(max);
                passed.sort_by_key(|&(place, _)| place);
                warnings.push(format!(
                    "{reached} agents reached their threshold; max_agents keeps {max}"
                ));
            }
            Selection {
                places: passed.into_iter().map(|(place, _)| place).collect(),
                warnings,
            }
        }
    }
}

fn choose(choice: &Choice, settings: &RoutingSettings) -> Selection {
    let mut selection = Selection {
        places: choice.chosen.into_iter().collect(),
        warnings: Vec::new(),
    };
    match (settings.min_probability, choice.probability()) {
        (Some(min), Some(p)) if p < min.get() => selection.places.clear(),
        (Some(_), None) if choice.chosen.is_some() => {
            selection
                .warnings
                .push("min_probability has no effect: the model gave no probabilities".into());
        }
        _ => {}
    }
    selection
}

/// The probabilities that are known, each with its candidate's place.
pub(super) fn probabilities(verdict: &Verdict) -> impl Iterator<Item = (usize, f64)> {
    let (choices, answers) = match verdict {
        Verdict::Choice(choice) => (choice.probabilities.as_slice(), [].as_slice()),
        Verdict::Relevance(answers) => ([].as_slice(), answers.as_slice()),
    };
    let answers = answers.iter().map(|answer| match answer {
        Relevance::Probability(p) => Some(*p),
        _ => None,
    });
    let all = choices.iter().copied().chain(answers).enumerate();
    all.filter_map(|(place, p)| Some((place, p?)))
}

/// Whether an input plainly belongs to another agent than those that wait for an answer. A model
/// that gives no probabilities is taken at its word.
pub(super) fn changes_topic(
    verdict: &Verdict,
    selected: &[usize],
    waiting: impl Fn(usize) -> bool,
) -> bool {
    selected
        .iter()
        .filter(|&&place| !waiting(place))
        .any(|&place| {
            let known = probabilities(verdict).find(|&(of, _)| of == place);
            known.is_none_or(|(_, p)| p >= PLAINLY)
        })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::decision::Answer;

    fn yes_no(probabilities: &[f64]) -> Verdict {
        Answer::relevance(probabilities.iter().copied().map(Relevance::Probability)).verdict
    }

    #[test]
    fn the_most_probable_are_kept_in_their_own_order() {
        let settings = RoutingSettings {
            max_agents: 2,
            ..RoutingSettings::default()
        };
        let selection = select(&yes_no(&[0.7, 0.5, 0.7, 0.9, 0.49]), &settings, |_| 0.5);
        assert_eq!(selection.places, [0, 3]);
        assert_eq!(
            selection.warnings,
            ["4 agents reached their threshold; max_agents keeps 2"]
        );
    }

    #[test]
    fn a_winner_exactly_at_min_probability_is_selected() {
        let settings = RoutingSettings {
            min_probability: 0.6.try_into().ok(),
            ..RoutingSettings::default()
        };
        let places = |p: [f64; 2], none| {
            select(&Answer::choice(p, Some(none)).verdict, &settings, |_| 0.0).places
        };
        assert_eq!(places([0.3, 0.6], 0.1), [1]);
        assert_eq!(places([0.3, 0.59], 0.11), [0; 0]);
        assert_eq!(places([0.1, 0.1], 0.8), [0; 0]);
    }

    #[test]
    fn only_a_plain_winner_takes_a_turn_from_a_waiting_agent() {
        let first_waits = |place| place == 0;
        assert!(!changes_topic(&yes_no(&[0.1, 0.6]), &[1], first_waits));
        assert!(!changes_topic(&yes_no(&[0.9, 0.1]), &[0], first_waits));
        assert!(changes_topic(&yes_no(&[0.1, 0.8]), &[1], first_waits));
        assert!(changes_topic(
            &Answer::chosen(Some(1)).verdict,
            &[1],
            first_waits
        ));
    }
}
