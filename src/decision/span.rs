//! The span of one model's decision, in the terms of OpenTelemetry's conventions for generative AI.

use tracing::Span;
use tracing::field::Empty;

use super::{Answer, Fault};

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct ModelApi {
    /// The value of `gen_ai.operation.name`.
    pub operation: &'static str,
    /// The value of `gen_ai.provider.name`. As the conventions allow, a compatible server has the
    /// name of the vendor whose API it serves.
    pub provider: &'static str,
}

impl ModelApi {
    /// The conventions have no operation for a decision model, and allow a custom one.
    pub(crate) const DECIDE: &str = "decide";

    pub(crate) const IN_PROCESS: Self = Self {
        operation: Self::DECIDE,
        provider: "local",
    };
}

pub(crate) fn start(api: ModelApi, model: &str) -> Span {
    tracing::info_span!(
        "model",
        otel.name = %format_args!("{} {model}", api.operation),
        otel.kind = if api == ModelApi::IN_PROCESS { "internal" } else { "client" },
        otel.status_code = Empty,
        "error.type" = Empty,
        gen_ai.operation.name = api.operation,
        gen_ai.provider.name = api.provider,
        gen_ai.request.model = model,
        gen_ai.response.model = Empty,
        gen_ai.usage.input_tokens = Empty,
        gen_ai.usage.output_tokens = Empty,
    )
}

pub(crate) fn record_answer(span: &Span, answer: &Answer) {
    span.record("gen_ai.response.model", answer.model.as_deref());
    if let Some(usage) = answer.usage {
        // OpenTelemetry has no unsigned integers, so a `u64` would be exported as a string.
        let signed = |tokens| i64::try_from(tokens).unwrap_or(i64::MAX);
        span.record("gen_ai.usage.input_tokens", signed(usage.input_tokens))
            .record("gen_ai.usage.output_tokens", signed(usage.output_tokens));
    }
}

/// The error's message is left out, because it may quote the input.
pub(crate) fn record_failure(span: &Span, fault: Fault) {
    span.record("otel.status_code", "ERROR");
    match fault.logged() {
        (_, Some(status)) => span.record("error.type", status.to_string()),
        (code, None) => span.record("error.type", code),
    };
}
