//! The OpenAI Decisions format, in which a request holds an input text and a list of typed
//! questions about it.

use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use super::reply::{BorrowedStr, parse, with_metadata};
use super::{CallLimits, EncodedQuestions, ExtraFields, FormatProfile, WireFormat};
use crate::decision::remote::batch::{CHOICE_ID, QuestionBatch};
use crate::decision::{Answer, ModelError, Relevance};
use crate::json;

#[derive(Debug)]
pub(super) struct OpenaiDecisions;

#[derive(Serialize)]
struct DecisionsRequest<'a> {
    model: &'a str,
    /// The state is sent as text, the only kind of input that every server of this format accepts.
    input: &'a str,
    questions: &'a RawValue,
    #[serde(flatten)]
    extra: &'a ExtraFields,
}

#[derive(Serialize)]
#[serde(tag = "type", rename_all = "snake_case")]
enum DecisionsQuestion<'a> {
    Choice {
        name: &'a str,
        instructions: &'a str,
        choices: Vec<ChoiceOption<'a>>,
    },
    Predicate {
        name: &'a str,
        instructions: &'a str,
    },
}

#[derive(Serialize)]
struct ChoiceOption<'a> {
    value: &'a str,
    description: &'a str,
}

#[derive(Deserialize)]
struct DecisionsReply<'a> {
    model: Option<String>,
    #[serde(borrow)]
    usage: Option<&'a RawValue>,
    #[serde(borrow)]
    answers: Vec<DecisionsAnswer<'a>>,
}

#[derive(Deserialize)]
struct DecisionsAnswer<'a> {
    #[serde(borrow, rename = "type")]
    kind: BorrowedStr<'a>,
    #[serde(borrow)]
    name: Option<BorrowedStr<'a>>,
    #[serde(borrow)]
    choice: Option<BorrowedStr<'a>>,
    #[serde(borrow)]
    probabilities: Option<Vec<OptionProbability<'a>>>,
    probability: Option<f64>,
}

#[derive(Deserialize)]
struct OptionProbability<'a> {
    #[serde(borrow)]
    value: BorrowedStr<'a>,
    probability: f64,
}

impl WireFormat for OpenaiDecisions {
    fn profile(&self) -> FormatProfile {
        FormatProfile {
            url: "https://api.openai.com/v1/decisions",
            model: Some("gpt-6-luna"),
            vendor_limits: CallLimits {
                options: 255,
                questions: 400,
                // Within a context of 922k tokens, even at two bytes a token.
                bytes: 1024 * 1024,
            },
            portable_limits: CallLimits::PORTABLE,
            max_limits: CallLimits::UNLIMITED,
            omittable: &[],
        }
    }

    fn encode(&self, batch: &QuestionBatch) -> Box<dyn EncodedQuestions> {
        let items = batch.items.iter().map(|item| (&*item.id, &*item.text));
        let questions: Vec<DecisionsQuestion> = match &batch.question {
            Some(instructions) => vec![DecisionsQuestion::Choice {
                name: CHOICE_ID,
                instructions,
                choices: items
                    .map(|(value, description)| ChoiceOption { value, description })
                    .collect(),
            }],
            None => items
                .map(|(name, instructions)| DecisionsQuestion::Predicate { name, instructions })
                .collect(),
        };
        Box::new(EncodedDecisions(json::raw(&questions)))
    }

    fn read(&self, batch: &QuestionBatch, reply: &[u8]) -> Result<Answer, ModelError> {
        let reply: DecisionsReply = parse(reply, "openai-decisions")?;
        let answer = match batch.question {
            Some(_) => choice(batch, &reply.answers),
            None => relevance(batch, &reply.answers),
        };
        Ok(with_metadata(answer?, reply.model, reply.usage))
    }
}

/// The `questions` field of a request.
struct EncodedDecisions(Box<RawValue>);

impl EncodedQuestions for EncodedDecisions {
    fn write_body(&self, out: &mut Vec<u8>, model: &str, state: &RawValue, extra: &ExtraFields) {
        let request = DecisionsRequest {
            model,
            input: state.get(),
            questions: &self.0,
            extra,
        };
        json::write(out, &request);
    }
}

fn choice(batch: &QuestionBatch, answers: &[DecisionsAnswer]) -> Result<Answer, ModelError> {
    let is_our_question =
        |answer: &&DecisionsAnswer| answer.name.as_deref().is_none_or(|name| name == CHOICE_ID);
    match answers.iter().find(is_our_question) {
        Some(answer) if &*answer.kind == "refusal" => batch.refused(),
        Some(answer) if &*answer.kind == "choice" => {
            let given = answer.probabilities.iter().flatten();
            let given = given.map(|option| (&*option.value, option.probability));
            batch.choice(answer.choice.as_deref(), given)
        }
        _ => batch.choice(None, []),
    }
}

/// Answers are in the order of the questions, so one without a name is matched by its index.
fn relevance(batch: &QuestionBatch, answers: &[DecisionsAnswer]) -> Result<Answer, ModelError> {
    batch.relevance((0..).zip(answers).filter_map(|(index, answer)| {
        let relevance = match &*answer.kind {
            "refusal" => Relevance::Refused,
            "predicate" => Relevance::Probability(answer.probability?),
            _ => return None,
        };
        let name = answer.name.as_deref();
        Some((
            name.map_or(Some(index), |id| batch.find(id, index))?,
            relevance,
        ))
    }))
}
