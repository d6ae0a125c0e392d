//! The span of one call to an agent, which follows OpenTelemetry's conventions for `invoke_agent`.

use tracing::Span;
use tracing::field::Empty;

use super::AgentResult;
use crate::agent::AgentSpec;
use crate::json;

/// What a span says about an agent, apart from its name.
#[derive(Clone)]
pub(crate) struct AgentKind {
    provider: &'static str,
    model: Option<String>,
}

impl AgentKind {
    pub(crate) fn of(spec: &AgentSpec) -> Self {
        Self {
            // The conventions name a provider after its API, whoever serves that API.
            provider: json::name(&spec.protocol),
            model: spec.model.as_ref().map(|model| spec.secrets.clean(model)),
        }
    }
}

/// Records the call's result as it stands when this is dropped, which also covers a cancelled call.
pub(crate) struct AgentSpan<'a> {
    pub span: Span,
    pub result: &'a mut AgentResult,
}

impl<'a> AgentSpan<'a> {
    /// `gen_ai.conversation.id` is left out, because a conversation's id gives access to its turns.
    pub(crate) fn start(result: &'a mut AgentResult, kind: &AgentKind) -> Self {
        let agent = result.agent.as_str();
        let span = tracing::info_span!(
            "agent",
            agent,
            status = Empty,
            "error.type" = Empty,
            gen_ai.operation.name = "invoke_agent",
            gen_ai.agent.name = agent,
            gen_ai.provider.name = kind.provider,
            gen_ai.request.model = kind.model.as_deref(),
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
