//! A chat model that writes its probabilities down as JSON, for servers without logprobs.

use serde_json::{Map, Value, json};

use super::reply::Members;
use super::{Profile, Sizes, Wire, chat};
use crate::decision::remote::form::Form;
use crate::decision::remote::{RemoteSettings, bad_answer};
use crate::decision::{Answer, ModelError, Relevance};

/// A number takes some eight tokens with its name, so this many are written within seconds.
const SIZES: Sizes = Sizes {
    options: 26,
    questions: 26,
};
/// A total up to this is 1, but for rounding.
const ROUNDED_TOTAL: f64 = 1.005;

#[derive(Debug)]
pub(super) struct Stated;

impl Wire for Stated {
    fn profile(&self) -> Profile {
        Profile {
            url: chat::URL,
            model: None,
            at_vendor: SIZES,
            portable: SIZES,
            most: Sizes::ANY,
            optional: &["temperature", "response_format"],
        }
    }

    fn write(&self, form: &Form) -> (String, String) {
        let entries = form.items.iter();
        let list: String = entries
            .map(|item| chat::entry(&item.id, &item.text))
            .collect();
        match &form.question {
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

    fn options(&self, form: &Form, _: &RemoteSettings) -> Vec<(&'static str, Value)> {
        let ids = || form.items.iter().map(|item| item.id.clone());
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

    fn read(&self, form: &Form, reply: &[u8]) -> Result<Answer, ModelError> {
        chat::read(form, reply, |completion| {
            let message = completion.message.as_ref();
            let text = message.and_then(|message| message.content.as_deref());
            let Members(stated) = object_in(text.unwrap_or_default()).ok_or_else(|| {
                bad_answer("it did not state its probabilities as a JSON object of numbers")
            })?;
            let stated = stated.iter().map(|(id, p)| (&**id, *p));
            if form.question.is_none() {
                return form.relevance((0..).zip(stated).filter_map(|(likely, (id, p))| {
                    Some((form.find(id, likely)?, Relevance::Probability(p)))
                }));
            }
            // Models add badly. A total above 1 is scaled down; one below is doubt, and stays. A
            // number out of range stays too, for the check to find.
            let valid = stated.clone().all(|(_, p)| (0.0..=1.0).contains(&p));
            let total: f64 = stated.clone().map(|(_, p)| p).sum();
            let scale = if valid && total > ROUNDED_TOTAL {
                total
            } else {
                1.0
            };
            form.choice(None, stated.map(|(id, p)| (id, p / scale)))
        })
    }
}

/// The object in a text that may have thoughts, words or a code fence around it.
fn object_in(text: &str) -> Option<Members<'_, f64>> {
    let answer = text.rsplit("</think>").next()?;
    let objects = serde_json::Deserializer::from_str(&answer[answer.find('{')?..]);
    objects.into_iter().next()?.ok()
}
