//! The OpenAI Decisions format, in which a request holds an input text and a list of typed
//! questions about it. Text is the only kind of input that every server of this format accepts.

use serde::Deserialize;
use serde_json::value::RawValue;
use serde_json::{Value, json};

use super::reply::{TypedAnswer, parse, read_typed, with_metadata};
use crate::decision::remote::batch::{CHOICE_ID, QuestionBatch};
use crate::decision::{Answer, ModelError};

const KIND: &str = "openai-decisions";

#[derive(Deserialize)]
struct DecisionsReply {
    model: Option<String>,
    usage: Option<Box<RawValue>>,
    answers: Vec<TypedAnswer>,
}

#[derive(Deserialize)]
struct OptionProbability {
    value: String,
    probability: f64,
}

pub(super) fn questions(batch: &QuestionBatch) -> Value {
    let items = batch.items.iter();
    let Some(question) = &batch.question else {
        return items
            .map(|it| json!({"type": "predicate", "name": it.id, "instructions": it.text}))
            .collect();
    };
    let choices = Value::from_iter(items.map(|it| json!({"value": it.id, "description": it.text})));
    json!([{"type": "choice", "name": CHOICE_ID, "instructions": question, "choices": choices}])
}

pub(super) fn read(batch: &QuestionBatch, reply: &[u8]) -> Result<Answer, ModelError> {
    let reply: DecisionsReply = parse(reply, KIND)?;
    let answer = read_typed(batch, reply.answers.into_iter(), |options| {
        let options = parse::<Vec<OptionProbability>>(options, KIND)?.into_iter();
        Ok(options.map(|it| (it.value, it.probability)).collect())
    });
    Ok(with_metadata(answer?, reply.model, reply.usage))
}
