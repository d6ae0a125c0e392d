//! Sets up the log and, if the `OTEL_*` variables ask for it, the export of traces.

use std::io::IsTerminal;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use opentelemetry::trace::TracerProvider;
use opentelemetry_otlp::{Protocol, WithExportConfig};
use opentelemetry_sdk::Resource;
use opentelemetry_sdk::error::OTelSdkResult;
use opentelemetry_sdk::trace::{SdkTracerProvider, SpanData, SpanExporter};
use tracing::{Dispatch, Metadata};
use tracing_subscriber::filter::{FilterExt, LevelFilter, filter_fn};
use tracing_subscriber::layer::SubscriberExt;
use tracing_subscriber::util::SubscriberInitExt;
use tracing_subscriber::{EnvFilter, Layer, fmt};

use super::{Failure, note};

const SERVICE: &str = "decision-router";

/// Sends the last spans when it is dropped.
pub(super) struct Telemetry(Option<SdkTracerProvider>);

impl Telemetry {
    /// Must be called outside the runtime, as the exporter's client blocks.
    pub(super) fn start(json: bool, default_level: &str) -> Result<Self, Failure> {
        let level = env_var("RUST_LOG").unwrap_or_else(|| default_level.into());
        let level = EnvFilter::try_new(level).unwrap_or_else(|error| {
            note(&format!(
                "RUST_LOG is not valid ({error}), so the level is {default_level}"
            ));
            EnvFilter::new(default_level)
        });
        let provider = wants_traces().then(provider).transpose()?;
        let subscriber = subscriber(json, level, provider.as_ref());
        subscriber.try_init().map_err(Failure::failed)?;
        Ok(Self(provider))
    }
}

fn subscriber(json: bool, level: EnvFilter, provider: Option<&SdkTracerProvider>) -> Dispatch {
    let colour = std::io::stderr().is_terminal() && env_var("NO_COLOR").is_none();
    let log = fmt::layer().with_writer(std::io::stderr).with_target(false);
    let log = if json {
        log.json()
            .flatten_event(true)
            .with_span_list(false)
            .with_current_span(false)
            .boxed()
    } else {
        log.with_ansi(colour).boxed()
    };
    let log = log.with_filter(level.and(filter_fn(is_loggable)));
    let logging = tracing_subscriber::registry().with(log);
    // An `Option` of a layer would cause every span to be created even while it is `None`.
    let Some(provider) = provider else {
        return logging.into();
    };
    let own_spans = filter_fn(|meta| meta.is_span() && is_from_this_crate(meta))
        .with_max_level_hint(LevelFilter::INFO);
    let traces = tracing_opentelemetry::layer().with_tracer(provider.tracer(SERVICE));
    logging.with(traces.with_filter(own_spans)).into()
}

impl Drop for Telemetry {
    fn drop(&mut self) {
        if let Some(Err(error)) = self.0.take().map(|provider| provider.shutdown()) {
            tracing::warn!(%error, "the last spans were not exported");
        }
    }
}

fn env_var(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|value| !value.is_empty())
}

fn is_from_this_crate(meta: &Metadata) -> bool {
    meta.target().starts_with(env!("CARGO_CRATE_NAME"))
}

/// Libraries log URLs and whole messages, so their events are dropped whatever `RUST_LOG` says.
/// Spans are dropped too, because each event already carries its request id.
fn is_loggable(meta: &Metadata) -> bool {
    meta.is_event() && is_from_this_crate(meta)
}

fn wants_traces() -> bool {
    let disabled =
        env_var("OTEL_SDK_DISABLED").is_some_and(|value| value.eq_ignore_ascii_case("true"));
    let endpoint = env_var("OTEL_EXPORTER_OTLP_ENDPOINT")
        .or_else(|| env_var("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT"));
    !disabled
        && env_var("OTEL_TRACES_EXPORTER")
            .map_or(endpoint.is_some(), |exporters| exporters.contains("otlp"))
}

fn provider() -> Result<SdkTracerProvider, Failure> {
    let protocol = env_var("OTEL_EXPORTER_OTLP_TRACES_PROTOCOL")
        .or_else(|| env_var("OTEL_EXPORTER_OTLP_PROTOCOL"));
    // By default the exporter would choose JSON, which is not the standard's default.
    let protocol = match protocol.as_deref() {
        None | Some("http/protobuf") => Protocol::HttpBinary,
        Some("http/json") => Protocol::HttpJson,
        Some(_) => {
            return Err(Failure::usage(
                "traces are exported over HTTP: set OTEL_EXPORTER_OTLP_PROTOCOL to http/protobuf, and use port 4318",
            ));
        }
    };
    let exporter = opentelemetry_otlp::SpanExporter::builder()
        .with_http()
        .with_protocol(protocol)
        .build();
    let exporter = exporter
        .map_err(|error| Failure::usage(format!("the OTEL_* variables are not valid: {error}")))?;
    let attributes = env_var("OTEL_RESOURCE_ATTRIBUTES").unwrap_or_default();
    let mut resource = Resource::builder();
    if env_var("OTEL_SERVICE_NAME").is_none() && !attributes.contains("service.name") {
        resource = resource.with_service_name(SERVICE);
    }
    Ok(SdkTracerProvider::builder()
        .with_resource(resource.build())
        .with_batch_exporter(LoggingExporter {
            exporter,
            failing: false.into(),
        })
        .build())
}

/// An exporter that logs when exports start to fail and when they recover, which the SDK does not.
#[derive(Debug)]
struct LoggingExporter {
    exporter: opentelemetry_otlp::SpanExporter,
    failing: AtomicBool,
}

impl SpanExporter for LoggingExporter {
    async fn export(&self, batch: Vec<SpanData>) -> OTelSdkResult {
        let outcome = self.exporter.export(batch).await;
        match (&outcome, self.failing.swap(outcome.is_err(), Relaxed)) {
            (Err(error), false) => tracing::warn!(%error, "spans cannot be exported"),
            (Ok(()), true) => tracing::warn!("spans are exported again"),
            _ => {}
        }
        outcome
    }

    fn shutdown_with_timeout(&self, timeout: Duration) -> OTelSdkResult {
        self.exporter.shutdown_with_timeout(timeout)
    }

    fn set_resource(&mut self, resource: &Resource) {
        self.exporter.set_resource(resource);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_span_is_created_when_tracing_is_off() {
        for level in ["warn", "trace"] {
            let _default = subscriber(false, level.into(), None).set_default();
            assert!(tracing::info_span!("request").is_disabled(), "{level}");
        }
    }
}
