//! OpenAI Decisions: an input text, and a list of typed questions about it.

use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use super::reply::{Text, parse, signed};
use super::{Profile, Sizes, Wire};
use crate::decision::remote::form::{CHOICE_ID, Form};
use crate::decision::{Answer, ModelError, Relevance};
use crate::json;

#[derive(Debug)]
pub(super) struct OpenaiDecisions;

#[derive(Serialize)]
#[serde(tag = "type", rename_all = "snake_case")]
enum Question<'a> {
    Choice {
        name: &'a str,
        instructions: &'a str,
        choices: Vec<Offered<'a>>,
    },
    Predicate {
        name: &'a str,
        instructions: &'a str,
    },
}

#[derive(Serialize)]
struct Offered<'a> {
    value: &'a str,
    description: &'a str,
}

#[derive(Deserialize)]
struct Reply<'a> {
    model: Option<String>,
    #[serde(borrow)]
    usage: Option<&'a RawValue>,
    #[serde(borrow)]
    answers: Vec<Given<'a>>,
}

#[derive(Deserialize)]
struct Given<'a> {
    #[serde(borrow, rename = "type")]
    kind: Text<'a>,
    #[serde(borrow)]
    name: Option<Text<'a>>,
    #[serde(borrow)]
    choice: Option<Text<'a>>,
    #[serde(borrow)]
    probabilities: Option<Vec<Weighed<'a>>>,
    probability: Option<f64>,
}

#[derive(Deserialize)]
struct Weighed<'a> {
    #[serde(borrow)]
    value: Text<'a>,
    probability: f64,
}

impl Wire for OpenaiDecisions {
    fn profile(&self) -> Profile {
        Profile {
            url: "https://api.openai.com/v1/decisions",
            model: Some("gpt-6-luna"),
            at_vendor: Sizes {
                options: 255,
                questions: 400,
            },
            portable: Sizes::PORTABLE,
            most: Sizes::ANY,
            optional: &[],
        }
    }

    /// The state goes as text, the one kind of input that every server of this format takes.
    fn write(&self, form: &Form) -> (String, String) {
        let items = form.items.iter().map(|item| (&*item.id, &*item.text));
        let questions: Vec<Question> = match &form.question {
            Some(instructions) => vec![Question::Choice {
                name: CHOICE_ID,
                instructions,
                choices: items
                    .map(|(value, description)| Offered { value, description })
                    .collect(),
            }],
            None => items
                .map(|(name, instructions)| Question::Predicate { name, instructions })
                .collect(),
        };
        let after = format!(r#"","questions":{}"#, json::raw(&questions));
        (r#""input":""#.into(), after)
    }

    fn read(&self, form: &Form, reply: &[u8]) -> Result<Answer, ModelError> {
        let reply: Reply = parse(reply, "openai-decisions")?;
        let answer = match form.question {
            Some(_) => choice(form, &reply.answers),
            None => relevance(form, &reply.answers),
        };
        Ok(signed(answer?, reply.model, reply.usage))
    }
}

fn choice(form: &Form, answers: &[Given]) -> Result<Answer, ModelError> {
    let ours = |answer: &&Given| answer.name.as_deref().is_none_or(|name| name == CHOICE_ID);
    match answers.iter().find(ours) {
        Some(answer) if &*answer.kind == "refusal" => form.refused(),
        Some(answer) if &*answer.kind == "choice" => {
            let given = answer.probabilities.iter().flatten();
            let given = given.map(|option| (&*option.value, option.probability));
            form.choice(answer.choice.as_deref(), given)
        }
        _ => form.choice(None, []),
    }
}

/// Answers keep the order of the questions, so one without a name is still known.
fn relevance(form: &Form, answers: &[Given]) -> Result<Answer, ModelError> {
    form.relevance((0..).zip(answers).filter_map(|(at, answer)| {
        let relevance = match &*answer.kind {
            "refusal" => Relevance::Refused,
            "predicate" => Relevance::Probability(answer.probability?),
            _ => return None,
        };
        let name = answer.name.as_deref();
        Some((name.map_or(Some(at), |id| form.find(id, at))?, relevance))
    }))
}
