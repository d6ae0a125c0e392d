//! What a decision model answers, and what makes an answer valid.

use std::ops::AddAssign;

use serde::Serialize;
use utoipa::ToSchema;

use super::{Ask, Questions};
use crate::outbound::Retry;

/// The answer to one yes/no question.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub enum Relevance {
    /// The probability of yes.
    Probability(f64),
    /// The model would not answer. The agent is left out, with a warning.
    Refused,
    /// The agent was ruled out before the question was asked.
    NotAsked,
}

/// The answer to a choice question.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Choice {
    /// The winner's place among the candidates; `None` is "none of these".
    pub chosen: Option<usize>,
    /// By candidate, `None` where it is not known. Empty if the model gave no probabilities.
    pub probabilities: Vec<Option<f64>>,
    /// The probability of "none of these".
    pub none: Option<f64>,
}

impl Choice {
    /// The winner's probability, if known.
    pub(crate) fn probability(&self) -> Option<f64> {
        match self.chosen {
            Some(place) => self.probabilities.get(place).copied().flatten(),
            None => self.none,
        }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Verdict {
    Choice(Choice),
    /// By candidate.
    Relevance(Vec<Relevance>),
}

impl Verdict {
    /// Whether this answers those questions. The error says how it does not.
    pub(crate) fn check(&self, questions: &Questions) -> Result<(), String> {
        let offered = questions.candidates.len();
        let counted = |given: usize| match given == offered {
            true => Ok(()),
            false => Err(format!("it judged {given} of {offered} agents")),
        };
        let in_range = |p: f64| match (0.0..=1.0).contains(&p) {
            true => Ok(()),
            false => Err(format!(
                "it gave the probability {p}, which is outside 0..1"
            )),
        };
        match (self, &questions.ask) {
            (Self::Choice(choice), Ask::Choice { allow_none, .. }) => {
                let known = || choice.probabilities.iter().chain([&choice.none]).flatten();
                known().copied().try_for_each(in_range)?;
                if known().count() > 0 && known().all(|&p| p == 0.0) {
                    return Err("it gave every option the probability 0".into());
                }
                if !choice.chosen.map_or(*allow_none, |place| place < offered) {
                    return Err("it chose an option that was not offered".into());
                }
                if known().count() > 0 && choice.probability().is_none() {
                    return Err("it gave probabilities, but none for its own choice".into());
                }
                match choice.probabilities.len() {
                    0 => Ok(()),
                    given => counted(given),
                }
            }
            (Self::Relevance(answers), Ask::Relevance(_)) => {
                counted(answers.len())?;
                answers.iter().try_for_each(|answer| match answer {
                    Relevance::Probability(p) => in_range(*p),
                    _ => Ok(()),
                })
            }
            _ => Err("it answered another kind of question than it was asked".into()),
        }
    }

    /// How sure the model is of its least sure statement.
    pub(crate) fn confidence(&self) -> f64 {
        match self {
            Self::Choice(choice) => choice.probability().unwrap_or(0.0),
            Self::Relevance(answers) => {
                let each = answers.iter().map(|answer| match *answer {
                    Relevance::Probability(p) => p.max(1.0 - p),
                    Relevance::Refused => 0.0,
                    Relevance::NotAsked => 1.0,
                });
                each.fold(1.0, f64::min)
            }
        }
    }

    /// Turns a verdict on [`Questions::subset`] into one on all `total` candidates.
    pub(crate) fn widened(self, places: &[usize], total: usize) -> Self {
        fn spread<T: Clone>(few: Vec<T>, places: &[usize], mut all: Vec<T>) -> Vec<T> {
            places
                .iter()
                .zip(few)
                .for_each(|(&place, value)| all[place] = value);
            all
        }
        match self {
            Self::Choice(choice) => Self::Choice(Choice {
                chosen: choice.chosen.map(|place| places[place]),
                probabilities: match choice.probabilities.is_empty() {
                    true => Vec::new(),
                    false => spread(choice.probabilities, places, vec![None; total]),
                },
                none: choice.none,
            }),
            Self::Relevance(answers) => {
                Self::Relevance(spread(answers, places, vec![Relevance::NotAsked; total]))
            }
        }
    }
}

/// The tokens that a decision took.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, ToSchema)]
#[non_exhaustive]
pub struct Usage {
    /// Tokens that the model read.
    pub input_tokens: u64,
    /// Tokens that the model wrote.
    pub output_tokens: u64,
}

impl Usage {
    /// The tokens read and written.
    pub fn new(input_tokens: u64, output_tokens: u64) -> Self {
        Self {
            input_tokens,
            output_tokens,
        }
    }
}

impl AddAssign for Usage {
    fn add_assign(&mut self, other: Self) {
        self.input_tokens = self.input_tokens.saturating_add(other.input_tokens);
        self.output_tokens = self.output_tokens.saturating_add(other.output_tokens);
    }
}

/// A model's answer to a [`Query`](super::Query).
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Answer {
    pub(crate) verdict: Verdict,
    /// The exact model that answered, if it says so.
    pub model: Option<String>,
    /// The tokens that it took, if it says so.
    pub usage: Option<Usage>,
    /// What the caller should know, such as that the input was trimmed.
    pub warnings: Vec<String>,
}

impl Answer {
    /// Answers a choice with a probability for each candidate, and one for "none of these" if
    /// that was offered. The most probable option wins; of equals, the first.
    pub fn choice(probabilities: impl IntoIterator<Item = f64>, none: Option<f64>) -> Self {
        let probabilities: Vec<Option<f64>> = probabilities.into_iter().map(Some).collect();
        let mut best = None;
        for (place, p) in probabilities.iter().enumerate() {
            if best.is_none_or(|best: usize| *p > probabilities[best]) {
                best = Some(place);
            }
        }
        let chosen = best.filter(|&best| none.is_none() || probabilities[best] >= none);
        Self::new(Verdict::Choice(Choice {
            chosen,
            probabilities,
            none,
        }))
    }

    /// Answers a choice without probabilities: the winner's place, or `None` if none fits.
    pub fn chosen(chosen: Option<usize>) -> Self {
        Self::new(Verdict::Choice(Choice {
            chosen,
            probabilities: Vec::new(),
            none: None,
        }))
    }

    /// Answers the yes/no questions, in their order.
    pub fn relevance(answers: impl IntoIterator<Item = Relevance>) -> Self {
        Self::new(Verdict::Relevance(answers.into_iter().collect()))
    }

    pub(crate) fn new(verdict: Verdict) -> Self {
        Self {
            verdict,
            model: None,
            usage: None,
            warnings: Vec::new(),
        }
    }
}

/// The kind of a model's failure. Unlike the message, it is safe to log.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Fault {
    /// It could not be reached, or broke down.
    Unavailable,
    /// It took longer than its own timeout.
    Timeout,
    /// It answered with this HTTP status.
    Status(u16),
    /// Its answer makes no sense.
    BadAnswer,
    /// It would not judge this input.
    Refused,
    /// The router had no room for the call.
    Overloaded,
    /// Its breaker is open.
    CircuitOpen,
}

impl Fault {
    /// Its name in the log, and the server's HTTP status if that was the failure.
    pub(crate) fn logged(self) -> (&'static str, Option<u16>) {
        let code = match self {
            Self::Status(status) => return ("model_error", Some(status)),
            Self::Unavailable => "model_unreachable",
            Self::Timeout => "model_timeout",
            Self::BadAnswer => "bad_reply",
            Self::Refused => "refused",
            Self::Overloaded => "overloaded",
            Self::CircuitOpen => "circuit_open",
        };
        (code, None)
    }
}

/// Why a model gave no answer. The next model is asked instead.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{message}")]
pub struct ModelError {
    pub(crate) fault: Fault,
    pub(crate) retry: Retry,
    message: String,
}

impl ModelError {
    /// A failure of the model. Callers see the message, so it must hold no secret.
    pub fn new(message: impl Into<String>) -> Self {
        Self::of(Fault::Unavailable, message)
    }

    /// The model works, but will not judge this input.
    pub fn refused(message: impl Into<String>) -> Self {
        Self::of(Fault::Refused, message)
    }

    pub(crate) fn of(fault: Fault, message: impl Into<String>) -> Self {
        Self {
            fault,
            retry: Retry::Never,
            message: message.into(),
        }
    }
}
