//! Propagates the headers that link a call to an agent or a model with the request that caused it.

use hyper::header::{HeaderMap, HeaderName, HeaderValue};
use opentelemetry::propagation::TextMapPropagator;
use opentelemetry_http::HeaderInjector;
use opentelemetry_sdk::propagation::TraceContextPropagator;
use tracing::Span;
use tracing_opentelemetry::OpenTelemetrySpanExt;

pub(crate) const REQUEST_ID: HeaderName = HeaderName::from_static("x-request-id");
/// How many routers a request has passed through.
const HOPS: HeaderName = HeaderName::from_static("x-router-hops");
const TRACEPARENT: HeaderName = HeaderName::from_static("traceparent");
const TRACESTATE: HeaderName = HeaderName::from_static("tracestate");

#[derive(Clone, Debug, Default)]
pub(crate) struct Trace {
    pub request_id: Option<HeaderValue>,
    pub hops: u16,
    parent: Option<HeaderValue>,
    state: Option<HeaderValue>,
}

impl Trace {
    /// Continues the trace of an incoming request.
    pub(crate) fn continuing(headers: &HeaderMap, request_id: HeaderValue) -> Self {
        let hops = headers
            .get(HOPS)
            .and_then(|hops| hops.to_str().ok()?.parse().ok());
        Self {
            request_id: Some(request_id),
            hops: hops.unwrap_or(0),
            parent: headers.get(TRACEPARENT).cloned(),
            state: headers.get(TRACESTATE).cloned(),
        }
    }

    /// Adds the request's id, its hop count and its trace context to a call to an agent.
    pub(crate) fn inject(&self, headers: &mut HeaderMap) {
        headers.insert(HOPS, self.hops.saturating_add(1).into());
        if let Some(request_id) = &self.request_id {
            headers.insert(REQUEST_ID, request_id.clone());
        }
        self.inject_context(headers);
    }

    /// Adds `traceparent` and `tracestate`. If spans are exported, the current span is the call's
    /// parent. Otherwise the caller's span is the parent, so that its trace stays connected.
    pub(crate) fn inject_context(&self, headers: &mut HeaderMap) {
        if let Some(parent) = &self.parent {
            headers.insert(TRACEPARENT, parent.clone());
        }
        let span = Span::current();
        if !span.is_disabled() {
            // This writes nothing if spans are not exported.
            TraceContextPropagator::new()
                .inject_context(&span.context(), &mut HeaderInjector(headers));
            // The propagator writes `tracestate` even when it is empty, and drops a value that
            // the SDK cannot parse, so the caller's own header is sent instead.
            headers.remove(TRACESTATE);
        }
        if let Some(state) = &self.state {
            headers.insert(TRACESTATE, state.clone());
        }
    }
}

#[cfg(test)]
mod tests {
    use opentelemetry::trace::{TraceContextExt, TracerProvider};
    use opentelemetry_sdk::trace::SdkTracerProvider;
    use tracing_subscriber::layer::SubscriberExt;

    use super::*;

    const CALLER: &str = "00-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-01";
    /// The SDK would not reproduce this value, because of its space and its upper-case key.
    const CALLER_STATE: &str = "a=b, Vendor=c";

    fn caller_headers() -> HeaderMap {
        HeaderMap::from_iter([
            (TRACEPARENT, HeaderValue::from_static(CALLER)),
            (TRACESTATE, HeaderValue::from_static(CALLER_STATE)),
        ])
    }

    fn inject(incoming: &HeaderMap) -> HeaderMap {
        let mut outgoing = HeaderMap::new();
        Trace::continuing(incoming, HeaderValue::from_static("id")).inject(&mut outgoing);
        outgoing
    }

    /// Runs `test` in an exported span, and passes it the `traceparent` of that span.
    fn in_exported_span(test: impl FnOnce(&str)) {
        let provider = SdkTracerProvider::builder().build();
        let layer = tracing_opentelemetry::layer().with_tracer(provider.tracer("test"));
        tracing::subscriber::with_default(tracing_subscriber::registry().with(layer), || {
            let span = tracing::info_span!("agent").entered();
            let ids = span.context().span().span_context().clone();
            test(&format!("00-{}-{}-01", ids.trace_id(), ids.span_id()));
        });
    }

    #[test]
    fn without_an_exported_span_the_callers_headers_are_forwarded_unchanged() {
        let sent = inject(&caller_headers());
        assert_eq!(sent[TRACEPARENT], CALLER);
        assert_eq!(sent[TRACESTATE], CALLER_STATE);
        let sent = inject(&HeaderMap::new());
        assert!(!sent.contains_key(TRACEPARENT) && !sent.contains_key(TRACESTATE));
    }

    #[test]
    fn an_exported_span_becomes_the_parent_and_the_callers_tracestate_is_kept() {
        in_exported_span(|traceparent| {
            let sent = inject(&caller_headers());
            assert_eq!(sent[TRACEPARENT], traceparent);
            assert_eq!(sent[TRACESTATE], CALLER_STATE);
        });
    }

    #[test]
    fn an_exported_span_does_not_add_an_empty_tracestate() {
        in_exported_span(|traceparent| {
            let sent = inject(&HeaderMap::new());
            assert_eq!(sent[TRACEPARENT], traceparent);
            assert!(!sent.contains_key(TRACESTATE));
        });
    }
}
