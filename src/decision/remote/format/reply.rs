//! Reply parsing that several formats share.

use serde::Deserialize;
use serde_json::value::RawValue;

use crate::decision::remote::bad_answer;
use crate::decision::remote::batch::{CHOICE_ID, QuestionBatch};
use crate::decision::{Answer, ModelError, Relevance, Usage};
use crate::json::without_bom;

/// A longer value is not a real model name, and would bloat every reply and log line.
const MAX_MODEL_NAME_BYTES: usize = 200;

/// Parses a reply in the format that `kind` names.
pub(super) fn parse<'a, T: Deserialize<'a>>(reply: &'a [u8], kind: &str) -> Result<T, ModelError> {
    serde_json::from_slice(without_bom(reply)).map_err(|error| {
        bad_answer(format!(
            "its reply is not in the {kind} format, so check kind and url: {error}"
        ))
    })
}

#[derive(Default, Deserialize)]
struct ReportedUsage {
    #[serde(alias = "total_input_tokens")]
    input_tokens: Option<u64>,
    #[serde(alias = "total_output_tokens")]
    output_tokens: Option<u64>,
    prompt_tokens: Option<u64>,
    completion_tokens: Option<u64>,
    /// Set by Laya when the state did not fit in the model's context window.
    truncated: Option<bool>,
}

/// Adds the model name and token usage to an answer. Usage in an unexpected shape is ignored, so
/// that it does not invalidate a good answer.
pub(super) fn with_metadata(
    mut answer: Answer,
    model: Option<String>,
    usage: Option<Box<RawValue>>,
) -> Answer {
    answer.model = model.filter(|name| (1..=MAX_MODEL_NAME_BYTES).contains(&name.len()));
    let counts = usage.and_then(|usage| serde_json::from_str(usage.get()).ok());
    let counts: ReportedUsage = counts.unwrap_or_default();
    let input = counts.input_tokens.or(counts.prompt_tokens);
    let output = counts.output_tokens.or(counts.completion_tokens);
    if input.or(output).is_some() {
        answer.usage = Some(Usage::new(input.unwrap_or(0), output.unwrap_or(0)));
    }
    if counts.truncated == Some(true) {
        let warning = "the model's server cut the input short; lower max_input_chars";
        answer.warnings.push(warning.into());
    }
    answer
}

/// An answer in the formats of decision models, as opposed to chat.
#[derive(Deserialize)]
pub(super) struct TypedAnswer {
    #[serde(rename = "type")]
    kind: Option<String>,
    /// The id of the question.
    pub name: Option<String>,
    choice: Option<String>,
    /// Those of a choice's options, whose shape depends on the format.
    probabilities: Option<Box<RawValue>>,
    /// The probability of a yes, under each of its names.
    probability: Option<f64>,
    noul: Option<f64>,
}

/// Reads the answers to either kind of question. `options` parses the probabilities of a choice.
pub(super) fn read_typed(
    batch: &QuestionBatch,
    mut answers: impl Iterator<Item = TypedAnswer>,
    options: impl FnOnce(&[u8]) -> Result<Vec<(String, f64)>, ModelError>,
) -> Result<Answer, ModelError> {
    if batch.question.is_none() {
        return read_relevance(batch, answers);
    }
    let answer = match answers.find(|it| it.name.as_deref().is_none_or(|name| name == CHOICE_ID)) {
        Some(answer) if answer.kind.as_deref() == Some("refusal") => return batch.refused(),
        Some(answer) if matches!(answer.kind.as_deref(), Some("choice") | None) => answer,
        _ => return batch.choice(None, Vec::new()),
    };
    let offered = |id: &str| {
        let unknown = || bad_answer(format!("it named {id:?}, which was not offered"));
        batch.find(id).ok_or_else(unknown)
    };
    let given = answer.probabilities.map(|it| options(it.get().as_bytes()));
    let mut probabilities = Vec::new();
    for (id, p) in given.transpose()?.unwrap_or_default() {
        probabilities.resize(batch.items.len(), None);
        if probabilities[offered(&id)?].replace(p).is_some() {
            return Err(bad_answer(format!("it judged {id:?} twice")));
        }
    }
    let pick = answer.choice.as_deref().map(offered).transpose()?;
    batch.choice(pick, probabilities)
}

/// Every yes/no question must be answered exactly once. Answers are in the order of the questions,
/// so one without a name is matched by its position.
fn read_relevance(
    batch: &QuestionBatch,
    answers: impl Iterator<Item = TypedAnswer>,
) -> Result<Answer, ModelError> {
    let mut all = vec![Relevance::NotAsked; batch.items.len()];
    for (position, answer) in answers.enumerate() {
        let relevance = match (answer.kind.as_deref(), answer.noul.or(answer.probability)) {
            (Some("refusal"), _) => Relevance::Refused,
            (Some("noul" | "predicate") | None, Some(p)) => Relevance::Probability(p),
            _ => continue,
        };
        if let Some(index) = answer.name.map_or(Some(position), |id| batch.find(&id))
            && let Some(item) = batch.items.get(index)
            && std::mem::replace(&mut all[index], relevance) != Relevance::NotAsked
        {
            return Err(bad_answer(format!("it judged {:?} twice", item.id)));
        }
    }
    if let Some(index) = all.iter().position(|it| *it == Relevance::NotAsked) {
        let id = &batch.items[index].id;
        let message = format!("it gave no answer to the yes/no question {id:?}");
        return Err(bad_answer(message));
    }
    Ok(Answer::relevance(all))
}
