//! The result of routing a request: the decision, the agents' outputs, or an error.

use std::sync::Arc;

use indexmap::IndexMap;
use serde::Serialize;
use utoipa::ToSchema;

use super::{Request, RoutingSettings};
use crate::agent::{Content, Threshold};
use crate::budget::OverBudget;
use crate::chain::{ChainResult, Stage};
use crate::decision::{Ignored, Usage};
use crate::dispatch::{AgentResult, FallbackCause, ResultStatus, ToolExecutionMode};
use crate::json::Invalid;
use crate::registry::Entry;

/// A routed request: the decision, and what the agents answered.
#[derive(Clone, Debug, Serialize, ToSchema)]
#[non_exhaustive]
pub struct Outcome {
    /// The unique id of this request.
    pub id: String,
    /// The overall status.
    pub status: Status,
    /// In choice mode, the agent's output or null. In threshold mode, the outputs by agent name.
    #[schema(value_type = serde_json::Value)]
    pub output: Output,
    /// The answer of the `merge_agent`, if it was called and gave one.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(value_type = Option<serde_json::Value>)]
    pub merged: Option<Content>,
    /// Which agents were selected, and why.
    pub decision: Decision,
    /// The execution mode that was used.
    pub tool_execution_mode: ToolExecutionMode,
    /// The results of any earlier rounds, which are declines, and then one for each selected agent, in
    /// the order of `decision.selected`. That of the `merge_agent` comes last.
    pub results: Vec<AgentResult>,
    /// For a chat client, the answers as one message.
    #[serde(skip)]
    pub(crate) message: Option<String>,
}

/// The overall status of a request.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, ToSchema)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Status {
    /// Every selected agent answered, apart from any that declined.
    Ok,
    /// Some of the selected agents answered, and some failed.
    Partial,
    /// An agent's output is a question for the user, and no agent failed.
    InputRequired,
    /// No agent was selected, or all that were called declined.
    NoMatch,
}

/// What the agents answered.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(untagged)]
#[non_exhaustive]
pub enum Output {
    /// There is no output, because this was a dry run or no agent matched in choice mode.
    None,
    /// The chosen agent's output, in choice mode.
    One(Content),
    /// The output of each agent that answered, by agent name, in threshold mode.
    Many(IndexMap<String, Content>),
}

/// The routing mode, which determines the kind of question that the model is asked.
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
        match settings.activation_threshold {
            Some(_) => Self::Threshold,
            None => Self::Choice,
        }
    }
}

/// The reason why the agents were selected.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, ToSchema)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Reason {
    /// The model chose them.
    Model,
    /// The agent was the only candidate.
    OnlyCandidate,
    /// The request named the agent.
    Direct,
    /// The agent had asked a question or called a tool, and the request is treated as the answer.
    Continuation,
    /// The request went to the fallback agent.
    Fallback,
    /// Feedback on the same input named them.
    Feedback,
}

/// Which agents were selected, and why.
#[derive(Clone, Debug, Serialize, ToSchema)]
#[non_exhaustive]
pub struct Decision {
    /// The routing mode.
    pub mode: Mode,
    /// Why these agents were selected.
    pub reason: Reason,
    /// Why the fallback agent was selected, if it was.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub fallback_cause: Option<FallbackCause>,
    /// The model whose answer was accepted, if any model answered.
    #[schema(required)]
    pub model: Option<String>,
    /// Whether the model's answer was reused from an identical request.
    pub cached: bool,
    /// How long the decision took.
    pub duration_ms: f64,
    /// The agents to call, in the candidates' order.
    pub selected: Vec<String>,
    /// Which round of calls `selected` belongs to. It is left out for the first.
    #[serde(skip_serializing_if = "is_first")]
    #[schema(required = false, minimum = 2)]
    pub round: usize,
    /// The probability of each candidate. It is empty if the model gave no probabilities.
    pub probabilities: IndexMap<String, f64>,
    /// The probability of "none of these", where that was an option.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub none_probability: Option<f64>,
    /// In choice mode, the probability that the winner had to reach, if one was set.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub min_probability: Option<f64>,
    /// In threshold mode, the probability that each candidate had to reach.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub thresholds: Option<IndexMap<String, f64>>,
    /// In threshold mode, the threshold of the agents that have none of their own.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub activation_threshold: Option<f64>,
    /// The candidates whose entry in `thresholds` is their own.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub own_thresholds: Vec<String>,
    /// In threshold mode, the most agents that could be selected.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub max_agents: Option<usize>,
    /// The agent that gets the request if no other does, whether or not that happened.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub fallback_agent: Option<String>,
    /// The tokens that this request used for the decision.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub usage: Option<Usage>,
    /// The kinds of text in the input that the local model set aside.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(crate) ignored: Vec<Ignored>,
    /// Warnings for the caller, such as a failed model, a setting that had no effect, or a
    /// truncated input.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub warnings: Vec<String>,
    /// How the selected agents are called. A stream announces it, and an outcome has its own field.
    #[serde(skip)]
    pub(crate) tool_execution_mode: ToolExecutionMode,
    /// Whether `split_input` may have left a part of the request to nobody.
    #[serde(skip)]
    pub(crate) has_lost_part: bool,
    /// Every model's answer, if the decision is based on one.
    #[serde(skip)]
    pub(crate) answers: Option<Arc<ChainResult>>,
    /// The results of the agents that were selected first, if the fallback agent replaced them.
    #[serde(skip)]
    pub(crate) unavailable: Vec<AgentResult>,
}

fn is_first(round: &usize) -> bool {
    *round == 1
}

impl Decision {
    /// Creates a decision in which no agent is selected yet.
    pub(super) fn new(settings: &RoutingSettings) -> Self {
        let mode = Mode::of(settings);
        let threshold_mode = mode == Mode::Threshold;
        let min_probability = settings.min_probability.map(Threshold::get);
        Self {
            mode,
            reason: Reason::Model,
            fallback_cause: None,
            model: None,
            cached: false,
            duration_ms: 0.0,
            selected: Vec::new(),
            round: 1,
            probabilities: IndexMap::new(),
            none_probability: None,
            min_probability: min_probability.filter(|_| !threshold_mode),
            thresholds: threshold_mode.then(IndexMap::new),
            activation_threshold: settings.activation_threshold.map(Threshold::get),
            own_thresholds: Vec::new(),
            max_agents: threshold_mode.then_some(settings.max_agents),
            fallback_agent: None,
            usage: None,
            ignored: Vec::new(),
            warnings: Vec::new(),
            tool_execution_mode: settings.tool_execution_mode.in_effect(),
            has_lost_part: false,
            answers: None,
            unavailable: Vec::new(),
        }
    }

    pub(super) fn select(&mut self, agents: &[&Entry]) {
        self.selected = agents.iter().map(|it| it.spec.name.clone()).collect();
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
    /// The router had no memory for the request, or no capacity for another call to any model. No
    /// agent has acted.
    #[error("{0}")]
    Overloaded(String),
    /// No selected agent answered.
    #[error("no selected agent answered: {}", first_error(.results))]
    #[non_exhaustive]
    AgentsFailed {
        /// Which agents were selected, and why.
        decision: Box<Decision>,
        /// The result of each call.
        results: Vec<AgentResult>,
    },
}

impl From<OverBudget> for RouteError {
    fn from(error: OverBudget) -> Self {
        Self::Overloaded(error.to_string())
    }
}

/// Returns the result of the `merge_agent`, if it has answered.
pub(super) fn merged(results: &[AgentResult]) -> Option<&AgentResult> {
    (results.last()).filter(|it| it.is_merge && it.reply.is_some())
}

fn first_error(results: &[AgentResult]) -> &str {
    let cause = results.iter().find_map(AgentResult::cause);
    cause.unwrap_or("the fallback agent declined")
}

impl Outcome {
    pub(super) fn of(
        id: String,
        request: &Request,
        decision: Decision,
        results: Vec<AgentResult>,
    ) -> Result<Self, RouteError> {
        let calls = || {
            (results.iter()).filter(|it| it.owes_answer() && decision.selected.contains(&it.agent))
        };
        let mut answers = calls().filter_map(|it| Some((&it.agent, it.output()?)));
        let has_question = calls().any(|it| it.status == ResultStatus::InputRequired);
        let status = match answers.clone().count() {
            _ if decision.selected.is_empty() => Status::NoMatch,
            0 if !request.dry_run => {
                let decision = Box::new(decision);
                return Err(RouteError::AgentsFailed { decision, results });
            }
            answered if answered < calls().count() || decision.has_lost_part => Status::Partial,
            _ if has_question => Status::InputRequired,
            _ => Status::Ok,
        };
        let output = match decision.mode {
            _ if request.dry_run => Output::None,
            Mode::Choice => (answers.next()).map_or(Output::None, |it| Output::One(it.1.clone())),
            Mode::Threshold => {
                let outputs = answers.map(|(name, output)| (name.clone(), output.clone()));
                Output::Many(outputs.collect())
            }
        };
        Ok(Self {
            id,
            status,
            output,
            merged: merged(&results).and_then(AgentResult::output).cloned(),
            tool_execution_mode: decision.tool_execution_mode,
            decision,
            results,
            message: None,
        })
    }
}
