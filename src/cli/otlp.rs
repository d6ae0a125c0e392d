//! Builds the exporter of traces. The SDK reads the `OTEL_*` variables, apart from the few here, for
//! which it does not follow the specification.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use opentelemetry_otlp::{Protocol, WithExportConfig};
use opentelemetry_sdk::Resource;
use opentelemetry_sdk::error::OTelSdkResult;
use opentelemetry_sdk::trace::{Sampler, SdkTracerProvider, SpanData, SpanExporter};
use url::Url;

use super::NAME;

const ENDPOINTS: [&str; 2] = [
    "OTEL_EXPORTER_OTLP_TRACES_ENDPOINT",
    "OTEL_EXPORTER_OTLP_ENDPOINT",
];
const SAMPLERS: &str = "always_on, always_off, traceidratio, parentbased_always_on, parentbased_always_off, parentbased_traceidratio";

/// Returns a provider if traces are to be exported. No warning quotes a value, because endpoints and
/// headers may hold secrets.
pub(super) fn provider(warnings: &mut Vec<String>) -> Option<SdkTracerProvider> {
    let endpoint = ENDPOINTS.into_iter().find_map(env_var);
    let is_on = match choice("OTEL_TRACES_EXPORTER", "otlp, none", warnings) {
        Some(exporter) => exporter == "otlp",
        None => endpoint.is_some(),
    };
    if choice("OTEL_SDK_DISABLED", "true, false", warnings) == Some("true") || !is_on {
        return None;
    }
    // With both protocols built in, the SDK would default to JSON.
    let mut protocol = Protocol::HttpBinary;
    for prefix in ["OTEL_EXPORTER_OTLP", "OTEL_EXPORTER_OTLP_TRACES"] {
        choice(&format!("{prefix}_COMPRESSION"), "none", warnings);
        let variable = format!("{prefix}_PROTOCOL");
        match choice(&variable, "http/protobuf, http/json", warnings) {
            Some("http/json") => protocol = Protocol::HttpJson,
            Some(_) => protocol = Protocol::HttpBinary,
            None => {}
        }
    }
    let is_http = |url: Url| matches!(url.scheme(), "http" | "https");
    let is_valid = endpoint.is_none_or(|url| Url::parse(&url).is_ok_and(is_http));
    let exporter = opentelemetry_otlp::SpanExporter::builder().with_http();
    let (Ok(exporter), true) = (exporter.with_protocol(protocol).build(), is_valid) else {
        warnings.push(format!(
            "traces are not exported: {} must be a URL such as http://collector:4318, and the system needs CA certificates",
            ENDPOINTS.join(" or ")
        ));
        return None;
    };
    let attributes = env_var("OTEL_RESOURCE_ATTRIBUTES").unwrap_or_default();
    let mut resource = Resource::builder();
    if env_var("OTEL_SERVICE_NAME").is_none() && !attributes.contains("service.name") {
        resource = resource.with_service_name(NAME);
    }
    let failing = false.into();
    let provider = SdkTracerProvider::builder()
        .with_resource(resource.build())
        .with_sampler(sampler(warnings))
        .with_batch_exporter(LoggingExporter { exporter, failing });
    Some(provider.build())
}

/// The SDK would match the sampler's name only in lower case, and export every span for `ALWAYS_OFF`.
fn sampler(warnings: &mut Vec<String>) -> Sampler {
    let ratio = env_var("OTEL_TRACES_SAMPLER_ARG").map_or(Some(1.0), |it| it.trim().parse().ok());
    let ratio = ratio.filter(|it| (0.0..=1.0).contains(it));
    if ratio.is_none() {
        warnings.push("OTEL_TRACES_SAMPLER_ARG is ignored: it must be from 0 to 1".into());
    }
    let name = choice("OTEL_TRACES_SAMPLER", SAMPLERS, warnings).unwrap_or("parentbased_always_on");
    let root = match name.trim_start_matches("parentbased_") {
        "always_off" => Sampler::AlwaysOff,
        "traceidratio" => Sampler::TraceIdRatioBased(ratio.unwrap_or(1.0)),
        _ => Sampler::AlwaysOn,
    };
    if name.starts_with("parentbased_") {
        return Sampler::ParentBased(Box::new(root));
    }
    root
}

/// Returns the first of the `supported` values that a variable lists, in any letter case.
fn choice(name: &str, supported: &'static str, warnings: &mut Vec<String>) -> Option<&'static str> {
    let given = env_var(name)?.to_ascii_lowercase();
    let is_given = |value: &&str| given.split(',').any(|it| it.trim() == *value);
    let found = supported.split(", ").find(is_given);
    if found.is_none() {
        warnings.push(format!(
            "{name} is ignored: the supported values are {supported}"
        ));
    }
    found
}

/// An empty variable counts as unset.
pub(super) fn env_var(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|value| !value.is_empty())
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
