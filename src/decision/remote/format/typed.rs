//! The typed answers that the formats of decision models have in common.

use serde::Deserialize;
use serde_json::value::RawValue;

use crate::decision::remote::batch::{CHOICE_ID, QuestionBatch};
use crate::decision::{Answer, ModelError, Relevance};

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

/// Answers are in the order of the questions, so one without a name is matched by its position.
/// `options` parses the probabilities of a choice.
pub(super) fn read(
    batch: &QuestionBatch,
    answers: impl IntoIterator<Item = TypedAnswer>,
    options: impl FnOnce(&[u8]) -> Result<Vec<(String, f64)>, ModelError>,
) -> Result<Answer, ModelError> {
    let mut answers = answers.into_iter();
    if batch.question.is_none() {
        return batch.relevance(answers.enumerate().filter_map(|(position, answer)| {
            let relevance = match answer.kind.as_deref() {
                Some("refusal") => Relevance::Refused,
                Some("noul" | "predicate") | None => {
                    Relevance::Probability(answer.noul.or(answer.probability)?)
                }
                Some(_) => return None,
            };
            let index = answer.name.map_or(Some(position), |id| batch.find(&id))?;
            Some((index, relevance))
        }));
    }
    match answers.find(|it| it.name.as_deref().is_none_or(|name| name == CHOICE_ID)) {
        Some(answer) if answer.kind.as_deref() == Some("refusal") => batch.refused(),
        Some(answer) if matches!(answer.kind.as_deref(), Some("choice") | None) => {
            let given = answer.probabilities.map(|it| options(it.get().as_bytes()));
            batch.choice(
                answer.choice.as_deref(),
                given.transpose()?.unwrap_or_default(),
            )
        }
        _ => batch.choice(None, Vec::new()),
    }
}
