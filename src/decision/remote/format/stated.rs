//! Asks a chat model to state its probabilities as JSON. It names only the likely agents, so the
//! reply stays short however many there are.

use serde_json::{Map, Value, json};

use super::chat::{self, ChatChoice};
use crate::decision::remote::bad_answer;
use crate::decision::remote::batch::QuestionBatch;
use crate::decision::{Answer, ModelError, Relevance};

/// A total up to this value is treated as 1 plus a rounding error.
const MAX_ROUNDED_TOTAL: f64 = 1.005;
/// The fields in which a model explains its answer, although it was not asked to.
const COMMENT_FIELDS: [&str; 4] = ["reason", "reasoning", "explanation", "confidence"];

pub(super) fn encode(batch: &QuestionBatch, state: &str) -> Value {
    let list = String::from_iter(batch.items.iter().map(chat::list_entry));
    let messages = match &batch.question {
        Some(question) => chat::messages(
            &format!("The options, each after its id:\n{list}"),
            state,
            &format!(
                "{question}\nAnswer with a JSON object alone, which maps the id of each likely \
                 option to the probability, from 0 to 1, that it is the right one. Name one to \
                 five options, whose probabilities add up to 1."
            ),
        ),
        None => chat::messages(
            &format!("The questions, each after its id:\n{list}"),
            state,
            "Judge each question by itself. Answer with a JSON object alone, which maps a \
             question's id to the probability, from 0 to 1, that its answer is yes. Leave out \
             every question whose answer is clearly no, and answer {} if that is all of them.",
        ),
    };
    let ids = batch.items.iter().map(|item| item.id.clone());
    let properties: Map<_, _> = ids.map(|id| (id, json!({"type": "number"}))).collect();
    let schema = json!({"type": "object", "properties": properties, "additionalProperties": false});
    // OpenAI's `strict` would make every property required.
    let named_schema = json!({"name": "probabilities", "schema": schema});
    let format = json!({"type": "json_schema", "json_schema": named_schema});
    json!({"messages": messages, "temperature": 0, "response_format": format})
}

pub(super) fn read(batch: &QuestionBatch, completion: &ChatChoice) -> Result<Answer, ModelError> {
    let object = completion.object()?;
    let mut stated = vec![0.0_f64; batch.items.len()];
    for (index, value) in named_items(batch, &object)? {
        let id = &batch.items[index].id;
        let invalid = || format!("it gave {id:?} no probability, or one outside 0..1");
        let p = probability(value).ok_or_else(|| bad_answer(invalid()))?;
        stated[index] = stated[index].max(p);
    }
    if batch.question.is_none() {
        let answers = stated.into_iter().map(Relevance::Probability);
        return Ok(Answer::relevance(answers));
    }
    // Models are bad at addition. A total above 1 is scaled down, while a total below 1 expresses
    // doubt and is kept.
    let total: f64 = stated.iter().sum();
    if total > MAX_ROUNDED_TOTAL {
        stated.iter_mut().for_each(|p| *p /= total);
    }
    batch.choice(None, stated.into_iter().map(Some).collect())
}

/// Returns the index and the value of each item that the object, or one inside it, names. The list is
/// empty only if the model answered yes/no questions by naming nothing.
fn named_items<'a>(
    batch: &QuestionBatch,
    object: &'a Map<String, Value>,
) -> Result<Vec<(usize, &'a Value)>, ModelError> {
    let (mut answers, mut others) = (Vec::new(), Vec::new());
    let mut objects = vec![object];
    while let Some(object) = objects.pop() {
        let mut named = Vec::new();
        for (key, value) in object {
            let is_comment = COMMENT_FIELDS.contains(&key.to_lowercase().as_str());
            match (value.as_object(), batch.find_as_written(key)) {
                (Some(inner), _) if !is_comment || highest(inner.values()).is_some() => {
                    objects.push(inner);
                }
                (None, Some(index)) => named.push((index, value)),
                _ if is_comment => {}
                _ => others.push(value),
            }
        }
        answers.extend((!named.is_empty()).then_some(named));
    }
    if answers.len() > 1 {
        return Err(chat::several_answers());
    }
    match answers.pop() {
        Some(named) if highest(others.iter().copied()) <= highest(named.iter().map(|it| it.1)) => {
            Ok(named)
        }
        None if others.is_empty() && batch.question.is_none() => Ok(Vec::new()),
        _ => Err(bad_answer(
            "its answer is not one of the agents that were offered",
        )),
    }
}

fn highest<'a>(values: impl IntoIterator<Item = &'a Value>) -> Option<f64> {
    values.into_iter().filter_map(probability).reduce(f64::max)
}

fn probability(value: &Value) -> Option<f64> {
    let number = match value {
        Value::Null => Some(0.0),
        Value::String(text) => text.trim().parse().ok(),
        value => value.as_f64(),
    };
    number.filter(|p| (0.0..=1.0).contains(p))
}
