//! The System One format, in which a request holds a state and a map of typed questions about it.
//! Gemini's decisions have the same questions and answers, and take the state as an `input` text.

use indexmap::IndexMap;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use super::reply::{BorrowedStr, OrderedFields, parse, with_metadata};
use super::{CallLimits, EncodedQuestions, ExtraFields, FormatProfile, WireFormat, escaped_len};
use crate::decision::remote::bad_answer;
use crate::decision::remote::batch::{CHOICE_ID, QuestionBatch};
use crate::decision::{Answer, ModelError, Relevance};
use crate::json;

#[derive(Clone, Copy, Debug)]
pub(super) enum SystemOne {
    TypeSafe,
    Gemini,
}

#[derive(Serialize)]
struct SystemOneRequest<'a> {
    model: &'a str,
    #[serde(flatten)]
    subject: Subject<'a>,
    questions: &'a RawValue,
    #[serde(flatten)]
    extra: &'a ExtraFields,
}

/// What the questions are about.
#[derive(Serialize)]
#[serde(rename_all = "snake_case")]
enum Subject<'a> {
    State(&'a RawValue),
    Input(&'a str),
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
    prompt_feedback: Option<PromptFeedback>,
}

/// The verdict of Gemini's content filter.
#[derive(Deserialize)]
struct PromptFeedback {
    block_reason: Option<String>,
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
        let (url, model) = match self {
            Self::TypeSafe => ("https://api.typesafe.ai/v1/systemone", "jev-latest"),
            Self::Gemini => (
                "https://generativelanguage.googleapis.com/v1beta/decisions",
                "gemini-decision-1",
            ),
        };
        FormatProfile {
            url,
            model: Some(model),
            // 256 questions of 200 tokens each leave room for the state in TypeSafe's context of 64k.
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
        Box::new(EncodedSystemOne(*self, json::raw(&questions)))
    }

    fn read(&self, batch: &QuestionBatch, reply: &[u8]) -> Result<Answer, ModelError> {
        let kind = match self {
            Self::TypeSafe => "systemone",
            Self::Gemini => "gemini-decisions",
        };
        match batch.question {
            Some(_) => read(reply, kind, |answers| choice(batch, answers)),
            None => read(reply, kind, |answers| relevance(batch, answers)),
        }
    }

    fn state_len(&self, state: &RawValue) -> usize {
        match self {
            Self::TypeSafe => state.get().len(),
            Self::Gemini => escaped_len(state),
        }
    }
}

/// The `questions` field of a request.
struct EncodedSystemOne(SystemOne, Box<RawValue>);

impl EncodedQuestions for EncodedSystemOne {
    fn write_body(&self, out: &mut Vec<u8>, model: &str, state: &RawValue, extra: &ExtraFields) {
        let request = SystemOneRequest {
            model,
            subject: match self.0 {
                SystemOne::TypeSafe => Subject::State(state),
                SystemOne::Gemini => Subject::Input(state.get()),
            },
            questions: &self.1,
            extra,
        };
        json::write(out, &request);
    }
}

fn read<'a, A: Deserialize<'a>>(
    reply: &'a [u8],
    kind: &str,
    interpret: impl FnOnce(&[(BorrowedStr<'a>, A)]) -> Result<Answer, ModelError>,
) -> Result<Answer, ModelError> {
    let mut reply: SystemOneReply<A> = parse(reply, kind)?;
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
