//! System One: a state, and a map of typed questions about it.

use indexmap::IndexMap;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use super::reply::{Members, Text, parse, signed};
use super::{Profile, Sizes, Wire};
use crate::decision::remote::bad_answer;
use crate::decision::remote::form::{CHOICE_ID, Form};
use crate::decision::{Answer, ModelError, Relevance};
use crate::json;

#[derive(Debug)]
pub(super) struct SystemOne;

#[derive(Serialize)]
#[serde(tag = "type", rename_all = "snake_case")]
enum Question<'a> {
    Choice {
        instructions: &'a str,
        criteria: IndexMap<&'a str, &'a str>,
    },
    Noul {
        instructions: &'a str,
    },
}

#[derive(Deserialize)]
struct Reply<'a, A> {
    model: Option<String>,
    #[serde(borrow)]
    usage: Option<&'a RawValue>,
    #[serde(borrow)]
    answers: Option<Members<'a, A>>,
    /// Cloudflare wraps the reply in these two.
    #[serde(borrow)]
    result: Option<Box<Reply<'a, A>>>,
    success: Option<bool>,
}

#[derive(Deserialize)]
struct ChoiceAnswer<'a> {
    #[serde(borrow, rename = "type")]
    kind: Option<Text<'a>>,
    #[serde(borrow)]
    choice: Option<Text<'a>>,
    #[serde(borrow)]
    probabilities: Option<Members<'a, f64>>,
}

#[derive(Deserialize)]
struct NoulAnswer<'a> {
    #[serde(borrow, rename = "type")]
    kind: Option<Text<'a>>,
    noul: Option<f64>,
}

impl Wire for SystemOne {
    fn profile(&self) -> Profile {
        Profile {
            url: "https://api.typesafe.ai/v1/systemone",
            model: Some("jev-latest"),
            // Only tokens bound the questions: 256 of 200 tokens leave room for the state in 64k.
            at_vendor: Sizes {
                options: 255,
                questions: 256,
            },
            portable: Sizes::PORTABLE,
            most: Sizes::ANY,
            optional: &[],
        }
    }

    fn write(&self, form: &Form) -> (String, String) {
        let items = form.items.iter().map(|item| (&*item.id, &*item.text));
        let questions: IndexMap<&str, Question> = match &form.question {
            Some(instructions) => {
                let criteria = items.collect();
                let question = Question::Choice {
                    instructions,
                    criteria,
                };
                [(CHOICE_ID, question)].into()
            }
            None => items
                .map(|(id, instructions)| (id, Question::Noul { instructions }))
                .collect(),
        };
        let after = format!(r#","questions":{}"#, json::raw(&questions));
        (r#""state":"#.into(), after)
    }

    fn embed(&self, state: Vec<u8>) -> Vec<u8> {
        state
    }

    fn read(&self, form: &Form, reply: &[u8]) -> Result<Answer, ModelError> {
        match form.question {
            Some(_) => read(reply, |answers| choice(form, answers)),
            None => read(reply, |answers| relevance(form, answers)),
        }
    }
}

fn read<'a, A: Deserialize<'a>>(
    reply: &'a [u8],
    judge: impl FnOnce(&[(Text<'a>, A)]) -> Result<Answer, ModelError>,
) -> Result<Answer, ModelError> {
    let mut reply: Reply<A> = parse(reply, "systemone")?;
    if reply.success == Some(false) {
        return Err(bad_answer("it reported a failure"));
    }
    if let Some(inner) = reply.result.take() {
        reply = *inner;
    }
    let answers = reply.answers;
    let answers = answers.ok_or_else(|| bad_answer("its reply holds no answers"))?;
    Ok(signed(judge(&answers.0)?, reply.model, reply.usage))
}

fn choice(form: &Form, answers: &[(Text, ChoiceAnswer)]) -> Result<Answer, ModelError> {
    let answer = answers.iter().find(|(id, _)| &**id == CHOICE_ID);
    match answer.map(|(_, answer)| (answer.kind.as_deref(), answer)) {
        Some((Some("refusal"), _)) => form.refused(),
        Some((Some("choice") | None, answer)) => {
            let given = answer.probabilities.iter().flat_map(|members| &members.0);
            form.choice(answer.choice.as_deref(), given.map(|(id, p)| (&**id, *p)))
        }
        _ => form.choice(None, []),
    }
}

fn relevance(form: &Form, answers: &[(Text, NoulAnswer)]) -> Result<Answer, ModelError> {
    form.relevance((0..).zip(answers).filter_map(|(likely, (id, answer))| {
        let relevance = match answer.kind.as_deref() {
            Some("refusal") => Relevance::Refused,
            Some("noul") | None => Relevance::Probability(answer.noul?),
            Some(_) => return None,
        };
        Some((form.find(id, likely)?, relevance))
    }))
}
