//! What routing a request comes to.

use std::sync::Arc;

use indexmap::IndexMap;
use serde::Serialize;
use utoipa::ToSchema;

use super::{Request, RoutingSettings};
use crate::agent::Content;
use crate::decision::{ChainResult, Stage, Usage};
use crate::dispatch::{AgentResult, FallbackCause, ResultStatus, ToolExecutionMode};
use crate::json::Invalid;

/// A routed request: the decision, and what the agents answered.
#[derive(Clone, Debug, Serialize, ToSchema)]
#[non_exhaustive]
pub struct Outcome {
    /// Unique to this request.
    pub id: String,
    /// How it went as a whole.
    pub status: Status,
    /// Choice mode: the agent's output, or null. Threshold mode: the outputs by agent.
    #[schema(value_type = serde_json::Value)]
    pub output: Output,
    /// Who was selected, and why.
    pub decision: Decision,
    /// The mode in effect.
    pub tool_execution_mode: ToolExecutionMode,
    /// One for each selected agent, in the order of `decision.selected`.
    pub results: Vec<AgentResult>,
}

/// How a request went as a whole.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, ToSchema)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Status {
    /// Every selected agent answered.
    Ok,
    /// Some answered, and some did not.
    Partial,
    /// An agent's output is a question back, and none failed.
    InputRequired,
    /// Nobody was selected.
    NoMatch,
}

/// What the agents answered.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(untagged)]
#[non_exhaustive]
pub enum Output {
    /// A dry run, or no match in choice mode.
    None,
    /// Choice mode: the chosen agent's output.
    One(Content),
    /// Threshold mode: the output of each agent that answered, by its name.
    Many(IndexMap<String, Content>),
}

/// The kind of question that was asked.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, ToSchema)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Mode {
    /// One agent is chosen.
    Choice,
    /// Every agent that reaches its threshold is selected.
    Threshold,
}

impl Mode {
    pub(crate) fn of(settings: &RoutingSettings) -> Self {
        if settings.activation_threshold.is_some() {
            Self::Threshold
        } else {
            Self::Choice
        }
    }
}

/// Why the selected agents were selected.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, ToSchema)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Reason {
    /// The model chose them.
    Model,
    /// There was nobody else.
    OnlyCandidate,
    /// The request named the agent.
    Direct,
    /// The agent had asked a question, and this is taken for the answer.
    Continuation,
    /// It is the fallback agent.
    Fallback,
}

impl Reason {
    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Model => "model",
            Self::OnlyCandidate => "only_candidate",
            Self::Direct => "direct",
            Self::Continuation => "continuation",
            Self::Fallback => "fallback",
        }
    }
}

/// Who was selected, and why.
#[derive(Clone, Debug, Serialize, ToSchema)]
#[non_exhaustive]
pub struct Decision {
    /// The kind of question.
    pub mode: Mode,
    /// Why these agents were selected.
    pub reason: Reason,
    /// Why the fallback agent was.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub fallback_cause: Option<FallbackCause>,
    /// The model whose answer stands, if one answered.
    #[schema(required)]
    pub model: Option<String>,
    /// Whether that answer was one given to an identical request.
    pub cached: bool,
    /// How long deciding took.
    pub duration_ms: f64,
    /// The agents to call, in the candidates' order.
    pub selected: Vec<String>,
    /// What the model gave each candidate; empty if it gave no probabilities.
    pub probabilities: IndexMap<String, f64>,
    /// The probability of "none of these", where that was an option.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub none_probability: Option<f64>,
    /// Choice mode: what the winner had to reach, if anything.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub min_probability: Option<f64>,
    /// Threshold mode: what each candidate had to reach.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub thresholds: Option<IndexMap<String, f64>>,
    /// The tokens that this request spent on deciding.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub usage: Option<Usage>,
    /// What the caller should know: a model that failed, a setting without effect, a trimmed input.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub warnings: Vec<String>,
    /// Every model's answer, if the decision rests on one.
    #[serde(skip)]
    pub(crate) answers: Option<Arc<ChainResult>>,
}

impl Decision {
    /// A decision that selects nobody yet.
    pub(super) fn new(settings: &RoutingSettings) -> Self {
        let mode = Mode::of(settings);
        let threshold_mode = mode == Mode::Threshold;
        Self {
            mode,
            reason: Reason::Model,
            fallback_cause: None,
            model: None,
            cached: false,
            duration_ms: 0.0,
            selected: Vec::new(),
            probabilities: IndexMap::new(),
            none_probability: None,
            min_probability: settings
                .min_probability
                .filter(|_| !threshold_mode)
                .map(|min| min.get()),
            thresholds: threshold_mode.then(IndexMap::new),
            usage: None,
            warnings: Vec::new(),
            answers: None,
        }
    }

    /// The model whose answer was accepted.
    pub(crate) fn stage(&self) -> Option<&Arc<Stage>> {
        Some(&self.answers.as_ref()?.accepted()?.stage)
    }
}

/// Why a request has no outcome.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum RouteError {
    /// The request is not valid. No model was asked.
    #[error(transparent)]
    Invalid(#[from] Invalid),
    /// There is no candidate, and no fallback agent.
    #[error(
        "no agent can take the request: register or enable one, widen agents and tags, or set a fallback_agent"
    )]
    NoAgents,
    /// Every model failed.
    #[error("{0}")]
    DecisionFailed(String),
    /// No model answered in time.
    #[error("{0}")]
    DecisionTimeout(String),
    /// There was no room for another call to any model.
    #[error("{0}")]
    Overloaded(String),
    /// No selected agent answered.
    #[error("no selected agent answered: {}", first_error(.results))]
    #[non_exhaustive]
    AgentsFailed {
        /// Who was selected, and why.
        decision: Box<Decision>,
        /// How each call went.
        results: Vec<AgentResult>,
    },
}

fn first_error(results: &[AgentResult]) -> &str {
    let mut errors = results.iter().filter_map(|result| result.error.as_ref());
    errors.next().map_or("", |error| &error.message)
}

impl Outcome {
    pub(super) fn of(
        id: String,
        request: &Request,
        decision: Decision,
        results: Vec<AgentResult>,
    ) -> Result<Self, RouteError> {
        let answers = || {
            results
                .iter()
                .filter_map(|result| Some((&result.agent, &result.reply.as_ref()?.output)))
        };
        let status = match answers().count() {
            _ if decision.selected.is_empty() => Status::NoMatch,
            0 if !request.dry_run => {
                return Err(RouteError::AgentsFailed {
                    decision: Box::new(decision),
                    results,
                });
            }
            answered if answered < results.len() => Status::Partial,
            _ if results
                .iter()
                .any(|result| result.status == ResultStatus::InputRequired) =>
            {
                Status::InputRequired
            }
            _ => Status::Ok,
        };
        let output = match decision.mode {
            _ if request.dry_run => Output::None,
            Mode::Choice => answers()
                .next()
                .map_or(Output::None, |(_, output)| Output::One(output.clone())),
            Mode::Threshold => Output::Many(
                answers()
                    .map(|(name, output)| (name.clone(), output.clone()))
                    .collect(),
            ),
        };
        let tool_execution_mode = request.settings.tool_execution_mode.in_effect();
        Ok(Self {
            id,
            status,
            output,
            decision,
            tool_execution_mode,
            results,
        })
    }
}
