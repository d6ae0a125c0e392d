//! The wording of the questions that a model is asked: the defaults, and the rules for replacing
//! them.

use std::sync::Arc;

use crate::agent::template::{Token, tokens};
use crate::limits::{Limits, check_text};

/// Each use of a variable can add kilobytes to the question about each of thousands of agents.
const MAX_VARIABLES: usize = 8;

/// The question of choice mode, or the template for the yes/no questions of threshold mode.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Question {
    Default(&'static str),
    Custom(Arc<str>),
}

impl Question {
    pub(super) const CHOICE: Self =
        Self::Default("Which agent is best suited to handle this request?");
    pub(super) const RELEVANCE: Self =
        Self::Default("Should the agent '{{name}}' ({{description}}) handle this request?");

    pub(super) fn choice(text: String, limits: &Limits) -> Result<Self, String> {
        Self::CHOICE.replaced_by(&text, limits)
    }

    pub(super) fn relevance(text: String, limits: &Limits) -> Result<Self, String> {
        let template = Self::RELEVANCE.replaced_by(&text, limits)?;
        check_variables(&text).map(|()| template)
    }

    /// A text that only repeats the default is not custom.
    fn replaced_by(self, text: &str, limits: &Limits) -> Result<Self, String> {
        check_text(text, limits.max_question_bytes, "max_question_bytes")?;
        let custom = (text != self.as_str()).then(|| Self::Custom(text.into()));
        Ok(custom.unwrap_or(self))
    }

    pub(super) fn is_custom(&self) -> bool {
        matches!(self, Self::Custom(_))
    }

    pub(crate) fn as_str(&self) -> &str {
        match self {
            Self::Default(text) => text,
            Self::Custom(text) => text,
        }
    }

    /// Returns the pieces that make up the question about one agent.
    pub(crate) fn pieces<'a>(
        &'a self,
        name: &'a str,
        description: &'a str,
    ) -> impl Iterator<Item = &'a str> {
        let tokens = tokens(self.as_str()).into_iter();
        tokens.map(move |token| match token {
            Token::Literal(text) => text,
            Token::Variable("name") => name,
            Token::Variable(_) => description,
        })
    }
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
    let rule = match variables {
        0 => "must hold {{name}} or {{description}}, or every agent gets the same question".into(),
        1..=MAX_VARIABLES => return Ok(()),
        _ => format!("must use its variables at most {MAX_VARIABLES} times"),
    };
    Err(rule)
}
