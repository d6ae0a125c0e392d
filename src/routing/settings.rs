//! The `[routing]` settings, and their one validator: the config file, a named router, the
//! library's builder and each request all lay theirs over the ones before.

use std::sync::Arc;
use std::time::Duration;

use crate::agent::template::{Token, tokens};
use crate::agent::{Threshold, check_name};
use crate::dispatch::{OnError, ToolExecutionMode};
use crate::json::Fields;
use crate::limits::{Limits, fits};

const CHOICE_QUESTION: &str = "Which agent is best suited to handle this request?";
const RELEVANCE_TEMPLATE: &str =
    "Should the agent '{{name}}' ({{description}}) handle this request?";
/// A threshold set too low must not turn one request into thousands of calls.
const MAX_AGENTS: usize = 64;
/// Two agents in a row at their default timeout.
const TIMEOUT: Duration = Duration::from_secs(120);

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct RoutingSettings {
    pub framing: Framing,
    pub activation_threshold: Option<Threshold>,
    pub min_probability: Option<Threshold>,
    pub max_agents: usize,
    pub tool_execution_mode: ToolExecutionMode,
    pub pass_outputs: bool,
    pub on_error: OnError,
    pub timeout: Duration,
}

/// The settings that say whom the model is asked about, and in which words.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Framing {
    pub agents: Option<Arc<[String]>>,
    pub tags: Option<Arc<[String]>>,
    pub fallback_agent: Option<Arc<str>>,
    /// `None` stands for the default wording.
    choice_question: Option<Arc<str>>,
    relevance_template: Option<Arc<str>>,
}

impl Default for RoutingSettings {
    fn default() -> Self {
        Self {
            framing: Framing::default(),
            activation_threshold: None,
            min_probability: None,
            max_agents: MAX_AGENTS,
            tool_execution_mode: ToolExecutionMode::default(),
            pass_outputs: false,
            on_error: OnError::default(),
            timeout: TIMEOUT,
        }
    }
}

impl RoutingSettings {
    /// These settings with those in `fields` laid over them. Null turns an optional one off.
    pub(crate) fn overlaid(&self, fields: &mut Fields, limits: &Limits) -> Self {
        Self {
            framing: self.framing.overlaid(fields, limits),
            activation_threshold: fields
                .nullable("activation_threshold")
                .unwrap_or(self.activation_threshold),
            min_probability: fields
                .nullable("min_probability")
                .unwrap_or(self.min_probability),
            max_agents: fields.count("max_agents").unwrap_or(self.max_agents),
            tool_execution_mode: fields
                .get("tool_execution_mode")
                .unwrap_or(self.tool_execution_mode),
            pass_outputs: fields.get("pass_outputs").unwrap_or(self.pass_outputs),
            on_error: fields.get("on_error").unwrap_or(self.on_error),
            timeout: fields.millis("timeout_ms").unwrap_or(self.timeout),
        }
    }

    /// As [`Self::overlaid`], for a request, which may lower the operator's caps but not raise them.
    pub(super) fn overridden(&self, fields: &mut Fields, limits: &Limits) -> Self {
        let settings = self.overlaid(fields, limits);
        for (name, asked, cap) in [
            (
                "max_agents",
                settings.max_agents as u128,
                self.max_agents as u128,
            ),
            (
                "timeout_ms",
                settings.timeout.as_millis(),
                self.timeout.as_millis(),
            ),
        ] {
            if asked > cap {
                fields.reject(
                    name,
                    format!("must be at most the router's own, {cap}, got {asked}"),
                );
            }
        }
        settings
    }

    /// Notes on the settings that have no effect beside the others, or on this model.
    pub(crate) fn idle(&self, model_reads_questions: bool) -> impl Iterator<Item = String> {
        let (threshold_mode, framing) = (self.activation_threshold.is_some(), &self.framing);
        let (question, template) = (
            framing.choice_question.is_some(),
            framing.relevance_template.is_some(),
        );
        let in_parallel = self.tool_execution_mode != ToolExecutionMode::Sequential;
        let deaf = "on a model that does not read the question's wording";
        [
            (
                "pass_outputs",
                self.pass_outputs && in_parallel,
                "unless tool_execution_mode is SEQUENTIAL",
            ),
            (
                "min_probability",
                self.min_probability.is_some() && threshold_mode,
                "in threshold mode",
            ),
            (
                "max_agents",
                self.max_agents != MAX_AGENTS && !threshold_mode,
                "in choice mode",
            ),
            (
                "choice_question",
                question && threshold_mode,
                "in threshold mode",
            ),
            (
                "choice_question",
                question && !threshold_mode && !model_reads_questions,
                deaf,
            ),
            (
                "relevance_question_template",
                template && !threshold_mode,
                "in choice mode",
            ),
            (
                "relevance_question_template",
                template && threshold_mode && !model_reads_questions,
                deaf,
            ),
        ]
        .into_iter()
        .filter(|(_, idle, _)| *idle)
        .map(|(setting, _, when)| format!("{setting} has no effect {when}"))
    }
}

impl Framing {
    fn overlaid(&self, fields: &mut Fields, limits: &Limits) -> Self {
        let wording = |text: String, default: &str| {
            if text.trim().is_empty() {
                return Err("must not be blank".to_owned());
            }
            fits(&text, limits.max_question_bytes, "max_question_bytes")?;
            Ok((text != default).then(|| Arc::from(text)))
        };
        let choice_question =
            fields.parse("choice_question", |text| wording(text, CHOICE_QUESTION));
        let relevance_template = fields.parse("relevance_question_template", |text| {
            let template = wording(text, RELEVANCE_TEMPLATE)?;
            template
                .as_deref()
                .map_or(Ok(()), check_template)
                .map(|()| template)
        });
        let fallback_agent = fields.nullable::<Arc<str>>("fallback_agent");
        if let Some(Some(name)) = &fallback_agent {
            fields.check("fallback_agent", check_name(name));
        }
        Self {
            agents: fields
                .nullable("agents")
                .unwrap_or_else(|| self.agents.clone()),
            tags: fields.nullable("tags").unwrap_or_else(|| self.tags.clone()),
            fallback_agent: fallback_agent.unwrap_or_else(|| self.fallback_agent.clone()),
            choice_question: choice_question.unwrap_or_else(|| self.choice_question.clone()),
            relevance_template: relevance_template
                .unwrap_or_else(|| self.relevance_template.clone()),
        }
    }

    pub(super) fn choice_question(&self) -> &str {
        self.choice_question.as_deref().unwrap_or(CHOICE_QUESTION)
    }

    /// The yes/no question about one agent.
    pub(super) fn relevance_question(&self, name: &str, description: &str) -> String {
        let template = self
            .relevance_template
            .as_deref()
            .unwrap_or(RELEVANCE_TEMPLATE);
        let pieces = tokens(template).into_iter().map(|token| match token {
            Token::Literal(text) => text,
            Token::Variable("name") => name,
            Token::Variable(_) => description,
        });
        pieces.collect()
    }
}

fn check_template(template: &str) -> Result<(), String> {
    /// Each use may stand for kilobytes, in the question about each of thousands of agents.
    const MAX_VARIABLES: usize = 8;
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
