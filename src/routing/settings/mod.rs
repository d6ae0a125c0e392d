//! The `[routing]` settings. The config file, a named router, the library's builder and each
//! request override them in turn, and all go through the rules that are declared here.

mod declare;
mod questions;
pub(super) mod setters;

use std::sync::Arc;
use std::time::Duration;

use self::declare::routing_settings;
use self::questions::Question;
use super::ShareHistory;
use crate::agent::{Threshold, check_name};
use crate::dispatch::{OnError, ToolExecutionMode};
use crate::json::{self, Fields, Invalid};
use crate::limits::Limits;

/// A threshold that is set too low must not turn one request into thousands of calls.
const DEFAULT_MAX_AGENTS: usize = 64;
/// Long enough for two agents in a row at their default timeout.
const DEFAULT_TIMEOUT_MS: u64 = 120_000;
/// Each round sends the request to more agents, and may ask a model.
const MAX_DECLINES: usize = 10;

routing_settings! {
    /// Limits the candidates to these agents, in this order.
    #[schema(value_type = Option<Vec<String>>)]
    agents: Option<Arc<[String]>> => Option<Arc<[String]>> = None, any_value;

    /// Limits the candidates to the agents that have any of these tags.
    #[schema(value_type = Option<Vec<String>>)]
    tags: Option<Arc<[String]>> => Option<Arc<[String]>> = None, any_value;

    /// The agent to call when there is no candidate, no agent is selected, or every model fails.
    #[schema(value_type = Option<String>)]
    fallback_agent: Option<Arc<str>> => Option<Arc<str>> = None, agent_name;

    /// Also calls the `fallback_agent` when none of the selected agents received the request.
    fallback_on_unavailable: bool => bool = false, any_value;

    /// How many times the router decides again after every selected agent has declined. It cannot exceed the router's setting.
    #[schema(value_type = Option<u32>, maximum = 10)]
    max_declines: usize => usize = 2, decline_count;

    /// The question that the model is asked in choice mode.
    choice_question: String => Question = Question::CHOICE, Question::choice;

    /// The question about each agent in threshold mode. It must contain `{{name}}` or `{{description}}`.
    relevance_question_template: String => Question = Question::RELEVANCE, Question::relevance;

    /// Turns on threshold mode, in which every agent with at least this probability is called.
    #[schema(value_type = Option<f64>, exclusive_minimum = 0, exclusive_maximum = 1)]
    activation_threshold: Option<f64> => Option<Threshold> = None, threshold;

    /// In choice mode, adds the option "none of these" and requires the winner to reach this probability.
    #[schema(value_type = Option<f64>, exclusive_minimum = 0, exclusive_maximum = 1)]
    min_probability: Option<f64> => Option<Threshold> = None, threshold;

    /// In threshold mode, calls only this many of the most probable agents. It cannot exceed the router's setting.
    #[schema(value_type = Option<u32>, minimum = 1)]
    max_agents: usize => usize = DEFAULT_MAX_AGENTS, |count, _| json::check_count(count);

    tool_execution_mode: ToolExecutionMode => ToolExecutionMode = Default::default(), any_value;

    /// Under `SEQUENTIAL`, passes each agent the outputs of the earlier ones as `previous`.
    pass_outputs: bool => bool = false, any_value;

    /// When several agents are selected for a text, has `[llm]` write a request of its own for each.
    split_input: bool => bool = false, any_value;
    /// An agent that is no candidate, and that combines the answers when there are several.
    #[schema(value_type = Option<String>)]
    merge_agent: Option<Arc<str>> => Option<Arc<str>> = None, agent_name;
    share_history: ShareHistory => ShareHistory = Default::default(), any_value;

    on_error: OnError => OnError = Default::default(), any_value;

    /// The time limit for the whole request. It cannot exceed the router's setting.
    #[schema(value_type = Option<u32>, minimum = 1)]
    timeout_ms: u64 => u64 = DEFAULT_TIMEOUT_MS, |millis, _| json::check_millis(millis);
}

fn any_value<T>(value: T, _: &Limits) -> Result<T, String> {
    Ok(value)
}

fn agent_name(name: Option<Arc<str>>, _: &Limits) -> Result<Option<Arc<str>>, String> {
    name.as_deref().map(check_name).transpose()?;
    Ok(name)
}

fn decline_count(count: usize, _: &Limits) -> Result<usize, String> {
    let rule = || format!("must be at most {MAX_DECLINES}, got {count}");
    (count <= MAX_DECLINES).then_some(count).ok_or_else(rule)
}

fn threshold(value: Option<f64>, _: &Limits) -> Result<Option<Threshold>, String> {
    value.map(Threshold::try_from).transpose()
}

impl RoutingSettings {
    /// Reads overrides from a config section or from flags, and applies them to these settings.
    pub(crate) fn read_overrides(&self, fields: &mut Fields, limits: &Limits) -> Self {
        let overrides = RoutingOverrides::read(fields);
        self.apply(overrides, limits, fields.errors())
    }

    pub(crate) fn timeout(&self) -> Duration {
        Duration::from_millis(self.timeout_ms)
    }

    /// A request may lower the operator's limits, but it may not raise them.
    pub(super) fn check_within(&self, router: &Self, errors: &mut Invalid) {
        let mut check = |name, requested: u64, limit: u64| {
            if requested > limit {
                let rule = format!("must be at most the router's own, {limit}, got {requested}");
                errors.add(name, rule);
            }
        };
        check(
            "max_agents",
            self.max_agents as u64,
            router.max_agents as u64,
        );
        check(
            "max_declines",
            self.max_declines as u64,
            router.max_declines as u64,
        );
        check("timeout_ms", self.timeout_ms, router.timeout_ms);
        if self.share_history > router.share_history {
            let limit = json::name(&router.share_history);
            let rule = format!("must be no wider than the router's own, {limit}");
            errors.add("share_history", rule);
        }
    }

    pub(super) fn has_same_candidates(&self, other: &Self) -> bool {
        self.agents == other.agents
            && self.tags == other.tags
            && self.fallback_agent == other.fallback_agent
            && self.merge_agent == other.merge_agent
    }

    pub(super) fn has_same_wording(&self, other: &Self) -> bool {
        self.choice_question == other.choice_question
            && self.relevance_question_template == other.relevance_question_template
    }

    /// Returns a warning for each setting that has no effect with the others, or with this model.
    pub(crate) fn unused_warnings(&self, model_reads_questions: bool) -> Vec<String> {
        let threshold_mode = self.activation_threshold.is_some();
        let mut warnings = Vec::new();
        let mut warn = |setting: &str, when: &str| {
            warnings.push(format!("{setting} has no effect {when}"));
        };
        if self.pass_outputs && self.tool_execution_mode != ToolExecutionMode::Sequential {
            warn("pass_outputs", "unless tool_execution_mode is SEQUENTIAL");
        }
        if self.fallback_on_unavailable && self.fallback_agent.is_none() {
            warn("fallback_on_unavailable", "without a fallback_agent");
        }
        if self.min_probability.is_some() && threshold_mode {
            warn("min_probability", "in threshold mode");
        }
        for (setting, is_set) in [
            ("max_agents", self.max_agents != DEFAULT_MAX_AGENTS),
            ("split_input", self.split_input),
            ("merge_agent", self.merge_agent.is_some()),
        ] {
            if is_set && !threshold_mode {
                warn(setting, "in choice mode");
            }
        }
        let ignored_by_model = "on a model that does not read the question's wording";
        if self.choice_question.is_custom() {
            if threshold_mode {
                warn("choice_question", "in threshold mode");
            } else if !model_reads_questions {
                warn("choice_question", ignored_by_model);
            }
        }
        if self.relevance_question_template.is_custom() {
            if !threshold_mode {
                warn("relevance_question_template", "in choice mode");
            } else if !model_reads_questions {
                warn("relevance_question_template", ignored_by_model);
            }
        }
        warnings
    }
}
