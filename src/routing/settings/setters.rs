//! The library's methods for the routing settings, which its builder and its requests share.

use std::time::Duration;

/// Defines the methods on a type that has the field `overrides: RoutingOverrides`.
macro_rules! routing_setters {
    () => {
        /// Limits the candidates to these agents, in this order.
        pub fn agents(mut self, names: impl IntoIterator<Item = impl Into<String>>) -> Self {
            self.overrides.agents = Some(Some(names.into_iter().map(Into::into).collect()));
            self
        }

        /// Limits the candidates to the agents that have any of these tags.
        pub fn tags(mut self, tags: impl IntoIterator<Item = impl Into<String>>) -> Self {
            self.overrides.tags = Some(Some(tags.into_iter().map(Into::into).collect()));
            self
        }

        /// Turns on threshold mode, in which every agent with at least this probability is
        /// called. The threshold must be strictly between 0 and 1; `None` means choice mode.
        pub fn activation_threshold(mut self, threshold: impl Into<Option<f64>>) -> Self {
            self.overrides.activation_threshold = Some(threshold.into());
            self
        }

        /// Sets the question that the model is asked in choice mode.
        pub fn choice_question(mut self, question: &str) -> Self {
            self.overrides.choice_question = Some(question.to_owned());
            self
        }

        /// Sets the question about each agent in threshold mode. It must contain `{{name}}` or
        /// `{{description}}`.
        pub fn relevance_question_template(mut self, template: &str) -> Self {
            self.overrides.relevance_question_template = Some(template.to_owned());
            self
        }

        /// Sets how the selected agents are called.
        pub fn tool_execution_mode(mut self, mode: $crate::ToolExecutionMode) -> Self {
            self.overrides.tool_execution_mode = Some(mode);
            self
        }

        /// In choice mode, adds the option "none of these" and requires the winner to reach this
        /// probability.
        pub fn min_probability(mut self, probability: impl Into<Option<f64>>) -> Self {
            self.overrides.min_probability = Some(probability.into());
            self
        }

        /// In threshold mode, calls only this many of the most probable agents.
        pub fn max_agents(mut self, count: usize) -> Self {
            self.overrides.max_agents = Some(count);
            self
        }

        /// Names the agent to call when no agent is selected or every model fails.
        pub fn fallback_agent<'a>(mut self, name: impl Into<Option<&'a str>>) -> Self {
            self.overrides.fallback_agent = Some(name.into().map(Into::into));
            self
        }

        /// Names the agent that combines the answers when there are several.
        pub fn merge_agent<'a>(mut self, name: impl Into<Option<&'a str>>) -> Self {
            self.overrides.merge_agent = Some(name.into().map(Into::into));
            self
        }

        /// Sets how many times the router decides again after every selected agent has declined.
        pub fn max_declines(mut self, count: usize) -> Self {
            self.overrides.max_declines = Some(count);
            self
        }

        /// Also calls the fallback agent when none of the selected agents received the request.
        pub fn fallback_on_unavailable(mut self, fall_back: bool) -> Self {
            self.overrides.fallback_on_unavailable = Some(fall_back);
            self
        }

        /// Under `SEQUENTIAL`, passes each agent the outputs of the earlier ones.
        pub fn pass_outputs(mut self, pass: bool) -> Self {
            self.overrides.pass_outputs = Some(pass);
            self
        }

        /// Sets which earlier exchanges an agent gets.
        pub fn share_history(mut self, share: $crate::ShareHistory) -> Self {
            self.overrides.share_history = Some(share);
            self
        }

        /// Sets what happens to the other calls when one call fails.
        pub fn on_error(mut self, on_error: $crate::OnError) -> Self {
            self.overrides.on_error = Some(on_error);
            self
        }

        /// Sets the time limit for the whole request.
        pub fn timeout(mut self, timeout: std::time::Duration) -> Self {
            let millis = $crate::routing::settings::setters::whole_millis(timeout);
            self.overrides.timeout_ms = Some(millis);
            self
        }
    };
}

pub(in crate::routing) use routing_setters;

/// Saturates, so that validation rejects a duration that is too long.
pub(in crate::routing) fn whole_millis(duration: Duration) -> u64 {
    duration.as_millis().try_into().unwrap_or(u64::MAX)
}
