//! The System One format, in which a request holds a state and a map of typed questions about it.
//! Gemini's decisions have the same questions and answers, and take the state as an `input` text.

use std::fmt;

use serde::de::{MapAccess, Visitor};
use serde::{Deserialize, Deserializer};
use serde_json::value::RawValue;
use serde_json::{Value, json};

use super::reply::{TypedAnswer, parse, read_typed, with_metadata};
use crate::decision::remote::bad_answer;
use crate::decision::remote::batch::{CHOICE_ID, QuestionBatch};
use crate::decision::{Answer, ModelError};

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

pub(super) fn questions(batch: &QuestionBatch) -> Value {
    let items = batch.items.iter().map(|item| (&*item.id, &*item.text));
    let Some(question) = &batch.question else {
        let yes_no = |(id, text)| (id, json!({"type": "noul", "instructions": text}));
        return items.map(yes_no).collect();
    };
    let criteria = Value::from_iter(items);
    json!({CHOICE_ID: {"type": "choice", "instructions": question, "criteria": criteria}})
}

/// `kind` names the format in an error.
pub(super) fn read(batch: &QuestionBatch, reply: &[u8], kind: &str) -> Result<Answer, ModelError> {
    let mut reply: SystemOneReply = parse(reply, kind)?;
    if let Some(reason) = reply.prompt_feedback.take().and_then(|it| it.block_reason) {
        let message = format!("its content filter blocked this input ({reason})");
        return Err(ModelError::refused(message));
    }
    if reply.success == Some(false) {
        return Err(bad_answer("it reported a failure"));
    }
    let reply = reply.result.take().map_or(reply, |inner| *inner);
    let Some(AllFields(answers)) = reply.answers else {
        return Err(bad_answer("its reply holds no answers"));
    };
    let answers = answers.into_iter().map(|(id, mut answer)| {
        answer.name = Some(id);
        answer
    });
    let options = |options: &[u8]| Ok(parse::<AllFields<f64>>(options, kind)?.0);
    let answer = read_typed(batch, answers, options)?;
    Ok(with_metadata(answer, reply.model, reply.usage))
}

/// The fields of a JSON object. A map would hide a name that occurs twice.
struct AllFields<V>(Vec<(String, V)>);

impl<'de, V: Deserialize<'de>> Deserialize<'de> for AllFields<V> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(Self(Vec::new()))
    }
}

impl<'de, V: Deserialize<'de>> Visitor<'de> for AllFields<V> {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<M: MapAccess<'de>>(self, mut map: M) -> Result<Self, M::Error> {
        let fields = std::iter::from_fn(|| map.next_entry().transpose());
        fields.collect::<Result<_, _>>().map(Self)
    }
}
