//! Uses a chat model as a classifier. Each possible answer has a one-token label, and its
//! probability is the one that the model assigned to that token.

use serde_json::Value;

use super::chat::{self, ChatChoice, TokenLogprobs, TopLogprob};
use super::opening::{Opening, is_lead_in, is_word, strip_punctuation};
use super::{BodySettings, CallLimits, EncodedQuestions, FormatProfile, WireFormat};
use crate::decision::remote::bad_answer;
use crate::decision::remote::batch::QuestionBatch;
use crate::decision::{Answer, ModelError, Relevance};
use crate::json::Fields;

pub(in crate::decision::remote) const USE_STATED_HINT: &str =
    r#"if the server has no logprobs, set probabilities = "stated""#;
/// Labels are single letters, because a longer label could begin with the same token as a shorter
/// one.
const LETTERS: &str = "ABCDEFGHIJKLMNOPQRSTUVWXYZ";
/// The most alternatives per token that OpenAI, Ollama and vLLM return.
const DEFAULT_TOP_LOGPROBS: usize = 20;
/// Leaves room for a line break or an asterisk before the label. Reasoning models reject a limit of
/// 1.
const MAX_TOKENS: usize = 4;
/// If the labels together have less probability than this, the model was writing something else.
const MIN_LABEL_MASS: f64 = 0.05;
/// The same, for a model that did write something else, such as "Sorry".
const MIN_UNWRITTEN_LABEL_MASS: f64 = 0.25;
/// A logprob may exceed 0 only by a rounding error.
const MAX_LOGPROB: f64 = 0.001;

#[derive(Debug)]
pub(super) struct Logprobs {
    top: usize,
}

impl Logprobs {
    pub(super) fn read(fields: &mut Fields) -> Self {
        let top = fields.within("top_logprobs", 2..=usize::MAX);
        Self {
            top: top.unwrap_or(DEFAULT_TOP_LOGPROBS),
        }
    }
}

impl WireFormat for Logprobs {
    fn profile(&self) -> FormatProfile {
        // One call answers one question. Only the top tokens get a probability, so their number
        // limits the number of options.
        let limits = |options| CallLimits {
            options,
            questions: 1,
            bytes: CallLimits::PORTABLE_BYTES,
        };
        let default_limits = limits(self.top.min(LETTERS.len()));
        FormatProfile {
            url: chat::URL,
            model: None,
            vendor_limits: default_limits,
            portable_limits: default_limits,
            max_limits: limits(LETTERS.len()),
            omittable: &["temperature", "max_tokens", "max_completion_tokens"],
        }
    }

    fn encode(&self, batch: &QuestionBatch) -> Box<dyn EncodedQuestions> {
        let Some(question) = &batch.question else {
            let question = batch.items.first().map_or("", |item| &item.text);
            return chat::messages("", &format!("{question}\nAnswer with Yes or No alone."));
        };
        // The prompt is formatted like an exam question, with the options last, because small
        // models otherwise answer in words.
        let mut task = format!("Question: {question}\n");
        let mut letters = String::new();
        for ((letter, item), nth) in LETTERS.chars().zip(&batch.items).zip(1..) {
            task += &format!("{letter}. {}", chat::list_entry(&item.id, &item.text));
            letters += match nth {
                1 => "",
                _ if nth == batch.items.len() => " or ",
                _ => ", ",
            };
            letters.push(letter);
        }
        task += &format!("\nAnswer with one letter alone: {letters}.\nAnswer:");
        chat::messages("", &task)
    }

    fn options(&self, _: &QuestionBatch, settings: &BodySettings) -> Vec<(&'static str, Value)> {
        // OpenAI's newer models accept only `max_completion_tokens`, and Ollama only `max_tokens`.
        let at_openai = settings.host.is_some_and(|host| {
            host.ends_with(".openai.com") || host.ends_with(".openai.azure.com")
        });
        let extra = |name| settings.extra_body.contains_key(name);
        let limit = if extra("max_completion_tokens") || (at_openai && !extra("max_tokens")) {
            "max_completion_tokens"
        } else {
            "max_tokens"
        };
        vec![
            ("logprobs", true.into()),
            ("top_logprobs", self.top.into()),
            ("temperature", 0.into()),
            (limit, MAX_TOKENS.into()),
        ]
    }

    fn read(&self, batch: &QuestionBatch, reply: &[u8]) -> Result<Answer, ModelError> {
        chat::read(batch, reply, |completion| {
            if batch.question.is_none() {
                let probabilities = label_probabilities(completion, &["Yes", "No"], batch)?;
                return Ok(Answer::relevance([Relevance::Probability(
                    probabilities[0],
                )]));
            }
            let letters = LETTERS.split_inclusive(|_| true).take(batch.items.len());
            let probabilities =
                label_probabilities(completion, &letters.collect::<Vec<_>>(), batch)?;
            batch.choice_by_index(None, probabilities.into_iter().map(Some).collect())
        })
    }
}

/// Returns the probability of each label at the first token of the answer, normalised over all
/// labels. The sampled text only shows whether the model was answering, because even at temperature
/// 0 its token is not always the most probable one.
fn label_probabilities(
    completion: &ChatChoice,
    labels: &[&str],
    batch: &QuestionBatch,
) -> Result<Vec<f64>, ModelError> {
    let tokens = completion.logprobs.as_ref();
    let positions = tokens.and_then(|tokens| tokens.content.as_deref());
    let positions = positions.unwrap_or_default();
    let no_logprobs = || {
        bad_answer(format!(
            "its reply holds no top_logprobs; {USE_STATED_HINT}"
        ))
    };
    if positions.is_empty() {
        return Err(no_logprobs());
    }
    let opening = Opening::of(&sampled_text(completion, positions), labels, &batch.items);
    if opening == Opening::Sentence {
        return Err(wrote_a_sentence());
    }
    for (index, position) in positions.iter().enumerate() {
        // Some servers list only the sampled token, which says nothing about the alternatives.
        let top = position.top_logprobs.as_ref().filter(|top| top.len() > 1);
        let masses = label_masses(top.ok_or_else(no_logprobs)?, labels)?;
        let total: f64 = masses.iter().sum();
        let best = (0..labels.len()).max_by(|&a, &b| masses[a].total_cmp(&masses[b]));
        // Where the model wrote no label, "I" or "A" is just another way to begin a sentence.
        let may_be_prose = batch.question.is_some() && best.is_some_and(|b| is_word(labels[b]));
        let token = position.token.as_deref().unwrap_or_default();
        let is_lead_in = is_lead_in(token) && index + 1 < positions.len();
        if total >= MIN_LABEL_MASS && !(may_be_prose && is_lead_in) {
            // "Billing" may be sampled as "B" and "illing", whichever agent B stands for.
            let is_label = |label: &&str| label.eq_ignore_ascii_case(strip_punctuation(token));
            let is_doubtful =
                may_be_prose || total < MIN_UNWRITTEN_LABEL_MASS || labels.iter().any(is_label);
            if opening == Opening::Other && is_doubtful {
                return Err(wrote_a_sentence());
            }
            return Ok(masses.into_iter().map(|mass| mass / total).collect());
        }
        if !is_lead_in {
            break;
        }
    }
    Err(bad_answer(
        "it did not begin its answer with one of the labels; for a thinking model, set \
         extra_body = { reasoning_effort = \"none\" } or probabilities = \"stated\"",
    ))
}

fn wrote_a_sentence() -> ModelError {
    bad_answer("it began a sentence instead of answering with one of the labels")
}

/// Returns what the model wrote. Some servers give it only as tokens.
fn sampled_text(completion: &ChatChoice, positions: &[TokenLogprobs]) -> String {
    match completion.text() {
        "" => {
            let tokens = positions.iter().filter_map(|it| it.token.as_deref());
            let text: String = tokens.collect();
            text.replace(['Ġ', '▁'], " ").replace('Ċ', "\n")
        }
        text => text.to_owned(),
    }
}

/// Returns the probability of each label, summed over all its spellings.
fn label_masses(top: &[TopLogprob], labels: &[&str]) -> Result<Vec<f64>, ModelError> {
    let mut masses = vec![0.0; labels.len()];
    for TopLogprob { token, logprob } in top {
        let logprob = logprob.unwrap_or(f64::NEG_INFINITY);
        if logprob > MAX_LOGPROB {
            let message = format!("it gave the logprob {logprob}, which is above 0");
            return Err(bad_answer(message));
        }
        let word = strip_punctuation(token);
        if let Some(index) = labels.iter().position(|l| l.eq_ignore_ascii_case(word)) {
            masses[index] += logprob.exp();
        }
    }
    Ok(masses)
}
