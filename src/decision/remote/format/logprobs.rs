//! Uses a chat model as a classifier. Each possible answer has a one-token label, and its
//! probability is the one that the model assigned to that token.

use serde_json::{Value, json};

use super::chat::{self, ChatChoice, TokenLogprobs, TopLogprob};
use super::opening::{Opening, is_lead_in, is_word, strip_punctuation};
use crate::decision::remote::batch::QuestionBatch;
use crate::decision::remote::{bad_answer, unsupported};
use crate::decision::{Answer, ModelError, Relevance};

/// Labels are single letters, because a longer label could begin with the same token as a shorter
/// one.
pub(super) const LETTERS: &str = "ABCDEFGHIJKLMNOPQRSTUVWXYZ";
/// Leaves room for a line break or an asterisk before the label. Reasoning models reject a limit of
/// 1.
const MAX_TOKENS: usize = 4;
/// If the labels together have less probability than this, the model was writing something else.
const MIN_LABEL_MASS: f64 = 0.05;
/// The same, for a model that did write something else, such as "Sorry".
const MIN_UNWRITTEN_LABEL_MASS: f64 = 0.25;
/// The alternatives for one token may add up to more than 1 only by rounding.
const MAX_LISTED_MASS: f64 = 1.1;
/// No model is this sure that a token is wrong, unless the sampler has already ruled it out.
const RULED_OUT: f64 = 1e-40;
/// A lone alternative with at least this probability leaves nothing for any other.
const CERTAIN: f64 = 0.999_999;

pub(in crate::decision::remote) struct Logprobs {
    /// The number of alternatives to ask for.
    pub top: usize,
    /// Whether the request has the temperature 0.
    pub is_greedy: bool,
    /// The field that limits the answer's length.
    pub limit_field: &'static str,
}

impl Logprobs {
    pub(super) fn encode(&self, batch: &QuestionBatch, state: &str) -> Value {
        json!({
            "messages": chat::messages("", state, &task(batch)),
            "logprobs": true,
            "top_logprobs": self.top,
            "temperature": 0,
            self.limit_field: MAX_TOKENS,
        })
    }

    pub(super) fn read(
        &self,
        batch: &QuestionBatch,
        reply: &ChatChoice,
    ) -> Result<Answer, ModelError> {
        if batch.question.is_none() {
            let yes = self.label_probabilities(reply, &["Yes", "No"], batch)?[0];
            return Ok(Answer::relevance([Relevance::Probability(yes)]));
        }
        let probabilities = self.label_probabilities(reply, &letters(batch), batch)?;
        batch.choice(None, probabilities.into_iter().map(Some).collect())
    }

    /// Returns the probability of each label at the first token of the answer, given that the model
    /// answers with a label. The sampled text only shows whether the model was answering, because its
    /// token is not always the most probable one.
    fn label_probabilities(
        &self,
        completion: &ChatChoice,
        labels: &[&str],
        batch: &QuestionBatch,
    ) -> Result<Vec<f64>, ModelError> {
        let tokens = completion.logprobs.as_ref();
        let positions = tokens.and_then(|tokens| tokens.content.as_deref());
        let positions = positions.unwrap_or_default();
        if positions.is_empty() {
            return Err(no_alternatives());
        }
        let text = sampled_text(completion, positions);
        if text.trim_start().starts_with("<think") {
            return Err(unsupported("it is a thinking model, and began to think"));
        }
        let opening = Opening::of(&text, labels, &batch.items);
        if opening == Opening::Sentence {
            return Err(wrote_a_sentence());
        }
        for (index, position) in positions.iter().enumerate() {
            let top = position.top_logprobs.as_deref().unwrap_or_default();
            let masses = label_masses(top, labels);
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
                self.check_distribution(top)?;
                let total = total + unlisted_label_mass(top, &masses);
                return Ok(masses.into_iter().map(|mass| mass / total).collect());
            }
            if top.is_empty() {
                return Err(no_alternatives());
            }
            if !is_lead_in {
                break;
            }
        }
        let message = "it did not begin its answer with one of the labels";
        Err(bad_answer(message))
    }

    /// Checks that the alternatives for a token can be the model's own probabilities.
    fn check_distribution(&self, top: &[TopLogprob]) -> Result<(), ModelError> {
        let masses = || top.iter().map(TopLogprob::probability);
        let total: f64 = masses().sum();
        let is_certain = total >= CERTAIN && masses().filter(|&p| p > RULED_OUT).count() == 1;
        if total > MAX_LISTED_MASS {
            let message = format!("its logprobs are probabilities that add up to {total:.1}");
            Err(unsupported(message))
        } else if is_certain && (self.is_greedy || top.len() > 1) {
            let message = "its logprobs were taken after sampling, so every answer looks certain";
            Err(unsupported(message))
        } else if top.len() == 1 && total <= 0.5 {
            // The server lists only the sampled token, and another may be more probable.
            Err(no_alternatives())
        } else {
            Ok(())
        }
    }
}

fn task(batch: &QuestionBatch) -> String {
    let Some(question) = &batch.question else {
        let question = batch.items.first().map_or("", |item| &item.text);
        return format!("{question}\nAnswer with Yes or No alone.");
    };
    // The prompt is formatted like an exam question, with the options last, because small
    // models otherwise answer in words.
    let letters = letters(batch);
    let options = letters.iter().zip(&batch.items);
    let options = options.map(|(letter, item)| format!("{letter}. {}", chat::list_entry(item)));
    let (options, mut letters) = (String::from_iter(options), letters.join(", "));
    if let Some(last_comma) = letters.rfind(',') {
        letters.replace_range(last_comma..=last_comma, " or");
    }
    format!("Question: {question}\n{options}\nAnswer with one letter alone: {letters}.\nAnswer:")
}

/// Returns the label of each option.
fn letters(batch: &QuestionBatch) -> Vec<&'static str> {
    Vec::from_iter(LETTERS.split_inclusive(|_| true).take(batch.items.len()))
}

/// Returns the most probability that the labels which the server did not list can have together.
fn unlisted_label_mass(top: &[TopLogprob], label_masses: &[f64]) -> f64 {
    let listed = || top.iter().map(TopLogprob::probability);
    let unlisted_labels = label_masses.iter().filter(|&&mass| mass == 0.0).count();
    let least_listed = listed().fold(1.0, f64::min);
    (1.0 - listed().sum::<f64>()).clamp(0.0, unlisted_labels as f64 * least_listed)
}

fn no_alternatives() -> ModelError {
    unsupported("its reply holds no top_logprobs")
}

fn wrote_a_sentence() -> ModelError {
    bad_answer("it began a sentence instead of answering with one of the labels")
}

/// Returns what the model wrote. Some servers give it only as tokens.
fn sampled_text(completion: &ChatChoice, positions: &[TokenLogprobs]) -> String {
    let text = completion.text();
    if !text.is_empty() {
        return text;
    }
    let tokens = positions.iter().filter_map(|it| it.token.as_deref());
    let text: String = tokens.collect();
    text.replace(['Ġ', '▁'], " ").replace('Ċ', "\n")
}

/// Returns the probability of each label, summed over all its spellings.
fn label_masses(top: &[TopLogprob], labels: &[&str]) -> Vec<f64> {
    let mut masses = vec![0.0; labels.len()];
    for alternative in top {
        let word = strip_punctuation(&alternative.token);
        if let Some(index) = labels.iter().position(|l| l.eq_ignore_ascii_case(word)) {
            masses[index] += alternative.probability();
        }
    }
    masses
}
