//! The System One format, in which a request holds a state and a map of typed questions about it.

use indexmap::IndexMap;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use super::reply::{BorrowedStr, OrderedFields, parse, with_metadata};
use super::{CallLimits, EncodedQuestions, ExtraFields, FormatProfile, WireFormat};
use crate::decision::remote::bad_answer;
use crate::decision::remote::batch::{CHOICE_ID, QuestionBatch};
use crate::decision::{Answer, ModelError, Relevance};
use crate::json;

#[derive(Debug)]
pub(super) struct SystemOne;

#[derive(Serialize)]
struct SystemOneRequest<'a> {
    model: &'a str,
    state: &'a RawValue,
    questions: &'a RawValue,
    #[serde(flatten)]
    extra: &'a ExtraFields,
}

#[derive(Serialize)]
#[serde(tag = "type", rename_all = "snake_case")]
enum SystemOneQuestion<'a> {
    Choice {
        instructions: &'a str,
        criteria: IndexMap<&'a str, &'a str>,
    },
    Noul {
        instructions: &'a str,
    },
}

#[derive(Deserialize)]
struct SystemOneReply<'a, A> {
    model: Option<String>,
    #[serde(borrow)]
    usage: Option<&'a RawValue>,
    #[serde(borrow)]
    answers: Option<OrderedFields<'a, A>>,
    /// Cloudflare wraps the reply in an object with `result` and `success`.
    #[serde(borrow)]
    result: Option<Box<SystemOneReply<'a, A>>>,
    success: Option<bool>,
}

#[derive(Deserialize)]
struct ChoiceAnswer<'a> {
    #[serde(borrow, rename = "type")]
    kind: Option<BorrowedStr<'a>>,
    #[serde(borrow)]
    choice: Option<BorrowedStr<'a>>,
    #[serde(borrow)]
    probabilities: Option<OrderedFields<'a, f64>>,
}

#[derive(Deserialize)]
struct NoulAnswer<'a> {
    #[serde(borrow, rename = "type")]
    kind: Option<BorrowedStr<'a>>,
    noul: Option<f64>,
}

impl WireFormat for SystemOne {
    fn profile(&self) -> FormatProfile {
        FormatProfile {
            url: "https://api.typesafe.ai/v1/systemone",
            model: Some("jev-latest"),
            // Only the token count limits the number of questions. 256 questions of 200 tokens each
            // leave room for the state in a context of 64k.
            vendor_limits: CallLimits {
                options: 255,
                questions: 256,
                bytes: CallLimits::PORTABLE_BYTES,
            },
            portable_limits: CallLimits::PORTABLE,
            max_limits: CallLimits::UNLIMITED,
            omittable: &[],
        }
    }

    fn encode(&self, batch: &QuestionBatch) -> Box<dyn EncodedQuestions> {
        let items = batch.items.iter().map(|item| (&*item.id, &*item.text));
        let questions: IndexMap<&str, SystemOneQuestion> = match &batch.question {
            Some(instructions) => {
                let criteria = items.collect();
                let question = SystemOneQuestion::Choice {
                    instructions,
                    criteria,
                };
                [(CHOICE_ID, question)].into()
            }
            None => items
                .map(|(id, instructions)| (id, SystemOneQuestion::Noul { instructions }))
                .collect(),
        };
        Box::new(EncodedSystemOne(json::raw(&questions)))
    }

    fn read(&self, batch: &QuestionBatch, reply: &[u8]) -> Result<Answer, ModelError> {
        match batch.question {
            Some(_) => read(reply, |answers| choice(batch, answers)),
            None => read(reply, |answers| relevance(batch, answers)),
        }
    }

    fn state_len(&self, state: &RawValue) -> usize {
        state.get().len()
    }
}

/// The `questions` field of a request.
struct EncodedSystemOne(Box<RawValue>);

impl EncodedQuestions for EncodedSystemOne {
    fn write_body(&self, out: &mut Vec<u8>, model: &str, state: &RawValue, extra: &ExtraFields) {
        let request = SystemOneRequest {
            model,
            state,
            questions: &self.0,
            extra,
        };
        json::write(out, &request);
    }
}

fn read<'a, A: Deserialize<'a>>(
    reply: &'a [u8],
    interpret: impl FnOnce(&[(BorrowedStr<'a>, A)]) -> Result<Answer, ModelError>,
) -> Result<Answer, ModelError> {
    let mut reply: SystemOneReply<A> = parse(reply, "systemone")?;
    if reply.success == Some(false) {
        return Err(bad_answer("it reported a failure"));
    }
    if let Some(inner) = reply.result.take() {
        reply = *inner;
    }
    let answers = reply.answers;
    let answers = answers.ok_or_else(|| bad_answer("its reply holds no answers"))?;
    Ok(with_metadata(
        interpret(&answers.0)?,
        reply.model,
        reply.usage,
    ))
}

fn choice(
    batch: &QuestionBatch,
    answers: &[(BorrowedStr, ChoiceAnswer)],
) -> Result<Answer, ModelError> {
    let answer = answers.iter().find(|(id, _)| &**id == CHOICE_ID);
    match answer.map(|(_, answer)| (answer.kind.as_deref(), answer)) {
        Some((Some("refusal"), _)) => batch.refused(),
        Some((Some("choice") | None, answer)) => {
            let given = answer.probabilities.iter().flat_map(|fields| &fields.0);
            batch.choice(answer.choice.as_deref(), given.map(|(id, p)| (&**id, *p)))
        }
        _ => batch.choice(None, []),
    }
}

fn relevance(
    batch: &QuestionBatch,
    answers: &[(BorrowedStr, NoulAnswer)],
) -> Result<Answer, ModelError> {
    batch.relevance((0..).zip(answers).filter_map(|(index_hint, (id, answer))| {
        let relevance = match answer.kind.as_deref() {
            Some("refusal") => Relevance::Refused,
            Some("noul") | None => Relevance::Probability(answer.noul?),
            Some(_) => return None,
        };
        Some((batch.find(id, index_hint)?, relevance))
    }))
}
