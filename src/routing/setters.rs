//! The routing settings as methods, which the library's builder and its requests share.

/// Defines the methods on a type that has `fn with(self, &'static str, impl Serialize) -> Self`.
macro_rules! routing_setters {
    () => {
        /// Narrows the candidates to these agents, in this order.
        pub fn agents(self, names: impl IntoIterator<Item = impl Into<String>>) -> Self {
            self.with(
                "agents",
                names.into_iter().map(Into::into).collect::<Vec<String>>(),
            )
        }

        /// Narrows the candidates to those with any of these tags.
        pub fn tags(self, tags: impl IntoIterator<Item = impl Into<String>>) -> Self {
            self.with(
                "tags",
                tags.into_iter().map(Into::into).collect::<Vec<String>>(),
            )
        }

        /// Turns on threshold mode: every agent that is at least this probable is called. It must
        /// be strictly between 0 and 1; `None` means choice mode.
        pub fn activation_threshold(self, threshold: impl Into<Option<f64>>) -> Self {
            self.with(
                "activation_threshold",
                threshold.into().map($crate::routing::setters::number),
            )
        }

        /// Words the question of choice mode.
        pub fn choice_question(self, question: &str) -> Self {
            self.with("choice_question", question)
        }

        /// Words the questions of threshold mode, with `{{name}}` or `{{description}}`.
        pub fn relevance_question_template(self, template: &str) -> Self {
            self.with("relevance_question_template", template)
        }

        /// Says how the selected agents are called.
        pub fn tool_execution_mode(self, mode: $crate::ToolExecutionMode) -> Self {
            self.with("tool_execution_mode", mode)
        }

        /// In choice mode, offers "none of these" and has the winner reach this probability.
        pub fn min_probability(self, probability: impl Into<Option<f64>>) -> Self {
            self.with(
                "min_probability",
                probability.into().map($crate::routing::setters::number),
            )
        }

        /// In threshold mode, calls only this many of the most probable agents.
        pub fn max_agents(self, count: usize) -> Self {
            self.with("max_agents", count)
        }

        /// Names the agent that is called when nobody is selected or every model fails.
        pub fn fallback_agent<'a>(self, name: impl Into<Option<&'a str>>) -> Self {
            self.with("fallback_agent", name.into())
        }

        /// Under `SEQUENTIAL`, gives each agent the outputs of those before it.
        pub fn pass_outputs(self, pass: bool) -> Self {
            self.with("pass_outputs", pass)
        }

        /// Says what the failure of one call does to the others.
        pub fn on_error(self, on_error: $crate::OnError) -> Self {
            self.with("on_error", on_error)
        }

        /// Bounds the whole request.
        pub fn timeout(self, timeout: std::time::Duration) -> Self {
            self.with("timeout_ms", timeout.as_millis())
        }
    };
}

pub(super) use routing_setters;

/// JSON writes NaN as null, which would turn a setting off where it should be refused.
pub(super) fn number(value: f64) -> serde_json::Value {
    match value.is_finite() {
        true => value.into(),
        false => value.to_string().into(),
    }
}
