//! The OpenAI Decisions format, in which a request holds an input text and a list of typed
//! questions about it.

use serde::Deserialize;
use serde_json::value::RawValue;
use serde_json::{Value, json};

use super::WireFormat;
use super::reply::{parse, with_metadata};
use super::typed::{self, TypedAnswer};
use crate::decision::remote::batch::{CHOICE_ID, QuestionBatch};
use crate::decision::{Answer, ModelError};

const KIND: &str = "openai-decisions";

pub(super) struct OpenaiDecisions;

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

impl WireFormat for OpenaiDecisions {
    /// The state is sent as text, the only kind of input that every server of this format accepts.
    fn encode(&self, batch: &QuestionBatch, state: &str) -> Value {
        let items = batch.items.iter();
        let questions: Value = match &batch.question {
            Some(question) => {
                let choices = items.map(|it| json!({"value": it.id, "description": it.text}));
                json!([{
                    "type": "choice",
                    "name": CHOICE_ID,
                    "instructions": question,
                    "choices": Value::from_iter(choices),
                }])
            }
            None => items
                .map(|it| json!({"type": "predicate", "name": it.id, "instructions": it.text}))
                .collect(),
        };
        json!({"input": state, "questions": questions})
    }

    fn read(&self, batch: &QuestionBatch, reply: &[u8]) -> Result<Answer, ModelError> {
        let reply: DecisionsReply = parse(reply, KIND)?;
        let answer = typed::read(batch, reply.answers, |options| {
            let options = parse::<Vec<OptionProbability>>(options, KIND)?.into_iter();
            Ok(options.map(|it| (it.value, it.probability)).collect())
        });
        Ok(with_metadata(answer?, reply.model, reply.usage))
    }
}
