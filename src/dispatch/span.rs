//! The span of one call to an agent, which follows OpenTelemetry's conventions for `invoke_agent`.

use tracing::Span;
use tracing::field::Empty;

use super::AgentResult;
use crate::agent::AgentSpec;
use crate::json;

/// Records the call's result as it stands when this is dropped, which also covers a cancelled call.
pub(crate) struct AgentSpan<'a> {
    pub span: Span,
    pub result: &'a mut AgentResult,
}

impl<'a> AgentSpan<'a> {
    /// `gen_ai.conversation.id` is left out, because a conversation's id gives access to its turns.
    pub(crate) fn start(result: &'a mut AgentResult, spec: &AgentSpec) -> Self {
        let agent = result.agent.as_str();
        let span = tracing::info_span!(
            "agent",
            agent,
            status = Empty,
            "error.type" = Empty,
            gen_ai.operation.name = "invoke_agent",
            gen_ai.agent.name = agent,
            // The conventions name a provider after its API, whoever serves that API.
            gen_ai.provider.name = json::name(&spec.protocol),
            gen_ai.request.model = spec.model.as_ref().map(|model| spec.secrets.clean(model)),
            otel.kind = "client",
            otel.status_code = Empty
        );
        Self { span, result }
    }
}

impl Drop for AgentSpan<'_> {
    fn drop(&mut self) {
        self.span.record("status", json::name(&self.result.status));
        if let Some(error) = &self.result.error {
            self.span.record("error.type", json::name(&error.code));
            self.span.record("otel.status_code", "ERROR");
        }
    }
}
