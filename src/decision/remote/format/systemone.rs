//! The System One format, in which a request holds a state and a map of typed questions about it.
//! Gemini's decisions have the same questions and answers, and take the state as an `input` text.

use std::fmt;
use std::marker::PhantomData;

use serde::de::{MapAccess, Visitor};
use serde::{Deserialize, Deserializer};
use serde_json::value::RawValue;
use serde_json::{Value, json};

use super::WireFormat;
use super::reply::{parse, with_metadata};
use super::typed::{self, TypedAnswer};
use crate::decision::remote::bad_answer;
use crate::decision::remote::batch::{CHOICE_ID, QuestionBatch};
use crate::decision::{Answer, ModelError};

pub(super) enum SystemOne {
    TypeSafe,
    Gemini,
}

#[derive(Deserialize)]
struct SystemOneReply {
    model: Option<String>,
    usage: Option<Box<RawValue>>,
    answers: Option<AllFields<TypedAnswer>>,
    /// Cloudflare wraps the reply in an object with `result` and `success`.
    result: Option<Box<SystemOneReply>>,
    success: Option<bool>,
    prompt_feedback: Option<PromptFeedback>,
}

/// The verdict of Gemini's content filter.
#[derive(Deserialize)]
struct PromptFeedback {
    block_reason: Option<String>,
}

impl WireFormat for SystemOne {
    fn encode(&self, batch: &QuestionBatch, state: &str) -> Value {
        let items = batch.items.iter().map(|item| (&*item.id, &*item.text));
        let questions = match &batch.question {
            Some(question) => {
                let criteria = Value::from_iter(items);
                json!({CHOICE_ID: {"type": "choice", "instructions": question, "criteria": criteria}})
            }
            None => items
                .map(|(id, text)| (id, json!({"type": "noul", "instructions": text})))
                .collect(),
        };
        match self {
            Self::TypeSafe => json!({"state": state, "questions": questions}),
            Self::Gemini => json!({"input": state, "questions": questions}),
        }
    }

    fn read(&self, batch: &QuestionBatch, reply: &[u8]) -> Result<Answer, ModelError> {
        let kind = match self {
            Self::TypeSafe => "systemone",
            Self::Gemini => "gemini-decisions",
        };
        let mut reply: SystemOneReply = parse(reply, kind)?;
        if let Some(reason) = reply.prompt_feedback.take().and_then(|it| it.block_reason) {
            let message = format!("its content filter blocked this input ({reason})");
            return Err(ModelError::refused(message));
        }
        if reply.success == Some(false) {
            return Err(bad_answer("it reported a failure"));
        }
        if let Some(inner) = reply.result.take() {
            reply = *inner;
        }
        let answers = reply.answers;
        let answers = answers.ok_or_else(|| bad_answer("its reply holds no answers"))?;
        let answers = answers.0.into_iter().map(|(id, mut answer)| {
            answer.name = Some(id);
            answer
        });
        let options = |options: &[u8]| Ok(parse::<AllFields<f64>>(options, kind)?.0);
        let answer = typed::read(batch, answers, options)?;
        Ok(with_metadata(answer, reply.model, reply.usage))
    }
}

/// The fields of a JSON object. A map would hide a name that occurs twice.
struct AllFields<V>(Vec<(String, V)>);

impl<'de, V: Deserialize<'de>> Deserialize<'de> for AllFields<V> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct FieldsVisitor<V>(PhantomData<V>);

        impl<'de, V: Deserialize<'de>> Visitor<'de> for FieldsVisitor<V> {
            type Value = AllFields<V>;

            fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str("an object")
            }

            fn visit_map<M: MapAccess<'de>>(self, mut map: M) -> Result<Self::Value, M::Error> {
                let fields = std::iter::from_fn(|| map.next_entry().transpose());
                fields.collect::<Result<_, _>>().map(AllFields)
            }
        }

        deserializer.deserialize_map(FieldsVisitor(PhantomData))
    }
}
