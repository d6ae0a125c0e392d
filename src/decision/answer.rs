//! The answers and errors that a decision model returns, and the validation of an answer against
//! the questions that were asked.

use std::ops::AddAssign;

use serde::Serialize;
use utoipa::ToSchema;

use super::{Ask, Questions};
use crate::outbound::{Retry, is_outage_status};

/// How far a doubt of 1 lowers the log odds of an answer's confidence. The model that supplied the
/// labels is less likely to agree with the answer if it was unsure of similar inputs.
const DOUBT_WEIGHT: f64 = 4.0;

/// The answer to one yes/no question.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub enum Relevance {
    /// The probability of yes.
    Probability(f64),
    /// The model refused to answer. The agent is left out, with a warning.
    Refused,
    /// The agent was ruled out before the question was asked.
    NotAsked,
}

/// The answer to a choice question.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Choice {
    /// The index of the chosen candidate. `None` means "none of these".
    pub chosen: Option<usize>,
    /// The probability of each candidate, or `None` where it is unknown. The list is empty if the
    /// model gave no probabilities.
    pub probabilities: Vec<Option<f64>>,
    /// The probability of "none of these".
    pub none: Option<f64>,
}

impl Choice {
    /// The probability of the chosen option, if it is known.
    pub(crate) fn probability(&self) -> Option<f64> {
        match self.chosen {
            Some(index) => self.probabilities.get(index).copied().flatten(),
            None => self.none,
        }
    }
}

/// The content of an answer, for either kind of question.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Verdict {
    Choice(Choice),
    /// One answer for each candidate, in candidate order.
    Relevance(Vec<Relevance>),
}

/// Returns the index of the highest known probability, or of the first of several.
pub(super) fn most_probable(all: &[Option<f64>]) -> Option<usize> {
    let known = (0..all.len()).filter(|&it| all[it].is_some());
    known.reduce(|best, it| if all[it] > all[best] { it } else { best })
}

fn check_range(p: f64) -> Result<(), String> {
    let outside = || format!("it gave the probability {p}, which is outside 0..1");
    (0.0..=1.0).contains(&p).then_some(()).ok_or_else(outside)
}

impl Verdict {
    /// Checks that this is a valid answer to `questions`. The error describes what is wrong.
    pub(crate) fn check(&self, questions: &Questions) -> Result<(), String> {
        let offered = questions.candidates.len();
        let given = match (self, &questions.ask) {
            (Self::Choice(choice), Ask::Choice { allow_none, .. }) => {
                let known = || choice.probabilities.iter().chain([&choice.none]).flatten();
                known().copied().try_for_each(check_range)?;
                if known().count() > 0 && known().all(|&p| p == 0.0) {
                    return Err("it gave every option the probability 0".into());
                }
                if !choice.chosen.map_or(*allow_none, |index| index < offered) {
                    return Err("it chose an option that was not offered".into());
                }
                if known().count() > 0 && choice.probability().is_none() {
                    return Err("it gave probabilities, but none for its own choice".into());
                }
                Some(choice.probabilities.len()).filter(|&given| given > 0)
            }
            (Self::Relevance(answers), Ask::Relevance(_)) => {
                answers.iter().try_for_each(|answer| match answer {
                    Relevance::Probability(p) => check_range(*p),
                    _ => Ok(()),
                })?;
                Some(answers.len())
            }
            _ => return Err("it answered another kind of question than it was asked".into()),
        };
        match given.filter(|&given| given != offered) {
            Some(given) => Err(format!("it answered for {given} of {offered} agents")),
            None => Ok(()),
        }
    }

    /// The model's confidence: the probability of its choice, or that of its least confident yes/no
    /// answer.
    pub(crate) fn confidence(&self) -> f64 {
        match self {
            Self::Choice(choice) => choice.probability().unwrap_or(0.0),
            Self::Relevance(answers) => {
                let confidences = answers.iter().map(|answer| match *answer {
                    Relevance::Probability(p) => p.max(1.0 - p),
                    Relevance::Refused => 0.0,
                    Relevance::NotAsked => 1.0,
                });
                confidences.fold(1.0, f64::min)
            }
        }
    }

    /// Rules these candidates out. In a choice, the other options share their probability, and the most
    /// probable one is chosen. If none of them has any, the choice is "none of these".
    pub(crate) fn exclude(&mut self, indices: &[usize]) {
        let choice = match self {
            Self::Choice(_) if indices.is_empty() => return,
            Self::Choice(choice) => choice,
            Self::Relevance(all) => {
                return indices.iter().for_each(|&it| all[it] = Relevance::NotAsked);
            }
        };
        let all = &mut choice.probabilities;
        let removed = indices.iter().filter_map(|&it| all.get_mut(it)?.take());
        let removed: f64 = removed.sum();
        // A total below 1 expresses doubt, which is kept. So does a share that is too small to trust.
        let left: f64 = all.iter().chain([&choice.none]).flatten().sum();
        let total = left.max(1.0 - removed).max(1e-6);
        for p in all.iter_mut().chain([&mut choice.none]).flatten() {
            *p /= total;
        }
        if choice.chosen.is_some_and(|it| indices.contains(&it)) {
            let best = most_probable(all);
            choice.chosen = best.filter(|&it| all[it] > Some(0.0) && all[it] >= choice.none);
        }
    }

    /// Maps a verdict on the [`Questions::subset`] at `indices` back to all `total` candidates.
    pub(crate) fn widen(&mut self, indices: &[usize], total: usize) {
        fn scatter<T: Copy>(values: &mut Vec<T>, indices: &[usize], mut all: Vec<T>) {
            for (&index, &value) in indices.iter().zip(&*values) {
                all[index] = value;
            }
            *values = all;
        }
        match self {
            Self::Choice(choice) => {
                choice.chosen = choice.chosen.map(|index| indices[index]);
                if !choice.probabilities.is_empty() {
                    scatter(&mut choice.probabilities, indices, vec![None; total]);
                }
            }
            Self::Relevance(answers) => scatter(answers, indices, vec![Relevance::NotAsked; total]),
        }
    }
}

/// The number of tokens that a decision used.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, ToSchema)]
#[non_exhaustive]
pub struct Usage {
    /// Tokens that the model read.
    pub input_tokens: u64,
    /// Tokens that the model wrote.
    pub output_tokens: u64,
}

impl Usage {
    /// Creates a usage from the numbers of tokens read and written.
    pub fn new(input_tokens: u64, output_tokens: u64) -> Self {
        Self {
            input_tokens,
            output_tokens,
        }
    }

    /// Sums the usage of those answers that report one.
    pub(crate) fn total<'a>(answers: impl IntoIterator<Item = &'a Answer>) -> Option<Self> {
        let reported = answers.into_iter().filter_map(|answer| answer.usage);
        reported.reduce(|mut total, usage| {
            total += usage;
            total
        })
    }
}

impl AddAssign for Usage {
    fn add_assign(&mut self, other: Self) {
        self.input_tokens = self.input_tokens.saturating_add(other.input_tokens);
        self.output_tokens = self.output_tokens.saturating_add(other.output_tokens);
    }
}

/// A kind of text that the local model set aside, because it is not the sender's own request.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Ignored {
    /// An earlier message that is quoted or forwarded.
    Quoted,
    /// The sender's name, title and contact details.
    Signature,
    /// A legal notice, or another standard text at the end of a mail.
    Footer,
    /// Greetings or thanks beside a request.
    Greeting,
    /// A block between tags.
    Markup,
    /// Source code.
    Code,
    /// Log lines or a stack trace.
    Log,
    /// A clause that the sender negates or dismisses.
    Negated,
}

/// A model's answer to a [`Query`](super::Query).
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Answer {
    pub(crate) verdict: Verdict,
    /// The exact model that answered, if it is reported.
    pub model: Option<String>,
    /// The tokens that the answer used, if the model reports them.
    pub usage: Option<Usage>,
    /// Warnings for the caller, such as that the input was trimmed.
    pub warnings: Vec<String>,
    pub(crate) ignored: Vec<Ignored>,
    /// How many times the model was called for this answer.
    pub(crate) calls: usize,
    /// Whether the model could not read the input, whatever its probabilities are.
    pub(crate) is_guess: bool,
    /// Uncertainty, from 0 to 1, that the labels indicate and the probabilities do not show. It is
    /// high, for example, if the source of the labels was unsure of similar inputs.
    pub(crate) doubt: f64,
}

impl Answer {
    /// Answers a choice with a probability for each candidate, and one for "none of these" if that
    /// option was offered. The most probable option is chosen, and a tie goes to the first.
    pub fn choice(probabilities: impl IntoIterator<Item = f64>, none: Option<f64>) -> Self {
        let probabilities: Vec<Option<f64>> = probabilities.into_iter().map(Some).collect();
        let best = most_probable(&probabilities);
        let chosen = best.filter(|&best| none.is_none() || probabilities[best] >= none);
        Self::new(Verdict::Choice(Choice {
            chosen,
            probabilities,
            none,
        }))
    }

    /// Answers a choice without probabilities. `chosen` is the index of the chosen candidate, or
    /// `None` for "none of these".
    pub fn chosen(chosen: Option<usize>) -> Self {
        Self::new(Verdict::Choice(Choice {
            chosen,
            probabilities: Vec::new(),
            none: None,
        }))
    }

    /// Answers the yes/no questions, in the order in which they were asked.
    pub fn relevance(answers: impl IntoIterator<Item = Relevance>) -> Self {
        Self::new(Verdict::Relevance(answers.into_iter().collect()))
    }

    /// Fails unless this is a valid answer to `questions`.
    pub(crate) fn checked(self, questions: &Questions) -> Result<Self, ModelError> {
        let checked = self.verdict.check(questions).map(|()| self);
        checked.map_err(|reason| ModelError::of(Fault::BadAnswer, reason))
    }

    /// The value that is compared with `accept_above`.
    pub(crate) fn confidence(&self) -> f64 {
        let confidence = self.verdict.confidence();
        if self.is_guess {
            0.0
        } else if self.doubt > 0.0 {
            confidence / (confidence + (1.0 - confidence) * (DOUBT_WEIGHT * self.doubt).exp())
        } else {
            confidence
        }
    }

    pub(crate) fn new(verdict: Verdict) -> Self {
        Self {
            verdict,
            model: None,
            usage: None,
            warnings: Vec::new(),
            ignored: Vec::new(),
            calls: 1,
            is_guess: false,
            doubt: 0.0,
        }
    }
}

/// The category of a model's failure. Unlike the error message, it is safe to log.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Fault {
    /// The model could not be reached, or failed internally.
    Unavailable,
    /// The token endpoint refused to issue a token, which `circuit_open` must not hide.
    NoToken,
    /// The model took longer than its own timeout.
    Timeout,
    /// The model's server answered with this HTTP status.
    Status(u16),
    /// The server's reply began, and did not finish.
    CutOff,
    /// The model's answer is invalid.
    BadAnswer,
    /// The server's reply has a success status, but holds an error or lacks what was asked for.
    Unsupported,
    /// The model refused to decide on this input.
    Refused,
    /// The router had no capacity left for the call.
    Overloaded,
    /// The model's circuit breaker is open.
    CircuitOpen,
    /// The model's server asked not to be called until a time that has not yet come.
    Paused,
}

impl Fault {
    /// Whether this counts towards the model's breaker. The other faults are the router's own, or
    /// can be caused by a single caller's input.
    pub(crate) fn is_outage(self) -> bool {
        match self {
            Self::Status(status) => is_outage_status(status),
            _ => matches!(self, Self::Unavailable | Self::Timeout),
        }
    }

    /// Returns the error code to log, and the server's HTTP status if that was the failure.
    pub(crate) fn logged(self) -> (&'static str, Option<u16>) {
        let code = match self {
            Self::Status(status) => return ("model_error", Some(status)),
            Self::Unavailable | Self::NoToken => "model_unreachable",
            Self::Timeout => "model_timeout",
            Self::CutOff | Self::BadAnswer | Self::Unsupported => "bad_reply",
            Self::Refused => "refused",
            Self::Overloaded => "overloaded",
            Self::CircuitOpen => "circuit_open",
            Self::Paused => "retry_after",
        };
        (code, None)
    }
}

/// The reason why a model gave no answer. The next model in the chain is asked instead.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{message}")]
pub struct ModelError {
    pub(crate) fault: Fault,
    pub(crate) retry: Retry,
    message: String,
}

impl ModelError {
    /// Reports that the model failed. Callers see the message, so it must not contain secrets.
    pub fn new(message: impl Into<String>) -> Self {
        Self::of(Fault::Unavailable, message)
    }

    /// Reports that the model is working, but refuses to decide on this input.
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
