//! Asks a chat model to state its probabilities as JSON. This is for servers without logprobs.

use serde_json::{Map, Value, json};

use super::reply::OrderedFields;
use super::{BodySettings, CallLimits, EncodedQuestions, FormatProfile, WireFormat, chat};
use crate::decision::remote::bad_answer;
use crate::decision::remote::batch::QuestionBatch;
use crate::decision::{Answer, ModelError, Relevance};

/// A number and its id take about eight tokens, so a model writes this many within seconds.
const DEFAULT_LIMITS: CallLimits = CallLimits {
    options: 26,
    questions: 26,
    bytes: CallLimits::PORTABLE_BYTES,
};
/// A total up to this value is treated as 1 plus a rounding error.
const MAX_ROUNDED_TOTAL: f64 = 1.005;

#[derive(Debug)]
pub(super) struct Stated;

impl WireFormat for Stated {
    fn profile(&self) -> FormatProfile {
        FormatProfile {
            url: chat::URL,
            model: None,
            vendor_limits: DEFAULT_LIMITS,
            portable_limits: DEFAULT_LIMITS,
            max_limits: CallLimits::UNLIMITED,
            omittable: &["temperature", "response_format"],
        }
    }

    fn encode(&self, batch: &QuestionBatch) -> Box<dyn EncodedQuestions> {
        let entries = batch.items.iter();
        let list: String = entries
            .map(|item| chat::list_entry(&item.id, &item.text))
            .collect();
        match &batch.question {
            Some(question) => chat::messages(
                &format!("The options, each after its id:\n{list}"),
                &format!(
                    "{question}\nAnswer with a JSON object alone, which maps each option's id to \
                     the probability, from 0 to 1, that it is the right one. They add up to 1."
                ),
            ),
            None => chat::messages(
                &format!("The questions, each after its id:\n{list}"),
                "Judge each question by itself. Answer with a JSON object alone, which maps each \
                 question's id to the probability, from 0 to 1, that its answer is yes.",
            ),
        }
    }

    fn options(&self, batch: &QuestionBatch, _: &BodySettings) -> Vec<(&'static str, Value)> {
        let ids = || batch.items.iter().map(|item| item.id.clone());
        let properties: Map<_, _> = ids().map(|id| (id, json!({"type": "number"}))).collect();
        let schema = json!({
            "type": "object",
            "properties": properties,
            "required": ids().collect::<Vec<_>>(),
            "additionalProperties": false,
        });
        let format = json!({
            "type": "json_schema",
            "json_schema": {"name": "probabilities", "strict": true, "schema": schema},
        });
        vec![("temperature", 0.into()), ("response_format", format)]
    }

    fn read(&self, batch: &QuestionBatch, reply: &[u8]) -> Result<Answer, ModelError> {
        chat::read(batch, reply, |completion| {
            let OrderedFields(stated) = extract_object(completion.text()).ok_or_else(|| {
                bad_answer("it did not state its probabilities as a JSON object of numbers")
            })?;
            let stated = stated.iter().map(|(id, p)| (&**id, *p));
            if batch.question.is_none() {
                return batch.relevance((0..).zip(stated).filter_map(|(index_hint, (id, p))| {
                    Some((batch.find(id, index_hint)?, Relevance::Probability(p)))
                }));
            }
            // Models are bad at addition. A total above 1 is scaled down, while a total below 1
            // expresses doubt and is kept. A number that is out of range is also kept, so that
            // validation rejects it.
            let valid = stated.clone().all(|(_, p)| (0.0..=1.0).contains(&p));
            let total: f64 = stated.clone().map(|(_, p)| p).sum();
            let scale = if valid && total > MAX_ROUNDED_TOTAL {
                total
            } else {
                1.0
            };
            batch.choice(None, stated.map(|(id, p)| (id, p / scale)))
        })
    }
}

/// Extracts the JSON object from a text that may have reasoning, prose or a code fence around it.
fn extract_object(text: &str) -> Option<OrderedFields<'_, f64>> {
    let answer = text.rsplit("</think>").next()?;
    let objects = serde_json::Deserializer::from_str(&answer[answer.find('{')?..]);
    objects.into_iter().next()?.ok()
}
