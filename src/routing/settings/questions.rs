//! The wording of the questions that a model is asked: the defaults, and the rules for replacing
//! them.

use std::sync::Arc;

use crate::agent::template::{Token, tokens};
use crate::limits::{Limits, check_text};

const DEFAULT_CHOICE_QUESTION: &str = "Which agent is best suited to handle this request?";
const DEFAULT_RELEVANCE_TEMPLATE: &str =
    "Should the agent '{{name}}' ({{description}}) handle this request?";
/// Each use of a variable can add kilobytes to the question about each of thousands of agents.
const MAX_VARIABLES: usize = 8;

/// The question of choice mode.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct ChoiceQuestion(Option<Arc<str>>);

impl ChoiceQuestion {
    pub(super) fn parse(text: String, limits: &Limits) -> Result<Self, String> {
        custom_text(text, DEFAULT_CHOICE_QUESTION, limits).map(Self)
    }

    pub(super) fn is_custom(&self) -> bool {
        self.0.is_some()
    }

    pub(crate) fn as_str(&self) -> &str {
        self.0.as_deref().unwrap_or(DEFAULT_CHOICE_QUESTION)
    }
}

/// The template for the yes/no questions of threshold mode.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct RelevanceTemplate(Option<Arc<str>>);

impl RelevanceTemplate {
    pub(super) fn parse(text: String, limits: &Limits) -> Result<Self, String> {
        let template = custom_text(text, DEFAULT_RELEVANCE_TEMPLATE, limits)?;
        if let Some(template) = &template {
            check_variables(template)?;
        }
        Ok(Self(template))
    }

    pub(super) fn is_custom(&self) -> bool {
        self.0.is_some()
    }

    /// Returns the pieces that make up the question about one agent.
    pub(crate) fn pieces<'a>(
        &'a self,
        name: &'a str,
        description: &'a str,
    ) -> impl Iterator<Item = &'a str> {
        let template = self.0.as_deref().unwrap_or(DEFAULT_RELEVANCE_TEMPLATE);
        tokens(template).into_iter().map(move |token| match token {
            Token::Literal(text) => text,
            Token::Variable("name") => name,
            Token::Variable(_) => description,
        })
    }
}

/// Checks a question, and returns `None` if it only repeats the default.
fn custom_text(text: String, default: &str, limits: &Limits) -> Result<Option<Arc<str>>, String> {
    check_text(&text, limits.max_question_bytes, "max_question_bytes")?;
    Ok((text != default).then(|| text.into()))
}

fn check_variables(template: &str) -> Result<(), String> {
    let mut variables = 0;
    for token in tokens(template) {
        match token {
            Token::Variable("name" | "description") => variables += 1,
            Token::Variable(other) => {
                return Err(format!(
                    "must use no variable but {{{{name}}}} and {{{{description}}}}, got {{{{{other}}}}}"
                ));
            }
            Token::Literal(_) => {}
        }
    }
    match variables {
        0 => Err(
            "must hold {{name}} or {{description}}, or every agent gets the same question".into(),
        ),
        1..=MAX_VARIABLES => Ok(()),
        _ => Err(format!(
            "must use its variables at most {MAX_VARIABLES} times"
        )),
    }
}
