//! A chat model as a classifier: each answer has a label of one token, and the probabilities are
//! those that the model gave these tokens.

use serde::Deserialize;
use serde_json::Value;

use super::reply::Text;
use super::{Profile, Sizes, Wire, chat};
use crate::decision::remote::form::Form;
use crate::decision::remote::{RemoteSettings, bad_answer};
use crate::decision::{Answer, ModelError, Relevance};
use crate::json::Fields;

pub(in crate::decision::remote) const USE_STATED: &str =
    r#"if the server has no logprobs, set probabilities = "stated""#;
/// A longer label could begin with the same token as a shorter one.
const LETTERS: &str = "ABCDEFGHIJKLMNOPQRSTUVWXYZ";
/// The most that OpenAI, Ollama and vLLM give.
const TOP_LOGPROBS: usize = 20;
/// Room for a line break or an asterisk before the label. Reasoning models refuse a limit of 1.
const MAX_TOKENS: usize = 4;
/// With less of its probability on the labels, the model was writing something else.
const LEAST_MASS: f64 = 0.05;
/// A logprob may pass 0 by a rounding error, and by no more.
const MAX_LOGPROB: f64 = 0.001;

#[derive(Debug)]
pub(super) struct Logprobs {
    top: usize,
}

#[derive(Deserialize)]
pub(super) struct Tokens<'a> {
    #[serde(borrow)]
    content: Option<Vec<Position<'a>>>,
}

#[derive(Deserialize)]
struct Position<'a> {
    #[serde(borrow)]
    token: Option<Text<'a>>,
    #[serde(borrow)]
    top_logprobs: Option<Vec<Alternative<'a>>>,
}

#[derive(Deserialize)]
struct Alternative<'a> {
    #[serde(borrow)]
    token: Text<'a>,
    logprob: Option<f64>,
}

impl Logprobs {
    pub(super) fn read(fields: &mut Fields) -> Self {
        let top = fields.within("top_logprobs", 2..=usize::MAX);
        Self {
            top: top.unwrap_or(TOP_LOGPROBS),
        }
    }
}

impl Wire for Logprobs {
    fn profile(&self) -> Profile {
        // One call answers one question, and no more options get a probability than tokens do.
        let sizes = |options| Sizes {
            options,
            questions: 1,
        };
        Profile {
            url: chat::URL,
            model: None,
            at_vendor: sizes(self.top.min(LETTERS.len())),
            portable: sizes(self.top.min(LETTERS.len())),
            most: sizes(LETTERS.len()),
            optional: &["temperature", "max_tokens", "max_completion_tokens"],
        }
    }

    fn write(&self, form: &Form) -> (String, String) {
        let Some(question) = &form.question else {
            let question = form.items.first().map_or("", |item| &item.text);
            return chat::messages("", &format!("{question}\nAnswer with Yes or No alone."));
        };
        // Laid out like an exam, with the options last: small models otherwise answer in words.
        let (mut task, mut letters) = (format!("Question: {question}\n"), String::new());
        for ((letter, item), nth) in LETTERS.chars().zip(&form.items).zip(1..) {
            task += &format!("{letter}. {}", chat::entry(&item.id, &item.text));
            letters += match nth {
                1 => "",
                _ if nth == form.items.len() => " or ",
                _ => ", ",
            };
            letters.push(letter);
        }
        task += &format!("\nAnswer with one letter alone: {letters}.\nAnswer:");
        chat::messages("", &task)
    }

    fn options(&self, _: &Form, settings: &RemoteSettings) -> Vec<(&'static str, Value)> {
        // OpenAI's newer models take only the new name, and Ollama only the old one.
        let host = settings.url.as_ref().and_then(|url| url.host_str());
        let at_openai = host.is_some_and(|host| {
            host.ends_with(".openai.com") || host.ends_with(".openai.azure.com")
        });
        let extra = |name| settings.extra_body.contains_key(name);
        let limit = match extra("max_completion_tokens") || (at_openai && !extra("max_tokens")) {
            true => "max_completion_tokens",
            false => "max_tokens",
        };
        vec![
            ("logprobs", true.into()),
            ("top_logprobs", self.top.into()),
            ("temperature", 0.into()),
            (limit, MAX_TOKENS.into()),
        ]
    }

    fn read(&self, form: &Form, reply: &[u8]) -> Result<Answer, ModelError> {
        chat::read(form, reply, |completion| {
            let tokens = completion.logprobs.as_ref();
            let positions = tokens.and_then(|tokens| tokens.content.as_deref());
            let positions = positions.unwrap_or_default();
            if form.question.is_none() {
                let shares = shares(positions, &["Yes", "No"])?;
                return Ok(Answer::relevance([Relevance::Probability(shares[0])]));
            }
            let letters = LETTERS.split_inclusive(|_| true).take(form.items.len());
            let shares = shares(positions, &letters.collect::<Vec<_>>())?;
            form.choice_by_place(None, shares.into_iter().map(Some).collect())
        })
    }
}

/// Each label's share of the probability on all labels, where the answer begins. The sampled
/// token counts for nothing: even at temperature 0 it is not always the most probable.
fn shares(positions: &[Position], labels: &[&str]) -> Result<Vec<f64>, ModelError> {
    let no_logprobs = || bad_answer(format!("its reply holds no top_logprobs; {USE_STATED}"));
    if positions.is_empty() {
        return Err(no_logprobs());
    }
    for position in positions {
        // Some servers list the sampled token alone, which says nothing of its rivals.
        let top = position.top_logprobs.as_ref().filter(|top| top.len() > 1);
        let masses = masses(top.ok_or_else(no_logprobs)?, labels)?;
        let total: f64 = masses.iter().sum();
        if total >= LEAST_MASS {
            return Ok(masses.into_iter().map(|mass| mass / total).collect());
        }
        if !bare(position.token.as_deref().unwrap_or_default()).is_empty() {
            break;
        }
    }
    Err(bad_answer(
        "it did not begin its answer with one of the labels; for a thinking model, set \
         extra_body = { reasoning_effort = \"none\" } or probabilities = \"stated\"",
    ))
}

/// The probability of each label, over all its spellings.
fn masses(top: &[Alternative], labels: &[&str]) -> Result<Vec<f64>, ModelError> {
    let mut masses = vec![0.0; labels.len()];
    for Alternative { token, logprob } in top {
        let logprob = logprob.unwrap_or(f64::NEG_INFINITY);
        if logprob > MAX_LOGPROB {
            let message = format!("it gave the logprob {logprob}, which is above 0");
            return Err(bad_answer(message));
        }
        let word = bare(token);
        if let Some(at) = labels.iter().position(|l| l.eq_ignore_ascii_case(word)) {
            masses[at] += logprob.exp();
        }
    }
    Ok(masses)
}

/// A token without spaces and marks around it. Some servers show a space as the tokenizer's
/// `Ġ` or `▁`.
fn bare(token: &str) -> &str {
    token.trim_matches(|c: char| c.is_whitespace() || "Ġ▁*`\"'()[].,:".contains(c))
}
